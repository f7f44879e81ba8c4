// Encodes a set of partition labels as ranges, such as `2024-01-01_2024-03-31`, so that its size follows its gaps.

import { formatPeriod, getPeriodEnd, parsePeriod } from "../time/period.ts";
import { inferGrain } from "./files/file-layout.ts";

function getNextLabel(label: string): string | undefined {
  const grain = inferGrain(label);
  return grain === "all" ? undefined : formatPeriod(grain, getPeriodEnd(grain, parsePeriod(label)));
}

export function encodeLabelRanges(labels: Iterable<string>): string[] {
  const ranges: { first: string; last: string }[] = [];
  for (const label of [...new Set(labels)].sort()) {
    const range = ranges.at(-1);
    if (range && getNextLabel(range.last) === label) range.last = label;
    else ranges.push({ first: label, last: label });
  }
  return ranges.map(({ first, last }) => `${first}_${last}`);
}

const LABEL = String.raw`(all|\d{4}-\d\d-\d\d(?:T\d\d)?)`;
const RANGE = new RegExp(`^${LABEL}_${LABEL}$`);

/** Returns the labels in `ranges`. A string that is not a range has none. */
export function decodeLabelRanges(ranges: readonly string[]): Set<string> {
  const labels = new Set<string>();
  for (const range of ranges) {
    const [, first, last = ""] = RANGE.exec(range) ?? [];
    if (!first || first.length !== last.length) continue;
    for (let label: string | undefined = first; label && label <= last; label = getNextLabel(label)) labels.add(label);
  }
  return labels;
}
