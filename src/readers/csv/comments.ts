// Comment lines, and the `#Fields:` directive with which a W3C extended log (CloudFront, IIS) names its columns.

import { rejectFile } from "../limits.ts";

/** Splits `text` into its leading comment lines and the rest. */
export function splitLeadingComments(text: string, marker: string | undefined): { comments: string[]; rest: string } {
  const comments: string[] = [];
  let offset = 0;
  const linePattern = /([^\r\n]*)(?:\r\n?|\n|$)/y;
  while (marker && text.startsWith(marker, offset)) {
    comments.push(linePattern.exec(text)?.[1] ?? "");
    offset = linePattern.lastIndex;
  }
  return { comments, rest: text.slice(offset) };
}

/** Returns the names in `comment` if it is a `#Fields:` directive. They are separated by spaces, or else by commas. */
export function parseFieldsDirective(comment: string): string[] | undefined {
  const [, names] = /^#Fields:\s*(\S.*)/.exec(comment) ?? [];
  return names?.trim().split(/[\s,]+/);
}

/** Returns a function that takes each comment of a file in turn, and returns the names of its first directive. */
export function createDirectiveReader(): (comment: string, lineNumber: number) => string[] | undefined {
  let firstNames: string[] | undefined;
  return (comment, lineNumber) => {
    const names = parseFieldsDirective(comment);
    if (!names) return undefined;
    if (!firstNames) {
      firstNames = names;
      return names;
    }
    if (names.join() === firstNames.join()) return undefined;
    return rejectFile(`line ${lineNumber} has another #Fields directive than the first. Split the file at that line.`);
  };
}
