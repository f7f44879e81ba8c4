// Recognizes a delivered file that was both renamed and edited, by its name and the records that it still has.

import type { DeliveryEntry } from "../../lake/ledger.ts";
import { compareAscending, deduplicate, getOrCreate, groupBy } from "../../util/collections.ts";
import { getDirectory, getFileName, parsePartName, stripCompressionExtension } from "../file-names.ts";
import { createPathClassifier } from "../part-sets.ts";
import { readRecordSample, type SampleServices } from "./record-samples.ts";

export interface EditedRenameInputs {
  readonly glob: string;
  /** The last deliveries of the paths that match the glob and are gone. */
  readonly vanished: readonly DeliveryEntry[];
  /** The first deliveries of the new paths that match the glob. */
  readonly appeared: readonly DeliveryEntry[];
  /** True if a reader has a key or takes the newest delivery, so that different files may well share records. */
  readonly allowsOverlap: boolean;
}

/** Limits how many vanished files are read to identify one new file. */
const MAX_CANDIDATES = 4;

const getStem = (path: string): string =>
  stripCompressionExtension(getFileName(path))
    .replace(/\.[a-z]+$/i, "")
    .toLowerCase();

/** Returns the stem without suffixes such as `_v2`, ` (1)` and `-fixed`. */
const getUnversionedStem = (path: string): string =>
  getStem(path).replace(/(?:[-_ .]+(?:v\d+|\(\d+\)|final|fixed|fix|corrected|revised|edited|updated|new))+$/, "");

/** Returns the numbers and IDs in a name. Files that differ in them are members of a series. */
const getSeriesId = (path: string): string =>
  getUnversionedStem(path)
    .match(/[\da-f]*\d[\da-f]*/g)
    ?.join(" ") ?? "";

/** Returns true if the names differ only by a version suffix or an extension. */
const areNamesakes = (a: DeliveryEntry, b: DeliveryEntry): boolean =>
  getUnversionedStem(a.path) === getUnversionedStem(b.path);

export interface EditedRename {
  readonly path: string;
  readonly previousPath: string;
  /** With `records` it is the same file. With only its `name`, or `some records`, it may also be more rows. */
  readonly evidence: "records" | "name" | "some records";
}

function weighEvidence(previous: ReadonlySet<string>, current: ReadonlySet<string>, isNamesake: boolean) {
  const sharedCount = [...previous].filter((record) => current.has(record)).length;
  if (sharedCount > 0 && sharedCount * 2 >= previous.size) return "records";
  return isNamesake ? "name" : sharedCount > 0 ? "some records" : undefined;
}

/** Finds, for each appeared file, the vanished one of which it is or may be an edited copy. */
export async function findEditedRenames(
  services: SampleServices,
  { glob, vanished, appeared, allowsOverlap }: EditedRenameInputs,
): Promise<EditedRename[]> {
  const { getScope } = createPathClassifier(glob);
  const getGroupKey = (path: string, name = allowsOverlap ? getUnversionedStem(path) : getSeriesId(path)): string =>
    `${getDirectory(path)} ${getScope(path)} ${name}`;
  const isWholeFile = ({ path }: DeliveryEntry): boolean => !parsePartName(path);
  const newestFirst = vanished.filter(isWholeFile).sort((a, b) => compareAscending(b.at, a.at));
  const vanishedByGroup = groupBy(newestFirst, ({ path }) => getGroupKey(path));
  const samples = new Map<DeliveryEntry, Promise<ReadonlySet<string>>>();
  const renames: EditedRename[] = [];
  for (const delivery of appeared.filter(isWholeFile)) {
    const { path } = delivery;
    // `orders2.csv` may follow `orders.csv`, which has no number and so is in no series.
    const stem = getUnversionedStem(path).replace(/[-_ .]*\d{1,2}$/, "");
    const unnumberedGroup = vanishedByGroup.get(getGroupKey(path, allowsOverlap ? stem : getSeriesId(`${stem}.x`)));
    const groups = [vanishedByGroup.get(getGroupKey(path)) ?? [], unnumberedGroup ?? []] as const;
    const candidates = deduplicate([
      ...groups[0].filter((entry) => areNamesakes(entry, delivery)),
      ...groups[1].filter((entry) => getUnversionedStem(entry.path) === stem),
      ...groups[0].slice(0, MAX_CANDIDATES),
    ]).slice(0, MAX_CANDIDATES);
    if (candidates.length === 0) continue;
    const records = await readRecordSample(services, delivery);
    let best: { candidate: DeliveryEntry; evidence: EditedRename["evidence"] } | undefined;
    for (const candidate of candidates) {
      const previousRecords = await getOrCreate(samples, candidate, () => readRecordSample(services, candidate));
      const evidence = weighEvidence(previousRecords, records, areNamesakes(candidate, delivery));
      if (evidence && (!best || evidence === "records")) best = { candidate, evidence };
      if (evidence === "records") break;
    }
    if (!best) continue;
    const { candidate, evidence } = best;
    renames.push({ path, previousPath: candidate.path, evidence });
    for (const group of groups) if (group.includes(candidate)) group.splice(group.indexOf(candidate), 1);
    samples.delete(candidate);
  }
  return renames;
}
