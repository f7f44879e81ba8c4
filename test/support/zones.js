// Registers time zones for tests that call src/time without loading a project.
import { resolveTimeZone } from "../../src/compiler/time-zone.ts";

export async function loadZones(...timezones) {
  for (const timezone of timezones) await resolveTimeZone({ timezone }, "");
}
