// A destination's sync state as it is stored under `_fde/sent/`.
// The keys are frozen: they are part of lake format 1 (docs/lake-format.md). Never rename one.

export interface StoredSyncState {
  readonly manner: string;
  readonly partitions: Readonly<Record<string, string | null>>;
  readonly instance?: string | undefined;
  readonly markers?: readonly number[];
}
