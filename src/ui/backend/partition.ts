// Describes one partition: the reason for its state, its inputs and a sample of its rows.

import { type Explanation, explainPartition, findPartitionPlan } from "../../commands/why.ts";
import { redactSecrets } from "../../definition/secrets/redact.ts";
import { readResultRows } from "../../engine/results.ts";
import type { IndexRange } from "../../graph/batch-sql.ts";
import { getOwnerName, type Input, isSelfReferencing, isView, listAllInputs } from "../../graph/types.ts";
import { getTablePlan, type PlanView } from "../../pipeline/plan-only.ts";
import type { Session } from "../../pipeline/session.ts";
import type { State, TablePlan } from "../../planner/partition-plan.ts";
import { createInputEdge, getCombinedInputRange } from "../../planner/windows.ts";
import { buildParquetScanSql, quoteIdentifier, quoteLiteral } from "../../sql/quote.ts";
import { formatDs, formatPeriod, getHourOfDay, type Period } from "../../time/period.ts";
import { deduplicate, deduplicateBy, getOrCreate, groupBy, sumBy } from "../../util/collections.ts";
import { assertDefined } from "../../util/errors.ts";
import { type ResultTable, readResultTable } from "./result-table.ts";

export interface PartitionDetail {
  readonly why: Explanation;
  /** The stored partition. For a failed partition, this is its last successful version. */
  readonly stored?: { readonly rows: number; readonly bytes: number; readonly commit?: number | undefined } | undefined;
  readonly errors: readonly string[];
  readonly inputs: readonly {
    readonly table: string;
    readonly from: string;
    readonly to: string;
    readonly counts: Readonly<Partial<Record<State, number>>>;
  }[];
  /** The newest upstream deliveries of each source, with the number of rows that each contributes. */
  readonly files: readonly { readonly table: string; readonly path: string; readonly rows: number }[];
  readonly moreFiles: number;
  /** A query that selects the partition's rows. */
  readonly sql: string;
}

const MAX_FILES_PER_SOURCE = 20;
const SAMPLE_ROW_COUNT = 20;

/** Returns the index range of the partitions of `input` that are read from the first of `periods` to the last. */
function getInputIndexRange(
  { graph, plans }: PlanView,
  { table }: TablePlan,
  input: Input,
  periods: readonly Period[],
): IndexRange {
  const inputPlan = assertDefined(plans.get(input.table), "input plan");
  const edge = createInputEdge(graph.config.timezone, table, input.window, inputPlan);
  return getCombinedInputRange(
    edge,
    assertDefined(periods[0], "first period"),
    assertDefined(periods.at(-1), "last period"),
  );
}

function findUpstreamFiles(planView: PlanView, targetPlan: TablePlan, targetPeriod: Period): PartitionDetail["files"] {
  const requiredPeriodsByTable = new Map([[targetPlan.table.name, new Set([targetPeriod])]]);
  const fileSlices = [...planView.plans.values()].reverse().flatMap((plan) => {
    const { table, deliveryIndex } = plan;
    const requiredPeriods = requiredPeriodsByTable.get(table.name) ?? new Set();
    const lastIndex = plan.calendar.periods.findLastIndex((period) => requiredPeriods.has(period));
    const periods = plan.calendar.periods
      .slice(0, lastIndex + 1)
      .filter((period) => isSelfReferencing(table) || requiredPeriods.has(period));
    for (const input of table.kind === "model" && periods.length > 0 ? table.inputs : []) {
      const { from, to } = getInputIndexRange(planView, plan, input, periods);
      const inputPlan = assertDefined(planView.plans.get(input.table), "input plan");
      const requiredInputPeriods = getOrCreate(requiredPeriodsByTable, input.table, () => new Set());
      for (const inputPeriod of inputPlan.calendar.periods.slice(from, to)) requiredInputPeriods.add(inputPeriod);
    }
    const slices = periods.toReversed().flatMap((period) => deliveryIndex?.slicesByPeriod.get(period) ?? []);
    return slices.map(({ delivery: { path }, rows }) => ({ table: getOwnerName(table), path, rows }));
  });
  return [...groupBy(fileSlices, ({ table, path }) => `${table} ${path}`).values()].map((group) => ({
    ...assertDefined(group[0], "first slice of a file"),
    rows: sumBy(group, ({ rows }) => rows),
  }));
}

function describeInputs(planView: PlanView, plan: TablePlan, period: Period): PartitionDetail["inputs"] {
  const inputs = listAllInputs(plan.table).flatMap((input) => {
    const { table, partitionPlans } = assertDefined(planView.plans.get(input.table), "input plan");
    const { from, to } = getInputIndexRange(planView, plan, input, [period]);
    const inputPartitions = table.owner ? [] : partitionPlans.slice(from, to);
    const [first, last] = [inputPartitions[0], inputPartitions.at(-1)].map(
      (partitionPlan) => partitionPlan && formatPeriod(table.grain, partitionPlan.period),
    );
    const counts = [...groupBy(inputPartitions, ({ state }) => state)].map(([state, group]) => [state, group.length]);
    return first && last ? [{ table: table.name, from: first, to: last, counts: Object.fromEntries(counts) }] : [];
  });
  return deduplicateBy(inputs);
}

function buildPartitionSql({ table: { name, grain } }: TablePlan, period: Period): string {
  const filter = ` WHERE ds = ${quoteLiteral(formatDs(period))}${grain === "hour" ? ` AND hour = ${getHourOfDay(period)}` : ""}`;
  return `FROM ${quoteIdentifier(name)}${grain === "all" ? "" : filter}`;
}

export async function describePartition(planView: PlanView, name: string, label: string): Promise<PartitionDetail> {
  const plan = getTablePlan(planView, name);
  const { period, state, reason } = findPartitionPlan(plan, label);
  const stored = plan.stored.partitions.get(period);
  const files = findUpstreamFiles(planView, plan, period);
  // The source with the fewest files is the most specific to this partition, so it comes first.
  const filesBySource = [...groupBy(files, ({ table }) => table).values()].sort((a, b) => a.length - b.length);
  const newestFiles = filesBySource.flatMap((sourceFiles) => sourceFiles.slice(0, MAX_FILES_PER_SOURCE));
  const fileErrors = (plan.deliveryIndex?.problems ?? []).filter(({ periods }) => periods?.includes(period));
  const errors = [
    ...(state === "failed" && reason ? [reason] : []),
    ...fileErrors.map(({ path, message }) => `${path}: ${message}`),
  ];
  return {
    ...redactSecrets({ why: await explainPartition(planView, name, label), errors: deduplicate(errors) }),
    stored: stored && { rows: stored.rows, bytes: stored.bytes, commit: stored.commit },
    inputs: state === "waiting" ? [] : describeInputs(planView, plan, period),
    files: newestFiles,
    moreFiles: files.length - newestFiles.length,
    sql: buildPartitionSql(plan, period),
  };
}

/** Reads the first stored rows of a partition. A view stores no rows, so they are computed with `runQuery`. */
export async function readSampleRows(
  { services: { checksums, engine } }: Session,
  planView: PlanView,
  name: string,
  label: string,
  runQuery: (sql: string, maxRowCount: number) => Promise<ResultTable>,
): Promise<ResultTable | null> {
  const plan = getTablePlan(planView, name);
  const { period } = findPartitionPlan(plan, label);
  if (isView(plan.table)) return runQuery(buildPartitionSql(plan, period), SAMPLE_ROW_COUNT);
  const object = plan.stored.partitions.get(period)?.object;
  if (!object) return null;
  return checksums.withVerifiedFiles([object], (paths) => {
    const sql = `FROM ${buildParquetScanSql([...paths.values()])} LIMIT ${SAMPLE_ROW_COUNT + 1}`;
    return engine.withConnection(async (connection) =>
      readResultTable(await readResultRows(await connection.run(sql)), SAMPLE_ROW_COUNT),
    );
  });
}
