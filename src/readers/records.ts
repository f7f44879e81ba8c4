import { readCsvRecords } from "./csv/csv.ts";
import type { FileSpec } from "./file-spec.ts";
import { readJsonRecords } from "./json/json.ts";
import type { CsvStructure, JsonStructure, Row, TextLayout, XlsxStructure } from "./layout.ts";
import { readXlsxRecords } from "./xlsx/xlsx.ts";

export type FileStructure = (CsvStructure | JsonStructure | XlsxStructure) & Pick<TextLayout, "isRevised">;

/** Reads a file's records in JavaScript. They are the same records, in the same order, as a direct scan returns. */
export function readRecords(path: string, structure: FileStructure, spec: FileSpec): AsyncIterable<Row> {
  if (structure.format === "xlsx") return readXlsxRecords(path, structure, spec);
  return structure.format === "csv" ? readCsvRecords(path, structure, spec) : readJsonRecords(path, structure, spec);
}

export function formatRecordLocation(structure: FileStructure, lineNumber: number): string {
  if (structure.format === "xlsx") return `row ${lineNumber}`;
  return structure.format === "json" && structure.framing !== "lines" ? `record ${lineNumber}` : `line ${lineNumber}`;
}
