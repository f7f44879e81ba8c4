import { useContext, useRef, useState } from "preact/hooks";
import { formatPeriod, type Period } from "../../../time/period.ts";
import { formatCount } from "../../../util/format.ts";
import { useSize } from "../components/size.ts";
import { Theme } from "../theme.ts";
import { BlockCanvas } from "./block.tsx";
import { type CalendarGrid, getCellPitch } from "./grid.ts";
import { moveCursor } from "./keys.ts";

/** An inclusive range of periods. */
export type PeriodRange = readonly [Period, Period];

const sortRange = ([a, b]: PeriodRange): PeriodRange => (a < b ? [a, b] : [b, a]);

interface Props {
  readonly grid: CalendarGrid;
  readonly median: number | undefined;
  readonly selected: PeriodRange | undefined;
  readonly onSelect: (range: PeriodRange) => void;
}

const SCROLL_BAR_WIDTH = 12;
const HINT = "Click a partition or drag over a range. Keys: arrows, Shift and Enter.";
const LABEL = "Calendar of partitions. Arrows move, Shift extends, Enter selects.";

export function Calendar({ grid, median, selected, onSelect }: Props) {
  const scheme = useContext(Theme);
  const container = useRef<HTMLDivElement>(null);
  const { width } = useSize(container);
  const pitch = getCellPitch(grid, width - SCROLL_BAR_WIDTH);
  const [cursor, setCursor] = useState<Period>();
  const [hovered, setHovered] = useState<Period>();
  // The range being selected. It is also kept in a ref, because the pointer may be released before its last move renders.
  const [pendingRange, setPendingRange] = useState<PeriodRange>();
  const pendingRangeRef = useRef(pendingRange);
  const updatePendingRange = (range: PeriodRange | undefined): void => {
    pendingRangeRef.current = range;
    setPendingRange(range);
  };
  const commitSelection = (range = pendingRangeRef.current): void => {
    if (range) onSelect(sortRange(range));
    updatePendingRange(undefined);
  };

  const onPoint = (period: Period | undefined, { type, buttons, shiftKey }: PointerEvent): void => {
    setHovered(period);
    if (period === undefined || buttons !== 1) return;
    if (type === "pointerdown") {
      setCursor(undefined);
      updatePendingRange([shiftKey && selected ? selected[0] : period, period]);
      addEventListener("pointerup", () => commitSelection(), { once: true });
    } else if (pendingRangeRef.current) updatePendingRange([pendingRangeRef.current[0], period]);
  };
  const start =
    cursor ?? grid.periods.findLast((period) => period <= (selected?.[1] ?? Infinity)) ?? grid.periods[0] ?? 0;
  const onKeyDown = (event: KeyboardEvent): void => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const next = moveCursor(grid, start, event.key);
    if (next !== undefined) {
      setCursor(next);
      setHovered(undefined);
      updatePendingRange(event.shiftKey ? [pendingRange?.[0] ?? start, next] : undefined);
    } else if (event.key === "Enter" || event.key === " ") commitSelection(pendingRange ?? [start, start]);
    else if (event.key === "Escape") updatePendingRange(undefined);
    else return;
    event.preventDefault();
  };

  const describePeriod = (period: Period): string => {
    const { state, rows = -1 } = grid.cells.get(period) ?? {};
    return `${formatPeriod(grid.grain, period)} is ${state}${rows < 0 ? "" : `, with ${formatCount(rows, "row")}`}`;
  };
  const describedPeriod = hovered ?? cursor;
  const [from = Infinity, to = -Infinity] = (pendingRange && sortRange(pendingRange)) ?? selected ?? [];
  return (
    <>
      <output class={describedPeriod === undefined ? "readout muted" : "readout"}>
        {describedPeriod === undefined ? HINT : describePeriod(describedPeriod)}
      </output>
      <div
        ref={container}
        class="calendar"
        role="application"
        aria-label={LABEL}
        // biome-ignore lint/a11y/noNoninteractiveTabindex: role="application" handles keyboard input
        tabIndex={0}
        onKeyDown={onKeyDown}
        onFocus={({ currentTarget }) => currentTarget.matches(":focus-visible") && setCursor(start)}
        onBlur={() => setCursor(undefined)}
        onPointerLeave={() => setHovered(undefined)}
      >
        {(width > 0 ? grid.blocks : []).map((block) => {
          // Pass each block only its own part of the selection, so that it repaints only when that part changes.
          const containsStart = start >= block.from && start < block.to;
          const overlapsSelection = from < block.to && to >= block.from;
          return (
            <BlockCanvas
              key={block.from}
              {...{ grid, block, pitch, scheme, median, onPoint }}
              shouldScrollIntoView={containsStart}
              from={overlapsSelection ? Math.max(from, block.from) : undefined}
              to={overlapsSelection ? Math.min(to, block.to) : undefined}
              cursor={containsStart ? cursor : undefined}
            />
          );
        })}
      </div>
    </>
  );
}
