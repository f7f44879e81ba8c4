// The coordinator's Temporal client: starts a workflow for each task, and monitors the workers.
import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import {
  ApplicationFailure,
  Client,
  isGrpcServiceError,
  TimeoutFailure,
  WorkflowFailedError,
} from "@temporalio/client";
import { sumBy } from "../util/collections.ts";
import { FdeError, getErrorMessage, parseErrorCode } from "../util/errors.ts";
import { createNonce } from "../util/hash.ts";
import { openConnection, withAbortSignal, withTimeout } from "./connection.ts";
import { createUnreachableError, getWorkerTimeoutMs, type Settings } from "./settings.ts";
import type { TaskRef } from "./stored-task.ts";
import { parseWorkerConcurrency } from "./tasks.ts";
import type { fdeRollCall, fdeTask } from "./workflows.ts";

export interface Dispatcher {
  /** Returns how many statements the workers could run at once, when they were last counted. */
  readonly getWorkerConcurrency: () => number;
  /** Resolves with the key of the reply. `title` becomes part of the workflow id. */
  readonly sendTask: (taskRef: TaskRef, title: string) => Promise<string>;
  readonly close: () => Promise<void>;
}

/** A worker renews its poll every minute, but Temporal lists it for five. */
const MAX_POLL_AGE_SECONDS = 75;
/** Extra time for the server to report that no worker has responded. */
const RESPONSE_GRACE_MS = 3000;
const WORKFLOW_QUEUE_TYPE = 1;
/** Ends the workflows of a killed coordinator by the time that gc deletes their tasks. */
const WORKFLOW_TIMEOUT = "7d";

const getRootCause = (error: unknown): unknown =>
  error instanceof Error && error.cause ? getRootCause(error.cause) : error;

function toFdeError(settings: Settings, error: unknown): FdeError {
  if (error instanceof FdeError) return error;
  const rootCause = getRootCause(error);
  if (!(error instanceof WorkflowFailedError)) {
    return createUnreachableError(settings, isGrpcServiceError(rootCause) ? rootCause.details : rootCause);
  }
  const isHeartbeatTimeout = rootCause instanceof TimeoutFailure && rootCause.timeoutType === "HEARTBEAT";
  const heartbeatMessage =
    "Every worker that started a task stopped sending heartbeats. See their logs, and whether they need a memoryLimit.";
  const code = rootCause instanceof ApplicationFailure ? parseErrorCode(rootCause.type) : undefined;
  return new FdeError("system", isHeartbeatTimeout ? heartbeatMessage : getErrorMessage(rootCause), { code });
}

/** Resolves once a worker has responded. When `signal` aborts, or workers stop responding, every task is stopped. */
export async function openDispatcher(settings: Settings, signal: AbortSignal | undefined): Promise<Dispatcher> {
  const { address, namespace, taskQueue } = settings;
  const [initialTimeoutMs, subsequentTimeoutMs] = [
    getWorkerTimeoutMs(settings, "initial"),
    getWorkerTimeoutMs(settings, "subsequent"),
  ];
  const stopController = new AbortController();
  const stopSignal = signal ? AbortSignal.any([signal, stopController.signal]) : stopController.signal;
  setMaxListeners(0, stopSignal);
  let [workerConcurrency, pendingTaskCount, hasResponded] = [1, 0, false];
  // Retry only briefly until the first response: before that, a wrong address is more likely than a restart.
  const connectionHandle = openConnection(settings, (attempt) => !stopSignal.aborted && (hasResponded || attempt < 3));
  const { connection } = connectionHandle;
  const { workflow, workflowService } = new Client({ connection, namespace });
  const callUntilStopped = <T>(call: () => Promise<T>) =>
    withAbortSignal(stopSignal, connection.withAbortSignal(stopSignal, call));
  // A worker may die while it holds a workflow task, which must reach another worker before the timeout.
  const buildStartOptions = (timeoutMs: number) => ({
    taskQueue,
    workflowTaskTimeout: Math.min(10_000, timeoutMs / 3),
  });
  const getFailureReason = (error: unknown): unknown =>
    stopSignal.aborted ? stopSignal.reason : toFdeError(settings, error);

  const countWorkers = async (timeoutMs: number): Promise<void> => {
    const options = {
      ...buildStartOptions(timeoutMs),
      workflowId: `fde-roll-${createNonce()}`,
      workflowExecutionTimeout: timeoutMs,
    };
    await workflow.execute<typeof fdeRollCall>("fdeRollCall", options).catch((error) => {
      if (!(error instanceof WorkflowFailedError)) throw error;
      throw new FdeError(
        "system",
        `No worker responded within ${timeoutMs / 1000} s on the task queue "${taskQueue}" of the namespace "${namespace}" at ${address}. Start one with "fde worker", or build on this machine with --no-temporal.`,
      );
    });
    const queue = { namespace, taskQueue: { name: taskQueue }, taskQueueType: WORKFLOW_QUEUE_TYPE };
    const workers = (await workflowService.describeTaskQueue(queue)).pollers.map(({ identity, lastAccessTime }) => ({
      concurrency: parseWorkerConcurrency(identity ?? ""),
      lastPollTime: Number(lastAccessTime?.seconds ?? 0),
    }));
    const latestPollTime = Math.max(...workers.map(({ lastPollTime }) => lastPollTime));
    const activeWorkers = workers.filter(({ lastPollTime }) => lastPollTime > latestPollTime - MAX_POLL_AGE_SECONDS);
    workerConcurrency = sumBy(activeWorkers, ({ concurrency }) => concurrency) || workerConcurrency;
  };
  const pingWorkers = (timeoutMs: number) =>
    callUntilStopped(() => withTimeout(timeoutMs + RESPONSE_GRACE_MS, countWorkers(timeoutMs)));
  const monitorWorkers = async (): Promise<never> => {
    for (;;) {
      await sleep(Math.min(10_000, subsequentTimeoutMs / 3), undefined, { signal: stopSignal });
      if (pendingTaskCount > 0) await pingWorkers(subsequentTimeoutMs);
    }
  };
  const close = (): Promise<void> => {
    stopController.abort();
    return connectionHandle.close();
  };

  await pingWorkers(initialTimeoutMs).catch(async (error) => {
    const reason = getFailureReason(error);
    await close();
    throw reason;
  });
  hasResponded = true;
  monitorWorkers().catch((error) => stopController.abort(getFailureReason(error)));
  return {
    getWorkerConcurrency: () => workerConcurrency,
    close,
    async sendTask(taskRef, title) {
      stopSignal.throwIfAborted();
      const workflowId = `fde-${title}-${createNonce()}`;
      const options = {
        ...buildStartOptions(subsequentTimeoutMs),
        workflowId,
        workflowExecutionTimeout: WORKFLOW_TIMEOUT,
      } as const;
      pendingTaskCount++;
      try {
        const startPromise = workflow.start<typeof fdeTask>("fdeTask", {
          ...options,
          args: [taskRef, subsequentTimeoutMs],
        });
        const handle = await withTimeout(subsequentTimeoutMs + RESPONSE_GRACE_MS, startPromise);
        return await callUntilStopped(() => handle.result());
      } catch (error) {
        const reason = getFailureReason(error);
        // Unlike cancellation, termination needs no worker. The worker that runs the task is told at its next
        // heartbeat.
        const terminateWorkflow = () => workflow.getHandle(workflowId).terminate("its run has stopped");
        if (!(error instanceof WorkflowFailedError))
          await withTimeout(2000, terminateWorkflow()).catch(() => undefined);
        throw reason;
      } finally {
        pendingTaskCount--;
      }
    },
  };
}
