// A cursor value in the future, as from a wrong clock or a sentinel date, says nothing about the values of later rows.
// A pull's position is therefore the greatest value that the source has reached.

import type { Client } from "pg";
import type { PostgresInput } from "../../definition/source-inputs.ts";
import { quoteIdentifier, quoteLiteral } from "../../sql/quote.ts";
import { assertDefined } from "../../util/errors.ts";
import type { PreviousPull } from "../source.ts";
import { quoteQualifiedName } from "./client.ts";
import { buildRelationSql } from "./copy.ts";
import type { PostgresCursor } from "./stored-pull.ts";

/** The greatest value of a cursor column, and its type. */
export interface MaxValue {
  readonly high: string;
  readonly type: string;
}

/** A time without a zone may be local to any zone. These are the extreme offsets from UTC. */
const MAX_HOURS_BEHIND = 12;
const MAX_HOURS_AHEAD = 14;

/** Seconds, milliseconds and microseconds. */
const EPOCH_UNITS_PER_SECOND = [1, 1e3, 1e6];
/** The year 9999 is less than this multiple of the current epoch. */
const MAX_EPOCH_RATIO = 200;

export const DEFAULT_NUMBER_LOOKBACK = 1000;
const MAX_OUTLIER_ROWS = 1000;
const MIN_OUTLIER_GAP_RATIO = 100;

export const isTimeType = (type: string): boolean => /^(date|timestamp)/.test(type);
export const isNumberType = (type: string): boolean => /int|numeric|real|double/.test(type);
const hasZone = (type: string): boolean => type === "timestamp with time zone";

/** Returns SQL for the last value of the column's ascending sequence, if it has one that the role may read. */
async function readSequenceLimit(client: Client, { table, cursor }: PostgresInput): Promise<string | undefined> {
  if (!table) return undefined;
  const { rows } = await client.query<{ value: string | null }>(
    `SELECT last_value::text AS value FROM pg_catalog.pg_sequences
    WHERE format('%I.%I', schemaname, sequencename) = pg_get_serial_sequence($1, $2) AND increment_by > 0`,
    [quoteQualifiedName(table), cursor],
  );
  return rows[0]?.value ?? undefined;
}

/**
 * Returns the number below the lowest wide gap among the highest values, or else `high`. A gap is wide if `lookback` does
 * not span it, and it doubles the value or far exceeds the median gap. If the cursor really jumped, the rows above the
 * gap are only read again until there are `MAX_OUTLIER_ROWS` of them.
 */
async function readValueBelowOutliers(client: Client, input: PostgresInput, high: string): Promise<string> {
  const column = quoteIdentifier(assertDefined(input.cursor, "cursor column"));
  const lookback = typeof input.lookback === "number" ? input.lookback : DEFAULT_NUMBER_LOOKBACK;
  const { rows } = await client.query<{ value: string | null }>(
    `WITH highest AS (SELECT ${column} AS value FROM ${buildRelationSql(input)}
        WHERE ${column} <= ${quoteLiteral(high)} ORDER BY 1 DESC LIMIT ${MAX_OUTLIER_ROWS + 1}),
      gaps AS (SELECT value, lead(value::numeric) OVER (ORDER BY value) - value::numeric AS gap FROM highest)
    SELECT min(value)::text AS value FROM gaps WHERE gap > ${lookback} AND (gap > abs(value::numeric)
      OR gap > ${MIN_OUTLIER_GAP_RATIO} * (SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY gap) FROM gaps WHERE gap > 0))`,
  );
  return rows[0]?.value ?? high;
}

/** Returns the greatest cursor value that is not in the future, or null if every value is. */
export async function readReachedValue(
  client: Client,
  input: PostgresInput,
  { high, type }: MaxValue,
): Promise<string | null> {
  const column = quoteIdentifier(assertDefined(input.cursor, "cursor column"));
  const readMaxBelow = async (limitSql: string): Promise<string | null> => {
    const { rows } = await client.query<{ value: string | null }>(
      `SELECT (CASE WHEN $1::${type} <= ${limitSql} THEN $1::${type}
        ELSE (SELECT max(${column}) FROM ${buildRelationSql(input)} WHERE ${column} <= ${limitSql}) END)::text AS value`,
      [high],
    );
    return rows[0]?.value ?? null;
  };
  if (isTimeType(type))
    return readMaxBelow(`statement_timestamp() - interval '${hasZone(type) ? 0 : MAX_HOURS_BEHIND} hours'`);
  if (!isNumberType(type) || type === "interval") return high;
  const sequenceLimit = await readSequenceLimit(client, input);
  if (sequenceLimit) return readMaxBelow(sequenceLimit);
  const epoch = EPOCH_UNITS_PER_SECOND.map((unitCount) => Math.floor((Date.now() / 1000) * unitCount)).find(
    (now) => Number(high) > now && Number(high) < now * MAX_EPOCH_RATIO,
  );
  if (!epoch) return readValueBelowOutliers(client, input, high);
  // The number is taken as an epoch only if another row has a time in the second half of the range since 1970.
  const value = await readMaxBelow(String(epoch));
  return Number(value) > epoch / 2 ? value : readValueBelowOutliers(client, input, high);
}

/**
 * Returns the cursors of `pulls`, each with its `reached` value. Release 0.1.0 did not record one, and lost rows once
 * `high` was in the future. From such a pull on, its cursors stay at the position before that pull.
 */
export function listCursors(pulls: readonly PreviousPull<PostgresCursor>[], type: string): PostgresCursor[] {
  const cursors: PostgresCursor[] = [];
  let hasLostRows = false;
  for (const pull of pulls) {
    const cursor = assertDefined(pull.cursor, "previous cursor");
    if (cursor.reached !== undefined) {
      cursors.push(cursor);
      continue;
    }
    const toleranceMs = hasZone(type) ? 0 : MAX_HOURS_AHEAD * 3_600_000;
    const highMs = Date.parse(`${cursor.high}${hasZone(type) ? "" : "Z"}`);
    hasLostRows ||= isTimeType(type) && highMs > Date.parse(pull.at) + toleranceMs;
    const { reached = null, floor } = hasLostRows ? (cursors.at(-1) ?? {}) : { ...cursor, reached: cursor.high };
    cursors.push({ ...cursor, reached, floor });
  }
  return cursors;
}
