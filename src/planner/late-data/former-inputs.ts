// An outdated partition depends on what its own definition read, which the current definition may no longer read. So a
// manifest records the inputs of each definition that has partitions. Pure.

import { isView, type Table, type Window } from "../../graph/types.ts";
import type { Partition, RecordedInput, RecordedInputs } from "../../lake/manifest.ts";
import { deduplicateBy } from "../../util/collections.ts";
import type { PlanLookup, TablePlan } from "../partition-plan.ts";

/** Returns the window in which a reader sees a table, given its window on a view and the view's window on the table. */
function composeWindows(outer: Window, inner: Window): Window {
  if (inner.kind === "natural") return outer;
  if (outer.kind === "natural") return inner;
  const after = [outer, inner].flatMap((window) => (window.kind === "range" && window.after) || []);
  return { kind: "range", before: "all", after: after.length > 1 ? Number.MAX_SAFE_INTEGER : (after[0] ?? 0) };
}

/** Lists the stored tables that `table` reads. A view is replaced by its inputs, because it can be edited separately. */
function listStoredInputs(table: Table, plans: PlanLookup): RecordedInput[] {
  const inputs = (table.kind === "model" ? table.inputs : []).flatMap(({ table: name, window }) => {
    const inputTable = plans(name).table;
    if (!isView(inputTable)) return [{ table: name, window }];
    return listStoredInputs(inputTable, plans).map((input) => ({
      table: input.table,
      window: composeWindows(window, input.window),
    }));
  });
  return deduplicateBy(inputs, serializeInput);
}

const serializeInput = ({ table, window }: RecordedInput): string =>
  JSON.stringify([table, window], ["kind", "before", "after", "count", "unit"]);

/** Returns the inputs to record for the current definition of `plan`, and for the others that built `partitions`. */
export function recordInputs(
  { table, recordedInputs = {} }: TablePlan,
  plans: PlanLookup,
  partitions: Iterable<Partition>,
): RecordedInputs | undefined {
  if (table.kind !== "model" || !table.materialize) return undefined;
  const usedHashes = new Set(Array.from(partitions, ({ version }) => version.definitionHash));
  return {
    ...Object.fromEntries(Object.entries(recordedInputs).filter(([hash]) => usedHashes.has(hash))),
    [table.definitionHash]: listStoredInputs(table, plans),
  };
}

/** Returns, by definition hash, the inputs of earlier definitions that the current one lacks or reads in another window. */
export function findFormerInputs(
  { table, recordedInputs = {} }: TablePlan,
  plans: PlanLookup,
): Map<string, RecordedInput[]> {
  const earlierEntries = Object.entries(recordedInputs).filter(([hash]) => hash !== table.definitionHash);
  const currentInputs = new Set(earlierEntries.length > 0 ? listStoredInputs(table, plans).map(serializeInput) : []);
  return new Map(
    earlierEntries.map(([hash, inputs]) => [hash, inputs.filter((input) => !currentInputs.has(serializeInput(input)))]),
  );
}
