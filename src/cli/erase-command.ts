import { createInterface } from "node:readline/promises";
import type { Command } from "commander";
import type { Erased, EraseOptions } from "../commands/erase/erase.ts";
import type { ErasePlan } from "../commands/erase/plan.ts";
import type { Finding } from "../lake/verify.ts";
import { groupBy, sumBy } from "../util/collections.ts";
import { throwUsageError } from "../util/errors.ts";
import { formatCount } from "../util/format.ts";
import { addCommand, createAction } from "./command-context.ts";
import { escapeControlCharacters, truncateLines } from "./terminal.ts";

const formatSection = (title: string, lines: readonly string[]): string[] =>
  lines.length > 0
    ? [
        title,
        ...truncateLines(
          lines.map((line) => escapeControlCharacters(line)),
          "  ",
          10,
        ),
      ]
    : [];

const formatNameList = (title: string, names: readonly string[]): string[] =>
  names.length > 0 ? [`${title}: ${names.join(", ")}.`] : [];

const formatFindings = (findings: readonly Finding[]): string[] =>
  findings.map(({ where, message }) => `${where}: ${message}`);

function formatUnreachedLocations({ unreached }: ErasePlan): string[] {
  const lines = [...groupBy(unreached, ({ message }) => message)].map(([message, findings]) => {
    const overflowText = findings.length > 3 ? ` and ${findings.length - 3} more` : "";
    const locations = findings.slice(0, 3).map(({ where }) => where);
    return `  ${escapeControlCharacters(locations.join(", "))}${overflowText}: ${message}`;
  });
  return ["Out of reach:", ...lines];
}

function formatErasePlan(plan: ErasePlan): string[] {
  const { column, deliveries, purges } = plan;
  const total = formatCount(
    sumBy(deliveries, ({ records }) => records),
    "record",
  );
  const dataLossWarnings = [
    "A partition of these that cannot be rebuilt is removed, and the cached outputs of their map functions are deleted.",
    "Every earlier commit becomes unreadable, and the run history loses its messages.",
    "Destinations are updated. On a versioned bucket, old versions of the lake's and the destinations' files are deleted.",
  ];
  return [
    ...(deliveries.length > 0 ? [] : [`No delivery has a record with that ${column}. Later ones will be kept out.`]),
    ...formatSection(
      `Remove ${total} from:`,
      deliveries.map(({ path, records }) => `${path}: ${records}`),
    ),
    ...formatSection("Cannot be read, and with --drop-unreadable removed entirely:", formatFindings(plan.unreadable)),
    ...formatNameList("Bring up to date", plan.tables),
    ...(purges ? dataLossWarnings : []),
    ...formatNameList("Apply new logic to all partitions of", plan.outdated),
    ...formatNameList("Drop, as they are no longer defined", plan.undefinedTables),
    ...formatNameList("Delete the branches", plan.branches),
  ];
}

function formatEraseResult(result: Erased): string[] {
  const { ok, commit, rebuilt, removed, purged, sent, findings, retainedPaths } = result;
  if (result.dryRun) return [...formatErasePlan(result), ...formatUnreachedLocations(result), "Nothing was changed."];
  if (commit === null && !ok) return ["Nothing was changed."];
  const partitions = formatCount(sumBy(Object.values(rebuilt), Number), "partition");
  const outcome = ok ? "Erased" : findings.length > 0 ? "Not erased" : "Removed the records but not their paths";
  return [
    ...formatSection(
      "Removed, as they could not be built again:",
      removed.map(({ table, partition, reason }) => `${table} ${partition}: ${reason}`),
    ),
    ...formatSection(
      "Updated the destinations:",
      sent.map(({ table, destination }) => `${table}: ${destination}`),
    ),
    ...formatSection("The records may remain. Correct this, and erase again:", formatFindings(findings)),
    ...formatSection("The ledger retains these paths, which contain the value:", retainedPaths),
    `${outcome}, at commit ${commit}. Rebuilt ${partitions}, and deleted ${formatCount(purged, "file")}.`,
    ...formatUnreachedLocations(result),
  ];
}

async function promptForConfirmation(): Promise<boolean> {
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  // Ctrl-C and the end of input both mean no.
  const closed = new Promise<string>((resolve) => terminal.once("close", () => resolve("")));
  const reply = await Promise.race([
    terminal.question('This cannot be undone. Type "yes" to erase: ').catch(() => ""),
    closed,
  ]);
  terminal.close();
  return reply.trim().toLowerCase() === "yes";
}

export function addEraseCommand(program: Command): void {
  addCommand(
    program,
    "erase <column=value>",
    "permanently remove a person's records from the lake",
    "fde erase user_id=42",
  )
    .option("--dry-run", "show what would be affected, and change nothing")
    .option("--yes", "skip the confirmation prompt")
    .option("--drop-unreadable", "remove entirely any delivery that may contain the records and cannot be read")
    .action(
      createAction(
        async (
          { project, printResult, printWarnings },
          subject: string,
          { yes, ...options }: EraseOptions & { yes?: boolean },
        ) => {
          const [, column, value] = /^([^=]+)=(.+)$/s.exec(subject) ?? [];
          if (!column || !value) throwUsageError(`Expected COLUMN=VALUE, such as user_id=42, but got "${subject}".`);
          if (!yes && !options.dryRun && !process.stdin.isTTY)
            throwUsageError(
              "erase needs confirmation, but stdin is not a terminal. Review the plan with --dry-run, and then add --yes.",
            );
          const confirm = (plan: ErasePlan): Promise<boolean> | boolean => {
            printWarnings([...formatErasePlan(plan), ...(yes ? [] : formatUnreachedLocations(plan))]);
            return yes || promptForConfirmation();
          };
          const result = await project.erase(column, value, { ...options, confirm });
          printResult(result, formatEraseResult);
          return result.ok;
        },
      ),
    );
}
