// Removes erased records from one file, and verifies that the remaining rows are unchanged.

import { rmSync, writeFileSync } from "node:fs";
import type { ErasedValue, PeriodTombstone } from "../../lake/ledger.ts";
import { readMagic } from "../../readers/decompress.ts";
import { removeQuotedData } from "../../readers/error-text.ts";
import type { FileSpec, LocalFile } from "../../readers/file-spec.ts";
import type { InspectedFile, Layout } from "../../readers/layout.ts";
import { detectContainer } from "../../readers/signatures.ts";
import { RECORD_NUMBER, ROW_ERROR } from "../../sql/internal-names.ts";
import { formatIntegerList, quoteIdentifiers } from "../../sql/quote.ts";
import { assertDefined, hasErrorKind } from "../../util/errors.ts";
import { computeFileHash } from "../../util/hash.ts";
import { rewriteArchive } from "./archive.ts";
import type { RedactionContext } from "./find.ts";
import { addGapRemovals, findRecordRemovals, mayContainErased } from "./find.ts";
import { isErasedColumn } from "./matcher.ts";
import { type RecordRemovals, rewriteFile } from "./rewrite.ts";
import { findRowTombstones, type RowVersioning } from "./row-tombstones.ts";
import type { RedactionTarget } from "./targets.ts";
import { createAssignmentMarker, findNewestRows, mergeTombstones, type PeriodAssignment } from "./tombstones.ts";
import type { UnreadPartsSpec } from "./unread/spec.ts";

/** The values to remove from a file, and every specification with which the file is read. */
export interface RedactionSpec {
  readonly targets: readonly RedactionTarget[];
  /** One for each table whose periods come from a column. */
  readonly periodAssignments: readonly (PeriodAssignment & { readonly spec: FileSpec })[];
  /** One for each table whose rows have versions across periods. */
  readonly rowVersionings?: readonly RowVersioning[] | undefined;
  /** Set if the result is stored as a raw copy, which must not have the values in parts that no table reads either. */
  readonly unreadParts?: UnreadPartsSpec | undefined;
}

/** If `records` is 0, the file is the original. Otherwise it is a redacted copy, which the caller must delete. */
export type RedactionResult = (LocalFile & { readonly records: number }) | RedactionFailure;

interface RedactionFailure {
  readonly problem: string;
  /** Set if the file is readable, but removing the records would change how its other rows are read. */
  readonly changesOtherRows?: true;
}

const OTHER_ROWS_CHANGED_MESSAGE =
  "without the erased records, its other rows would read differently. Set `format` on its dates, `decimal` on its source, or `optional` on a column that only they had.";

/** Calls `work` with the file's layout. After a data error, retries once with a layout from a full scan. */
export async function withLayout<T>(
  context: RedactionContext,
  file: LocalFile,
  spec: FileSpec,
  work: (layout: Layout) => Promise<T>,
  fullScan = false,
): Promise<T | RedactionFailure> {
  const inspection = assertDefined((await context.reader.inspect([file], spec, fullScan))[0], "file inspection");
  if ("problem" in inspection) return inspection;
  return work(inspection.layout).catch((error) => {
    if (!hasErrorKind(error, "data")) throw error;
    if (fullScan) return { problem: error.message.replaceAll(file.local, file.name) };
    return withLayout(context, file, spec, work, true);
  });
}

/** Computes a checksum of the file's rows, excluding those in `excludedOrdinals`. */
export async function computeRowChecksum(
  context: RedactionContext,
  file: InspectedFile,
  spec: FileSpec,
  excludedOrdinals: readonly number[],
) {
  const rowsSql = await context.reader.select([file], spec, true);
  const [result] = await context.engine.queryRows<{ sum: string }>(
    `SELECT count(*) || ' ' || coalesce(sum(hash(${quoteIdentifiers(spec.columns.map(({ name }) => name))}, ${ROW_ERROR} IS NULL)), 0) AS sum
    FROM (${rowsSql}) WHERE ${RECORD_NUMBER} NOT IN (SELECT unnest(${formatIntegerList(excludedOrdinals)}))`,
  );
  return assertDefined(result, "checksum row").sum;
}

async function redactAndVerify(
  context: RedactionContext,
  file: LocalFile,
  baseSpec: FileSpec,
  erased: readonly ErasedValue[],
) {
  const spec: FileSpec = baseSpec.stream ? { ...baseSpec, image: "after" } : baseSpec;
  return withLayout(context, file, spec, async (layout): Promise<RedactionResult> => {
    const { ordinals, ...removals } = await findRecordRemovals(context, { ...file, layout }, spec, erased);
    const records = removals.dropped.size + removals.trimmed.size;
    if (records === 0) return { ...file, records };
    const expected = await computeRowChecksum(context, { ...file, layout }, spec, ordinals);
    const writeVerifiedCopy = async (copyRemovals: RecordRemovals) => {
      const local = context.tempFiles.allocatePath();
      await rewriteFile(context.engine, file.local, layout, spec, copyRemovals, local);
      const copy = {
        name: file.name,
        archiveName: file.archiveName,
        local,
        hash: await computeFileHash(local),
        records,
      };
      const actual = await withLayout(context, copy, spec, (layout) =>
        computeRowChecksum(context, { ...copy, layout }, spec, []),
      );
      if (actual === expected) return copy;
      rmSync(local);
      return undefined;
    };
    const copy = await writeVerifiedCopy(removals);
    if (copy) return copy;
    // A final record with one value may now follow an empty row, and be read as a footer.
    const gapRemovals = await addGapRemovals({ ...file, layout }, spec, removals);
    const compactedCopy = gapRemovals && (await writeVerifiedCopy(gapRemovals));
    return compactedCopy ?? { problem: OTHER_ROWS_CHANGED_MESSAGE, changesOtherRows: true };
  });
}

/** Returns `spec` with only the columns required that the erased ones may depend on. */
export function requireErasedColumns({ spec, erased }: RedactionTarget): FileSpec {
  if (spec.columns.some((column) => column.sql && isErasedColumn(erased, column.name))) return spec;
  const columns = spec.columns.map((column) => ({ ...column, optional: !isErasedColumn(erased, column.name) }));
  return { ...spec, columns };
}

/** Returns the target's error if its erased columns cannot be read from `file`, where they may have another name. */
async function findLostFieldError(context: RedactionContext, file: LocalFile, target: RedactionTarget) {
  if (target.error || !target.missingFieldError) return target.error;
  const [inspection] = await context.reader.inspect([file], requireErasedColumns(target), true);
  return inspection && "problem" in inspection ? target.missingFieldError : undefined;
}

async function redactWithFallback(
  context: RedactionContext,
  file: LocalFile,
  target: RedactionTarget,
): Promise<RedactionResult> {
  const { spec, erased } = target;
  const lostFieldError = await findLostFieldError(context, file, target);
  if (lostFieldError) return { problem: lostFieldError };
  const strict = await redactAndVerify(context, file, spec, erased);
  if (!("problem" in strict) || strict.changesOtherRows) return strict;
  // A file that is rejected because it lacks another field may still contain erased records.
  const lenientSpec = requireErasedColumns(target);
  const lenient = lenientSpec === spec ? strict : await redactAndVerify(context, file, lenientSpec, erased);
  if (!("problem" in lenient)) return lenient;
  const problem = removeQuotedData(strict.problem);
  return (await mayContainErased(context, file, spec, erased)) ? { problem } : { ...file, records: 0 };
}

/** Redacts each of `members` as a file of its own, and copies their archive with the results. */
async function redactMembers(
  context: RedactionContext,
  archive: LocalFile,
  members: readonly LocalFile[],
  target: RedactionTarget,
): Promise<RedactionResult> {
  const replacements = new Map<string, string>();
  try {
    let records = 0;
    for (const member of members) {
      const result = await redactWithFallback(context, member, target);
      if ("problem" in result) return { ...result, problem: `${member.name}: ${result.problem}` };
      if (result.records > 0) replacements.set(member.name, result.local);
      records += result.records;
    }
    if (records === 0) return { ...archive, records };
    const local = context.tempFiles.allocatePath();
    await rewriteArchive(archive.local, replacements, local);
    const copy = { name: archive.name, local, hash: await computeFileHash(local), records };
    // The copy replaces the original, so verify that it passes the checksums and limits.
    await context.reader.extractMembers(copy, target.spec.options);
    return copy;
  } finally {
    for (const path of replacements.values()) rmSync(path);
  }
}

async function redactTarget(
  context: RedactionContext,
  file: LocalFile,
  target: RedactionTarget,
): Promise<RedactionResult> {
  const isZip = detectContainer(await readMagic(file.local, "none")) === "zip";
  try {
    const members = isZip && (await context.reader.extractMembers(file, target.spec.options));
    if (members) return await redactMembers(context, file, members, target);
  } catch (error) {
    if (hasErrorKind(error, "data")) return { problem: error.message };
    throw error;
  }
  return redactWithFallback(context, file, target);
}

async function computeTombstones(
  context: RedactionContext,
  original: LocalFile,
  redacted: LocalFile,
  { periodAssignments, rowVersionings = [], targets }: RedactionSpec,
) {
  const erased = targets.flatMap((target) => target.erased);
  const tombstones: PeriodTombstone[] = [];
  for (const assignment of periodAssignments) {
    const readNewestRows = (file: LocalFile) =>
      withLayout(context, file, assignment.spec, (layout) =>
        findNewestRows(context, { ...file, layout }, assignment, erased),
      );
    const [before, after] = [await readNewestRows(original), await readNewestRows(redacted)];
    // A file that a table cannot read covers none of its periods.
    if ("problem" in before || "problem" in after) continue;
    tombstones.push(createAssignmentMarker(assignment));
    const remainingRows = new Set(after.map((row) => JSON.stringify(row)));
    const remainingPeriods = new Set(after.map(({ period }) => period));
    for (const row of before)
      if (!remainingRows.has(JSON.stringify(row)))
        tombstones.push(remainingPeriods.has(row.period) ? row : { ...row, emptied: true });
  }
  const rowTombstones: PeriodTombstone[][] = [];
  for (const versioning of rowVersionings) {
    const result = await withLayout(context, original, versioning.spec, (originalLayout) =>
      withLayout(context, redacted, versioning.spec, (layout) =>
        findRowTombstones(
          context,
          { ...original, layout: originalLayout },
          { ...redacted, layout },
          versioning,
          erased,
        ),
      ),
    );
    if (!("problem" in result)) rowTombstones.push(result);
  }
  return mergeTombstones(tombstones, ...rowTombstones);
}

export async function redactFile(
  context: RedactionContext,
  file: LocalFile,
  redaction: RedactionSpec,
): Promise<RedactionResult> {
  let current = { ...file, records: 0 };
  for (const target of redaction.targets) {
    const next = await redactTarget(context, current, target);
    if (current.records > 0 && ("problem" in next || next.records > 0)) rmSync(current.local);
    if ("problem" in next) return next;
    current = { ...next, records: current.records + next.records };
  }
  return current.records > 0
    ? { ...current, tombstones: await computeTombstones(context, file, current, redaction) }
    : current;
}

export async function createEmptyFile(
  { tempFiles }: Pick<RedactionContext, "tempFiles">,
  name: string,
): Promise<LocalFile> {
  const local = tempFiles.allocatePath();
  writeFileSync(local, "");
  return { name, local, hash: await computeFileHash(local) };
}

/**
 * Creates an empty file to replace one that is dropped. Returns undefined if it is unreadable, and so superseded
 * nothing.
 */
export async function createEmptyReplacement(
  context: RedactionContext,
  file: LocalFile,
  redaction: RedactionSpec,
): Promise<LocalFile | undefined> {
  for (const { spec } of [...redaction.targets, ...redaction.periodAssignments]) {
    const checksum = await withLayout(context, file, spec, (layout) =>
      computeRowChecksum(context, { ...file, layout }, spec, []),
    );
    if (typeof checksum !== "string") continue;
    const empty = await createEmptyFile(context, file.name);
    return { ...empty, tombstones: await computeTombstones(context, file, empty, redaction) };
  }
  return undefined;
}
