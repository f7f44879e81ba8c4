import * as fs from "node:fs";
import { copyFile, readFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { deduplicate } from "../../util/collections.ts";
import { createLazy, mapConcurrently } from "../../util/concurrency.ts";
import { hasCode } from "../../util/errors.ts";
import type { CreateResult, ObjectInfo, Store } from "../store.ts";
import { createTempDirectoryPath, createTempPath, removeOrphanedSiblings } from "../temp-directory.ts";
import {
  createNotFoundError,
  listDirectoryEntries,
  removeEmptyDirectories,
  statIfExists,
  syncAsReadOnly,
  syncDirectory,
  syncFile,
  tryHardLink,
  withDiskErrorContext,
} from "./fs-utils.ts";

const SYNC_CONCURRENCY = 16;

const toObjectInfo = (key: string, stats: fs.BigIntStats): ObjectInfo => ({
  key,
  size: Number(stats.size),
  modified: Number(stats.mtimeMs),
  stamp: `${stats.size}:${stats.mtimeNs}:${stats.ctimeNs}:${stats.ino}`,
});

/** A `Store` in a local directory, which the first write creates. */
export class LocalStore implements Store {
  readonly url: string;
  readonly scratch: string;
  readonly #removeOrphansOnce = createLazy(() => removeOrphanedSiblings(this.scratch));
  /** Syncs the root, which is created with `scratch` and so missed by `#createEntries`. Its parent may be unreadable. */
  readonly #syncRootOnce = createLazy(() => Promise.allSettled([this.url, dirname(this.url)].map(syncDirectory)));

  constructor(root: string) {
    this.url = root;
    this.scratch = createTempDirectoryPath(join(root, "_fde", "tmp"));
  }

  get(key: string): Promise<Buffer | undefined> {
    return this.#runOperation("read", key, () =>
      readFile(this.#getPath(key)).catch((error) =>
        hasCode(error, "ENOENT", "ENOTDIR", "EISDIR") ? undefined : Promise.reject(error),
      ),
    );
  }

  stat(key: string): Promise<ObjectInfo | undefined> {
    return this.#runOperation("read", key, async () => {
      const stats = statIfExists(this.#getPath(key));
      return stats?.isFile() ? toObjectInfo(key, stats) : undefined;
    });
  }

  list(keyPrefix: string, depth = Infinity): Promise<ObjectInfo[]> {
    const objects: ObjectInfo[] = [];
    const walkDirectory = (prefix: string, ancestorInodes: readonly bigint[]): void => {
      for (const { name } of listDirectoryEntries(this.#getPath(prefix))) {
        const stats = statIfExists(this.#getPath(prefix + name));
        if (stats?.isFile()) objects.push(toObjectInfo(prefix + name, stats));
        // A symbolic link may point to an ancestor directory.
        const isUnvisited = stats?.isDirectory() && !ancestorInodes.includes(stats.ino);
        if (stats && isUnvisited && ancestorInodes.length + 1 < depth)
          walkDirectory(`${prefix}${name}/`, [...ancestorInodes, stats.ino]);
      }
    };
    return this.#runOperation("list", keyPrefix, async () => {
      walkDirectory(keyPrefix, []);
      return objects;
    });
  }

  download(key: string, path: string): Promise<boolean> {
    return this.#runOperation("copy", key, () =>
      copyFile(this.#getPath(key), path, fs.constants.COPYFILE_FICLONE).then(
        () => true,
        (error) => (statIfExists(this.#getPath(key)) ? Promise.reject(error) : false),
      ),
    );
  }

  put(key: string, bytes: Uint8Array | string, durability?: "disposable"): Promise<void> {
    return this.#runOperation("write", key, async () => {
      const isDurable = durability !== "disposable";
      const tempPath = await this.#writeTempFile(bytes, isDurable);
      await this.#createEntries([key], () => fs.renameSync(tempPath, this.#getPath(key)), isDurable);
    });
  }

  create(key: string, bytes: Uint8Array | string): Promise<CreateResult> {
    return this.#runOperation("write", key, async () => {
      const tempPath = await this.#writeTempFile(bytes);
      try {
        await this.#createEntries([key], () => fs.linkSync(tempPath, this.#getPath(key)));
        return "created";
      } catch (error) {
        if (hasCode(error, "EEXIST")) return "exists";
        throw error;
      } finally {
        fs.rmSync(tempPath);
      }
    });
  }

  copy(from: string, to: string): Promise<boolean> {
    return this.#runOperation("write", to, async () => {
      const [source, target] = [this.#getPath(from), this.#getPath(to)];
      for (let attempt = 1; statIfExists(source); attempt++) {
        try {
          await this.#linkOrCopyFile(source, target);
          return true;
        } catch (error) {
          // Another process may have removed the source, or the target's directory while it was empty.
          if (!hasCode(error, "ENOENT") || attempt === 10) throw error;
        }
      }
      return false;
    });
  }

  delete(keys: readonly string[]): Promise<void> {
    return this.#runOperation("delete", keys[0] ?? "", async () => {
      for (const key of keys) fs.rmSync(this.#getPath(key), { force: true });
      // Other tools read an empty directory as a partition. None reads `_fde`, where writers need directories to persist.
      for (const key of keys) if (!key.startsWith("_fde/")) removeEmptyDirectories(this.url, dirname(key));
    });
  }

  adopt(files: readonly { path: string; key: string }[]): Promise<void> {
    return this.#runOperation("write", files[0]?.key ?? "", async () => {
      await mapConcurrently(files, SYNC_CONCURRENCY, ({ path }) => syncAsReadOnly(path));
      await this.#createEntries(
        files.map(({ key }) => key),
        () => {
          for (const { path, key } of files) fs.renameSync(path, this.#getPath(key));
        },
      );
    });
  }

  localize(keys: readonly string[]): Promise<string[]> {
    return this.#runOperation("read", keys[0] ?? "", async () => {
      const paths = keys.map((key) => this.#getPath(key));
      for (const path of paths) if (!statIfExists(path)) throw createNotFoundError(path);
      return paths;
    });
  }

  release(): void {}

  async close(): Promise<void> {
    if (statIfExists(this.scratch)) fs.rmSync(this.scratch, { recursive: true, force: true });
  }

  #getPath(key: string): string {
    return `${this.url}/${key}`;
  }

  async #linkOrCopyFile(source: string, target: string): Promise<void> {
    // A newly created directory contains no target to replace, and creating a link is atomic.
    if (fs.mkdirSync(dirname(target), { recursive: true }) && tryHardLink(source, target)) return;
    const tempPath = createTempPath(this.scratch);
    if (!tryHardLink(source, tempPath)) {
      fs.copyFileSync(source, tempPath);
      await syncAsReadOnly(tempPath);
    }
    fs.renameSync(tempPath, target);
    // Renaming onto another link to the same file leaves both names.
    fs.rmSync(tempPath, { force: true });
  }

  async #writeTempFile(bytes: Uint8Array | string, isDurable = true): Promise<string> {
    const path = createTempPath(this.scratch);
    fs.writeFileSync(path, bytes);
    if (isDurable) await syncFile(path);
    return path;
  }

  /** Runs `createFiles` durably: a new entry requires a sync of its directory, and a new directory one of its parent. */
  async #createEntries(keys: readonly string[], createFiles: () => void, isDurable = true): Promise<void> {
    const changedDirectories = deduplicate(keys.map((key) => dirname(this.#getPath(key)))).flatMap((directory) => {
      const firstCreated = fs.mkdirSync(directory, { recursive: true });
      const directories = [directory];
      for (let current = directory; firstCreated && current.length >= firstCreated.length; current = dirname(current))
        directories.push(dirname(current));
      return directories;
    });
    createFiles();
    if (isDurable) await mapConcurrently(deduplicate(changedDirectories), SYNC_CONCURRENCY, syncDirectory);
    await this.#syncRootOnce();
  }

  #runOperation<T>(
    operation: "read" | "copy" | "list" | "write" | "delete",
    key: string,
    action: () => Promise<T>,
  ): Promise<T> {
    if (operation === "write") this.#removeOrphansOnce();
    return withDiskErrorContext(operation, this.#getPath(key), action);
  }
}
