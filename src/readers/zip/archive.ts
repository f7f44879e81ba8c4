// Lists and reads the entries of a zip archive.

import { crc32 } from "node:zlib";
import type { Entry, ZipFile } from "yauzl";
import { getErrorMessage, hasErrorKind, isSyscallError } from "../../util/errors.ts";
import { MAX_ZIP_ENTRIES, rejectFile } from "../limits.ts";

export interface ZipEntry {
  readonly name: string;
  /** The decompressed size. Reading more than this is an error. */
  readonly size: number;
  readBytes(): AsyncGenerator<Uint8Array>;
}

function throwArchiveError(error: unknown): never {
  if (hasErrorKind(error, "data") || isSyscallError(error)) throw error;
  return rejectFile(`its zip data is truncated or corrupt (${getErrorMessage(error)}). Deliver the file again.`);
}

async function* readEntryBytes(zip: ZipFile, entry: Entry): AsyncGenerator<Uint8Array> {
  if (entry.isEncrypted()) rejectFile(`${entry.fileName} is encrypted. Deliver the archive without a password.`);
  if (!entry.canDecodeFileData())
    rejectFile(
      `${entry.fileName} has the zip compression method ${entry.compressionMethod}. Compress it with deflate.`,
    );
  try {
    let checksum = 0;
    for await (const chunk of await zip.openReadStreamPromise(entry)) {
      checksum = crc32(chunk, checksum);
      yield chunk;
    }
    if (checksum !== entry.crc32) throw new Error(`the checksum of ${entry.fileName} is wrong`);
  } catch (error) {
    throwArchiveError(error);
  }
}

async function listEntries(zip: ZipFile): Promise<ZipEntry[]> {
  if (zip.entryCount > MAX_ZIP_ENTRIES)
    rejectFile(`it has ${zip.entryCount} zip entries, more than the limit of ${MAX_ZIP_ENTRIES}. Unzip it.`);
  const entries: ZipEntry[] = [];
  for await (const entry of zip.eachEntry())
    entries.push({ name: entry.fileName, size: entry.uncompressedSize, readBytes: () => readEntryBytes(zip, entry) });
  return entries;
}

/** Calls `work` with the entries of the archive at `path`. They can be read until `work` settles. */
export async function withZipEntries<T>(path: string, work: (entries: ZipEntry[]) => T | Promise<T>): Promise<T> {
  const { openPromise } = await import("yauzl");
  const zip = await openPromise(path, { lazyEntries: true, autoClose: false }).catch(throwArchiveError);
  try {
    return await work(await listEntries(zip).catch(throwArchiveError));
  } finally {
    zip.close();
  }
}
