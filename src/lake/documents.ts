// Metadata is a tree of JSON documents. Those that one commit adds share one file, a pack, so a commit costs one write.
import { readFileSync } from "node:fs";
import { createNotFoundError, withDiskErrorContext } from "../storage/local/fs-utils.ts";
import { type Store, withLocalPaths } from "../storage/store.ts";
import { getOrCreate } from "../util/collections.ts";
import { createLazy } from "../util/concurrency.ts";
import { assertDefined, FdeError } from "../util/errors.ts";
import { computeHash, createNonce } from "../util/hash.ts";
import { getKeyBasename, getPackKey } from "./keys.ts";

/** `pack/hash`: the pack that holds a document of type `T`, and the document's hash. */
export type Ref<T> = string & { readonly document?: T };

export const getPackName = (ref: Ref<unknown>): string => ref.slice(0, ref.indexOf("/"));

/** Reads a key that never changes, through the store's local cache. */
export const readImmutable = (store: Store, key: string): Promise<Buffer> =>
  withLocalPaths(store, [key], (paths) =>
    withDiskErrorContext("read", key, async () => readFileSync(assertDefined(paths.get(key), "local path of a key"))),
  );

export const createCorruptionError = (store: Store, key: string, condition = "corrupt"): FdeError =>
  new FdeError("system", `${store.url}/${key} is ${condition}. Restore it from a backup.`);

/** Returns undefined if `bytes` is not valid JSON, or is `null`. */
export function parseJson<T>(bytes: Buffer): T | undefined {
  try {
    return JSON.parse(bytes.toString()) ?? undefined;
  } catch {
    return undefined;
  }
}

function indexLinesByHash(pack: Buffer): Map<string, Buffer> {
  const lines = new Map<string, Buffer>();
  for (
    let lineStart = 0, lineEnd = pack.indexOf("\n");
    lineEnd >= 0;
    lineStart = lineEnd + 1, lineEnd = pack.indexOf("\n", lineStart)
  ) {
    const spaceIndex = pack.indexOf(" ", lineStart);
    lines.set(pack.toString("latin1", lineStart, spaceIndex), pack.subarray(spaceIndex + 1, lineEnd));
  }
  return lines;
}

/** Returns the last document of the pack at `key`, or undefined if the pack is absent or that document is corrupt. */
export async function readLastDocument<T>(
  store: Store,
  key: string,
): Promise<{ ref: Ref<T>; document: T } | undefined> {
  const [hash, line] = [...indexLinesByHash((await store.get(key)) ?? Buffer.alloc(0))].at(-1) ?? [];
  if (!line || computeHash(line) !== hash) return undefined;
  return { ref: `${getKeyBasename(key).replace(/\.txt$/, "")}/${hash}`, document: JSON.parse(line.toString()) };
}

export type DocumentReader = <T>(ref: Ref<T>) => Promise<T>;

/** Returns a reader that loads each pack once. With `source` "store" it bypasses the local cache, for verification. */
export function createDocumentReader(store: Store, source: "cache" | "store" = "cache"): DocumentReader {
  const packs = new Map<string, Promise<Map<string, Buffer>>>();
  const readPack = async (key: string): Promise<Buffer> =>
    source === "cache"
      ? readImmutable(store, key)
      : ((await store.get(key)) ?? Promise.reject(createNotFoundError(`${store.url}/${key}`)));
  const getUncachedReader = createLazy(() => createDocumentReader(store, "store"));
  return async (ref) => {
    const key = getPackKey(getPackName(ref));
    const hash = ref.slice(ref.indexOf("/") + 1);
    const line = (await getOrCreate(packs, key, () => readPack(key).then(indexLinesByHash))).get(hash);
    if (line && computeHash(line) === hash) return JSON.parse(line.toString());
    // The corruption may be limited to this machine's cached copy.
    if (source === "cache") return getUncachedReader()(ref);
    throw createCorruptionError(store, key);
  };
}

export interface Pack {
  readonly add: <T>(document: T) => Ref<T>;
  readonly write: (store: Store) => Promise<void>;
}

export function createPack(): Pack {
  const name = createNonce();
  const lines = new Map<string, string>();
  return {
    add(document) {
      const json = JSON.stringify(document);
      const hash = computeHash(json);
      lines.set(hash, `${hash} ${json}\n`);
      return `${name}/${hash}`;
    },
    write: (store) => store.put(getPackKey(name), [...lines.values()].join("")),
  };
}
