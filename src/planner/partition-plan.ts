import type { InputRange } from "../graph/batch-sql.ts";
import type { Failure, Partition } from "../lake/manifest.ts";
import type { Period } from "../time/period.ts";
import type { TableScope } from "./table-scope.ts";

export type State = "fresh" | "missing" | "waiting" | "stale" | "outdated" | "failed" | "blocked";

/** How to build a partition. */
export interface Task {
  readonly period: Period;
  /** The `inputs` and `assertionHash` that the resulting `Partition` will have. */
  readonly inputs: string;
  readonly assertionHash: string | undefined;
  /** One range for each input of a model, as indexes into that input's calendar. */
  readonly inputRanges: readonly InputRange[];
}

/** The state of one period of one table, and the action that the request takes on it. */
export interface PartitionPlan {
  readonly period: Period;
  readonly state: State;
  readonly reason?: string | undefined;
  /**
   * `build` is planned work, and `maybe` is work that depends on its result. The run turns each `build` into
   * `computed`, `reused` or `failed`.
   */
  readonly action?: "build" | "maybe" | "remove" | "computed" | "reused" | "failed" | undefined;
  /** The stored partition, or the one that the run will commit. May be unset in a pruned month that nothing reads. */
  readonly partition?: Partition | undefined;
  readonly failure?: Failure | undefined;
  /** Set if all its inputs are available, and it is either to be built or was found to be fresh. */
  readonly task?: Task | undefined;
  /** Whether it is computed even if a stored or cached result exists. */
  readonly forced?: boolean | undefined;
  /** Whether it was not requested, but is blocked by a partition that was. */
  readonly isAffected?: boolean | undefined;
  /** For `remove`: whether the cause is the project's code, and not a change to the deliveries. */
  readonly isCausedByEdit?: boolean | undefined;
  /** Whether this run changed the data that its readers see. */
  readonly changed?: boolean | undefined;
  /** Whether `partition` has not seen a change to its deliveries or inputs. Set by `detectLateData`. */
  readonly hasLateData?: boolean | undefined;
}

export interface TablePlan extends TableScope {
  /** One for each period of the calendar. */
  readonly partitionPlans: readonly PartitionPlan[];
  /** Built partitions that the calendar no longer has. */
  readonly orphans: readonly PartitionPlan[];
  /** The wall-clock build time, which includes concurrent work on other tables. */
  readonly seconds?: number;
  /** Whether the run leaves a partition outdated although it has late data. Set by `detectLateData`. */
  readonly hasLateData?: boolean;
  /** Whether the request leaves the table at its stored grain. Set by `detectLateData`. */
  readonly keepsOldGrain?: boolean;
}

export type PlanLookup = (table: string) => TablePlan;

export const isPending = ({ action }: PartitionPlan): boolean => action === "build" || action === "maybe";

export const wasBuilt = ({ action }: PartitionPlan): boolean => action === "computed" || action === "reused";
