import { rmSync } from "node:fs";
import { isAbsolute, join } from "node:path";
import { computeFileHash } from "../util/hash.ts";
import type { Store } from "./store.ts";
import { createTempPath } from "./temp-directory.ts";

/** Calls `callback` with a local file of the key's current bytes, bypassing caches. Returns undefined if it is absent. */
export async function withDownloadedFile<T>(
  store: Store,
  key: string,
  callback: (path: string) => Promise<T>,
): Promise<T | undefined> {
  if (isAbsolute(store.url)) return (await store.stat(key)) && callback(join(store.url, key));
  const path = createTempPath(store.scratch);
  try {
    return (await store.download(key, path)) ? await callback(path) : undefined;
  } finally {
    rmSync(path, { force: true });
  }
}

export const hashStoredFile = (store: Store, key: string): Promise<string | undefined> =>
  withDownloadedFile(store, key, computeFileHash);
