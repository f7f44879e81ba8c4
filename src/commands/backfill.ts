// The entry point of `backfill`, `run`, `promote`, `retract` and scheduled runs.

import { previewPipeline } from "../pipeline/dry-run.ts";
import { buildRequest } from "../pipeline/request.ts";
import { withRunHistory } from "../pipeline/run-history.ts";
import type { BackfillOptions, RunSpec } from "../pipeline/run-options.ts";
import { runPipeline } from "../pipeline/run-pipeline.ts";
import type { Report } from "../pipeline/run-report.ts";
import type { Session } from "../pipeline/session.ts";

export async function executeRun(session: Session, runSpec: RunSpec, options: BackfillOptions): Promise<Report> {
  // Validates `options` first, so that a mistyped table or date calls no hook and adds no run to the history.
  if (!runSpec.promotedAliases) buildRequest(session, options, runSpec.allowsRestatement);
  if (options.dryRun) return previewPipeline(session, runSpec, options);
  return withRunHistory(session, runSpec, () => runPipeline(session, runSpec, options));
}
