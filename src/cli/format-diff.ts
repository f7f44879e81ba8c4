import type { Diff } from "../query/diff.ts";
import { formatCount, formatNumber } from "../util/format.ts";
import { alignColumns, applyStyle, escapeControlCharacters, truncateLines } from "./terminal.ts";

const CHANGE_MARKS = {
  added: applyStyle("green", "+"),
  removed: applyStyle("red", "-"),
  changed: applyStyle("yellow", "~"),
};

const formatSection = (title: string, lines: readonly string[]): string[] =>
  lines.length > 0 ? ["", applyStyle("bold", title), ...truncateLines(lines, "  ", 12)] : [];

export function formatDiff(diff: Diff, a: string, b: string): string[] {
  const { schema, rows, partitions, totals, samples, key, equal } = diff;
  if (diff.isEqual) return [`${a} and ${b} are equal in all ${formatCount(equal, "partition")}.`];
  const formatPercentChange = (from: string, shift: string): string =>
    Number(from) === 0
      ? ""
      : `${shift.startsWith("-") ? "" : "+"}${((100 * Number(shift)) / Math.abs(Number(from))).toFixed(1)}%`;
  const partitionRows = partitions.map(({ partition, only, added, removed, changed }) => [
    partition,
    ...[added, removed, changed].map(formatNumber),
    only ? `only in ${only === "a" ? a : b}` : "",
  ]);
  const totalRows = totals.map(({ column, a: from, b: to, shift }) => [
    escapeControlCharacters(column),
    from,
    to,
    shift,
    formatPercentChange(from, shift),
  ]);
  const formatNumericTable = (headers: readonly string[], body: readonly string[][]): string[] =>
    body.length > 0 ? alignColumns([headers, ...body], (columnIndex) => columnIndex > 0) : [];
  return [
    `From ${a} to ${b}: ${formatCount(rows.added, "row")} added, ${formatNumber(rows.removed)} removed and ${formatNumber(rows.changed)} changed, in ${formatNumber(partitions.length)} of ${formatCount(partitions.length + equal, "partition")}.`,
    ...formatSection("Columns", [
      ...schema.added.map(({ name, type }) => `${CHANGE_MARKS.added} ${escapeControlCharacters(name)} ${type}`),
      ...schema.removed.map(({ name, type }) => `${CHANGE_MARKS.removed} ${escapeControlCharacters(name)} ${type}`),
      ...schema.retyped.map(
        ({ name, from, to }) => `${CHANGE_MARKS.changed} ${escapeControlCharacters(name)} goes from ${from} to ${to}`,
      ),
      ...Object.entries(diff.columns).map(
        ([name, count]) =>
          `${CHANGE_MARKS.changed} ${escapeControlCharacters(name)} differs in ${formatCount(count, "row")}`,
      ),
    ]),
    ...formatSection(
      "Totals of the partitions that differ",
      formatNumericTable(["column", a, b, "shift", ""], totalRows),
    ),
    ...formatSection("Partitions", formatNumericTable(["partition", "added", "removed", "changed", ""], partitionRows)),
    ...formatSection(
      `Sample rows${key.length > 0 ? `, paired by ${escapeControlCharacters(key.join(", "))}` : ""}`,
      samples.map(
        ({ change, partition, row }) => `${CHANGE_MARKS[change]} ${partition}  ${escapeControlCharacters(row)}`,
      ),
    ),
  ];
}
