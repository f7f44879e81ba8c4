// A file's profile as it is stored under `_fde/surveys/`.
// The keys are frozen: cached profiles are reused until `READER_VERSION` is raised. Never rename one.

import type { StoredLayout } from "../../readers/stored-layout.ts";

export interface StoredProfile {
  readonly layout?: StoredLayout | undefined;
  readonly periods: readonly (readonly [period: number, rowCount: number, earliest: number])[];
  readonly undeclared: readonly string[];
  readonly problem?: string | undefined;
}

/** The key is the delivery's hash, followed by a space and its path if it belongs to a branch. */
export type StoredProfileEntry = readonly [entryKey: string, profile: StoredProfile];
