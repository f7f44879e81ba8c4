// Detects a file's format, and the layout of any format but Parquet.

import { withFileReader } from "../util/file-read.ts";
import { detectDmsCsvLayout } from "./cdc/dms.ts";
import { inferLocale } from "./convert/infer-locale.ts";
import { splitLeadingComments } from "./csv/comments.ts";
import { detectCsvLayout, hasCsvFooter } from "./csv/csv.ts";
import {
  decodeText,
  detectCompression,
  readMagic,
  readTail,
  resolveEncoding,
  validateCompression,
} from "./decompress.ts";
import type { FileSpec, LocalFile } from "./file-spec.ts";
import { planDirectJsonScan } from "./json/fast-path-check.ts";
import { detectFraming, detectJsonLayout } from "./json/json.ts";
import type { Compression, FileLayout, Inspection, TextLayout } from "./layout.ts";
import { rejectFile } from "./limits.ts";
import { formatCorruptParquetError } from "./parquet/parquet.ts";
import { type FileStructure, readRecords } from "./records.ts";
import { type Container, checkMarkup, checkSignature, detectContainer } from "./signatures.ts";
import { detectXlsxLayout } from "./xlsx/xlsx.ts";

const EMPTY_INSPECTION: Inspection<FileLayout> = { layout: { format: "empty" }, undeclared: [] };

/** Returns the supported binary format of a file that starts with `magic`. Rejects one that is not supported. */
function detectBinaryFormat(magic: Buffer): Container | undefined {
  checkSignature(magic);
  const container = detectContainer(magic);
  // Text may begin with "PAR1" too, but not with a page header after it.
  return container === "parquet" && magic[4] !== 0x15 ? undefined : container;
}

function getDeclaredFormat({ name }: LocalFile, spec: FileSpec): string | undefined {
  const declaredFormat =
    spec.options.format ?? /\.(csv|tsv|(?:nd|geo)?jsonl?|parquet|xlsx|avro)(\.\w+)?$/i.exec(name)?.[1];
  return declaredFormat?.toLowerCase().replace(/.*json.*/, "json");
}

const HEAD_LENGTH = 4096;
const MAX_HEAD_LENGTH = 1 << 20;

/** Returns the start of the text, with `length` characters after its leading comments. Rejects markup. */
export async function readHead(texts: AsyncIterable<string>, comment?: string, length = HEAD_LENGTH): Promise<string> {
  let head = "";
  for await (const text of texts) {
    head = (head + text).trim() ? head + text : "";
    if (head.length >= MAX_HEAD_LENGTH || splitLeadingComments(head, comment).rest.length >= length) break;
  }
  checkMarkup(head);
  return head;
}

export const looksLikeJson = (head: string): boolean => /^\s*(\{|\[\s*[{\]])/.test(head);

async function detectTextLayout(
  file: LocalFile,
  { compression, magic }: FileSignature,
  spec: FileSpec,
  isConcatenated: boolean,
) {
  const declaredFormat = getDeclaredFormat(file, spec);
  if (declaredFormat === "parquet" || declaredFormat === "xlsx" || declaredFormat === "avro") {
    rejectFile(`it does not start as ${declaredFormat} files do. Deliver it again, or set \`format\`.`);
  }
  const { records, comment } = spec.options;
  const { encoding, hasBom } = resolveEncoding(magic, spec.options.encoding);
  const head = await readHead(decodeText(file.local, compression, encoding), comment);
  if (!head) return undefined;
  const { rest: content } = splitLeadingComments(head, comment);
  const isEnveloped = spec.stream && spec.stream.format !== "dms";
  const isJson =
    isEnveloped || (declaredFormat ? declaredFormat === "json" : records !== undefined || looksLikeJson(content));
  const framing = isConcatenated ? "concatenated" : isJson && detectFraming(content, spec.options);
  const detected = await (framing
    ? detectJsonLayout(file.local, { compression, framing }, spec)
    : spec.stream
      ? detectDmsCsvLayout(file, compression, head, spec)
      : detectCsvLayout(file.local, compression, head, spec));
  // DuckDB reads only UTF-8, and no JSON that has a byte-order mark, comments or CR line ends.
  const isDirectlyReadable = encoding === "utf-8" && !(isJson && (hasBom || comment || /\r[^\n]/.test(head)));
  return detected?.structure && !isDirectlyReadable
    ? { ...detected, structure: { ...detected.structure, direct: undefined } }
    : detected;
}

/** DuckDB would read a footer that is padded with delimiters as records, as release 0.1.0 did. */
async function markCsvFooter(path: string, structure: FileStructure, spec: FileSpec): Promise<FileStructure> {
  if (structure.format !== "csv") return structure;
  const hasFooter = await hasCsvFooter(path, structure, spec, await readTail(path, structure.compression));
  return hasFooter ? { ...structure, direct: undefined, hasFooter, isRevised: true } : structure;
}

export interface FileSignature {
  readonly compression: Compression;
  /** The first decompressed bytes. */
  readonly magic: Buffer;
  /** Undefined for text. */
  readonly container: Container | undefined;
}

/** Identifies a file by its bytes. Rejects a format that is not supported. */
export async function readSignature(path: string): Promise<FileSignature> {
  const firstBytes = await readMagic(path, "none");
  if (detectContainer(firstBytes) === "parquet") {
    const lastBytes = withFileReader(path, (readAt, size) => readAt(size - 4, 4));
    if (detectContainer(lastBytes) === "parquet")
      return { compression: "none", magic: firstBytes, container: "parquet" };
    if (detectBinaryFormat(firstBytes)) rejectFile(formatCorruptParquetError("its footer is missing"));
  }
  const compression = detectCompression(firstBytes);
  const magic = compression === "none" ? firstBytes : await readMagic(path, compression);
  const container = detectBinaryFormat(magic);
  if (container && compression !== "none")
    rejectFile(`it is ${container} inside ${compression}. Deliver it uncompressed.`);
  return { compression, magic, container };
}

/**
 * Detects the layout of a file that is not an archive of files. Parquet is only recognized here, since one statement
 * reads the footers of many files. `isConcatenated` is set after a `ConcatenatedJsonError`.
 */
export async function inspectFile(
  file: LocalFile,
  signature: FileSignature,
  spec: FileSpec,
  isConcatenated: boolean,
): Promise<Inspection<FileLayout> | "parquet"> {
  const { compression, magic, container } = signature;
  if (container && spec.stream && (spec.stream.format !== "dms" || container === "avro"))
    rejectFile(
      `${spec.stream.format} changes are read from JSON, and it is ${container === "zip" ? "xlsx" : container}. Land them as JSON Lines.`,
    );
  if (container === "parquet") return "parquet";
  if (magic.length === 0) return EMPTY_INSPECTION;
  const detected = await (container === "zip"
    ? detectXlsxLayout(file.local, spec)
    : container === "avro"
      ? detectJsonLayout(file.local, { compression, framing: "avro" }, spec)
      : detectTextLayout(file, signature, spec, isConcatenated));
  if (!detected) return EMPTY_INSPECTION;
  if (!detected.structure)
    return { ...EMPTY_INSPECTION, layout: { format: "empty", otherTables: detected.otherTables } };
  const { undeclared } = detected;
  const structure = await markCsvFooter(file.local, detected.structure, spec);
  // Spreadsheets write semicolons in locales where the comma is the decimal mark.
  const defaultMark = structure.format === "csv" && structure.delimiter === ";" ? "unknown" : "likely";
  const { localeFormat, sample } = await inferLocale(readRecords(file.local, structure, spec), spec, defaultMark);
  // An empty layout could not mark a sheet whose only row is a total as revised.
  if (sample.length === 0 && !("isRevised" in structure && structure.isRevised))
    return { ...EMPTY_INSPECTION, undeclared };
  const writerNulls = "nulls" in detected ? detected.nulls : undefined;
  const nulls = spec.stream && structure.format === "csv" ? ["NULL"] : writerNulls;
  let layout: TextLayout = { ...structure, localeFormat: nulls ? { ...localeFormat, nulls } : localeFormat };
  const isBomOverride =
    !container &&
    resolveEncoding(magic, spec.options.encoding).encoding !== new TextDecoder(spec.options.encoding).encoding;
  if (isBomOverride || (layout.format === "json" && layout.framing === "concatenated"))
    layout = { ...layout, isRevised: true };
  if (sample.some((row) => row.errorMessage) || (layout.format === "json" && localeFormat.mark === ",")) {
    layout = { ...layout, direct: undefined };
  }
  if (layout.format === "json" && layout.direct)
    layout = { ...layout, direct: await planDirectJsonScan(file.local, layout, sample, spec) };
  // `markCsvFooter` or a successful `planDirectJsonScan` has already decompressed the whole file.
  const isValidated = layout.format === "csv" || (layout.format === "json" && layout.direct);
  if (!isValidated) await validateCompression(file.local, compression);
  return { layout, undeclared };
}
