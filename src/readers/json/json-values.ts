// Parses the records of a JSON file, preserving every digit of their numbers.

import { isUtf8 } from "node:buffer";
import type { FileOptions } from "../../definition/source-inputs.ts";
import { getErrorMessage, hasErrorKind, isSyscallError } from "../../util/errors.ts";
import { createNonce } from "../../util/hash.ts";
import { decodeText } from "../decompress.ts";
import { NOT_A_JSON_OBJECT, NOT_VALID_JSON } from "../error-text.ts";
import type { Cell, JsonStructure } from "../layout.ts";
import { MAX_DEPTH, MAX_RECORD_SIZE, rejectFile, rejectLongRecord, TOO_DEEP_MESSAGE } from "../limits.ts";
import { ConcatenatedJsonError, findLeadingObject, splitConcatenatedJson } from "./concatenated.ts";

export interface JsonRecord {
  readonly lineNumber: number;
  readonly value: unknown;
  readonly errorMessage?: string | undefined;
  /** The line's text, or the parsed value if the file is not JSON Lines. */
  readonly raw: unknown;
  /** True if the record may lack fields, as a delete may. */
  readonly isPartial?: boolean;
}

/** A number is parsed as a string with this prefix. */
const NUMBER_PREFIX = createNonce();
const ENCODED_NUMBER = new RegExp(`"${NUMBER_PREFIX}([^"]*)"`, "g");
/** Bytes that are not UTF-8 text are held as their base64 with this prefix. Only Avro has them. */
const BYTES_PREFIX = createNonce();
/** Matches a string, closed or not. A group repeated for each escape would overflow the stack on a long one. */
export const STRING_PATTERN = String.raw`"[^"\\]*"|"[^]*?(?:(?<!\\)(?:\\\\)*"|$)`;
/** Python writes NaN and Infinity, and DuckDB reads them. */
const TOKEN = new RegExp(
  String.raw`${STRING_PATTERN}|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?|NaN|-?Infinity|[[\]{}]`,
  "g",
);

export const stringifyJson = (value: unknown): string =>
  JSON.stringify(value).replace(ENCODED_NUMBER, "$1").replaceAll(BYTES_PREFIX, "");

export const encodeJsonNumber = (digits: string): string => NUMBER_PREFIX + digits;

export const getNumberText = (value: unknown): string | undefined =>
  typeof value === "string" && value.startsWith(NUMBER_PREFIX) ? value.slice(NUMBER_PREFIX.length) : undefined;

export const encodeJsonBytes = (bytes: Buffer): string =>
  isUtf8(bytes) ? bytes.toString() : BYTES_PREFIX + bytes.toString("base64");

/** Returns the bytes of a string value, whether it is text or comes from `encodeJsonBytes`. */
export const decodeJsonBytes = (value: string): Buffer =>
  value.startsWith(BYTES_PREFIX) ? Buffer.from(value.slice(BYTES_PREFIX.length), "base64") : Buffer.from(value);

/** Returns true if `value` is or contains bytes that are not UTF-8 text. */
export const containsBinary = (value: unknown): boolean =>
  typeof value === "string"
    ? value.startsWith(BYTES_PREFIX)
    : typeof value === "object" && value !== null && Object.values(value).some(containsBinary);

export function toCell(value: unknown): Cell {
  if (typeof value !== "string") return value === null || value === undefined ? null : stringifyJson(value);
  const digits = getNumberText(value);
  return digits === undefined ? value : { digits };
}

export function toRecord(lineNumber: number, value: unknown, raw: unknown): JsonRecord {
  if (typeof value === "object" && !Array.isArray(value)) return { lineNumber, value, raw };
  return {
    lineNumber,
    value: null,
    raw,
    errorMessage: `${stringifyJson(value).slice(0, 40)} ${NOT_A_JSON_OBJECT}. Correct the file.`,
  };
}

/** Returns undefined if `text` is not valid JSON. `location` names it in the error for excessive nesting. */
export function parseJson(text: string, location = "a value"): { value: unknown } | undefined {
  let depth = 0;
  const wrapped = text.replace(TOKEN, (token) => {
    if (token[0] === '"') return token;
    if (!"[]{}".includes(token)) return `"${NUMBER_PREFIX}${token}"`;
    depth += "[{".includes(token) ? 1 : -1;
    return depth > MAX_DEPTH ? rejectFile(`${location}: ${TOO_DEEP_MESSAGE}`) : token;
  });
  try {
    return { value: JSON.parse(wrapped) };
  } catch {
    return undefined;
  }
}

const [SCHEMA_PREFIX, PAYLOAD_PREFIX] = ['{"schema":', ',"payload":'];

/** Returns a `parseJson` for one file's lines, which caches the long schema that Kafka Connect repeats on each. */
function createLineParser(): typeof parseJson {
  let cached: { text: string; schema: ReturnType<typeof parseJson> } | undefined;
  return (line, location) => {
    const end = line.startsWith(SCHEMA_PREFIX) ? line.indexOf(PAYLOAD_PREFIX) : -1;
    if (end < 0) return parseJson(line, location);
    const text = line.slice(SCHEMA_PREFIX.length, end);
    if (cached?.text !== text) cached = { text, schema: parseJson(text, location) };
    const remainder = cached.schema && parseJson(`{${line.slice(end + 1)}`, location);
    return remainder
      ? { value: { schema: cached.schema?.value, ...(remainder.value as object) } }
      : parseJson(line, location);
  };
}

function parseRecord(unit: "line" | "record", lineNumber: number, line: string, parse: typeof parseJson): JsonRecord {
  const parsed = parse(line, `${unit} ${lineNumber}`);
  if (parsed) return toRecord(lineNumber, parsed.value, line);
  const excerpt = line.length > 60 ? `${line.slice(0, 30)} ... ${line.slice(-25)}` : line;
  return {
    lineNumber,
    value: null,
    raw: line,
    errorMessage: `${excerpt.trim()} ${NOT_VALID_JSON}. Correct or remove the line.`,
  };
}

/** Returns true if `line` starts with a valid object, and another follows it directly. */
export function isConcatenated(line: string): boolean {
  const firstObject = findLeadingObject(line);
  return firstObject !== undefined && parseJson(firstObject) !== undefined;
}

const isRecordText = (text: string, comment: string | undefined): boolean =>
  text.trim() !== "" && !(comment && text.startsWith(comment));

async function* readConcatenated(texts: AsyncIterable<string>, comment?: string): AsyncGenerator<JsonRecord> {
  const parse = createLineParser();
  let recordCount = 0;
  for await (const text of splitConcatenatedJson(texts, comment))
    yield parseRecord("record", ++recordCount, text, parse);
}

async function* readLines(texts: AsyncIterable<string>, comment?: string): AsyncGenerator<JsonRecord> {
  const parse = createLineParser();
  const parseLine = (lineNumber: number, line: string): JsonRecord => {
    const record = parseRecord("line", lineNumber, line, parse);
    if (record.errorMessage && isConcatenated(line)) throw new ConcatenatedJsonError(lineNumber);
    return record;
  };
  let [lineNumber, partialLine] = [0, ""];
  for await (const text of texts) {
    // A trailing CR may be the first half of a CRLF.
    const lines = /[\r\n]/.test(text) ? (partialLine + text).split(/\r\n|\r(?!$)|\n/) : [partialLine + text];
    partialLine = lines.pop() ?? "";
    for (const line of lines) {
      lineNumber++;
      if (isRecordText(line, comment)) yield parseLine(lineNumber, line);
    }
    if (partialLine.length <= MAX_RECORD_SIZE) continue;
    if (isConcatenated(partialLine)) throw new ConcatenatedJsonError(lineNumber + 1);
    rejectLongRecord(`line ${lineNumber + 1}`);
  }
  if (isRecordText(partialLine, comment)) yield parseLine(lineNumber + 1, partialLine);
}

/** Streams the elements of the arrays at `path`, or without a path the documents themselves. */
async function* readDocuments(texts: AsyncIterable<string>, path: string[] | undefined): AsyncGenerator<JsonRecord> {
  const { Tokenizer, TokenParser, TokenType } = await import("@streamparser/json");
  const tokenizer = new (class extends Tokenizer {
    protected override parseNumber = (digits: string) => encodeJsonNumber(digits) as unknown as number;
  })();
  const parser = new TokenParser({ separator: "" });
  const parsedRecords: JsonRecord[] = [];
  let [recordCount, depth, pendingLength, currentLine, hasFoundArray] = [0, 0, 0, 1, !path];
  tokenizer.onToken = (parsed) => {
    if (parsed.token === TokenType.LEFT_BRACE || parsed.token === TokenType.LEFT_BRACKET) depth++;
    if (parsed.token === TokenType.RIGHT_BRACE || parsed.token === TokenType.RIGHT_BRACKET) depth--;
    if (depth > MAX_DEPTH) rejectFile(`record ${recordCount + 1}: ${TOO_DEEP_MESSAGE}`);
    parser.write(parsed);
  };
  parser.onValue = ({ value, key, parent, stack }) => {
    const isUnderPath = (keys: string[]) =>
      keys.every((expectedKey, index) => expectedKey === `${(stack[index + 1] ?? { key }).key}`);
    if (path && stack.length === path.length && isUnderPath(path)) hasFoundArray ||= Array.isArray(value);
    if (path ? stack.length !== path.length + 1 || !Array.isArray(parent) || !isUnderPath(path) : stack.length > 0)
      return;
    if (Array.isArray(parent)) parent.length = 0;
    parsedRecords.push(toRecord(++recordCount, value, typeof value === "string" ? stringifyJson(value) : value));
    pendingLength = 0;
  };
  try {
    for await (const text of texts) {
      pendingLength += text.length;
      for (const piece of text.split(/(?<=\n)/)) {
        tokenizer.write(piece);
        if (piece.endsWith("\n")) currentLine++;
      }
      if (pendingLength > MAX_RECORD_SIZE) rejectLongRecord(`record ${recordCount + 1}`);
      yield* parsedRecords.splice(0);
    }
    tokenizer.end();
    if (depth > 0) throw new Error("it ends too early");
  } catch (error) {
    if (hasErrorKind(error, "data") || isSyscallError(error)) throw error;
    const cause = getErrorMessage(error)
      .replace(/ (at chunk|at position|in state).*|\. Either.*/s, "")
      .replaceAll(NUMBER_PREFIX, "");
    rejectFile(`line ${currentLine} ${NOT_VALID_JSON} (${cause}). Correct the file, which may be truncated.`);
  }
  yield* parsedRecords;
  if (!hasFoundArray) rejectFile(`it has no array at "${path?.join(".")}". Correct \`records\`.`);
}

/** Returns the keys that lead to the array of records, or undefined if each document is a record. */
export const getRecordsPath = (structure: Pick<JsonStructure, "framing">, options: FileOptions): string[] | undefined =>
  options.records?.split(".") ?? (structure.framing === "array" ? [] : undefined);

export function readJsonValues(
  path: string,
  structure: Pick<JsonStructure, "compression" | "framing">,
  options: FileOptions,
) {
  const texts = decodeText(path, structure.compression, options.encoding);
  if (structure.framing === "lines") return readLines(texts, options.comment);
  if (structure.framing === "concatenated") return readConcatenated(texts, options.comment);
  return readDocuments(texts, getRecordsPath(structure, options));
}
