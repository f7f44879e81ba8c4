// Builds SQL for the rows that represent erased ones when versions or deliveries are ordered.

import {
  expandOrder,
  getCheckedInstantSql,
  getInstantName,
  getWallTimeSql,
  INSTANT_TYPE,
} from "../../compiler/sources/instants.ts";
import { findColumn } from "../../graph/columns.ts";
import type { SourceTable } from "../../graph/types.ts";
import type { PeriodTombstone } from "../../lake/ledger.ts";
import { quoteIdentifier, quoteIdentifiers, quoteLiteral } from "../../sql/quote.ts";
import { deduplicate } from "../../util/collections.ts";

const castText = (text: string | null | undefined, type: string): string =>
  `${typeof text === "string" ? quoteLiteral(text) : "NULL"}::${type}`;

/** Returns a query for each row's `values` as `columnNames`, and its order columns. Returns none if `rows` is empty. */
export function buildTombstoneRowsSql(
  { order, reads }: SourceTable,
  columnNames: readonly string[],
  rows: readonly { readonly tombstone: PeriodTombstone; readonly values: readonly (string | number)[] }[],
): string[] {
  if (rows.length === 0) return [];
  const columns = order.map((name) => findColumn(reads, name));
  const tuples = rows.map(({ tombstone: { order: texts, instants = [] }, values }) => {
    const orderValues = columns.flatMap(({ type, hasInstant }, index) => {
      const value = castText(texts[index], type);
      // Without a recorded instant, a repeated time is its second occurrence, so superseded rows stay superseded.
      return hasInstant ? [castText(instants[index] ?? texts[index], INSTANT_TYPE), value] : [value];
    });
    return `(${[...values, ...orderValues].join(", ")})`;
  });
  const checkedInstants = columns.flatMap(({ name, type, hasInstant }) => {
    const instant = quoteIdentifier(getInstantName(name));
    return hasInstant
      ? [`${getCheckedInstantSql(instant, getWallTimeSql(quoteIdentifier(name), type))} AS ${instant}`]
      : [];
  });
  const names = quoteIdentifiers([...columnNames, ...expandOrder(order, reads)]);
  const replacements = checkedInstants.length > 0 ? `REPLACE (${deduplicate(checkedInstants).join(", ")})` : "";
  return [`SELECT * ${replacements} FROM (VALUES ${tuples.join(", ")}) AS erased(${names})`];
}
