// `fde worker`: runs the tasks that coordinators send, and never commits.

import { hostname } from "node:os";
import { resolve } from "node:path";
import { checkOptions } from "../commands/options.ts";
import { readAliases } from "../definition/loader/aliases.ts";
import { redactMessage } from "../definition/secrets/redact.ts";
import { HEAD_HINT_KEY } from "../lake/keys.ts";
import { createDefinitionsLoader } from "../pipeline/definitions.ts";
import { type ProjectOptions, withSession } from "../pipeline/session.ts";
import { getErrorMessage, throwUsageError } from "../util/errors.ts";
import { runTask, type TaskResult } from "./run-task.ts";
import { requireSharedStore, resolveSettings, withSdk } from "./settings.ts";
import type { TaskRef } from "./stored-task.ts";
import { computeCodeHash } from "./tasks.ts";
import { type SessionOpener, WorkerSessions } from "./worker-sessions.ts";

type WorkerEventDetails =
  | ({ readonly event: "started"; readonly lanes: number } & Readonly<
      Record<"name" | "address" | "namespace" | "taskQueue" | "lake" | "code", string>
    >)
  | { readonly event: "took" | "cancelled"; readonly ticket: string }
  | ({ readonly event: "did"; readonly ticket: string; readonly seconds: number } & Omit<TaskResult, "reply">)
  | { readonly event: "failed"; readonly ticket: string; readonly error: string }
  | { readonly event: "warned"; readonly error: string }
  | { readonly event: "stopped" };

/** A line of a worker's log. */
export type WorkerEvent = { readonly time: string; readonly level: "info" | "warn" | "error" } & WorkerEventDetails;

export interface WorkerOptions extends Pick<ProjectOptions, "lake" | "temporal" | "signal" | "wrapStore"> {
  /** Instead of the config's `threads`. */
  readonly threads?: number | undefined;
  readonly onEvent?: ((event: WorkerEvent) => void) | undefined;
}

/** Runs a worker until `options.signal` aborts. The project's files are loaded again for each run. */
export async function runWorker(projectDirectory = ".", options: WorkerOptions = {}): Promise<void> {
  await checkOptions("runWorker", options);
  const { lake, threads, signal, wrapStore, onEvent } = options;
  if (threads !== undefined && !(Number.isInteger(threads) && threads > 0)) {
    throwUsageError(`threads must be a whole number above 0, but is ${threads}.`);
  }
  const dir = resolve(projectDirectory);
  const { readDefinitions } = createDefinitionsLoader(dir, lake);
  const logEvent = (level: WorkerEvent["level"], details: WorkerEventDetails): void =>
    onEvent?.({ time: new Date().toISOString(), level, ...details });
  const openSession: SessionOpener = async (aliases, signal, work) => {
    const definitions = await readDefinitions("all", aliases);
    const { config } = definitions.graph;
    const graph = { ...definitions.graph, config: { ...config, threads: threads ?? config.threads } };
    // An erasure cannot reach this machine, so no rows may stay on it after a run.
    const sessionOptions = { lake, signal, wrapStore, temporal: false, usesTempCache: true } as const;
    return withSession(dir, { ...definitions, graph }, sessionOptions, true, work);
  };

  // Fail at startup on a configuration that would fail every task.
  const { settings, ...workerInfo } = await openSession(
    readAliases(dir),
    signal,
    async ({ graph, services: { store, engines } }) => {
      const settings = resolveSettings(graph.config.temporal, options.temporal);
      requireSharedStore(store);
      await store.get(HEAD_HINT_KEY);
      return {
        settings,
        name: `${process.pid}@${hostname()}`,
        lake: store.url,
        code: computeCodeHash(graph),
        lanes: engines.concurrency,
      };
    },
  );
  const { address, namespace, taskQueue } = settings;
  const { serveTasks } = await withSdk(import("./serve.ts"), ["activity", "client", "worker", "workflow"]);
  const sessions = new WorkerSessions(openSession);
  const runLoggedTask = async (taskRef: TaskRef, cancellationSignal: AbortSignal): Promise<string> => {
    const [ticket, startTime] = [taskRef.task, performance.now()];
    logEvent("info", { event: "took", ticket });
    try {
      const { reply, ...result } = await sessions.runTask(taskRef, cancellationSignal, (context) =>
        runTask(context, taskRef),
      );
      logEvent("info", { event: "did", ticket, ...result, seconds: Math.round(performance.now() - startTime) / 1000 });
      return reply;
    } catch (error) {
      if (cancellationSignal.aborted) logEvent("info", { event: "cancelled", ticket });
      else logEvent("error", { event: "failed", ticket, error: redactMessage(getErrorMessage(error)) });
      throw error;
    }
  };
  await serveTasks(settings, {
    name: workerInfo.name,
    concurrency: workerInfo.lanes,
    dir,
    signal,
    runTask: runLoggedTask,
    onReady: () => logEvent("info", { event: "started", ...workerInfo, address, namespace, taskQueue }),
    onWarning: (error) => logEvent("warn", { event: "warned", error }),
  }).finally(() => sessions.close());
  logEvent("info", { event: "stopped" });
}
