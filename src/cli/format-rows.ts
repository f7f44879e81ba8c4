import { isNumeric, type Rows } from "../engine/results.ts";
import { encodeCsv, encodeJson, formatTextCell } from "../query/row-text.ts";
import { formatCount } from "../util/format.ts";
import { applyStyle, escapeControlCharacters, formatTable } from "./terminal.ts";

export const FORMATS = ["table", "csv", "json"] as const;
export type Format = (typeof FORMATS)[number];

const MAX_TABLE_ROWS = 10_000;

async function* encodeTable({ columns, chunks }: Rows): AsyncGenerator<string> {
  const rows: string[][] = [];
  let rowCount = 0;
  for await (const chunk of chunks) {
    rowCount += chunk.length;
    for (const row of chunk.slice(0, MAX_TABLE_ROWS - rows.length)) {
      rows.push(
        row.map((cell) => (cell === null ? applyStyle("dim", "NULL") : escapeControlCharacters(formatTextCell(cell)))),
      );
    }
  }
  const isRightAligned = (columnIndex: number): boolean => isNumeric(columns[columnIndex]?.type ?? "");
  const lines = formatTable(
    columns.map(({ name }) => name),
    rows,
    isRightAligned,
  );
  const truncationText =
    rowCount > rows.length ? `, of which the first ${rows.length} are shown; --format csv gives all` : "";
  yield `${lines.join("\n")}\n${applyStyle("dim", `(${formatCount(rowCount, "row")}${truncationText})`)}\n`;
}

export const formatRows = (rows: Rows, format: Format): AsyncGenerator<string> =>
  ({ table: encodeTable, csv: encodeCsv, json: encodeJson })[format](rows);
