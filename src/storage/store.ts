import { deduplicate } from "../util/collections.ts";

export interface ObjectInfo {
  readonly key: string;
  readonly size: number;
  /** Milliseconds since 1970. */
  readonly modified: number;
  /** A change token, which differs whenever the bytes may differ. */
  readonly stamp: string;
}

/** `unknown` means that the write may or may not have happened; read the key to find out. */
export type CreateResult = "created" | "exists" | "unknown";

/**
 * An object store. Keys are relative and separated by `/`. Every write is atomic: a reader sees the old bytes or the
 * new, never a partial write. Failures are thrown as `FdeError`s whose `fault` is `system`.
 */
export interface Store {
  /** An absolute directory or a URL such as `s3://bucket/prefix`, with no trailing slash. */
  readonly url: string;
  get(key: string): Promise<Buffer | undefined>;
  stat(key: string): Promise<ObjectInfo | undefined>;
  /** Lists the objects under `keyPrefix` (empty, or ending in `/`), unordered. It may omit those below `depth` levels. */
  list(keyPrefix: string, depth?: number): Promise<ObjectInfo[]>;
  /** Copies a key, which may change at any time, to the local file `path`. Returns false if the key is absent. */
  download(key: string, path: string): Promise<boolean>;
  /** Writes a key durably, unless it is `disposable`: a power failure may then leave it absent, empty or unchanged. */
  put(key: string, bytes: Uint8Array | string, durability?: "disposable"): Promise<void>;
  /** Writes only if the key is absent, and is durable once it resolves as `created`. */
  create(key: string, bytes: Uint8Array | string): Promise<CreateResult>;
  /** Copies the immutable key `from` to `to`. Returns false if `from` is absent. */
  copy(from: string, to: string): Promise<boolean>;
  /** Records the size of an immutable key that another process wrote, which saves `copy` a request. */
  noteSize?(key: string, size: number): void;
  /** Deleting an absent key succeeds. */
  delete(keys: readonly string[]): Promise<void>;
  /** Deletes what the store retains of the selected keys' overwritten and deleted bytes. Absent if it retains nothing. */
  deleteOldVersions?(isSelected: (key: string) => boolean): Promise<void>;
  /** A local temporary directory in which to write files for `adopt`. */
  readonly scratch: string;
  /** Moves files from `scratch` to keys that are never written again. They are durable once it resolves. */
  adopt(files: readonly { readonly path: string; readonly key: string }[]): Promise<void>;
  /** Returns local paths from which to read immutable keys. They stay readable until `release`. */
  localize(keys: readonly string[]): Promise<string[]>;
  /** Downloads a localized key again, and replaces its local file and cached copy. Absent if nothing is cached. */
  refreshCache?(key: string): Promise<void>;
  /** Releases the paths that `localize` returned for `keys`. */
  release(keys: readonly string[]): void;
  close(): Promise<void>;
}

/** Makes immutable keys readable as local files while `callback` runs. */
export async function withLocalPaths<T>(
  store: Store,
  keys: Iterable<string>,
  callback: (paths: ReadonlyMap<string, string>) => Promise<T>,
): Promise<T> {
  const distinctKeys = deduplicate(keys);
  const paths = await store.localize(distinctKeys);
  try {
    return await callback(new Map(distinctKeys.map((key, index) => [key, paths[index] as string])));
  } finally {
    store.release(distinctKeys);
  }
}
