import { suggestName } from "../../util/format.ts";
import { findHeader, type Header, isBetterHeader, mapHeaderColumns } from "../csv/header.ts";
import type { FileSpec } from "../file-spec.ts";
import { getCellText, listFileColumns, type Row, type XlsxStructure } from "../layout.ts";
import { rejectFile } from "../limits.ts";
import { findFieldCandidates, normalizeFieldName } from "../match.ts";
import { readMergedRows } from "./merged-cells.ts";
import type { CellRange } from "./ranges.ts";
import { type ClassifiedRow, classifyRows } from "./records.ts";
import { openWorkbook, type Sheet, type SheetContent } from "./workbook.ts";

function selectSheet(sheets: readonly Sheet[], requestedSheet: string | number): Sheet {
  const findByName = (normalizeName: (name: string) => string) =>
    sheets.find(({ name }) => normalizeName(name) === normalizeName(String(requestedSheet)));
  const sheet =
    typeof requestedSheet === "number"
      ? sheets[requestedSheet - 1]
      : (findByName(String) ?? findByName(normalizeFieldName));
  const names = sheets.map(({ name }) => name);
  return (
    sheet ??
    rejectFile(`it has no \`sheet\` ${JSON.stringify(requestedSheet)}. ${suggestName(String(requestedSheet), names)}`)
  );
}

/** Yields rows in which a formula with no result is not blank, so that it is neither skipped nor taken for no header. */
async function* readHeaderCandidates(sheet: Sheet): AsyncGenerator<Row> {
  for await (const { lineNumber, cells, kinds } of readMergedRows(sheet.read()))
    yield {
      lineNumber,
      cells: cells.map((cell, index) =>
        kinds.get(index) === "uncomputed" ? "(a formula with no stored value)" : cell,
      ),
    };
}

/** Finds whether the sheet has a footer, and whether its records differ from its stored cells, which release 0.1.0 read. */
async function compareWithStoredCells(content: SheetContent, structure: XlsxStructure, spec: FileSpec) {
  const fillsHeader = ({ top, bottom, left }: CellRange) =>
    top < structure.header && structure.header <= bottom && structure.fields.includes(left);
  const flags: Partial<Record<"isRevised" | "hasFooter", true>> = {};
  if (content.merges.some(fillsHeader)) flags.isRevised = true;
  for await (const { role, isAdjusted, errorMessage, isFooter } of classifyRows(content, structure, spec)) {
    if (role !== "record" || isAdjusted || errorMessage) flags.isRevised = true;
    if (isFooter) flags.hasFooter = true;
  }
  return flags;
}

/** Selects the sheet named by the `sheet` option, or else the only visible sheet that has the columns. */
export async function detectXlsxLayout(path: string, spec: FileSpec) {
  const { sheet: requestedSheet, header: hasHeader = true } = spec.options;
  const sheets = await openWorkbook(path);
  const headers: (Header & { sheet: string })[] = [];
  for (const sheet of requestedSheet === undefined
    ? sheets.filter(({ hidden }) => !hidden)
    : [selectSheet(sheets, requestedSheet)]) {
    const header = await findHeader(readHeaderCandidates(sheet), spec);
    if (header) headers.push({ ...header, sheet: sheet.name });
  }
  const columns = listFileColumns(spec);
  const matchingHeaders = headers.filter(({ row, score }) => {
    const candidates = hasHeader && findFieldCandidates(row.cells.map(getCellText), columns);
    return !candidates || (score > 0 && columns.every((column, index) => column.optional || candidates[index]?.length));
  });
  if (matchingHeaders.length > 1) {
    rejectFile(
      `the sheets ${matchingHeaders.map(({ sheet }) => `"${sheet}"`).join(" and ")} all match the columns. Choose one with \`sheet\`.`,
    );
  }
  const best = matchingHeaders[0] ?? headers.find((header) => !headers.some((other) => isBetterHeader(other, header)));
  if (!best) return undefined;
  // A sheet omits the empty cells at the end of a row.
  const cells = hasHeader
    ? best.row.cells
    : [...best.row.cells, ...columns.slice(best.row.cells.length).map(() => null)];
  const { tabularLayout, undeclared } = mapHeaderColumns({ ...best, row: { ...best.row, cells } }, spec, "sheet");
  const structure = { format: "xlsx", sheet: best.sheet, ...tabularLayout } satisfies XlsxStructure;
  const flags = await compareWithStoredCells(selectSheet(sheets, best.sheet).read(), structure, spec);
  return { structure: { ...structure, ...flags }, undeclared };
}

export async function* readXlsxRows(
  path: string,
  structure: XlsxStructure,
  spec: FileSpec,
): AsyncGenerator<ClassifiedRow> {
  yield* classifyRows(selectSheet(await openWorkbook(path), structure.sheet).read(), structure, spec);
}

export async function* readXlsxRecords(path: string, structure: XlsxStructure, spec: FileSpec): AsyncGenerator<Row> {
  for await (const row of readXlsxRows(path, structure, spec)) if (row.role === "record") yield row;
}
