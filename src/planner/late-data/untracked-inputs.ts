// Finds late data that a writer without `lateData` marks, such as fde 0.1.0, applied to a model's inputs. Pure.

import { computeSchemaHash } from "../../compiler/fingerprint.ts";
import { type Input, isView, type ModelTable } from "../../graph/types.ts";
import type { Partition, Version } from "../../lake/manifest.ts";
import type { Period } from "../../time/period.ts";
import { getOrCreate } from "../../util/collections.ts";
import { assertDefined } from "../../util/errors.ts";
import { computeInputsHash, createInputFingerprinter, type PeriodFingerprinter } from "../input-fingerprint.ts";
import type { PlanLookup, TablePlan } from "../partition-plan.ts";
import { getInputRange, type InputEdge } from "../windows.ts";
import { listInputEdges } from "./change-index.ts";

const MAX_CANDIDATES = 4000;

/** Yields `inputs`, then each variant that lacks one table, or reads one or two columns more or fewer. */
function* generateInputVariants(inputs: readonly Input[], plans: PlanLookup): Generator<readonly Input[]> {
  const toggleColumn = (variant: readonly Input[], { table, name }: { table: string; name: string }): Input[] =>
    variant.map((input) => {
      if (input.table !== table) return input;
      const isRead = (column: string): boolean => input.columns.some((inputColumn) => inputColumn.name === column);
      const columns = plans(table).version.columns.filter((column) => isRead(column.name) !== (column.name === name));
      return { ...input, columns };
    });
  const bases = [inputs, ...inputs.map((_, index) => inputs.toSpliced(index, 1))];
  const listColumns = (base: readonly Input[]) =>
    base.flatMap(({ table }) => plans(table).version.columns.map(({ name }) => ({ table, name })));
  yield* bases;
  for (const base of bases) for (const column of listColumns(base)) yield toggleColumn(base, column);
  for (const base of bases) {
    const columns = listColumns(base);
    for (const [index, first] of columns.entries())
      for (const second of columns.slice(index + 1)) yield toggleColumn(toggleColumn(base, first), second);
  }
}

/** Searches for the input columns that `version` read. A candidate is confirmed by the version's `schemaHash`. */
function recoverInputs(table: ModelTable, version: Version, plans: PlanLookup): readonly Input[] | undefined {
  let candidateCount = 0;
  for (const inputs of generateInputVariants(table.inputs, plans)) {
    const viewSchemaHashes = inputs
      .map((input) => plans(input.table).table)
      .flatMap((inputTable) => (isView(inputTable) ? inputTable.schemaHash : []));
    if (
      computeSchemaHash(version.columns, ...inputs.map(({ columns }) => columns), ...viewSchemaHashes) ===
      version.schemaHash
    )
      return inputs;
    if (++candidateCount === MAX_CANDIDATES) break;
  }
  return undefined;
}

/** Compares partitions with the input partitions that were committed before their table's `trackedSince`. */
export class UntrackedInputs {
  readonly #timezone: string;
  readonly #plans: PlanLookup;
  readonly #commits = new Map<string, { byIndex: number[]; prefixMax: number[] }>();

  constructor(timezone: string, plans: PlanLookup) {
    this.#timezone = timezone;
    this.#plans = plans;
  }

  /** Returns a test of whether a partition of `table` has not seen such an input partition. */
  createTest(table: ModelTable): (period: Period, partition: Partition) => boolean {
    const edges = listInputEdges(this.#timezone, table, this.#plans);
    const fingerprinters = new Map<Version, PeriodFingerprinter | undefined>();
    const createVersionFingerprinter = (version: Version): PeriodFingerprinter | undefined => {
      const inputs = recoverInputs(table, version, this.#plans);
      return inputs && createInputFingerprinter(this.#timezone, table, inputs, this.#plans);
    };
    return (period, { commit = 0, version, inputs }) => {
      if (!edges.some((edge) => this.#getLastCommit(edge, period, commit) > commit)) return false;
      const read = getOrCreate(fingerprinters, version, () => createVersionFingerprinter(version))?.(period).read;
      return !read || computeInputsHash(period, read.fingerprint) !== inputs;
    };
  }

  /** Returns the last untracked commit among the partitions that `period` reads, or 0 if none can exceed `floor`. */
  #getLastCommit(edge: InputEdge, period: Period, floor = 0): number {
    const { name } = edge.input;
    const { byIndex, prefixMax } = getOrCreate(this.#commits, name, () => this.#listCommits(this.#plans(name)));
    if (assertDefined(prefixMax.at(-1), "maximum commit") <= floor) return 0;
    const { from, to } = getInputRange(edge, period);
    if (from === 0) return assertDefined(prefixMax[to], "maximum commit");
    return byIndex.slice(from, to).reduce((maxCommit, commit) => Math.max(maxCommit, commit), 0);
  }

  #listCommits({ table, calendar, stored, trackedSince = Infinity }: TablePlan) {
    const viewEdges = isView(table) ? listInputEdges(this.#timezone, table, this.#plans) : undefined;
    const byIndex = calendar.periods.map((period) => {
      if (viewEdges) return Math.max(0, ...viewEdges.map((edge) => this.#getLastCommit(edge, period)));
      const commit = stored.partitions.get(period)?.commit ?? 0;
      return commit < trackedSince ? commit : 0;
    });
    const prefixMax = [0];
    for (const commit of byIndex) prefixMax.push(Math.max(assertDefined(prefixMax.at(-1), "maximum commit"), commit));
    return { byIndex, prefixMax };
  }
}
