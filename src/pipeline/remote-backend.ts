// The interface through which a session builds and profiles on other machines. `temporal/` implements it.

import type { TemporalOption } from "../definition/temporal.ts";
import type { BuildServices } from "../executor/context.ts";
import type { Executor } from "../executor/executor.ts";
import type { Graph } from "../graph/types.ts";
import type { Profiler } from "../ingest/profile/types.ts";

export interface RemoteBackend {
  readonly createExecutor: (graph: Graph) => Executor;
  /** Undefined until `createExecutor` is called, so that `status`, model tests and `erase` profile in this process. */
  readonly profiler: Profiler | undefined;
  readonly close: () => Promise<void>;
}

/** `configured` is the config's `temporal` setting, and `override` is the option of the same name. */
export type RemoteBackendFactory = (
  services: BuildServices,
  configured: TemporalOption | undefined,
  override: TemporalOption | undefined,
) => Promise<RemoteBackend>;
