// Cell styles. Row counts are shaded relative to their median, so that one outlier does not compress the scale.
import { GLYPHS } from "../components/states.tsx";
import type { CalendarGrid, Cell } from "./grid.ts";

export const SHADE_COUNT = 9;

/** The lightest shade is the median row count divided by this factor, and the darkest is the median multiplied by it. */
export const SHADE_RANGE = 4;

export function getMedianRowCount({ cells }: CalendarGrid): number {
  const counts = Float64Array.from(cells.values(), ({ rows }) => rows).filter((rows) => rows > 0);
  return counts.sort()[counts.length >> 1] ?? 1;
}

function computeShade(rows: number, median: number): number {
  const offset = Math.log(rows / median) / Math.log(SHADE_RANGE);
  return Math.round(((Math.max(-1, Math.min(1, offset)) + 1) / 2) * (SHADE_COUNT - 1));
}

export const getShadeColor = (shade: number): string =>
  `color-mix(in oklab, var(--shade-max) ${(100 * shade) / (SHADE_COUNT - 1)}%, var(--shade-min))`;

export interface CellStyle {
  readonly fill: string;
  readonly ink: string;
  readonly glyph: string;
  readonly isHollow?: boolean;
}

const EMPTY_GLYPH = "M7.2 5a2.2 2.2 0 1 0-4.4 0 2.2 2.2 0 1 0 4.4 0";

export function getCellStyle(cell: Cell | undefined, median: number | undefined): CellStyle {
  if (!cell) return { fill: "var(--absent)", ink: "var(--muted)", glyph: "" };
  const { state, rows } = cell;
  if (median === undefined || rows < 0)
    return {
      fill: `var(--${state}-cell)`,
      ink: `var(--${state}-ink)`,
      glyph: GLYPHS[state],
      isHollow: state === "missing",
    };
  if (rows === 0) return { fill: "var(--stale-cell)", ink: "var(--stale-ink)", glyph: EMPTY_GLYPH };
  const shade = computeShade(rows, median);
  return {
    fill: getShadeColor(shade),
    ink: shade > SHADE_COUNT / 2 ? "var(--paper)" : "var(--ink)",
    glyph: state === "failed" ? GLYPHS.failed : "",
  };
}
