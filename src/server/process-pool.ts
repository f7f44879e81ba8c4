import type { SandboxProcess } from "../query/sandbox-process.ts";

const IDLE_TIMEOUT_MS = 60_000;

interface Waiter {
  readonly resolve: (sandbox: SandboxProcess) => void;
  readonly reject: (reason: unknown) => void;
}

export interface ProcessPoolOptions {
  readonly createProcess: () => SandboxProcess;
  /** The first request to each process, which prepares it. */
  readonly startRequest: object;
  /** Up to this size, the pool grows as soon as a caller has to wait. */
  readonly eagerSize: number;
  /** Beyond that, it grows if no process has become free for this long. Starting one costs more than most statements. */
  readonly growthDelayMs: number;
  readonly maxSize: number;
}

/** Lends each process to one statement at a time, so that killing it affects no other statement. */
export class ProcessPool {
  readonly #options: ProcessPoolOptions;
  readonly #processes = new Set<SandboxProcess>();
  readonly #idle: { readonly sandbox: SandboxProcess; readonly since: number }[] = [];
  readonly #waiters = new Set<Waiter>();
  readonly #idleTimer = setInterval(() => this.#stopIdleProcesses(), IDLE_TIMEOUT_MS);
  #growthTimer: NodeJS.Timeout | undefined;
  #isStarting = false;

  constructor(options: ProcessPoolOptions) {
    this.#options = options;
  }

  /** Resolves to a process in the order of the calls. The caller must `release` it, even after killing it. */
  acquire(signal: AbortSignal): Promise<SandboxProcess> {
    signal.throwIfAborted();
    return new Promise((resolve, reject) => {
      const abortWait = (): void => {
        if (this.#waiters.delete(waiter)) reject(signal.reason);
      };
      const waiter: Waiter = {
        resolve: (sandbox) => {
          signal.removeEventListener("abort", abortWait);
          resolve(sandbox);
        },
        reject,
      };
      signal.addEventListener("abort", abortWait);
      this.#waiters.add(waiter);
      this.#dispatch();
    });
  }

  release(sandbox: SandboxProcess): void {
    this.#idle.push({ sandbox, since: Date.now() });
    clearTimeout(this.#growthTimer);
    this.#growthTimer = undefined;
    this.#dispatch();
  }

  /** Starts one more process. If that fails, so does the call that has waited longest. */
  grow(): void {
    const sandbox = this.#options.createProcess();
    this.#processes.add(sandbox);
    this.#isStarting = true;
    sandbox
      .request(this.#options.startRequest)
      .catch((error) => {
        sandbox.kill();
        const [waiter] = this.#waiters;
        if (waiter && this.#waiters.delete(waiter)) waiter.reject(error);
      })
      .then(() => {
        this.#isStarting = false;
        this.release(sandbox);
      });
  }

  /** Kills every process. Every call of `acquire` must have been aborted. */
  close(): void {
    clearInterval(this.#idleTimer);
    clearTimeout(this.#growthTimer);
    for (const sandbox of this.#processes) sandbox.kill();
  }

  #dispatch(): void {
    for (const sandbox of this.#processes) if (!sandbox.isAlive) this.#processes.delete(sandbox);
    for (const waiter of this.#waiters) {
      const sandbox = this.#takeIdleProcess();
      if (!sandbox) break;
      this.#waiters.delete(waiter);
      waiter.resolve(sandbox);
    }
    const { eagerSize, growthDelayMs, maxSize } = this.#options;
    if (this.#waiters.size === 0 || this.#isStarting || this.#processes.size >= maxSize) return;
    if (this.#processes.size < eagerSize) this.grow();
    else
      this.#growthTimer ??= setTimeout(() => {
        this.#growthTimer = undefined;
        if (this.#waiters.size > 0 && !this.#isStarting && this.#processes.size < maxSize) this.grow();
      }, growthDelayMs);
  }

  /** Takes the process that was used last, whose caches are the most recent. */
  #takeIdleProcess(): SandboxProcess | undefined {
    for (let entry = this.#idle.pop(); entry; entry = this.#idle.pop()) if (entry.sandbox.isAlive) return entry.sandbox;
    return undefined;
  }

  #stopIdleProcesses(): void {
    while (this.#idle.length > 1 && Date.now() - (this.#idle[0]?.since ?? 0) > IDLE_TIMEOUT_MS)
      this.#idle.shift()?.sandbox.kill();
  }
}
