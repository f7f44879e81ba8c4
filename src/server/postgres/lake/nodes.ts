// Reads and builds the nodes of DuckDB's parse tree that the dialect translation needs.

import { getFunctionName } from "../../../compiler/analysis/functions.ts";
import type { Node } from "../../../engine/ast.ts";

export interface CastNode extends Node {
  type_expr?: Node & { type_name: string };
}

export const getArguments = (node: Node): Node[] => node.arguments?.map(({ expression }) => expression) ?? [];

export const getStringLiteral = (node: Node | undefined): string | undefined =>
  node?.literal?.kind === "STRING" ? node.literal.text : undefined;

export const getCastTypeName = (node: CastNode): string | undefined => node.type_expr?.type_name.toLowerCase();

/** Returns true for a cast to numeric with no precision, which DuckDB would round to three decimal places. */
export const isUnconstrainedNumericCast = (node: CastNode): boolean =>
  getCastTypeName(node) === "decimal" && !node.type_expr?.children?.length;

/** Returns `array` if `node` is `x = ANY (array)`, which parses as a comparison with `SELECT unnest(array)`. */
export function getAnyArray(node: Node): Node | undefined {
  const [item] = node.subquery_type === "ANY" ? (node.subquery?.node.select_list ?? []) : [];
  return item && getFunctionName(item) === "unnest" ? getArguments(item)[0] : undefined;
}

export const createConstant = (kind: "STRING" | "INTEGER" | "NUMERIC" | "NULL_LITERAL", text: string): Node => ({
  class: "CONSTANT",
  type: "VALUE_CONSTANT",
  literal: { kind, text },
});

export const createParameter = (number: number): Node => ({
  class: "PARAMETER",
  type: "VALUE_PARAMETER",
  identifier: String(number),
});

/** The arguments are copied, so one of them may be the node that the call replaces. */
export const createCall = (name: string, ...args: readonly Node[]): Node => ({
  class: "FUNCTION",
  type: "FUNCTION",
  function_name: name,
  qualified_name: { path: [name] },
  order_bys: { type: "ORDER_MODIFIER", orders: [] } as Node["order_bys"],
  arguments: args.map((argument) => ({ name: "", expression: { ...argument, alias: "" } })),
});

export function renameFunction(node: Node, name: string): void {
  Object.assign(node, { function_name: name, qualified_name: { path: [name] } });
}
