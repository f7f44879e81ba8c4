// The transaction state of one connection: its snapshot, savepoints and settings.
import { MAIN_BRANCH, readCommit } from "../../lake/log.ts";
import { isCommitConflict, type Snapshot } from "../../lake/snapshot.ts";
import type { HeadFollower } from "../head.ts";
import { throwSqlError } from "./errors.ts";
import { applySetting, type Settings } from "./settings.ts";

/** The database that selects the main branch. */
export const MAIN_DATABASE = "fde";

const MAX_SAVEPOINTS = 10_000;

interface SettingsState {
  /** The settings that remain after a commit. */
  readonly session: Settings;
  /** Those with the effects of SET LOCAL. */
  readonly current: Settings;
}

/** Outside a transaction block, a transaction lasts for one Query message, or until Sync. */
export class Transaction {
  /** The status that ReadyForQuery reports: idle, in a block, or in a failed block. */
  status: "I" | "T" | "E" = "I";
  readonly #heads: HeadFollower;
  readonly #branch: string;
  readonly #defaults: Settings;
  #settings: SettingsState;
  #committedSettings: Settings;
  #savepoints: { readonly name: string; readonly settings: SettingsState }[] = [];
  #snapshot: Snapshot | undefined;
  /** The last commit that `assertNotErased` has examined. */
  #checkedSeq = 0;

  constructor(heads: HeadFollower, database: string, defaults: Settings) {
    this.#heads = heads;
    this.#branch = database === MAIN_DATABASE ? MAIN_BRANCH : database;
    this.#defaults = defaults;
    this.#committedSettings = defaults;
    this.#settings = { session: defaults, current: defaults };
  }

  get settings(): Settings {
    return this.#settings.current;
  }

  /** Whether the transaction holds anything that an idle client should not keep. */
  get isOpen(): boolean {
    return this.#snapshot !== undefined;
  }

  /** Calls `callback` with the transaction's snapshot. If it has none, that is the head, which `pins` then retains. */
  async withSnapshot<T>(pins: boolean, callback: (snapshot: Snapshot) => Promise<T>): Promise<T> {
    const snapshot = this.#snapshot;
    if (!snapshot)
      return this.#heads.withHead(this.#branch, async (head) => {
        const result = await callback(head);
        if (pins) [this.#snapshot, this.#checkedSeq] = [head, head.commit?.seq ?? 0];
        return result;
      });
    await this.assertNotErased();
    return callback(snapshot).catch(async (error) => {
      if (!(await isCommitConflict(snapshot.store, snapshot.commit, error))) throw error;
      return throwSqlError(
        "serializationFailure",
        `gc has deleted commit ${snapshot.commit?.seq}, which this transaction reads. Start a new transaction.`,
      );
    });
  }

  /** Throws if an erasure has been committed since the snapshot, whose pinned files may still hold the erased rows. */
  async assertNotErased(): Promise<void> {
    while (this.#snapshot) {
      const commit = await readCommit(this.#snapshot.store, this.#checkedSeq + 1);
      if (!commit) return;
      if (/^erase\b/.test(commit.command))
        throwSqlError(
          "serializationFailure",
          `commit ${commit.seq} erased records that this transaction may read. Start a new transaction.`,
        );
      this.#checkedSeq = commit.seq;
    }
  }

  /** Sets a setting. An undefined `value` selects the one that the connection started with. */
  set(name: string, value: string | undefined, isLocal: boolean): void {
    const newValue = value ?? this.#defaults[name] ?? "";
    const { session, current } = this.#settings;
    this.#settings = {
      session: isLocal ? session : applySetting(session, name, newValue),
      current: applySetting(current, name, newValue),
    };
  }

  resetSettings(): void {
    this.#settings = { session: this.#defaults, current: this.#defaults };
  }

  assertInBlock(statementName: string): void {
    if (this.status === "I")
      throwSqlError("noActiveSqlTransaction", `${statementName} can only be used in transaction blocks`);
  }

  addSavepoint(name: string): void {
    this.assertInBlock("SAVEPOINT");
    if (this.#savepoints.length >= MAX_SAVEPOINTS)
      throwSqlError("programLimitExceeded", `a transaction may have at most ${MAX_SAVEPOINTS} savepoints`);
    this.#savepoints.push({ name: truncateName(name), settings: this.#settings });
  }

  releaseSavepoint(name: string): void {
    this.#savepoints.length = this.#findSavepointIndex(name);
  }

  rollBackToSavepoint(name: string): void {
    this.#savepoints.length = this.#findSavepointIndex(name) + 1;
    this.#settings = this.#savepoints.at(-1)?.settings ?? this.#settings;
    this.status = "T";
  }

  end(isCommitted: boolean): void {
    if (isCommitted) this.#committedSettings = this.#settings.session;
    this.#settings = { session: this.#committedSettings, current: this.#committedSettings };
    this.#savepoints = [];
    this.#snapshot = undefined;
    this.status = "I";
  }

  #findSavepointIndex(name: string): number {
    this.assertInBlock("A savepoint");
    const index = this.#savepoints.findLastIndex((savepoint) => savepoint.name === truncateName(name));
    return index >= 0 ? index : throwSqlError("invalidSavepointSpecification", `savepoint "${name}" does not exist`);
  }
}

/** Truncates `name` as PostgreSQL does. The copy does not keep a long statement's text in memory, as a slice would. */
const truncateName = (name: string): string => Buffer.from(name).toString("utf8", 0, 63);
