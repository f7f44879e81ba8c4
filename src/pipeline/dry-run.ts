// The steps of `runPipeline` that do not write to the lake.

import { discoverDeliveries } from "../ingest/ingest.ts";
import { loadFullTableState, resolveTableScopes } from "../planner/prune-months.ts";
import { resolveAliases } from "./aliasing.ts";
import { checkExcludedDeliveries } from "./excluded-deliveries.ts";
import { previewTables } from "./execute-tables.ts";
import { checkRemovals } from "./removals.ts";
import { createRunContext, getCaptureDay } from "./run-context.ts";
import type { BackfillOptions, RunSpec } from "./run-options.ts";
import { createReport, type Report } from "./run-report.ts";
import { loadHead, type Session } from "./session.ts";

/** Reports what `runPipeline` would build. An alias switch is assumed to succeed. `session` must be read-only. */
export async function previewPipeline(session: Session, spec: RunSpec, options: BackfillOptions): Promise<Report> {
  const snapshot = await loadHead(session);
  const { target, blockedSwitch } = await resolveAliases(session, snapshot, spec, options);
  const context = await createRunContext(session, snapshot, target, getCaptureDay(session, options));
  const tableState = await loadFullTableState(context);
  const discovery = await discoverDeliveries(context, tableState.stored, spec.entries);
  const exclusions = await checkExcludedDeliveries(context, tableState, discovery.deliveries);
  // A backfill that would stop is planned as with `allowRemoval`, so that the report shows what that would remove.
  const exclusionRefusals = target.request.allowsRestatement ? exclusions.refusals : [];
  const { deliveries } = exclusionRefusals.length > 0 ? discovery : exclusions;
  const scopes = await resolveTableScopes(context, tableState, deliveries.deliveryIndexes);
  const plans = await previewTables(context, scopes, deliveries);
  const { removals, refusals } = await checkRemovals(context, plans, deliveries);
  const warnings = [...exclusionRefusals, ...refusals].map((message) => `The command would stop, because ${message}`);
  const outcome = {
    request: target.request,
    plans,
    removals,
    notes: [...deliveries.notes, ...warnings],
    blockedSwitch,
  };
  return createReport(session, spec, { ...outcome, commit: undefined, dryRun: true });
}
