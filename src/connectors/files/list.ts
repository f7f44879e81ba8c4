// Finds and reads landing files, which may change at any time.

import { rmSync } from "node:fs";
import { isAbsolute, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { ObjectInfo, Store } from "../../storage/store.ts";
import type { TempFiles } from "../../storage/temp-directory.ts";
import { getOrCreate } from "../../util/collections.ts";
import { hasCode } from "../../util/errors.ts";
import { computeFileHash } from "../../util/hash.ts";
import { parsePathPattern } from "./path-pattern.ts";

interface LandingStores {
  /** Opens the store whose root is the directory `base`. */
  readonly openLandingStore: (base: string) => Promise<Store>;
}

export interface SourceFileServices extends LandingStores {
  readonly tempFiles: TempFiles;
  /** The hashes that this session has computed, by stamp and URL. */
  readonly sourceFileHashes: Map<string, Promise<string>>;
}

export interface LandingFile {
  readonly path: string;
  readonly store: Store;
  readonly stored: ObjectInfo;
}

export interface LandingListing {
  readonly files: readonly LandingFile[];
  /** The modification time of each `_SUCCESS` marker, by directory. */
  readonly markerTimes: ReadonlyMap<string, number>;
}

const SUCCESS_MARKER = "_SUCCESS";

export async function listLanding(
  { openLandingStore }: LandingStores,
  lake: Store,
  glob: string,
): Promise<LandingListing> {
  const { base, fileName, depth, match } = parsePathPattern(glob);
  const store = await openLandingStore(base);
  const objects = fileName === undefined ? await store.list("", depth) : [await store.stat(fileName)];
  const isInLake = (key: string): boolean => `${store.url}/${key}`.startsWith(`${lake.url}/`);
  const files = objects.flatMap((stored) =>
    stored && match(base + stored.key) && !isInLake(stored.key) ? [{ path: base + stored.key, store, stored }] : [],
  );
  const markers = objects.flatMap((stored) =>
    stored && `/${stored.key}`.endsWith(`/${SUCCESS_MARKER}`)
      ? [[base + stored.key.slice(0, -SUCCESS_MARKER.length), stored.modified] as const]
      : [],
  );
  return { files, markerTimes: new Map(markers) };
}

export const listLandingFiles = async (
  stores: LandingStores,
  lake: Store,
  glob: string,
): Promise<readonly LandingFile[]> => (await listLanding(stores, lake, glob)).files;

export async function findLandingFile(
  { openLandingStore }: LandingStores,
  path: string,
): Promise<LandingFile | undefined> {
  const base = path.slice(0, path.lastIndexOf("/") + 1);
  const store = await openLandingStore(base);
  const stored = await store.stat(path.slice(base.length));
  return stored && { path, store, stored };
}

export const isUnchanged = async ({ store, stored }: LandingFile): Promise<boolean> =>
  (await store.stat(stored.key))?.stamp === stored.stamp;

export interface DownloadedFile {
  readonly local: string;
  readonly hash: string;
  /** Deletes `local` if it is a temporary copy. */
  readonly discard: () => void;
}

/** Longer than the resolution of file modification times, within which a second write would leave the same stamp. */
const MTIME_RESOLUTION_MS = 20;

/**
 * Returns a local path and the hash of `file`, or undefined if it is changing or was deleted. A local file is read in
 * place unless `options.needsCopy` is set. An uncopied file is hashed once per run: bit rot does not change its stamp.
 */
export async function fetchFile(
  { tempFiles, sourceFileHashes: hashes }: Pick<SourceFileServices, "tempFiles" | "sourceFileHashes">,
  file: LandingFile,
  options: { readonly needsCopy?: boolean } = {},
): Promise<DownloadedFile | undefined> {
  const { store, stored } = file;
  if (Math.abs(Date.now() - stored.modified) < MTIME_RESOLUTION_MS) await sleep(MTIME_RESOLUTION_MS);
  const isReadDirectly = !options.needsCopy && isAbsolute(store.url);
  const local = isReadDirectly ? join(store.url, stored.key) : tempFiles.allocatePath();
  const discard = (): void => (isReadDirectly ? undefined : rmSync(local, { force: true }));
  if (!isReadDirectly && !(await store.download(stored.key, local))) return undefined;
  const cacheKey = `${stored.stamp} ${store.url}/${stored.key}`;
  const hashFile = () =>
    computeFileHash(local).catch((error) => (hasCode(error, "ENOENT") ? "" : Promise.reject(error)));
  const hash = await (options.needsCopy ? hashFile() : getOrCreate(hashes, cacheKey, hashFile));
  if (hash && (await isUnchanged(file))) return { local, hash, discard };
  hashes.delete(cacheKey);
  discard();
  return undefined;
}
