// A chunk as it is stored, in a pack or as a cached result.
// The keys are frozen: they are part of lake format 1 (docs/lake-format.md). Never rename one.

export interface StoredSchemaColumn {
  readonly name: string;
  readonly type: string;
}

export interface StoredVersion {
  readonly logic: string;
  readonly shape: string;
  readonly columns: readonly StoredSchemaColumn[];
  readonly key: readonly string[];
}

export interface StoredPartition {
  /** Index into the chunk's `versions`. */
  readonly version: number;
  readonly inputs: string;
  readonly rows: number;
  readonly bytes: number;
  readonly object?: string | undefined;
  readonly digests: readonly string[];
  readonly verdict?: string | undefined;
  readonly commit?: number | undefined;
  readonly assumed?: true | undefined;
  readonly lateData?: true | undefined;
}

export interface StoredFailure {
  readonly recipe: string;
  readonly message: string;
}

/** One month of a table. `partitions` and `failures` are keyed by period label. */
export interface StoredChunk {
  readonly versions: readonly StoredVersion[];
  readonly partitions: Readonly<Record<string, StoredPartition>>;
  readonly failures: Readonly<Record<string, StoredFailure>>;
}
