import { type Node, replaceNode } from "../../engine/ast.ts";
import type { Grain } from "../../time/period.ts";
import type { BatchBuilder } from "./builder.ts";

export interface KeyingContext {
  readonly builder: BatchBuilder;
  readonly grain: Exclude<Grain, "all">;
  /** Defines the keyed form of an uncorrelated query, and returns its name. */
  readonly keyQuery: (query: Node) => string;
}

export const createConjunction = (left: Node | null | undefined, right: Node): Node =>
  left ? { class: "CONJUNCTION", type: "CONJUNCTION_AND", children: [left, right] } : right;

/** Replaces each `$ds`, `$hour`, `$start` and `$end` among `nodes` with its value for the period `key`. */
export function substituteParameters({ builder, grain }: KeyingContext, nodes: readonly Node[], key: string): void {
  const values = new Map([
    ["ds", `${key}::DATE`],
    ["hour", `hour(${key})::INTEGER`],
    ["start", key],
    ["end", `${key} + INTERVAL 1 ${grain}`],
  ]);
  for (const node of nodes) {
    const value = node.class === "PARAMETER" && values.get(String(node.identifier).toLowerCase());
    if (value) replaceNode(node, builder.createExpression(value));
  }
}
