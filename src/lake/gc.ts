// Finds the files that no retained commit references. A commit lists them in `pendingDeletes` before any is deleted:
// a writer that started earlier then conflicts and retries, and one that starts later does not reference them.

import type { ObjectInfo } from "../storage/store.ts";
import { mapConcurrently } from "../util/concurrency.ts";
import { assertDefined } from "../util/errors.ts";
import { createCorruptionError, createPack, getPackName, type Ref } from "./documents.ts";
import { findCommitAtTime } from "./history.ts";
import { getPackKey, KEY_PREFIXES } from "./keys.ts";
import { findLogGap, type Root, readCommit } from "./log.ts";
import type { PendingCommit, Snapshot } from "./snapshot.ts";
import type { StoredRoot } from "./stored-commit.ts";

/** Returns the key of every pack, object and raw copy that `roots` reference, and every partition's definition hash. */
async function findReachable({ read }: Snapshot, roots: readonly Ref<StoredRoot>[]) {
  const definitionHashes = new Set<string>();
  const [keys, visitedRefs] = [new Set<string>(), new Set<string>()];
  const visitRefs = async <T>(refs: readonly Ref<T>[], visitDocument: (document: T) => unknown): Promise<void> => {
    await mapConcurrently(refs, 8, async (ref) => {
      if (visitedRefs.has(ref)) return;
      visitedRefs.add(ref);
      keys.add(getPackKey(getPackName(ref)));
      await visitDocument(await read(ref));
    });
  };
  const addKey = (key: string | undefined): unknown => key && keys.add(key);
  await visitRefs(roots, async ({ ledger, branches, condemned: pendingDeletes }) => {
    addKey(pendingDeletes && getPackKey(getPackName(pendingDeletes)));
    await visitRefs(ledger, (entries) => entries.map((entry) => entry.kind === "delivery" && addKey(entry.raw)));
    const manifests = Object.values(branches).flatMap(({ tables }) => Object.values(tables));
    await visitRefs(manifests, ({ chunks }) =>
      visitRefs(Object.values(chunks), ({ versions, partitions }) => {
        for (const { logic: definitionHash } of versions) definitionHashes.add(definitionHash);
        for (const { object } of Object.values(partitions)) addKey(object);
      }),
    );
  });
  return { keys, logics: definitionHashes };
}

export interface Garbage {
  /** The oldest commit that remains readable. */
  readonly oldest: number;
  readonly files: readonly ObjectInfo[];
  /** Absent if no pack, object or raw copy is to be deleted. */
  readonly pendingCommit: PendingCommit | undefined;
  /** Determines which cache entries are still useful. Absent if the lake has no commit. */
  readonly retained: RetainedData | undefined;
}

export interface RetainedData {
  /** The packs, objects and raw copies that exist and are not among `files`. */
  readonly keys: ReadonlySet<string>;
  /** The definition hash of every partition in a retained commit. */
  readonly definitionHashes: ReadonlySet<string>;
}

/** Retains every commit that has been the head since the timestamp `cutoff`, and every file written since then. */
export async function findGarbage(head: Snapshot, cutoff: number): Promise<Garbage> {
  const { store, root, commit } = head;
  // If part of the log is missing, the files of its commits would be mistaken for garbage.
  if (!commit) return { oldest: 1, files: [], pendingCommit: undefined, retained: undefined };
  const missingLogKey = await findLogGap(store);
  if (missingLogKey) throw createCorruptionError(store, missingLogKey, "missing");
  const oldest = Math.max(root.oldest ?? 1, await findCommitAtTime(head, cutoff));
  const seqs = Array.from({ length: commit.seq + 1 - oldest }, (_, index) => oldest + index);
  const roots = await mapConcurrently(
    seqs,
    16,
    async (seq) => assertDefined(await readCommit(store, seq), "retained commit").root,
  );
  const { keys: liveKeys, logics: definitionHashes } = await findReachable(head, roots);
  // An earlier gc may still be deleting these, whatever their age.
  const previousDeletes = new Set(root.pendingDeletes ? await head.read(root.pendingDeletes) : []);
  const isOld = ({ modified }: ObjectInfo): boolean => modified <= cutoff;
  const storedFiles = (
    await mapConcurrently([KEY_PREFIXES.packs, KEY_PREFIXES.objects, KEY_PREFIXES.raw], 3, (keyPrefix) =>
      store.list(keyPrefix),
    )
  ).flat();
  const unreferencedFiles = storedFiles.filter(
    (file) => !liveKeys.has(file.key) && (isOld(file) || previousDeletes.has(file.key)),
  );
  // Deleting a single pack writes a new pack, which the next gc would delete in turn, indefinitely.
  const pendingDeletes =
    unreferencedFiles.length === 1 && unreferencedFiles[0]?.key.startsWith(KEY_PREFIXES.packs) ? [] : unreferencedFiles;

  const retainedKeys = new Set(storedFiles.map(({ key }) => key));
  for (const { key } of pendingDeletes) retainedKeys.delete(key);

  const pack = createPack();
  const nextRoot: Root = { ...root, oldest, pendingDeletes: pack.add(pendingDeletes.map(({ key }) => key)) };
  const pendingCommit = pendingDeletes.length > 0 ? { command: "gc", pack, root: nextRoot, changes: [] } : undefined;
  return {
    oldest: pendingCommit ? oldest : (root.oldest ?? 1),
    files: pendingDeletes,
    pendingCommit,
    retained: { keys: retainedKeys, definitionHashes },
  };
}
