// Computes a partition for `verify --recompute`, without the optimizations of a build: one period per statement, inlined
// views included, and no parsed-row cache, batch row cache, cached `map` output or Parquet writer.

import type { EnginePool } from "../engine/engine-pool.ts";
import { type BatchInput, buildEmptyInputSql } from "../graph/batch-sql.ts";
import type { ModelTable, SourceTable, Table } from "../graph/types.ts";
import { createLazyReader } from "../ingest/lazy-reader.ts";
import { withLocalDeliveries } from "../ingest/load/local-files.ts";
import { buildSourceSql } from "../ingest/load/source-sql.ts";
import { ParsedRowCache } from "../ingest/profile/parsed-row-cache.ts";
import { type Batch, type BatchRead, buildBatch } from "../planner/batches.ts";
import type { PlanLookup, Task } from "../planner/partition-plan.ts";
import { INPUT_PARTITION_INDEX } from "../sql/internal-names.ts";
import { buildEmptyRelationSql, quoteIdentifier } from "../sql/quote.ts";
import type { Period } from "../time/period.ts";
import { getOrCreate } from "../util/collections.ts";
import { assertDefined } from "../util/errors.ts";
import { BatchRowCache } from "./batch-cache.ts";
import { buildModelSql } from "./compute.ts";
import type { BuildServices } from "./context.ts";
import { buildScanSql } from "./scan.ts";
import { UdfCache } from "./udf/session-cache.ts";

const castColumns = (columns: readonly { name: string; type: string }[]): string[] =>
  columns.map(({ name, type }) => `${quoteIdentifier(name)}::${type} AS ${quoteIdentifier(name)}`);

export class ReferenceBuilder {
  readonly #services: BuildServices;
  /** The table that holds each computed partition of a view, by view name and period. */
  readonly #viewPartitions = new Map<string, Promise<string>>();

  /** Creates its own empty caches. `engines` must not be shared with a build. */
  constructor(services: BuildServices, engines: EnginePool) {
    const engine = engines.multiThreaded;
    this.#services = {
      ...services,
      engines,
      engine,
      reader: createLazyReader(engine, services.tempFiles),
      parsedRowCache: new ParsedRowCache(),
      batchRowCache: new BatchRowCache(),
      udfCache: new UdfCache({ bypassesLake: true }),
    };
  }

  /** Returns the name of a DuckDB table with the rows of one partition. The caller drops it. */
  computePartition(plans: PlanLookup, table: Table, task: Task): Promise<string> {
    const batch = buildBatch(table.name, plans, [task]);
    return table.kind === "source" ? this.#computeSource(table, batch) : this.#computeModel(plans, table, batch);
  }

  /** Frees the partitions of views. No `computePartition` may be in progress. */
  async dropViewPartitions(): Promise<void> {
    for (const result of await Promise.allSettled(this.#viewPartitions.values())) {
      if (result.status === "fulfilled") await this.#services.engine.run(`DROP TABLE ${result.value}`);
    }
    this.#viewPartitions.clear();
  }

  #materializeRows({ columns }: Table, query: string): Promise<string> {
    return this.#services.engine.materializeQuery(`SELECT ${castColumns(columns).join(", ")} FROM (${query})`);
  }

  #computeSource(table: SourceTable, { deliveries, periods }: Batch): Promise<string> {
    return withLocalDeliveries(this.#services, deliveries, async (files) => {
      // A row count of 0 disables the time filter by which a build skips most of a long file.
      const wholeFiles = files.map((file) => ({ ...file, rows: 0 }));
      const query =
        files.length > 0
          ? await buildSourceSql(this.#services, table, periods, wholeFiles)
          : buildEmptyRelationSql(table.columns);
      return this.#materializeRows(table, query);
    });
  }

  #computeModel(plans: PlanLookup, table: ModelTable, { reads, periods }: Batch): Promise<string> {
    const { engine, checksums } = this.#services;
    const objects = reads.flatMap(({ parts }) => parts.flatMap(({ object }) => object ?? []));
    return checksums.withVerifiedFiles(objects, async (paths) => {
      const tempTables: string[] = [];
      try {
        const inputs: BatchInput[] = [];
        for (const [index, read] of reads.entries()) {
          const input = assertDefined(table.inputs[index], "model input");
          const rows = read.view
            ? await this.#scanView(plans, input, read)
            : buildScanSql(this.#services, input, read, paths);
          inputs.push({ ...read, rows });
        }
        return await this.#materializeRows(
          table,
          await buildModelSql(this.#services, table, periods, inputs, tempTables),
        );
      } finally {
        for (const name of tempTables) await engine.run(`DROP TABLE ${name}`);
      }
    });
  }

  async #scanView(plans: PlanLookup, input: ModelTable["inputs"][number], { periods }: BatchRead): Promise<string> {
    const scans: string[] = [];
    for (const [index, period] of periods.entries()) {
      const relation = await this.#computeViewPartition(plans, input.table, period);
      scans.push(
        `SELECT ${[...castColumns(input.columns), `${index} AS ${INPUT_PARTITION_INDEX}`].join(", ")} FROM ${relation}`,
      );
    }
    return scans.length > 0 ? buildUnionAllSql(scans) : buildEmptyInputSql(input.columns);
  }

  #computeViewPartition(plans: PlanLookup, name: string, period: Period): Promise<string> {
    return getOrCreate(this.#viewPartitions, `${name} ${period}`, () => {
      const { table, partitionPlans } = plans(name);
      return this.computePartition(
        plans,
        table,
        assertDefined(partitionPlans.find((partitionPlan) => partitionPlan.period === period)?.task, "task"),
      );
    });
  }
}

/** Builds a balanced tree, since a chain of a thousand queries exceeds DuckDB's maximum expression depth. */
function buildUnionAllSql(queries: readonly string[]): string {
  if (queries.length === 1) return assertDefined(queries[0], "query");
  const middle = queries.length >>> 1;
  return `(${buildUnionAllSql(queries.slice(0, middle))}) UNION ALL (${buildUnionAllSql(queries.slice(middle))})`;
}
