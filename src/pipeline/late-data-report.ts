// Reports the late data that outdated partitions have not seen, with the backfill that applies it.

import { getOwnerName } from "../graph/types.ts";
import { MAIN_BRANCH } from "../lake/log.ts";
import { isLeftWithLateData } from "../planner/late-data/detect.ts";
import { planRepair } from "../planner/late-data/repair.ts";
import type { TablePlan } from "../planner/partition-plan.ts";
import { formatDs, formatPeriod, getHourOfDay } from "../time/period.ts";
import { groupBy } from "../util/collections.ts";
import { assertDefined } from "../util/errors.ts";
import type { RunProblem } from "./report.ts";
import type { Session } from "./session.ts";

/** The outdated partitions of one table that have late data. */
export interface LateData extends RunProblem {
  readonly state: "outdated";
  /** The command that applies the late data of all tables in the same report. */
  readonly command: string;
}

const quoteArgument = (text: string): string =>
  /^[\w./:@=+-]+$/.test(text) ? text : `'${text.replaceAll("'", String.raw`'\''`)}'`;

function formatBackfillCommand({ graph, branch, lakeOption }: Session, plans: ReadonlyMap<string, TablePlan>): string {
  const { tables, span } = planRepair(graph.config.timezone, plans);
  const isWholeDays = getHourOfDay(span.from) === 0 && getHourOfDay(span.to) === 0;
  const formatHour = (hour: number): string => (isWholeDays ? formatDs(hour) : formatPeriod("hour", hour));
  const rangeArguments = Number.isFinite(span.from)
    ? ["--from", formatHour(span.from), "--to", formatHour(span.to - 1)]
    : [];
  const lakeArguments = [
    ...(branch === MAIN_BRANCH ? [] : ["--branch", branch]),
    ...(lakeOption ? ["--lake", lakeOption] : []),
  ];
  return ["fde", "backfill", ...tables, ...rangeArguments, ...lakeArguments].map(quoteArgument).join(" ");
}

/** Returns one entry for each table with late data. A hidden table is reported under its owner's name. */
export function listLateData(session: Session, plans: ReadonlyMap<string, TablePlan>): LateData[] {
  const affectedPlans = [...plans.values()].filter(({ hasLateData }) => hasLateData);
  if (affectedPlans.length === 0) return [];
  const command = formatBackfillCommand(session, plans);
  const message = `late data has not been applied, because the definition changed. Run "${command}".`;
  return [...groupBy(affectedPlans, ({ table }) => getOwnerName(table))].map(([table, tablePlans]) => {
    const plan = tablePlans.find((candidate) => !candidate.table.owner && candidate.table.grain !== "all");
    const partitionPlans = plan ? [...plan.partitionPlans, ...plan.orphans].filter(isLeftWithLateData) : [];
    const labels = partitionPlans
      .map(({ period }) => formatPeriod(assertDefined(plan, "table plan").table.grain, period))
      .sort();
    return { table, state: "outdated", from: labels[0], to: labels.at(-1), count: labels.length, message, command };
  });
}
