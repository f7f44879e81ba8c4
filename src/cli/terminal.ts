import { styleText } from "node:util";
import { formatNumber } from "../util/format.ts";
import { getDisplayWidth } from "./display-width.ts";

type Style = Parameters<typeof styleText>[0];

const usesColor = process.stdout.isTTY && process.stdout.hasColors();

export const applyStyle = (style: Style, text: string): string => (usesColor ? styleText(style, text) : text);

/** Escapes the control characters in `text`, except those in `allowedCharacters`, so that user data cannot control the terminal. */
export const escapeControlCharacters = (text: string, allowedCharacters = ""): string =>
  text.replace(/\p{Cc}/gu, (char) =>
    allowedCharacters.includes(char)
      ? char
      : JSON.stringify(char).length > 3
        ? JSON.stringify(char).slice(1, -1)
        : "\ufffd",
  );

/** Aligns the cells of `rows` in columns. `isRightAligned` selects the numeric columns. */
export function alignColumns(
  rows: readonly (readonly string[])[],
  isRightAligned: (columnIndex: number) => boolean = () => false,
): string[] {
  const widths: number[] = [];
  for (const row of rows)
    for (const [columnIndex, cell] of row.entries())
      widths[columnIndex] = Math.max(widths[columnIndex] ?? 0, getDisplayWidth(cell));
  const padCell = (cell: string, columnIndex: number): string => {
    const padding = " ".repeat((widths[columnIndex] ?? 0) - getDisplayWidth(cell));
    return isRightAligned(columnIndex) ? padding + cell : cell + padding;
  };
  return rows.map((row) => row.map(padCell).join("  ").trimEnd());
}

/** Like `alignColumns`, with a first row of bold `headers`. */
export const formatTable = (
  headers: readonly string[],
  rows: readonly string[][],
  isRightAligned: (columnIndex: number) => boolean,
) =>
  alignColumns([headers.map((header) => applyStyle("bold", escapeControlCharacters(header))), ...rows], isRightAligned);

/** Indents `lines`. If there are more than `maxLines + 1`, replaces those after `maxLines` with their count. */
export const truncateLines = (lines: readonly string[], indent: string, maxLines = 5): string[] =>
  (lines.length > maxLines + 1
    ? [...lines.slice(0, maxLines), `... and ${formatNumber(lines.length - maxLines)} more (--json lists them)`]
    : lines
  ).map((line) => indent + line);
