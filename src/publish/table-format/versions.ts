// A table's versions are numbered files, each made by create-if-absent, so publishers need no lock.

import { parseKeyHash } from "../../lake/keys.ts";
import { readCommit } from "../../lake/log.ts";
import { FdeError } from "../../util/errors.ts";
import { computeHash } from "../../util/hash.ts";
import {
  listOwnedFileKeys,
  parseVersionNumber,
  readTableState,
  STATE_PREFIX,
  type TableLocation,
} from "./table-format.ts";
import { listMetadataKeys, type Version } from "./table-state.ts";

const TABLE_STATE_KEY_PATTERN = /"fde\.edition":"([^"]+)"/;
const CHECKSUM_PATTERN = /(?<="fde\.checksum":")\w*/;

/** Returns the properties that a version's text must include. */
export const buildVersionProperties = (tableStateKey: string) => ({ "fde.edition": tableStateKey, "fde.checksum": "" });

/** Sets the checksum property of `text` to the hash of `text` with that property empty. */
const addChecksum = (text: string): string =>
  text.replace(CHECKSUM_PATTERN, computeHash(text.replace(CHECKSUM_PATTERN, "")));

export const getVersionKey = ({ keyPrefix, format }: TableLocation, number: number): string =>
  keyPrefix + format.formatVersionName(number);

/** Returns the text of version `number`, or undefined if it is missing or corrupt. */
export async function readVersionText(location: TableLocation, number: number): Promise<string | undefined> {
  const text = (await location.store.get(getVersionKey(location, number)))?.toString();
  return text && CHECKSUM_PATTERN.test(text) && text === addChecksum(text) ? text : undefined;
}

export async function readVersion(location: TableLocation, number: number): Promise<Version | undefined> {
  const text = (await readVersionText(location, number)) ?? "";
  const tableStateKey = TABLE_STATE_KEY_PATTERN.exec(text)?.[1];
  const tableState = tableStateKey && (await readTableState(location, tableStateKey));
  return tableState && tableState.url === location.store.url ? { number, text, tableStateKey, tableState } : undefined;
}

export const readHint = async ({ store, keyPrefix, format }: TableLocation): Promise<string | undefined> =>
  (await store.get(keyPrefix + format.hintName))?.toString();

async function probeLatestNumber(location: TableLocation, number: number): Promise<number> {
  return (await location.store.stat(getVersionKey(location, number + 1)))
    ? probeLatestNumber(location, number + 1)
    : number;
}

/**
 * Points the hint at the latest version. A slower publisher may overwrite it, and then finds the later version itself.
 */
async function writeHint(location: TableLocation, number: number): Promise<void> {
  await location.beforeWrite();
  await location.store.put(location.keyPrefix + location.format.hintName, String(number));
  const latestNumber = await probeLatestNumber(location, number);
  if (latestNumber > number) await writeHint(location, latestNumber);
}

/** After a crash, the hint may name an earlier version. */
export async function repairVersionHint(location: TableLocation, { number }: Version): Promise<void> {
  if ((await readHint(location)) !== String(number)) await writeHint(location, number);
}

/**
 * Finds the latest version in a few requests. The hint is reliable only if no other publisher is running or was
 * interrupted.
 */
export async function readHintedVersion(location: TableLocation): Promise<Version | undefined> {
  const hint = (await readHint(location)) ?? "";
  return /^\d+$/.test(hint) ? readVersion(location, await probeLatestNumber(location, Number(hint))) : undefined;
}

/** Returns the numbers of the versions among `keys`, newest first. */
export const listVersionNumbers = ({ format }: TableLocation, keys: readonly string[]): number[] =>
  keys.flatMap((key) => format.versionPattern.exec(key)?.slice(1).map(Number) ?? []).sort((a, b) => b - a);

export const listKeys = async ({ store, keyPrefix }: TableLocation): Promise<string[]> =>
  (await store.list(keyPrefix)).map(({ key }) => key);

export interface VersionListing {
  readonly keys: readonly string[];
  readonly latest?: Version | undefined;
  /** Set if the table is corrupt, so that no version can be added: the reason. */
  readonly errorMessage?: string | undefined;
}

async function inspectVersions(location: TableLocation, keys: readonly string[]): Promise<VersionListing> {
  const [number] = listVersionNumbers(location, keys);
  // A hint or a checkpoint is written only after its version.
  const orphanedKey = keys.find(
    (key) => !parseKeyHash(key) && (number === undefined || parseVersionNumber(key) > number),
  );
  if (orphanedKey) return { keys, errorMessage: `the version of ${orphanedKey} is missing` };
  if (number === undefined) return { keys };
  const latest = await readVersion(location, number);
  if (!latest || !(await readCommit(location.store, latest.tableState.commit)))
    return { keys, errorMessage: `version ${number} is corrupt, or was not written for this lake` };
  const existingKeys = new Set(keys);
  const replayKeys = location.format.listReplayKeys?.(location, latest, keys) ?? [];
  const missingKey = [
    ...listMetadataKeys(latest),
    ...replayKeys,
    ...(await listOwnedFileKeys(location, latest.tableState)),
  ].find((key) => !existingKeys.has(key));
  return missingKey ? { keys, errorMessage: `${missingKey} is missing` } : { keys, latest };
}

/**
 * Finds the latest version from a listing. A listing made during another publisher's writes may be inconsistent, so an
 * error is returned only if two consecutive listings show it.
 */
export async function findLatestVersion(
  location: TableLocation,
  listedKeys?: readonly string[],
  previousError?: string,
): Promise<VersionListing> {
  const listing = await inspectVersions(location, listedKeys ?? (await listKeys(location)));
  return listing.errorMessage && listing.errorMessage !== previousError
    ? findLatestVersion(location, undefined, listing.errorMessage)
    : listing;
}

/** Deletes the state records first, so that a partly deleted table is never mistaken for a valid one. */
export async function removeTable(location: TableLocation, keys: readonly string[]): Promise<void> {
  const isRecord = (key: string): boolean => key.startsWith(`${location.keyPrefix}${STATE_PREFIX}/`);
  await location.beforeWrite();
  await location.store.delete(keys.filter(isRecord));
  await location.store.delete(keys.filter((key) => !isRecord(key)).sort());
}

const MAX_CREATE_ATTEMPTS = 5;

/** Creates version `number` and returns its stored text, or undefined if another publisher has created it. */
export async function createVersion(
  location: TableLocation,
  number: number,
  textWithoutChecksum: string,
): Promise<string | undefined> {
  const { store } = location;
  const [key, text] = [getVersionKey(location, number), addChecksum(textWithoutChecksum)];
  for (let attempt = 0; attempt < MAX_CREATE_ATTEMPTS; attempt++) {
    await location.beforeWrite();
    // After a lost response, an existing version may be this publisher's, and an absent one may still appear.
    const storedText = (await store.create(key, text)) === "created" ? text : (await store.get(key))?.toString();
    if (storedText === undefined) continue;
    if (storedText !== text) return undefined;
    await writeHint(location, number);
    return text;
  }
  throw new FdeError("system", `${store.url} did not confirm ${key}. Nothing is lost: run the command again.`);
}
