// Assembles DataRow messages from the bytes of a chunk's columns.
import type { RawColumn } from "../../../engine/raw-columns.ts";
import { encodeInt32, encodeValue } from "../messages.ts";
import { type PostgresType, SCALAR_TYPES, type ScalarName } from "../types.ts";
import { encodeNumeric } from "./numeric.ts";

const DATA_ROW_TYPE = "D".charCodeAt(0);
/** The type, the length and the column count. */
const ROW_HEADER_BYTES = 7;
/** Below this length, a loop is faster than a call of `copy`. */
const MIN_NATIVE_COPY_BYTES = 128;

function getValue({ bytes, offsets, lengths }: RawColumn, index: number): Buffer | null {
  const [offset, length] = [offsets[index] as number, lengths[index] as number];
  return length < 0 ? null : bytes.subarray(offset, offset + length);
}

/** Replaces each non-null value of `column` by the result of `encode`. */
function mapValues(column: RawColumn, encode: (offset: number, length: number) => Buffer): RawColumn {
  const [offsets, lengths] = [column.offsets.slice(), column.lengths.slice()];
  const values: Buffer[] = [];
  let byteCount = 0;
  for (const [index, length] of column.lengths.entries()) {
    if (length < 0) continue;
    const value = encode(column.offsets[index] as number, length);
    [offsets[index], lengths[index]] = [byteCount, value.length];
    byteCount += value.length;
    values.push(value);
  }
  return { bytes: Buffer.concat(values), offsets, lengths };
}

function toBinaryScalars(column: RawColumn, scalar: ScalarName): RawColumn {
  const { bytes } = column;
  const { size } = SCALAR_TYPES[scalar];
  if (scalar === "numeric")
    return mapValues(column, (offset, length) => encodeNumeric(bytes.toString("latin1", offset, offset + length)));
  // DuckDB stores months, days and microseconds in little-endian order, which is PostgreSQL's format reversed.
  if (scalar === "interval") return mapValues(column, (offset) => bytes.subarray(offset, offset + size).reverse());
  if (size === 2) bytes.swap16();
  if (size === 4) bytes.swap32();
  if (size === 8) bytes.swap64();
  return column;
}

/** Converts the result of `buildBinarySql` to the binary format. It may overwrite the bytes of `column`. */
export function toBinaryColumn(column: RawColumn, { scalar }: PostgresType): RawColumn {
  if (!column.elements) return toBinaryScalars(column, scalar);
  const elements = toBinaryScalars(column.elements, scalar);
  return mapValues(column, (offset, length) => {
    const values = Array.from({ length }, (_, index) => getValue(elements, offset + index));
    // The dimension count, the null flag and the element type, and then each dimension's length and lower bound.
    const header = [Math.min(length, 1), Number(values.includes(null)), SCALAR_TYPES[scalar].oid];
    return Buffer.concat([
      ...[...header, ...(length > 0 ? [length, 1] : [])].map(encodeInt32),
      ...values.map(encodeValue),
    ]);
  });
}

const toDataView = (bytes: Buffer): DataView => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);

/**
 * Writes the length and value of each of `positions.length` rows from `startRow`, and advances `positions`. It copies
 * whole words, so it may overwrite the 3 bytes after a value: the next column's length, or the next row's header.
 */
function writeColumn(output: Buffer, positions: Int32Array, column: RawColumn, startRow: number): void {
  const { bytes, offsets, lengths } = column;
  const sourceView = toDataView(bytes);
  const targetView = toDataView(output);
  const lastWordOffset = bytes.length - 4;
  for (let row = 0; row < positions.length; row++) {
    const length = lengths[startRow + row] as number;
    const source = offsets[startRow + row] as number;
    const target = (positions[row] as number) + 4;
    targetView.setInt32(target - 4, length);
    positions[row] = length > 0 ? target + length : target;
    if (length <= 0) continue;
    if (length >= MIN_NATIVE_COPY_BYTES || source + length > lastWordOffset) {
      bytes.copy(output, target, source, source + length);
      continue;
    }
    for (let offset = 0; offset < length; offset += 4)
      targetView.setInt32(target + offset, sourceView.getInt32(source + offset, true), true);
  }
}

function getRowSizes(columns: readonly RawColumn[]): Int32Array {
  const rowSizes = new Int32Array(columns[0]?.lengths.length ?? 0).fill(ROW_HEADER_BYTES + 4 * columns.length);
  for (const { lengths } of columns) {
    for (let row = 0; row < lengths.length; row++) {
      const length = lengths[row] as number;
      if (length > 0) rowSizes[row] = (rowSizes[row] as number) + length;
    }
  }
  return rowSizes;
}

/** Encodes one row for each of `rowSizes` from `startRow`. Their sizes add up to `byteCount`. */
function encodeRows(columns: readonly RawColumn[], startRow: number, rowSizes: Int32Array, byteCount: number): Buffer {
  const bytes = Buffer.allocUnsafe(byteCount + 3);
  const positions = new Int32Array(rowSizes.length);
  for (let row = 0, offset = 0; row < rowSizes.length; offset += rowSizes[row++] as number)
    positions[row] = offset + ROW_HEADER_BYTES;
  for (const column of columns) writeColumn(bytes, positions, column, startRow);
  const view = toDataView(bytes);
  for (let row = 0, offset = 0; row < rowSizes.length; offset += rowSizes[row++] as number) {
    view.setUint8(offset, DATA_ROW_TYPE);
    view.setInt32(offset + 1, (rowSizes[row] as number) - 1);
    view.setUint16(offset + 5, columns.length);
  }
  return bytes.subarray(0, byteCount);
}

export interface DataRows {
  readonly bytes: Buffer;
  readonly rowCount: number;
}

/** Yields the DataRow messages of `columns` in parts. A part ends with the row that takes it past `partBytes`. */
export function* encodeDataRows(columns: readonly RawColumn[], partBytes: number): Generator<DataRows> {
  const rowSizes = getRowSizes(columns);
  for (let startRow = 0, endRow = 0; startRow < rowSizes.length; startRow = endRow) {
    let byteCount = 0;
    while (endRow < rowSizes.length && byteCount < partBytes) byteCount += rowSizes[endRow++] as number;
    const bytes = encodeRows(columns, startRow, rowSizes.subarray(startRow, endRow), byteCount);
    yield { bytes, rowCount: endRow - startRow };
  }
}
