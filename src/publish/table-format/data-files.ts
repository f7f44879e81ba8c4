// Prepares the data file that readers open for a partition. Where possible, that is the partition's object itself.

import { rmSync } from "node:fs";
import { writePartitions } from "../../engine/parquet-writer.ts";
import { flattenFields, formatType } from "../../engine/type-tree.ts";
import { bindQuery, computeFieldId, toStoredColumns } from "../../engine/types.ts";
import { buildPartitionColumns } from "../../graph/partition-columns.ts";
import { parseKeyHash } from "../../lake/keys.ts";
import { PARTITION_INDEX } from "../../sql/internal-names.ts";
import { buildParquetScanSql, quoteIdentifier } from "../../sql/quote.ts";
import { createNotFoundError } from "../../storage/local/fs-utils.ts";
import { createTempPath } from "../../storage/temp-directory.ts";
import { parsePeriod } from "../../time/period.ts";
import { assertDefined, FdeError, getErrorMessage, hasErrorKind } from "../../util/errors.ts";
import type { ExpectedFile } from "./plan.ts";
import { readFileStatistics } from "./statistics.ts";
import { createVersionedKey, getDataDirectory, type TableLocation } from "./table-format.ts";
import type { DataFile, PublishedState } from "./table-state.ts";

type CommitInfo = Pick<PublishedState, "grain" | "commit" | "time"> & { readonly number: number };

const createDataKey = (
  location: TableLocation,
  { grain, number }: CommitInfo,
  { label }: ExpectedFile,
  hash: string,
): string => createVersionedKey(location, getDataDirectory(location, grain, label), number, hash, "parquet");

/**
 * Writes a converted copy. Neither format reads, for example, integers as decimals, and Iceberg requires `ds` and
 * `hour` in the file. So a partition that is outdated, or was built before Iceberg was enabled, needs a copy until it
 * is rebuilt. A partition with a JSON field, or with a field that has a new id, always needs one.
 */
async function writeConvertedCopy(
  location: TableLocation,
  commitInfo: CommitInfo,
  expected: ExpectedFile,
  sourcePath: string,
) {
  const { store, engine, config, format, table } = location;
  const selectItems = expected.fields.map(
    ({ name, type }) => `${quoteIdentifier(name)}::${formatType(type)} AS ${quoteIdentifier(name)}`,
  );
  const selectSql = `SELECT ${selectItems.join(", ")} FROM ${buildParquetScanSql([sourcePath])}`;
  const idsByPath = new Map(flattenFields(expected.fields).map(({ name, id }) => [name, id]));
  const getFieldId = (path: string): number => idsByPath.get(path) ?? computeFieldId(path);
  const outputDirectory = createTempPath(store.scratch);
  try {
    const [written] = await writePartitions(engine, `SELECT *, 0 AS ${PARTITION_INDEX} FROM (${selectSql})`, {
      outputDirectory,
      columns: await toStoredColumns(await bindQuery(engine, selectSql), getFieldId),
      key: [],
      isSinglePartition: true,
      partitionColumns: buildPartitionColumns([format.name], commitInfo.grain, [parsePeriod(expected.label)]),
      compression: config.compression,
    });
    const { path, hash, bytes } = assertDefined(written, "converted file");
    const { statistics } = readFileStatistics(path, expected.fields);
    const file = { key: createDataKey(location, commitInfo, expected, hash), bytes, statistics };
    await store.adopt([{ path, key: file.key }]);
    return file;
  } catch (error) {
    if (!hasErrorKind(error, "data")) throw error;
    const fix = `Run "fde backfill ${table}", so that its partitions have the same types.`;
    throw new FdeError(
      "data",
      `${table} ${expected.label} cannot be published as ${format.name}: ${error.message}. ${fix}`,
      { cause: error },
    );
  } finally {
    rmSync(outputDirectory, { recursive: true, force: true });
  }
}

function readObjectStatistics({ store }: TableLocation, { object, fields }: ExpectedFile, sourcePath: string) {
  try {
    return readFileStatistics(sourcePath, fields);
  } catch (cause) {
    const message = `${store.url}/${object} cannot be read: ${getErrorMessage(cause)}. Run "fde verify".`;
    throw new FdeError("system", message, { cause });
  }
}

/** Uses the object itself or, if the format requires files under the table's directory, a copy: on disk, a hard link. */
async function referenceObject(
  location: TableLocation,
  commitInfo: CommitInfo,
  expected: ExpectedFile,
  sourcePath: string,
) {
  const { store, format } = location;
  const { object, bytes } = expected;
  const { statistics, hasPartitionColumns } = readObjectStatistics(location, expected, sourcePath);
  if (format.requiresPartitionColumns && commitInfo.grain !== "all" && !hasPartitionColumns)
    return writeConvertedCopy(location, commitInfo, expected, sourcePath);
  const key = format.requiresFilesUnderTableRoot
    ? createDataKey(location, commitInfo, expected, assertDefined(parseKeyHash(object), "hash of an object"))
    : object;
  if (key !== object && !(await store.copy(object, key))) throw createNotFoundError(sourcePath);
  return { key, bytes, statistics };
}

export async function prepareDataFile(
  location: TableLocation,
  commitInfo: CommitInfo,
  expected: ExpectedFile,
): Promise<DataFile> {
  const { label, object, conversionHash, rows } = expected;
  await location.beforeWrite();
  const file = await location.checksums.withVerifiedFiles([object], (paths) =>
    (conversionHash ? writeConvertedCopy : referenceObject)(
      location,
      commitInfo,
      expected,
      assertDefined(paths.get(object), "local path of an object"),
    ),
  );
  return { label, object, conversionHash, rows, commit: commitInfo.commit, time: commitInfo.time, ...file };
}
