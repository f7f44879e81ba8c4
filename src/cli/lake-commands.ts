import type { Command } from "commander";
import type { Collected, GcOptions } from "../commands/gc.ts";
import type { RetractOptions } from "../commands/retract.ts";
import type { UnpublishOptions, UnpublishResult } from "../commands/unpublish.ts";
import type { Verdict, VerifyOptions } from "../commands/verify.ts";
import { formatBytes, formatCount } from "../util/format.ts";
import { addCommand, createAction, parseCount } from "./command-context.ts";
import { formatCommitSummary, formatLog } from "./format-history.ts";
import { formatDestinationReport } from "./format-report.ts";
import { printExportResult, printReport } from "./report.ts";
import { escapeControlCharacters } from "./terminal.ts";

function formatVerifyResult({ checked, repaired, logRepairs = [], findings, commit }: Verdict): string[] {
  const counts = [
    formatCount(checked.objects, "object"),
    formatCount(checked.deliveries, "delivery", "deliveries"),
    formatCount(checked.published, "published file"),
  ];
  const rebuilt = checked.recomputed > 0 ? `, and rebuilt ${formatCount(checked.recomputed, "partition")}` : "";
  return [
    ...logRepairs.map(({ message }) => escapeControlCharacters(message)),
    ...(repaired
      ? [
          `Restored ${formatCount(repaired.restoredFiles, "file")} and replaced ${formatCount(repaired.rebuiltPartitions, "partition")}.`,
        ]
      : []),
    ...findings.slice(0, 50).map(({ where, message }) => escapeControlCharacters(`${where}: ${message}`)),
    `Checked ${counts.join(", ")}${rebuilt}${commit ? ` at commit ${commit}` : ""}: ${findings.length > 0 ? formatCount(findings.length, "error") : "no errors"}.`,
  ];
}

const formatGcResult = ({ dryRun, files, bytes: size, oldest }: Collected): string[] => [
  files === 0
    ? "Nothing to delete."
    : `${dryRun ? "Would delete" : "Deleted"} ${formatCount(files, "file")}, ${formatBytes(size)}. Commits from ${oldest} on stay readable.`,
];

const formatUnpublishResult = ({ dryRun, directories, files, formats }: UnpublishResult): string[] => [
  files === 0 ? "Nothing to delete." : `${dryRun ? "Would delete" : "Deleted"} ${formatCount(files, "file")} from:`,
  ...directories.map((directory) => escapeControlCharacters(`  ${directory}`)),
  `The lake ${dryRun ? "would publish" : "publishes"} ${[...formats, "views.sql"].join(", ")}.`,
];

export function addLakeCommands(program: Command): void {
  addCommand(program, "log", "list the lake's commits, newest first", "fde log --limit 5")
    .option("-n, --limit <count>", "how many (default: 20)", parseCount)
    .action(
      createAction(async ({ project, printResult }, options: { limit?: number }) => {
        printResult(await project.log(options), formatLog);
        return true;
      }),
    );

  addCommand(
    program,
    "rollback <commit>",
    "restore every table to its partitions at a commit or a time",
    "fde rollback 41",
  ).action(
    createAction(async (context, commit: string) =>
      printExportResult(context, await context.project.rollback(commit), (result) => [
        ...formatCommitSummary(result),
        ...(result.sent ?? []).map(formatDestinationReport),
      ]),
    ),
  );

  addCommand(
    program,
    "retract <path>",
    "retract a delivered file, and rebuild the partitions that read it",
    "fde retract landing/orders/test.csv",
  )
    .option("--ds <day>", "for an undated dump: the date of the capture to retract")
    .option("--undo", "revert the path's last retraction")
    .option("--dry-run", "show what would be built, and change nothing")
    .action(
      createAction(async (context, path: string, options: RetractOptions) =>
        printReport(context, await context.project.retract(path, { ...options, cwd: context.workingDirectory })),
      ),
    );

  addCommand(
    program,
    "drop <tables...>",
    "remove tables that the project no longer defines",
    "fde drop old_arr",
  ).action(
    createAction(async ({ project, printResult }, tables: string[]) => {
      printResult(await project.drop(tables), formatCommitSummary);
      return true;
    }),
  );

  addCommand(
    program,
    "unpublish <formats...>",
    "stop publishing formats that the config omits, and delete their files",
    "fde unpublish delta --dry-run",
  )
    .option("--dry-run", "show what would be deleted, and change nothing")
    .action(
      createAction(async ({ project, printResult }, formats: string[], options: UnpublishOptions) => {
        printResult(await project.unpublish(formats, options), formatUnpublishResult);
        return true;
      }),
    );

  addCommand(
    program,
    "verify [tables...]",
    "check every file against the last commit",
    "fde verify arr --recompute --from 2022-12-01",
  )
    .option("--recompute", "also build the partitions again, and compare")
    .option("--from <date>", "the first month, day or hour to build again")
    .option("--to <date>", "the last one")
    .option("--repair", "restore or rebuild corrupt files, and whatever was computed from them")
    .action(
      createAction(async ({ project, printResult }, tables: string[], options: VerifyOptions) => {
        const result = await project.verify({ ...options, tables });
        printResult(result, formatVerifyResult);
        return result.ok;
      }),
    );

  addCommand(program, "gc", "delete the files that no recent commit needs", "fde gc --retention 30d --dry-run")
    .option("--retention <duration>", "how far back commits stay readable (default: the config's, or 7d)")
    .option("--dry-run", "show what would be deleted, and change nothing")
    .action(
      createAction(async ({ project, printResult }, options: GcOptions) => {
        printResult(await project.gc(options), formatGcResult);
        return true;
      }),
    );
}
