// DuckDB's JSON reader silently matches keys exactly, reads true as 1 and rounds numbers to DOUBLEs.
// One regular expression search of a file, several times faster than parsing it, detects whether that would matter.
import { deduplicate, groupBy } from "../../util/collections.ts";
import { getTypeKind } from "../convert/types.ts";
import { readDecompressedBytes } from "../decompress.ts";
import type { FileSpec } from "../file-spec.ts";
import { getCellText, type JsonStructure, listFileColumns, type Row } from "../layout.ts";
import { normalizeFieldName } from "../match.ts";
import { parseJson } from "./json-values.ts";

const STRING_OR_KEYWORD = String.raw`"[^"\\]*|null|true|false`;
const buildFullNumberPattern = (number: string): string => String.raw`(?:${number})(?![\d.eE])`;
const SHORT_NUMBER = String.raw`-?\d[\d.]{0,14}(?:[eE][+-]?\d\d?)?`;
const INTEGER = String.raw`-?\d+`;

/** For each way of reading a field, matches the values, or value prefixes, that DuckDB is certain to read exactly. */
const SAFE_PATTERNS = {
  float: `${buildFullNumberPattern(String.raw`-?\d{1,99}(?:\.\d+)?(?:[eE]-\d+|[eE]\+?\d\d?)?`)}|null`,
  decimal: `${buildFullNumberPattern(SHORT_NUMBER)}|null`,
  text: `${STRING_OR_KEYWORD}|${buildFullNumberPattern(INTEGER)}`,
  textOrNested: `${STRING_OR_KEYWORD}|${buildFullNumberPattern(INTEGER)}|(?=[[{])`,
  parsed: `${STRING_OR_KEYWORD}|${buildFullNumberPattern(`${INTEGER}|${SHORT_NUMBER}`)}|(?=[[{])`,
  any: String.raw`${STRING_OR_KEYWORD}|[-\d.]*`,
};

/** Longer than any key plus the start of its value, so that none is missed at a chunk boundary. */
const OVERLAP_LENGTH = 2048;
/** Larger strings cost V8 far more to allocate. */
const SLICE_LENGTH = 1 << 16;
const MAX_UNREAD_KEYS = 300;
const LONG_NUMBER = /[:,[]\s*-?(?=[\d.]{17})(\d+\.\d+)/g;

const getSignificantDigits = (digits: string): string => digits.replace(/e.*|\D/gi, "").replace(/^0+|0+$/g, "");
const isExactAsDouble = (digits: string): boolean =>
  getSignificantDigits(digits) === getSignificantDigits(String(Number(digits)));

/** Returns `key` as it is encoded in the file, with one character per byte. */
const encodeKey = (key: string): string => Buffer.from(JSON.stringify(key).slice(1, -1)).toString("latin1");
const buildAlternation = (texts: readonly string[]): string =>
  `(?:${texts.map((text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|")})`;

async function testEveryChunk(
  path: string,
  { compression }: JsonStructure,
  isSafe: (text: string, end: number) => boolean,
) {
  let overlap = "";
  for await (const chunk of readDecompressedBytes(path, compression)) {
    const bytes = Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length);
    for (let offset = 0; offset < bytes.length; offset += SLICE_LENGTH) {
      const text = overlap + bytes.toString("latin1", offset, offset + SLICE_LENGTH);
      if (text.length > OVERLAP_LENGTH && !isSafe(text, text.length - OVERLAP_LENGTH)) return false;
      overlap = text.slice(-OVERLAP_LENGTH);
    }
  }
  return isSafe(overlap, overlap.length);
}

/** Returns true if `keys` can name STRUCT fields, which are case-insensitive and cannot be empty or an index. */
export const canBeStructKeys = (keys: readonly unknown[]): boolean =>
  keys.every((key) => key && typeof key === "string" && !key.includes("\0")) &&
  new Set(keys.map((key) => String(key).toLowerCase())).size === new Set(keys).size;

/** Returns settings for DuckDB to scan the file directly, or undefined if it may need a normalized copy. */
export async function planDirectJsonScan(
  path: string,
  structure: JsonStructure,
  sample: readonly Row[],
  spec: FileSpec,
) {
  const columns = listFileColumns(spec).map(({ type, fields }, index) => {
    const kind = getTypeKind(type);
    const paths = structure.fields[index] ?? [];
    const cells = sample.flatMap((row) => row.cells[index] ?? []);
    const isElement = paths.some((keys) => typeof keys.at(-1) === "number");
    const isNested =
      ["json", "list", "struct", "map"].includes(kind) || cells.some((cell) => /^[[{]/.test(getCellText(cell)));
    // Printing a DOUBLE only to parse it again would take longer than reading the file.
    const isNumeric = !isElement && !spec.options.nulls && cells.every((cell) => typeof cell !== "string");
    const doubleKind = isNumeric && (kind === "float" || kind === "decimal") ? kind : undefined;
    const safePattern = SAFE_PATTERNS[doubleKind ?? (kind !== "text" ? "parsed" : isNested ? "textOrNested" : "text")];
    return {
      fields,
      paths,
      safePattern,
      doubleKind,
      hasNestedNumbers: isNested || (isElement && kind !== "float"),
      isLossy: isElement && kind === "text",
    };
  });
  const topLevelKeys = structure.fields.flat().map(([key]) => key);
  if (topLevelKeys.length === 0 || !canBeStructKeys(topLevelKeys) || columns.some(({ isLossy }) => isLossy))
    return undefined;

  const keyUses = columns.flatMap(({ paths, safePattern }) =>
    paths.flatMap((keys) =>
      keys.map((key, index) => ({
        key: String(key),
        safePattern: index === keys.length - 1 ? safePattern : SAFE_PATTERNS.any,
      })),
    ),
  );
  const usesByKey = groupBy(keyUses, ({ key }) => key);
  const getValuePattern = (key: string): string =>
    deduplicate(usesByKey.get(key)?.map(({ safePattern }) => safePattern) ?? []).reduce(
      (combined, safePattern) => `(?=${safePattern})(?:${combined})`,
    );
  const buildMemberPattern = (keys: readonly string[], safePattern: string) =>
    `${buildAlternation(keys)}": ?(?:${safePattern})`;
  const memberPatterns = [...groupBy(usesByKey.keys(), getValuePattern)].map(([safePattern, keys]) =>
    buildMemberPattern(keys.map(encodeKey), safePattern),
  );
  const declaredFields = columns.flatMap(({ paths, fields }) =>
    paths.length > 0 ? fields.map((field) => `.${normalizeFieldName(field)}.`) : [],
  );
  const unreadKeys: string[] = [];
  const isSafeMember = (encodedKey: string, value: string): boolean => {
    const key = parseJson(`"${Buffer.from(encodedKey, "latin1")}"`)?.value;
    if (typeof key !== "string") return true;
    if (!usesByKey.has(key)) {
      if (unreadKeys.length < MAX_UNREAD_KEYS && !unreadKeys.includes(encodedKey)) unreadKeys.push(encodedKey);
      return !declaredFields.some((field) => field.includes(`.${normalizeFieldName(key)}.`));
    }
    const [, digits] = /^-?(\d+\.\d+)\s*$/.exec(value) ?? [];
    // A long number that a DOUBLE represents exactly is as safe as a short one.
    return new RegExp(`^(?:${getValuePattern(key)})`).test(digits && isExactAsDouble(digits) ? "0.5" : value);
  };
  const hasNestedNumbers = columns.some((column) => column.hasNestedNumbers);
  const isSafe = await testEveryChunk(path, structure, (text, end) => {
    const safeMembers = [
      ...memberPatterns,
      ...(unreadKeys.length > 0 ? [buildMemberPattern(unreadKeys, SAFE_PATTERNS.any)] : []),
    ].join("|");
    // One match skips a run of known-safe members, so only the remaining members are checked individually.
    const searchPattern = String.raw`(?:[{,] ?"(?:${safeMembers})"?(?:\}\n)?){1,999}|[{,]\s*"(?=((?:[^"\\]|\\.){0,999})"\s*:\s*([^,}]{0,400}))`;
    for (const { index, 1: key, 2: value = "" } of text.matchAll(new RegExp(searchPattern, "g"))) {
      if (key !== undefined && index < end && !isSafeMember(key, value)) return false;
    }
    return (
      !hasNestedNumbers ||
      [...text.matchAll(LONG_NUMBER)].every(({ index, 1: digits = "" }) => index >= end || isExactAsDouble(digits))
    );
  });
  return isSafe ? { numeric: columns.map(({ doubleKind }) => doubleKind !== undefined) } : undefined;
}
