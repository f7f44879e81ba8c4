// Passes Avro's binary values through a normalized copy, which holds only text.

import type { SourceColumn } from "../../graph/types.ts";
import { formatColumnErrorPrefix } from "../error-text.ts";
import { containsBinary, decodeJsonBytes } from "../json/json-values.ts";
import { getCellText, type Row, type Scan } from "../layout.ts";

const takesBytes = ({ type, formats }: SourceColumn): boolean => type === "BLOB" && formats.length === 0;

/** Writes the cells of BLOB columns as base64. `values` are those from which the cells of `row` were made. */
export function encodeBinaryCells(row: Row, values: readonly unknown[], columns: readonly SourceColumn[]): Row {
  let { errorMessage } = row;
  const cells = columns.map((column, index) => {
    const [cell = null, value] = [row.cells[index], values[index]];
    if (cell !== null && takesBytes(column)) return decodeJsonBytes(getCellText(cell)).toString("base64");
    if (column.type === "JSON" || !containsBinary(value)) return cell;
    errorMessage ??= `${formatColumnErrorPrefix(column.name)}it has bytes that are not UTF-8 text. Read them as a BLOB or JSON column.`;
    return null;
  });
  return { ...row, cells, errorMessage };
}

/** Decodes the fields of `scan` that `encodeBinaryCells` wrote as base64. */
export function decodeBinaryFields(scan: Scan, columns: readonly SourceColumn[]): Scan {
  const fields = columns.map((column, index) => {
    const field = scan.fields[index] ?? null;
    return field && takesBytes(column) ? { sql: `from_base64(${field.sql})`, type: "BLOB" } : field;
  });
  return { ...scan, fields };
}
