import { Cron } from "croner";
import { findFirstInstant } from "../time/zone.ts";
import { getOffset, listTransitions } from "../time/zone-offsets.ts";

/** Returns the minute and hour fields of `pattern`. Of the nicknames, only `@hourly` has a wildcard in them. */
function getTimeFields(pattern: string): string[] {
  const fields = pattern.trim().split(/\s+/);
  if (fields.length > 1) return fields.slice(-5, -3);
  return ["0", fields[0]?.toLowerCase() === "@hourly" ? "*" : "0"];
}

/**
 * Returns the first instant later than `after` at which the wall clock of `timezone` matches `pattern`. A skipped time
 * matches when the gap ends, unless the pattern matches every hour. A repeated time matches twice only if the minute or
 * hour field has a wildcard. Throws if `pattern` is not a cron expression.
 */
export function findNextTick(pattern: string, timezone: string, after: number): number | undefined {
  // croner would parse it as a single date.
  if (pattern.includes(":")) throw new Error("cron has no colons");
  // croner matches wall-clock times only, because its `timezone` option reads Node's zone data.
  const cron = new Cron(pattern, { utcOffset: 0, mode: "5-or-6-parts" });
  const timeFields = getTimeFields(pattern);
  const hasWildcard = timeFields.some((field) => field.includes("*"));
  const matchesEveryHour = timeFields[1] === "*";
  // Each iteration searches from `searchStart` under the offset that applies at `segmentInstant`.
  let [searchStart, segmentInstant] = [after + 1, after];
  for (;;) {
    const offset = getOffset(timezone, segmentInstant);
    const wallTime = cron.nextRun(new Date(searchStart - 1 + offset))?.getTime();
    if (wallTime === undefined) return undefined;
    const instant = wallTime - offset;
    const [transition] = listTransitions(timezone, segmentInstant, instant);
    if (!transition && (hasWildcard || findFirstInstant(timezone, wallTime) === instant)) return instant;
    const isSkipped = transition && wallTime < transition.instant + transition.offsetAfter;
    if (isSkipped && !matchesEveryHour) return transition.instant;
    searchStart = transition?.instant ?? instant + 1;
    segmentInstant = transition?.instant ?? instant;
  }
}

export function isCron(pattern: string): boolean {
  try {
    return findNextTick(pattern, "UTC", 0) !== undefined;
  } catch {
    return false;
  }
}
