// A chunk's summary in the local cache from which `views.sql` is written.
// The keys are frozen: the cache file outlives an upgrade. Never rename one.

import type { StoredVersion } from "../lake/stored-chunk.ts";

export interface StoredObjectListing {
  readonly versions: readonly StoredVersion[];
  /** For each partition, oldest first: an index into `versions`. */
  readonly places: readonly number[];
  /** For each partition: the key of its object, or "" if it is empty. */
  readonly objects: readonly string[];
}
