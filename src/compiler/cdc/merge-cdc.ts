// Merges the changes of a named CDC format, where a key's highest-ranked change does not always determine its row:
//   a truncate cancels every change before it, of any key of its tenant
//   a column that a change omits comes from the highest-ranked change that has it, including under the row's earlier keys
// So the checkpoint keeps the highest-ranked change of each key, the highest that has each column, and each tenant's highest truncate.
// Under a snapshot row it also keeps the highest change from the log, to which the next one is compared.

import type { CdcDefinition } from "../../definition/sources.ts";
import {
  CDC_RANK,
  CDC_RANKED_RELATION,
  CDC_TRUNCATED_ON,
  CDC_VALID_FROM,
  getInputRelation,
  PARTITION_INDEX,
  PERIOD_DS,
  PERIODS_RELATION,
} from "../../sql/internal-names.ts";
import { buildKeyDescriptionSql, quoteIdentifier, quoteIdentifiers, quoteLiteral } from "../../sql/quote.ts";
import { getIdentifier, tokenize } from "../../sql/tokenizer.ts";
import { buildOrderSelectList, buildRankingCtes, buildSurvivesSql } from "./commit-order.ts";
import {
  buildInitialRowsSql,
  buildMonthChangesSql,
  buildValidUntilSql,
  IS_CURRENT_VERSION,
  type MergeInputs,
  type MergeSql,
} from "./merge.ts";
import { buildHasValueSql, buildKeyChangeRecoverySql } from "./merge-key-changes.ts";
import { ORDER_COLUMNS } from "./order-rules.ts";
import { buildTruncatedTenantSql, listTenantColumns } from "./tenant-scope.ts";

/** Finds the columns that a change may omit, those of them that are required, and the columns computed from them. */
function findOmittableColumns({ changes, columns, key }: MergeInputs) {
  const valueColumns = changes.reads.filter(
    ({ name }) => !key.includes(name) && columns.some((column) => column.name === name),
  );
  const omittable = changes.stream?.format === "debezium" ? valueColumns.filter((column) => !column.sql) : [];
  const affectedNames = new Set(omittable.map(({ name }) => name.toLowerCase()));
  const derived = valueColumns.filter(
    ({ name, sql = "" }) =>
      tokenize(sql).some((token) => affectedNames.has(getIdentifier(token) ?? "")) &&
      affectedNames.add(name.toLowerCase()),
  );
  const required = omittable.filter(({ optional }) => !optional);
  return { omittable: omittable.map(({ name }) => name), required: required.map(({ name }) => name), derived };
}

function buildMissingValueErrorSql(column: string, key: readonly string[]): string {
  const keyDescriptionSql = buildKeyDescriptionSql(key.map((name) => ({ name, sql: quoteIdentifier(name) })));
  const prefix = `column "${column}": Debezium withheld its value for `;
  const suffix =
    ", and no earlier change has it. Deliver that change, a snapshot or a bootstrap, or mark the column optional to take null. REPLICA IDENTITY FULL prevents this.";
  return `error(${quoteLiteral(prefix)} || ${keyDescriptionSql} || ${quoteLiteral(suffix)})`;
}

export function buildCdcMerge(mergeInputs: MergeInputs, definition: CdcDefinition): MergeSql {
  const { changes, columns, key } = mergeInputs;
  const { omittable, required, derived } = findOmittableColumns(mergeInputs);
  const [valueList, keyList] = [quoteIdentifiers(columns.map(({ name }) => name)), quoteIdentifiers(key)];
  const checkpointSelectList = `${valueList}, _op IN ('delete', 'truncate') AS _deleted, _op,
    ${definition.format === "dms" ? "NULL::VARCHAR AS _marker" : "_marker"},
    ${omittable.length > 0 ? "_unavailable" : "NULL::VARCHAR[] AS _unavailable"}, ${buildOrderSelectList(mergeInputs, definition)}`;
  const extraColumns = ["_op", "_marker", "_unavailable", ...Object.values(ORDER_COLUMNS)];
  const checkpointList = `${valueList}, _deleted, ${extraColumns.join(", ")}`;
  const initialRowsSql = `SELECT *, DATE '0001-01-01' AS ${CDC_VALID_FROM} FROM (${buildInitialRowsSql(mergeInputs, extraColumns)})`;
  const groupList = `${keyList}, ${buildTruncatedTenantSql(listTenantColumns(mergeInputs))}`;
  const rankWindow = `PARTITION BY ${keyList} ORDER BY ${CDC_RANK} DESC`;
  const buildChangeCtes = (rowsSql: string) =>
    `${buildRankingCtes(mergeInputs, definition, `${rowsSql} UNION ALL BY NAME ${initialRowsSql}`, `${checkpointList}, ${CDC_VALID_FROM}`)},
    __all AS (${omittable.length > 0 ? buildKeyChangeRecoverySql(key, omittable) : `FROM ${CDC_RANKED_RELATION}`})`;
  const retainConditions = ["true", `NOT ${ORDER_COLUMNS.isSnapshot}`, ...omittable.map(buildHasValueSql)].map(
    (condition) => `__n = min(__n) FILTER (${condition}) OVER (PARTITION BY ${groupList})`,
  );
  const survivesDay = buildSurvivesSql(PERIOD_DS);
  const recoveredItems = columns.map(({ name }) => {
    if (key.includes(name)) return quoteIdentifier(name);
    const filter = omittable.includes(name) ? ` FILTER (${buildHasValueSql(name)})` : "";
    const value = `arg_max_null(CASE WHEN NOT _deleted THEN ${quoteIdentifier(name)} END, ${CDC_RANK})${filter}`;
    if (!required.includes(name)) return `${value} AS ${quoteIdentifier(name)}`;
    const isKnown = `arg_max(NOT _deleted, ${CDC_RANK})${filter}`;
    return `CASE WHEN ${isKnown} THEN ${value} ELSE ${buildMissingValueErrorSql(name, key)} END AS ${quoteIdentifier(name)}`;
  });
  const recoveredRowsSql = derived.reduce(
    (rowsSql, { name, sql, type }) =>
      `SELECT * REPLACE ((${sql})::${type} AS ${quoteIdentifier(name)}) FROM (${rowsSql})`,
    `SELECT ${PARTITION_INDEX}, ${recoveredItems.join(", ")}
    FROM (SELECT ${PARTITION_INDEX}, ${PERIOD_DS}, ${keyList} FROM __current WHERE _unavailable IS NOT NULL) JOIN __versions USING (${keyList})
    WHERE ${CDC_VALID_FROM} <= ${PERIOD_DS} AND ${survivesDay} GROUP BY ${PARTITION_INDEX}, ${keyList}`,
  );
  return {
    reads: changes.columns,
    checkpointSelectList,
    checkpointSql: `WITH ${buildChangeCtes(`SELECT ${checkpointSelectList}, ds AS ${CDC_VALID_FROM} FROM ${getInputRelation(0)}`)}
      SELECT $${PARTITION_INDEX} AS ${PARTITION_INDEX}, ${checkpointList}
      FROM (SELECT *, row_number() OVER (PARTITION BY ${groupList} ORDER BY ${CDC_RANK} DESC) AS __n FROM __all)
      QUALIFY bool_or(${CDC_TRUNCATED_ON} IS NULL) OVER (PARTITION BY ${groupList}) AND (${retainConditions.join(" OR ")})`,
    checkpointKey: [],
    snapshotsSql: `WITH ${buildChangeCtes(buildMonthChangesSql(checkpointSelectList))},
      __days AS (SELECT ${PARTITION_INDEX}, ${PERIOD_DS} FROM ${PERIODS_RELATION}),
      __touched AS (SELECT ${keyList} FROM __all GROUP BY ALL
        HAVING count(*) > 1 OR bool_or(${CDC_VALID_FROM} > DATE '0001-01-01' OR _unavailable IS NOT NULL)),
      __versions AS (SELECT *, ${buildValidUntilSql(rankWindow)} FROM __all SEMI JOIN __touched USING (${keyList})),
      __current AS (FROM __versions, __days WHERE ${IS_CURRENT_VERSION} AND ${survivesDay})
      SELECT ${PARTITION_INDEX}, ${valueList} FROM __current WHERE _unavailable IS NULL
      ${omittable.length > 0 ? `UNION ALL (${recoveredRowsSql})` : ""}
      UNION ALL
      SELECT ${PARTITION_INDEX}, ${valueList} FROM __all ANTI JOIN __touched USING (${keyList}), __days WHERE NOT _deleted AND ${survivesDay}`,
    definitionHash: [
      "commit order by tenant",
      definition.logRestarts?.map(Date.parse) ?? [],
      definition.trustPositions ?? false,
      definition.snapshots ?? null,
    ],
  };
}
