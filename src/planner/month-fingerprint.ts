// A month's fingerprint is a hash of everything that determines the state of its partitions. A month that was fresh
// with a fingerprint is fresh whenever it has that fingerprint again, so a run need not read or plan it. Pure.

import type { IndexRange } from "../graph/batch-sql.ts";
import { listAllInputs } from "../graph/types.ts";
import { floorToPeriod, formatMonth, getPeriodEnd } from "../time/period.ts";
import { countBelow } from "../util/collections.ts";
import { createLazy } from "../util/concurrency.ts";
import { assertDefined } from "../util/errors.ts";
import { computeHash, hashJson } from "../util/hash.ts";
import { createDeliveryFingerprinter } from "./deliveries.ts";
import type { TableScope } from "./table-scope.ts";
import { createInputEdge, findBlocker, getCombinedInputRange, getInputRange } from "./windows.ts";

/** One month's index range in a table's calendar. */
export interface Month extends IndexRange {
  readonly table: string;
  readonly name: string;
  /** The other months that it reads, of its inputs and of its own table. */
  readonly reads: readonly Month[];
  /** Returns a hash of its definition, periods and deliveries, or undefined if the month is blocked. */
  readonly getInputHash: () => string | undefined;
}

function listMonthRanges({ calendar: { periods } }: TableScope): IndexRange[] {
  const monthRanges: IndexRange[] = [];
  for (let from = 0; from < periods.length; from = assertDefined(monthRanges.at(-1), "month range").to) {
    const monthStart = floorToPeriod("month", assertDefined(periods[from], "period"));
    monthRanges.push({ from, to: countBelow(periods, getPeriodEnd("month", monthStart)) });
  }
  return monthRanges;
}

/** Returns the months of every table, in dependency order. */
export function listMonths(timezone: string, scopeByTable: ReadonlyMap<string, TableScope>): Month[] {
  const monthsByTable = new Map<string, { months: Month[]; starts: number[] }>();
  const findOverlappingMonths = (table: string, { from, to }: IndexRange): Month[] => {
    const { months, starts } = assertDefined(monthsByTable.get(table), "table months");
    return from < to ? months.slice(countBelow(starts, from + 1) - 1, countBelow(starts, to)) : [];
  };
  for (const [name, scope] of scopeByTable) {
    const { table, calendar, deliveryIndex, stored } = scope;
    const monthRanges = listMonthRanges(scope);
    const months: Month[] = [];
    monthsByTable.set(name, { months, starts: monthRanges.map(({ from }) => from) });
    const getDefinitionHash = createLazy(() => hashJson([timezone, table]));
    const getDeliveryFingerprinter =
      table.kind === "source" &&
      createLazy(() => createDeliveryFingerprinter(table, assertDefined(deliveryIndex, "delivery index"), stored));
    const edges = listAllInputs(table).map(({ table: inputName, window }) => {
      const input = assertDefined(scopeByTable.get(inputName), "table scope");
      return { ...createInputEdge(timezone, table, window, input), previousGrainTable: input.previousGrainTable };
    });
    for (const { from, to } of monthRanges) {
      const firstPeriod = assertDefined(calendar.periods[from], "first period");
      const lastPeriod = assertDefined(calendar.periods[to - 1], "last period");
      const reads = edges.flatMap((edge) => {
        // An entity's newest snapshot is read even if it precedes the range.
        const combinedRange = getCombinedInputRange(edge, firstPeriod, lastPeriod);
        const { natural: naturalRange } = getInputRange(edge, firstPeriod);
        return findOverlappingMonths(edge.input.name, {
          from: Math.min(combinedRange.from, naturalRange.from),
          to: combinedRange.to,
        });
      });
      const getInputHash = createLazy(() => {
        const periods = calendar.periods.slice(from, to);
        const deliveryFingerprints = getDeliveryFingerprinter
          ? periods.map((period) => getDeliveryFingerprinter()(period).read)
          : [];
        const isBlocked =
          scope.previousGrainTable ||
          deliveryFingerprints.some(({ blocker }) => blocker) ||
          edges.some(
            (edge) => edge.previousGrainTable || findBlocker(edge, lastPeriod, getInputRange(edge, lastPeriod)),
          );
        if (isBlocked) return undefined;
        const deliveriesText = deliveryFingerprints.map(({ fingerprint }) => fingerprint).join("\0");
        return computeHash(`${getDefinitionHash()} ${periods} ${deliveriesText}`);
      });
      months.push({ table: name, name: formatMonth(table.grain, firstPeriod), from, to, reads, getInputHash });
    }
  }
  return [...monthsByTable.values()].flatMap(({ months }) => months);
}

export interface MonthFingerprintOptions {
  /** Returns the reference to the chunk that stores the month's partitions. */
  readonly getChunkRef: (month: Month) => string | undefined;
  /** Tests whether `month` is fresh. Called only if every month that it reads is fresh. */
  readonly isFresh: (month: Month, getFingerprint: () => string | undefined) => boolean;
}

/** Returns the fingerprint of each fresh month. */
export function computeMonthFingerprints(
  months: readonly Month[],
  { getChunkRef, isFresh }: MonthFingerprintOptions,
): Map<Month, string> {
  const fingerprints = new Map<Month, string>();
  for (const month of months) {
    const inputFingerprints = month.reads.map((inputMonth) => fingerprints.get(inputMonth));
    const getFingerprint = createLazy(
      () => month.getInputHash() && hashJson([month.getInputHash(), getChunkRef(month), inputFingerprints]),
    );
    if (inputFingerprints.every(Boolean) && isFresh(month, getFingerprint) && getFingerprint())
      fingerprints.set(month, assertDefined(getFingerprint(), "month fingerprint"));
  }
  return fingerprints;
}
