// Builds SQL that identifies the versions of one row across periods and deliveries, and orders them.

import { expandOrder } from "../../compiler/sources/instants.ts";
import type { SourceTable } from "../../graph/types.ts";
import { FILE_INDEX, RECORD_NUMBER, ROW_ERROR, ROW_IDENTITY, VERSION_ORDER } from "../../sql/internal-names.ts";
import { buildIntegerLookupSql, quoteIdentifier, quoteLiteral } from "../../sql/quote.ts";
import type { RowServices } from "../context.ts";
import { buildPeriodRowsSql, type ReadableDelivery } from "./assign-period.ts";
import {
  buildIdentitySql,
  getIdentityKey,
  listPrimaryKeyQueries,
  type RowIdentity,
  TABLE_SCOPE,
} from "./identity-hash.ts";
import { buildTombstoneRowsSql } from "./tombstone-rows.ts";

export interface IdentifiedFile extends ReadableDelivery {
  readonly rowIdentity?: RowIdentity | undefined;
}

/** A tombstone was the newest version in its own file. An inherited one loses a tie with a row of the rewritten file. */
const listRowTombstones = (table: SourceTable, files: readonly IdentifiedFile[]) =>
  files.flatMap(({ tombstones = [], rowIdentity }, fileIndex) =>
    tombstones.flatMap((tombstone) => {
      const { identity, by, isInherited } = tombstone;
      if (!identity || !rowIdentity || by !== getIdentityKey(table, rowIdentity)) return [];
      const recordNumber = isInherited ? 0 : Number.MAX_SAFE_INTEGER;
      return [{ tombstone, values: [fileIndex, recordNumber, `${quoteLiteral(identity)}::UUID`] }];
    }),
  );

/**
 * Selects the numbered rows of `files` with `ROW_IDENTITY` and `VERSION_ORDER`. Versions of a `key` follow the table's
 * `order`, and a bad row has no key. Versions of a primary key, valid or not, follow only the order of their pulls.
 * An erased version is a row without a period.
 */
export async function buildIdentifiedRowsSql(
  services: RowServices,
  table: SourceTable,
  files: readonly IdentifiedFile[],
): Promise<string> {
  const rowsSql = await buildPeriodRowsSql(services, table, files, true);
  const buildLookupSql = (getValue: (identity: RowIdentity | undefined) => number): string =>
    buildIntegerLookupSql(
      files.map(({ rowIdentity }) => getValue(rowIdentity)),
      FILE_INDEX,
    );
  const usesKeySql = `${buildLookupSql((identity) => Number(identity?.primaryKey.length === 0))} = 1`;
  const scopeSql = `(${buildLookupSql((identity) => identity?.scope ?? TABLE_SCOPE)})`;
  const sortArguments = expandOrder(table.order, table.reads).map(
    (name) => `${quoteIdentifier(name)}, 'ASC NULLS FIRST'`,
  );
  const orderSql =
    sortArguments.length > 0 ? `CASE WHEN ${usesKeySql} THEN create_sort_key(${sortArguments}) END` : "NULL::BLOB";
  const primaryKeysSql = listPrimaryKeyQueries(files).join(" UNION ALL ");
  const identitySql = `CASE WHEN ${usesKeySql} AND ${ROW_ERROR} IS NULL THEN ${buildIdentitySql(scopeSql, table.key)}
    ELSE ${primaryKeysSql ? "__primary_key" : "NULL"} END`;
  const identifiedSql = `SELECT *, ${identitySql} AS ${ROW_IDENTITY} FROM (${rowsSql})
    ${primaryKeysSql && `LEFT JOIN (${primaryKeysSql}) USING (${FILE_INDEX}, ${RECORD_NUMBER})`}`;
  const tombstoneQueries = buildTombstoneRowsSql(
    table,
    [FILE_INDEX, RECORD_NUMBER, ROW_IDENTITY],
    listRowTombstones(table, files),
  );
  return `SELECT *, ${orderSql} AS ${VERSION_ORDER} FROM (${[identifiedSql, ...tombstoneQueries].join(" UNION ALL BY NAME ")})`;
}

/** Returns the window of a row's versions, oldest first. `rankSql` is the rank of each version's delivery. */
export const buildVersionWindowSql = (rankSql: string): string =>
  `(PARTITION BY ${ROW_IDENTITY} ORDER BY ${VERSION_ORDER} NULLS FIRST, ${rankSql}, ${RECORD_NUMBER})`;
