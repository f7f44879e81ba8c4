// Traces the state of a partition to the column, definition edit or landing file that caused it.

import { parsePathPattern } from "../connectors/files/path-pattern.ts";
import { getOwnerName, type Input, isView, listAllInputs, type Table } from "../graph/types.ts";
import { loadEarlierSnapshot } from "../lake/history.ts";
import { getContentHash } from "../lake/ledger.ts";
import { getColumnDigest, type Partition, type Version } from "../lake/manifest.ts";
import type { Snapshot } from "../lake/snapshot.ts";
import { countPastEntries } from "../pipeline/ledger-changes.ts";
import { getTablePlan, type PlanView } from "../pipeline/plan-only.ts";
import { isLeftWithLateData } from "../planner/late-data/detect.ts";
import type { PartitionPlan, State, TablePlan } from "../planner/partition-plan.ts";
import { createInputEdge, getInputRange } from "../planner/windows.ts";
import { floorToPeriod, formatPeriod, parseSpan } from "../time/period.ts";
import { countBelow, deduplicate } from "../util/collections.ts";
import { assertDefined, throwUsageError } from "../util/errors.ts";
import { formatCount, formatNumber } from "../util/format.ts";

export interface Cause {
  readonly text: string;
  readonly causes: readonly Cause[];
}

export interface Explanation extends Cause {
  readonly table: string;
  readonly partition: string;
  readonly state: State;
  /** Set if the partition is outdated and has late data: the backfill that applies it. */
  readonly lateDataCommand?: string;
}

interface TraceContext {
  readonly timezone: string;
  readonly head: Snapshot;
  readonly plans: ReadonlyMap<string, TablePlan>;
  /** The snapshot from when the partition, or its previous version, was built. */
  readonly pastSnapshot: Snapshot | undefined;
  readonly visitedPlans: Set<PartitionPlan>;
}

const LIMITS = { causes: 2, files: 5, depth: 12 };
const createLeafCause = (text: string): Cause => ({ text, causes: [] });
const formatPartitionLabel = ({ name, grain }: Table, { period }: PartitionPlan): string =>
  name.replace("$", "'s ") + (grain === "all" ? "" : ` ${formatPeriod(grain, period)}`);

/** Loads a table from the `pastSnapshot` snapshot. Also tries its defined name, since a later promotion may have renamed it. */
const loadPastTable = async ({ pastSnapshot }: TraceContext, { name, defined }: Table) =>
  (await pastSnapshot?.readTable(name)) ?? pastSnapshot?.readTable(defined.name + defined.suffix);

function describeEdit({ table }: TablePlan, before: Version): Cause {
  const getColumnType = ({ columns }: Pick<Version, "columns">, name: string) =>
    columns.find((column) => column.name === name)?.type;
  const edits = deduplicate([...table.columns, ...before.columns].map(({ name }) => name)).flatMap((name) => {
    const [from, to] = [getColumnType(before, name), getColumnType(table, name)];
    return from === to ? [] : [`${name} ${!from ? "was added" : !to ? "was removed" : `went from ${from} to ${to}`}`];
  });
  return createLeafCause(
    `${getOwnerName(table)} was edited, in ${table.file}${edits.length > 0 ? `: ${edits.join(", ")}` : ""}`,
  );
}

async function describeDeliveries(
  { head, pastSnapshot }: TraceContext,
  { table, deliveryIndex }: TablePlan,
  { period }: PartitionPlan,
): Promise<Cause[]> {
  const pastEntries = (await pastSnapshot?.readLedger()) ?? [];
  const ledger = await head.readLedger();
  const newEntries = ledger.slice(pastSnapshot ? await countPastEntries(ledger, pastSnapshot) : 0);
  const pastVersions = new Set(
    pastEntries.flatMap((entry) => (entry.kind === "delivery" ? [entry.path + getContentHash(entry)] : [])),
  );
  const deliveryTexts = (deliveryIndex?.slicesByPeriod.get(period) ?? []).flatMap(
    ({ delivery: { path, hash, bytesHash = hash }, rows, supersedes }) => {
      const action = pastEntries.some((entry) => entry.path === path) ? "changed, and has" : "landed with";
      const content = supersedes && rows === 0 ? "a newer version of a row in" : `${formatCount(rows, "row")} for`;
      return pastVersions.has(path + bytesHash) ? [] : [`${path} ${action} ${content} it`];
    },
  );
  const isTableInput = (path: string): boolean =>
    table.kind === "source" && table.sourceInputs.some(({ glob }) => parsePathPattern(glob).match(path));
  const retractionTexts = newEntries.flatMap(({ kind, path }) =>
    kind === "retraction" && isTableInput(path) ? [`${path} was retracted`] : [],
  );
  const texts = deliveryTexts.length > 0 ? deliveryTexts : retractionTexts;
  const overflowTexts =
    texts.length > LIMITS.files ? [`and ${formatCount(texts.length - LIMITS.files, "more file")}`] : [];
  return [...texts.slice(0, LIMITS.files), ...overflowTexts].map(createLeafCause);
}

/** Describes how the columns that an input reads changed from `before` to `after`. Returns undefined if they did not. */
function describeInputChange(
  { columns }: Input,
  before: Partition | undefined,
  after: Partition | undefined,
): string | undefined {
  if (!before || !after) return after && "is new";
  if (before.rows !== after.rows) return `went from ${formatCount(before.rows, "row")} to ${formatNumber(after.rows)}`;
  const changed = columns.filter(({ name }) => getColumnDigest(before, name) !== getColumnDigest(after, name));
  return changed.length > 0 ? `changed in ${changed.map(({ name }) => name).join(", ")}` : undefined;
}

async function findCauses(
  context: TraceContext,
  plan: TablePlan,
  partitionPlan: PartitionPlan,
  depth: number,
): Promise<Cause[]> {
  const { pastSnapshot, plans, visitedPlans, timezone } = context;
  if (visitedPlans.has(partitionPlan) || depth > LIMITS.depth) return [];
  visitedPlans.add(partitionPlan);
  const previousPartition =
    partitionPlan.state === "outdated"
      ? partitionPlan.partition
      : (await loadPastTable(context, plan.table))?.partitions.get(partitionPlan.period);
  const previousVersion = previousPartition?.version;
  const hasSchemaChanged =
    partitionPlan.state === "outdated" && previousVersion?.schemaHash !== plan.version.schemaHash;
  const isEdited =
    previousVersion && (previousVersion.definitionHash !== plan.version.definitionHash || hasSchemaChanged);
  const causes = [
    ...(isEdited ? [describeEdit(plan, previousVersion)] : []),
    ...(await describeDeliveries(context, plan, partitionPlan)),
  ];
  for (const input of listAllInputs(plan.table)) {
    const inputPlan = assertDefined(plans.get(input.table), "input table plan");
    const { from, to } = getInputRange(
      createInputEdge(timezone, plan.table, input.window, inputPlan),
      partitionPlan.period,
    );
    const pastTable = await loadPastTable(context, inputPlan.table);
    const changedInputs = inputPlan.partitionPlans.slice(from, to).flatMap((inputPartition) => {
      if (inputPartition.state !== "fresh" && inputPartition.state !== "outdated")
        return [
          {
            inputPartition,
            text: `is ${inputPartition.state}${inputPartition.state === "failed" ? `: ${inputPartition.reason}` : ""}`,
          },
        ];
      if (isView(inputPlan.table)) return [{ inputPartition, text: "is a view" }];
      const text =
        pastSnapshot &&
        describeInputChange(input, pastTable?.partitions.get(inputPartition.period), inputPartition.partition);
      return text ? [{ inputPartition, text }] : [];
    });
    for (const { inputPartition, text } of changedInputs.slice(0, LIMITS.causes)) {
      const nestedCauses = await findCauses(context, inputPlan, inputPartition, depth + 1);
      if (nestedCauses.length > 0 || text !== "is a view")
        causes.push({ text: `${formatPartitionLabel(inputPlan.table, inputPartition)} ${text}`, causes: nestedCauses });
    }
    if (changedInputs.length > LIMITS.causes)
      causes.push(
        createLeafCause(`and ${formatCount(changedInputs.length - LIMITS.causes, "more partition")} of ${input.table}`),
      );
  }
  return causes;
}

/**
 * Returns the plan of the partition that `partitionLabel` selects. If it selects several, or is undefined, returns the
 * first with late data, else the first that is not fresh, else the last.
 */
export function findPartitionPlan(
  { table, partitionPlans, orphans, calendar }: TablePlan,
  partitionLabel: string | undefined,
): PartitionPlan {
  const text = partitionLabel?.replace(/^ds=/, "").replace("/hour=", "T");
  const span = text === undefined || table.grain === "all" ? { from: -Infinity, to: Infinity } : parseSpan(text);
  if (!span)
    throwUsageError(
      `"${partitionLabel}" is not a partition. Write a day or an hour, such as 2022-12-01 or 2022-12-01T10.`,
    );
  const period = floorToPeriod(table.grain, span.from);
  const candidates = partitionPlans.slice(countBelow(calendar.periods, period), countBelow(calendar.periods, span.to));
  const match =
    candidates.find(isLeftWithLateData) ??
    candidates.find(({ state }) => state !== "fresh") ??
    candidates.at(-1) ??
    orphans.find((orphan) => orphan.period === period);
  if (match) return match;
  const { waiting } = calendar;
  if (partitionLabel === undefined)
    return {
      period: waiting?.from ?? table.start,
      state: "waiting",
      reason: waiting?.reason ?? "no period has closed yet",
    };
  const incompleteReason = calendar.incompleteDays?.get(period);
  if (incompleteReason) return { period, state: "waiting", reason: incompleteReason };
  if (period >= calendar.completeUntil)
    return {
      period,
      state: "waiting",
      reason: waiting && period <= waiting.to ? waiting.reason : "it has not closed yet",
    };
  const isOutside = span.to <= table.start || period >= (table.end ?? Infinity);
  return throwUsageError(
    `${table.name} has no partition ${partitionLabel}: ${isOutside ? "that is outside its start and end" : "there is no snapshot on that day"}.`,
  );
}

export async function explainPartition(
  planView: PlanView,
  name: string,
  partition: string | undefined,
): Promise<Explanation> {
  const { head, graph, plans } = planView;
  const plan = getTablePlan(planView, name);
  const { table } = plan;
  const partitionPlan = findPartitionPlan(plan, partition);

  const builtCommit = partitionPlan.partition?.commit;
  const seq = builtCommit && (partitionPlan.state === "fresh" ? builtCommit - 1 : builtCommit);
  const pastSnapshot = seq && seq >= (head.root.oldest ?? 1) ? await loadEarlierSnapshot(head, seq) : undefined;
  const isInPlan = plan.partitionPlans.includes(partitionPlan);
  const causes = isInPlan
    ? await findCauses(
        { timezone: graph.config.timezone, head, plans, pastSnapshot, visitedPlans: new Set() },
        plan,
        partitionPlan,
        0,
      )
    : [];
  const freshReason =
    partitionPlan.partition && builtCommit
      ? `it has ${formatCount(partitionPlan.partition.rows, "row")}, from commit ${builtCommit}`
      : "it is a view";
  const text = `${formatPartitionLabel(table, partitionPlan)} is ${partitionPlan.state}: ${partitionPlan.state === "fresh" ? freshReason : partitionPlan.reason}`;
  const explanation = {
    table: table.name,
    partition: formatPeriod(table.grain, partitionPlan.period),
    state: partitionPlan.state,
    text,
    causes,
  };
  if (!isLeftWithLateData(partitionPlan)) return explanation;
  const tableLateData = planView.lateData.find((entry) => entry.table === getOwnerName(table));
  const { command } = assertDefined(tableLateData, "late data of the table");
  return { ...explanation, text: `${text}, and it has late data. Run "${command}".`, lateDataCommand: command };
}
