import { rmSync, statSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { sumBy } from "../util/collections.ts";
import { listDirectoryEntries } from "./local/fs-utils.ts";

/** Sets the file's access time to now, since file systems do not update it reliably. Returns the file's size. */
export function touchFile(path: string): number {
  const { size, mtime } = statSync(path);
  utimesSync(path, (performance.timeOrigin + performance.now()) / 1000, mtime);
  return size;
}

/** Removes the least recently used files, except hard-linked ones. Returns false if more than `maxBytes` remain. */
export function evictFiles(directory: string, maxBytes: number): boolean {
  const files = listDirectoryEntries(directory).flatMap(({ name }) => {
    const stats = statSync(join(directory, name), { throwIfNoEntry: false });
    return stats ? [{ name, size: stats.size, accessedMs: stats.atimeMs, isPinned: stats.nlink > 1 }] : [];
  });
  let totalBytes = sumBy(files, ({ size }) => size);
  const candidates = files.filter(({ isPinned }) => !isPinned).sort((a, b) => a.accessedMs - b.accessedMs);
  for (const { name, size } of candidates) {
    if (totalBytes <= maxBytes) break;
    rmSync(join(directory, name), { force: true });
    totalBytes -= size;
  }
  return totalBytes <= maxBytes;
}
