// Formats the legend of the status bars: the partitions in each state, and what to do about them.

import type { Status, TableStatus } from "../commands/status.ts";
import type { Alert } from "../definition/hooks.ts";
import type { Stretch } from "../pipeline/report.ts";
import type { State } from "../planner/partition-plan.ts";
import { formatMissingInputReason, formatPendingInputReason, GRAIN_CHANGED_REASON } from "../planner/reasons.ts";
import { deduplicate, groupBy, sumBy } from "../util/collections.ts";
import { assertDefined } from "../util/errors.ts";
import { formatNumber, formatRange } from "../util/format.ts";
import { applyStyle, escapeControlCharacters, truncateLines } from "./terminal.ts";

/** Ordered from best state to worst. */
const STATE_STYLES = {
  fresh: ["█", "green", ""],
  waiting: ["·", "dim", 'deliver the data. If there were no events or changes, run "fde run --allow-empty".'],
  missing: ["░", "cyan", 'run "fde run".'],
  stale: ["▒", "yellow", 'run "fde run".'],
  outdated: ["~", "magenta", "new logic reaches built partitions only in a backfill."],
  blocked: ["!", "red", "fix the input first."],
  failed: ["X", "red", 'fix the cause, then run "fde run".'],
} as const satisfies Record<State, readonly [mark: string, color: string, advice: string]>;
export const STATES = Object.keys(STATE_STYLES) as State[];

export const formatStateMark = (state: State): string => applyStyle(STATE_STYLES[state][1], STATE_STYLES[state][0]);

/** All of a table's partitions with the same state and reason. An error in a file may have no partitions. */
interface PartitionGroup extends Partial<Stretch> {
  readonly table: string;
  readonly state: State;
}

function groupPartitions([table, { partitions, problems }]: [string, TableStatus]): PartitionGroup[] {
  // Groups reasons that differ only in a date, unless they are failure messages.
  const rangesByReason = groupBy(partitions, ({ state, reason = "" }) =>
    state === "failed" ? state + reason : state + reason.replace(/\d/g, ""),
  );
  return [
    ...problems.map((reason): PartitionGroup => ({ table, state: "failed", reason })),
    ...[...rangesByReason.values()].map((ranges) => ({
      ...assertDefined(ranges[0], "first partition range"),
      table,
      to: assertDefined(ranges.at(-1), "last partition range").to,
      count: sumBy(ranges, ({ count }) => count),
    })),
  ];
}

function formatGroup({ table, state, from, to, count = 0, reason = "" }: PartitionGroup): string {
  const subject = [table, formatRange({ from, to }), count > 1 && `(${formatNumber(count)})`].filter(Boolean).join(" ");
  if (state === "missing") return subject;
  if (state !== "outdated") return `${subject}: ${escapeControlCharacters(reason)}`;
  const isWholeTable = from === "all" || reason === GRAIN_CHANGED_REASON;
  return `${subject}: ${reason}. Run "fde backfill ${table}${isWholeTable ? "" : ` --from ${from} --to ${to}`}".`;
}

/** Returns true if `reason` says only that the table `inputName` is missing or not up to date. */
const isCausedByInput = (reason: string, inputName: string): boolean =>
  reason === formatMissingInputReason(inputName) || reason === formatPendingInputReason(inputName);

function formatStateAdvice(state: State, groups: readonly PartitionGroup[]): string[] {
  const heading = `${formatStateMark(state)} ${applyStyle("bold", state)}`;
  if (state === "fresh") return [heading];
  const isDownstreamEffect = ({ table, reason = "" }: PartitionGroup): boolean =>
    groups.some((other) => other.table !== table && isCausedByInput(reason, other.table));
  const downstreamTables = deduplicate(groups.filter(isDownstreamEffect).map(({ table }) => table));
  return [
    `${heading}: ${STATE_STYLES[state][2]}`,
    ...truncateLines(groups.filter((group) => !isDownstreamEffect(group)).map(formatGroup), "    ", 12),
    ...(downstreamTables.length > 0 ? [applyStyle("dim", `    and downstream: ${downstreamTables.join(", ")}`)] : []),
  ];
}

const ALERT_TEXTS = {
  lapsed: ["older missed captures", "these no longer fail --check."],
  missed: ["missed captures", 'those days cannot be captured now. Keep "fde schedule" running, or run daily.'],
  late: [
    "late sources",
    "check why the source has stopped delivering. If it is only slow, set lateAfter, emptyAfter or maxAge.",
  ],
} as const satisfies Record<Alert["kind"], readonly [heading: string, advice: string]>;

export const formatAlerts = (alerts: readonly Alert[]): string[] =>
  Object.entries(ALERT_TEXTS).flatMap(([kind, [heading, advice]]) => {
    const lines = alerts.flatMap((alert) =>
      alert.kind === kind ? `${alert.table}: ${escapeControlCharacters(alert.message)}` : [],
    );
    return lines.length > 0 ? [`${applyStyle("bold", heading)}: ${advice}`, ...truncateLines(lines, "    ", 12)] : [];
  });

/** Lists the outdated partitions that have late data. One command applies all of it. */
export function formatLateData(lateData: Status["lateData"]): string[] {
  const [first] = lateData;
  if (!first) return [];
  const lines = lateData.map(({ table, from, to, count }) =>
    [table, formatRange({ from, to }), count > 1 && `(${formatNumber(count)})`].filter(Boolean).join(" "),
  );
  const advice = `these outdated partitions have not seen it. Run "${escapeControlCharacters(first.command)}".`;
  return [`${applyStyle("bold", "late data")}: ${advice}`, ...truncateLines(lines, "    ", 12)];
}

/** Formats the advice for each state. The worst state comes last, nearest to the prompt. */
export function formatAdvice(tables: Status["tables"]): string[] {
  const groupsByState = groupBy(Object.entries(tables).flatMap(groupPartitions), ({ state }) => state);
  return STATES.flatMap((state) => {
    const groups = groupsByState.get(state);
    return groups ? formatStateAdvice(state, groups) : [];
  });
}
