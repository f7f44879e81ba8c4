// Finds erased values in the title, comment and footer lines of a text file.

import { countLineEnds } from "../../../readers/decompress.ts";
import { readRecords } from "../../../readers/records.ts";
import { writeChunksToFile } from "../../../util/file-write.ts";
import { createLosslessCodec, readLineBatches } from "../rewrite.ts";
import type { UnreadMatcher } from "./matcher.ts";
import type { FileReading, PartRemoval } from "./types.ts";

type TextReading = FileReading<"csv" | "json">;

/** Replaces the words of `line`. Its delimiters, quotes and comment marker remain, so it is parsed as before. */
const maskLine = (line: string, marker = ""): string => {
  const prefix = line.startsWith(marker) ? marker : "";
  return prefix + line.slice(prefix.length).replace(/[\w\u0080-\uffff]+/g, "erased");
};

/** Removes from `lineNumbers` those of the header and the records that `reading` reads. */
async function excludeReadLines(path: string, { layout, spec }: TextReading, lineNumbers: Set<number>): Promise<void> {
  if (layout.format === "csv") lineNumbers.delete(layout.header);
  else if (layout.framing !== "lines") return;
  for await (const { lineNumber, raw } of readRecords(path, layout, spec)) {
    for (let offset = countLineEnds(String(raw).trim()); offset >= 0; offset--) lineNumbers.delete(lineNumber + offset);
  }
}

/** Masking such a line loses no record, so a short value counts too. */
export async function findUnreadLines(
  path: string,
  readings: readonly [TextReading, ...TextReading[]],
  matcher: UnreadMatcher,
): Promise<PartRemoval | undefined> {
  const [{ layout, spec }] = readings;
  const { comment } = spec.options;
  if (layout.format === "json" && !comment) return undefined;
  const codec = await createLosslessCodec(path, layout.compression, spec);
  const lineNumbers = new Set<number>();
  let [lineNumber, mayBeFooter] = [0, false];
  for await (const lines of readLineBatches(codec)) {
    for (const line of lines) {
      lineNumber++;
      const isTitle = layout.format === "csv" && lineNumber < layout.header;
      mayBeFooter ||= layout.format === "csv" && !isTitle && /^[\s,;|"]*$/.test(line);
      const mayBeUnread = isTitle || mayBeFooter || (comment && line.startsWith(comment));
      if (mayBeUnread && matcher.containsValue(codec.decode(line))) lineNumbers.add(lineNumber);
    }
  }
  for (const reading of readings) if (lineNumbers.size > 0) await excludeReadLines(path, reading, lineNumbers);
  async function* generateChunks() {
    let lineCount = 0;
    yield codec.bom;
    for await (const lines of readLineBatches(codec))
      yield codec.toBytes(
        lines.map((line) => (lineNumbers.has(++lineCount) ? maskLine(line, comment) : line)).join(""),
      );
  }
  return { partCount: lineNumbers.size, write: (outputPath) => writeChunksToFile(outputPath, generateChunks()) };
}
