import type { Options } from "csv-parse";
import type { FileOptions } from "../../definition/source-inputs.ts";
import { formatFileList, quoteLiteral } from "../../sql/quote.ts";
import { sumBy } from "../../util/collections.ts";
import { createLazy } from "../../util/concurrency.ts";
import { getErrorMessage, hasCode } from "../../util/errors.ts";
import { formatCount } from "../../util/format.ts";
import { countLineEnds, decodeText } from "../decompress.ts";
import type { FileSpec } from "../file-spec.ts";
import {
  type Compression,
  type CsvStructure,
  getCellText,
  listFileColumns,
  listPositionalNames,
  type Row,
  type Scan,
} from "../layout.ts";
import { MAX_RECORD_SIZE, rejectFile, rejectLongRecord } from "../limits.ts";
import { createDirectiveReader, parseFieldsDirective, splitLeadingComments } from "./comments.ts";
import { isCsvNote, mayHaveFooter, removeFooter } from "./footer.ts";
import { findHeader, type Header, isBetterHeader, mapHeaderColumns, readDataRecords } from "./header.ts";

type Dialect = Pick<CsvStructure, "compression" | "delimiter" | "padded" | "width">;

const loadParsers = createLazy(() => Promise.all([import("csv-parse"), import("csv-parse/sync")]));

/** The comma is last, since it also occurs inside the values of files with other delimiters. */
const DELIMITERS = ["\t", ";", "|", ","];
const SEPARATOR_HINT = /^"?sep=(.)"?\s*$/im;

const getQuoting = ({ quote = '"', escape: escapeCharacter }: FileOptions) => ({
  quote: quote || "",
  escapeCharacter: escapeCharacter ?? (quote || ""),
});

async function* parseRows(path: string, dialect: Dialect, options: FileOptions): AsyncGenerator<Row> {
  const [streamParser, syncParser] = await loadParsers();
  const { quote, escapeCharacter } = getQuoting(options);
  const settings: Options = {
    delimiter: dialect.delimiter,
    record_delimiter: ["\r\n", "\n", "\r"],
    quote: quote || false,
    escape: escapeCharacter || false,
    trim: dialect.padded,
    relax_quotes: true,
    relax_column_count: true,
    max_record_size: MAX_RECORD_SIZE,
    ...(options.comment && { comment: options.comment, comment_no_infix: true }),
  };
  let nextLineNumber = 0;
  const toRow = ({ record, raw }: { record: string[]; raw: string }): Row => {
    const lineNumber = nextLineNumber;
    nextLineNumber += 1 + sumBy(record, countLineEnds);
    if (lineNumber === 0 || (lineNumber === 1 && SEPARATOR_HINT.test(raw))) return { lineNumber, cells: [] };
    if (!quote || !raw.includes(quote)) return { lineNumber, cells: record.map((cell) => cell || null), raw };
    // Tracking which values were quoted makes the parser several times slower, so reparse only where it matters.
    const cast: Options["cast"] = (cell, { quoting }) => (quoting ? cell : cell || null);
    const reparsedCells =
      record.includes("") && raw.includes(quote + quote) && syncParser.parse(raw, { ...settings, cast: cast })[0];
    // The parser returns a value that contains an unescaped quote verbatim.
    const hasUnescapedQuote = record.some(
      (cell) => cell[0] === quote && !raw.includes(quote + cell.replaceAll(quote, escapeCharacter + quote)),
    );
    const errorMessage = hasUnescapedQuote
      ? "a quoted value has a stray quote in it. Double it, or set `escape` or `quote`."
      : undefined;
    return { lineNumber, cells: reparsedCells || record.map((cell) => cell || null), errorMessage, raw };
  };
  const readDirective = createDirectiveReader();
  /** The parser skips comments, but includes them in the raw text of the next record. */
  const toRows = (parsed: { record: string[]; raw: string }): Row[] => {
    if (!options.comment) return [toRow(parsed)];
    const { comments, rest } = splitLeadingComments(parsed.raw, options.comment);
    const directives = comments.flatMap((comment): Row[] => {
      const lineNumber = nextLineNumber++;
      const cells = readDirective(comment, lineNumber);
      return cells ? [{ lineNumber, cells, raw: comment, isDirective: true }] : [];
    });
    return [...directives, toRow({ ...parsed, raw: rest })];
  };
  const parser = streamParser.parse({ ...settings, raw: true }).on("error", () => {});
  // The parser builds a costly error for each row that is not as wide as the first, which may be a title.
  parser.write(`x${dialect.delimiter.repeat(dialect.width - 1)}\r\n`);
  try {
    for await (const text of decodeText(path, dialect.compression, options.encoding)) {
      // Parse the first two lines separately, since many callers need only the header.
      const splitIndex = nextLineNumber === 0 ? text.indexOf("\n", text.indexOf("\n") + 1) + 1 : 0;
      for (const piece of [text.slice(0, splitIndex), text.slice(splitIndex)].filter(Boolean)) {
        parser.write(piece);
        for (let parsed = parser.read(); parsed; parsed = parser.read()) for (const row of toRows(parsed)) yield row;
        if (parser.errored) throw parser.errored;
      }
    }
    for await (const parsed of parser.end()) yield* toRows(parsed);
  } catch (error) {
    if (!(error instanceof streamParser.CsvError)) throw error;
    if (hasCode(error, "CSV_MAX_RECORD_SIZE")) rejectLongRecord(`line ${nextLineNumber}`);
    const cause = hasCode(error, "CSV_QUOTE_NOT_CLOSED") && `line ${nextLineNumber} opens a quote that is never closed`;
    rejectFile(`${cause || getErrorMessage(error)}. Correct the file, or set \`quote\` or \`escape\`.`);
  }
}

export async function readFirstRow(
  path: string,
  compression: Compression,
  options: FileOptions,
): Promise<Row | undefined> {
  const dialect = { compression, delimiter: options.delimiter ?? ",", padded: false, width: 1 };
  for await (const row of parseRows(path, dialect, options)) if (row.cells.some(Boolean)) return row;
  return undefined;
}

/** Returns the delimiter of a W3C log, whose directive separates its names by spaces whatever the records use. */
function detectLogDelimiter(comments: readonly string[], firstRecord: string): string | undefined {
  const directive = comments.find(parseFieldsDirective);
  if (!directive) return undefined;
  return firstRecord.includes("\t") ? "\t" : directive.includes(",") ? "," : " ";
}

/** Selects the delimiter with which some row matches the most columns. `head` is the start of the text. */
export async function detectCsvLayout(path: string, compression: Compression, head: string, spec: FileSpec) {
  const { comments, rest } = splitLeadingComments(head, spec.options.comment);
  const [firstLine = ""] = rest.split(/[\r\n]/, 1);
  const explicitDelimiter =
    spec.options.delimiter ?? SEPARATOR_HINT.exec(firstLine)?.[1] ?? detectLogDelimiter(comments, firstLine);
  const presentDelimiters = DELIMITERS.filter((delimiter) => head.includes(delimiter));
  // Try the first line's delimiters first, so that a typical file is parsed once.
  const unquotedLine = firstLine.replace(/"[^"]*"/g, "");
  presentDelimiters.sort((a, b) => Number(unquotedLine.includes(b)) - Number(unquotedLine.includes(a)));
  let best: (Header & { delimiter: string }) | undefined;
  const defaults = presentDelimiters.some((delimiter) => unquotedLine.includes(delimiter))
    ? presentDelimiters
    : [",", ...presentDelimiters];
  for (const delimiter of explicitDelimiter ? [explicitDelimiter] : defaults) {
    const dialect = { compression, delimiter, padded: false, width: unquotedLine.split(delimiter).length };
    const header = await findHeader(parseRows(path, dialect, spec.options), spec);
    if (header && isBetterHeader(header, best)) best = { ...header, delimiter };
    // The file contains only delimiters.
    if (!header) return undefined;
    if (best?.score === listFileColumns(spec).length) break;
  }
  if (!best) return undefined;
  const { tabularLayout, undeclared } = mapHeaderColumns(best, spec, "delimiter");
  const { delimiter, row } = best;
  const laterNames = row.cells.slice(1, tabularLayout.named).map(getCellText);
  const padded = delimiter !== "\t" && laterNames.length > 0 && laterNames.every((name) => name.startsWith(" "));
  // DuckDB detects the line ending from the first one, even in quotes, and reads no rows if the others differ.
  const hasSimpleHeader =
    row.lineNumber === 1 && !row.errorMessage && !row.cells.some((cell) => countLineEnds(getCellText(cell)));
  // DuckDB also starts a comment in the middle of a line.
  const direct = (hasSimpleHeader && !padded && !spec.options.comment) || undefined;
  return {
    structure: { format: "csv", compression, delimiter, padded, ...tabularLayout, direct } satisfies CsvStructure,
    undeclared,
    // A W3C log writes a hyphen for a field that has no value.
    ...(row.isDirective && { nulls: ["-"] }),
  };
}

/** Returns true if reading the file skips a footer. `tail` is the end of its bytes. */
export async function hasCsvFooter(path: string, structure: CsvStructure, spec: FileSpec, tail: Buffer) {
  // Without its zero bytes, UTF-16 has the same delimiters and line ends as UTF-8.
  const tailText = tail.toString().replaceAll("\0", "");
  if (!mayHaveFooter(tailText, structure.delimiter, getQuoting(spec.options).quote, spec.options.comment)) return false;
  const footer: Row[] = [];
  for await (const _ of removeFooter(parseRows(path, structure, spec.options), structure, isCsvNote, footer));
  return footer.length > 0;
}

export const readCsvRecords = (path: string, structure: CsvStructure, spec: FileSpec): AsyncIterable<Row> =>
  readDataRecords(
    removeFooter(parseRows(path, structure, spec.options), structure, isCsvNote),
    structure,
    ({ cells }) => {
      if (cells.length >= structure.named && !cells.slice(structure.width).some((cell) => getCellText(cell).trim()))
        return undefined;
      const cause =
        cells.length < structure.named
          ? "It is cut short, or no record: correct or remove it."
          : "Quote values that hold the delimiter.";
      return `it has ${formatCount(cells.length, "field")} where ${structure.named} are expected. ${cause}`;
    },
  );

export function scanCsv(paths: readonly string[], structure: CsvStructure, spec: FileSpec): Scan {
  const { quote, escapeCharacter } = getQuoting(spec.options);
  const columns = listPositionalNames(structure.width);
  const settings = `auto_detect = false, hive_partitioning = false, strict_mode = true, allow_quoted_nulls = false,
    header = ${structure.header > 0}, compression = ${quoteLiteral(structure.compression)}, delim = ${quoteLiteral(structure.delimiter)},
    quote = ${quoteLiteral(quote)}, escape = ${quoteLiteral(escapeCharacter)}`;
  return {
    from: `read_csv(${formatFileList(paths)}, ${settings}, columns = {${columns.map((name) => `${name}: 'VARCHAR'`)}})`,
    fields: structure.fields.map((index) => (index === null ? null : { sql: `c${index}`, type: "VARCHAR" })),
    filterSql: `CASE WHEN c0 >= '!' THEN true ELSE regexp_matches(concat(${columns}), '[^ \\t]') END`,
  };
}
