// Iceberg format 2, as a table that needs no catalog. A snapshot's id and sequence number are those of its commit.

import { icebergCapabilities } from "../../definition/table-formats/iceberg.ts";
import { sumBy } from "../../util/collections.ts";
import { assertDefined } from "../../util/errors.ts";
import { hashJson } from "../../util/hash.ts";
import { HINT_NAMES } from "../locations.ts";
import { getLastFieldId } from "../table-format/field-ids.ts";
import type { Format, TableLocation, VersionCommit } from "../table-format/table-format.ts";
import type { Version } from "../table-format/table-state.ts";
import { createVersion, readVersion } from "../table-format/versions.ts";
import {
  findParentSnapshotId,
  type History,
  hasUnboundSpec,
  inheritHistory,
  parseHistory,
  retainSnapshots,
} from "./history.ts";
import { getFileUri, writeManifests } from "./manifests.ts";
import { buildPartitionSpec, buildSchemaFields, FIRST_PARTITION_ID } from "./schema.ts";

/** Every reader parses all snapshots, and every commit rewrites them. */
const MAX_SNAPSHOTS = 200;

/** A new schema's id is derived from the number of the version that adds it, so no id is reused. */
function resolveSchema({ tableState, previous, number }: VersionCommit): History["schemas"][number] {
  const fields = buildSchemaFields(tableState);
  const existingSchema = parseHistory(previous).schemas.find((schema) => hashJson(schema.fields) === hashJson(fields));
  return existingSchema ?? { ...{ type: "struct" }, "schema-id": number - 1, fields };
}

function buildSummary({ tableState, added, removed }: VersionCommit): Record<string, string> {
  const months = Object.values(tableState.months);
  const summary = {
    operation: removed.length === 0 ? "append" : added.length === 0 ? "delete" : "overwrite",
    "added-data-files": added.length,
    "added-records": sumBy(added, ({ rows }) => rows),
    "deleted-data-files": removed.length,
    "deleted-records": sumBy(removed, ({ rows }) => rows),
    "total-data-files": sumBy(months, ({ files }) => files),
    "total-records": sumBy(months, ({ rows }) => rows),
    "total-delete-files": 0,
    "total-position-deletes": 0,
    "total-equality-deletes": 0,
  };
  return Object.fromEntries(Object.entries(summary).map(([name, value]) => [name, String(value)]));
}

function serializeVersion(
  { keyPrefix }: TableLocation,
  versionCommit: VersionCommit,
  properties: Readonly<Record<string, string>>,
): string {
  const { tableState } = versionCommit;
  const [history, schema, spec] = [
    inheritHistory(versionCommit),
    resolveSchema(versionCommit),
    buildPartitionSpec(tableState.grain),
  ];
  const specs = [...history["partition-specs"].filter((otherSpec) => otherSpec["spec-id"] !== spec["spec-id"]), spec];
  const snapshot = {
    "snapshot-id": tableState.commit,
    "parent-snapshot-id": findParentSnapshotId(versionCommit),
    "sequence-number": tableState.commit,
    "timestamp-ms": tableState.time,
    "schema-id": schema["schema-id"],
    "manifest-list": getFileUri(tableState, assertDefined(tableState.manifestList, "manifest list")),
    summary: buildSummary(versionCommit),
  };
  const metadata = {
    "format-version": 2,
    "table-uuid": tableState.id,
    location: getFileUri(tableState, keyPrefix.slice(0, -1)),
    // With gc on, an engine that expires snapshots would delete the lake's objects.
    properties: { ...properties, "gc.enabled": "false" },
    "last-sequence-number": tableState.commit,
    "last-column-id": getLastFieldId(tableState.assignedIds),
    "current-schema-id": schema["schema-id"],
    schemas: [...history.schemas.filter((otherSchema) => otherSchema["schema-id"] !== schema["schema-id"]), schema],
    "default-spec-id": spec["spec-id"],
    "partition-specs": specs,
    "last-partition-id": Math.max(history["last-partition-id"], FIRST_PARTITION_ID - 1 + spec.fields.length),
    "default-sort-order-id": 0,
    "sort-orders": [{ "order-id": 0, fields: [] }],
    "current-snapshot-id": tableState.commit,
    refs: { main: { "snapshot-id": tableState.commit, type: "branch" } },
    snapshots: [...history.snapshots, snapshot],
  };
  return JSON.stringify(retainSnapshots(metadata, metadata.snapshots.slice(-MAX_SNAPSHOTS)));
}

/** Adds a version without the snapshots before `commit`. On a conflict, retries on top of the newer version. */
async function expireSnapshotsBefore(
  location: TableLocation,
  latest: Version | undefined,
  commit: number,
): Promise<void> {
  const history = parseHistory(latest);
  const snapshots = history.snapshots.filter((snapshot) => snapshot["snapshot-id"] >= commit);
  if (!latest || snapshots.length === history.snapshots.length) return;
  if (!(await createVersion(location, latest.number + 1, JSON.stringify(retainSnapshots(history, snapshots)))))
    await expireSnapshotsBefore(location, await readVersion(location, latest.number + 1), commit);
}

const DECIMAL_PATTERN = /^decimal\((\d+),(\d+)\)$/;

/** Allows the three type promotions of Iceberg format 2. */
function canReadAs(stored: string, expected: string): boolean {
  const [storedDecimal, expectedDecimal] = [DECIMAL_PATTERN.exec(stored), DECIMAL_PATTERN.exec(expected)];
  if (storedDecimal && expectedDecimal)
    return storedDecimal[2] === expectedDecimal[2] && Number(storedDecimal[1]) <= Number(expectedDecimal[1]);
  return stored === expected || ["int>long", "float>double"].includes(`${stored}>${expected}`);
}

export const iceberg: Format = {
  ...icebergCapabilities,
  name: "iceberg",
  firstVersion: 1,
  formatVersionName: (number) => `metadata/v${number}.metadata.json`,
  versionPattern: /\/metadata\/v(\d+)\.metadata\.json$/,
  hintName: HINT_NAMES.iceberg,
  canReadAs,
  prepareVersion: (location, versionCommit) =>
    writeManifests(location, versionCommit, resolveSchema(versionCommit)["schema-id"]),
  serializeVersion,
  needsCorrection: (_, version) => hasUnboundSpec(version),
  trimHistory: (location, retainedVersions) =>
    expireSnapshotsBefore(
      location,
      retainedVersions[0],
      assertDefined(retainedVersions.at(-1), "oldest retained version").tableState.commit,
    ),
};
