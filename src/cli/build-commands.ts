import { basename, relative, resolve } from "node:path";
import { type Command, Option } from "commander";
import type { BackfillOptions, RunOptions } from "../pipeline/run-options.ts";
import { type InitOptions, initProject } from "../scaffold/init.ts";
import { tokenize } from "../sql/tokenizer.ts";
import { throwUsageError } from "../util/errors.ts";
import { formatCount } from "../util/format.ts";
import {
  addCommand,
  changeToProjectDirectory,
  createAction,
  createActionInCwd,
  explainExcessArguments,
} from "./command-context.ts";
import { FORMATS, type Format, formatRows } from "./format-rows.ts";
import { formatStatus } from "./format-status.ts";
import { createFileSink, inferOutputFormat, writeToStdout } from "./query-output.ts";
import { printReport } from "./report.ts";
import { addTemporalOptions, mergeTemporalFlags } from "./temporal-flags.ts";

const addRunOptions = (command: Command): Command =>
  addTemporalOptions(command)
    .option("--dry-run", "show what would be built and why, and change nothing")
    .option("--allow-empty", "build closed periods that have no delivery, as empty")
    .option("--capture", "capture undated dumps even under --now")
    .option("--take-over", "send to destinations that belong to another lake, and replace what it sent");

export function addBuildCommands(program: Command): void {
  addCommand(program, "init [dir]", "write a small working project, or generate a table from a file", "fde init demo")
    .option("--from <file>", "generate a table definition from this sample, in a new project or an existing one")
    .option("--name <table>", "the generated table's name (default: from the file's)")
    .action(
      createActionInCwd(
        async ({ workingDirectory, project, printResult }, directory: string | undefined, options: InitOptions) => {
          const target = resolve(workingDirectory, directory ?? (options.from ? project.dir : "."));
          const cdLines = relative(".", target) ? [`  cd ${relative(".", target)}`] : [];
          const files = await initProject(target, options);
          const generatedFile = options.from && files.find((file) => file.startsWith("schemas/"));
          printResult({ dir: target, files }, () => [
            `Wrote ${formatCount(files.length, "file")} in ${target}. ${generatedFile ? `Look over ${generatedFile}, then` : "Next"}:`,
            ...cdLines,
            "  fde backfill",
            `  fde query "FROM ${generatedFile ? basename(generatedFile, ".ts") : "revenue_daily"}_latest"`,
          ]);
          return true;
        },
      ),
    );

  addCommand(program, "check", "bind every table without data, and report all errors", "fde check").action(
    createAction(async ({ project, printResult }) => {
      printResult(await project.check(), ({ tables }) => [`${formatCount(tables.length, "table")}, no errors.`]);
      return true;
    }),
  );

  const backfill = addCommand(
    program,
    "backfill [tables...]",
    "bring a range up to date, new logic included",
    "fde backfill arr --from 2022-12-01",
  )
    .option("--from <date>", "the first month, day or hour (default: the start of history)")
    .option("--to <date>", "the last one (default: the last that has closed)")
    .option("--tag <tag>", "select the tables with this tag; may be repeated", (tag, tags: string[] = []) => [
      ...tags,
      tag,
    ])
    .option("--force", "compute the selected partitions even where they are fresh")
    .option("--allow-removal", "apply edits that remove stored partitions, or a table's earlier deliveries")
    .option("--switch-aliases", "apply aliases.json even where that undoes a promotion or a rollback");
  addRunOptions(backfill).action(
    createAction(async (context, tables: string[], { tag, ...options }: BackfillOptions & { tag?: string[] }) =>
      printReport(context, await context.project.backfill({ ...mergeTemporalFlags(options), tables, tags: tag })),
    ),
  );

  const run = addCommand(program, "run", "build what is missing, stale or failed", "fde run");
  explainExcessArguments(addRunOptions(run), 'It builds every table. To choose some, use "fde backfill TABLE".').action(
    createAction(async (context, options: RunOptions) =>
      printReport(context, await context.project.run(mergeTemporalFlags(options))),
    ),
  );

  const query = addCommand(
    program,
    "query <sql>",
    "run SQL over the lake's views",
    'fde query "FROM arr_latest" --format csv',
  );
  explainExcessArguments(query, 'Put the whole query in quotes: fde query "SHOW TABLES"')
    .addOption(new Option("--format <format>", "default: table, or what --output ends in").choices(FORMATS))
    .option("--output <file>", "write to a file")
    .option("--at <commit>", "read an earlier commit: its number, or a time")
    .action(
      createActionInCwd(
        async (
          { project, json },
          sql: string,
          { format, output, at }: { format?: Format; output?: string; at?: string },
        ) => {
          if (tokenize(sql).every(({ text }) => text === ";"))
            throwUsageError('The query is empty. Try: fde query "SHOW TABLES"');
          const outputFormat = format ?? (json ? "json" : inferOutputFormat(output));
          const sink = output === undefined ? writeToStdout : createFileSink(output);
          const cwd = process.cwd();
          changeToProjectDirectory(project);
          await project.scan(sql, (rows) => sink(formatRows(rows, outputFormat)), {
            at,
            onLoaded: () => process.chdir(cwd),
          });
          return true;
        },
      ),
    );

  addCommand(
    program,
    "status [tables...]",
    "show the state of every partition, and what to do about it",
    "fde status --check",
  )
    .option("--check", "exit with 1 on a failure, a late source, a missed capture or unapplied late data")
    .action(
      createAction(async ({ project, printResult }, tables: string[], { check }: { check?: boolean }) => {
        const status = await project.status({ tables });
        printResult(status, formatStatus);
        return status.ok || !check;
      }),
    );
}
