// Computes alerts for overdue data. Pure.

import type { Config } from "../definition/config.ts";
import type { Alert } from "../definition/hooks.ts";
import { getOwnerName } from "../graph/types.ts";
import { isCaptured } from "../ingest/deliveries.ts";
import { type Calendar, listSkippedDays } from "../planner/calendar.ts";
import type { TablePlan } from "../planner/partition-plan.ts";
import { type Duration, parseDuration, shiftHour } from "../time/duration.ts";
import { floorToPeriod, formatDs, formatPeriod, getPeriodEnd, type Period } from "../time/period.ts";
import { getFirstOpenHour, listPeriods, toWallClockHours } from "../time/zone.ts";
import { formatCount } from "../util/format.ts";

/** A missed capture cannot be made up, so its alert expires after this long. Otherwise a check would fail forever. */
const MISSED_CAPTURE_EXPIRY_HOURS = 7 * 24;

function findMissedCaptures({ table, calendar }: TablePlan, { timezone }: Config, now: number): Alert[] {
  const currentCaptureDay = floorToPeriod("day", getFirstOpenHour(timezone, now)) - 24;
  const capturedDays = new Set(calendar.periods);
  const dueDays = listPeriods(
    timezone,
    "day",
    calendar.periods[0] ?? currentCaptureDay,
    Math.min(currentCaptureDay, table.end ?? Infinity),
  );
  const gaps: { from: Period; to: Period }[] = [];
  for (const day of dueDays.filter((dueDay) => !capturedDays.has(dueDay))) {
    const lastGap = gaps.at(-1);
    if (lastGap?.to === day - 24) lastGap.to = day;
    else gaps.push({ from: day, to: day });
  }
  return gaps.map(({ from, to }) => {
    const count = (to - from) / 24 + 1;
    const kind = to >= currentCaptureDay - MISSED_CAPTURE_EXPIRY_HOURS ? "missed" : "lapsed";
    const reason = calendar.incompleteDays?.get(to);
    const message = `it has no capture for ${count > 1 ? `${formatCount(count, "day")}, ${formatDs(from)} to ` : ""}${formatDs(to)}${reason ? `: ${reason}` : ""}.`;
    return { table: getOwnerName(table), kind, from: formatDs(from), to: formatDs(to), count, message };
  });
}

/** Returns one range for all the periods that are waiting, with the reason for the first. */
function mergeWaitingRanges(calendar: Calendar): Calendar["waiting"] {
  const [skippedDays, { waiting }] = [listSkippedDays(calendar), calendar];
  const [first, last] = [skippedDays[0], skippedDays.at(-1)];
  if (!first || !last) return waiting;
  const count = skippedDays.length + (waiting?.count ?? 0);
  return { from: first.period, to: waiting?.to ?? last.period, count, reason: first.reason };
}

function findOverduePeriods({ table, calendar }: TablePlan, { timezone, lateAfter }: Config, now: number): Alert[] {
  const waiting = mergeWaitingRanges(calendar);
  if (!waiting) return [];
  const { grain, maxAge } = table;
  const isOverdueBy = (gracePeriod: Duration): boolean =>
    toWallClockHours(timezone, now) > shiftHour(timezone, getPeriodEnd(grain, waiting.from), gracePeriod, 1);
  if (!isOverdueBy(parseDuration(lateAfter ?? (grain === "hour" ? "6h" : "1d")))) return [];
  if (maxAge && !isOverdueBy(maxAge)) return [];
  const [from, to] = [formatPeriod(grain, waiting.from), formatPeriod(grain, waiting.to)];
  const message = `it has been waiting since ${from}: ${waiting.reason}.`;
  return [{ table: getOwnerName(table), kind: "late", from, to, count: waiting.count, message }];
}

/** Returns alerts for source tables only, because their readers wait for the same reason. */
export function computeAlerts(plans: readonly TablePlan[], config: Config, now: number): Alert[] {
  return plans.flatMap((plan) => {
    const { table, calendar } = plan;
    if (table.kind !== "source" || table.holdsRejects) return [];
    const hasCaptures =
      calendar.periods.length > 0 && table.sourceInputs.some((sourceInput) => isCaptured(table, sourceInput));
    return (hasCaptures ? findMissedCaptures : findOverduePeriods)(plan, config, now);
  });
}
