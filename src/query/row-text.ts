// Encodes rows as text, for both destinations and `fde query`.
import { type Cell, ExactNumber, type Rows } from "../engine/results.ts";

/** Formats `cell` as JSON, keeping every digit of a number. JSON has no NaN or infinity, so those become strings. */
export function formatJsonCell(cell: Cell): string {
  if (cell instanceof ExactNumber) return cell.text;
  if (typeof cell === "number" && !Number.isFinite(cell)) return `"${cell}"`;
  if (cell === null || typeof cell !== "object") return JSON.stringify(cell);
  if (Array.isArray(cell)) return `[${cell.map(formatJsonCell).join(",")}]`;
  return `{${Object.entries(cell)
    .map(([name, item]) => `${JSON.stringify(name)}:${formatJsonCell(item)}`)
    .join(",")}}`;
}

export const formatTextCell = (cell: Cell): string => (typeof cell === "object" ? formatJsonCell(cell) : String(cell));

/** Prefixes an apostrophe to text that a spreadsheet would run as a formula. An empty string is quoted; null is not. */
function formatCsvField(cell: Cell): string {
  if (cell === null) return "";
  const isFormula =
    typeof cell === "string" && /^[=+\-@\t\r]/.test(cell) && Number.isNaN(Number(cell)) && cell !== "-infinity";
  const field = (isFormula ? "'" : "") + formatTextCell(cell);
  return /^$|[",;\t\r\n]/.test(field) ? `"${field.replaceAll('"', '""')}"` : field;
}

export async function* encodeCsv({ columns, chunks }: Rows): AsyncGenerator<string> {
  const formatLine = (row: readonly Cell[]): string => `${row.map(formatCsvField).join(",")}\n`;
  yield formatLine(columns.map(({ name }) => name));
  for await (const chunk of chunks) yield chunk.map(formatLine).join("");
}

function createObjectFormatter(columns: Rows["columns"]): (row: readonly Cell[]) => string {
  const keys = columns.map(({ name }) => `${JSON.stringify(name)}:`);
  return (row) => `{${row.map((cell, index) => keys[index] + formatJsonCell(cell)).join(",")}}`;
}

export async function* encodeJson({ columns, chunks }: Rows): AsyncGenerator<string> {
  const formatObject = createObjectFormatter(columns);
  let separator = "[";
  for await (const chunk of chunks) {
    yield separator + chunk.map((row) => `\n${formatObject(row)}`).join(",");
    separator = ",";
  }
  yield separator === "[" ? "[]\n" : "\n]\n";
}

export async function* encodeJsonLines({ columns, chunks }: Rows): AsyncGenerator<string> {
  const formatObject = createObjectFormatter(columns);
  for await (const chunk of chunks) yield chunk.map((row) => `${formatObject(row)}\n`).join("");
}
