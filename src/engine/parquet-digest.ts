// Hashes a newly written Parquet file, both as a whole and per column.
import { setImmediate } from "node:timers/promises";
import type { parquetMetadata } from "hyparquet";
import { PARTITION_INDEX } from "../sql/internal-names.ts";
import { createLazy } from "../util/concurrency.ts";
import { assertDefined } from "../util/errors.ts";
import { withFileReader } from "../util/file-read.ts";
import { computeHash, finishHash, startHash } from "../util/hash.ts";
import type { StoredColumn } from "./types.ts";

/** Captures the partition index from the path of a file that a partitioned COPY wrote. */
const PARTITION_DIRECTORY = new RegExp(String.raw`${PARTITION_INDEX}=(\d+)[/\\][^/\\]+$`);

export interface WrittenFile {
  /** The `__p` of its rows. */
  readonly partitionIndex: number;
  readonly path: string;
  readonly rows: number;
  readonly bytes: number;
  readonly hash: string;
  /** For each column, a hash of its type and the hashes of its column chunks. */
  readonly digests: readonly string[];
}

const loadFooterReader = createLazy(() => import("hyparquet/src/metadata.js"));

/** A file below this size in bytes is read in one call. A larger file is read one column chunk at a time. */
const SINGLE_READ_LIMIT = 1 << 20;

function computeFileDigests(
  path: string,
  columns: readonly StoredColumn[],
  parseFooter: typeof parquetMetadata,
): WrittenFile {
  return withFileReader(path, (readAt, byteCount) => {
    const content = byteCount < SINGLE_READ_LIMIT ? readAt(0, byteCount) : undefined;
    const readRange = (from: number, to: number): Buffer => content?.subarray(from, to) ?? readAt(from, to - from);
    // A file ends with its footer, the footer's length and "PAR1".
    const footerOffset = byteCount - 8 - readRange(byteCount - 8, byteCount).readUInt32LE();
    const footer = parseFooter(new Uint8Array(readRange(footerOffset, byteCount)).buffer, { geoparquet: false });
    const fileHash = startHash();
    const digestInputs = new Map(columns.map(({ name, type }) => [name, type]));
    let position = 0;
    for (const { meta_data } of footer.row_groups.flatMap((group) => group.columns)) {
      const {
        path_in_schema: [name = ""],
        dictionary_page_offset,
        data_page_offset,
        total_compressed_size,
      } = assertDefined(meta_data, "column chunk metadata");
      const chunkOffset = Number(dictionary_page_offset || data_page_offset);
      const chunk = readRange(position, chunkOffset + Number(total_compressed_size));
      fileHash.update(chunk);
      if (digestInputs.has(name))
        digestInputs.set(name, digestInputs.get(name) + computeHash(chunk.subarray(chunkOffset - position)));
      position += chunk.length;
    }
    const hash = finishHash(fileHash.update(readRange(position, byteCount)));
    const partitionIndex = Number(PARTITION_DIRECTORY.exec(path)?.[1]);
    return {
      partitionIndex,
      path,
      rows: Number(footer.num_rows),
      bytes: byteCount,
      hash,
      digests: [...digestInputs.values()].map(computeHash),
    };
  });
}

export async function computeParquetDigests(
  paths: readonly string[],
  columns: readonly StoredColumn[],
): Promise<WrittenFile[]> {
  const { parquetMetadata: parseFooter } = await loadFooterReader();
  const files: WrittenFile[] = [];
  for (const path of paths) {
    const file = computeFileDigests(path, columns, parseFooter);
    files.push(file);
    // Yields to the event loop, so that a large batch does not delay signals and other statements' results.
    if (file.bytes > SINGLE_READ_LIMIT) await setImmediate();
  }
  return files;
}
