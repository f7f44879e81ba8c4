import type { Column } from "../engine/types.ts";
import { getPartitionColumns } from "../graph/batch-sql.ts";
import type { Manifest, Partition } from "../lake/manifest.ts";
import type { Snapshot } from "../lake/snapshot.ts";
import { buildEmptyRelationSql, buildNamedScanSql, formatFileList, quoteIdentifier } from "../sql/quote.ts";
import type { Period } from "../time/period.ts";
import { groupBy } from "../util/collections.ts";
import { mapConcurrently } from "../util/concurrency.ts";
import { assertDefined } from "../util/errors.ts";

const LATEST_SUFFIX = "_latest";

export const getLatestName = (table: string): string => table + LATEST_SUFFIX;

/** Returns the table of which `name` is the `_latest` view, or undefined if it is not such a name. */
export const parseLatestName = (name: string): string | undefined =>
  name.endsWith(LATEST_SUFFIX) ? name.slice(0, -LATEST_SUFFIX.length) : undefined;

/**
 * The name of the column that has each object's path. DuckDB 1.5 skips files only by `filename`, and applies a filter on
 * a table's own column of that name to the path. `__object` is for fde's own DuckDB, which has neither fault.
 */
export type PathColumn = "__object" | "filename";

/** SQL for each partition column, from the period that starts an object's name. DuckDB skips files that fail a filter. */
const PARTITION_COLUMN_SQL: Readonly<Record<string, (pathColumn: PathColumn) => string>> = {
  ds: (pathColumn) => `parse_filename(${pathColumn})[:10]::DATE`,
  hour: (pathColumn) => `parse_filename(${pathColumn})[12:13]::INTEGER`,
};

/** Returns a common type that keeps the scale. DuckDB would round the fraction if two decimals need over 38 digits. */
export function findCommonDecimalType(types: readonly string[]): string | undefined {
  const scales = types
    .map(
      (type) =>
        /^DECIMAL\(\d+,(\d+)\)$/.exec(type)?.[1] ?? (type.endsWith("INT") || type === "INTEGER" ? 0 : Number.NaN),
    )
    .map(Number);
  return new Set(types).size > 1 && Math.max(...scales) > 0 ? `DECIMAL(38,${Math.max(...scales)})` : undefined;
}

type PathResolver = (key: string) => string | undefined;

/** The fields of a partition that a query needs. */
export type ViewPartition = Pick<Partition, "version" | "object">;

/** Builds a scan of `paths` that has `pathColumn`, and the select items for `columns`. */
function buildObjectScanSql(paths: readonly string[], columns: readonly Column[], pathColumn: PathColumn) {
  if (columns.some(({ name }) => name.toLowerCase() === pathColumn))
    return buildNamedScanSql(formatFileList(paths), columns);
  return {
    items: columns.map(({ name, type }) => `${quoteIdentifier(name)}::${type} AS ${quoteIdentifier(name)}`),
    scanSql: `read_parquet(${formatFileList(paths)}, filename = '${pathColumn}', hive_partitioning = false)`,
  };
}

/**
 * Builds a query for the rows of `partitions`, which are oldest first. Partitions with different schemas are read
 * separately and combined by column name, so that a widened type stays exact. A partition for which `resolvePath`
 * returns undefined contributes only its columns.
 */
export function buildPartitionsSql(
  manifest: Manifest,
  partitions: readonly ViewPartition[],
  resolvePath: PathResolver,
  pathColumn: PathColumn = "__object",
): string {
  const periodColumns = getPartitionColumns(manifest.grain);
  const partitionsBySchema = groupBy(partitions.toReversed(), ({ version }) => version.schemaHash);
  const getColumns = ([first]: readonly ViewPartition[]): readonly Column[] => first?.version.columns ?? [];
  const columnsByName = groupBy([...partitionsBySchema.values()].flatMap(getColumns), ({ name }) => name.toLowerCase());
  const listTypes = (name: string): string[] => columnsByName.get(name.toLowerCase())?.map(({ type }) => type) ?? [];
  const selects = [...partitionsBySchema.values()].map((group) => {
    const columns = getColumns(group).map(({ name, type }) => ({
      name,
      type: findCommonDecimalType(listTypes(name)) ?? type,
    }));
    const paths = group
      .map(({ object }) => (object && resolvePath(object)) || "")
      .filter(Boolean)
      .reverse();
    if (paths.length === 0) return buildEmptyRelationSql([...columns, ...periodColumns]);
    const { items, scanSql } = buildObjectScanSql(paths, columns, pathColumn);
    const periodItems = periodColumns.map(({ name }) => `${PARTITION_COLUMN_SQL[name]?.(pathColumn)} AS ${name}`);
    return `SELECT ${[...items, ...periodItems].join(", ")} FROM ${scanSql}`;
  });
  const rowsSql =
    selects.join("\nUNION ALL BY NAME\n") || buildEmptyRelationSql([...manifest.columns, ...periodColumns]);
  const periodColumnList = periodColumns.map(({ name }) => name).join(", ");
  return selects.length > 1 && periodColumnList
    ? `SELECT * EXCLUDE (${periodColumnList}), ${periodColumnList} FROM (${rowsSql})`
    : rowsSql;
}

export interface ViewName {
  readonly name: string;
  /** The underlying table. If it differs from `name`, the view has only the table's newest partition. */
  readonly table: string;
  readonly manifest: Manifest;
}

/** A view with its partitions loaded. */
export interface View extends ViewName {
  /** In period order. A table that is not materialized has none. */
  readonly partitions: readonly (readonly [Period, Partition])[];
}

/** Resolves `names` to views, each after the views that it reads. Unknown names are ignored. */
export async function resolveViews(
  snapshot: Snapshot,
  names: Iterable<string>,
  viewsByName = new Map<string, ViewName>(),
): Promise<ViewName[]> {
  for (const name of names) {
    const table = parseLatestName(name) ?? name;
    const manifest = viewsByName.has(name) ? undefined : await snapshot.readManifest(table);
    if (!manifest || manifest.owner) continue;
    if (manifest.view) await resolveViews(snapshot, manifest.view.reads, viewsByName);
    viewsByName.set(name, { name, table, manifest });
  }
  return [...viewsByName.values()];
}

async function loadViewPartitions(
  snapshot: Snapshot,
  { name, table, manifest }: ViewName,
): Promise<View["partitions"]> {
  if (name === table) return [...assertDefined(await snapshot.readTable(table), "stored table").partitions];
  for (const candidateMonth of Object.keys(manifest.chunks).toReversed()) {
    const { partitions } = assertDefined(
      await snapshot.readTable(table, (month) => month === candidateMonth),
      "stored table",
    );
    if (partitions.size > 0) return [...partitions].slice(-1);
  }
  return [];
}

export const findViews = async (snapshot: Snapshot, names: Iterable<string>): Promise<View[]> =>
  mapConcurrently(await resolveViews(snapshot, names), 8, async (view) => ({
    ...view,
    partitions: await loadViewPartitions(snapshot, view),
  }));

export const listViewNames = ({ tables }: Snapshot): string[] =>
  Object.keys(tables).flatMap((name) => [name, getLatestName(name)]);

export const buildViewSqlFromPartitions = (
  { name, table, manifest }: ViewName,
  partitions: readonly ViewPartition[],
  resolvePath: PathResolver,
): string =>
  manifest.view?.[name === table ? "all" : "latest"] ?? buildPartitionsSql(manifest, partitions, resolvePath);

export const buildViewSql = (view: View, resolvePath: PathResolver): string =>
  buildViewSqlFromPartitions(
    view,
    view.partitions.map(([, partition]) => partition),
    resolvePath,
  );
