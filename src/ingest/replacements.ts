// Applies an input's `onChange` to the parts that the ledger records as replaced by others. Pure.

import { parsePathPattern } from "../connectors/files/path-pattern.ts";
import type { Disappearance, LedgerEntry } from "../lake/ledger.ts";
import { formatPeriod, type Period } from "../time/period.ts";
import { deduplicateBy, groupBy } from "../util/collections.ts";
import { assertDefined } from "../util/errors.ts";
import { type DatedDelivery, type DeliveriesByPath, type FileError, isCaptured } from "./deliveries.ts";
import type { ResolvedInput } from "./discover/resolve-inputs.ts";
import { parsePartName } from "./file-names.ts";
import { createPathClassifier } from "./part-sets.ts";
import type { FileProfile } from "./profile/types.ts";

/** The versions that remain, and an error for each overwrite that is rejected. */
export interface ReplacementResult {
  readonly histories: DeliveriesByPath;
  readonly problems: readonly FileError[];
}

type VersionFilter = (version: DatedDelivery) => boolean;

/** Returns true if `entry` ends the earlier deliveries of its path, provided that the input matches its successor. */
export const isReplacement = (entry: Disappearance, { declaredOnChange }: ResolvedInput): boolean =>
  entry.successor !== undefined && (entry.isOverwrite === true || declaredOnChange === "replace");

function filterVersions(histories: DeliveriesByPath, isKept: VersionFilter): DeliveriesByPath {
  return new Map([...histories].map(([path, history]) => [path, history.filter(isKept)]));
}

/** Sets `runIndex` on every version, and `replacement` on those that were replaced. */
function markReplacedVersions(
  histories: DeliveriesByPath,
  replacements: readonly Disappearance[],
  ledger: readonly LedgerEntry[],
): DeliveriesByPath {
  // The entries of one run share a time. The ledger orders the runs, since the clocks of writers may differ.
  const runIndexes = new Map(ledger.map(({ at }, index) => [at, index]));
  const getRunIndex = ({ at }: LedgerEntry): number => assertDefined(runIndexes.get(at), "run index");
  const replacementsByPath = groupBy(replacements, ({ path }) => path);
  const markVersion = (version: DatedDelivery): DatedDelivery => {
    const runIndex = getRunIndex(version);
    const entry = replacementsByPath.get(version.path)?.find((replacement) => getRunIndex(replacement) > runIndex);
    const successor = entry?.successor;
    return {
      ...version,
      runIndex,
      replacement: entry && successor ? { runIndex: getRunIndex(entry), successor } : undefined,
    };
  };
  return new Map([...histories].map(([path, history]) => [path, history.map(markVersion)]));
}

/** The state of a part set between two overwrites. */
interface Generation {
  /** The run that overwrote the previous generation. */
  readonly start: number;
  /** The run that overwrote this one. */
  readonly end: number;
  /** The newest version of each of its parts. */
  readonly parts: readonly DatedDelivery[];
}

const isInGeneration = ({ runIndex = 0, replacement }: DatedDelivery, { start, end }: Omit<Generation, "parts">) =>
  runIndex < end && (replacement?.runIndex ?? Infinity) > start;

/** Lists the generations of a part set, oldest first. `versions` has each path's versions in order. */
function listGenerations(versions: readonly DatedDelivery[]): Generation[] {
  const ends = [...new Set(versions.flatMap(({ replacement }) => replacement?.runIndex ?? []))].sort((a, b) => a - b);
  return [...ends, Infinity].map((end, index) => {
    const range = { start: ends[index - 1] ?? -Infinity, end };
    const members = versions.filter((version) => isInGeneration(version, range));
    return { ...range, parts: deduplicateBy(members, ({ path }) => path) };
  });
}

/** Keeps one generation of each overwritten part set. `findObjection` says why `next` may not replace `accepted`. */
function selectGenerations(
  input: ResolvedInput,
  histories: DeliveriesByPath,
  findObjection: (accepted: Generation, next: Generation) => string | undefined,
): ReplacementResult {
  const versions = [...histories.values()].flat();
  if (!versions.some(({ replacement }) => replacement)) return { histories, problems: [] };
  const { getPartSetKey } = createPathClassifier(input.glob);
  // A file outside any part set forms one with the files that replaced it.
  const setKeys = new Map<string, string>();
  const getSetKey = (path: string): string => getPartSetKey(path) ?? setKeys.get(path) ?? path;
  const replacedVersions = versions.flatMap(({ path, replacement }) => (replacement ? { path, ...replacement } : []));
  for (const { path, successor } of replacedVersions.sort((a, b) => a.runIndex - b.runIndex))
    setKeys.set(successor, getSetKey(path));
  const omittedVersions = new Set<DatedDelivery>();
  const problems: FileError[] = [];
  for (const setVersions of groupBy(versions, ({ path }) => getSetKey(path)).values()) {
    const generations = listGenerations(setVersions);
    if (generations.length === 1) continue;
    const last = assertDefined(generations.at(-1), "last generation");
    const accepted = generations.reduce((current, next) => (findObjection(current, next) ? current : next));
    const acceptedParts = new Set(accepted.parts);
    const rewrittenPaths = new Set(
      accepted.parts.flatMap(({ path, runIndex = 0 }) => (runIndex >= accepted.start ? [path] : [])),
    );
    for (const version of setVersions) {
      // A part that the overwrite rewrote is judged with its set, and not against its own earlier versions.
      const isSuperseded = (version.runIndex ?? 0) < accepted.start && rewrittenPaths.has(version.path);
      if (!isInGeneration(version, accepted) || isSuperseded) omittedVersions.add(version);
    }
    // Retracting the new parts also settles a rejected overwrite.
    if (accepted === last || last.parts.length === 0) continue;
    const { path, replacement } = assertDefined(
      [...acceptedParts].find((part) => part.replacement) ?? setVersions.find((part) => part.replacement),
      "replaced part",
    );
    const objection = assertDefined(findObjection(accepted, last), "objection");
    problems.push({
      path: assertDefined(replacement, "replacement").successor,
      message: `it ${parsePartName(path) ? "is from another job than" : "may be a new version of"} ${path}, which is gone, ${objection}`,
      periods: [],
    });
  }
  return { histories: filterVersions(histories, (version) => !omittedVersions.has(version)), problems };
}

const AMBIGUOUS_OVERWRITE_MESSAGE =
  'so the new files are rejected until you choose. Set onChange: "replace" if they replace the files that are gone, or onChange: "append" if they add to their rows.';

/** Omits the replaced versions. Those that `onChange: "append"` or `checkSnapshotOverwrites` needs are only marked. */
export function applyReplacements(
  input: ResolvedInput,
  histories: DeliveriesByPath,
  ledger: readonly LedgerEntry[],
): ReplacementResult {
  const { table, glob, declaredOnChange } = input;
  const candidates = ledger
    .filter((entry) => entry.kind === "disappearance")
    .filter((entry) => histories.has(entry.path) && isReplacement(entry, input));
  // A capture lists the whole dump, so it needs no record of what is gone.
  if (candidates.length === 0 || isCaptured(table, input)) return { histories, problems: [] };
  const { match } = parsePathPattern(glob);
  const replacements = candidates.filter(({ successor = "" }) => match(successor));
  const marked = markReplacedVersions(histories, replacements, ledger);
  if (declaredOnChange === "append") return { histories: marked, problems: [] };
  if (declaredOnChange === "replace" || table.mergeStrategy === "dump" || table.holdsRejects)
    return { histories: filterVersions(marked, ({ replacement }) => !replacement), problems: [] };
  if (table.mergeStrategy === "latest") return { histories: marked, problems: [] };
  return selectGenerations(input, marked, () => AMBIGUOUS_OVERWRITE_MESSAGE);
}

/** With `onChange` unset, an overwrite of a snapshot event is rejected if it would drop all rows of some period. */
export function checkSnapshotOverwrites(
  input: ResolvedInput,
  histories: DeliveriesByPath,
  profiles: ReadonlyMap<string, FileProfile>,
): ReplacementResult {
  const { table, declaredOnChange } = input;
  if (table.mergeStrategy !== "latest" || declaredOnChange) return { histories, problems: [] };
  const listProfiles = ({ parts }: Generation) => parts.map(({ hash }) => assertDefined(profiles.get(hash), "profile"));
  const findLostPeriod = (accepted: Generation, next: Generation): Period | undefined => {
    const retainedPeriods = new Set(listProfiles(next).flatMap(({ periods }) => periods.map(([period]) => period)));
    const periods = listProfiles(accepted).flatMap((profile) => (profile.problem ? [] : profile.periods));
    // A period that an erasure emptied has no rows to lose.
    return periods.find(([period, rowCount]) => rowCount > 0 && !retainedPeriods.has(period))?.[0];
  };
  return selectGenerations(input, histories, (accepted, next) => {
    // A generation without parts has been retracted.
    const lostPeriod = next.parts.length > 0 ? findLostPeriod(accepted, next) : undefined;
    if (lostPeriod === undefined) return undefined;
    const problem = listProfiles(next).find((profile) => profile.problem)?.problem;
    return problem
      ? `and the new files are rejected, because one is invalid: ${problem}`
      : `and the new files have no rows for ${formatPeriod(table.grain, lostPeriod)}, so they are rejected. Set onChange: "replace" to drop those rows, or onChange: "append" to keep them.`;
  });
}
