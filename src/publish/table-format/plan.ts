// Compares a published table with a commit. Only the months whose chunks differ are read, unless the schema has
// changed.

import { type Field, parseFields } from "../../engine/type-tree.ts";
import type { Ref } from "../../lake/documents.ts";
import type { Manifest } from "../../lake/manifest.ts";
import { decodeColumn } from "../../lake/manifest-codec.ts";
import type { Snapshot } from "../../lake/snapshot.ts";
import type { StoredChunk } from "../../lake/stored-chunk.ts";
import { parseLatestName } from "../../query/views.ts";
import type { Grain } from "../../time/period.ts";
import { formatMonth } from "../../time/period.ts";
import { deduplicate, getOrCreate } from "../../util/collections.ts";
import { mapConcurrently } from "../../util/concurrency.ts";
import { assertDefined } from "../../util/errors.ts";
import { hashJson } from "../../util/hash.ts";
import { findLatestView } from "../latest.ts";
import { assignFieldIds } from "./field-ids.ts";
import { findFieldByName, isReadable, mergeSchemas, toStorageFields } from "./merge-schemas.ts";
import { getDataDirectory, readListing, type TableLocation } from "./table-format.ts";
import { type DataFile, type Month, type PublishedState, STATE_REVISION, type Version } from "./table-state.ts";
import { encodeField } from "./table-state-codec.ts";

/** A partition that the table must have a data file for. */
export interface ExpectedFile extends Pick<DataFile, "label" | "object" | "rows" | "bytes" | "conversionHash"> {
  /** The fields of its object or, if it has a `conversionHash`, of the converted copy. */
  readonly fields: readonly Field[];
}

export interface MonthPlan {
  readonly name: string;
  readonly chunk: Ref<StoredChunk> | undefined;
  readonly layout: readonly Field[];
  readonly before: Month | undefined;
  /** Absent if the month's files are unchanged. */
  readonly change?:
    | { readonly kept: DataFile[]; readonly added: ExpectedFile[]; readonly removed: DataFile[] }
    | undefined;
}

export interface Plan extends Pick<PublishedState, "grain" | "fields" | "assignedIds"> {
  /** Includes the months that are to be removed. */
  readonly months: readonly MonthPlan[];
  readonly isNeeded: boolean;
}

/** Returns the manifest of the table whose `_latest` is `name`, with only the chunk of its newest partition. */
async function findLatestManifest(head: Snapshot, name: string): Promise<Manifest | undefined> {
  const view = await findLatestView(head, name);
  if (!view) return undefined;
  const { manifest, partitions } = view;
  const months = partitions.map(([period]) => formatMonth(manifest.grain, period));
  const chunks = Object.entries(manifest.chunks).filter(([month]) => months.includes(month));
  return { ...manifest, chunks: Object.fromEntries(chunks) };
}

const selectNewestPartition = (chunk: StoredChunk): StoredChunk => ({
  ...chunk,
  partitions: Object.fromEntries(Object.entries(chunk.partitions).slice(-1)),
});

/** Returns the manifest of `table`, or undefined if it is absent, internal or a view. */
export async function findPublishedManifest(head: Snapshot, table: string): Promise<Manifest | undefined> {
  if (parseLatestName(table)) return findLatestManifest(head, table);
  const manifest = await head.readManifest(table);
  return manifest?.owner || manifest?.view ? undefined : manifest;
}

/** The newest partition's columns come first, as in the table's view. */
function computeChunkLayout({ versions, partitions }: StoredChunk): Field[] {
  const versionIndexes = deduplicate(
    Object.values(partitions)
      .toReversed()
      .map(({ version }) => version),
  );
  const usedVersions = versionIndexes.map((index) => assertDefined(versions[index], "version of a stored partition"));
  return mergeSchemas(usedVersions.map(({ columns }) => parseFields(columns.map(decodeColumn))));
}

function listExpectedFiles(
  { format }: TableLocation,
  { versions, partitions }: StoredChunk,
  schema: readonly Field[],
): ExpectedFile[] {
  const fileSchemas = versions.map(({ columns }): Pick<ExpectedFile, "fields" | "conversionHash"> => {
    const stored = parseFields(columns.map(decodeColumn));
    if (isReadable(format, stored, schema)) return { fields: stored };
    const fields = stored.flatMap(({ name }) => findFieldByName(schema, name) ?? []);
    return { fields, conversionHash: hashJson(fields.map(encodeField)) };
  });
  return Object.entries(partitions).flatMap(([label, { object, rows, bytes, version }]) =>
    object
      ? [{ label, object, rows, bytes, ...assertDefined(fileSchemas[version], "schema of a partition's version") }]
      : [],
  );
}

const getFileId = ({ label, object, conversionHash }: ExpectedFile | DataFile): string =>
  [label, object, conversionHash].join();

/** A file that is not in the directory that the format requires is removed and added again. */
function diffFiles(
  location: TableLocation,
  grain: Grain,
  current: readonly DataFile[],
  expected: readonly ExpectedFile[],
): MonthPlan["change"] {
  const expectedIds = new Set(expected.map(getFileId));
  const isInRequiredDirectory = ({ key, label }: DataFile): boolean =>
    !location.format.requiresFilesUnderTableRoot ||
    key.startsWith(`${location.keyPrefix}${getDataDirectory(location, grain, label)}/`);
  const isKept = (file: DataFile): boolean => expectedIds.has(getFileId(file)) && isInRequiredDirectory(file);
  const [kept, removed] = [current.filter(isKept), current.filter((file) => !isKept(file))];
  const keptIds = new Set(kept.map(getFileId));
  const added = expected.filter((file) => !keptIds.has(getFileId(file)));
  return added.length + removed.length > 0 ? { kept, added, removed } : undefined;
}

/** Returns false if the month's files at most move to other keys. */
function hasContentChanged({ change }: MonthPlan): boolean {
  const [addedIds, removedIds] = [change?.added, change?.removed].map((files = []) => files.map(getFileId).sort());
  return hashJson(addedIds) !== hashJson(removedIds);
}

export async function planTableState(
  location: TableLocation,
  head: Snapshot,
  manifest: Manifest,
  previous: Version | undefined,
): Promise<Plan> {
  const { format } = location;
  const before = previous?.tableState;
  const { grain, chunks } = manifest;
  const chunkCache = new Map<string, Promise<StoredChunk>>();
  const readChunk = (ref: Ref<StoredChunk>): Promise<StoredChunk> =>
    getOrCreate(chunkCache, ref, async () => {
      const chunk = await head.read(ref);
      return parseLatestName(location.table) ? selectNewestPartition(chunk) : chunk;
    });
  const monthNames = deduplicate([...Object.keys(chunks), ...Object.keys(before?.months ?? {})]).sort();
  const months = await mapConcurrently(monthNames, 8, async (name): Promise<MonthPlan> => {
    const [chunk, month] = [chunks[name], before?.months[name]];
    const knownLayout = month && month.chunk === chunk ? before?.layouts[month.layout] : undefined;
    return {
      name,
      chunk,
      before: month,
      layout: knownLayout ?? (chunk ? computeChunkLayout(await readChunk(chunk)) : []),
    };
  });
  const mergedFields = mergeSchemas(months.toReversed().map(({ layout }) => layout));
  const { fields, assignedIds } = assignFieldIds(
    format,
    toStorageFields(format.name, mergedFields.length > 0 ? mergedFields : parseFields(manifest.columns)),
    before,
  );
  const hasSchemaChanged = hashJson([grain, fields]) !== hashJson([before?.grain, before?.fields]);
  const monthPlans = await mapConcurrently(months, 8, async (month): Promise<MonthPlan> => {
    if (month.chunk === month.before?.chunk && !hasSchemaChanged && before?.revision === STATE_REVISION) return month;
    const expected = month.chunk ? listExpectedFiles(location, await readChunk(month.chunk), fields) : [];
    return {
      ...month,
      change: diffFiles(location, grain, await readListing(location, month.before?.listing), expected),
    };
  });
  const isNeeded =
    hasSchemaChanged ||
    monthPlans.some(hasContentChanged) ||
    Boolean(previous && (await format.needsCorrection(location, previous)));
  return { grain, fields, assignedIds, months: monthPlans, isNeeded };
}
