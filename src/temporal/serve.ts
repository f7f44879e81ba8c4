// The worker's Temporal client: polls the task queue, and runs each task as an activity.

import { ApplicationFailure, Context } from "@temporalio/activity";
import { DefaultLogger, NativeConnection, Runtime, Worker } from "@temporalio/worker";
import { redactMessage } from "../definition/secrets/redact.ts";
import { getErrorCode, getErrorMessage, hasErrorKind } from "../util/errors.ts";
import { loadWorkflowBundle } from "./bundle.ts";
import { buildConnectionOptions, createUnreachableError, getWorkerTimeoutMs, type Settings } from "./settings.ts";
import type { TaskRef } from "./stored-task.ts";
import { formatWorkerIdentity } from "./tasks.ts";
import type { Activities } from "./workflows.ts";

export interface WorkerService {
  readonly dir: string;
  readonly name: string;
  /** How many statements it runs at once. */
  readonly concurrency: number;
  readonly signal: AbortSignal | undefined;
  /** Returns the key of the reply. Temporal retries every error except a `usage` error. */
  readonly runTask: (taskRef: TaskRef, cancellationSignal: AbortSignal) => Promise<string>;
  readonly onReady: () => void;
  readonly onWarning: (message: string) => void;
}

/** A worker learns that a task is cancelled only from the response to a heartbeat. */
const HEARTBEAT_MS = 500;

function installRuntime({ onWarning }: WorkerService): void {
  const logger = new DefaultLogger("WARN", ({ message, meta }) => {
    // A failed task is logged separately, and a retried call is logged if its last attempt fails.
    if (!meta?.activityId && !meta?.workflowId && !/retried \d+ times$/.test(message)) onWarning(message);
  });
  try {
    Runtime.install({ logger, shutdownSignals: [], telemetryOptions: { logging: { filter: "WARN", forward: {} } } });
  } catch {
    // A process has only one runtime, and another worker or the host program has installed it.
  }
}

const createActivities = ({ name, runTask }: WorkerService): Activities => ({
  async perform(taskRef) {
    const context = Context.current();
    const heartbeatTimer = setInterval(() => context.heartbeat(), HEARTBEAT_MS);
    try {
      return await runTask(taskRef, context.cancellationSignal);
    } catch (error) {
      const nonRetryable = hasErrorKind(error, "usage");
      const message = `The worker ${name} ${nonRetryable ? "rejected" : "failed"} a task: ${redactMessage(getErrorMessage(error))}`;
      throw ApplicationFailure.create({ message, nonRetryable, type: getErrorCode(error) ?? "Error" });
    } finally {
      clearInterval(heartbeatTimer);
    }
  },
});

/** Runs tasks until the signal aborts. Running tasks are then interrupted, and Temporal reassigns them. */
export async function serveTasks(settings: Settings, service: WorkerService): Promise<void> {
  const { name, concurrency, signal } = service;
  const { namespace, taskQueue } = settings;
  const rejectUnreachable = (error: unknown) => Promise.reject(createUnreachableError(settings, error));
  installRuntime(service);
  const connection = await NativeConnection.connect(buildConnectionOptions(settings)).catch(rejectUnreachable);
  try {
    // Check the namespace and API key first: if the SDK finds them wrong, it leaks a thread and the process never
    // exits.
    const describeTaskQueue = () =>
      connection.workflowService.describeTaskQueue({ namespace, taskQueue: { name: taskQueue } });
    await connection
      .withDeadline(Date.now() + getWorkerTimeoutMs(settings, "initial"), describeTaskQueue)
      .catch(rejectUnreachable);
    const worker = await Worker.create({
      connection,
      namespace,
      taskQueue,
      identity: formatWorkerIdentity(name, concurrency),
      workflowBundle: await loadWorkflowBundle(service.dir),
      activities: createActivities(service),
      // Extra tasks keep the cores busy during uploads. At concurrency 1 there is none: an idle worker would start it
      // sooner.
      maxConcurrentActivityTaskExecutions: concurrency + (concurrency >> 1),
      maxHeartbeatThrottleInterval: HEARTBEAT_MS,
      // A workflow that is cached would wait for this worker even after its death, and replaying one costs nothing.
      maxCachedWorkflows: 0,
    }).catch(rejectUnreachable);
    const running = worker.run();
    const stopWorker = (): void => (worker.getState() === "RUNNING" ? worker.shutdown() : undefined);
    signal?.addEventListener("abort", stopWorker);
    if (signal?.aborted) stopWorker();
    else service.onReady();
    await running.catch(rejectUnreachable).finally(() => signal?.removeEventListener("abort", stopWorker));
  } finally {
    await connection.close();
  }
}
