// Computes the periods of a table. They depend on the clock and on deliveries, never on what has been built.

import type { ModelTable, SourceTable, Table } from "../graph/types.ts";
import { isArchived } from "../ingest/archived-inputs.ts";
import type { DeliveryIndex } from "../ingest/delivery-index.ts";
import { findIncompleteDumps, formatSources } from "../ingest/late-sources.ts";
import type { Partition } from "../lake/manifest.ts";
import { shiftHour } from "../time/duration.ts";
import { ALL_PERIOD, floorToPeriod, formatDs, getPeriodEnd, type Period, type Span } from "../time/period.ts";
import { getFirstOpenHour, listPeriods } from "../time/zone.ts";
import { compareAscending, deduplicate } from "../util/collections.ts";
import { throwUsageError } from "../util/errors.ts";
import { formatCount, formatNumber } from "../util/format.ts";
import { formatMissingInputReason } from "./reasons.ts";

export interface Calendar {
  readonly periods: readonly Period[];
  /** Every period that ends by this hour is in `periods`, or will never be. */
  readonly completeUntil: number;
  /** The closed periods that are not in `periods` yet. */
  readonly waiting:
    | { readonly from: Period; readonly to: Period; readonly count: number; readonly reason: string }
    | undefined;
  /** The closed days that are not in `periods` because their dump is incomplete, each with its reason. */
  readonly incompleteDays?: ReadonlyMap<Period, string>;
}

export interface Clock {
  readonly timezone: string;
  readonly now: number;
}

type PartitionsByPeriod = ReadonlyMap<Period, Partition>;

const MAX_PARTITIONS = 200_000;

/** Throws a usage error if the table would exceed `MAX_PARTITIONS`. Call it before listing the periods. */
export function checkPartitionCount(
  { name, file, grain, start, end = Infinity }: Table,
  { timezone, now }: Clock,
): void {
  const partitionCount = Math.floor(
    (Math.min(end, getFirstOpenHour(timezone, now)) - start) / (grain === "hour" ? 1 : 24),
  );
  if (grain === "all" || partitionCount <= MAX_PARTITIONS) return;
  const limitText = `the limit is ${formatNumber(MAX_PARTITIONS)}`;
  throwUsageError(
    `${file}: ${name}: it would have ${formatCount(partitionCount, "partition")} from ${formatDs(start)} on, and ${limitText}. Set a later start or a coarser grain.`,
  );
}

export function findLastPeriodEnd(
  { grain }: Table,
  partitions: PartitionsByPeriod,
  predicate: (partition: Partition) => unknown,
): number {
  let lastPeriod = -Infinity;
  for (const [period, partition] of partitions) if (period > lastPeriod && predicate(partition)) lastPeriod = period;
  return lastPeriod === -Infinity ? lastPeriod : getPeriodEnd(grain, lastPeriod);
}

/** Returns the end of the table's last closed period. A built period counts as closed, regardless of the clock. */
function getClosedUntil(table: Table, builtUntil: number, { timezone, now }: Clock): number {
  const openHour = Math.max(getFirstOpenHour(timezone, now), builtUntil);
  const { grain, end } = table;
  return Math.min(
    floorToPeriod(grain, openHour),
    end === undefined ? Infinity : getPeriodEnd(grain, floorToPeriod(grain, end - 1)),
  );
}

function createCalendar(
  table: Table,
  periods: readonly Period[],
  availableUntil: number,
  closedUntil: number,
  reason: string,
): Calendar {
  const { grain, start, end = Infinity } = table;
  const completeUntil = Math.max(
    Math.min(floorToPeriod(grain, availableUntil), closedUntil),
    floorToPeriod(grain, start),
  );
  const count = Math.round((closedUntil - completeUntil) / { hour: 1, day: 24, month: 730.5, all: Infinity }[grain]);
  const waiting =
    count > 0 ? { from: completeUntil, to: floorToPeriod(grain, closedUntil - 1), count, reason } : undefined;
  return { periods, completeUntil: completeUntil >= end ? Infinity : completeUntil, waiting };
}

const UNPARTITIONED_CALENDAR: Calendar = { periods: [ALL_PERIOD], completeUntil: Infinity, waiting: undefined };

/**
 * Tests whether a glob has never matched, or a file's periods are unknown. Both are probably mistakes, so the built
 * partitions are retained.
 */
export const shouldRetainPartitions = ({ unmatchedGlobs, problems }: DeliveryIndex): boolean =>
  unmatchedGlobs.length > 0 || problems.some(({ periods }) => !periods);

/** Lists the days that wait for the rest of their dump, although the calendar continues after them. */
export const listSkippedDays = ({ incompleteDays = new Map(), completeUntil }: Calendar) =>
  [...incompleteDays].flatMap(([period, reason]: [Period, string]) =>
    period < completeUntil ? [{ period, state: "waiting" as const, reason }] : [],
  );

/** Tests whether the table's calendar depends on partitions of any month, so that all must be read. */
export const needsAllPartitions = (table: SourceTable, deliveryIndex: DeliveryIndex): boolean =>
  shouldRetainPartitions(deliveryIndex) || findIncompleteDumps(table, deliveryIndex.dumpSources, () => false).size > 0;

/** Names the globs and expected values that have delivered nothing after the hour `availableUntil`. */
function formatWaitingReason({ unmatchedGlobs, sourceWatermarks }: DeliveryIndex, availableUntil: number): string {
  if (unmatchedGlobs.length > 0) return `no file has matched ${unmatchedGlobs.join(", ")}`;
  const activeSources = sourceWatermarks.filter(({ input }) => !isArchived(input));
  const lateSources = activeSources.filter(({ watermark }) => watermark <= availableUntil);
  return `nothing has arrived in ${formatSources(lateSources.length > 0 ? lateSources : activeSources)}`;
}

/** An incomplete dump waits, unless its day is built or is in `acceptedSpan`. */
function buildDumpCalendar(
  table: SourceTable,
  deliveryIndex: DeliveryIndex,
  partitions: PartitionsByPeriod,
  closedUntil: number,
  acceptedSpan: Span,
): Calendar {
  const { start, end = Infinity } = table;
  const failedDays = new Set(deliveryIndex.problems.flatMap(({ periods = [] }) => periods));
  const isAccepted = (day: Period) => partitions.has(day) || (day >= acceptedSpan.from && day < acceptedSpan.to);
  const reasonsByDay = findIncompleteDumps(table, deliveryIndex.dumpSources, isAccepted);
  const days = [
    ...[...deliveryIndex.slicesByPeriod.keys()].filter((day) => !reasonsByDay.has(day)),
    ...failedDays,
    ...(shouldRetainPartitions(deliveryIndex) ? partitions.keys() : []),
  ];
  const periods = deduplicate(days)
    .filter((day) => day >= start && day < closedUntil)
    .sort(compareAscending);
  const builtUntil = (periods.at(-1) ?? -Infinity) + 24;
  const incompleteDays = [...reasonsByDay].filter(([day]) => day < closedUntil && !failedDays.has(day));
  const availableUntil = end <= closedUntil ? Infinity : builtUntil;
  const reason =
    incompleteDays.find(([day]) => day >= builtUntil)?.[1] ?? formatWaitingReason(deliveryIndex, builtUntil);
  return {
    ...createCalendar(table, periods, availableUntil, closedUntil, reason),
    incompleteDays: new Map(incompleteDays),
  };
}

/** Periods before the end of `emptySpan` are included even if they have no delivery. */
export function buildSourceCalendar(
  table: SourceTable,
  deliveryIndex: DeliveryIndex,
  partitions: PartitionsByPeriod,
  clock: Clock,
  emptySpan: Span,
): Calendar {
  const { grain, start, end = Infinity, emptyAfter } = table;
  if (grain === "all") return UNPARTITIONED_CALENDAR;
  const closedUntil = getClosedUntil(table, findLastPeriodEnd(table, partitions, Boolean), clock);
  if (table.mergeStrategy === "dump")
    return buildDumpCalendar(table, deliveryIndex, partitions, closedUntil, emptySpan);
  const retainsPartitions = shouldRetainPartitions(deliveryIndex);
  const openHour = getFirstOpenHour(clock.timezone, clock.now);
  const availableUntil = Math.max(
    deliveryIndex.watermark,
    emptySpan.to,
    findLastPeriodEnd(table, partitions, ({ builtBeforeWatermark }) => builtBeforeWatermark || retainsPartitions),
    emptyAfter ? shiftHour(clock.timezone, openHour, emptyAfter, -1) : -Infinity,
    end <= openHour ? end : -Infinity,
  );
  const periods = listPeriods(clock.timezone, grain, start, Math.min(availableUntil, closedUntil));
  return createCalendar(
    table,
    periods,
    availableUntil,
    closedUntil,
    formatWaitingReason(deliveryIndex, availableUntil),
  );
}

function getCalendarEnd({ table: { grain }, calendar }: { table: Table; calendar: Calendar }): number {
  const lastPeriod = calendar.periods.at(-1);
  return grain === "all" || lastPeriod === undefined ? -Infinity : getPeriodEnd(grain, lastPeriod);
}

export function buildModelCalendar(
  table: ModelTable,
  inputs: readonly { table: Table; calendar: Calendar }[],
  partitions: PartitionsByPeriod,
  clock: Clock,
): Calendar {
  const { grain, start, tableKind } = table;
  if (grain === "all") return UNPARTITIONED_CALENDAR;
  // A view stores no partition, so its inputs show which periods are closed although the clock is earlier.
  const builtUntil = table.materialize
    ? findLastPeriodEnd(table, partitions, Boolean)
    : Math.max(...inputs.map(getCalendarEnd));
  const closedUntil = getClosedUntil(table, builtUntil, clock);
  const listClosedPeriods = (from: number, to: number): Period[] =>
    listPeriods(clock.timezone, grain, from, Math.min(to, closedUntil));
  const eventInputs = inputs
    .filter((input) => input.table.tableKind === "event")
    .sort((a, b) => compareAscending(a.calendar.completeUntil, b.calendar.completeUntil));
  if (eventInputs.length > 0 || tableKind === "event") {
    const availableUntil = eventInputs[0]?.calendar.completeUntil ?? Infinity;
    return createCalendar(
      table,
      listClosedPeriods(start, availableUntil),
      availableUntil,
      closedUntil,
      formatMissingInputReason(String(eventInputs[0]?.table.name)),
    );
  }
  const entityInputs = inputs.filter((input) => input.table.tableKind === "entity");
  const days = deduplicate(
    entityInputs.flatMap(({ calendar }) => calendar.periods.map((period) => floorToPeriod("day", period))),
  ).sort(compareAscending);
  const [firstDay = Infinity, lastDay = -Infinity] = [days[0], days.at(-1)];
  const availableUntil = days.length > 0 ? getPeriodEnd(grain, floorToPeriod(grain, lastDay + 23)) : -Infinity;
  const periods =
    grain === "day"
      ? days.filter((day) => day >= start && day < closedUntil)
      : days.length > 0
        ? listClosedPeriods(Math.max(start, firstDay), availableUntil)
        : [];
  const hasEnded = entityInputs.every(({ calendar }) => calendar.completeUntil === Infinity);
  return createCalendar(
    table,
    periods,
    hasEnded ? Infinity : availableUntil,
    closedUntil,
    formatMissingInputReason(entityInputs.map((input) => input.table.name).join(" or ")),
  );
}
