// Rewrites the constructs that both dialects accept and that mean something else in DuckDB than in PostgreSQL.
// Only the client's query is rewritten. A setting such as `integer_division` would also change the SQL of the views.
import { getFunctionName } from "../../../compiler/analysis/functions.ts";
import { listDescendants, type Node, type Ordering, replaceNode } from "../../../engine/ast.ts";
import { SCALAR_TYPES } from "../types.ts";
import {
  type CastNode,
  createCall,
  createConstant,
  getAnyArray,
  getArguments,
  getCastTypeName,
  getStringLiteral,
  isUnconstrainedNumericCast,
  renameFunction,
} from "./nodes.ts";
import { getDecimalType, parseTextArray, toBlobText } from "./parameters.ts";

/** The types and macros that translated queries use. */
export const DIALECT_MACROS_SQL = `
  CREATE TYPE jsonb AS JSON;
  CREATE MACRO "user"() AS error('user cannot be used in a query of tables. For a column, write "user".');
  CREATE MACRO __to_bigint(x) AS x::BIGINT;
  CREATE MACRO __to_numeric(x) AS x::DECIMAL(38,0);
  CREATE MACRO __seconds(x) AS date_part('microsecond', x) * 0.000001;
  CREATE MACRO __milliseconds(x) AS date_part('microsecond', x) * 0.001;
  CREATE MACRO __date_part(field, x) AS date_part(field, x)::DECIMAL(18,0);
  CREATE MACRO __substring(s, start) AS substring(s, CASE WHEN start < 1 THEN 1 ELSE start END),
    (s, start, count) AS substring(s, CASE WHEN start < 1 THEN 1 ELSE start END,
      CASE WHEN count < 0 THEN error('negative substring length not allowed')
        WHEN start + count < 1 THEN 0 WHEN start < 1 THEN start + count - 1 ELSE count END);
  CREATE MACRO __to_hex(x) AS lower(to_hex(x));`;

const LIKE_FUNCTIONS = new Map([
  ["~~", "like_escape"],
  ["!~~", "not_like_escape"],
  ["~~*", "ilike_escape"],
  ["!~~*", "not_ilike_escape"],
]);

function translateDatePart(node: Node, field: Node, value: Node): Node | undefined {
  const fieldName = getStringLiteral(field)?.toLowerCase() ?? "epoch";
  if (/^(s|secs?|seconds?)$/.test(fieldName)) return createCall("__seconds", value);
  if (/^(ms|msecs?|milliseconds?)$/.test(fieldName)) return createCall("__milliseconds", value);
  // The other fields are integers in DuckDB, which a division would truncate.
  return /^(epoch|julian)$/.test(fieldName) ? undefined : createCall("__date_part", ...getArguments(node));
}

/** Returns the node that replaces the call `node`, or undefined if it stays or has been changed in place. */
function translateCall(node: Node): Node | undefined {
  const name = getFunctionName(node);
  const [first, second] = getArguments(node);
  if (!first) return undefined;
  const likeFunction = LIKE_FUNCTIONS.get(name);
  // The default escape character is a backslash. A constant pattern without one keeps DuckDB's faster operator.
  if (likeFunction && second && (getStringLiteral(second) ?? "\\").includes("\\"))
    return createCall(likeFunction, first, second, createConstant("STRING", "\\"));
  switch (name) {
    case "/":
      // `//` truncates only if both operands are integers. It does not accept an interval.
      if (getCastTypeName(first) !== "interval") renameFunction(node, "//");
      return undefined;
    case "date_part":
      return second && translateDatePart(node, first, second);
    case "substr":
    case "substring":
      return createCall("__substring", ...getArguments(node));
    case "to_hex":
      return createCall("__to_hex", first);
    case "generate_series":
      return createCall("unnest", node);
    default:
      return undefined;
  }
}

const createListOfLiterals = (arrayText: string): Node =>
  createCall(
    "list_value",
    ...parseTextArray(arrayText).map((item) => createConstant(item === null ? "NULL_LITERAL" : "STRING", item ?? "")),
  );

function translateCast(node: CastNode): Node | undefined {
  const { child, type_expr: type } = node;
  if (!child || !type) return undefined;
  const [typeName, literal] = [getCastTypeName(node), getStringLiteral(child)];
  if (isUnconstrainedNumericCast(node)) {
    // The parameter is itself cast to the precision of its value.
    if (child.class === "PARAMETER") return child;
    const decimalType = child.literal?.text ? getDecimalType([child.literal.text]) : SCALAR_TYPES.numeric.duckdbType;
    type.children = decimalType.match(/\d+/g)?.map((digits) => createConstant("INTEGER", digits));
  }
  if (literal !== undefined && typeName === "bytea") node.child = createConstant("STRING", toBlobText(literal));
  if (literal?.startsWith("{") && typeName === "list") node.child = createListOfLiterals(literal);
  const [maxLength] = typeName === "varchar" ? (type.children ?? []) : [];
  return maxLength && createCall("left", node, maxLength);
}

/** Rewrites `tree` in place. */
export function translateDialect(tree: Node): void {
  const nodes = listDescendants(tree);
  const tableFunctions = new Set(nodes.map((node) => node.function));
  // Descendants come first, because a replacement copies its operands.
  for (const node of nodes.toReversed()) {
    const ordering = node as Ordering;
    if (ordering.type === "DESCENDING" && ordering.null_order === "ORDER_DEFAULT") ordering.null_order = "NULLS_FIRST";
    const array = getAnyArray(node);
    const arrayText = getStringLiteral(array);
    if (array && arrayText !== undefined) replaceNode(array, createListOfLiterals(arrayText));
    if (tableFunctions.has(node)) continue;
    const replacement = node.class === "CAST" ? translateCast(node) : translateCall(node);
    if (replacement) replaceNode(node, replacement);
  }
}
