// A built period counts as closed for good, and a day is captured only once. So a partition that `--now` built ahead of
// the real clock would stay in `_latest`, and later runs could neither remove nor capture it.

import { getOwnerName, isView } from "../graph/types.ts";
import { MAIN_BRANCH } from "../lake/log.ts";
import type { TableScope } from "../planner/table-scope.ts";
import { formatPeriod } from "../time/period.ts";
import { getFirstOpenHour } from "../time/zone.ts";
import { throwUsageError } from "../util/errors.ts";
import type { RunContext } from "./run-context.ts";

/** Throws a usage error if a run on main would build a period that has not begun by the system clock. */
export function checkFuturePeriods({ snapshot, graph, request }: RunContext, scopes: Iterable<TableScope>): void {
  if (snapshot.branch !== MAIN_BRANCH || request.now <= Date.now()) return;
  const currentHour = getFirstOpenHour(graph.config.timezone, Date.now());
  for (const { table, calendar, stored } of scopes) {
    if (table.grain === "all" || isView(table)) continue;
    const futurePeriod = calendar.periods.find((period) => period > currentHour && !stored.partitions.has(period));
    if (futurePeriod === undefined) continue;
    const partition = `${getOwnerName(table)} ${formatPeriod(table.grain, futurePeriod)}`;
    throwUsageError(
      `--now is ${new Date(request.now).toISOString()}, which would publish ${partition} before that period has begun. Give an earlier --now, or try it with --branch or --dry-run.`,
    );
  }
}
