// Checks new partitions against their table's assertions before they become readable.

import type { Assertions } from "../graph/types.ts";
import type { Partition } from "../lake/manifest.ts";
import { buildBatchRead } from "../planner/batches.ts";
import type { PartitionPlan, PlanLookup, TablePlan } from "../planner/partition-plan.ts";
import { createInputEdge, getInputRange } from "../planner/windows.ts";
import type { Period } from "../time/period.ts";
import { bisectDataErrors } from "../util/concurrency.ts";
import { assertDefined } from "../util/errors.ts";
import { formatCount } from "../util/format.ts";
import type { Executor } from "./executor.ts";

/** Returns an error message for each period of `candidates` that violates an assertion. */
export async function findAssertionFailures(
  { executor, timezone, plans }: { executor: Executor; timezone: string; plans: PlanLookup },
  plan: TablePlan,
  { minRows, checks }: Assertions,
  candidates: ReadonlyMap<Period, Partition>,
): Promise<Map<Period, string>> {
  const periods = [...candidates.keys()].sort((a, b) => a - b);
  const partitionPlans = periods.map(
    (period): PartitionPlan => ({ period, state: "fresh", partition: candidates.get(period) }),
  );
  const candidatePlan = { ...plan, partitionPlans, calendar: { ...plan.calendar, periods } };
  const getPlan: PlanLookup = (name) => (name === plan.table.name ? candidatePlan : plans(name));
  const failures = new Map<Period, string>();
  const addFailure = (period: Period, message: string): void => {
    failures.set(period, [failures.get(period), message].filter(Boolean).join("\n"));
  };
  for (const [period, { rows }] of candidates) {
    if (rows < minRows)
      addFailure(period, `the assertion minRows: ${minRows} does not hold: it has ${formatCount(rows, "row")}.`);
  }
  for (const [assertionIndex, { name, query }] of checks.entries()) {
    const checkPeriods = async (batchPeriods: readonly Period[]): Promise<never[]> => {
      const reads = query.inputs.map(({ table, window }) => {
        const edge = createInputEdge(timezone, plan.table, window, getPlan(table));
        return buildBatchRead(
          table,
          getPlan,
          batchPeriods.map((period) => getInputRange(edge, period)),
        );
      });
      const batch = { table: plan.table.name, periods: batchPeriods, bytes: 0, deliveries: [], reads };
      for (const { periodIndex, count, samples } of await executor.check(batch, assertionIndex)) {
        const rowCountText = `${formatCount(count, "row")}${count > samples.length ? ", such as" : ""}`;
        addFailure(
          assertDefined(batchPeriods[periodIndex], "period"),
          `the assertion ${name} does not hold for ${rowCountText}:\n${samples.map((row) => `  ${row}`).join("\n")}`,
        );
      }
      return [];
    };
    const groups = query.batchedSql ? [periods] : periods.map((period) => [period]);
    for (const group of groups) {
      await bisectDataErrors<Period, void>(group, checkPeriods, (period, message) =>
        addFailure(period, `the assertion ${name} failed: ${message}`),
      );
    }
  }
  return failures;
}
