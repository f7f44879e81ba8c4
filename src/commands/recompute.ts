// Computes fresh partitions again, outside the lake, and compares them with the stored rows.

import { type EnginePool, openEnginePool } from "../engine/engine-pool.ts";
import { countDifferentRows, usesFloatAggregate } from "../executor/compare-rows.ts";
import { ReferenceBuilder } from "../executor/reference.ts";
import { isView, type Table } from "../graph/types.ts";
import type { Partition } from "../lake/manifest.ts";
import type { Snapshot } from "../lake/snapshot.ts";
import { type Finding, getDeliveriesByRawKey } from "../lake/verify.ts";
import type { RunTarget } from "../pipeline/aliasing.ts";
import { inspectTables } from "../pipeline/execute-tables.ts";
import { resolveLedgerScopes } from "../pipeline/ledger-scopes.ts";
import { buildRequest } from "../pipeline/request.ts";
import { createRunContext } from "../pipeline/run-context.ts";
import type { BackfillOptions } from "../pipeline/run-options.ts";
import type { SessionServices } from "../pipeline/services.ts";
import type { Session } from "../pipeline/session.ts";
import type { PlanLookup, TablePlan, Task } from "../planner/partition-plan.ts";
import { buildParquetScanSql } from "../sql/quote.ts";
import { formatPeriod, type Period } from "../time/period.ts";
import { mapConcurrently } from "../util/concurrency.ts";
import { assertDefined, hasErrorKind } from "../util/errors.ts";
import { formatCount } from "../util/format.ts";

/** A partition whose stored rows differ from the recomputed ones. */
export interface RowMismatch extends Finding {
  readonly table: string;
  readonly period: Period;
}

async function planFromLedger(
  services: SessionServices,
  head: Snapshot,
  target: RunTarget,
): Promise<Map<string, TablePlan>> {
  const context = await createRunContext({ services }, head, target);
  const { scopes, deliveries } = await resolveLedgerScopes(context);
  return inspectTables(context, scopes, deliveries);
}

/** Calls each `map` function once per distinct input, however many snapshots it checks. */
export class Recomputer {
  readonly #session: Session;
  readonly #engines: EnginePool;
  readonly #builder: ReferenceBuilder;

  constructor(session: Session) {
    const { graph, services } = session;
    this.#session = session;
    this.#engines = openEnginePool({
      ...graph.config,
      tempDir: services.tempFiles.allocatePath(),
      signal: services.signal,
    });
    this.#builder = new ReferenceBuilder(services, this.#engines);
  }

  /** Returns one entry for each fresh partition in the range: a mismatch, or undefined. */
  async checkPartitions(head: Snapshot, options: BackfillOptions): Promise<(RowMismatch | undefined)[]> {
    const { graph, services } = this.#session;
    const request = buildRequest(this.#session, options, false);
    const plans = await planFromLedger(services, head, { graph, request });
    // A cached profile decides which deliveries a partition reads, and may come from corrupt bytes.
    const reprofiledKeys = new Set((await getDeliveriesByRawKey(head)).keys());
    const hasSources = graph.tables.some(({ kind, name }) => kind === "source" && request.tables.has(name));
    const sourcePlans = hasSources
      ? await planFromLedger({ ...services, reprofiledKeys }, head, { graph, request })
      : plans;
    const results: (RowMismatch | undefined)[][] = [];
    for (const { table, partitionPlans, requestedRange, stored } of plans.values()) {
      if (!request.tables.has(table.name) || isView(table)) continue;
      const getPlan: PlanLookup = (name) =>
        assertDefined((table.kind === "source" ? sourcePlans : plans).get(name), "table plan");
      const checkTask = async (task: Task): Promise<RowMismatch | undefined> => {
        const { period } = task;
        const partition = assertDefined(stored.partitions.get(period), "stored partition");
        const message = await this.#describeDifference(getPlan, table, task, partition).catch((error) =>
          hasErrorKind(error, "data") ? error.message : Promise.reject(error),
        );
        const where = `${table.name} ${formatPeriod(table.grain, period)}`;
        return message === undefined ? undefined : { where, message, table: table.name, period };
      };
      const tasks = partitionPlans
        .slice(requestedRange.from, requestedRange.to)
        .flatMap(({ state, task }) => (state === "fresh" && task ? [task] : []));
      results.push(await mapConcurrently(tasks, this.#engines.concurrency, checkTask));
      await this.#builder.dropViewPartitions();
    }
    return results.flat();
  }

  close(): Promise<unknown> {
    return this.#engines.close();
  }

  /** Always reads the object: the manifest's digests come from the code that is being checked. */
  async #describeDifference(getPlan: PlanLookup, table: Table, task: Task, partition: Partition) {
    const { graph, services } = this.#session;
    const engine = this.#engines.multiThreaded;
    const recomputed = await this.#builder.computePartition(getPlan, table, task);
    try {
      const [countRow] = await engine.queryRows<{ count: bigint }>(`SELECT count(*) AS count FROM ${recomputed}`);
      const rowCount = Number(assertDefined(countRow, "count row").count);
      if (rowCount !== partition.rows)
        return `it has ${formatCount(partition.rows, "row")}, but a rebuild gives ${rowCount}`;
      if (rowCount === 0 && !partition.object) return undefined;
      const objectKey = assertDefined(partition.object, "partition object");
      const differentCount = await services.checksums.withVerifiedFiles([objectKey], (paths) =>
        countDifferentRows(engine, {
          columns: table.columns,
          stored: buildParquetScanSql([...paths.values()]),
          recomputed,
          toleratesRounding: usesFloatAggregate(graph, table),
        }),
      );
      return differentCount > 0 ? `a rebuild gives other values in ${formatCount(differentCount, "row")}` : undefined;
    } finally {
      await engine.run(`DROP TABLE ${recomputed}`);
    }
  }
}
