// A drawing that can be dragged, scrolled and zoomed.
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { useSize } from "../components/size.ts";

const ZOOM = { min: 0.1, legible: 0.45, max: 2, step: 1.3 };

export function Surface({ width, height, children }: { width: number; height: number; children: ComponentChildren }) {
  const container = useRef<HTMLDivElement>(null);
  const viewport = useSize(container);
  const [userZoom, setUserZoom] = useState<number>();
  const fitZoom = Math.min(1.2, viewport.width / width, viewport.height / height);
  const zoom = userZoom ?? Math.max(fitZoom, Math.min(0.8, Math.max(ZOOM.legible, (viewport.width - 16) / width)));
  const zoomBy = (factor: number): void => setUserZoom(Math.min(ZOOM.max, Math.max(ZOOM.min, zoom * factor)));

  // Keep the center of the viewport fixed while zooming.
  const renderedZoom = useRef(zoom);
  useLayoutEffect(() => {
    const [view, growth] = [container.current, zoom / renderedZoom.current - 1];
    renderedZoom.current = zoom;
    if (view && userZoom)
      view.scrollBy((view.scrollLeft + viewport.width / 2) * growth, (view.scrollTop + viewport.height / 2) * growth);
  }, [zoom]);

  const handleDrag = ({ buttons, movementX, movementY, pointerType }: PointerEvent): void => {
    if (buttons === 1 && pointerType === "mouse") container.current?.scrollBy(-movementX, -movementY);
  };
  const handlePinch = (event: WheelEvent): void => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    zoomBy(event.deltaY < 0 ? 1.08 : 1 / 1.08);
  };
  return (
    <div class="surface">
      <div ref={container} onPointerMove={handleDrag} onWheel={handlePinch}>
        <svg
          viewBox={`0 0 ${width} ${height}`}
          width={Math.floor(width * zoom)}
          height={Math.floor(height * zoom)}
          aria-label="Tables, each to the right of those that it reads"
        >
          {children}
        </svg>
      </div>
      <span class="zoom">
        <button type="button" class="button" aria-label="Zoom out" onClick={() => zoomBy(1 / ZOOM.step)}>
          −
        </button>
        <button type="button" class="button" aria-label="Zoom in" onClick={() => zoomBy(ZOOM.step)}>
          +
        </button>
        <button type="button" class="button" onClick={() => setUserZoom(fitZoom)}>
          Fit
        </button>
      </span>
    </div>
  );
}
