// Builds the SQL that converts one column's values.

import { getCheckedInstantSql, getInstantName, getWallTimeSql } from "../../compiler/sources/instants.ts";
import type { Column } from "../../engine/types.ts";
import type { SourceColumn } from "../../graph/types.ts";
import { quoteIdentifier } from "../../sql/quote.ts";
import type { FileSpec } from "../file-spec.ts";
import type { SqlValue } from "../layout.ts";
import { buildConversionSql, buildFailureCondition, type ConversionRules, formatConversionError } from "./convert.ts";
import { buildWhenSql } from "./expressions.ts";
import { ALL_DATE_ORDERS } from "./infer-locale.ts";

export function getDefaultRules({ formats, zone }: SourceColumn, { timezone }: FileSpec): ConversionRules {
  return { formats, zone, timezone, mark: "likely", orders: ALL_DATE_ORDERS, nulls: [] };
}

/** Returns SQL for a column's typed value, and for its error message given that `result` names that value. */
export function buildColumnConversion(
  { name, type }: SourceColumn,
  value: SqlValue,
  result: string,
  rules: ConversionRules,
) {
  const sql = buildConversionSql(value, type, rules);
  if (sql === value.sql) return { sql, errorExpressions: [] };
  const errorExpressions = [
    buildWhenSql(buildFailureCondition(value, result, type, rules), formatConversionError(name, value, type, rules)),
  ];
  return { sql: `(${sql})::${type}`, errorExpressions };
}

/** Returns the select item for a column's instant, from SQL for a `candidate` instant and for the column's `value`. */
export const selectInstant = ({ name, type }: Column, candidate: string, value: string): string =>
  `${getCheckedInstantSql(candidate, getWallTimeSql(value, type))} AS ${quoteIdentifier(getInstantName(name))}`;
