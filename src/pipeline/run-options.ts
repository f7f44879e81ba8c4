// The parameters of a run: the user's options, and the `RunSpec` that each command adds.

import type { RunRecord } from "../definition/hooks.ts";
import type { Aliases } from "../graph/types.ts";
import type { LedgerEntry } from "../lake/ledger.ts";

export interface RunOptions {
  /** Builds closed periods that have no delivery yet as empty partitions. */
  readonly allowEmpty?: boolean | undefined;
  /** Captures undated dumps even though `now` is given. */
  readonly capture?: boolean | undefined;
  /** Reports what would be built, and changes nothing. */
  readonly dryRun?: boolean | undefined;
  /** Makes this lake the owner of destinations that belong to another, and replaces what that lake sent. */
  readonly takeOver?: boolean | undefined;
}

export interface BackfillOptions extends RunOptions {
  readonly tables?: readonly string[] | undefined;
  readonly tags?: readonly string[] | undefined;
  /** A month, a day or an hour: `2022-12`, `2022-12-01` or `2022-12-01T10`. Both ends are included. */
  readonly from?: string | undefined;
  readonly to?: string | undefined;
  /** Computes the selected partitions even where they are fresh. */
  readonly force?: boolean | undefined;
  /** Applies edits that remove stored partitions from main, or deliveries from a table. */
  readonly allowRemoval?: boolean | undefined;
  /** Applies `aliases.json` even where that undoes a promotion or a rollback. */
  readonly switchAliases?: boolean | undefined;
}

export interface RunSpec {
  /** The command name that the commit log and the run history record. */
  readonly command: string;
  /** Whether changed definitions are applied to built partitions. */
  readonly allowsRestatement: boolean;
  /** Entries to append to the ledger, such as retractions. */
  readonly entries?: readonly LedgerEntry[] | undefined;
  /** The aliases that a promotion switches to. */
  readonly promotedAliases?: Aliases | undefined;
  /** The alias of `promotedAliases` that the promotion names. */
  readonly promotedName?: string | undefined;
  /** Receives the run's history record, even if the run throws. */
  readonly onRecord?: ((run: RunRecord) => void) | undefined;
}
