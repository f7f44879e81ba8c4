// Rejects an erasure that would remove the newest version of a row and leave an older version to take its place.

import { expandOrder, getInstantName } from "../../compiler/sources/instants.ts";
import type { Declaration } from "../../definition/loader/load.ts";
import { getOwnerName, type SourceTable } from "../../graph/types.ts";
import { listInputReaders, listRowVersionings } from "../../ingest/erasure/filter.ts";
import { isErasedColumn, isErasedSql } from "../../ingest/erasure/matcher.ts";
import { buildPeriodRowsSql } from "../../ingest/load/assign-period.ts";
import { withLocalDeliveries } from "../../ingest/load/local-files.ts";
import type { ErasedValue } from "../../lake/ledger.ts";
import type { Snapshot } from "../../lake/snapshot.ts";
import { resolveLedgerScopes } from "../../pipeline/ledger-scopes.ts";
import type { Session } from "../../pipeline/session.ts";
import { FILE_INDEX, PERIOD_NUMBER, RECORD_NUMBER, ROW_ERROR } from "../../sql/internal-names.ts";
import { quoteIdentifier, quoteIdentifiers } from "../../sql/quote.ts";
import { deduplicate, toArray } from "../../util/collections.ts";
import { createLazy } from "../../util/concurrency.ts";
import { throwUsageError } from "../../util/errors.ts";
import { listErasedValues } from "./confirm.ts";
import { createRebuildContext, resolveErasureScope } from "./rebuild.ts";
import type { SearchResult } from "./search.ts";

interface IncrementalDeclaration extends Declaration {
  readonly key?: string | string[];
  readonly changes?: { readonly deleted?: string };
}

/** Returns the name and key of the table that has the rows of `table`, and the condition for a version that is a delete. */
function getVersionRules({ services }: Session, table: SourceTable) {
  if (table.mergeStrategy !== "changes") return { tableName: getOwnerName(table), key: table.key, deletedSql: "false" };
  const { name, key = [], changes }: IncrementalDeclaration = services.getDeclaration(table);
  const deletedSql = table.stream ? "_op IN ('delete', 'truncate')" : (changes?.deleted ?? "false");
  return { tableName: String(name), key: toArray(key), deletedSql };
}

/**
 * Selects the rows of `__versions` that would replace an erased newest version. If `hasTombstones`, an erased version
 * still supersedes the others, but without its values in erased `order` columns.
 */
function buildExposedSql(table: SourceTable, erased: readonly ErasedValue[], hasTombstones: boolean): string {
  const { mergeStrategy, key, order, reads, periodSource } = table;
  const isChanges = mergeStrategy === "changes";
  const scopeColumns =
    isChanges || hasTombstones ? [] : [PERIOD_NUMBER, ...(mergeStrategy === "latest" ? [FILE_INDEX] : [])];
  const timeColumn = periodSource.by === "column" ? periodSource.column : PERIOD_NUMBER;
  const sortColumns = isChanges && order.length === 0 ? [timeColumn] : expandOrder(order, reads);
  const erasedOrder = order
    .filter((name) => isErasedColumn(erased, name))
    .flatMap((name) => [name, getInstantName(name)]);
  const buildIndexSql = (sortSqls: readonly string[]): string =>
    `row_number() OVER (PARTITION BY ${quoteIdentifiers([...scopeColumns, ...key])}
      ORDER BY ${[...sortSqls, FILE_INDEX, RECORD_NUMBER].map((sql) => `${sql} DESC NULLS LAST`)})`;
  const remainingOrder = sortColumns.map((name) =>
    erasedOrder.includes(name) ? `CASE WHEN NOT __is_erased THEN ${quoteIdentifier(name)} END` : quoteIdentifier(name),
  );
  return `FROM (SELECT *, ${buildIndexSql(sortColumns.map(quoteIdentifier))} AS __index_before,
      ${buildIndexSql(hasTombstones ? remainingOrder : ["(NOT __is_erased)", ...remainingOrder])} AS __index_after FROM __versions)
    WHERE __index_after = 1 AND __index_before > 1 AND NOT __is_erased AND NOT __is_deleted`;
}

/** Throws a usage error if a table would show a superseded version of a row after the erasure. */
export async function checkExposedVersions(session: Session, head: Snapshot, { erasure, hits }: SearchResult) {
  const { services, graph } = session;
  const listPaths = (isUnreadable: boolean): string[] =>
    hits.flatMap(({ deliveries, result }) =>
      "problem" in result === isUnreadable ? deliveries.map(({ path }) => path) : [],
    );
  const [redactedPaths, unreadablePaths] = [listPaths(false), new Set(listPaths(true))];
  const readers = listInputReaders(services, graph).filter(
    ({ table }) => !table.holdsRejects && !table.holdsRepeatedHours,
  );
  const loadDeliveryIndexes = createLazy(async () => {
    const context = await createRebuildContext(
      session,
      head,
      await resolveErasureScope(session, head, erasure, redactedPaths),
    );
    return (await resolveLedgerScopes(context)).deliveries.deliveryIndexes;
  });
  /** Calls `work` with a query for the valid rows of `table`, or with none if it has no deliveries. */
  async function withRowsSql(table: SourceTable | undefined, work: (rowsSql?: string) => Promise<boolean>) {
    const deliveries = ((table && (await loadDeliveryIndexes()).get(table.name)?.deliveries) ?? []).filter(
      ({ path }) => !unreadablePaths.has(path),
    );
    if (!table || deliveries.length === 0) return work();
    return withLocalDeliveries(services, deliveries, async (files) =>
      work(`SELECT *, ${isErasedSql(table.reads, listErasedValues(erasure, table.name))} AS __is_erased
        FROM (${await buildPeriodRowsSql(services, table, files, true)}) WHERE ${ROW_ERROR} IS NULL`),
    );
  }
  const ledger = await head.readLedger();
  for (const table of deduplicate(readers.filter(({ match }) => redactedPaths.some(match)).map(({ table }) => table))) {
    const { order, mergeStrategy, reads } = table;
    const { tableName, key, deletedSql } = getVersionRules(session, table);
    const erased = listErasedValues(erasure, table.name);
    const includesErased = (names: readonly string[]): boolean => names.some((name) => isErasedColumn(erased, name));
    if (key.length === 0 || mergeStrategy === "dump" || !includesErased(reads.map(({ name }) => name))) continue;
    const versionings = listRowVersionings(
      readers.filter((reader) => reader.table === table),
      ledger,
    );
    const usesPrimaryKey = versionings.some(({ rowIdentity }) => rowIdentity.primaryKey.length > 0);
    if (usesPrimaryKey || (versionings.length > 0 && !includesErased(order))) continue;
    const bootstrap = readers.find(
      (reader) =>
        reader.table.mergeStrategy === "dump" &&
        services.getDeclaration(reader.table) === services.getDeclaration(table),
    );
    // An erasure by key removes every version, unless it is scoped to the changes and omits the bootstrap.
    if (includesErased(key) && !(bootstrap && erasure.scoped)) continue;
    const bootstrapHint = bootstrap ? ` (in "${tableName}", then in "${table.name}")` : "";
    const isExposed = await withRowsSql(
      table,
      async (rowsSql) =>
        rowsSql !== undefined &&
        withRowsSql(bootstrap?.table, async (bootstrapSql) => {
          // A bootstrap row has no order, so it is the oldest version.
          const rows = await services.engine.queryRows(
            `WITH __versions AS (SELECT *, coalesce((${deletedSql}\n)::BOOLEAN, false) AS __is_deleted FROM (${rowsSql})
            ${bootstrapSql ? `UNION ALL BY NAME SELECT ${quoteIdentifiers(key)}, __is_erased, false AS __is_deleted FROM (${bootstrapSql})` : ""})
          SELECT 1 FROM (${buildExposedSql({ ...table, key }, erased, versionings.length > 0)}) LIMIT 1`,
          );
          return rows.length > 0;
        }),
    );
    if (isExposed)
      throwUsageError(
        `Erasure of column "${erasure.column}" aborted, and nothing was changed: in table "${tableName}", the newest version of a row has the value, and an older version without it would show again. Erase those rows by their key (${key.join(", ")}) first${bootstrapHint}, then run this command again.`,
      );
  }
}
