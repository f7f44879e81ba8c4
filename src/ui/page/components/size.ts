import { useLayoutEffect, useState } from "preact/hooks";

/** Returns the size of `element` in pixels, measured before the first paint. */
export function useSize(element: { readonly current: HTMLElement | null }): { width: number; height: number } {
  const [size, setSize] = useState({ width: 0, height: 0 });
  useLayoutEffect(() => {
    const { current } = element;
    if (!current) return;
    const updateSize = (): void => setSize({ width: current.offsetWidth, height: current.offsetHeight });
    const observer = new ResizeObserver(updateSize);
    observer.observe(current);
    updateSize();
    return () => observer.disconnect();
  }, []);
  return size;
}
