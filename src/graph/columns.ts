import type { Column } from "../engine/types.ts";
import { throwUsageError } from "../util/errors.ts";
import { suggestName } from "../util/format.ts";
import { getPartitionColumns } from "./batch-sql.ts";
import type { Table } from "./types.ts";

export const isPartitionColumn = (name: string): boolean => /^(ds|hour)$/i.test(name);

/** Compares two names without regard to case, as DuckDB does. */
export const isSameName = (a: string, b: string): boolean => a.toLowerCase() === b.toLowerCase();

export function findColumn<T extends { readonly name: string }>(
  columns: readonly T[],
  name: string,
  errorContext = "",
): T {
  const names = columns.map((column) => column.name);
  const match = columns.find((column) => isSameName(column.name, name));
  return match ?? throwUsageError(`there is no column "${name}"${errorContext}. ${suggestName(name, names)}`);
}

/** Throws a usage error if `name` is reserved or is already in `existingColumns`. */
export function checkNewName(name: string, existingColumns: readonly { readonly name: string }[]): void {
  if (isPartitionColumn(name))
    throwUsageError(`"${name}" is reserved for the partition. Give the column another name.`);
  if (name.startsWith("__"))
    throwUsageError(`"${name}" starts with two underscores, which is reserved. Rename the column.`);
  if (existingColumns.some((column) => isSameName(column.name, name))) {
    throwUsageError(`there is already a column "${name}". Give one of them another name, or drop the old one first.`);
  }
}

export function checkNewNames(
  newColumns: readonly { name: string }[],
  existingColumns: readonly { name: string }[] = [],
): void {
  for (const [index, { name }] of newColumns.entries())
    checkNewName(name, [...existingColumns, ...newColumns.slice(0, index)]);
}

/** Returns the columns of `table` followed by its partition columns, as its readers see them. */
export const getVisibleColumns = (table: Pick<Table, "columns" | "grain">): Column[] => [
  ...table.columns,
  ...getPartitionColumns(table.grain),
];
