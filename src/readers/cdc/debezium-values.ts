// Decodes Debezium's value encodings to plain JSON values.
import { createHash } from "node:crypto";
import type { SourceColumn } from "../../graph/types.ts";
import { getDecimalScale, getElementType, getTypeKind, isNumber } from "../convert/types.ts";
import { encodeJsonNumber, getNumberText, parseJson, stringifyJson } from "../json/json-values.ts";
import { rejectFile } from "../limits.ts";
import { type Fields, formatWallClock, toFields, toText } from "./change.ts";

const PLACEHOLDER = Buffer.from("__debezium_unavailable_value");

/** Computes the same UUID as Java's `UUID.nameUUIDFromBytes`. */
function computeNameUuid(name: Buffer): string {
  const bytes = createHash("md5").update(name).digest();
  bytes.writeUInt8((bytes.readUInt8(6) & 0x0f) | 0x30, 6);
  bytes.writeUInt8((bytes.readUInt8(8) & 0x3f) | 0x80, 8);
  return bytes.toString("hex").replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

const TEXT_PLACEHOLDERS = [`${PLACEHOLDER}`, PLACEHOLDER.toString("base64"), PLACEHOLDER.toString("hex")];
const HSTORE_PLACEHOLDER = JSON.stringify({ [`${PLACEHOLDER}`]: `${PLACEHOLDER}` });
const NESTED_PLACEHOLDERS = [
  ...[...TEXT_PLACEHOLDERS, computeNameUuid(PLACEHOLDER)].map((text) => `["${text}"]`),
  `[${[...PLACEHOLDER]}]`,
  HSTORE_PLACEHOLDER,
];

export const isPlaceholder = (value: unknown): boolean =>
  typeof value === "string"
    ? value === HSTORE_PLACEHOLDER || TEXT_PLACEHOLDERS.includes(value)
    : !!value && NESTED_PLACEHOLDERS.includes(stringifyJson(value));

const BASE64 = /^(?:[A-Za-z\d+/]{4})*(?:[A-Za-z\d+/]{4}|[A-Za-z\d+/]{3}=|[A-Za-z\d+/]{2}==)$/;

/** Decodes a decimal from its unscaled value in big-endian two's complement. Invalid input is returned unchanged. */
function decodeDecimal(base64: string, scale: number): unknown {
  if (!BASE64.test(base64) || !(Math.abs(scale) < 1000)) return base64;
  const hex = Buffer.from(base64, "base64").toString("hex");
  const unscaled = BigInt.asIntN(hex.length * 4, BigInt(`0x${hex}`)) * 10n ** BigInt(Math.max(0, -scale));
  const digits = String(unscaled < 0 ? -unscaled : unscaled).padStart(scale + 1, "0");
  const sign = unscaled < 0 ? "-" : "";
  return encodeJsonNumber(scale > 0 ? `${sign}${digits.slice(0, -scale)}.${digits.slice(-scale)}` : sign + digits);
}

/** Decodes a decimal that has no schema, with the column's scale if `format: "base64"` states that it is the source's. */
function decodeSchemalessDecimal(text: string, { type, formats }: SourceColumn): unknown {
  if (!BASE64.test(text) || formats.includes("text")) return text;
  if (!formats.includes("base64") && !Number.isNaN(Number(text)))
    rejectFile(`"${text}" may be digits or base64. Set the column's \`format\` to "text" or "base64".`);
  if (getTypeKind(type) === "float")
    rejectFile(`"${text}" is base64 with no scale. Declare the source's DECIMAL(p,s).`);
  const scale = getDecimalScale(type);
  if (!formats.includes("base64"))
    rejectFile(
      `"${text}" is a base64 decimal, whose scale is only in the schema. If the source column's scale is ${scale}, set the column's \`format\` to "base64". Otherwise declare the source's DECIMAL(p,s) with that format.`,
    );
  return decodeDecimal(text, scale);
}

type TemporalEncoding = { readonly kind: "Date" | "Time" | "Timestamp"; readonly scale: number };

const SCALE_BY_UNIT: Readonly<Record<string, number>> = {
  Micro: 6,
  Nano: 9,
  epoch_s: 0,
  epoch_ms: 3,
  epoch_us: 6,
  epoch_ns: 9,
};

/** Returns how a number encodes a date or time, from `schema` if present and otherwise from the column. */
function findTemporalEncoding(
  digits: string,
  { type, formats }: SourceColumn,
  schema: Fields | undefined,
): TemporalEncoding | undefined {
  const kind = getTypeKind(type);
  if (schema) {
    const [, unit = "", name] = /\.(Micro|Nano)?(Date|Time|Timestamp)$/.exec(toText(schema.name)) ?? [];
    return name && !isNumber(type)
      ? { kind: name as TemporalEncoding["kind"], scale: SCALE_BY_UNIT[unit] ?? 3 }
      : undefined;
  }
  if (kind !== "moment" && kind !== "time") return undefined;
  const [scale] = formats.flatMap((format) => SCALE_BY_UNIT[format] ?? []);
  if (scale !== undefined) return { kind: kind === "time" ? "Time" : "Timestamp", scale };
  if (formats.length > 0) return undefined;
  if (type === "DATE") return { kind: "Date", scale: 0 };
  return rejectFile(
    `${digits} has no unit without a schema. Set the column's \`format\` to "epoch_ms", "epoch_us" or "epoch_ns".`,
  );
}

/** Formats `digits` as a wall-clock value, which Debezium encodes as if it were in UTC. */
function formatTemporal(digits: string, { kind, scale }: TemporalEncoding): string {
  if (/^-?92233720368\d{8}$/.test(digits)) return digits.replace(/\d+/, "infinity");
  if (kind === "Date") return formatWallClock(String(Number(digits) * 86400), 0)?.slice(0, 10) ?? digits;
  const wallClock = formatWallClock(digits, scale);
  if (kind === "Timestamp") return wallClock ?? digits;
  return wallClock?.startsWith("1970-01-01") ? wallClock.slice(11) : digits;
}

/** Decodes one field. `schema` is the field's schema, if the record has one. Throws a data error if it is ambiguous. */
export function decodeValue(value: unknown, column: SourceColumn, schema: Fields | undefined): unknown {
  const { type } = column;
  if (Array.isArray(value) && getTypeKind(type) === "list")
    return value.map((item) => decodeValue(item, { ...column, type: getElementType(type) }, toFields(schema?.items)));
  const variableDecimal = toFields(value);
  if (variableDecimal && (isNumber(type) || toText(schema?.name).endsWith(".VariableScaleDecimal")))
    return typeof variableDecimal.value === "string"
      ? decodeDecimal(variableDecimal.value, Number(getNumberText(variableDecimal.scale)))
      : value;
  if (typeof value !== "string") return value;
  const digits = getNumberText(value);
  if (digits !== undefined) {
    const encoding = findTemporalEncoding(digits, column, schema);
    return encoding ? formatTemporal(digits, encoding) : value;
  }
  if (toText(schema?.name).endsWith(".Decimal"))
    return decodeDecimal(value, Number(toText(toFields(schema?.parameters)?.scale)));
  if (type === "JSON") return (parseJson(value) ?? { value }).value;
  return isNumber(type) && !schema ? decodeSchemalessDecimal(value, column) : value;
}
