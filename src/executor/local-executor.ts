import { rmSync } from "node:fs";
import { setImmediate } from "node:timers/promises";
import type { WrittenFile } from "../engine/parquet-digest.ts";
import { meetsMinRowCount, type WriteHints } from "../engine/parquet-writer.ts";
import { type Graph, getTable, type Table } from "../graph/types.ts";
import { isNumbered } from "../ingest/profile/parsed-row-cache.ts";
import { createObjectKey, parseKeyHash } from "../lake/keys.ts";
import type { Batch } from "../planner/batches.ts";
import { hashStoredFile } from "../storage/fetch.ts";
import { createTempPath } from "../storage/temp-directory.ts";
import { getOrCreate } from "../util/collections.ts";
import { createLimiter, type Limiter } from "../util/concurrency.ts";
import { assertDefined } from "../util/errors.ts";
import { checkBatch, computeBatch } from "./compute.ts";
import type { BuildServices } from "./context.ts";
import type { BadRows, BuiltPartition, Executor, Job } from "./executor.ts";

/** A partition with a larger estimated size is assumed to meet the writer's minimum row count. */
const LARGE_PARTITION_BYTES = 32 << 10;

function createInitialWriteHints(table: Table, { bytes, periods }: Batch): WriteHints {
  // Only a model can turn a large input into a small partition, so its hint comes from its earlier batches.
  const hasMinRowCount =
    (table.kind === "source" || table.key.length > 0) && bytes / periods.length > LARGE_PARTITION_BYTES;
  // If rows stream directly from files to the writer, an out-of-order row aborts the statement immediately.
  return {
    hasMinRowCount,
    isSorted: table.kind === "source" && table.mergeStrategy !== "latest" && !isNumbered(table),
  };
}

/** Builds batches in this process. */
export class LocalExecutor implements Executor {
  readonly concurrency: number;
  readonly #graph: Graph;
  readonly #services: BuildServices;
  readonly #runLimited: Limiter;
  /** Output directories are reused: creating and removing one costs as much as writing a small partition. */
  readonly #idleDirectories: string[] = [];
  readonly #writeHintsByTable = new Map<string, WriteHints>();
  readonly #tablesWithSmallPartitions = new Set<string>();
  #activeJobCount = 0;

  constructor(graph: Graph, services: BuildServices) {
    this.concurrency = services.engines.concurrency;
    this.#graph = graph;
    this.#services = services;
    this.#runLimited = createLimiter(this.concurrency);
  }

  async run(job: Job): Promise<BuiltPartition[]> {
    this.#activeJobCount++;
    try {
      // The next statement may start while this one's files are made durable.
      return await this.#storeFiles(job, await this.#runLimited(() => this.#writeFiles(job)));
    } finally {
      this.#activeJobCount--;
    }
  }

  check(batch: Batch, assertionIndex: number): Promise<BadRows[]> {
    return this.#runLimited(() => checkBatch(this.#graph, this.#services, batch, assertionIndex));
  }

  async #writeFiles(job: Job): Promise<WrittenFile[]> {
    // Jobs that are submitted together must all be counted before one is taken to be the only active job.
    await setImmediate();
    const { engines, store } = this.#services;
    const outputDirectory = this.#idleDirectories.pop() ?? createTempPath(store.scratch);
    const hints = getOrCreate(this.#writeHintsByTable, job.table, () =>
      createInitialWriteHints(getTable(this.#graph, job.table), job),
    );
    const engine = engines.selectForSize(job.bytes, this.#activeJobCount === 1);
    const services = { ...this.#services, engine, refreshesUdfResults: job.refreshesUdfResults };
    const files = await computeBatch(this.#graph, services, job, outputDirectory, hints).finally(() =>
      this.#idleDirectories.push(outputDirectory),
    );
    if (!meetsMinRowCount(files)) this.#tablesWithSmallPartitions.add(job.table);
    hints.hasMinRowCount = !this.#tablesWithSmallPartitions.has(job.table);
    return files;
  }

  /** Moves `files` into the lake. A period whose bytes are unchanged keeps its current object. */
  async #storeFiles(job: Job, files: readonly WrittenFile[]): Promise<BuiltPartition[]> {
    const { store, checksums } = this.#services;
    const { grain } = getTable(this.#graph, job.table);
    const results: BuiltPartition[] = job.periods.map(() => ({ rows: 0, bytes: 0, digests: [] }));
    const newFiles: { path: string; key: string }[] = [];
    for (const { partitionIndex: index, path, hash, rows, bytes, digests } of files) {
      const currentKey = job.storedObjects[index];
      const isUnchanged =
        currentKey &&
        parseKeyHash(currentKey) === hash &&
        (!job.verifiesExisting || (await hashStoredFile(store, currentKey)) === hash);
      const object = isUnchanged
        ? currentKey
        : createObjectKey(grain, assertDefined(job.periods[index], "period"), hash);
      if (isUnchanged) rmSync(path);
      else newFiles.push({ path, key: object });
      results[index] = { rows, bytes, object, digests };
    }
    if (newFiles.length > 0) await checksums.putHashedFiles(newFiles);
    return results;
  }
}
