// Groups tasks into batches, each a plain value that one statement can build.

import type { Config } from "../definition/config.ts";
import type { InputRange } from "../graph/batch-sql.ts";
import { isView, type ModelTable } from "../graph/types.ts";
import type { Delivery } from "../ingest/delivery-index.ts";
import type { Version } from "../lake/manifest.ts";
import { floorToPeriod, type Period } from "../time/period.ts";
import { countBelow, deduplicate, sumBy } from "../util/collections.ts";
import { getBalancedSize } from "../util/concurrency.ts";
import { assertDefined } from "../util/errors.ts";
import { parseByteSize } from "../util/format.ts";
import type { PlanLookup, TablePlan, Task } from "./partition-plan.ts";

export interface BatchRead {
  readonly periods: readonly Period[];
  /** One range for each period of the batch, as indexes into `periods`. */
  readonly inputRanges: readonly InputRange[];
  /** One for each of `periods`. An empty partition has no object. */
  readonly parts: readonly { readonly object?: string | undefined; readonly version: Version }[];
  /** If the input is a view, the batch that computes its `periods`. */
  readonly view?: Batch | undefined;
}

export interface Batch {
  readonly table: string;
  readonly periods: readonly Period[];
  /** The estimated size in memory. */
  readonly bytes: number;
  /** For a source table, in order of path. */
  readonly deliveries: readonly Delivery[];
  /** For a model, one for each input. */
  readonly reads: readonly BatchRead[];
}

const CHANGE_MERGE_WINDOW = /^(monthToDate|lastMonth|firstMonth)$/;
const BYTES_PER_VALUE = 16;
const BYTES_PER_PART = 4096;
const MAX_BATCH_BYTES = 96 << 20;
/** A batch is not split below this size to increase concurrency. */
const MIN_BATCH_BYTES = 4 << 20;
const MAX_PIECES_PER_FILE = 12;

/** Estimates the size in memory of a model's `task`, excluding the input that it shares with the `previous` task. */
function estimateModelTaskBytes(table: ModelTable, plans: PlanLookup, task: Task, previous?: Task): number {
  return sumBy(table.inputs.entries(), ([index, input]) => {
    const { from, to } = assertDefined(task.inputRanges[index], "input range");
    const previousRange = previous?.inputRanges[index];
    if (previousRange?.from === from && previousRange.to === to && input.window.kind === "natural")
      return BYTES_PER_PART;
    const { table: inputTable, partitionPlans } = plans(input.table);
    // A change merge reads its month's changes once, and stores the model's own columns for each day.
    const isChangeMerge = CHANGE_MERGE_WINDOW.test(input.window.kind);
    const firstIndex = input.window.kind === "monthToDate" ? (previousRange?.to ?? from) : from;
    const columnCount = isChangeMerge ? table.columns.length : input.columns.length + 1;
    return sumBy(partitionPlans.slice(firstIndex, to), (partitionPlan) => {
      if (isView(inputTable) && partitionPlan.task)
        return estimateModelTaskBytes(inputTable, plans, partitionPlan.task);
      return BYTES_PER_PART + (partitionPlan.partition?.rows ?? 0) * columnCount * BYTES_PER_VALUE;
    });
  });
}

const estimateTaskBytes = ({ table, deliveryIndex }: TablePlan, plans: PlanLookup, tasks: readonly Task[]): number[] =>
  tasks.map((task, index) =>
    table.kind === "model"
      ? estimateModelTaskBytes(table, plans, task, tasks[index - 1])
      : sumBy(
          deliveryIndex?.slicesByPeriod.get(task.period) ?? [],
          ({ rows }) => BYTES_PER_PART + rows * table.columns.length * BYTES_PER_VALUE,
        ),
  );

/**
 * Tests whether to end a batch within its files, which must then be read again. It does so if they are small relative
 * to the batch, or too large for one batch. The piece count is limited, as an unsorted file is read in full for each.
 */
const shouldSplitFiles = (fileBytes: number, batchBytes: number): boolean =>
  fileBytes <= batchBytes / 4 || (fileBytes > 2 * MAX_BATCH_BYTES && fileBytes <= batchBytes * MAX_PIECES_PER_FILE);

/** Splits `tasks` into batches that fit in memory, and into at least `concurrency` batches if they are large enough. */
export function groupTasks(
  name: string,
  plans: PlanLookup,
  tasks: readonly Task[],
  concurrency: number,
  { batchLimit, memoryLimit }: Config,
): Task[][] {
  const { table, deliveryIndex } = plans(name);
  if (batchLimit === 1 || (table.kind === "model" && !table.batchedSql)) return tasks.map((task) => [task]);
  const getDeliverySlices = ({ period }: Task) => deliveryIndex?.slicesByPeriod.get(period) ?? [];
  const rowBytes = table.columns.length * BYTES_PER_VALUE;
  const taskBytes = estimateTaskBytes(plans(name), plans, tasks);
  // Sorting and writing a batch takes several times its size in memory.
  const memoryBudget = memoryLimit ? parseByteSize(memoryLimit) / (6 * concurrency) : Infinity;
  const targetBytes = Math.min(
    memoryBudget,
    getBalancedSize(sumBy(taskBytes, Number), concurrency, {
      min: MIN_BATCH_BYTES,
      max: Math.min(MAX_BATCH_BYTES, memoryBudget),
    }),
  );
  const staysInMonth = table.kind === "model" && table.inputs.some(({ window }) => window.kind === "monthToDate");
  const groups: Task[][] = [];
  // The excess of one batch is subtracted from the next one's budget, so that concurrent batches finish together.
  let groupBytes = 0;
  let groupBudget = targetBytes;
  let groupDeliveries = new Set<Delivery>();
  for (const [index, task] of tasks.entries()) {
    const group = groups.at(-1);
    const isFull =
      groupBytes + assertDefined(taskBytes[index], "task size") / 2 > groupBudget || (group?.length ?? 0) >= batchLimit;
    const estimateRereadBytes = (): number =>
      sumBy(getDeliverySlices(task), ({ delivery }) => (groupDeliveries.has(delivery) ? delivery.rows * rowBytes : 0));
    const isNewMonth =
      staysInMonth && floorToPeriod("month", task.period) !== floorToPeriod("month", group?.[0]?.period ?? 0);
    if (!group || isNewMonth || (isFull && shouldSplitFiles(estimateRereadBytes(), groupBytes))) {
      groupBudget = targetBytes - Math.min(Math.max(0, groupBytes - groupBudget), targetBytes / 2);
      groups.push([]);
      groupBytes = 0;
      groupDeliveries = new Set();
    }
    groups.at(-1)?.push(task);
    groupBytes += assertDefined(taskBytes[index], "task size");
    for (const { delivery } of getDeliverySlices(task)) groupDeliveries.add(delivery);
  }
  return groups;
}

export function buildBatchRead(name: string, plans: PlanLookup, inputRanges: readonly InputRange[]): BatchRead {
  const { table, partitionPlans } = plans(name);
  const calendarIndexes: number[] = [];
  for (const { from, to } of inputRanges) {
    for (let index = Math.max(from, (calendarIndexes.at(-1) ?? -1) + 1); index < to; index++) {
      if (partitionPlans[index]?.partition) calendarIndexes.push(index);
    }
  }
  const inputPlans = calendarIndexes.map((index) => assertDefined(partitionPlans[index], "partition plan"));
  const reindexRange = ({ from, to }: { from: number; to: number }) => ({
    from: countBelow(calendarIndexes, from),
    to: countBelow(calendarIndexes, to),
  });
  return {
    periods: inputPlans.map(({ period }) => period),
    inputRanges: inputRanges.map((range) => ({ ...reindexRange(range), natural: reindexRange(range.natural) })),
    parts: inputPlans.map(({ partition }) => ({
      object: partition?.object,
      version: assertDefined(partition, "partition").version,
    })),
    view:
      isView(table) && inputPlans.length > 0
        ? buildBatch(
            name,
            plans,
            inputPlans.map(({ task }) => assertDefined(task, "task")),
          )
        : undefined,
  };
}

export function buildBatch(name: string, plans: PlanLookup, tasks: readonly Task[]): Batch {
  const { table, deliveryIndex } = plans(name);
  const periods = tasks.map(({ period }) => period);
  const slices = periods.flatMap((period) => deliveryIndex?.slicesByPeriod.get(period) ?? []);
  const inputs = table.kind === "model" ? table.inputs : [];
  return {
    table: name,
    periods,
    bytes: sumBy(estimateTaskBytes(plans(name), plans, tasks), Number),
    deliveries: deduplicate(slices.map(({ delivery }) => delivery)).sort((a, b) => a.rank - b.rank),
    reads: inputs.map((input, index) =>
      buildBatchRead(
        input.table,
        plans,
        tasks.map(({ inputRanges }) => assertDefined(inputRanges[index], "input range")),
      ),
    ),
  };
}
