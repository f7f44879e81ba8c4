// Plans an erasure: what it will change, and where the records may remain.

import { isAbsolute } from "node:path";
import { findLandingFile } from "../../connectors/files/list.ts";
import { isPulled } from "../../graph/source-inputs.ts";
import { getOwnerName, parseOwnerName } from "../../graph/types.ts";
import { createTextMatcher } from "../../ingest/erasure/matcher.ts";
import { KEY_PREFIXES } from "../../lake/keys.ts";
import { wasRedacted } from "../../lake/ledger.ts";
import { hasBranchDeliveries } from "../../lake/ledger-branches.ts";
import { MAIN_BRANCH } from "../../lake/log.ts";
import type { Snapshot } from "../../lake/snapshot.ts";
import type { Finding } from "../../lake/verify.ts";
import type { Session } from "../../pipeline/session.ts";
import { deduplicate, deduplicateBy, groupBy, sumBy } from "../../util/collections.ts";
import { type ErasureScope, resolveErasureScope } from "./rebuild.ts";
import { removeExtension } from "./retained-paths.ts";
import type { SearchResult } from "./search.ts";

export interface ErasePlan {
  readonly column: string;
  /** The paths whose deliveries contain matching records, with the record count over all their versions. */
  readonly deliveries: readonly { readonly path: string; readonly records: number }[];
  /** Deliveries that may contain matching records and cannot be rewritten. */
  readonly unreadable: readonly Finding[];
  /** False if the lake has never contained the value. It is then only filtered from later deliveries, and the next four lists are empty. */
  readonly purges: boolean;
  /** The tables that are brought up to date. */
  readonly tables: readonly string[];
  /** The subset of `tables` whose outdated partitions are rebuilt with the current definition. */
  readonly outdated: readonly string[];
  /** The tables that are dropped because the project no longer defines them. */
  readonly undefinedTables: readonly string[];
  /** The branches that are deleted. */
  readonly branches: readonly string[];
  /** Where the records may remain. */
  readonly unreached: readonly Finding[];
}

async function listUnreachedLocations(
  session: Session,
  head: Snapshot,
  { erasure, existingErasure, hits }: SearchResult,
  scope: ErasureScope,
) {
  const { services } = session;
  const ledgerDeliveries = (await head.readLedger()).filter((entry) => entry.kind === "delivery");
  // After an interruption it is unknown which erasure redacted a copy, so all redacted copies are included.
  const redactedDeliveries = existingErasure ? ledgerDeliveries.filter(wasRedacted) : [];
  const deliveriesByPath = new Map(
    [...redactedDeliveries, ...hits.flatMap(({ deliveries }) => deliveries)].map((delivery) => [
      delivery.path,
      delivery,
    ]),
  );
  const findings: Finding[] = [];
  const addFinding = (where: string, message: string): unknown => findings.push({ where, message });
  for (const { path, raw, dropped } of deliveriesByPath.values()) {
    if (isPulled({ glob: path }))
      addFinding(path.split("/", 3).join("/"), "the database or function that it came from");
    else if (await findLandingFile(services, path))
      addFinding(
        path,
        raw || dropped ? "a landing file" : "a landing file with keep: false. Changing it creates a new delivery",
      );
  }
  const containsValue = createTextMatcher([erasure]);
  for (const path of deduplicate(ledgerDeliveries.map((entry) => entry.path))) {
    if (containsValue(removeExtension(path)))
      addFinding(path, "this path contains the value, and the ledger retains it");
  }
  for (const table of scope.graph.tables) {
    if (table.kind === "source" && !table.holdsRejects && !scope.searchedTables.has(table.name))
      addFinding(getOwnerName(table), `a source table that does not have this "${erasure.column}"`);
  }
  if (!isAbsolute(head.store.url)) {
    addFinding(head.store.url, "replicas of the bucket, and unfinished uploads");
    addFinding(".fde/", "the caches of other machines and project directories");
  }
  addFinding("elsewhere", "backups, exports, former destinations, and data sent to hooks and logs");
  return deduplicateBy(findings, ({ where, message }) => where + message);
}

/**
 * Returns true if the lake may have rows that the search misses: from files without a raw copy, from an uncommitted
 * run, or from the deliveries of a branch, even a deleted one.
 */
async function hasUnsearchedData({ store, root, readLedger, readFullLedger }: Snapshot): Promise<boolean> {
  if (root.hasDeletedDeliveries || hasBranchDeliveries(await readFullLedger())) return true;
  const referencedKeys = new Set(
    (await readLedger()).flatMap((entry) => (entry.kind === "delivery" && !entry.dropped ? [entry.raw] : [])),
  );
  const tempFiles = await store.list(KEY_PREFIXES.temp);
  return (
    referencedKeys.has(undefined) ||
    tempFiles.length > 0 ||
    (await store.list(KEY_PREFIXES.raw)).some(({ key }) => !referencedKeys.has(key))
  );
}

export async function buildErasePlan(session: Session, head: Snapshot, search: SearchResult): Promise<ErasePlan> {
  const { erasure, existingErasure, hits } = search;
  const pathResults = hits.flatMap(({ deliveries, result }) =>
    deduplicate(deliveries.map(({ path }) => path)).map((path) => ({ path, result })),
  );
  const scope = await resolveErasureScope(
    session,
    head,
    erasure,
    pathResults.map(({ path }) => path),
  );
  const purges = hits.length > 0 || existingErasure !== undefined || (await hasUnsearchedData(head));
  const listOwnerNames = (names: Iterable<string>): string[] =>
    purges ? deduplicate([...names].map(parseOwnerName)).sort() : [];
  const recordCounts = pathResults.flatMap(({ path, result }) =>
    "problem" in result ? [] : [{ path, records: result.records }],
  );
  return {
    column: erasure.column,
    deliveries: [...groupBy(recordCounts, ({ path }) => path)].map(([path, pathCounts]) => ({
      path,
      records: sumBy(pathCounts, ({ records }) => records),
    })),
    unreadable: pathResults.flatMap(({ path, result }) =>
      "problem" in result ? [{ where: path, message: result.problem }] : [],
    ),
    purges,
    tables: listOwnerNames(scope.affectedTables),
    outdated: listOwnerNames(scope.outdated),
    undefinedTables: listOwnerNames(scope.undefinedTables),
    branches: listOwnerNames(Object.keys(head.root.branches).filter((name) => name !== MAIN_BRANCH)),
    unreached: await listUnreachedLocations(session, head, search, scope),
  };
}
