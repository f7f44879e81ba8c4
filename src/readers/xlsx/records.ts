// Tells the records below a sheet's header from its total rows, and finds the cells that have no usable value.
import { isNote, removeFooter } from "../csv/footer.ts";
import { isBlank } from "../csv/header.ts";
import { formatColumnErrorPrefix } from "../error-text.ts";
import type { FileSpec } from "../file-spec.ts";
import { getCellText, listFileColumns, type Row, type TabularLayout } from "../layout.ts";
import { isEmptyRow, type MergedRow, readMergedRows } from "./merged-cells.ts";
import { containsColumn, formatReference } from "./ranges.ts";
import type { SheetContent } from "./workbook.ts";

export interface ClassifiedRow extends Row {
  /** `header` is a further row of a header whose cells are merged downwards. A footer's note is a `total` too. */
  readonly role: "record" | "total" | "header";
  /** True if a merge or an error cell makes `cells` differ from the stored values. */
  readonly isAdjusted?: boolean;
  readonly isFooter?: true;
}

/** A row before the footer is known. `isGap` stands for one or more empty rows. */
interface CandidateRow extends ClassifiedRow {
  readonly isGap?: true;
  readonly isNoteRow?: boolean;
}

/** Returns a test for the columns of the data: those of `fieldIndexes`, and the adjacent ones that have a header. */
function createDataColumnTest(fieldIndexes: readonly number[], header: Row | undefined) {
  let [left, right] = [Math.min(...fieldIndexes), Math.max(...fieldIndexes)];
  while (header?.cells[left - 1]) left--;
  while (header?.cells[right + 1]) right++;
  return (columnIndex: number): boolean => left <= columnIndex && columnIndex <= right;
}

/** Returns "total", an error message if the row may be a summary or a record, or undefined for a record. */
function detectSummary(row: MergedRow, fieldIndexes: readonly number[], isDataColumn: (index: number) => boolean) {
  const summaries = [...row.kinds].filter(
    ([index, kind]) => (kind === "total" || kind === "statistic") && isDataColumn(index),
  );
  const [first] = summaries;
  if (!first) return undefined;
  const totalIndexes = summaries.flatMap(([index, kind]) => (kind === "total" ? [index] : []));
  const hasTotalLabel = row.cells.some((cell) => /\b(sub)?totals?\b/i.test(getCellText(cell)));
  const hasNoField = fieldIndexes.every((index) => !row.cells[index]);
  if (hasTotalLabel || hasNoField || totalIndexes.some((index) => fieldIndexes.includes(index))) return "total";
  return `cell ${formatReference(row.lineNumber, first[0])} summarizes other rows of its column, so this row may be a total or a record. Label it "Total" to skip it, or replace the formula with its value to read it.`;
}

function readRecord(row: MergedRow, fields: TabularLayout["fields"], spec: FileSpec, columns: FileSpec["columns"]) {
  let errorMessage: string | undefined;
  let isAdjusted = false;
  const cells = columns.map(({ name, type }, fieldIndex) => {
    const index = fields[fieldIndex] ?? null;
    if (index === null) return null;
    const merge = row.merges.find((range) => containsColumn(range, index));
    const anchorIndex = merge?.left ?? index;
    const [cell, kind] = [row.cells[anchorIndex] ?? null, row.kinds.get(anchorIndex)];
    if (merge && (merge.top < row.lineNumber || anchorIndex < index)) isAdjusted = true;
    if (!kind) return cell;
    const prefix = `${formatColumnErrorPrefix(name)}cell ${formatReference(merge?.top ?? row.lineNumber, anchorIndex)}`;
    if (kind === "uncomputed") {
      errorMessage ??= `${prefix} has a formula with no stored value. Recalculate and save the workbook in Excel or LibreOffice, or export values.`;
      return null;
    }
    // In a column of another type, the conversion rejects an error value or reads it as null.
    if (kind !== "error" || !/^(VARCHAR|BLOB)$/.test(type) || spec.options.nulls?.includes(getCellText(cell)))
      return cell;
    isAdjusted = true;
    if (cell !== "#N/A")
      errorMessage ??= `${prefix} has the error ${getCellText(cell)}. Correct it, or add it to \`nulls\` if it means no value.`;
    return null;
  });
  return { cells, errorMessage, isAdjusted };
}

/** Yields the records and the gaps between them, and adds the other rows below the header to `skippedRows`. */
async function* readCandidateRows(
  content: SheetContent,
  layout: TabularLayout,
  spec: FileSpec,
  skippedRows: ClassifiedRow[],
): AsyncGenerator<CandidateRow> {
  const { header, fields } = layout;
  const columns = listFileColumns(spec);
  const fieldIndexes = fields.filter((index) => index !== null);
  let isDataColumn = createDataColumnTest(fieldIndexes, undefined);
  let [headerBottom, previousBottom] = [header, header];
  for await (const row of readMergedRows(content)) {
    const { lineNumber } = row;
    if (lineNumber < header || isEmptyRow(row)) continue;
    const isAfterGap = lineNumber > previousBottom + 1;
    previousBottom = Math.max(lineNumber, ...row.merges.map(({ bottom }) => bottom));
    if (isAfterGap) yield { lineNumber, cells: [], role: "record", isGap: true };
    if (lineNumber === header) {
      isDataColumn = createDataColumnTest(fieldIndexes, row);
      const headerMerges = row.merges.filter(({ left }) => fieldIndexes.includes(left));
      headerBottom = Math.max(header, ...headerMerges.map(({ bottom }) => bottom));
      continue;
    }
    const summary = row.kinds.size > 0 ? detectSummary(row, fieldIndexes, isDataColumn) : undefined;
    if (lineNumber <= headerBottom || summary === "total") {
      skippedRows.push({ lineNumber, cells: [], role: lineNumber <= headerBottom ? "header" : "total" });
      continue;
    }
    const { cells, errorMessage = summary, isAdjusted } = readRecord(row, fields, spec, columns);
    // A row may be nonempty only through a formula that no column reads.
    if (!errorMessage && isBlank(row)) continue;
    const raw = row.cells.map((cell) => cell && getCellText(cell));
    yield { lineNumber, cells, errorMessage, raw, role: "record", isAdjusted, isNoteRow: isNote(row, layout) };
  }
}

/** Yields each row below the header that is not empty: the records in order, with one cell per field, then the others. */
export async function* classifyRows(
  content: SheetContent,
  layout: TabularLayout,
  spec: FileSpec,
): AsyncGenerator<ClassifiedRow> {
  const [skippedRows, footer]: [ClassifiedRow[], CandidateRow[]] = [[], []];
  const rows = readCandidateRows(content, layout, spec, skippedRows);
  yield* removeFooter(
    rows,
    layout,
    (row) => row.isNoteRow === true,
    footer,
    (row) => row.isGap === true,
  );
  yield* skippedRows;
  for (const { lineNumber } of footer) yield { lineNumber, cells: [], role: "total", isFooter: true };
}
