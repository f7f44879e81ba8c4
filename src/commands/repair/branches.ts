// Extends a repair to the lake's other branches. Their definitions are in other checkouts, so their files can be
// restored here but their partitions cannot be rebuilt.

import { KEY_PREFIXES, parseKeyHash } from "../../lake/keys.ts";
import { readCommit } from "../../lake/log.ts";
import { loadSnapshot, type Snapshot } from "../../lake/snapshot.ts";
import { type Finding, getDeliveriesByRawKey, listObjects } from "../../lake/verify.ts";
import type { Session } from "../../pipeline/session.ts";
import { hashStoredFile } from "../../storage/fetch.ts";
import type { Store } from "../../storage/store.ts";
import { deduplicate, groupBy } from "../../util/collections.ts";
import { createLazy, mapConcurrently } from "../../util/concurrency.ts";
import { extendJournal, readJournal } from "./journal.ts";
import { restoreRawCopies } from "./restore-raw.ts";

const loadOtherBranches = ({ store, commit, branch, root, read }: Snapshot): Promise<Snapshot[]> =>
  mapConcurrently(
    Object.keys(root.branches).filter((name) => name !== branch),
    4,
    (name) => loadSnapshot(store, commit, name, read),
  );

async function listReferencedKeys(snapshot: Snapshot): Promise<string[]> {
  const objects = await listObjects(snapshot, Object.keys(snapshot.tables));
  return deduplicate([...objects.map(({ key }) => key), ...(await getDeliveriesByRawKey(snapshot)).keys()]);
}

/** Returns true if a partition dates from format 1, whose writer read its inputs without verifying their checksums. */
async function hasUnverifiedPartition({ store, tables, readTable }: Snapshot): Promise<boolean> {
  let oldestSeq = Infinity;
  for (const table of await mapConcurrently(Object.keys(tables), 8, (name) => readTable(name)))
    for (const { commit = 1 } of table?.partitions.values() ?? []) oldestSeq = Math.min(oldestSeq, commit);
  return oldestSeq < Infinity && (await readCommit(store, oldestSeq))?.format === 1;
}

/** Journals those of `corruptKeys` from which `snapshot` may have computed partitions. Call it before restoring them. */
async function journalSuspectKeys(snapshot: Snapshot, corruptKeys: ReadonlySet<string>): Promise<void> {
  if (corruptKeys.size === 0 || !(await hasUnverifiedPartition(snapshot))) return;
  const suspectKeys = (await listReferencedKeys(snapshot)).filter((key) => corruptKeys.has(key));
  if (suspectKeys.length > 0) await extendJournal(snapshot, await readJournal(snapshot), suspectKeys);
}

/** Leaves an unfinished repair on each other branch that may have computed partitions from `corruptKeys`. */
export async function journalOtherBranches(head: Snapshot, corruptKeys: ReadonlySet<string>): Promise<void> {
  for (const snapshot of await loadOtherBranches(head)) await journalSuspectKeys(snapshot, corruptKeys);
}

/** Returns a function that overwrites a key with a valid object or raw copy of the same hash, if the lake has one. */
function createDuplicateRestorer(store: Store) {
  const listFilesByHash = createLazy(async () =>
    groupBy([...(await store.list(KEY_PREFIXES.objects)), ...(await store.list(KEY_PREFIXES.raw))], ({ key }) =>
      parseKeyHash(key),
    ),
  );
  return async (corruptKey: string): Promise<boolean> => {
    const hash = parseKeyHash(corruptKey);
    for (const { key } of (await listFilesByHash()).get(hash) ?? [])
      if ((await hashStoredFile(store, key)) === hash && (await store.copy(key, corruptKey))) return true;
    return false;
  };
}

/** Checks the other branches' files that are not in `validKeys`, restores the corrupt ones, and reports what is left. */
export async function restoreOtherBranches(session: Session, head: Snapshot, validKeys: Set<string>) {
  const { store } = head;
  const restoreFromDuplicate = createDuplicateRestorer(store);
  const findings: Finding[] = [];
  let restoredCount = 0;
  for (const snapshot of await loadOtherBranches(head)) {
    const { branch } = snapshot;
    const uncheckedKeys = (await listReferencedKeys(snapshot)).filter((key) => !validKeys.has(key));
    const corruptKeys = new Set<string>();
    await mapConcurrently(uncheckedKeys, 8, async (key) => {
      session.services.signal?.throwIfAborted();
      ((await hashStoredFile(store, key)) === parseKeyHash(key) ? validKeys : corruptKeys).add(key);
    });
    if (corruptKeys.size > 0) await journalOtherBranches(head, corruptKeys);
    const unrestoredKeys: string[] = [];
    for (const key of corruptKeys) if (!(await restoreFromDuplicate(key))) unrestoredKeys.push(key);
    const restoredRawKeys = await restoreRawCopies({ ...session, branch }, snapshot, unrestoredKeys);
    const invalidKeys = unrestoredKeys.filter((key) => !restoredRawKeys.includes(key));
    restoredCount += corruptKeys.size - invalidKeys.length;
    const fix = `Run "fde verify --repair --branch ${branch}" with that branch's definitions, or delete the branch.`;
    findings.push(
      ...invalidKeys.map((key) => ({
        where: key,
        message: `branch ${branch} needs this corrupt or missing file. ${fix}`,
      })),
      ...(await readJournal(snapshot)).map(({ key }) => ({
        where: key,
        message: `branch ${branch} may have partitions computed from a corrupt file. ${fix}`,
      })),
    );
  }
  return { restoredCount, rebuiltCount: 0, findings };
}
