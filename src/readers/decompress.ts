// Decompresses a file's bytes and decodes them to text.
import { statSync } from "node:fs";
import { pipeline, Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { getBOMEncoding } from "@exodus/bytes/encoding-lite.js";
import { getErrorMessage, hasErrorKind, isSyscallError } from "../util/errors.ts";
import { type ReadAt, withFileReader } from "../util/file-read.ts";
import type { Compression } from "./layout.ts";
import { checkCompressionRatio, rejectFile } from "./limits.ts";
import { SIGNATURE_LENGTH } from "./signatures.ts";

export function detectCompression(magic: Buffer): Compression {
  const hex = magic.toString("hex", 0, 4);
  return hex.startsWith("1f8b") ? "gzip" : /^(28b52ffd|5.2a4d18)$/.test(hex) ? "zstd" : "none";
}

/** Reads a file in chunks. They start small, since most callers need only the start of the file. */
function* readRawChunks(path: string): Generator<Uint8Array> {
  for (let [offset, length] = [0, 1 << 13]; ; length = Math.min(length * 2, 1 << 18)) {
    const chunk = withFileReader(path, (readAt) => readAt(offset, length));
    yield chunk;
    if (chunk.length < length) return;
    offset += length;
  }
}

function decompressGzip(path: string): AsyncIterable<Uint8Array> {
  return pipeline(
    Readable.from(readRawChunks(path), { highWaterMark: 1 }),
    createGunzip({ chunkSize: 1 << 17 }),
    () => {},
  );
}

async function* decompressZstd(path: string): AsyncGenerator<Uint8Array> {
  const blocks: Uint8Array[] = [];
  const stream = new (await import("fzstd")).Decompress((block) => blocks.push(block));
  for (const chunk of readRawChunks(path)) {
    // A few bytes can decompress to megabytes, so push small slices.
    for (let offset = 0; offset < chunk.length; offset += 2048) {
      stream.push(chunk.subarray(offset, offset + 2048));
      yield* blocks.splice(0);
    }
  }
  stream.push(new Uint8Array(), true);
  yield* blocks;
}

const rejectCorruptData = (compression: Compression, cause: string): never =>
  rejectFile(`its ${compression} data is truncated or corrupt (${cause}). Deliver the file again.`);

export async function* readDecompressedBytes(path: string, compression: Compression): AsyncGenerator<Uint8Array> {
  if (compression === "none") return yield* readRawChunks(path);
  const chunks = compression === "zstd" ? decompressZstd(path) : decompressGzip(path);
  let [compressedSize, decompressedSize] = [statSync(path).size, 0];
  try {
    for await (const chunk of chunks) {
      decompressedSize += chunk.length;
      checkCompressionRatio(compressedSize, decompressedSize);
      yield chunk;
    }
  } catch (error) {
    if (hasErrorKind(error, "data") || isSyscallError(error)) throw error;
    rejectCorruptData(compression, getErrorMessage(error));
  }
}

/**
 * Returns an upper bound on the decompressed size, by walking the block headers. Rejects a truncated file, which DuckDB
 * would read as if it were complete.
 */
function computeZstdSizeBound(readAt: ReadAt, size: number): number {
  const rejectTruncated = () => rejectCorruptData("zstd", "it ends inside a frame");
  const readUint = (offset: number, length: number) =>
    offset + length > size ? rejectTruncated() : readAt(offset, length).readUIntLE(0, length);
  let [offset, blockCount] = [0, 0];
  while (offset < size) {
    if (readUint(offset, 4) >>> 4 === 0x184d2a5) {
      offset += 8 + readUint(offset + 4, 4);
      continue;
    }
    const flags = readUint(offset + 4, 1);
    const singleSegmentFlag = (flags >> 5) & 1;
    offset += 6 - singleSegmentFlag + ((1 << (flags & 3)) >> 1) + (flags >> 6 ? 1 << (flags >> 6) : singleSegmentFlag);
    for (let isLastBlock = false; !isLastBlock; blockCount++) {
      const header = readUint(offset, 3);
      isLastBlock = Boolean(header & 1);
      offset += 3 + (((header >> 1) & 3) === 1 ? 1 : header >> 3);
    }
    offset += flags & 4;
  }
  return offset === size ? blockCount * 2 ** 17 : rejectTruncated();
}

/**
 * Decompresses a file once to validate it, if it is gzip, whose checksum DuckDB ignores, or zstd with a ratio high
 * enough to be a decompression bomb.
 */
export async function validateCompression(path: string, compression: Compression): Promise<void> {
  const needsValidation =
    compression === "zstd"
      ? withFileReader(path, (readAt, size) => computeZstdSizeBound(readAt, size) > 100 * size)
      : compression === "gzip";
  if (needsValidation) for await (const _ of readDecompressedBytes(path, compression));
}

const TAIL_LENGTH = 1 << 15;

/** Returns the last bytes of the decompressed file. It validates the compression, as `validateCompression` does. */
export async function readTail(path: string, compression: Compression): Promise<Buffer> {
  if (compression === "none")
    return withFileReader(path, (readAt, size) => readAt(Math.max(0, size - TAIL_LENGTH), Math.min(size, TAIL_LENGTH)));
  if (compression === "zstd") withFileReader(path, computeZstdSizeBound);
  let tail = Buffer.alloc(0);
  for await (const chunk of readDecompressedBytes(path, compression))
    tail = Buffer.concat([tail, chunk.subarray(-TAIL_LENGTH)]).subarray(-TAIL_LENGTH);
  return tail;
}

export const countLineEnds = (text: string): number => text.match(/\r\n?|\n/g)?.length ?? 0;

/** Returns the first bytes of the decompressed file: enough for any signature, unless the file is shorter. */
export async function readMagic(path: string, compression: Compression): Promise<Buffer> {
  if (compression === "none") return withFileReader(path, (readAt) => readAt(0, SIGNATURE_LENGTH));
  let magic = Buffer.alloc(0);
  for await (const chunk of readDecompressedBytes(path, compression)) {
    magic = Buffer.concat([magic, chunk.subarray(0, SIGNATURE_LENGTH - magic.length)]);
    if (magic.length === SIGNATURE_LENGTH) break;
  }
  return magic;
}

/**
 * Returns the encoding of text that starts with `magic`. As in the WHATWG decode algorithm, a byte-order mark overrides
 * `declaredEncoding`. The library's whole algorithm is not used, because it neither streams nor rejects invalid bytes.
 */
export function resolveEncoding(magic: Uint8Array, declaredEncoding = "utf-8") {
  const bomEncoding = getBOMEncoding(magic);
  return { encoding: bomEncoding ?? new TextDecoder(declaredEncoding).encoding, hasBom: bomEncoding !== null };
}

/** Yields the text without a byte-order mark. Chunks start small, since a parser processes all of each chunk. */
export async function* decodeText(
  path: string,
  compression: Compression,
  declaredEncoding?: string,
): AsyncGenerator<string> {
  const { encoding, hasBom } = resolveEncoding(await readMagic(path, compression), declaredEncoding);
  const decoder = new TextDecoder(encoding, { fatal: true });
  let lineNumber = 1;
  const decodeChunk = (chunk?: Uint8Array): string => {
    try {
      return decoder.decode(chunk, { stream: chunk !== undefined });
    } catch {
      const [validPrefix = ""] = new TextDecoder(encoding).decode(chunk).split(/(?<=[^\uFFFD])\uFFFD/, 1);
      const hint = hasBom
        ? "Its byte-order mark declares that encoding. Save the file again."
        : 'Set `encoding`, such as "windows-1252" or "utf-16le", or save the file as UTF-8.';
      return rejectFile(`line ${lineNumber + countLineEnds(validPrefix)} is not ${decoder.encoding} text. ${hint}`);
    }
  };
  let length = 1 << 9;
  for await (const chunk of readDecompressedBytes(path, compression)) {
    for (let offset = 0; offset < chunk.length; offset += length, length = Math.min(length + (length >> 1), 1 << 16)) {
      const text = decodeChunk(chunk.subarray(offset, offset + length));
      for (let index = text.indexOf("\n"); index >= 0; index = text.indexOf("\n", index + 1)) lineNumber++;
      yield text;
    }
  }
  yield decodeChunk();
}
