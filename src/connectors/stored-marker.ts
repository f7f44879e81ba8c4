// The record of a destination's owner, as it is stored at the destination.
// The keys are frozen (docs/lake-format.md). Never rename one.

export interface StoredMarker {
  /** The `id` of the lake's first commit, which its copies share. */
  readonly lake: string;
  /** Distinguishes the lake from its copies. */
  readonly instance: string;
  /** The number and the `id` of the last commit that was sent. */
  readonly seq: number;
  readonly commit: string;
  /** A hash of the table's name, a hyphen, and a hash of the export settings. */
  readonly definition: string;
  /** The label of the table's newest partition, even if that is empty, at a destination with a `_latest` view. */
  readonly latest?: string | undefined;
}
