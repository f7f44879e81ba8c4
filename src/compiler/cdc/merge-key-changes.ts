// A change of key omits the same long values as any update, but their last values are recorded under the old key.

import { CDC_RANK, CDC_RANKED_RELATION, CDC_VALID_FROM } from "../../sql/internal-names.ts";
import { quoteIdentifier, quoteIdentifiers, quoteLiteral } from "../../sql/quote.ts";
import { buildSurvivesSql } from "./commit-order.ts";
import { ORDER_COLUMNS } from "./order-rules.ts";

/** Builds a condition that is true if a change determines column `name`. A delete does: the row has no value. */
export const buildHasValueSql = (name: string): string =>
  `(_deleted OR NOT coalesce(list_contains(_unavailable, ${quoteLiteral(name)}), false))`;

/**
 * Builds a query for each change of this month that gave a row a new key and omitted a value, with `__old_key` and the
 * `__end_rank` of that key. The reader inserts a delete, which omits the same values, directly before an update that
 * includes its old key. Debezium itself emits a delete and an insert at one log position.
 */
function buildKeyChangesSql(key: readonly string[]): string {
  const [keySql, positionSql] = [
    `row(${quoteIdentifiers(key)})`,
    `row(${ORDER_COLUMNS.position}, ${ORDER_COLUMNS.time})`,
  ];
  const monthChangesSql = `SELECT *, ${keySql} AS __key, ${positionSql} AS __log_position FROM ${CDC_RANKED_RELATION} WHERE ${CDC_VALID_FROM} > DATE '0001-01-01'`;
  const deletesSql = `SELECT *, min(${CDC_RANK}) OVER (PARTITION BY __log_position, __key) AS __end_rank,
      count(DISTINCT __key) OVER (PARTITION BY __log_position) AS __key_count
    FROM (${monthChangesSql}) WHERE _op = 'delete'`;
  const buildPairsSql = (
    condition: string,
  ) => `SELECT new.${CDC_RANK}, new.${CDC_VALID_FROM}, new.__key, old.__key AS __old_key, old.__end_rank
    FROM (${monthChangesSql}) AS new JOIN __deletes AS old ON new._unavailable IS NOT NULL AND ${condition}`;
  return `WITH __deletes AS (${deletesSql})
    ${buildPairsSql("new._op = 'update' AND old._unavailable IS NOT NULL AND old._file = new._file AND old._row + 1 = new._row")}
    UNION
    ${buildPairsSql("new._op = 'insert' AND old.__log_position = new.__log_position AND old.__key_count = 1 AND old.__key <> new.__key")}`;
}

/**
 * Builds a query for the changes in `__ranked`, where each change of key has the values that its row had under earlier
 * keys. A change uses only changes that are dated no later than itself, so the result is the same in any batch.
 */
export function buildKeyChangeRecoverySql(key: readonly string[], omittableColumns: readonly string[]): string {
  const previousValueItems = omittableColumns.map((name, index) => {
    const buildLatestValueSql = (value: string) =>
      `arg_max_null(${value}, ${CDC_RANKED_RELATION}.${CDC_RANK}) FILTER (${buildHasValueSql(name)})`;
    return `${buildLatestValueSql(quoteIdentifier(name))} AS __value${index}, ${buildLatestValueSql("NOT _deleted")} AS __has${index}`;
  });
  const filledItems = omittableColumns.map(
    (name, index) =>
      `CASE WHEN __has${index} AND NOT ${buildHasValueSql(name)} THEN __value${index} ELSE ${quoteIdentifier(name)} END AS ${quoteIdentifier(name)}`,
  );
  const recoveredNames = omittableColumns.map(
    (name, index) => `CASE WHEN __has${index} THEN ${quoteLiteral(name)} END`,
  );
  // An interval is the range of the log in which a row had its old key. It began with the `__prior` move, if any.
  return `WITH RECURSIVE
    __moves AS MATERIALIZED (${buildKeyChangesSql(key)}),
    __intervals AS MATERIALIZED (SELECT *,
      (SELECT max(prior.${CDC_RANK}) FROM __moves AS prior
        WHERE prior.__key = move.__old_key AND prior.${CDC_RANK} < move.__end_rank AND prior.${CDC_VALID_FROM} <= move.${CDC_VALID_FROM}) AS __prior
      FROM __moves AS move),
    __histories AS (
      SELECT ${CDC_RANK} AS __move, ${CDC_VALID_FROM} AS __move_day, __old_key, __prior, __end_rank FROM __intervals
      UNION
      SELECT history.__move, history.__move_day, key_interval.__old_key, key_interval.__prior, key_interval.__end_rank
      FROM __histories AS history JOIN __intervals AS key_interval ON key_interval.${CDC_RANK} = history.__prior),
    __recovered AS (SELECT __move, ${previousValueItems.join(", ")}
      FROM ${CDC_RANKED_RELATION} JOIN __histories ON row(${quoteIdentifiers(key)}) = __old_key
      WHERE ${CDC_RANK} >= coalesce(__prior, ''::BLOB) AND ${CDC_RANK} < __end_rank AND ${CDC_VALID_FROM} <= __move_day
        AND ${buildSurvivesSql("__move_day")}
      GROUP BY __move)
    SELECT ${CDC_RANKED_RELATION}.* REPLACE (${filledItems.join(", ")},
      list_filter(_unavailable, lambda __name: NOT list_contains([${recoveredNames.join(", ")}], __name)) AS _unavailable)
    FROM ${CDC_RANKED_RELATION} LEFT JOIN __recovered ON ${CDC_RANK} = __move`;
}
