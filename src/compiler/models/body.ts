import type { BoundColumn } from "../../engine/types.ts";
import type { Lineage, ModelTable, Table } from "../../graph/types.ts";
import type { Grain } from "../../time/period.ts";

/** An input table, as seen by the model that reads it. */
export type InputTable = Pick<Table, "name" | "grain" | "tableKind" | "columns" | "key"> & {
  readonly isRanged: boolean;
};

export interface BodyOptions {
  readonly grain: Grain;
  /** True if the wall clock shows the start of some period twice. */
  readonly hasRepeatedBoundary: boolean;
}

/** The compiled form of a pipeline or a query. Inputs are identified by their index in the model's inputs. */
export interface ModelBody {
  readonly outputs: readonly BoundColumn[];
  readonly batchedSql?: string | undefined;
  readonly singlePartitionSql?: string | undefined;
  readonly calls?: ModelTable["calls"];
  readonly lineage: Lineage;
  readonly readsColumn: (inputIndex: number, column: string) => boolean;
  /** The indexes of the inputs whose key the SQL assumes to be unique. */
  readonly uniqueKeyInputs: ReadonlySet<number>;
  /** The definition in a canonical form that whitespace and table names do not affect. */
  readonly definitionHash: unknown;
  /** True if a `$start` or `$end` was replaced by its first instant. */
  readonly hasInstantBounds: boolean;
}
