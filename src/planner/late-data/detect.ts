// Finds the built partitions that have not seen a change to their deliveries or inputs.
//
// A source partition is compared with its deliveries. A model partition cannot be compared with its inputs, because an
// edit may have changed what it reads. So the commit that changes an input partition also sets `lateData` on each
// reader that it does not rebuild, and the mark stays until the reader is rebuilt or its inputs are as they were.

import { isView, type ModelTable, type Table } from "../../graph/types.ts";
import { getColumnDigest, type Partition, type Version } from "../../lake/manifest.ts";
import type { Period } from "../../time/period.ts";
import { createLazy } from "../../util/concurrency.ts";
import { assertDefined } from "../../util/errors.ts";
import { computeInputsHash, createInputFingerprinter } from "../input-fingerprint.ts";
import { isPending, type PartitionPlan, type PlanLookup, type TablePlan } from "../partition-plan.ts";
import { includeUpstream, type Request } from "../request.ts";
import { createRestatementPolicy } from "../restatement.ts";
import { createInputEdge } from "../windows.ts";
import { ChangeIndex, createChangeTest, listInputEdges } from "./change-index.ts";
import { findFormerInputs } from "./former-inputs.ts";
import { createUnseenDeliveryTest, type LedgerChangeReader } from "./unseen-deliveries.ts";
import { UntrackedInputs } from "./untracked-inputs.ts";

/** Tests whether the current definition of `table` only adds columns to `version`. */
export type AdditiveEditTest = (table: Table, version: Version) => Promise<boolean>;

export interface LateDataContext {
  readonly timezone: string;
  readonly request: Request;
  readonly readLedgerChanges: LedgerChangeReader;
  readonly isAdditiveEdit: AdditiveEditTest;
}

/** Returns synchronously if possible, since it runs for every outdated partition. */
type UnseenDataTest = (period: Period, partition: Partition) => boolean | Promise<boolean>;

interface DetectionContext extends LateDataContext {
  readonly plans: PlanLookup;
  /** The partitions whose rows this run changes, or would change, for each table visited so far. */
  readonly changes: Map<string, ChangeIndex>;
  /** The `changes` of a finished pass over all tables, in which former inputs are looked up. */
  readonly finishedChanges: ReadonlyMap<string, ChangeIndex>;
  readonly untrackedInputs: UntrackedInputs;
}

const needsCheck = ({ state, partition }: PartitionPlan): boolean =>
  partition !== undefined && (state !== "fresh" || partition.lateData === true);

/** Returns a test of whether a partition's own definition reads a change that the current definition does not. */
function createFormerInputTest({ timezone, plans, finishedChanges }: DetectionContext, table: ModelTable) {
  const testsByDefinition = new Map(
    [...findFormerInputs(plans(table.name), plans)].map(([definitionHash, inputs]) => {
      const edges = inputs
        .filter((input) => finishedChanges.has(input.table))
        .map((input) => createInputEdge(timezone, table, input.window, plans(input.table)));
      return [definitionHash, createChangeTest(edges, finishedChanges)];
    }),
  );
  return (period: Period, { version }: Partition): boolean =>
    testsByDefinition.get(version.definitionHash)?.(period) ?? false;
}

function createUnseenInputTest(detection: DetectionContext, table: ModelTable): UnseenDataTest {
  const { timezone, plans, changes, untrackedInputs } = detection;
  const readsChange = createChangeTest(listInputEdges(timezone, table, plans), changes);
  const readsFormerChange = createFormerInputTest(detection, table);
  const readsUntrackedChange = untrackedInputs.createTest(table);
  const getFingerprinter = createLazy(() => createInputFingerprinter(timezone, table, table.inputs, plans));
  return (period, partition) =>
    (partition.lateData ||
      readsChange(period) ||
      readsFormerChange(period, partition) ||
      readsUntrackedChange(period, partition)) &&
    computeInputsHash(period, getFingerprinter()(period).read.fingerprint) !== partition.inputs;
}

function createUnseenDataTest(detection: DetectionContext, plan: TablePlan): UnseenDataTest {
  const { table, previousGrainTable } = plan;
  return table.kind === "source"
    ? createUnseenDeliveryTest(plan, table, detection.readLedgerChanges)
    : createUnseenInputTest(detection, { ...table, grain: previousGrainTable?.manifest.grain ?? table.grain });
}

/** Sets or clears the stored mark. Returns `partition` itself if the mark is unchanged. A source needs no mark. */
function setLateDataMark({ kind }: Table, partition: Partition, isLate: boolean): Partition {
  if (kind === "source" || isLate === Boolean(partition.lateData)) return partition;
  return { ...partition, lateData: isLate || undefined };
}

/** Tests whether the rows of `current` differ from those of `previous`, in the columns that both have. */
async function hasDifferentRows(
  { isAdditiveEdit }: DetectionContext,
  table: Table,
  [previous, current]: readonly [Partition, Partition],
  hadUnseenData: () => ReturnType<UnseenDataTest>,
): Promise<boolean> {
  if (previous.rows !== current.rows) return true;
  if (current.rows === 0) return false;
  const differingColumns = previous.version.columns.filter(
    ({ name }) => getColumnDigest(previous, name) !== getColumnDigest(current, name),
  );
  if (differingColumns.length === 0) return false;
  const isSameDefinition = previous.version.definitionHash === table.definitionHash;
  if ((isSameDefinition && previous.version.schemaHash === table.schemaHash) || (await hadUnseenData())) return true;
  // The data is the same, so the definition explains the difference. A digest also covers the column's type and the
  // order of the rows, which a new column can change.
  const mayHaveDifferentValues = differingColumns.some(({ name, type }) => {
    const column = table.columns.find((candidate) => candidate.name === name);
    return column !== undefined && (column.type === type || table.kind === "model");
  });
  return mayHaveDifferentValues && !isSameDefinition && !(await isAdditiveEdit(table, previous.version));
}

/** Handles a table that the lake stores at another grain, whose stored partitions have no partition plans. */
async function detectAtPreviousGrain(detection: DetectionContext, plan: TablePlan): Promise<TablePlan> {
  const { table, partitionPlans } = plan;
  const previousGrainTable = assertDefined(plan.previousGrainTable, "previous-grain table");
  const changeIndex = assertDefined(detection.changes.get(table.name), "change index");
  // A model that reads itself has no earlier partition at the new grain to compare with.
  const otherInputs = table.kind === "model" && { inputs: table.inputs.filter((input) => input.table !== table.name) };
  const hasUnseenData = createUnseenDataTest(detection, { ...plan, table: { ...table, ...otherInputs } });
  const partitions = new Map<Period, Partition>();
  let isLate = false;
  for (const [period, partition] of previousGrainTable.partitions) {
    const isUnseen = await hasUnseenData(period, partition);
    partitions.set(period, setLateDataMark(table, partition, isUnseen));
    isLate ||= isUnseen;
  }
  const { keepsOldGrain } = createRestatementPolicy(detection.request, plan, detection.plans);
  for (const _ of partitionPlans) changeIndex.append(!keepsOldGrain);
  const hasLateData = isLate && keepsOldGrain;
  return {
    ...plan,
    partitionPlans: hasLateData
      ? partitionPlans.map((partitionPlan) => ({ ...partitionPlan, hasLateData }))
      : partitionPlans,
    previousGrainTable: { ...previousGrainTable, partitions },
    keepsOldGrain,
    hasLateData,
  };
}

async function detectInTable(detection: DetectionContext, plan: TablePlan): Promise<TablePlan> {
  const { table, stored } = plan;
  const changeIndex = new ChangeIndex();
  detection.changes.set(table.name, changeIndex);
  if (plan.previousGrainTable) return detectAtPreviousGrain(detection, plan);
  if (isView(table)) {
    const readsChange = createChangeTest(listInputEdges(detection.timezone, table, detection.plans), detection.changes);
    for (const { period } of plan.partitionPlans) changeIndex.append(readsChange(period));
    for (const period of listRemovedInputPeriods(plan, detection.plans)) changeIndex.addRemoval(period);
    return plan;
  }
  const getTest = createLazy(() => createUnseenDataTest(detection, plan));
  const isChanged = async (partitionPlan: PartitionPlan): Promise<boolean> => {
    const { period, action, partition, state } = partitionPlan;
    const previous = stored.partitions.get(period);
    if (action === "remove") return true;
    if (state === "failed") return false;
    // The first build of a table is part of the edit that introduces it.
    if (!previous) return stored.partitions.size > 0;
    const hadUnseenData = () => getTest()(period, previous);
    return isPending(partitionPlan)
      ? hadUnseenData()
      : hasDifferentRows(detection, table, [previous, assertDefined(partition, "partition")], hadUnseenData);
  };
  const markPartition = (partitionPlan: PartitionPlan, hasLateData: boolean): PartitionPlan =>
    hasLateData || partitionPlan.partition?.lateData
      ? {
          ...partitionPlan,
          hasLateData,
          partition: setLateDataMark(table, assertDefined(partitionPlan.partition, "partition"), hasLateData),
        }
      : partitionPlan;
  const checkPartition = (partitionPlan: PartitionPlan): PartitionPlan | Promise<PartitionPlan> => {
    if (!needsCheck(partitionPlan)) return partitionPlan;
    const isUnseen =
      partitionPlan.state !== "fresh" &&
      getTest()(partitionPlan.period, assertDefined(partitionPlan.partition, "partition"));
    return typeof isUnseen === "boolean"
      ? markPartition(partitionPlan, isUnseen)
      : isUnseen.then((value) => markPartition(partitionPlan, value));
  };

  const partitionPlans: PartitionPlan[] = [];
  for (const partitionPlan of plan.partitionPlans) {
    const checked = checkPartition(partitionPlan);
    partitionPlans.push(checked instanceof Promise ? await checked : checked);
    changeIndex.append(partitionPlan.action !== undefined && (await isChanged(partitionPlan)));
  }
  const orphans = await Promise.all(plan.orphans.map(checkPartition));
  for (const { action, period } of orphans) if (action === "remove") changeIndex.addRemoval(period);
  return {
    ...plan,
    partitionPlans,
    orphans,
    hasLateData: [partitionPlans, orphans].some((plans) => plans.some(isLeftWithLateData)),
  };
}

/** A view stores nothing, so it loses the periods that its inputs lose. */
function listRemovedInputPeriods({ table, orphans }: TablePlan, plans: PlanLookup): Period[] {
  if (!isView(table)) return orphans.flatMap(({ action, period }) => (action === "remove" ? [period] : []));
  return table.inputs.flatMap((input) => listRemovedInputPeriods(plans(input.table), plans));
}

/** Tests whether the run leaves a partition outdated although it has late data. */
export const isLeftWithLateData = ({ state, action, hasLateData }: PartitionPlan): boolean =>
  hasLateData === true && state === "outdated" && !action;

/** Returns `plans` with `hasLateData` set on partitions and tables, and with the stored marks updated. */
export async function detectLateData(
  context: LateDataContext,
  plans: ReadonlyMap<string, TablePlan>,
): Promise<Map<string, TablePlan>> {
  const tablePlans = [...plans.values()];
  const candidates = tablePlans.filter(
    (plan) => plan.previousGrainTable || plan.partitionPlans.some(needsCheck) || plan.orphans.some(needsCheck),
  );
  const getPlan: PlanLookup = (name) => assertDefined(plans.get(name), "table plan");
  const formerInputNames = candidates
    .flatMap((plan) => [...findFormerInputs(plan, getPlan).values()].flat())
    .map((input) => input.table);
  const tablesToVisit = includeUpstream({ tables: tablePlans.map(({ table }) => table) }, [
    ...candidates.map(({ table }) => table.name),
    ...formerInputNames,
  ]);
  const untrackedInputs = new UntrackedInputs(context.timezone, getPlan);
  const result = new Map(plans);
  const runPass = async (finishedChanges: DetectionContext["finishedChanges"]) => {
    const detection: DetectionContext = {
      ...context,
      plans: getPlan,
      changes: new Map(),
      finishedChanges,
      untrackedInputs,
    };
    for (const [name, plan] of plans)
      if (tablesToVisit.has(name)) result.set(name, await detectInTable(detection, plan));
    return detection.changes;
  };
  const changes = await runPass(new Map());
  // A former input can follow its former reader in dependency order, so its changes need a second pass.
  if (formerInputNames.some((name) => changes.get(name)?.isEmpty === false)) await runPass(changes);
  return result;
}
