// Header detection and row reading, shared by CSV and xlsx.
import type { SourceColumn } from "../../graph/types.ts";
import { hasErrorKind } from "../../util/errors.ts";
import { formatCount } from "../../util/format.ts";
import type { FileSpec } from "../file-spec.ts";
import { getCellText, listFileColumns, type Row, type TabularLayout } from "../layout.ts";
import { MAX_TITLE_ROWS } from "../limits.ts";
import { findFieldCandidates, matchFields, requireFields } from "../match.ts";

export interface Header {
  readonly row: Row;
  /** The number of declared columns that the row matches. */
  readonly score: number;
}

export const isBlank = (row: Row): boolean => row.cells.every((cell) => /^[ \t]*$/.test(getCellText(cell)));

/** Returns true if the header beats `other`. If no column matches, the widest row gives the most useful error. */
export function isBetterHeader({ score, row }: Header, other: Header | undefined): boolean {
  return !other || score > other.score || (other.score === 0 && row.cells.length > other.row.cells.length);
}

/** Returns the first of the leading rows that matches the most columns, or the first row if `header` is false. */
export async function findHeader(rows: AsyncIterable<Row>, spec: FileSpec): Promise<Header | undefined> {
  const columns = listFileColumns(spec);
  let best: Header | undefined;
  let rowCount = 0;
  try {
    for await (const row of rows) {
      if (isBlank(row) || (row.isDirective && spec.options.header === false)) continue;
      if (spec.options.header === false) return { row, score: Math.min(row.cells.length, columns.length) };
      const score = findFieldCandidates(row.cells.map(getCellText), columns).filter(
        (candidates) => candidates.length > 0,
      ).length;
      if (isBetterHeader({ row, score }, best)) best = { row, score };
      if (score === columns.length || ++rowCount > MAX_TITLE_ROWS) break;
    }
  } catch (error) {
    // The delimiter may be wrong. Otherwise, reading the rows raises the error again.
    if (!best || !hasErrorKind(error, "data")) throw error;
  }
  return best;
}

/** Lists the columns of a file without a header. Hive omits those in the path, which shows in the row's `width`. */
function listPositionalColumns(columns: readonly SourceColumn[], width: number): SourceColumn[] {
  const candidates = columns.filter(({ from }) => from !== "path");
  const hasPathColumns = candidates.slice(width).every(({ optional }) => optional);
  return hasPathColumns ? candidates : candidates.filter(({ isInPath }) => !isInPath);
}

export function mapHeaderColumns(
  { row, score }: Header,
  spec: FileSpec,
  optionName: string,
): { tabularLayout: TabularLayout; undeclared: string[] } {
  const columns = listFileColumns(spec);
  const width = row.cells.length;
  if (spec.options.header === false) {
    const positionalColumns = listPositionalColumns(columns, width);
    const positions = columns.map((column) => positionalColumns.indexOf(column));
    const fields = positions.map((position) => (position >= 0 && position < width ? position : null));
    const hint = `Its first row has ${formatCount(width, "value")}: set \`${optionName}\`, or mark the column \`optional\`.`;
    requireFields(columns, (index) => fields[index] !== null, [], hint);
    const undeclared = row.cells.flatMap((cell, index) =>
      index < positionalColumns.length || !cell ? [] : [`column ${index + 1}`],
    );
    return { tabularLayout: { header: row.lineNumber - 1, width, named: width, fields }, undeclared };
  }
  const names = row.cells.map(getCellText);
  const fields = matchFields(names, columns);
  const undeclared = names.filter((_, index) => !fields.includes(index)).flatMap((name) => name.trim() || []);
  if (score === 0) {
    // Reject even if every column is optional, since nothing indicates that this row is a header.
    const requiredColumns = columns.map((column) => ({ ...column, optional: Boolean(column.isInPath) }));
    requireFields(
      requiredColumns,
      () => false,
      undeclared,
      `Set each column's \`field\`, \`${optionName}\`, or \`header: false\`.`,
    );
  }
  requireFields(columns, (index) => fields[index] !== null, undeclared);
  const named = names.findLastIndex((name) => name.trim()) + 1;
  return { tabularLayout: { header: row.lineNumber, width, named, fields }, undeclared };
}

/** Yields the records below the header, with one cell per field. */
export async function* readDataRecords(
  rows: AsyncIterable<Row>,
  tabularLayout: TabularLayout,
  validateRow?: (row: Row) => string | undefined,
) {
  for await (const row of rows) {
    if (row.lineNumber <= tabularLayout.header || isBlank(row)) continue;
    const cells = tabularLayout.fields.map((index) => (index === null ? null : (row.cells[index] ?? null)));
    const raw = row.raw ?? row.cells.map((cell) => cell && getCellText(cell));
    yield {
      lineNumber: row.lineNumber,
      cells,
      errorMessage: row.errorMessage ?? validateRow?.(row),
      raw,
    } satisfies Row;
  }
}
