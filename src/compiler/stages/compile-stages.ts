import type { Stage } from "../../definition/models.ts";
import { getSourceRelation, getWindowColumn, PERIODS_RELATION, WINDOW_INDEX } from "../../sql/internal-names.ts";
import { withErrorContext } from "../analysis/expression.ts";
import { compileDerive, compileDrop, compileRename, compileSelect } from "./columns.ts";
import { compileJoin } from "./joins.ts";
import { compileMap } from "./map.ts";
import { formatSelectList, getInputColumns, type StageQueryBuilder, type StageRelation } from "./relation.ts";
import { compileAggregate, compileDedupe, compileFilter, compileUnion, compileUnnest } from "./rows.ts";

async function compileStage(
  pipeline: StageQueryBuilder,
  upstream: StageRelation,
  stage: Stage,
  bindEachStage: boolean,
): Promise<StageRelation> {
  switch (stage.kind) {
    case "derive":
      return compileDerive(pipeline, upstream, stage.columns);
    case "select":
      return compileSelect(pipeline, upstream, stage.columns);
    case "drop":
      return compileDrop(pipeline, upstream, stage.columns);
    case "rename":
      return compileRename(pipeline, upstream, stage.columns);
    case "lookup":
    case "rollup":
      return compileJoin(pipeline, upstream, stage);
    case "map":
      return compileMap(pipeline, upstream, stage);
    case "filter":
      return compileFilter(pipeline, upstream, stage.condition);
    case "dedupe":
      return compileDedupe(pipeline, upstream, stage);
    case "aggregate":
      return compileAggregate(pipeline, upstream, stage);
    case "unnest":
      return compileUnnest(pipeline, upstream, stage.column);
    case "union":
      return compileUnion(pipeline, upstream, await compileStages(pipeline, stage.table, stage.stages, bindEachStage));
  }
}

/** Compiles `stages` over the table `from`. `bindEachStage` is slow, but attributes a binding error to its stage. */
export async function compileStages(
  pipeline: StageQueryBuilder,
  from: string,
  stages: readonly Stage[],
  bindEachStage: boolean,
): Promise<StageRelation> {
  const input = pipeline.getInput(from);
  const columns = getInputColumns(input);
  const inputSql = `SELECT ${formatSelectList(columns)} FROM ${getSourceRelation(input.index)} JOIN ${PERIODS_RELATION} ON ${WINDOW_INDEX} = ${getWindowColumn(input.index)}`;
  let current: StageRelation = { relation: pipeline.addCte(inputSql), columns, rowOrigins: [] };
  for (const [index, stage] of stages.entries()) {
    current = await withErrorContext(
      `stage ${index + 1}, ${stage.kind}${"table" in stage ? `("${stage.table}")` : ""}`,
      async () => {
        const next = await compileStage(pipeline, current, stage, bindEachStage);
        if (bindEachStage) await pipeline.bindColumns(`FROM ${next.relation}`);
        return next;
      },
    );
  }
  return current;
}
