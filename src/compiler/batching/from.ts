// Keys a FROM clause. Each relation gets a key column of its own name, so that no reference to one is ambiguous.

import { isQuery, listDescendants, listScopeNodes, type Node } from "../../engine/ast.ts";
import { assertDefined } from "../../util/errors.ts";
import { BATCH_PERIODS, createTableRef, PERIOD_KEY, rejectBatching } from "./builder.ts";
import { createConjunction, type KeyingContext, substituteParameters } from "./context.ts";

export interface KeyedFrom {
  readonly from: Node;
  /** An expression for the period of each row. It is never null. */
  readonly key: string;
  /** The key columns that `*` would select, by the lower-case name of their relation. */
  readonly keyColumns: readonly (readonly [relation: string, column: string])[];
}

/** The join types that output unmatched rows of their left side, or of their right side. */
const PRESERVES_LEFT = /^(LEFT|FULL|OUTER|SEMI|ANTI)$/;
const PRESERVES_RIGHT = /^(RIGHT|FULL|OUTER)$/;

function createKeyedReference({ builder }: KeyingContext, name: string, original: Node, key: string): KeyedFrom {
  const renamed = builder.defineKeyed(`SELECT * RENAME (${PERIOD_KEY} AS ${key}) FROM ${name}`);
  const alias = original.alias || renamed;
  const from = { ...createTableRef(renamed, alias), column_name_alias: original.column_name_alias ?? [] };
  return { from, key, keyColumns: [[alias.toLowerCase(), key]] };
}

const createCrossJoin = (left: Node, right: Node): Node => ({
  type: "JOIN",
  join_type: "INNER",
  ref_type: "CROSS",
  is_implicit: false,
  left,
  right,
});

/** Repeats an invariant relation, or a table function of the parameters, for each period. */
function repeatForEachPeriod(context: KeyingContext, from: Node, key: string): KeyedFrom {
  const periods = createKeyedReference(context, BATCH_PERIODS, {}, key);
  substituteParameters(context, listDescendants(from), key);
  return from.type === "EMPTY" ? periods : { ...periods, from: createCrossJoin(periods.from, from) };
}

const hasSubquery = (node: Node): boolean => listDescendants(node).some(isQuery);

const isRowFunction = (from: Node): boolean => from.type === "TABLE_FUNCTION" && !hasSubquery(from);

/**
 * With equal keys added to the condition, a row matches only rows of its own period, so the matches and the unmatched
 * rows are those of each partition. An invariant side needs no key unless its unmatched rows are output.
 */
function keyJoin(context: KeyingContext, join: Node, keyName: string): KeyedFrom {
  const { builder } = context;
  const [left, right] = [assertDefined(join.left, "join.left"), assertDefined(join.right, "join.right")];
  const { join_type: joinType = "", ref_type: refType = "", using_columns: usingColumns = [] } = join;
  if (join.alias || !/^(REGULAR|CROSS|NATURAL|ASOF)$/.test(refType)) rejectBatching("this kind of join");
  const conditionNodes = listScopeNodes(join.condition ?? {});
  if (conditionNodes.some((node) => node.subquery && builder.dependsOnPeriod(node.subquery.node)))
    rejectBatching("a subquery in a join condition");

  const keysRight = PRESERVES_RIGHT.test(joinType) || (builder.dependsOnPeriod(right) && !isRowFunction(right));
  const keysLeft = !keysRight || builder.dependsOnPeriod(left) || PRESERVES_LEFT.test(joinType) || refType === "ASOF";
  const matchesByName = usingColumns.length > 0 || refType === "NATURAL";
  const keyedLeft = keysLeft ? keyFrom(context, left, keyName) : undefined;
  // USING and NATURAL compare columns of the same name, so the right key takes the name of the left one.
  const rightKeyName = !keyedLeft ? keyName : matchesByName ? keyedLeft.key : builder.createName(PERIOD_KEY);
  if (keysRight && !/^\w+$/.test(rightKeyName)) rejectBatching("USING after FULL JOIN ON");
  const keyedRight = keysRight ? keyFrom(context, right, rightKeyName) : undefined;
  const { key } = assertDefined(keyedLeft ?? keyedRight, "keyed join side");
  substituteParameters(context, keyedRight ? conditionNodes : [...conditionNodes, ...listDescendants(right)], key);

  const from = { ...join, left: keyedLeft?.from ?? left, right: keyedRight?.from ?? right };
  const rightColumns = /SEMI|ANTI/.test(joinType) ? [] : (keyedRight?.keyColumns ?? []);
  const keyColumns = [...(keyedLeft?.keyColumns ?? []), ...rightColumns];
  if (!keyedLeft || !keyedRight) return { from, key, keyColumns };
  if (matchesByName) {
    if (keyedRight.key !== key) rejectBatching("USING with a nested outer join");
    // The last column of an ASOF join's USING is its inequality, so the key goes first.
    return { from: { ...from, using_columns: usingColumns.length > 0 ? [key, ...usingColumns] : [] }, key, keyColumns };
  }
  const condition = createConjunction(join.condition, builder.createExpression(`${key} = ${keyedRight.key}`));
  const outerKey = joinType === "RIGHT" ? keyedRight.key : `coalesce(${key}, ${keyedRight.key})`;
  return {
    from: { ...from, ref_type: refType === "CROSS" ? "REGULAR" : refType, condition },
    key: PRESERVES_RIGHT.test(joinType) ? outerKey : key,
    keyColumns,
  };
}

/** `keyName` is the name for the key column of the first keyed relation in `from`. */
export function keyFrom(context: KeyingContext, from: Node, keyName: string): KeyedFrom {
  if (!context.builder.dependsOnPeriod(from) || isRowFunction(from)) return repeatForEachPeriod(context, from, keyName);
  if (from.type === "JOIN") return keyJoin(context, from, keyName);
  if (from.type === "BASE_TABLE") return createKeyedReference(context, String(from.table_name), from, keyName);
  if (from.subquery) return createKeyedReference(context, context.keyQuery(from.subquery.node), from, keyName);
  return rejectBatching(`${from.type} in FROM`);
}
