// The three ways to process table scopes: execute them, apply cached results only, or only plan them. Each includes the
// late-data passes, so that `status`, a dry run and a run agree on which partitions are upgraded.

import { applyCachedResults, type BuildOptions, buildTables, type RepairPolicy } from "../executor/build.ts";
import type { Executor } from "../executor/executor.ts";
import { getOwnerName, isView } from "../graph/types.ts";
import type { IngestResult } from "../ingest/ingest.ts";
import type { LateDataContext } from "../planner/late-data/detect.ts";
import { createLateDataCache } from "../planner/late-data-cache.ts";
import { isPending, type TablePlan } from "../planner/partition-plan.ts";
import { planTables } from "../planner/plan-tables.ts";
import type { TableScopes } from "../planner/prune-months.ts";
import type { TableScope } from "../planner/table-scope.ts";
import { readObjectFormats } from "../publish/enabled-formats.ts";
import { sumBy } from "../util/collections.ts";
import { createLazy } from "../util/concurrency.ts";
import { createAdditiveEditTest } from "./additive-edits.ts";
import { buildWithLateData } from "./apply-late-data.ts";
import { checkFuturePeriods } from "./future-periods.ts";
import { createLedgerChangeReader } from "./ledger-changes.ts";
import type { RunContext } from "./run-context.ts";

/** Computing the progress total needs a second planning pass. A build shorter than this delay skips it. */
const PROGRESS_DELAY_MS = 400;

function createLateDataContext(context: RunContext, { added }: IngestResult): LateDataContext {
  const { services, snapshot, request, projectGraph, loaded } = context;
  return {
    timezone: projectGraph.config.timezone,
    request,
    readLedgerChanges: createLedgerChangeReader(services, snapshot, added),
    isAdditiveEdit: createAdditiveEditTest(services, projectGraph, loaded),
  };
}

/** Reports the fraction of the planned work that is complete. A partition is weighted by its grain. */
function createProgressReporter(
  { services: { onProgress }, graph, request }: RunContext,
  { scopeByTable }: TableScopes,
  repair: RepairPolicy | undefined,
): BuildOptions["onComputed"] {
  const getWeight = ({ table }: TableScope): number => (isView(table) ? 0 : table.grain === "hour" ? 1 : 24);
  const getTotal = createLazy(async () => {
    const plans = planTables(
      { timezone: graph.config.timezone, request, overridePlan: repair?.overridePlan },
      scopeByTable,
    );
    return sumBy(plans.values(), (plan) => plan.partitionPlans.filter(isPending).length * getWeight(plan));
  });
  const startTime = performance.now();
  let completedWeight = 0;
  return (scope, periodCount) => {
    completedWeight += periodCount * getWeight(scope);
    if (!onProgress || performance.now() - startTime < PROGRESS_DELAY_MS) return;
    const table = getOwnerName(scope.table);
    void getTotal().then((total) =>
      onProgress({ step: "building", table, done: completedWeight, total: Math.max(completedWeight, total) }),
    );
  };
}

/** Plans and builds each table after its inputs. */
export function executeTables(
  context: RunContext,
  scopes: TableScopes,
  deliveries: IngestResult,
  executor: Executor,
  repair?: RepairPolicy,
): Promise<Map<string, TablePlan>> {
  const { services, snapshot, graph, request } = context;
  checkFuturePeriods(context, scopes.scopeByTable.values());
  const onComputed = createProgressReporter(context, scopes, repair);
  const options = {
    snapshot,
    config: graph.config,
    request,
    executor,
    checksums: services.checksums,
    getPublishFormats: createLazy(() => readObjectFormats(snapshot, graph.config.publish)),
    resolveCacheScope: services.resolveCacheScope,
    repair,
    onComputed,
  };
  const isCacheable = scopes.pruning !== undefined && !request.allowsRestatement && deliveries.added.length === 0;
  return buildWithLateData(
    (scopeByTable) => buildTables(options, scopeByTable),
    scopes.scopeByTable,
    createLateDataContext(context, deliveries),
    isCacheable ? createLateDataCache(services.dir, graph, snapshot) : undefined,
  );
}

/** Plans each table and applies cached results. It computes nothing. */
export function previewTables(
  context: RunContext,
  scopes: TableScopes,
  deliveries: IngestResult,
): Promise<Map<string, TablePlan>> {
  const { services, snapshot, graph, request } = context;
  const options = { snapshot, config: graph.config, request, resolveCacheScope: services.resolveCacheScope };
  const lateDataContext = createLateDataContext(context, deliveries);
  return buildWithLateData(
    (scopeByTable) => applyCachedResults(options, scopeByTable),
    scopes.scopeByTable,
    lateDataContext,
  );
}

/** Plans each table without the result cache, so that each partition has its state in the snapshot. */
export function inspectTables(
  context: RunContext,
  scopes: TableScopes,
  deliveries: IngestResult,
): Promise<Map<string, TablePlan>> {
  const options = { timezone: context.graph.config.timezone, request: context.request };
  const lateDataContext = createLateDataContext(context, deliveries);
  return buildWithLateData(
    async (scopeByTable) => planTables(options, scopeByTable),
    scopes.scopeByTable,
    lateDataContext,
  );
}
