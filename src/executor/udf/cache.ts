// Caches the outputs of one `map` function: in DuckDB tables during a run, and in the lake between runs.

import type { MapCall } from "../../graph/types.ts";
import type { Services } from "../../ingest/context.ts";
import { type CacheScope, getWriteTag, isReadableTag } from "../../lake/cache-scope.ts";
import {
  createUdfCacheKey,
  getTaggedUdfPrefix,
  getUdfCachePrefix,
  getUdfUsageKey,
  isUdfResultKey,
  parseUdfTag,
} from "../../lake/udf-cache.ts";
import { UDF_INPUT_KEY } from "../../sql/internal-names.ts";
import {
  buildEmptyRelationSql,
  formatFileList,
  quoteIdentifier,
  quoteIdentifiers,
  quoteLiteral,
} from "../../sql/quote.ts";
import { createTempPath } from "../../storage/temp-directory.ts";
import { getOrCreate } from "../../util/collections.ts";
import { bisectDataErrors } from "../../util/concurrency.ts";
import { assertDefined, hasErrorKind } from "../../util/errors.ts";
import { computeFileHash } from "../../util/hash.ts";

/** Each relation has `__key`, the inputs and the outputs, with one row for each key. */
export interface UdfResultCache {
  /** The outputs computed in this run. */
  readonly newResults: string;
  /** `newResults`, and the cached outputs for all other keys. */
  readonly allResults: string;
  /** Adds the rows of `query` to `newResults`, which must have none of their keys. */
  readonly add: (query: string) => Promise<void>;
  /** Protects the cache from gc for as long as partitions with `definitionHash` are retained. */
  readonly recordUsage: (definitionHash: string) => Promise<unknown>;
}

/** A cache directory with this many files is merged into one file when it is next read. */
const MERGE_FILE_COUNT = 8;

/** Builds an input's key from its text, since SQL treats 0.0 and -0.0 as equal and a function may not. */
export const buildUdfKeySql = ({ reads }: MapCall): string =>
  `to_json([${reads.map(({ name, type }) => `${quoteIdentifier(name)}::${type}::VARCHAR`).join(", ")}])::VARCHAR`;

export async function openUdfResultCache(
  services: Services<"engine" | "store" | "checksums" | "timezone" | "writes">,
  call: MapCall,
  bypassesLake: boolean,
  scope: CacheScope | undefined,
): Promise<UdfResultCache> {
  const { engine, store, checksums, timezone } = services;
  const writes = services.writes && !bypassesLake;
  const keyPrefix = getUdfCachePrefix(call, timezone);
  const writeTag = writes ? await getWriteTag(scope) : undefined;
  const writePrefix = getTaggedUdfPrefix(keyPrefix, writeTag);
  const columns = [...call.reads, ...call.columns];
  const columnList = quoteIdentifiers(columns.map(({ name }) => name));
  // A run's outputs have a higher `__revision` than any that it loaded, and the highest wins. The revision is stored
  // per row so that a concurrent merge of old files cannot make a replaced output the newest again.
  const emptyRows = buildEmptyRelationSql([...columns, { name: "__revision", type: "INTEGER" }]);
  const loadedRows = await engine.materializeQuery(emptyRows);
  const saveRows = async (query: string): Promise<void> => {
    const path = createTempPath(store.scratch);
    await engine.run(`COPY (${query}) TO ${quoteLiteral(path)} (FORMAT parquet, COMPRESSION zstd)`);
    await checksums.putHashedFiles([{ path, key: createUdfCacheKey(writePrefix, await computeFileHash(path)) }]);
  };
  const listFiles = async (): Promise<string[]> => {
    const keys = (await store.list(keyPrefix)).map(({ key }) => key).filter(isUdfResultKey);
    const readableFlags = await Promise.all(keys.map((key) => isReadableTag(scope, parseUdfTag(keyPrefix, key))));
    return keys.filter((_, index) => readableFlags[index]).sort();
  };
  const readFiles = (keys: readonly string[]): Promise<never[]> =>
    checksums.withVerifiedFiles(keys, async (paths) => {
      // Files written by 0.1.0 have no `__revision`.
      const files = `read_parquet(${formatFileList([...paths.values()])}, union_by_name = true, hive_partitioning = false)`;
      await engine.run(`INSERT INTO ${loadedRows} BY NAME FROM ${files}`);
      return [];
    });
  const loadFiles = async (keys: readonly string[]): Promise<readonly string[]> => {
    try {
      // A corrupt file is skipped, so the function is called again for its inputs.
      if (keys.length > 0) await bisectDataErrors<string, void>(keys, readFiles, () => undefined);
      return keys;
    } catch (error) {
      // Another process may have merged the files since they were listed.
      const currentKeys = await listFiles();
      if (!hasErrorKind(error, "system") || keys.every((key) => currentKeys.includes(key))) throw error;
      return loadFiles(currentKeys);
    }
  };

  const loadedKeys = bypassesLake ? [] : await loadFiles(await listFiles());
  // Two processes may both have called the function for an input, with the same revision.
  const cachedResults =
    await engine.materializeQuery(`SELECT ${buildUdfKeySql(call)} AS ${UDF_INPUT_KEY}, ${columnList}, __revision FROM ${loadedRows}
    QUALIFY row_number() OVER (PARTITION BY ${UDF_INPUT_KEY} ORDER BY __revision DESC NULLS LAST, ${columnList}) = 1`);
  await engine.run(`DROP TABLE ${loadedRows}`);
  // A branch never replaces main's files. Main merges a branch's into its own, which outlast an edit to the function.
  const taggedKeys = loadedKeys.filter((key) => parseUdfTag(keyPrefix, key));
  const mergedKeys = writeTag ? taggedKeys : loadedKeys;
  if (writes && (mergedKeys.length >= MERGE_FILE_COUNT || (!writeTag && taggedKeys.length > 0))) {
    await saveRows(`SELECT ${columnList}, __revision FROM ${cachedResults}`);
    await store.delete(mergedKeys);
  }
  const [revisionRow] = await engine.queryRows<{ revision: number }>(
    `SELECT coalesce(max(__revision), 0) + 1 AS revision FROM ${cachedResults}`,
  );
  const { revision } = assertDefined(revisionRow, "revision row");
  const newResults = await engine.materializeQuery(
    `SELECT ${UDF_INPUT_KEY}, ${columnList} FROM ${cachedResults} LIMIT 0`,
  );
  const usageWrites = new Map<string, Promise<unknown>>();
  return {
    newResults,
    allResults: `(FROM ${newResults} UNION ALL
      SELECT ${UDF_INPUT_KEY}, ${columnList} FROM ${cachedResults} ANTI JOIN ${newResults} USING (${UDF_INPUT_KEY}))`,
    recordUsage: (definitionHash) =>
      getOrCreate(
        usageWrites,
        definitionHash,
        async () => writes && store.put(getUdfUsageKey(writePrefix, definitionHash), ""),
      ),
    async add(query) {
      const addedRows = await engine.materializeQuery(`SELECT ${UDF_INPUT_KEY}, ${columnList} FROM (${query})`);
      if (writes) await saveRows(`SELECT ${columnList}, ${revision} AS __revision FROM ${addedRows}`);
      await engine.run(`INSERT INTO ${newResults} FROM ${addedRows}; DROP TABLE ${addedRows}`);
    },
  };
}
