import type { Column } from "../engine/types.ts";
import type { Input } from "../graph/types.ts";
import type { Grain, Period } from "../time/period.ts";
import type { Ref } from "./documents.ts";
import type { StoredChunk } from "./stored-chunk.ts";

/** The definition from which a partition was built. */
export interface Version {
  readonly definitionHash: string;
  readonly schemaHash: string;
  readonly columns: readonly Column[];
  readonly key: readonly string[];
}

/** A built partition. Its cache key consists of its version's `definitionHash` and `schemaHash`, and its `inputs`. */
export interface Partition {
  readonly version: Version;
  /** A hash of the period and of everything that the definition read. */
  readonly inputs: string;
  readonly rows: number;
  readonly bytes: number;
  /** The key of its Parquet file. An empty partition has none, and no digests. */
  readonly object?: string | undefined;
  /** One for each of the version's columns. */
  readonly digests: readonly string[];
  /** A hash of the assertions that it has passed, followed by a hash of what they read from other tables. */
  readonly assertionHash?: string | undefined;
  /** The commit that added it to its table. */
  readonly commit?: number | undefined;
  /** Set if it was built before its sources' watermark reached its period. */
  readonly builtBeforeWatermark?: true | undefined;
  /** Set on a model's partition if an input partition has changed since it was built, and it was not rebuilt. */
  readonly lateData?: true | undefined;
}

export const getColumnDigest = ({ version, digests }: Partition, name: string): string | undefined =>
  digests[version.columns.findIndex((column) => column.name === name)];

export interface Failure {
  readonly cacheKey: string;
  readonly message: string;
}

export interface TableContents {
  readonly partitions: ReadonlyMap<Period, Partition>;
  readonly failures: ReadonlyMap<Period, Failure>;
}

/** Queries over the views of other tables. */
export interface ViewSql {
  readonly all: string;
  readonly latest: string;
  readonly reads: readonly string[];
  /** The time zone in which the queries run. */
  readonly timezone: string;
}

export type RecordedInput = Pick<Input, "table" | "window">;

/** The stored tables that each definition of a model reads, by `definitionHash`. */
export type RecordedInputs = Readonly<Record<string, readonly RecordedInput[]>>;

export interface Manifest {
  readonly grain: Grain;
  /** Used for the views of a table that has no partition yet. */
  readonly columns: readonly Column[];
  /** Set on an internal table, which is neither queried nor published: the name of the table that it belongs to. */
  readonly owner?: string | undefined;
  readonly view?: ViewSql | undefined;
  /** Set on a copy of another table's manifest under a promoted name. */
  readonly alias?: { readonly name: string; readonly target: string } | undefined;
  /** The commit from which every change to this table has set `lateData` on the readers that it did not rebuild. */
  readonly trackedSince?: number | undefined;
  readonly recordedInputs?: RecordedInputs | undefined;
  /** Set on a source table: the globs that match the deliveries from which it is built. Release 0.1.0 stored none. */
  readonly sourceGlobs?: readonly string[] | undefined;
  readonly chunks: Readonly<Record<string, Ref<StoredChunk>>>;
}

export interface StoredTable extends TableContents {
  readonly manifest: Manifest;
  /** The months that were not requested. Their partitions and failures are omitted. */
  readonly unread: readonly string[];
}

export function joinContents(parts: readonly TableContents[]): TableContents {
  const [partitions, failures] = [new Map<Period, Partition>(), new Map<Period, Failure>()];
  for (const part of parts) {
    for (const [period, partition] of part.partitions) partitions.set(period, partition);
    for (const [period, failure] of part.failures) failures.set(period, failure);
  }
  return { partitions, failures };
}

/** Returns the periods that only one of `a` and `b` has, or whose values differ according to `getIdentity`. */
export function findDifferingPeriods<T>(
  a: ReadonlyMap<Period, T>,
  b: ReadonlyMap<Period, T>,
  getIdentity: (item: T) => unknown,
) {
  const periods: Period[] = [];
  a.forEach((item, period) => {
    const other = b.get(period);
    if (other === undefined || (other !== item && getIdentity(other) !== getIdentity(item))) periods.push(period);
  });
  for (const period of b.keys()) if (!a.has(period)) periods.push(period);
  return periods;
}
