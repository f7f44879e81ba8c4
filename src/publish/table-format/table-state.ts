// The state of a table at one commit, in the terms that Iceberg and Delta share. Each version of a published table
// references its state, so the next version is computed without parsing either format.
import type { Field, Type } from "../../engine/type-tree.ts";
import type { Ref } from "../../lake/documents.ts";
import type { StoredChunk } from "../../lake/stored-chunk.ts";
import type { Grain } from "../../time/period.ts";

/**
 * Statistics of a top-level primitive column, in the type that its file has. A bound is a string: text unchanged, a
 * float as JavaScript prints it, and any other type as the integer that Parquet stores.
 */
export type Statistics = readonly [
  name: string,
  type: string,
  nullCount: number,
  min: string | null,
  max: string | null,
];

export interface DataFile {
  readonly label: string;
  readonly object: string;
  /** What readers open: the object, a link to it or copy of it, or a converted copy. */
  readonly key: string;
  /** For a converted copy, a hash of its columns. */
  readonly conversionHash?: string | undefined;
  readonly rows: number;
  readonly bytes: number;
  /** The commit that added it, and that commit's time. */
  readonly commit: number;
  readonly time: number;
  readonly statistics: readonly Statistics[];
}

export const isOwnedFile = ({ key, object }: DataFile): boolean => key !== object;

/** Iceberg's manifest of a month's files. */
export interface Manifest {
  readonly key: string;
  readonly bytes: number;
  /** The commit that wrote it. `added` is what that commit added, and `oldest` is the commit of its oldest file. */
  readonly commit: number;
  readonly added: { readonly files: number; readonly rows: number };
  readonly oldest: number;
  /** The minimum and maximum of `ds`, then of `hour`. */
  readonly ranges: readonly (readonly number[])[];
}

export interface Month {
  /** While the table still has this chunk, the month is not read. */
  readonly chunk: Ref<StoredChunk>;
  /** The index in `layouts` of its partitions' merged columns. */
  readonly layout: number;
  /** The key of its list of `DataFile`s, unless it has none. */
  readonly listing?: string | undefined;
  readonly files: number;
  readonly rows: number;
  /** Whether any of its files is a link or a copy. */
  readonly hasOwnFiles: boolean;
  readonly manifest?: Manifest | undefined;
}

/** A field id that a table has used, with the name and the type that it last had. */
export interface AssignedId {
  readonly id: number;
  /** Absent for a top-level column. */
  readonly parentId?: number | undefined;
  readonly name: string;
  readonly type: Type;
}

/** The revision of the rules that select a partition's data file. */
export const STATE_REVISION = 2;

export interface PublishedState {
  /** The `STATE_REVISION` of its writer. Absent in release 0.1.0. */
  readonly revision?: number | undefined;
  /** The table's UUID. */
  readonly id: string;
  /** The lake's URL, because the formats store absolute paths. */
  readonly url: string;
  readonly commit: number;
  readonly time: number;
  readonly grain: Grain;
  /** Without `ds` and `hour`. */
  readonly fields: readonly Field[];
  readonly layouts: readonly (readonly Field[])[];
  readonly months: Readonly<Record<string, Month>>;
  /** The key of Iceberg's manifest list. */
  readonly manifestList?: string | undefined;
  /** The key of Iceberg's manifest of the files that this version deleted. */
  readonly deletionManifest?: string | undefined;
  /** Every field id that the table has used, in the order of first use, if its format matches columns by id. */
  readonly assignedIds?: readonly AssignedId[] | undefined;
  /** The reader features that Delta's protocol requires. */
  readonly features?: readonly string[] | undefined;
}

export interface Version {
  readonly number: number;
  /** The content of Iceberg's metadata file, or of Delta's commit file. */
  readonly text: string;
  readonly tableStateKey: string;
  readonly tableState: PublishedState;
}

export const getListingKeys = ({ months }: PublishedState): string[] =>
  Object.values(months).flatMap(({ listing }) => listing ?? []);

/** Returns the keys of all metadata files that a version references. */
export const listMetadataKeys = ({ tableStateKey, tableState }: Version): string[] => [
  tableStateKey,
  ...getListingKeys(tableState),
  ...Object.values(tableState.months).flatMap(({ manifest }) => manifest?.key ?? []),
  ...[tableState.manifestList, tableState.deletionManifest].flatMap((key) => key ?? []),
];
