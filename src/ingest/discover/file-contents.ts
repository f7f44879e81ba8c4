// Reads the decompressed contents of deliveries, to compare files whose bytes differ.

import { fetchFile, findLandingFile, type SourceFileServices } from "../../connectors/files/list.ts";
import type { DeliveryEntry } from "../../lake/ledger.ts";
import { withLocalPaths } from "../../storage/store.ts";
import { hasErrorKind } from "../../util/errors.ts";
import { finishHash, startHash } from "../../util/hash.ts";
import type { Services } from "../context.ts";

export type ContentServices = SourceFileServices & Services<"store">;

export type FileVersion = Pick<DeliveryEntry, "path" | "hash" | "raw">;

type ContentReader<T> = (chunks: AsyncIterable<Uint8Array>) => Promise<T>;

export async function readLocalFile<T>(local: string, read: ContentReader<T>): Promise<T> {
  const { detectCompression, readDecompressedBytes, readMagic } = await import("../../readers/decompress.ts");
  return read(readDecompressedBytes(local, detectCompression(await readMagic(local, "none"))));
}

/** Calls `read` on the landing file, or else on the raw copy. Undefined if neither has the delivery's contents. */
export async function withDeliveredFile<T>(
  services: ContentServices,
  { path, hash, raw }: FileVersion,
  read: (local: string) => Promise<T>,
): Promise<T | undefined> {
  // The table that reads a corrupt file reports it.
  const tryRead = (local: string) =>
    read(local).catch((error) => (hasErrorKind(error, "data") ? undefined : Promise.reject(error)));
  const file = await findLandingFile(services, path);
  const fetched = file && (await fetchFile(services, file));
  try {
    if (fetched?.hash === hash) return await tryRead(fetched.local);
  } finally {
    fetched?.discard();
  }
  if (!raw || !(await services.store.stat(raw))) return undefined;
  return withLocalPaths(services.store, [raw], (paths) => tryRead(paths.get(raw) ?? ""));
}

export const readContents = <T>(services: ContentServices, delivery: FileVersion, read: ContentReader<T>) =>
  withDeliveredFile(services, delivery, (local) => readLocalFile(local, read));

/** Yields the first `byteCount` bytes of `chunks`. */
export async function* takeBytes(chunks: AsyncIterable<Uint8Array>, byteCount: number): AsyncGenerator<Uint8Array> {
  let remaining = byteCount;
  for await (const chunk of chunks) {
    yield chunk.subarray(0, Math.min(remaining, chunk.length));
    remaining -= chunk.length;
    if (remaining <= 0) return;
  }
}

/** Returns the hash of the first `byteCount` bytes of the delivery's decompressed contents. */
export const hashContents = (services: ContentServices, delivery: FileVersion, byteCount = Infinity) =>
  readContents(services, delivery, async (chunks) => {
    const hasher = startHash();
    for await (const chunk of takeBytes(chunks, byteCount)) hasher.update(chunk);
    return finishHash(hasher);
  });
