import { addMonths, type Period } from "../../../time/period.ts";
import { countBelow } from "../../../util/collections.ts";
import type { CalendarGrid } from "./grid.ts";

/** The step sizes for right, down and page, by grain. They are in hours, or in months for pages and monthly tables. */
const STEPS = { hour: [24, 1, 1], day: [24, 168, 1], month: [1, 12, 12], all: [0, 0, 0] } as const;

/** Returns the cursor's period after `key`, or undefined if `key` does not move it. Skips periods that the table lacks. */
export function moveCursor({ grain, periods }: CalendarGrid, from: Period, key: string): Period | undefined {
  if (key === "Home" || key === "End") return periods.at(key === "Home" ? 0 : -1);
  const [, kind, direction = ""] = /^(Arrow|Page)(Left|Right|Up|Down)$/.exec(key) ?? [];
  if (!kind) return undefined;
  const [right, down, page] = STEPS[grain];
  const step =
    (kind === "Page" ? page : /Left|Right/.test(direction) ? right : down) * (/Left|Up/.test(direction) ? -1 : 1);
  const target = kind === "Page" || grain === "month" ? addMonths(from, step) : from + step;
  return periods[step > 0 ? countBelow(periods, target) : countBelow(periods, target + 1) - 1] ?? from;
}
