// Finds the periods that must be pulled from databases and functions. Pure.

import { type PlannedPull, planPeriodPulls } from "../ingest/discover/plan-pulls.ts";
import type { Discovery } from "../ingest/ingest.ts";
import type { TableState } from "../planner/prune-months.ts";
import { computeTableScopes } from "../planner/table-scope.ts";
import { assertDefined } from "../util/errors.ts";
import type { RunContext } from "./run-context.ts";

/** A reader's window may need periods outside the request's range, so the periods come from the table scopes. */
export function findMissingPulls(
  { graph, request }: Pick<RunContext, "graph" | "request">,
  { stored }: TableState,
  { periodicInputs, pullContext, deliveries }: Discovery,
): PlannedPull[] {
  if (periodicInputs.length === 0) return [];
  const scopeByTable = computeTableScopes({ graph, request, stored, deliveryIndexes: deliveries.deliveryIndexes });
  return periodicInputs.flatMap((input) => {
    const { calendar, requestedRange } = assertDefined(scopeByTable.get(input.table.name), "table scope");
    return planPeriodPulls(pullContext, input, calendar.periods.slice(requestedRange.from, requestedRange.to));
  });
}
