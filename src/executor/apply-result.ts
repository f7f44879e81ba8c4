// Updates a partition plan with the result or the failure of its task.

import { redactMessage } from "../definition/secrets/redact.ts";
import type { Failure, Partition, Version } from "../lake/manifest.ts";
import type { PartitionPlan } from "../planner/partition-plan.ts";
import { computeCacheKey } from "../planner/plan-partition.ts";
import type { TableScope } from "../planner/table-scope.ts";
import { getPeriodEnd } from "../time/period.ts";
import { assertDefined } from "../util/errors.ts";

const isSameVersion = (a: Version, b: Version): boolean =>
  a.definitionHash === b.definitionHash && a.schemaHash === b.schemaHash;

/** Returns the stored partition if it is current and only its assertions remain to be checked. */
export const findReusableResult = (
  { version }: TableScope,
  { partition, task, forced }: PartitionPlan,
): Partition | undefined =>
  partition && !forced && partition.inputs === task?.inputs && isSameVersion(partition.version, version)
    ? partition
    : undefined;

export function applyResult(
  { table, version, deliveryIndex }: TableScope,
  partitionPlan: PartitionPlan,
  action: "computed" | "reused",
  result: Partition,
  commit: number,
): PartitionPlan {
  const { period, partition: previous, reason } = partitionPlan;
  const { inputs, rows, bytes, object, digests } = result;
  const { assertionHash } = assertDefined(partitionPlan.task, "task");
  const isUnchanged =
    previous?.inputs === inputs &&
    previous.object === object &&
    previous.assertionHash === assertionHash &&
    isSameVersion(previous.version, version);
  const isBeforeWatermark =
    table.kind === "source" &&
    table.mergeStrategy !== "dump" &&
    getPeriodEnd(table.grain, period) > assertDefined(deliveryIndex, "delivery index").watermark;
  const partition = isUnchanged
    ? previous
    : ({
        version,
        inputs,
        rows,
        bytes,
        object,
        digests,
        assertionHash,
        commit,
        builtBeforeWatermark: isBeforeWatermark || undefined,
      } satisfies Partition);
  const changed =
    !previous || previous.digests.join() !== digests.join() || previous.version.schemaHash !== version.schemaHash;
  return { period, state: "fresh", reason, action, partition, changed };
}

export function applyFailure(
  scope: TableScope,
  { period, partition, failure: previous, task }: PartitionPlan,
  errorMessage: string,
): PartitionPlan {
  const message = redactMessage(errorMessage);
  const cacheKey = computeCacheKey(scope, assertDefined(task, "task"));
  // The first invalid row can vary between runs, and a different message alone must not cause a commit.
  const failure: Failure = previous?.cacheKey === cacheKey ? previous : { cacheKey, message };
  return { period, state: "failed", reason: message, action: "failed", partition, failure };
}
