import { useMemo } from "preact/hooks";
import { floorToPeriod, formatPeriod, parseSpan } from "../../../time/period.ts";
import { formatCount } from "../../../util/format.ts";
import type { TableSummary } from "../../backend/overview.ts";
import { Calendar, type PeriodRange } from "../calendar/calendar.tsx";
import { getMedianRowCount, getShadeColor, SHADE_COUNT, SHADE_RANGE } from "../calendar/cell-style.ts";
import { buildCalendarGrid, type CalendarGrid } from "../calendar/grid.ts";
import { Await, LinkTabs, MutedText } from "../components/common.tsx";
import { Badge, type DisplayState, StateCounts } from "../components/states.tsx";
import { formatCompactNumber } from "../format.ts";
import { useApiResponse, useStatus } from "../live.ts";
import { buildHref, navigateTo, type Options } from "../route.ts";
import { buildPreviewHref } from "./preview.tsx";

interface Props {
  readonly table: TableSummary;
  readonly options: Options;
}

const ShadeLegend = ({ median }: { median: number }) => (
  <span class="state-counts">
    <span class="badge">
      <i class="empty" /> no rows
    </span>
    <span class="badge">
      ≤ {formatCompactNumber(Math.ceil(median / SHADE_RANGE))}
      <span class="scale">
        {Array.from({ length: SHADE_COUNT }, (_, shade) => (
          <i key={shade} style={{ background: getShadeColor(shade) }} />
        ))}
      </span>
      ≥ {formatCompactNumber(median * SHADE_RANGE)}
    </span>
    <span class="muted">median {formatCompactNumber(median)}</span>
  </span>
);

function parseSelectedRange({ grain }: CalendarGrid, { at, from = at, to = at }: Options): PeriodRange | undefined {
  const [first, last] = [parseSpan(from ?? ""), parseSpan(to ?? "")];
  return first || last
    ? [floorToPeriod(grain, first?.from ?? -Infinity), floorToPeriod(grain, (last?.to ?? Infinity) - 1)]
    : undefined;
}

function PartitionCalendar({
  table,
  options,
  grid,
  laterWaiting,
}: Props & { grid: CalendarGrid; laterWaiting: number }) {
  const { name } = table;
  const { shade } = options;
  const median = useMemo(() => (shade ? getMedianRowCount(grid) : undefined), [grid, shade]);
  const counts = useMemo(() => {
    const stateCounts: Partial<Record<DisplayState, number>> = { waiting: laterWaiting };
    for (const { state } of grid.cells.values()) stateCounts[state] = (stateCounts[state] ?? 0) + 1;
    return stateCounts;
  }, [grid, laterWaiting]);
  const onSelect = (range: PeriodRange): void => {
    const labels = range.map((period) => formatPeriod(grid.grain, period));
    navigateTo(
      range[0] === range[1]
        ? buildHref("tables", name, { shade, at: labels[0] })
        : buildPreviewHref(table, shade, ...labels),
    );
  };
  const shadingHrefs = {
    State: buildHref("tables", name, { ...options, shade: undefined }),
    Rows: buildHref("tables", name, { ...options, shade: "rows" }),
  };
  if (grid.periods.length === 0)
    return <MutedText>It has no partitions yet: none of its periods has closed.</MutedText>;
  return (
    <>
      <div class="row">
        <LinkTabs kind="switch" selected={shade ? "Rows" : "State"} hrefs={shadingHrefs} />
        {median === undefined ? <StateCounts counts={counts} /> : <ShadeLegend median={median} />}
      </div>
      <Calendar grid={grid} median={median} selected={parseSelectedRange(grid, options)} onSelect={onSelect} />
      {laterWaiting > 0 && <MutedText>Not drawn: {formatCount(laterWaiting, "later period")}, all waiting.</MutedText>}
    </>
  );
}

export function Partitions({ table, options }: Props) {
  const { name, grain, state } = table;
  const tableActivity = useStatus().activity?.tables.find((entry) => entry.table === name);
  const calendar = useApiResponse("calendar", grain === "all" ? undefined : { table: name });
  const built = useApiResponse("built", tableActivity && { table: name }, tableActivity?.built).value;
  const grid = useMemo(() => calendar.value && buildCalendarGrid(calendar.value, built ?? []), [calendar.value, built]);
  if (grain === "all") {
    return (
      <p>
        <a class="button" href={buildHref("tables", name, { at: "all" })}>
          <Badge state={tableActivity ? "built" : state}>Its one partition, for all time</Badge>
        </a>
      </p>
    );
  }
  return (
    <Await request={calendar}>
      {({ laterWaiting }) =>
        grid && <PartitionCalendar table={table} options={options} grid={grid} laterWaiting={laterWaiting} />
      }
    </Await>
  );
}
