// A raw copy has parts that no table reads: other sheets, tables and members, JSON outside `records`, titles, comments
// and footers. Removes the erased values from those too, and verifies that every table still reads the same rows.

import { rmSync, statSync } from "node:fs";
import { removeQuotedData } from "../../../readers/error-text.ts";
import type { FileSpec, LocalFile } from "../../../readers/file-spec.ts";
import type { Layout } from "../../../readers/layout.ts";
import { checkCompressionRatio } from "../../../readers/limits.ts";
import { withZipEntries, type ZipEntry } from "../../../readers/zip/archive.ts";
import { getOrCreate, sumBy } from "../../../util/collections.ts";
import { FdeError, hasErrorKind } from "../../../util/errors.ts";
import { writeChunksToFile } from "../../../util/file-write.ts";
import { computeFileHash, hashJson } from "../../../util/hash.ts";
import { rewriteArchive } from "../archive.ts";
import { type RedactionContext, readTextChunks } from "../find.ts";
import {
  computeRowChecksum,
  type RedactionResult,
  type RedactionSpec,
  redactFile,
  requireErasedColumns,
  withLayout,
} from "../redact.ts";
import { findJsonOutsideRecords, findUnreadChanges } from "./json.ts";
import { findUnreadLines } from "./lines.ts";
import { createUnreadMatcher, type UnreadMatcher } from "./matcher.ts";
import { findUnreadSheetParts } from "./sheets.ts";
import type { UnreadPartsSpec } from "./spec.ts";
import type { FileReading, PartRemoval } from "./types.ts";

interface UnreadContext extends RedactionContext {
  readonly erased: UnreadPartsSpec["erased"];
  readonly matcher: UnreadMatcher;
}

type RedactedFile = LocalFile & { readonly records: number };
type PartFinder = (file: LocalFile, readings: readonly FileReading[]) => Promise<PartRemoval | undefined> | undefined;

async function listReadings({ reader }: RedactionContext, file: LocalFile, specs: readonly FileSpec[]) {
  const readings: FileReading[] = [];
  for (const spec of specs) {
    const [inspection] = await reader.inspect([file], spec, false);
    if (inspection && !("problem" in inspection)) readings.push({ spec, layout: inspection.layout });
  }
  return readings;
}

/** Returns a finder that calls `find` with the readings of `formats`, if there are any. */
const createFinder =
  <Format extends Layout["format"]>(
    formats: readonly Format[],
    find: (
      file: LocalFile,
      readings: [FileReading<Format>, ...FileReading<Format>[]],
    ) => Promise<PartRemoval | undefined>,
  ): PartFinder =>
  (file, readings) => {
    const [first, ...others] = readings.filter((reading): reading is FileReading & FileReading<Format> =>
      formats.some((format) => format === reading.layout.format),
    );
    return first && find(file, [first, ...others]);
  };

const listFinders = (context: UnreadContext): PartFinder[] => [
  createFinder(["csv", "json"], ({ local }, readings) => findUnreadLines(local, readings, context.matcher)),
  createFinder(["json"], ({ local }, readings) => findJsonOutsideRecords(local, readings, context.matcher)),
  createFinder(["json"], ({ local }, readings) => findUnreadChanges(context.engine, local, readings, context.matcher)),
  createFinder(["xlsx"], ({ local }, readings) => findUnreadSheetParts(local, readings, context.matcher)),
  createFinder(["zip"], (file, readings) => findUnreadMembers(context, file, readings)),
];

/** Returns true unless all the text of `path` can be searched, and has no erased value. */
async function mayContainValue(context: UnreadContext, path: string, countsShortValues: boolean): Promise<boolean> {
  const { matcher } = context;
  let [remainder, hasFieldName, hasValue] = ["", false, false];
  const matchesLine = (line: string): boolean => {
    hasFieldName ||= countsShortValues && matcher.containsFieldName(line);
    hasValue ||= countsShortValues && matcher.containsValue(line);
    return (hasFieldName && hasValue) || matcher.matchesText(line);
  };
  try {
    for await (const text of readTextChunks(context, path, "utf-8")) {
      const lines = (remainder + text).split(/[\r\n]/);
      remainder = lines.pop() ?? "";
      // NUL or U+FFFD indicates another encoding, or binary data.
      if (/[\0\uFFFD]/.test(text) || lines.some(matchesLine)) return true;
    }
  } catch (error) {
    if (hasErrorKind(error, "data")) return true;
    throw error;
  }
  return matchesLine(remainder);
}

/** Removes the matching records of a member that no table reads. Returns undefined if all of it must be removed. */
async function redactUnreadMember(context: UnreadContext, member: LocalFile, timezone: string) {
  const erasedByField = new Map<string, UnreadPartsSpec["erased"][number][]>();
  for (const value of context.erased)
    for (const field of value.fields) getOrCreate(erasedByField, field, () => []).push({ ...value, column: field });
  if (context.matcher.matchesText(member.name.replace(/\.\w+$/, ""))) return undefined;
  if (!(await mayContainValue(context, member.local, true))) return { ...member, records: 0 };
  const specs = [...erasedByField.keys()].map(
    (name): FileSpec => ({
      columns: [{ name, type: "VARCHAR", fields: [name], optional: false, formats: [] }],
      options: {},
      timezone,
    }),
  );
  const targets = (await listReadings(context, member, specs)).map(({ spec }) => ({
    spec,
    erased: spec.columns.flatMap(({ name }) => erasedByField.get(name) ?? []),
  }));
  if (targets.length === 0) return undefined;
  const unreadParts = { erased: context.erased, readSpecs: targets.map(({ spec }) => spec) };
  const result = await redactRawCopy(context, member, { targets, periodAssignments: [], unreadParts });
  if ("problem" in result) return undefined;
  if (!(await mayContainValue(context, result.local, false))) return result;
  if (result.records > 0) rmSync(result.local);
  return undefined;
}

async function findUnreadMembers(
  context: UnreadContext,
  archive: LocalFile,
  readings: readonly [FileReading<"zip">, ...FileReading<"zip">[]],
): Promise<PartRemoval> {
  const readMembers = new Map<string, { member: LocalFile; specs: FileSpec[] }>();
  for (const { spec } of readings)
    for (const member of (await context.reader.extractMembers(archive, spec.options)) ?? [])
      getOrCreate(readMembers, member.name, () => ({ member, specs: [] })).specs.push(spec);
  const redactEntry = async (entry: ZipEntry): Promise<RedactedFile | undefined> => {
    const { name, readBytes } = entry;
    const read = readMembers.get(name);
    if (read) return removeUnreadParts(context, { ...read.member, records: 0 }, read.specs);
    const member = { name, local: context.tempFiles.allocatePath(), hash: hashJson([archive.hash, name]) };
    try {
      await writeChunksToFile(member.local, readBytes());
      return await redactUnreadMember(context, member, readings[0].spec.timezone);
    } catch (error) {
      // The member is encrypted or corrupt.
      if (hasErrorKind(error, "data")) return undefined;
      throw error;
    } finally {
      rmSync(member.local, { force: true });
    }
  };
  const replacements = new Map<string, string | null>();
  let partCount = 0;
  await withZipEntries(archive.local, async (entries) => {
    checkCompressionRatio(
      statSync(archive.local).size,
      sumBy(entries, ({ size }) => size),
    );
    for (const entry of entries) {
      const result = await redactEntry(entry);
      if (result?.records !== 0) replacements.set(entry.name, result?.local ?? null);
      partCount += result?.records ?? 1;
    }
  });
  const write = (outputPath: string) =>
    rewriteArchive(archive.local, replacements, outputPath).finally(() => {
      for (const path of replacements.values()) if (path) rmSync(path);
    });
  return { partCount, write };
}

async function computeChecksums(context: RedactionContext, file: LocalFile, readings: readonly FileReading[]) {
  const checksums: string[] = [];
  for (const { spec } of readings) {
    const checksum = await withLayout(context, file, spec, (layout) =>
      computeRowChecksum(context, { ...file, layout }, spec, []),
    );
    checksums.push(typeof checksum === "string" ? checksum : "unreadable");
  }
  return checksums.join();
}

/** Deletes `file` if it is a copy and the result replaces it. Throws a `data` error if a table's rows would change. */
async function removeUnreadParts(context: UnreadContext, file: RedactedFile, specs: readonly FileSpec[]) {
  let current = file;
  let readings = await listReadings(context, current, specs);
  for (const findParts of listFinders(context)) {
    const removal = await findParts(current, readings);
    if (!removal?.partCount) continue;
    const local = context.tempFiles.allocatePath();
    await removal.write(local);
    const copy = {
      ...current,
      local,
      hash: await computeFileHash(local),
      records: current.records + removal.partCount,
    };
    if ((await computeChecksums(context, copy, readings)) !== (await computeChecksums(context, current, readings))) {
      rmSync(local);
      throw new FdeError(
        "data",
        "a part that no table reads has an erased value, and its rows would read differently without that part.",
      );
    }
    if (current !== file) rmSync(current.local);
    current = copy;
    readings = await listReadings(context, current, specs);
  }
  if (current !== file && file.records > 0) rmSync(file.local);
  return current;
}

/** Redacts the records of `file` and then, if `redaction.unreadParts` is set, its other parts. */
export async function redactRawCopy(
  context: RedactionContext,
  file: LocalFile,
  redaction: RedactionSpec,
): Promise<RedactionResult> {
  const result = await redactFile(context, file, redaction);
  if ("problem" in result || !redaction.unreadParts) return result;
  const { erased, readSpecs } = redaction.unreadParts;
  const isReadable = (await listReadings(context, result, readSpecs)).length > 0;
  const specs = isReadable ? readSpecs : redaction.targets.map(requireErasedColumns);
  const unreadContext = { ...context, erased, matcher: createUnreadMatcher(erased) };
  try {
    return await removeUnreadParts(unreadContext, result, specs);
  } catch (error) {
    if (!hasErrorKind(error, "data")) throw error;
    // The file cannot be parsed to its end or rewritten, which matters only if its text has the value.
    if (!(await mayContainValue(unreadContext, result.local, true))) return result;
    if (result.records > 0) rmSync(result.local, { force: true });
    return { problem: removeQuotedData(error.message) };
  }
}
