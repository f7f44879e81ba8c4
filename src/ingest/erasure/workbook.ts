// Rewrites a workbook from its cell values, because its shared strings and caches would retain the removed rows' data.
import { writeFile } from "node:fs/promises";
import { zipSync } from "fflate";
import type { FileSpec } from "../../readers/file-spec.ts";
import type { Cell, XlsxStructure } from "../../readers/layout.ts";
import { isEmptyRow, readMergedRows } from "../../readers/xlsx/merged-cells.ts";
import { type CellRange, formatRange } from "../../readers/xlsx/ranges.ts";
import { type CellKind, openWorkbook, type SheetContent } from "../../readers/xlsx/workbook.ts";
import { readXlsxRows } from "../../readers/xlsx/xlsx.ts";

const SCHEMAS = "http://schemas.openxmlformats.org";
const RELATIONS = `${SCHEMAS}/officeDocument/2006/relationships`;
const MAIN_NAMESPACE = `xmlns="${SCHEMAS}/spreadsheetml/2006/main"`;

const escapeXml = (text: string): string => text.replace(/[&<>"\r]/g, (char) => `&#${char.charCodeAt(0)};`);

/** Escapes a cell's text, using Excel's `_xHHHH_` form for characters that XML cannot contain. */
const escapeCellText = (text: string): string =>
  escapeXml(text).replace(/_(?=x[\da-f]{4}_)|[^\P{Cc}\t\n]/giu, (char) => {
    return `_x${char.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0")}_`;
  });

/** A formula may quote erased data, so a cell whose kind depends on one gets a neutral formula of that kind. */
function formatCellXml(cell: Cell, kind: CellKind | undefined, rowNumber: number, columnIndex: number): string {
  if (kind === "uncomputed") return "<c><f>NA()</f></c>";
  if (kind === "error") return `<c t="e"><v>${escapeCellText(String(cell))}</v></c>`;
  const range =
    kind && formatRange({ top: rowNumber + 1, bottom: rowNumber + 1, left: columnIndex, right: columnIndex });
  const formula = range ? `<f>${kind === "total" ? "SUM" : "AVERAGE"}(${range})</f>` : "";
  if (typeof cell === "string")
    return `<c t="inlineStr">${formula}<is><t xml:space="preserve">${escapeCellText(cell)}</t></is></c>`;
  if (cell) return `<c>${formula}<v>${cell.digits}</v></c>`;
  return formula ? `<c>${formula}</c>` : "<c/>";
}

/**
 * Rows keep their numbers, unless `shiftsRows` moves them up into `droppedRows`. A merged range starts at the first of
 * its rows that remains, which gets its value.
 */
async function formatSheetXml(content: SheetContent, droppedRows: ReadonlySet<number>, shiftsRows: boolean) {
  let rowsXml = "";
  const mergeElements = new Map<CellRange, string>();
  const shiftCounts = [0];
  const getRowNumber = (lineNumber: number): number => {
    while (shiftsRows && shiftCounts.length <= lineNumber)
      shiftCounts.push((shiftCounts.at(-1) ?? 0) + Number(droppedRows.has(shiftCounts.length)));
    return lineNumber - (shiftCounts[lineNumber] ?? 0);
  };
  for await (const row of readMergedRows(content)) {
    const { lineNumber, cells, kinds } = row;
    if (droppedRows.has(lineNumber)) continue;
    const rowNumber = getRowNumber(lineNumber);
    const cellElements = cells.map((cell, index) => formatCellXml(cell, kinds.get(index), rowNumber, index));
    rowsXml += `<row r="${rowNumber}">${cellElements.join("")}</row>`;
    for (const range of row.merges)
      if (!mergeElements.has(range) && !isEmptyRow(row))
        mergeElements.set(
          range,
          `<mergeCell ref="${formatRange({ ...range, top: rowNumber, bottom: getRowNumber(range.bottom) })}"/>`,
        );
  }
  const mergesXml = mergeElements.size > 0 ? `<mergeCells>${[...mergeElements.values()].join("")}</mergeCells>` : "";
  return `<worksheet ${MAIN_NAMESPACE}><sheetData>${rowsXml}</sheetData>${mergesXml}</worksheet>`;
}

const formatRelationshipsXml = (targets: readonly string[], type: string): string =>
  `<Relationships xmlns="${SCHEMAS}/package/2006/relationships">${targets
    .map((target, index) => `<Relationship Id="r${index}" Type="${RELATIONS}/${type}" Target="${target}"/>`)
    .join("")}</Relationships>`;

/**
 * Copies the workbook at `sourcePath` to `outputPath`, without the rows of `structure.sheet` numbered in `dropped`, and
 * without that sheet's total rows, whose labels and sums derive from them.
 */
export async function rewriteWorkbook(
  sourcePath: string,
  structure: XlsxStructure,
  spec: FileSpec,
  { dropped, shiftsRows }: { readonly dropped: ReadonlyMap<number, unknown>; readonly shiftsRows?: boolean },
  outputPath: string,
) {
  const droppedRows = new Set(dropped.keys());
  for await (const { role, lineNumber } of readXlsxRows(sourcePath, structure, spec))
    if (role === "total") droppedRows.add(lineNumber);
  await writeWorkbook(sourcePath, new Map([[structure.sheet, droppedRows]]), outputPath, { shiftsRows });
}

interface WorkbookEdits {
  readonly shiftsRows?: boolean | undefined;
  /** Maps the name of each renamed sheet to its new name. */
  readonly newNames?: ReadonlyMap<string, string>;
}

/** Copies the cell values of the workbook at `sourcePath`, without the rows numbered in `droppedRowsBySheet`. */
export async function writeWorkbook(
  sourcePath: string,
  droppedRowsBySheet: ReadonlyMap<string, ReadonlySet<number>>,
  outputPath: string,
  { shiftsRows = false, newNames }: WorkbookEdits,
) {
  const [parts, sheetElements]: [[string, string][], string[]] = [[], []];
  for (const [index, { name, hidden, read }] of (await openWorkbook(sourcePath)).entries()) {
    const sheetXml = await formatSheetXml(read(), droppedRowsBySheet.get(name) ?? new Set(), shiftsRows);
    parts.push([`xl/worksheets/sheet${index + 1}.xml`, sheetXml]);
    const state = hidden ? "hidden" : "visible";
    sheetElements.push(
      `<sheet name="${escapeXml(newNames?.get(name) ?? name)}" sheetId="${index + 1}" state="${state}" r:id="r${index}"/>`,
    );
  }
  const sheetPaths = parts.map(([path]) => path.slice("xl/".length));
  const workbookXml = `<workbook ${MAIN_NAMESPACE} xmlns:r="${RELATIONS}"><sheets>${sheetElements.join("")}</sheets></workbook>`;
  parts.push(
    ["xl/workbook.xml", workbookXml],
    ["xl/_rels/workbook.xml.rels", formatRelationshipsXml(sheetPaths, "worksheet")],
    ["_rels/.rels", formatRelationshipsXml(["xl/workbook.xml"], "officeDocument")],
  );
  const files = Object.fromEntries(parts.map(([path, text]) => [path, Buffer.from(text)]));
  // A fixed modification time makes the output deterministic.
  await writeFile(outputPath, zipSync(files, { mtime: "1980-06-01T00:00" }));
}
