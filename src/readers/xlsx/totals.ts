// Recognizes the cells of a sheet that summarize other rows of their own column.
import { type CellRange, containsColumn, containsRow, parseRange } from "./ranges.ts";

/** A `statistic`, such as an average, may be a summary or a record's value, such as a forecast. */
export type SummaryKind = "total" | "statistic";

/** An Excel table. Its last `totalRowCount` rows are its Total Row. */
export interface SheetTable extends CellRange {
  readonly totalRowCount: number;
}

export interface Formula {
  /** Empty if the cell shares the formula of an earlier cell. */
  readonly text: string;
  readonly sharedIndex: string | undefined;
}

const CALL_PATTERN =
  /^(?:_xlfn\.)?(?:(?:SUBTOTAL\( *\d+|AGGREGATE\( *\d+ *, *\d*) *,|SUM\(|(AVERAGE|MEDIAN|MIN|MAX|COUNTA?)\()([^()]+)\)$/i;
/** Matches a call that only rounds or guards its first argument. */
const WRAPPER_PATTERN = /^(?:ROUND|IFERROR)\((.*\)),[^()]*\)$/i;
const TABLE_COLUMN_PATTERN = /^[^[\]]*\[[^[\]@#]+\]$/;

export const listTotalColumns = (tables: readonly SheetTable[], rowNumber: number): number[] =>
  tables
    .filter((table) => containsRow({ ...table, top: table.bottom - table.totalRowCount + 1 }, rowNumber))
    .flatMap(({ left, right }) => Array.from({ length: right - left + 1 }, (_, offset) => left + offset));

/** Returns a function that classifies the formulas of one sheet. Call it in the order of the cells. */
export function createFormulaClassifier(tables: readonly SheetTable[]) {
  const sharedKinds = new Map<string, SummaryKind | undefined>();
  const totalRows = new Set<number>();

  function classifyText(text: string, rowNumber: number, columnIndex: number): SummaryKind | undefined {
    const parseOtherRows = (operand: string): CellRange | undefined => {
      const range = parseRange(operand);
      const isOwnColumn = range?.left === columnIndex && range.right === columnIndex;
      return isOwnColumn && !containsRow(range, rowNumber) ? range : undefined;
    };
    const [, statisticName, operands] = CALL_PATTERN.exec(WRAPPER_PATTERN.exec(text)?.[1] ?? text) ?? [];
    if (operands === undefined) {
      const terms = text.split("+");
      const addsTotals = terms.length > 1 && terms.every((term) => totalRows.has(parseOtherRows(term)?.top ?? 0));
      return addsTotals ? "total" : undefined;
    }
    const summarizesTable =
      TABLE_COLUMN_PATTERN.test(operands) &&
      tables.some((table) => containsColumn(table, columnIndex)) &&
      !tables.some((table) => containsRow(table, rowNumber));
    if (!summarizesTable && !operands.split(",").every(parseOtherRows)) return undefined;
    return statisticName ? "statistic" : "total";
  }

  return ({ text, sharedIndex }: Formula, rowNumber: number, columnIndex: number): SummaryKind | undefined => {
    const kind = text
      ? classifyText(text.replace(/^[=+ ]+/, "").trimEnd(), rowNumber, columnIndex)
      : sharedKinds.get(sharedIndex ?? "");
    if (text && sharedIndex !== undefined) sharedKinds.set(sharedIndex, kind);
    if (kind === "total") totalRows.add(rowNumber);
    return kind;
  };
}
