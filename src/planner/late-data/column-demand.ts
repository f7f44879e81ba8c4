import { isExactCast } from "../../engine/types.ts";
import { isView } from "../../graph/types.ts";
import type { Period } from "../../time/period.ts";
import { getOrCreate } from "../../util/collections.ts";
import { assertDefined } from "../../util/errors.ts";
import type { PlanLookup, TablePlan } from "../partition-plan.ts";
import { getInputRange } from "../windows.ts";
import { type ColumnInputEdge, listInputEdges } from "./change-index.ts";

interface Demand {
  readonly edge: ColumnInputEdge;
  /** 1 at each calendar index of the input that is read through `edge`. */
  readonly readMask: Uint8Array;
}

/** The columns that rebuilt partitions need from their inputs. Visit tables, and their periods, in reverse order. */
export class ColumnDemand {
  readonly #timezone: string;
  readonly #plans: PlanLookup;
  readonly #byReader = new Map<string, Demand[]>();
  readonly #byInput = new Map<string, Demand[]>();

  constructor(timezone: string, plans: PlanLookup) {
    this.#timezone = timezone;
    this.#plans = plans;
  }

  /** Records that `period` of a table is to be rebuilt. */
  addReader({ table }: TablePlan, period: Period): void {
    const demands = getOrCreate(this.#byReader, table.name, () =>
      listInputEdges(this.#timezone, table, this.#plans).map((edge) => {
        const demand = { edge, readMask: new Uint8Array(edge.calendar.periods.length) };
        getOrCreate(this.#byInput, edge.input.name, () => []).push(demand);
        return demand;
      }),
    );
    for (const { edge, readMask } of demands) {
      const { from, to } = getInputRange(edge, period);
      readMask.fill(1, from, to);
    }
  }

  /** Tests whether the partition at `index` would block a reader. A view forwards every demand to its inputs. */
  isUnmet({ table, partitionPlans }: TablePlan, index: number): boolean {
    const { state, partition } = assertDefined(partitionPlans[index], "partition plan");
    return (this.#byInput.get(table.name) ?? []).some(({ edge, readMask }) => {
      if (!readMask[index]) return false;
      if (isView(table) || state === "blocked") return true;
      if (state !== "outdated") return false;
      // An outdated plan has no partition while the lake stores its table at another grain.
      if (!partition) return true;
      const { columns, key } = partition.version;
      const hasColumns = edge.columns.every(({ name, type }) =>
        columns.some((stored) => stored.name === name && isExactCast(stored.type, type)),
      );
      return partition.rows > 0 && !(hasColumns && (!edge.key || edge.key.join() === key.join()));
    });
  }
}
