// Each state has a shape as well as a colour.

import type { State } from "../../../planner/partition-plan.ts";
import { formatNumber } from "../../../util/format.ts";

/** `built` means built by the active run, but not yet committed. */
export type DisplayState = State | "built";

/** SVG path data in a 10 by 10 box, shared by icons and calendar cells. */
export const GLYPHS: Readonly<Record<DisplayState, string>> = {
  fresh: "",
  built: "M2.6 5.2 4.4 7 7.4 3.2",
  stale: "M3 7 7 3",
  outdated: "M2.8 6.6 5 3.2 7.2 6.6Z",
  missing: "",
  waiting: "M4.8 5h.4",
  blocked: "M2.7 5h4.6",
  failed: "M3 3l4 4M7 3 3 7",
};

const DISPLAY_STATES = Object.keys(GLYPHS) as DisplayState[];

export const StateIcon = ({ state, x, y }: { state: DisplayState; x?: number; y?: number }) => (
  <svg class={`mark ${state}`} viewBox="0 0 10 10" width="12" height="12" x={x} y={y} role="img" aria-label={state}>
    <rect x=".5" y=".5" width="9" height="9" rx="2" />
    <path d={GLYPHS[state]} />
  </svg>
);

export const Badge = ({ state, children }: { state: DisplayState; children?: string }) => (
  <span class="badge">
    <span aria-hidden="true">
      <StateIcon state={state} />
    </span>
    {children ?? state}
  </span>
);

export const StateCounts = ({ counts }: { counts: Readonly<Partial<Record<DisplayState, number>>> }) => (
  <span class="state-counts">
    {DISPLAY_STATES.map((state) =>
      counts[state] ? <Badge key={state} state={state}>{`${formatNumber(counts[state])} ${state}`}</Badge> : null,
    )}
  </span>
);
