// Constructs the services of a session.

import { BatchRowCache } from "../executor/batch-cache.ts";
import type { BuildServices } from "../executor/context.ts";
import { UdfCache } from "../executor/udf/session-cache.ts";
import type { IngestServices } from "../ingest/context.ts";
import { ExternalFiles } from "../ingest/discover/external-files.ts";
import { createLazyReader } from "../ingest/lazy-reader.ts";
import { ParsedRowCache } from "../ingest/profile/parsed-row-cache.ts";
import { createLocalProfiler } from "../ingest/profile/profiler.ts";
import { ChecksumVerifier } from "../lake/checksum.ts";
import { TempFiles } from "../storage/temp-directory.ts";

export type SessionServices = IngestServices & BuildServices;

/** The settings of a session, and the resources that it opens and closes. */
type SessionResources = Pick<
  SessionServices,
  | "resolveCacheScope"
  | "dir"
  | "timezone"
  | "writes"
  | "store"
  | "engines"
  | "openLandingStore"
  | "getDeclaration"
  | "signal"
  | "onProgress"
>;

/** `localTempFiles` is outside the lake, which a read-only session must not modify. */
export function createServices(resources: SessionResources, localTempFiles: TempFiles): SessionServices {
  const { store, engines, writes, openLandingStore } = resources;
  const tempFiles = writes ? new TempFiles(store.scratch) : localTempFiles;
  const sourceFileHashes = new Map<string, Promise<string>>();
  return addLocalProfiler({
    ...resources,
    engine: engines.singleThreaded,
    tempFiles,
    sourceFileHashes,
    checksums: new ChecksumVerifier(store),
    reader: createLazyReader(engines.singleThreaded, localTempFiles),
    externalFiles: new ExternalFiles({ openLandingStore, tempFiles, sourceFileHashes }),
    parsedRowCache: new ParsedRowCache(),
    batchRowCache: new BatchRowCache(),
    udfCache: new UdfCache({ bypassesLake: false }),
  });
}

/** Returns services that may modify the lake, and that share the caches of the read-only `services`. */
export function createWritableServices(services: SessionServices): SessionServices {
  return addLocalProfiler({ ...services, writes: true, tempFiles: new TempFiles(services.store.scratch) });
}

function addLocalProfiler(services: Omit<SessionServices, "profiler">): SessionServices {
  return { ...services, profiler: createLocalProfiler(services, { expectsBuild: services.writes }) };
}
