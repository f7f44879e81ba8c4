// A stage that must give a row even for no input rows aggregates over a left join, which adds a padding row of nulls.
import { containsClass, createColumnRef, isQuery, listDescendants, type Node } from "../../engine/ast.ts";
import { AGGREGATE_MACROS, getFunctionName, isAggregate } from "./functions.ts";
import { findColumnPaths } from "./references.ts";

/** Returns the path of `x` in the method call `x.name(...)`, or an empty path for a plain call. */
export function getReceiverPath({ qualified_name: qualifiedName }: Node): string[] {
  const path = qualifiedName?.path.slice(0, -1) ?? [];
  return /^(main|system|system\.main)$/i.test(path.join(".")) ? [] : path;
}

/** The columns that DuckDB names itself: those of VALUES, WITH ORDINALITY, `json_each` and `json_tree`. */
const GENERATED_COLUMN = /^(col\d+|ordinality|key|value|type|atom|id|parent|fullkey|path|rowid)$/;

const hasGeneratedColumns = (node: Node): boolean =>
  node.type === "EXPRESSION_LIST" || /^(json_|unnest)/.test(getFunctionName(node.function ?? {}));

/**
 * Returns the aggregates that are written inside the subqueries of `expression` but read only the stage's columns. SQL
 * computes those over the stage's rows. A stage's subquery reads no table, so its text shows the names that it defines.
 */
export function findOuterAggregates(expression: Node): Node[] {
  if (isAggregate(expression)) return [];
  const subqueries = listDescendants(expression, (node) => !isAggregate(node)).filter(isQuery);
  const nodes = [...new Set(subqueries.flatMap((query) => listDescendants(query)))];
  const definedNames = nodes
    .flatMap((node) => [
      node.alias ?? "",
      getFunctionName(node.function ?? {}),
      ...(node.column_name_alias ?? []),
      ...(node.cte_map?.map ?? []).flatMap(({ key, value }) => [key, ...(value.aliases ?? [])]),
    ])
    .map((name) => name.toLowerCase());
  const isInner = ([name = ""]: readonly string[]): boolean =>
    definedNames.includes(name) || (GENERATED_COLUMN.test(name) && nodes.some(hasGeneratedColumns));
  return nodes.filter(isAggregate).filter((call) => {
    const paths = findColumnPaths(call);
    return paths.length > 0 && !paths.some(isInner);
  });
}

/** Rewrites `x.name(y)` as `name(x, y)`, in place. */
function moveReceiverToArguments(call: Node): void {
  const receiverPath = getReceiverPath(call);
  if (receiverPath.length === 0) return;
  call.arguments?.unshift({ expression: createColumnRef(...receiverPath) });
  Object.assign(call, { schema: "", catalog: "", qualified_name: { path: [getFunctionName(call)] } });
}

/**
 * Makes the aggregate `call` ignore the rows in which `presenceColumn` is null, in place. FILTER removes them from the
 * aggregate, and a CASE keeps a computed argument from raising an error on them. A macro takes no FILTER, but each in
 * `AGGREGATE_MACROS` ignores a row whose arguments are all null.
 */
export function skipPadding(call: Node, presenceColumn: string): void {
  const isPresent: Node = {
    class: "OPERATOR",
    type: "OPERATOR_IS_NOT_NULL",
    children: [createColumnRef(presenceColumn)],
  };
  const isMacro = AGGREGATE_MACROS.has(getFunctionName(call));
  const guardExpression = (expression: Node): Node => ({
    class: "CASE",
    type: "CASE_EXPR",
    case_checks: [{ when_expr: isPresent, then_expr: expression }],
    else_expr: { class: "CONSTANT", type: "VALUE_CONSTANT", literal: { kind: "NULL_LITERAL", text: "" } },
  });
  // An option such as a quantile's fraction must stay a constant.
  const isComputed = (expression: Node): boolean =>
    expression.class !== "COLUMN_REF" && containsClass(expression, "COLUMN_REF");
  if (isMacro) moveReceiverToArguments(call);
  else call.filter = call.filter ? guardExpression(call.filter) : isPresent;
  for (const operand of [...(call.arguments ?? []), ...(call.order_bys?.orders ?? [])])
    if (isMacro || isComputed(operand.expression)) operand.expression = guardExpression(operand.expression);
}
