// Re-exports the runtime values of DuckDB's API, in a separate module so that it can be loaded lazily.
export {
  DuckDBDateValue,
  DuckDBDecimalValue,
  DuckDBInstance,
  DuckDBMapValue,
  DuckDBStructValue,
  DuckDBTimestampMillisecondsValue,
  DuckDBTimestampSecondsValue,
  DuckDBTimestampTZNanosecondsValue,
  DuckDBTimestampTZValue,
  DuckDBTypeId,
  DuckDBUnionValue,
  timestampNanosValue,
  timestampValue,
} from "@duckdb/node-api";
