// The partition state machine: the state of each partition and the action to take, given its inputs' plans. Pure.

import { isView, listAssertionInputs } from "../graph/types.ts";
import type { Failure, Partition } from "../lake/manifest.ts";
import type { Period } from "../time/period.ts";
import { countBelow } from "../util/collections.ts";
import { assertDefined } from "../util/errors.ts";
import { computeHash } from "../util/hash.ts";
import type { Blocker } from "./blocker.ts";
import { createDeliveryFingerprinter } from "./deliveries.ts";
import {
  computeInputsHash,
  createInputFingerprinter,
  type InputFingerprint,
  mergeFingerprint,
  type PeriodFingerprinter,
} from "./input-fingerprint.ts";
import type { PartitionPlan, PlanLookup, State, Task } from "./partition-plan.ts";
import { formatPendingInputReason, GRAIN_CHANGED_REASON } from "./reasons.ts";
import type { Request } from "./request.ts";
import { createRestatementPolicy, DEFINITION_CHANGED_REASON, type RestatementPolicy } from "./restatement.ts";
import type { TableScope } from "./table-scope.ts";

/** Returns the cache key of `task`. A stored failure applies only while its key is the current one. */
export const computeCacheKey = ({ version }: TableScope, { inputs, assertionHash = "" }: Task): string =>
  computeHash(version.definitionHash + version.schemaHash + inputs + assertionHash);

export interface PartitionPlanner {
  /** The plans of stored partitions whose period is no longer in the calendar. */
  readonly orphans: readonly PartitionPlan[];
  /** Plans the period at `index` in the calendar. A model that reads itself must be planned in index order. */
  readonly planPartition: (index: number) => PartitionPlan;
}

/** The values that all partitions of a table share. */
interface TableContext {
  readonly scope: TableScope;
  readonly policy: RestatementPolicy;
  readonly readInputs: PeriodFingerprinter;
  readonly readAssertionInputs: PeriodFingerprinter;
  /** 1 at each calendar index that lies in a pruned month. */
  readonly prunedMask: Uint8Array;
}

/** One period's stored state, compared with the current definition and the request. */
interface PeriodState {
  readonly period: Period;
  readonly partition: Partition | undefined;
  readonly failure: Failure | undefined;
  readonly hasOldDefinition: boolean;
  readonly hasOldSchema: boolean;
  /** Whether the current definition may replace the one that `partition` was built with. */
  readonly allowsRestatement: boolean;
  readonly isRequested: boolean;
  /** Whether a change to its inputs triggers a build: it is stored, or a stored partition depends on it. */
  readonly followsInputs: boolean;
}

/** `plans` must also return the table's own plan, with the partitions that are planned so far. */
export function createPartitionPlanner(
  timezone: string,
  request: Request,
  scope: TableScope,
  plans: PlanLookup,
): PartitionPlanner {
  const { table, calendar, stored } = scope;
  const prunedMask = new Uint8Array(calendar.periods.length);
  for (const { from, to } of scope.freshRanges) prunedMask.fill(1, from, to);
  const context: TableContext = {
    scope,
    policy: createRestatementPolicy(request, scope, plans),
    readInputs:
      table.kind === "model"
        ? createInputFingerprinter(timezone, table, table.inputs, plans)
        : createDeliveryFingerprinter(table, assertDefined(scope.deliveryIndex, "delivery index"), stored),
    readAssertionInputs: createInputFingerprinter(timezone, table, listAssertionInputs(table), plans),
    prunedMask,
  };
  return { orphans: planOrphanedPartitions(context), planPartition: (index) => planPartition(context, index) };
}

function planOrphanedPartitions({ scope: { stored, calendar }, policy }: TableContext): PartitionPlan[] {
  const partitionPlans: PartitionPlan[] = [];
  for (const [period, partition] of stored.partitions) {
    const isInCalendar = calendar.periods[countBelow(calendar.periods, period)] === period;
    if (!isInCalendar) partitionPlans.push(policy.planOrphan(period, partition, "its deliveries are gone"));
  }
  return partitionPlans;
}

/** Applies the rules in order of precedence. */
function planPartition(context: TableContext, index: number): PartitionPlan {
  const { scope, policy, prunedMask } = context;
  const period = assertDefined(scope.calendar.periods[index], "period");
  if (policy.keepsOldGrain) return { period, state: "outdated", reason: GRAIN_CHANGED_REASON };
  const partition = scope.stored.partitions.get(period);
  if (prunedMask[index]) return { period, state: "fresh", partition };

  const current = getPeriodState(context, index, period, partition);
  if (current.hasOldDefinition && !current.allowsRestatement) {
    return { period, state: "outdated", reason: DEFINITION_CHANGED_REASON, partition };
  }
  const { task, inputs } = resolveInputs(context, period);
  if (shouldRetainOldSchema(current, task, inputs)) {
    return { period, state: "outdated", reason: "its columns changed", partition };
  }
  if (inputs.blocker) return planUnbuildablePartition(context, current, inputs, inputs.blocker);
  if (isView(scope.table)) return planViewPartition(scope, task, inputs);
  if (isUpToDate(context, current, task, inputs)) return planFreshPartition(context, current, task);
  return planBuild(context, current, task, inputs);
}

function getPeriodState(
  { scope, policy }: TableContext,
  index: number,
  period: Period,
  partition: Partition | undefined,
): PeriodState {
  const { version, stored, requestedRange, upstreamRange, upgrades } = scope;
  const isUpgraded = upgrades?.has(period) ?? false;
  return {
    period,
    partition,
    failure: stored.failures.get(period),
    hasOldDefinition: partition !== undefined && partition.version.definitionHash !== version.definitionHash,
    hasOldSchema: partition !== undefined && partition.version.schemaHash !== version.schemaHash,
    allowsRestatement: isUpgraded || policy.allowsRestatement(period),
    isRequested: isUpgraded || (index >= requestedRange.from && index < requestedRange.to),
    followsInputs: partition !== undefined || (index >= upstreamRange.from && index < upstreamRange.to),
  };
}

/** Returns the task that would build `period`, and the combined status of its inputs and its assertions' inputs. */
function resolveInputs(context: TableContext, period: Period): { task: Task; inputs: InputFingerprint } {
  const { assertions } = context.scope.table;
  const { read, inputRanges } = context.readInputs(period);
  // Computed before `mergeFingerprint` appends the assertions' fingerprint to `read`.
  const inputsHash = computeInputsHash(period, read.fingerprint);
  const assertionInputs = assertions && context.readAssertionInputs(period).read;
  const assertionHash =
    assertionInputs &&
    assertions.definitionHash + (assertionInputs.fingerprint && computeHash(assertionInputs.fingerprint));
  return {
    task: { period, inputs: inputsHash, assertionHash, inputRanges },
    inputs: assertionInputs ? mergeFingerprint(read, assertionInputs) : read,
  };
}

/** Without restatement, a partition gets a new schema only when its input data changes and has that schema already. */
function shouldRetainOldSchema(current: PeriodState, task: Task, { hasOldTypes, pending }: InputFingerprint): boolean {
  if (!current.hasOldSchema || current.allowsRestatement) return false;
  return hasOldTypes || (!pending && task.inputs === current.partition?.inputs);
}

const isAffectedByRun = ({ followsInputs }: PeriodState, { changed, pending }: InputFingerprint): boolean =>
  followsInputs && (changed ?? pending) !== undefined;

const isForced = ({ policy }: TableContext, { period, isRequested }: PeriodState): boolean =>
  isRequested && policy.isForced(period);

const hasCurrentFailure = (scope: TableScope, { failure }: PeriodState, task: Task): boolean =>
  failure !== undefined && failure.cacheKey === computeCacheKey(scope, task);

function planUnbuildablePartition(
  { policy }: TableContext,
  current: PeriodState,
  inputs: InputFingerprint,
  { state, reason }: Blocker,
): PartitionPlan {
  const { period, partition, failure } = current;
  if (state === "waiting") return partition ? policy.planOrphan(period, partition, reason) : { period, state, reason };
  return {
    period,
    state: state === "missing" && partition ? "stale" : state,
    reason,
    partition,
    failure,
    isAffected: isAffectedByRun(current, inputs),
    action: state === "failed" && current.isRequested ? state : undefined,
  };
}

/** A view stores no rows. Its cache key replaces its column digests, and its readers compute it inline. */
function planViewPartition(scope: TableScope, task: Task, { pending, changed }: InputFingerprint): PartitionPlan {
  const { period, inputs } = task;
  if (pending) return { period, state: "stale", reason: formatPendingInputReason(pending), action: "maybe" };
  const digests = scope.table.columns.map(() => computeCacheKey(scope, task));
  const partition = { version: scope.version, inputs, rows: 1, bytes: 0, digests };
  return { period, state: "fresh", task, changed: Boolean(changed), partition };
}

function isUpToDate(context: TableContext, current: PeriodState, task: Task, { pending }: InputFingerprint): boolean {
  const { partition, hasOldDefinition, hasOldSchema } = current;
  if (partition?.inputs !== task.inputs || hasOldDefinition || hasOldSchema || pending) return false;
  return !needsAssertionCheck(context, partition, task) && !hasCurrentFailure(context.scope, current, task);
}

/** Edited assertions apply to a stored partition only in a backfill. A change to their inputs applies in any run. */
function needsAssertionCheck({ scope, policy }: TableContext, partition: Partition, task: Task): boolean {
  if (!task.assertionHash || partition.assertionHash === task.assertionHash) return false;
  const hasSameAssertions =
    partition.assertionHash?.startsWith(assertDefined(scope.table.assertions, "assertions").definitionHash) ?? false;
  return hasSameAssertions || policy.allowsRestatement(task.period);
}

function planFreshPartition(context: TableContext, current: PeriodState, task: Task): PartitionPlan {
  const { period, partition } = current;
  return isForced(context, current)
    ? { period, state: "fresh", reason: "it is forced", action: "build", partition, task, forced: true }
    : { period, state: "fresh", partition, task };
}

/** Plans a partition that is not up to date. It is built if it is requested, or if the run changes its inputs. */
function planBuild(context: TableContext, current: PeriodState, task: Task, inputs: InputFingerprint): PartitionPlan {
  const { period, partition, failure } = current;
  const [state, reason] = classifyDifference(context.scope, current, task, inputs);
  if (!current.isRequested && !isAffectedByRun(current, inputs)) return { period, state, reason, partition, failure };
  const forced = isForced(context, current);
  const action = inputs.pending && state === "stale" && !forced ? "maybe" : "build";
  return { period, state, reason, action, partition, failure, task: inputs.pending ? undefined : task, forced };
}

/** Returns the state of a partition that is not up to date, and the reason for it. */
function classifyDifference(
  scope: TableScope,
  current: PeriodState,
  task: Task,
  { pending, changed }: InputFingerprint,
): [state: State, reason: string] {
  const { period, partition, failure } = current;
  if (!pending && hasCurrentFailure(scope, current, task)) return ["failed", assertDefined(failure, "failure").message];
  if (!partition) return ["missing", "it is not built yet"];
  if (scope.upgrades?.has(period)) return ["stale", "late data is to be applied, with the added columns"];
  if (current.hasOldDefinition || current.hasOldSchema) return ["outdated", DEFINITION_CHANGED_REASON];
  if (pending) return ["stale", formatPendingInputReason(pending)];
  if (partition.inputs === task.inputs) return ["stale", "its assertions are to be checked"];
  return ["stale", scope.table.kind === "source" ? "its deliveries changed" : `${changed ?? "an input"} changed`];
}
