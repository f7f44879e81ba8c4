import type { DeliveryServices, RowServices, Services } from "../ingest/context.ts";
import type { BatchRowCache } from "./batch-cache.ts";
import type { CacheScopeResolver } from "./udf/cache-scope.ts";
import type { UdfCache } from "./udf/session-cache.ts";

/** Calls `map` functions. */
export interface UdfServices
  extends Services<"engine" | "store" | "checksums" | "getDeclaration" | "timezone" | "writes" | "signal"> {
  readonly udfCache: UdfCache;
  readonly resolveCacheScope: CacheScopeResolver;
  /** Whether the batch uses only outputs computed in this run. They replace the cached ones. */
  readonly refreshesUdfResults?: boolean | undefined;
}

/** Computes a batch of a model. */
export interface ModelServices extends UdfServices, Services<"engines"> {
  readonly batchRowCache: BatchRowCache;
}

/** Computes a batch of any table. */
export type BuildServices = ModelServices & DeliveryServices & RowServices;
