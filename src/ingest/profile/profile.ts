// Profiles a delivery: detects its layout, and counts its rows per period.

import type { SourceTable } from "../../graph/types.ts";
import type { LocalFile } from "../../readers/file-spec.ts";
import type { Layout } from "../../readers/layout.ts";
import { FILE_INDEX, PERIOD_NUMBER, ROW_ERROR } from "../../sql/internal-names.ts";
import { getIdentifier, tokenize } from "../../sql/tokenizer.ts";
import { type Period, parsePeriod } from "../../time/period.ts";
import { deduplicateBy, groupBy } from "../../util/collections.ts";
import { bisectDataErrors } from "../../util/concurrency.ts";
import { assertDefined } from "../../util/errors.ts";
import type { RowServices, Services } from "../context.ts";
import { getFileSpec } from "../file-spec.ts";
import {
  buildPeriodRowsSql,
  buildQuarantineCondition,
  buildWallMicrosSql,
  type ReadableDelivery,
} from "../load/assign-period.ts";
import { findFirstBadRow } from "../load/diagnose.ts";
import { buildRejectPeriodSql } from "../load/rejects.ts";
import type { FileProfile } from "./types.ts";

export interface ProfileServices extends RowServices, Services<"tempFiles"> {
  /**
   * Whether this process is likely to build the files that it profiles, so that their parsed rows are worth caching.
   */
  readonly expectsBuild: boolean;
}

/** The layout recorded for a file with no bad rows, so that its rejects table does not read it again. */
const EMPTY_LAYOUT: Layout = { format: "empty" };

type ProfileEntry = [hash: string, profile: FileProfile];
type InspectedDelivery = ReadableDelivery & Pick<FileProfile, "undeclared">;

interface PeriodCount {
  readonly file: number;
  readonly period: Period | null;
  readonly rows: number;
  readonly earliest: number;
}

/**
 * Counts rows per file and period, omitting quarantined rows. A rejects table counts only those, but lists all periods.
 */
async function countRows(
  services: RowServices,
  table: SourceTable,
  files: readonly InspectedDelivery[],
): Promise<PeriodCount[]> {
  const { periodSource, holdsRejects } = table;
  const rowsSql = await buildPeriodRowsSql(services, table, files, false);
  const timeSql =
    periodSource.by === "column"
      ? `CASE WHEN ${PERIOD_NUMBER} IS NOT NULL THEN ${buildWallMicrosSql(periodSource.column)} END`
      : "0";
  const countFilter = holdsRejects ? `${ROW_ERROR} IS NOT NULL` : "true";
  const rowFilter =
    holdsRejects || buildQuarantineCondition(table, files) === "false" ? "true" : `${ROW_ERROR} IS NULL`;
  const countsSql = `SELECT ${FILE_INDEX}, ${PERIOD_NUMBER}, count(*) FILTER (${countFilter}) AS rows, min(${timeSql}) / 3600000000 AS earliest
    FROM (${rowsSql}) WHERE ${rowFilter} GROUP BY ${FILE_INDEX}, ${PERIOD_NUMBER}`;
  const periodSql = holdsRejects
    ? buildRejectPeriodSql(table, `min(${PERIOD_NUMBER}) OVER (PARTITION BY ${FILE_INDEX})`)
    : PERIOD_NUMBER;
  return services.engine.queryRows<PeriodCount>(
    `SELECT ${FILE_INDEX} AS file, period, sum(rows)::DOUBLE AS rows, coalesce(min(earliest), 0) AS earliest
    FROM (SELECT *, ${periodSql} AS period FROM (${countsSql})) GROUP BY ${FILE_INDEX}, period ORDER BY period`,
  );
}

/** Adds a zero-row entry to `periods` for each period that an erasure emptied, because the delivery still covers it. */
export function addTombstonePeriods(
  periods: FileProfile["periods"],
  tombstones: LocalFile["tombstones"] = [],
): FileProfile["periods"] {
  const emptied = tombstones
    .filter(({ identity }) => !identity)
    .map(({ period }) => [parsePeriod(period), 0, parsePeriod(period)] as const);
  return deduplicateBy([...emptied, ...periods], ([period]) => period).sort(([a], [b]) => a - b);
}

async function scanFiles(
  services: RowServices,
  table: SourceTable,
  files: readonly InspectedDelivery[],
): Promise<ProfileEntry[]> {
  const countsByFile = groupBy(await countRows(services, table, files), ({ file }) => file);
  const profiles: ProfileEntry[] = [];
  for (const [index, file] of files.entries()) {
    const counts = countsByFile.get(index) ?? [];
    const periods = counts.flatMap(({ period, rows, earliest }) =>
      period === null ? [] : [[period, rows, earliest] as const],
    );
    const undatedRow =
      periods.length < counts.length
        ? await findFirstBadRow(services, table, [file], `${PERIOD_NUMBER} IS NULL`)
        : undefined;
    const layout = table.holdsRejects && counts.every(({ rows }) => rows === 0) ? EMPTY_LAYOUT : file.layout;
    const undeclared = table.holdsRejects ? [] : file.undeclared;
    profiles.push([
      file.hash,
      { layout, periods: addTombstonePeriods(periods, file.tombstones), undeclared, problem: undatedRow?.message },
    ]);
  }
  return profiles;
}

/**
 * Returns `table` with only the columns that determine the period, to find the periods of an otherwise unreadable file.
 */
function reduceToPeriodColumns(table: SourceTable): SourceTable | undefined {
  if (table.periodSource.by !== "column") return undefined;
  const neededColumns = new Set([table.periodSource.column.toLowerCase()]);
  for (const { name, sql = "" } of table.reads.toReversed()) {
    for (const token of neededColumns.has(name.toLowerCase()) ? tokenize(sql) : [])
      neededColumns.add(getIdentifier(token) ?? "");
  }
  const reads = table.reads.filter(({ name }) => neededColumns.has(name.toLowerCase()));
  const isPositional =
    table.stream?.format === "dms" || table.sourceInputs.some(({ options }) => options.header === false);
  return reads.length < table.reads.length && !isPositional
    ? { ...table, reads, required: [table.periodSource.column], rules: [] }
    : undefined;
}

export async function profileFiles(
  services: ProfileServices,
  table: SourceTable,
  inputIndex: number,
  files: readonly LocalFile[],
  fullScan = false,
): Promise<ProfileEntry[]> {
  const inspections = await (await services.reader()).inspect(
    files,
    getFileSpec(services, table, inputIndex),
    fullScan,
  );
  const profileUnreadableFile = async (file: LocalFile, problem: string): Promise<ProfileEntry> => {
    // The source table reports the error.
    if (table.holdsRejects) return [file.hash, { layout: EMPTY_LAYOUT, periods: [], undeclared: [] }];
    const reducedTable = reduceToPeriodColumns(table);
    const [reducedEntry] = reducedTable ? await profileFiles(services, reducedTable, inputIndex, [file]) : [];
    return [file.hash, { periods: reducedEntry?.[1].periods ?? [], undeclared: [], problem }];
  };
  const [profiles, readable]: [ProfileEntry[], InspectedDelivery[]] = [[], []];
  for (const [index, inspection] of inspections.entries()) {
    const file = assertDefined(files[index], "inspected file");
    if ("problem" in inspection) profiles.push(await profileUnreadableFile(file, inspection.problem));
    else readable.push({ ...file, ...inspection, inputIndex });
  }
  if (services.expectsBuild) await services.parsedRowCache.addFiles(services, table, readable);
  const retryWithFullScan = async (file: LocalFile, message: string): Promise<ProfileEntry> =>
    fullScan
      ? profileUnreadableFile(file, message.replaceAll(file.local, file.name))
      : assertDefined((await profileFiles(services, table, inputIndex, [file], true))[0], "full scan profile");
  return readable.length > 0
    ? [
        ...profiles,
        ...(await bisectDataErrors(readable, (subset) => scanFiles(services, table, subset), retryWithFullScan)),
      ]
    : profiles;
}
