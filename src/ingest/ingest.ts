// The ingest steps of a run: discover new deliveries, pull missing periods, and index all deliveries by period.

import type { LandingFile } from "../connectors/files/list.ts";
import { parsePathPattern } from "../connectors/files/path-pattern.ts";
import type { Graph, SourceTable } from "../graph/types.ts";
import type { LedgerEntry } from "../lake/ledger.ts";
import { assignBranch } from "../lake/ledger-branches.ts";
import { MAIN_BRANCH } from "../lake/log.ts";
import type { StoredTable } from "../lake/manifest.ts";
import type { Snapshot } from "../lake/snapshot.ts";
import type { Period } from "../time/period.ts";
import { deduplicate, groupBy } from "../util/collections.ts";
import { awaitAll, createLazy } from "../util/concurrency.ts";
import { assertDefined } from "../util/errors.ts";
import { isArchived } from "./archived-inputs.ts";
import type { IngestServices } from "./context.ts";
import type { FileError } from "./deliveries.ts";
import { buildDeliveryIndex, type DeliveryIndex } from "./delivery-index.ts";
import { discoverLandingFiles, executePulls, indexLedger, type LedgerIndex } from "./discover/discover.ts";
import type { FileDiscoveryResult } from "./discover/discover-files.ts";
import {
  createPullPlanContext,
  type PlannedPull,
  type PullPlanContext,
  type PullRequest,
  planCurrentStatePulls,
  planDumpPulls,
} from "./discover/plan-pulls.ts";
import { listPulledDeliveries, type PullOutcome } from "./discover/pull.ts";
import type { RawFileStore } from "./discover/raw-store.ts";
import { type ResolvedInput, resolveInputs } from "./discover/resolve-inputs.ts";
import { findPossibleTruncate } from "./dms-truncates.ts";
import { listChangedAssignmentErrors } from "./erasure/changed-assignment.ts";
import { createReaderLister, type SourceReader } from "./erasure/filter.ts";
import { inheritTombstones } from "./erasure/inherit-tombstones.ts";
import { readInputState } from "./input-state.ts";
import type { ProfileCacheServices } from "./profile/profile-cache.ts";
import type { KeyIndexServices } from "./supersession/key-index.ts";
import { applySupersessions } from "./supersession/supersede.ts";
import { listFieldWarnings, listMissingFileWarnings } from "./warnings.ts";

export interface IngestContext {
  readonly services: IngestServices;
  readonly snapshot: Snapshot;
  readonly request: PullRequest;
  readonly projectGraph: Graph;
  /** Its source tables are ingested. */
  readonly graph: Graph;
  /** Only these tables' databases and functions are pulled. */
  readonly requiredTables: ReadonlySet<string>;
  /** The day for which undated dumps are captured. Undefined if they are not captured. */
  readonly captureDay: Period | undefined;
}

export interface IngestResult {
  /** The entries to append to the ledger. */
  readonly added: readonly LedgerEntry[];
  /** Each source table's deliveries, by period. */
  readonly deliveryIndexes: ReadonlyMap<string, DeliveryIndex>;
  readonly notes: readonly string[];
}

/** The source tables' inputs, and what the snapshot's ledger records for them. */
interface LedgerState {
  readonly branch: string;
  readonly inputsByTable: ReadonlyMap<SourceTable, readonly ResolvedInput[]>;
  readonly ledger: readonly LedgerEntry[];
  readonly ledgerIndex: LedgerIndex;
  readonly getProjectReaders: () => readonly SourceReader[];
}

/** What the sources contain that is not yet in the ledger. */
interface SourceChanges {
  readonly fileDiscovery: FileDiscoveryResult;
  readonly pullResults: readonly PullOutcome[];
  /** A dump among these pulls that has no result is indexed as a placeholder, so that its partition is planned. */
  readonly duePulls: readonly PlannedPull[];
  /** Entries that the command appends after the new deliveries, such as retractions. */
  readonly extraEntries: readonly LedgerEntry[];
  readonly listings: ReadonlyMap<string, readonly LandingFile[]>;
  /** The inputs whose files were listed. */
  readonly fileInputs: readonly ResolvedInput[];
}

export interface Discovery {
  readonly deliveries: IngestResult;
  /** The required inputs that are pulled one period at a time. */
  readonly periodicInputs: readonly ResolvedInput[];
  readonly pullContext: PullPlanContext;
  readonly ledgerState: LedgerState;
  readonly changes: SourceChanges;
  readonly stored: StoredTables;
}

type StoredTables = ReadonlyMap<string, StoredTable | undefined>;

const NO_CHANGES: SourceChanges = {
  fileDiscovery: { added: [], problems: [], unstablePaths: [] },
  pullResults: [],
  duePulls: [],
  extraEntries: [],
  listings: new Map(),
  fileInputs: [],
};

/** Pulls the inputs that only have a current state, finds new and changed files, and indexes the deliveries. */
export async function discoverDeliveries(
  context: IngestContext,
  stored: StoredTables,
  extraEntries: readonly LedgerEntry[] = [],
): Promise<Discovery> {
  const { services, request, projectGraph, requiredTables, captureDay } = context;
  const ledgerState = await readLedgerState(context);
  const { ledgerIndex } = ledgerState;
  const inputs = [...ledgerState.inputsByTable.values()].flat().filter((input) => !isArchived(input));
  const fileInputs = inputs.filter(({ pullSource }) => !pullSource);
  const pulledInputs = inputs.filter(({ pullSource, table }) => pullSource && requiredTables.has(table.name));
  const periodicInputs = pulledInputs.filter(({ pullSource }) => pullSource?.pullMode === "period");
  // A run that pulls nothing does not pay for grouping the ledger by path.
  const entries = pulledInputs.length > 0 ? ledgerIndex.byPath() : new Map();
  const { timezone } = services;
  const pullContext = createPullPlanContext({ entries, timezone, captureDay, request, stored, realNow: Date.now() });

  const currentStatePulls = pulledInputs.flatMap((input) => planCurrentStatePulls(pullContext, input));
  const pullResults = await executePulls(services, projectGraph, ledgerIndex, pullContext.today, currentStatePulls);
  const { listings, fileDiscovery } = await discoverLandingFiles(services, ledgerIndex, fileInputs, pullResults, {
    captureDay,
    stored,
  });
  const duePulls = [...currentStatePulls, ...periodicInputs.flatMap((input) => planDumpPulls(pullContext, input))];
  const changes = { fileDiscovery, pullResults, duePulls, extraEntries, listings, fileInputs };
  const deliveries = await indexDeliveries(services, ledgerState, changes, stored);
  return { deliveries, periodicInputs, pullContext, ledgerState, changes, stored };
}

/** Executes `pulls`, and returns the deliveries of `discovery` together with their results. */
export async function pullPeriods(
  { services, projectGraph }: IngestContext,
  { deliveries, pullContext, ledgerState, changes, stored }: Discovery,
  pulls: readonly PlannedPull[],
): Promise<IngestResult> {
  const results = await executePulls(services, projectGraph, ledgerState.ledgerIndex, pullContext.today, pulls);
  if (results.length === 0) return deliveries;
  return indexDeliveries(
    services,
    ledgerState,
    { ...changes, pullResults: [...changes.pullResults, ...results] },
    stored,
  );
}

/** Indexes the deliveries that the ledger already has. It lists no source file and pulls nothing. */
export async function indexLedgerDeliveries(context: IngestContext): Promise<IngestResult> {
  return indexDeliveries(context.services, await readLedgerState(context), NO_CHANGES, new Map());
}

async function readLedgerState({ services, snapshot, graph, projectGraph }: IngestContext): Promise<LedgerState> {
  const sourceTables = graph.tables.filter((table) => table.kind === "source");
  const inputsByTable = new Map(sourceTables.map((table) => [table, resolveInputs(services, table)]));
  const ledger = await snapshot.readLedger();
  const ledgerIndex = indexLedger(services, snapshot, projectGraph, ledger);
  const getProjectReaders = createReaderLister(services, projectGraph);
  return { branch: snapshot.branch, inputsByTable, ledger, ledgerIndex, getProjectReaders };
}

/**
 * Profiles each delivery that has no cached profile, and groups the deliveries by the periods that their rows are in.
 */
async function indexDeliveries(
  services: ProfileCacheServices & KeyIndexServices,
  { branch, inputsByTable, ledger: storedLedger, ledgerIndex, getProjectReaders }: LedgerState,
  { fileDiscovery, pullResults, duePulls, extraEntries, listings, fileInputs }: SourceChanges,
  stored: StoredTables,
): Promise<IngestResult> {
  const inputs = [...inputsByTable.values()].flat();
  const newDeliveries = inheritTombstones(
    [...fileDiscovery.added, ...listPulledDeliveries(pullResults)],
    fileDiscovery.disappearances ?? [],
    inputs,
    ledgerIndex.byPath,
  );
  const newDeliveryIds = new Set(newDeliveries.map(({ at, path }) => at + path));
  const added = assignBranch([...newDeliveries, ...(fileDiscovery.disappearances ?? []), ...extraEntries], branch);
  const ledger = fillRawKeys([...storedLedger, ...added], ledgerIndex.rawFiles);
  const pulledPaths = new Set(pullResults.map(({ pull }) => pull.path));
  const pendingPulls = duePulls.filter(({ path }) => !pulledPaths.has(path));
  const warnings = fileDiscovery.unstablePaths.map(
    (path) => `${path} is still being written, and is left for the next run.`,
  );

  const readInput = async (input: ResolvedInput, index: number) => {
    // A branch's checkout need not have main's landing files.
    const truncateErrors = branch === MAIN_BRANCH ? findPossibleTruncate(input, listings.get(input.glob), ledger) : [];
    const problems = [...listInputErrors(input, fileDiscovery, pullResults), ...truncateErrors];
    const activeGlobs = (inputsByTable.get(input.table) ?? []).flatMap((other) =>
      isArchived(other) ? [] : other.glob,
    );
    const options = { ledger, pendingPulls, problems, activeGlobs, getProjectReaders };
    const inputDeliveries = await readInputState(services, input, index, options);
    warnings.push(...listFieldWarnings(input, inputDeliveries, newDeliveryIds));
    return inputDeliveries;
  };
  const indexTable = async ([table, tableInputs]: [SourceTable, readonly ResolvedInput[]]) => {
    const inputDeliveries = await awaitAll(tableInputs.map(readInput));
    const index = buildDeliveryIndex(table, services.timezone, inputDeliveries);
    const problems = [...index.problems, ...listChangedAssignmentErrors(table, inputDeliveries, getProjectReaders)];
    return [
      table.name,
      await applySupersessions(services, table, tableInputs, ledger, { ...index, problems }),
    ] as const;
  };
  const deliveryIndexes = new Map(await awaitAll([...inputsByTable].map(indexTable)));
  return {
    added,
    deliveryIndexes,
    notes: deduplicate([...warnings, ...listMissingFileWarnings(stored, fileInputs, listings, deliveryIndexes)]).sort(),
  };
}

/** Fills in missing raw keys: a raw copy made later also serves earlier deliveries with the same hash. */
const fillRawKeys = (ledger: readonly LedgerEntry[], rawFiles: RawFileStore): LedgerEntry[] =>
  ledger.map((entry) =>
    entry.kind === "delivery" && !entry.raw ? { ...entry, raw: rawFiles.getKey(entry.hash, entry.path) } : entry,
  );

function listInputErrors(
  input: ResolvedInput,
  fileDiscovery: FileDiscoveryResult,
  outcomes: readonly PullOutcome[],
): FileError[] {
  const getMatcher = createLazy(() => parsePathPattern(input.glob).match);
  const failed = outcomes.flatMap(({ pull, failure }) =>
    pull.input === input && failure ? [{ ...pull, failure }] : [],
  );
  // Report each distinct error once, however many periods it affects.
  const pullErrors = [...groupBy(failed, ({ failure }) => failure)].map(([message, failedPulls]) => {
    const periods = failedPulls.flatMap(({ period }) => period ?? []);
    const isPassing = outcomes.some((outcome) => outcome.failure === message && outcome.isPassing);
    return {
      path: assertDefined(input.pullSource, "pull source").root,
      message,
      periods: periods.length > 0 ? periods : undefined,
      isPassing,
    };
  });
  return [...fileDiscovery.problems.filter(({ path }) => getMatcher()(path)), ...pullErrors];
}
