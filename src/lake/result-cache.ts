// Built partitions by cache key. It is only a cache, but with it a resume, a revert or a rename computes nothing.

import type { Store } from "../storage/store.ts";
import { formatMonth, formatPeriod, type Grain, type Period } from "../time/period.ts";
import { getOrCreate, groupBy } from "../util/collections.ts";
import { awaitAll, mapConcurrently } from "../util/concurrency.ts";
import { hasErrorKind } from "../util/errors.ts";
import { computeHash, createNonce } from "../util/hash.ts";
import { type CacheScope, isReadableTag } from "./cache-scope.ts";
import { parseJson, readImmutable } from "./documents.ts";
import { getKeyBasename, KEY_PREFIXES, parseKeyHash } from "./keys.ts";
import type { Partition, Version } from "./manifest.ts";
import { decodeChunk, encodeChunk } from "./manifest-codec.ts";
import type { Snapshot } from "./snapshot.ts";
import type { StoredChunk } from "./stored-chunk.ts";

/** Returns the name of the directory that holds a version's results. */
export const getResultsDirectoryName = ({
  definitionHash,
  schemaHash,
}: Pick<Version, "definitionHash" | "schemaHash">): string => computeHash(definitionHash + schemaHash);

const getResultsPrefix = (version: Version, month: string): string =>
  `${KEY_PREFIXES.results}${getResultsDirectoryName(version)}/${month}/`;

/** Separates a result's `inputs` from its tag. */
const TAG_SEPARATOR = "@";

/** Reads a JSON cache file. Returns undefined if it is corrupt, or if gc has just deleted it. */
export async function readCacheFile<T>(store: Store, key: string): Promise<T | undefined> {
  try {
    const bytes = await readImmutable(store, key);
    const expectedHash = parseKeyHash(key);
    return expectedHash && computeHash(bytes) !== expectedHash ? undefined : parseJson(bytes);
  } catch (error) {
    if (hasErrorKind(error, "system") && !(await store.stat(key))) return undefined;
    throw error;
  }
}

/** Writes a JSON cache file whose key starts with `prefix` and holds the checksum that `readCacheFile` verifies. */
export function writeCacheFile(store: Store, prefix: string, value: unknown): Promise<void> {
  const json = JSON.stringify(value);
  return store.put(`${prefix}${computeHash(json)}_${createNonce()}.json`, json, "disposable");
}

/** Ignores a file without a checksum: 0.1.0 wrote it, and may have computed its results from a corrupt input. */
export async function readResults(store: Store, key: string): Promise<ReadonlyMap<Period, Partition>> {
  const chunk = parseKeyHash(key) ? await readCacheFile<StoredChunk>(store, key) : undefined;
  return chunk ? decodeChunk(chunk).partitions : new Map();
}

/**
 * The objects of `built` must already be durable. A file's name has its first and last period, so lookups skip most
 * files.
 */
export async function recordResults(
  store: Store,
  grain: Grain,
  version: Version,
  built: ReadonlyMap<Period, Partition>,
  tag?: string,
) {
  const addTag = (result: Partition): Partition =>
    tag ? { ...result, inputs: result.inputs + TAG_SEPARATOR + tag } : result;
  const writes = [...groupBy(built, ([period]) => formatMonth(grain, period))].map(([month, entries]) => {
    const periods = entries.map(([period]) => period);
    const labelRange = `${formatPeriod(grain, Math.min(...periods))}_${formatPeriod(grain, Math.max(...periods))}`;
    const partitions = new Map(entries.map(([period, result]) => [period, addTag(result)]));
    const chunk = encodeChunk(grain, { partitions, failures: new Map() });
    return writeCacheFile(store, `${getResultsPrefix(version, month)}${labelRange}_`, chunk);
  });
  await awaitAll(writes);
}

function spansAnyLabel(key: string, labels: readonly string[]): boolean {
  const [first = "", last = ""] = getKeyBasename(key).split("_");
  return labels.some((label) => label >= first && label <= last);
}

/** Deletes the files that may hold a result for one of `periods`, so that a replaced result is never reused. */
export async function discardResults(store: Store, grain: Grain, version: Version, periods: readonly Period[]) {
  await mapConcurrently(
    [...groupBy(periods, (period) => formatMonth(grain, period))],
    8,
    async ([month, monthPeriods]) => {
      const labels = monthPeriods.map((period) => formatPeriod(grain, period));
      const keys = (await store.list(getResultsPrefix(version, month))).map(({ key }) => key);
      await store.delete(keys.filter((key) => spansAnyLabel(key, labels)));
    },
  );
}

export type ResultFinder = (
  requested: readonly { period: Period; inputs: string }[],
) => Promise<Map<Period, Partition>>;

/** Finds the results of one version of a table, listing each directory and reading each file at most once. */
export function createResultFinder(
  { store, filterUsableKeys }: Snapshot,
  grain: Grain,
  version: Version,
  scope?: CacheScope,
): ResultFinder {
  const listings = new Map<string, Promise<string[]>>();
  const resultsByKey = new Map<string, Promise<ReadonlyMap<Period, Partition>>>();
  const listMonthKeys = async (month: string) =>
    (await store.list(getResultsPrefix(version, month))).map(({ key }) => key).sort();
  const readResultsOnce = (key: string) => getOrCreate(resultsByKey, key, () => readResults(store, key));
  return async (requested) => {
    const candidates: [Period, Partition][] = [];
    await mapConcurrently(
      [...groupBy(requested, ({ period }) => formatMonth(grain, period))],
      8,
      async ([month, monthRequests]) => {
        const keys = await getOrCreate(listings, month, () => listMonthKeys(month));
        const labels = keys.length > 0 ? monthRequests.map(({ period }) => formatPeriod(grain, period)) : [];
        const overlappingKeys = keys.filter((key) => spansAnyLabel(key, labels));
        for (const results of await mapConcurrently(overlappingKeys, 16, readResultsOnce)) {
          for (const { period, inputs } of monthRequests) {
            const result = results.get(period);
            if (!result) continue;
            const [resultInputs, tag] = result.inputs.split(TAG_SEPARATOR);
            if (resultInputs === inputs && (await isReadableTag(scope, tag)))
              candidates.push([period, { ...result, inputs, version }]);
          }
        }
      },
    );
    const usableKeys = await filterUsableKeys(candidates.flatMap(([, { object }]) => object ?? []));
    return new Map(candidates.filter(([, { object }]) => !object || usableKeys.has(object)));
  };
}
