// Builds SQL for Parquet's instants with nanoseconds: INT96, and TIMESTAMP(NANOS) adjusted to UTC.
import type { SqlValue } from "../layout.ts";
import { buildCaseSql } from "./expressions.ts";

/** Not a DuckDB type: the value is a struct of a UTC `date` and `time`, as no timestamp has both its range and its unit. */
export const INT96_TYPE = "TIMESTAMP_INT96";
export const NANOSECOND_INSTANT_TYPE = "TIMESTAMPTZ_NS";

export const isNanosecondInstant = (type: string): boolean => type === INT96_TYPE || type === NANOSECOND_INSTANT_TYPE;

export interface NanosecondInstantSql {
  /** The instant, rounded to the microsecond. */
  readonly rounded: string;
  /** A condition that is true if rounding does not change it. */
  readonly isWholeMicroseconds: string;
  /** ISO 8601 text in UTC, with every digit. */
  readonly utcText: string;
}

export function buildNanosecondInstantSql({ sql, type }: SqlValue): NanosecondInstantSql {
  if (type !== INT96_TYPE) {
    return {
      rounded: `${sql}::TIMESTAMPTZ`,
      isWholeMicroseconds: `epoch_ns(${sql}) % 1000 = 0`,
      utcText: `(make_timestamp_ns(epoch_ns(${sql})) || 'Z')`,
    };
  }
  const [date, time] = [`struct_extract(${sql}, 'date')`, `struct_extract(${sql}, 'time')`];
  return {
    rounded: `try(make_timestamptz(epoch_us(${date}) + (epoch_ns(${time}) + 500) // 1000))`,
    isWholeMicroseconds: `epoch_ns(${time}) % 1000 = 0`,
    utcText: `(${date} || ' ' || ${time} || 'Z')`,
  };
}

/** Converts an INT96 to TIMESTAMPTZ_NS, or to NULL outside the years 1677 to 2262. */
export const buildInt96NanosecondsSql = (sql: string): string =>
  `try((${buildNanosecondInstantSql({ sql, type: INT96_TYPE }).utcText})::${NANOSECOND_INSTANT_TYPE})`;

/** Formats an INT96 as DuckDB formats any other instant. Returns undefined for another type. */
export function formatInt96(value: SqlValue): SqlValue | undefined {
  if (value.type !== INT96_TYPE) return undefined;
  const { rounded, isWholeMicroseconds, utcText } = buildNanosecondInstantSql(value);
  const text = buildCaseSql(
    [[isWholeMicroseconds, `${rounded}::VARCHAR`]],
    `${buildInt96NanosecondsSql(value.sql)}::VARCHAR`,
  );
  return { sql: `coalesce(${text}, ${utcText})`, type: "VARCHAR" };
}
