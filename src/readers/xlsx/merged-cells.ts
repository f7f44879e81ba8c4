// Applies a sheet's merged ranges. Only the top left cell of a range stores its value.
import { isBlank } from "../csv/header.ts";
import type { Cell } from "../layout.ts";
import type { CellRange } from "./ranges.ts";
import type { CellKind, SheetContent, SheetRow } from "./workbook.ts";

export interface MergedRow extends SheetRow {
  /** The merged ranges that include this row. Each has its value in its left column. */
  readonly merges: readonly CellRange[];
}

/** Returns true if the row has no value, nor a formula that may give one. */
export const isEmptyRow = (row: SheetRow): boolean => isBlank(row) && ![...row.kinds.values()].includes("uncomputed");

/**
 * Repeats the value of each merged range in the rows that it spans. A row with no value of its own stays empty, so that
 * a record whose cells all span two rows is read once.
 */
export async function* readMergedRows({ merges, rows }: SheetContent): AsyncGenerator<MergedRow> {
  const pendingMerges = merges.toSorted((a, b) => b.top - a.top);
  const activeByColumn = new Map<number, { range: CellRange; cell: Cell; kind: CellKind | undefined }>();
  for await (const row of rows) {
    const { lineNumber } = row;
    for (let range = pendingMerges.at(-1); range && range.top <= lineNumber; range = pendingMerges.at(-1)) {
      const anchorRow = range.top === lineNumber ? row : undefined;
      activeByColumn.set(range.left, {
        range,
        cell: anchorRow?.cells[range.left] ?? null,
        kind: anchorRow?.kinds.get(range.left),
      });
      pendingMerges.pop();
    }
    for (const [left, { range }] of activeByColumn) if (range.bottom < lineNumber) activeByColumn.delete(left);
    if (activeByColumn.size === 0) {
      yield { ...row, merges: [] };
      continue;
    }
    const [cells, kinds, active] = [[...row.cells], new Map(row.kinds), [...activeByColumn.values()]];
    // LibreOffice keeps the values that a merge hides.
    for (const { range } of active) {
      const firstHidden = range.left + Number(range.top === lineNumber);
      for (let index = firstHidden; index <= Math.min(range.right, cells.length - 1); index++) {
        cells[index] = null;
        kinds.delete(index);
      }
    }
    for (const { range, cell, kind } of isEmptyRow({ lineNumber, cells, kinds }) ? [] : active) {
      if (cell !== null) cells[range.left] = cell;
      if (kind === "error" || kind === "uncomputed") kinds.set(range.left, kind);
    }
    yield {
      lineNumber,
      cells: Array.from(cells, (cell) => cell ?? null),
      kinds,
      merges: active.map(({ range }) => range),
    };
  }
}
