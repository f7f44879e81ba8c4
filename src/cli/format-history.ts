// Formats the commit log and the run history.

import type { Changed, LogEntry } from "../commands/history.ts";
import { listRunErrors, type RunRecord } from "../definition/hooks.ts";
import { MAIN_BRANCH } from "../lake/log.ts";
import { sumBy } from "../util/collections.ts";
import { formatBytes, formatDuration, formatNumber } from "../util/format.ts";
import { applyStyle, escapeControlCharacters, formatTable, truncateLines } from "./terminal.ts";

const formatTimeAndCommand = (time: string, command: string, branch: string): string[] => [
  `${time.slice(0, 19)}Z`,
  escapeControlCharacters(branch === MAIN_BRANCH ? command : `${command} on ${branch}`),
];

function formatChangedTables(changed: Changed["changed"]): string {
  const labels = Object.entries(changed).map(([table, partitions]) => `${table} ${formatNumber(partitions)}`);
  return labels.length > 6
    ? `${labels.slice(0, 5).join(", ")} and ${labels.length - 5} more tables`
    : labels.join(", ");
}

export function formatLog(entries: readonly LogEntry[]): string[] {
  const rows = entries.map(({ commit, time, command, branch, changed, readable }) => [
    String(commit),
    ...formatTimeAndCommand(time, command, branch),
    formatChangedTables(changed) + (readable ? "" : applyStyle("dim", " (no longer readable)")),
  ]);
  const headers = ["commit", "time", "command", "partitions changed"];
  return rows.length > 0
    ? formatTable(headers, rows, (columnIndex) => columnIndex === 0)
    : ["The lake has no commit yet."];
}

export const formatCommitSummary = ({ commit, changed }: Changed): string[] => [
  commit === null
    ? "Nothing to do: the tables are already in that state."
    : `Commit ${commit}. Partitions changed: ${formatChangedTables(changed) || "none"}.`,
];

export function formatRuns(runs: readonly RunRecord[], byTable: boolean): string[] {
  const formatAmounts = (tables: readonly RunRecord["tables"][string][], seconds: number): string[] => [
    formatDuration(seconds * 1000),
    formatNumber(sumBy(tables, ({ computed, reused }) => computed + reused)),
    formatNumber(sumBy(tables, ({ rows }) => rows)),
    formatBytes(sumBy(tables, (table) => table.bytes)),
  ];
  const buildRunRows = ({ startedAt, command, branch, ok, commit, tables, seconds }: RunRecord): string[][] => [
    [
      ...formatTimeAndCommand(startedAt, command, branch),
      ok ? "ok" : applyStyle("red", "failed"),
      String(commit ?? "-"),
      ...formatAmounts(Object.values(tables), seconds),
    ],
    ...Object.entries(byTable ? tables : {}).map(([name, table]) => [
      ...["", `  ${name}`, table.errors.length > 0 ? applyStyle("red", "failed") : "", ""],
      ...formatAmounts([table], table.seconds),
    ]),
  ];
  const headers = ["started", "command", "outcome", "commit", "took", "built", "rows", "bytes"];
  const [headerLine = "", ...lines] = formatTable(
    headers,
    runs.flatMap(buildRunRows),
    (columnIndex) => columnIndex > 2,
  );
  const takeRunLines = (run: RunRecord): string[] => [
    ...lines.splice(0, buildRunRows(run).length),
    ...truncateLines(
      [...listRunErrors(run), ...run.notes].map((text) => escapeControlCharacters(text)),
      "    ",
    ),
  ];
  return runs.length > 0 ? [headerLine, ...runs.flatMap(takeRunLines)] : ["The lake has no run yet."];
}
