// Reads column statistics from a Parquet footer. It is decoded as raw Thrift, because hyparquet's parser rounds
// decimals.

import { deserializeTCompactProtocol } from "hyparquet/src/thrift.js";
import type { Field } from "../../engine/type-tree.ts";
import { groupBy, sumBy } from "../../util/collections.ts";
import { withFileReader } from "../../util/file-read.ts";
import type { Statistics } from "./table-state.ts";

/** Parquet's `ColumnMetaData`: its physical type, its path, and the null count, maximum and minimum of `Statistics`. */
interface ColumnChunk {
  readonly field_1: number;
  readonly field_3: readonly Uint8Array[];
  readonly field_12?: { readonly field_3?: bigint; readonly field_5?: Uint8Array; readonly field_6?: Uint8Array };
}

function readColumnChunks(path: string): ColumnChunk[] {
  const footer = withFileReader(path, (readAt, size) => {
    const length = readAt(size - 8, 4).readUInt32LE();
    return readAt(size - 8 - length, length);
  });
  const view = new DataView(new Uint8Array(footer).buffer);
  const rowGroups: { field_1: { field_3: ColumnChunk }[] }[] = deserializeTCompactProtocol({ view, offset: 0 }).field_4;
  return rowGroups.flatMap((group) => group.field_1.map((column) => column.field_3));
}

type Value = bigint | number | Buffer;

/** Keyed by Parquet's number for each physical type. */
const DECODERS: Readonly<Record<number, (bytes: Buffer) => Value>> = {
  0: (bytes) => bytes.readUInt8(),
  1: (bytes) => bytes.readInt32LE(),
  2: (bytes) => bytes.readBigInt64LE(),
  4: (bytes) => bytes.readFloatLE(),
  5: (bytes) => bytes.readDoubleLE(),
  6: (bytes) => bytes,
  7: (bytes) => BigInt.asIntN(bytes.length * 8, BigInt(`0x${bytes.toString("hex")}`)),
};

const compareValues = (a: Value, b: Value): number =>
  Buffer.isBuffer(a) && Buffer.isBuffer(b) ? a.compare(b) : Number(a > b) - Number(a < b);

/** Text bounds are truncated to this many characters. */
const MAX_BOUND_LENGTH = 32;

/** Returns a short upper bound for `text`: a prefix with its last character incremented, or null if there is none. */
function truncateUpperBound(text: string): string | null {
  const characters = [...text];
  if (characters.length <= MAX_BOUND_LENGTH) return text;
  const [, start, last] = /^(.*)([ -}])/su.exec(characters.slice(0, MAX_BOUND_LENGTH).join("")) ?? [];
  return last ? start + String.fromCharCode(last.charCodeAt(0) + 1) : null;
}

function computeBounds(type: string, chunks: readonly ColumnChunk[]): [string | null, string | null] {
  const values = chunks.flatMap(({ field_1: physicalType, field_12: statistics }) =>
    [statistics?.field_6, statistics?.field_5].map((bytes) => bytes && DECODERS[physicalType]?.(Buffer.from(bytes))),
  );
  const sortedValues = values.filter((value) => value !== undefined).sort(compareValues);
  // DuckDB writes no bounds for a row group with a NaN, or with a long text that it cannot truncate.
  if (sortedValues.length < values.length || /^(BLOB|UUID|JSON)$/.test(type) || sortedValues.some(Number.isNaN))
    return [null, null];
  const [min, max] = [String(sortedValues[0]), String(sortedValues.at(-1))];
  return type === "VARCHAR" ? [[...min].slice(0, MAX_BOUND_LENGTH).join(""), truncateUpperBound(max)] : [min, max];
}

export function readFileStatistics(
  path: string,
  fields: readonly Field[],
): { statistics: Statistics[]; hasPartitionColumns: boolean } {
  const columns = groupBy(readColumnChunks(path), ({ field_3: [name = []] }) => Buffer.from(name).toString());
  const statistics = fields.flatMap(({ name, type }): Statistics[] => {
    const chunks = columns.get(name);
    if (typeof type !== "string" || !chunks?.every(({ field_12 }) => field_12?.field_3 !== undefined)) return [];
    return [[name, type, sumBy(chunks, ({ field_12 }) => Number(field_12?.field_3)), ...computeBounds(type, chunks)]];
  });
  return { statistics, hasPartitionColumns: columns.has("ds") };
}
