// A checkpoint is a whole version in one Parquet file, from which readers start instead of replaying the log.

import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buildParquetScanSql, formatFileList, quoteIdentifier, quoteLiteral } from "../../sql/quote.ts";
import { withDownloadedFile } from "../../storage/fetch.ts";
import { createTempPath } from "../../storage/temp-directory.ts";
import { sumBy } from "../../util/collections.ts";
import { assertDefined, hasErrorKind } from "../../util/errors.ts";
import { listDataFiles, parseVersionNumber, type TableLocation } from "../table-format/table-format.ts";
import type { Version } from "../table-format/table-state.ts";
import { readVersion } from "../table-format/versions.ts";
import { buildAddAction, buildTableActions, encodeActions } from "./actions.ts";

export const formatLogName = (number: number, extension: string): string =>
  `_delta_log/${String(number).padStart(20, "0")}.${extension}`;

const CHECKPOINT_EXTENSION = "checkpoint.parquet";

export const getCheckpointKey = ({ keyPrefix }: TableLocation, number: number): string =>
  keyPrefix + formatLogName(number, CHECKPOINT_EXTENSION);

/** Returns the version numbers of the checkpoints among `keys`. */
export const listCheckpoints = (keys: readonly string[]): number[] =>
  keys.filter((key) => key.endsWith(CHECKPOINT_EXTENSION)).map(parseVersionNumber);

const STRING_MAP_TYPE = "MAP(VARCHAR, VARCHAR)";

const ACTION_FIELDS = {
  protocol: "minReaderVersion INTEGER, minWriterVersion INTEGER, readerFeatures VARCHAR[], writerFeatures VARCHAR[]",
  metaData: `id VARCHAR, name VARCHAR, description VARCHAR, format STRUCT(provider VARCHAR, options ${STRING_MAP_TYPE}),
    schemaString VARCHAR, partitionColumns VARCHAR[], configuration ${STRING_MAP_TYPE}, createdTime BIGINT`,
  add: `path VARCHAR, partitionValues ${STRING_MAP_TYPE}, size BIGINT, modificationTime BIGINT, dataChange BOOLEAN, stats VARCHAR`,
  remove: "path VARCHAR, deletionTimestamp BIGINT, dataChange BOOLEAN",
  txn: "appId VARCHAR, version BIGINT, lastUpdated BIGINT",
};

/** Calls `work` with a query for the rows of a version's checkpoint, and an unused temporary path. */
async function withCheckpointRows<T>(
  location: TableLocation,
  { tableState }: Version,
  work: (rowsSql: string, path: string) => Promise<T>,
) {
  const tempDirectory = createTempPath(location.store.scratch);
  const addActions = (await listDataFiles(location, tableState)).map((file) => buildAddAction(location, file, false));
  const columns = Object.entries(ACTION_FIELDS).map(
    ([name, fields]) => `${quoteIdentifier(name)}: ${quoteLiteral(`STRUCT(${fields})`)}`,
  );
  const actionsPath = join(tempDirectory, "actions.json");
  mkdirSync(tempDirectory, { recursive: true });
  try {
    writeFileSync(actionsPath, encodeActions([...buildTableActions(tableState), ...addActions]));
    const options = `format = 'newline_delimited', hive_partitioning = false, columns = {${columns.join(", ")}}`;
    return await work(
      `FROM read_json(${formatFileList([actionsPath])}, ${options})`,
      join(tempDirectory, CHECKPOINT_EXTENSION),
    );
  } finally {
    rmSync(tempDirectory, { recursive: true, force: true });
  }
}

export const writeCheckpoint = (location: TableLocation, version: Version): Promise<void> =>
  withCheckpointRows(location, version, async (rowsSql, path) => {
    await location.engine.run(`COPY (${rowsSql}) TO ${quoteLiteral(path)} (FORMAT parquet, COMPRESSION snappy)`);
    await location.beforeWrite();
    await location.store.put(getCheckpointKey(location, version.number), readFileSync(path));
  });

export function writeLastCheckpoint(
  { store, keyPrefix }: TableLocation,
  { number, tableState }: Version,
): Promise<void> {
  const size = buildTableActions(tableState).length + sumBy(Object.values(tableState.months), ({ files }) => files);
  return store.put(`${keyPrefix}_delta_log/_last_checkpoint`, JSON.stringify({ version: number, size }));
}

/** Compares rows and not bytes, because another DuckDB version may encode the same rows differently. */
export async function isValidCheckpoint(location: TableLocation, key: string): Promise<boolean> {
  const version = await readVersion(location, parseVersionNumber(key));
  const hasSameRows = async (rowsSql: string, path: string): Promise<boolean> => {
    const storedSql = `FROM ${buildParquetScanSql([path])}`;
    const differencesSql = `(${rowsSql} EXCEPT ALL ${storedSql}) UNION ALL (${storedSql} EXCEPT ALL ${rowsSql})`;
    return (await location.engine.queryRows(`SELECT 1 FROM (${differencesSql}) LIMIT 1`)).length === 0;
  };
  const checkFile = (path: string) =>
    withCheckpointRows(location, assertDefined(version, "version of a checkpoint"), (rowsSql) =>
      hasSameRows(rowsSql, path),
    ).catch((error) => (hasErrorKind(error, "data", "system") ? false : Promise.reject(error)));
  return Boolean(version && (await withDownloadedFile(location.store, key, checkFile)));
}
