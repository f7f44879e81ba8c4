import { quoteLiteral } from "../sql/quote.ts";
import { assertDefined, throwUsageError } from "../util/errors.ts";
import type { Engine } from "./engine.ts";

/** A node of DuckDB's parse tree, with the fields that fde reads. Expressions have a `class`. */
export interface Node {
  type?: string;
  class?: string;
  alias?: string;
  query_location?: number;
  qualified_name?: { path: string[] };
  column_names?: string[];
  literal?: { kind: string; text: string };
  identifier?: string;
  function_name?: string;
  arguments?: { name?: string; expression: Node }[];
  distinct?: boolean;
  filter?: Node | null;
  order_bys?: { orders: Ordering[] };
  partitions?: Node[];
  orders?: Ordering[];
  arg_orders?: Ordering[];
  start?: string;
  end?: string;
  exclude_clause?: string;
  columns?: boolean;
  expr?: Node | null;
  relation_name?: string;
  lhs?: Node;
  syntax_type?: string;
  modifiers?: Node[];
  distinct_on_targets?: Node[];
  cte_map?: { map: { key: string; value: { query_node: Node; aliases?: string[]; materialized?: string } }[] };
  cte_name?: string;
  select_list?: Node[];
  from_table?: Node;
  where_clause?: Node | null;
  group_expressions?: Node[];
  group_sets?: number[][];
  aggregate_handling?: string;
  having?: Node | null;
  qualify?: Node | null;
  sample?: Node | null;
  children?: Node[];
  table_name?: string;
  column_name_alias?: string[];
  function?: Node;
  left?: Node;
  right?: Node;
  condition?: Node | null;
  join_type?: string;
  ref_type?: string;
  using_columns?: string[];
  subquery?: { node: Node };
  subquery_type?: string;
  setop_type?: string;
  case_checks?: { when_expr: Node; then_expr: Node }[];
  else_expr?: Node;
  child?: Node;
  exclude_list?: string[];
  replace_list?: { key: string; value: Node }[];
  qualified_exclude_list?: { table: string; column: string }[];
  rename_list?: { key: { table?: string; column: string }; value: string }[];
  limit?: Node | null;
  offset?: Node | null;
  limit_type?: string;
  is_implicit?: boolean;
  /** Not DuckDB's: set by fde on a tie-break that refers to a relation's whole row. */
  is_row?: boolean;
}

export interface Ordering {
  type: string;
  null_order: string;
  expression: Node;
}

interface ParseResult {
  error_type?: string;
  error_message?: string;
  position?: string;
  statements?: { node: Node }[];
}

async function evaluateToText(engine: Engine, expression: string): Promise<string> {
  const [row] = await engine.queryRows<{ text: string }>(`SELECT ${expression}::VARCHAR AS text`);
  return assertDefined(row, "result row").text;
}

/** Parses `sql`. Throws a usage error unless it is exactly one SELECT. */
export async function parseQuery(engine: Engine, sql: string): Promise<Node> {
  const parsed: ParseResult = JSON.parse(await evaluateToText(engine, `json_serialize_sql(${quoteLiteral(sql)})`));
  if (parsed.error_type === "not implemented") {
    throwUsageError("only a SELECT is allowed here, and a PIVOT must list its values: PIVOT t ON c IN ('a', 'b') ...");
  }
  if (!parsed.statements) {
    const lineNumber = sql.slice(0, Number(parsed.position ?? 0)).split("\n").length;
    const hint = sql.includes("{{") ? ". There are no templates: write a table's name as it is" : "";
    throwUsageError(`${parsed.error_message}${sql.trim().includes("\n") ? ` on line ${lineNumber}` : ""}${hint}.`);
  }
  if (parsed.statements.length !== 1)
    throwUsageError(`expected one SELECT, but found ${parsed.statements.length} statements`);
  return assertDefined(parsed.statements[0], "parsed statement").node;
}

// An absent location is 2^64 - 1, which a JavaScript number cannot represent exactly.
const omitLocations = (key: string, value: unknown) => (key.startsWith("query_location") ? undefined : value);

/** Serializes `node` without source locations, so that equal trees give equal strings. */
export const serializeNode = (node: Node): string => JSON.stringify(node, omitLocations);

export const unparseQuery = (engine: Engine, node: Node): Promise<string> =>
  evaluateToText(
    engine,
    `json_deserialize_sql(${quoteLiteral(`{"error": false, "statements": [{"node": ${serializeNode(node)}}]}`)})`,
  );

export function listChildren(node: Node): Node[] {
  return Object.values(node)
    .flat(Infinity)
    .filter((value): value is Node => typeof value === "object" && value !== null);
}

export const isQuery = (node: Node): boolean => node.type?.endsWith("_NODE") ?? false;

/** Returns `node` and its descendants, except the subtrees for whose root `shouldEnter` returns false. */
export function listDescendants(
  node: Node,
  shouldEnter: (node: Node) => boolean = () => true,
  descendants: Node[] = [],
): Node[] {
  descendants.push(node);
  for (const child of listChildren(node)) if (shouldEnter(child)) listDescendants(child, shouldEnter, descendants);
  return descendants;
}

/** Returns the nodes of one query or expression, without those of its subqueries. */
export const listScopeNodes = (node: Node): Node[] => listDescendants(node, (child) => !isQuery(child));

/** Returns the nodes of a query's clauses other than FROM, without those of its subqueries. */
export const getClauseNodes = (query: Node): Node[] => listScopeNodes({ ...query, from_table: {} });

/** Returns true for `ORDER BY ALL`, which parses as `COLUMNS(*)` alone. Beside other keys, that means the input's columns. */
export function isOrderByAll([first, second]: readonly Ordering[]): boolean {
  const { columns, expr, exclude_list: excluded = [], replace_list: replaced = [] } = first?.expression ?? {};
  return columns === true && !second && !expr && excluded.length + replaced.length === 0;
}

/** Replaces `target` in place, and keeps its alias. */
export function replaceNode(target: Node, replacement: Node): void {
  const { alias = "" } = target;
  for (const field of Object.keys(target)) Reflect.deleteProperty(target, field);
  Object.assign(target, replacement, { alias });
}

export const createSelectAll = (from: Node): Node => ({
  type: "SELECT_NODE",
  cte_map: { map: [] },
  select_list: [{ class: "STAR", type: "STAR" }],
  from_table: from,
  aggregate_handling: "STANDARD_HANDLING",
});

/** Returns the GROUP BY or ORDER BY key for the select item at the zero-based `index`. */
export const createPosition = (index: number): Node => ({
  class: "CONSTANT",
  type: "VALUE_CONSTANT",
  literal: { kind: "INTEGER", text: String(index + 1) },
});

/** Returns true if `node` or a descendant is an expression of one of `classes`. */
export const containsClass = (node: Node, ...classes: string[]): boolean =>
  listDescendants(node).some((descendant) => classes.includes(descendant.class ?? ""));

export const splitConjuncts = (node: Node | null | undefined): Node[] =>
  !node ? [] : node.type === "CONJUNCTION_AND" ? (node.children ?? []).flatMap(splitConjuncts) : [node];

export const createColumnRef = (...names: string[]): Node => ({
  class: "COLUMN_REF",
  type: "COLUMN_REF",
  column_names: names,
});
