// Readers of Iceberg and Delta metadata on disk, which follow the specifications and share no code with fde.

import { once } from "node:events";
import { accessSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import avro from "avsc";
import * as assert from "uvu/assert";
import { computeHash } from "../../src/util/hash.ts";
import { runDuckDb } from "./duckdb.js";
import { readLake } from "./format.js";

const toLocalPath = (uri) => uri.replace(/^file:\/\//, "");
const hashFile = (path) => computeHash(readFileSync(path));

async function readAvroRecords(uri) {
  const avroRecords = [];
  // The decoder would not report a missing file.
  accessSync(toLocalPath(uri));
  await once(
    avro.createFileDecoder(toLocalPath(uri)).on("data", (record) => avroRecords.push(record)),
    "end",
  );
  return avroRecords;
}

/** Reads the current Iceberg metadata of `table`, or returns undefined if there is none. */
export function readIcebergMetadata(lake, table) {
  const directory = join(lake, "_fde/iceberg", table, "metadata");
  if (!existsSync(join(directory, "version-hint.text"))) return undefined;
  return JSON.parse(
    readFileSync(join(directory, `v${readFileSync(join(directory, "version-hint.text"))}.metadata.json`)),
  );
}

export const readManifests = (snapshot) => readAvroRecords(snapshot["manifest-list"]);

export const DELETED_STATUS = 2;

export async function readManifestEntries(snapshot) {
  const manifests = await readManifests(snapshot);
  return (await Promise.all(manifests.map(({ manifest_path }) => readAvroRecords(manifest_path)))).flat();
}

/** Lists the `data_file` of each live manifest entry in `snapshot`. */
export const listIcebergFiles = async (snapshot) =>
  (await readManifestEntries(snapshot))
    .filter(({ status }) => status !== DELETED_STATUS)
    .map(({ data_file }) => data_file);

export function readDeltaLog(lake, table) {
  const directory = join(lake, "_fde/delta", table, "_delta_log");
  return existsSync(directory) ? readdirSync(directory).sort() : [];
}

/** Lists the `add` actions of the last version: those of the last checkpoint, and of the commits after it. */
export async function listDeltaFiles(lake, table) {
  const [names, directory] = [readDeltaLog(lake, table), join(lake, "_fde/delta", table, "_delta_log")];
  const checkpoint = names.findLast((name) => name.endsWith(".checkpoint.parquet"));
  const query = `SELECT to_json({'add': add})::VARCHAR FROM '${directory}/${checkpoint}' WHERE add IS NOT NULL`;
  const lines = checkpoint ? (await runDuckDb(query)).flat(2) : [];
  let nextVersion = checkpoint ? Number.parseInt(checkpoint, 10) + 1 : 0;
  for (const name of names.filter(
    (fileName) => fileName.endsWith(".json") && Number.parseInt(fileName, 10) >= nextVersion,
  )) {
    assert.is(Number.parseInt(name, 10), nextVersion++, "the log has a gap");
    lines.push(...readFileSync(join(directory, name), "utf8").trim().split("\n"));
  }
  const files = new Map();
  for (const { add, remove } of lines.map((line) => JSON.parse(line))) {
    if (remove) assert.ok(files.delete(remove.path));
    if (add) files.set(add.path, add);
  }
  return [...files.values()];
}

const formatEpochDay = (days) => new Date(days * 86_400_000).toISOString().slice(0, 10);

/** Each lists a daily table's files in one format, as the day and the hash of the file's bytes. */
export const FORMAT_READERS = {
  async iceberg(lake, table, id) {
    const { snapshots = [], "current-snapshot-id": current } = readIcebergMetadata(lake, table) ?? {};
    const snapshot = snapshots.find((candidate) => candidate["snapshot-id"] === (id ?? current));
    const files = snapshot ? await listIcebergFiles(snapshot) : [];
    return files
      .map(({ partition, file_path }) => `${formatEpochDay(partition.ds)} ${hashFile(toLocalPath(file_path))}`)
      .sort();
  },
  async delta(lake, table) {
    const describeFile = ({ partitionValues, path }) =>
      `${partitionValues.ds} ${hashFile(join(lake, "_fde/delta", table, path))}`;
    return (await listDeltaFiles(lake, table)).map(describeFile).sort();
  },
};

/** Lists a daily table's files in commit `seq`, by default the last, in the same form as `FORMAT_READERS`. */
export const readCommittedFiles = (lake, table, seq) =>
  Object.entries(readLake(lake, seq).objects)
    .filter(([key]) => key.startsWith(`${table}/`))
    .map(([key, object]) => `${/ds=([\d-]+)/.exec(key)[1]} ${/_(\w{32})_/.exec(object)[1]}`)
    .sort();

export async function assertPublished(lake, tables, label = "") {
  for (const table of tables)
    for (const [format, readFiles] of Object.entries(FORMAT_READERS))
      assert.equal(await readFiles(lake, table), readCommittedFiles(lake, table), `${label} ${format} ${table}`);
}
