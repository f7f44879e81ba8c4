// Reads a chunk's columns as bytes, without a JavaScript object for each value. Importing this module loads DuckDB.
import { type DuckDBDataChunk, type DuckDBType, DuckDBTypeId } from "@duckdb/node-api";
import duckdb, { type Vector } from "@duckdb/node-bindings";
import { assertDefined } from "../util/errors.ts";

/** Value `i` is the `lengths[i]` bytes at `offsets[i]`. A null has the length -1. Numbers are little-endian. */
export interface RawColumn {
  readonly bytes: Buffer;
  readonly offsets: Uint32Array;
  readonly lengths: Int32Array;
  /** Set for a list, whose `offsets` and `lengths` then count these elements instead of bytes. */
  readonly elements?: RawColumn;
}

const BYTE_WIDTHS: Partial<Record<DuckDBTypeId, number>> = {
  [DuckDBTypeId.BOOLEAN]: 1,
  [DuckDBTypeId.SMALLINT]: 2,
  [DuckDBTypeId.INTEGER]: 4,
  [DuckDBTypeId.BIGINT]: 8,
  [DuckDBTypeId.FLOAT]: 4,
  [DuckDBTypeId.DOUBLE]: 8,
  [DuckDBTypeId.INTERVAL]: 16,
};

/** The size of `duckdb_string_t` and of `duckdb_list_entry`. A string of up to 12 bytes follows its length inline. */
const ENTRY_BYTES = 16;
const MAX_INLINE_BYTES = 12;

/** The widest gap between two strings that one read spans. It is less than a page, so the gap is mapped memory too. */
const MAX_GAP_BYTES = 256;

const readData = (vector: Vector, byteCount: number): Buffer =>
  Buffer.from(byteCount > 0 ? duckdb.vector_get_data(vector, byteCount) : []);

const toWords = (entries: Buffer): Uint32Array =>
  new Uint32Array(entries.buffer, entries.byteOffset, entries.length / 4);

/** Returns word `wordIndex` of each entry. */
function readEntryWords(entries: Buffer, wordIndex: number): Int32Array {
  const words = toWords(entries);
  const values = new Int32Array(entries.length / ENTRY_BYTES);
  for (let index = 0; index < values.length; index++) values[index] = words[index * 4 + wordIndex] as number;
  return values;
}

/** Sets the length of each null of `vector` to -1, and returns `lengths`. */
function markNulls(vector: Vector, lengths: Int32Array): Int32Array {
  const count = lengths.length;
  const validity: Uint8Array | null = count > 0 ? duckdb.vector_get_validity(vector, Math.ceil(count / 64) * 8) : null;
  if (!validity) return lengths;
  for (let index = 0; index < count; index++)
    if ((((validity[index >> 3] as number) >> (index & 7)) & 1) === 0) lengths[index] = -1;
  return lengths;
}

/** Returns the address of each string that is not inline, and the indexes of those strings in order of address. */
function findLongStrings(entries: Buffer, lengths: Int32Array): { addresses: Float64Array; indexes: number[] } {
  const words = toWords(entries);
  const addresses = new Float64Array(lengths.length);
  const indexes: number[] = [];
  for (let index = 0; index < lengths.length; index++) {
    if ((lengths[index] as number) <= MAX_INLINE_BYTES) continue;
    // The top 16 bits of an address may hold a tag, and the rest fit in a number.
    addresses[index] = ((words[index * 4 + 3] as number) & 0xffff) * 2 ** 32 + (words[index * 4 + 2] as number);
    indexes.push(index);
  }
  return { addresses, indexes: indexes.sort((a, b) => (addresses[a] as number) - (addresses[b] as number)) };
}

/** Reads long strings that lie close together with one native call, which costs as much as copying a kilobyte. */
function readStrings(vector: Vector, count: number): RawColumn {
  const entries = readData(vector, count * ENTRY_BYTES);
  const lengths = markNulls(vector, readEntryWords(entries, 0));
  const offsets = new Uint32Array(count);
  for (let index = 0; index < count; index++) offsets[index] = index * ENTRY_BYTES + 4;
  const { addresses, indexes } = findLongStrings(entries, lengths);
  const parts: Uint8Array[] = [entries];
  let byteCount = entries.length;
  for (let position = 0; position < indexes.length; ) {
    const firstIndex = indexes[position] as number;
    const startAddress = addresses[firstIndex] as number;
    let endAddress = startAddress;
    for (; position < indexes.length; position++) {
      const index = indexes[position] as number;
      const address = addresses[index] as number;
      if (address > endAddress + MAX_GAP_BYTES) break;
      offsets[index] = byteCount + address - startAddress;
      endAddress = Math.max(endAddress, address + (lengths[index] as number));
    }
    const pointerOffset = entries.byteOffset + firstIndex * ENTRY_BYTES + 8;
    parts.push(duckdb.get_data_from_pointer(entries.buffer as ArrayBuffer, pointerOffset, endAddress - startAddress));
    byteCount += endAddress - startAddress;
  }
  return { bytes: parts.length > 1 ? Buffer.concat(parts, byteCount) : entries, offsets, lengths };
}

function readVector(vector: Vector, type: DuckDBType, count: number): RawColumn {
  if (type.typeId === DuckDBTypeId.VARCHAR || type.typeId === DuckDBTypeId.BLOB) return readStrings(vector, count);
  if (type.typeId === DuckDBTypeId.LIST) {
    const bytes = readData(vector, count * ENTRY_BYTES);
    return {
      bytes,
      offsets: new Uint32Array(readEntryWords(bytes, 0)),
      lengths: markNulls(vector, readEntryWords(bytes, 2)),
      elements: readVector(duckdb.list_vector_get_child(vector), type.valueType, duckdb.list_vector_get_size(vector)),
    };
  }
  const width = assertDefined(BYTE_WIDTHS[type.typeId], `byte width of ${type}`);
  return {
    bytes: readData(vector, count * width),
    offsets: new Uint32Array(count).map((_, index) => index * width),
    lengths: markNulls(vector, new Int32Array(count).fill(width)),
  };
}

/** Copies the columns of `chunk`. Each of `types` is a string, a key of `BYTE_WIDTHS`, or a list of those. */
export const readRawColumns = (chunk: DuckDBDataChunk, types: readonly DuckDBType[]): RawColumn[] =>
  types.map((type, index) => readVector(duckdb.data_chunk_get_vector(chunk.chunk, index), type, chunk.rowCount));
