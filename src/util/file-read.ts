import { closeSync, fstatSync, openSync, readSync } from "node:fs";

export type ReadAt = (position: number, length: number) => Buffer;

/** Calls `callback` with a synchronous reader of `path`, for reads that are faster than a thread-pool round trip. */
export function withFileReader<T>(path: string, callback: (readAt: ReadAt, size: number) => T): T {
  const descriptor = openSync(path, "r");
  try {
    return callback((position, length) => {
      const buffer = Buffer.allocUnsafe(length);
      return buffer.subarray(0, readSync(descriptor, buffer, 0, length, Math.max(0, position)));
    }, fstatSync(descriptor).size);
  } finally {
    closeSync(descriptor);
  }
}
