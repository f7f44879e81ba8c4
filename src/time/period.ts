import { getOrCreate } from "../util/collections.ts";

/**
 * A period is the hour at which it begins on the project's wall clock, counted from 1970-01-01 00:00. Wall-clock days
 * always have 24 labels, so period arithmetic needs no time zone; `zone.ts` relates periods to instants.
 */
export type Period = number;
export type Grain = "hour" | "day" | "month" | "all";

/** The only period of a table whose grain is `all`. */
export const ALL_PERIOD: Period = 0;
export const HOUR_MS = 3_600_000;

const toWallClockDate = (period: Period): Date => new Date(period * HOUR_MS);

export function addMonths(period: Period, monthCount: number): Period {
  const date = toWallClockDate(period);
  const [year, month] = [date.getUTCFullYear(), date.getUTCMonth() + monthCount];
  const lastDay = new Date(Date.UTC(year, month + 1, 0)).getUTCDate();
  return Date.UTC(year, month, Math.min(date.getUTCDate(), lastDay), date.getUTCHours()) / HOUR_MS;
}

/** Returns the period of `grain` that contains the wall-clock `hour`. */
export function floorToPeriod(grain: Grain, hour: number): Period {
  if (grain === "all") return ALL_PERIOD;
  if (grain === "hour" || !Number.isFinite(hour)) return Math.floor(hour);
  const day = Math.floor(hour / 24) * 24;
  return grain === "day" ? day : day - (toWallClockDate(day).getUTCDate() - 1) * 24;
}

export const getPeriodStart = (grain: Grain, period: Period): number => (grain === "all" ? -Infinity : period);

/** Returns the first hour after `period`. */
export function getPeriodEnd(grain: Grain, period: Period): number {
  if (grain === "all") return Infinity;
  return grain === "month" ? addMonths(period, 1) : period + (grain === "day" ? 24 : 1);
}

const dsByDay = new Map<number, string>();

/** Formats the date of `period`. Cached, because formatting is slow and an hourly table repeats each day 24 times. */
export const formatDs = (period: Period): string =>
  getOrCreate(dsByDay, Math.floor(period / 24), () => toWallClockDate(period).toISOString().slice(0, 10));

export const getHourOfDay = (period: Period): number => period - floorToPeriod("day", period);

const formatHourOfDay = (period: Period): string => String(getHourOfDay(period)).padStart(2, "0");

/** Formats `period` as `2022-12-01T10`, `2022-12-01` or `all`. */
export function formatPeriod(grain: Grain, period: Period): string {
  if (grain === "all") return "all";
  return grain === "hour" ? `${formatDs(period)}T${formatHourOfDay(period)}` : formatDs(period);
}

/** Formats the month of `period` as `2022-12`, or as `all`. */
export const formatMonth = (grain: Grain, period: Period): string => formatPeriod(grain, period).slice(0, 7);

export function parsePeriod(label: string): Period {
  if (label === "all") return ALL_PERIOD;
  return Date.parse(label.length === 10 ? label : `${label}:00Z`) / HOUR_MS;
}

/** Returns the Hive path of a partition, such as `ds=2022-12-01/hour=10/`. */
export function formatPartitionPath(grain: Grain, period: Period): string {
  if (grain === "all") return "";
  return `ds=${formatDs(period)}/${grain === "hour" ? `hour=${formatHourOfDay(period)}/` : ""}`;
}

/** A range of wall-clock hours that includes `from` and excludes `to`. */
export interface Span {
  readonly from: number;
  readonly to: number;
}

export const UNBOUNDED_SPAN: Span = { from: -Infinity, to: Infinity };

/** Returns the hours that `2022-12`, `2022-12-01` or `2022-12-01T10` covers, or undefined for an invalid date. */
export function parseSpan(text: string): Span | undefined {
  const [, month, day, hour] = /^(\d{4}-\d\d)(?:-(\d\d)(?:[T/ ](\d\d)(?::00)?)?)?$/.exec(text) ?? [];
  const grain = hour ? "hour" : day ? "day" : "month";
  const label = `${month}-${day ?? "01"}${hour ? `T${hour}` : ""}`;
  const from = parsePeriod(label);
  return Number.isNaN(from) || formatPeriod(grain, from) !== label
    ? undefined
    : { from, to: getPeriodEnd(grain, from) };
}

/** Parses the Hive `path` of a partition. A month has the same path as its first day, so it is returned as a day. */
export function parsePartitionPath(path: string): { grain: Grain; period: Period } | undefined {
  if (path === "") return { grain: "all", period: ALL_PERIOD };
  const [, ds, hour] = /^ds=([\d-]{10})\/(?:hour=(\d\d)\/)?$/.exec(path) ?? [];
  const span = parseSpan(hour ? `${ds}T${hour}` : String(ds));
  return span && { grain: hour ? "hour" : "day", period: span.from };
}
