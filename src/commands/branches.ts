import { isVisibleTable } from "../graph/types.ts";
import { createPack } from "../lake/documents.ts";
import { hasBranchDeliveries } from "../lake/ledger-branches.ts";
import { removeBranchEntries } from "../lake/ledger-pages.ts";
import { MAIN_BRANCH } from "../lake/log.ts";
import type { Snapshot } from "../lake/snapshot.ts";
import { loadHead, type Session } from "../pipeline/session.ts";
import { commitAndPublish } from "../pipeline/transaction.ts";
import { getOwnProperty } from "../util/collections.ts";
import { throwUsageError } from "../util/errors.ts";
import { suggestName } from "../util/format.ts";
import { readJournal } from "./repair/journal.ts";

export interface BranchInfo {
  readonly name: string;
  /** The tables that differ between this branch and main. */
  readonly differs: readonly string[];
}

export async function listBranches(session: Session): Promise<BranchInfo[]> {
  const { branches } = (await loadHead(session)).root;
  const mainTables = branches[MAIN_BRANCH]?.tables ?? {};
  return Object.entries(branches).map(([name, { tables }]) => ({
    name,
    differs: Object.keys({ ...mainTables, ...tables }).filter(
      (table) => isVisibleTable(table) && getOwnProperty(tables, table) !== getOwnProperty(mainTables, table),
    ),
  }));
}

/** Deletes the branch `name` and its ledger entries. The next gc deletes the files that only that branch referenced. */
export async function deleteBranch(session: Session, name: string): Promise<{ readonly commit: number | null }> {
  const prepareDeletion = async ({ root, read, readLedger }: Snapshot) => {
    const deletableNames = Object.keys(root.branches).filter((branchName) => branchName !== MAIN_BRANCH);
    if (!deletableNames.includes(name))
      throwUsageError(
        name === MAIN_BRANCH
          ? "main cannot be deleted."
          : `There is no branch "${name}". ${suggestName(name, deletableNames)}`,
      );
    const branches = Object.fromEntries(Object.entries(root.branches).filter(([branchName]) => branchName !== name));
    const pack = createPack();
    const ledger = await removeBranchEntries(read, root.ledger, name, pack);
    const hasDeletedDeliveries = hasBranchDeliveries(await readLedger()) || root.hasDeletedDeliveries;
    const command = `branch --delete ${name}`;
    return { pendingCommit: { command, pack, root: { ...root, branches, ledger, hasDeletedDeliveries }, changes: [] } };
  };
  // A commit on main would apply this checkout's `publish` to main's tables.
  const { commit } = await commitAndPublish({ ...session, branch: name }, prepareDeletion);
  const { store } = session.services;
  await store.delete((await readJournal({ store, branch: name })).map(({ key }) => key));
  return { commit: commit?.seq ?? null };
}
