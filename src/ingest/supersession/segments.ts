// Writes, merges and queries the segments of a key index.

import { buildIntegerTableSql } from "../../graph/batch-sql.ts";
import type { SourceTable } from "../../graph/types.ts";
import { FILE_INDEX, PERIOD_NUMBER, RECORD_NUMBER, ROW_IDENTITY, VERSION_ORDER } from "../../sql/internal-names.ts";
import { buildIntegerLookupSql, buildParquetScanSql, quoteLiteral } from "../../sql/quote.ts";
import { getOrCreate, sumBy } from "../../util/collections.ts";
import { assertDefined } from "../../util/errors.ts";
import type { DeliveryServices, RowServices, Services } from "../context.ts";
import type { Delivery } from "../delivery-index.ts";
import { withLocalDeliveries } from "../load/local-files.ts";
import { buildIdentifiedRowsSql, buildVersionWindowSql } from "../load/row-identity.ts";
import type { StoredKeyIndex, StoredSegment, StoredSupersession } from "./stored-key-index.ts";

export interface LocalSegment extends Omit<StoredSegment, "key"> {
  readonly local: string;
}

const VERSION_COLUMNS = `${ROW_IDENTITY}, ${VERSION_ORDER}, ${PERIOD_NUMBER}, ${RECORD_NUMBER}, __has_primary_key`;

/** Covers everything but the table's definition that determines a delivery's rows in a segment. */
export const getDeliveryId = ({ inputIndex, hash, path, rowIdentity }: Delivery): string =>
  `${inputIndex} ${hash} ${path} ${rowIdentity?.primaryKey}`;

async function writeTempFile({ engine, tempFiles }: Services<"engine" | "tempFiles">, sql: string): Promise<string> {
  const local = tempFiles.allocatePath();
  await engine.run(`COPY (${sql}) TO ${quoteLiteral(local)} (FORMAT parquet, WRITE_BLOOM_FILTER false)`);
  return local;
}

export function writeSegment(
  services: DeliveryServices & RowServices,
  table: SourceTable,
  deliveries: readonly Delivery[],
): Promise<LocalSegment> {
  return withLocalDeliveries(services, deliveries, async (files) => {
    const flags = files.map(({ rowIdentity }) => Number(Boolean(rowIdentity?.primaryKey.length)));
    const rowsSql = `SELECT *, ${buildIntegerLookupSql(flags, FILE_INDEX)} = 1 AS __has_primary_key
      FROM (${await buildIdentifiedRowsSql(services, table, files)}) WHERE ${ROW_IDENTITY} IS NOT NULL`;
    return {
      local: await writeTempFile(services, `SELECT ${FILE_INDEX}, ${VERSION_COLUMNS} FROM (${rowsSql})`),
      deliveryIds: deliveries.map(getDeliveryId),
      rowCount: sumBy(deliveries, ({ rows }) => rows),
    };
  });
}

/** Selects the rows of `segments`. Each of `idLists` adds a column: the index of the row's delivery in it, or -1. */
function buildVersionsSql(segments: readonly LocalSegment[], idLists: Record<string, readonly string[]>): string {
  const indexMaps = Object.entries(idLists).map(
    ([name, ids]) => [name, new Map(ids.map((id, index) => [id, index]))] as const,
  );
  const queries = segments.map(({ local, deliveryIds }) => {
    const indexesSql = buildIntegerTableSql({
      [FILE_INDEX]: deliveryIds.map((_, fileIndex) => fileIndex),
      ...Object.fromEntries(indexMaps.map(([name, indexes]) => [name, deliveryIds.map((id) => indexes.get(id) ?? -1)])),
    });
    return `SELECT ${VERSION_COLUMNS}, ${Object.keys(idLists)} FROM ${buildParquetScanSql([local])} JOIN (${indexesSql}) USING (${FILE_INDEX})`;
  });
  return queries.join(" UNION ALL ");
}

/** Merges `segments`, without the deliveries that are not in `activeIds`. */
export async function mergeSegments(
  services: Services<"engine" | "tempFiles">,
  segments: readonly LocalSegment[],
  activeIds: ReadonlySet<string>,
): Promise<LocalSegment> {
  const deliveryIds = segments.flatMap((segment) => segment.deliveryIds).filter((id) => activeIds.has(id));
  const rowsSql = `FROM (${buildVersionsSql(segments, { __index: deliveryIds })}) WHERE __index >= 0`;
  const local = await writeTempFile(services, `SELECT __index AS ${FILE_INDEX}, ${VERSION_COLUMNS} ${rowsSql}`);
  const [counted] = await services.engine.queryRows<{ count: bigint }>(
    `SELECT count(*) AS count FROM ${buildParquetScanSql([local])}`,
  );
  return { local, deliveryIds, rowCount: Number(counted?.count) };
}

/**
 * Returns the supersessions among `deliveryIds`. Those of one identity depend only on its own versions. So it suffices
 * to take the identities in the added and removed deliveries, subtract their previous counts, and add their current
 * ones. The deliveries that remain from `previous` must have kept their order.
 */
export async function countSupersessions(
  { engine }: Services<"engine">,
  segments: readonly LocalSegment[],
  previous: Omit<StoredKeyIndex, "segments">,
  deliveryIds: readonly string[],
): Promise<StoredSupersession[]> {
  // Each partition keeps one row for each `key` anyway, so a next version in the same period is not counted.
  // A row tombstone has no period.
  const buildCountsSql = (rank: string): string =>
    `SELECT ${rank === "__previous"} AS "isPrevious", ${PERIOD_NUMBER} AS period, __next AS "deliveryIndex", count(*)::DOUBLE AS "rowCount"
    FROM (SELECT *, lead(${rank}) OVER history AS __next, lead(${PERIOD_NUMBER}) OVER history AS __next_period
      FROM affected WHERE ${rank} >= 0 WINDOW history AS ${buildVersionWindowSql(rank)})
    WHERE __next IS NOT NULL AND ${PERIOD_NUMBER} IS NOT NULL AND (__has_primary_key OR __next_period IS DISTINCT FROM ${PERIOD_NUMBER})
    GROUP BY ${PERIOD_NUMBER}, __next`;
  const counts = await engine.queryRows<{
    isPrevious: boolean;
    period: number;
    deliveryIndex: number;
    rowCount: number;
  }>(
    `WITH versions AS NOT MATERIALIZED (${buildVersionsSql(segments, { __previous: previous.deliveryIds, __current: deliveryIds })}),
      affected AS MATERIALIZED (FROM versions WHERE ${ROW_IDENTITY} IN (
        SELECT ${ROW_IDENTITY} FROM versions WHERE (__previous < 0) <> (__current < 0)))
    ${buildCountsSql("__previous")} UNION ALL ${buildCountsSql("__current")}`,
  );
  const totalsById = new Map<string, Map<number, number>>();
  const addCount = (ids: readonly string[], [period, deliveryIndex, rowCount]: StoredSupersession): void => {
    const totals = getOrCreate(totalsById, assertDefined(ids[deliveryIndex], "delivery ID"), () => new Map());
    totals.set(period, (totals.get(period) ?? 0) + rowCount);
  };
  for (const supersession of previous.supersessions) addCount(previous.deliveryIds, supersession);
  for (const { isPrevious, period, deliveryIndex, rowCount } of counts)
    addCount(isPrevious ? previous.deliveryIds : deliveryIds, [
      period,
      deliveryIndex,
      isPrevious ? -rowCount : rowCount,
    ]);
  return deliveryIds.flatMap((id, deliveryIndex) =>
    [...(totalsById.get(id) ?? [])].flatMap(([period, rowCount]): StoredSupersession[] =>
      rowCount > 0 ? [[period, deliveryIndex, rowCount]] : [],
    ),
  );
}
