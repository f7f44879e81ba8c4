// Summarizes the status of every table.

import { buildTableGraph } from "../../commands/graph.ts";
import { getStatus, type TableStatus } from "../../commands/status.ts";
import { redactSecrets } from "../../definition/secrets/redact.ts";
import type { Table } from "../../graph/types.ts";
import type { PlanView } from "../../pipeline/plan-only.ts";
import type { Session } from "../../pipeline/session.ts";
import type { State } from "../../planner/partition-plan.ts";
import { assertDefined } from "../../util/errors.ts";

export interface TableSummary extends Omit<TableStatus, "partitions">, Pick<Table, "name" | "description" | "tags"> {
  readonly kind: string;
  readonly aliases: readonly string[];
  readonly columns: readonly string[];
  /** The most urgent partition state. It is "waiting" only if a source is late or no partition is fresh. */
  readonly state: State;
  readonly alerts: readonly string[];
}

export interface Overview {
  readonly tables: readonly TableSummary[];
}

const STATES_BY_URGENCY: readonly State[] = ["failed", "blocked", "stale", "outdated", "missing"];

export function buildOverview(session: Session, planView: PlanView): Overview {
  const projectStatus = getStatus(session, planView);
  const { nodes } = buildTableGraph(planView.graph);
  const tables = nodes.map(({ table: name, aliases }): TableSummary => {
    const { table } = assertDefined(planView.plans.get(name), "table plan");
    const { partitions, problems, ...tableStatus } = assertDefined(projectStatus.tables[name], "table status");
    const alerts = projectStatus.alerts.filter((alert) => alert.table === name && alert.kind !== "lapsed");
    const isWaiting = !tableStatus.counts.fresh || alerts.some(({ kind }) => kind === "late");
    const urgentState = problems.length > 0 ? "failed" : STATES_BY_URGENCY.find((state) => tableStatus.counts[state]);
    const { kind } = session.loaded.tables.find(({ value }) => value.name === table.defined.name)?.value ?? table;
    return {
      ...tableStatus,
      ...redactSecrets({ problems, alerts: alerts.map(({ message }) => message) }),
      name,
      kind: tableStatus.isView ? "view" : table.defined.suffix.slice(1) || kind,
      description: table.description,
      tags: table.tags,
      aliases,
      columns: table.columns.map((column) => column.name),
      state: urgentState ?? (isWaiting ? "waiting" : "fresh"),
    };
  });
  return { tables };
}
