// Runs untrusted queries in a child process. DuckDB's interrupt and memory limit do not apply inside a function such as
// repeat() or levenshtein(), so only killing the process reliably stops a query.
import { type ChildProcess, fork } from "node:child_process";
import { Worker } from "node:worker_threads";
import { getErrorMessage } from "../util/errors.ts";

/** An error from the child process. `code` is the `code` of the error that was thrown there, if it had one. */
export class SandboxError extends Error {
  readonly code: string | undefined;

  constructor(message: string, code?: string) {
    super(message);
    this.code = code;
  }
}

type Response = { readonly value: unknown } | { readonly error: string; readonly code: string | undefined };

export interface SandboxProcessOptions {
  /** A module that calls `serveSandboxRequests` if it is the main module. It receives `args` from `process.argv[3]`. */
  readonly modulePath: string;
  readonly args?: readonly string[];
  readonly nodeOptions?: readonly string[];
  /** The resident memory above which the process is killed. */
  readonly megabytes: number;
}

/** The parent's handle on a child process that has no environment and answers one request at a time. */
export class SandboxProcess {
  readonly #child: ChildProcess;
  #exitReason: unknown;
  #rejectRequest: ((reason: unknown) => void) | undefined;

  constructor({ modulePath, args = [], nodeOptions = [], megabytes }: SandboxProcessOptions) {
    this.#child = fork(modulePath, [String(megabytes), ...args], {
      env: {},
      execArgv: [...process.execArgv, ...nodeOptions],
      stdio: "ignore",
      serialization: "advanced",
    });
    this.#child.on("close", (status, signal) => {
      // The watchdog and the kernel send SIGKILL when memory runs out, and Node aborts when its heap is full.
      const code = signal === "SIGKILL" || signal === "SIGABRT" ? "OUT_OF_MEMORY" : undefined;
      this.kill(new SandboxError(`The query's process ended with ${signal ?? status}. Try it with "fde query".`, code));
    });
    this.#child.on("error", (error) => this.kill(error));
  }

  get isAlive(): boolean {
    return this.#exitReason === undefined;
  }

  /** Rejects with a `SandboxError` if the handler throws or the process ends, or with the reason given to `kill`. */
  request<T>(message: object): Promise<T> {
    return new Promise((resolve, reject) => {
      if (!this.isAlive) return reject(this.#exitReason);
      this.#rejectRequest = reject;
      this.#child.once("message", (response: Response) =>
        "error" in response ? reject(new SandboxError(response.error, response.code)) : resolve(response.value as T),
      );
      this.#child.send(message);
    });
  }

  kill(reason: unknown = new SandboxError("The query was stopped.")): void {
    this.#exitReason ??= reason;
    this.#rejectRequest?.(this.#exitReason);
    this.#child.kill("SIGKILL");
  }
}

/** Runs on its own thread, so it also stops a query that blocks the main thread, and one whose parent has exited. */
const WATCHDOG_SCRIPT = `
  const { maxBytes, parentPid } = require("node:worker_threads").workerData;
  setInterval(() => {
    if (process.memoryUsage.rss() > maxBytes || process.ppid !== parentPid) process.kill(process.pid, "SIGKILL");
  }, 20);`;

/** Answers the requests of the parent's `SandboxProcess`. */
export function serveSandboxRequests<Request>(handleRequest: (request: Request) => Promise<unknown>): void {
  const workerData = { maxBytes: Number(process.argv[2]) * 1e6, parentPid: process.ppid };
  new Worker(WATCHDOG_SCRIPT, { eval: true, execArgv: [], workerData });
  process.on("disconnect", () => process.kill(process.pid, "SIGKILL"));
  process.on("message", (request: Request) =>
    handleRequest(request).then(
      (value) => process.send?.({ value }),
      (error) => process.send?.({ error: getErrorMessage(error), code: error?.code }),
    ),
  );
}
