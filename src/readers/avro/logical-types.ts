// Converts the values of Avro's logical types to exact text. As the specification requires, an unknown or invalid
// logical type is ignored.

import { encodeJsonBytes, encodeJsonNumber } from "../json/json-values.ts";
import type { AvroType } from "./schema.ts";

const SECONDS_PER_DAY = 86_400n;
const FRACTION_DIGITS = new Map(Object.entries({ millis: 3, micros: 6, nanos: 9 }));
/** Bounds the padding that a schema can ask for. No database has a wider decimal. */
const MAX_DECIMAL_SCALE = 1000;

/** Formats a time since the epoch, in units of 10^-`digitCount` seconds. Returns undefined outside the years 0 to 9999. */
function formatEpoch(value: bigint, digitCount: number): string | undefined {
  const unitsPerSecond = 10n ** BigInt(digitCount);
  const fraction = ((value % unitsPerSecond) + unitsPerSecond) % unitsPerSecond;
  const date = new Date(Number((value - fraction) / unitsPerSecond) * 1000);
  if (!(date.getUTCFullYear() >= 0 && date.getUTCFullYear() <= 9999)) return undefined;
  return date.toISOString().slice(0, 19) + `.${String(fraction).padStart(digitCount, "0")}`.replace(/\.?0*$/, "");
}

/** Converts an int or long. A date or time that is out of range becomes text that no temporal column accepts. */
export function convertInteger(value: bigint, { logicalType }: AvroType): string {
  if (!logicalType) return encodeJsonNumber(String(value));
  const outOfRangeText = `${logicalType} ${value}`;
  if (logicalType === "date") return formatEpoch(value * SECONDS_PER_DAY, 0)?.slice(0, 10) ?? outOfRangeText;
  const [, kind, unit = ""] = /^(time|timestamp|local-timestamp)-(\w+)$/.exec(logicalType) ?? [];
  const digitCount = FRACTION_DIGITS.get(unit);
  if (!digitCount) return encodeJsonNumber(String(value));
  const text = formatEpoch(value, digitCount);
  if (kind === "time") return text?.startsWith("1970-01-01") ? text.slice(11) : outOfRangeText;
  return text ? text + (kind === "timestamp" ? "Z" : "") : outOfRangeText;
}

/** Formats a big-endian two's-complement integer, divided by 10^`scale`. */
function formatDecimal(bytes: Buffer, scale: number): string {
  const unscaled = BigInt.asIntN(bytes.length * 8, BigInt(`0x0${bytes.toString("hex")}`));
  const digits = String(unscaled < 0n ? -unscaled : unscaled).padStart(scale + 1, "0");
  return `${unscaled < 0n ? "-" : ""}${scale > 0 ? `${digits.slice(0, -scale)}.${digits.slice(-scale)}` : digits}`;
}

/** Converts a value of the type bytes or fixed. */
export function convertBytes(bytes: Buffer, { logicalType, scale = 0 }: AvroType): string {
  if (logicalType === "decimal" && Number.isInteger(scale) && scale >= 0 && scale <= MAX_DECIMAL_SCALE)
    return encodeJsonNumber(formatDecimal(bytes, scale));
  if (logicalType === "uuid" && bytes.length === 16)
    return bytes.toString("hex").replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
  if (logicalType === "duration" && bytes.length === 12)
    return `${bytes.readUInt32LE(0)} months ${bytes.readUInt32LE(4)} days ${bytes.readUInt32LE(8)} milliseconds`;
  return encodeJsonBytes(bytes);
}
