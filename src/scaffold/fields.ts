// Detects the field names of a sample file. The reader cannot, because it locates a header by the declared columns.

import { statSync } from "node:fs";
import { extname } from "node:path";
import type { FileOptions } from "../definition/source-inputs.ts";
import type { Engine } from "../engine/engine.ts";
import { bindQuery, toStoredColumns } from "../engine/types.ts";
import { parseFieldsDirective, splitLeadingComments } from "../readers/csv/comments.ts";
import { decodeText } from "../readers/decompress.ts";
import type { LocalFile } from "../readers/file-spec.ts";
import { looksLikeJson, readHead, readSignature } from "../readers/inspect.ts";
import { readJsonValues } from "../readers/json/json-values.ts";
import { type Compression, getCellText } from "../readers/layout.ts";
import { MAX_TITLE_ROWS } from "../readers/limits.ts";
import { readParquetSchema } from "../readers/parquet/parquet.ts";
import { containsWideDecimal } from "../readers/parquet/wide-decimals.ts";
import { readMergedRows } from "../readers/xlsx/merged-cells.ts";
import { openWorkbook } from "../readers/xlsx/workbook.ts";
import { extractMembers } from "../readers/zip/members.ts";
import { buildParquetScanSql } from "../sql/quote.ts";
import type { TempFiles } from "../storage/temp-directory.ts";
import { deduplicate, groupBy } from "../util/collections.ts";
import { inferAvroFields } from "./avro-fields.ts";

export interface Field {
  readonly field: string;
  /** Set if the header has the name more than once. */
  readonly occurrence?: number | undefined;
  /** Set if the file determines the type. */
  readonly type?: string | undefined;
  readonly optional?: boolean;
}

export interface Fields {
  readonly fields: readonly Field[];
  readonly options: FileOptions;
}

const MAX_SAMPLE_RECORDS = 10_000;
const MAX_HEAD_LENGTH = 1 << 18;

async function takeFirst<T>(count: number, items: AsyncIterable<T>): Promise<T[]> {
  const results: T[] = [];
  for await (const item of items) if (results.push(item) >= count) break;
  return results;
}

const listNonEmptyCells = (row: readonly string[]): string[] => row.map((cell) => cell.trim()).filter(Boolean);

/** Selects the first row with nearly the most non-empty cells. Titles have fewer, and an index may have no header. */
function detectHeader(rows: readonly (readonly string[])[]): Fields {
  const maxCellCount = Math.max(...rows.map((row) => listNonEmptyCells(row).length));
  const names =
    rows.map(listNonEmptyCells).find(({ length }) => length >= Math.max(Math.min(2, maxCellCount), maxCellCount - 1)) ??
    [];
  const fields = names.map((field, index) => {
    const isRepeated = names.indexOf(field) !== names.lastIndexOf(field);
    return {
      field,
      occurrence: isRepeated ? names.slice(0, index + 1).filter((name) => name === field).length : undefined,
    };
  });
  return { fields, options: {} };
}

/** Uses the delimiter that splits the most rows into the same number of values. */
async function inferCsvFields(head: string): Promise<Fields> {
  const { parse } = await import("csv-parse/sync");
  const settings = {
    relax_quotes: true,
    relax_column_count: true,
    skip_records_with_error: true,
    skip_empty_lines: true,
    to: 2 * MAX_TITLE_ROWS,
  };
  const candidates = ["\t", ";", "|", ","].map((delimiter) => {
    const rows: string[][] = parse(head.replace(/^"?sep=."?\s*\n/i, ""), { ...settings, delimiter });
    const rowCounts = [...groupBy(rows, ({ length }) => length)].map(([cellCount, group]) =>
      cellCount > 1 ? group.length : 0,
    );
    return { rows, score: Math.max(0, ...rowCounts) };
  });
  return detectHeader(candidates.reduce((best, next) => (next.score > best.score ? next : best)).rows);
}

async function inferSheetFields(path: string): Promise<Fields> {
  const sheets = (await openWorkbook(path)).filter(({ hidden }) => !hidden);
  for (const sheet of sheets) {
    const { fields } = detectHeader(
      (await takeFirst(MAX_TITLE_ROWS, readMergedRows(sheet.read()))).map(({ cells }) => cells.map(getCellText)),
    );
    if (fields.length > 0) return { fields, options: sheets.length > 1 ? { sheet: sheet.name } : {} };
  }
  return { fields: [], options: {} };
}

const isObject = (value: unknown): value is object =>
  typeof value === "object" && value !== null && !Array.isArray(value);

const listLeaves = (record: object, pathPrefix = ""): [path: string, value: unknown][] =>
  Object.entries(record).flatMap(([key, value]) =>
    isObject(value) ? listLeaves(value, `${pathPrefix}${key}.`) : [[pathPrefix + key, value]],
  );

async function inferJsonFields(path: string, compression: Compression, head: string): Promise<Fields> {
  const framing = /^\s*\[/.test(head) ? "array" : "documents";
  const documents = (await takeFirst(MAX_SAMPLE_RECORDS, readJsonValues(path, { compression, framing }, {})))
    .map(({ value }) => value)
    .filter(isObject);
  const wrapper = framing === "documents" && documents.length === 1 ? documents[0] : undefined;
  const [records, wrappedRecords] =
    listLeaves(wrapper ?? {}).find(([, value]) => Array.isArray(value) && isObject(value[0])) ?? [];
  const sample = Array.isArray(wrappedRecords) ? wrappedRecords.filter(isObject) : documents;
  const leavesByPath = groupBy(
    sample.flatMap((record) => listLeaves(record)),
    ([field]) => field,
  );
  const isNullParent = (field: string): boolean =>
    [...leavesByPath.keys()].some((other) => other.startsWith(`${field}.`));
  const fields = [...leavesByPath]
    .filter(([field]) => !isNullParent(field))
    .map(([field, leaves]) => ({
      field,
      type: leaves.some(([, value]) => Array.isArray(value)) ? "JSON" : undefined,
      optional: leaves.length < sample.length,
    }));
  return { fields, options: records ? { records } : {} };
}

async function inferParquetFields(engine: Engine, path: string): Promise<Fields> {
  const fields: Field[] = [];
  const schema = await readParquetSchema(engine, path);
  for (const [index, column] of (await bindQuery(engine, `FROM ${buildParquetScanSql([path])}`)).entries()) {
    const [stored] = await toStoredColumns([column]).catch(() => []);
    // DuckDB types a wide decimal as DOUBLE, which would round it.
    const isExact = stored && !containsWideDecimal(schema[index]?.type ?? "");
    fields.push({ field: column.name, type: isExact ? stored.type : "VARCHAR" });
  }
  return { fields, options: {} };
}

async function inferTextFields(path: string, compression: Compression): Promise<Fields> {
  const head = await readHead(decodeText(path, compression), undefined, MAX_HEAD_LENGTH);
  // A header may start with "#" too, so only a directive shows that the file has comments.
  const names = splitLeadingComments(head, "#").comments.map(parseFieldsDirective).find(Boolean);
  if (names) return { fields: names.map((field) => ({ field })), options: { comment: "#" } };
  return looksLikeJson(head) ? inferJsonFields(path, compression, head) : inferCsvFields(head);
}

const DOCUMENTATION_NAME = /(^|\/)(readme|licen[cs]e)(\.\w+)?$|\.(md|pdf)$/i;

/** Uses the largest data file of an archive, and sets `members` if there is documentation to exclude. */
async function inferArchiveFields(
  engine: Engine,
  tempFiles: TempFiles,
  members: readonly LocalFile[],
): Promise<Fields> {
  const dataFiles = members.filter(({ name }) => !DOCUMENTATION_NAME.test(name));
  const [largest] = dataFiles.toSorted((a, b) => statSync(b.local).size - statSync(a.local).size);
  if (!largest) return { fields: [], options: {} };
  const { fields, options } = await inferFields(engine, tempFiles, largest.local);
  if (dataFiles.length === members.length) return { fields, options };
  const patterns = deduplicate(dataFiles.map(({ name }) => `*${extname(name)}`));
  return { fields, options: { ...options, members: patterns.length > 1 ? `{${patterns}}` : patterns[0] } };
}

export async function inferFields(engine: Engine, tempFiles: TempFiles, path: string): Promise<Fields> {
  const { compression, container } = await readSignature(path);
  if (!container) return inferTextFields(path, compression);
  if (container === "parquet") return inferParquetFields(engine, path);
  if (container === "avro") return { fields: inferAvroFields(path), options: {} };
  const members = await extractMembers({ name: path, local: path, hash: path }, undefined, tempFiles.directory);
  return members ? inferArchiveFields(engine, tempFiles, members) : inferSheetFields(path);
}
