// Locates the declared fields in a JSON file's records, and reads them.

import type { FileOptions } from "../../definition/source-inputs.ts";
import type { SourceColumn } from "../../graph/types.ts";
import { getOrCreate } from "../../util/collections.ts";
import { listAvroPaths, readAvroValues } from "../avro/avro.ts";
import { encodeBinaryCells } from "../avro/binary.ts";
import { flattenChanges } from "../cdc/flatten.ts";
import { decodeText } from "../decompress.ts";
import type { FileSpec } from "../file-spec.ts";
import { type JsonPath, type JsonStructure, listFileColumns, type Row } from "../layout.ts";
import { rejectFile, SAMPLE_SIZE } from "../limits.ts";
import { createNestedFieldTest, matchFields, normalizeFieldName, requireFields } from "../match.ts";
import { isConcatenated, type JsonRecord, readJsonValues, stringifyJson, toCell } from "./json-values.ts";

const isContainer = (value: unknown): value is Record<string | number, unknown> => typeof value === "object" && !!value;

const getValueAtPath = (record: unknown, path: JsonPath): unknown =>
  path.reduce((value, key) => (isContainer(value) && Object.hasOwn(value, key) ? value[key] : undefined), record);

function listPaths(value: unknown, hasNestedField: (name: string) => boolean, parentPath: JsonPath = []): JsonPath[] {
  if (!isContainer(value)) return [];
  return Object.entries(value).flatMap(([key, child]) => {
    const path = [...parentPath, Array.isArray(value) ? Number(key) : key];
    return [
      path,
      ...(isContainer(child) && hasNestedField(path.join(".")) ? listPaths(child, hasNestedField, path) : []),
    ];
  });
}

/** `head` is the start of the text. */
export function detectFraming(head: string, options: FileOptions): JsonStructure["framing"] {
  if (options.records !== undefined) return "documents";
  if (/^\s*\[/.test(head)) return "array";
  // Detect a first line that clearly continues on the next, as opposed to a truncated one.
  const isContinued = /^\s*\{(?:[^\r\n]*[,[{])?[ \t]*[\r\n]/.test(head);
  if (isContinued || /^\s*\{[^\r\n]*[\r\n]\s*[,"}]/.test(head)) return "documents";
  return isConcatenated(head.trimStart().split(/[\r\n]/, 1)[0] ?? "") ? "concatenated" : "lines";
}

/** Returns true if `pattern` matches the text, to which a line break is prepended. */
async function containsPattern(texts: AsyncIterable<string>, pattern: RegExp): Promise<boolean> {
  let tail = "\n";
  for await (const text of texts) {
    if (pattern.test(tail + text)) return true;
    tail = text.slice(-500);
  }
  return false;
}

/** Matches every record that is `null`, and no object member that follows its key on one line. */
const NULL_RECORD = /[\r\n[,][ \t]*null/;

async function* skipNullRecords(records: AsyncIterable<JsonRecord>): AsyncGenerator<JsonRecord> {
  for await (const record of records) if (record.value !== null || record.errorMessage) yield record;
}

/** Returns true if the text may contain a key of one of `columns`. Searching is far faster than parsing. */
async function mayContainKeys(texts: AsyncIterable<string>, columns: readonly SourceColumn[]): Promise<boolean> {
  const keys = columns.flatMap(({ fields }) =>
    fields.map((field) => normalizeFieldName(field).replace(/(\.\d+)+$/, "")),
  );
  const lastSegments = keys.map((key) => [...key.slice(key.lastIndexOf(".") + 1)]);
  // Any other character may be written as an escape.
  if (lastSegments.flat().some((letter) => !/[a-z\d]/.test(letter))) return true;
  const pattern = new RegExp(
    `[".][ _-]*(?:${lastSegments.map((segment) => segment.join("[ _-]*")).join("|")})[ _-]*"`,
    "i",
  );
  return containsPattern(texts, pattern);
}

/** Suggests the `records` option for a document such as `{"data": [...]}`. */
function suggestRecordsOption(document: unknown): string | undefined {
  const path = listPaths(document, (name) => !/\.\d/.test(name)).find((path) =>
    isContainer(getValueAtPath(document, [...path, 0])),
  );
  return (
    path && `If the records are in "${path.join(".")}", set \`records\` to that; if not, set the column's \`field\`.`
  );
}

function readRecordValues(
  path: string,
  structure: Pick<JsonStructure, "compression" | "framing">,
  spec: FileSpec,
  skippedTables?: Set<string>,
) {
  if (structure.framing === "avro") return readAvroValues(path);
  const values = readJsonValues(path, structure, spec.options);
  if (spec.skipsNullRecords) return skipNullRecords(values);
  return spec.stream ? flattenChanges(values, spec.stream, spec, skippedTables) : values;
}

/** Detects the layout, reading beyond the sample while a field is missing. */
export async function detectJsonLayout(
  path: string,
  { compression, framing }: Pick<JsonStructure, "compression" | "framing">,
  spec: FileSpec,
) {
  const columns = listFileColumns(spec);
  const hasNestedField = createNestedFieldTest(columns);
  const pathsByColumn = columns.map(() => new Map<string, JsonPath>());
  const [seenKeySets, undeclaredNames] = [new Map<string, void>(), new Set<string>()];
  let [recordCount, missingColumns, hasFullRecord] = [0, columns, false];
  const otherTables = new Set<string>();
  let firstValue: unknown;
  let errorMessage: string | undefined;
  const addPaths = (paths: readonly JsonPath[]): void =>
    getOrCreate(seenKeySets, JSON.stringify(paths), () => {
      const names = paths.map((keys) => keys.join("."));
      const fields = matchFields(names, columns);
      for (const [index, keys] of fields.map((pathIndex) => paths[pathIndex ?? -1]).entries()) {
        if (keys) pathsByColumn[index]?.set(JSON.stringify(keys), keys);
      }
      for (const [index, name] of names.entries()) {
        const isDeclared = fields.includes(index) || hasNestedField(name) || (spec.stream && name[0] === "$");
        if (!isDeclared && typeof paths[index]?.at(-1) === "string") undeclaredNames.add(name);
      }
      missingColumns = columns.filter((_, index) => pathsByColumn[index]?.size === 0);
    });
  // An Avro schema also names the fields of a nested record that is null throughout the file.
  if (framing === "avro") addPaths(listAvroPaths(path, hasNestedField));
  for await (const record of readRecordValues(path, { compression, framing }, spec, otherTables)) {
    hasFullRecord ||= Boolean(record.value) && !record.isPartial;
    firstValue ??= record.value;
    errorMessage ??=
      record.errorMessage && `${framing === "lines" ? "line" : "record"} ${record.lineNumber}: ${record.errorMessage}`;
    addPaths(listPaths(record.value, hasNestedField));
    // CDC files are read through a normalized copy, which finds an optional field in any record.
    if (++recordCount >= SAMPLE_SIZE && missingColumns.every(({ optional }) => optional && spec.stream)) break;
    if (
      recordCount === SAMPLE_SIZE &&
      hasFullRecord &&
      framing !== "avro" &&
      !(await mayContainKeys(decodeText(path, compression, spec.options.encoding), missingColumns))
    )
      break;
  }
  if (!firstValue && !errorMessage)
    return otherTables.size > 0 ? { structure: undefined, otherTables: [...otherTables] } : undefined;
  if (!firstValue && errorMessage && spec.options.onBadRow !== "quarantine") rejectFile(errorMessage);
  const undeclared = [...undeclaredNames];
  const hint = recordCount === 1 ? suggestRecordsOption(firstValue) : undefined;
  if (hasFullRecord) requireFields(columns, (index) => Boolean(pathsByColumn[index]?.size), undeclared, hint);
  const fields = columns.map((column, index) => {
    const columnPaths = [...(pathsByColumn[index]?.values() ?? [])];
    // Later records may use another of the column's declared field names.
    return column.fields.flatMap((field) => {
      const matchingPaths = columnPaths.filter(
        (keys) => normalizeFieldName(keys.join(".")) === normalizeFieldName(field),
      );
      const getMatchRank = (keys: JsonPath) => Number(keys.join(".") !== field);
      if (matchingPaths.length > 0) return matchingPaths.sort((a, b) => getMatchRank(a) - getMatchRank(b));
      return columnPaths.length > 0 ? [field.split(".")] : [];
    });
  });
  const mayHaveSkippedRecords =
    spec.skipsNullRecords &&
    framing !== "avro" &&
    (await containsPattern(decodeText(path, compression, spec.options.encoding), NULL_RECORD));
  const direct =
    !spec.stream && !mayHaveSkippedRecords && (framing === "lines" || framing === "array")
      ? { numeric: [] }
      : undefined;
  const structure: JsonStructure = { format: "json", compression, framing, fields, direct };
  return { structure: mayHaveSkippedRecords ? { ...structure, isRevised: true as const } : structure, undeclared };
}

const MAX_CACHED_KEY_SETS = 1000;

export async function* readJsonRecords(path: string, structure: JsonStructure, spec: FileSpec): AsyncGenerator<Row> {
  const columns = listFileColumns(spec);
  const hasNestedField = createNestedFieldTest(columns);
  const pathsByKeySet = new Map<string, (JsonPath | undefined)[]>();
  /** Returns the path of each field in `record`, matching normalized names too. */
  const findFieldPaths = (record: unknown) => {
    const paths = listPaths(record, hasNestedField);
    const names = paths.map((keys) => keys.join("."));
    if (pathsByKeySet.size > MAX_CACHED_KEY_SETS) pathsByKeySet.clear();
    return getOrCreate(pathsByKeySet, JSON.stringify(paths), () =>
      matchFields(names, columns).map((index) => paths[index ?? -1]),
    );
  };
  for await (const { lineNumber, value: record, errorMessage, raw } of readRecordValues(path, structure, spec)) {
    let fieldPaths: (JsonPath | undefined)[] | undefined;
    const fieldValues = structure.fields.map((paths, fieldIndex) => {
      const values = paths.map((keys) => getValueAtPath(record, keys)).filter((value) => value !== undefined);
      if (values.length === 0) fieldPaths ??= findFieldPaths(record);
      const fallbackPath = values.length === 0 && fieldPaths?.[fieldIndex];
      return (
        (fallbackPath ? getValueAtPath(record, fallbackPath) : values.find((candidate) => candidate !== null)) ?? null
      );
    });
    const cells = fieldValues.map((value, index) =>
      columns[index]?.type === "JSON" && value !== null ? stringifyJson(value) : toCell(value),
    );
    const row = { lineNumber, cells, errorMessage, raw };
    yield structure.framing === "avro" ? encodeBinaryCells(row, fieldValues, columns) : row;
  }
}
