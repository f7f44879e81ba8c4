// Compiles a glob, with its `{ds}` and `{name}` placeholders, to a regular expression.

import picomatch from "picomatch";
import { CAPTURE_PLACEHOLDER, fillDate } from "./glob.ts";

const WILDCARD = /[*?[{]/;
const DATE_MARKER = "FDEDATEMARK";
const CAPTURE_MARKER = "FDECAPTUREMARK";

/** Splits `glob` into the directories before its first wildcard, and the rest. */
export function splitGlob(glob: string) {
  const wildcardIndex = glob.search(WILDCARD);
  const base = glob.slice(0, glob.lastIndexOf("/", wildcardIndex < 0 ? glob.length : wildcardIndex) + 1);
  return { base, rest: glob.slice(base.length), hasWildcard: wildcardIndex >= 0 };
}

export interface GlobRegex {
  /** Each wildcard and capture matches as little as it can. Its quantifiers are `*?`. */
  readonly regex: RegExp;
  /** The date field of each group `f0`, `f1` and so on. */
  readonly dateFields: readonly string[];
  /** The name of each group `c0`, `c1` and so on. */
  readonly captureNames: readonly string[];
  readonly segmentCount: number;
}

const makeCaseInsensitive = (extension: string): string =>
  extension.replace(/[a-z]/gi, (letter) => `[${letter.toLowerCase()}${letter.toUpperCase()}]`);

/** `pattern` is the `rest` of a glob. */
export function compileGlob(pattern: string): GlobRegex {
  const [dateFields, captureNames]: [string[], string[]] = [[], []];
  const markedPattern = fillDate(
    pattern.replace(/(\.[a-z]+)+$/i, makeCaseInsensitive),
    (field) => `${DATE_MARKER}${dateFields.push(field) - 1}X`,
  ).replace(CAPTURE_PLACEHOLDER, (_, name) => `${CAPTURE_MARKER}${captureNames.push(name) - 1}X`);
  const escapedPattern = markedPattern.replace(/[()!+@|]/g, (symbol, offset, text) =>
    symbol === "!" && text[offset - 1] === "[" ? "^" : `\\${symbol}`,
  );
  const { source } = picomatch.makeRe(escapedPattern, { literalBrackets: false, noextglob: true });
  // As with a wildcard, a hidden file or directory does not match.
  const captureSource = String.raw`(?:(?<=[^/])|(?!\.))[^/][^/]*?`;
  const regex = new RegExp(
    source
      .replace(
        new RegExp(`${DATE_MARKER}(\\d+)X`, "g"),
        (_, index) => `(?<f${index}>\\d{${dateFields[index]?.length}})`,
      )
      .replace(new RegExp(`${CAPTURE_MARKER}(\\d+)X`, "g"), (_, index) => `(?<c${index}>${captureSource})`),
  );
  return { regex, dateFields, captureNames, segmentCount: escapedPattern.split("/").length };
}
