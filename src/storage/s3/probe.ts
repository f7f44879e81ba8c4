// Tests that a store lets only one writer create a key. Otherwise concurrent runs would silently lose commits.

import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { awaitAll, mapConcurrently } from "../../util/concurrency.ts";
import { throwUsageError } from "../../util/errors.ts";
import { createNonce } from "../../util/hash.ts";
import type { Bucket } from "./bucket.ts";
import { deleteObjects } from "./delete.ts";
import { hasS3ErrorCode } from "./errors.ts";
import { createPutCommand, putBytes } from "./write.ts";

/** Identifies the probe in its cache key, so that a store that passed a weaker probe is tested again. */
export const PROBE_VERSION = 2;

/** A store that lets both writers succeed in each race with probability p passes with probability (1 - p) ** RACE_COUNT. */
const RACE_COUNT = 32;
/** Races overlap, because a store may delay the second writer of a key by a second, as SeaweedFS and R2 do. */
const RACE_CONCURRENCY = 16;

/** Sends a conditional PUT, and returns false if its condition failed. */
const tryCreateObject = (bucket: Bucket, key: string): Promise<boolean> =>
  bucket
    .request("write", key, (client) => client.send(createPutCommand(bucket, key, createNonce(), "*")))
    .then(
      () => true,
      (error) => (hasS3ErrorCode(error, 412) ? false : Promise.reject(error)),
    );

/** Returns a description of the store's defect, or undefined if none was found. `allocateKey` returns an unused key. */
async function findDefect(bucket: Bucket, allocateKey: () => string): Promise<string | undefined> {
  const existingKey = allocateKey();
  await putBytes(bucket, existingKey, "first");
  const isUnsupported = await tryCreateObject(bucket, existingKey).catch(
    (error) => hasS3ErrorCode(error, 304, 501) || Promise.reject(error),
  );
  if (isUnsupported) return "does not honour If-None-Match";

  // A store that checks the condition and then writes without a lock fails only when requests overlap.
  const raceKeys = Array.from({ length: RACE_COUNT }, allocateKey);
  const raceResults = await mapConcurrently(raceKeys, RACE_CONCURRENCY, (key) =>
    awaitAll([tryCreateObject(bucket, key), tryCreateObject(bucket, key)]),
  );
  // Both requests may fail on a correct store, if the first lost its response and was retried.
  const duplicateCount = raceResults.filter((results) => results.every(Boolean)).length;
  if (duplicateCount === 0) return undefined;
  return `does not honour If-None-Match atomically (two writers both created ${duplicateCount} of ${RACE_COUNT} keys)`;
}

/** Throws a usage error unless conditional writes are atomic. Success is cached as an empty file at `markerPath`. */
export async function requireCreateIfAbsent(bucket: Bucket, prefix: string, markerPath: string): Promise<void> {
  if (existsSync(markerPath)) return;
  const keys: string[] = [];
  const defect = await findDefect(bucket, () => {
    const key = `${prefix}_fde/tmp/probe-${createNonce()}`;
    keys.push(key);
    return key;
  });
  // Credentials that may not delete can still commit.
  await deleteObjects(bucket, keys).catch(() => {});
  if (defect) {
    throwUsageError(
      `Cannot keep a lake at s3://${bucket.name}/${prefix}: ${bucket.server} ${defect}, so concurrent runs could ` +
        "overwrite each other's commits. Use AWS S3, R2, MinIO from May 2024 or later, or SeaweedFS 4.18 or later.",
    );
  }
  mkdirSync(dirname(markerPath), { recursive: true });
  writeFileSync(markerPath, "");
}
