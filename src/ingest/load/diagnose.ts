// Locates the cause of a failed build, using slower queries that number the rows.

import type { SourceTable } from "../../graph/types.ts";
import { FILE_INDEX, RECORD_NUMBER, ROW_ERROR } from "../../sql/internal-names.ts";
import { quoteIdentifiers } from "../../sql/quote.ts";
import type { Period } from "../../time/period.ts";
import { assertDefined, hasErrorKind } from "../../util/errors.ts";
import { formatCount } from "../../util/format.ts";
import type { RowServices } from "../context.ts";
import { getFileSpec } from "../file-spec.ts";
import {
  buildAssignedPeriodSql,
  buildKeyTextSql,
  buildPeriodRowsSql,
  buildQuarantineCondition,
  type ReadableDelivery,
} from "./assign-period.ts";

interface DiagnosticRow {
  readonly [FILE_INDEX]: number;
  readonly [RECORD_NUMBER]: bigint;
  readonly detail: string;
  readonly count: bigint;
}

async function locateRecord(
  services: RowServices,
  table: SourceTable,
  file: ReadableDelivery,
  recordNumber: bigint,
): Promise<string> {
  const [location] = await (await services.reader()).locate(file, getFileSpec(services, table, file.inputIndex), [
    Number(recordNumber),
  ]);
  return assertDefined(location, "record location");
}

/** Finds the first bad row that meets `condition`. The returned message omits the file's name. */
export async function findFirstBadRow(
  services: RowServices,
  table: SourceTable,
  files: readonly ReadableDelivery[],
  condition: string,
) {
  const [badRow] = await services.engine.queryRows<DiagnosticRow>(
    `SELECT ${FILE_INDEX}, ${RECORD_NUMBER}, ${ROW_ERROR} AS detail, count(*) OVER () AS count FROM (${await buildPeriodRowsSql(services, table, files, true)})
    WHERE ${ROW_ERROR} IS NOT NULL AND NOT ${buildQuarantineCondition(table, files)} AND ${condition} ORDER BY ${FILE_INDEX}, ${RECORD_NUMBER} LIMIT 1`,
  );
  if (!badRow) return undefined;
  const file = assertDefined(files[badRow[FILE_INDEX]], "file of the bad row");
  const otherRowsText =
    badRow.count > 1
      ? ` There ${badRow.count > 2 ? "are" : "is"} ${formatCount(Number(badRow.count) - 1, "more bad row")}.`
      : "";
  return {
    file,
    message: `${await locateRecord(services, table, file, badRow[RECORD_NUMBER])}: ${badRow.detail}${otherRowsText}`,
  };
}

async function describeDuplicateKey(
  services: RowServices,
  table: SourceTable,
  files: readonly ReadableDelivery[],
): Promise<string | undefined> {
  const rowsSql = await buildPeriodRowsSql(services, table, files, true);
  const keyColumns = quoteIdentifiers(table.key);
  const duplicates = await services.engine.queryRows<DiagnosticRow>(
    `SELECT ${FILE_INDEX}, ${RECORD_NUMBER}, ${buildKeyTextSql(table)} AS detail FROM (${rowsSql})
    WHERE ${ROW_ERROR} IS NULL QUALIFY count(*) OVER (PARTITION BY ${keyColumns}) > 1
    ORDER BY ${keyColumns}, ${FILE_INDEX}, ${RECORD_NUMBER} LIMIT 2`,
  );
  const locations = [];
  for (const { [FILE_INDEX]: fileIndex, [RECORD_NUMBER]: recordNumber } of duplicates) {
    const file = assertDefined(files[fileIndex], "file of the duplicate row");
    locations.push(`${file.name} ${await locateRecord(services, table, file, recordNumber)}`);
  }
  const fix =
    duplicates[0]?.[FILE_INDEX] === duplicates[1]?.[FILE_INDEX]
      ? "Remove one row, or add a column to the key."
      : 'Remove one row, or retract a file with "fde retract".';
  return duplicates[0] && `the key ${duplicates[0].detail} is repeated, at ${locations.join(" and ")}. ${fix}`;
}

/** Names the first file that cannot be read to its end. Profiling reads only the columns that determine the period. */
async function describeUnreadableFile(services: RowServices, table: SourceTable, files: readonly ReadableDelivery[]) {
  const reader = await services.reader();
  for (const file of files) {
    const [inspection] = await reader.inspect([file], getFileSpec(services, table, file.inputIndex), true);
    if (inspection && "problem" in inspection) return `${file.name}: ${inspection.problem}`;
  }
  return undefined;
}

/** Returns the reason why `period` of a source table cannot be built from `files`, or undefined if none is found. */
export async function diagnoseFailure(
  services: RowServices,
  table: SourceTable,
  period: Period,
  files: readonly ReadableDelivery[],
) {
  try {
    const badRow = await findFirstBadRow(services, table, files, `${buildAssignedPeriodSql(table)} = ${period}`);
    if (badRow) return `${badRow.file.name}: ${badRow.message}`;
    const hasUniqueKey = table.mergeStrategy === "dump" && table.key.length > 0;
    const duplicateKey = hasUniqueKey && (await describeDuplicateKey(services, table, files));
    if (duplicateKey) return duplicateKey;
  } catch (error) {
    if (!hasErrorKind(error, "data")) throw error;
  }
  return describeUnreadableFile(services, table, files);
}
