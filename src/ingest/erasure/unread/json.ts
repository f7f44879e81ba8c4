// Finds erased values in the JSON outside `records`, and in the changes of tables that no source reads.

import type { Engine } from "../../../engine/engine.ts";
import { readAvroValues } from "../../../readers/avro/avro.ts";
import { toFields } from "../../../readers/cdc/change.ts";
import { decodeText } from "../../../readers/decompress.ts";
import { getRecordsPath, readJsonValues } from "../../../readers/json/json-values.ts";
import { rejectFile } from "../../../readers/limits.ts";
import { readRecords } from "../../../readers/records.ts";
import { writeChunksToFile } from "../../../util/file-write.ts";
import { createLosslessCodec, parseDocuments, rewriteFile, stringifyAsciiJson } from "../rewrite.ts";
import type { UnreadMatcher } from "./matcher.ts";
import type { FileReading, PartRemoval } from "./types.ts";

type JsonReadings = readonly [FileReading<"json">, ...FileReading<"json">[]];
type KeyPath = readonly string[];

/** A longer file is not parsed in memory, and can only be searched as text. */
const MAX_DOCUMENT_LENGTH = 256 * 2 ** 20;

/**
 * Returns `value` without the matching array items, and without the scalars of each object in which one matches.
 * Nothing at `readPaths` changes. Calls `onRemoval` for each item or object.
 */
function pruneJson(
  value: unknown,
  fieldName: string,
  readPaths: readonly KeyPath[],
  matcher: UnreadMatcher,
  onRemoval: () => void,
): unknown {
  if (typeof value !== "object" || value === null || readPaths.some((keys) => keys.length === 0)) return value;
  const listChildPaths = (key: string) => readPaths.flatMap(([first, ...rest]) => (first === key ? [rest] : []));
  if (Array.isArray(value))
    return value.flatMap((item, index) => {
      const childPaths = listChildPaths(String(index));
      if (childPaths.length > 0) return [pruneJson(item, fieldName, childPaths, matcher, onRemoval)];
      if (!matcher.matchesJson(item, fieldName)) return [item];
      onRemoval();
      // A path may address a later item by its index.
      return readPaths.length > 0 ? [null] : [];
    });
  const isScalar = (item: unknown): boolean => typeof item !== "object";
  const isUnread = (key: string): boolean => listChildPaths(key).length === 0;
  const entries = Object.entries(toFields(value) ?? {});
  const matchingEntries = entries.filter(
    ([key, item]) => isUnread(key) && matcher.matchesJson({ [key]: isScalar(item) ? item : null }, fieldName),
  );
  if (matchingEntries.length > 0) onRemoval();
  const hasMatchingScalar = matchingEntries.some(([, item]) => isScalar(item));
  // An object that has no records and a matching scalar is itself a record of that value.
  if (hasMatchingScalar && readPaths.length === 0) return {};
  const removedKeys = new Set(matchingEntries.map(([key]) => key));
  return Object.fromEntries(
    entries
      .filter(([key, item]) => !removedKeys.has(key) && !(hasMatchingScalar && isScalar(item)))
      .map(([key, item]) => [key, pruneJson(item, key, listChildPaths(key), matcher, onRemoval)]),
  );
}

export async function findJsonOutsideRecords(
  path: string,
  readings: JsonReadings,
  matcher: UnreadMatcher,
): Promise<PartRemoval | undefined> {
  const readPaths = readings.map(({ layout, spec }) => getRecordsPath(layout, spec.options) ?? []);
  const [{ layout, spec }] = readings;
  if (layout.framing === "avro" || readPaths.some((keys) => keys.length === 0)) return undefined;
  let [text, partCount] = ["", 0];
  for await (const chunk of decodeText(path, layout.compression, spec.options.encoding)) {
    text += chunk;
    if (text.length > MAX_DOCUMENT_LENGTH)
      rejectFile(
        `it has more than ${MAX_DOCUMENT_LENGTH} characters, so the JSON outside \`records\` cannot be redacted.`,
      );
  }
  const documents = [...parseDocuments(text)].map((document) =>
    pruneJson(document, "", readPaths, matcher, () => partCount++),
  );
  async function* generateChunks() {
    const { bom, toBytes } = await createLosslessCodec(path, layout.compression, spec);
    yield bom;
    for (const document of documents) yield toBytes(`${stringifyAsciiJson(document)}\n`);
  }
  return { partCount, write: (outputPath) => writeChunksToFile(outputPath, generateChunks()) };
}

export async function findUnreadChanges(
  engine: Engine,
  path: string,
  readings: JsonReadings,
  matcher: UnreadMatcher,
): Promise<PartRemoval | undefined> {
  const [{ layout, spec }] = readings;
  if (!readings.every((reading) => reading.spec.stream && reading.spec.options.records === spec.options.records))
    return undefined;
  const dropped = new Map<number, number>();
  const readLineNumbers = new Set<number>();
  for (const reading of readings)
    for await (const { lineNumber } of readRecords(path, reading.layout, reading.spec)) readLineNumbers.add(lineNumber);
  const records = layout.framing === "avro" ? readAvroValues(path) : readJsonValues(path, layout, spec.options);
  for await (const { lineNumber, value } of records)
    if (!readLineNumbers.has(lineNumber) && matcher.matchesJson(value)) dropped.set(lineNumber, lineNumber + 1);
  return {
    partCount: dropped.size,
    write: (outputPath) => rewriteFile(engine, path, layout, spec, { dropped, trimmed: new Set() }, outputPath),
  };
}
