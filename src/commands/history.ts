// The commands that read a lake's log, or add a commit without building partitions.

import { isVisibleTable, parseOwnerName } from "../graph/types.ts";
import { findCommitAtTime, loadEarlierSnapshot } from "../lake/history.ts";
import { type Commit, readCommit } from "../lake/log.ts";
import { replaceTables } from "../lake/replace-tables.ts";
import type { Snapshot } from "../lake/snapshot.ts";
import { recordPreviousTargets } from "../pipeline/alias-history.ts";
import { readLakeAliases } from "../pipeline/alias-switch.ts";
import { findUndefinedTables, getDefinedNames } from "../pipeline/aliasing.ts";
import { type ExportReport, withDestinationSync } from "../pipeline/destinations.ts";
import { loadHead, parseTimeOption, type Session } from "../pipeline/session.ts";
import { commitAndPublish } from "../pipeline/transaction.ts";
import { mapConcurrently } from "../util/concurrency.ts";
import { assertDefined, throwUsageError } from "../util/errors.ts";
import { suggestName } from "../util/format.ts";

/** A commit number, or a time, which selects the latest commit at that time. */
export type CommitName = number | string | Date;

export async function resolveSnapshot({ graph }: Session, head: Snapshot, name: CommitName): Promise<Snapshot> {
  if (typeof name === "number" || /^\d+$/.test(String(name))) return loadEarlierSnapshot(head, Number(name));
  const seq = await findCommitAtTime(
    head,
    parseTimeOption(name, graph.config.timezone, "A commit that is not a number"),
  );
  return seq > 0 ? loadEarlierSnapshot(head, seq) : throwUsageError(`The lake had no commit yet at ${name}.`);
}

export interface LogEntry extends Pick<Commit, "time" | "command" | "branch" | "changed"> {
  readonly commit: number;
  /** False once gc has removed its data. */
  readonly readable: boolean;
}

/** Returns up to `limit` log entries, newest first. */
export async function readLog(session: Session, limit = 20): Promise<LogEntry[]> {
  const { store, commit: head, root } = await loadHead(session);
  const headSeq = head?.seq ?? 0;
  const seqs = Array.from({ length: Math.min(limit, headSeq) }, (_, offset) => headSeq - offset);
  return mapConcurrently(seqs, 16, async (seq) => {
    const { time, command, branch, changed, isLost } = assertDefined(await readCommit(store, seq), "commit");
    return { commit: seq, time, command, branch, changed, readable: !isLost && seq >= (root.oldest ?? 1) };
  });
}

export interface Changed {
  readonly commit: number | null;
  /** How many partitions of each table were replaced or removed. */
  readonly changed: Commit["changed"];
}

const summarizeCommit = ({ commit }: { commit: Commit | undefined }): Changed => ({
  commit: commit?.seq ?? null,
  changed: commit?.changed ?? {},
});

export interface RolledBack extends Changed, ExportReport {}

/** Adds a commit that restores the tables of commit `to`. The ledger is not rolled back. */
export async function runRollback(session: Session, to: CommitName): Promise<RolledBack> {
  const prepareRollback = async (head: Snapshot) => {
    const target = await resolveSnapshot(session, head, to);
    const pendingCommit = await replaceTables(head, target, target.tables, `rollback ${target.commit?.seq}`);
    const [before, after] = [await readLakeAliases(head, {}), await readLakeAliases(target, {})];
    const previousAliasTargets = recordPreviousTargets(head, before, after);
    return {
      pendingCommit: pendingCommit && { ...pendingCommit, root: { ...pendingCommit.root, previousAliasTargets } },
    };
  };
  return withDestinationSync(session, {
    ...summarizeCommit(await commitAndPublish(session, prepareRollback)),
    ok: true,
    problems: [],
    notes: [],
  });
}

/** Removes tables that the project no longer defines. Their deliveries stay in the ledger. */
export async function dropTables(session: Session, names: readonly string[]): Promise<Changed> {
  const prepareDrop = async (head: Snapshot) => {
    const definedNames = getDefinedNames(session.graph);
    const droppableNames = findUndefinedTables(head, session.graph).filter(isVisibleTable);
    for (const name of names) {
      if (definedNames.has(name))
        throwUsageError(
          `"${name}" is still defined, so the next run would build it again. Remove its definition first.`,
        );
      if (!droppableNames.includes(name))
        throwUsageError(`The lake has no undefined table "${name}". ${suggestName(name, droppableNames)}`);
    }
    const remainingTables = Object.entries(head.tables).filter(([name]) => !names.includes(parseOwnerName(name)));
    for (const [name] of remainingTables) {
      const input = (await head.readManifest(name))?.view?.reads.find((read) => names.includes(read));
      if (input) throwUsageError(`The view "${name}" still reads "${input}". Drop both, or backfill the view first.`);
    }
    return {
      pendingCommit: await replaceTables(head, head, Object.fromEntries(remainingTables), `drop ${names.join(" ")}`),
    };
  };
  return summarizeCommit(await commitAndPublish(session, prepareDrop));
}
