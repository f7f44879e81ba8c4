import type { Command } from "commander";
import type { BranchInfo } from "../commands/branches.ts";
import type { DiffOptions } from "../commands/diff.ts";
import { hasSwitched, type PromoteOptions } from "../commands/promote.ts";
import type { Cause } from "../commands/why.ts";
import { MAIN_BRANCH } from "../lake/log.ts";
import { addCommand, createAction, explainExcessArguments } from "./command-context.ts";
import { formatDiff } from "./format-diff.ts";
import { printReport } from "./report.ts";
import { addTemporalOptions, mergeTemporalFlags } from "./temporal-flags.ts";
import { alignColumns, escapeControlCharacters } from "./terminal.ts";

function formatBranches(branches: readonly BranchInfo[]): string[] {
  const rows = branches.map(({ name, differs }) => [
    name,
    differs.length > 0 ? `differs from main in ${differs.join(", ")}` : "",
  ]);
  return rows.length > 0 ? alignColumns(rows) : ["The lake has no commit yet."];
}

const formatCause = ({ text, causes }: Cause): string[] => [
  ...escapeControlCharacters(text, "\n").split("\n"),
  ...causes.flatMap((cause, index) => {
    const [firstPrefix, restPrefix] = index === causes.length - 1 ? ["└─ ", "   "] : ["├─ ", "│  "];
    return formatCause(cause).map((line, lineIndex) => (lineIndex === 0 ? firstPrefix : restPrefix) + line);
  }),
];

export function addVersionCommands(program: Command): void {
  const promote = addCommand(
    program,
    "promote <table>",
    "point an alias at a new version of a table, for all its readers at once",
    "fde promote arr_v2",
  );
  addTemporalOptions(promote)
    .option("--as <name>", "the alias (default: the table's name without its version suffix, such as _v2)")
    .option("--dry-run", "show what would be built, and change nothing")
    .action(
      createAction(async (context, table: string, options: PromoteOptions) => {
        const report = await context.project.promote(table, mergeTemporalFlags(options));
        const { branch = MAIN_BRANCH } = context.defaults;
        const successMessage =
          branch === MAIN_BRANCH
            ? `${table} is promoted. aliases.json records that, and belongs in git.`
            : `${table} is promoted on the branch ${branch}. aliases.json and main are unchanged.`;
        // A destination that fails afterwards does not undo the switch.
        return printReport(context, report, ...(hasSwitched(report) && !report.dryRun ? [successMessage] : []));
      }),
    );

  addCommand(
    program,
    "diff <a> <b>",
    "compare two tables; TABLE@COMMIT, @TIME or @BRANCH picks a version",
    "fde diff arr arr_v2",
  )
    .option("--from <date>", "the first month, day or hour to compare")
    .option("--to <date>", "the last one")
    .option("--key <columns>", "the columns that identify a row, separated by commas", (text) =>
      text.split(",").map((name) => name.trim()),
    )
    .action(
      createAction(async ({ project, printResult }, a: string, b: string, options: DiffOptions) => {
        printResult(await project.diff(a, b, options), (diff) => formatDiff(diff, a, b));
        return true;
      }),
    );

  addCommand(
    program,
    "why <table> [partition]",
    "trace a partition's state to its cause",
    "fde why arr 2022-12-03",
  ).action(
    createAction(async ({ project, printResult }, table: string, partition?: string) => {
      printResult(await project.why(table, partition), formatCause);
      return true;
    }),
  );

  const branch = addCommand(
    program,
    "branch",
    "list the lake's branches, or delete one",
    "fde branch --delete new-tax",
  );
  explainExcessArguments(branch, 'A branch begins when it is first written, as by "fde backfill --branch NAME".')
    .option("-d, --delete <name>", "delete this branch")
    .action(
      createAction(async ({ project, printResult }, options: { delete?: string }) => {
        if (options.delete === undefined) printResult(await project.branches(), formatBranches);
        else
          printResult(await project.deleteBranch(options.delete), ({ commit }) => [
            `Commit ${commit}. The branch is deleted.`,
          ]);
        return true;
      }),
    );
}
