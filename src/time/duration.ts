import { addMonths, HOUR_MS } from "./period.ts";
import { addRealHours } from "./zone.ts";

export const DURATION_PATTERN = /^(\d{1,6}) ?(h|d|w|mo)$/;

/** Hours are elapsed hours. Days, weeks and months follow the calendar. */
export interface Duration {
  readonly count: number;
  readonly unit: "hour" | "day" | "month";
}

/** Parses `text`, which must match `DURATION_PATTERN`. */
export function parseDuration(text: string): Duration {
  const [, digits, unit] = DURATION_PATTERN.exec(text) ?? [];
  const count = Number(digits) * (unit === "w" ? 7 : 1);
  return { count, unit: unit === "h" ? "hour" : unit === "mo" ? "month" : "day" };
}

/** Moves a wall-clock hour forward (`direction` 1) or back (-1). */
export function shiftHour(zone: string, hour: number, { count, unit }: Duration, direction: 1 | -1): number {
  if (!Number.isFinite(hour)) return hour;
  if (unit === "hour") return addRealHours(zone, hour, direction * count);
  return unit === "day" ? hour + direction * count * 24 : addMonths(hour, direction * count);
}

/** Converts a duration to milliseconds, with 24 hours in a day and 31 days in a month. */
export const toMilliseconds = ({ count, unit }: Duration): number =>
  count * { hour: 1, day: 24, month: 744 }[unit] * HOUR_MS;
