// Fills the columns that the files' paths supply. Each value is converted once per file, and joined to the file's rows.

import { getInstantName } from "../compiler/sources/instants.ts";
import type { SourceColumn } from "../graph/types.ts";
import { FILE_INDEX, ROW_ERROR } from "../sql/internal-names.ts";
import { quoteIdentifier, quoteLiteral } from "../sql/quote.ts";
import { buildColumnConversion, getDefaultRules, selectInstant } from "./convert/column.ts";
import { convertToInstant } from "./convert/convert.ts";
import { buildWhenSql } from "./convert/expressions.ts";
import { formatColumnErrorPrefix } from "./error-text.ts";
import type { FileSpec } from "./file-spec.ts";
import type { PathValues } from "./path-columns.ts";

const [IS_PRESENT, TEXT, VALUE, INSTANT, ERROR] = ["present", "text", "value", "instant", "error"].map(
  (name) => `__path_${name}`,
) as [string, string, string, string, string];

/** Selects a row for each file: whether its path has `column`, and the text, value, instant and conversion error. */
function buildPathValuesSql(column: SourceColumn, pathValues: readonly PathValues[], spec: FileSpec): string {
  const texts = pathValues.map((values) => values.get(column.name)?.[0]);
  const textsSql = `SELECT unnest(range(${texts.length}))::INTEGER AS ${FILE_INDEX},
    unnest([${texts.map((text) => text !== undefined)}]) AS ${IS_PRESENT},
    unnest([${texts.map((text) => (typeof text === "string" ? quoteLiteral(text) : "NULL"))}]::VARCHAR[]) AS ${TEXT}`;
  const source = { sql: TEXT, type: "VARCHAR" };
  const rules = { ...getDefaultRules(column, spec), mark: ".", nulls: spec.options.nulls ?? [] } as const;
  const { sql, errorExpressions } = buildColumnConversion(column, source, VALUE, rules);
  const instantSql = column.hasInstant ? convertToInstant(source, column.type, rules) : "NULL";
  return `SELECT *, ${errorExpressions[0] ?? "NULL::VARCHAR"} AS ${ERROR}
    FROM (SELECT *, ${sql} AS ${VALUE}, ${instantSql} AS ${INSTANT} FROM (${textsSql}))`;
}

/** Returns a condition: the file's value is consistent with its path's. */
function buildAgreementSql({ name, type }: SourceColumn): string {
  const fileValue = quoteIdentifier(name);
  const isEqual = `${fileValue} = ${VALUE}`;
  // Hive writes its null marker for empty text too.
  if (type === "VARCHAR") return `${fileValue} = coalesce(${VALUE}, '')`;
  const isOnDate = `regexp_full_match(${TEXT}, '\\d{4}-?\\d\\d-?\\d\\d') AND ${fileValue}::DATE = ${VALUE}::DATE`;
  return /^TIMESTAMP[^[]*$/.test(type) ? `${isEqual} OR (${isOnDate})` : isEqual;
}

function addPathColumn(rows: string, column: SourceColumn, pathValues: readonly PathValues[], spec: FileSpec): string {
  const fileValue = quoteIdentifier(column.name);
  const conflictSql = [
    quoteLiteral(`${formatColumnErrorPrefix(column.name)}it is "`),
    `left(${fileValue}::VARCHAR, 80)`,
    quoteLiteral('" in the file, and '),
    `coalesce('"' || ${TEXT} || '"', 'null')`,
    quoteLiteral(' in its path. Set the column\'s `from` to "file" or "path".'),
  ].join(" || ");
  const conflictCondition = `${IS_PRESENT} AND (${buildAgreementSql(column)}) IS NOT TRUE`;
  const errorSql = `CASE WHEN ${fileValue} IS NULL THEN ${ERROR} ELSE ${buildWhenSql(conflictCondition, conflictSql)} END`;
  const valueSql = `coalesce(${fileValue}, ${VALUE})`;
  const instantSql = `coalesce(${quoteIdentifier(getInstantName(column.name))}, ${INSTANT})`;
  const replacements = [
    `${valueSql} AS ${fileValue}`,
    `coalesce(${ROW_ERROR}, ${errorSql}) AS ${ROW_ERROR}`,
    ...(column.hasInstant ? [selectInstant(column, instantSql, valueSql)] : []),
  ];
  return `SELECT * EXCLUDE (${[IS_PRESENT, TEXT, VALUE, INSTANT, ERROR]}) REPLACE (${replacements})
    FROM (${rows}) JOIN (${buildPathValuesSql(column, pathValues, spec)}) USING (${FILE_INDEX})`;
}

/** `pathValues` is indexed by the `FILE_INDEX` of `rows`. A row whose own value differs from its path's is bad. */
export const addPathColumns = (rows: string, pathValues: readonly PathValues[], spec: FileSpec): string =>
  spec.columns
    .filter(({ name }) => pathValues.some((values) => values.has(name)))
    .reduce((sql, column) => addPathColumn(sql, column, pathValues, spec), rows);
