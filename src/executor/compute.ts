// Computes one batch with one SQL statement.

import type { Engine } from "../engine/engine.ts";
import type { WrittenFile } from "../engine/parquet-digest.ts";
import { type WriteHints, writePartitions } from "../engine/parquet-writer.ts";
import { type BatchInput, buildBatchSql, wrapInBatch } from "../graph/batch-sql.ts";
import { buildPartitionColumns } from "../graph/partition-columns.ts";
import { type Graph, getTable, type ModelTable, type SourceTable, type Table } from "../graph/types.ts";
import type { DeliveryServices, RowServices } from "../ingest/context.ts";
import { checkKeys } from "../ingest/load/check-keys.ts";
import { diagnoseFailure } from "../ingest/load/diagnose.ts";
import { withLocalDeliveries } from "../ingest/load/local-files.ts";
import { buildSourceSql } from "../ingest/load/source-sql.ts";
import type { Batch } from "../planner/batches.ts";
import { getMapParameter, INPUT_PARTITION_INDEX, PARTITION_INDEX } from "../sql/internal-names.ts";
import { buildKeyDescriptionSql, quoteIdentifier } from "../sql/quote.ts";
import { fillParameters } from "../sql/tokenizer.ts";
import type { Period } from "../time/period.ts";
import { assertDefined, FdeError, hasErrorKind } from "../util/errors.ts";
import { formatCount } from "../util/format.ts";
import type { BuildServices, ModelServices, UdfServices } from "./context.ts";
import type { BadRows, Job } from "./executor.ts";
import { buildScanSql } from "./scan.ts";

type PathsByObject = ReadonlyMap<string, string>;
type QueryWriter = (sql: string) => Promise<WrittenFile[]>;

const listInputObjects = ({ reads }: Batch): string[] =>
  reads.flatMap(({ parts, view }) => (view ? listInputObjects(view) : parts.flatMap(({ object }) => object ?? [])));

export const hasUdfCall = (table: Table): boolean => table.kind === "model" && table.calls !== undefined;

/** Calls the model's `map` functions, and returns its query. The caller drops the tables added to `tempTables`. */
export async function buildModelSql(
  services: UdfServices,
  table: ModelTable,
  periods: readonly Period[],
  inputs: readonly BatchInput[],
  tempTables: string[],
): Promise<string> {
  if (!table.calls) return buildBatchSql(table, periods, inputs);
  const { applyUdf } = await import("./udf/call.ts");
  const udfQueries: Record<string, string> = {};
  for (const [index, call] of table.calls.entries()) {
    const rows = wrapInBatch(table.grain, periods, inputs, fillParameters(call.rows, udfQueries));
    udfQueries[getMapParameter(index)] = await applyUdf(services, table, call, rows, tempTables);
  }
  return buildBatchSql(
    { ...table, batchedSql: fillParameters(assertDefined(table.batchedSql, "batched SQL"), udfQueries) },
    periods,
    inputs,
  );
}

/** Calls `callback` with the query for a model's batch, and the engine in which to run it. */
async function withModelSql<T>(
  graph: Graph,
  modelServices: ModelServices,
  rootBatch: Batch,
  model: Table,
  callback: (sql: string, engine: Engine) => Promise<T>,
): Promise<T> {
  // The outputs of `map` functions are DuckDB tables that all batches share, so they must use the same engine.
  const services = hasUdfCall(model)
    ? { ...modelServices, engine: modelServices.engines.multiThreaded }
    : modelServices;
  const tempTables: string[] = [];
  const buildQuery = async (batch: Batch, table: Table, paths: PathsByObject): Promise<string> => {
    if (table.kind !== "model") throw new Error(`Internal error: source table ${table.name} cannot be inlined.`);
    const inputs: BatchInput[] = [];
    for (const [index, read] of batch.reads.entries()) {
      const viewSql = read.view && (await buildQuery(read.view, getTable(graph, read.view.table), paths));
      const rows = viewSql
        ? `SELECT * RENAME (${PARTITION_INDEX} AS ${INPUT_PARTITION_INDEX}) FROM (${viewSql})`
        : buildScanSql(services, assertDefined(table.inputs[index], "model input"), read, paths);
      inputs.push({ ...read, rows });
    }
    return buildModelSql(services, table, batch.periods, inputs, tempTables);
  };
  try {
    return await services.checksums.withVerifiedFiles(listInputObjects(rootBatch), async (paths) =>
      callback(await buildQuery(rootBatch, model, paths), services.engine),
    );
  } finally {
    for (const name of tempTables) await services.engine.run(`DROP TABLE ${name}`);
  }
}

function writeSourceBatch(
  services: DeliveryServices & RowServices,
  table: SourceTable,
  { deliveries, periods }: Batch,
  writeQuery: QueryWriter,
): Promise<WrittenFile[]> {
  return withLocalDeliveries(services, deliveries, async (files) => {
    const throwDiagnosedError = async (error: unknown): Promise<never> => {
      const isDiagnosable = hasErrorKind(error, "data") && periods.length === 1;
      const cause =
        isDiagnosable && (await diagnoseFailure(services, table, assertDefined(periods[0], "period"), files));
      throw cause ? new FdeError("data", cause) : error;
    };
    const writeAndCheckKeys = async (): Promise<WrittenFile[]> => {
      const writtenFiles = await writeQuery(await buildSourceSql(services, table, periods, files));
      await checkKeys(
        services.engine,
        table,
        writtenFiles.map(({ path }) => path),
      );
      return writtenFiles;
    };
    const written = files.length > 0 ? await writeAndCheckKeys().catch(throwDiagnosedError) : [];
    const minRowCount = written.length < periods.length ? 0 : Math.min(...written.map(({ rows }) => rows));
    // A dump may be empty if all its records were erased.
    const isRedactedDump = periods.length === 1 && files.some(({ isRedacted }) => isRedacted);
    if (minRowCount >= table.minRows || isRedactedDump) return written;
    const names = files.map(({ name }) => name).join(", ");
    throw new FdeError(
      "data",
      `${names}: the dump has ${formatCount(minRowCount, "row")}. If that is right, set minRows: ${minRowCount}.`,
    );
  });
}

/** Writes a batch's partitions to `outputDirectory`. An empty partition gets no file. */
export function computeBatch(
  graph: Graph,
  services: BuildServices,
  batch: Job,
  outputDirectory: string,
  hints?: WriteHints,
): Promise<WrittenFile[]> {
  const { batchRowCache } = services;
  const table = getTable(graph, batch.table);
  const writeQuery = (sql: string, engine = services.engine): Promise<WrittenFile[]> => {
    const copyToFiles = (query: string, writeHints: WriteHints | undefined) =>
      writePartitions(engine, query, {
        ...table,
        outputDirectory,
        isSinglePartition: batch.periods.length === 1,
        hints: writeHints,
        partitionColumns: buildPartitionColumns(batch.publishFormats, table.grain, batch.periods),
        compression: graph.config.compression,
      });
    return batchRowCache.shouldCache(graph, engine, batch)
      ? batchRowCache.writeAndCache(engine, table, sql, copyToFiles)
      : copyToFiles(sql, hints);
  };
  if (table.kind === "source") return writeSourceBatch(services, table, batch, writeQuery);
  return withModelSql(graph, services, batch, table, writeQuery);
}

const MAX_SAMPLES = 3;

/** Runs the table's assertion at `assertionIndex`, and returns the violating rows of each period that has any. */
export function checkBatch(
  graph: Graph,
  services: ModelServices,
  batch: Batch,
  assertionIndex: number,
): Promise<BadRows[]> {
  const { query } = assertDefined(getTable(graph, batch.table).assertions?.checks[assertionIndex], "assertion");
  const rowDescriptionSql = buildKeyDescriptionSql(
    query.columns.slice(0, 12).map(({ name }) => ({ name, sql: `left(${quoteIdentifier(name)}::VARCHAR, 60)` })),
  );
  return withModelSql(graph, services, batch, query, (sql, engine) =>
    engine.queryRows<BadRows>(
      `SELECT ${PARTITION_INDEX} AS "periodIndex", count(*)::DOUBLE AS count, min(${rowDescriptionSql}, ${MAX_SAMPLES}) AS samples
      FROM (${sql}) GROUP BY ${PARTITION_INDEX}`,
    ),
  );
}
