// Reads the first rows of a query result as display text.
import { isNumeric, type Rows } from "../../engine/results.ts";
import type { Column } from "../../engine/types.ts";
import { formatTextCell } from "../../query/row-text.ts";

export interface ResultTable {
  readonly columns: readonly (Column & { readonly isNumeric: boolean })[];
  /** Numbers keep every digit. A long value is truncated, and ends in an ellipsis. */
  readonly rows: readonly (readonly (string | null)[])[];
  /** Whether there are more rows. */
  readonly isTruncated: boolean;
}

const MAX_CHARACTERS = { value: 2000, total: 4_000_000 };

const truncateValue = (value: string): string =>
  value.length > MAX_CHARACTERS.value ? `${value.slice(0, MAX_CHARACTERS.value)}…` : value;

export async function readResultTable(result: Rows, maxRowCount: number): Promise<ResultTable> {
  const columns = result.columns.map((column) => ({ ...column, isNumeric: isNumeric(column.type) }));
  const rows: (string | null)[][] = [];
  let characterCount = 0;
  for await (const chunk of result.chunks) {
    for (const cells of chunk) {
      if (rows.length === maxRowCount || characterCount > MAX_CHARACTERS.total)
        return { columns, rows, isTruncated: true };
      const row = cells.map((cell) => (cell === null ? null : truncateValue(formatTextCell(cell))));
      characterCount += row.join().length;
      rows.push(row);
    }
  }
  return { columns, rows, isTruncated: false };
}
