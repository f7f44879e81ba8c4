// A table's key index as it is stored under `_fde/surveys/`. It is a cache that only the release that wrote it reads.

/** A Parquet file with the identity, order and period of each row of some deliveries. */
export interface StoredSegment {
  readonly key: string;
  /** In order of the file's `FILE_INDEX`. */
  readonly deliveryIds: readonly string[];
  readonly rowCount: number;
}

/** `rowCount` rows of `period` have their next version in the delivery at `deliveryIndex`. */
export type StoredSupersession = readonly [period: number, deliveryIndex: number, rowCount: number];

export interface StoredKeyIndex {
  /** The deliveries for which `supersessions` holds, in order of rank. Each is in one of `segments`. */
  readonly deliveryIds: readonly string[];
  readonly supersessions: readonly StoredSupersession[];
  readonly segments: readonly StoredSegment[];
}
