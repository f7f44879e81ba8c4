// Computes the range of an input's partitions that one partition of a model reads.

import type { IndexRange, InputRange } from "../graph/batch-sql.ts";
import { getOwnerName, type Table, type Window, type WindowExtent } from "../graph/types.ts";
import { shiftHour } from "../time/duration.ts";
import { addMonths, floorToPeriod, formatPeriod, getPeriodEnd, getPeriodStart, type Period } from "../time/period.ts";
import { countBelow } from "../util/collections.ts";
import type { Blocker } from "./blocker.ts";
import type { Calendar } from "./calendar.ts";
import { formatMissingInputReason } from "./reasons.ts";

/** One input of one model. */
export interface InputEdge {
  readonly timezone: string;
  readonly reader: Table;
  readonly window: Window;
  readonly input: Table;
  readonly calendar: Calendar;
}

export const createInputEdge = (
  timezone: string,
  reader: Table,
  window: Window,
  { table, calendar }: { readonly table: Table; readonly calendar: Calendar },
): InputEdge => ({ timezone, reader, window, input: table, calendar });

const createInputRange = (from: number, to: number): InputRange => ({ from, to, natural: { from, to } });

/** Returns the calendar index of the first input partition that ends after `hour`. */
const findFirstIndex = ({ input, calendar }: InputEdge, hour: number): number =>
  countBelow(calendar.periods, floorToPeriod(input.grain, hour));

function findWindowStart(edge: InputEdge, before: WindowExtent, start: number, index: number): number {
  if (before === "all") return 0;
  return typeof before === "number"
    ? Math.max(0, index - before)
    : findFirstIndex(edge, shiftHour(edge.timezone, start, before, -1));
}

export function getInputRange(edge: InputEdge, period: Period): InputRange {
  const { timezone, reader, window, input } = edge;
  const { periods } = edge.calendar;
  const start = getPeriodStart(reader.grain, period);
  const end = getPeriodEnd(reader.grain, period);
  if (window.kind === "firstMonth") return createInputRange(0, Number(floorToPeriod("month", period) <= reader.start));
  if (input.grain === "all") return createInputRange(0, 1);
  const firstIndex = findFirstIndex(edge, start);
  const to = countBelow(periods, end);
  const naturalFrom = input.tableKind === "entity" ? Math.max(0, to - 1) : firstIndex;
  switch (window.kind) {
    case "natural":
      return createInputRange(naturalFrom, to);
    case "previous":
      return createInputRange(findWindowStart(edge, window.before, start, firstIndex), firstIndex);
    case "monthToDate":
      return createInputRange(findFirstIndex(edge, floorToPeriod("month", period)), to);
    case "lastMonth":
      return createInputRange(findFirstIndex(edge, addMonths(floorToPeriod("month", period), -1)), firstIndex);
    case "range": {
      const { before, after } = window;
      const from = before === 0 ? firstIndex : findWindowStart(edge, before, start, naturalFrom);
      const windowEnd =
        typeof after === "number" ? to + after : countBelow(periods, shiftHour(timezone, end, after, 1));
      return {
        from,
        to: Math.min(windowEnd, periods.length),
        natural: { from: reader.grain === "all" ? from : naturalFrom, to },
      };
    }
  }
}

/** Returns the range that the periods from `first` to `last` read. Windows only move forward, so those two bound it. */
export function getCombinedInputRange(edge: InputEdge, first: Period, last: Period): IndexRange {
  const [firstRange, lastRange] = [getInputRange(edge, first), getInputRange(edge, last)];
  return { from: firstRange.from, to: Math.max(firstRange.to, lastRange.to) };
}

/** Returns the reason why `period` cannot be built from the input's partitions, or undefined if it can. */
export function findBlocker(
  { timezone, reader, window, input, calendar }: InputEdge,
  period: Period,
  { natural }: InputRange,
): Blocker | undefined {
  const { periods, completeUntil } = calendar;
  if (input.grain === "all" || (window.kind !== "natural" && window.kind !== "range")) return undefined;
  if (reader.grain === "all")
    return periods.length > 0 ? undefined : { state: "waiting", reason: formatMissingInputReason(input.name) };
  const end = getPeriodEnd(reader.grain, period);
  if (window.kind === "range" && window.after !== 0 && completeUntil < Infinity) {
    const { after } = window;
    const needsLaterPartitions =
      typeof after === "number"
        ? natural.to + after > periods.length
        : shiftHour(timezone, end, after, 1) > completeUntil;
    if (needsLaterPartitions) return { state: "waiting", reason: `it needs later partitions of ${input.name}` };
  }
  if (input.tableKind !== "entity") return undefined;
  const newestPeriod = periods[natural.to - 1];
  if (newestPeriod === undefined) {
    const firstSnapshotText =
      periods[0] === undefined ? "" : `, as its first is ${formatPeriod(input.grain, periods[0])}`;
    const fix = `Deliver an earlier one, or give ${getOwnerName(reader)} a later start.`;
    return { state: "failed", reason: `${input.name} has no snapshot yet${firstSnapshotText}. ${fix}` };
  }
  const isTooOld = input.maxAge && shiftHour(timezone, getPeriodEnd(input.grain, newestPeriod), input.maxAge, 1) < end;
  return isTooOld
    ? { state: "waiting", reason: `the newest snapshot of ${input.name} is older than its maxAge` }
    : undefined;
}
