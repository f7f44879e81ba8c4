// A log entry and its root document as they are stored.
// The keys are frozen: they are part of the lake format (docs/lake-format.md). Never rename one.

import type { Ref } from "./documents.ts";
import type { StoredLedgerPage } from "./stored-ledger.ts";
import type { StoredManifest } from "./stored-manifest.ts";

export interface StoredBranch {
  readonly tables: Readonly<Record<string, Ref<StoredManifest>>>;
  readonly promotedAliases?: Readonly<Record<string, string>> | undefined;
}

export interface StoredRoot {
  readonly ledger: readonly Ref<StoredLedgerPage>[];
  readonly branches: Readonly<Record<string, StoredBranch>>;
  readonly previousAliasTargets?: Readonly<Record<string, readonly string[]>> | undefined;
  readonly oldest?: number | undefined;
  readonly condemned?: Ref<readonly string[]> | undefined;
  readonly deletedDeliveries?: true | undefined;
}

export interface StoredCommit {
  readonly format: number;
  readonly seq: number;
  readonly id: string;
  readonly time: string;
  readonly command: string;
  readonly branch: string;
  readonly changed: Readonly<Record<string, number>>;
  readonly root: Ref<StoredRoot>;
  readonly lost?: true | undefined;
}

/** The last document of a commit's pack. */
export interface StoredCommitCopy {
  readonly entry: StoredCommit;
}
