import type { Engine } from "../../engine/engine.ts";
import type { SourceTable } from "../../graph/types.ts";
import { formatFileList, quoteIdentifier } from "../../sql/quote.ts";
import { FdeError } from "../../util/errors.ts";

/** Throws if a dump's files repeat a key. Their rows are sorted by key, so only adjacent rows are compared. */
export async function checkKeys(
  engine: Engine,
  { mergeStrategy, key }: SourceTable,
  paths: readonly string[],
): Promise<void> {
  if (mergeStrategy !== "dump" || key.length === 0 || paths.length === 0) return;
  const comparedColumns = paths.length > 1 ? ["__object", ...key] : key;
  const conditions = comparedColumns.map((name) => `${quoteIdentifier(name)} = lag(${quoteIdentifier(name)}) OVER ()`);
  const scanSql = `read_parquet(${formatFileList(paths)}, filename = '__object', hive_partitioning = false)`;
  const duplicates = await engine.queryRows(`SELECT 1 FROM ${scanSql} QUALIFY ${conditions.join(" AND ")} LIMIT 1`);
  if (duplicates.length > 0) throw new FdeError("data", "a key is repeated.");
}
