import type { DestinationReport } from "../pipeline/destinations.ts";
import { formatRemoval, type Removal } from "../pipeline/removals.ts";
import type { PartitionCounts, RunProblem } from "../pipeline/report.ts";
import type { Report, TableReport } from "../pipeline/run-report.ts";
import { sumBy } from "../util/collections.ts";
import { formatCount, formatDuration, formatNumber, formatRange } from "../util/format.ts";
import { applyStyle, escapeControlCharacters, formatTable, truncateLines } from "./terminal.ts";

const COUNT_NAMES: readonly (keyof PartitionCounts)[] = [
  "computed",
  "reused",
  "fresh",
  "removed",
  "outdated",
  "waiting",
  "failed",
  "blocked",
];

export function formatProblems(problems: readonly RunProblem[]): string[] {
  const formatLocation = (problem: RunProblem): string =>
    problem.count > 1 ? `${formatRange(problem)} (${formatNumber(problem.count)})` : formatRange(problem);
  const formatProblem = (problem: RunProblem): string =>
    `${[problem.table, formatLocation(problem), problem.state].filter(Boolean).join(" ")}: ${escapeControlCharacters(problem.message, "\n")}`;
  const formatProblemsInState = (state: string): string[] =>
    problems.filter((problem) => problem.state === state).map(formatProblem);
  return [
    ...truncateLines(formatProblemsInState("failed"), "", 20),
    ...truncateLines(formatProblemsInState("blocked"), "", 10),
    ...formatProblemsInState("outdated"),
    ...formatProblemsInState("unswitched"),
  ];
}

function formatTablePlan([name, { build = 0, maybe = 0, reused, removed, plan = [] }]: [
  string,
  TableReport,
]): string[] {
  const computeText =
    build > 0
      ? `compute ${formatNumber(build)}${maybe > 0 ? `, and up to ${formatNumber(maybe)} more` : ""}`
      : maybe > 0 && `compute up to ${formatNumber(maybe)}`;
  const actions = [
    computeText,
    reused > 0 && `reuse ${formatNumber(reused)}`,
    removed > 0 && `remove ${formatNumber(removed)}`,
  ].filter(Boolean);
  const reasons = plan.map((range) =>
    [formatRange(range), escapeControlCharacters(range.reason ?? "")].filter(Boolean).join(": "),
  );
  return actions.length > 0
    ? [`${applyStyle("bold", name)}: ${actions.join(", ")}`, ...truncateLines(reasons, "  ")]
    : [];
}

function formatCountTable(
  entries: readonly [string, TableReport][],
  countNames: readonly (keyof PartitionCounts)[],
): string[] {
  const rows = entries
    .filter(([, counts]) => countNames.some((countName) => counts[countName] > 0))
    .map(([name, counts]) => [
      name,
      ...countNames.map((countName) =>
        counts[countName] > 0 ? formatNumber(counts[countName]) : applyStyle("dim", "-"),
      ),
    ]);
  return formatTable(["table", ...countNames], rows, (columnIndex) => columnIndex > 0);
}

export function formatDestinationReport({ table, destination, written, removed }: DestinationReport): string {
  if (written === 0 && removed > 0)
    return `Removed ${formatCount(removed, "partition")} of ${table} from ${escapeControlCharacters(destination)}.`;
  const removedText = removed > 0 ? `, and removed ${formatNumber(removed)} there` : "";
  return `Sent ${formatCount(written, "partition")} of ${table} to ${escapeControlCharacters(destination)}${removedText}.`;
}

const REMOVAL_LABELS: Record<Removal["change"], { readonly planned: string; readonly done: string }> = {
  removed: { planned: "Would remove", done: "Removed" },
  emptied: { planned: "Would empty", done: "Emptied" },
  maybeEmptied: { planned: "May empty", done: "May have emptied" },
};

export function formatReport(report: Report, elapsedMs: number): string[] {
  const { tables, commit, dryRun, ok, sent = [], removals = [] } = report;
  const removalLines = removals.map(
    (removal) =>
      `${REMOVAL_LABELS[removal.change][dryRun ? "planned" : "done"]} ${escapeControlCharacters(formatRemoval(removal))}.`,
  );
  const entries = Object.entries(tables);
  const getTotal = (countName: keyof PartitionCounts): number => sumBy(entries, ([, counts]) => counts[countName]);
  const hints = [
    getTotal("outdated") > 0 &&
      `${formatCount(getTotal("outdated"), "outdated partition")} kept. "fde backfill" applies new logic to history.`,
    getTotal("waiting") > 0 && 'Some periods are waiting for data. "fde status" says for what.',
  ].filter((hint) => hint !== false);
  if (dryRun) {
    const lines = [...entries.flatMap(formatTablePlan), ...removalLines];
    return lines.length > 0
      ? [...lines, "", "This was a dry run: nothing was changed."]
      : ["There is nothing to build.", ...hints];
  }
  const closingLines = [...removalLines, ...sent.map(formatDestinationReport), ...hints];
  if (commit === null && ok && getTotal("computed") === 0)
    return sent.length > 0 ? closingLines : ["There is nothing to build.", ...hints];
  const countNames = COUNT_NAMES.filter((countName) => countName === "computed" || getTotal(countName) > 0);
  const outcome = commit === null ? "Nothing changed" : `Commit ${commit}`;
  return [
    ...formatCountTable(entries, countNames),
    "",
    `${outcome}, in ${formatDuration(elapsedMs)}.`,
    ...closingLines,
  ];
}
