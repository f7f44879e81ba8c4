import type { WorkerOptions } from "./temporal/worker.ts";

export { openProject, type Project, type Row } from "./api/project.ts";
export type { BranchInfo } from "./commands/branches.ts";
export type { DiffOptions } from "./commands/diff.ts";
export type { Erased, EraseOptions } from "./commands/erase/erase.ts";
export type { ErasePlan } from "./commands/erase/plan.ts";
export type { Collected, GcOptions } from "./commands/gc.ts";
export type { GraphEdge, GraphNode, TableGraph } from "./commands/graph.ts";
export type { Changed, CommitName, LogEntry, RolledBack } from "./commands/history.ts";
export type { PromoteOptions } from "./commands/promote.ts";
export type { LogRepair } from "./commands/repair/log.ts";
export type { RetractOptions } from "./commands/retract.ts";
export type { Status, TableStatus } from "./commands/status.ts";
export type { UnpublishOptions, UnpublishResult } from "./commands/unpublish.ts";
export type { Verdict, VerifyOptions } from "./commands/verify.ts";
export type { Cause, Explanation } from "./commands/why.ts";
export * from "./definition/builders.ts";
export type { ConfigOptions } from "./definition/config.ts";
export type { Alert, Hook, RunRecord, RunStart, TableRun } from "./definition/hooks.ts";
export type { StageInput as Stage, Stages, Test, TestOptions } from "./definition/models.ts";
export type { WebhookOptions } from "./definition/webhook.ts";
export { type Cell, ExactNumber, type Rows, type Value } from "./engine/results.ts";
export type { Progress } from "./ingest/context.ts";
export type { Finding } from "./lake/verify.ts";
export type { TestReport } from "./model-tests/run.ts";
export type { Removal as PartitionRemoval } from "./pipeline/removals.ts";
export type { RunProblem, Stretch } from "./pipeline/report.ts";
export type { BackfillOptions, RunOptions } from "./pipeline/run-options.ts";
export type { Report, TableReport } from "./pipeline/run-report.ts";
export type { ProjectOptions } from "./pipeline/session.ts";
export type { State } from "./planner/partition-plan.ts";
export type { Diff } from "./query/diff.ts";
export { initProject } from "./scaffold/init.ts";
export type { Clock } from "./scheduler/cron.ts";
export type { ScheduleEvent, ScheduleOptions } from "./scheduler/schedule.ts";
export type { WorkerEvent, WorkerOptions } from "./temporal/worker.ts";
export { DefinitionError, type ErrorCode, type Fault, FdeError, type Problem } from "./util/errors.ts";

/** Builds batches for other machines until `signal` aborts. Temporal's SDK is loaded only when this is called. */
export const runWorker = async (dir?: string, options?: WorkerOptions): Promise<void> =>
  (await import("./temporal/worker.ts")).runWorker(dir, options);
