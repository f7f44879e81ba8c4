// The interface between exporting and a system that partitions are written to.

import type { Engine } from "../engine/engine.ts";
import type { Graph, Table } from "../graph/types.ts";
import type { ChecksumVerifier } from "../lake/checksum.ts";
import type { Manifest, Partition } from "../lake/manifest.ts";
import type { Store } from "../storage/store.ts";
import type { TempFiles } from "../storage/temp-directory.ts";
import type { StoredMarker } from "./stored-marker.ts";

export interface ExportBatch {
  /** Undefined if the lake has no such table. The destination must then be emptied. */
  readonly manifest: Manifest | undefined;
  /** Every partition that the destination must contain, by label and in order. None is empty. */
  readonly partitions: ReadonlyMap<string, Partition>;
  /** The labels to replace, or to remove if they are not in `partitions`. In order. */
  readonly labels: readonly string[];
  /** The partitions that fde wrote earlier. A batch must fail before it deletes or overwrites anything else. */
  readonly ownedLabels: ReadonlySet<string>;
  /** The marker to store, no later than the partitions. */
  readonly marker: StoredMarker;
}

/** What a destination records about itself. It is lost if the destination is dropped. */
export interface DestinationState {
  readonly markers: readonly StoredMarker[];
  /** The partitions that fde has written, and has not removed. */
  readonly ownedLabels: ReadonlySet<string>;
  /** True if the destination is absent, or has lost all the partitions that it received. */
  readonly isEmpty: boolean;
  /** True if the markers were written to another destination, and copied here with it. */
  readonly isCopy: boolean;
  /** True if a former owner wrote partitions during or after a take-over, so that any of them may be wrong. */
  readonly isStale?: boolean;
}

export interface DestinationConnection {
  /** `listSentLabels` reads the lake's sync states, which alone list the partitions of an unmarked destination. */
  readState(listSentLabels: () => Promise<readonly string[]>): Promise<DestinationState>;
  /** Returns "conflict", having written nothing, if another lake has stored its marker since `readState`. */
  writeBatch(batch: ExportBatch): Promise<"written" | "conflict">;
}

export interface DestinationWriter {
  /** Identifies the destination, without secrets. Its hash names the sync state in the lake, so it must be stable. */
  readonly location: readonly string[];
  /** Stored in the sync state. If it changes, every partition is written again. */
  readonly configFingerprint: string;
  /** Whether the destination contains only the table's latest partition. */
  readonly keepsLatestOnly: boolean;
  /** Whether the destination has a `_latest` view, which needs `latest` in the marker. */
  readonly hasLatestView?: boolean;
  /** Connects for one batch. If the destination supports locking, excludes other writers until `work` settles. */
  withConnection<T>(work: (connection: DestinationConnection) => Promise<T>): Promise<T>;
}

/** What a destination is validated against. */
export interface ValidationContext {
  readonly projectDirectory: string;
  readonly graph: Graph;
  readonly lakeUrl: string;
}

/** The session services that a destination connector may use. */
export interface ExportContext {
  readonly projectDirectory: string;
  readonly graph: Graph;
  /** The lake's store. */
  readonly store: Store;
  readonly checksums: ChecksumVerifier;
  readonly engine: Engine;
  readonly tempFiles: TempFiles;
  readonly signal?: AbortSignal | undefined;
  reportProgress(done: number, total: number): void;
}

export interface DestinationConnector<Options> {
  /** Returns the text shown in `kind(...)` in reports and errors. It contains no secret. */
  describe(options: Options): string;
  /** Throws a usage error if `table` cannot be written with `options`. It does not connect. */
  validate(options: Options, table: Table, context: ValidationContext): void;
  /** Returns a key that is equal for destinations that would overwrite each other, or undefined if it is unknown. */
  getConflictKey(options: Options, table: Table, context: ValidationContext): string | undefined;
  /** Creates the writer. It does not connect. */
  open(options: Options, table: Table, context: ExportContext): Promise<DestinationWriter>;
}
