// Verifies a stored file against the hash in its key before anything is computed from it.
import { statSync } from "node:fs";
import { withDiskErrorContext } from "../storage/local/fs-utils.ts";
import { type Store, withLocalPaths } from "../storage/store.ts";
import { mapConcurrently } from "../util/concurrency.ts";
import { FdeError, hasErrorKind } from "../util/errors.ts";
import { computeFileHash } from "../util/hash.ts";
import { parseKeyHash } from "./keys.ts";

/** A `data` error, so a batch is bisected and only the partitions that read `key` fail. */
export class ChecksumError extends FdeError {
  readonly key: string;

  constructor(store: Store, key: string) {
    super("data", `${store.url}/${key} is corrupt: it does not match its checksum. Run "fde verify --repair".`);
    this.key = key;
  }
}

interface Verification {
  /** The local file that was hashed. Absent for a key that a worker wrote. */
  fileId: string | undefined;
  readonly isValid: Promise<boolean>;
}

const HASH_CONCURRENCY = 8;

/** Survives renames and hard links, and changes when a key is restored or downloaded again after eviction. */
function getFileId(path: string): string {
  const { ino, birthtimeNs, size } = statSync(path, { bigint: true });
  return `${ino}:${birthtimeNs}:${size}`;
}

/** Verifies the files of one store, and hashes each at most once per session. */
export class ChecksumVerifier {
  readonly #store: Store;
  readonly #verifications = new Map<string, Verification>();

  constructor(store: Store) {
    this.#store = store;
  }

  /** Like `withLocalPaths`, but throws a `ChecksumError` instead of calling `work` if any of `keys` is corrupt. */
  withVerifiedFiles<T>(keys: Iterable<string>, work: (paths: ReadonlyMap<string, string>) => Promise<T>): Promise<T> {
    const store = this.#store;
    return withLocalPaths(store, keys, async (paths) => {
      await mapConcurrently([...paths], HASH_CONCURRENCY, async ([key, path]) => {
        const isValid = await withDiskErrorContext("read", `${store.url}/${key}`, () => this.#verifyFile(key, path));
        if (!isValid) throw new ChecksumError(store, key);
      });
      return work(paths);
    });
  }

  /** Returns the `ChecksumError` of each corrupt file among `keys`. A missing file is not reported. */
  async findCorruptFiles(keys: readonly string[]): Promise<Map<string, ChecksumError>> {
    const errors = new Map<string, ChecksumError>();
    await mapConcurrently(keys, HASH_CONCURRENCY, async (key) => {
      try {
        if (await this.#verifications.get(key)?.isValid) return;
        await this.withVerifiedFiles([key], async () => {});
      } catch (error) {
        if (error instanceof ChecksumError) errors.set(key, error);
        else if (!hasErrorKind(error, "system") || (await this.#store.stat(key))) throw error;
      }
    });
    return errors;
  }

  /** Records that this run hashed `key` while writing it. `path` is the local file, if this process has it. */
  markVerified(key: string, path?: string): void {
    if (!path && this.#verifications.has(key)) return;
    this.#verifications.set(key, { fileId: path && getFileId(path), isValid: Promise.resolve(true) });
  }

  /** Calls `store.adopt` for files whose keys hold the hash that this run has just computed. */
  putHashedFiles(files: readonly { path: string; key: string }[]): Promise<void> {
    return withDiskErrorContext("write", `${this.#store.url}/${files[0]?.key}`, () => {
      for (const { key, path } of files) this.markVerified(key, path);
      return this.#store.adopt(files);
    });
  }

  /** Hashes `path`, the local file of `key`, unless this run already has. A key without a hash is accepted. */
  async #verifyFile(key: string, path: string): Promise<boolean> {
    const expectedHash = parseKeyHash(key);
    if (!expectedHash) return true;
    const [previous, fileId] = [this.#verifications.get(key), getFileId(path)];
    if (previous?.fileId === fileId) return previous.isValid;
    const compareHash = async (): Promise<boolean> => {
      if ((await computeFileHash(path)) === expectedHash) return true;
      if (!this.#store.refreshCache) return false;
      // The corruption may be limited to this machine's cached copy.
      await this.#store.refreshCache(key);
      verification.fileId = getFileId(path);
      return (await computeFileHash(path)) === expectedHash;
    };
    const isValid = compareHash().catch((error: unknown) => {
      this.#verifications.delete(key);
      throw error;
    });
    const verification: Verification = { fileId, isValid };
    this.#verifications.set(key, verification);
    return isValid;
  }
}
