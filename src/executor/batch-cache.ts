// Opening a small Parquet file costs far more than reading its rows. So the rows of a batch of many small partitions
// stay in memory for their readers, under the hash of each file: the same bytes hold the same rows.

import type { Engine } from "../engine/engine.ts";
import type { WrittenFile } from "../engine/parquet-digest.ts";
import { MIN_PRESORTED_ROW_COUNT, type WriteHints } from "../engine/parquet-writer.ts";
import type { Graph, Table } from "../graph/types.ts";
import { parseKeyHash } from "../lake/keys.ts";
import type { Batch } from "../planner/batches.ts";
import { PARTITION_INDEX } from "../sql/internal-names.ts";
import { getOrCreate, sumBy } from "../util/collections.ts";

/** The rows of `relation` whose partition index is `partitionIndex`. */
export interface CachedRows {
  readonly relation: string;
  readonly partitionIndex: number;
}

interface EngineEntries {
  readonly byHash: Map<string, CachedRows>;
  valueCount: number;
}

const MIN_PERIOD_COUNT = 48;
const MAX_BYTES_PER_PERIOD = 256 << 10;
/** About 200 MB, for as long as the engine is open. */
const MAX_VALUE_COUNT = 16_000_000;

/** The rows are DuckDB tables, so each engine has its own entries and its own limit. */
export class BatchRowCache {
  readonly #entriesByEngine = new Map<Engine, EngineEntries>();

  /** Returns where `engine` has the rows of the file at `objectKey`, if they are cached. */
  findRows(engine: Engine, objectKey: string): CachedRows | undefined {
    return this.#getEntries(engine).byHash.get(parseKeyHash(objectKey) ?? "");
  }

  shouldCache({ tables, config }: Graph, engine: Engine, { table, periods, bytes }: Batch): boolean {
    const isSmall = periods.length >= MIN_PERIOD_COUNT && bytes / periods.length <= MAX_BYTES_PER_PERIOD;
    const hasCapacity = !config.memoryLimit && this.#getEntries(engine).valueCount < MAX_VALUE_COUNT;
    return (
      isSmall &&
      hasCapacity &&
      tables.some((reader) => reader.kind === "model" && reader.inputs.some((input) => input.table === table))
    );
  }

  /** Materializes `query` in memory, and calls `writeFiles` with a query that reads the result. */
  async writeAndCache(
    engine: Engine,
    { columns }: Table,
    query: string,
    writeFiles: (query: string, hints: WriteHints) => Promise<WrittenFile[]>,
  ): Promise<WrittenFile[]> {
    const relation = await engine.materializeQuery(query);
    const smallPartitions = await engine.queryRows(
      `SELECT ${PARTITION_INDEX} FROM ${relation} GROUP BY ${PARTITION_INDEX} HAVING count(*) < ${MIN_PRESORTED_ROW_COUNT}`,
    );
    const files = await writeFiles(`FROM ${relation}`, {
      hasMinRowCount: smallPartitions.length === 0,
      isSorted: true,
    });
    const entries = this.#getEntries(engine);
    entries.valueCount += sumBy(files, ({ rows }) => rows * (columns.length + 1));
    for (const { hash, partitionIndex } of files) entries.byHash.set(hash, { relation, partitionIndex });
    return files;
  }

  #getEntries(engine: Engine): EngineEntries {
    return getOrCreate(this.#entriesByEngine, engine, () => ({ byHash: new Map(), valueCount: 0 }));
  }
}
