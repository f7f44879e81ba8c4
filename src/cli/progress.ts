import type { Progress } from "../ingest/context.ts";
import { formatDuration } from "../util/format.ts";

const BAR_WIDTH = 24;
/** The delay before the first update. Work that ends sooner shows no progress. */
const INITIAL_DELAY_MS = { terminal: 300, log: 2000 };
const UPDATE_INTERVAL_MS = { terminal: 100, log: 5000 };

export interface ProgressDisplay {
  readonly show: (progress: Progress) => void;
  readonly clear: () => void;
}

/** Formats the remaining time, or "" early in a step: the first batches include startup costs and would skew it. */
function formatTimeRemaining(fraction: number, elapsedMs: number): string {
  const isReliable = fraction >= 0.2 ? elapsedMs >= 1000 : fraction >= 0.01 && elapsedMs >= 30_000;
  const seconds = Math.max(1, Math.round((elapsedMs * (1 - fraction)) / fraction / 1000));
  return isReliable && fraction < 1 ? `, about ${formatDuration(seconds * 1000).replace(".0", "")} left` : "";
}

/** Creates a display that draws a progress bar on a terminal, and writes periodic plain lines to any other stream. */
export function createProgressDisplay(stream: NodeJS.WriteStream, clock = () => performance.now()): ProgressDisplay {
  const kind = stream.isTTY && process.env.TERM !== "dumb" ? "terminal" : "log";
  let nextDrawTime = clock() + INITIAL_DELAY_MS[kind];
  let currentStep = { step: "", since: clock() };
  let lastUpdateTime = clock();
  let isDrawn = false;
  let deferredDraw: NodeJS.Timeout | undefined;
  const clear = (): void => {
    clearTimeout(deferredDraw);
    if (isDrawn) stream.write("\r\x1b[K");
    isDrawn = false;
  };
  const drawProgress = ({ step, table, done, total }: Progress): void => {
    nextDrawTime = clock() + UPDATE_INTERVAL_MS[kind];
    const fraction = total > 0 ? done / total : 0;
    const line = `${Math.floor(fraction * 100)}% ${step}${table ? ` ${table}` : ""}${formatTimeRemaining(fraction, clock() - currentStep.since)}`;
    if (kind === "log") return void stream.write(`${line}\n`);
    const bar = "█".repeat(Math.round(fraction * BAR_WIDTH)).padEnd(BAR_WIDTH, "░");
    stream.write(`\r\x1b[K${`${bar} ${line}`.slice(0, (stream.columns || 80) - 1)}`);
    isDrawn = true;
  };
  const show = (progress: Progress): void => {
    clearTimeout(deferredDraw);
    if (progress.step !== currentStep.step) currentStep = { step: progress.step, since: lastUpdateTime };
    lastUpdateTime = clock();
    // Defers an early update instead of dropping it, since the next one may be minutes away.
    if (lastUpdateTime < nextDrawTime)
      deferredDraw = setTimeout(drawProgress, nextDrawTime - lastUpdateTime, progress).unref();
    else drawProgress(progress);
  };
  return { show, clear };
}
