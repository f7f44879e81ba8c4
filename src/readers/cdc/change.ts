// The common representation that every CDC format is decoded into.

import type { OPERATIONS } from "../../compiler/cdc/cdc-columns.ts";
import type { SourceColumn } from "../../graph/types.ts";
import { parseJson, toCell } from "../json/json-values.ts";
import { getCellText } from "../layout.ts";

export type Fields = Readonly<Record<string, unknown>>;

export interface Change {
  readonly op: keyof typeof OPERATIONS;
  /** The names of its database, schema and table, as far as they are given. */
  readonly table: readonly unknown[];
  readonly row: Fields;
  /** The row before an update, which may show that the key has changed. */
  readonly before?: Fields | undefined;
  /** In ISO 8601. */
  readonly time: string | undefined;
  /** The components of its log position, most significant first. */
  readonly position?: readonly string[] | undefined;
  /** The server that committed it, or its GTID as `source:sequence`. See `formatOrigin`. */
  readonly origin?: string | undefined;
  /** When the connector wrote the record, as a JSON number of milliseconds since 1970. */
  readonly emittedMs?: unknown;
  /** Set on the first and last rows of a table's snapshot: "first", "last", or "only" for a row that is both. */
  readonly marker?: string | undefined;
  /** Columns whose values the record omits. */
  readonly unavailable?: readonly string[] | undefined;
  /** True if `row` has only the fields that an update changed. */
  readonly isPartial?: boolean | undefined;
  readonly errorMessage?: string | undefined;
}

export type RowImages = Pick<Change, "row" | "before" | "unavailable" | "isPartial" | "errorMessage">;

/** Returns a change, an error message, or undefined for a record that describes no row change. */
export type Decoder = (
  record: Fields,
  findColumn: (key: string) => SourceColumn | undefined,
  columns: readonly SourceColumn[],
) => Change | string | undefined;

export const toFields = (value: unknown): Fields | undefined =>
  typeof value === "object" && value && !Array.isArray(value) ? (value as Fields) : undefined;

/** Returns `value`, or the JSON value in it if it is text. */
export const parseEmbeddedJson = (value: unknown): unknown =>
  typeof value === "string" ? parseJson(value)?.value : value;

/** Returns a string or number as text, and null as an empty string. */
export const toText = (value: unknown): string => getCellText(toCell(value));

const SECONDS_PER_DAY = 86_400;

/** The last day that was formatted. A log has long runs of one day, and `Date` takes most of the time to format it. */
let cachedDay = { dayNumber: 0, isoText: new Date(0).toJSON() };

/** Splits `count` units of 10^-`scale` seconds into whole seconds, rounded down, and the digits of the remainder. */
function splitSeconds(count: string, scale: number): [seconds: number, fractionDigits: string] {
  const pointIndex = count.length - scale;
  if (count[0] !== "-" && pointIndex > 0) return [Number(count.slice(0, pointIndex)), count.slice(pointIndex)];
  const unitsPerSecond = 10n ** BigInt(scale);
  const fraction = ((BigInt(count) % unitsPerSecond) + unitsPerSecond) % unitsPerSecond;
  return [Number((BigInt(count) - fraction) / unitsPerSecond), String(fraction).padStart(scale, "0")];
}

const formatTwoDigits = (value: number): string => String(Math.floor(value)).padStart(2, "0");

/** Formats `count` units of 10^-`scale` seconds since 1970 as a wall-clock time. Returns undefined after year 9999. */
export function formatWallClock(count: string, scale: number): string | undefined {
  if (!/^-?\d+$/.test(count)) return undefined;
  const [seconds, fractionDigits] = splitSeconds(count, scale);
  const dayNumber = Math.floor(seconds / SECONDS_PER_DAY);
  if (cachedDay.dayNumber !== dayNumber)
    cachedDay = { dayNumber, isoText: new Date(dayNumber * SECONDS_PER_DAY * 1000).toJSON() };
  if (cachedDay.isoText?.length !== 24) return undefined;
  const secondOfDay = seconds - dayNumber * SECONDS_PER_DAY;
  const timeText = `${formatTwoDigits(secondOfDay / 3600)}:${formatTwoDigits((secondOfDay / 60) % 60)}:${formatTwoDigits(secondOfDay % 60)}`;
  const fractionText = Number(fractionDigits) === 0 ? "" : `.${fractionDigits.replace(/0+$/, "")}`;
  return cachedDay.isoText.slice(0, 11) + timeText + fractionText;
}

/** Formats `count` as a UTC instant. An invalid `count` is returned unchanged, so the conversion error can quote it. */
export const formatInstant = (count: string, scale: number): string =>
  formatWallClock(count, scale)?.concat("Z") ?? count;

/** Returns the sequence number in a binary log's file name, such as `mysql-bin.000003`. */
export const parseBinlogNumber = (file: string): string => file.slice(file.lastIndexOf(".") + 1);

/**
 * Identifies the log of a MySQL or MariaDB change. A GTID is written as `source:sequence`, where the sequence numbers of
 * one source are in commit order on every server. Returns undefined if neither argument is known.
 */
export function formatOrigin(gtid: string, serverId: string): string | undefined {
  const [, domain, sequence] = /^(\d+)-\d+-(\d+)$/.exec(gtid) ?? [];
  if (domain) return `domain ${domain}:${sequence}`;
  // A tagged GTID is `uuid:tag:sequence`. A GTID set, such as `uuid:1-77`, names no single transaction.
  if (/^[\w-]+(:[a-z_]\w*)?:\d+$/i.test(gtid)) return gtid.replace(/:(?=.*:)/, " ");
  return serverId && serverId !== "0" ? `server ${serverId}` : undefined;
}
