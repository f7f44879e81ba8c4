import { FdeError } from "../util/errors.ts";

const MB = 1 << 20;

export const MAX_RECORD_SIZE = 16 * MB;
export const MAX_DEPTH = 200;
export const MAX_SHEET_SIZE = 1024 * MB;
/** The maximum number of rows above a header. */
export const MAX_TITLE_ROWS = 50;
/** The maximum number of notes below the last record. */
export const MAX_FOOTER_ROWS = 50;
/** The maximum number of digits of a Parquet decimal. */
export const MAX_DECIMAL_PRECISION = 1000;
export const MAX_AVRO_BLOCK_SIZE = 256 * MB;
/** The maximum number of data files that are read from a zip archive, and of its entries of any kind. */
export const MAX_ZIP_MEMBERS = 1000;
export const MAX_ZIP_ENTRIES = 20_000;
/** The number of records sampled from a file. More are read while the layout is ambiguous. */
export const SAMPLE_SIZE = 100;

const MAX_COMPRESSION_RATIO = 500;
/** Files up to this decompressed size may have any compression ratio. */
const MAX_UNCHECKED_SIZE = 256 * MB;

/** Throws a data error that rejects the whole file. */
export function rejectFile(message: string): never {
  throw new FdeError("data", message);
}

export const rejectLongRecord = (location: string): never =>
  rejectFile(
    `${location} is longer than the limit of ${MAX_RECORD_SIZE / MB} MB. Look for a missing quote, line end or \`records\`.`,
  );

export const TOO_DEEP_MESSAGE = `it is nested deeper than the limit of ${MAX_DEPTH} levels. Flatten it.`;

export function checkCompressionRatio(compressedSize: number, decompressedSize: number): void {
  if (decompressedSize <= Math.max(MAX_UNCHECKED_SIZE, compressedSize * MAX_COMPRESSION_RATIO)) return;
  rejectFile(
    `it decompresses to more than the limit of ${MAX_COMPRESSION_RATIO} times its size. If that is expected, deliver it uncompressed.`,
  );
}
