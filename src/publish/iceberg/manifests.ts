// Writes one manifest per month, so that a commit rewrites only the months that it changed, and the manifest list.
// The files that a commit deleted are in one more manifest, which only that commit's snapshot lists.
import { isAbsolute } from "node:path";
import { formatType } from "../../engine/type-tree.ts";
import { sumBy } from "../../util/collections.ts";
import { assertDefined } from "../../util/errors.ts";
import { findFieldByName } from "../table-format/merge-schemas.ts";
import {
  readListing,
  type TableLocation,
  type VersionCommit,
  writeVersionedFile,
} from "../table-format/table-format.ts";
import type { DataFile, Manifest, PublishedState, Statistics } from "../table-format/table-state.ts";
import { buildManifestSchema, createOptionalField, encodeAvroFile, MANIFEST_LIST_SCHEMA } from "./avro.ts";
import { findParentSnapshotId, parseHistory } from "./history.ts";
import {
  buildPartitionSpec,
  buildPeriodFields,
  buildSchemaFields,
  encodeBound,
  getFieldId,
  parsePeriodValues,
} from "./schema.ts";

/** Iceberg's readers do not decode percent signs. */
export const getFileUri = ({ url }: PublishedState, key: string): string =>
  `${isAbsolute(url) ? "file://" : ""}${url}/${key}`;

const STATUS = { existing: 0, added: 1, deleted: 2 };

function buildManifestEntry(
  tableState: PublishedState,
  { commit, key, label, rows, bytes, statistics }: DataFile,
): object {
  const getField = (name: string) =>
    assertDefined(findFieldByName(tableState.fields, name), "field of a column statistic");
  const getColumnType = (name: string): string => formatType(getField(name).type);
  const mapByFieldId = (getValue: (column: Statistics) => unknown) =>
    statistics
      .map((column) => ({ key: getFieldId(getField(column[0])), value: getValue(column) }))
      .filter(({ value }) => value !== null);
  return {
    status: commit === tableState.commit ? STATUS.added : STATUS.existing,
    snapshot_id: commit,
    sequence_number: commit,
    file_sequence_number: commit,
    data_file: {
      content: 0,
      file_path: getFileUri(tableState, key),
      file_format: "PARQUET",
      partition: parsePeriodValues(label),
      record_count: rows,
      file_size_in_bytes: bytes,
      value_counts: mapByFieldId(() => rows),
      null_value_counts: mapByFieldId(([, , nullCount]) => nullCount),
      lower_bounds: mapByFieldId(([name, , , min]) =>
        min === null ? null : encodeBound(getColumnType(name), min, "lower"),
      ),
      upper_bounds: mapByFieldId(([name, , , , max]) =>
        max === null ? null : encodeBound(getColumnType(name), max, "upper"),
      ),
    },
  };
}

/** The entry has no statistics, because they may hold a value that the commit has erased. */
const buildDeletedEntry = (tableState: PublishedState, file: DataFile): object => ({
  ...buildManifestEntry(tableState, { ...file, statistics: [] }),
  status: STATUS.deleted,
  snapshot_id: tableState.commit,
});

/** `tableState` gives the manifest's commit, and the schema and the grain of `files`. */
async function writeManifest(
  location: TableLocation,
  { tableState, number }: Pick<VersionCommit, "tableState" | "number">,
  schemaId: number,
  files: readonly DataFile[],
  buildEntry = buildManifestEntry,
): Promise<Manifest> {
  const [periodFields, spec] = [buildPeriodFields(tableState.grain), buildPartitionSpec(tableState.grain)];
  const header = {
    schema: JSON.stringify({ type: "struct", "schema-id": schemaId, fields: buildSchemaFields(tableState) }),
    "schema-id": String(schemaId),
    "partition-spec": JSON.stringify(spec.fields),
    "partition-spec-id": String(spec["spec-id"]),
    "format-version": "2",
    content: "data",
  };
  const schema = buildManifestSchema(periodFields.map(({ id, name, avro }) => createOptionalField(id, name, avro)));
  const bytes = encodeAvroFile(
    schema,
    header,
    files.map((file) => buildEntry(tableState, file)),
  );
  const added = files.filter(({ commit }) => commit === tableState.commit);
  const values = files.map(({ label }) => parsePeriodValues(label));
  return {
    key: await writeVersionedFile(location, "metadata", number, "avro", bytes),
    bytes: bytes.length,
    commit: tableState.commit,
    oldest: files.reduce((oldest, { commit }) => Math.min(oldest, commit), tableState.commit),
    added: { files: added.length, rows: sumBy(added, ({ rows }) => rows) },
    ranges: periodFields.map(({ name }) =>
      [Math.min, Math.max].map((aggregate) => values.map((value) => value[name]).reduce((a, b) => aggregate(a, b))),
    ),
  };
}

type FileCounts = Manifest["added"];

const NO_FILES: FileCounts = { files: 0, rows: 0 };

/** `live` counts the added and existing entries of `manifest`. */
function buildManifestListEntry(
  tableState: PublishedState,
  manifest: Manifest,
  live: FileCounts,
  deleted = NO_FILES,
): object {
  const encodePartitionBound = (value: number | undefined): Buffer =>
    encodeBound("INTEGER", String(assertDefined(value, "partition bound")), "lower");
  return {
    manifest_path: getFileUri(tableState, manifest.key),
    manifest_length: manifest.bytes,
    partition_spec_id: manifest.ranges.length,
    content: 0,
    sequence_number: manifest.commit,
    min_sequence_number: live.files > 0 ? manifest.oldest : manifest.commit,
    added_snapshot_id: manifest.commit,
    added_files_count: manifest.added.files,
    existing_files_count: live.files - manifest.added.files,
    deleted_files_count: deleted.files,
    added_rows_count: manifest.added.rows,
    existing_rows_count: live.rows - manifest.added.rows,
    deleted_rows_count: deleted.rows,
    partitions: manifest.ranges.map(([min, max]) => ({
      contains_null: false,
      contains_nan: false,
      lower_bound: encodePartitionBound(min),
      upper_bound: encodePartitionBound(max),
    })),
  };
}

/** Writes the manifest of the files that a snapshot deletes from its parent, in the parent's schema and grain. */
async function writeDeletionManifest(location: TableLocation, versionCommit: VersionCommit) {
  const { previous, number, removed } = versionCommit;
  if (!previous || removed.length === 0 || findParentSnapshotId(versionCommit) === undefined) return undefined;
  const tableState = { ...previous.tableState, commit: versionCommit.tableState.commit };
  const schemaId = assertDefined(parseHistory(previous).snapshots.at(-1), "parent snapshot")["schema-id"];
  const manifest = await writeManifest(location, { tableState, number }, schemaId, removed, buildDeletedEntry);
  const deleted = { files: removed.length, rows: sumBy(removed, ({ rows }) => rows) };
  return { key: manifest.key, listEntry: buildManifestListEntry(tableState, manifest, NO_FILES, deleted) };
}

/** Bounds are encoded in the table's current types, because PyIceberg cannot read an int's bounds as a long's. */
const hasColumnTypeChanged = ({ tableState, previous }: VersionCommit): boolean =>
  tableState.fields.some(({ name, type }) => {
    const previousType = findFieldByName(previous?.tableState.fields ?? [], name)?.type;
    return typeof previousType === "string" && previousType !== type;
  });

export async function writeManifests(
  location: TableLocation,
  versionCommit: VersionCommit,
  schemaId: number,
): Promise<PublishedState> {
  const months = { ...versionCommit.tableState.months };
  const shouldRewriteAll = hasColumnTypeChanged(versionCommit);
  for (const [name, month] of Object.entries(months)) {
    const files =
      versionCommit.listings.get(name) ?? (shouldRewriteAll ? await readListing(location, month.listing) : []);
    if (files.length > 0)
      months[name] = { ...month, manifest: await writeManifest(location, versionCommit, schemaId, files) };
  }
  const deletion = await writeDeletionManifest(location, versionCommit);
  const tableState = { ...versionCommit.tableState, months, deletionManifest: deletion?.key };
  const listEntries = [
    ...Object.values(months).flatMap((month) =>
      month.manifest ? buildManifestListEntry(tableState, month.manifest, month) : [],
    ),
    ...(deletion ? [deletion.listEntry] : []),
  ];
  const commit = String(tableState.commit);
  const header = { "snapshot-id": commit, "sequence-number": commit, "format-version": "2" };
  const manifestListBytes = encodeAvroFile(MANIFEST_LIST_SCHEMA, header, listEntries);
  return {
    ...tableState,
    manifestList: await writeVersionedFile(location, "metadata", versionCommit.number, "avro", manifestListBytes),
  };
}
