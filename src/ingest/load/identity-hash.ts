// Builds SQL for the hash that the versions of one row share.

import { buildIntegerTableSql } from "../../graph/batch-sql.ts";
import type { SourceTable } from "../../graph/types.ts";
import type { InspectedFile } from "../../readers/layout.ts";
import { FILE_INDEX, RECORD_NUMBER } from "../../sql/internal-names.ts";
import { formatFileList, quoteIdentifier, quoteIdentifiers, quoteLiteral } from "../../sql/quote.ts";
import { deduplicate, groupBy } from "../../util/collections.ts";
import { assertDefined } from "../../util/errors.ts";

/** Determines which rows are versions of one row. */
export interface RowIdentity {
  /** The index of the input within which the identity is unique, or `TABLE_SCOPE`. */
  readonly scope: number;
  /** Fields of the pulled files, which need not be declared. If it is empty, the table's `key` is the identity. */
  readonly primaryKey: readonly string[];
}

export const TABLE_SCOPE = -1;

/** Hashes the values as text, so that widening a source column's type changes no identity. */
export const buildIdentitySql = (scopeSql: string, columns: readonly string[]): string =>
  `md5(to_json([${[scopeSql, ...columns.map(quoteIdentifier)].map((sql) => `${sql}::VARCHAR`)}])::VARCHAR)::UUID`;

/** Returns a query for the `__primary_key` of each record, for each input with a primary key. */
export function listPrimaryKeyQueries(
  files: readonly (InspectedFile & { readonly rowIdentity?: RowIdentity | undefined })[],
): string[] {
  const keyedFiles = files.flatMap(({ local, layout, rowIdentity }, fileIndex) =>
    rowIdentity?.primaryKey.length && layout.format === "parquet" ? [{ local, fileIndex, ...rowIdentity }] : [],
  );
  return [...groupBy(keyedFiles, ({ scope }) => scope).values()].map((group) => {
    const { scope, primaryKey } = assertDefined(group[0], "first file of the group");
    const paths = group.map(({ local }) => local);
    const indexesSql = buildIntegerTableSql({ [FILE_INDEX]: group.map(({ fileIndex }) => fileIndex) });
    // A pull from before a key column was added lacks that column, so its rows have no identity.
    const recordsSql = `FROM read_parquet(${formatFileList(deduplicate(paths))}, union_by_name = true,
        hive_partitioning = false, filename = '__path', file_row_number = true)
      UNION ALL BY NAME SELECT ${primaryKey.map((name) => `NULL AS ${quoteIdentifier(name)}`)} WHERE false`;
    return `SELECT ${FILE_INDEX}, file_row_number + 1 AS ${RECORD_NUMBER}, ${buildIdentitySql(`(${scope})`, primaryKey)} AS __primary_key
      FROM (SELECT __path, file_row_number, ${quoteIdentifiers(primaryKey)} FROM (${recordsSql}))
      JOIN (${indexesSql}, unnest([${paths.map(quoteLiteral)}]) AS __path) USING (__path)
      WHERE ${primaryKey.map((name) => `${quoteIdentifier(name)} IS NOT NULL`).join(" AND ")}`;
  });
}

/** Returns the `by` of the row tombstones that are valid for `identity`. */
export const getIdentityKey = (
  { key, order }: Pick<SourceTable, "key" | "order">,
  { scope, primaryKey }: RowIdentity,
): string => JSON.stringify(primaryKey.length > 0 ? [scope, primaryKey] : [scope, key, order]);
