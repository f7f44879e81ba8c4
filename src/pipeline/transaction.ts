// Commits changes under optimistic concurrency.

import { setTimeout as sleep } from "node:timers/promises";
import { MAIN_BRANCH } from "../lake/log.ts";
import {
  isCommitConflict,
  loadHeadSnapshot,
  type PendingCommit,
  type Snapshot,
  writeCommit,
} from "../lake/snapshot.ts";
import { beginPublish, type CommitResult, cancelPublish, publishCommit } from "../publish/publish.ts";
import { FdeError } from "../util/errors.ts";
import type { Session } from "./session.ts";

const MAX_ATTEMPTS = 50;

interface PreparedChanges {
  readonly pendingCommit: PendingCommit | undefined;
}

/** Writes the publish intent and then the log entry, so that a crash cannot leave a commit that nothing publishes. */
async function commitChanges(
  { graph, services: { checksums, engine, dir, signal, onProgress } }: Session,
  snapshot: Snapshot,
  pendingCommit: PendingCommit | undefined,
): Promise<CommitResult | "conflict"> {
  // A branch's checkout may have another config, or another path to the lake, so it writes no published file.
  if (snapshot.branch !== MAIN_BRANCH) {
    const commit = pendingCommit && (await writeCommit(snapshot, pendingCommit));
    return commit === "conflict" ? commit : { commit, pendingPublish: undefined, publishNotes: [] };
  }
  const { pendingPublish, publishNotes } = await beginPublish(
    snapshot,
    { config: graph.config, definedTables: graph.tables, checksums, engine, dir, signal, onProgress },
    pendingCommit,
  );
  if (!pendingCommit || !pendingPublish) return { commit: undefined, pendingPublish, publishNotes };
  const commit = await writeCommit(snapshot, pendingCommit).catch((error) => {
    // The log entry may exist despite the error, so the intent stays for the next run.
    pendingPublish.lease.release();
    throw error;
  });
  if (commit !== "conflict") return { commit, pendingPublish, publishNotes };
  await cancelPublish(pendingPublish);
  return "conflict";
}

/**
 * Commits the changes that `prepare` returns for the head. If another writer commits first, `prepare` is called again
 * on that commit: applying the old changes would lose the other writer's. Pass the result to `publishCommit`.
 */
export async function commitWithRetry<T extends PreparedChanges>(
  session: Session,
  prepare: (snapshot: Snapshot) => Promise<T>,
): Promise<T & CommitResult> {
  const { store, signal } = session.services;
  for (let attempt = 1; attempt <= MAX_ATTEMPTS; attempt++) {
    const snapshot = await loadHeadSnapshot(store, session.branch);
    const prepared = await prepare(snapshot).catch(async (error) => {
      if (await isCommitConflict(store, snapshot.commit, error)) return undefined;
      throw error;
    });
    signal?.throwIfAborted();
    const result = prepared ? await commitChanges(session, snapshot, prepared.pendingCommit) : "conflict";
    if (prepared && result !== "conflict") return { ...prepared, ...result };
    await sleep(Math.random() * 10 * attempt);
  }
  throw new FdeError(
    "system",
    `Other writers committed first ${MAX_ATTEMPTS} times. Nothing is lost: run the command again.`,
  );
}

/** Commits the changes that `prepare` returns, and publishes them. */
export async function commitAndPublish<T extends PreparedChanges>(
  session: Session,
  prepare: (snapshot: Snapshot) => Promise<T>,
): Promise<T & CommitResult> {
  const result = await commitWithRetry(session, prepare);
  await publishCommit(result);
  return result;
}
