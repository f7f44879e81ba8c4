// aliases.json is shared with main, so a promotion on a branch is recorded in the branch. It overrides the file there.

import type { Aliases } from "../graph/types.ts";
import { MAIN_BRANCH } from "../lake/log.ts";
import type { PendingCommit, Snapshot } from "../lake/snapshot.ts";
import { getOwnProperty } from "../util/collections.ts";
import { assertDefined } from "../util/errors.ts";
import { readLakeAliases } from "./alias-switch.ts";
import type { RunSpec } from "./run-options.ts";

/** Returns the aliases that were promoted on the snapshot's branch, except those that it has switched again since. */
export async function readBranchPromotions(snapshot: Snapshot): Promise<Aliases> {
  const promotions = Object.entries(getOwnProperty(snapshot.root.branches, snapshot.branch)?.promotedAliases ?? {});
  if (promotions.length === 0) return {};
  const lakeAliases = await readLakeAliases(snapshot, {});
  return Object.fromEntries(promotions.filter(([name, target]) => getOwnProperty(lakeAliases, name) === target));
}

/** Adds the promotion in `spec`, if it has one, to a commit on a branch other than main. */
export function recordBranchPromotion(
  { branch }: Snapshot,
  { promotedName, promotedAliases }: RunSpec,
  pendingCommit: PendingCommit | undefined,
): PendingCommit | undefined {
  if (!pendingCommit || !promotedName || branch === MAIN_BRANCH) return pendingCommit;
  const { root } = pendingCommit;
  const state = assertDefined(root.branches[branch], "branch");
  const target = assertDefined(promotedAliases?.[promotedName], "promoted table");
  const nextState = { ...state, promotedAliases: { ...state.promotedAliases, [promotedName]: target } };
  return { ...pendingCommit, root: { ...root, branches: { ...root.branches, [branch]: nextState } } };
}
