// Discovers deliveries in two ways: by listing landing files, and by pulling from databases and functions.

import { listLanding } from "../../connectors/files/list.ts";
import { parsePathPattern } from "../../connectors/files/path-pattern.ts";
import type { Graph } from "../../graph/types.ts";
import {
  type DeliveryEntry,
  type Disappearance,
  type LedgerEntry,
  listUnretractedDeliveries,
} from "../../lake/ledger.ts";
import { MAIN_BRANCH } from "../../lake/log.ts";
import type { StoredTable } from "../../lake/manifest.ts";
import type { Snapshot } from "../../lake/snapshot.ts";
import { formatDs, type Period } from "../../time/period.ts";
import { deduplicate, deduplicateBy, groupBy } from "../../util/collections.ts";
import { createLazy, mapConcurrently } from "../../util/concurrency.ts";
import type { Services } from "../context.ts";
import { isCaptured } from "../deliveries.ts";
import { createRedactionKeyFunction, createRedactionResolver } from "../erasure/filter.ts";
import { findMovedFiles } from "../erasure/moved-files.ts";
import { indexDisappearances } from "./disappearances.ts";
import type { FileDiscoveryServices } from "./discover-files.ts";
import { discoverFiles } from "./discover-files.ts";
import { findOpenTableFiles } from "./open-tables.ts";
import type { PlannedPull } from "./plan-pulls.ts";
import type { PullServices } from "./pull.ts";
import { type PullOutcome, pullSources } from "./pull.ts";
import type { RawFileServices } from "./raw-store.ts";
import { RawFileStore } from "./raw-store.ts";
import { relateFiles } from "./relate-files.ts";
import { type ResolvedInput, resolveInputs } from "./resolve-inputs.ts";
import { findUncommittedParts } from "./running-jobs.ts";

/** The ledger's deliveries at the start of the run. */
export interface LedgerIndex {
  readonly branch: string;
  readonly deliveries: readonly DeliveryEntry[];
  readonly hasErasures: boolean;
  /** The disappearances of each path since its last delivery. */
  readonly disappearances: ReadonlyMap<string, readonly Disappearance[]>;
  readonly byPath: () => ReadonlyMap<string, readonly LedgerEntry[]>;
  readonly isRetracted: (path: string) => boolean;
  readonly rawFiles: RawFileStore;
}

export function indexLedger(
  services: RawFileServices & Services<"getDeclaration" | "timezone">,
  snapshot: Snapshot,
  graph: Graph,
  ledger: readonly LedgerEntry[],
): LedgerIndex {
  const deliveries = ledger.filter((entry) => entry.kind === "delivery");
  const byPath = createLazy(() => groupBy(ledger, ({ path }) => path));
  const isRetracted = (path: string): boolean =>
    byPath()
      .get(path)
      ?.findLast(({ kind }) => kind !== "disappearance")?.kind === "retraction";
  return {
    branch: snapshot.branch,
    deliveries,
    hasErasures: ledger.some(({ kind }) => kind === "erasure"),
    disappearances: indexDisappearances(ledger),
    byPath,
    isRetracted,
    rawFiles: new RawFileStore(
      services,
      snapshot,
      deliveries,
      createRedactionKeyFunction(graph, ledger),
      (movedFiles) => createRedactionResolver(services, graph, [...ledger, ...movedFiles]),
    ),
  };
}

interface CaptureOptions {
  /** The day for which undated dumps are captured. Undefined if they are not captured. */
  readonly captureDay: Period | undefined;
  readonly stored: ReadonlyMap<string, StoredTable | undefined>;
}

/** Returns true if the ledger has an unretracted capture of `glob` for `day`. */
function hasCapture({ byPath }: LedgerIndex, glob: string, day: Period): boolean {
  const { match } = parsePathPattern(glob);
  const ds = formatDs(day);
  return [...byPath()].some(
    ([path, entries]) =>
      match(path) && listUnretractedDeliveries(entries).some(({ snapshotDate }) => snapshotDate === ds),
  );
}

/** Returns the globs of the undated files to capture. A day is captured once, or repeatedly while it fails. */
function listDueCaptureGlobs(
  inputs: readonly ResolvedInput[],
  ledgerIndex: LedgerIndex,
  { captureDay: day, stored }: CaptureOptions,
): string[] {
  if (day === undefined) return [];
  const dumps = inputs.filter(
    (input) => isCaptured(input.table, input) && day >= input.table.start && day < (input.table.end ?? Infinity),
  );
  const isComplete = ({ table, glob }: ResolvedInput): boolean => {
    const storedTable = stored.get(table.name);
    if (storedTable?.partitions.has(day)) return true;
    // A branch may not have built a day that main has captured. Another capture would mix two sets of files.
    return ledgerIndex.branch !== MAIN_BRANCH && !storedTable?.failures.has(day) && hasCapture(ledgerIndex, glob, day);
  };
  const completeGlobs = new Set(
    dumps.filter((input) => !input.table.holdsRejects && isComplete(input)).map(({ glob }) => glob),
  );
  return deduplicate(dumps.map(({ glob }) => glob)).filter((glob) => !completeGlobs.has(glob));
}

export async function discoverLandingFiles(
  services: FileDiscoveryServices & Services<"store" | "engine">,
  ledgerIndex: LedgerIndex,
  fileInputs: readonly ResolvedInput[],
  pullOutcomes: readonly PullOutcome[],
  options: CaptureOptions,
) {
  const globs = deduplicate(fileInputs.map(({ glob }) => glob));
  const fullListings = new Map(
    await mapConcurrently(globs, 8, async (glob) => [glob, await listLanding(services, services.store, glob)] as const),
  );
  const listings = new Map([...fullListings].map(([glob, { files }]) => [glob, files]));
  const stamps = new Map(ledgerIndex.deliveries.map(({ path, stamp }) => [path, stamp]));
  const newFiles = [...listings.values()].flat().filter(({ path, stored }) => stamps.get(path) !== stored.stamp);
  const refusals = await findOpenTableFiles(services, newFiles);
  const uncommittedPaths = await findUncommittedParts(newFiles);
  const skippedPaths = new Set([...refusals.map(({ path }) => path), ...uncommittedPaths]);
  const rawCopyGlobs = new Set(fileInputs.flatMap(({ glob, hasRawCopy }) => (hasRawCopy ? [glob] : [])));
  const failedTables = new Set(pullOutcomes.flatMap(({ pull, failure }) => (failure ? [pull.input.table] : [])));
  const captureGlobs = listDueCaptureGlobs(
    fileInputs.filter(({ table }) => !failedTables.has(table)),
    ledgerIndex,
    options,
  );
  const day = options.captureDay === undefined ? undefined : formatDs(options.captureDay);
  if (ledgerIndex.hasErasures)
    ledgerIndex.rawFiles.setMovedFiles(await findMovedFiles(services, ledgerIndex.deliveries, listings));
  const discovery = await discoverFiles(services, {
    ...ledgerIndex,
    listings,
    skippedPaths,
    rawCopyGlobs,
    captureGlobs,
    day,
  });
  const { added, disappearances } = await relateFiles(services, {
    fileInputs,
    listings: fullListings,
    deliveries: ledgerIndex.deliveries,
    added: discovery.added,
    recorded: ledgerIndex.disappearances,
    isRetracted: ledgerIndex.isRetracted,
    unreadPaths: new Set([...skippedPaths, ...discovery.unstablePaths, ...discovery.problems.map(({ path }) => path)]),
  });
  // One error for each table is enough, however many of its files a glob matches.
  const tableErrors = globs.flatMap((glob) => {
    const paths = new Set(refusals.length > 0 ? listings.get(glob)?.map(({ path }) => path) : []);
    return deduplicateBy(
      refusals.filter(({ path }) => paths.has(path)),
      ({ message }) => message,
    );
  });
  const problems = [...discovery.problems, ...deduplicate(tableErrors)];
  const unstablePaths = deduplicate([...discovery.unstablePaths, ...uncommittedPaths]);
  return { listings, fileDiscovery: { added, disappearances, problems, unstablePaths } };
}

/** Executes `pulls`, unless the session is read-only. `today` is the first day that is not closed. */
export async function executePulls(
  services: PullServices & Services<"getDeclaration" | "writes" | "onProgress">,
  graph: Graph,
  ledgerIndex: LedgerIndex,
  today: Period,
  pulls: readonly PlannedPull[],
): Promise<PullOutcome[]> {
  if (!services.writes || pulls.length === 0) return [];
  const allInputs = graph.tables.flatMap((table) => (table.kind === "source" ? resolveInputs(services, table) : []));
  return pullSources(services, { ...ledgerIndex, allInputs, lastDay: today - 24 }, pulls);
}
