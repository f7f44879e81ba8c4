// Builds the expressions that identify the rows of a query.
import { createColumnRef, isQuery, listDescendants, listScopeNodes, type Node } from "../../../engine/ast.ts";
import { isAggregate } from "../functions.ts";

export const getRelationName = (relation: Node): string | undefined =>
  (relation.alias || relation.table_name || relation.function?.function_name)?.toLowerCase();

/** Lists the relations of a FROM clause. With `"shown"`, omits the right side of a SEMI or ANTI join. */
export function listRelations(from: Node | undefined, selection: "all" | "shown"): Node[] {
  if (!from || from.type === "EMPTY") return [];
  if (from.type !== "JOIN" || from.alias) return [from];
  const hidesRight = selection === "shown" && /SEMI|ANTI/.test(from.join_type ?? "");
  return [from.left, ...(hidesRight ? [] : [from.right])].flatMap((side) => listRelations(side, selection));
}

/** Renames `relation` to `alias`, which no column may have, and updates the references to it in `query`. */
export function renameRelation(query: Node, relation: Node, alias: string): void {
  const oldName = getRelationName(relation);
  const shadowsName = (subquery: Node): boolean =>
    listRelations(subquery.from_table, "all").some((candidate) => getRelationName(candidate) === oldName);
  for (const node of listDescendants(query, (child) => child !== relation && !(isQuery(child) && shadowsName(child)))) {
    const path = node.column_names ?? (node.class === "FUNCTION" ? node.qualified_name?.path : undefined) ?? [];
    // The last part of a function's path is its own name.
    if (path.length > (node.column_names ? 1 : 2) && path[0]?.toLowerCase() === oldName) path[0] = alias;
    if (oldName && node.relation_name?.toLowerCase() === oldName) node.relation_name = alias;
  }
  relation.alias = alias;
}

/** Returns a reference to each relation in FROM, which DuckDB reads as a struct of its columns unless a column has its name. */
export function getInputRowKeys(query: Node, columnNames: ReadonlySet<string>): Node[] {
  return listRelations(query.from_table, "shown").map((relation, index) => {
    const name = getRelationName(relation);
    const isNamedAfterItsColumn = relation.type === "TABLE_FUNCTION" && !relation.column_name_alias?.length;
    if (name === undefined || (columnNames.has(name) && !isNamedAfterItsColumn))
      renameRelation(query, relation, `__from${index}`);
    return { ...createColumnRef(String(getRelationName(relation))), is_row: true };
  });
}

/** Returns the expressions that identify a row after grouping, as windows and ORDER BY see it. */
export function getGroupedRowKeys(query: Node, columnNames: ReadonlySet<string>): Node[] {
  const items = query.select_list ?? [];
  if (query.aggregate_handling === "FORCE_AGGREGATES") {
    return items.filter((item) => !listScopeNodes(item).some((node) => isAggregate(node) || node.class === "WINDOW"));
  }
  const groups = query.group_expressions ?? [];
  if (groups.length === 0 && !listScopeNodes(query).some(isAggregate)) return getInputRowKeys(query, columnNames);
  return groups.map((group) => (group.literal?.kind === "INTEGER" && items[Number(group.literal.text) - 1]) || group);
}
