// Copies a file without some of its records. Undeclared fields are preserved, so a table can still add a column.

import type { Engine } from "../../engine/engine.ts";
import { parseEmbeddedJson, toFields } from "../../readers/cdc/change.ts";
import { findMessageValueField, isWrapped } from "../../readers/cdc/debezium.ts";
import { isBeforeImageField } from "../../readers/cdc/dms.ts";
import { decodeText, readDecompressedBytes, readMagic, resolveEncoding } from "../../readers/decompress.ts";
import type { FileSpec } from "../../readers/file-spec.ts";
import { splitConcatenatedJson } from "../../readers/json/concatenated.ts";
import { getRecordsPath, parseJson, STRING_PATTERN, stringifyJson } from "../../readers/json/json-values.ts";
import type { Compression, JsonStructure, Layout } from "../../readers/layout.ts";
import { withExactRows } from "../../readers/parquet/exact-rows.ts";
import { formatIntegerList, quoteLiteral } from "../../sql/quote.ts";
import { assertDefined } from "../../util/errors.ts";
import { writeChunksToFile } from "../../util/file-write.ts";
import { filterAvroRecords } from "./avro.ts";
import { rewriteWorkbook } from "./workbook.ts";

/** The records to remove, keyed by the line, row or record number at which each starts. */
export interface RecordRemovals {
  /** Maps the start of each removed record to the start of the next record. */
  readonly dropped: ReadonlyMap<number, number>;
  /** The change records from which only the before image is removed. */
  readonly trimmed: ReadonlySet<number>;
  /** Set if the remaining rows of a sheet move up, so that a removed row leaves no empty one. */
  readonly shiftsRows?: boolean;
}

function removeBeforeImage(record: unknown): unknown {
  const event = toFields(record) ?? {};
  const valueField = findMessageValueField(event);
  if (valueField) return { ...event, [valueField]: removeBeforeImage(parseEmbeddedJson(event[valueField])) };
  if (isWrapped(event)) return { ...event, payload: removeBeforeImage(event.payload) };
  // A MongoDB update may identify its document only in `before`.
  if (typeof event.before === "string" && !event.after)
    return { ...event, before: stringifyJson({ _id: toFields(parseEmbeddedJson(event.before))?._id }) };
  if ("before" in event) return { ...event, before: null };
  if ("old" in event) return { ...event, old: {} };
  const data = Object.entries(toFields(event.data) ?? {}).filter(([key]) => !isBeforeImageField(key));
  return { ...event, data: Object.fromEntries(data) };
}

const escapeCodeUnit = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;

/** Serializes `value` as ASCII-only JSON, which is valid in any encoding. */
export const stringifyAsciiJson = (value: unknown): string => stringifyJson(value).replace(/[^ -~]/g, escapeCodeUnit);

/** Returns a codec whose text converts back to the identical bytes, and in which line endings can be found. */
export async function createLosslessCodec(path: string, compression: Compression, { options }: FileSpec) {
  const { encoding, hasBom } = resolveEncoding(await readMagic(path, compression), options.encoding);
  const isUtf16 = encoding.startsWith("utf-16");
  const toBytes = (text: string): Buffer => {
    const bytes = Buffer.from(text, isUtf16 ? "utf16le" : "latin1");
    return encoding === "utf-16be" ? bytes.swap16() : bytes;
  };
  /** The copy starts with this whichever records are removed, since it decides the encoding. */
  const bom = !hasBom ? Buffer.alloc(0) : isUtf16 ? toBytes("\uFEFF") : Buffer.from("\uFEFF");
  async function* readText(): AsyncGenerator<string> {
    if (isUtf16) return yield* decodeText(path, compression, encoding);
    let offset = 0;
    for await (const chunk of readDecompressedBytes(path, compression)) {
      yield Buffer.from(chunk).toString("latin1", Math.max(0, bom.length - offset));
      offset += chunk.length;
    }
  }
  // Without `stream`, Node 20 decodes windows-1252 as Latin-1.
  const decode = (text: string): string => new TextDecoder(encoding).decode(toBytes(text), { stream: true });
  return { bom, readText, toBytes, decode };
}

/** Yields the lines of the codec's text, with their line endings. */
export async function* readLineBatches(codec: { readText(): AsyncIterable<string> }): AsyncGenerator<string[]> {
  let remainder = "";
  for await (const text of codec.readText()) {
    const lines = (remainder + text).split(/(?<=\n|\r(?!\n))/);
    // The last line may be incomplete, even if only its line ending is split.
    remainder = lines.pop() ?? "";
    yield lines;
  }
  yield [remainder];
}

async function* filterLines(
  path: string,
  compression: Compression,
  spec: FileSpec,
  { dropped, trimmed }: RecordRemovals,
) {
  const { bom, readText, toBytes, decode } = await createLosslessCodec(path, compression, spec);
  yield bom;
  let [lineNumber, resumeLineNumber] = [0, 0];
  const filterLine = (line: string): string => {
    resumeLineNumber = dropped.get(++lineNumber) ?? resumeLineNumber;
    if (lineNumber < resumeLineNumber) return "";
    return trimmed.has(lineNumber)
      ? `${stringifyAsciiJson(removeBeforeImage(assertDefined(parseJson(decode(line)), "parsed line").value))}\n`
      : line;
  };
  for await (const lines of readLineBatches({ readText })) yield toBytes(lines.map(filterLine).join(""));
}

/** Writes the remaining records on a line each. */
async function* filterConcatenated(path: string, compression: Compression, spec: FileSpec, removals: RecordRemovals) {
  const { bom, toBytes } = await createLosslessCodec(path, compression, spec);
  const { encoding, comment } = spec.options;
  yield bom;
  let recordNumber = 0;
  for await (const text of splitConcatenatedJson(decodeText(path, compression, encoding), comment)) {
    if (removals.dropped.has(++recordNumber)) continue;
    const record = removals.trimmed.has(recordNumber)
      ? stringifyJson(removeBeforeImage(assertDefined(parseJson(text), "parsed record").value))
      : text;
    yield toBytes(`${record.replace(/[\r\n]/g, " ").replace(/[\u0080-\uffff]/g, escapeCodeUnit)}\n`);
  }
}

export function* parseDocuments(text: string): Generator<unknown> {
  let [depth, start] = [0, 0];
  for (const { 0: token, index } of text.matchAll(new RegExp(String.raw`${STRING_PATTERN}|[[\]{}]`, "g"))) {
    if (token[0] === '"') continue;
    if ("[{".includes(token)) start = depth++ === 0 ? index : start;
    else if (--depth === 0) yield assertDefined(parseJson(text.slice(start, index + 1)), "parsed document").value;
  }
}

async function* filterDocuments(
  path: string,
  structure: JsonStructure,
  spec: FileSpec,
  { dropped, trimmed }: RecordRemovals,
) {
  let [text, recordNumber] = ["", 0];
  for await (const chunk of decodeText(path, structure.compression, spec.options.encoding)) text += chunk;
  const filterRecord = (record: unknown): unknown[] =>
    dropped.has(++recordNumber) ? [] : [trimmed.has(recordNumber) ? removeBeforeImage(record) : record];
  const filterAtPath = (value: unknown, [key, ...rest]: readonly string[]): unknown => {
    if (key === undefined) return Array.isArray(value) ? value.flatMap(filterRecord) : value;
    if (Array.isArray(value))
      return value.map((item, index) => (String(index) === key ? filterAtPath(item, rest) : item));
    const fields = toFields(value);
    return fields && Object.hasOwn(fields, key) ? { ...fields, [key]: filterAtPath(fields[key], rest) } : value;
  };
  const keys = getRecordsPath(structure, spec.options);
  const { bom, toBytes } = await createLosslessCodec(path, structure.compression, spec);
  yield bom;
  for (const document of parseDocuments(text)) {
    for (const filtered of keys ? [filterAtPath(document, keys)] : filterRecord(document))
      yield toBytes(`${stringifyAsciiJson(filtered)}\n`);
  }
}

/**
 * Writes the file without `removals` to `outputPath`. The copy is uncompressed, which readers detect from its bytes.
 */
export function rewriteFile(
  engine: Engine,
  sourcePath: string,
  layout: Layout,
  spec: FileSpec,
  removals: RecordRemovals,
  outputPath: string,
) {
  if (layout.format === "empty") throw new Error("Internal error: an empty file has no record to remove.");
  if (layout.format === "zip") throw new Error("Internal error: an archive is redacted member by member.");
  if (layout.format === "xlsx") return rewriteWorkbook(sourcePath, layout, spec, removals, outputPath);
  if (layout.format === "parquet") {
    return withExactRows(engine, sourcePath, `${outputPath}.source`, (selectSql) =>
      engine.run(`COPY (${selectSql}
      WHERE file_row_number + 1 NOT IN (SELECT unnest(${formatIntegerList([...removals.dropped.keys()])})) ORDER BY file_row_number)
      TO ${quoteLiteral(outputPath)} (FORMAT parquet, COMPRESSION zstd)`),
    );
  }
  if (layout.format === "csv" || layout.framing === "lines")
    return writeChunksToFile(outputPath, filterLines(sourcePath, layout.compression, spec, removals));
  if (layout.framing === "concatenated")
    return writeChunksToFile(outputPath, filterConcatenated(sourcePath, layout.compression, spec, removals));
  if (layout.framing === "avro") return writeChunksToFile(outputPath, filterAvroRecords(sourcePath, removals.dropped));
  return writeChunksToFile(outputPath, filterDocuments(sourcePath, layout, spec, removals));
}
