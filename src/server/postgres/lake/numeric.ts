// PostgreSQL's binary format for numeric: a digit count, a weight, a sign and a scale, and then digits in base 10,000.
import { throwSqlError } from "../errors.ts";

const NEGATIVE_SIGN = 0x4000;
const HEADER_WORD_COUNT = 4;

/** Encodes a decimal number that has no exponent. */
export function encodeNumeric(text: string): Buffer {
  const [whole = "", fraction = ""] = text.replace("-", "").split(".");
  const wholeCount = Math.ceil(whole.length / 4);
  const padded = whole.padStart(wholeCount * 4, "0") + fraction.padEnd(Math.ceil(fraction.length / 4) * 4, "0");
  const allDigits = (padded.match(/.{4}/g) ?? []).map(Number);
  const firstIndex = allDigits.findIndex(Boolean);
  const digits = allDigits.slice(Math.max(firstIndex, 0), allDigits.findLastIndex(Boolean) + 1);
  const weight = firstIndex < 0 ? 0 : wholeCount - 1 - firstIndex;
  const words = [digits.length, weight, text.startsWith("-") ? NEGATIVE_SIGN : 0, fraction.length, ...digits];
  const bytes = Buffer.allocUnsafe(words.length * 2);
  for (const [index, word] of words.entries()) bytes.writeInt16BE(word, index * 2);
  return bytes;
}

export function decodeNumeric(bytes: Buffer): string {
  const readWord = (index: number): number => bytes.readInt16BE(index * 2);
  const [digitCount, weight, sign, scale] = [readWord(0), readWord(1), readWord(2), readWord(3)];
  if (sign !== 0 && sign !== NEGATIVE_SIGN) throwSqlError("featureNotSupported", "a numeric parameter must be finite");
  const formatDigits = (startIndex: number, count: number): string =>
    Array.from({ length: count }, (_, offset) => startIndex + offset)
      .map((index) => String(index >= 0 && index < digitCount ? readWord(HEADER_WORD_COUNT + index) : 0))
      .map((digit) => digit.padStart(4, "0"))
      .join("");
  const fraction = formatDigits(weight + 1, Math.ceil(scale / 4)).slice(0, scale);
  return `${sign ? "-" : ""}${formatDigits(0, weight + 1) || "0"}${fraction && `.${fraction}`}`;
}

/** Rewrites a number without an exponent, and counts its digits. Returns undefined if `text` is not a finite number. */
export function parseDecimal(text: string): { text: string; wholeDigits: number; scale: number } | undefined {
  const [, sign, whole = "", fraction = "", exponent = "0"] =
    /^([+-]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:e([+-]?\d{1,3}))?$/i.exec(text.trim()) ?? [];
  if (sign === undefined) return undefined;
  const pointIndex = whole.length + Number(exponent);
  const digits = "0".repeat(Math.max(-pointIndex, 0)) + (whole + fraction).padEnd(pointIndex, "0");
  const newWhole = digits.slice(0, Math.max(pointIndex, 0)).replace(/^0+/, "") || "0";
  const newFraction = digits.slice(Math.max(pointIndex, 0));
  return {
    text: `${sign}${newWhole}${newFraction && `.${newFraction}`}`,
    wholeDigits: newWhole.length,
    scale: newFraction.length,
  };
}
