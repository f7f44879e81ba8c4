// A publish intent as it is stored under `_fde/intents/`.
// The keys are frozen: they are part of lake format 1 (docs/lake-format.md). Never rename one.

export interface StoredIntentEntry {
  readonly table: string;
  readonly grain: "hour" | "day" | "month" | "all";
  /** In hours since 1970-01-01T00. */
  readonly periods: readonly number[];
}

export type StoredIntent = readonly StoredIntentEntry[];
