import { useMemo, useRef, useState } from "preact/hooks";
import { formatPeriod, type Period } from "../../../time/period.ts";
import type { ApiResponse } from "../../api.ts";
import { ErrorMessage } from "../components/common.tsx";
import { useSize } from "../components/size.ts";
import { formatCompactNumber, formatExactNumber } from "../format.ts";
import type { RequestState } from "../live.ts";
import { buildPlot, PLOT_BOX } from "./plot.ts";

type Side = RequestState<ApiResponse<"metric">> & { readonly name: string };

export function Chart({ sides }: { sides: readonly Side[] }) {
  const container = useRef<HTMLDivElement>(null);
  const { width } = useSize(container);
  const metrics = sides.map(({ value }) => value);
  const { series, periods, ticks, x, y, paths } = useMemo(() => buildPlot(metrics, width), [width, ...metrics]);
  const [requestedIndex, setRequestedIndex] = useState(Infinity);
  const selectedIndex = Math.max(0, Math.min(requestedIndex, periods.length - 1));
  const selectedPeriod = periods[selectedIndex];
  const formatLabel = (period: Period): string => formatPeriod(metrics.find(Boolean)?.grain ?? "day", period);
  const labelInterval = Math.ceil(periods.length / Math.max(1, width / 150));
  const handlePointerMove = ({ offsetX }: PointerEvent): void => {
    const nearestIndex = periods.findIndex(
      (period, index) => x(period) + x(periods[index + 1] ?? Infinity) > 2 * offsetX,
    );
    setRequestedIndex(nearestIndex < 0 ? Infinity : nearestIndex);
  };
  return (
    <div class="frame chart" ref={container}>
      <output class="row">
        {sides.map(({ name }, side) => (
          <span key={side} class={`legend side${side}`}>
            {name} <b>{formatExactNumber(series[side]?.get(selectedPeriod ?? Number.NaN) ?? "none")}</b>
          </span>
        ))}
        <span class="muted end">{selectedPeriod !== undefined && formatLabel(selectedPeriod)}</span>
      </output>
      {sides.map(({ error }) => error && <ErrorMessage key={error}>{error}</ErrorMessage>)}
      <input
        type="range"
        aria-label="Period"
        max={periods.length - 1}
        value={selectedIndex}
        onInput={(event) => setRequestedIndex(event.currentTarget.valueAsNumber)}
      />
      <svg
        width={width}
        height={PLOT_BOX.height}
        role="img"
        aria-label="The metric of both sides over time"
        onPointerMove={handlePointerMove}
      >
        {ticks.map((tick) => (
          <g key={tick}>
            <line x1={PLOT_BOX.left} x2={width - PLOT_BOX.right} y1={y(tick)} y2={y(tick)} />
            <text x={PLOT_BOX.left - 8} y={y(tick) + 4} text-anchor="end">
              {formatCompactNumber(tick)}
            </text>
          </g>
        ))}
        {periods
          .filter((period, index) => index % labelInterval === 0 && x(period) < width - 45)
          .map((period) => (
            <text key={period} x={x(period)} y={PLOT_BOX.height - 8} text-anchor="middle">
              {formatLabel(period)}
            </text>
          ))}
        {selectedPeriod !== undefined && (
          <line
            class="rule"
            x1={x(selectedPeriod)}
            x2={x(selectedPeriod)}
            y1={PLOT_BOX.top}
            y2={PLOT_BOX.height - PLOT_BOX.bottom}
          />
        )}
        {paths.map((path, side) => <path key={side} class={`side${side}`} d={path} />).reverse()}
      </svg>
    </div>
  );
}
