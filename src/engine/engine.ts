import { availableParallelism } from "node:os";
import type { DuckDBConnection, DuckDBInstance } from "@duckdb/node-api";
import { quoteLiteral } from "../sql/quote.ts";
import { createLazy } from "../util/concurrency.ts";
import { createNonce } from "../util/hash.ts";
import { translateError } from "./errors.ts";

export interface EngineOptions {
  readonly timezone: string;
  /** The directory to which DuckDB spills. */
  readonly tempDir: string;
  readonly threads?: number | undefined;
  readonly memoryLimit?: string | undefined;
  /** Interrupts running statements, and prevents new ones from starting. */
  readonly signal?: AbortSignal | undefined;
}

/** Loads DuckDB lazily. It takes about 100 ms, which a run with no work should not spend. */
export const loadDuckDB = createLazy(() => {
  // Statements move between Node's threads. Unless the threads share jemalloc arenas and may split a large free extent,
  // memory that one statement frees is returned to the system while the next statement allocates more.
  process.env.DUCKDB_JE_MALLOC_CONF ??= `narenas:${Math.ceil(availableParallelism() / 4)},lg_extent_max_active_fit:30`;
  return import("./duckdb.ts");
});

/** An in-memory DuckDB, opened on first use. Statements may run concurrently, each on its own connection. */
export class Engine {
  readonly threads: number;
  readonly #options: EngineOptions;
  readonly #idleConnections: DuckDBConnection[] = [];
  readonly #busyConnections = new Set<DuckDBConnection>();
  readonly #interruptStatements = (): void => {
    for (const connection of this.#busyConnections) connection.interrupt();
    // DuckDB drops an interrupt that arrives just before a statement starts.
    if (this.#busyConnections.size > 0) setTimeout(this.#interruptStatements, 50).unref();
  };
  #instance: Promise<DuckDBInstance> | undefined;

  constructor(options: EngineOptions) {
    this.#options = options;
    this.threads = options.threads ?? availableParallelism();
    options.signal?.addEventListener("abort", this.#interruptStatements);
  }

  /**
   * Calls `callback` with a pooled connection. Pass `disposal` "discard" if `callback` leaves state on the connection.
   * DuckDB's errors are rethrown as `FdeError`s, of kind `system` for I/O and memory errors and `data` otherwise.
   */
  async withConnection<T>(
    callback: (connection: DuckDBConnection) => Promise<T>,
    disposal: "reuse" | "discard" = "reuse",
  ): Promise<T> {
    this.#instance ??= this.#openInstance();
    const connection = this.#idleConnections.pop() ?? (await (await this.#instance).connect());
    this.#busyConnections.add(connection);
    try {
      this.#options.signal?.throwIfAborted();
      return await callback(connection);
    } catch (error) {
      this.#options.signal?.throwIfAborted();
      throw translateError(error);
    } finally {
      this.#busyConnections.delete(connection);
      if (disposal === "reuse") this.#idleConnections.push(connection);
      else connection.closeSync();
    }
  }

  /** Starts opening the database on another thread, so that the caller can do other work meanwhile. */
  async warmUp(): Promise<void> {
    await loadDuckDB();
    // An error is ignored here, because the first statement throws it again.
    this.withConnection(async () => {}).catch(() => {});
  }

  async run(sql: string): Promise<void> {
    await this.withConnection((connection) => connection.run(sql));
  }

  /** Stores the result of `query` in a new table and returns its name. It lasts until dropped or until `close`. */
  async materializeQuery(query: string): Promise<string> {
    const name = `__materialized_${createNonce()}`;
    await this.run(`CREATE TABLE ${name} AS ${query}`);
    return name;
  }

  /** Runs an internal query. INTEGER and DOUBLE are returned as numbers, BIGINT as bigints, and lists as arrays. */
  queryRows<Row>(sql: string): Promise<Row[]> {
    return this.withConnection(async (connection) => (await connection.runAndReadAll(sql)).getRowObjectsJS() as Row[]);
  }

  async close(): Promise<void> {
    this.#options.signal?.removeEventListener("abort", this.#interruptStatements);
    const instance = await this.#instance;
    this.#instance = undefined;
    for (const connection of this.#idleConnections.splice(0)) connection.closeSync();
    instance?.closeSync();
  }

  async #openInstance(): Promise<DuckDBInstance> {
    const { timezone, memoryLimit, tempDir } = this.#options;
    const instance = await (await loadDuckDB()).DuckDBInstance.create(":memory:", {
      autoinstall_known_extensions: "false",
      // Every file is local, so delegating reads to other threads only adds overhead.
      async_threads: "0",
      enable_external_file_cache: "false",
      // Each partition is then flushed once, so it has one file, whose row groups do not depend on the batch.
      partitioned_write_flush_threshold: String(2 ** 50),
      partitioned_write_max_open_files: "64",
      temp_directory: tempDir,
      threads: String(this.threads),
      ...(memoryLimit && { memory_limit: memoryLimit }),
    });
    const connection = await instance.connect();
    // The calendar would otherwise follow the machine's locale.
    await connection.run(`SET GLOBAL TimeZone = ${quoteLiteral(timezone)}; SET GLOBAL Calendar = 'gregorian'`);
    this.#idleConnections.push(connection);
    return instance;
  }
}
