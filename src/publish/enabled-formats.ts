// The formats in which a lake is published. They belong to the lake: a config adds to them, and only `unpublish`
// removes one. Unless they are Hive alone, an empty marker file in the intents directory names them. Every run lists
// that directory, so reading them needs no extra request.

import type { Config } from "../definition/config.ts";
import { filterTableFormats, TABLE_FORMATS } from "../definition/table-formats/registry.ts";
import { KEY_PREFIXES } from "../lake/keys.ts";
import { MAIN_BRANCH } from "../lake/log.ts";
import type { Snapshot } from "../lake/snapshot.ts";
import type { ObjectInfo, Store } from "../storage/store.ts";
import { deduplicate } from "../util/collections.ts";

export type PublishFormats = Config["publish"];

export const ALL_FORMATS: PublishFormats = ["hive", ...TABLE_FORMATS];

const MARKER_PREFIX = `${KEY_PREFIXES.intents}forms`;

const findMarkerKeys = (listing: readonly ObjectInfo[]): string[] =>
  listing.map(({ key }) => key).filter((key) => key.startsWith(MARKER_PREFIX));

/**
 * Ends the marker of a lake that has a table format. A marker without it differs from the expected one, so the next run
 * compares every published table with the head, and corrects those that release 0.1.0 wrote.
 */
const TABLE_REVISION = "v2";

function buildMarkerKeys(formats: PublishFormats): string[] {
  const names = deduplicate(formats).sort();
  const suffixes = filterTableFormats(names).length > 0 ? [TABLE_REVISION] : [];
  return names.join() === "hive" ? [] : [[MARKER_PREFIX, ...names, ...suffixes].join("-")];
}

/** Returns the formats that any marker in `listing` names. There are several markers only while the formats change. */
export function listMarkedFormats(listing: readonly ObjectInfo[]): PublishFormats {
  const names = findMarkerKeys(listing).flatMap((key) => key.split("-"));
  return ALL_FORMATS.filter((format) => names.includes(format));
}

export const hasMainBranch = ({ root }: Pick<Snapshot, "root">): boolean => MAIN_BRANCH in root.branches;

/** Returns the lake's formats. It has none before the first commit to main. */
export const listRecordedFormats = (head: Pick<Snapshot, "root">, listing: readonly ObjectInfo[]): PublishFormats =>
  findMarkerKeys(listing).length === 0 && hasMainBranch(head) ? ["hive"] : listMarkedFormats(listing);

export const mergeFormats = (...lists: readonly PublishFormats[]): PublishFormats =>
  ALL_FORMATS.filter((format) => lists.some((formats) => formats.includes(format)));

/** Returns the lake's formats, together with `configFormats`. */
export const readPublishFormats = async (head: Snapshot, configFormats: PublishFormats = []): Promise<PublishFormats> =>
  mergeFormats(listRecordedFormats(head, await head.store.list(KEY_PREFIXES.intents)), configFormats);

/**
 * Returns the formats for which new objects are written. Main reuses the objects of a branch, so a branch uses main's
 * formats, whatever its config has.
 */
export const readObjectFormats = (head: Snapshot, configFormats: PublishFormats): Promise<PublishFormats> =>
  readPublishFormats(head, head.branch !== MAIN_BRANCH && hasMainBranch(head) ? [] : configFormats);

export const areFormatsRecorded = (listing: readonly ObjectInfo[], formats: PublishFormats): boolean =>
  findMarkerKeys(listing).join() === buildMarkerKeys(formats).join();

/** Must be called while an intent exists, which covers the publishing that the change requires. */
export async function recordFormats(
  store: Store,
  listing: readonly ObjectInfo[],
  formats: PublishFormats,
): Promise<void> {
  const markerKeys = buildMarkerKeys(formats);
  for (const key of markerKeys) await store.put(key, "");
  await store.delete(findMarkerKeys(listing).filter((key) => !markerKeys.includes(key)));
}
