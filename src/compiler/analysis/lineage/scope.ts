// Resolves the names in a query.

import type { Node } from "../../../engine/ast.ts";
import { isSameName } from "../../../graph/columns.ts";
import { deduplicate } from "../../../util/collections.ts";

/** A column of some relation, with the columns of inputs that it is computed from. */
export interface TracedColumn {
  readonly name: string;
  readonly from: readonly string[];
  /** The name of its relation. */
  readonly relationName?: string;
  /** Set on a column that USING has merged with another, which a bare `*` skips. */
  readonly isMerged?: boolean;
}

export interface TracedRelation {
  readonly columns: readonly TracedColumn[];
  /** The input columns that determine which rows it has. */
  readonly rows: readonly string[];
}

export interface Scope {
  readonly tables: ReadonlyMap<string, () => TracedRelation>;
  /** The visible columns of each nesting level, innermost first. */
  readonly levels: readonly (readonly TracedColumn[])[];
}

/** Thrown where a name cannot be resolved without binding the query. */
export class UntraceableError extends Error {}

export function throwUntraceable(): never {
  throw new UntraceableError();
}

export const createInnerScope = (scope: Scope, ...levels: (readonly TracedColumn[])[]): Scope => ({
  ...scope,
  levels: [...levels, ...scope.levels],
});

export const listSourceColumns = (columns: readonly TracedColumn[]): string[] =>
  deduplicate(columns.flatMap(({ from }) => from));

/** Returns the input columns behind a dotted name: a relation's column, a column with fields, or a relation's whole row. */
export function resolveColumnPath([first = "", second]: readonly string[], { levels }: Scope): string[] {
  for (const level of levels) {
    const relationColumns = level.filter(({ relationName = "" }) => isSameName(relationName, first));
    const matches = [
      relationColumns.filter(({ name }) => second !== undefined && isSameName(name, second)),
      level.filter(({ name, isMerged }) => isSameName(name, first) && !isMerged),
      second === undefined ? relationColumns : [],
    ].find((columns) => columns.length > 0);
    if (matches) return listSourceColumns(matches);
  }
  // `main` and `system` may qualify a function.
  return /^(main|system)$/i.test(first) ? [] : throwUntraceable();
}

export const aliasRelation = (
  relation: TracedRelation,
  relationName: string,
  columnAliases: readonly string[] = [],
): TracedRelation => ({
  ...relation,
  columns: relation.columns.map(({ name, from }, index) => ({
    name: columnAliases[index] ?? name,
    from,
    relationName,
  })),
});

export function expandStar(
  star: Node,
  columns: readonly TracedColumn[],
  traceExpression: (node: Node) => string[],
): TracedColumn[] {
  const { relation_name: relation, exclude_list = [], qualified_exclude_list = [], replace_list, rename_list } = star;
  const starColumns = columns.filter(({ relationName = "", isMerged }) =>
    relation ? isSameName(relationName, relation) : !isMerged,
  );
  if (star.columns || star.expr || starColumns.length === 0) throwUntraceable();
  return starColumns.flatMap(({ name, from, relationName = "" }) => {
    const isThisColumn = ({ table, column }: { table?: string; column: string }): boolean =>
      isSameName(column, name) && isSameName(table || relationName, relationName);
    if (qualified_exclude_list.some(isThisColumn) || exclude_list.some((column) => isThisColumn({ column }))) return [];
    const replaced = replace_list?.find(({ key }) => isSameName(key, name));
    const renamed = rename_list?.find(({ key }) => isThisColumn(key));
    return [{ name: renamed?.value ?? name, from: replaced ? traceExpression(replaced.value) : from }];
  });
}

/** Returns the columns of a join, and the input columns that USING or NATURAL compares. */
export function joinRelations(
  { join_type: type, ref_type, using_columns = [] }: Node,
  left: TracedRelation,
  right: TracedRelation,
) {
  const findNamedColumns = ({ columns }: TracedRelation, name: string) =>
    columns.filter((column) => isSameName(column.name, name) && !column.isMerged);
  const isShared = ({ name, isMerged }: TracedColumn): boolean =>
    !isMerged &&
    (ref_type === "NATURAL"
      ? findNamedColumns(left, name).length > 0 && findNamedColumns(right, name).length > 0
      : using_columns.some((usingColumn) => isSameName(usingColumn, name)));
  const allColumns = [...left.columns, ...right.columns];
  const compared = listSourceColumns(allColumns.filter(isShared));
  if (type === "SEMI" || type === "ANTI") return { columns: left.columns, compared };
  const mergeColumn = (column: TracedColumn): TracedColumn => {
    const rightColumns = findNamedColumns(right, column.name);
    const sides = type === "RIGHT" ? rightColumns : type === "FULL" ? [column, ...rightColumns] : [column];
    return { name: column.name, from: listSourceColumns(sides) };
  };
  const columns = allColumns.flatMap((column, index) => {
    if (!isShared(column)) return [column];
    return [...(index < left.columns.length ? [mergeColumn(column)] : []), { ...column, isMerged: true }];
  });
  return { columns, compared };
}
