// Builds `views-live.sql`, whose views read the published directories and so need no reloading after a commit.

import { formatType, parseFields } from "../engine/type-tree.ts";
import type { Column } from "../engine/types.ts";
import { formatViewsScript, type ScriptView } from "../query/script.ts";
import { getLatestName } from "../query/views.ts";
import { buildNamedScanSql, buildParquetScanSql, formatFileList, formatGlob, quoteLiteral } from "../sql/quote.ts";
import type { Grain } from "../time/period.ts";
import { deduplicateBy } from "../util/collections.ts";
import { hashJson } from "../util/hash.ts";
import type { PublishFormats } from "./enabled-formats.ts";
import { LIVE_VIEWS_KEY } from "./hive.ts";
import { mergeSchemas } from "./table-format/merge-schemas.ts";

const HEADER = "-- Written by fde. These views follow new commits. Load this file again after a definition changes.\n";
const DISABLED_SCRIPT = '-- Written by fde. These views need "hive" in publish. Without it, use views.sql.\n';

/** Returns SQL for the partition columns, from the end of a file's path. DuckDB skips the files that fail a filter. */
const listPartitionItems = (grain: Grain): string[] =>
  grain === "hour"
    ? ["TRY_CAST(filename[-31:-22] AS DATE) AS ds", "TRY_CAST(filename[-15:-14] AS INTEGER) AS hour"]
    : ["TRY_CAST(filename[-23:-14] AS DATE) AS ds"];

/** Returns every column of a table's partitions, in a type that holds all its values. */
function mergeColumns({ manifest, partitions }: ScriptView): readonly Column[] {
  const versions = deduplicateBy(partitions.map(({ version }) => version).reverse(), ({ schemaHash }) => schemaHash);
  if (versions.length <= 1) return (versions[0] ?? manifest).columns;
  const fields = mergeSchemas(versions.map(({ columns }) => parseFields(columns)));
  return fields.map(({ name, type }) => ({ name, type: formatType(type) }));
}

/**
 * Builds a condition that raises an error unless the current script still has a hash of each of `columns`. A view that
 * was loaded earlier would otherwise round a widened column, and return nulls for a removed one.
 */
function buildSchemaCheckSql(lakeUrl: string, { name, manifest }: ScriptView, columns: readonly Column[]): string {
  const conditions = columns.map(
    (column) => `contains(content, '${hashJson([name, manifest.grain, column.name, column.type]).slice(0, 16)}')`,
  );
  const scriptUrl = `${lakeUrl}/${LIVE_VIEWS_KEY}`;
  const message = quoteLiteral(`The columns of ${name} have changed. Load ${scriptUrl} again.`);
  return `(SELECT CASE WHEN bool_or(${conditions.join(" AND ")}) THEN true ELSE error(${message}) END
  FROM read_text(${formatFileList([scriptUrl])}))`;
}

function buildLiveViewSql(lakeUrl: string, view: ScriptView): string {
  const { name, table, manifest, partitions } = view;
  if (name !== table || manifest.grain === "all")
    return `FROM ${buildParquetScanSql([`${lakeUrl}/${getLatestName(table)}/data.parquet`])}`;
  const directoryPatterns = manifest.grain === "hour" ? ["ds=*", "hour=*"] : ["ds=*"];
  const columns = mergeColumns(view);
  const conditions = [buildSchemaCheckSql(lakeUrl, view, columns)];
  let pattern = `/${directoryPatterns.join("/")}/data.parquet`;
  // DuckDB rejects a pattern without a match, so that of a table with no file also matches `<table>_latest`.
  if (!partitions.some(({ object }) => object)) {
    pattern = "*/**/data.parquet";
    conditions.push(`parse_path(filename)[-${directoryPatterns.length + 2}] = ${quoteLiteral(table)}`);
    conditions.push("contains(parse_path(filename)[-2], '=')");
  }
  const { items, scanSql } = buildNamedScanSql(formatGlob(`${lakeUrl}/${table}`, pattern), columns);
  return `SELECT ${[...items, ...listPartitionItems(manifest.grain)].join(", ")} FROM ${scanSql}
WHERE ${conditions.join(" AND ")}`;
}

export const buildLiveScript = (lakeUrl: string, views: readonly ScriptView[], formats: PublishFormats): string =>
  formats.includes("hive")
    ? formatViewsScript(HEADER, views, (view) => buildLiveViewSql(lakeUrl, view))
    : DISABLED_SCRIPT;
