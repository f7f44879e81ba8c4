import { hasErrorKind } from "../../util/errors.ts";
import { formatColumnErrorPrefix } from "../error-text.ts";
import {
  type Change,
  type Decoder,
  type Fields,
  formatInstant,
  formatOrigin,
  parseBinlogNumber,
  parseEmbeddedJson,
  type RowImages,
  toFields,
  toText,
} from "./change.ts";
import { decodeValue, isPlaceholder } from "./debezium-values.ts";
import { decodeMongoImages } from "./mongodb.ts";

const OPERATION_CODES = new Map<string, Change["op"]>(
  Object.entries({ r: "R", c: "I", u: "U", d: "D", t: "T" } as const),
);

/** The `source` fields that contain the log position for PostgreSQL, MySQL, SQL Server and Oracle. */
const POSITION_FIELDS = [["lsn"], ["file", "pos", "row"], ["commit_lsn", "change_lsn", "event_serial_no"], ["scn"]];
const MONGODB_POSITION_FIELDS = ["ts_ms", "ord"];

const MISSING_BEFORE_MESSAGE =
  'it is a delete that names no row: "before" is null. Give the source table a primary key, or REPLICA IDENTITY FULL, and capture it again.';

const findFieldSchema = (schema: Fields | undefined, name: string): Fields | undefined =>
  Array.isArray(schema?.fields) ? schema.fields.find((field) => field?.field === name) : undefined;

const isMongoDb = (source: Fields): boolean => source.connector === "mongodb" || "collection" in source;

function getLogPosition(source: Fields, op: Change["op"]): string[] | undefined {
  // An incremental snapshot has no position, or a stale one.
  if (source.snapshot === "incremental") return undefined;
  if (isMongoDb(source)) return op === "R" ? undefined : MONGODB_POSITION_FIELDS.map((name) => toText(source[name]));
  const names = POSITION_FIELDS.find(([first = ""]) => toText(source[first]));
  return names?.map((name) => (name === "file" ? parseBinlogNumber(toText(source.file)) : toText(source[name])));
}

/** Returns true for logical messages, heartbeats, schema changes and transaction markers. */
const isControlEvent = (event: Fields): boolean =>
  event.op === "m" ||
  "ddl" in event ||
  "tableChanges" in event ||
  "data_collections" in event ||
  Object.keys(event).every((key) => /^ts_.s$/.test(key));

/** Returns true if Kafka Connect has wrapped the event in a `schema` and `payload` envelope. */
export const isWrapped = (record: Fields): boolean => "payload" in record && !("op" in record);

/** Returns the field that holds the value of a Kafka message that was landed with its key. kcat calls it `payload`. */
export const findMessageValueField = (record: Fields): string | undefined =>
  "key" in record && !("op" in record) ? ["value", "payload"].find((name) => name in record) : undefined;

const getPayload = (message: Fields | undefined): Fields | undefined =>
  message && isWrapped(message) ? toFields(message.payload) : message;

function decodeTableImages(
  event: Fields,
  op: Change["op"],
  envelopeSchema: Fields | undefined,
  findColumn: Parameters<Decoder>[1],
): RowImages {
  const schema = findFieldSchema(envelopeSchema, op === "D" ? "before" : "after");
  const [before, after] = [toFields(event.before), toFields(event.after)];
  const image = op === "D" ? before : op === "T" ? {} : after;
  const unavailable: string[] = [];
  let errorMessage = image
    ? undefined
    : op === "D"
      ? MISSING_BEFORE_MESSAGE
      : 'its "after" is not a row. Correct or remove the line.';

  const decodeFields = (fields: Fields, onPlaceholder?: (name: string) => void): Fields => {
    const entries = Object.entries(fields).map(([key, rawValue]) => {
      const column = findColumn(key);
      if (!column) return [key, rawValue];
      const value = isPlaceholder(rawValue) ? (before?.[key] ?? rawValue) : rawValue;
      try {
        if (!isPlaceholder(value)) return [key, decodeValue(value, column, findFieldSchema(schema, key))];
        onPlaceholder?.(key);
      } catch (error) {
        if (!hasErrorKind(error, "data")) throw error;
        errorMessage ??= formatColumnErrorPrefix(column.name) + error.message;
      }
      return [key, null];
    });
    return Object.fromEntries(entries);
  };
  const row = decodeFields(image ?? {}, op === "D" ? undefined : (key) => unavailable.push(key));
  const decodedBefore = op === "U" && before ? decodeFields(before) : undefined;
  return { row, before: decodedBefore, unavailable, errorMessage };
}

const NOT_AN_EVENT_MESSAGE =
  'it is no Debezium event, with an "op" and a "source". Read flattened records with changes.time, order and deleted.';

export const decodeDebezium: Decoder = (record, findColumn, columns) => {
  const valueField = findMessageValueField(record);
  const value = valueField ? parseEmbeddedJson(record[valueField]) : record;
  const message = toFields(value);
  if (!message) return value === null ? undefined : NOT_AN_EVENT_MESSAGE;
  const event = getPayload(message);
  if (!event || isControlEvent(event)) return undefined;
  const [code, source] = [OPERATION_CODES.get(toText(event.op)), toFields(event.source)];
  if (!code || !source) return NOT_AN_EVENT_MESSAGE;
  // Old MySQL connectors write a snapshot's rows as inserts.
  const op = code === "I" && /^(true|first|last|incremental)/.test(toText(source.snapshot)) ? "R" : code;
  const { row, before, unavailable, isPartial, errorMessage } = isMongoDb(source)
    ? decodeMongoImages(event, op, getPayload(toFields(parseEmbeddedJson(record.key))), columns)
    : decodeTableImages(event, op, toFields(message.schema), findColumn);
  const position = getLogPosition(source, op);
  // MongoDB's snapshots have the source time 0 and no position, so only the connector's time orders them.
  const clock = op === "R" && !position && toText(source.ts_ms) === "0" && event.ts_ms ? event : source;
  return {
    op,
    table: [source.db, source.schema, source.table ?? source.collection],
    row,
    before,
    time: clock.ts_us ? formatInstant(toText(clock.ts_us), 6) : formatInstant(toText(clock.ts_ms), 3),
    // A snapshot has the position of the first change after it.
    position: position && [...position, op === "R" ? "r" : "s"],
    origin: source.file && op !== "R" ? formatOrigin(toText(source.gtid), toText(source.server_id)) : undefined,
    emittedMs: event.ts_ms,
    marker: op === "R" ? /^(first|last)/.exec(toText(source.snapshot))?.[0] : undefined,
    unavailable,
    isPartial,
    errorMessage,
  };
};
