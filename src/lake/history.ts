// Finds and loads earlier commits.
import { assertDefined, throwUsageError } from "../util/errors.ts";
import { type Commit, readCommit } from "./log.ts";
import { loadSnapshot, type Snapshot } from "./snapshot.ts";

/** Returns the number of the last commit made at or before `instant`, or 0 if there is none. */
export async function findCommitAtTime({ store, commit: head }: Snapshot, instant: number): Promise<number> {
  let [low, high] = [0, head?.seq ?? 0];
  while (low < high) {
    const middle = (low + high + 1) >>> 1;
    if (Date.parse(assertDefined(await readCommit(store, middle), "commit before the head").time) <= instant)
      low = middle;
    else high = middle - 1;
  }
  return low;
}

/** Loads the branch of `head` at commit `seq`. Throws a usage error if that commit is absent or no longer readable. */
export async function loadEarlierSnapshot(
  head: Snapshot,
  seq: number,
): Promise<Snapshot & { readonly commit: Commit }> {
  const commit = seq > 0 ? await readCommit(head.store, seq) : undefined;
  if (!commit)
    throwUsageError(
      `There is no commit ${seq}. ${head.commit ? `The last is ${head.commit.seq}: see "fde log".` : "The lake has none yet."}`,
    );
  if (commit.isLost) throwUsageError(`Commit ${seq} is lost, because its log entry was corrupt. See "fde log".`);
  const { oldest = 1 } = head.root;
  if (seq < oldest)
    throwUsageError(
      `gc has removed the data of commit ${seq}, or an erasure has. The oldest that can be read is ${oldest}.`,
    );
  return { ...(await loadSnapshot(head.store, commit, head.branch, head.read)), commit };
}
