// Chooses the rule for a query.
import { createSelectAll, type Node } from "../../engine/ast.ts";
import { expandGroupByAll, extractAggregates, isUngroupedAggregate } from "./aggregate.ts";
import { BATCH_PERIODS, createTableRef, PERIOD_KEY } from "./builder.ts";
import type { KeyingContext } from "./context.ts";
import { extractLimit } from "./limit.ts";
import { keySelect } from "./select.ts";

/** Set operations compare whole rows, so with the key in every operand they never relate two periods. */
function keySetOperation(context: KeyingContext, query: Node, operands: readonly Node[]): string {
  const children = operands.map((operand) => createSelectAll(createTableRef(keyQuery(context, operand))));
  const name = context.builder.defineKeyed({ ...query, children });
  // BY NAME puts the columns that only a later operand has after the key.
  return query.setop_type === "UNION_BY_NAME"
    ? context.builder.defineKeyed(`SELECT * EXCLUDE (${PERIOD_KEY}), ${PERIOD_KEY} FROM ${name}`)
    : name;
}

/** Defines the keyed form of an uncorrelated query that has no CTE of its own, and returns its name. */
export function keyQuery(context: KeyingContext, query: Node): string {
  const { builder } = context;
  if (!builder.dependsOnPeriod(query))
    return builder.defineKeyed(`FROM ${builder.defineInvariant(query)}, ${BATCH_PERIODS}`);
  expandGroupByAll(query);
  const applyLimit = extractLimit(builder, query);
  if (query.children) return applyLimit(keySetOperation(context, query, query.children));
  if (isUngroupedAggregate(query)) extractAggregates(context, query);
  keySelect(context, query);
  return applyLimit(builder.defineKeyed(query));
}
