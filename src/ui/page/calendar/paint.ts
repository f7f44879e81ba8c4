// Paints each block on one canvas, because three years of hourly cells are too many for one DOM element each.

import { formatDs, type Period } from "../../../time/period.ts";
import { assertDefined } from "../../../util/errors.ts";
import type { Scheme } from "../theme.ts";
import { getCellStyle } from "./cell-style.ts";
import { type Block, type CalendarGrid, getBlockDimensions, getCellPosition, listBlockPeriods } from "./grid.ts";
import { getTile, getTileSize, resolveCssColor } from "./tiles.ts";

export interface PaintOptions {
  readonly grid: CalendarGrid;
  readonly block: Block;
  readonly pitch: number;
  readonly scheme: Scheme;
  /** Set to shade by row count. */
  readonly median: number | undefined;
  /** The inclusive selection within this block, and the keyboard cursor. */
  readonly from: Period | undefined;
  readonly to: Period | undefined;
  readonly cursor: Period | undefined;
}

const NEIGHBOR_OFFSETS = [
  [-1, 0],
  [1, 0],
  [0, -1],
  [0, 1],
] as const;

function listColumnLabels({ grid: { grain }, block, pitch }: PaintOptions): string[] {
  if (grain === "day") return [..."MTWTFSS"];
  if (grain === "month") return "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");
  return listBlockPeriods("day", block).map((_, index) => (pitch > 16 || index % 7 === 0 ? String(index + 1) : ""));
}

/** Builds the path around a group of cells: every edge that is not shared by two of the cells at `corners`. */
function traceOutline(
  context: CanvasPath & CanvasDrawPath,
  corners: readonly [number, number][],
  pitch: number,
  gap: number,
): void {
  const cornerKeys = new Set(corners.map(String));
  context.beginPath();
  for (const [x, y] of corners) {
    for (const [dx, dy] of NEIGHBOR_OFFSETS) {
      if (cornerKeys.has(String([x + dx * pitch, y + dy * pitch]))) continue;
      context.moveTo(x - gap + (dx > 0 ? pitch : 0), y - gap + (dy > 0 ? pitch : 0));
      context.lineTo(x - gap + (dx < 0 ? 0 : pitch), y - gap + (dy < 0 ? 0 : pitch));
    }
  }
}

export function paintBlock(canvas: HTMLCanvasElement, options: PaintOptions): void {
  const { grid, block, pitch, scheme, median, from, to, cursor } = options;
  const { grain, cells } = grid;
  const { columns, left, top } = getBlockDimensions(grain);
  const periods = listBlockPeriods(grain, block);
  const rowCount = 1 + getCellPosition(grain, block, assertDefined(periods.at(-1), "last period of a block"))[1];
  const [width, height] = [left + columns * pitch + 2, top + rowCount * pitch + 2];
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  const context = assertDefined(canvas.getContext("2d"), "canvas context");
  const resolveColor = (css: string): string => resolveCssColor(scheme, css);
  const tileSize = getTileSize(pitch);
  const getCellCorner = (period: Period): [number, number] => {
    const [column, row] = getCellPosition(grain, block, period);
    return [left + column * pitch, top + row * pitch];
  };
  context.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(context, { font: "10px Inter, system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
  Object.assign(context, { lineCap: "round", lineJoin: "round", fillStyle: resolveColor("var(--muted)") });
  for (const [index, label] of listColumnLabels(options).entries())
    context.fillText(label, left + index * pitch + tileSize / 2, 7);
  for (let hour = 0; grain === "hour" && hour < 24; hour += pitch > 16 ? 3 : 6)
    context.fillText(String(hour).padStart(2, "0"), 8, top + hour * pitch + tileSize / 2 + 1);

  const showsDayNumbers = grain === "day" && pitch > 30;
  for (const period of periods) {
    const style = getCellStyle(cells.get(period), median);
    const [x, y] = getCellCorner(period);
    context.drawImage(getTile(style, scheme, pitch, showsDayNumbers), x, y, tileSize, tileSize);
    if (showsDayNumbers)
      Object.assign(context, { fillStyle: resolveColor(style.ink) }).fillText(
        String(Number(formatDs(period).slice(8))),
        x + 10,
        y + 10,
      );
  }

  const selectedPeriods = periods.filter((period) => period >= (from ?? Infinity) && period <= (to ?? -Infinity));
  traceOutline(context, selectedPeriods.map(getCellCorner), pitch, (pitch - tileSize) / 2);
  Object.assign(context, { lineWidth: 2, strokeStyle: resolveColor("var(--ink)") }).stroke();
  if (cursor === undefined) return;
  traceOutline(context, [getCellCorner(cursor)], pitch, (pitch - tileSize) / 2);
  Object.assign(context, { lineWidth: 3, strokeStyle: resolveColor("var(--accent)") }).stroke();
}
