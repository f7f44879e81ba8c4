// Converts the values of a Bind message to text that DuckDB casts to the same values.
import { parse as parseArray } from "postgres-array";
import type { ParameterValue } from "../../../engine/prepared.ts";
import { throwSqlError } from "../errors.ts";
import { BINARY_FORMAT, decodeUtf8, FieldReader } from "../messages.ts";
import { type PostgresType, SCALAR_TYPES, type ScalarName } from "../types.ts";
import { decodeNumeric, parseDecimal } from "./numeric.ts";

export interface BoundParameter {
  readonly value: ParameterValue;
  readonly duckdbType: string;
}

/** PostgreSQL's binary dates and times count from 2000-01-01. */
export const EPOCH_MICROSECONDS = 946_684_800_000_000n;
const MICROSECONDS_PER_DAY = 86_400_000_000n;
const MAX_DECIMAL_DIGITS = 38;

function formatTimestamp(microseconds: bigint): string {
  if (microseconds >= 2n ** 63n - 1n) return "infinity";
  if (microseconds <= -(2n ** 63n)) return "-infinity";
  const fraction = ((microseconds % 1_000_000n) + 1_000_000n) % 1_000_000n;
  const date = new Date(Number((microseconds - fraction + EPOCH_MICROSECONDS) / 1000n));
  return date
    .toISOString()
    .replace(/^\+|\.000Z$/g, "")
    .concat(`.${String(fraction).padStart(6, "0")}`);
}

/** Converts the bytes of a binary value to PostgreSQL's text format. */
const BINARY_DECODERS: Readonly<Record<ScalarName, (bytes: Buffer) => string>> = {
  bool: (bytes) => String(bytes[0] !== 0),
  bytea: (bytes) => `\\x${bytes.toString("hex")}`,
  int2: (bytes) => String(bytes.readInt16BE()),
  int4: (bytes) => String(bytes.readInt32BE()),
  int8: (bytes) => String(bytes.readBigInt64BE()),
  float4: (bytes) => String(bytes.readFloatBE()),
  float8: (bytes) => String(bytes.readDoubleBE()),
  numeric: decodeNumeric,
  text: decodeUtf8,
  json: decodeUtf8,
  uuid: (bytes) => bytes.toString("hex"),
  date: (bytes) => formatTimestamp(BigInt(bytes.readInt32BE()) * MICROSECONDS_PER_DAY).replace(/T.*/, ""),
  time: (bytes) =>
    formatTimestamp(bytes.readBigInt64BE())
      .replace(/.*01T/, "")
      .replace(/.*02T00/, "24"),
  timestamp: (bytes) => formatTimestamp(bytes.readBigInt64BE()),
  timestamptz: (bytes) => formatTimestamp(bytes.readBigInt64BE()).replace(/\d$/, "$&+00"),
  interval: (bytes) =>
    `${bytes.readInt32BE(12)} months ${bytes.readInt32BE(8)} days ${bytes.readBigInt64BE()} microseconds`,
};

function decodeBinary(scalar: ScalarName, bytes: Buffer): string {
  const { size } = SCALAR_TYPES[scalar];
  try {
    if (size < 0 || bytes.length === size) return BINARY_DECODERS[scalar](bytes);
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
  }
  return throwSqlError("invalidBinaryRepresentation", `incorrect binary data format for type ${scalar}`);
}

function decodeBinaryArray(scalar: ScalarName, bytes: Buffer): (string | null)[] {
  const reader = new FieldReader(bytes);
  const dimensionCount = reader.readInt32();
  // Skips the null flag and the element type.
  reader.readBytes(8);
  if (dimensionCount === 0) return [];
  if (dimensionCount !== 1) throwSqlError("featureNotSupported", "an array parameter must have one dimension");
  const length = reader.readBytes(8).readUInt32BE();
  const elements: (string | null)[] = [];
  while (elements.length < length) {
    const element = reader.readValue();
    elements.push(element && decodeBinary(scalar, element));
  }
  return elements;
}

/** Parses PostgreSQL's text format for a one-dimensional array. */
export function parseTextArray(text: string): (string | null)[] {
  if (!/^\{.*\}$/s.test(text)) throwSqlError("invalidTextRepresentation", `malformed array literal: "${text}"`);
  // The parser would keep the spaces around an element, which PostgreSQL ignores.
  const elements: unknown[] = parseArray(
    text.replace(/("(?:[^"\\]|\\.)*")|(?<=[{,])\s+|(?<!\s)\s+(?=[,}])/gs, (_, quoted = "") => quoted),
  );
  if (elements.some(Array.isArray)) throwSqlError("featureNotSupported", "an array must have one dimension");
  return elements as (string | null)[];
}

/** Converts either of PostgreSQL's text formats for bytea to DuckDB's, in which every byte may be written as `\xNN`. */
export function toBlobText(text: string): string {
  const decodeEscape = (_: string, octal?: string): string =>
    octal ? String.fromCharCode(Number.parseInt(octal, 8)) : "\\";
  const hex = text.startsWith("\\x")
    ? text.slice(2)
    : Buffer.from(
        Buffer.from(text)
          .toString("latin1")
          .replace(/\\(?:\\|([0-3][0-7]{2}))/g, decodeEscape),
        "latin1",
      ).toString("hex");
  if (hex.length % 2 !== 0 || /[^0-9a-f]/i.test(hex))
    throwSqlError("invalidTextRepresentation", "invalid hexadecimal data for type bytea");
  return hex.replace(/../g, "\\x$&");
}

function toDuckDBText(scalar: ScalarName, text: string): string {
  const throwInvalid = (): never =>
    throwSqlError("invalidTextRepresentation", `invalid input syntax for type ${scalar}: "${text}"`);
  switch (scalar) {
    case "int2":
    case "int4":
    case "int8":
      // DuckDB would round a fraction.
      return /^[+-]?\d+$/.test(text.trim()) ? text : throwInvalid();
    case "numeric":
      return parseDecimal(text)?.text ?? throwInvalid();
    case "bytea":
      return toBlobText(text);
    case "date":
    case "time":
    case "timestamp":
      // PostgreSQL ignores the UTC offset that the JDBC driver appends.
      return text.replace(/ [+-]\d\d(:\d\d){0,2}$/, "").replace(/^(\S+)(.*) BC$/, "$1 (BC)$2");
    default:
      return text;
  }
}

/** Returns the narrowest DECIMAL that holds each of `texts` exactly. */
export function getDecimalType(texts: readonly (string | null)[]): string {
  let [wholeDigits, scale] = [1, 0];
  for (const decimal of texts.map((text) => parseDecimal(text ?? "0"))) {
    wholeDigits = Math.max(wholeDigits, decimal?.wholeDigits ?? 0);
    scale = Math.max(scale, decimal?.scale ?? 0);
  }
  if (wholeDigits + scale > MAX_DECIMAL_DIGITS)
    throwSqlError(
      "numericValueOutOfRange",
      `a numeric value needs ${wholeDigits + scale} digits, and the limit is ${MAX_DECIMAL_DIGITS}`,
    );
  return `DECIMAL(${wholeDigits + scale},${scale})`;
}

export const getDuckDBType = ({ scalar, isArray }: PostgresType): string =>
  SCALAR_TYPES[scalar].duckdbType + (isArray ? "[]" : "");

export function bindParameter(type: PostgresType, bytes: Buffer | null, format: number): BoundParameter {
  const { scalar, isArray } = type;
  const decodeTexts = (value: Buffer): (string | null)[] => {
    if (format === BINARY_FORMAT) return isArray ? decodeBinaryArray(scalar, value) : [decodeBinary(scalar, value)];
    return isArray ? parseTextArray(decodeUtf8(value)) : [decodeUtf8(value)];
  };
  const texts = (bytes ? decodeTexts(bytes) : []).map((text) => (text === null ? null : toDuckDBText(scalar, text)));
  return {
    value: bytes && isArray ? texts : (texts[0] ?? null),
    duckdbType: scalar === "numeric" ? getDecimalType(texts) + (isArray ? "[]" : "") : getDuckDBType(type),
  };
}
