// Builds the SQL that converts a result's columns to PostgreSQL's formats, so that DuckDB does the work of each value.
import { SCALAR_TYPES, type ScalarName, toPostgresType } from "../types.ts";
import { EPOCH_MICROSECONDS } from "./parameters.ts";

/** DuckDB writes "(BC)" after the date, and PostgreSQL "BC" at the end. */
const buildEraSql = (textSql: string, isBeforeEraSql: string): string =>
  `CASE WHEN ${isBeforeEraSql} THEN regexp_replace(${textSql}, ' \\(BC\\)(.*)', '\\1 BC') ELSE ${textSql} END`;

function buildScalarTextSql(value: string, duckdbType: string, scalar: ScalarName, timezone: string): string {
  const text = `${value}::VARCHAR`;
  switch (scalar) {
    case "bool":
      return `CASE ${value} WHEN true THEN 't' WHEN false THEN 'f' END`;
    case "bytea":
      return `'\\x' || lower(hex(${value}))`;
    case "float4":
    case "float8":
      return `CASE WHEN isnan(${value}) THEN 'NaN' WHEN isinf(${value}) THEN replace(${text}, 'inf', 'Infinity')
        WHEN ${value} = trunc(${value}) AND abs(${value}) < 1e15 THEN ${value}::BIGINT::VARCHAR ELSE ${text} END`;
    case "numeric":
      // DuckDB omits the zero before the point if the type has no whole digits.
      return /^DECIMAL\((\d+),\1\)/.test(duckdbType) ? `replace(${text}, '.', '0.')` : text;
    case "json":
      return duckdbType === "JSON" ? text : `to_json(${value})::VARCHAR`;
    case "interval":
      return `replace(${text}, 'month', 'mon')`;
    case "date":
    case "timestamp":
      return duckdbType === "TIMESTAMP_NS" ? text : buildEraSql(text, `${value} < DATE '0001-01-01'`);
    case "timestamptz": {
      // In UTC the offset is always +00, so the slow cast through ICU is not needed.
      const utcText = `CASE WHEN isfinite(${value}) THEN make_timestamp(epoch_us(${value}))::VARCHAR || '+00' ELSE ${text} END`;
      return buildEraSql(timezone === "UTC" ? utcText : text, `${value} < TIMESTAMPTZ '0001-01-02 00:00:00+00'`);
    }
    default:
      return text;
  }
}

/** Returns SQL for the text format of `value`, as a VARCHAR. */
export function buildTextSql(value: string, duckdbType: string, timezone: string): string {
  const { scalar, isArray } = toPostgresType(duckdbType);
  if (!isArray) return buildScalarTextSql(value, duckdbType, scalar, timezone);
  const elementSql = buildScalarTextSql("element", duckdbType.slice(0, -2), scalar, timezone);
  const quotedSql = `CASE WHEN item IS NULL THEN 'NULL' WHEN regexp_matches(item, '(?i)^(null)?$|[\\s\\v{},"\\\\]')
    THEN '"' || regexp_replace(item, '["\\\\]', '\\\\\\0', 'g') || '"' ELSE item END`;
  const itemsSql = `list_transform(list_transform(${value}, lambda element: ${elementSql}), lambda item: ${quotedSql})`;
  return `CASE WHEN ${value} IS NOT NULL THEN '{' || coalesce(list_aggregate(${itemsSql}, 'string_agg', ','), '') || '}' END`;
}

function buildScalarBinarySql(value: string, duckdbType: string, scalar: ScalarName): string {
  const buildInfinitySql = (finiteSql: string, bitCount: bigint): string =>
    `CASE WHEN isfinite(${value}) THEN ${finiteSql} WHEN ${value} > 'epoch' THEN ${2n ** (bitCount - 1n) - 1n}
      WHEN ${value} < 'epoch' THEN ${-(2n ** (bitCount - 1n))} END`;
  switch (scalar) {
    case "date":
      return `(${buildInfinitySql(`${value} - DATE '2000-01-01'`, 32n)})::INTEGER`;
    case "timestamp":
    case "timestamptz":
      return `(${buildInfinitySql(`epoch_us(${value}) - ${EPOCH_MICROSECONDS}`, 64n)})::BIGINT`;
    case "time":
      return `date_diff('microsecond', TIME '00:00:00', ${value})`;
    case "uuid":
      return `unhex(replace(${value}::VARCHAR, '-', ''))`;
    case "numeric":
    case "json":
    case "text":
      return buildScalarTextSql(value, duckdbType, scalar, "UTC");
    default:
      return `${value}::${SCALAR_TYPES[scalar].duckdbType}`;
  }
}

/** Returns SQL for the values from which `toBinaryColumn` makes the binary format of `value`. */
export function buildBinarySql(value: string, duckdbType: string): string {
  const { scalar, isArray } = toPostgresType(duckdbType);
  return isArray
    ? `list_transform(${value}, lambda element: ${buildScalarBinarySql("element", duckdbType.slice(0, -2), scalar)})`
    : buildScalarBinarySql(value, duckdbType, scalar);
}
