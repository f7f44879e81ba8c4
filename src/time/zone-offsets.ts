// UTC offsets of time zones. DuckDB's zone data is the only source: the compiler extracts the project zone's
// transitions into the graph, and they are registered here whenever a graph is loaded. Node's zone data is never read.
import { countBelow } from "../util/collections.ts";

/** The UTC offsets of one zone, in milliseconds. */
export interface ZoneOffsets {
  /** The instants at which the offset changes, ascending, within `TRANSITION_RANGE`. */
  readonly transitions: readonly number[];
  /** `offsets[i]` applies before `transitions[i]`, and the last element applies after the last transition. */
  readonly offsets: readonly number[];
}

/** A change of offset. All fields are in milliseconds. */
export interface Transition {
  readonly instant: number;
  readonly offsetBefore: number;
  readonly offsetAfter: number;
}

/** No zone has a transition before `from`. Rules after 2100 are annual, so they repeat with the Gregorian cycle. */
export const TRANSITION_RANGE = { from: Date.UTC(1800, 0), to: Date.UTC(2500, 0) } as const;
const GREGORIAN_CYCLE_MS = TRANSITION_RANGE.to - Date.UTC(2100, 0);

export const UTC_OFFSETS: ZoneOffsets = { transitions: [], offsets: [0] };

const offsetsByZone = new Map([["UTC", UTC_OFFSETS]]);

export function registerZoneOffsets(zone: string, offsets: ZoneOffsets): void {
  offsetsByZone.set(zone, offsets);
}

/** Finds the index of the offset that applies at `instant`, after moving it by whole cycles into `TRANSITION_RANGE`. */
function locateInstant(zone: string, instant: number) {
  const zoneOffsets = offsetsByZone.get(zone);
  if (!zoneOffsets) throw new Error(`Internal error: the offsets of time zone "${zone}" are not registered.`);
  const cycleCount = Math.max(0, Math.floor((instant - TRANSITION_RANGE.to) / GREGORIAN_CYCLE_MS) + 1);
  const shiftMs = cycleCount * GREGORIAN_CYCLE_MS;
  const index = countBelow(zoneOffsets.transitions, Math.floor(instant - shiftMs) + 1);
  return { zoneOffsets, index, shiftMs };
}

/** Returns the zone's UTC offset at `instant`, in milliseconds. */
export function getOffset(zone: string, instant: number): number {
  const { zoneOffsets, index } = locateInstant(zone, instant);
  return zoneOffsets.offsets[index] ?? Number.NaN;
}

/** Lists the transitions later than `after` and no later than `until` or the end of the cycle that contains `after`. */
export function listTransitions(zone: string, after: number, until = Infinity): Transition[] {
  const { zoneOffsets, index, shiftMs } = locateInstant(zone, after);
  const { transitions, offsets } = zoneOffsets;
  return transitions.slice(index, countBelow(transitions, until - shiftMs + 1)).map((instant, position) => ({
    instant: instant + shiftMs,
    offsetBefore: offsets[index + position] ?? Number.NaN,
    offsetAfter: offsets[index + position + 1] ?? Number.NaN,
  }));
}
