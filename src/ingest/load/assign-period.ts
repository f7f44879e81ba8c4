// Builds SQL that gives each row of a source table's deliveries its period and its validation error.

import { hasQuarantine } from "../../compiler/sources/rejects.ts";
import { buildIntegerTableSql } from "../../graph/batch-sql.ts";
import type { SourceTable } from "../../graph/types.ts";
import type { LocalFile } from "../../readers/file-spec.ts";
import { FILE_INDEX, PARTITION_INDEX, PERIOD_NUMBER, REQUESTED_PERIOD, ROW_ERROR } from "../../sql/internal-names.ts";
import { buildIntegerLookupSql, buildKeyDescriptionSql, quoteIdentifier, quoteLiteral } from "../../sql/quote.ts";
import type { Period } from "../../time/period.ts";
import { deduplicate } from "../../util/collections.ts";
import { assertDefined } from "../../util/errors.ts";
import type { RowServices } from "../context.ts";
import type { InputFile } from "../profile/parsed-row-cache.ts";

export interface ReadableDelivery extends InputFile {
  /** The period of all its rows, unless periods come from a column. */
  readonly period?: Period | undefined;
}

/** Returns a condition that is true for rows from files whose bad rows are quarantined. */
export function buildQuarantineCondition(table: SourceTable, files: readonly ReadableDelivery[]): string {
  const flags = files.map(({ inputIndex }) =>
    Number(hasQuarantine(assertDefined(table.sourceInputs[inputIndex], "source input"))),
  );
  return deduplicate(flags).length === 1 ? String(flags[0] === 1) : `${buildIntegerLookupSql(flags, FILE_INDEX)} = 1`;
}

/** Returns an expression for `column` as microseconds on the project's wall clock. */
export const buildWallMicrosSql = (column: string): string => `epoch_us(${quoteIdentifier(column)}::TIMESTAMP)`;

/** Returns true if the table's history starts after 1970. */
export const startsAfter1970 = ({ start }: SourceTable): boolean => start >= 365 * 24;

/** Returns a condition for plausible times. An epoch value read in too fine a unit falls in January 1970. */
function buildPlausibleTimeSql(table: SourceTable, column: string): string {
  const { type, formats } = assertDefined(
    table.reads.find(({ name }) => name === column),
    "time column",
  );
  const hasSubsecondEpoch = startsAfter1970(table) && formats.some((format) => /^epoch_[mu]s$/.test(format));
  const [from, to] = type === "TIMESTAMP_NS" ? ["1678", "2262"] : ["1000", "3000"];
  const buildRangeSql = (start: string, end: string) =>
    `${quoteIdentifier(column)} >= '${start}' AND ${quoteIdentifier(column)} < '${end}'`;
  const plausible = buildRangeSql(`${from}-01-01`, `${to}-01-01`);
  return hasSubsecondEpoch ? `${plausible} AND NOT (${buildRangeSql("1969-12-31", "1970-02-01")})` : plausible;
}

export function buildValidationCases(table: SourceTable): string[] {
  const { required, rules = [], periodSource } = table;
  const requiredRules = required.map((name) => ({
    violationSql: `${quoteIdentifier(name)} IS NULL`,
    message: `column "${name}" is empty, but every row needs it.`,
  }));
  const ruleCases = [...rules, ...requiredRules].map(
    ({ violationSql, message }) => `WHEN ${violationSql} THEN ${quoteLiteral(message)}`,
  );
  if (periodSource.by !== "column") return ruleCases;
  const [messagePrefix, messageSuffix] = [
    `column "${periodSource.column}": `,
    " is no plausible time. Correct it, or the unit in the column's `format`.",
  ];
  const valueSql = `coalesce(try(${quoteIdentifier(periodSource.column)}::VARCHAR), 'its value')`;
  return [
    ...ruleCases,
    `WHEN NOT (${buildPlausibleTimeSql(table, periodSource.column)}) THEN ${quoteLiteral(messagePrefix)} || ${valueSql} || ${quoteLiteral(messageSuffix)}`,
  ];
}

function buildPeriodNumberSql(table: SourceTable, files: readonly ReadableDelivery[]): string {
  const { periodSource, grain } = table;
  if (periodSource.by !== "column")
    return buildIntegerLookupSql(
      files.map(({ period }) => period ?? 0),
      FILE_INDEX,
    );
  const hoursPerPeriod = grain === "day" ? 24 : 1;
  const microsSql = buildWallMicrosSql(periodSource.column);
  // Division truncates towards zero, which is wrong before 1970, so shift every plausible time to be positive first.
  const shiftHours = 24 * 400_000;
  const period = `((${microsSql} + ${BigInt(shiftHours) * 3_600_000_000n}) // ${hoursPerPeriod * 3_600_000_000} * ${hoursPerPeriod} - ${shiftHours})::INTEGER`;
  return `CASE WHEN ${buildPlausibleTimeSql(table, periodSource.column)} THEN ${period} END`;
}

/** Selects the table's columns with `FILE_INDEX`, `PERIOD_NUMBER`, `ROW_ERROR`, and `RECORD_NUMBER` if `numbered`. */
export async function buildPeriodRowsSql(
  services: RowServices,
  table: SourceTable,
  files: readonly ReadableDelivery[],
  numbered: boolean,
): Promise<string> {
  const rowsSql = await services.parsedRowCache.selectRows(services, table, files, numbered);
  const validationCases = buildValidationCases(table);
  const errorSql =
    validationCases.length > 0
      ? `CASE WHEN ${ROW_ERROR} IS NOT NULL THEN ${ROW_ERROR} ${validationCases.join(" ")} END`
      : ROW_ERROR;
  return `SELECT * REPLACE (${errorSql} AS ${ROW_ERROR}), ${buildPeriodNumberSql(table, files)} AS ${PERIOD_NUMBER} FROM (${rowsSql})`;
}

/** Returns an expression for a row's partition. Changes dated before the table's start go to its first day. */
export const buildAssignedPeriodSql = ({ mergeStrategy, start }: SourceTable): string =>
  mergeStrategy === "changes"
    ? `CASE WHEN ${PERIOD_NUMBER} < ${start} THEN ${start} ELSE ${PERIOD_NUMBER} END`
    : PERIOD_NUMBER;

export const buildKeyTextSql = ({ key }: SourceTable): string =>
  buildKeyDescriptionSql(key.map((name) => ({ name, sql: quoteIdentifier(name) })));

/** Returns an expression for the path of each row's file. */
export const buildPathSql = (files: readonly LocalFile[]): string =>
  `[${files.map(({ name }) => quoteLiteral(name)).join(", ")}][${FILE_INDEX} + 1]`;

/** Returns a relation with each of `periods` as `REQUESTED_PERIOD`, and its index as `PARTITION_INDEX`. */
export const buildRequestedPeriodsSql = (periods: readonly Period[]): string =>
  buildIntegerTableSql({ [REQUESTED_PERIOD]: periods, [PARTITION_INDEX]: periods.map((_, index) => index) });
