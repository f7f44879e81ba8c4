// The CTEs that a pipeline's stages read: `__source0` for its first input, and so on.

import { buildPeriodLiterals, PERIOD_COLUMNS } from "../../graph/batch-sql.ts";
import { getVisibleColumns, isPartitionColumn } from "../../graph/columns.ts";
import {
  getInputRelation,
  getSourceRelation,
  getWindowColumn,
  IN_NATURAL_WINDOW,
  PARTITION_INDEX,
  PERIODS_RELATION,
  WINDOW_INDEX,
} from "../../sql/internal-names.ts";
import { buildEmptyRelationSql, quoteIdentifier } from "../../sql/quote.ts";
import { fillParameters } from "../../sql/tokenizer.ts";
import type { Grain } from "../../time/period.ts";
import type { InputTable } from "../models/body.ts";
import type { OriginPredicate } from "./relation.ts";

/** Builds the source CTEs over the relations of a batch, with null in each column that is not needed. */
export const buildSourceCtes = (inputs: readonly InputTable[], isNeeded: OriginPredicate): string[] =>
  inputs.map((input, index) => {
    const items = getVisibleColumns(input).map(({ name, type }) =>
      isPartitionColumn(name) || isNeeded(`${index}.${name}`)
        ? quoteIdentifier(name)
        : `NULL::${type} AS ${quoteIdentifier(name)}`,
    );
    return `${getSourceRelation(index)} AS NOT MATERIALIZED (SELECT ${WINDOW_INDEX}, ${IN_NATURAL_WINDOW}, ${items.join(", ")} FROM ${getInputRelation(index)})`;
  });

const WINDOW_COLUMNS = [
  { name: WINDOW_INDEX, type: "INTEGER" },
  { name: IN_NATURAL_WINDOW, type: "BOOLEAN" },
];

/** Builds empty source CTEs and `__periods`, for binding. The SQL of a whole batch would take as long to bind as the stages. */
export function buildEmptySourceCtes(grain: Grain, inputs: readonly InputTable[]): string[] {
  const items = [
    `0 AS ${PARTITION_INDEX}`,
    ...inputs.map((_, index) => `0 AS ${getWindowColumn(index)}`),
    ...Object.entries(PERIOD_COLUMNS).map(([parameter, column]) => `$${parameter} AS ${column}`),
  ];
  return [
    fillParameters(`${PERIODS_RELATION} AS (SELECT ${items.join(", ")} WHERE false)`, buildPeriodLiterals(grain, 0)),
    ...inputs.map(
      (input, index) =>
        `${getSourceRelation(index)} AS (${buildEmptyRelationSql([...WINDOW_COLUMNS, ...getVisibleColumns(input)])})`,
    ),
  ];
}
