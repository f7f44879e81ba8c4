// Finds erased values in the rows of a workbook that are not records, and in its sheet names, notes, properties and caches.

import { getCellText } from "../../../readers/layout.ts";
import { readMergedRows } from "../../../readers/xlsx/merged-cells.ts";
import { openWorkbook, type Sheet } from "../../../readers/xlsx/workbook.ts";
import { readXlsxRows } from "../../../readers/xlsx/xlsx.ts";
import { withZipEntries } from "../../../readers/zip/archive.ts";
import { sumBy } from "../../../util/collections.ts";
import { writeWorkbook } from "../workbook.ts";
import type { UnreadMatcher } from "./matcher.ts";
import type { FileReading, PartRemoval } from "./types.ts";

/** The entries with text that a copy of the cell values omits. */
const ANCILLARY_ENTRY =
  /^(docProps|customXml|xl\/(comments|threadedComments|pivotCache|externalLinks|drawings|charts)).*\.xml$/;

/** Returns the numbers of the matching rows of `sheet` that none of `readings`, which read that sheet, needs. */
async function findUnreadRows(
  path: string,
  sheet: Sheet,
  readings: readonly FileReading<"xlsx">[],
  matcher: UnreadMatcher,
): Promise<Set<number>> {
  const readRows = new Set(readings.map(({ layout }) => layout.header));
  for (const { layout, spec } of readings)
    for await (const { role, lineNumber } of readXlsxRows(path, layout, spec))
      if (role !== "total") readRows.add(lineNumber);
  const matchingRows = new Set<number>();
  const fieldNamesByColumn = new Map<number, string>();
  for await (const { lineNumber, cells } of readMergedRows(sheet.read())) {
    if (readRows.has(lineNumber)) continue;
    const texts = cells.map(getCellText);
    // A field is named by a header above the cell, or by a label to its left.
    const isMatch = (text: string, index: number): boolean =>
      readings.length > 0 || matcher.containsFieldName(text)
        ? matcher.containsValue(text)
        : matcher.matchesText(text, [fieldNamesByColumn.get(index) ?? "", texts[index - 1] ?? ""]);
    if (texts.some(isMatch)) matchingRows.add(lineNumber);
    for (const [index, text] of texts.entries())
      if (!fieldNamesByColumn.has(index) && matcher.containsFieldName(text)) fieldNamesByColumn.set(index, text);
  }
  return matchingRows;
}

const countAncillaryMatches = (path: string, matcher: UnreadMatcher): Promise<number> =>
  withZipEntries(path, async (entries) => {
    let matchCount = 0;
    for (const { readBytes } of entries.filter(({ name }) => ANCILLARY_ENTRY.test(name))) {
      const decoder = new TextDecoder();
      let [remainder, hasMatch] = ["", false];
      for await (const bytes of readBytes()) {
        const texts = (remainder + decoder.decode(bytes, { stream: true })).split(/[<>]/);
        remainder = texts.pop() ?? "";
        hasMatch ||= texts.some((text) => matcher.matchesText(text));
      }
      matchCount += Number(hasMatch);
    }
    return matchCount;
  });

/** A short value counts only beside the name of its field, because a name such as "Sheet 1" has one by chance. */
const matchesSheetName = (name: string, matcher: UnreadMatcher): boolean =>
  [name, name.replace(/[_-]/g, " ")].some((text) =>
    matcher.containsFieldName(name) ? matcher.containsValue(text) : matcher.matchesText(text),
  );

export async function findUnreadSheetParts(
  path: string,
  readings: readonly FileReading<"xlsx">[],
  matcher: UnreadMatcher,
): Promise<PartRemoval> {
  const rowsBySheet = new Map<string, Set<number>>();
  const newNames = new Map<string, string>();
  const sheets = await openWorkbook(path);
  const usedNames = new Set(sheets.map(({ name }) => name));
  for (const sheet of sheets) {
    if (matchesSheetName(sheet.name, matcher)) {
      let newName = "erased";
      while (usedNames.has(newName)) newName += "_";
      usedNames.add(newName);
      newNames.set(sheet.name, newName);
    }
    const sheetReadings = readings.filter(({ layout }) => layout.sheet === sheet.name);
    rowsBySheet.set(sheet.name, await findUnreadRows(path, sheet, sheetReadings, matcher));
  }
  return {
    partCount:
      newNames.size +
      sumBy([...rowsBySheet.values()], ({ size }) => size) +
      (await countAncillaryMatches(path, matcher)),
    write: (outputPath) => writeWorkbook(path, rowsBySheet, outputPath, { newNames }),
  };
}
