import { Command, CommanderError } from "commander";
import { STORE_URL_TEMPLATES } from "../storage/registry.ts";
import { DefinitionError, FdeError, getErrorMessage, hasCode, isSyscallError } from "../util/errors.ts";
import { readPackageVersion } from "../util/package.ts";
import { addBuildCommands } from "./build-commands.ts";
import { addEraseCommand } from "./erase-command.ts";
import { addLakeCommands } from "./lake-commands.ts";
import { addModelCommands } from "./model-commands.ts";
import { addScheduleCommands } from "./schedule-commands.ts";
import { addServeCommand } from "./serve-command.ts";
import { escapeControlCharacters } from "./terminal.ts";
import { addUiCommand } from "./ui-command.ts";
import { addVersionCommands } from "./version-commands.ts";

const program = new Command("fde")
  .description("Keeps idempotent Parquet partitions up to date with your data and your code.")
  .version(readPackageVersion())
  .option("-C <dir>", "the project directory (default: the current one, or the nearest above it)")
  .option("--lake <url>", `a directory or ${STORE_URL_TEMPLATES}, instead of the config's`)
  .option("--branch <name>", "work in a sandbox over the lake, which publishes nothing")
  .option("--now <time>", "an ISO time to use instead of the clock")
  .option("--json", "print the result as JSON")
  .configureHelp({ showGlobalOptions: true })
  .addHelpText("after", "\nExample:\n  fde init demo && cd demo && fde backfill")
  .exitOverride();
addBuildCommands(program);
addScheduleCommands(program);
addVersionCommands(program);
addModelCommands(program);
addLakeCommands(program);
addEraseCommand(program);
addUiCommand(program);
addServeCommand(program);

const printFailure = (failure: object): void => console.log(JSON.stringify({ ok: false, ...failure }, null, 2));

/** Prints `error`, and returns the exit status. */
function reportError(error: unknown): number {
  if (error instanceof CommanderError) {
    if (error.exitCode === 0) return 0;
    // Commander has already written to stderr. It may have stopped parsing before --json.
    const message = error.code === "commander.help" ? "Name a command." : error.message.replace(/^error: /, "");
    if (process.argv.includes("--json")) printFailure({ error: message });
    return 2;
  }
  if (hasCode(error, "EPIPE")) return 0;
  if (process.exitCode && error instanceof Error && error.name === "AbortError") {
    console.error("Stopped. Nothing is lost, and the next run resumes from what was finished.");
    return Number(process.exitCode);
  }
  const message = getErrorMessage(error);
  const isExpected = error instanceof FdeError || isSyscallError(error);
  if (process.env.FDE_DEBUG) console.error(error);
  console.error(
    escapeControlCharacters(
      isExpected
        ? message
        : `fde failed with an unexpected error: ${message}\nSet FDE_DEBUG=1 to print the stack trace.`,
      "\n\t",
    ),
  );
  const problems = error instanceof DefinitionError ? error.problems : undefined;
  if (program.opts().json) printFailure({ error: message, problems });
  return error instanceof FdeError && error.fault === "usage" ? 2 : 1;
}

process.stdout.on("error", (error) => process.exit(reportError(error)));
await program.parseAsync().catch((error) => {
  process.exitCode = reportError(error);
});
