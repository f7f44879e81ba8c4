import type { FileOptions } from "../definition/source-inputs.ts";
import type { CdcFormat, SourceColumn } from "../graph/types.ts";
import type { PeriodTombstone } from "../lake/ledger.ts";

/** What to read from a set of files. */
export interface FileSpec {
  /** Each computed column comes after the columns that it depends on. */
  readonly columns: readonly SourceColumn[];
  readonly options: FileOptions;
  /** The glob that the files match. If set, their paths supply columns: see `path-columns.ts`. */
  readonly glob?: string | undefined;
  /** The project's time zone, which is also the engine's. */
  readonly timezone: string;
  /** The CDC format's settings, if the records are changes. The key is an input to stored hashes. */
  readonly stream?: CdcFormat | undefined;
  /** If set, a JSON record that is `null` is skipped. */
  readonly skipsNullRecords?: true | undefined;
  /** If set, only this row image of each change is read. */
  readonly image?: "before" | "after" | undefined;
}

export interface LocalFile {
  /** The path under which it was delivered, used for messages and for its extension. */
  readonly name: string;
  /** For a member of an archive, the archive's `name`. */
  readonly archiveName?: string | undefined;
  /** The local path of its bytes, which may have no extension. */
  readonly local: string;
  /** Identifies its bytes. */
  readonly hash: string;
  /** The periods that it still covers although their rows were erased. */
  readonly tombstones?: readonly PeriodTombstone[] | undefined;
}
