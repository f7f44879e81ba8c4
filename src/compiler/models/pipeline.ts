import type { PipelineDefinition, Stage } from "../../definition/models.ts";
import type { Engine } from "../../engine/engine.ts";
import { bindQuery } from "../../engine/types.ts";
import { isPartitionColumn } from "../../graph/columns.ts";
import {
  COMPUTED_COLUMN_PREFIX,
  getMapParameter,
  IN_NATURAL_WINDOW,
  PARTITION_INDEX,
} from "../../sql/internal-names.ts";
import { quoteIdentifiers } from "../../sql/quote.ts";
import { fillParameters } from "../../sql/tokenizer.ts";
import type { Grain } from "../../time/period.ts";
import { deduplicate } from "../../util/collections.ts";
import { assertDefined, hasErrorKind, throwUsageError } from "../../util/errors.ts";
import { encodeStage } from "../hash-encoders.ts";
import { compileStages } from "../stages/compile-stages.ts";
import { buildSkippedUdfSql } from "../stages/map.ts";
import type {
  ColumnOrigin,
  OriginPredicate,
  StageQueryBuilder,
  StageRelation,
  UdfBoundary,
} from "../stages/relation.ts";
import { buildEmptySourceCtes, buildSourceCtes } from "../stages/sources.ts";
import { assignStageHashes, getStageHash } from "../udf/user-functions.ts";
import type { BodyOptions, InputTable, ModelBody } from "./body.ts";
import { resolveInstantBounds } from "./instant-bounds.ts";

/** Lists the tables that `stages` read, in order of first reference. */
export const listStageTables = (stages: readonly Stage[], kind?: Stage["kind"]): string[] =>
  stages.flatMap((stage) => [
    ...("table" in stage && (kind ?? stage.kind) === stage.kind ? [stage.table] : []),
    ...(stage.kind === "union" ? listStageTables(stage.stages, kind) : []),
  ]);

/** Rejects grouping by a `ds` or `hour` that varies within a period. The output has the period's, so such groups would be indistinguishable. */
function checkGroups({ columns }: StageRelation, grain: Grain, isRanged: boolean): void {
  const variesWithinPeriod = (name: string): boolean =>
    isPartitionColumn(name) && (isRanged || (grain !== "hour" && (name === "hour" || grain !== "day")));
  const lostName = columns.find(({ name, isGrouped }) => isGrouped && variesWithinPeriod(name))?.name;
  if (!lostName) return;
  const fix = `Keep it with rename({ by_${lostName}: "${lostName}" }), or drop it.`;
  throwUsageError(`it aggregates by "${lostName}", but the output's ${lostName} is always the period's. ${fix}`);
}

async function buildPipelineBody(
  engine: Engine,
  definition: PipelineDefinition,
  { grain, hasRepeatedBoundary }: BodyOptions,
  inputs: readonly InputTable[],
  bindEachStage: boolean,
): Promise<ModelBody> {
  const steps: (string | UdfBoundary)[] = [];
  const getInputIndex = (table: string): number => inputs.findIndex(({ name }) => name === table);
  const computedSql: string[] = [];
  // An unused column is replaced by null, so that its changes cannot affect the result even as a tie-break. So is every
  // column computed from it, which might otherwise raise an error on nulls.
  const buildQuery = (
    sourceCtes: readonly string[],
    isNeeded: OriginPredicate,
    finalQuery: string,
    buildUdfSql = buildSkippedUdfSql,
    stepCount = steps.length,
  ): string => {
    const values = computedSql.map((sql, index) => [
      `${COMPUTED_COLUMN_PREFIX}${index}`,
      isNeeded(`${COMPUTED_COLUMN_PREFIX}${index}`) ? sql : `CASE WHEN false THEN ${sql} END`,
    ]);
    const buildStepSql = (step: string | UdfBoundary): string =>
      typeof step === "string" ? step : step.origins.some(isNeeded) ? buildUdfSql(step) : buildSkippedUdfSql(step);
    const relations = [
      ...sourceCtes,
      ...steps.slice(0, stepCount).map((step, index) => `__step${index} AS (${buildStepSql(step)})`),
    ];
    return fillParameters(`WITH ${relations.join(",\n")}\n${finalQuery}`, Object.fromEntries(values));
  };
  const pipeline: StageQueryBuilder = {
    engine,
    grain,
    getInput: (table) => ({
      ...assertDefined(inputs[getInputIndex(table)], "input table"),
      index: getInputIndex(table),
    }),
    addCte: (sql) => `__step${steps.push(sql) - 1}`,
    addUdfBoundary: (boundary) => `__step${steps.push(boundary) - 1}`,
    addComputedColumn({ name, sql }, origins) {
      const origin = `${COMPUTED_COLUMN_PREFIX}${computedSql.push(sql) - 1}` as const;
      return { name, sql: `$${origin}`, origins: deduplicate([origin, ...origins]) };
    },
    bindColumns: (sql) => bindQuery(engine, buildQuery(buildEmptySourceCtes(grain, inputs), Boolean, sql)),
    uniqueKeyInputs: new Set(),
  };
  const output = await compileStages(pipeline, definition.from, definition.stages, bindEachStage);
  const fromInput = pipeline.getInput(definition.from);
  const range = Object.hasOwn(definition.ranges, fromInput.name) ? definition.ranges[fromInput.name] : undefined;
  if (fromInput.grain !== grain || range) checkGroups(output, grain, Boolean(range?.before || range?.after));
  const outputColumns = output.columns.filter(({ name }) => !isPartitionColumn(name));
  if (outputColumns.length === 0) throwUsageError("it has no column other than ds and hour. Keep at least one.");
  const names = quoteIdentifiers(outputColumns.map(({ name }) => name));
  const outputQuery = `SELECT ${names} FROM ${output.relation}`;
  const outputs = await pipeline.bindColumns(outputQuery);
  const fragments = [...computedSql, ...steps.map((step) => (typeof step === "string" ? step : ""))];
  const applyFragments = (sql: readonly string[]): string => {
    computedSql.splice(0, Infinity, ...sql.slice(0, computedSql.length));
    for (const [index, step] of sql.slice(computedSql.length).entries()) if (step) steps[index] = step;
    return buildQuery(buildEmptySourceCtes(grain, inputs), Boolean, outputQuery);
  };
  const resolved = hasRepeatedBoundary ? await resolveInstantBounds(engine, fragments, applyFragments) : undefined;
  if (hasRepeatedBoundary) applyFragments(resolved ?? fragments);
  const neededOrigins = new Set([...output.rowOrigins, ...outputColumns.flatMap(({ origins }) => origins)]);
  const isNeeded: OriginPredicate = (origin) => neededOrigins.has(origin);
  const sourceCtes = buildSourceCtes(inputs, isNeeded);
  const resultQuery = `SELECT ${PARTITION_INDEX}, ${names} FROM ${output.relation} WHERE ${IN_NATURAL_WINDOW}`;
  const boundaries = steps.filter((step) => typeof step !== "string").filter(({ origins }) => origins.some(isNeeded));
  const buildUdfResultSql = (boundary: UdfBoundary): string => `$${getMapParameter(boundaries.indexOf(boundary))}`;
  const calls = boundaries.map((boundary) => ({
    ...boundary.call,
    rows: buildQuery(sourceCtes, isNeeded, `FROM ${boundary.from}`, buildUdfResultSql, steps.indexOf(boundary)),
  }));
  const filterInputOrigins = (origins: readonly ColumnOrigin[]): string[] =>
    deduplicate(origins).filter((origin) => !origin.startsWith("__"));
  return {
    outputs,
    hasInstantBounds: resolved !== undefined,
    batchedSql: buildQuery(sourceCtes, isNeeded, resultQuery, buildUdfResultSql),
    calls: calls.length > 0 ? calls : undefined,
    lineage: {
      columns: outputColumns.map(({ origins }) => filterInputOrigins(origins)),
      rows: filterInputOrigins(output.rowOrigins),
    },
    readsColumn: (inputIndex, column) => neededOrigins.has(`${inputIndex}.${column}`),
    uniqueKeyInputs: pipeline.uniqueKeyInputs,
    definitionHash: definition.stages.map((stage) =>
      encodeStage(stage, { getInputIndex, getFunctionHash: getStageHash }),
    ),
  };
}

/** Compiles stages into one query for any number of periods, by adding the period to every window, join and group. */
export async function compilePipeline(
  engine: Engine,
  definition: PipelineDefinition,
  options: BodyOptions,
  inputs: readonly InputTable[],
): Promise<ModelBody> {
  assignStageHashes(definition);
  try {
    return await buildPipelineBody(engine, definition, options, inputs, false);
  } catch (error) {
    if (!hasErrorKind(error, "data", "usage")) throw error;
    return buildPipelineBody(engine, definition, options, inputs, true);
  }
}
