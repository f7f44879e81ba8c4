// A Delta log, with classic checkpoints.

import { deltaCapabilities } from "../../definition/table-formats/delta.ts";
import { flattenFields } from "../../engine/type-tree.ts";
import { deduplicate } from "../../util/collections.ts";
import { assertDefined } from "../../util/errors.ts";
import { HINT_NAMES } from "../locations.ts";
import { readFileStatistics } from "../table-format/statistics.ts";
import {
  type Format,
  listDataFiles,
  parseVersionNumber,
  type TableLocation,
  type VersionCommit,
} from "../table-format/table-format.ts";
import { isOwnedFile, type PublishedState, type Version } from "../table-format/table-state.ts";
import { getVersionKey, readVersionText } from "../table-format/versions.ts";
import { buildAddAction, buildTableActions, encodeActions, getDataFileUri } from "./actions.ts";
import {
  formatLogName,
  getCheckpointKey,
  isValidCheckpoint,
  listCheckpoints,
  writeCheckpoint,
  writeLastCheckpoint,
} from "./checkpoint.ts";

/** A reader replays fewer commits than this. Each checkpoint costs as much as listing the whole table. */
const CHECKPOINT_INTERVAL = 20;

/** Keeps the previous version's features, because a protocol may add features but never remove them. */
async function prepareVersion(_: TableLocation, { tableState, previous }: VersionCommit): Promise<PublishedState> {
  const requiredFeatures = flattenFields(tableState.fields).some(({ type }) => type === "TIMESTAMP")
    ? ["timestampNtz"]
    : [];
  return { ...tableState, features: deduplicate([...(previous?.tableState.features ?? []), ...requiredFeatures]) };
}

function serializeVersion(
  location: TableLocation,
  versionCommit: VersionCommit,
  properties: Readonly<Record<string, string>>,
): string {
  const { tableState, previous, added, removed } = versionCommit;
  const previousActions = (previous ? buildTableActions(previous.tableState) : []).map((action) =>
    JSON.stringify(action),
  );
  const operationParameters = { mode: removed.length > 0 ? "Overwrite" : "Append" };
  const commitInfo = { timestamp: tableState.time, operation: "WRITE", operationParameters, engineInfo: "fde" };
  return encodeActions([
    { commitInfo: { ...commitInfo, userMetadata: `commit ${tableState.commit}`, ...properties } },
    ...buildTableActions(tableState).filter((action) => !previousActions.includes(JSON.stringify(action))),
    ...removed.map((file) => ({
      remove: { path: getDataFileUri(location, file), deletionTimestamp: tableState.time, dataChange: true },
    })),
    ...added.map((file) => buildAddAction(location, file, true)),
  ]);
}

async function writeCheckpointIfDue(location: TableLocation, version: Version): Promise<void> {
  if (version.number === 0 || version.number % CHECKPOINT_INTERVAL > 0) return;
  await writeCheckpoint(location, version);
  await writeLastCheckpoint(location, version);
}

function listReplayKeys(location: TableLocation, { number }: Version, keys: readonly string[]): string[] {
  const checkpointNumber = Math.max(-1, ...listCheckpoints(keys).filter((candidate) => candidate <= number));
  const commits = Array.from({ length: number - checkpointNumber }, (_, index) =>
    getVersionKey(location, checkpointNumber + 1 + index),
  );
  return checkpointNumber < 0 ? commits : [getCheckpointKey(location, checkpointNumber), ...commits];
}

async function trimHistory(
  location: TableLocation,
  retainedVersions: readonly Version[],
  keys: readonly string[],
): Promise<void> {
  const [oldest, checkpoints] = [
    assertDefined(retainedVersions.at(-1), "oldest retained version"),
    listCheckpoints(keys),
  ];
  if (!keys.some((key) => key.includes("/_delta_log/") && parseVersionNumber(key) < oldest.number)) return;
  if (!checkpoints.includes(oldest.number)) await writeCheckpoint(location, oldest);
  await writeLastCheckpoint(location, retainedVersions.find(({ number }) => checkpoints.includes(number)) ?? oldest);
}

/**
 * Returns true if release 0.1.0 wrote `version` with a path that some reader misreads: an absolute URI, or a path with
 * no partition values for a file that does not store them either.
 */
async function needsCorrection(location: TableLocation, { tableState }: Version): Promise<boolean> {
  if (tableState.revision !== undefined) return false;
  const files = await listDataFiles(location, tableState);
  if (!files.every(isOwnedFile)) return true;
  if (tableState.grain === "all") return false;
  if (files.some(({ conversionHash }) => conversionHash)) return true;
  const objects = files.map(({ object }) => object);
  return location.checksums.withVerifiedFiles(objects, async (paths) =>
    [...paths.values()].some((path) => !readFileStatistics(path, []).hasPartitionColumns),
  );
}

export const delta: Format = {
  ...deltaCapabilities,
  name: "delta",
  firstVersion: 0,
  formatVersionName: (number) => formatLogName(number, "json"),
  versionPattern: /\/_delta_log\/(\d{20})\.json$/,
  hintName: HINT_NAMES.delta,
  // Many readers do not support Delta's type widening feature.
  canReadAs: (stored, expected) => stored === expected,
  prepareVersion,
  serializeVersion,
  needsCorrection,
  onVersionCreated: writeCheckpointIfDue,
  listReplayKeys,
  isValidReplayFile: async (location, key) =>
    key.endsWith(".json")
      ? Boolean(await readVersionText(location, parseVersionNumber(key)))
      : isValidCheckpoint(location, key),
  trimHistory,
};
