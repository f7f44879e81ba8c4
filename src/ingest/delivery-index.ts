// Indexes a source table's deliveries by period. Pure.

import type { SourceTable } from "../graph/types.ts";
import { ALL_PERIOD, getPeriodEnd, type Period } from "../time/period.ts";
import { toWallClockHours } from "../time/zone.ts";
import { compareAscending, getOrCreate, sumBy } from "../util/collections.ts";
import { assertDefined } from "../util/errors.ts";
import { isArchived } from "./archived-inputs.ts";
import type { DatedDelivery, FileError } from "./deliveries.ts";
import type { DeliveryContent } from "./delivery-content.ts";
import { type DumpSources, listDumpSources, listExpectedWatermarks, type SourceWatermark } from "./late-sources.ts";
import type { ReadableDelivery } from "./load/assign-period.ts";
import type { RowIdentity } from "./load/identity-hash.ts";
import { resolveMovedCorrections } from "./moved-corrections.ts";
import type { FileProfile } from "./profile/types.ts";
import { type Candidate, indexRepeats } from "./repeats.ts";

export interface Delivery extends DeliveryContent, Pick<ReadableDelivery, "inputIndex" | "layout" | "period"> {
  /** The row count of the whole file. */
  readonly rows: number;
  /** Its index among the table's deliveries, sorted by path and then by version. */
  readonly rank: number;
  /** In a snapshot event: the key that it shares with the other parts of its delivery, if there are any. */
  readonly snapshotKey?: string | undefined;
  /** Whether an erasure may have removed rows from it. */
  readonly isRedacted: boolean;
  /** Set if it has rows in a period in which a row is superseded, or supersedes one. */
  readonly rowIdentity?: RowIdentity | undefined;
  /** Set if it supersedes a row. */
  readonly hasNextVersions?: boolean | undefined;
}

export interface DeliverySlice {
  readonly delivery: Delivery;
  readonly rows: number;
  /** Set if the delivery supersedes a row of this period. It may have no rows in the period itself. */
  readonly supersedes?: true;
}

export interface DeliveryIndex {
  /** The readable deliveries, in order of rank. */
  readonly deliveries: readonly Delivery[];
  /** Each period's deliveries, in order of path. */
  readonly slicesByPeriod: ReadonlyMap<Period, readonly DeliverySlice[]>;
  /** The hour up to which every input has delivered. */
  readonly watermark: number;
  /** The watermark of each input, or of each value that it expects. */
  readonly sourceWatermarks: readonly SourceWatermark[];
  readonly dumpSources: DumpSources;
  readonly problems: readonly FileError[];
  /** Globs that have never matched a file. */
  readonly unmatchedGlobs: readonly string[];
  /** The number of rows dated before the table's start. */
  readonly rowCountBeforeStart: number;
}

export interface InputDeliveries {
  readonly activeDeliveries: readonly DatedDelivery[];
  /** Every version that was profiled. */
  readonly versions: readonly DatedDelivery[];
  readonly problems: readonly FileError[];
  readonly profiles: ReadonlyMap<string, FileProfile>;
  readonly getContent: (entry: DatedDelivery) => DeliveryContent;
  readonly isUnmatched: boolean;
  /** The input's glob in the ledger. */
  readonly glob: string;
  /** Set if any period up to this hour can be pulled, whatever has been delivered. */
  readonly pulledUntil?: number | undefined;
}

/** Returns the hour up to which a delivery shows its input to be complete. Ignores dates after the delivery time. */
function computeWatermark(
  table: SourceTable,
  timezone: string,
  { day, at }: DatedDelivery,
  profile: FileProfile,
): number {
  const deliveryHour = toWallClockHours(timezone, Date.parse(at));
  const lastPeriod =
    table.periodSource.by === "column"
      ? profile.periods.findLast(([, , earliest]) => earliest <= deliveryHour)
      : undefined;
  return Math.max(
    lastPeriod ? getPeriodEnd(table.grain, lastPeriod[0]) : -Infinity,
    day !== undefined && day <= deliveryHour ? day + 24 : -Infinity,
  );
}

/** A period waits for every active input. An archived input delivers nothing more, so no period waits for it. */
function combineWatermarks(sources: readonly SourceWatermark[]): number {
  const active = sources.flatMap(({ input, watermark }) => (isArchived(input) ? [] : watermark));
  const archived = sources.flatMap(({ input, watermark }) => (isArchived(input) ? watermark : []));
  return Math.max(active.length > 0 ? Math.min(...active) : -Infinity, ...archived);
}

export function buildDeliveryIndex(
  table: SourceTable,
  timezone: string,
  sourceInputs: readonly InputDeliveries[],
): DeliveryIndex {
  const clampPeriod = (period: Period): Period =>
    table.mergeStrategy === "changes" ? Math.max(period, table.start) : period;
  const deliveries: Delivery[] = [];
  const slicesByPeriod = new Map<Period, DeliverySlice[]>();
  const problems: FileError[] = sourceInputs.flatMap((input) =>
    input.problems.map((problem) => ({ ...problem, periods: problem.periods?.map(clampPeriod) })),
  );
  const corrections = resolveMovedCorrections(table, sourceInputs);
  problems.push(...corrections.problems);
  const watermarks = sourceInputs.map(() => -Infinity);
  const candidates = sourceInputs.flatMap(({ activeDeliveries }, inputIndex) =>
    activeDeliveries
      .filter((entry) => !corrections.replacedDeliveries.has(entry))
      .map((entry) => ({ entry, inputIndex })),
  );
  const archivedFlags = table.sourceInputs.map(isArchived);
  // Changes are ordered by their own columns and then by path, whether or not their file has been replaced.
  const getEndIndex = ({ entry }: Candidate): number =>
    (table.mergeStrategy === "changes" ? undefined : entry.replacement?.runIndex) ?? Infinity;
  // The deliveries of an archived input are older than those of an active one, whatever their paths. So are the parts
  // that onChange: "append" keeps after an overwrite.
  candidates.sort(
    (a, b) =>
      Number(archivedFlags[b.inputIndex] ?? false) - Number(archivedFlags[a.inputIndex] ?? false) ||
      compareAscending(getEndIndex(a), getEndIndex(b)) ||
      compareAscending(a.entry.path, b.entry.path),
  );
  const { repeats, snapshotKeys } = indexRepeats(
    table,
    sourceInputs.map(({ glob }) => glob),
    candidates,
  );
  for (const [rank, candidate] of candidates.entries()) {
    const { entry, inputIndex } = candidate;
    const profile = assertDefined(sourceInputs[inputIndex]?.profiles.get(entry.hash), "profile");
    watermarks[inputIndex] = Math.max(
      assertDefined(watermarks[inputIndex], "input watermark"),
      computeWatermark(table, timezone, entry, profile),
    );
    if (repeats.has(candidate)) continue;
    const { path } = entry;
    const rows = sumBy(profile.periods, ([, rowCount]) => rowCount);
    const period =
      table.periodSource.by === "column" ? undefined : table.periodSource.by === "path" ? entry.day : ALL_PERIOD;
    const periodCounts = period === undefined ? profile.periods : [[period, rows] as const];
    if (profile.problem !== undefined || !profile.layout) {
      const periods = periodCounts.length > 0 ? periodCounts.map(([rowPeriod]) => clampPeriod(rowPeriod)) : undefined;
      problems.push({
        path,
        message: assertDefined(profile.problem, "profile error"),
        periods,
        ...(profile.isCorrupt && { isCorrupt: true }),
      });
      continue;
    }
    const content = assertDefined(sourceInputs[inputIndex], "source input").getContent(entry);
    const isRedacted = content.hash !== entry.hash;
    const snapshotKey = snapshotKeys.get(candidate);
    // V8 is ten times slower to add fields after a spread, and this runs for every delivery of history.
    const delivery = { inputIndex, layout: profile.layout, period, rows, rank, snapshotKey, isRedacted, ...content };
    deliveries.push(delivery);
    for (const [rowPeriod, rowCount] of periodCounts) {
      const slices = getOrCreate(slicesByPeriod, clampPeriod(rowPeriod), () => []);
      const previousSlice = slices.at(-1)?.delivery === delivery ? slices.pop() : undefined;
      slices.push({ delivery, rows: rowCount + (previousSlice?.rows ?? 0) });
    }
  }
  const slicesBeforeStart =
    table.periodSource.by === "column" ? [...slicesByPeriod].filter(([period]) => period < table.start) : [];
  // An input that succeeds an archived one may not have delivered yet, which is no sign of a wrong glob.
  const hasArchivedDelivery = sourceInputs.some(({ versions }, index) => archivedFlags[index] && versions.length > 0);
  const sourceWatermarks = sourceInputs.flatMap(({ activeDeliveries, profiles, pulledUntil }, inputIndex) => {
    const input = assertDefined(table.sourceInputs[inputIndex], "source input");
    const expected = listExpectedWatermarks(table, input, activeDeliveries, (entry) =>
      computeWatermark(table, timezone, entry, assertDefined(profiles.get(entry.hash), "profile")),
    );
    const watermark = pulledUntil ?? assertDefined(watermarks[inputIndex], "input watermark");
    return expected.length > 0 ? expected : [{ input, tenant: [], watermark }];
  });
  return {
    deliveries,
    slicesByPeriod,
    watermark: combineWatermarks(sourceWatermarks),
    sourceWatermarks,
    dumpSources: listDumpSources(
      table,
      sourceInputs.map(({ activeDeliveries }) => activeDeliveries),
    ),
    problems,
    unmatchedGlobs: sourceInputs.flatMap(({ glob, isUnmatched }) =>
      isUnmatched && !hasArchivedDelivery ? [glob] : [],
    ),
    rowCountBeforeStart: sumBy(slicesBeforeStart, ([, slices]) => sumBy(slices, ({ rows }) => rows)),
  };
}
