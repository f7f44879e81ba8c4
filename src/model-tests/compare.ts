// Compares the expected rows of a test with the actual rows.

import type { Value } from "../engine/results.ts";
import type { Column } from "../engine/types.ts";
import { formatValue } from "../executor/udf/values.ts";
import { groupBy } from "../util/collections.ts";
import { formatCount } from "../util/format.ts";

type Row = readonly Value[];

const MAX_REPORTED_ROWS = 20;

/** Returns the relative tolerance for a column's floats. Near zero, `isEqual` applies a much smaller absolute one. */
const getTolerance = ({ type }: Column): number => (/\bFLOAT\b/.test(type) ? 1e-6 : /\bDOUBLE\b/.test(type) ? 1e-9 : 0);

function isEqual(a: Value | undefined, b: Value | undefined, tolerance: number): boolean {
  if (typeof a === "number" && typeof b === "number" && Number.isFinite(a - b)) {
    // A struct may contain an integer count as well as floats.
    const isCount = Number.isSafeInteger(a) && Number.isSafeInteger(b) && Math.abs(a - b) === 1;
    return !isCount && Math.abs(a - b) <= tolerance * Math.max(Math.abs(a), Math.abs(b), 1e-3);
  }
  if (typeof a !== "object" || typeof b !== "object" || !a || !b) return Object.is(a, b);
  const [entriesA, entriesB] = [Object.entries(a), new Map(Object.entries(b))];
  return (
    entriesA.length === entriesB.size && entriesA.every(([key, item]) => isEqual(item, entriesB.get(key), tolerance))
  );
}

const getRowKey = (row: Row): string =>
  JSON.stringify(row, (_, value) => (/^(bigint|number)$/.test(typeof value) ? [`${value}`] : value));

/** Describes the difference, or returns undefined if there is none. Row order is ignored, but duplicates count. */
export function describeDifference(columns: readonly Column[], expected: readonly Row[], actual: readonly Row[]) {
  const tolerances = columns.map(getTolerance);
  const listDifferingColumns = (a: Row, b: Row): Column[] =>
    columns.filter((_, index) => !isEqual(a[index], b[index], tolerances[index] ?? 0));
  // Identical rows are paired first, so that an approximate match cannot consume one of them.
  const actualByKey = groupBy(actual, getRowKey);
  const unmatchedRows = expected.filter((row) => !actualByKey.get(getRowKey(row))?.pop());
  const unexpectedRows = [...actualByKey.values()].flat();
  /** Removes and returns the first unexpected row that differs from `row` in at most `maxDifferences` columns. */
  const takeSimilarRow = (row: Row, maxDifferences: number): Row | undefined => {
    const index = unexpectedRows.findIndex((other) => listDifferingColumns(row, other).length <= maxDifferences);
    return index < 0 ? undefined : unexpectedRows.splice(index, 1)[0];
  };
  const missingRows = unmatchedRows.filter((row) => !takeSimilarRow(row, 0));
  if (missingRows.length + unexpectedRows.length === 0) return undefined;

  const summary = `${formatCount(missingRows.length, "expected row")} missing (-), ${formatCount(unexpectedRows.length, "unexpected row")} (+)`;
  const formatRow = (row: Row): string =>
    formatValue(Object.fromEntries(columns.map(({ name }, index) => [name, row[index]])));
  const nearestRows = new Map<Row, Row | undefined>();
  for (let maxDifferences = 1; maxDifferences <= columns.length / 2; maxDifferences++)
    for (const row of missingRows.slice(0, MAX_REPORTED_ROWS))
      nearestRows.set(row, nearestRows.get(row) ?? takeSimilarRow(row, maxDifferences));
  const entries = missingRows.map((row) => {
    const nearestRow = nearestRows.get(row);
    const names = nearestRow && listDifferingColumns(row, nearestRow).map(({ name }) => name);
    return `- ${formatRow(row)}${nearestRow ? `\n+ ${formatRow(nearestRow)}  differs in ${names?.join(", ")}` : ""}`;
  });
  entries.push(...unexpectedRows.map((row) => `+ ${formatRow(row)}`));
  const overflowLines = entries.length > MAX_REPORTED_ROWS ? [`and ${entries.length - MAX_REPORTED_ROWS} more`] : [];
  return [`${summary}:`, ...entries.slice(0, MAX_REPORTED_ROWS), ...overflowLines].join("\n");
}
