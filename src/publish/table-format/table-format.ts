// The location of one table in one format, and the interface that a format implements.

import type { TableFormatCapabilities } from "../../definition/table-formats/capabilities.ts";
import type { TableFormat } from "../../definition/table-formats/registry.ts";
import type { Engine } from "../../engine/engine.ts";
import { parseKeyHash } from "../../lake/keys.ts";
import type { Store } from "../../storage/store.ts";
import { formatMonth, formatPartitionPath, type Grain, parsePeriod } from "../../time/period.ts";
import { mapConcurrently } from "../../util/concurrency.ts";
import { FdeError } from "../../util/errors.ts";
import { computeHash, createNonce } from "../../util/hash.ts";
import type { PublishOptions } from "../locations.ts";
import type { StoredDataFile, StoredTableState } from "./stored-table-state.ts";
import { type DataFile, getListingKeys, isOwnedFile, type PublishedState, type Version } from "./table-state.ts";
import { decodeDataFile, decodeTableState } from "./table-state-codec.ts";

export interface TableLocation extends PublishOptions {
  readonly store: Store;
  readonly engine: Engine;
  readonly format: Format;
  readonly table: string;
  /** Ends in `/`. */
  readonly keyPrefix: string;
  readonly beforeWrite: () => Promise<void>;
}

/** The inputs for writing one version. */
export interface VersionCommit {
  readonly number: number;
  readonly previous: Version | undefined;
  readonly tableState: PublishedState;
  /** The files of each month that differs from the previous version's. */
  readonly listings: ReadonlyMap<string, readonly DataFile[]>;
  readonly added: readonly DataFile[];
  readonly removed: readonly DataFile[];
}

/** File names are relative to a table's `keyPrefix`. */
export interface Format extends TableFormatCapabilities {
  readonly name: TableFormat;
  readonly firstVersion: number;
  readonly formatVersionName: (number: number) => string;
  /** Matches the name of a version, and captures its number. */
  readonly versionPattern: RegExp;
  /** The name of the file that holds the number of a recent version. */
  readonly hintName: string;
  /** Returns true if a column of the primitive type `stored` can be read as `expected`. */
  readonly canReadAs: (stored: string, expected: string) => boolean;
  /** Writes the files that a version references, and returns the table state that includes them. */
  readonly prepareVersion: (location: TableLocation, versionCommit: VersionCommit) => Promise<PublishedState>;
  /** Returns the text of a version, which must include `properties` as JSON. */
  readonly serializeVersion: (
    location: TableLocation,
    versionCommit: VersionCommit,
    properties: Readonly<Record<string, string>>,
  ) => string;
  /** Returns true if readers need a successor of `version`, even though it has the right columns and partitions. */
  readonly needsCorrection: (location: TableLocation, version: Version) => boolean | Promise<boolean>;
  /** Called after `version` has been created. */
  readonly onVersionCreated?: (location: TableLocation, version: Version) => Promise<void>;
  /** Returns the keys of the log files that readers replay to reach `version`. `keys` lists the table's files. */
  readonly listReplayKeys?: (location: TableLocation, version: Version, keys: readonly string[]) => string[];
  /** Returns true if `key`, one of `listReplayKeys`, is unchanged since it was written. */
  readonly isValidReplayFile?: (location: TableLocation, key: string) => Promise<boolean>;
  /** Makes `retainedVersions`, ordered newest first, independent of all earlier versions. */
  readonly trimHistory: (
    location: TableLocation,
    retainedVersions: readonly Version[],
    keys: readonly string[],
  ) => Promise<void>;
}

/**
 * Returns a key whose basename starts with the version `number`. Once that version exists, a file that it does not
 * reference never will be, so gc needs no clock to distinguish it from a file that a publisher is about to use.
 */
export const createVersionedKey = (
  { keyPrefix }: TableLocation,
  subdirectory: string,
  number: number,
  hash: string,
  extension: string,
): string => `${keyPrefix}${subdirectory}/${number}_${hash}_${createNonce()}.${extension}`;

/** Returns the subdirectory for the copy of the partition `label`. Polars reads Delta's partition values from it. */
export function getDataDirectory({ format }: TableLocation, grain: Grain, label: string): string {
  const period = parsePeriod(label);
  const partitionPath = format.requiresFilesUnderTableRoot ? formatPartitionPath(grain, period) : "";
  return `data/${formatMonth(grain, period)}/${partitionPath}`.slice(0, -1);
}

/** Returns the version number in `key`. NaN for a hint, or for a file that fde did not write. */
export const parseVersionNumber = (key: string): number => Number(/\/v?(\d+)[_.][^/]*$/.exec(key)?.[1]);

/** The subdirectory of a table that holds fde's state records. */
export const STATE_PREFIX = "_fde";

export async function writeVersionedFile(
  location: TableLocation,
  subdirectory: string,
  number: number,
  extension: string,
  bytes: Uint8Array | string,
) {
  const key = createVersionedKey(location, subdirectory, number, computeHash(bytes), extension);
  await location.beforeWrite();
  await location.store.put(key, bytes);
  return key;
}

export const writeRecord = (
  location: TableLocation,
  number: number,
  record: StoredTableState | readonly StoredDataFile[],
): Promise<string> => writeVersionedFile(location, STATE_PREFIX, number, "json", JSON.stringify(record));

/**
 * Returns undefined if the record is missing or corrupt. It is never cached, because an erasure must remove every copy.
 */
async function readRecord<T>({ store }: TableLocation, key: string): Promise<T | undefined> {
  const bytes = await store.get(key);
  return bytes && computeHash(bytes) === parseKeyHash(key) ? JSON.parse(bytes.toString()) : undefined;
}

/** Returns the file list at `key`, or undefined if it is missing or corrupt. */
export const readDataFiles = async (location: TableLocation, key: string): Promise<DataFile[] | undefined> =>
  (await readRecord<StoredDataFile[]>(location, key))?.map(decodeDataFile);

/** Returns the table state at `key`, or undefined if it is missing or corrupt. */
export async function readTableState(location: TableLocation, key: string): Promise<PublishedState | undefined> {
  const stored = await readRecord<StoredTableState>(location, key);
  return stored && decodeTableState(stored);
}

export async function readListing(location: TableLocation, key: string | undefined): Promise<DataFile[]> {
  const files = key ? await readDataFiles(location, key) : [];
  if (files) return files;
  throw new FdeError(
    "system",
    `${location.store.url}/${key} is corrupt or does not exist. Run "fde verify --repair".`,
    {
      code: "OBJECT_NOT_FOUND",
    },
  );
}

export const listDataFiles = async (location: TableLocation, tableState: PublishedState): Promise<DataFile[]> =>
  (await mapConcurrently(getListingKeys(tableState), 8, (key) => readListing(location, key))).flat();

/** Returns the keys of a table state's hard links and converted copies. Skips listings that cannot be read. */
export async function listOwnedFileKeys(location: TableLocation, { months }: PublishedState): Promise<string[]> {
  const keys = Object.values(months).flatMap(({ listing, hasOwnFiles }) => (listing && hasOwnFiles ? [listing] : []));
  const listings = await mapConcurrently(keys, 8, (key) => readDataFiles(location, key));
  return listings.flatMap((files = []) => files.filter(isOwnedFile).map(({ key }) => key));
}
