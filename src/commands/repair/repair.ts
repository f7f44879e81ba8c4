// `verify --repair` for objects and raw copies: restores them, and replaces whatever was derived from corrupt bytes.

import { invalidateSyncStates } from "../../export/sync-state.ts";
import { KEY_PREFIXES, parseKeyHash } from "../../lake/keys.ts";
import { MAIN_BRANCH } from "../../lake/log.ts";
import type { Snapshot } from "../../lake/snapshot.ts";
import type { Finding, StoredObject } from "../../lake/verify.ts";
import { type ExportReport, withDestinationSync } from "../../pipeline/destinations.ts";
import { createWritableServices } from "../../pipeline/services.ts";
import { loadHead, type Session } from "../../pipeline/session.ts";
import { getPublishedKey } from "../../publish/hive.ts";
import { listExistingTables } from "../../publish/locations.ts";
import { republishTables } from "../../publish/publish.ts";
import { getLatestName } from "../../query/views.ts";
import { hashStoredFile } from "../../storage/fetch.ts";
import type { Store } from "../../storage/store.ts";
import { formatMonth } from "../../time/period.ts";
import { mapConcurrently } from "../../util/concurrency.ts";
import type { RowMismatch } from "../recompute.ts";
import { journalOtherBranches, restoreOtherBranches } from "./branches.ts";
import { extendJournal, readJournal } from "./journal.ts";
import { type RebuildResult, rebuildPartitions } from "./rebuild.ts";
import { restoreRawCopies } from "./restore-raw.ts";

export interface RepairResult extends RebuildResult {
  readonly restoredCount: number;
}

export const NOTHING_REPAIRED: RepairResult = { restoredCount: 0, rebuiltCount: 0, findings: [] };

/** `verify` opens a read-only session. */
function enableWrites(session: Session): Session {
  return { ...session, services: createWritableServices(session.services) };
}

/**
 * Finds the objects that `backfill --force` wrote to replace a corrupt one which gc has not deleted yet. Both have
 * the same digests, so the partitions computed from the corrupt one stayed fresh.
 */
async function findReplacementKeys(store: Store, objects: readonly StoredObject[]): Promise<string[]> {
  const removeNonce = (key: string): string => key.slice(0, key.lastIndexOf("_"));
  const currentKeys = new Set(objects.map(({ key }) => key));
  const prefixes = new Set([...currentKeys].map(removeNonce));
  const replaced = (await store.list(KEY_PREFIXES.objects)).filter(
    ({ key }) => !currentKeys.has(key) && prefixes.has(removeNonce(key)),
  );
  const corruptPrefixes = await mapConcurrently(replaced, 8, async ({ key }) => {
    const hash = await hashStoredFile(store, key);
    return hash && hash !== parseKeyHash(key) ? [removeNonce(key)] : [];
  }).then((prefixLists) => new Set(prefixLists.flat()));
  return [...currentKeys].filter((key) => corruptPrefixes.has(removeNonce(key)));
}

async function restoreObject(store: Store, object: StoredObject): Promise<string[]> {
  const source = getPublishedKey(object);
  const isValid = (await hashStoredFile(store, source)) === parseKeyHash(object.key);
  return isValid && (await store.copy(source, object.key)) ? [object.key] : [];
}

/** Republishes the Iceberg and Delta tables that have a converted copy in the month of an object in `restoredKeys`. */
async function discardConvertedCopies(session: Session, objects: readonly StoredObject[], restoredKeys: Set<string>) {
  const { services, graph } = session;
  const objectHashes = new Set(objects.map(({ key }) => parseKeyHash(key)));
  const prefixes = objects
    .filter(({ key }) => restoredKeys.has(key))
    .flatMap(({ table, grain, period }) =>
      [table, getLatestName(table)].map((name) => `/${name}/data/${formatMonth(grain, period)}/`),
    );
  if (prefixes.length === 0) return;
  const isSuspectCopy = ({ key }: { key: string }): boolean =>
    !objectHashes.has(parseKeyHash(key)) && prefixes.some((prefix) => key.includes(prefix));
  const publishedTables = (await listExistingTables(services.store)).filter(({ files = [] }) =>
    files.some(isSuspectCopy),
  );
  if (publishedTables.length > 0)
    await republishTables(await loadHead(session), { ...services, config: graph.config }, [], publishedTables);
}

async function syncDestinations(session: Session): Promise<Finding[]> {
  const { problems } = await withDestinationSync<ExportReport>(session, { ok: true, problems: [], notes: [] });
  return problems.map(({ table, message }) => ({ where: table, message }));
}

/** Sends the head of main to the destinations, which may hold the rows of a lost commit. */
export const syncAfterLogRepair = (readOnlySession: Session): Promise<Finding[]> =>
  syncDestinations({ ...enableWrites(readOnlySession), branch: MAIN_BRANCH });

/** `objects` are those that were checked. `corruptKeys` are the objects and raw copies that failed the check. */
export async function repairFiles(
  readOnlySession: Session,
  head: Snapshot,
  objects: readonly StoredObject[],
  corruptKeys: ReadonlySet<string>,
): Promise<RepairResult> {
  const session = enableWrites(readOnlySession);
  const { store } = head;
  const entries = await readJournal(head);
  const newKeys = [...corruptKeys, ...(await findReplacementKeys(store, objects))];
  if (entries.length + newKeys.length === 0) return NOTHING_REPAIRED;
  await journalOtherBranches(head, new Set(newKeys));
  const journal = await extendJournal(head, entries, newKeys);
  const suspectKeys = new Set(journal.suspectKeys);

  const corruptObjects = objects.filter(({ key }) => corruptKeys.has(key));
  const restoredKeys = new Set([
    ...(await mapConcurrently(corruptObjects, 8, (object) => restoreObject(store, object))).flat(),
    ...(await restoreRawCopies(session, head, [...corruptKeys])),
  ]);
  const restoredCount = restoredKeys.size;
  // With a broken definition the graph is empty, and the journal entry stays for the next repair.
  if (session.graph.tables.length === 0) {
    const message = 'no table definition could be loaded. Run "fde check", then "fde verify --repair".';
    return { restoredCount, rebuiltCount: 0, findings: [{ where: journal.key, message }] };
  }
  const invalidKeys = new Set([...corruptKeys].filter((key) => !restoredKeys.has(key)));
  await invalidateSyncStates(store, new Set(journal.suspectKeys.flatMap((key) => parseKeyHash(key) ?? [])));
  const { rebuiltCount, findings } = await rebuildPartitions(session, { suspectKeys, invalidKeys, mismatches: [] });
  if (head.branch === MAIN_BRANCH) {
    const validKeys = new Set(journal.suspectKeys.filter((key) => !invalidKeys.has(key)));
    await discardConvertedCopies(session, objects, validKeys);
  }
  if (findings.length === 0) await store.delete([journal.key]);
  return { restoredCount, rebuiltCount, findings: [...findings, ...(await syncDestinations(session))] };
}

/** Restores the files of every branch but that of `head`. `validKeys` have passed the check already. */
export async function repairOtherBranches(
  readOnlySession: Session,
  head: Snapshot,
  validKeys: Set<string>,
): Promise<RepairResult> {
  if (Object.keys(head.root.branches).every((name) => name === head.branch)) return NOTHING_REPAIRED;
  const result = await restoreOtherBranches(enableWrites(readOnlySession), head, validKeys);
  return result.restoredCount + result.findings.length > 0 ? result : NOTHING_REPAIRED;
}

/** Recomputes `mismatches`, without cached `map` outputs, and then the partitions that read them. */
export async function repairMismatches(readOnlySession: Session, mismatches: readonly RowMismatch[]) {
  const session = enableWrites(readOnlySession);
  const scope = { suspectKeys: new Set<string>(), invalidKeys: new Set<string>(), mismatches };
  const { rebuiltCount, findings } = await rebuildPartitions(session, scope);
  return { restoredCount: 0, rebuiltCount, findings: [...findings, ...(await syncDestinations(session))] };
}
