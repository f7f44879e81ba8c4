// Reads the header and the blocks of an Avro object container file.

import { statSync } from "node:fs";
import { crc32, inflateRawSync } from "node:zlib";
import { getErrorMessage, hasCode, hasErrorKind } from "../../util/errors.ts";
import { withFileReader } from "../../util/file-read.ts";
import { checkCompressionRatio, MAX_AVRO_BLOCK_SIZE, MAX_RECORD_SIZE, rejectFile } from "../limits.ts";
import { Cursor, rejectCorruptAvro } from "./cursor.ts";

export interface AvroHeader {
  readonly metadata: ReadonlyMap<string, Buffer>;
  /** The marker that follows the header and each block. */
  readonly sync: Buffer;
  readonly byteLength: number;
}

export interface AvroBlock {
  readonly recordCount: number;
  /** The decompressed records. */
  readonly data: Buffer;
}

export const AVRO_MAGIC = Buffer.from("Obj\u0001");
const SYNC_LENGTH = 16;
/** The maximum length of a block's record count and size. */
const BLOCK_PREFIX_LENGTH = 20;

const readRange = (path: string, offset: number, length: number): Buffer =>
  withFileReader(path, (readAt, size) => readAt(offset, Math.max(0, Math.min(length, size - offset))));

function parseHeader(bytes: Buffer): AvroHeader {
  const cursor = new Cursor(bytes);
  const metadata = new Map<string, Buffer>();
  cursor.readFixed(AVRO_MAGIC.length);
  cursor.readItems(() => metadata.set(cursor.readBytes().toString(), cursor.readBytes()));
  return { metadata, sync: cursor.readFixed(SYNC_LENGTH), byteLength: cursor.offset };
}

export function readAvroHeader(path: string): AvroHeader {
  // The header does not state its length, and few are longer than the first read.
  try {
    return parseHeader(readRange(path, 0, 1 << 16));
  } catch {
    return parseHeader(readRange(path, 0, MAX_RECORD_SIZE));
  }
}

const rejectLargeBlock = (): never =>
  rejectFile(`an Avro block is larger than the limit of ${MAX_AVRO_BLOCK_SIZE >> 20} MB. Write smaller blocks.`);

/** A snappy block starts with its decompressed length as a varint, and ends with the CRC-32 of that data. */
async function decompressSnappy(block: Buffer): Promise<Buffer> {
  const lengthBytes = block.subarray(0, block.findIndex((byte) => byte < 0x80) + 1);
  const length = lengthBytes.reduceRight((total, byte) => total * 0x80 + (byte & 0x7f), 0);
  const data = length > MAX_AVRO_BLOCK_SIZE ? rejectLargeBlock() : Buffer.alloc(length);
  (await import("hyparquet")).snappyUncompress(block.subarray(0, -4), data);
  return crc32(data) === block.readUInt32BE(block.length - 4) ? data : rejectCorruptAvro("a checksum is wrong");
}

async function decompressZstandard(block: Buffer): Promise<Buffer> {
  const chunks: Uint8Array[] = [];
  let length = 0;
  const stream = new (await import("fzstd")).Decompress((chunk) => {
    length += chunk.length;
    chunks.push(length > MAX_AVRO_BLOCK_SIZE ? rejectLargeBlock() : chunk);
  });
  stream.push(block, true);
  return Buffer.concat(chunks);
}

const CODECS = new Map<string, (block: Buffer) => Buffer | Promise<Buffer>>([
  ["null", (block) => block],
  ["deflate", (block) => inflateRawSync(block, { maxOutputLength: MAX_AVRO_BLOCK_SIZE })],
  ["snappy", decompressSnappy],
  ["zstandard", decompressZstandard],
]);

async function decompressBlock(block: Buffer, codec: string): Promise<Buffer> {
  const decompress =
    CODECS.get(codec) ??
    rejectFile(`its Avro codec "${codec}" is not supported. Write it with one of ${[...CODECS.keys()].join(", ")}.`);
  try {
    return await decompress(block);
  } catch (error) {
    if (hasErrorKind(error, "data")) throw error;
    return hasCode(error, "ERR_BUFFER_TOO_LARGE") ? rejectLargeBlock() : rejectCorruptAvro(getErrorMessage(error));
  }
}

export async function* readAvroBlocks(path: string, header: AvroHeader): AsyncGenerator<AvroBlock> {
  const codec = header.metadata.get("avro.codec")?.toString() ?? "null";
  const fileSize = statSync(path).size;
  for (let [offset, decompressedSize] = [header.byteLength, 0]; offset < fileSize; ) {
    const prefix = new Cursor(readRange(path, offset, BLOCK_PREFIX_LENGTH));
    const [recordCount, size] = [prefix.readNumber(), prefix.readNumber()];
    const start = offset + prefix.offset;
    offset = start + size + SYNC_LENGTH;
    if (size < 0 || offset > fileSize) rejectCorruptAvro("it ends inside a block");
    if (size > MAX_AVRO_BLOCK_SIZE) rejectLargeBlock();
    const block = readRange(path, start, size + SYNC_LENGTH);
    if (!block.subarray(size).equals(header.sync)) rejectCorruptAvro("a sync marker is wrong");
    const data = await decompressBlock(block.subarray(0, size), codec);
    decompressedSize += data.length;
    checkCompressionRatio(fileSize, decompressedSize);
    if (recordCount < 0 || recordCount > data.length) rejectCorruptAvro("a record count is wrong");
    yield { recordCount, data };
  }
}
