// Runs one COPY, which reads a consistent snapshot of the database, and converts its output losslessly to Parquet.

import { rmSync } from "node:fs";
import type { Client } from "pg";
import type { PostgresInput } from "../../definition/source-inputs.ts";
import { MAX_RECORD_SIZE } from "../../readers/limits.ts";
import { formatFileList, quoteLiteral } from "../../sql/quote.ts";
import { FdeError, hasErrorKind } from "../../util/errors.ts";
import { hashJson } from "../../util/hash.ts";
import type { PullContext, PullResult } from "../source.ts";
import { spoolToFile } from "../spool.ts";
import { quoteQualifiedName } from "./client.ts";
import { describeColumns } from "./source-types.ts";
import type { HashedPullColumn } from "./stored-pull.ts";

/** The `application_name` of a pull in `pg_stat_activity`. Such a session never writes. */
export const PULL_APPLICATION_NAME = "fde pull";

/** Fixes the output format of values and the scan order, overriding server and role settings. */
const SESSION_SETTINGS = {
  application_name: PULL_APPLICATION_NAME,
  DateStyle: "ISO, YMD",
  TimeZone: "UTC",
  IntervalStyle: "iso_8601",
  extra_float_digits: "3",
  bytea_output: "hex",
  client_encoding: "UTF8",
  standard_conforming_strings: "on",
  synchronize_seqscans: "off",
  max_parallel_workers_per_gather: "0",
};

/** Starts a read-only transaction in which each statement sees everything committed before that statement. */
export const buildBeginPullSql = ({ allowRowSecurity }: PostgresInput): string =>
  [
    "BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY",
    // With this off, PostgreSQL rejects a statement that a policy would filter, even through a view or a function.
    `SET LOCAL row_security = ${allowRowSecurity ? "on" : "off"}`,
    ...Object.entries(SESSION_SETTINGS).map(([name, value]) => `SET LOCAL ${name} = ${quoteLiteral(value)}`),
  ].join("; ");

export const buildRelationSql = ({ table, query = "" }: PostgresInput): string =>
  `${table ? quoteQualifiedName(table) : `(${query.replace(/[;\s]+$/, "")}\n)`} AS source`;

/** By default, DuckDB tries dictionary encoding for a fifth of each column, which costs a tenth of the time. */
const DICTIONARY_SIZE_LIMIT = 2048;

/** Writes the rows of `sql` to a Parquet file at `path`, and returns the row count. */
export async function writeParquet({ engines }: PullContext, sql: string, path: string): Promise<number> {
  const [written] = await engines.multiThreaded.queryRows<{ Count: bigint }>(
    `COPY (${sql}) TO ${quoteLiteral(path)} (FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1, WRITE_BLOOM_FILTER false,
      DICTIONARY_SIZE_LIMIT ${DICTIONARY_SIZE_LIMIT})`,
  );
  return Number(written?.Count);
}

/**
 * Copies the rows of `relation` that meet `where`, and commits. Returns undefined if their stamp is `previousStamp`.
 */
export async function copyToParquet(
  context: PullContext,
  client: Client,
  relation: string,
  where: string,
  previousStamp?: string,
): Promise<PullResult | undefined> {
  const { to } = (await import("pg-copy-streams")).default;
  const columns = await describeColumns(client, relation);
  // A row of one null would be a blank line, which the CSV reader skips, so add a filler column.
  const [filler, fillerType] = columns.length > 1 ? ["", ""] : [", 0", ", filler: 'VARCHAR'"];
  const selectSql = `SELECT ${columns.map(({ sent }) => sent)}${filler} FROM ${relation} WHERE ${where}`;
  const stream = client.query(to(`COPY (${selectSql}) TO STDOUT (FORMAT csv)`));
  const csvFile = await spoolToFile(context, stream);
  try {
    await client.query("COMMIT");
    const hashedColumns = columns.map(
      (column): HashedPullColumn => ({
        sent: column.sent,
        read: column.read,
        quickly: column.quickly,
        stored: column.stored,
      }),
    );
    const [stamp, local] = [hashJson([hashedColumns, csvFile.stamp]), context.tempFiles.allocatePath()];
    if (stamp === previousStamp) return undefined;
    const convertToParquet = (isFastPath: boolean) =>
      writeParquet(
        context,
        `SELECT ${columns.map(({ stored }) => stored)} FROM read_csv(${formatFileList([csvFile.local])}, auto_detect = false,
          header = false, delim = ',', quote = '"', escape = '"', new_line = '\\n', allow_quoted_nulls = false,
          hive_partitioning = false, compression = 'none', parallel = ${isFastPath},
          ${isFastPath ? "" : `max_line_size = ${MAX_RECORD_SIZE}, buffer_size = ${2 * MAX_RECORD_SIZE},`}
          columns = {${columns.map(({ read, quickly }, index) => `c${index}: ${quoteLiteral((isFastPath && quickly) || read)}`)}${fillerType}}) AS source`,
        local,
      );
    // The fast conversion can fail on long rows, line breaks within values, or a numeric NaN.
    const fastRowCount = await convertToParquet(true).catch((error) =>
      hasErrorKind(error, "data") ? undefined : Promise.reject(error),
    );
    const rowCount = fastRowCount === stream.rowCount ? fastRowCount : await convertToParquet(false);
    if (rowCount !== stream.rowCount)
      throw new FdeError("data", `PostgreSQL sent ${stream.rowCount} rows, but ${rowCount} were read.`);
    return { local, stamp };
  } finally {
    rmSync(csvFile.local);
  }
}
