// The state of every partition, for `status`, `why` and the web page: the planning steps of a run, with no execution.

import { requireTable } from "../graph/aliases.ts";
import type { Graph } from "../graph/types.ts";
import { discoverDeliveries } from "../ingest/ingest.ts";
import type { Snapshot } from "../lake/snapshot.ts";
import type { TablePlan } from "../planner/partition-plan.ts";
import { loadFullTableState, resolveTableScopes } from "../planner/prune-months.ts";
import type { Request } from "../planner/request.ts";
import { assertDefined } from "../util/errors.ts";
import { loadLakeGraph } from "./aliasing.ts";
import { checkExcludedDeliveries } from "./excluded-deliveries.ts";
import { inspectTables } from "./execute-tables.ts";
import { type LateData, listLateData } from "./late-data-report.ts";
import { buildRequest } from "./request.ts";
import { createRunContext, getCaptureDay } from "./run-context.ts";
import { loadHead, type Session } from "./session.ts";

export interface PlanView {
  readonly head: Snapshot;
  /** The project's graph under the lake's current aliases. */
  readonly graph: Graph;
  readonly request: Request;
  readonly plans: ReadonlyMap<string, TablePlan>;
  readonly lateData: readonly LateData[];
}

/** Plans `tables` and the tables connected to them, or every table if `tables` is empty. */
export async function planWithoutExecuting(session: Session, tables: readonly string[] = []): Promise<PlanView> {
  const head = await loadHead(session);
  const graph = await loadLakeGraph(session, head);
  const request = buildRequest({ ...session, graph }, { tables }, false);
  const context = await createRunContext(session, head, { graph, request }, getCaptureDay(session));
  const tableState = await loadFullTableState(context);
  const discovery = await discoverDeliveries(context, tableState.stored);
  const { deliveries } = await checkExcludedDeliveries(context, tableState, discovery.deliveries);
  const scopes = await resolveTableScopes(context, tableState, deliveries.deliveryIndexes);
  const plans = await inspectTables(context, scopes, deliveries);
  return { head, graph, request, plans, lateData: listLateData(session, plans) };
}

export const getTablePlan = ({ graph, plans }: PlanView, name: string): TablePlan =>
  assertDefined(plans.get(requireTable(graph, name).name), "table plan");
