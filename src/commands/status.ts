import type { Alert } from "../definition/hooks.ts";
import { type Aliases, getOwnerName, isView, isVisibleTable } from "../graph/types.ts";
import { computeAlerts } from "../pipeline/alerts.ts";
import { findUndefinedTables } from "../pipeline/aliasing.ts";
import type { LateData } from "../pipeline/late-data-report.ts";
import type { PlanView } from "../pipeline/plan-only.ts";
import { groupPartitionRanges, isListed, listRunProblems, type Stretch } from "../pipeline/report.ts";
import type { Session } from "../pipeline/session.ts";
import type { State, TablePlan } from "../planner/partition-plan.ts";
import type { Grain } from "../time/period.ts";
import { groupBy, sumBy } from "../util/collections.ts";

export interface TableStatus {
  readonly grain: Grain;
  readonly isView: boolean;
  readonly counts: Readonly<Partial<Record<State, number>>>;
  readonly partitions: readonly Stretch[];
  readonly rows: number;
  readonly bytes: number;
  /** The number of rows dated before the table's start. They are retained, but belong to no partition. */
  readonly early: number;
  /** Invalid files and other errors that belong to no partition. */
  readonly problems: readonly string[];
}

export interface Status {
  /** False if anything has failed, is blocked or is late, an outdated partition has late data, or a capture was missed in the last week. */
  readonly ok: boolean;
  readonly lake: string;
  readonly commit: number | null;
  readonly committedAt: string | null;
  readonly tables: Readonly<Record<string, TableStatus>>;
  /** Late sources and missed captures, in these tables and their upstream tables. */
  readonly alerts: readonly Alert[];
  /** Outdated partitions with late data, in these tables and their upstream tables. */
  readonly lateData: readonly LateData[];
  readonly branch: string;
  /** The table that each promoted name resolves to in the lake. */
  readonly aliases: Aliases;
  /** Tables that exist in the lake but that the project no longer defines. */
  readonly undefinedTables: readonly string[];
}

function buildTableStatus(plan: TablePlan, hiddenPlans: readonly TablePlan[]): TableStatus {
  const partitions = groupPartitionRanges(plan).map(({ action, ...range }) => range);
  const rangesByState = [...groupBy(partitions, ({ state }) => state)];
  const stored = [...plan.stored.partitions.values()];
  return {
    grain: plan.table.grain,
    isView: isView(plan.table),
    counts: Object.fromEntries(rangesByState.map(([state, ranges]) => [state, sumBy(ranges, ({ count }) => count)])),
    partitions,
    rows: sumBy(stored, ({ rows }) => rows),
    bytes: sumBy(stored, ({ bytes }) => bytes),
    early: plan.deliveryIndex?.rowCountBeforeStart ?? 0,
    problems: [plan, ...hiddenPlans]
      .flatMap(listRunProblems)
      .flatMap(({ state, message }) =>
        state === "failed" && !partitions.some(({ reason }) => reason === message) ? [message] : [],
      ),
  };
}

export function getStatus(
  session: Session,
  { head: snapshot, graph, request, plans, lateData: allLateData }: PlanView,
): Status {
  const { services } = session;
  const allPlans = [...plans.values()];
  const getHiddenPlans = ({ table }: TablePlan): TablePlan[] =>
    allPlans.filter((plan) => plan.table.owner === table.name);
  const listedPlans = allPlans.filter((plan) => isListed(plan) && request.tables.has(plan.table.name));
  const statuses = listedPlans.map((plan) => [plan.table.name, buildTableStatus(plan, getHiddenPlans(plan))] as const);
  const alerts = computeAlerts(
    allPlans.filter(({ isNeeded }) => isNeeded),
    graph.config,
    session.now,
  );
  const neededNames = new Set(allPlans.flatMap(({ table, isNeeded }) => (isNeeded ? [getOwnerName(table)] : [])));
  const lateData = allLateData.filter(({ table }) => neededNames.has(table));
  const isHealthy = ({ counts, problems }: TableStatus): boolean =>
    !counts.failed && !counts.blocked && problems.length === 0;
  return {
    ok:
      statuses.every(([, table]) => isHealthy(table)) &&
      alerts.every(({ kind }) => kind === "lapsed") &&
      lateData.length === 0,
    lake: services.store.url,
    commit: snapshot.commit?.seq ?? null,
    committedAt: snapshot.commit?.time ?? null,
    tables: Object.fromEntries(statuses),
    alerts,
    lateData,
    branch: session.branch,
    aliases: graph.aliases,
    undefinedTables: findUndefinedTables(snapshot, graph).filter(isVisibleTable),
  };
}
