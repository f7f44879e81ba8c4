// Propagates changed partitions from a table to the periods of its readers. Pure.

import type { Input, Table } from "../../graph/types.ts";
import { getPeriodEnd, type Period } from "../../time/period.ts";
import { countBelow } from "../../util/collections.ts";
import { assertDefined } from "../../util/errors.ts";
import type { PlanLookup } from "../partition-plan.ts";
import { createInputEdge, getInputRange, type InputEdge } from "../windows.ts";

/** The changed and the removed partitions of one table. */
export class ChangeIndex {
  /** `#prefixCounts[i]` is the number of changed partitions before calendar index `i`. */
  readonly #prefixCounts = [0];
  readonly #removedPeriods: Period[] = [];

  get isEmpty(): boolean {
    return this.#prefixCounts.at(-1) === 0 && this.#removedPeriods.length === 0;
  }

  /** Records the next period of the table's calendar. */
  append(isChanged: boolean): void {
    this.#prefixCounts.push(assertDefined(this.#prefixCounts.at(-1), "change count") + Number(isChanged));
  }

  /** Records a partition that the calendar no longer has. */
  addRemoval(period: Period): void {
    this.#removedPeriods.push(period);
  }

  /** Tests whether the reader's `period` reads a changed partition, or would have read a removed one. */
  affects(edge: InputEdge, period: Period): boolean {
    const { from, to } = getInputRange(edge, period);
    if (assertDefined(this.#prefixCounts[to], "change count") > assertDefined(this.#prefixCounts[from], "change count"))
      return true;
    const { window, reader, calendar } = edge;
    const readsAhead = window.kind === "range" && window.after !== 0;
    return this.#removedPeriods.some((removed) => {
      const gapIndex = countBelow(calendar.periods, removed);
      if (removed >= getPeriodEnd(reader.grain, period) && !(readsAhead && gapIndex <= to)) return false;
      return from < gapIndex || to <= gapIndex || (window.kind !== "natural" && from === gapIndex);
    });
  }
}

export interface ColumnInputEdge extends InputEdge {
  readonly columns: Input["columns"];
  readonly key: Input["key"];
}

/** Returns an edge for each table that the query of `reader` reads. */
export function listInputEdges(timezone: string, reader: Table, plans: PlanLookup): ColumnInputEdge[] {
  const inputs = reader.kind === "model" ? reader.inputs : [];
  return inputs.map(({ table, window, columns, key }) => ({
    ...createInputEdge(timezone, reader, window, plans(table)),
    columns,
    key,
  }));
}

/** Returns a test of whether a period reads a change in `indexes`. The reader's own index may still be growing. */
export function createChangeTest(edges: readonly InputEdge[], indexes: ReadonlyMap<string, ChangeIndex>) {
  const getIndex = ({ input }: InputEdge): ChangeIndex => assertDefined(indexes.get(input.name), "change index");
  return (period: Period): boolean =>
    edges.some((edge) => !getIndex(edge).isEmpty && getIndex(edge).affects(edge, period));
}
