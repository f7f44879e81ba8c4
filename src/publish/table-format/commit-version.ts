// Updates one published table to match a commit.
import { randomUUID } from "node:crypto";
import type { Field } from "../../engine/type-tree.ts";
import type { Commit } from "../../lake/log.ts";
import type { Snapshot } from "../../lake/snapshot.ts";
import { compareAscending, getOrCreate, sumBy } from "../../util/collections.ts";
import { mapConcurrently } from "../../util/concurrency.ts";
import { assertDefined } from "../../util/errors.ts";
import { hashJson } from "../../util/hash.ts";
import { prepareDataFile } from "./data-files.ts";
import { findPublishedManifest, type Plan, planTableState } from "./plan.ts";
import { type TableLocation, type VersionCommit, writeRecord } from "./table-format.ts";
import { type DataFile, isOwnedFile, type Month, STATE_REVISION, type Version } from "./table-state.ts";
import { encodeDataFile, encodeTableState } from "./table-state-codec.ts";
import {
  buildVersionProperties,
  createVersion,
  findLatestVersion,
  listKeys,
  readHintedVersion,
  removeTable,
  repairVersionHint,
} from "./versions.ts";

/** Writes the data files and listings that `plan` requires, and returns the description of the new version. */
async function prepareVersionCommit(
  location: TableLocation,
  plan: Plan,
  { seq, time }: Commit,
  previous: Version | undefined,
): Promise<VersionCommit> {
  const number = previous ? previous.number + 1 : location.format.firstVersion;
  const commitInfo = { grain: plan.grain, commit: seq, time: Date.parse(time) };
  const [layouts, layoutIndexes] = [[] as (readonly Field[])[], new Map<string, number>()];
  const [months, listings] = [new Map<string, Month>(), new Map<string, DataFile[]>()];
  const added: DataFile[][] = [];
  for (const { name, chunk, layout: fields, before, change } of plan.months) {
    if (!chunk) continue;
    const layout = getOrCreate(layoutIndexes, hashJson(fields), () => layouts.push(fields) - 1);
    months.set(name, {
      files: 0,
      rows: 0,
      hasOwnFiles: false,
      ...(change ? {} : before),
      chunk,
      layout,
    });
    if (!change) continue;
    const newFiles = await mapConcurrently(change.added, 16, (expected) =>
      prepareDataFile(location, { ...commitInfo, number }, expected),
    );
    const files = [...change.kept, ...newFiles].sort((a, b) => compareAscending(a.label, b.label));
    if (files.length === 0) continue;
    const rowCount = sumBy(files, (file) => file.rows);
    const listing = await writeRecord(location, number, files.map(encodeDataFile));
    months.set(name, {
      chunk,
      layout,
      listing,
      files: files.length,
      rows: rowCount,
      hasOwnFiles: files.some(isOwnedFile),
    });
    listings.set(name, files);
    added.push(newFiles);
  }
  const table = { id: previous?.tableState.id ?? randomUUID(), url: location.store.url, revision: STATE_REVISION };
  const schema = { fields: plan.fields, assignedIds: plan.assignedIds, layouts };
  const tableState = { ...table, ...schema, ...commitInfo, months: Object.fromEntries(months) };
  const removed = plan.months.flatMap(({ change }) => change?.removed ?? []);
  return { number, previous, tableState, listings, added: added.flat(), removed };
}

/** Returns false if another publisher created that version first. */
async function tryCommitVersion(location: TableLocation, versionCommit: VersionCommit): Promise<boolean> {
  const { format } = location;
  const { number } = versionCommit;
  const tableState = await format.prepareVersion(location, versionCommit);
  const tableStateKey = await writeRecord(location, number, encodeTableState(tableState));
  const text = await createVersion(
    location,
    number,
    format.serializeVersion(location, { ...versionCommit, tableState }, buildVersionProperties(tableStateKey)),
  );
  if (text) await format.onVersionCreated?.(location, { number, text, tableStateKey, tableState });
  return text !== undefined;
}

/** Returns the version that the next one follows, if any. Removes a corrupt table, so that it is published again. */
async function findBaseVersion(
  location: TableLocation,
  listedKeys: readonly string[] | undefined,
): Promise<Version | undefined> {
  const hintedVersion = listedKeys ? undefined : await readHintedVersion(location);
  if (hintedVersion) return hintedVersion;
  const { keys, latest, errorMessage } = await findLatestVersion(location, listedKeys);
  if (errorMessage) await removeTable(location, keys);
  if (latest) await repairVersionHint(location, latest);
  return latest;
}

/** `listedKeys` is the table's keys, if the caller has listed them because the version hint may be wrong. */
export async function commitTableVersion(
  location: TableLocation,
  head: Snapshot,
  listedKeys?: readonly string[],
): Promise<void> {
  const commit = assertDefined(head.commit, "head commit");
  const manifest = await findPublishedManifest(head, location.table);
  const previous = await findBaseVersion(location, listedKeys);
  // A version of an earlier revision may need a correction even if it describes this commit.
  const isCurrentRevision = previous?.tableState.revision === STATE_REVISION;
  if (previous && previous.tableState.commit >= commit.seq + (isCurrentRevision ? 0 : 1)) return;
  if (!manifest) return removeTable(location, listedKeys ?? (await listKeys(location)));
  const plan = await planTableState(location, head, manifest, previous);
  if (!plan.isNeeded) return;
  const versionCommit = await prepareVersionCommit(location, plan, commit, previous);
  if (!(await tryCommitVersion(location, versionCommit)))
    await commitTableVersion(location, head, await listKeys(location));
}
