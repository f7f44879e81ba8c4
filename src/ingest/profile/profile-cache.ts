import { getOwnerName, type SourceTable, type Table } from "../../graph/types.ts";
import { KEY_PREFIXES } from "../../lake/keys.ts";
import type { DeliveryEntry } from "../../lake/ledger.ts";
import { readCacheFile, writeCacheFile } from "../../lake/result-cache.ts";
import type { Store } from "../../storage/store.ts";
import { deduplicateBy, sumBy } from "../../util/collections.ts";
import { createLazy, getBalancedSize, mapConcurrently } from "../../util/concurrency.ts";
import { assertDefined, hasErrorKind } from "../../util/errors.ts";
import { hashJson } from "../../util/hash.ts";
import { readPackageVersion } from "../../util/package.ts";
import type { Services } from "../context.ts";
import { startsAfter1970 } from "../load/assign-period.ts";
import { decodeProfile, encodeProfile } from "./profile-codec.ts";
import type { StoredProfileEntry } from "./stored-profile.ts";
import type { FileProfile } from "./types.ts";

export type ProfileCacheServices = Services<
  "store" | "checksums" | "profiler" | "writes" | "reprofiledKeys" | "signal" | "onProgress"
>;

/** Raise this whenever the reader would profile a file differently, or the stored layout changes. */
const READER_VERSION = 4;
/** Each write merges a directory into one file, except for a file above this size that has most of its bytes. */
const LARGE_FILE_BYTES = 16 << 10;
const MAX_GROUP_FILES = 500;
const GROUP_BYTES = { min: 8 << 20, max: 64 << 20 };

const getProfileKeyPrefix = (table: SourceTable, inputIndex: number): string =>
  `${KEY_PREFIXES.profiles}${hashJson([READER_VERSION, table.definitionHash, table.schemaHash, inputIndex, table.holdsRejects ? table.start : startsAfter1970(table), ...(table.skipsNullRecords ? ["skips nulls"] : [])])}/`;

const getRelease = createLazy(readPackageVersion);

/** A key index holds DuckDB's sort keys, whose encoding may differ in another release. */
export const getKeyIndexPrefix = (table: SourceTable): string =>
  `${KEY_PREFIXES.profiles}${hashJson(["key index", getRelease(), getProfileKeyPrefix(table, 0)])}/`;

export const listProfileDirectories = (tables: readonly Table[]): string[] =>
  tables.flatMap((table) =>
    table.kind === "source"
      ? [...table.sourceInputs.map((_, inputIndex) => getProfileKeyPrefix(table, inputIndex)), getKeyIndexPrefix(table)]
      : [],
  );

/**
 * A profile also depends on the file's name, whose extension selects the format and which errors quote. So the
 * profile of a branch's delivery is cached under its path too, where main does not look it up.
 */
const getEntryKey = ({ hash, branch, path }: DeliveryEntry): string => (branch ? `${hash} ${path}` : hash);

async function readProfiles(store: Store, key: string): Promise<[string, FileProfile][] | undefined> {
  const entries = await readCacheFile<StoredProfileEntry[]>(store, key);
  return entries?.map(([hash, stored]) => [hash, decodeProfile(stored)]);
}

function splitIntoGroups(deliveries: readonly DeliveryEntry[], concurrency: number): DeliveryEntry[][] {
  const maxGroupBytes = getBalancedSize(
    sumBy(deliveries, ({ bytes }) => bytes),
    concurrency,
    GROUP_BYTES,
  );
  const groups: DeliveryEntry[][] = [];
  let groupBytes = Infinity;
  for (const delivery of deliveries) {
    if (groupBytes + delivery.bytes / 2 > maxGroupBytes || groups.at(-1)?.length === MAX_GROUP_FILES) {
      groups.push([]);
      groupBytes = 0;
    }
    groups.at(-1)?.push(delivery);
    groupBytes += delivery.bytes;
  }
  return groups;
}

/** Returns the profiles of an input's deliveries, by hash. Computes only those that are not in the lake's cache. */
export async function loadProfiles(
  services: ProfileCacheServices,
  table: SourceTable,
  inputIndex: number,
  deliveries: readonly DeliveryEntry[],
): Promise<Map<string, FileProfile>> {
  if (deliveries.length === 0) return new Map();
  const { store, checksums, profiler } = services;
  const keyPrefix = getProfileKeyPrefix(table, inputIndex);
  const files = (await store.list(keyPrefix)).sort((a, b) => b.size - a.size);
  const keys = files.map(({ key }) => key);
  const cached = await mapConcurrently(keys, 8, (key) => readProfiles(store, key));
  const profiles = new Map(cached.flatMap((entries) => entries ?? []));
  const distinctDeliveries = deduplicateBy(deliveries, ({ hash }) => hash);
  for (const delivery of distinctDeliveries) {
    const branchProfile = delivery.branch ? profiles.get(getEntryKey(delivery)) : undefined;
    if (branchProfile) profiles.set(delivery.hash, branchProfile);
  }
  const isReprofiled = ({ raw = "" }: DeliveryEntry): boolean => services.reprofiledKeys?.has(raw) ?? false;
  const unprofiled = distinctDeliveries.filter((delivery) => !profiles.has(delivery.hash) || isReprofiled(delivery));
  /** A corrupt raw copy gets a profile that holds only the error, and that is never cached. */
  const profileValidFiles = async (
    group: readonly DeliveryEntry[],
    error: unknown,
  ): Promise<[string, FileProfile][]> => {
    const rawKeys = hasErrorKind(error, "data") ? group.flatMap(({ raw }) => raw ?? []) : [];
    const corrupt = await checksums.findCorruptFiles(rawKeys);
    if (corrupt.size === 0) throw error;
    for (const { hash, raw = "" } of group) {
      const problem = corrupt.get(raw)?.message;
      if (problem) profiles.set(hash, { periods: [], undeclared: [], problem, isCorrupt: true });
    }
    const valid = group.filter(({ raw = "" }) => !corrupt.has(raw));
    return valid.length > 0 ? profiler.profileDeliveries(table, inputIndex, valid, false) : [];
  };
  let doneBytes = 0;
  const computed = await mapConcurrently(
    splitIntoGroups(unprofiled, profiler.concurrency),
    profiler.concurrency,
    async (group) => {
      services.signal?.throwIfAborted();
      const entries = await profiler
        .profileDeliveries(table, inputIndex, group, group.length === unprofiled.length)
        .catch((error) => profileValidFiles(group, error));
      doneBytes += sumBy(group, ({ bytes }) => bytes);
      services.onProgress?.({
        step: "reading",
        table: getOwnerName(table),
        done: doneBytes,
        total: sumBy(unprofiled, ({ bytes }) => bytes),
      });
      return entries;
    },
  );
  for (const [hash, profile] of computed.flat()) profiles.set(hash, profile);
  if (services.writes && computed.some((entries) => entries.length > 0)) {
    const largeFileBytes = Math.max(LARGE_FILE_BYTES, 0.8 * sumBy(files, ({ size }) => size));
    const keepsLargestFile = !unprofiled.some(isReprofiled) && (files[0]?.size ?? 0) > largeFileBytes;
    const keptFileCount = keepsLargestFile ? 1 : 0;
    const merged = new Map(cached.slice(keptFileCount).flatMap((entries) => entries ?? []));
    const entryKeys = new Map(unprofiled.map((delivery) => [delivery.hash, getEntryKey(delivery)]));
    for (const [hash, profile] of computed.flat()) merged.set(assertDefined(entryKeys.get(hash), "entry key"), profile);
    await writeCacheFile(
      store,
      keyPrefix,
      [...merged].map(([entryKey, profile]): StoredProfileEntry => [entryKey, encodeProfile(profile)]),
    );
    await store.delete(keys.slice(keptFileCount));
  }
  return profiles;
}
