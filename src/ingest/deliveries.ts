// Derives a source input's active deliveries from the ledger. Pure.

import { parsePathPattern } from "../connectors/files/path-pattern.ts";
import { hasDatePlaceholder } from "../graph/glob.ts";
import type { SourceInput, SourceTable } from "../graph/types.ts";
import { type DeliveryEntry, getIdentityHash, type LedgerEntry, listUnretractedDeliveries } from "../lake/ledger.ts";
import { formatPeriod, type Period, parsePeriod, parseSpan } from "../time/period.ts";
import { compareAscending, deduplicateBy, groupBy } from "../util/collections.ts";
import { createLazy } from "../util/concurrency.ts";
import { assertDefined } from "../util/errors.ts";
import type { FileProfile } from "./profile/types.ts";
import { createRotationDetector, findExtendedVersions } from "./rotations.ts";

export interface FileError {
  /** True if the raw copy does not match its checksum. */
  readonly isCorrupt?: boolean | undefined;
  /** True if no partition of the table may be computed until the error is resolved. */
  readonly blocksTable?: boolean | undefined;
  readonly path: string;
  readonly message: string;
  /** The periods that the error prevents from being built. Undefined if they are unknown. */
  readonly periods?: readonly Period[] | undefined;
  /** Whether the error is transient, so that pulling the source again may succeed. */
  readonly isPassing?: boolean;
}

export interface DatedDelivery extends DeliveryEntry {
  /** The date in its path, or its snapshot date. */
  readonly day: Period | undefined;
  /** Orders the runs that delivered the input's files. It is set only if the input has replaced parts. */
  readonly runIndex?: number | undefined;
  /** Set if other parts have replaced it: the run that found them, and one of their paths. */
  readonly replacement?: { readonly runIndex: number; readonly successor: string } | undefined;
}

export type DeliveriesByPath = ReadonlyMap<string, readonly DatedDelivery[]>;

/** Returns true if the input is an undated dump, whose period is the day for which it is captured. */
export const isCaptured = (table: SourceTable, { glob }: SourceInput): boolean =>
  table.periodSource.by === "path" && !hasDatePlaceholder(glob);

/** Moves a renamed file's versions to its current path, so that a previous path affects neither rank nor activeness. */
function applyRenames(histories: DeliveriesByPath, ledger: readonly LedgerEntry[]): DeliveriesByPath {
  const entries = ledger.filter((entry) => entry.kind === "delivery").filter(({ path }) => histories.has(path));
  if (!entries.some(({ previousPaths }) => previousPaths)) return histories;
  const renamed = new Map([...histories.keys()].map((path): [string, DatedDelivery[]] => [path, []]));
  const versionsById = new Map(
    [...histories.values()].flat().map((version) => [version.at + version.hash + version.path, version]),
  );
  for (const { at, hash, path, previousPaths = [] } of entries) {
    const version = versionsById.get(at + hash + path);
    const hasSameDay = (previousPath: string): boolean =>
      !version || renamed.get(previousPath)?.[0]?.day === version.day;
    const previousVersions = previousPaths
      .filter(hasSameDay)
      .flatMap((previousPath) => renamed.get(previousPath)?.splice(0) ?? []);
    // If this version is retracted, the versions from its previous paths are retracted with it.
    if (version)
      assertDefined(renamed.get(path), "renamed history").push(
        ...previousVersions.map((previous) => ({ ...previous, path })),
        version,
      );
  }
  return renamed;
}

/** Omits what main captured for a day after the branch did, so that the branch's snapshot keeps its own files. */
function omitLaterMainCaptures(histories: DeliveriesByPath, ledger: readonly LedgerEntry[]): DeliveriesByPath {
  const branchDays = new Set<string>();
  const omittedIds = new Set<string>();
  const getId = ({ at, path, snapshotDate }: DeliveryEntry): string => `${at} ${snapshotDate} ${path}`;
  for (const entry of ledger) {
    if (entry.kind !== "delivery" || !entry.snapshotDate || !histories.has(entry.path)) continue;
    if (entry.branch) branchDays.add(entry.snapshotDate);
    else if (branchDays.has(entry.snapshotDate)) omittedIds.add(getId(entry));
  }
  if (omittedIds.size === 0) return histories;
  const isKept = (capture: DatedDelivery): boolean => Boolean(capture.branch) || !omittedIds.has(getId(capture));
  return new Map([...histories].map(([path, captures]) => [path, captures.filter(isKept)]));
}

/** Returns the unretracted deliveries, oldest first, of each ledger path that matches the input's glob. */
export function groupDeliveriesByPath(table: SourceTable, input: SourceInput, ledger: readonly LedgerEntry[]) {
  const { base, match } = parsePathPattern(input.glob);
  const histories = new Map<string, DatedDelivery[]>();
  const problems: FileError[] = [];
  const isUndatedDump = isCaptured(table, input);
  for (const [path, entries] of groupBy(
    ledger.filter((entry) => entry.path.startsWith(base)),
    (entry) => entry.path,
  )) {
    const pathMatch = match(path);
    if (!pathMatch) continue;
    const unretracted = listUnretractedDeliveries(entries);
    const day = pathMatch.ds === undefined ? undefined : parseSpan(pathMatch.ds)?.from;
    if (pathMatch.ds !== undefined && day === undefined) {
      const message = `${pathMatch.ds} in its path is not a real date. Rename the file, and retract this path with "fde retract".`;
      if (unretracted.length > 0) problems.push({ path, message, periods: [] });
    } else if (isUndatedDump) {
      histories.set(
        path,
        unretracted.flatMap((delivery) =>
          delivery.snapshotDate ? [{ ...delivery, day: parsePeriod(delivery.snapshotDate) }] : [],
        ),
      );
    } else {
      histories.set(
        path,
        unretracted.map((delivery) => ({ day, ...delivery })),
      );
    }
  }
  return { histories: (isUndatedDump ? omitLaterMainCaptures : applyRenames)(histories, ledger), problems };
}

/** Returns the versions in `history` whose profiles are needed to select the active deliveries. */
export const selectVersionsToProfile = (
  table: SourceTable,
  input: SourceInput,
  history: readonly DatedDelivery[],
): readonly DatedDelivery[] =>
  isCaptured(table, input) ||
  input.options.onChange === "append" ||
  (!input.options.onChange && table.periodSource.by === "column")
    ? history
    : history.slice(-1);

/** Returns a predicate: whether another path, such as a rotated copy, contained a version's rows after time `since`. */
function createCopyDetector(histories: DeliveriesByPath) {
  const intervals = [...histories].flatMap(([path, history]) =>
    history.flatMap((version, index) =>
      [getIdentityHash(version), version.grewFrom ?? []]
        .flat()
        .map((contentHash) => ({ contentHash, path, endTime: history[index + 1]?.at ?? "never" })),
    ),
  );
  // Sort latest first, so that the search is short however many files are identical.
  const intervalsByHash = groupBy(
    intervals.sort((a, b) => compareAscending(b.endTime, a.endTime)),
    ({ contentHash }) => contentHash,
  );
  return (version: DatedDelivery, since: string): boolean =>
    (intervalsByHash.get(getIdentityHash(version))?.find(({ path }) => path !== version.path)?.endTime ?? "") > since;
}

/** Selects the active versions of each path. A changed file replaces its rows, appends to them, or is rejected. */
export function selectActiveDeliveries(
  table: SourceTable,
  input: SourceInput,
  histories: DeliveriesByPath,
  profiles: ReadonlyMap<string, FileProfile>,
) {
  const activeDeliveries: DatedDelivery[] = [];
  const problems: FileError[] = [];
  const getProfile = ({ hash }: DeliveryEntry): FileProfile => assertDefined(profiles.get(hash), "profile");
  const listPeriods = (delivery: DeliveryEntry): Period[] => getProfile(delivery).periods.map(([period]) => period);
  const getCopyDetector = createLazy(() => createCopyDetector(histories));
  const getRotationDetector = createLazy(() => createRotationDetector(histories));
  const findLostPeriods = (from: DatedDelivery, to: DatedDelivery): Period[] => {
    // Rows that a rotation brings do not replace the rows that it overwrites, even in the same period.
    const retainedPeriods = new Set(getRotationDetector()(from, to) ? [] : listPeriods(to));
    // A period that an erasure emptied counts as retained, and has no rows to lose.
    const lostPeriods = getProfile(from).periods.flatMap(([period, rowCount]) =>
      rowCount === 0 || retainedPeriods.has(period) ? [] : [period],
    );
    return lostPeriods.length > 0 && getCopyDetector()(from, to.at) ? [] : lostPeriods;
  };
  const selectReplacingVersions = (
    path: string,
    versions: readonly DatedDelivery[],
    last: DatedDelivery,
  ): DatedDelivery[] => {
    const validVersions = versions.filter((delivery) => !getProfile(delivery).problem);
    if (validVersions.length === 0) return [last];
    const current = validVersions.reduce((accepted, next) =>
      findLostPeriods(accepted, next).length > 0 ? accepted : next,
    );
    const { problem } = getProfile(last);
    if (problem) problems.push({ path, message: problem, periods: [...listPeriods(current), ...listPeriods(last)] });
    else if (current !== last) {
      const lostPeriod = formatPeriod(table.grain, assertDefined(findLostPeriods(current, last)[0], "lost period"));
      const message = getRotationDetector()(current, last)
        ? `another file was rotated over its rows for ${lostPeriod}, which are kept until you choose. Set onChange: "append" and a key to keep them, or onChange: "replace" to drop them.`
        : `it changed and no longer has rows for ${lostPeriod}, so the new version is rejected. Set onChange: "append" if it is a rolling export, or onChange: "replace" to drop those rows.`;
      problems.push({ path, message, periods: [] });
    }
    // Keep rejected versions whose rows were rotated into this path, because their previous path no longer has them.
    const rotatedVersions = validVersions
      .slice(validVersions.indexOf(current) + 1)
      .filter((delivery) => delivery.grewFrom || getCopyDetector()(delivery, ""));
    // A file can keep growing after its rotation, and its last version then contains the others.
    return [current, ...new Map(rotatedVersions.map((version) => [version.grewFrom ?? version, version])).values()];
  };

  for (const [path, history] of histories) {
    const versions = selectVersionsToProfile(table, input, history);
    const last = versions.at(-1);
    if (!last) continue;
    if (isCaptured(table, input)) activeDeliveries.push(...deduplicateBy(versions, ({ day }) => day));
    else if (input.options.onChange === "append")
      activeDeliveries.push(...versions.filter((delivery) => delivery === last || !getProfile(delivery).problem));
    else activeDeliveries.push(...selectReplacingVersions(path, versions, last));
    // Unlike an unparsable version, a corrupt one may contain active rows.
    for (const version of versions.filter(
      (delivery) => getProfile(delivery).isCorrupt && !activeDeliveries.includes(delivery),
    )) {
      const periods = table.periodSource.by === "path" ? [assertDefined(version.day, "delivery day")] : undefined;
      problems.push({
        path,
        message: assertDefined(getProfile(version).problem, "profile error"),
        periods,
        isCorrupt: true,
      });
    }
  }
  const extendedVersions = table.periodSource.by === "column" ? findExtendedVersions(histories) : undefined;
  return { activeDeliveries: activeDeliveries.filter((delivery) => !extendedVersions?.has(delivery)), problems };
}
