import type { Store } from "../storage/store.ts";
import { getOrCreate, getOwnProperty, groupBy } from "../util/collections.ts";
import { createLazy, mapConcurrently } from "../util/concurrency.ts";
import { getErrorCode, hasErrorKind } from "../util/errors.ts";
import type { PartitionChange } from "./changes.ts";
import { createDocumentReader, type DocumentReader, getPackName, type Pack, type Ref } from "./documents.ts";
import { getPackKey } from "./keys.ts";
import type { LedgerEntry } from "./ledger.ts";
import { selectBranchEntries } from "./ledger-branches.ts";
import { readLedger } from "./ledger-pages.ts";
import {
  appendCommit,
  type Branch,
  type Commit,
  type CommitParent,
  createCommit,
  decodeRoot,
  encodeCommit,
  encodeRoot,
  MAIN_BRANCH,
  type Root,
  readCommit,
  readHead,
} from "./log.ts";
import { joinContents, type Manifest, type StoredTable, type TableContents, type Version } from "./manifest.ts";
import { decodeChunk, decodeManifest } from "./manifest-codec.ts";
import type { StoredChunk } from "./stored-chunk.ts";
import type { StoredCommitCopy } from "./stored-commit.ts";

/** One branch of a lake at one commit. Documents are read when they are first needed. */
export interface Snapshot {
  readonly store: Store;
  /** Absent if the lake has no commit yet. */
  readonly commit: Commit | undefined;
  readonly branch: string;
  readonly root: Root;
  readonly tables: Branch["tables"];
  readonly read: DocumentReader;
  /** Returns the entries that this branch reads: main's and its own. */
  readonly readLedger: () => Promise<LedgerEntry[]>;
  /** Returns the entries of every branch. Those that `readLedger` returns are the same objects. */
  readonly readFullLedger: () => Promise<LedgerEntry[]>;
  readonly readManifest: (table: string) => Promise<Manifest | undefined>;
  /** Reads the months for which `shouldReadMonth` returns true, or all months by default. */
  readonly readTable: (table: string, shouldReadMonth?: (month: string) => boolean) => Promise<StoredTable | undefined>;
  /** Returns those of `keys` that exist and are not pending deletion, so that the next commit may reference them. */
  readonly filterUsableKeys: (keys: readonly string[]) => Promise<Set<string>>;
}

export async function loadSnapshot(
  store: Store,
  commit: Commit | undefined,
  branch = MAIN_BRANCH,
  read = createDocumentReader(store),
): Promise<Snapshot> {
  const root: Root = commit ? decodeRoot(await read(commit.root)) : { ledger: [], branches: {} };
  // A branch that has not been written yet has the tables of main.
  const { tables } = getOwnProperty(root.branches, branch) ?? root.branches[MAIN_BRANCH] ?? { tables: {} };
  const manifests = new Map<string, Promise<Manifest>>();
  const readManifest = async (name: string) => {
    const ref = getOwnProperty(tables, name);
    return ref ? getOrCreate(manifests, name, () => read(ref).then(decodeManifest)) : undefined;
  };
  const versions = new Map<string, Version>();
  const contentsByChunk = new Map<string, Promise<TableContents>>();
  const loadedTables = new Map<string, Promise<StoredTable>>();
  const readChunk = (ref: Ref<StoredChunk>): Promise<TableContents> =>
    getOrCreate(contentsByChunk, ref, async () => decodeChunk(await read(ref), versions));
  const readTable: Snapshot["readTable"] = async (name, shouldReadMonth = () => true) => {
    const manifest = await readManifest(name);
    if (!manifest) return undefined;
    const unread = Object.keys(manifest.chunks).filter((month) => !shouldReadMonth(month));
    const refs = Object.entries(manifest.chunks).flatMap(([month, ref]) => (shouldReadMonth(month) ? [ref] : []));
    return getOrCreate(loadedTables, `${name} ${unread}`, async () => ({
      manifest,
      unread,
      ...joinContents(await Promise.all(refs.map(readChunk))),
    }));
  };
  const readPendingDeletes = createLazy(
    async () => new Set(root.pendingDeletes ? await read(root.pendingDeletes) : []),
  );
  const readFullLedger = createLazy(() => readLedger(read, root.ledger));
  return {
    store,
    commit,
    branch,
    root,
    tables,
    read,
    readManifest,
    readLedger: createLazy(async () => selectBranchEntries(await readFullLedger(), branch)),
    readFullLedger,
    readTable,
    async filterUsableKeys(keys) {
      const pendingDeletes = keys.length > 0 ? await readPendingDeletes() : new Set();
      const stats = await mapConcurrently(keys, 32, async (key) =>
        pendingDeletes.has(key) ? undefined : store.stat(key),
      );
      return new Set(stats.flatMap((stored) => stored?.key ?? []));
    },
  };
}

/**
 * Returns true if `error` is a missing file and a commit follows `commit`: only a later commit lets gc delete its
 * files.
 */
export async function isCommitConflict(store: Store, commit: Commit | undefined, error: unknown): Promise<boolean> {
  const isNotFound = !hasErrorKind(error, "usage") && getErrorCode(error) === "OBJECT_NOT_FOUND";
  return isNotFound && (await readCommit(store, (commit?.seq ?? 0) + 1)) !== undefined;
}

export async function loadHeadSnapshot(
  store: Store,
  branch = MAIN_BRANCH,
  read = createDocumentReader(store),
): Promise<Snapshot> {
  const commit = await readHead(store);
  return loadSnapshot(store, commit, branch, read).catch(async (error) =>
    (await isCommitConflict(store, commit, error)) ? loadHeadSnapshot(store, branch, read) : Promise.reject(error),
  );
}

/** A commit that has not been written yet. `root` may reference documents in `pack`. */
export interface PendingCommit extends Pick<Commit, "command"> {
  readonly changes: readonly PartitionChange[];
  readonly pack: Pack;
  readonly root: Root;
}

export const replaceBranchTables = ({ root, branch }: Snapshot, tables: Branch["tables"]): Root => ({
  ...root,
  branches: { ...root.branches, [branch]: { tables, promotedAliases: root.branches[branch]?.promotedAliases } },
});

export async function writeCommit(
  base: Snapshot,
  { pack, root, command, changes }: PendingCommit,
  parent: CommitParent | undefined = base.commit,
): Promise<Commit | "conflict"> {
  const changed = Object.fromEntries(
    [...groupBy(changes, ({ table }) => table)].map(([table, tableChanges]) => [table, tableChanges.length]),
  );
  const commit = createCommit(parent, { command, branch: base.branch, changed, root: pack.add(encodeRoot(root)) });
  // A repair recovers a corrupt log entry from this copy.
  pack.add<StoredCommitCopy>({ entry: encodeCommit(commit) });
  await pack.write(base.store);
  const result = await appendCommit(base.store, commit);
  // The copy in this pack would otherwise be a second candidate for the other writer's entry.
  if (result === "conflict") await base.store.delete([getPackKey(getPackName(commit.root))]);
  return result;
}
