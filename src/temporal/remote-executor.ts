// An executor and a profiler that delegate to workers, and use this process for work that workers cannot do.

import type { TemporalOption } from "../definition/temporal.ts";
import { hasUdfCall } from "../executor/compute.ts";
import type { BuildServices } from "../executor/context.ts";
import type { BadRows, BuiltPartition, Executor, Job } from "../executor/executor.ts";
import { LocalExecutor } from "../executor/local-executor.ts";
import { type Graph, getTable, type SourceTable } from "../graph/types.ts";
import { createLocalProfiler } from "../ingest/profile/profiler.ts";
import type { FileProfile, Profiler } from "../ingest/profile/types.ts";
import type { DeliveryEntry } from "../lake/ledger.ts";
import type { RemoteBackend } from "../pipeline/remote-backend.ts";
import type { Batch } from "../planner/batches.ts";
import { formatPeriod } from "../time/period.ts";
import { createLazy, createLimiter, type Limiter } from "../util/concurrency.ts";
import { assertDefined } from "../util/errors.ts";
import { requireSharedStore, resolveSettings } from "./settings.ts";
import { TaskClient } from "./task-client.ts";
import { computeCodeHash, type Work } from "./tasks.ts";

class RemoteExecutor implements Executor, Profiler {
  readonly #graph: Graph;
  readonly #services: BuildServices;
  readonly #client: TaskClient;
  readonly #localExecutor: Executor;
  readonly #localProfiler: Profiler;
  readonly #runLimited: Limiter;
  readonly #getCodeHash = createLazy(() => computeCodeHash(this.#graph));

  constructor(graph: Graph, services: BuildServices, client: TaskClient) {
    this.#graph = graph;
    this.#services = services;
    this.#client = client;
    this.#localExecutor = new LocalExecutor(graph, services);
    this.#localProfiler = createLocalProfiler(services, { expectsBuild: false });
    this.#runLimited = createLimiter(services.engines.concurrency);
  }

  get concurrency(): number {
    return this.#client.concurrency;
  }

  async run(job: Job): Promise<BuiltPartition[]> {
    const runLocally = () => this.#localExecutor.run(job);
    // Only a single process can call a `map` function once per input, and limit its calls to `concurrency`.
    const results = hasUdfCall(getTable(this.#graph, job.table))
      ? await runLocally()
      : await this.#delegateWork({ kind: "build", batch: job }, this.#formatTitle(job), runLocally);
    for (const [index, { object, bytes }] of results.entries()) {
      if (!object) continue;
      this.#services.store.noteSize?.(object, bytes);
      if (object !== job.storedObjects[index]) this.#services.checksums.markVerified(object);
    }
    return results;
  }

  check(batch: Batch, assertion: number): Promise<BadRows[]> {
    return this.#delegateWork({ kind: "check", batch, assertion }, this.#formatTitle(batch), () =>
      this.#localExecutor.check(batch, assertion),
    );
  }

  profileDeliveries(
    table: SourceTable,
    inputIndex: number,
    group: readonly DeliveryEntry[],
    isAlone: boolean,
  ): Promise<[string, FileProfile][]> {
    return this.#delegateWork({ kind: "survey", table, inputIndex, group, isAlone }, table.name, () =>
      this.#runLimited(() => this.#localProfiler.profileDeliveries(table, inputIndex, group, isAlone)),
    );
  }

  async #delegateWork<T>(work: Work, title: string, runLocally: () => Promise<T>): Promise<T> {
    const task = this.#client.createTask(work);
    if (!task) return runLocally();
    return this.#client.runTask(task, title, { code: this.#getCodeHash(), aliases: this.#graph.aliases });
  }

  #formatTitle({ table, periods }: Batch): string {
    return `${table}-${formatPeriod(getTable(this.#graph, table).grain, assertDefined(periods[0], "first period of a batch"))}`;
  }
}

export class TemporalBackend implements RemoteBackend {
  readonly #services: BuildServices;
  readonly #client: TaskClient;
  #latestExecutor: RemoteExecutor | undefined;

  constructor(services: BuildServices, configured: TemporalOption | undefined, override: TemporalOption | undefined) {
    this.#services = services;
    this.#client = new TaskClient(services, resolveSettings(configured, override));
  }

  get profiler(): Profiler | undefined {
    return this.#latestExecutor;
  }

  createExecutor(graph: Graph): Executor {
    requireSharedStore(this.#services.store);
    this.#latestExecutor = new RemoteExecutor(graph, this.#services, this.#client);
    return this.#latestExecutor;
  }

  close(): Promise<void> {
    return this.#client.close();
  }
}
