// Computes the geometry of a chart of metrics over time.

import type { Period } from "../../../time/period.ts";
import { compareAscending, deduplicate } from "../../../util/collections.ts";
import { assertDefined } from "../../../util/errors.ts";
import type { ApiResponse } from "../../api.ts";

export const PLOT_BOX = { height: 220, left: 56, right: 20, top: 12, bottom: 26 };

/** Returns round axis ticks that span `values` and zero. */
function computeTicks(values: readonly number[]): number[] {
  const [low, high] = [values.reduce((a, b) => Math.min(a, b), 0), values.reduce((a, b) => Math.max(a, b), 0)];
  const approximateStep = (high - low || 1) / 5;
  const unit = 10 ** Math.floor(Math.log10(approximateStep));
  const step = unit * ([1, 2, 5].find((factor) => factor * unit >= approximateStep) ?? 10);
  const first = Math.floor(low / step);
  return Array.from({ length: Math.max(1, Math.ceil(high / step) - first) + 1 }, (_, index) => (first + index) * step);
}

export function buildPlot(metrics: readonly (ApiResponse<"metric"> | undefined)[], width: number) {
  const series = metrics.map((metric) => new Map(metric?.points));
  const periods = deduplicate(series.flatMap((points) => [...points.keys()])).sort(compareAscending);
  const parseAmount = (text: string | null | undefined): number => Number(text ?? Number.NaN);
  const ticks = computeTicks(series.flatMap((points) => [...points.values()].map(parseAmount)).filter(Number.isFinite));
  const normalizeValue = (value: number, domain: readonly number[]): number =>
    domain.length > 1 ? (value - (domain[0] ?? 0)) / ((domain.at(-1) ?? 0) - (domain[0] ?? 0)) : 0.5;
  const x = (period: Period): number =>
    PLOT_BOX.left + normalizeValue(period, periods) * (width - PLOT_BOX.left - PLOT_BOX.right);
  const y = (amount: number): number =>
    PLOT_BOX.top + (1 - normalizeValue(amount, ticks)) * (PLOT_BOX.height - PLOT_BOX.top - PLOT_BOX.bottom);
  const gaps = periods.map((period, index) => period - (periods[index - 1] ?? -Infinity));
  const maxJoinedGap = 1.5 * gaps.reduce((a, b) => Math.min(a, b), Infinity);
  // A line breaks where its series has no value, or where neither has. A zero-length stroke draws an isolated point.
  const paths = series.map((points) => {
    const amounts = periods.map((period) => parseAmount(points.get(period)));
    const segments = periods.map((period, index) => {
      const amount = amounts[index] ?? Number.NaN;
      const isJoined =
        Number.isFinite(amounts[index - 1]) && assertDefined(gaps[index], "gap before a period") < maxJoinedGap;
      const point = `${x(period).toFixed(1)} ${y(amount).toFixed(1)}`;
      return Number.isFinite(amount) ? (isJoined ? `L${point}` : `M${point}h0`) : "";
    });
    return segments.join("");
  });
  return { series, periods, ticks, x, y, paths };
}
