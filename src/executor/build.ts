// Plans each table once its inputs are built, and executes its tasks: from the result cache, or by computing them.

import type { Config } from "../definition/config.ts";
import { isSelfReferencing } from "../graph/types.ts";
import { type CacheScope, getWriteTag } from "../lake/cache-scope.ts";
import type { ChecksumVerifier } from "../lake/checksum.ts";
import type { Partition } from "../lake/manifest.ts";
import { createResultFinder, discardResults, recordResults } from "../lake/result-cache.ts";
import type { Snapshot } from "../lake/snapshot.ts";
import { buildBatch, groupTasks } from "../planner/batches.ts";
import type { TablePlan, Task } from "../planner/partition-plan.ts";
import { type PlanOverride, TablePlanner } from "../planner/plan-tables.ts";
import { listInputNames, type Request } from "../planner/request.ts";
import type { TableScope } from "../planner/table-scope.ts";
import type { Period } from "../time/period.ts";
import { groupBy } from "../util/collections.ts";
import { awaitAll, bisectDataErrors, mapConcurrently } from "../util/concurrency.ts";
import { assertDefined } from "../util/errors.ts";
import { applyFailure, applyResult, findReusableResult } from "./apply-result.ts";
import { findAssertionFailures } from "./assertions.ts";
import type { Executor } from "./executor.ts";
import type { CacheScopeResolver } from "./udf/cache-scope.ts";

/** Lets `verify --repair` choose the partitions to compute, instead of the request. */
export interface RepairPolicy {
  readonly overridePlan: PlanOverride;
  /** Whether forced partitions call their `map` functions again. */
  readonly refreshesUdfResults: boolean;
}

export interface PreviewOptions {
  readonly snapshot: Snapshot;
  readonly config: Config;
  readonly request: Request;
  /** Needed only for a lake that can have branches. */
  readonly resolveCacheScope?: CacheScopeResolver | undefined;
}

export interface BuildOptions extends PreviewOptions {
  readonly executor: Executor;
  readonly checksums: ChecksumVerifier;
  readonly getPublishFormats: () => Promise<Config["publish"]>;
  readonly repair?: RepairPolicy | undefined;
  readonly onComputed?: ((scope: TableScope, periodCount: number) => void) | undefined;
}

/** A model that reads itself computes one partition per batch, and writes this many to the result cache at a time. */
const SEQUENTIAL_RESULTS_PER_FLUSH = 64;

const getNextCommitSeq = ({ commit }: Snapshot): number => (commit?.seq ?? 0) + 1;

type ResultFinder = ReturnType<typeof createResultFinder>;

/** Returns the results of those `tasks` that need no computing: the stored partition, or one in the result cache. */
async function findReusableResults(
  planner: TablePlanner,
  findCachedResults: ResultFinder,
  tasks: readonly Task[],
): Promise<Map<Period, Partition>> {
  const results = await findCachedResults(tasks.filter(({ period }) => !planner.getPartitionPlan(period).forced));
  for (const { period } of tasks) {
    const stored = findReusableResult(planner.plan, planner.getPartitionPlan(period));
    if (stored) results.set(period, stored);
  }
  return results;
}

/** Executes one table's tasks, and applies their results to its plan. */
class TableBuilder {
  readonly #options: BuildOptions;
  readonly #planner: TablePlanner;
  readonly #cacheScope: CacheScope | undefined;
  readonly #findCachedResults: ResultFinder;
  readonly #forcedPeriods = new Set<Period>();
  readonly #corruptObjects = new Set<string>();
  /** Computed results that are not in the result cache yet. */
  readonly #unflushedResults = new Map<Period, Partition>();

  constructor(options: BuildOptions, scope: TableScope, upstreamPlans: ReadonlyMap<string, TablePlan>) {
    const { snapshot, config, request, repair } = options;
    const planOptions = { timezone: config.timezone, request, overridePlan: repair?.overridePlan };
    this.#options = options;
    this.#planner = new TablePlanner(planOptions, scope, upstreamPlans);
    this.#cacheScope = options.resolveCacheScope?.(scope.table);
    this.#findCachedResults = createResultFinder(snapshot, scope.table.grain, scope.version, this.#cacheScope);
  }

  async buildTable(): Promise<TablePlan> {
    const startTime = performance.now();
    try {
      for (const tasks of this.#planner.planTasks()) await this.#executeTasks(tasks);
    } finally {
      await this.#flushResults();
    }
    return { ...this.#planner.getFinalPlan(), seconds: (performance.now() - startTime) / 1000 };
  }

  async #executeTasks(tasks: readonly Task[]): Promise<void> {
    const planner = this.#planner;
    for (const { period } of tasks) if (planner.getPartitionPlan(period).forced) this.#forcedPeriods.add(period);
    const results = await findReusableResults(planner, this.#findCachedResults, tasks);
    await this.#removeCorruptResults(results);

    const reusable = tasks.filter(({ period }) => results.has(period));
    for (const batch of planner.plan.table.assertions ? this.#groupIntoBatches(reusable) : [reusable]) {
      await this.#applyResults(
        "reused",
        new Map(batch.map(({ period }) => [period, assertDefined(results.get(period), "reusable result")])),
      );
    }

    const remaining = tasks.filter(({ period }) => !results.has(period));
    // Forced tasks get their own batches, so that no other task calls a `map` function again.
    const groups = groupBy(remaining, ({ period }) => this.#forcedPeriods.has(period));
    const batches = [...groups.values()].flatMap((group) => this.#groupIntoBatches(group));
    await mapConcurrently(batches, this.#options.executor.concurrency + 1, (batch) =>
      bisectDataErrors<Task, void>(
        batch,
        (subset) => this.#computeBatch(subset),
        ({ period }, message) =>
          planner.replacePartitionPlan(applyFailure(planner.plan, planner.getPartitionPlan(period), message)),
      ),
    );
  }

  #groupIntoBatches(tasks: readonly Task[]) {
    const { plan, getPlan } = this.#planner;
    return groupTasks(plan.table.name, getPlan, tasks, this.#options.executor.concurrency, this.#options.config);
  }

  /** Removes from `results` those whose object is corrupt, so that they are computed again. */
  async #removeCorruptResults(results: Map<Period, Partition>): Promise<void> {
    const objects = [...results.values()].flatMap(({ object }) => object ?? []);
    const corruptFiles = await this.#options.checksums.findCorruptFiles(objects);
    for (const key of corruptFiles.keys()) this.#corruptObjects.add(key);
    for (const [period, { object }] of results) if (object && this.#corruptObjects.has(object)) results.delete(period);
  }

  async #computeBatch(tasks: readonly Task[]): Promise<never[]> {
    const { executor, request, repair, onComputed, getPublishFormats } = this.#options;
    const { plan, getPlan } = this.#planner;
    const { table, version } = plan;
    const storedObjects = tasks.map(({ period }) => this.#planner.getPartitionPlan(period).partition?.object);
    const isForced = tasks.some(({ period }) => this.#forcedPeriods.has(period));
    const publishFormats = await getPublishFormats();
    const built = await executor.run({
      ...buildBatch(table.name, getPlan, tasks),
      storedObjects,
      publishFormats,
      verifiesExisting: request.force || isForced || storedObjects.some((key) => key && this.#corruptObjects.has(key)),
      refreshesUdfResults: isForced && (repair?.refreshesUdfResults ?? true),
    });
    const results = new Map(
      tasks.map(({ period, inputs }, index) => [
        period,
        { version, inputs, ...assertDefined(built[index], "built partition") },
      ]),
    );
    for (const [period, result] of results) this.#unflushedResults.set(period, result);
    if (!isSelfReferencing(table) || this.#unflushedResults.size >= SEQUENTIAL_RESULTS_PER_FLUSH)
      await this.#flushResults();
    await this.#applyResults("computed", results);
    onComputed?.(plan, tasks.length);
    return [];
  }

  /** Checks the table's assertions on `results`, and marks each partition as fresh or failed. */
  async #applyResults(action: "computed" | "reused", results: ReadonlyMap<Period, Partition>): Promise<void> {
    const { snapshot, executor, config } = this.#options;
    const { plan, getPlan } = this.#planner;
    const { assertions } = plan.table;
    const violations =
      assertions && (await findAssertionFailures({ executor, plans: getPlan, ...config }, plan, assertions, results));
    for (const [period, result] of results) {
      const partitionPlan = this.#planner.getPartitionPlan(period);
      const message = violations?.get(period);
      this.#planner.replacePartitionPlan(
        message
          ? applyFailure(plan, partitionPlan, message)
          : applyResult(plan, partitionPlan, action, result, getNextCommitSeq(snapshot)),
      );
    }
  }

  async #flushResults(): Promise<void> {
    const { store } = this.#options.snapshot;
    const { table, version } = this.#planner.plan;
    if (this.#unflushedResults.size === 0) return;
    const results = new Map(this.#unflushedResults);
    this.#unflushedResults.clear();
    const replacedPeriods = [...results.keys()].filter((period) => this.#forcedPeriods.has(period));
    await discardResults(store, table.grain, version, replacedPeriods);
    await recordResults(store, table.grain, version, results, await getWriteTag(this.#cacheScope));
  }
}

/** Calls `processTable` for each table after its inputs. Tables that do not read each other run concurrently. */
async function processInDependencyOrder(
  scopeByTable: ReadonlyMap<string, TableScope>,
  processTable: (scope: TableScope, upstreamPlans: ReadonlyMap<string, TablePlan>) => Promise<TablePlan>,
): Promise<Map<string, TablePlan>> {
  const plans = new Map<string, TablePlan>();
  const promises = new Map<string, Promise<unknown>>();
  for (const [name, scope] of scopeByTable) {
    const inputs = Promise.all(listInputNames(scope.table).map((input) => promises.get(input)));
    const processed = inputs.then(async () => plans.set(name, await processTable(scope, plans)));
    promises.set(name, processed);
  }
  await awaitAll(promises.values());
  return new Map([...scopeByTable.keys()].map((name) => [name, assertDefined(plans.get(name), "table plan")]));
}

export function buildTables(
  options: BuildOptions,
  scopeByTable: ReadonlyMap<string, TableScope>,
): Promise<Map<string, TablePlan>> {
  return processInDependencyOrder(scopeByTable, (scope, upstreamPlans) =>
    new TableBuilder(options, scope, upstreamPlans).buildTable(),
  );
}

/** Applies the reusable results, without checking their files or assertions. All other tasks stay planned. */
export function applyCachedResults(
  { snapshot, config, request, resolveCacheScope }: PreviewOptions,
  scopeByTable: ReadonlyMap<string, TableScope>,
): Promise<Map<string, TablePlan>> {
  return processInDependencyOrder(scopeByTable, async (scope, upstreamPlans) => {
    const planner = new TablePlanner({ timezone: config.timezone, request }, scope, upstreamPlans);
    const findCachedResults = createResultFinder(
      snapshot,
      scope.table.grain,
      scope.version,
      resolveCacheScope?.(scope.table),
    );
    for (const tasks of planner.planTasks()) {
      const results = await findReusableResults(planner, findCachedResults, tasks);
      for (const { period } of tasks) {
        const result = results.get(period);
        if (!result) continue;
        planner.replacePartitionPlan(
          applyResult(scope, planner.getPartitionPlan(period), "reused", result, getNextCommitSeq(snapshot)),
        );
      }
    }
    return planner.getFinalPlan();
  });
}
