// The schemas, partition specs and snapshots that each metadata file inherits from the previous one.

import { PERIOD_IDS } from "../../engine/types.ts";
import { assertDefined } from "../../util/errors.ts";
import type { VersionCommit } from "../table-format/table-format.ts";
import type { Version } from "../table-format/table-state.ts";
import { buildPartitionSpec, buildSchemaFields, FIRST_PARTITION_ID, type SchemaField } from "./schema.ts";

export interface Snapshot {
  readonly "snapshot-id": number;
  readonly "timestamp-ms": number;
  readonly "schema-id": number;
}

export interface History {
  readonly schemas: readonly { readonly "schema-id": number; readonly fields: readonly SchemaField[] }[];
  readonly "partition-specs": readonly ReturnType<typeof buildPartitionSpec>[];
  readonly "last-partition-id": number;
  readonly snapshots: readonly Snapshot[];
}

export const parseHistory = (version: Version | undefined): History =>
  version
    ? JSON.parse(version.text)
    : { schemas: [], "partition-specs": [], "last-partition-id": FIRST_PARTITION_ID - 1, snapshots: [] };

/** Returns `history` with only `snapshots` and the schemas that they use. */
export const retainSnapshots = <T extends History>(history: T, snapshots: readonly Snapshot[]) => ({
  ...history,
  schemas: history.schemas.filter((schema) =>
    snapshots.some((snapshot) => snapshot["schema-id"] === schema["schema-id"]),
  ),
  snapshots,
  "snapshot-log": snapshots.map((snapshot) => ({
    "snapshot-id": snapshot["snapshot-id"],
    "timestamp-ms": snapshot["timestamp-ms"],
  })),
  "last-updated-ms": Math.max(Date.now(), assertDefined(snapshots.at(-1), "latest snapshot")["timestamp-ms"]),
});

/** Returns true if a partition spec of `version` has a source column that its current schema lacks. */
export const hasUnboundSpec = (version: Version): boolean =>
  parseHistory(version)["partition-specs"].some(
    (spec) => spec["spec-id"] > buildPartitionSpec(version.tableState.grain)["spec-id"],
  );

/**
 * Returns the history that a new version keeps. Readers bind every partition spec to the current schema, so a coarser
 * grain drops the finer specs, and with them every snapshot up to the last one that uses such a spec. A version that
 * corrects the previous one at the same commit replaces that commit's snapshot.
 */
export function inheritHistory({ previous, tableState }: VersionCommit): History {
  const history = parseHistory(previous);
  const currentIds = buildSchemaFields(tableState).map(({ id }) => id);
  const droppedIds: number[] = Object.values(PERIOD_IDS).filter((id) => !currentIds.includes(id));
  const finerSchemaIds = history.schemas
    .filter(({ fields }) => fields.some(({ id }) => droppedIds.includes(id)))
    .map((schema) => schema["schema-id"]);
  const lastFinerIndex = history.snapshots.findLastIndex((snapshot) => finerSchemaIds.includes(snapshot["schema-id"]));
  return {
    ...history,
    "partition-specs": history["partition-specs"].filter(({ fields }) =>
      fields.every((field) => currentIds.includes(field["source-id"])),
    ),
    snapshots: history.snapshots
      .slice(lastFinerIndex + 1)
      .filter((snapshot) => snapshot["snapshot-id"] !== tableState.commit),
  };
}

/** Returns the id of the snapshot that a new one changes, or undefined if the history does not keep that snapshot. */
export const findParentSnapshotId = (versionCommit: VersionCommit): number | undefined =>
  inheritHistory(versionCommit)
    .snapshots.map((snapshot) => snapshot["snapshot-id"])
    .find((id) => id === versionCommit.previous?.tableState.commit);
