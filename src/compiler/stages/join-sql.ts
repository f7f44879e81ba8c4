// Builds the two forms of join. Both read `keyedRelation`: the left rows with their keys `__k0...`, and in `__ours` the
// other left columns that expressions use.

import { PERIOD_COLUMNS } from "../../graph/batch-sql.ts";
import { isSameName } from "../../graph/columns.ts";
import {
  getJoinKeyColumn,
  getSourceRelation,
  getWindowColumn,
  IN_NATURAL_WINDOW,
  JOIN_LEFT,
  JOIN_RIGHT,
  PARTITION_INDEX,
  PERIODS_RELATION,
  WINDOW_INDEX,
} from "../../sql/internal-names.ts";
import { buildKeyDescriptionSql, quoteIdentifier, quoteLiteral } from "../../sql/quote.ts";
import type { Expression, NamedExpression } from "../analysis/expression.ts";
import { type ComputedColumn, formatSelectItems, type StageQueryBuilder, type StageRelation } from "./relation.ts";

export interface JoinSpec {
  readonly kind: "lookup" | "rollup";
  readonly input: ReturnType<StageQueryBuilder["getInput"]>;
  /** Each key column of the right side, with the expression that it must equal. */
  readonly keys: readonly NamedExpression[];
  readonly match: Expression | undefined;
  readonly added: readonly ComputedColumn[];
}

const listKeyColumns = (keys: JoinSpec["keys"]): string[] => keys.map((_, index) => getJoinKeyColumn(index));

function buildJoinCondition({ input, keys }: JoinSpec): string {
  const equalities = keys.map(
    ({ name }, index) => `${JOIN_RIGHT}.${quoteIdentifier(name)} = ${getJoinKeyColumn(index)}`,
  );
  return [`${JOIN_RIGHT}.${WINDOW_INDEX} = ${getWindowColumn(input.index)}`, ...equalities].join(" AND ");
}

const formatQualifiedColumns = (alias: string, upstream: StageRelation): string =>
  [PARTITION_INDEX, IN_NATURAL_WINDOW, ...upstream.columns.map(({ name }) => name)]
    .map((name) => `${alias}.${quoteIdentifier(name)}`)
    .join(", ");

/** Returns true if the declared key of the right side rules out a second match. */
export async function hasAtMostOneMatch(
  pipeline: StageQueryBuilder,
  keyedRelation: string,
  { input, keys, match }: JoinSpec,
): Promise<boolean> {
  const isCovered =
    input.key.length > 0 && input.key.every((keyColumn) => keys.some(({ name }) => isSameName(name, keyColumn)));
  if (!isCovered || match || input.isRanged || input.tableKind === "event") return false;
  // Compared as another type, distinct keys such as '1' and '01' could be equal.
  const getTypeFamily = (type: string): string => (/^U?(TINY|SMALL|BIG)?INT(EGER)?$/.test(type) ? "integer" : type);
  const leftKeys = await pipeline.bindColumns(`SELECT ${listKeyColumns(keys).join(", ")} FROM ${keyedRelation}`);
  const getRightType = (name: string): string => input.columns.find((column) => column.name === name)?.type ?? "";
  return keys.every(
    ({ name }, index) => getTypeFamily(getRightType(name)) === getTypeFamily(String(leftKeys[index]?.type)),
  );
}

/** Aggregates the right rows once for each distinct left key, then joins the results back to the left rows. */
export function buildGroupedJoinSql(
  pipeline: StageQueryBuilder,
  upstream: StageRelation,
  keyedRelation: string,
  spec: JoinSpec,
): string {
  const { kind, input, keys, match, added } = spec;
  const groupColumns = [...listKeyColumns(keys), JOIN_LEFT];
  const measures = added.map(({ sql }, index) => {
    return `${kind === "lookup" ? `first(CASE WHEN ${WINDOW_INDEX} IS NOT NULL THEN ${sql} END)` : sql} AS __v${index}`;
  });
  const keyDescriptionSql = buildKeyDescriptionSql(
    keys.map(({ name }, index) => ({ name, sql: getJoinKeyColumn(index) })),
  );
  const fix = ". A lookup needs at most one: add to `on` or `match`, or use rollup.";
  const multipleMatchErrorSql = `error(count(${WINDOW_INDEX}) || ${quoteLiteral(` rows of ${input.name} match `)} || ${keyDescriptionSql} || ${quoteLiteral(fix)})`;
  const resultsRelation = pipeline.addCte(`SELECT ${PARTITION_INDEX}, ${groupColumns.join(", ")}, ${measures.join(", ")}
    FROM (SELECT DISTINCT ${PARTITION_INDEX}, ${listKeyColumns(keys).join(", ")}, ${JOIN_LEFT} FROM ${keyedRelation}) JOIN ${PERIODS_RELATION} USING (${PARTITION_INDEX})
    LEFT JOIN ${getSourceRelation(input.index)} AS ${JOIN_RIGHT} ON ${buildJoinCondition(spec)}${match ? ` AND ${match.sql}` : ""}
    GROUP BY ${PARTITION_INDEX}, ${[...Object.values(PERIOD_COLUMNS), ...groupColumns].join(", ")}
    ${kind === "lookup" ? `HAVING CASE WHEN count(${WINDOW_INDEX}) > 1 THEN ${multipleMatchErrorSql} ELSE true END` : ""}`);
  const keyEqualities = listKeyColumns(keys).map((name) => `__a.${name} IS NOT DISTINCT FROM __b.${name}`);
  return `SELECT ${formatQualifiedColumns("__a", upstream)}, ${added.map(({ name }, index) => `__v${index} AS ${quoteIdentifier(name)}`).join(", ")}
    FROM ${keyedRelation} AS __a JOIN ${resultsRelation} AS __b
    ON __a.${PARTITION_INDEX} = __b.${PARTITION_INDEX} AND ${keyEqualities.join(" AND ")} AND __a.${JOIN_LEFT} IS NOT DISTINCT FROM __b.${JOIN_LEFT}`;
}

/** Builds a plain left join, which is valid only if `hasAtMostOneMatch`. */
export const buildDirectJoinSql = (
  upstream: StageRelation,
  keyedRelation: string,
  spec: JoinSpec,
  copies: Parameters<typeof formatSelectItems>[0],
): string =>
  `SELECT ${formatQualifiedColumns("__a", upstream)}, ${formatSelectItems(copies)}
    FROM ${keyedRelation} AS __a LEFT JOIN ${getSourceRelation(spec.input.index)} AS ${JOIN_RIGHT} ON ${buildJoinCondition(spec)}`;
