import type { Status, TableStatus } from "../commands/status.ts";
import { MAIN_BRANCH } from "../lake/log.ts";
import type { Stretch } from "../pipeline/report.ts";
import { sumBy } from "../util/collections.ts";
import { assertDefined } from "../util/errors.ts";
import { formatBytes, formatCount, formatRange } from "../util/format.ts";
import { formatAdvice, formatAlerts, formatLateData, formatStateMark, STATES } from "./format-advice.ts";
import { alignColumns, escapeControlCharacters } from "./terminal.ts";

const BAR_WIDTH = { min: 10, max: 36 };

/** Formats `ranges` as a bar of at most `width` cells. Each cell shows the worst state among its partitions. */
function formatStateBar(ranges: readonly Stretch[], width: number): string {
  // Limits trailing waiting periods to 3 cells. Otherwise years of them would compress the history into one cell.
  const lastRange = ranges.at(-1);
  const waitingCellCount = lastRange?.state === "waiting" ? Math.min(3, lastRange.count) : 0;
  const scaledRanges = waitingCellCount > 0 ? ranges.slice(0, -1) : ranges;
  const partitionCount = sumBy(scaledRanges, ({ count }) => count);
  const worstRanks: number[] = Array(Math.min(partitionCount, width - waitingCellCount)).fill(0);
  let offset = 0;
  for (const { state, count } of scaledRanges) {
    const getCellIndex = (partitionIndex: number): number =>
      Math.floor((partitionIndex * worstRanks.length) / partitionCount);
    for (let index = getCellIndex(offset); index <= getCellIndex(offset + count - 1); index++)
      worstRanks[index] = Math.max(worstRanks[index] ?? 0, STATES.indexOf(state));
    offset += count;
  }
  const marks = worstRanks.map((rank) => formatStateMark(assertDefined(STATES[rank], "partition state")));
  return marks.join("") + formatStateMark("waiting").repeat(waitingCellCount);
}

/** Formats one line per table. The bar takes the part of `terminalWidth` that the other columns leave. */
function formatTableLines(entries: readonly [string, TableStatus][], terminalWidth: number): string[] {
  const formatLines = (width: number): string[] => {
    const rows = entries.map(([name, { grain, partitions, isView, rows, bytes: size }]) => {
      const nonWaitingRanges = partitions.filter(({ state }) => state !== "waiting");
      const dateRange = formatRange({
        from: nonWaitingRanges[0]?.from.slice(0, 10),
        to: nonWaitingRanges.at(-1)?.to.slice(0, 10),
      });
      const amounts = isView ? ["view", ""] : [formatCount(rows, "row"), formatBytes(size)];
      return [name, grain, width > 0 ? formatStateBar(partitions, width) : "", dateRange, ...amounts];
    });
    return alignColumns(rows, (columnIndex) => columnIndex > 3);
  };
  const remainingWidth = terminalWidth - Math.max(...formatLines(0).map((line) => line.length));
  return formatLines(Math.max(BAR_WIDTH.min, Math.min(BAR_WIDTH.max, remainingWidth)));
}

export function formatStatus(status: Status, terminalWidth = process.stdout.columns || Infinity): string[] {
  const { lake, commit, committedAt, tables, undefinedTables, branch, aliases, alerts, lateData = [] } = status;
  const entries = Object.entries(tables);
  const earlyRowLines = entries.flatMap(([name, { early: earlyRowLines }]) =>
    earlyRowLines > 0
      ? [
          `${name} has ${formatCount(earlyRowLines, "row")} from before its start, in no partition. An earlier start brings them in.`,
        ]
      : [],
  );
  const undefinedTableLines =
    undefinedTables.length > 0
      ? [`In the lake but no longer defined: ${undefinedTables.join(", ")}. Remove them with "fde drop".`]
      : [];
  const title = commit === null ? "has no commit yet." : `at commit ${commit}, ${committedAt?.replace(/\.\d+/, "")}`;
  const aliasLabels = Object.entries(aliases).map(([name, table]) => `${name} means ${table}`);
  const heading = [
    `${escapeControlCharacters(lake)}${branch === MAIN_BRANCH ? "" : `, branch ${branch},`} ${title}`,
    ...(aliasLabels.length > 0 ? [`Promoted: ${aliasLabels.join(", ")}.`] : []),
  ];
  return [
    heading,
    formatTableLines(entries, terminalWidth),
    formatAdvice(tables),
    [...earlyRowLines, ...undefinedTableLines],
    formatAlerts(alerts),
    formatLateData(lateData),
  ]
    .flatMap((lines) => (lines.length > 0 ? ["", ...lines] : []))
    .slice(1);
}
