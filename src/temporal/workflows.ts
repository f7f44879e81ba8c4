// Runs in Temporal's sandbox, so it is bundled separately and imports no other fde code. Each task is a separate
// workflow, so no history grows with the size of a run.
import { proxyActivities } from "@temporalio/workflow";
import type { TaskRef } from "./stored-task.ts";

export interface Activities {
  /** Returns the key of the reply. */
  readonly perform: (taskRef: TaskRef) => Promise<string>;
}

export function fdeTask(taskRef: TaskRef, heartbeatTimeout: number): Promise<string> {
  return proxyActivities<Activities>({
    // A statement may take any time, so only missed heartbeats show that a worker has stopped.
    heartbeatTimeout,
    startToCloseTimeout: "1d",
    retry: { initialInterval: 500, maximumAttempts: 5 },
    // Eager dispatch would favour the worker that runs this workflow over the one that has been idle longest.
    allowEagerDispatch: false,
  }).perform(taskRef);
}

/** A liveness probe: any live worker completes it, however many tasks it is running. */
export async function fdeRollCall(): Promise<void> {}
