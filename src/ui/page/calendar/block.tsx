import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import type { Period } from "../../../time/period.ts";
import { getBlockDimensions, getCellPosition, listBlockPeriods } from "./grid.ts";
import { type PaintOptions, paintBlock } from "./paint.ts";

interface Props extends PaintOptions {
  /** Whether to scroll the block into view. */
  readonly shouldScrollIntoView: boolean;
  readonly onPoint: (period: Period | undefined, event: PointerEvent) => void;
}

export function BlockCanvas({ onPoint, shouldScrollIntoView, ...props }: Props) {
  const { grid, block, pitch } = props;
  const canvas = useRef<HTMLCanvasElement>(null);
  useLayoutEffect(() => {
    if (canvas.current) paintBlock(canvas.current, props);
  }, Object.values(props));
  useEffect(() => {
    if (shouldScrollIntoView) canvas.current?.scrollIntoView({ block: "nearest" });
  }, [shouldScrollIntoView, pitch]);
  const handlePointer = (event: PointerEvent): void => {
    const { left, top } = getBlockDimensions(grid.grain);
    const pointerPosition = String(
      [event.offsetX - left, event.offsetY - top].map((pixels) => Math.floor(pixels / pitch)),
    );
    const pointedPeriod = listBlockPeriods(grid.grain, block).find(
      (period) => String(getCellPosition(grid.grain, block, period)) === pointerPosition,
    );
    onPoint(pointedPeriod !== undefined && grid.cells.has(pointedPeriod) ? pointedPeriod : undefined, event);
  };
  return (
    <figure>
      <figcaption>{block.title}</figcaption>
      <canvas ref={canvas} onPointerDown={handlePointer} onPointerMove={handlePointer} />
    </figure>
  );
}
