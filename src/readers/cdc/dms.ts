// AWS DMS: JSON records from Kinesis or Kafka, and CSV files in S3. Its Parquet files are read like any others.
import { CHANGE_COLUMNS, RAW_COLUMNS } from "../../compiler/cdc/cdc-columns.ts";
import { detectCsvLayout, readFirstRow } from "../csv/csv.ts";
import type { FileSpec, LocalFile } from "../file-spec.ts";
import { type Compression, getCellText, listFileColumns } from "../layout.ts";
import { findFieldCandidates } from "../match.ts";
import { type Change, type Decoder, toFields, toText } from "./change.ts";

const OPERATION_CODES = new Map<string, Change["op"]>(
  Object.entries({ load: "R", insert: "I", update: "U", delete: "D" } as const),
);

/** Returns true if the field `key` belongs to the row's before image. */
export const isBeforeImageField = (key: string): boolean => key.startsWith("BI_");

export const decodeDms: Decoder = (record) => {
  const [metadata = {}, data] = [toFields(record.metadata), toFields(record.data)];
  const operation = toText(metadata.operation);
  const op = operation === "truncate-table" ? "T" : OPERATION_CODES.get(operation);
  if (!op && metadata["record-type"] === "control") return undefined;
  if (!op || (!data && op !== "T")) return 'it is no DMS record, with "metadata" and "data". Correct changes.format.';
  const entries = Object.entries(data ?? {});
  return {
    op,
    table: [metadata["schema-name"], metadata["table-name"]],
    row: Object.fromEntries(entries.filter(([key]) => !isBeforeImageField(key))),
    before: Object.fromEntries(
      entries.flatMap(([key, value]) => (isBeforeImageField(key) ? [[key.slice(3), value]] : [])),
    ),
    time: toText(metadata.timestamp),
  };
};

/** Detects the layout. A headerless row has its Op (except in a full load), time, table columns and log position. */
export async function detectDmsCsvLayout(file: LocalFile, compression: Compression, head: string, spec: FileSpec) {
  const fileColumns = listFileColumns(spec);
  const tableColumns = fileColumns.filter(
    ({ fields: [first] }) => !Object.values<unknown>(CHANGE_COLUMNS).includes(first),
  );
  const cells = (await readFirstRow(file.local, compression, spec.options))?.cells.map(getCellText) ?? [];
  const matchedCount = findFieldCandidates(cells, tableColumns).filter((candidates) => candidates.length > 0).length;
  if (spec.options.header ?? matchedCount * 2 > tableColumns.length)
    return detectCsvLayout(file.local, compression, head, spec);
  const findDeclaredColumns = (name: string) =>
    fileColumns.filter((column) => column.name === name && column.fields.length > 1);
  const columnsWithoutOp = [
    ...findDeclaredColumns(RAW_COLUMNS.time),
    ...tableColumns,
    ...findDeclaredColumns("_position"),
  ];
  const isFullLoad = cells.length <= columnsWithoutOp.length && /(^|\/)LOAD[^/]*$/.test(file.name);
  const columns =
    /^[IUD]$/.test(cells[0] ?? "") && !isFullLoad
      ? [...findDeclaredColumns(RAW_COLUMNS.op), ...columnsWithoutOp]
      : columnsWithoutOp;
  const options = { delimiter: ",", ...spec.options, header: false };
  const detected = await detectCsvLayout(file.local, compression, head, { ...spec, columns, options });
  const fields = fileColumns.map((column) => detected?.structure.fields[columns.indexOf(column)] ?? null);
  return detected && { ...detected, structure: { ...detected.structure, fields } };
}
