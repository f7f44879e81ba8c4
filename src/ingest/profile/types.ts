import type { SourceTable } from "../../graph/types.ts";
import type { DeliveryEntry } from "../../lake/ledger.ts";
import type { Layout } from "../../readers/layout.ts";
import type { Period } from "../../time/period.ts";

export interface FileProfile {
  readonly layout?: Layout | undefined;
  /** Each period's row count and earliest wall-clock time. If no column determines the period, rows are in period 0. */
  readonly periods: readonly (readonly [period: Period, rowCount: number, earliest: number])[];
  readonly undeclared: readonly string[];
  readonly problem?: string | undefined;
  /** Set where `problem` is a checksum mismatch of the raw copy. */
  readonly isCorrupt?: boolean | undefined;
}

/** Profiles deliveries, in this process or on remote workers. */
export interface Profiler {
  /** The number of groups that it can profile concurrently. */
  readonly concurrency: number;
  /** Returns the profiles of `group`, by hash. If `isAlone`, no other group is running, so it may use every core. */
  profileDeliveries(
    table: SourceTable,
    inputIndex: number,
    group: readonly DeliveryEntry[],
    isAlone: boolean,
  ): Promise<[string, FileProfile][]>;
}
