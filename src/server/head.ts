// Follows the head of the lake's log for a long-lived reader.
import { type Commit, MAIN_BRANCH, readCommit, readHead } from "../lake/log.ts";
import { isCommitConflict, loadSnapshot, type Snapshot } from "../lake/snapshot.ts";
import type { Store } from "../storage/store.ts";
import { getOrCreate } from "../util/collections.ts";
import { FdeError, hasErrorKind, isSyscallError } from "../util/errors.ts";
import { suggestName } from "../util/format.ts";

export class UnknownBranchError extends FdeError {
  constructor(branch: string, branchNames: readonly string[]) {
    super("usage", `There is no branch "${branch}". ${suggestName(branch, branchNames)}`);
  }
}

/** Checks the log at every call, so a caller sees every commit that preceded it. One commit's documents are read once. */
export class HeadFollower {
  readonly #store: Store;
  #commit: Commit | undefined;
  #snapshots = new Map<string, Promise<Snapshot>>();

  constructor(store: Store) {
    this.#store = store;
  }

  /**
   * Calls `callback` with the head of `branch`. Calls it again with the new head if gc deletes a file that it needs.
   * Throws an `UnknownBranchError` if the branch does not exist.
   */
  async withHead<T>(branch: string, callback: (head: Snapshot) => Promise<T>): Promise<T> {
    const commit = await this.#readHead();
    if (commit?.id !== this.#commit?.id) [this.#commit, this.#snapshots] = [commit, new Map()];
    const snapshots = this.#snapshots;
    const getSnapshot = (name: string) => getOrCreate(snapshots, name, () => loadSnapshot(this.#store, commit, name));
    try {
      const branchNames = Object.keys((await getSnapshot(MAIN_BRANCH)).root.branches);
      if (branch !== MAIN_BRANCH && !branchNames.includes(branch)) throw new UnknownBranchError(branch, branchNames);
      return await callback(await getSnapshot(branch));
    } catch (error) {
      // A snapshot caches a failed read, which may have been transient.
      if (hasErrorKind(error, "system") || isSyscallError(error)) snapshots.clear();
      if (await isCommitConflict(this.#store, commit, error)) return this.withHead(branch, callback);
      throw error;
    }
  }

  /** Reads the known entry as well as the next, because the lake may have been replaced by one with a shorter log. */
  async #readHead(): Promise<Commit | undefined> {
    if (!this.#commit) return readHead(this.#store);
    const { seq } = this.#commit;
    const [current, next] = await Promise.all([readCommit(this.#store, seq), readCommit(this.#store, seq + 1)]);
    return current && !next ? current : readHead(this.#store);
  }
}
