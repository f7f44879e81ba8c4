import type { Table } from "../../graph/types.ts";
import type { RetainedData } from "../../lake/gc.ts";
import type { ObjectInfo, Store } from "../../storage/store.ts";

export interface GcContext {
  readonly store: Store;
  /** The tables that the project defines. */
  readonly tables: readonly Table[];
  /** Entries written after this time, in milliseconds since 1970, are retained. */
  readonly cutoff: number;
  readonly retained: RetainedData;
}

export interface CacheGarbage {
  /** The files to delete from the lake. */
  readonly files: readonly ObjectInfo[];
  /** Copies the useful entries of `files` to new files. It is called before they are deleted. */
  readonly compact?: () => Promise<unknown>;
}

export interface PurgeContext {
  readonly store: Store;
  readonly projectDirectory: string;
  /** The tables that cannot contain an erased record. */
  readonly unaffectedTables: readonly Table[];
}

interface CacheBase {
  /** `lake` for keys in the lake, and `local` for paths in the project's `.fde/`. */
  readonly root: "lake" | "local";
  /** A file, or a directory with a trailing slash, relative to `root`. */
  readonly path: string;
  /** Modifies nothing, so that it serves a dry run too. Absent where the cache limits its own size. */
  readonly findGarbage?: (context: GcContext) => Promise<CacheGarbage>;
}

interface RowDataCache extends CacheBase {
  readonly mayContainRowData: true;
  /** Deletes the entries that may contain an erased record, and returns the keys that it deleted from the lake. */
  readonly purge: (context: PurgeContext) => Promise<readonly string[]>;
}

interface MetadataCache extends CacheBase {
  readonly mayContainRowData: false;
}

/** Data that can be computed again, and how `gc` and `erase` remove it. */
export type ManagedCache = RowDataCache | MetadataCache;
