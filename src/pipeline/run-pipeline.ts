// A run, from the discovery of new deliveries to publishing. docs/architecture.md describes each step.

import { discoverDeliveries, pullPeriods } from "../ingest/ingest.ts";
import type { Snapshot } from "../lake/snapshot.ts";
import { loadTableState, recordFreshMonths, resolveTableScopes } from "../planner/prune-months.ts";
import { publishCommit } from "../publish/publish.ts";
import { findFailedSwitch, type RunTarget, resolveAliases, resolveTarget } from "./aliasing.ts";
import { recordBranchPromotion } from "./branch-promotions.ts";
import { withDestinationSync } from "./destinations.ts";
import { checkExcludedDeliveries } from "./excluded-deliveries.ts";
import { executeTables } from "./execute-tables.ts";
import { findMissingPulls } from "./missing-pulls.ts";
import { prepareCommit } from "./prepare-commit.ts";
import { checkRemovals, throwIfRefused } from "./removals.ts";
import { createRunContext, getCaptureDay } from "./run-context.ts";
import type { FinishedRun } from "./run-history.ts";
import type { BackfillOptions, RunSpec } from "./run-options.ts";
import { createReport } from "./run-report.ts";
import type { Session } from "./session.ts";
import { commitWithRetry } from "./transaction.ts";

/**
 * Brings the requested tables up to date in one commit, publishes that commit, and syncs the destinations.
 * If another writer commits first, the commit is prepared again on the new head.
 */
export async function runPipeline(session: Session, spec: RunSpec, options: BackfillOptions): Promise<FinishedRun> {
  const result = await commitWithRetry(session, (snapshot) => prepareRun(session, snapshot, spec, options));
  await publishCommit(result);
  const notes = [...result.notes, ...result.publishNotes];
  const runReport = createReport(session, spec, { ...result, notes, dryRun: false });
  const report = await withDestinationSync(session, runReport, options);
  return { report, plans: [...result.plans.values()] };
}

/** Resolves the aliases and builds the request under them. An alias switches with all its readers or not at all. */
async function prepareRun(session: Session, snapshot: Snapshot, spec: RunSpec, options: BackfillOptions) {
  const aliases = await resolveAliases(session, snapshot, spec, options);
  const build = await buildTarget(session, snapshot, aliases.target, spec, options);
  const failedSwitch = await findFailedSwitch(snapshot, aliases, build.plans);
  if (!failedSwitch) {
    throwIfRefused(build.removalRefusals);
    const pendingCommit = recordBranchPromotion(snapshot, spec, build.pendingCommit);
    return { ...build, pendingCommit, blockedSwitch: aliases.blockedSwitch };
  }

  // After a failed switch, a promotion commits nothing, and a backfill builds again under the lake's current aliases.
  if (spec.promotedAliases) return { ...build, pendingCommit: undefined, removals: [], blockedSwitch: failedSwitch };
  const fallbackTarget = await resolveTarget(session, aliases.currentAliases, spec, options);
  const fallbackBuild = await buildTarget(session, snapshot, fallbackTarget, spec, options);
  throwIfRefused(fallbackBuild.removalRefusals);
  return { ...fallbackBuild, blockedSwitch: failedSwitch };
}

/** Ingests, plans and builds `target` on top of `snapshot`. Returns the plans and the commit that would store them. */
async function buildTarget(
  session: Session,
  snapshot: Snapshot,
  target: RunTarget,
  { command, entries }: RunSpec,
  options: BackfillOptions,
) {
  // Created before discovery: with remote workers, it also enables remote profiling.
  const executor = session.createExecutor(target.graph);
  const context = await createRunContext(session, snapshot, target, getCaptureDay(session, options));
  const tableState = await loadTableState(context);

  // Ingest: discover new deliveries, then pull the missing periods from databases and functions.
  const discovery = await discoverDeliveries(context, tableState.stored, entries);
  const missingPulls = findMissingPulls(context, tableState, discovery);
  const pulled = await pullPeriods(context, discovery, missingPulls);
  // A run that applies no edit fails only the tables that would lose deliveries, so that the others stay current.
  const { deliveries, refusals, globsByTable, removedNames } = await checkExcludedDeliveries(
    context,
    tableState,
    pulled,
  );
  if (target.request.allowsRestatement) throwIfRefused(refusals);

  // Plan and build: select each table's periods, then process the tables in dependency order.
  const scopes = await resolveTableScopes(context, tableState, deliveries.deliveryIndexes);
  const plans = await executeTables(context, scopes, deliveries, executor);
  const { removals, refusals: removalRefusals } = await checkRemovals(context, plans, deliveries);

  // Record: prepare the commit in memory, and cache the fresh months so that the next run can skip them.
  const commitContext = { ...context, removedNames: [...context.removedNames, ...removedNames] };
  const { pendingCommit, chunks } = await prepareCommit(commitContext, command, plans, deliveries.added, globsByTable);
  recordFreshMonths(context, scopes, plans, chunks);
  return { request: target.request, plans, removals, removalRefusals, notes: deliveries.notes, pendingCommit };
}
