// Runs one task on a worker.

import { redactMessage } from "../definition/secrets/redact.ts";
import { FdeError, hasErrorKind } from "../util/errors.ts";
import { createNonce } from "../util/hash.ts";
import type { Reply, TaskRef } from "./stored-task.ts";
import { decodeTask, type Task } from "./tasks.ts";
import type { TaskContext } from "./worker-sessions.ts";

export interface TaskResult {
  /** The key of the reply. */
  readonly reply: string;
  readonly task: Task["kind"];
  readonly table: string;
  /** The number of partitions or deliveries. */
  readonly count: number;
  /** False if the SQL or the data is bad. */
  readonly ok: boolean;
}

/** The code tells the coordinator to retry if an erasure has committed since the task was written. */
function throwTaskNotFound({ lake, task }: TaskRef): never {
  const message = `it cannot find ${lake}/${task}. Check that it uses the same S3 endpoint.`;
  throw new FdeError("usage", message, { code: "OBJECT_NOT_FOUND" });
}

export async function runTask({ services, profiler, executor }: TaskContext, taskRef: TaskRef): Promise<TaskResult> {
  const { store } = services;
  const task = decodeTask((await store.get(taskRef.task)) ?? throwTaskNotFound(taskRef));
  for (const [hash, location] of task.externalLocations) services.externalFiles.setLocation(hash, location);
  // The key is unique to this attempt, because an attempt that timed out may still be running.
  const replyKey = `${taskRef.task}.${createNonce()}`;
  const writtenKeys = [replyKey];
  const executeTask = async (): Promise<unknown> => {
    if (task.kind === "check") return executor.check(task.batch, task.assertion);
    if (task.kind === "survey")
      return profiler.profileDeliveries(task.table, task.inputIndex, task.group, task.isAlone);
    const built = await executor.run(task.batch);
    writtenKeys.push(
      ...built.flatMap(({ object }, index) => (object && object !== task.batch.storedObjects[index] ? [object] : [])),
    );
    return built;
  };
  const reply: Reply = await executeTask().then(
    (value) => ({ value }),
    (error) =>
      hasErrorKind(error, "data") ? { fault: redactMessage(error.message), code: error.code } : Promise.reject(error),
  );
  await store.put(replyKey, JSON.stringify(reply));
  // A task outlives a killed coordinator. If an erasure has deleted the task since, its output must be deleted too.
  if (!(await store.stat(taskRef.task))) await store.delete(writtenKeys).then(() => throwTaskNotFound(taskRef));
  const [table, { length }] = "batch" in task ? [task.batch.table, task.batch.periods] : [task.table.name, task.group];
  return { reply: replyKey, task: task.kind, table, count: length, ok: "value" in reply };
}
