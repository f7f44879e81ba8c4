// Maintains a table's key index, so that each delivery's keys are read from it only once.

import { rmSync } from "node:fs";
import type { SourceTable } from "../../graph/types.ts";
import { readCacheFile, writeCacheFile } from "../../lake/result-cache.ts";
import type { Store } from "../../storage/store.ts";
import { groupBy, sumBy } from "../../util/collections.ts";
import { bisectDataErrors } from "../../util/concurrency.ts";
import { assertDefined, hasErrorKind } from "../../util/errors.ts";
import { computeFileHash, createNonce } from "../../util/hash.ts";
import type { DeliveryServices, RowServices, Services } from "../context.ts";
import type { FileError } from "../deliveries.ts";
import type { Delivery } from "../delivery-index.ts";
import { getKeyIndexPrefix } from "../profile/profile-cache.ts";
import { countSupersessions, getDeliveryId, type LocalSegment, mergeSegments, writeSegment } from "./segments.ts";
import type { StoredKeyIndex, StoredSegment, StoredSupersession } from "./stored-key-index.ts";

export type KeyIndexServices = DeliveryServices & RowServices & Services<"store" | "engines" | "writes" | "signal">;

interface SupersessionResult {
  readonly supersessions: readonly StoredSupersession[];
  /** The deliveries whose keys cannot be read. If there is one, the supersessions are unknown. */
  readonly problems: readonly FileError[];
}

const EMPTY_INDEX: StoredKeyIndex = { deliveryIds: [], supersessions: [], segments: [] };
const MAX_GROUP_FILES = 500;
const BYTES_PER_VERSION = 32;

/** Returns an index among `keys` that has all its segments. Concurrent runs can leave several, or incomplete ones. */
async function readKeyIndex(store: Store, keys: readonly string[]): Promise<StoredKeyIndex> {
  for (const key of keys.filter((name) => name.endsWith(".json"))) {
    const index = await readCacheFile<StoredKeyIndex>(store, key);
    if (index?.segments.every((segment) => keys.includes(segment.key))) return index;
  }
  return EMPTY_INDEX;
}

async function writeNewSegments(services: KeyIndexServices, table: SourceTable, deliveries: readonly Delivery[]) {
  const [segments, problems]: [LocalSegment[], FileError[]] = [[], []];
  for (const group of groupBy([...deliveries.entries()], ([index]) => Math.floor(index / MAX_GROUP_FILES)).values()) {
    services.signal?.throwIfAborted();
    await bisectDataErrors(
      group.map(([, delivery]) => delivery),
      async (subset) => [segments.push(await writeSegment(services, table, subset))],
      ({ path }, message) => problems.push({ path, message, blocksTable: true }),
    );
  }
  return { segments, problems };
}

/**
 * Stores `added` as one segment, together with each stored segment that is at most twice as large as the merge so far.
 * The number of segments, and of times that a row is rewritten, is then logarithmic. Returns the index's segments.
 */
async function storeSegments(
  services: KeyIndexServices,
  keyPrefix: string,
  stored: readonly (StoredSegment & LocalSegment)[],
  added: readonly LocalSegment[],
  activeIds: ReadonlySet<string>,
): Promise<StoredSegment[]> {
  const merged = [...added];
  const kept: StoredSegment[] = [];
  for (const { local, ...segment } of stored.toSorted((a, b) => a.rowCount - b.rowCount)) {
    if (!segment.deliveryIds.some((id) => activeIds.has(id))) continue;
    const isSmall = merged.length > 0 && segment.rowCount <= 2 * sumBy(merged, ({ rowCount }) => rowCount + 1);
    if (isSmall) merged.push({ ...segment, local });
    else kept.push(segment);
  }
  if (merged.length === 0) return kept;
  const { local, ...segment } =
    merged.length === 1 ? assertDefined(merged[0], "segment") : await mergeSegments(services, merged, activeIds);
  const key = `${keyPrefix}${await computeFileHash(local)}_${createNonce()}.parquet`;
  await services.checksums.putHashedFiles([{ path: local, key }]);
  return [...kept, { ...segment, key }];
}

/** Updates `previous` for `deliveries`. If the session writes, the result replaces the files at `storedKeys`. */
async function updateKeyIndex(
  services: KeyIndexServices,
  table: SourceTable,
  deliveries: readonly Delivery[],
  previous: StoredKeyIndex,
  storedKeys: readonly string[],
): Promise<SupersessionResult> {
  const { store, checksums } = services;
  const deliveryIds = deliveries.map(getDeliveryId);
  const [activeIds, previousIds] = [new Set(deliveryIds), new Set(previous.deliveryIds)];
  const isOrderKept =
    deliveryIds.filter((id) => previousIds.has(id)).join() ===
    previous.deliveryIds.filter((id) => activeIds.has(id)).join();
  const indexedIds = new Set(previous.segments.flatMap((segment) => segment.deliveryIds));
  const newDeliveries = deliveries.filter((delivery) => !indexedIds.has(getDeliveryId(delivery)));
  const { segments: added, problems } = await writeNewSegments(services, table, newDeliveries);
  const applySegments = async (paths: ReadonlyMap<string, string>): Promise<SupersessionResult> => {
    const stored = previous.segments.map((segment) => ({
      ...segment,
      local: assertDefined(paths.get(segment.key), "segment path"),
    }));
    const base = isOrderKept ? previous : EMPTY_INDEX;
    const supersessions = await countSupersessions(services, [...stored, ...added], base, deliveryIds);
    if (services.writes) {
      const keyPrefix = getKeyIndexPrefix(table);
      const segments = await storeSegments(services, keyPrefix, stored, added, activeIds);
      await writeCacheFile(store, keyPrefix, { deliveryIds, supersessions, segments } satisfies StoredKeyIndex);
      await store.delete(storedKeys.filter((key) => !segments.some((segment) => segment.key === key)));
    }
    return { supersessions, problems };
  };
  try {
    if (problems.length > 0) return { supersessions: [], problems };
    return await checksums.withVerifiedFiles(
      previous.segments.map(({ key }) => key),
      applySegments,
    );
  } finally {
    for (const { local } of added) rmSync(local, { force: true });
  }
}

/** Finds, for each period, the `deliveries` that have the next version of one of its rows. They are sorted by rank. */
export async function findSupersessions(
  sessionServices: KeyIndexServices,
  table: SourceTable,
  deliveries: readonly Delivery[],
): Promise<SupersessionResult> {
  const { store, engines } = sessionServices;
  const keys = (await store.list(getKeyIndexPrefix(table))).map(({ key }) => key);
  const previous = await readKeyIndex(store, keys);
  if (previous.deliveryIds.join() === deliveries.map(getDeliveryId).join())
    return { supersessions: previous.supersessions, problems: [] };
  const byteCount = sumBy(deliveries, ({ rows }) => rows * BYTES_PER_VERSION);
  const services = { ...sessionServices, engine: engines.selectForSize(byteCount, true) };
  return updateKeyIndex(services, table, deliveries, previous, keys).catch((error) => {
    // A stored segment may be corrupt, or a concurrent run may have deleted it. Any other error is raised again.
    if (previous === EMPTY_INDEX || !(hasErrorKind(error, "data") || hasErrorKind(error, "system"))) throw error;
    return updateKeyIndex(services, table, deliveries, EMPTY_INDEX, keys);
  });
}
