// Calls that only touch metadata are synchronous: for thousands of small files that takes half the CPU time.
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { FdeError, getErrorMessage, hasCode } from "../../util/errors.ts";

const READ_ONLY = 0o444;
const OWNER_WRITABLE = 0o644;
const fsync = promisify(fs.fsync);

async function syncPath(path: string, flags: "r" | "r+"): Promise<void> {
  const descriptor = fs.openSync(path, flags);
  try {
    await fsync(descriptor);
  } finally {
    fs.closeSync(descriptor);
  }
}

/** Flushes a writable file to disk. Windows cannot flush a read-only handle. */
export const syncFile = (path: string): Promise<void> => syncPath(path, "r+");

/** Flushes a file to disk, whatever its mode, and makes it read-only. */
export async function syncAsReadOnly(path: string): Promise<void> {
  fs.chmodSync(path, OWNER_WRITABLE);
  await syncFile(path);
  fs.chmodSync(path, READ_ONLY);
}

/** Flushes a directory's entries to disk. Windows has no such operation, and reports EPERM. */
export const syncDirectory = (path: string): Promise<void> =>
  syncPath(path, "r").catch((error) => (hasCode(error, "EPERM") ? undefined : Promise.reject(error)));

export function statIfExists(path: string): fs.BigIntStats | undefined {
  try {
    return fs.statSync(path, { bigint: true, throwIfNoEntry: false });
  } catch (error) {
    if (hasCode(error, "ENOTDIR")) return undefined;
    throw error;
  }
}

export function listDirectoryEntries(directory: string): fs.Dirent[] {
  try {
    return fs.readdirSync(directory, { withFileTypes: true });
  } catch (error) {
    if (hasCode(error, "ENOENT", "ENOTDIR")) return [];
    throw error;
  }
}

/** Removes `directory`, which is relative to `root`, and then each of its ancestors, until one is not empty. */
export function removeEmptyDirectories(root: string, directory: string): void {
  for (let current = directory; current !== "."; current = dirname(current)) {
    try {
      fs.rmdirSync(join(root, current));
    } catch (error) {
      if (!hasCode(error, "ENOENT")) return;
    }
  }
}

/** Creates a hard link. Returns false if `target` exists or the file system cannot link the file. */
export function tryHardLink(source: string, target: string): boolean {
  try {
    fs.linkSync(source, target);
    return true;
  } catch (error) {
    if (hasCode(error, "EEXIST", "EPERM", "ENOTSUP", "EXDEV", "EMLINK")) return false;
    throw error;
  }
}

export const createNotFoundError = (url: string): FdeError =>
  new FdeError("system", `Cannot read ${url}: it does not exist.`, { code: "OBJECT_NOT_FOUND" });

/** Runs `action`, and converts a local disk error to an `FdeError` that names `operation` and `url`. */
export async function withDiskErrorContext<T>(operation: string, url: string, action: () => Promise<T>): Promise<T> {
  try {
    return await action();
  } catch (cause) {
    if (cause instanceof FdeError) throw cause;
    const reason = hasCode(cause, "ENOSPC", "EDQUOT") ? "the disk is full" : getErrorMessage(cause);
    throw new FdeError("system", `Cannot ${operation} ${url}: ${reason}`, { cause });
  }
}
