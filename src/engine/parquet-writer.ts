import { mkdirSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, sep } from "node:path";
import { PARTITION_INDEX } from "../sql/internal-names.ts";
import { quoteIdentifier, quoteIdentifiers, quoteLiteral } from "../sql/quote.ts";
import { TempFiles } from "../storage/temp-directory.ts";
import { assertDefined, hasErrorKind, throwUsageError } from "../util/errors.ts";
import { createNonce } from "../util/hash.ts";
import type { Engine } from "./engine.ts";
import { computeParquetDigests, type WrittenFile } from "./parquet-digest.ts";
import type { StoredColumn } from "./types.ts";

export interface PartitionColumn extends StoredColumn {
  readonly sql: string;
}

export interface WriteOptions {
  /** No other statement may be writing to this directory. The files get unique names in it. */
  readonly outputDirectory: string;
  readonly columns: readonly StoredColumn[];
  /** The columns that are unique within a partition. May be empty. */
  readonly key: readonly string[];
  /** Additional columns, each computed from `__p`. They are written last, and have no digests. */
  readonly partitionColumns?: readonly PartitionColumn[] | undefined;
  readonly compression: "zstd" | "snappy";
  /** Set if the query has one partition, whose `__p` is 0. Like `hints`, it affects only performance. */
  readonly isSinglePartition?: boolean;
  readonly hints?: WriteHints | undefined;
}

/** Mutable assumptions about a table's batches, which select a faster COPY strategy. */
export interface WriteHints {
  /** Whether every partition is expected to have at least `MIN_PRESORTED_ROW_COUNT` rows. */
  hasMinRowCount: boolean;
  /** Whether rows are expected in order of partition and then first column, without ties. A write clears it if not. */
  isSorted: boolean;
}

/**
 * Sorting in the query costs a quarter less than the ORDER_BY option, and gives the same bytes. However, DuckDB keeps
 * that order only on one thread and with at least this many rows. With fewer, its sort by partition is not stable.
 */
export const MIN_PRESORTED_ROW_COUNT = 64;

export const meetsMinRowCount = (files: readonly WrittenFile[]): boolean =>
  files.every(({ rows }) => rows >= MIN_PRESORTED_ROW_COUNT);

/** Builds the start of a COPY statement, up to the common options. Every strategy writes the same bytes. */
type CopyStrategy = (query: string, sortColumns: readonly string[], outputDirectory: string) => string;

const buildPartitionedTarget = (outputDirectory: string): string =>
  `TO ${quoteLiteral(outputDirectory)} (PARTITION_BY (${PARTITION_INDEX}), APPEND,`;

const buildCopyWithOrderOption: CopyStrategy = (query, sortColumns, outputDirectory) =>
  `(${query}) ${buildPartitionedTarget(outputDirectory)} ORDER_BY (${quoteIdentifiers(sortColumns)}),`;

const buildCopyWithSortedQuery: CopyStrategy = (query, sortColumns, outputDirectory) =>
  `(FROM (${query}) ORDER BY ${PARTITION_INDEX}, ${quoteIdentifiers(sortColumns)}) ${buildPartitionedTarget(outputDirectory)}`;

const UNSORTED_MESSAGE = "fde: a row is out of order";

/** Checks the order instead of sorting, at a third of the cost. Logs and dumps are often sorted already. */
const buildCopyWithOrderCheck: CopyStrategy = (query, [firstName], outputDirectory) => {
  const column = quoteIdentifier(assertDefined(firstName, "first sort column"));
  const isNextInPartition = `${PARTITION_INDEX} = lag(${PARTITION_INDEX}) OVER () AND ${column} > lag(${column}) OVER ()`;
  const startsPartition = `${PARTITION_INDEX} > lag(${PARTITION_INDEX}, 1, -1) OVER ()`;
  const checkedIndex = `CASE WHEN ${isNextInPartition} OR ${startsPartition} THEN ${PARTITION_INDEX} ELSE error(${quoteLiteral(UNSORTED_MESSAGE)}) END`;
  return `(SELECT * REPLACE (${checkedIndex} AS ${PARTITION_INDEX}) FROM (${query})) ${buildPartitionedTarget(outputDirectory)}`;
};

/**
 * An unpartitioned COPY is up to three times as fast, and can use every core. However, it marks a column as required if
 * it can prove that the column has no null, so each column is wrapped in a condition that the optimizer cannot fold.
 */
const buildUnpartitionedCopy: CopyStrategy = (query, sortColumns, outputDirectory) => {
  mkdirSync(`${outputDirectory}/${PARTITION_INDEX}=0`, { recursive: true });
  const sortedQuery = `SELECT *, random() < 2 AS __is FROM (SELECT * EXCLUDE (${PARTITION_INDEX}) FROM (${query}) ORDER BY ${quoteIdentifiers(sortColumns)})`;
  const path = quoteLiteral(`${outputDirectory}/${PARTITION_INDEX}=0/${createNonce()}.parquet`);
  return `(SELECT CASE WHEN __is THEN COLUMNS(* EXCLUDE (__is)) END FROM (${sortedQuery})) TO ${path} (`;
};

async function runCopy(
  engine: Engine,
  inputQuery: string,
  options: WriteOptions,
  buildCopy: CopyStrategy,
): Promise<WrittenFile[]> {
  const { outputDirectory, columns, key, compression, partitionColumns = [] } = options;
  const partitionItems = partitionColumns.map(({ name, sql }) => `${sql} AS ${quoteIdentifier(name)}`).join(", ");
  const query = partitionItems ? `SELECT *, ${partitionItems} FROM (${inputQuery})` : inputQuery;
  const sortColumns = key.length > 0 ? key : columns.map(({ name }) => name);
  const fieldIdEntries = [...columns, ...partitionColumns].map(
    ({ name, fieldIds }) => `${quoteIdentifier(name)}: ${fieldIds}`,
  );
  const [copyResult] = await engine.queryRows<{ Count: bigint; Files: string[] }>(
    `COPY ${buildCopy(query, sortColumns, outputDirectory)} FORMAT parquet, FIELD_IDS {${fieldIdEntries.join(", ")}}, RETURN_FILES,
      COMPRESSION ${compression === "zstd" ? "zstd, COMPRESSION_LEVEL 1" : "snappy"}, WRITE_BLOOM_FILTER false)`,
  );
  const { Count: rowCount, Files: paths } = assertDefined(copyResult, "COPY result");
  if (rowCount === 0n) for (const path of paths.splice(0)) rmSync(path);
  const files = await computeParquetDigests(paths, columns);
  if (new Set(files.map(({ partitionIndex }) => partitionIndex)).size < files.length)
    throw new Error("Internal error: COPY wrote more than one file for a partition.");
  return files;
}

/** Writes on a single-threaded engine. If a partition has too few rows, deletes the files and returns undefined. */
async function tryPresortedCopy(engine: Engine, query: string, options: WriteOptions, hints: WriteHints) {
  const handleUnsortedError = (error: unknown): undefined => {
    if (!hasErrorKind(error, "data") || !error.message.includes(UNSORTED_MESSAGE)) throw error;
    hints.isSorted = false;
  };
  const orderCheckedFiles =
    hints.isSorted && (await runCopy(engine, query, options, buildCopyWithOrderCheck).catch(handleUnsortedError));
  const files = orderCheckedFiles || (await runCopy(engine, query, options, buildCopyWithSortedQuery));
  if (meetsMinRowCount(files)) return files;
  for (const { path } of files) rmSync(path);
  return undefined;
}

/** Writes through a symbolic link, because DuckDB treats a backslash as a separator when it creates directories. */
async function writeThroughSymlink(engine: Engine, query: string, options: WriteOptions): Promise<WrittenFile[]> {
  const tempFiles = TempFiles.createInSystemDirectory("fde-");
  const link = join(tempFiles.directory, "output");
  try {
    mkdirSync(options.outputDirectory, { recursive: true });
    symlinkSync(options.outputDirectory, link);
    if (link.includes("\\"))
      throwUsageError(`DuckDB cannot write below ${tmpdir()}. Set TMPDIR to a path with no backslash.`);
    const files = await writePartitions(engine, query, { ...options, outputDirectory: link });
    return files.map((file) => ({ ...file, path: options.outputDirectory + file.path.slice(link.length) }));
  } finally {
    tempFiles.removeAll();
  }
}

/**
 * Writes one Parquet file for each `__p` that has rows in `query`. Every partition is written by this function. Rows
 * are in a total order, so a column's bytes are the same in any batch and with any number of threads.
 */
export async function writePartitions(engine: Engine, query: string, options: WriteOptions): Promise<WrittenFile[]> {
  if (sep === "/" && options.outputDirectory.includes("\\")) return writeThroughSymlink(engine, query, options);
  mkdirSync(dirname(options.outputDirectory), { recursive: true });
  const { isSinglePartition, hints } = options;
  const presortedFiles =
    !isSinglePartition &&
    hints?.hasMinRowCount &&
    engine.threads === 1 &&
    (await tryPresortedCopy(engine, query, options, hints));
  return (
    presortedFiles ||
    runCopy(engine, query, options, isSinglePartition ? buildUnpartitionedCopy : buildCopyWithOrderOption)
  );
}
