// The services that ingestion uses. The session constructs each once, and a function's type picks those that it needs.

import type { SourceFileServices } from "../connectors/files/list.ts";
import type { Declaration } from "../definition/loader/load.ts";
import type { Engine } from "../engine/engine.ts";
import type { EnginePool } from "../engine/engine-pool.ts";
import type { Table } from "../graph/types.ts";
import type { ChecksumVerifier } from "../lake/checksum.ts";
import type { FileReader } from "../readers/reader.ts";
import type { Store } from "../storage/store.ts";
import type { TempFiles } from "../storage/temp-directory.ts";
import type { ExternalFiles } from "./discover/external-files.ts";
import type { ParsedRowCache } from "./profile/parsed-row-cache.ts";
import type { Profiler } from "./profile/types.ts";

export interface Progress {
  readonly step: "landing" | "reading" | "building" | "publishing" | "verifying";
  /** The table in progress. */
  readonly table?: string;
  /** Only the ratio of `done` to `total` is meaningful. */
  readonly done: number;
  readonly total: number;
}

export interface IngestServices extends SourceFileServices {
  /** The project's directory. */
  readonly dir: string;
  readonly timezone: string;
  /** False if the session must not modify the lake. */
  readonly writes: boolean;
  readonly store: Store;
  readonly checksums: ChecksumVerifier;
  readonly engines: EnginePool;
  /** The member of `engines` that runs the current task. */
  readonly engine: Engine;
  /**
   * If the session `writes`, these are in the store's temporary directory, so the store can move them to their keys.
   */
  readonly tempFiles: TempFiles;
  /** Loads the file readers on first use. */
  readonly reader: () => Promise<FileReader>;
  readonly profiler: Profiler;
  readonly parsedRowCache: ParsedRowCache;
  readonly externalFiles: ExternalFiles;
  /** Returns a table's declaration as its module exported it, with the functions and secrets that the graph omits. */
  readonly getDeclaration: (table: Table) => Declaration;
  /** The keys of raw copies whose cached profiles must be recomputed. */
  readonly reprofiledKeys?: ReadonlySet<string> | undefined;
  readonly signal?: AbortSignal | undefined;
  readonly onProgress?: ((progress: Progress) => void) | undefined;
}

/** The named members of `IngestServices`. */
export type Services<Name extends keyof IngestServices> = Pick<IngestServices, Name>;

/** The services needed to select the typed rows of local files. */
export type RowServices = Services<"engine" | "reader" | "timezone" | "parsedRowCache">;

/** The services needed to remove erased records from a local file. */
export type RedactionServices = Services<"engine" | "reader" | "tempFiles">;

/** The services needed to make deliveries available as local files. */
export type DeliveryServices = RedactionServices & Services<"checksums" | "externalFiles">;
