// lookup and rollup: stages that add columns from another table.

import type { Stage } from "../../definition/models.ts";
import { checkNewNames, findColumn, isSameName } from "../../graph/columns.ts";
import {
  getJoinKeyColumn,
  getWindowColumn,
  JOIN_LEFT,
  JOIN_RIGHT,
  PARTITION_INDEX,
  PERIODS_RELATION,
  WINDOW_INDEX,
} from "../../sql/internal-names.ts";
import { quoteIdentifier } from "../../sql/quote.ts";
import { deduplicate } from "../../util/collections.ts";
import { assertDefined, throwUsageError } from "../../util/errors.ts";
import { compileExpression, compileNamedExpressions, type Expression } from "../analysis/expression.ts";
import { buildDirectJoinSql, buildGroupedJoinSql, hasAtMostOneMatch, type JoinSpec } from "./join-sql.ts";
import {
  type ColumnOrigin,
  findColumnOrigins,
  formatSelectList,
  getInputColumns,
  type StageQueryBuilder,
  type StageRelation,
} from "./relation.ts";

type JoinStage = Stage & { kind: "lookup" | "rollup" };

/** Maps each qualifier to a name that no column can have, because a column may be named `ours`. */
const SIDE_QUALIFIERS = new Map(Object.entries({ ours: JOIN_LEFT, theirs: JOIN_RIGHT }));

const toNamedExpressions = (columns: JoinStage["on"]): [string, string][] =>
  Array.isArray(columns) ? columns.map((name) => [name, quoteIdentifier(name)]) : Object.entries(columns);

/** Returns the origins of an expression over both sides. An unqualified name refers to the right side. */
function findJoinOrigins(
  expression: Expression,
  leftColumns: StageRelation["columns"],
  input: JoinSpec["input"],
): ColumnOrigin[] {
  return expression.columns.flatMap((path) => {
    const [side, ...rest] = path;
    const reference = {
      ...expression,
      columns: [rest.length > 0 && SIDE_QUALIFIERS.has(assertDefined(side, "qualifier")) ? rest : path],
    };
    const isLeft = side === "ours" && rest.length > 0;
    return isLeft
      ? findColumnOrigins(reference, leftColumns)
      : findColumnOrigins(reference, getInputColumns(input), ` in ${input.name}`);
  });
}

export async function compileJoin(
  pipeline: StageQueryBuilder,
  upstream: StageRelation,
  stage: JoinStage,
): Promise<StageRelation> {
  const input = pipeline.getInput(stage.table);
  if (input.tableKind === "event" && !input.isRanged) {
    throwUsageError(
      `the event table "${input.name}" needs a range: ranges: { ${input.name}: {} } means this period alone.`,
    );
  }
  const rightColumns = getInputColumns(input);
  const findRightColumn = (name: string) => findColumn(rightColumns, name, ` in ${input.name}`);
  const leftOptions = { engine: pipeline.engine, grain: pipeline.grain };
  const joinOptions = {
    ...leftOptions,
    qualifiers: SIDE_QUALIFIERS,
    ...(stage.kind === "rollup" && { presenceColumn: WINDOW_INDEX }),
  };
  const on = toNamedExpressions(stage.on).map(([name, text]) => [findRightColumn(name).name, text] as const);
  const keys = await compileNamedExpressions(on, { ...leftOptions, qualifiers: new Map([["ours", "__keyed"]]) });
  const outputs = await compileNamedExpressions(toNamedExpressions(stage.columns), joinOptions);
  checkNewNames(outputs, upstream.columns);
  const aggregateOutput = stage.kind === "lookup" && outputs.find(({ hasAggregate }) => hasAggregate);
  if (aggregateOutput) throwUsageError(`"${aggregateOutput.name}" is an aggregate. Use rollup.`);
  const match = stage.match ? await compileExpression(stage.match, joinOptions) : undefined;
  for (const [name = "", field] of match?.columns ?? []) {
    const isAmbiguous =
      !field && !match?.hasSubquery && upstream.columns.some((column) => isSameName(column.name, name));
    if (isAmbiguous) throwUsageError(`match: column "${name}" is ambiguous. Write ours.${name} or theirs.${name}.`);
  }

  const listUnqualifiedPaths = ({ columns }: Expression) =>
    columns.map((path) => (path[0] === "ours" && path[1] ? path.slice(1) : path));
  const matchOrigins = [
    ...keys.flatMap((key) => findColumnOrigins({ ...key, columns: listUnqualifiedPaths(key) }, upstream.columns)),
    ...keys.flatMap(({ name }) => findRightColumn(name).origins),
    ...(match ? findJoinOrigins(match, upstream.columns, input) : []),
  ];
  const added = outputs.map((output) =>
    pipeline.addComputedColumn(output, findJoinOrigins(output, upstream.columns, input)),
  );
  const spec = { kind: stage.kind, input, keys, match, added };

  const paths = [...outputs, ...(match ? [match] : [])].flatMap((expression) => expression.columns);
  const usedLeftColumns = deduplicate(paths.flatMap(([side, name]) => (side === "ours" && name ? [name] : []))).map(
    (name) => quoteIdentifier(findColumn(upstream.columns, name).name),
  );
  const keyedRelation = pipeline.addCte(`SELECT ${formatSelectList(upstream.columns)}, ${getWindowColumn(input.index)},
    ${keys.map(({ sql }, index) => `${sql} AS ${getJoinKeyColumn(index)}`).join(", ")},
    ${usedLeftColumns.length > 0 ? `struct_pack(${usedLeftColumns.map((name) => `${name} := ${name}`).join(", ")})` : "true"} AS ${JOIN_LEFT}
    FROM ${upstream.relation} AS __keyed JOIN ${PERIODS_RELATION} USING (${PARTITION_INDEX})`);
  const copies = outputs.flatMap(({ name, sql }) => {
    const copied = rightColumns.find((column) =>
      [`(${quoteIdentifier(column.name)})`, `(${column.name})`].includes(sql),
    );
    return copied ? [{ name, sql: `${JOIN_RIGHT}.${quoteIdentifier(copied.name)}` }] : [];
  });
  const isDirect =
    stage.kind === "lookup" &&
    copies.length === outputs.length &&
    (await hasAtMostOneMatch(pipeline, keyedRelation, spec));
  if (isDirect) pipeline.uniqueKeyInputs.add(input.index);
  const sql = isDirect
    ? buildDirectJoinSql(upstream, keyedRelation, spec, copies)
    : buildGroupedJoinSql(pipeline, upstream, keyedRelation, spec);
  return {
    ...upstream,
    relation: pipeline.addCte(sql),
    columns: [...upstream.columns, ...added],
    rowOrigins: [...upstream.rowOrigins, ...matchOrigins],
  };
}
