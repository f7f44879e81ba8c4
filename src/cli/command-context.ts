// What every command shares: global options, the project, and output.
import { existsSync, lstatSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { type Command, InvalidArgumentError } from "commander";
import { createProject, type Project } from "../api/project.ts";
import { CONFIG_FILE } from "../definition/loader/load.ts";
import { type ProjectOptions, resolveLocation } from "../pipeline/session.ts";
import { throwUsageError } from "../util/errors.ts";
import { createProgressDisplay } from "./progress.ts";

export interface CommandContext {
  /** The directory that the command was run in, or the value of `-C`. */
  readonly workingDirectory: string;
  readonly project: Project;
  /** The options that the project was opened with. */
  readonly defaults: ProjectOptions;
  readonly json: boolean;
  /** Prints `result`: as JSON under `--json`, else as the lines that `format` returns. */
  readonly printResult: <T>(result: T, format: (result: T) => readonly string[]) => void;
  readonly printWarnings: (lines: readonly string[]) => void;
}

interface SharedOptions {
  readonly C?: string;
  readonly lake?: string;
  readonly branch?: string;
  readonly now?: string;
  readonly json?: boolean;
}

export function addCommand(parent: Command, usage: string, description: string, example: string): Command {
  return parent.command(usage).description(description).addHelpText("after", `\nExample:\n  ${example}`);
}

/** Rejects excess arguments with the advice `fix`. Commander's own error only counts the arguments. */
export const explainExcessArguments = (command: Command, fix: string): Command =>
  command.allowExcessArguments().hook("preAction", ({ args, registeredArguments }) => {
    const excessArgument = args[registeredArguments.length];
    if (excessArgument !== undefined)
      throwUsageError(`"fde ${command.name()}" did not expect "${excessArgument}". ${fix}`);
  });

export function parseCount(text: string): number {
  if (/^[1-9]\d*$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Expected a whole number above 0.");
}

/** Prints one JSON log line, for a command that runs until it is stopped. */
export const printLogEvent = (event: object): void => console.log(JSON.stringify(event));

/** Returns a signal that the first SIGINT or SIGTERM aborts, for a graceful shutdown. A second one exits at once. */
function createStopSignal(): AbortSignal {
  const controller = new AbortController();
  for (const [name, exitCode] of [
    ["SIGINT", 130],
    ["SIGTERM", 143],
  ] as const) {
    process.on(name, () => {
      if (controller.signal.aborted) process.exit(exitCode);
      process.exitCode = exitCode;
      controller.abort();
      // Limits the wait for an unresponsive store. Exiting at any point is as safe as a crash.
      setTimeout(() => process.exit(exitCode), 3000).unref();
    });
  }
  return controller.signal;
}

/**
 * Returns the nearest directory at or above `dir` with a config file. The config is code, so one that another user
 * owns (in /tmp, for example) is rejected, as is their symlink to this user's config. The search then ends, since a
 * project further up is not the intended one.
 */
function findProjectDirectory(dir: string): string | undefined {
  const config = lstatSync(join(dir, CONFIG_FILE), { throwIfNoEntry: false });
  if (config) return config.uid === 0 || config.uid === process.getuid?.() ? dir : undefined;
  return dirname(dir) === dir ? undefined : findProjectDirectory(dirname(dir));
}

/** Makes a project's code, such as a hook or an import of dotenv, resolve the same files wherever the command is run. */
export function changeToProjectDirectory({ dir }: Project): void {
  if (existsSync(join(dir, CONFIG_FILE))) process.chdir(dir);
}

type CommandHandler<A extends unknown[]> = (context: CommandContext, ...args: A) => Promise<boolean>;

/** Creates a command action that runs in the project directory. `handler` returns false if the command failed. */
export const createAction = <A extends unknown[]>(handler: CommandHandler<A>) =>
  createActionInCwd<A>((context, ...args) => {
    changeToProjectDirectory(context.project);
    return handler(context, ...args);
  });

/** Like `createAction`, but stays in the current directory, for a command that reads or writes the user's own files. */
export function createActionInCwd<A extends unknown[]>(handler: CommandHandler<A>) {
  return async function (this: Command, ...args: A): Promise<void> {
    const { C, lake, branch, now, json = false } = this.optsWithGlobals<SharedOptions>();
    const progress = createProgressDisplay(process.stderr);
    const writeLines = (stream: NodeJS.WriteStream, lines: readonly string[]): void => {
      progress.clear();
      if (lines.length > 0) stream.write(`${lines.join("\n")}\n`);
    };
    const workingDirectory = resolve(C ?? ".");
    const defaults = {
      lake: lake && resolveLocation(workingDirectory, lake),
      branch,
      now,
      signal: createStopSignal(),
      onProgress: progress.show,
    };
    const context: CommandContext = {
      workingDirectory,
      project: createProject(C ?? findProjectDirectory(workingDirectory) ?? workingDirectory, defaults),
      defaults,
      json,
      printResult: (result, format) =>
        writeLines(process.stdout, json ? [JSON.stringify(result, null, 2)] : format(result)),
      printWarnings: (lines) => writeLines(process.stderr, lines),
    };
    try {
      if (!(await handler(context, ...args))) process.exitCode = 1;
    } finally {
      progress.clear();
    }
  };
}
