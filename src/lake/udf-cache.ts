// Cached outputs of `map` functions. Each function has a directory of Parquet files, with a column for each input and
// output. It is only a cache, but filling it may have cost money.

import { getMapRevision } from "../compiler/revisions/zone-data.ts";
import type { MapCall } from "../graph/types.ts";
import type { ObjectInfo } from "../storage/store.ts";
import { groupBy } from "../util/collections.ts";
import { createNonce, hashJson } from "../util/hash.ts";
import { getKeyBasename, KEY_PREFIXES } from "./keys.ts";
import { encodeColumn } from "./manifest-codec.ts";

export function getUdfCachePrefix(call: MapCall, timezone: string): string {
  const [inputs, outputs] = [call.reads.map(encodeColumn), call.columns.map(encodeColumn)];
  return `${KEY_PREFIXES.udfCache}${hashJson([call.hash, inputs, outputs, timezone, ...getMapRevision(timezone, call)])}/`;
}

/** A tagged entry is in a subdirectory of the function's directory, named after its tag. */
export const getTaggedUdfPrefix = (keyPrefix: string, tag: string | undefined): string =>
  tag ? `${keyPrefix}${tag}/` : keyPrefix;

export const parseUdfTag = (keyPrefix: string, key: string): string | undefined =>
  /^([^/]+)\//.exec(key.slice(keyPrefix.length))?.[1];

export const createUdfCacheKey = (keyPrefix: string, hash: string): string =>
  `${keyPrefix}${hash}_${createNonce()}.parquet`;

export const isUdfResultKey = (key: string): boolean => key.endsWith(".parquet");

/** Returns the key of an empty file that marks `keyPrefix` as used by partitions with `definitionHash`. */
export const getUdfUsageKey = (keyPrefix: string, definitionHash: string): string => keyPrefix + definitionHash;

/** Returns the files of each cache directory that none of `definitionHashes` uses and in which every file is old. */
export function findExpiredUdfFiles(
  cacheFiles: readonly ObjectInfo[],
  definitionHashes: ReadonlySet<string>,
  isOld: (file: ObjectInfo) => boolean,
) {
  const filesByDirectory = groupBy(cacheFiles, ({ key }) => key.replace(/[^/]*$/, ""));
  return [...filesByDirectory.values()]
    .filter((files) => files.every((file) => isOld(file) && !definitionHashes.has(getKeyBasename(file.key))))
    .flat();
}
