// Removes columns from a stage model. `derive`, `lookup`, `rollup` and `map` keep every row and never overwrite a
// column, and a measure does not change the groups. So a new entry affects an old column only through a tie-break, or by
// taking the name of a column that the same edit drops or renames.

import type { PipelineDefinition, Stage } from "../../definition/models.ts";
import { isSameName } from "../../graph/columns.ts";
import { getIdentifier, tokenize } from "../../sql/tokenizer.ts";
import { ORDER_DEPENDENT_AGGREGATES, TIE_DEPENDENT_AGGREGATES } from "../analysis/functions.ts";
import { omitKeys, type Reducer } from "./reduction.ts";

/** One entry in the `columns` of a stage. */
interface Entry {
  readonly stage: Stage;
  readonly name: string;
  /** Its expression, or the column that it renames. */
  readonly value: string;
}

const flattenStages = (stages: readonly Stage[]): Stage[] =>
  stages.flatMap((stage) => (stage.kind === "union" ? [...flattenStages(stage.stages), stage] : [stage]));

function listEntries(stage: Stage): Entry[] {
  if (!("columns" in stage)) return [];
  const { columns } = stage;
  const pairs = Array.isArray(columns) ? columns.map((name): [string, string] => [name, ""]) : Object.entries(columns);
  return pairs.map(([name, value]) => ({ stage, name, value }));
}

const listWords = (sql: string): string[] => tokenize(sql).flatMap((token) => getIdentifier(token) ?? []);

const hasOrderDependentAggregate = (sql: string): boolean =>
  listWords(sql).some((word) => ORDER_DEPENDENT_AGGREGATES.has(word) || TIE_DEPENDENT_AGGREGATES.has(word));

/** Tests whether ties in `sql` are broken by the whole row. */
function ordersByRow(sql: string): boolean {
  const words = listWords(sql);
  if (words.includes("select")) return true;
  const isPositional = words.some((word) => /^(row_number|ntile|lag|lead|(first|last|nth)_value|rows)$/.test(word));
  return words.includes("over") && (isPositional || hasOrderDependentAggregate(sql));
}

/** Returns `stages` without the `removed` entries, and without the stages that have none left. */
function removeEntries(stages: readonly Stage[], removed: readonly Entry[]): Stage[] {
  return stages.flatMap((stage): Stage[] => {
    if (stage.kind === "union") return [{ ...stage, stages: removeEntries(stage.stages, removed) }];
    if (!("columns" in stage)) return [stage];
    const isRemoved = (name: string): boolean => removed.some((entry) => entry.stage === stage && entry.name === name);
    const columns = Array.isArray(stage.columns)
      ? stage.columns.filter((name) => !isRemoved(name))
      : omitKeys(stage.columns, isRemoved);
    const isEmpty = Object.keys(columns).length === 0 && stage.kind !== "aggregate" && stage.kind !== "select";
    return isEmpty ? [] : [Object.assign({ ...stage }, { columns })];
  });
}

/** Tests whether an added entry reuses the name of a column that another added entry hides. */
function shadowsColumn(stages: readonly Stage[], added: readonly Entry[]): boolean {
  return added.some(({ stage, name, value }) => {
    if (stage.kind !== "drop" && stage.kind !== "rename") return false;
    const hiddenName = stage.kind === "drop" ? name : value;
    const later = added.filter((other) => stages.indexOf(other.stage) >= stages.indexOf(stage));
    return later.some((other) => other.stage.kind !== "drop" && isSameName(other.name, hiddenName));
  });
}

export function createStageReducer(definition: PipelineDefinition): Reducer {
  // A macro can put one stage object at two positions, and entries refer to their stage by identity.
  const copyStages = (list: readonly Stage[]): Stage[] =>
    list.map((stage) => (stage.kind === "union" ? { ...stage, stages: copyStages(stage.stages) } : { ...stage }));
  const copied = copyStages(definition.stages);
  const stages = flattenStages(copied);
  const entries = stages.flatMap(listEntries);
  return {
    columnNames: entries.map(({ name }) => name),
    async reduce(removed) {
      const added = entries.filter((_, index) => removed.has(index));
      const remaining = entries.filter((_, index) => !removed.has(index));
      const lastTieBreak = stages.findLastIndex(
        (stage) =>
          stage.kind === "dedupe" ||
          (stage.kind === "filter" && ordersByRow(stage.condition)) ||
          remaining.some((entry) => entry.stage === stage && ordersByRow(entry.value)),
      );
      if (added.some(({ stage }) => stages.indexOf(stage) < lastTieBreak)) return undefined;
      // The aggregates of a stage share their tie-breaks, in the order of their arguments.
      const precedesOrderDependentEntry = (entry: Entry): boolean =>
        remaining.some(
          (other) =>
            other.stage === entry.stage &&
            entries.indexOf(other) > entries.indexOf(entry) &&
            hasOrderDependentAggregate(other.value),
        );
      if (added.some((entry) => hasOrderDependentAggregate(entry.value) && precedesOrderDependentEntry(entry)))
        return undefined;
      if (shadowsColumn(stages, added)) return undefined;
      return {
        definition: { ...definition, stages: removeEntries(copied, added) },
        dependsOnReadColumns: lastTieBreak >= 0,
      };
    },
  };
}
