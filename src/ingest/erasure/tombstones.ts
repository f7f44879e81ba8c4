// A delivery must still cover a period after its rows are erased; otherwise the deliveries that it superseded would
// reappear. An erasure therefore records a tombstone for each period in which a delivery loses its last or newest row.

import { expandOrder, filterInstantOrder, getInstantName } from "../../compiler/sources/instants.ts";
import type { Engine } from "../../engine/engine.ts";
import type { ErasedValue, PeriodTombstone } from "../../lake/ledger.ts";
import { decodeTombstone } from "../../lake/ledger-codec.ts";
import type { StoredTombstone } from "../../lake/stored-ledger.ts";
import type { FileSpec } from "../../readers/file-spec.ts";
import type { InspectedFile } from "../../readers/layout.ts";
import type { FileReader } from "../../readers/reader.ts";
import { ROW_ERROR } from "../../sql/internal-names.ts";
import { quoteIdentifier, quoteIdentifiers, quoteLiteral } from "../../sql/quote.ts";
import { deduplicateBy } from "../../util/collections.ts";
import { isErasedColumn } from "./matcher.ts";

/** How a table assigns a file's rows to periods, and the columns that determine the newest row. */
export interface PeriodAssignment {
  readonly grain: string;
  readonly time: string;
  readonly order: readonly string[];
}

export const getAssignmentKey = ({ grain, time, order }: PeriodAssignment): string => [grain, time, ...order].join(" ");

/** Records that a delivery's tombstones were computed for `assignment`, even if there are none. */
export const createAssignmentMarker = (assignment: PeriodAssignment): PeriodTombstone => ({
  by: getAssignmentKey(assignment),
  period: "",
  order: [],
});

export const isAssignmentMarker = ({ period, identity }: PeriodTombstone): boolean => period === "" && !identity;

/** Adds a later erasure's tombstones. They are complete only for the assignments for which `previous` are. */
export function extendTombstones(previous: readonly PeriodTombstone[] = [], added: readonly PeriodTombstone[] = []) {
  return mergeTombstones(previous, previous.some(isAssignmentMarker) ? omitAssignmentMarkers(added) : added);
}

export const omitAssignmentMarkers = (tombstones: readonly PeriodTombstone[] = []): PeriodTombstone[] =>
  tombstones.filter((tombstone) => !isAssignmentMarker(tombstone));

/** Returns the distinct tombstones in `lists`, or undefined if there are none. */
export function mergeTombstones(...lists: (readonly PeriodTombstone[] | undefined)[]): PeriodTombstone[] | undefined {
  const distinct = deduplicateBy(lists.flatMap((list) => list ?? []));
  return distinct.length > 0 ? distinct : undefined;
}

/** Selects a tombstone's `order` and `instants`. Omits the values of erased columns, which must not be stored. */
export function buildOrderTextsSql(order: readonly string[], spec: FileSpec, erased: readonly ErasedValue[]): string {
  const orderTexts = order.map((name) => (isErasedColumn(erased, name) ? "NULL" : `${quoteIdentifier(name)}::VARCHAR`));
  const instantColumns = filterInstantOrder(order, spec.columns);
  const instantTexts = order.map((name) =>
    instantColumns.includes(name) && !isErasedColumn(erased, name)
      ? `${quoteIdentifier(getInstantName(name))}::VARCHAR`
      : "NULL",
  );
  const instantsSql = instantColumns.length > 0 ? `, [${instantTexts.join(", ")}]::VARCHAR[] AS instants` : "";
  return `[${orderTexts.join(", ")}]::VARCHAR[] AS "order"${instantsSql}`;
}

/** Returns the newest valid row of each period. */
export async function findNewestRows(
  { engine, reader }: { readonly engine: Engine; readonly reader: FileReader },
  file: InspectedFile,
  { spec, ...assignment }: PeriodAssignment & { readonly spec: FileSpec },
  erased: readonly ErasedValue[],
): Promise<PeriodTombstone[]> {
  const { grain, time, order } = assignment;
  const sortColumns = expandOrder(order, spec.columns);
  const newestFirst = [...sortColumns.map((name) => `${quoteIdentifier(name)} DESC NULLS LAST`), "__label"].join(", ");
  const labelSql = `try(strftime(${quoteIdentifier(time)}::TIMESTAMP, '%Y-%m-%d${grain === "hour" ? "T%H" : ""}'))`;
  const rowsSql = `SELECT ${labelSql} AS __label, ${quoteIdentifiers([time, ...sortColumns.filter((name) => name !== time)])}
    FROM (${await reader.select([file], spec, false)}) WHERE ${ROW_ERROR} IS NULL`;
  const stored = await engine.queryRows<StoredTombstone>(
    `SELECT ${quoteLiteral(getAssignmentKey(assignment))} AS "by", __label AS period, ${buildOrderTextsSql(order, spec, erased)}
    FROM (${rowsSql}) WHERE regexp_matches(__label, '^[12]\\d{3}-')
    QUALIFY row_number() OVER (PARTITION BY __label ORDER BY ${newestFirst}) = 1 ORDER BY __label`,
  );
  return stored.map(decodeTombstone);
}
