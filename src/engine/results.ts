import type { DuckDBResult, DuckDBType, DuckDBValue } from "@duckdb/node-api";
import { assertDefined } from "../util/errors.ts";
import { loadDuckDB } from "./engine.ts";
import type { Column } from "./types.ts";

/** A BIGINT or DECIMAL, which a JavaScript number might round. */
export class ExactNumber {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }
}

/** Dates, times and other types that JSON lacks are strings. */
export type Cell =
  null | boolean | number | string | ExactNumber | readonly Cell[] | { readonly [field: string]: Cell };

export const isNumeric = (type: string): boolean => /^(U?[A-Z]*INT(EGER)?|DOUBLE|FLOAT|DECIMAL\(.*\))$/.test(type);

export interface Rows {
  readonly columns: readonly Column[];
  readonly chunks: AsyncIterable<readonly (readonly Cell[])[]>;
}

/** Returns the shortest decimal that parses to the same 32-bit float as `value`. */
function shortenFloat(value: number): number {
  const candidates = [6, 7, 8, 9].map((digits) => Number(value.toPrecision(digits)));
  return candidates.find((candidate) => Math.fround(candidate) === value) ?? value;
}

const formatInfinity = (sign: number | bigint): string => (sign < 0 ? "-infinity" : "infinity");

export async function readResultRows(result: DuckDBResult): Promise<Rows> {
  const duckdb = await loadDuckDB();
  const formatValue = (value: DuckDBValue): string => {
    // `toString` would use the machine's time zone for an instant, and give a finite date for some infinities.
    if (value instanceof duckdb.DuckDBTimestampTZValue && value.isFinite)
      return `${duckdb.timestampValue(value.micros)}+00`;
    if (value instanceof duckdb.DuckDBTimestampTZNanosecondsValue && value.isFinite)
      return `${duckdb.timestampNanosValue(value.nanos)}+00`;
    if (value instanceof duckdb.DuckDBDateValue && !value.isFinite) return formatInfinity(value.days);
    if (value instanceof duckdb.DuckDBTimestampSecondsValue && !value.isFinite) return formatInfinity(value.seconds);
    if (value instanceof duckdb.DuckDBTimestampMillisecondsValue && !value.isFinite)
      return formatInfinity(value.millis);
    return value instanceof duckdb.DuckDBUnionValue ? formatValue(value.value) : String(value);
  };
  const toCell = (value: DuckDBValue, type: DuckDBType): Cell => {
    if (typeof value === "number") return type.typeId === duckdb.DuckDBTypeId.FLOAT ? shortenFloat(value) : value;
    if (typeof value === "bigint" || value instanceof duckdb.DuckDBDecimalValue) return new ExactNumber(String(value));
    if (value === null || typeof value !== "object") return value;
    if ("valueType" in type && "items" in value) return value.items.map((item) => toCell(item, type.valueType));
    if (value instanceof duckdb.DuckDBStructValue && type.typeId === duckdb.DuckDBTypeId.STRUCT) {
      return Object.fromEntries(
        Object.entries(value.entries).map(([name, item]) => [name, toCell(item, type.typeForEntry(name))]),
      );
    }
    if (value instanceof duckdb.DuckDBMapValue && type.typeId === duckdb.DuckDBTypeId.MAP) {
      return Object.fromEntries(
        value.entries.map((entry) => [formatValue(entry.key), toCell(entry.value, type.valueType)]),
      );
    }
    return formatValue(value);
  };
  const types = result.columnTypes();
  async function* readChunks() {
    for await (const chunk of result)
      yield chunk
        .getRows()
        .map((row) => row.map((value, columnIndex) => toCell(value, assertDefined(types[columnIndex], "column type"))));
  }
  const columns = result
    .deduplicatedColumnNames()
    .map((name, columnIndex) => ({ name, type: String(types[columnIndex]) }));
  return { columns, chunks: readChunks() };
}

export type Value = null | boolean | number | bigint | string | Value[] | { [field: string]: Value };

/** Converts an exact number to a `number` if that loses no digit, else to a `bigint` if integral, else to a string. */
export function toValue(cell: Cell): Value {
  if (cell instanceof ExactNumber) {
    const digits = cell.text.includes(".") ? cell.text.replace(/\.?0*$/, "") : cell.text;
    const number = Number(digits);
    if (!digits.includes(".")) return Number.isSafeInteger(number) ? number : BigInt(digits);
    return digits.replace(/^[-0.]+|\./g, "").length <= 15 || String(number) === digits ? number : cell.text;
  }
  if (cell === null || typeof cell !== "object") return cell;
  if (Array.isArray(cell)) return cell.map(toValue);
  return Object.fromEntries(Object.entries(cell).map(([field, item]) => [field, toValue(item)]));
}
