import { getOrCreate } from "../util/collections.ts";
import { assertDefined } from "../util/errors.ts";
import { floorToPeriod, type Grain, getPeriodEnd, HOUR_MS, type Period, parseSpan } from "./period.ts";
import { getOffset, listTransitions } from "./zone-offsets.ts";

const DAY_MS = 24 * HOUR_MS;

/** Returns the wall-clock time of `zone` at `instant`, in fractional hours. */
export const toWallClockHours = (zone: string, instant: number): number =>
  (instant + getOffset(zone, instant)) / HOUR_MS;

/** Returns the instants at which the wall clock shows `hour`: none if it is skipped, and two if it is repeated. */
function listInstants(zone: string, hour: number): number[] {
  const wallTime = Math.round(hour * HOUR_MS);
  const offsets = new Set([getOffset(zone, wallTime - DAY_MS), getOffset(zone, wallTime + DAY_MS)]);
  return [...offsets]
    .map((offset) => wallTime - offset)
    .filter((instant) => instant + getOffset(zone, instant) === wallTime);
}

const resolveWallClockHour = (zone: string, hour: number): number =>
  listInstants(zone, hour)[0] ?? hour * HOUR_MS - getOffset(zone, hour * HOUR_MS - DAY_MS);

/** Returns the wall-clock time `elapsedHours` after the first instant at which the clock shows `hour`. */
export const addRealHours = (zone: string, hour: number, elapsedHours: number): number =>
  toWallClockHours(zone, resolveWallClockHour(zone, hour) + elapsedHours * HOUR_MS);

/** Returns the first instant at which the wall clock shows `wallTime` or a later time. Both are in milliseconds. */
export function findFirstInstant(zone: string, wallTime: number): number {
  const [instant] = listInstants(zone, wallTime / HOUR_MS);
  if (instant !== undefined) return instant;
  const [transition] = listTransitions(zone, wallTime - DAY_MS, wallTime + DAY_MS);
  return assertDefined(transition, "transition that skips the wall-clock time").instant;
}

/** Returns the instants at which a period starts and ends, in milliseconds. */
export const getPeriodBounds = (zone: string, grain: Grain, period: Period): [start: number, end: number] => [
  findFirstInstant(zone, period * HOUR_MS),
  findFirstInstant(zone, getPeriodEnd(grain, period) * HOUR_MS),
];

/**
 * Returns the bounds of the shortest run of whole periods that contains `period`. That is more than one period only
 * where the repeated wall-clock times belong to several, whose instants then interleave.
 */
export function getWholePeriodBounds(zone: string, grain: Grain, period: Period): [start: number, end: number] {
  const transitions = listTransitions(zone, period * HOUR_MS - DAY_MS, getPeriodEnd(grain, period) * HOUR_MS + DAY_MS);
  for (const { instant, offsetBefore, offsetAfter } of transitions) {
    const firstPeriod = floorToPeriod(grain, (instant + offsetAfter) / HOUR_MS);
    const lastPeriod = floorToPeriod(grain, (instant + offsetBefore - 1) / HOUR_MS);
    if (offsetAfter < offsetBefore && period >= firstPeriod && period <= lastPeriod)
      return [getPeriodBounds(zone, grain, firstPeriod)[0], getPeriodBounds(zone, grain, lastPeriod)[1]];
  }
  return getPeriodBounds(zone, grain, period);
}

/** Whether the wall clock is set back at any time after the day before wall-clock hour `hour`. */
export const hasRepeatedTimeSince = (zone: string, hour: number): boolean =>
  listTransitions(zone, hour * HOUR_MS - DAY_MS).some(({ offsetBefore, offsetAfter }) => offsetAfter < offsetBefore);

/** Returns true if, from wall-clock hour `hour` on, a period of `grain` starts at a time that the clock shows twice. */
export function hasRepeatedBoundarySince(zone: string, grain: Grain, hour: number): boolean {
  return listTransitions(zone, hour * HOUR_MS - DAY_MS).some(({ instant, offsetBefore, offsetAfter }) => {
    const lastRepeatedHour = (instant + offsetBefore - 1) / HOUR_MS;
    return grain !== "all" && floorToPeriod(grain, lastRepeatedHour) >= (instant + offsetAfter) / HOUR_MS;
  });
}

/** Returns the first hour that is not closed at `instant`. An hour that the clock will repeat is still open. */
export function getFirstOpenHour(zone: string, instant: number): number {
  const upcomingTransitions = listTransitions(zone, instant, instant + DAY_MS).map((transition) => transition.instant);
  return Math.floor(
    Math.min(...[instant, ...upcomingTransitions].map((candidate) => toWallClockHours(zone, candidate))),
  );
}

/** Lists the periods from the one that contains `from` to the last that ends by `to`, except skipped hours. */
export function listPeriods(zone: string, grain: Exclude<Grain, "all">, from: number, to: number): Period[] {
  // Every run lists the whole history, in which few days are near a transition, so the check is cached by day.
  const isConstantByDay = new Map<number, boolean>();
  const hasConstantOffset = (day: number): boolean =>
    getOrCreate(
      isConstantByDay,
      day,
      () => new Set([-1, 0, 1, 2].map((dayDelta) => getOffset(zone, (day + dayDelta) * DAY_MS))).size === 1,
    );
  const isSkipped = (hour: number): boolean =>
    zone !== "UTC" &&
    !hasConstantOffset(Math.floor(hour / 24)) &&
    listInstants(zone, hour).length + listInstants(zone, hour + 0.75).length === 0;
  const periods: Period[] = [];
  for (
    let period = floorToPeriod(grain, from);
    getPeriodEnd(grain, period) <= to;
    period = getPeriodEnd(grain, period)
  ) {
    if (grain !== "hour" || !isSkipped(period)) periods.push(period);
  }
  return periods;
}

/** Parses an ISO time to epoch milliseconds, or NaN. A time without an offset is in `zone`, not the machine's zone. */
export function parseInstant(zone: string, text: string): number {
  const [, day = "", time = "00:00", offset] =
    /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?)(Z|[+-]\d\d:?\d\d)?)?$/.exec(text) ?? [];
  const instant = parseSpan(day) ? Date.parse(`${day}T${time}${offset ?? "Z"}`) : Number.NaN;
  return offset || Number.isNaN(instant) ? instant : Math.round(resolveWallClockHour(zone, instant / HOUR_MS));
}
