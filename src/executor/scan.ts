import { buildEmptyInputSql, buildIntegerTableSql } from "../graph/batch-sql.ts";
import type { Input } from "../graph/types.ts";
import type { BatchRead } from "../planner/batches.ts";
import { INPUT_PARTITION_INDEX, PARTITION_INDEX } from "../sql/internal-names.ts";
import { buildIntegerLookupSql, buildParquetScanSql, quoteIdentifier } from "../sql/quote.ts";
import { groupBy } from "../util/collections.ts";
import { assertDefined } from "../util/errors.ts";
import type { ModelServices } from "./context.ts";

/** Returns a query for the columns that a model reads from an input, and the index of each row's partition. */
export function buildScanSql(
  { engine, batchRowCache }: Pick<ModelServices, "engine" | "batchRowCache">,
  { columns }: Input,
  { parts }: BatchRead,
  paths: ReadonlyMap<string, string>,
): string {
  const storedParts = parts.flatMap(({ object, version }, index) =>
    object ? [{ object, version, index, cachedRows: batchRowCache.findRows(engine, object) }] : [],
  );
  const buildSelectList = (getSourceColumn: (name: string) => string): string =>
    columns.map(({ name, type }) => `${getSourceColumn(name)}::${type} AS ${quoteIdentifier(name)}, `).join("");
  // Files with different schemas are scanned separately, since DuckDB would cast them all to the types of the first.
  const groups = groupBy(storedParts, ({ version, cachedRows }) => cachedRows?.relation ?? version.schemaHash);
  const scans = [...groups.values()].map((group) => {
    const { cachedRows, version } = assertDefined(group[0], "first part");
    const indexes = group.map(({ index }) => index);
    if (cachedRows) {
      const indexMapping = buildIntegerTableSql({
        [PARTITION_INDEX]: group.map((part) => assertDefined(part.cachedRows, "cached rows").partitionIndex),
        [INPUT_PARTITION_INDEX]: indexes,
      });
      const selectList = buildSelectList(quoteIdentifier);
      return `SELECT ${selectList}${INPUT_PARTITION_INDEX} FROM ${cachedRows.relation} JOIN (${indexMapping}) USING (${PARTITION_INDEX})`;
    }
    // Columns are aliased by position, so that none of them can shadow `file_index`.
    const names = version.columns.map(({ name }) => name);
    const selectList = buildSelectList((name) => `c${names.indexOf(name)}`);
    const partitionIndexSql = buildIntegerLookupSql(indexes, "file_index::BIGINT");
    const files = buildParquetScanSql(group.map(({ object }) => assertDefined(paths.get(object), "local path")));
    return `SELECT ${selectList}${partitionIndexSql} AS ${INPUT_PARTITION_INDEX}
      FROM ${files} AS t(${names.map((_, index) => `c${index}`).join(", ")})`;
  });
  return scans.join(" UNION ALL ") || buildEmptyInputSql(columns);
}
