// Splits JSON objects that follow each other with no separator, as Amazon Data Firehose writes them.

import { FdeError } from "../../util/errors.ts";
import { MAX_RECORD_SIZE, rejectLongRecord } from "../limits.ts";

/** Thrown when a file that was taken for JSON Lines has several objects on a line. It is then inspected again. */
export class ConcatenatedJsonError extends FdeError {
  constructor(lineNumber: number) {
    super("data", `line ${lineNumber} has several JSON objects.`);
  }
}

/**
 * Returns a function that takes each chunk of text in turn, then undefined, and returns the records that it completes.
 * Records are not validated. An unclosed one ends before the next line that starts with "{", so that it is the only
 * bad row.
 */
function createSplitter(comment?: string): (chunk: string | undefined) => string[] {
  let [pending, depth, recordCount] = ["", 0, 0];
  let [isInString, isEscaped, isInComment, isLineStart] = [false, false, false, true];
  return (chunk) => {
    const [text, records] = [chunk ?? "", [] as string[]];
    let start = 0;
    const endRecord = (end: number): void => {
      const record = (pending + text.slice(start, end)).trim();
      if (record.length > MAX_RECORD_SIZE) rejectLongRecord(`record ${recordCount + 1}`);
      if (record && !isInComment) {
        recordCount++;
        records.push(record);
      }
      [pending, start, depth] = ["", end, 0];
    };
    for (let index = 0; index < text.length; index++) {
      const character = text[index];
      const isLineEnd = character === "\n" || character === "\r";
      if (isLineEnd) {
        isInString = isEscaped = false;
        if (depth === 0) endRecord(index);
        isInComment = false;
      } else if (isInComment || (isLineStart && depth === 0 && character === comment)) {
        isInComment = true;
      } else if (isInString) {
        isInString = isEscaped || character !== '"';
        isEscaped = !isEscaped && character === "\\";
      } else if (character === '"') {
        isInString = true;
      } else if (character === "{" || character === "[") {
        if (depth === 0 || (isLineStart && character === "{")) endRecord(index);
        depth++;
      } else if ((character === "}" || character === "]") && --depth <= 0) {
        endRecord(index + 1);
      }
      isLineStart = isLineEnd;
    }
    if (chunk === undefined) endRecord(0);
    pending += text.slice(start);
    if (pending.length > MAX_RECORD_SIZE) rejectLongRecord(`record ${recordCount + 1}`);
    return records;
  };
}

/** Yields the text of each record. Lines that start with `comment` are skipped. */
export async function* splitConcatenatedJson(texts: AsyncIterable<string>, comment?: string): AsyncGenerator<string> {
  const split = createSplitter(comment);
  for await (const text of texts) yield* split(text);
  yield* split(undefined);
}

/** Returns the first record of `line` if another object follows it directly. */
export function findLeadingObject(line: string): string | undefined {
  if (!/\}\s*\{/.test(line)) return undefined;
  const text = line.trimStart();
  const [first] = createSplitter()(text.slice(0, MAX_RECORD_SIZE));
  return first?.[0] === "{" && text.slice(first.length).trimStart()[0] === "{" ? first : undefined;
}
