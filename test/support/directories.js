import { existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";

/** Creates a directory that is removed when this process exits. */
export function createTempDirectory(parent = tmpdir()) {
  const directory = mkdtempSync(join(parent, "fde-test-"));
  process.on("exit", () => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

/** Creates a temporary directory in memory where possible, for tests in which fsync would take most of the time. */
export const createMemoryDirectory = () => createTempDirectory(existsSync("/dev/shm") ? "/dev/shm" : tmpdir());

/** Writes a file, creating its parent directories. */
export function writeFile(path, content) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
}
