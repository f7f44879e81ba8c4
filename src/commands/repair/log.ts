// `verify --repair` for corrupt log entries.
//
// If the last entry is corrupt, the repair first appends a commit after it. That is a create-if-absent like any other,
// so of several repairs and writers exactly one determines the lake's state. Only then is the corrupt entry
// overwritten, which affects nothing but the history. A repair that stops between the two is finished by the next.

import { createDocumentReader, createPack } from "../../lake/documents.ts";
import { getLogKey } from "../../lake/keys.ts";
import { type Commit, createCommit, MAIN_BRANCH, serializeCommit } from "../../lake/log.ts";
import { type CorruptEntry, inspectLog, type LogInspection } from "../../lake/log-recovery.ts";
import { loadSnapshot, writeCommit } from "../../lake/snapshot.ts";
import type { Session } from "../../pipeline/session.ts";
import { listHiveFiles } from "../../publish/hive.ts";
import { beginPublish, cancelPublish, publishCommit } from "../../publish/publish.ts";
import type { Store } from "../../storage/store.ts";
import { deduplicate } from "../../util/collections.ts";
import { assertDefined } from "../../util/errors.ts";
import { formatList } from "../../util/format.ts";
import { buildFallbackState, type FallbackState } from "./lost-commits.ts";

const MAX_LISTED_NAMES = 20;

export interface LogRepair {
  /** The number of a commit whose log entry was corrupt. */
  readonly commit: number;
  /** False if its changes are lost. */
  readonly recovered: boolean;
  readonly message: string;
}

function formatNames(names: readonly string[]): string {
  const overflow = names.length > MAX_LISTED_NAMES ? [`${names.length - MAX_LISTED_NAMES} more`] : [];
  return formatList([...names.slice(0, MAX_LISTED_NAMES), ...overflow], "and");
}

function describeLoss(lastValid: Commit | undefined, { changedTables, lostEntries, erasures }: FallbackState): string {
  const entryNames = deduplicate(lostEntries.map(({ kind, path }) => `the ${kind} of ${path}`));
  const hasUnfinishedErasure = erasures.length > 0 || lastValid?.command.startsWith("erase ");
  return [
    `The lake is ${lastValid ? `back at the state of commit ${lastValid.seq}` : "empty again"}.`,
    ...(changedTables.length > 0 ? [`Changes to ${formatNames(changedTables)} are undone.`] : []),
    ...(entryNames.length > 0 ? [`The ledger no longer has ${formatNames(entryNames)}.`] : []),
    "Repeat the command that made it.",
    ...(hasUnfinishedErasure ? ['Erasures stay in force. Repeat the last "fde erase", which may be unfinished.'] : []),
  ].join(" ");
}

/** Replaces each corrupt entry with its recovered commit, or else with a marker that has the next commit's root. */
async function overwriteEntries(store: Store, entries: readonly CorruptEntry[], validCommits: readonly Commit[]) {
  const commits = [...validCommits, ...entries.flatMap(({ recoveredCommit }) => recoveredCommit ?? [])].sort(
    (a, b) => a.seq - b.seq,
  );
  for (const { seq, text, recoveredCommit } of entries) {
    const { root, time } = assertDefined(
      commits.find((commit) => commit.seq > seq),
      "commit after a corrupt entry",
    );
    const marker = createCommit(undefined, { command: "(lost)", branch: MAIN_BRANCH, changed: {}, root });
    // The id of commit 1 identifies the lake to its destinations.
    const id = /"id":"([0-9a-f]+)"/.exec(text)?.[1] ?? marker.id;
    const commit = recoveredCommit ?? { ...marker, id, seq, time, isLost: true };
    // The entry may have been restored meanwhile, by another repair or from a backup.
    if ((await store.get(getLogKey(seq)))?.toString() === text)
      await store.put(getLogKey(seq), serializeCommit(commit));
  }
}

/** Appends the commit that follows the corrupt last entry, and publishes it. Returns a description of what was lost. */
async function commitRepair({ services, graph }: Session, inspection: LogInspection): Promise<string | "conflict"> {
  const { store } = services;
  const { validCommits, corruptEntries, attempts } = inspection;
  const lastSeq = assertDefined(corruptEntries.at(-1), "corrupt entry").seq;
  const lastValid = [...validCommits, ...corruptEntries.flatMap(({ recoveredCommit }) => recoveredCommit ?? [])]
    .sort((a, b) => a.seq - b.seq)
    .at(-1);
  const base = await loadSnapshot(store, lastValid, MAIN_BRANCH, createDocumentReader(store, "store"));
  const pack = createPack();
  const isRecovered = lastValid?.seq === lastSeq;
  const lostAttempts = attempts.filter(({ commit }) => !isRecovered && (!commit || commit.seq > (lastValid?.seq ?? 0)));
  const fallback = await buildFallbackState(base, lostAttempts, pack);
  const hiveFiles = await listHiveFiles(base, fallback.changedTables, true);
  const pendingCommit = { command: `repair ${lastSeq}`, pack, root: fallback.root, changes: [] };
  const { pendingPublish } = await beginPublish(base, { ...services, config: graph.config }, pendingCommit, {
    changes: hiveFiles.flatMap(({ change }) => change ?? []),
  });
  const publish = assertDefined(pendingPublish, "pending publish");
  try {
    const commit = await writeCommit(base, pendingCommit, { seq: lastSeq, time: lastValid?.time });
    if (commit === "conflict") return await cancelPublish(publish).then(() => commit);
    await overwriteEntries(store, corruptEntries, [...validCommits, commit]);
    await publishCommit({ commit, pendingPublish });
    return describeLoss(lastValid, fallback);
  } finally {
    publish.lease.release();
  }
}

/** Repairs every corrupt log entry. The log must have no gap. */
export async function repairLog(session: Session): Promise<LogRepair[]> {
  const { store } = session.services;
  const inspection = await inspectLog(store);
  const { validCommits, corruptEntries } = inspection;
  const lastValidSeq = validCommits.at(-1)?.seq ?? 0;
  const isHeadCorrupt = corruptEntries.some(({ seq }) => seq > lastValidSeq);
  const loss = isHeadCorrupt ? await commitRepair(session, inspection) : undefined;
  if (loss === "conflict") return repairLog(session);
  if (!isHeadCorrupt) await overwriteEntries(store, corruptEntries, validCommits);
  const isSuperseded = (seq: number): boolean =>
    seq < lastValidSeq || corruptEntries.some((entry) => entry.seq > seq && entry.recoveredCommit);
  return corruptEntries.map(({ seq, recoveredCommit }) => {
    const consequence = isSuperseded(seq) ? "It can no longer be queried or restored. Later commits are intact." : loss;
    const message = recoveredCommit
      ? `Recovered commit ${seq} (${recoveredCommit.command}) from its metadata. Nothing is lost.`
      : `Commit ${seq} is lost. ${consequence}`;
    return { commit: seq, recovered: Boolean(recoveredCommit), message };
  });
}
