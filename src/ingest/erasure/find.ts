// Finds the records of a file that contain an erased value.

import { rmSync } from "node:fs";
import type { Engine } from "../../engine/engine.ts";
import type { ErasedValue } from "../../lake/ledger.ts";
import { readAvroValues } from "../../readers/avro/avro.ts";
import { countLineEnds, readDecompressedBytes, resolveEncoding } from "../../readers/decompress.ts";
import type { FileSpec, LocalFile } from "../../readers/file-spec.ts";
import { readSignature } from "../../readers/inspect.ts";
import { stringifyJson } from "../../readers/json/json-values.ts";
import { getCellText, type InspectedFile } from "../../readers/layout.ts";
import { withExactRows } from "../../readers/parquet/exact-rows.ts";
import { createPathValueReader } from "../../readers/path-columns.ts";
import type { FileReader } from "../../readers/reader.ts";
import { readRecords } from "../../readers/records.ts";
import { openWorkbook } from "../../readers/xlsx/workbook.ts";
import { RECORD_NUMBER, ROW_ERROR } from "../../sql/internal-names.ts";
import { quoteIdentifier, quoteLiteral } from "../../sql/quote.ts";
import type { TempFiles } from "../../storage/temp-directory.ts";
import { hasErrorKind } from "../../util/errors.ts";
import { createTextMatcher, isErasedColumn, isErasedSql } from "./matcher.ts";
import type { RecordRemovals } from "./rewrite.ts";

export interface RedactionContext {
  readonly engine: Engine;
  readonly reader: FileReader;
  /** Allocates the path of the redacted copy. */
  readonly tempFiles: TempFiles;
}

interface RecordMatch {
  /** The record's 1-based number in the file. */
  readonly ordinal: number;
  /** The line, row or record number at which it starts, and at which the next record starts. */
  readonly start: number;
  end: number;
}

/** Returns the records that have an erased value in a column, or that are malformed and have one in their text. */
async function findMatches(
  { engine, reader }: RedactionContext,
  file: InspectedFile,
  spec: FileSpec,
  erased: readonly ErasedValue[],
): Promise<RecordMatch[]> {
  const { layout, local } = file;
  const erasedColumns = spec.columns.filter(({ name }) => isErasedColumn(erased, name));
  const candidateRows = await engine.queryRows<{ ordinal: number; isErased: boolean; isBlank: boolean }>(
    `SELECT ${RECORD_NUMBER}::DOUBLE AS ordinal, ${isErasedSql(erasedColumns, erased)} AS "isErased",
      ${erasedColumns.map(({ name }) => `${quoteIdentifier(name)} IS NULL`).join(" OR ")} AS "isBlank"
    FROM (${await reader.select([file], spec, true)}) WHERE "isErased" OR ${ROW_ERROR} IS NOT NULL`,
  );
  if (!("localeFormat" in layout) || candidateRows.length === 0)
    return candidateRows.flatMap(({ ordinal, isErased }) =>
      isErased ? [{ ordinal, start: ordinal, end: ordinal + 1 }] : [],
    );
  const candidates = new Map(candidateRows.map((row) => [row.ordinal, row]));
  const containsErased = createTextMatcher(erased);
  const matches: RecordMatch[] = [];
  let ordinal = 0;
  for await (const { lineNumber, raw, errorMessage } of readRecords(local, layout, spec)) {
    const last = matches.at(-1);
    if (last?.end === Infinity) last.end = lineNumber;
    const candidate = candidates.get(++ordinal);
    // In a malformed record, the value may be in any field.
    const isMalformed = candidate && (errorMessage !== undefined || candidate.isBlank);
    if (candidate?.isErased || (isMalformed && containsErased(typeof raw === "string" ? raw : stringifyJson(raw))))
      matches.push({ ordinal, start: lineNumber, end: layout.format === "csv" ? Infinity : lineNumber + 1 });
  }
  return matches;
}

export async function findRecordRemovals(
  context: RedactionContext,
  file: InspectedFile,
  spec: FileSpec,
  erased: readonly ErasedValue[],
): Promise<RecordRemovals & { readonly ordinals: readonly number[] }> {
  const matches = await findMatches(context, file, spec, erased);
  const dropped = new Map(matches.map(({ start, end }) => [start, end]));
  const hasImages = spec.stream && file.layout.format === "json";
  const beforeImageMatches = hasImages ? await findMatches(context, file, { ...spec, image: "before" }, erased) : [];
  const trimmed = new Set(beforeImageMatches.map(({ start }) => start).filter((start) => !dropped.has(start)));
  return { dropped, trimmed, ordinals: matches.map(({ ordinal }) => ordinal) };
}

/** Extends `removals` to the rows between the records of a CSV file or sheet. After an empty row, a footer may start. */
export async function addGapRemovals(
  { local, layout }: InspectedFile,
  spec: FileSpec,
  removals: RecordRemovals,
): Promise<RecordRemovals | undefined> {
  if (layout.format !== "csv" && layout.format !== "xlsx") return undefined;
  const dropped = new Map(removals.dropped);
  let gapStart = layout.header + 1;
  for await (const { lineNumber, raw } of readRecords(local, layout, spec)) {
    for (; gapStart < lineNumber; gapStart++) dropped.set(gapStart, gapStart + 1);
    gapStart = lineNumber + 1 + (typeof raw === "string" ? countLineEnds(raw.trim()) : 0);
  }
  return { ...removals, dropped, shiftsRows: true };
}

export async function* readTextChunks(
  context: RedactionContext,
  path: string,
  encoding: string,
): AsyncGenerator<string> {
  const { compression, magic, container } = await readSignature(path);
  if (container === "avro") {
    for await (const { raw } of readAvroValues(path)) yield `${stringifyJson(raw)}\n`;
  } else if (container === "zip") {
    for (const sheet of await openWorkbook(path)) {
      yield `${sheet.name}\n`;
      for await (const { cells } of sheet.read().rows) yield `${cells.map(getCellText).join("\t")}\n`;
    }
  } else if (container === "parquet") {
    const csvPath = context.tempFiles.allocatePath();
    try {
      await withExactRows(context.engine, path, context.tempFiles.allocatePath(), (selectSql) =>
        context.engine.run(
          `COPY (SELECT to_json(t) FROM (${selectSql}) AS t) TO ${quoteLiteral(csvPath)} (FORMAT csv, HEADER false)`,
        ),
      );
      yield* readTextChunks(context, csvPath, "utf-8");
    } finally {
      rmSync(csvPath, { force: true });
    }
  } else {
    const decoder = new TextDecoder(resolveEncoding(magic, encoding).encoding);
    for await (const chunk of readDecompressedBytes(path, compression)) yield decoder.decode(chunk, { stream: true });
  }
}

/** Searches a file that cannot be parsed. Returns false only if all its text was searched and has no erased value. */
export async function mayContainErased(
  context: RedactionContext,
  file: LocalFile,
  spec: FileSpec,
  erased: readonly ErasedValue[],
) {
  const containsErased = createTextMatcher(erased);
  const pathValues = [...createPathValueReader(spec)(file)].filter(([name]) => isErasedColumn(erased, name));
  if (pathValues.some(([, texts]) => texts.some((text) => containsErased(text ?? "")))) return true;
  let remainder = "";
  try {
    for await (const text of readTextChunks(context, file.local, spec.options.encoding ?? "utf-8")) {
      const buffered = remainder + text;
      const end = Math.max(...[...'\n\r"'].map((separator) => buffered.lastIndexOf(separator))) + 1;
      // NUL or U+FFFD indicates another encoding, or binary data.
      if (/[\0\uFFFD]/.test(text) || containsErased(buffered.slice(0, end))) return true;
      remainder = buffered.slice(end);
    }
  } catch (error) {
    if (hasErrorKind(error, "data")) return true;
    throw error;
  }
  return containsErased(remainder);
}
