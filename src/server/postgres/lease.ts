import { SandboxError, type SandboxProcess } from "../../query/sandbox-process.ts";
import { formatCount } from "../../util/format.ts";
import { toTimerDelay } from "../limits.ts";
import type { ProcessPool } from "../process-pool.ts";
import { createSqlError, SQL_STATES, SqlError } from "./errors.ts";

/** How long a statement may wait for a free process. */
const QUEUE_TIMEOUT_SECONDS = 60;

export interface LeaseLimits {
  readonly seconds: number;
  /** The name of the option or setting that `seconds` comes from. */
  readonly timeoutSource: string;
  readonly megabytes: number;
}

/** One statement's exclusive use of a sandbox process. Only the time spent in requests counts towards its timeout. */
export class Lease {
  readonly #pool: ProcessPool;
  readonly #sandbox: SandboxProcess;
  readonly #limits: LeaseLimits;
  #elapsedSeconds = 0;
  #isReleased = false;

  private constructor(pool: ProcessPool, sandbox: SandboxProcess, limits: LeaseLimits) {
    this.#pool = pool;
    this.#sandbox = sandbox;
    this.#limits = limits;
  }

  static async acquire(pool: ProcessPool, limits: LeaseLimits, signal: AbortSignal): Promise<Lease> {
    signal.throwIfAborted();
    const controller = new AbortController();
    const abortWait = (): void => controller.abort(signal.reason);
    const message = `no process became free in ${QUEUE_TIMEOUT_SECONDS} seconds. Try again, or raise --max-queries.`;
    const timer = setTimeout(
      () => controller.abort(createSqlError("insufficientResources", message)),
      toTimerDelay(QUEUE_TIMEOUT_SECONDS),
    );
    signal.addEventListener("abort", abortWait);
    try {
      return new Lease(pool, await pool.acquire(controller.signal), limits);
    } finally {
      clearTimeout(timer);
      signal.removeEventListener("abort", abortWait);
    }
  }

  async request<T>(message: object): Promise<T> {
    const { seconds, timeoutSource } = this.#limits;
    const stopStatement = (): void => {
      const limit = `${timeoutSource} is ${formatCount(seconds, "second")}`;
      this.kill(createSqlError("queryCanceled", `canceling statement due to statement timeout: ${limit}`));
    };
    const timer = setTimeout(stopStatement, toTimerDelay(Math.max(0, seconds - this.#elapsedSeconds)));
    const startTime = performance.now();
    try {
      return await this.#sandbox.request<T>(message);
    } catch (error) {
      throw error instanceof SandboxError ? this.#translateError(error) : error;
    } finally {
      clearTimeout(timer);
      this.#elapsedSeconds += (performance.now() - startTime) / 1000;
    }
  }

  /** Awaits `callback`, and kills the process if `signal` aborts meanwhile. */
  async runCancelable<T>(signal: AbortSignal, callback: () => Promise<T>): Promise<T> {
    signal.throwIfAborted();
    const killProcess = (): void => this.kill(signal.reason);
    signal.addEventListener("abort", killProcess);
    return callback().finally(() => signal.removeEventListener("abort", killProcess));
  }

  kill(reason?: unknown): void {
    if (!this.#isReleased) this.#sandbox.kill(reason);
  }

  release(): void {
    if (!this.#isReleased) this.#pool.release(this.#sandbox);
    this.#isReleased = true;
  }

  #translateError({ code = "", message }: SandboxError): SqlError {
    if (/^\d[0-9A-Z]{4}$/.test(code)) return new SqlError(code, message);
    // After an error that has no SQLSTATE, the engine's state is unknown.
    this.kill();
    if (code !== "OUT_OF_MEMORY") return new SqlError(SQL_STATES.internalError, message);
    return createSqlError(
      "outOfMemory",
      `the statement needs more than ${this.#limits.megabytes} MB of memory. Narrow it, or raise --query-megabytes.`,
    );
  }
}
