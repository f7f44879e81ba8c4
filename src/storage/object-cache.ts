import * as fs from "node:fs";
import { basename, dirname, join } from "node:path";
import { getOrCreate } from "../util/collections.ts";
import { mapConcurrently } from "../util/concurrency.ts";
import { assertDefined, hasCode } from "../util/errors.ts";
import { computeHash, createNonce, hashJson } from "../util/hash.ts";
import { evictFiles, touchFile } from "./eviction.ts";
import { syncAsReadOnly, tryHardLink } from "./local/fs-utils.ts";
import { createTempDirectoryPath, removeOrphanedSiblings } from "./temp-directory.ts";

const FETCH_CONCURRENCY = 32;
/** Eviction frees this fraction of `maxBytes`, so the directory is rescanned only after that many bytes are added. */
const HEADROOM_FRACTION = 0.1;

/** Writes a key's bytes to a path. */
type FetchObject = (key: string, path: string) => Promise<void>;

interface Pin {
  readonly path: string;
  referenceCount: number;
  ready?: Promise<void> | undefined;
}

function linkOrCopyFile(source: string, target: string): void {
  if (!tryHardLink(source, target)) fs.copyFileSync(source, target, fs.constants.COPYFILE_EXCL);
}

/**
 * Caches immutable keys in a directory that processes share without locks. Each reader gets a hard link in its own
 * temporary directory, so eviction cannot remove a file in use, and the link count tells other processes it is pinned.
 */
export class ObjectCache {
  readonly tempDirectory: string;
  readonly #entryDirectory: string;
  readonly #maxBytes: number;
  readonly #namespace: string;
  readonly #pins = new Map<string, Pin>();
  /** Bytes that may be added before the directory is rescanned. */
  #bytesUntilScan = 0;
  /** True if pinned files prevented the last eviction from freeing enough space. */
  #isOverLimit = false;

  /** Each `namespace` has separate keys, but `maxBytes` applies to the whole directory. */
  constructor(directory: string, maxBytes: number, namespace: string) {
    this.tempDirectory = createTempDirectoryPath(join(directory, "tmp"));
    this.#entryDirectory = join(directory, "objects");
    this.#maxBytes = maxBytes;
    this.#namespace = namespace;
  }

  /** Returns paths that stay readable until `release`. On failure, no key stays pinned by this call. */
  async pin(keys: readonly string[], fetchObject: FetchObject): Promise<string[]> {
    for (const key of keys) {
      getOrCreate(this.#pins, key, () => ({ path: this.#getPinPath(key), referenceCount: 0 })).referenceCount++;
    }
    try {
      return await mapConcurrently(keys, FETCH_CONCURRENCY, async (key) => {
        const pin = assertDefined(this.#pins.get(key), "cache pin");
        pin.ready ??= this.#createPinnedFile(key, pin.path, fetchObject).catch((error) => {
          pin.ready = undefined;
          throw error;
        });
        await pin.ready;
        return pin.path;
      });
    } catch (error) {
      this.release(keys);
      throw error;
    }
  }

  /** Fetches a pinned key again, and atomically replaces both its cache entry and its pinned file. */
  async refresh(key: string, fetchObject: FetchObject): Promise<void> {
    const replacement = join(this.tempDirectory, createNonce());
    await this.#downloadEntry(key, replacement, fetchObject);
    fs.renameSync(replacement, assertDefined(this.#pins.get(key), "cache pin").path);
  }

  release(keys: readonly string[]): void {
    let freedBytes = 0;
    for (const key of keys) {
      const pin = this.#pins.get(key);
      if (!pin || --pin.referenceCount > 0) continue;
      this.#pins.delete(key);
      if (this.#isOverLimit) freedBytes += this.getSize(key) ?? 0;
      fs.rmSync(pin.path, { force: true });
    }
    if (this.#isOverLimit) this.#recordAddedBytes(this.#pins.size > 0 ? freedBytes : Infinity);
  }

  /**
   * Moves the file at `path` into the cache, and also links it at `pinPath` if given. It is synced first, so that a
   * power failure cannot leave an incomplete entry.
   */
  async addFile(key: string, path: string, pinPath?: string): Promise<void> {
    await syncAsReadOnly(path);
    const size = touchFile(path);
    if (pinPath) linkOrCopyFile(path, pinPath);
    fs.mkdirSync(this.#entryDirectory, { recursive: true });
    fs.renameSync(path, this.#getEntryPath(key));
    this.#recordAddedBytes(size);
  }

  getSize(key: string): number | undefined {
    return fs.statSync(this.#getEntryPath(key), { throwIfNoEntry: false })?.size;
  }

  removeEntries(keys: readonly string[]): void {
    for (const key of keys) fs.rmSync(this.#getEntryPath(key), { force: true });
  }

  close(): void {
    fs.rmSync(this.tempDirectory, { recursive: true, force: true });
    if (this.#isOverLimit) this.#recordAddedBytes(Infinity);
  }

  #getEntryPath(key: string): string {
    return join(this.#entryDirectory, hashJson([this.#namespace, key]));
  }

  /** Hashes the key's directory part, since S3 allows segments such as `..`. */
  #getPinPath(key: string): string {
    return join(this.tempDirectory, computeHash(dirname(key)), basename(key));
  }

  async #createPinnedFile(key: string, path: string, fetchObject: FetchObject): Promise<void> {
    fs.mkdirSync(dirname(path), { recursive: true });
    try {
      linkOrCopyFile(this.#getEntryPath(key), path);
      touchFile(path);
      return;
    } catch (error) {
      if (!hasCode(error, "ENOENT")) throw error;
    }
    await this.#downloadEntry(key, path, fetchObject);
  }

  async #downloadEntry(key: string, path: string, fetchObject: FetchObject): Promise<void> {
    const tempPath = join(this.tempDirectory, createNonce());
    try {
      await fetchObject(key, tempPath);
      await this.addFile(key, tempPath, path);
    } finally {
      fs.rmSync(tempPath, { force: true });
    }
  }

  #recordAddedBytes(byteCount: number): void {
    this.#bytesUntilScan -= byteCount;
    if (this.#bytesUntilScan >= 0) return;
    removeOrphanedSiblings(this.tempDirectory);
    this.#isOverLimit = !evictFiles(this.#entryDirectory, this.#maxBytes * (1 - HEADROOM_FRACTION));
    this.#bytesUntilScan = this.#maxBytes * HEADROOM_FRACTION;
  }
}
