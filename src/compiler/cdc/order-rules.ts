// Decides which of two changes to one row was committed first, when their log positions and their times disagree.
// A position is exact, but only within one log. A time is comparable across logs, but only approximately.

import type { CdcDefinition } from "../../definition/sources.ts";
import { quoteLiteral } from "../../sql/quote.ts";

/** The checkpoint's columns that order a change. `time` is in microseconds since 1970, and `emitted` in milliseconds. */
export const ORDER_COLUMNS = {
  segment: "_order0",
  rankPosition: "_order1",
  time: "_order2",
  position: "_order3",
  log: "_order4",
  sequence: "_order5",
  emitted: "_order6",
  isSnapshot: "_order7",
  file: "_file",
  row: "_row",
} as const;

/** SQL for each ordering field of one change. */
export type ChangeRef = Readonly<Record<keyof typeof ORDER_COLUMNS, string>>;

/** Packs the ordering fields of the current row into a struct, which `referenceChange` reads. */
export const buildChangeStructSql = (...extraColumns: string[]): string =>
  `struct_pack(${[...Object.values(ORDER_COLUMNS), ...extraColumns].join(", ")})`;

export const referenceChange = (structSql: string): ChangeRef =>
  Object.fromEntries(
    Object.entries(ORDER_COLUMNS).map(([field, column]) => [field, `${structSql}.${column}`]),
  ) as ChangeRef;

export const MICROS_PER_SECOND = 1_000_000;
/** The largest step back in time within one log that is attributed to a clock, with no other evidence. */
export const MAX_CLOCK_SKEW_MICROS = 10 * MICROS_PER_SECOND;
/** The largest step back in time within one log that a long statement or snapshot is assumed to cause. */
export const MAX_DELAY_MICROS = 3600 * MICROS_PER_SECOND;

/** Builds a condition that is true if one of `logRestarts` is between the two changes. */
export function buildSpansRestartSql(earlier: ChangeRef, later: ChangeRef, { logRestarts = [] }: CdcDefinition) {
  const conditions = logRestarts
    .map((instant) => Date.parse(instant) * 1000)
    .map((micros) => `(${earlier.time} < ${micros} AND ${later.time} >= ${micros})`);
  return `(${conditions.join(" OR ") || "false"})`;
}

/**
 * Builds an expression for what orders two changes, of which `later` has the later or an equal time: 'position' if they
 * are in one log, 'time' if they are not, and null if the records allow both.
 */
export function buildOrderBasisSql(earlier: ChangeRef, later: ChangeRef, definition: CdcDefinition): string {
  const timeGap = `${later.time} - ${earlier.time}`;
  const emittedGap = `(${later.emitted} - ${earlier.emitted}) * 1000`;
  const isSameLog = `${earlier.log} = ${later.log}`;
  const isSameBinlogFile = `starts_with(${later.position}, split_part(${earlier.position}, '/', 1))`;
  // DMS's change sequence starts with a timestamp, so it never restarts.
  const trustsPositions = definition.trustPositions || definition.format === "dms";
  return `CASE
    WHEN ${earlier.position} IS NULL OR ${later.position} IS NULL THEN 'time'
    WHEN ${earlier.time} = 0 THEN 'position'
    WHEN ${buildSpansRestartSql(earlier, later, definition)} THEN 'time'
    WHEN ${trustsPositions} THEN 'position'
    WHEN NOT ${isSameLog} THEN CASE WHEN coalesce(nullif(${emittedGap}, 0), ${timeGap}) > 0 THEN 'time' END
    WHEN ${later.position} >= ${earlier.position} THEN 'position'
    WHEN ${later.sequence} > ${earlier.sequence} THEN 'time'
    WHEN ${emittedGap} <= 0 OR greatest(${timeGap}, ${emittedGap}) <= ${MAX_CLOCK_SKEW_MICROS} THEN 'position'
    WHEN ${timeGap} > ${MAX_DELAY_MICROS} THEN CASE WHEN (${isSameLog} AND ${isSameBinlogFile}) IS NOT TRUE THEN 'time' END
    WHEN ${isSameBinlogFile} OR (${isSameLog} AND ${emittedGap} IS NULL) THEN 'position' END`;
}

/** Builds an expression that raises the error for two changes that have no order basis. `keySql` describes their key. */
export function buildUnknownOrderErrorSql(earlier: ChangeRef, later: ChangeRef, keySql: string): string {
  const describeChange = ({ file, time, position }: ChangeRef) =>
    `${file}, ' (', strftime(make_timestamp(${time}), '%Y-%m-%dT%H:%M:%S.%gZ'), ', position ', regexp_replace(${position}, '\\b0+(\\d)', '\\1', 'g'), ')'`;
  const serversFix = "They come from different servers. Correct the time of one of them in its file.";
  const restartFix =
    "The second has the later time and the lower position. If the log restarted between them, as after a failover, add that instant to changes.logRestarts. If they are in one log, set changes.trustPositions.";
  return `error(concat('the commit order of two changes to ', ${keySql}, ' is unknown: one in ', ${describeChange(earlier)},
    ' and one in ', ${describeChange(later)}, '. ',
    CASE WHEN ${earlier.log} <> ${later.log} THEN ${quoteLiteral(serversFix)} ELSE ${quoteLiteral(restartFix)} END))`;
}

/** Builds a condition that is true if `change` was committed after `truncate`. A bootstrap's row has no time. */
export function buildFollowsTruncateSql(
  change: ChangeRef,
  truncate: ChangeRef,
  definition: CdcDefinition,
  keySql: string,
): string {
  const compareFields = (...fields: (keyof ChangeRef)[]) =>
    [change, truncate].map((ref) => `row(${fields.map((field) => ref[field]).join(", ")})`).join(" > ");
  const buildBranchSql = (earlier: ChangeRef, later: ChangeRef) =>
    `CASE ${buildOrderBasisSql(earlier, later, definition)} WHEN 'time' THEN ${later === change}
      WHEN 'position' THEN ${compareFields("position", "time", "file", "row")}
      ELSE ${buildUnknownOrderErrorSql(earlier, later, keySql)} END`;
  const hasLaterTime = `CASE WHEN ${change.time} <> ${truncate.time} THEN ${change.time} > ${truncate.time}
    WHEN ${change.log} <> ${truncate.log} THEN ${change.emitted} > ${truncate.emitted}
    ELSE ${change.sequence} > ${truncate.sequence} END`;
  return `CASE WHEN ${change.time} IS NULL THEN false
    WHEN ${change.isSnapshot} AND ${change.time} <> 0 AND ${change.time} < ${truncate.time} THEN false
    WHEN ${change.position} IS NULL OR ${truncate.position} IS NULL THEN ${compareFields("time", "file", "row")}
    WHEN ${hasLaterTime} THEN ${buildBranchSql(truncate, change)} ELSE ${buildBranchSql(change, truncate)} END`;
}
