import { pipeline } from "node:stream/promises";
import type { Client } from "pg";
import type { ToPostgres } from "../../definition/destination-kinds/postgres.ts";
import type { Column } from "../../engine/types.ts";
import { getPartitionColumns } from "../../graph/batch-sql.ts";
import type { TableKind } from "../../graph/types.ts";
import type { Manifest, Partition } from "../../lake/manifest.ts";
import { streamRows } from "../../query/stream-rows.ts";
import { buildPartitionsSql } from "../../query/views.ts";
import { quoteIdentifiers, quoteLiteral } from "../../sql/quote.ts";
import { deduplicateBy, groupBy, sumBy, toArray } from "../../util/collections.ts";
import { assertDefined, FdeError } from "../../util/errors.ts";
import { suggestName } from "../../util/format.ts";
import type { DestinationWriter, ExportBatch, ExportContext } from "../destination.ts";
import { inferGrain } from "../files/file-layout.ts";
import { getDatabaseIdentity, quoteQualifiedName, withPostgres } from "./client.ts";
import { buildTextColumnSql, encodeCopyText } from "./destination-values.ts";
import { dropCollidingView, ensureLatestView } from "./latest-view.ts";
import { readTableState, writeMarker } from "./marker.ts";
import { ensureReplicaIdentity, hasTable, prepareTable } from "./table.ts";
import { upsertRows } from "./upsert.ts";

/** Sets `lock_timeout`, so that a lock that is never released does not block every later run. */
const BEGIN_SQL = `BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL client_encoding = 'UTF8'; SET LOCAL array_nulls = on;
  SET LOCAL standard_conforming_strings = on; SET LOCAL lock_timeout = '10min'`;

/** Limits the partitions that one COPY needs on local disk. */
const BATCH_LIMITS = { bytes: 256 << 20, partitions: 256 };

/** Returns a condition that is true if the row aliased `target` is in one of the partitions `labels`. */
function buildPartitionFilterSql(labels: readonly string[]): string {
  const conditions = [...groupBy(labels, inferGrain)].map(([grain, group]) => {
    if (grain === "all") return "true";
    const values = group.map((label) => `(${quoteLiteral(label.slice(0, 10))}::date, ${Number(label.slice(11))})`);
    return `(target.ds, ${grain === "hour" ? "target.hour" : 0}) IN (VALUES ${values.join(", ")})`;
  });
  return `(${conditions.join(" OR ") || "false"})`;
}

/** Returns the columns of the table's view, and a function that copies partitions into a table with those columns. */
async function createPartitionLoader(
  { checksums, engine, reportProgress }: ExportContext,
  client: Client,
  manifest: Manifest,
  allPartitions: Partition[],
) {
  const { from: copyFrom } = (await import("pg-copy-streams")).default;
  // Including one partition of each schema gives every batch all the columns, with the same types.
  const schemaSamples = deduplicateBy(
    allPartitions.map(({ version }) => version),
    ({ schemaHash }) => schemaHash,
  ).map((version) => ({ version }));
  const columns = await engine.queryRows<Column>(
    `SELECT column_name AS name, column_type AS type FROM (DESCRIBE ${buildPartitionsSql(manifest, schemaSamples, () => undefined)})`,
  );
  const copyPartitions = async (targetTable: string, partitions: readonly Partition[]): Promise<void> => {
    const statement = `COPY ${targetTable} (${quoteIdentifiers(columns.map(({ name }) => name))}) FROM STDIN`;
    let [doneCount, batchPosition] = [0, 0];
    const batches = groupBy(partitions, ({ bytes }) => {
      batchPosition += Math.max(bytes / BATCH_LIMITS.bytes, 1 / BATCH_LIMITS.partitions);
      return Math.floor(batchPosition);
    });
    for (const batch of batches.values()) {
      reportProgress(doneCount++, batches.size);
      const [objects, rowCount] = [
        batch.map(({ object }) => assertDefined(object, "partition object")),
        sumBy(batch, ({ rows }) => rows),
      ];
      await checksums.withVerifiedFiles(objects, (paths) => {
        const relation = buildPartitionsSql(manifest, [...schemaSamples, ...batch], (key) => paths.get(key));
        return streamRows(engine, `SELECT ${columns.map(buildTextColumnSql)} FROM (${relation})`, rowCount, (rows) =>
          pipeline(encodeCopyText(columns, rows), client.query(copyFrom(statement))).catch(rethrowWithColumnName),
        );
      });
    }
  };
  return { columns, copyPartitions };
}

/** Rethrows a COPY error with the column's name, which PostgreSQL reports only in the error's `where` field. */
function rethrowWithColumnName(error: Error & { where?: string }): never {
  const [, column] = /^COPY .*?, line \d+, column (.*?): /m.exec(error.where ?? "") ?? [];
  throw column ? new FdeError("data", `column "${column}": ${error.message}.`) : error;
}

/** Throws if a partition that fde has not written before already has rows, which the batch would delete. */
async function checkNewPartitions(client: Client, table: string, { labels, ownedLabels }: ExportBatch): Promise<void> {
  const newLabels = labels.filter((label) => !ownedLabels.has(label));
  if (newLabels.length === 0) return;
  // After a change of grain, the rows of a new partition may be in an old one, which this batch removes.
  const replacedSql = buildPartitionFilterSql(labels.filter((label) => ownedLabels.has(label)));
  const { rows } = await client.query<{ ds: string | null }>(
    `SELECT ${newLabels.includes("all") ? "NULL" : "to_char(target.ds, 'YYYY-MM-DD')"} AS ds FROM ${table} AS target
    WHERE ${buildPartitionFilterSql(newLabels)} AND ${replacedSql} IS NOT TRUE LIMIT 1`,
  );
  for (const { ds } of rows) {
    const problem = `the table has rows${ds ? ` with ds = ${ds}` : ""} that this lake did not write, and sending would delete them`;
    throw new FdeError("data", `${problem}. Move or delete those rows, or send to another table.`);
  }
}

async function writeBatch(
  context: ExportContext,
  client: Client,
  destination: ToPostgres,
  keepsLatestOnly: boolean,
  batch: ExportBatch,
) {
  const { manifest, partitions, labels, ownedLabels } = batch;
  const [table, key] = [quoteQualifiedName(destination.table), toArray(destination.key)];
  const outdatedSql = buildPartitionFilterSql(labels);
  const deleteOutdatedRows = () => client.query(`DELETE FROM ${table} AS target WHERE ${outdatedSql}`);
  if (!manifest || partitions.size === 0) {
    if (!(await hasTable(client, table))) return;
    await ensureReplicaIdentity(client, table);
    return void (await deleteOutdatedRows());
  }

  const { columns, copyPartitions } = await createPartitionLoader(context, client, manifest, [...partitions.values()]);
  const columnNames = columns.map(({ name }) => name);
  const unknownColumn = key.find((name) => !columnNames.includes(name));
  if (unknownColumn)
    throw new FdeError(
      "data",
      `the lake has no column "${unknownColumn}" for its key. ${suggestName(unknownColumn, columnNames)}`,
    );
  await prepareTable(client, table, columns, key);
  await ensureReplicaIdentity(client, table);
  await checkNewPartitions(client, table, batch);
  const [changedLabels, lastLabel] = [new Set(labels), assertDefined(labels.at(-1), "last label")];
  const createFilteredLoader = (predicate: (label: string) => boolean) => (targetTable: string) =>
    copyPartitions(
      targetTable,
      [...partitions].flatMap(([label, partition]) => (predicate(label) ? [partition] : [])),
    );
  const loadChanged = createFilteredLoader((label) => keepsLatestOnly || changedLabels.has(label));
  if (key.length === 0) return deleteOutdatedRows().then(() => loadChanged(table));
  const loadOlder = createFilteredLoader((label) => !keepsLatestOnly && !changedLabels.has(label) && label < lastLabel);
  const periodColumns = getPartitionColumns(manifest.grain).map(({ name }) => name);
  const ownedSql = buildPartitionFilterSql([...ownedLabels]);
  await upsertRows({
    client,
    table,
    columns: columnNames,
    key,
    periodColumns,
    outdatedSql,
    ownedSql,
    loadChanged,
    loadOlder,
  });
}

export function createPostgresWriter(
  context: ExportContext,
  tableKind: TableKind,
  destination: ToPostgres,
): DestinationWriter {
  const [table, key] = [quoteQualifiedName(destination.table), toArray(destination.key)];
  // Each snapshot of an entity is complete, so a key that is absent from the latest one has been deleted.
  const keepsLatestOnly = tableKind === "entity" && key.length > 0 && !key.includes("ds");
  return {
    location: ["postgres", getDatabaseIdentity(destination.url()), table],
    configFingerprint: JSON.stringify([keepsLatestOnly ? "newest" : "all", ...key]),
    keepsLatestOnly,
    hasLatestView: true,
    withConnection: (work) =>
      withPostgres(destination.url(), context.signal, async (client) => {
        await client.query(BEGIN_SQL);
        // The lock omits the schema, because `orders` and `public.orders` can be the same table.
        await client.query(
          "SELECT pg_advisory_xact_lock(hashtext('fde'), hashtext(parts[cardinality(parts)])) FROM parse_ident($1) AS parts",
          [table],
        );
        await dropCollidingView(client, table);
        return work({
          readState: () => readTableState(client, table),
          async writeBatch(batch) {
            if (batch.labels.length > 0) await writeBatch(context, client, destination, keepsLatestOnly, batch);
            await writeMarker(client, table, batch.marker, batch.partitions.keys());
            if (batch.manifest) await ensureLatestView(client, table, batch.manifest.grain);
            await client.query("COMMIT");
            return "written";
          },
        });
      }),
  };
}
