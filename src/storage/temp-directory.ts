// Names, creates and removes temporary files and directories.

import { mkdirSync, mkdtempSync, readdirSync, readlinkSync, rmSync } from "node:fs";
import { hostname, tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { hasCode } from "../util/errors.ts";
import { computeHash, createNonce } from "../util/hash.ts";

/** Returns the PID namespace, since containers may share a host name without seeing each other's processes. */
function getPidNamespace(): string {
  try {
    return readlinkSync("/proc/self/ns/pid");
  } catch {
    return "";
  }
}

const HOST_ID = computeHash(hostname() + getPidNamespace()).slice(0, 8);

/** Returns a unique name that identifies the current process. */
export const createProcessScopedName = (): string => `${HOST_ID}-${process.pid}-${createNonce()}`;

export const isCurrentProcessName = (name: string): boolean => name.startsWith(`${HOST_ID}-${process.pid}-`);

/** Returns true if the process of a `createProcessScopedName` result has exited. Always false for another machine's. */
export function isOrphan(name: string): boolean {
  const [hostId, pid] = name.split("-");
  try {
    if (hostId === HOST_ID) process.kill(Number(pid), 0);
    return false;
  } catch (error) {
    return hasCode(error, "ESRCH");
  }
}

export const createTempDirectoryPath = (parent: string): string => join(parent, createProcessScopedName());

/** Returns an unused path in `tempDirectory`, creating the directory if needed: erasure removes those of all processes. */
export function createTempPath(tempDirectory: string): string {
  mkdirSync(tempDirectory, { recursive: true });
  return join(tempDirectory, createNonce());
}

/** Removes the siblings of `tempDirectory` whose processes have exited. It never throws. */
export const removeOrphanedSiblings = (tempDirectory: string): void =>
  removeOrphanedDirectories(dirname(tempDirectory));

/** Removes the temporary directories in `parent` whose processes have exited. It never throws. */
export function removeOrphanedDirectories(parent: string): void {
  try {
    for (const name of readdirSync(parent).filter(isOrphan))
      rmSync(join(parent, name), { recursive: true, force: true });
  } catch {
    // The directory does not exist yet, or its entries belong to another user.
  }
}

/** The temporary files in one directory. They are removed together. */
export class TempFiles {
  readonly directory: string;

  constructor(directory: string) {
    this.directory = directory;
  }

  /** Creates `directory`, a `createTempDirectoryPath` result, and removes its siblings whose processes have exited. */
  static createAt(directory: string): TempFiles {
    removeOrphanedSiblings(directory);
    mkdirSync(directory, { recursive: true });
    return new TempFiles(directory);
  }

  /** Creates a directory whose name starts with `prefix` in the operating system's temporary directory. */
  static createInSystemDirectory(prefix: string): TempFiles {
    return new TempFiles(mkdtempSync(join(tmpdir(), prefix)));
  }

  /** Returns an unused path in the directory. */
  allocatePath(): string {
    return createTempPath(this.directory);
  }

  removeAll(): void {
    rmSync(this.directory, { recursive: true, force: true });
  }
}
