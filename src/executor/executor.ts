import type { Config } from "../definition/config.ts";
import type { Partition } from "../lake/manifest.ts";
import type { Batch } from "../planner/batches.ts";

export interface Job extends Batch {
  /** The current object of each period. It is retained if the rebuilt file has the same bytes. */
  readonly storedObjects: readonly (string | undefined)[];
  /** The formats in which the lake publishes the objects. Some need the partition columns in each file. */
  readonly publishFormats: Config["publish"];
  /** Whether an existing object's hash is verified before it is retained. */
  readonly verifiesExisting: boolean;
  /** Whether `map` functions are called again for inputs whose outputs were cached by an earlier run. */
  readonly refreshesUdfResults: boolean;
}

export type BuiltPartition = Pick<Partition, "rows" | "bytes" | "object" | "digests">;

export interface BadRows {
  /** The period's index in its batch. */
  readonly periodIndex: number;
  readonly count: number;
  readonly samples: readonly string[];
}

/** Builds batches, in this process or on remote workers. */
export interface Executor {
  /** The maximum number of concurrent jobs. */
  readonly concurrency: number;
  /** Returns one result per period, once its object is durable. Throws a `data` error for an invalid period. */
  run(job: Job): Promise<BuiltPartition[]>;
  /** Runs the table's assertion at `assertionIndex`. */
  check(batch: Batch, assertionIndex: number): Promise<BadRows[]>;
}
