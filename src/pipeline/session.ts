// Opens and closes the resources of one command.

import { join, resolve } from "node:path";
import type { LoadedProject } from "../definition/loader/load.ts";
import type { TemporalOption } from "../definition/temporal.ts";
import { openEnginePool } from "../engine/engine-pool.ts";
import type { Executor } from "../executor/executor.ts";
import { LocalExecutor } from "../executor/local-executor.ts";
import { createCacheScopeResolver } from "../executor/udf/cache-scope.ts";
import type { Aliases, Graph } from "../graph/types.ts";
import type { Progress } from "../ingest/context.ts";
import { MAIN_BRANCH } from "../lake/log.ts";
import { loadHeadSnapshot, type Snapshot } from "../lake/snapshot.ts";
import { getCacheDirectory } from "../storage/local-cache.ts";
import { isUrl, openStore } from "../storage/registry.ts";
import type { Store } from "../storage/store.ts";
import { createTempDirectoryPath, TempFiles } from "../storage/temp-directory.ts";
import { parseInstant } from "../time/zone.ts";
import { getOrCreate } from "../util/collections.ts";
import { assertDefined, throwUsageError } from "../util/errors.ts";
import { parseByteSize, suggestName } from "../util/format.ts";
import type { RemoteBackend, RemoteBackendFactory } from "./remote-backend.ts";
import { createServices, type SessionServices } from "./services.ts";

export interface ProjectOptions {
  /** Overrides the config's `lake`. */
  readonly lake?: string | undefined;
  /** An isolated branch of the lake. It starts from the state of main at its first write, and publishes nothing. */
  readonly branch?: string | undefined;
  /** Overrides the current time, which determines the closed periods. */
  readonly now?: Date | string | undefined;
  /** Overrides all or part of the config's `temporal`. `false` builds on this machine. */
  readonly temporal?: TemporalOption | undefined;
  /** Aborts the command. The next run reuses the work that had finished. */
  readonly signal?: AbortSignal | undefined;
  readonly onProgress?: ((progress: Progress) => void) | undefined;
  /** Wraps the lake's store, to observe requests or to inject faults. */
  readonly wrapStore?: ((store: Store) => Store) | undefined;
}

export interface SessionOptions extends ProjectOptions {
  /** Called if `temporal` is enabled. Without it, the session builds and profiles in this process. */
  readonly createRemoteBackend?: RemoteBackendFactory | undefined;
  /** Deletes the local copies of the lake's files when the session ends. */
  readonly usesTempCache?: boolean | undefined;
}

/** A project's definitions, as loaded at the start of one command. */
export interface Definitions {
  readonly loaded: LoadedProject;
  /** The graph under the aliases that `aliases.json` contained at load time. */
  readonly graph: Graph;
  readonly loadGraphWithAliases: (aliases: Aliases) => Promise<Graph>;
}

export interface Session extends Definitions {
  readonly branch: string;
  /** The `lake` option, if it was given. */
  readonly lakeOption?: string | undefined;
  readonly now: number;
  readonly usesSystemClock: boolean;
  readonly services: SessionServices;
  readonly createExecutor: (graph: Graph) => Executor;
}

export const loadHead = ({ services, branch }: Session): Promise<Snapshot> => loadHeadSnapshot(services.store, branch);

/** Loads the head for reading. Throws if the branch does not exist, since a mistyped name would otherwise read main. */
export async function loadExistingHead(session: Session): Promise<Snapshot> {
  const head = await loadHead(session);
  const branchNames = Object.keys(head.root.branches);
  const isKnown = head.branch === MAIN_BRANCH || branchNames.includes(head.branch);
  return isKnown
    ? head
    : throwUsageError(`There is no branch "${head.branch}". ${suggestName(head.branch, branchNames)}`);
}

export function parseTimeOption(time: Date | string, timezone: string, option: string): number {
  const instant = typeof time === "string" ? parseInstant(timezone, time) : time.getTime();
  return Number.isNaN(instant)
    ? throwUsageError(`${option} must be a time such as 2022-12-01T06:00:00Z, but is "${time}".`)
    : instant;
}

export const resolveLocation = (dir: string, location: string): string =>
  isUrl(location) ? location : resolve(dir, location);

/** Opens the lake and the engines, calls `callback`, and closes them. The lake is modified only if `writes`. */
export async function withSession<T>(
  dir: string,
  definitions: Definitions,
  options: SessionOptions,
  writes: boolean,
  callback: (session: Session) => Promise<T>,
): Promise<T> {
  const { config } = definitions.graph;
  const { branch = MAIN_BRANCH } = options;
  if (!/^\w[\w./-]{0,99}$/.test(branch))
    throwUsageError(`--branch must be letters, digits and . / _ -, but is "${branch}".`);
  const { signal, onProgress, wrapStore = (store) => store } = options;
  const now = options.now === undefined ? Date.now() : parseTimeOption(options.now, config.timezone, "--now");
  const tempDirectory = createTempDirectoryPath(join(getCacheDirectory(dir), "tmp"));
  const cacheDir = options.usesTempCache ? tempDirectory : getCacheDirectory(dir);
  const storeOptions = { ...config, cacheDir, cacheBytes: parseByteSize(config.cacheLimit) };
  const { temporal = writes && config.temporal } = options;
  const isDistributed = temporal !== false && temporal !== undefined;
  const lake = resolveLocation(dir, options.lake ?? config.lake);
  const store = wrapStore(await openStore(lake, { ...storeOptions, cachesUploads: !isDistributed }));
  const landingStores = new Map<string, Promise<Store>>();
  const tempFiles = TempFiles.createAt(tempDirectory);
  const engines = openEnginePool({ ...config, tempDir: join(tempFiles.directory, "spill"), signal });
  const closeStores = async (): Promise<void> => {
    const results = await Promise.allSettled(landingStores.values());
    const openedStores = results.flatMap((result) => (result.status === "fulfilled" ? [result.value] : []));
    await Promise.all([store, ...openedStores].map((openedStore) => openedStore.close()));
  };
  const getDeclaration: SessionServices["getDeclaration"] = ({ defined }) =>
    assertDefined(
      definitions.loaded.tables.find(({ value }) => value.name === defined.name),
      "table definition",
    ).value;
  const localServices = createServices(
    {
      dir,
      writes,
      engines,
      store,
      timezone: config.timezone,
      getDeclaration,
      resolveCacheScope: createCacheScopeResolver(dir, definitions.loaded, branch, getDeclaration),
      openLandingStore: (base) =>
        getOrCreate(landingStores, base, () => openStore(resolveLocation(dir, base), storeOptions)),
      signal,
      onProgress,
    },
    tempFiles,
  );
  let remoteBackend: RemoteBackend | undefined;
  const services: SessionServices = {
    ...localServices,
    get profiler() {
      return remoteBackend?.profiler ?? localServices.profiler;
    },
  };
  const createExecutor = (graph: Graph): Executor =>
    remoteBackend?.createExecutor(graph) ?? new LocalExecutor(graph, services);
  try {
    if (isDistributed) remoteBackend = await options.createRemoteBackend?.(services, config.temporal, options.temporal);
    return await callback({
      ...definitions,
      branch,
      lakeOption: options.lake,
      now,
      usesSystemClock: options.now === undefined,
      services,
      createExecutor,
    });
  } catch (error) {
    signal?.throwIfAborted();
    throw error;
  } finally {
    await remoteBackend?.close();
    await engines.close();
    await closeStores();
    tempFiles.removeAll();
  }
}
