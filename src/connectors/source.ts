// The interface between ingestion and a system that rows are pulled from.

import type { Engine } from "../engine/engine.ts";
import type { EnginePool } from "../engine/engine-pool.ts";
import type { DeliveryEntry } from "../lake/ledger.ts";
import type { TempFiles } from "../storage/temp-directory.ts";
import type { Grain, Period } from "../time/period.ts";

/** The fields of a cursor that ingestion reads. The connector defines the others. */
export interface SourceCursor {
  /**
   * The field whose values are the cursor's other string properties. An erasure sets those that it matches to null,
   * which the connector must treat as an unknown position.
   */
  readonly column?: string | undefined;
  /**
   * Set if the source updates rows: the fields of its Parquet files that identify a row. If it is empty, an event
   * table's `key` does.
   */
  readonly primaryKey?: readonly string[] | undefined;
}

/** The ledger entry of a previous pull, with the cursor that the connector returned for it. */
export type PreviousPull<Cursor = object> = Omit<DeliveryEntry, "cursor"> & { readonly cursor?: Cursor | undefined };

export interface PullSpec<Cursor = never> {
  /** The period to pull. Unless the source's scope is `"period"`, this is the captured day or the last closed day. */
  readonly period: Period;
  readonly grain: Grain;
  /** The instants to pull for `period`, in milliseconds. */
  readonly bounds: readonly [start: number, end: number];
  /** Previous pulls of the same ledger path, or all pulls of a source with a cursor. Oldest first. */
  readonly previousPulls: readonly PreviousPull<Cursor>[];
}

export interface PullResult<Cursor = never> {
  /** The path of a temporary file with the rows, in the format that the source's metadata names. */
  readonly local: string;
  /** A change token: equal whenever the source returns the same rows. */
  readonly stamp: string;
  /** Stored in the ledger as JSON, so it must contain no secret. */
  readonly cursor?: Cursor | undefined;
}

/** The session services that a source connector may use. */
export interface PullContext {
  readonly engine: Engine;
  readonly engines: EnginePool;
  readonly tempFiles: TempFiles;
  readonly timezone: string;
  readonly signal?: AbortSignal | undefined;
  /** Calls `work` with the local path of each of `pulls`, in order. The paths are valid until `work` settles. */
  withPullFiles<T>(pulls: readonly PreviousPull[], work: (paths: string[]) => Promise<T>): Promise<T>;
}

export interface SourceConnector<Options, Cursor extends object = never> {
  /**
   * Returns a value, compared with `===`, that is equal for options that select the same rows. It contains no secret.
   */
  getIdentity(options: Options): string | object;
  /**
   * Writes the requested rows to a temporary file. May return undefined if nothing has changed since the last pull.
   * A `data` error fails only the tables that read this source; any other error ends the run.
   */
  pull(options: Options, spec: PullSpec<Cursor>, context: PullContext): Promise<PullResult<Cursor> | undefined>;
}
