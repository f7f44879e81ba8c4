// Builds the SQL that merges changes into entity state. Its inputs are the changes, the checkpoint (`$carry`), the
// bootstrap and the changes in repeated hours, in that order. The last two are optional.

import type { Column } from "../../engine/types.ts";
import { findColumn, isSameName } from "../../graph/columns.ts";
import type { SourceTable } from "../../graph/types.ts";
import {
  CDC_VALID_FROM,
  getInputRelation,
  getWindowColumn,
  PARTITION_INDEX,
  PERIOD_DS,
  PERIODS_RELATION,
  WINDOW_INDEX,
} from "../../sql/internal-names.ts";
import { quoteIdentifier, quoteIdentifiers } from "../../sql/quote.ts";
import { deduplicate } from "../../util/collections.ts";
import { withErrorContext } from "../analysis/expression.ts";
import type { CompileContext } from "../context.ts";
import { canonicalizeSql } from "../fingerprint.ts";
import { expandOrder, filterInstantOrder, getInstantName, getLeastInstantSql } from "../sources/instants.ts";
import { compileRowExpression } from "../sources/source.ts";

export interface MergeInputs {
  readonly changes: SourceTable;
  readonly columns: readonly Column[];
  readonly key: readonly string[];
  readonly hasBootstrap: boolean;
  readonly repeatedHours?: SourceTable | undefined;
}

export interface MergeSql {
  /** The columns of the changes that it reads. */
  readonly reads: readonly Column[];
  /** A select list that converts a change to a row of the checkpoint. */
  readonly checkpointSelectList: string;
  /** A query for one month's checkpoint, and the columns that are unique in it. */
  readonly checkpointSql: string;
  readonly checkpointKey: readonly string[];
  /** A query for the snapshots of any days of one month. */
  readonly snapshotsSql: string;
  readonly definitionHash: unknown;
}

/** A batch stays within a month, so its last day's window holds every change that it needs. */
const getLastWindowFilter = (inputIndex: number): string =>
  `${WINDOW_INDEX} = (SELECT max(${getWindowColumn(inputIndex)}) FROM ${PERIODS_RELATION})`;

export const buildMonthChangesSql = (checkpointSelectList: string): string =>
  `SELECT ${checkpointSelectList}, ds AS ${CDC_VALID_FROM} FROM ${getInputRelation(0)} WHERE ${getLastWindowFilter(0)}`;

/** Builds a query for the rows at the start of a month. `extraColumns` are the checkpoint's, apart from the entity's and `_deleted`. */
export function buildInitialRowsSql({ columns, hasBootstrap }: MergeInputs, extraColumns: readonly string[]): string {
  const valueList = quoteIdentifiers(columns.map(({ name }) => name));
  return `SELECT ${valueList}, _deleted, ${extraColumns.join(", ")} FROM ${getInputRelation(1)}
    ${hasBootstrap ? `UNION ALL BY NAME SELECT ${valueList}, false AS _deleted FROM ${getInputRelation(2)}` : ""}`;
}

/** Builds `__until`. A change is valid from its day `__since` until the first day of any higher-ranked change. */
export const buildValidUntilSql = (rankWindow: string): string =>
  `min(${CDC_VALID_FROM}) OVER (${rankWindow} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS __until`;

export const IS_CURRENT_VERSION = `NOT _deleted AND ${PERIOD_DS} >= ${CDC_VALID_FROM} AND (__until IS NULL OR ${PERIOD_DS} < __until)`;

/**
 * Returns a relation of the changes with their instants, from the rows of each input that meet `getFilter(inputIndex)`.
 * Every change is ranked at the first occurrence of its wall-clock time, and those in `repeatedHours` again at their true
 * instant. The first copy has the same values and day as the second and a lower rank, so it never changes the result.
 */
function getTimedChangesSql(
  mergeInputs: MergeInputs,
  repeatedHours: SourceTable,
  getFilter: (inputIndex: number) => string,
) {
  const instants = filterInstantOrder(deduplicate(repeatedHours.order), repeatedHours.reads).map(
    (name) =>
      `${getLeastInstantSql(findColumn(repeatedHours.reads, name))} AS ${quoteIdentifier(getInstantName(name))}`,
  );
  const inputIndex = mergeInputs.hasBootstrap ? 3 : 2;
  return `(SELECT *, ${instants.join(", ")} FROM ${getInputRelation(0)} WHERE ${getFilter(0)}
    UNION ALL BY NAME FROM ${getInputRelation(inputIndex)} WHERE ${getFilter(inputIndex)})`;
}

/** Builds the merge for changes that are complete rows, where only the highest-ranked change of each key matters. */
export async function buildFlatMerge(
  mergeInputs: MergeInputs,
  deletedCondition: string,
  context: CompileContext,
): Promise<MergeSql> {
  const { changes, columns, key, repeatedHours } = mergeInputs;
  const deleted = await withErrorContext("changes.deleted", () =>
    compileRowExpression(deletedCondition, changes.columns, context),
  );
  const order = changes.order.length > 0 ? expandOrder(changes.order, repeatedHours?.reads ?? []) : ["ds"];
  const rankColumns = [...order.map((_, index) => `_order${index}`), "_file", "_row"];
  const usedNames = deduplicate([
    ...order,
    ...deleted.columns.flat(),
    ...columns.map((column) => column.name),
    "_file",
    "_row",
  ]);
  const [valueList, keyList] = [quoteIdentifiers(columns.map((column) => column.name)), quoteIdentifiers(key)];
  const rankWindow = `PARTITION BY ${keyList} ORDER BY ${rankColumns.map((rank) => `${rank} DESC NULLS LAST`).join(", ")}`;
  const checkpointSelectList = `${valueList}, coalesce(${deleted.sql}::BOOLEAN, false) AS _deleted,
    ${order.map((column, index) => `${quoteIdentifier(column)} AS _order${index}`).join(", ")}, _file, _row`;
  const initialRowsSql = buildInitialRowsSql(mergeInputs, rankColumns);
  const allChanges = repeatedHours ? getTimedChangesSql(mergeInputs, repeatedHours, () => "true") : getInputRelation(0);
  const batchChanges = repeatedHours
    ? `SELECT ${checkpointSelectList}, ds AS ${CDC_VALID_FROM} FROM ${getTimedChangesSql(mergeInputs, repeatedHours, getLastWindowFilter)}`
    : buildMonthChangesSql(checkpointSelectList);
  return {
    reads: changes.columns.filter((column) => usedNames.some((name) => isSameName(name, column.name))),
    checkpointSelectList,
    checkpointSql: `SELECT $${PARTITION_INDEX} AS ${PARTITION_INDEX}, * FROM (SELECT ${checkpointSelectList} FROM ${allChanges} UNION ALL BY NAME ${initialRowsSql})
      QUALIFY row_number() OVER (${rankWindow}) = 1`,
    checkpointKey: key,
    snapshotsSql: `WITH
      __changes AS (${batchChanges}),
      __before AS (SELECT *, DATE '0001-01-01' AS ${CDC_VALID_FROM} FROM (${initialRowsSql})),
      __versions AS (
        SELECT *, ${buildValidUntilSql(rankWindow)}
        FROM (FROM __changes UNION ALL BY NAME SELECT __before.* FROM __before SEMI JOIN __changes USING (${keyList})))
      SELECT ${PARTITION_INDEX}, ${valueList} FROM __versions, ${PERIODS_RELATION} WHERE ${IS_CURRENT_VERSION}
      UNION ALL
      SELECT ${PARTITION_INDEX}, ${valueList} FROM __before ANTI JOIN __changes USING (${keyList}), ${PERIODS_RELATION} WHERE NOT _deleted`,
    definitionHash: canonicalizeSql(deletedCondition),
  };
}
