// Draws each cell style once, and caches the tile for copying.
import { getOrCreate } from "../../../util/collections.ts";
import { assertDefined } from "../../../util/errors.ts";
import type { Scheme } from "../theme.ts";
import type { CellStyle } from "./cell-style.ts";

const tileCache = new Map<string, OffscreenCanvas>();
const colorCache = new Map<string, string>();

/** Resolves `css` to a computed color, because a canvas cannot read CSS variables. */
export const resolveCssColor = (scheme: Scheme, css: string): string =>
  getOrCreate(colorCache, scheme + css, () => {
    const probe = document.head.appendChild(document.createElement("meta"));
    probe.style.color = css;
    const { color } = getComputedStyle(probe);
    probe.remove();
    return color;
  });

export const getTileSize = (pitch: number): number => pitch - (pitch > 30 ? 3 : pitch > 12 ? 2 : 1);

/** Returns the cached tile for a style. With `isNumbered`, the glyph is drawn in the bottom right corner. */
export function getTile(
  { fill, ink, glyph, isHollow }: CellStyle,
  scheme: Scheme,
  pitch: number,
  isNumbered: boolean,
): OffscreenCanvas {
  return getOrCreate(tileCache, `${fill} ${glyph} ${scheme} ${pitch} ${isNumbered} ${devicePixelRatio}`, () => {
    const tileSize = getTileSize(pitch);
    const pixels = Math.round(tileSize * devicePixelRatio);
    const context = assertDefined(new OffscreenCanvas(pixels, pixels).getContext("2d"), "canvas context");
    Object.assign(context, {
      fillStyle: resolveCssColor(scheme, fill),
      strokeStyle: resolveCssColor(scheme, ink),
      lineCap: "round",
      lineJoin: "round",
    });
    context.scale(pixels / tileSize, pixels / tileSize);
    const inset = isHollow ? 0.5 : 0;
    context.roundRect(inset, inset, tileSize - 2 * inset, tileSize - 2 * inset, Math.min(4, Math.floor(pitch / 10)));
    context.fill();
    if (isHollow) context.stroke();
    const glyphSize = Math.min(tileSize, 20);
    const offset = isNumbered ? tileSize - glyphSize : (tileSize - glyphSize) / 2;
    context.transform(glyphSize / 10, 0, 0, glyphSize / 10, offset, offset);
    context.lineWidth = glyphSize > 12 ? 1 : 1.5;
    context.stroke(new Path2D(glyph));
    return context.canvas;
  });
}
