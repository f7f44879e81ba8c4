// Reads the cells of an xlsx file. Full xlsx libraries drop error cells, or return times a millisecond early.
import { readFile } from "node:fs/promises";
import { posix } from "node:path";
import { getErrorMessage, hasErrorKind } from "../../util/errors.ts";
import type { Cell, Row } from "../layout.ts";
import { checkCompressionRatio, MAX_SHEET_SIZE, rejectFile } from "../limits.ts";
import { type CellRange, parseColumnLetters, parseRange } from "./ranges.ts";
import {
  createFormulaClassifier,
  type Formula,
  listTotalColumns,
  type SheetTable,
  type SummaryKind,
} from "./totals.ts";

/** What a cell's value does not show. `uncomputed` is a formula with no stored result. */
export type CellKind = SummaryKind | "error" | "uncomputed";

export interface SheetRow extends Row {
  /** By column index. An ordinary cell has no entry. */
  readonly kinds: ReadonlyMap<number, CellKind>;
}

export interface SheetContent {
  readonly merges: readonly CellRange[];
  /** The stored cells, before merges are applied. */
  readonly rows: AsyncGenerator<SheetRow>;
}

export interface Sheet {
  readonly name: string;
  readonly hidden: boolean;
  read(): SheetContent;
}

/** A parsed XML element. Names have no namespace prefix. */
interface Element {
  readonly name: string;
  readonly parent: string | undefined;
  readonly attributes: Readonly<Record<string, string | undefined>>;
  text: string;
}

const DAY_MS = 86_400_000;

/** Returns a placeholder format code for a built-in date or time format, and "" for any other. */
const getBuiltInFormat = (id: number): string =>
  (id >= 18 && id <= 21) || (id >= 45 && id <= 47) ? "h" : /^(1[4-7]|2[27-9]|3[0-6]|5[0-8])$/.test(`${id}`) ? "d" : "";

function parseNumberCell(stored: string, format: string, epoch: number): Cell {
  const value = Number(stored);
  if (Number.isNaN(value)) return stored;
  const codes = format.replace(/"[^"]*"|[\\_*].|\[(?![hms]+\])[^\]]*\]/gi, "");
  if (/[dmyhs]/i.test(codes) && Math.abs(value) < 2_958_466) {
    const isoText = new Date(epoch + Math.round(value * DAY_MS)).toISOString().replace(/(\.000)?Z/, "");
    if (!/[dy]/i.test(codes) && value < 1) return isoText.slice(11);
    if (!codes.includes("[")) return isoText.replace("T00:00:00", /[hs]/i.test(codes) ? "$&" : "").replace("T", " ");
  }
  // 19.99 is stored as 19.989999999999998, and only 15 digits are ever shown.
  const digits = /^-?\d+$/.test(stored) ? stored : String(Number(value.toPrecision(15)));
  return { digits: /^0+$/.test(format) && /^\d+$/.test(digits) ? digits.padStart(format.length, "0") : digits };
}

const unescapeText = (text: string): string =>
  text.replace(/_x([\dA-F]{4})_/g, (_, code) => String.fromCharCode(Number.parseInt(code, 16)));

function rejectCorruptWorkbook(error: unknown): never {
  if (hasErrorKind(error, "data")) throw error;
  rejectFile(`the workbook is truncated or corrupt (${getErrorMessage(error)}). Save it again.`);
}

/** Yields the `length` bytes after each occurrence of `marker`, as text. This is far faster than parsing `xml`. */
function* findFollowingTexts(xml: Buffer, marker: string, length: number): Generator<string> {
  for (let offset = xml.indexOf(marker); offset >= 0; offset = xml.indexOf(marker, offset + 1))
    yield xml.toString("latin1", offset + marker.length, offset + marker.length + length);
}

/** Lists the merged ranges, which a sheet stores after its rows. */
const listMerges = (xml: Buffer): CellRange[] =>
  ["<mergeCell", ":mergeCell"]
    .flatMap((marker) => [...findFollowingTexts(xml, marker, 200)])
    .flatMap((text) => parseRange(/^\s[^<>]*?\bref\s*=\s*["']([^"']*)/.exec(text)?.[1] ?? "") ?? []);

/** Returns true if no formula has a stored result other than 0, which XlsxWriter stores in place of each result. */
function hasOnlyZeroResults(xml: Buffer): boolean {
  for (const text of findFollowingTexts(xml, "</f><v>", 2)) if (!/^0?</.test(text)) return false;
  return true;
}

export async function openWorkbook(path: string): Promise<Sheet[]> {
  const [{ unzipSync }, { SaxesParser }, zip] = await Promise.all([import("fflate"), import("saxes"), readFile(path)]);

  function readPart(part: string | undefined): Buffer | undefined {
    const filter = ({ name, originalSize }: { name: string; originalSize: number }): boolean => {
      if (name !== part) return false;
      checkCompressionRatio(zip.length, originalSize);
      return (
        originalSize <= MAX_SHEET_SIZE ||
        rejectFile("a sheet decompresses to more than the limit of 1 GB. Save it as CSV.")
      );
    };
    try {
      const [xml] = Object.values(unzipSync(zip, { filter }));
      if (!xml && part) rejectFile(`it is a zip file without ${part}, so no workbook. Unzip it, or save it again.`);
      return xml && Buffer.from(xml.buffer, xml.byteOffset, xml.length);
    } catch (error) {
      rejectCorruptWorkbook(error);
    }
  }

  function* parseElements(xml: Buffer | undefined): Generator<Element> {
    if (!xml) return;
    const [parser, decoder] = [new SaxesParser(), new TextDecoder("utf-8", { fatal: true })];
    const [openElements, closedElements]: [Element[], Element[]] = [[], []];
    const addText = (text: string) => {
      const element = openElements.at(-1);
      if (element) element.text += text;
    };
    parser.on("opentag", ({ name, attributes }) => {
      openElements.push({
        name: name.slice(name.indexOf(":") + 1),
        parent: openElements.at(-1)?.name,
        attributes,
        text: "",
      });
    });
    parser.on("text", addText);
    parser.on("cdata", addText);
    parser.on("closetag", () => closedElements.push(...openElements.splice(-1)));
    try {
      for (let offset = 0; offset < xml.length; offset += 1 << 16) {
        parser.write(decoder.decode(xml.subarray(offset, offset + (1 << 16)), { stream: true }));
        yield* closedElements.splice(0);
      }
      parser.close();
    } catch (error) {
      rejectCorruptWorkbook(error);
    }
  }

  const readElements = (part: string | undefined): Element[] => [...parseElements(readPart(part))];
  const listChildAttributes = (parsed: readonly Element[], parent: string) =>
    parsed.filter((element) => element.parent === parent).map((element) => element.attributes);
  const workbookElements = readElements("xl/workbook.xml");
  const relationships = listChildAttributes(readElements("xl/_rels/workbook.xml.rels"), "Relationships");
  const getPartPath = (relationship: Element["attributes"] | undefined, directory = "xl") =>
    relationship && posix.resolve("/", directory, `${relationship.Target}`).slice(1);
  const findPartPath = (type: string) =>
    getPartPath(relationships.find((relationship) => relationship.Type?.endsWith(type)));

  const styles = readElements(findPartPath("/styles"));
  const customFormats = new Map(
    listChildAttributes(styles, "numFmts").map(({ numFmtId, formatCode }) => [numFmtId, formatCode]),
  );
  const formats = listChildAttributes(styles, "cellXfs").map(
    ({ numFmtId }) => customFormats.get(numFmtId) ?? getBuiltInFormat(Number(numFmtId)),
  );
  const uses1904Epoch = listChildAttributes(workbookElements, "workbook").some(
    ({ date1904 }) => date1904 === "1" || date1904 === "true",
  );
  const recalculatesOnLoad = listChildAttributes(workbookElements, "workbook").some(
    ({ fullCalcOnLoad }) => fullCalcOnLoad === "1" || fullCalcOnLoad === "true",
  );
  const epoch = uses1904Epoch ? Date.UTC(1904, 0, 1) : Date.UTC(1899, 11, 30);

  /** Yields rows, formulas and `containerName` elements, the last with the text of their values and runs, without phonetics. */
  function* readTextElements(xml: Buffer | undefined, containerName: string): Generator<Element> {
    let text = "";
    for (const element of parseElements(xml)) {
      if (element.name === "v" || (element.name === "t" && element.parent !== "rPh")) text += element.text;
      if (element.name === containerName) [element.text, text] = [unescapeText(text), ""];
      if (element.name === containerName || element.name === "row" || element.name === "f") yield element;
    }
  }
  const sharedStrings = Array.from(
    readTextElements(readPart(findPartPath("/sharedStrings")), "si"),
    ({ text }) => text,
  );

  function parseCell({ attributes: { t: type = "n", s: style = "0" }, text }: Element): Cell {
    if (text === "") return null;
    if (type === "s") return sharedStrings[Number(text)] || null;
    if (type === "b") return String(text === "1");
    return type === "n" ? parseNumberCell(text, formats[Number(style)] ?? "", epoch) : text;
  }

  function listTables(sheetPart: string): SheetTable[] {
    const { dir: directory, base } = posix.parse(sheetPart);
    return listChildAttributes(readElements(`${directory}/_rels/${base}.rels`), "Relationships")
      .filter((relationship) => relationship.Type?.endsWith("/table"))
      .flatMap((relationship) => {
        const { ref = "", totalsRowCount = 0 } =
          readElements(getPartPath(relationship, directory)).at(-1)?.attributes ?? {};
        const range = parseRange(ref);
        return range ? [{ ...range, totalRowCount: Number(totalsRowCount) }] : [];
      });
  }

  async function* readRows(xml: Buffer, tables: readonly SheetTable[]): AsyncGenerator<SheetRow> {
    const classifyFormula = createFormulaClassifier(tables);
    const hasPlaceholderResults = recalculatesOnLoad && hasOnlyZeroResults(xml);
    let [lineNumber, cells, kinds] = [0, [] as Cell[], new Map<number, CellKind>()];
    let formula: Formula | undefined;
    const formulas = new Map<number, Formula>();
    for (const element of readTextElements(xml, "c")) {
      const { r: reference, t: type, si: sharedIndex } = element.attributes;
      if (element.name === "f") {
        formula = { text: element.text, sharedIndex };
      } else if (element.name === "c") {
        const letters = /^[A-Z]{1,3}/.exec(reference ?? "")?.[0];
        const index = letters ? parseColumnLetters(letters) : cells.length;
        cells[index] = parseCell(element);
        // A formula whose result is an empty string has the type `str`.
        const hasNoResult = element.text === "" ? type !== "str" : hasPlaceholderResults && element.text === "0";
        if (formula && hasNoResult) kinds.set(index, "uncomputed");
        else if (type === "e" && cells[index]) kinds.set(index, "error");
        if (formula) formulas.set(index, formula);
        formula = undefined;
      } else {
        lineNumber = Number(reference ?? lineNumber + 1);
        for (const [index, cellFormula] of formulas) {
          const kind = classifyFormula(cellFormula, lineNumber, index);
          if (kind) kinds.set(index, kind);
        }
        for (const index of listTotalColumns(tables, lineNumber)) kinds.set(index, "total");
        yield { lineNumber, cells: Array.from(cells, (cell) => cell ?? null), kinds };
        [cells, kinds] = [[], new Map()];
        formulas.clear();
      }
    }
  }

  function readSheet(part: string | undefined): SheetContent {
    const xml = readPart(part) ?? Buffer.from("<worksheet/>");
    const hasTables = [...findFollowingTexts(xml, "tablePart ", 100)].some((text) =>
      /^[^<>]*:id\s*=\s*["']/.test(text),
    );
    const [merges, tables] = [listMerges(xml), part && hasTables ? listTables(part) : []];
    return { merges, rows: readRows(xml, tables) };
  }

  return listChildAttributes(workbookElements, "sheets").map((sheet) => {
    const id = Object.entries(sheet).find(([key]) => key.endsWith(":id"))?.[1];
    const part = getPartPath(relationships.find((relationship) => relationship.Id === id));
    return { name: sheet.name ?? "", hidden: /hidden/i.test(sheet.state ?? ""), read: () => readSheet(part) };
  });
}
