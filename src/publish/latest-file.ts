// Writes and verifies `<table>_latest/data.parquet`. Its bytes depend on DuckDB's version, so its footer has a checksum:
// the hash of the file with `hashLatestView` in the checksum's position. That covers both the bytes and their source.

import { rmSync, statSync } from "node:fs";
import { chmod, open, readFile } from "node:fs/promises";
import type { Services } from "../ingest/context.ts";
import { ChecksumError } from "../lake/checksum.ts";
import { KEY_PREFIXES, parseKeyHash } from "../lake/keys.ts";
import { buildViewSql, type View } from "../query/views.ts";
import { quoteLiteral } from "../sql/quote.ts";
import { hashStoredFile } from "../storage/fetch.ts";
import type { Store } from "../storage/store.ts";
import { createTempPath } from "../storage/temp-directory.ts";
import { assertDefined } from "../util/errors.ts";
import { withFileReader } from "../util/file-read.ts";
import { computeFileHash, createNonce } from "../util/hash.ts";
import { getLatestObject, hashLatestView } from "./latest.ts";
import type { PublishOptions } from "./locations.ts";

export type LatestFileContext = PublishOptions & Services<"engine">;

const CHECKSUM_NAME = "fde.checksum";
const CHECKSUM_LENGTH = 32;
/** In Thrift's compact protocol, a key is followed by its value's field header and length. */
const CHECKSUM_PREFIX = Buffer.from([...Buffer.from(CHECKSUM_NAME), 0x18, CHECKSUM_LENGTH]);
/** Only the writer's name and a few bytes for each column follow the checksum. */
const MAX_TAIL_LENGTH = 1 << 20;
const MAX_BUFFERED_BYTES = 32 << 20;

/** Returns the object of a table without partition columns. It is published unchanged. */
const getVerbatimObject = (view: View): string | undefined =>
  view.manifest.grain === "all" ? getLatestObject(view) : undefined;

/** Replaces the checksum in the file at `path`. Returns the previous one, or undefined if the file has none. */
async function replaceChecksum(path: string, checksum: string): Promise<string | undefined> {
  const { tail, tailOffset } = withFileReader(path, (readAt, size) => {
    const offset = Math.max(0, size - MAX_TAIL_LENGTH);
    return { tail: readAt(offset, size - offset), tailOffset: offset };
  });
  const prefixIndex = tail.lastIndexOf(CHECKSUM_PREFIX);
  if (prefixIndex < 0) return undefined;
  const index = prefixIndex + CHECKSUM_PREFIX.length;
  await chmod(path, 0o644);
  const file = await open(path, "r+");
  await file.write(checksum, tailOffset + index).finally(() => file.close());
  return tail.toString("latin1", index, index + CHECKSUM_LENGTH);
}

async function withTempPath<T>({ scratch }: Store, callback: (path: string) => Promise<T>): Promise<T> {
  const path = createTempPath(scratch);
  try {
    return await callback(path);
  } finally {
    rmSync(path, { force: true });
  }
}

/** Replaces `key` atomically with the file at `path`. A large file is not read into memory. */
async function uploadFile(store: Store, path: string, key: string): Promise<boolean> {
  if (statSync(path).size <= MAX_BUFFERED_BYTES) return store.put(key, await readFile(path)).then(() => true);
  const tempKey = `${KEY_PREFIXES.temp}${createNonce()}.parquet`;
  await store.adopt([{ path, key: tempKey }]);
  return store.copy(tempKey, key).finally(() => store.delete([tempKey]));
}

/** Writes the rows of `view` to `key`. Returns false if its object is missing. */
export async function writeLatestFile(
  store: Store,
  { engine, checksums, config }: LatestFileContext,
  view: View,
  key: string,
): Promise<boolean> {
  const [object, verbatimObject] = [getLatestObject(view), getVerbatimObject(view)];
  if (verbatimObject) return store.copy(verbatimObject, key);
  const compression = config.compression === "zstd" ? "zstd, COMPRESSION_LEVEL 1" : "snappy";
  try {
    return await withTempPath(store, async (path) => {
      await checksums.withVerifiedFiles(object ? [object] : [], (paths) =>
        engine.run(
          `COPY (${buildViewSql(view, (objectKey) => paths.get(objectKey))}) TO ${quoteLiteral(path)}
          (FORMAT parquet, COMPRESSION ${compression}, WRITE_BLOOM_FILTER false,
          KV_METADATA {${quoteLiteral(CHECKSUM_NAME)}: ${quoteLiteral(hashLatestView(view))}})`,
        ),
      );
      assertDefined(await replaceChecksum(path, await computeFileHash(path)), "checksum of a _latest file");
      return uploadFile(store, path, key);
    });
  } catch (error) {
    if (!(error instanceof ChecksumError)) throw error;
    // An older partition's rows must not stay, and failing would block the commit that repairs the object.
    await store.delete([key]);
    return true;
  }
}

/** Returns whether `key` has the rows of `view`, or undefined if it is absent. */
export async function isLatestFileCurrent(store: Store, view: View, key: string): Promise<boolean | undefined> {
  const verbatimObject = getVerbatimObject(view);
  if (verbatimObject) {
    const actualHash = await hashStoredFile(store, key);
    return actualHash === undefined ? undefined : actualHash === parseKeyHash(verbatimObject);
  }
  return withTempPath(store, async (path) => {
    if (!(await store.download(key, path))) return undefined;
    return (await replaceChecksum(path, hashLatestView(view))) === (await computeFileHash(path));
  });
}
