import type { Command } from "commander";
import { addCommand, createAction, parseCount, printLogEvent } from "./command-context.ts";
import { addTaskQueueOptions, mergeTemporalFlags } from "./temporal-flags.ts";

export function addWorkerCommand(program: Command): void {
  const example = "fde worker --temporal localhost:7233 --lake s3://fde/lake";
  addTaskQueueOptions(
    addCommand(program, "worker", "build other machines' batches until stopped", example),
    "take tasks from",
  )
    .option("--threads <count>", "how many cores to use, instead of the config's threads", parseCount)
    .action(
      createAction(async ({ project, defaults: { lake, signal } }, options: { threads?: number }) => {
        const { runWorker } = await import("../temporal/worker.ts");
        await runWorker(project.dir, { ...mergeTemporalFlags(options), lake, signal, onEvent: printLogEvent });
        // A signal is the normal way to stop a worker.
        process.exitCode = 0;
        return true;
      }),
    );
}
