// Recognizes the notes that a report has below its last record, in CSV and xlsx.

import { getCellText, type Row, type TabularLayout } from "../layout.ts";
import { MAX_FOOTER_ROWS } from "../limits.ts";
import { isBlank } from "./header.ts";

/** Returns true if `row` has one value, at the left of a table of several columns, that is neither a number nor a date. */
export function isNote({ cells, errorMessage }: Row, { named, fields }: TabularLayout): boolean {
  const indexes = cells.flatMap((cell, index) => (getCellText(cell).trim() ? [index] : []));
  const [noteIndex = named] = indexes;
  const text = cells[noteIndex];
  if (errorMessage || indexes.length !== 1 || typeof text !== "string") return false;
  const isAtLeft = noteIndex + 1 < named && fields.every((index) => index === null || noteIndex <= index);
  return isAtLeft && (/\p{L}{2}/u.test(text) || !/\d/.test(text));
}

/** Returns true if a CSV row is a note, and not a whole record with another delimiter. */
export function isCsvNote(row: Row, layout: TabularLayout): boolean {
  const text = row.cells.length === 1 ? getCellText(row.cells[0]) : "";
  const isRecord = /\d/.test(text) && [...",;|\t"].some((mark) => text.split(mark).length === layout.named);
  return !isRecord && isNote(row, layout);
}

/** Returns true if `rows` may be the start of a record in a truncated file: a single word with no line end. */
const mayBeTruncated = ([first, ...others]: readonly Row[], { named }: TabularLayout): boolean =>
  others.length === 0 && typeof first?.raw === "string" && first.cells.length < named && !/\s/.test(first.raw);

/**
 * Yields `rows` without the footer: the notes between an empty row and the end of the file. It adds those to `footer`.
 * If empty rows also separate records, they do not mark a footer.
 */
export async function* removeFooter<R extends Row>(
  rows: AsyncIterable<R>,
  layout: TabularLayout,
  isNoteRow: (row: R, layout: TabularLayout) => boolean,
  footer: R[] = [],
  isEmpty: (row: R) => boolean = isBlank,
): AsyncGenerator<R> {
  let notes: R[] = [];
  let [hasRecord, isAfterEmptyRow, canHaveFooter] = [false, false, true];
  for await (const row of rows) {
    if (row.lineNumber <= layout.header || row.isDirective) continue;
    if (isEmpty(row)) {
      isAfterEmptyRow = true;
    } else if (canHaveFooter && isAfterEmptyRow && notes.length < MAX_FOOTER_ROWS && isNoteRow(row, layout)) {
      notes.push(row);
    } else {
      if (isAfterEmptyRow && (hasRecord || notes.length > 0)) canHaveFooter = false;
      if (notes.length > 0) yield* notes;
      [notes, hasRecord, isAfterEmptyRow] = [[], true, false];
      yield row;
    }
  }
  if (mayBeTruncated(notes, layout)) yield* notes;
  else footer.push(...notes);
}

/** Returns false if a CSV file that ends in `tail` certainly has no footer, so that it need not be parsed to find one. */
export function mayHaveFooter(tail: string, delimiter: string, quote: string, comment?: string): boolean {
  const lines = tail.split(/\r\n?|\n/).filter((line) => !comment || !line.startsWith(comment));
  const countValues = (line: string): number => line.split(delimiter).filter((text) => /[^\s"]/.test(text)).length;
  const lastIndex = lines.findLastIndex((line) => countValues(line) > 0);
  // A quoted note may have delimiters in it, and may have started on an earlier line.
  const pieces = quote ? (lines[lastIndex] ?? "").split(quote) : [lines[lastIndex] ?? ""];
  const unquotedLine = pieces.map((piece, index) => ((pieces.length - index) % 2 === 1 ? piece : "x")).join("");
  return countValues(unquotedLine) <= 1 && lines.slice(0, lastIndex).some((line) => countValues(line) === 0);
}
