import { availableParallelism } from "node:os";
import { Engine, type EngineOptions } from "./engine.ts";

/** Returns the size of libuv's thread pool, which runs both DuckDB statements and file operations. */
const getThreadPoolSize = (): number => Number(process.env.UV_THREADPOOL_SIZE ?? 4);

/** The work sizes, in bytes, above which the multi-threaded engine is used: if nothing else runs, and in any case. */
const MULTI_THREADED_THRESHOLDS = { ifIdle: 48 << 20, always: 256 << 20 };

/** Small statements are fastest when run concurrently on one thread each, whereas a large one needs every core. */
export interface EnginePool {
  /** How many statements to run at once. */
  readonly concurrency: number;
  readonly singleThreaded: Engine;
  readonly multiThreaded: Engine;
  /** Returns the engine for work whose uncompressed size is `byteCount`. `isOnlyTask` means that nothing else runs. */
  readonly selectForSize: (byteCount: number, isOnlyTask: boolean) => Engine;
  readonly close: () => Promise<unknown>;
}

export function openEnginePool(options: EngineOptions): EnginePool {
  const threads = options.threads ?? availableParallelism();
  const concurrency = Math.max(1, Math.min(threads, getThreadPoolSize() - 2));
  const multiThreaded = new Engine({ ...options, threads });
  const singleThreaded =
    threads > 1 && concurrency === threads
      ? new Engine({ ...options, threads: 1, tempDir: `${options.tempDir}1` })
      : multiThreaded;
  return {
    concurrency,
    singleThreaded,
    multiThreaded,
    selectForSize: (byteCount, isOnlyTask) =>
      byteCount > (isOnlyTask ? MULTI_THREADED_THRESHOLDS.ifIdle : MULTI_THREADED_THRESHOLDS.always)
        ? multiThreaded
        : singleThreaded,
    close: () => Promise.all([singleThreaded.close(), multiThreaded.close()]),
  };
}
