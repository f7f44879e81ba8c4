import { CHANGE_COLUMNS } from "../../compiler/cdc/cdc-columns.ts";
import { getTypeKind } from "../convert/types.ts";
import type { JsonRecord } from "../json/json-values.ts";
import {
  type Change,
  type Decoder,
  formatInstant,
  formatOrigin,
  parseBinlogNumber,
  toFields,
  toText,
} from "./change.ts";

const OPERATION_CODES = new Map<string, Change["op"]>(
  Object.entries({ insert: "I", update: "U", delete: "D", "bootstrap-insert": "R" } as const),
);

export const decodeMaxwell: Decoder = (record, findColumn) => {
  const type = toText(record.type);
  if (/^(bootstrap-(start|complete)$|table-|database-|heartbeat$)/.test(type)) return undefined;
  const [op, data] = [OPERATION_CODES.get(type), toFields(record.data)];
  if (!op || !data) return 'it is no Maxwell event, with a "type" and "data". Correct changes.format.';
  // MySQL's zero date means NULL.
  const isZeroDate = (key: string) =>
    /^0000-00-00/.test(toText(data[key])) && getTypeKind(findColumn(key)?.type ?? "") === "moment";
  const [file, offset] = toText(record.position).split(":");
  // A bootstrap reads the table, not the log.
  const isInLog = file && offset && op !== "R";
  return {
    op,
    table: [record.database, record.table],
    row: Object.fromEntries(Object.entries(data).map(([key, value]) => [key, isZeroDate(key) ? null : value])),
    before: toFields(record.old),
    marker: toText(record[CHANGE_COLUMNS.marker]) || undefined,
    time: formatInstant(toText(record.ts), 0),
    // The last row of a transaction has `commit` instead of an offset.
    position: isInLog ? [parseBinlogNumber(file), offset, record.commit ? "z" : toText(record.xoffset)] : undefined,
    origin: isInLog ? formatOrigin(toText(record.gtid), toText(record.server_id)) : undefined,
  };
};

/** Limits how many records are held back while a bootstrap's row may be its last. */
const MAX_PENDING_RECORDS = 10_000;

const getTableId = (record: JsonRecord): string => {
  const { database, table } = toFields(record.value) ?? {};
  return `${toText(database)}.${toText(table)}`;
};

const addMarker = (record: JsonRecord, marker: string): JsonRecord => ({
  ...record,
  value: { ...toFields(record.value), [CHANGE_COLUMNS.marker]: marker },
});

/** Yields `records`, with a marker on the row that follows `bootstrap-start` and the one before `bootstrap-complete`. */
export async function* markBootstraps(records: AsyncIterable<JsonRecord>): AsyncGenerator<JsonRecord> {
  const startedTables = new Set<string>();
  /** The latest row of a bootstrap, and the records after it. */
  const pending: JsonRecord[] = [];
  for await (const record of records) {
    const [type, [lastRow]] = [toFields(record.value)?.type, pending];
    if (type === "bootstrap-start") startedTables.add(getTableId(record));
    if (type === "bootstrap-complete" && lastRow && getTableId(lastRow) === getTableId(record))
      pending[0] = addMarker(lastRow, toFields(lastRow.value)?.[CHANGE_COLUMNS.marker] ? "only" : "last");
    if (toText(type).startsWith("bootstrap-") || pending.length >= MAX_PENDING_RECORDS) yield* pending.splice(0);
    if (type === "bootstrap-insert")
      pending.push(startedTables.delete(getTableId(record)) ? addMarker(record, "first") : record);
    else if (pending.length > 0) pending.push(record);
    else yield record;
  }
  yield* pending;
}
