import type { Engine } from "../engine/engine.ts";
import { getMissingTableName } from "../engine/errors.ts";
import { type Rows, readResultRows } from "../engine/results.ts";
import { isVisibleTable } from "../graph/types.ts";
import type { ChecksumVerifier } from "../lake/checksum.ts";
import type { Snapshot } from "../lake/snapshot.ts";
import { quoteIdentifier } from "../sql/quote.ts";
import { FdeError, hasErrorKind } from "../util/errors.ts";
import { suggestName } from "../util/format.ts";
import { findRequiredObjects, listQueryWords } from "./prune.ts";
import { buildViewSql, findViews, listViewNames, type View } from "./views.ts";

const CATALOG_WORD_PATTERN = /^(show|information_schema|duckdb_(views|columns)|pg_catalog)$/;

export function createUnknownViewError(missingName: string, names: readonly string[]): FdeError {
  const visibleNames = names.filter(isVisibleTable);
  const hint =
    visibleNames.length > 0 ? suggestName(missingName, visibleNames) : 'Nothing is built yet: run "fde backfill".';
  return new FdeError("usage", `The lake has no table "${missingName}". ${hint}`, { code: "TABLE_NOT_FOUND" });
}

function toUsageError(error: FdeError, snapshot: Snapshot): FdeError {
  const missingName = getMissingTableName(error);
  return missingName
    ? createUnknownViewError(missingName, listViewNames(snapshot))
    : new FdeError("usage", error.message, { cause: error });
}

/** Runs `sql` over `views`. `paths` maps each object key to its local file. */
export function queryViews<T>(
  engine: Engine,
  views: readonly View[],
  paths: ReadonlyMap<string, string>,
  sql: string,
  consume: (rows: Rows) => Promise<T>,
): Promise<T> {
  const definitions = views.map(
    (view) => `CREATE TEMP VIEW ${quoteIdentifier(view.name)} AS ${buildViewSql(view, (key) => paths.get(key))}`,
  );
  return engine.withConnection(async (connection) => {
    if (definitions.length > 0) await connection.run(definitions.join(";\n"));
    // Not streamed: a streamed result that fails midway ends without an error, as if it were complete.
    return consume(await readResultRows(await connection.run(sql)));
  }, "discard");
}

/** Runs `sql` over the views of one commit, and passes the rows to `consume`. */
export async function runQuery<T>(
  engine: Engine,
  checksums: ChecksumVerifier,
  snapshot: Snapshot,
  sql: string,
  consume: (rows: Rows) => Promise<T>,
): Promise<T> {
  await engine.warmUp();
  const words = listQueryWords(sql);
  const listsTables = [...words].some((word) => CATALOG_WORD_PATTERN.test(word));
  const views = await findViews(snapshot, listsTables ? listViewNames(snapshot) : words);
  // A view that is only listed needs its columns, and none of its files.
  const objects = await findRequiredObjects(engine, sql, await findViews(snapshot, words));
  return checksums.withVerifiedFiles(objects, (paths) =>
    queryViews(engine, views, paths, sql, consume).catch((error) =>
      Promise.reject(hasErrorKind(error, "data") ? toUsageError(error, snapshot) : error),
    ),
  );
}
