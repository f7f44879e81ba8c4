// Reads a lake in the ways that users do.
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { formatFileList } from "../../src/sql/quote.ts";

const serializeSortedRows = (rows) => rows.map((row) => JSON.stringify(Object.entries(row).sort())).sort();

/** Reads every row of `tables` and of their `_latest` views, in a form that can be compared. */
export async function readTableContents(project, tables, options) {
  const views = tables.flatMap((name) => [name, `${name}_latest`]);
  const lists = views.map((name) => `(SELECT coalesce(list(t), []) FROM "${name}" t) AS "${name}"`);
  const [row] = await project.query(`SELECT ${lists.join(", ")}`, options);
  return Object.fromEntries(views.map((name) => [name, serializeSortedRows(row[name])]));
}

/** Reads the rows in the published directory of `table`, as an external reader sees them. */
export async function readPublishedRows(project, table, lake = "lake") {
  const directory = join(project.dir, lake, table);
  const names = existsSync(directory) ? readdirSync(directory, { recursive: true }) : [];
  const paths = names.filter((name) => name.endsWith(".parquet")).map((name) => join(directory, name));
  if (paths.length === 0) return [];
  const rows = await project.query(
    `FROM read_parquet(${formatFileList(paths)}, hive_partitioning = true, union_by_name = true)`,
  );
  return serializeSortedRows(rows.map((row) => ("hour" in row ? { ...row, hour: Number(row.hour) } : row)));
}
