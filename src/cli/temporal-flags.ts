import type { Command } from "commander";

interface TemporalFlags {
  readonly temporal?: string | false;
  readonly namespace?: string;
  readonly taskQueue?: string;
}

export const addTaskQueueOptions = (command: Command, descriptionPrefix: string): Command =>
  command
    .option("--temporal <address>", `${descriptionPrefix} the Temporal server at HOST:PORT, instead of the config's`)
    .option("--namespace <name>", "Temporal's namespace (default: default)")
    .option("--task-queue <name>", "Temporal's task queue (default: fde)");

export const addTemporalOptions = (command: Command): Command =>
  addTaskQueueOptions(command, "build on the workers of").option(
    "--no-temporal",
    "build on this machine, regardless of the config",
  );

/** Converts a command's options to library options, merging the Temporal flags into `temporal`. */
export function mergeTemporalFlags<T extends object>({
  temporal,
  namespace,
  taskQueue,
  ...options
}: T & TemporalFlags) {
  const hasTemporalFlag = (temporal ?? namespace ?? taskQueue) !== undefined;
  return {
    ...options,
    ...(hasTemporalFlag && { temporal: temporal !== false && { address: temporal, namespace, taskQueue } }),
  };
}
