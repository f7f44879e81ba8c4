// Serializes JavaScript values for DuckDB, whose own casts would round 1.5 to 2 and drop a time's offset.

import { inspect } from "node:util";
import type { Engine } from "../../engine/engine.ts";
import { readResultRows, toValue, type Value } from "../../engine/results.ts";
import type { Column } from "../../engine/types.ts";
import {
  getDecimalScale,
  getElementType,
  getStructFields,
  getTypeKind,
  splitTypeArguments,
} from "../../readers/convert/types.ts";
import { quoteIdentifier, quoteLiteral } from "../../sql/quote.ts";
import { HOUR_MS } from "../../time/period.ts";
import { parseInstant, toWallClockHours } from "../../time/zone.ts";
import { getOrCreate } from "../../util/collections.ts";
import { FdeError } from "../../util/errors.ts";

/** A value with text at each leaf, from which DuckDB reads it exactly. */
export type SerializedValue =
  null | string | readonly SerializedValue[] | { readonly [field: string]: SerializedValue };

/** Returns undefined if the type cannot represent `value` exactly. */
type Serializer = (value: unknown, timezone: string) => SerializedValue | undefined;

export const formatValue = (value: unknown): string =>
  inspect(value, { breakLength: Infinity, compact: true, depth: 4, maxStringLength: 200 });

export const isRecord = (value: unknown): value is Readonly<Record<string, unknown>> =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof Date);

function serializeDecimal(value: unknown, scale: number): string | undefined {
  // Digits of a non-integer number beyond the fifteenth are floating-point rounding error.
  const isFractional = typeof value === "number" && !Number.isInteger(value);
  const text = isFractional
    ? value.toLocaleString("en-US", { useGrouping: false, maximumSignificantDigits: 15 })
    : String(value);
  const fraction = /^(number|bigint|string)$/.test(typeof value) ? /^-?\d+(?:\.(\d*?)0*)?$/.exec(text) : null;
  const isRounded = Number.isInteger(value) && !Number.isSafeInteger(value);
  return fraction && (fraction[1] ?? "").length <= scale && !isRounded ? text : undefined;
}

const TIMESTAMP_PATTERN = /^(\d{4,}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d)?)(\.\d+)?(Z|[+-]\d\d(?::?\d\d)?)?)?$/;

function serializeTimestamp(value: unknown, type: string, timezone: string): string | undefined {
  const text = value instanceof Date ? value.toJSON() : value;
  if (typeof text !== "string") return undefined;
  const [match, day, time, fraction = "", offset] = TIMESTAMP_PATTERN.exec(text) ?? [];
  if (!match) return /^-?infinity$/.test(text) ? text : undefined;
  if (type === "DATE") return !time || text.endsWith("T00:00:00.000Z") ? day : undefined;
  if (!offset || type.endsWith("ZONE")) return text;
  const instant = parseInstant(timezone, `${day}T${time}${offset.length === 3 ? `${offset}:00` : offset}`);
  const wallClockText: string | null = new Date(Math.round(toWallClockHours(timezone, instant) * HOUR_MS)).toJSON();
  return wallClockText ? wallClockText.slice(0, 19) + fraction : undefined;
}

function serializeFields(
  value: unknown,
  getFieldSerializer: (field: string) => Serializer | undefined,
  timezone: string,
) {
  if (!isRecord(value)) return undefined;
  const entries = value instanceof Map ? [...value] : Object.entries(value);
  const fields = entries.map(([field, item]) => [field, getFieldSerializer(field)?.(item, timezone)]);
  return fields.every(([, item]) => item !== undefined) ? Object.fromEntries(fields) : undefined;
}

/** Rejects a string with an unpaired surrogate, which has no UTF-8 encoding. */
const serializeText = (value: unknown) => (typeof value === "string" && !/\p{Cs}/u.test(value) ? value : undefined);

function createSerializer(type: string): Serializer {
  switch (getTypeKind(type)) {
    case "list":
      return (value, timezone) => {
        if (!Array.isArray(value)) return undefined;
        const items = Array.from(value, (item) => getSerializer(getElementType(type))(item, timezone));
        return items.every((item) => item !== undefined) ? items : undefined;
      };
    case "struct": {
      const members = new Map(getStructFields(type).map((member) => [member.name, getSerializer(member.type)]));
      const nulls = Object.fromEntries([...members.keys()].map((name) => [name, null]));
      return (value, timezone) => {
        const fields = serializeFields(value, (field) => members.get(field), timezone);
        return fields && { ...nulls, ...fields };
      };
    }
    case "map": {
      const serializeItem = getSerializer(String(splitTypeArguments(type)[1]));
      return (value, timezone) => serializeFields(value, () => serializeItem, timezone);
    }
    case "boolean":
      return (value) => (typeof value === "boolean" ? String(value) : undefined);
    case "integer":
      return (value) => (typeof value === "bigint" || Number.isSafeInteger(value) ? String(value) : undefined);
    case "float":
      return (value) =>
        /^(number|bigint)$/.test(typeof value) ? (Object.is(value, -0) ? "-0" : String(value)) : undefined;
    case "decimal":
      return (value) => serializeDecimal(value, getDecimalScale(type));
    case "moment":
      return (value, timezone) => serializeTimestamp(value, type, timezone);
    case "json":
      return (value) => serializeText(value) ?? JSON.stringify(value);
    case "blob":
      return (value) =>
        value instanceof Uint8Array ? Buffer.from(value).toString("hex").replace(/../g, "\\x$&") : serializeText(value);
    default:
      return serializeText;
  }
}

const serializersByType = new Map<string, Serializer>();

const getSerializer = (type: string): Serializer =>
  getOrCreate(serializersByType, type, () => {
    const serializeNonNull = createSerializer(type);
    return (value, timezone) => (value === null ? null : serializeNonNull(value, timezone));
  });

/** Throws a `data` error if the column's type cannot represent `value` exactly. */
export function serializeValue(value: unknown, { name, type }: Column, timezone: string): SerializedValue {
  const serialized = getSerializer(type)(value, timezone);
  if (serialized !== undefined) return serialized;
  const isRounded = Number.isInteger(value) && /^(integer|decimal)$/.test(getTypeKind(type));
  const fix = isRounded ? "A number this large may be rounded already: use a bigint" : "Convert it, or change the type";
  throw new FdeError("data", `"${name}" is ${formatValue(value)}, which is not of type ${type}. ${fix}.`);
}

function getSerializedType(type: string): string {
  const kind = getTypeKind(type);
  if (kind === "list") return `${getSerializedType(getElementType(type))}[]`;
  if (kind === "map") return `MAP(VARCHAR, ${getSerializedType(String(splitTypeArguments(type)[1]))})`;
  if (kind !== "struct") return "VARCHAR";
  return `STRUCT(${getStructFields(type).map((member) => `${quoteIdentifier(member.name)} ${getSerializedType(member.type)}`)})`;
}

/** Returns a query that produces `rows`. Each row has one value for each of `columns`. */
export function buildValuesSql(columns: readonly Column[], rows: readonly (readonly SerializedValue[])[]): string {
  const items = columns.map(({ name, type }, index) => {
    const json = JSON.stringify(rows.map((row) => row[index]));
    return `unnest(${quoteLiteral(json)}::JSON::${getSerializedType(type)}[])::${type} AS ${quoteIdentifier(name)}`;
  });
  return `SELECT ${items.join(", ")}`;
}

/** Returns the rows of `sql`, with the same value types as `project.query`. */
export const readValues = (engine: Engine, sql: string): Promise<Value[][]> =>
  engine.withConnection(async (connection) => {
    const rows: Value[][] = [];
    for await (const chunk of (await readResultRows(await connection.run(sql))).chunks)
      rows.push(...chunk.map((cells) => cells.map(toValue)));
    return rows;
  });
