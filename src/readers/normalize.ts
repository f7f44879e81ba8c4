// Writes a normalized copy of a file that DuckDB cannot scan directly: JSON Lines with one text value per field.

import { formatFileList } from "../sql/quote.ts";
import { writeChunksToFile } from "../util/file-write.ts";
import { isNumber } from "./convert/types.ts";
import type { FileSpec } from "./file-spec.ts";
import { type Cell, listFileColumns, listPositionalNames, type Row, type Scan, type TextLayout } from "./layout.ts";
import { MAX_RECORD_SIZE, rejectLongRecord } from "./limits.ts";
import { formatRecordLocation } from "./records.ts";

/** Twice the record limit, to allow for escape sequences. */
export const MAX_LINE_SIZE = 2 * MAX_RECORD_SIZE;

export async function writeNormalizedCopy(rows: AsyncIterable<Row>, layout: TextLayout, spec: FileSpec, path: string) {
  const usesDecimalComma = listFileColumns(spec).map(({ type }) => layout.localeFormat.mark === "," && isNumber(type));
  const formatEntry = (cell: Cell, index: number): string => {
    const text =
      typeof cell === "string" || !cell ? cell : cell.digits.replace(".", usesDecimalComma[index] ? "," : ".");
    return `"c${index}":${JSON.stringify(text)}`;
  };
  const formatLine = ({ lineNumber, cells, errorMessage }: Row): string => {
    const line = `{${[...cells.map(formatEntry), ...(errorMessage ? [`"error_message":${JSON.stringify(errorMessage)}`] : [])]}}\n`;
    if (line.length * 3 > MAX_LINE_SIZE && Buffer.byteLength(line) > MAX_LINE_SIZE)
      rejectLongRecord(formatRecordLocation(layout, lineNumber));
    if (!line.includes("\\ud") || !cells.some((cell) => typeof cell === "string" && /\p{Cs}/u.test(cell))) return line;
    return formatLine({
      lineNumber,
      cells: [],
      errorMessage: "it has half of a \\u surrogate pair, which is no character. Correct it.",
    });
  };
  async function* generateBatches(): AsyncGenerator<string> {
    let batch = "";
    for await (const row of rows) {
      batch += formatLine(row);
      if (batch.length < 1 << 16) continue;
      yield batch;
      batch = "";
    }
    yield batch;
  }
  await writeChunksToFile(path, generateBatches());
}

export function scanCopies(paths: readonly string[], spec: FileSpec): Scan {
  const names = listPositionalNames(listFileColumns(spec).length);
  const settings = `hive_partitioning = false, format = 'newline_delimited', records = true,
    maximum_object_size = ${MAX_LINE_SIZE}, columns = {${[...names, "error_message"].map((name) => `${name}: 'VARCHAR'`)}}`;
  const fields = names.map((sql) => ({ sql, type: "VARCHAR" }));
  return { from: `read_json(${formatFileList(paths)}, ${settings})`, fields, errorSql: "error_message" };
}
