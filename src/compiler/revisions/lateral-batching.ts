// Release 0.1.0 batched some queries through LATERAL, which lost rows. These rules are frozen, because definition
// hashes depend on them.
import { containsClass, getClauseNodes, listChildren, listDescendants, type Node } from "../../engine/ast.ts";
import { getFunctionName, isAggregate } from "../analysis/functions.ts";

const BATCHED_EXPRESSIONS =
  /^(COLUMN_REF|CONSTANT|PARAMETER|FUNCTION|OPERATOR|COMPARISON|CONJUNCTION|BETWEEN|CASE|CAST|TYPE|STAR|WINDOW|LAMBDA)$/;
const BATCHED_RELATIONS =
  /^(SELECT_NODE|SET_OPERATION_NODE|BASE_TABLE|SUBQUERY|TABLE_FUNCTION|EXPRESSION_LIST|EMPTY|(ORDER|DISTINCT)_MODIFIER)$/;

const comparesColumns = (condition: Node | null | undefined): boolean =>
  listDescendants(condition ?? {}).some(
    ({ left, right }) => left && right && containsClass(left, "COLUMN_REF") && containsClass(right, "COLUMN_REF"),
  );

function wasJoinBatched({ join_type, ref_type, right, condition }: Node): boolean {
  if (join_type === "SEMI") return false;
  if (ref_type === "CROSS") return right?.function?.function_name === "unnest";
  return ref_type === "NATURAL" || (ref_type === "REGULAR" && (!condition || comparesColumns(condition)));
}

function wasNodeBatched(node: Node): boolean {
  if (node.type === "GROUPING_FUNCTION" || (node.group_sets?.length ?? 0) > 1) return false;
  if (isAggregate(node)) return containsClass(node, "COLUMN_REF") || !containsClass(node, "PARAMETER");
  if (node.class === "SUBQUERY") {
    const { subquery_type: type, subquery } = node;
    return type === "ANY" || (type === "EXISTS" && comparesColumns(subquery?.node.where_clause));
  }
  if (node.class) return BATCHED_EXPRESSIONS.test(node.class);
  if (node.type === "JOIN") return wasJoinBatched(node);
  if (node.type === "LIMIT_MODIFIER") return !containsClass(node, "PARAMETER");
  const isSortKey = "null_order" in node;
  return node.type === undefined || isSortKey || BATCHED_RELATIONS.test(node.type);
}

/** DuckDB keeps the row of an ungrouped aggregate that has a count, whatever is above it. */
function isUngroupedWithoutCount(query: Node): boolean {
  const calls = query.select_list && !query.group_expressions?.length ? getClauseNodes(query).filter(isAggregate) : [];
  const isGroupItem = (item: Node): boolean =>
    containsClass(item, "COLUMN_REF") && !listDescendants(item).some(isAggregate);
  const isGroupedByAll = query.aggregate_handling === "FORCE_AGGREGATES" && query.select_list?.some(isGroupItem);
  return calls.length > 0 && !isGroupedByAll && !calls.some((call) => /^count(_star)?$/.test(getFunctionName(call)));
}

/**
 * Returns true if 0.1.0 could lose the row that an ungrouped aggregate gives for no input. That takes a set operation,
 * DISTINCT or ORDER BY above the aggregate.
 */
export function couldLoseAggregateRow(tree: Node): boolean {
  const nodes = listDescendants(tree);
  const ctes = nodes.flatMap((node) => node.cte_map?.map ?? []);
  const findReachable = (node: Node, reachable = new Set<Node>()): Set<Node> => {
    if (reachable.has(node)) return reachable;
    reachable.add(node);
    const readCtes = ctes.filter(({ key }) => key.toLowerCase() === node.table_name?.toLowerCase());
    const children = listChildren(node).filter((child) => child !== node.cte_map);
    for (const next of [...children, ...readCtes.map(({ value }) => value.query_node)]) findReachable(next, reachable);
    return reachable;
  };
  const losesRow = (node: Node): boolean =>
    Boolean(node.setop_type || node.modifiers?.length) && [...findReachable(node)].some(isUngroupedWithoutCount);
  return nodes.every(wasNodeBatched) && nodes.some(losesRow);
}
