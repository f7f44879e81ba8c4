// Positions periods in the calendar: one block per month, or per year for a monthly table.
import {
  addMonths,
  floorToPeriod,
  formatDs,
  type Grain,
  getHourOfDay,
  getPeriodEnd,
  type Period,
} from "../../../time/period.ts";
import type { ApiResponse } from "../../api.ts";
import type { DisplayState } from "../components/states.tsx";

export interface Cell {
  readonly state: DisplayState;
  /** -1 if no partition is stored. */
  readonly rows: number;
}

/** Covers the periods from `from`, inclusive, to `to`, exclusive. */
export interface Block {
  readonly title: string;
  readonly from: Period;
  readonly to: Period;
}

export interface CalendarGrid {
  readonly grain: Grain;
  readonly cells: ReadonlyMap<Period, Cell>;
  readonly periods: readonly Period[];
  readonly blocks: readonly Block[];
}

/** Returns a block's column count, and the left and top margins for its labels in pixels. */
export const getBlockDimensions = (grain: Grain) =>
  grain === "hour" ? { columns: 31, left: 20, top: 16 } : { columns: grain === "day" ? 7 : 12, left: 2, top: 16 };

/** Returns the cell of `period`. An hourly table has one column per day, and a daily one has one row per week from Monday. */
export function getCellPosition(grain: Grain, { from }: Block, period: Period): [column: number, row: number] {
  const day = Math.floor((period - from) / 24);
  if (grain === "hour") return [day, getHourOfDay(period)];
  if (grain === "month") return [Number(formatDs(period).slice(5, 7)) - 1, 0];
  const cellIndex = day + ((((from / 24 + 3) % 7) + 7) % 7);
  return [cellIndex % 7, Math.floor(cellIndex / 7)];
}

export function listBlockPeriods(grain: Grain, { from, to }: Block): Period[] {
  const periods: Period[] = [];
  for (let period = from; period < to; period = getPeriodEnd(grain, period)) periods.push(period);
  return periods;
}

const BLOCK_GAP = 20;

/** Returns the distance between cells in pixels. The minimum shrinks with the block count, and blocks then fill `width`. */
export function getCellPitch({ grain, blocks: { length } }: CalendarGrid, width: number): number {
  const { columns, left } = getBlockDimensions(grain);
  const minPitch = grain === "hour" ? (length <= 2 ? 13 : 8) : length <= 12 ? 32 : length <= 24 ? 22 : 16;
  const blockMargin = left + 2 + BLOCK_GAP;
  const blocksPerRow = Math.max(
    1,
    Math.min(length, Math.floor((width + BLOCK_GAP) / (columns * minPitch + blockMargin))),
  );
  const fillingPitch = Math.floor(((width + BLOCK_GAP) / blocksPerRow - blockMargin) / columns);
  return Math.max(5, Math.min(fillingPitch, grain === "hour" ? 20 : 38));
}

const monthFormat = new Intl.DateTimeFormat("en-US", { month: "long", year: "numeric", timeZone: "UTC" });

function buildBlocks(grain: Grain, first: Period, last: Period): Block[] {
  const isYearly = grain === "month";
  const blocks: Block[] = [];
  let from = addMonths(floorToPeriod("month", first), isYearly ? 1 - Number(formatDs(first).slice(5, 7)) : 0);
  while (from <= last) {
    const to = addMonths(from, isYearly ? 12 : 1);
    blocks.push({
      title: isYearly ? formatDs(from).slice(0, 4) : monthFormat.format(new Date(formatDs(from))),
      from,
      to,
    });
    from = to;
  }
  return blocks;
}

export function buildCalendarGrid(
  { grain, ranges }: ApiResponse<"calendar">,
  built: ApiResponse<"built">,
): CalendarGrid {
  const cells = new Map<Period, Cell>();
  for (const { state, from, rows: rowCounts } of ranges) {
    let period = from;
    for (const rows of rowCounts) {
      cells.set(period, { state, rows });
      period = getPeriodEnd(grain, period);
    }
  }
  for (const [period, rows] of built) if (cells.has(period)) cells.set(period, { state: "built", rows });
  const periods = [...cells.keys()];
  const blocks = buildBlocks(grain, periods[0] ?? 0, periods.at(-1) ?? -Infinity);
  return { grain, cells, periods, blocks };
}
