import type { Command } from "commander";
import { addCommand, createAction, parseCount, printLogEvent } from "./command-context.ts";
import { formatRuns } from "./format-history.ts";
import { addTemporalOptions, mergeTemporalFlags } from "./temporal-flags.ts";
import { addWorkerCommand } from "./worker-command.ts";

export function addScheduleCommands(program: Command): void {
  addTemporalOptions(
    addCommand(program, "schedule", "run now, and then on the schedule until stopped", "fde schedule --listen 9464"),
  )
    .option("--listen <[host:]port>", "serve /healthz and /metrics (default host: 127.0.0.1)")
    .action(
      createAction(async ({ project }, options: { listen?: string }) => {
        await project.schedule({ ...mergeTemporalFlags(options), onProgress: undefined, onEvent: printLogEvent });
        // A signal is the normal way to stop the scheduler.
        process.exitCode = 0;
        return true;
      }),
    );

  addWorkerCommand(program);

  addCommand(program, "runs", "list recent runs, newest first, with their errors", "fde runs --limit 1 --tables")
    .option("-n, --limit <count>", "how many (default: 20)", parseCount)
    .option("--tables", "add a line for each table that a run built")
    .action(
      createAction(
        async ({ project, printResult }, { limit, tables = false }: { limit?: number; tables?: boolean }) => {
          printResult(await project.runs({ limit }), (runs) => formatRuns(runs, tables));
          return true;
        },
      ),
    );
}
