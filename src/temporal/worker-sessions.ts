// The sessions that a worker keeps open between the tasks of a run: its engines, their cached rows, and its store.

import type { Executor } from "../executor/executor.ts";
import type { Aliases } from "../graph/types.ts";
import type { Services } from "../ingest/context.ts";
import { createLocalProfiler } from "../ingest/profile/profiler.ts";
import type { Profiler } from "../ingest/profile/types.ts";
import type { Session } from "../pipeline/session.ts";
import { getOrCreate } from "../util/collections.ts";
import { throwUsageError } from "../util/errors.ts";
import type { TaskRef } from "./stored-task.ts";
import { computeCodeHash } from "./tasks.ts";

export interface TaskContext {
  readonly services: Services<"store" | "externalFiles">;
  readonly profiler: Profiler;
  readonly executor: Executor;
}

/** Loads the current project files, and keeps a session open until `work` settles. */
export type SessionOpener = <T>(
  aliases: Aliases,
  signal: AbortSignal | undefined,
  work: (session: Session) => Promise<T>,
) => Promise<T>;

/** A worker is not notified when a run ends, so sessions close after this idle time. */
const IDLE_TIMEOUT_MS = 30_000;

function createTaskContext({ graph, services, createExecutor }: Session, { code, lake }: TaskRef): TaskContext {
  if (services.store.url !== lake) {
    throwUsageError(
      `its lake is ${services.store.url}, not ${lake}. Give each lake's workers a --task-queue of their own.`,
    );
  }
  if (computeCodeHash(graph) !== code) {
    throwUsageError(
      `it has other code: ${computeCodeHash(graph)}, not ${code}. Give every worker the same project and the same release of fde, or give each version a --task-queue of its own.`,
    );
  }
  return {
    services,
    profiler: createLocalProfiler(services, { expectsBuild: false }),
    executor: createExecutor(graph),
  };
}

/** One run's session. It closes after it has been idle for `IDLE_MS`, or after one of its tasks is cancelled. */
class WorkerSession {
  /** Resolves when the session has closed, or has failed to open. */
  readonly closed: Promise<void>;
  readonly #context: Promise<TaskContext>;
  readonly #abortController = new AbortController();
  readonly #onStop: () => void;
  #activeTaskCount = 0;
  #idleTimer: NodeJS.Timeout | undefined;
  #release = (): void => {};

  /** `onStop` is called once, when the session stops accepting tasks. */
  constructor(open: SessionOpener, taskRef: TaskRef, onStop: () => void) {
    this.#onStop = onStop;
    const released = new Promise<void>((resolve) => (this.#release = resolve));
    let resolveContext: (context: TaskContext) => void;
    let rejectContext: (error: unknown) => void;
    this.#context = new Promise((resolve, reject) => {
      resolveContext = resolve;
      rejectContext = reject;
    });
    this.closed = open(taskRef.aliases, this.#abortController.signal, (session) => {
      resolveContext(createTaskContext(session, taskRef));
      return released;
    }).catch((error) => {
      this.stop();
      rejectContext(error);
    });
  }

  /** Interrupts the running statements. The session closes when its last task has ended. */
  readonly stop = (): void => {
    if (!this.#abortController.signal.aborted) this.#onStop();
    this.#abortController.abort();
    clearTimeout(this.#idleTimer);
    if (this.#activeTaskCount === 0) this.#release();
  };

  async runTask<T>(signal: AbortSignal, work: (context: TaskContext) => Promise<T>): Promise<T> {
    this.#activeTaskCount++;
    clearTimeout(this.#idleTimer);
    signal.addEventListener("abort", this.stop);
    try {
      return await work(await this.#context);
    } finally {
      signal.removeEventListener("abort", this.stop);
      if (--this.#activeTaskCount === 0)
        this.#idleTimer = setTimeout(this.stop, this.#abortController.signal.aborted ? 0 : IDLE_TIMEOUT_MS);
    }
  }
}

/** A worker's sessions, one for each run and version of the code. */
export class WorkerSessions {
  readonly #open: SessionOpener;
  readonly #activeSessions = new Map<string, WorkerSession>();
  readonly #unclosedSessions = new Set<WorkerSession>();

  constructor(open: SessionOpener) {
    this.#open = open;
  }

  /**
   * If `signal` aborts, the run's statements are interrupted. Throws a `usage` error for another lake or other code.
   */
  runTask<T>(taskRef: TaskRef, signal: AbortSignal, work: (context: TaskContext) => Promise<T>): Promise<T> {
    signal.throwIfAborted();
    const sessionId = `${taskRef.run} ${taskRef.code}`;
    return getOrCreate(this.#activeSessions, sessionId, () => this.#openSession(sessionId, taskRef)).runTask(
      signal,
      work,
    );
  }

  async close(): Promise<void> {
    for (const session of [...this.#activeSessions.values()]) session.stop();
    await Promise.all([...this.#unclosedSessions].map(({ closed }) => closed));
  }

  #openSession(sessionId: string, taskRef: TaskRef): WorkerSession {
    const session = new WorkerSession(this.#open, taskRef, () => this.#activeSessions.delete(sessionId));
    this.#unclosedSessions.add(session);
    void session.closed.then(() => this.#unclosedSessions.delete(session));
    return session;
  }
}
