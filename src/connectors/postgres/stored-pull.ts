// What a PostgreSQL pull records in its ledger entry.
// The keys are frozen: they are part of lake format 1 (docs/lake-format.md). Never rename one.

/**
 * The position that a pull reached. Values are in the database's text format. Stored in the ledger under these keys.
 */
export interface PostgresCursor {
  readonly column: string;
  /** No row of the pull has a greater cursor value. It is null if that value was erased, as are `reached` and `floor`. */
  readonly high: string | null;
  /** The greatest value that was not in the future, or null if all were. Release 0.1.0 did not record it. */
  readonly reached?: string | null | undefined;
  /** The table's primary key, which is empty if it has none. Release 0.1.0 did not record it. */
  readonly primaryKey?: readonly string[] | undefined;
  /** No uncommitted row had a value below this. Undefined if no such bound is known. */
  readonly floor?: string | null | undefined;
  /** The transactions that were open then. `xmax` is the first transaction ID that had not ended. */
  readonly open: readonly string[];
  readonly xmax: number;
}

/** One column in the input of the hash that is stored as `stamp`. The order of its keys is frozen too. */
export interface HashedPullColumn {
  readonly sent: string;
  readonly read: string;
  readonly quickly: string | undefined;
  readonly stored: string;
}
