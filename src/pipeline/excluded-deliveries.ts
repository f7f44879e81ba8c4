// Finds the deliveries that a source table was built from, and that its edited `source` no longer matches. Their files
// may have expired, so only an explicit request takes them out of the table.

import { parsePathPattern } from "../connectors/files/path-pattern.ts";
import { isPulled } from "../graph/source-inputs.ts";
import { BOOTSTRAP_SUFFIX, type SourceTable } from "../graph/types.ts";
import { createMoveDetector } from "../ingest/archived-inputs.ts";
import type { DeliveryIndex, DeliverySlice } from "../ingest/delivery-index.ts";
import { findRenamedPaths } from "../ingest/discover/renames.ts";
import { resolveInputs } from "../ingest/discover/resolve-inputs.ts";
import type { IngestResult } from "../ingest/ingest.ts";
import { type LedgerEntry, listUnretractedDeliveries } from "../lake/ledger.ts";
import { MAIN_BRANCH } from "../lake/log.ts";
import type { Partition, StoredTable } from "../lake/manifest.ts";
import { createDeliveryFingerprinter } from "../planner/deliveries.ts";
import { computeInputsHash } from "../planner/input-fingerprint.ts";
import type { TableState } from "../planner/prune-months.ts";
import type { Request } from "../planner/request.ts";
import type { Period } from "../time/period.ts";
import { deduplicate, groupBy, sumBy } from "../util/collections.ts";
import { assertDefined } from "../util/errors.ts";
import { formatCount } from "../util/format.ts";
import type { RunContext } from "./run-context.ts";

/** A source table, with its state in the lake and its deliveries under the current definition. */
interface SourceState {
  readonly table: SourceTable;
  readonly globs: readonly string[];
  readonly stored: StoredTable;
  readonly deliveryIndex: DeliveryIndex;
  readonly ledger: readonly LedgerEntry[];
}

export interface ExclusionCheck {
  /** The deliveries, in which each table that would lose some has an error that stops it from being computed. */
  readonly deliveries: IngestResult;
  /** One message for each requested table that would lose deliveries without `allowsRemoval`. */
  readonly refusals: readonly string[];
  /** The globs to store in each source table's manifest. A table that is absent keeps the stored ones. */
  readonly globsByTable: ReadonlyMap<string, readonly string[]>;
  /** The stored bootstrap tables that the request drops, because their entity no longer has a `bootstrap`. */
  readonly removedNames: readonly string[];
}

const coversHistory = ({ span }: Request): boolean => span.from === -Infinity && span.to === Infinity;

const listGlobs = ({ services }: RunContext, table: SourceTable): string[] =>
  resolveInputs(services, table).map(({ glob }) => glob);

function createGlobMatcher(globs: readonly string[]) {
  const patterns = globs.map(parsePathPattern);
  return (path: string) => patterns.map(({ match }) => match(path)).find(Boolean);
}

const countDeliveredRows = ({ slicesByPeriod }: DeliveryIndex): number =>
  sumBy(slicesByPeriod.values(), (slices) => sumBy(slices, ({ rows }) => rows));

const hasFewerRows = ({ deliveryIndex, stored }: SourceState): boolean =>
  countDeliveredRows(deliveryIndex) < sumBy(stored.partitions.values(), ({ rows }) => rows);

/** Returns the paths with active deliveries that `previousGlobs` match, and that the table has under no other path. */
function listUnmatchedPaths({ table, globs, ledger }: SourceState, previousGlobs?: readonly string[]): string[] {
  const [matchCurrent, matchPrevious] = [createGlobMatcher(globs), createGlobMatcher(previousGlobs ?? [])];
  const isMoved = createMoveDetector(globs, ledger);
  const keepsOverwrittenParts = table.sourceInputs.some(({ options }) => options.onChange === "append");
  const renamedPaths = findRenamedPaths(ledger.filter((entry) => entry.kind === "delivery"));
  return [...groupBy(ledger, ({ path }) => path)].flatMap(([path, entries]) => {
    if (matchCurrent(path) || renamedPaths.has(path) || (previousGlobs && !matchPrevious(path))) return [];
    const lastEntry = entries.at(-1);
    // An overwritten part has a successor, which is reported if it is unmatched too.
    if (lastEntry?.kind === "disappearance" && lastEntry.isOverwrite && !keepsOverwrittenParts) return [];
    const versions = listUnretractedDeliveries(entries);
    const activeVersions = versions.filter((version) => version.snapshotDate || version === versions.at(-1));
    const pathDate = previousGlobs ? matchPrevious(path)?.ds : /\d{4}-\d\d-\d\d/.exec(path)?.[0];
    const isKept = activeVersions.every(
      (version) => isMoved(version, pathDate) || (!version.snapshotDate && isMoved(version, undefined)),
    );
    return isKept ? [] : [path];
  });
}

/** Tests whether a partition's `inputs` differ from the hash of its matched deliveries at every point in the ledger. */
function hasUnexplainedPartition({ table, stored, deliveryIndex, ledger }: SourceState): boolean {
  const ledgerIndexes = new Map(ledger.map(({ path }, index) => [path, index]));
  const getLedgerIndex = ({ delivery }: DeliverySlice): number => ledgerIndexes.get(delivery.path) ?? Infinity;
  const isExplained = (period: Period, { inputs }: Partition): boolean => {
    const slices = deliveryIndex.slicesByPeriod.get(period) ?? [];
    const lastIndexes = slices.map(getLedgerIndex).sort((a, b) => b - a);
    return lastIndexes.some((lastIndex) => {
      const slicesByPeriod = new Map([[period, slices.filter((slice) => getLedgerIndex(slice) <= lastIndex)]]);
      const { read } = createDeliveryFingerprinter(table, { ...deliveryIndex, slicesByPeriod }, stored)(period);
      return computeInputsHash(period, read.fingerprint) === inputs;
    });
  };
  return [...stored.partitions].some(
    ([period, partition]) =>
      partition.rows > 0 &&
      partition.version.definitionHash !== table.definitionHash &&
      !isExplained(period, partition),
  );
}

/**
 * Release 0.1.0 stored no globs, so the evidence is a partition that the matched deliveries do not explain, together
 * with either deliveries that no table matches, or a lower row count.
 */
function inferExcludedPaths(context: RunContext, state: SourceState): string[] {
  const unmatchedPaths = listUnmatchedPaths(state);
  const matchProject = createGlobMatcher(
    context.projectGraph.tables.flatMap((table) => (table.kind === "source" ? listGlobs(context, table) : [])),
  );
  const unreadPaths = unmatchedPaths.filter((path) => !matchProject(path));
  const paths = unreadPaths.length === 0 && hasFewerRows(state) ? unmatchedPaths : unreadPaths;
  return paths.length > 0 && hasUnexplainedPartition(state) ? paths : [];
}

function findExcludedPaths(context: RunContext, state: SourceState): string[] {
  // An unpartitioned table is a current state, which another file may replace.
  if (state.table.grain === "all" && !hasFewerRows(state)) return [];
  const { sourceGlobs } = state.stored.manifest;
  return sourceGlobs ? listUnmatchedPaths(state, sourceGlobs) : inferExcludedPaths(context, state);
}

/** Tests, without reading the ledger, whether the table may have been built from a glob that it no longer has. */
function mayHaveLostGlob(table: SourceTable, globs: readonly string[], { manifest, partitions }: StoredTable): boolean {
  return manifest.sourceGlobs
    ? partitions.size > 0 && manifest.sourceGlobs.some((glob) => !globs.includes(glob))
    : [...partitions.values()].some(({ version }) => version.definitionHash !== table.definitionHash);
}

function formatExclusion({ table, stored }: SourceState, paths: readonly string[]): string {
  const [path = ""] = paths;
  const glob = stored.manifest.sourceGlobs?.find((previousGlob) => parsePathPattern(previousGlob).match(path));
  const option = table.defined.suffix.includes("bootstrap") ? "bootstrap" : "source";
  const keepAdvice = isPulled({ glob: path })
    ? `keep the previous input in the ${option} list with archived: true, or, if it was only renamed, set name: "${decodeURIComponent(path.split("/")[2] ?? "")}"`
    : `add files(${glob ? JSON.stringify(glob) : "<the previous glob>"}, { archived: true }) to the ${option} list, with its previous options`;
  return (
    `the ${option} of ${table.defined.name} no longer matches ${formatCount(paths.length, "delivered path")}, such as ${path}. ` +
    `To keep those rows, ${keepAdvice}. To drop them, run "fde backfill ${table.defined.name} --allow-removal".`
  );
}

/** Lists the entities that the request restates without the bootstrap from which they were built. */
function listRemovedBootstraps(context: RunContext, { stored }: TableState): string[] {
  const { snapshot, graph, request, requiredTables } = context;
  if (snapshot.branch !== MAIN_BRANCH || !request.allowsRestatement) return [];
  const tableNames = new Set(graph.tables.map(({ name }) => name));
  return graph.tables.flatMap(({ name, definitionHash }) => {
    const bootstrapName = name + BOOTSTRAP_SUFFIX;
    if (!requiredTables.has(name) || tableNames.has(bootstrapName) || !snapshot.tables[bootstrapName]) return [];
    const partitions = [...(stored.get(name)?.partitions.values() ?? [])];
    return partitions.some(({ version }) => version.definitionHash !== definitionHash) ? [name] : [];
  });
}

const formatBootstrapRemoval = (name: string): string =>
  `${name} was built from a bootstrap, and no longer has one. To keep those rows, restore the bootstrap, with archived: true if its source is gone. To drop them, run "fde backfill ${name} --allow-removal".`;

/** Compares each source table's globs with those in its manifest. A branch is a sandbox, so only main is checked. */
export async function checkExcludedDeliveries(
  context: RunContext,
  tableState: TableState,
  deliveries: IngestResult,
): Promise<ExclusionCheck> {
  const { snapshot, graph, request, requiredTables, getStoredName } = context;
  const deliveryIndexes = new Map(deliveries.deliveryIndexes);
  const globsByTable = new Map<string, readonly string[]>();
  const entityNames = listRemovedBootstraps(context, tableState);
  const removedNames =
    request.allowsRemoval && coversHistory(request) ? entityNames.map((name) => name + BOOTSTRAP_SUFFIX) : [];
  const refusals = request.allowsRemoval ? [] : entityNames.map(formatBootstrapRemoval);
  for (const table of graph.tables.filter((candidate) => candidate.kind === "source")) {
    const globs = listGlobs(context, table);
    const loadedTable = tableState.stored.get(table.name);
    globsByTable.set(table.name, globs);
    if (snapshot.branch !== MAIN_BRANCH || !loadedTable || !mayHaveLostGlob(table, globs, loadedTable)) continue;

    const stored = assertDefined(await snapshot.readTable(getStoredName(table.name)), "stored table");
    const deliveryIndex = assertDefined(deliveryIndexes.get(table.name), "delivery index");
    const ledger = [...(await snapshot.readLedger()), ...deliveries.added];
    const state = { table, globs, stored, deliveryIndex, ledger };
    const paths = findExcludedPaths(context, state);
    if (paths.length === 0) continue;

    const isRequired = requiredTables.has(table.name);
    const isAllowed = request.allowsRemoval && isRequired;
    // The stored globs remain until one backfill of all history has dropped the deliveries.
    if (!isAllowed || !coversHistory(request)) globsByTable.delete(table.name);
    if (isAllowed) continue;
    const { unmatchedGlobs } = deliveryIndex;
    // A glob that has never matched a file is probably mistyped, which fails only its own table.
    const cause = unmatchedGlobs.length > 0 ? `no file matches ${unmatchedGlobs.join(", ")}, and ` : "";
    const message = cause + formatExclusion(state, paths);
    if (isRequired && !cause) refusals.push(message);
    const problem = { path: globs.join(", "), message, blocksTable: true };
    deliveryIndexes.set(table.name, { ...deliveryIndex, problems: [...deliveryIndex.problems, problem] });
  }
  return {
    deliveries: { ...deliveries, deliveryIndexes },
    refusals: deduplicate(refusals),
    globsByTable,
    removedNames,
  };
}
