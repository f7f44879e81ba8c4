// The log is the only commit point: entry N exists once, made by create-if-absent, and is never deleted. Only
// a repair overwrites an entry, and only a corrupt one.

import type { Store } from "../storage/store.ts";
import { mapRecordValues } from "../util/collections.ts";
import { FdeError, hasErrorKind, throwUsageError } from "../util/errors.ts";
import { createNonce } from "../util/hash.ts";
import { parseJson, type Ref } from "./documents.ts";
import { getLogKey, HEAD_HINT_KEY, KEY_PREFIXES } from "./keys.ts";
import type { LedgerRefs } from "./ledger-pages.ts";
import type { StoredBranch, StoredCommit, StoredRoot } from "./stored-commit.ts";
import type { StoredManifest } from "./stored-manifest.ts";
import { type Extensible, getUnknownFields, type KnownKeys } from "./unknown-fields.ts";

/** A format-1 lake is a valid format-2 lake, so its next commit is the whole migration. */
export const LAKE_FORMAT = 2;
export const MAIN_BRANCH = "main";

export interface Branch extends Extensible {
  readonly tables: Readonly<Record<string, Ref<StoredManifest>>>;
  /** The target that `promote` last gave each alias on this branch. Absent on main, where aliases.json has them. */
  readonly promotedAliases?: StoredBranch["promotedAliases"];
}

/** The whole state of a lake. */
export interface Root extends Extensible {
  readonly ledger: LedgerRefs;
  readonly branches: Readonly<Record<string, Branch>>;
  /** For each alias on main, the targets that a switch or a rollback has replaced. */
  readonly previousAliasTargets?: StoredRoot["previousAliasTargets"];
  /** The oldest commit that is still readable after gc. */
  readonly oldest?: number | undefined;
  /** Keys that gc is deleting, which no later commit may reference. */
  readonly pendingDeletes?: Ref<readonly string[]> | undefined;
  /** Set once deliveries have been deleted with their branch. Caches may still hold rows that came from them. */
  readonly hasDeletedDeliveries?: true | undefined;
}

export interface Commit {
  readonly format: number;
  readonly seq: number;
  readonly id: string;
  readonly time: string;
  readonly command: string;
  readonly branch: string;
  /** How many partitions of each table were replaced or removed. */
  readonly changed: Readonly<Record<string, number>>;
  readonly root: Ref<StoredRoot>;
  /** Set on the entry that replaces a corrupt one which could not be recovered. Its `root` is the next commit's. */
  readonly isLost?: true | undefined;
}

const BRANCH_KEYS: KnownKeys<StoredBranch> = { tables: true, promotedAliases: true };
const ROOT_KEYS: KnownKeys<StoredRoot> = {
  ledger: true,
  branches: true,
  previousAliasTargets: true,
  oldest: true,
  condemned: true,
  deletedDeliveries: true,
};

const encodeBranch = (branch: Branch): StoredBranch => ({
  tables: branch.tables,
  promotedAliases: branch.promotedAliases,
  ...branch.unknownFields,
});

const decodeBranch = (stored: StoredBranch): Branch => ({
  tables: stored.tables,
  promotedAliases: stored.promotedAliases,
  unknownFields: getUnknownFields(stored, BRANCH_KEYS),
});

export const encodeRoot = (root: Root): StoredRoot => ({
  ledger: root.ledger,
  branches: mapRecordValues(root.branches, encodeBranch),
  previousAliasTargets: root.previousAliasTargets,
  oldest: root.oldest,
  condemned: root.pendingDeletes,
  deletedDeliveries: root.hasDeletedDeliveries,
  ...root.unknownFields,
});

export const decodeRoot = (stored: StoredRoot): Root => ({
  ledger: stored.ledger,
  branches: mapRecordValues(stored.branches, decodeBranch),
  previousAliasTargets: stored.previousAliasTargets,
  oldest: stored.oldest,
  pendingDeletes: stored.condemned,
  hasDeletedDeliveries: stored.deletedDeliveries,
  unknownFields: getUnknownFields(stored, ROOT_KEYS),
});

export const encodeCommit = (commit: Commit): StoredCommit => ({
  format: commit.format,
  seq: commit.seq,
  id: commit.id,
  time: commit.time,
  command: commit.command,
  branch: commit.branch,
  changed: commit.changed,
  root: commit.root,
  lost: commit.isLost,
});

export const serializeCommit = (commit: Commit): string => JSON.stringify(encodeCommit(commit));

export const decodeCommit = (stored: StoredCommit): Commit => ({
  format: stored.format,
  seq: stored.seq,
  id: stored.id,
  time: stored.time,
  command: stored.command,
  branch: stored.branch,
  changed: stored.changed,
  root: stored.root,
  ...(stored.lost && { isLost: true }),
});

export function assertSupportedFormat(store: Store, format: number): void {
  if (format > LAKE_FORMAT)
    throwUsageError(
      `The lake at ${store.url} has format ${format}, and this fde reads up to ${LAKE_FORMAT}. Upgrade fde.`,
    );
}

/** Returns undefined if `bytes` is not a valid entry for commit `seq`. */
export function parseCommit(store: Store, seq: number, bytes: Buffer): Commit | undefined {
  const stored = parseJson<StoredCommit>(bytes);
  if (!stored) return undefined;
  assertSupportedFormat(store, stored.format);
  const isValid = stored.seq === seq && typeof stored.root === "string" && !Number.isNaN(Date.parse(stored.time));
  return isValid ? decodeCommit(stored) : undefined;
}

export async function readCommit(store: Store, seq: number): Promise<Commit | undefined> {
  const bytes = await store.get(getLogKey(seq));
  if (!bytes) return undefined;
  const commit = parseCommit(store, seq, bytes);
  if (commit) return commit;
  throw new FdeError("system", `${store.url}/${getLogKey(seq)} is corrupt. Run "fde verify --repair".`);
}

/** Returns the sequence numbers of the existing log entries, in ascending order. */
export async function listCommitNumbers(store: Store): Promise<number[]> {
  const keys = (await store.list(KEY_PREFIXES.log)).map(({ key }) => key).sort();
  return keys.flatMap((key) => /\/(\d{10})\.json$/.exec(key)?.slice(1).map(Number) ?? []);
}

/** Returns the key of the first missing log entry. Probing for the head may not find the commits after such a gap. */
export async function findLogGap(store: Store): Promise<string | undefined> {
  for (const [index, seq] of (await listCommitNumbers(store)).entries()) {
    // A listing may omit an entry that is created while it runs, and still include the next.
    if (seq !== index + 1) return (await store.stat(getLogKey(index + 1))) ? undefined : getLogKey(index + 1);
  }
  return undefined;
}

/** Returns the last commit. The search starts from a hint that may be stale, wrong or absent. */
export async function readHead(store: Store): Promise<Commit | undefined> {
  const readCommitIfPositive = async (seq = 0) => (seq > 0 ? readCommit(store, seq) : undefined);
  const hintedSeq = Number((await store.get(HEAD_HINT_KEY))?.toString());
  let head =
    (await readCommitIfPositive(hintedSeq)) ?? (await readCommitIfPositive((await listCommitNumbers(store)).at(-1)));
  for (let step = 1; ; ) {
    const laterCommit = await readCommit(store, (head?.seq ?? 0) + step);
    if (!laterCommit && step === 1) return head;
    [head, step] = laterCommit ? [laterCommit, step * 2] : [head, 1];
  }
}

export interface CommitParent {
  readonly seq: number;
  readonly time: string | undefined;
}

/** Returns the commit that follows `parent`, without writing it. */
export function createCommit(
  parent: CommitParent | undefined,
  content: Pick<Commit, "command" | "branch" | "changed" | "root">,
): Commit {
  // `query --at TIME` searches the log, so times must not go backwards even if a clock does.
  const time = new Date(Math.max(Date.now(), parent?.time ? Date.parse(parent.time) : 0)).toISOString();
  return { format: LAKE_FORMAT, seq: (parent?.seq ?? 0) + 1, id: createNonce(), time, ...content };
}

const MAX_CREATE_ATTEMPTS = 5;

/** Creates the log entry of `commit`. Returns "conflict" if another writer has already created that entry. */
export async function appendCommit(store: Store, commit: Commit): Promise<Commit | "conflict"> {
  const { seq } = commit;
  for (let attempt = 0; attempt < MAX_CREATE_ATTEMPTS; attempt++) {
    const isCreated = (await store.create(getLogKey(seq), serializeCommit(commit))) === "created";
    // After a lost response, an existing entry may be this writer's, and an absent one may still appear.
    const storedCommit = isCreated ? commit : await readCommit(store, seq);
    if (!storedCommit) continue;
    if (storedCommit.id !== commit.id) return "conflict";
    await store
      .put(HEAD_HINT_KEY, String(seq), "disposable")
      .catch((error) => (hasErrorKind(error, "system") ? undefined : Promise.reject(error)));
    return commit;
  }
  throw new FdeError("system", `${store.url} did not confirm commit ${seq}. Nothing is lost: run the command again.`);
}
