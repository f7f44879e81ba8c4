// An ASOF JOIN matches an arbitrary one of equally near rows, so its right side is first deduplicated by the join keys.

import { createColumnRef, listDescendants, type Node, parseQuery, splitConjuncts } from "../../../engine/ast.ts";
import type { Engine } from "../../../engine/engine.ts";
import { throwUsageError } from "../../../util/errors.ts";
import { getRelationName } from "./rows.ts";

const FIX_HINT = "Join with USING, or name the right side and write each condition as left.x >= right.y, joined by AND";

/** Returns the operand of `condition` that reads `rightName`. Throws a usage error if that is ambiguous. */
function getRightOperand(condition: Node, rightName: string): Node {
  const getOperandSide = (operand: Node | undefined): string => {
    const paths = listDescendants(operand ?? {}).flatMap(({ column_names }) => (column_names ? [column_names] : []));
    if (paths.some((path) => path.length < 2)) return "unknown";
    const rightPaths = paths.filter(([first]) => first?.toLowerCase() === rightName);
    return rightPaths.length === 0 ? "left" : rightPaths.length === paths.length ? "right" : "unknown";
  };
  const operands = [condition.left, condition.right];
  const key = operands.find((operand) => getOperandSide(operand) === "right");
  if (condition.class !== "COMPARISON" || !key || !operands.some((operand) => getOperandSide(operand) === "left")) {
    throwUsageError(`this ASOF JOIN could take any one of equally near rows. ${FIX_HINT}.`);
  }
  return key;
}

export async function orderAsOfJoin(engine: Engine, join: Node): Promise<void> {
  const { right = {}, condition, using_columns: usingColumns = [] } = join;
  if (/RIGHT|OUTER|FULL/.test(join.join_type ?? "")) {
    throwUsageError(
      "an ASOF RIGHT or FULL JOIN could take any one of equally near rows. Use ASOF JOIN or ASOF LEFT JOIN.",
    );
  }
  const name = getRelationName(right) ?? "";
  const keys = structuredClone(
    condition
      ? splitConjuncts(condition).map((conjunct) => getRightOperand(conjunct, name))
      : usingColumns.map((column) => createColumnRef(name, column)),
  );
  for (const { column_names } of keys.flatMap((key) => listDescendants(key))) column_names?.splice(0, 1, "__near");
  // `orderQueries` later adds the tie-breaks of this window.
  const node = await parseQuery(engine, "FROM __near QUALIFY row_number() OVER (ORDER BY true::BOOLEAN) = 1");
  for (const window of listDescendants(node)) window.partitions?.push(...keys);
  node.from_table = { ...right, alias: "__near" };
  join.right = { type: "SUBQUERY", alias: name, subquery: { node } };
}
