// Finds corrupt log entries, and what the packs still record of their commits. A pack is durable before its log entry
// is created, and its last document is a copy of that entry.

import type { Store } from "../storage/store.ts";
import { mapConcurrently } from "../util/concurrency.ts";
import { hasErrorKind } from "../util/errors.ts";
import { createDocumentReader, getPackName, type Ref, readLastDocument } from "./documents.ts";
import { getLogKey, getPackKey, KEY_PREFIXES } from "./keys.ts";
import { assertSupportedFormat, type Commit, decodeCommit, listCommitNumbers, parseCommit } from "./log.ts";
import type { StoredCommitCopy, StoredRoot } from "./stored-commit.ts";

/** A pack that no valid log entry names. Its writer stopped, lost a conflict, or made an entry that is now corrupt. */
export interface CommitAttempt {
  readonly root: Ref<StoredRoot>;
  /** Absent in a pack of release 0.1.0. */
  readonly commit: Commit | undefined;
}

export interface CorruptEntry {
  readonly seq: number;
  /** What is left of the entry. */
  readonly text: string;
  /** Its commit, if exactly one pack can be its own. */
  readonly recoveredCommit: Commit | undefined;
}

export interface LogInspection {
  readonly validCommits: readonly Commit[];
  readonly corruptEntries: readonly CorruptEntry[];
  readonly attempts: readonly CommitAttempt[];
}

async function readAttempts(store: Store, validCommits: readonly Commit[]): Promise<CommitAttempt[]> {
  const namedKeys = new Set(validCommits.map(({ root }) => getPackKey(getPackName(root))));
  const packs = (await store.list(KEY_PREFIXES.packs)).filter(({ key }) => !namedKeys.has(key));
  const attempts = await mapConcurrently(packs, 4, async ({ key }): Promise<CommitAttempt[]> => {
    const last = await readLastDocument<StoredCommitCopy | StoredRoot>(store, key);
    if (!last) return [];
    if ("entry" in last.document)
      return [{ root: last.document.entry.root, commit: decodeCommit(last.document.entry) }];
    return "branches" in last.document ? [{ root: last.ref as Ref<StoredRoot>, commit: undefined }] : [];
  });
  return attempts.flat();
}

function findOwnCommit(attempts: readonly CommitAttempt[], seq: number, text: string): Commit | undefined {
  const idPrefix = /"id":"([0-9a-f]*)/.exec(text)?.[1] ?? "";
  const commits = attempts.flatMap(({ commit }) =>
    commit?.seq === seq && commit.id.startsWith(idPrefix) ? [commit] : [],
  );
  return commits.length === 1 ? commits[0] : undefined;
}

const isRootReadable = (store: Store, { root }: Commit): Promise<boolean> =>
  createDocumentReader(
    store,
    "store",
  )(root).then(
    () => true,
    (error) => (hasErrorKind(error, "system") ? false : Promise.reject(error)),
  );

/** Reads every log entry, and the packs that no entry names if one is corrupt. */
export async function inspectLog(store: Store): Promise<LogInspection> {
  const entries = await mapConcurrently(await listCommitNumbers(store), 16, async (seq) => {
    const bytes = (await store.get(getLogKey(seq))) ?? Buffer.alloc(0);
    return { seq, text: bytes.toString(), commit: parseCommit(store, seq, bytes) };
  });
  // The last entry may be valid JSON with a corrupt `root`. Only its copy tells that from a corrupt pack.
  const lastCommit = entries.at(-1)?.commit;
  const suspectCommit = lastCommit && !(await isRootReadable(store, lastCommit)) ? lastCommit : undefined;
  const trustedCommits = entries.flatMap(({ commit }) => (commit && commit !== suspectCommit ? [commit] : []));
  const attempts = trustedCommits.length < entries.length ? await readAttempts(store, trustedCommits) : [];
  const corruptEntries = entries.flatMap(({ seq, text, commit }): CorruptEntry[] => {
    if (commit && commit !== suspectCommit) return [];
    const recoveredCommit = findOwnCommit(attempts, seq, text);
    if (commit && (!recoveredCommit || recoveredCommit.root === commit.root)) return [];
    assertSupportedFormat(store, recoveredCommit?.format ?? Number(/^\{"format":(\d+),/.exec(text)?.[1]));
    return [{ seq, text, recoveredCommit }];
  });
  const corruptSeqs = new Set(corruptEntries.map(({ seq }) => seq));
  const validCommits = entries.flatMap(({ seq, commit }) => (commit && !corruptSeqs.has(seq) ? [commit] : []));
  return { validCommits, corruptEntries, attempts };
}
