import { closeSync, openSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import type { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { mapConcurrently } from "../../util/concurrency.ts";
import { hashJson } from "../../util/hash.ts";
import { createNotFoundError, withDiskErrorContext } from "../local/fs-utils.ts";
import { ObjectCache } from "../object-cache.ts";
import type { CreateResult, ObjectInfo, Store } from "../store.ts";
import { Bucket } from "./bucket.ts";
import { createObject } from "./create.ts";
import { deleteObjects } from "./delete.ts";
import { ignoreS3Errors } from "./errors.ts";
import { PROBE_VERSION, requireCreateIfAbsent } from "./probe.ts";
import { downloadObject, listObjects, statObject } from "./read.ts";
import { DEFAULT_TUNING, resolveAddress, type S3StoreOptions } from "./settings.ts";
import { deleteOldVersions } from "./versions.ts";
import { copyObject, putBytes, putFile } from "./write.ts";

const DEFAULT_CACHE_BYTES = 10 * 2 ** 30;
const UPLOAD_CONCURRENCY = 16;

/** `prefix` is empty or ends in `/`. */
export async function openS3Store(bucketName: string, prefix: string, options: S3StoreOptions): Promise<Store> {
  const bucket = new Bucket(bucketName, await resolveAddress(options.s3), { ...DEFAULT_TUNING, ...options.tuning });
  return new S3Store(bucket, prefix, options);
}

/** The keys below a prefix of a bucket as a `Store`. */
class S3Store implements Store {
  readonly url: string;
  readonly scratch: string;
  readonly #bucket: Bucket;
  readonly #prefix: string;
  readonly #cache: ObjectCache;
  readonly #cachesUploads: boolean;
  readonly #probeMarkerPath: string;
  readonly #sizes = new Map<string, number>();
  readonly #fetchFile = async (key: string, path: string): Promise<void> => {
    if (!(await this.download(key, path))) throw createNotFoundError(`${this.url}/${key}`);
  };
  #probe: Promise<void> | undefined;

  constructor(
    bucket: Bucket,
    prefix: string,
    { cacheDir, cacheBytes = DEFAULT_CACHE_BYTES, cachesUploads = true }: S3StoreOptions,
  ) {
    const cacheDirectory = resolve(cacheDir, "s3");
    this.url = `s3://${bucket.name}/${prefix}`.slice(0, -1);
    this.#bucket = bucket;
    this.#prefix = prefix;
    this.#cache = new ObjectCache(cacheDirectory, cacheBytes, `${bucket.server} ${this.url}`);
    this.#cachesUploads = cachesUploads;
    this.#probeMarkerPath = join(cacheDirectory, "probed", hashJson([bucket.server, bucket.name, PROBE_VERSION]));
    this.scratch = this.#cache.tempDirectory;
  }

  get(key: string): Promise<Buffer | undefined> {
    return downloadObject(this.#bucket, this.#prefix + key, buffer);
  }

  async stat(key: string): Promise<ObjectInfo | undefined> {
    const objectInfo = await statObject(this.#bucket, this.#prefix + key);
    return objectInfo && { ...objectInfo, key };
  }

  async list(keyPrefix: string, depth?: number): Promise<ObjectInfo[]> {
    const objects = await listObjects(this.#bucket, this.#prefix + keyPrefix, depth === 1 ? "/" : undefined);
    return objects.map((object) => ({ ...object, key: object.key.slice(this.#prefix.length) }));
  }

  download(key: string, path: string): Promise<boolean> {
    // For thousands of small objects, a write stream costs more than the download.
    const saveBody = async (body: Readable): Promise<true> => {
      const descriptor = openSync(path, "w");
      try {
        for await (const chunk of body) writeFileSync(descriptor, chunk);
        return true;
      } finally {
        closeSync(descriptor);
      }
    };
    return this.#runOperation(
      "copy",
      key,
      async () => (await downloadObject(this.#bucket, this.#prefix + key, saveBody)) ?? false,
    );
  }

  put(key: string, bytes: Uint8Array | string): Promise<void> {
    return putBytes(this.#bucket, this.#prefix + key, bytes);
  }

  create(key: string, bytes: Uint8Array | string): Promise<CreateResult> {
    return this.#runOperation("write", key, async () => {
      this.#probe ??= requireCreateIfAbsent(this.#bucket, this.#prefix, this.#probeMarkerPath).catch((error) => {
        this.#probe = undefined;
        throw error;
      });
      await this.#probe;
      return createObject(this.#bucket, this.#prefix + key, bytes);
    });
  }

  copy(from: string, to: string): Promise<boolean> {
    return this.#runOperation("write", to, async () => {
      // Most copies are of what was just uploaded, so the cache saves a request.
      const size = this.#sizes.get(from) ?? this.#cache.getSize(from) ?? (await this.stat(from))?.size;
      if (size === undefined) return false;
      const copyPromise = copyObject(this.#bucket, this.#prefix + from, this.#prefix + to, size);
      return (await copyPromise.then(() => true, ignoreS3Errors("NoSuchKey"))) ?? false;
    });
  }

  noteSize(key: string, size: number): void {
    this.#sizes.set(key, size);
  }

  delete(keys: readonly string[]): Promise<void> {
    return this.#runOperation("delete", keys[0] ?? "", () => {
      this.#cache.removeEntries(keys);
      const fullKeys = keys.map((key) => this.#prefix + key);
      return deleteObjects(this.#bucket, fullKeys);
    });
  }

  deleteOldVersions(isSelected: (key: string) => boolean): Promise<void> {
    return deleteOldVersions(this.#bucket, this.#prefix, (key) => isSelected(key.slice(this.#prefix.length)));
  }

  async adopt(files: readonly { path: string; key: string }[]): Promise<void> {
    await mapConcurrently(files, UPLOAD_CONCURRENCY, ({ path, key }) =>
      this.#runOperation("write", key, async () => {
        await putFile(this.#bucket, this.#prefix + key, path, statSync(path).size);
        if (this.#cachesUploads) await this.#cache.addFile(key, path);
        else rmSync(path);
      }),
    );
  }

  localize(keys: readonly string[]): Promise<string[]> {
    return this.#runOperation("read", keys[0] ?? "", () => this.#cache.pin(keys, this.#fetchFile));
  }

  refreshCache(key: string): Promise<void> {
    return this.#runOperation("read", key, () => this.#cache.refresh(key, this.#fetchFile));
  }

  release(keys: readonly string[]): void {
    this.#cache.release(keys);
  }

  async close(): Promise<void> {
    this.#bucket.close();
    this.#cache.close();
  }

  /** Adds context to local disk errors. Errors from the bucket already have it. */
  #runOperation<T>(operation: string, key: string, action: () => Promise<T>): Promise<T> {
    return withDiskErrorContext(operation, `${this.url}/${key}`, action);
  }
}
