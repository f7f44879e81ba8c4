// A revision is a marker in a model's definition hash. A model has one only if release 0.1.0 could compute wrong rows
// for it, so that the partitions which that release built are outdated, and no others.

import type { ModelDefinition, Stage } from "../../definition/models.ts";
import { listDescendants, listScopeNodes, type Node } from "../../engine/ast.ts";
import type { Engine } from "../../engine/engine.ts";
import type { Grain } from "../../time/period.ts";
import { deduplicate } from "../../util/collections.ts";
import { parseExpression } from "../analysis/expression.ts";
import { AGGREGATE_MACROS, getFunctionName } from "../analysis/functions.ts";
import { hasRowsFrame, POSITIONAL_WINDOWS, RANKING_WINDOWS } from "../analysis/ordering/calls.ts";
import { findOuterAggregates, getReceiverPath } from "../analysis/padding.ts";
import { couldLoseAggregateRow } from "./lateral-batching.ts";

/** 0.1.0 split the peers of a positional function's frame, and left ties in the ROWS frame of a ranking function. */
function hadWrongFrame(node: Node): boolean {
  if (node.class !== "WINDOW" || !node.arg_orders?.length) return false;
  if (hasRowsFrame(node)) return RANKING_WINDOWS.test(getFunctionName(node));
  const isWholePartition = node.start === "UNBOUNDED_PRECEDING" && node.end === "UNBOUNDED_FOLLOWING";
  return POSITIONAL_WINDOWS.test(getFunctionName(node)) && !isWholePartition;
}

/** Returns true if `node` is certainly null in a padding row, where only the columns of `ours` have values. */
function isNullInPadding(node: Node): boolean {
  if (node.column_names) return node.column_names[0]?.toLowerCase() !== "ours";
  if (node.class === "CAST") return isNullInPadding(node.child ?? {});
  const isArithmetic = node.class === "FUNCTION" && /^([-+*%]|\/\/?)$/.test(getFunctionName(node));
  return isArithmetic && (node.arguments ?? []).some(({ expression }) => isNullInPadding(expression));
}

/** 0.1.0 passed the padding row to aggregate macros. */
function receivedPaddingRow(call: Node): boolean {
  if (call.class !== "FUNCTION" || !AGGREGATE_MACROS.has(getFunctionName(call))) return false;
  const receiverPath = getReceiverPath(call);
  const receiver = receiverPath.length > 0 ? [{ column_names: receiverPath }] : [];
  return ![...receiver, ...(call.arguments ?? []).map(({ expression }) => expression)].some(isNullInPadding);
}

function listExpressions(stage: Stage): string[] {
  if (stage.kind === "filter") return [stage.condition];
  const hasExpressions = /^(derive|aggregate|lookup|rollup)$/.test(stage.kind);
  return hasExpressions && "columns" in stage && !Array.isArray(stage.columns) ? Object.values(stage.columns) : [];
}

/** Only an expression with one of these words can have a revision, so no other is parsed again. */
const REVISED_WORDS = new RegExp(`\\b(over|select|from|${[...AGGREGATE_MACROS].join("|")})\\b`, "i");

async function listStageRevisions(engine: Engine, stage: Stage): Promise<string[]> {
  const revisions: string[] = [];
  if (stage.kind === "union")
    for (const nestedStage of stage.stages) revisions.push(...(await listStageRevisions(engine, nestedStage)));
  const hasPadding = stage.kind === "rollup" || (stage.kind === "aggregate" && stage.by.length === 0);
  for (const text of listExpressions(stage).filter((expression) => REVISED_WORDS.test(expression))) {
    const { node } = await parseExpression(engine, text);
    if (listDescendants(node).some(hadWrongFrame)) revisions.push("window-frame");
    const seesPadding = listScopeNodes(node).some(receivedPaddingRow) || findOuterAggregates(node).length > 0;
    if (hasPadding && seesPadding) revisions.push("padding");
  }
  return revisions;
}

/** `tree` is the parsed query of a SQL model. */
export async function listRevisions(engine: Engine, definition: ModelDefinition, tree: Node, grain: Grain) {
  const revisions: string[] = [];
  if (listDescendants(tree).some(hadWrongFrame)) revisions.push("window-frame");
  if (grain !== "all" && couldLoseAggregateRow(tree)) revisions.push("empty-aggregate");
  for (const stage of "stages" in definition ? definition.stages : [])
    revisions.push(...(await listStageRevisions(engine, stage)));
  return deduplicate(revisions).sort();
}
