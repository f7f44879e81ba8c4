// Fingerprints the data that a partition reads. Equal fingerprints imply equal input.

import { isExactCast } from "../engine/types.ts";
import type { IndexRange, InputRange } from "../graph/batch-sql.ts";
import { getOwnerName, type Input, type Table } from "../graph/types.ts";
import type { Version } from "../lake/manifest.ts";
import { formatDs, formatPeriod, type Period } from "../time/period.ts";
import { getOrCreate } from "../util/collections.ts";
import { assertDefined } from "../util/errors.ts";
import { computeHash } from "../util/hash.ts";
import type { Blocker } from "./blocker.ts";
import { isPending, type PartitionPlan, type PlanLookup, type TablePlan } from "./partition-plan.ts";
import { formatMissingInputReason } from "./reasons.ts";
import { createInputEdge, findBlocker, getInputRange } from "./windows.ts";

export interface InputFingerprint {
  fingerprint: string;
  blocker: Blocker | undefined;
  /** The name of an input that is planned but not built. While it is set, `fingerprint` is incomplete. */
  pending: string | undefined;
  /** The name of an input that this run has changed. */
  changed: string | undefined;
  /** Whether an input partition was built with column types other than the current ones. */
  hasOldTypes: boolean;
}

export type PeriodFingerprinter = (period: Period) => {
  readonly read: InputFingerprint;
  readonly inputRanges: readonly InputRange[];
};

/** Returns the `inputs` of the partition for `period`. The lake stores this hash, so its formula must not change. */
export const computeInputsHash = (period: Period, fingerprint: string): string =>
  computeHash(`${period} ${fingerprint}`);

export const createFingerprint = (
  fingerprint: string,
  blocker?: Blocker,
  changed?: string,
  pending?: string,
): InputFingerprint => ({
  fingerprint,
  blocker,
  pending,
  changed,
  hasOldTypes: blocker !== undefined,
});

const SEVERITY = { missing: 1, blocked: 2, failed: 3, waiting: 4 };

/** Merges `source` into `target` by mutation, since this runs for every input of every partition. */
export function mergeFingerprint(target: InputFingerprint, source: InputFingerprint): InputFingerprint {
  const { blocker } = source;
  if (blocker && (!target.blocker || SEVERITY[blocker.state] > SEVERITY[target.blocker.state]))
    target.blocker = blocker;
  target.fingerprint += source.fingerprint;
  target.pending ??= source.pending;
  target.changed ??= source.changed;
  target.hasOldTypes ||= source.hasOldTypes;
  return target;
}

/** Returns the indexes in `version` of the columns that a reader needs, or a description of what `version` lacks. */
function resolveColumns(
  { columns, key }: Input,
  version: Version,
): { indexes: number[]; hasOldTypes: boolean } | string {
  const indexes = columns.map(({ name }) => version.columns.findIndex((column) => column.name === name));
  const types = indexes.map((index) => version.columns[index]?.type);
  const missingColumn = columns.find(
    ({ type }, index) => types[index] === undefined || !isExactCast(assertDefined(types[index], "column type"), type),
  );
  if (missingColumn) return `column "${missingColumn.name}" of type ${missingColumn.type}`;
  if (key && key.join() !== version.key.join()) return `its key (${key.join(", ")})`;
  return { indexes, hasOldTypes: columns.some(({ type }, index) => types[index] !== type) };
}

function createPartitionFingerprinter(
  reader: Table,
  input: Input,
  { grain, name: tableName, owner: name = tableName }: Table,
): (partitionPlan: PartitionPlan) => InputFingerprint {
  const columnsByVersion = new Map<Version, ReturnType<typeof resolveColumns>>();
  const formatLabel = (period: Period): string => (grain === "all" ? name : `${name} ${formatPeriod(grain, period)}`);
  // A model that carries state between periods can be brought up to date only from its first period.
  const isStateful =
    reader.kind === "model" && reader.inputs.some(({ window }) => /^(previous|lastMonth)$/.test(window.kind));
  return (partitionPlan) => {
    const { period, state, partition } = partitionPlan;
    const changed = partitionPlan.changed ? name : undefined;
    if (isPending(partitionPlan) && state !== "failed") return createFingerprint("", undefined, undefined, name);
    if (state === "waiting")
      return createFingerprint(
        "",
        reader.grain === "all" ? undefined : { state, reason: formatMissingInputReason(name) },
        changed,
      );
    if (state === "blocked")
      return createFingerprint("", { state, reason: assertDefined(partitionPlan.reason, "blocked reason") });
    if (state === "failed") return createFingerprint("", { state: "blocked", reason: `${formatLabel(period)} failed` });
    if (!partition) return createFingerprint("", { state: "missing", reason: `${name} is not built` });
    if (partition.rows === 0) return createFingerprint(`${period};`, undefined, changed);
    const resolvedColumns = getOrCreate(columnsByVersion, partition.version, () =>
      resolveColumns(input, partition.version),
    );
    if (typeof resolvedColumns === "string") {
      const backfillArguments =
        isStateful || grain === "all" ? getOwnerName(reader) : `${name} --from ${formatDs(period)}`;
      return createFingerprint("", {
        state: "blocked",
        reason: `${formatLabel(period)} was built without ${resolvedColumns}. Run "fde backfill ${backfillArguments}"`,
      });
    }
    let digests = "";
    for (const index of resolvedColumns.indexes) digests += partition.digests[index];
    const result = createFingerprint(`${period} ${partition.rows} ${digests};`, undefined, changed);
    result.hasOldTypes = resolvedColumns.hasOldTypes;
    return result;
  };
}

/** Creates a function that fingerprints a range of one input. `partitionPlans` grows if a model reads itself. */
function createRangeFingerprinter(
  reader: Table,
  input: Input,
  { table, partitionPlans, calendar }: TablePlan,
): (range: IndexRange) => InputFingerprint {
  const fingerprintPartition = createPartitionFingerprinter(reader, input, table);
  const partitionFingerprints: (InputFingerprint | undefined)[] = Array(calendar.periods.length).fill(undefined);
  const getPartitionFingerprint = (index: number): InputFingerprint => {
    partitionFingerprints[index] ??= fingerprintPartition(assertDefined(partitionPlans[index], "partition plan"));
    return partitionFingerprints[index];
  };
  const prefixes = [createFingerprint("")];
  const readsAllHistory = "before" in input.window && input.window.before === "all";
  return ({ from, to }) => {
    // Prefix hashes are chained, so that each period does not hash the entire history again.
    while (readsAllHistory && prefixes.length <= to) {
      const nextPrefix = mergeFingerprint(
        mergeFingerprint(createFingerprint(""), assertDefined(prefixes.at(-1), "prefix fingerprint")),
        getPartitionFingerprint(prefixes.length - 1),
      );
      nextPrefix.fingerprint = computeHash(nextPrefix.fingerprint);
      prefixes.push(nextPrefix);
    }
    if (readsAllHistory) return assertDefined(prefixes[to], "prefix fingerprint");
    if (to - from === 1) return getPartitionFingerprint(from);
    const result = createFingerprint("");
    for (let index = from; index < to; index++) mergeFingerprint(result, getPartitionFingerprint(index));
    return result;
  };
}

export function createInputFingerprinter(
  timezone: string,
  reader: Table,
  inputs: readonly Input[],
  plans: PlanLookup,
): PeriodFingerprinter {
  const resolvedInputs = inputs.map((input) => {
    const plan = plans(input.table);
    const keepsOldGrain =
      plan.previousGrainTable && input.table !== reader.name && !plan.partitionPlans.some(({ action }) => action);
    const reason = `${input.table} has a new grain. Run "fde backfill ${input.table}"`;
    return {
      edge: createInputEdge(timezone, reader, input.window, plan),
      fingerprintRange: createRangeFingerprinter(reader, input, plan),
      grainBlocker: keepsOldGrain ? ({ state: "blocked", reason } as const) : undefined,
      removedInput: plan.orphans.some(({ action }) => action === "remove") ? input.table : undefined,
    };
  });
  return (period) => {
    const read = createFingerprint("");
    const inputRanges = resolvedInputs.map(({ edge, fingerprintRange, grainBlocker, removedInput }) => {
      const range = getInputRange(edge, period);
      const blocker = grainBlocker ?? findBlocker(edge, period, range);
      if (blocker || removedInput) mergeFingerprint(read, createFingerprint("", blocker, removedInput));
      read.fingerprint += `|${range.natural.from - range.from} ${range.natural.to - range.from}|`;
      mergeFingerprint(read, fingerprintRange(range));
      return range;
    });
    return { read, inputRanges };
  };
}
