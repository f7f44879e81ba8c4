import { listChildren, listDescendants, type Node } from "../../engine/ast.ts";

/** Returns every reference below `node` to a table that is not a CTE of the query. */
export function findTableRefs(node: Node, cteNames: readonly string[] = []): Node[] {
  if (node.type === "BASE_TABLE") {
    const [name = "", ...rest] = node.qualified_name?.path ?? [];
    return rest.length === 0 && cteNames.includes(name.toLowerCase()) ? [] : [node];
  }
  const visibleCteNames = node.cte_name ? [...cteNames, node.cte_name.toLowerCase()] : [...cteNames];
  const cteTableRefs: Node[] = [];
  for (const { key, value } of node.cte_map?.map ?? []) {
    cteTableRefs.push(...findTableRefs(value.query_node, visibleCteNames));
    visibleCteNames.push(key.toLowerCase());
  }
  const body = listChildren(node).filter((child) => child !== node.cte_map);
  return [...cteTableRefs, ...body.flatMap((child) => findTableRefs(child, visibleCteNames))];
}

export const getTableName = (node: Node): string => (node.qualified_name?.path ?? []).join(".").toLowerCase();

export const listLambdaParameters = (node: Node): string[] =>
  node.syntax_type === "LAMBDA_KEYWORD" && node.lhs ? findColumnPaths(node.lhs).flat() : [];

/** Returns the dotted names by which `node` may refer to columns, in lower case. `name.lower()` refers to `name`. */
export function findColumnPaths(node: Node, boundNames: readonly string[] = []): string[][] {
  const parameters = listLambdaParameters(node);
  const receiver = node.class === "FUNCTION" ? node.qualified_name?.path.slice(0, -1) : undefined;
  const paths = [node.column_names ?? receiver ?? [], ...(node.using_columns ?? []).map((name) => [name])]
    .map((path) => path.map((part) => part.toLowerCase()))
    .filter(([first]) => first !== undefined && !boundNames.includes(first));
  return [...paths, ...listChildren(node).flatMap((child) => findColumnPaths(child, [...boundNames, ...parameters]))];
}

/** Returns true if the query `tree` may read columns without naming them. */
export function readsUnnamedColumns(tree: Node): boolean {
  const nodes = listDescendants(tree);
  const tables = nodes.filter(({ type }) => type === "BASE_TABLE");
  const relations = tables.map((table) => (table.alias || String(table.table_name)).toLowerCase());
  return (
    nodes.some(
      (node) =>
        node.class === "STAR" ||
        node.class === "POSITIONAL_REFERENCE" ||
        node.type === "PIVOT" ||
        node.ref_type === "NATURAL",
    ) ||
    tables.some((table) => table.column_name_alias?.length) ||
    findColumnPaths(tree).some((path) => path.length === 1 && relations.includes(String(path[0])))
  );
}
