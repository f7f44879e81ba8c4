// A row gets its cursor value before it commits, so it can appear below values that were already pulled. Each pull
// therefore starts from a floor that no open transaction can be below, and drops the rows that the lake already has.

import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "pg";
import type { PostgresInput } from "../../definition/source-inputs.ts";
import { buildParquetScanSql, quoteIdentifier, quoteLiteral } from "../../sql/quote.ts";
import { assertDefined, FdeError } from "../../util/errors.ts";
import type { PreviousPull, PullContext, PullResult } from "../source.ts";
import { quoteQualifiedName } from "./client.ts";
import { buildRelationSql, copyToParquet, PULL_APPLICATION_NAME } from "./copy.ts";
import {
  DEFAULT_NUMBER_LOOKBACK,
  isNumberType,
  isTimeType,
  listCursors,
  type MaxValue,
  readReachedValue,
} from "./cursor-bounds.ts";
import { removeKnownRows } from "./known-rows.ts";
import { checkStandbyLookback } from "./standby.ts";
import type { PostgresCursor } from "./stored-pull.ts";

interface TransactionActivity {
  readonly open: string[];
  readonly xmin: number;
  readonly xmax: number;
}

/**
 * Any role can see these locks. Transaction IDs cover what they miss: prepared transactions, and some on a standby's primary.
 */
const ACTIVITY_SQL = `SELECT array(
    SELECT pid || ' ' || virtualxid FROM pg_catalog.pg_locks JOIN pg_catalog.pg_stat_activity USING (pid)
    WHERE locktype = 'virtualxid' AND granted AND datname = current_database() AND usesysid IS NOT NULL
      AND pid <> pg_backend_pid() AND application_name <> ${quoteLiteral(PULL_APPLICATION_NAME)}) AS open,
  txid_snapshot_xmin(txid_current_snapshot())::float8 AS xmin, txid_snapshot_xmax(txid_current_snapshot())::float8 AS xmax`;

const POLL_DELAYS_MS = [10, 40, 150];

/**
 * Returns a cursor with the highest `floor` below which all rows are committed. A short wait avoids reading rows twice.
 */
async function computeCursor(
  client: Client,
  position: Omit<PostgresCursor, "floor" | "open" | "xmax">,
  previousCursors: readonly PostgresCursor[],
): Promise<PostgresCursor> {
  const readActivity = async (): Promise<TransactionActivity> =>
    assertDefined((await client.query<TransactionActivity>(ACTIVITY_SQL)).rows[0], "transaction activity");
  let activity = await readActivity();
  const cursor = { ...position, open: activity.open, xmax: activity.xmax };
  const hasEnded = ({ open, xmax }: PostgresCursor): boolean =>
    activity.xmin >= xmax && !open.some((id) => activity.open.includes(id));
  for (const delayMs of POLL_DELAYS_MS) if (!hasEnded(cursor)) activity = await sleep(delayMs).then(readActivity);
  const open = cursor.open.filter((id) => activity.open.includes(id));
  return {
    ...cursor,
    open,
    floor: [...previousCursors, cursor].findLast(hasEnded)?.reached ?? previousCursors.at(-1)?.floor,
  };
}

/** Returns the maximum value of `column` and its type, or undefined if `relation` has no rows. */
async function readMaxValue(client: Client, relation: string, column: string): Promise<MaxValue | undefined> {
  const { rows } = await client.query<{ high: string | null; type: string }>(
    `SELECT value::text AS high, pg_typeof(coalesce(value, NULL))::text AS type
    FROM (SELECT ${quoteIdentifier(column)} AS value FROM ${relation} ORDER BY 1 DESC NULLS FIRST LIMIT 1) AS last`,
  );
  const [{ high, type } = { high: "", type: "" }] = rows;
  const createCursorError = (problem: string, fix: string) =>
    new FdeError("data", `its cursor "${column}" is ${problem}. ${fix}`);
  if (high === null)
    throw createCursorError("null in some rows, which no pull would find", "Fill it, or use a query with coalesce.");
  if (/^-?(infinity|nan)$/i.test(high))
    throw createCursorError(`${high} in a row, and no later value can exceed that`, "Correct the row.");
  return type ? { high, type } : undefined;
}

/**
 * Returns the SQL that subtracts `lookback`, for values assigned before their transaction, as by an application's
 * clock.
 */
function buildLookbackSql({ cursor, lookback }: PostgresInput, type: string): string {
  if (isTimeType(type) && typeof lookback !== "number")
    return `- interval ${quoteLiteral((lookback ?? "1h").replace("mo", "mon"))}`;
  if (isNumberType(type) && typeof lookback !== "string") return `- ${lookback ?? DEFAULT_NUMBER_LOOKBACK}`;
  if (lookback === undefined) return "";
  throw new FdeError(
    "data",
    `lookback does not match the type of cursor "${cursor}", which is ${type}. Use a duration for a time, and a number for a number.`,
  );
}

/** Returns the primary key's columns. A query or a view has none, and none holds across tables that inherit. */
async function readPrimaryKey(client: Client, { table }: PostgresInput): Promise<string[]> {
  if (!table) return [];
  const { rows } = await client.query<{ name: string }>(
    `SELECT attname AS name FROM pg_catalog.pg_constraint
    JOIN pg_catalog.pg_class AS class ON class.oid = conrelid
    JOIN pg_catalog.pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
    WHERE conrelid = to_regclass($1) AND contype = 'p'
      AND (relkind = 'p' OR NOT EXISTS (SELECT FROM pg_catalog.pg_inherits WHERE inhparent = conrelid))
    ORDER BY attnum`,
    [quoteQualifiedName(table)],
  );
  return rows.map(({ name }) => name);
}

/** Returns the greatest value of `column` in a pulled file, as text, or null if the file has no rows. */
async function readFileMaxValue({ engine }: PullContext, path: string, column: string): Promise<string | null> {
  const [row] = await engine.queryRows<{ value: string | null }>(
    `SELECT max(${quoteIdentifier(column)})::VARCHAR AS value FROM ${buildParquetScanSql([path])}`,
  );
  return row?.value ?? null;
}

/** Pulls the rows that are new since `pulls`. Returns undefined if there are none, and the primary key is the same. */
export async function pullByCursor(
  context: PullContext,
  client: Client,
  input: PostgresInput,
  pulls: readonly PreviousPull<PostgresCursor>[],
): Promise<PullResult<PostgresCursor> | undefined> {
  const [column, relation] = [assertDefined(input.cursor, "cursor column"), buildRelationSql(input)];
  await checkStandbyLookback(client, input);
  // Read the maximum first: a transaction with a lower value is then either detected as open, or visible to the COPY.
  const max = await readMaxValue(client, relation, column);
  if (!max) return undefined;
  const reached = await readReachedValue(client, input, max);
  const primaryKey = await readPrimaryKey(client, input);
  const formatTypedLiteral = (value: string): string => `${quoteLiteral(value)}::${max.type}`;
  const sameColumnPulls = pulls.slice(pulls.findLastIndex(({ cursor }) => cursor?.column !== column) + 1);
  const cursors = listCursors(sameColumnPulls, max.type);
  const cursor = await computeCursor(client, { column, high: max.high, reached, primaryKey }, cursors);
  const [floor, lookback] = [cursors.at(-1)?.floor, buildLookbackSql(input, max.type)];
  const lowerBoundSql =
    floor && `least(${formatTypedLiteral(floor)}, ${formatTypedLiteral(reached ?? max.high)}) ${lookback}`;
  const buildLowerBoundCondition = (value: string): string => (lowerBoundSql ? `${value} >= ${lowerBoundSql}` : "true");
  const { rows: overlaps } = await client.query<{ is_overlapping: boolean }>(
    `SELECT ${buildLowerBoundCondition(`high::${max.type}`)} AS is_overlapping FROM unnest($1::text[]) WITH ORDINALITY AS pull (high, ordinal) ORDER BY ordinal`,
    [cursors.map(({ high }) => high)],
  );
  const overlappingPulls = pulls.filter(
    (_, index) => overlaps[index - (pulls.length - sameColumnPulls.length)]?.is_overlapping ?? true,
  );
  // The primary key identifies the rows of earlier pulls too, so a new one is recorded even by a pull without rows.
  const hasNewPrimaryKey = JSON.stringify(pulls.at(-1)?.cursor?.primaryKey) !== JSON.stringify(primaryKey);
  const previousStamp = hasNewPrimaryKey ? undefined : sameColumnPulls.at(-1)?.stamp;
  const where = `${buildLowerBoundCondition(quoteIdentifier(column))} AND ${quoteIdentifier(column)} <= ${formatTypedLiteral(max.high)}`;
  const copied = await copyToParquet(context, client, relation, where, previousStamp);
  if (!copied) return undefined;
  if (overlappingPulls.length === 0) return { ...copied, cursor };
  const { local, rowCount } = await removeKnownRows(context, copied.local, overlappingPulls, primaryKey);
  if (rowCount === 0 && !hasNewPrimaryKey) return undefined;
  // With a future value that this file lacks as its `high`, every later pull would be compared with it.
  const isHighFuture = (isTimeType(max.type) || /^(smallint|integer|bigint)$/.test(max.type)) && reached !== max.high;
  const high = (isHighFuture && (await readFileMaxValue(context, local, column))) || max.high;
  return { local, stamp: copied.stamp, cursor: { ...cursor, high } };
}
