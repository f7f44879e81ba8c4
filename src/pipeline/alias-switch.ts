// Checks alias switches. An alias switches together with all its readers in one commit, or not at all.

import { findTable } from "../graph/aliases.ts";
import type { Aliases, Graph } from "../graph/types.ts";
import type { Snapshot } from "../lake/snapshot.ts";
import type { TablePlan } from "../planner/partition-plan.ts";
import { includeDownstream } from "../planner/request.ts";
import { floorToPeriod, formatPeriod, getPeriodEnd } from "../time/period.ts";
import { deduplicate, getOwnProperty } from "../util/collections.ts";
import { mapConcurrently } from "../util/concurrency.ts";
import { assertDefined } from "../util/errors.ts";
import { isPreviousTarget } from "./alias-history.ts";

/** Returns the lake's aliases, plus those of `desiredAliases` that the lake has never had and whose name is free. */
export async function readLakeAliases(snapshot: Snapshot, desiredAliases: Aliases): Promise<Aliases> {
  const manifests = await mapConcurrently(Object.keys(snapshot.tables), 16, snapshot.readManifest);
  const storedEntries = manifests.flatMap((manifest) =>
    manifest?.alias ? [[manifest.alias.name, manifest.alias.target]] : [],
  );
  const newEntries = Object.entries(desiredAliases).filter(
    ([name, target]) => !getOwnProperty(snapshot.tables, name) && !isPreviousTarget(snapshot, name, target),
  );
  return Object.fromEntries([...storedEntries, ...newEntries]);
}

export const findChangedAliases = (from: Aliases, to: Aliases): string[] =>
  deduplicate([...Object.keys(from), ...Object.keys(to)]).filter(
    (name) => getOwnProperty(from, name) !== getOwnProperty(to, name),
  );

/** Returns the targets of the aliases in `names`, and all tables downstream of them. */
export const findSwitchedTables = (graph: Graph, names: readonly string[]): Set<string> =>
  includeDownstream(
    graph,
    names.flatMap((name) => findTable(graph, name)?.name ?? []),
  );

/** Returns the reason why the aliases in `names` cannot switch, or undefined if they can. */
export async function findSwitchBlocker(
  snapshot: Snapshot,
  graph: Graph,
  names: readonly string[],
  plans: ReadonlyMap<string, TablePlan>,
): Promise<string | undefined> {
  for (const name of findSwitchedTables(graph, names)) {
    const { table, partitionPlans, orphans } = assertDefined(plans.get(name), "table plan");
    const incompletePlan = [...partitionPlans, ...orphans].find(
      ({ state, partition, action }) =>
        action === "remove" || state === "failed" || state === "blocked" || (partition && state !== "fresh"),
    );
    const reason = incompletePlan?.reason ? ` (${incompletePlan.reason.replace(/\.$/, "")})` : "";
    if (incompletePlan)
      return `${table.owner ?? name} ${formatPeriod(table.grain, incompletePlan.period)} is ${incompletePlan.state}${reason}`;
  }
  for (const name of names) {
    const [oldTable, newPlan] = [await snapshot.readTable(name), plans.get(findTable(graph, name)?.name ?? "")];
    if (!oldTable || !newPlan) continue;
    const builtPeriods = new Set(
      newPlan.partitionPlans.flatMap(({ period, partition }) => (partition ? [period] : [])),
    );
    const { grain } = oldTable.manifest;
    const isHourCovered = (hour: number): boolean => builtPeriods.has(floorToPeriod(newPlan.table.grain, hour));
    const missingPeriod = [...oldTable.partitions.keys()].find((period) =>
      grain === "all"
        ? builtPeriods.size === 0
        : !isHourCovered(period) || !isHourCovered(getPeriodEnd(grain, period) - 1),
    );
    if (missingPeriod !== undefined)
      return `${newPlan.table.name} has no partition for ${formatPeriod(grain, missingPeriod)}, which ${name} has`;
  }
  return undefined;
}
