// Converts CDC envelopes to flat records, which are then read like any other JSON records.

import { CHANGE_COLUMNS } from "../../compiler/cdc/cdc-columns.ts";
import type { CdcFormat, SourceColumn } from "../../graph/types.ts";
import { getOrCreate } from "../../util/collections.ts";
import type { FileSpec } from "../file-spec.ts";
import { type JsonRecord, stringifyJson } from "../json/json-values.ts";
import { listFileColumns } from "../layout.ts";
import { normalizeFieldName } from "../match.ts";
import { type Change, type Fields, toFields, toText } from "./change.ts";
import { decodeDebezium } from "./debezium.ts";
import { decodeDms } from "./dms.ts";
import { decodeMaxwell, markBootstraps } from "./maxwell.ts";

const DECODERS = { debezium: decodeDebezium, maxwell: decodeMaxwell, dms: decodeDms };

/** Formats a log position as text with the same sort order as its components. */
const formatSortablePosition = (position: readonly string[]): string =>
  position.map((part) => (/^\d*$/.test(part) ? part.padStart(20, "0") : part)).join("/");

/** Returns true if `table` matches one of `names`, each of which may omit the schema and database. */
const matchesTableName = (table: string, names: readonly string[]): boolean =>
  names.some((name) => `.${table}`.toLowerCase().endsWith(`.${name}`.toLowerCase()));

/** Yields a flat record per change. Adds the tables that `cdcFormat.table` excludes to `skippedTables`. */
export async function* flattenChanges(
  records: AsyncIterable<JsonRecord>,
  cdcFormat: CdcFormat,
  spec: FileSpec,
  skippedTables?: Set<string>,
) {
  const columns = listFileColumns(spec);
  const columnsByKey = new Map<string, SourceColumn | undefined>();
  const findColumn = (key: string) =>
    getOrCreate(columnsByKey, key, () => {
      const findByName = (normalizeName: (name: string) => string) =>
        columns.find(({ fields }) => fields.some((field) => normalizeName(field) === normalizeName(key)));
      return findByName(String) ?? findByName(normalizeFieldName);
    });
  /** Lists the columns that read the field `key` or a field nested in it. */
  const listReadingColumns = (key: string): string[] =>
    columns
      .filter(({ fields }) =>
        fields.some((field) => `${normalizeFieldName(field)}.`.startsWith(`${normalizeFieldName(key)}.`)),
      )
      .map(({ name }) => name);
  const keyColumnNames = new Set(cdcFormat.key.map((name) => name.toLowerCase()));
  const getRowWithPreviousKey = ({ op, row, before = {} }: Change): Fields | undefined => {
    const changedKeyFields = Object.entries(before).filter(
      ([key, oldValue]) =>
        keyColumnNames.has(findColumn(key)?.name.toLowerCase() ?? "") &&
        oldValue !== null &&
        toText(oldValue) !== toText(row[key]),
    );
    return op === "U" && changedKeyFields.length > 0 ? { ...row, ...Object.fromEntries(changedKeyFields) } : undefined;
  };

  let firstTable: string | undefined;
  for await (const record of cdcFormat.format === "maxwell" ? markBootstraps(records) : records) {
    const envelope = toFields(record.value);
    // A null is a tombstone.
    const change = record.errorMessage ?? (envelope && DECODERS[cdcFormat.format](envelope, findColumn, columns));
    if (typeof change === "string") yield { ...record, value: null, errorMessage: change };
    if (typeof change !== "object") continue;
    const table = change.table.map(toText).filter(Boolean).join(".");
    if (cdcFormat.table && !matchesTableName(table, cdcFormat.table)) {
      skippedTables?.add(table);
      continue;
    }
    firstTable ??= table;
    const hasMixedTables = !cdcFormat.table && table !== firstTable;
    const errorMessage = hasMixedTables
      ? `it changes ${table}, and earlier lines change ${firstTable}. Set changes.table.`
      : change.errorMessage;
    const buildRecord = (op: Change["op"], row: Fields, unavailable: readonly string[] = []): JsonRecord => {
      // V8 is ten times slower to add fields after a spread, and an absent field triggers a search for its aliases.
      const entries = Object.entries(row);
      entries.push([CHANGE_COLUMNS.op, op], [CHANGE_COLUMNS.time, change.time || null]);
      if (change.position) entries.push([CHANGE_COLUMNS.position, formatSortablePosition(change.position)]);
      if (cdcFormat.format !== "dms") entries.push([CHANGE_COLUMNS.origin, change.origin ?? null]);
      if (cdcFormat.format !== "dms") entries.push([CHANGE_COLUMNS.marker, change.marker ?? null]);
      if (cdcFormat.format === "debezium") entries.push([CHANGE_COLUMNS.emitted, change.emittedMs ?? null]);
      entries.push([
        CHANGE_COLUMNS.unavailable,
        unavailable.length > 0 ? stringifyJson(unavailable.flatMap(listReadingColumns)) : null,
      ]);
      const isPartial = op === "D" || op === "T" || change.isPartial === true || errorMessage !== undefined;
      return {
        lineNumber: record.lineNumber,
        raw: record.raw,
        value: Object.fromEntries(entries),
        errorMessage,
        isPartial,
      };
    };
    if (spec.image === "before") {
      if (change.before) yield { ...buildRecord(change.op, change.before), isPartial: true };
      continue;
    }
    const previousRow = errorMessage || spec.image ? undefined : getRowWithPreviousKey(change);
    if (previousRow) yield buildRecord("D", previousRow, change.unavailable);
    yield buildRecord(change.op, change.row, change.unavailable);
  }
}
