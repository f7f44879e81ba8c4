// Plans what to pull from databases and functions. Pure.

import { PULLS_PATH_SEGMENT } from "../../graph/source-inputs.ts";
import type { SourceTable } from "../../graph/types.ts";
import { type DeliveryEntry, type LedgerEntry, listUnretractedDeliveries } from "../../lake/ledger.ts";
import type { StoredTable } from "../../lake/manifest.ts";
import { hadWrongOffsets } from "../../time/legacy-zones.ts";
import { floorToPeriod, formatDs, formatPeriod, getPeriodEnd, type Period, type Span } from "../../time/period.ts";
import { getFirstOpenHour, getPeriodBounds, getWholePeriodBounds, listPeriods } from "../../time/zone.ts";
import { assertDefined } from "../../util/errors.ts";
import { isArchived } from "../archived-inputs.ts";
import type { ResolvedInput } from "./resolve-inputs.ts";

export interface PlannedPull {
  readonly input: ResolvedInput;
  readonly path: string;
  /** The period to pull, if the pull is for one period. */
  readonly period?: Period | undefined;
  readonly snapshotDate?: string | undefined;
  /** The previous deliveries of `path`, or of the source if it has a cursor. */
  readonly previousPulls: readonly DeliveryEntry[];
}

export interface PullPlanOptions {
  /** The ledger, by path. */
  readonly entries: ReadonlyMap<string, readonly LedgerEntry[]>;
  readonly span: Span;
  readonly timezone: string;
  /** Whether the request applies new logic to built partitions, as a backfill does. */
  readonly allowsRestatement: boolean;
  readonly captureDay: Period | undefined;
  readonly isForced: (table: SourceTable) => boolean;
  readonly hasFailed: (table: SourceTable, period: Period) => boolean;
  readonly isBuilt: (table: SourceTable, period: Period) => boolean;
}

export interface PullPlanContext extends PullPlanOptions {
  /** The hour that is open by the real clock. */
  readonly realHour: number;
  /** The day that is open by the real clock or by the request's, whichever is earlier. */
  readonly today: Period;
}

/** The fields of the planner's request that decide what is pulled. */
export interface PullRequest extends Pick<PullPlanOptions, "span" | "allowsRestatement"> {
  readonly tables: ReadonlySet<string>;
  readonly force: boolean;
  readonly now: number;
}

interface PullPlanInputs extends Pick<PullPlanOptions, "entries" | "timezone" | "captureDay"> {
  readonly request: PullRequest;
  readonly stored: ReadonlyMap<string, StoredTable | undefined>;
  /** The real time in milliseconds, which `request.now` may override. */
  readonly realNow: number;
}

export function createPullPlanContext({ request, stored, realNow, ...shared }: PullPlanInputs): PullPlanContext {
  const realHour = getFirstOpenHour(shared.timezone, realNow);
  return {
    ...shared,
    span: request.span,
    allowsRestatement: request.allowsRestatement,
    isForced: ({ name, owner = name, defined }) =>
      request.force && (request.tables.has(owner) || request.tables.has(defined.name)),
    hasFailed: ({ name }, period) => stored.get(name)?.failures.has(period) ?? false,
    isBuilt: ({ name }, period) => stored.get(name)?.partitions.has(period) ?? false,
    realHour,
    today: floorToPeriod("day", Math.min(realHour, getFirstOpenHour(shared.timezone, request.now))),
  };
}

const listDeliveries = ({ entries }: PullPlanOptions, path: string): DeliveryEntry[] =>
  (entries.get(path) ?? []).filter((entry) => entry.kind === "delivery");

/** A snapshot replaces each period that it has a row for, so it must have all the rows of such a period. */
export function getPullBounds({ grain, mergeStrategy, periodSource }: SourceTable, timezone: string, period: Period) {
  const replacesPeriods = mergeStrategy === "latest" && periodSource.by === "column";
  return (replacesPeriods ? getWholePeriodBounds : getPeriodBounds)(timezone, grain, period);
}

/** Whether `delivery` was pulled with other bounds than `period` has now. Release 0.1.0 recorded no bounds. */
export function hasWrongBounds(
  { bounds }: DeliveryEntry,
  timezone: string,
  table: SourceTable,
  period: Period,
): boolean {
  if (!bounds && hadWrongOffsets(timezone, { from: period, to: getPeriodEnd(table.grain, period) })) return true;
  const [pulledStart, pulledEnd] = bounds ?? getPeriodBounds(timezone, table.grain, period);
  const [start, end] = getPullBounds(table, timezone, period);
  return pulledStart !== start || pulledEnd !== end;
}

/** Whether the request restates `period`, and the current delivery at `path` covers a different range of time. */
function needsNewBounds(
  { entries, allowsRestatement, span, timezone }: PullPlanOptions,
  path: string,
  table: SourceTable,
  period: Period,
) {
  if (!allowsRestatement || period >= span.to || getPeriodEnd(table.grain, period) <= span.from) return false;
  const delivery = listUnretractedDeliveries(entries.get(path) ?? []).at(-1);
  return delivery !== undefined && hasWrongBounds(delivery, timezone, table, period);
}

/** Plans a pull for each of `periods` with no delivery or with wrong bounds, or for all if the table is forced. */
export function planMissingPeriodPulls(
  options: PullPlanOptions,
  input: ResolvedInput,
  periods: readonly Period[],
): PlannedPull[] {
  return periods.flatMap((period) => {
    const path = `${assertDefined(input.pullSource, "pull source").root}/${formatPeriod(input.table.grain, period)}`;
    const previousPulls = listDeliveries(options, path);
    const isDue =
      previousPulls.length === 0 || options.isForced(input.table) || needsNewBounds(options, path, input.table, period);
    return isDue ? [{ input, path, period, previousPulls }] : [];
  });
}

/** Returns the pulls that are due among `periods`. A period that is open by the real clock is never pulled. */
export function planPeriodPulls(
  context: PullPlanContext,
  input: ResolvedInput,
  periods: readonly Period[],
): PlannedPull[] {
  const closedPeriods = periods.filter((period) => getPeriodEnd(input.table.grain, period) <= context.realHour);
  return planMissingPeriodPulls(context, input, closedPeriods);
}

/** Returns the pulls that are due for all closed days of a dump table, and none for any other table. */
export function planDumpPulls(context: PullPlanContext, input: ResolvedInput): PlannedPull[] {
  const { mergeStrategy, start, end = Infinity } = input.table;
  if (mergeStrategy !== "dump") return [];
  return planPeriodPulls(context, input, listPeriods(context.timezone, "day", start, Math.min(end, context.today)));
}

/** Plans the pull for `captureDay`. It is repeated only while the day fails, or by force after a retraction. */
function planCapturePulls(options: PullPlanOptions, input: ResolvedInput, pull: PlannedPull): PlannedPull[] {
  const { captureDay: day, span } = options;
  const { table } = input;
  if (day === undefined || day < table.start || day >= (table.end ?? Infinity)) return [];
  if (day + 24 <= span.from || day >= span.to) return [];
  // An archived input has supplied the dump of this day, and a second dump would repeat its rows.
  if (pull.previousPulls.length === 0 && table.sourceInputs.some(isArchived) && options.isBuilt(table, day)) return [];
  const deliveries = options.isForced(table)
    ? listUnretractedDeliveries(options.entries.get(pull.path) ?? [])
    : pull.previousPulls;
  const isDue = !deliveries.some(({ snapshotDate }) => snapshotDate === formatDs(day)) || options.hasFailed(table, day);
  return isDue ? [{ ...pull, period: day, snapshotDate: formatDs(day) }] : [];
}

/** Plans the pulls of a source that can return only its current state. */
export function planCurrentStatePulls(options: PullPlanOptions, input: ResolvedInput): PlannedPull[] {
  const { pullMode, root } = input.pullSource ?? {};
  if (!root || pullMode === "period") return [];
  if (pullMode === "cursor") {
    const formatPullPath = (pullCount: number): string =>
      root + PULLS_PATH_SEGMENT + String(pullCount + 1).padStart(8, "0");
    const previousPulls: DeliveryEntry[] = [];
    while (options.entries.has(formatPullPath(previousPulls.length)))
      previousPulls.push(
        assertDefined(listDeliveries(options, formatPullPath(previousPulls.length))[0], "previous pull"),
      );
    return [{ input, path: formatPullPath(previousPulls.length), previousPulls }];
  }
  const pull = { input, path: root, previousPulls: listDeliveries(options, root) };
  if (pullMode === "capture") return planCapturePulls(options, input, pull);
  return pullMode === "once" && listUnretractedDeliveries(options.entries.get(root) ?? []).length > 0 ? [] : [pull];
}
