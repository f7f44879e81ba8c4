// Resolves the project's time zone against DuckDB's zone data.

import type { Config } from "../definition/config.ts";
import { CONFIG_FILE } from "../definition/loader/load.ts";
import { Engine } from "../engine/engine.ts";
import { isKnownZone, readZoneOffsets } from "../engine/time-zones.ts";
import { registerZoneOffsets, UTC_OFFSETS, type ZoneOffsets } from "../time/zone-offsets.ts";
import type { Problem } from "../util/errors.ts";

interface ResolvedZone {
  /** Its `timezone` is UTC if the configured zone is unknown, so that the tables can still be checked. */
  readonly config: Config;
  readonly zoneOffsets: ZoneOffsets;
  readonly problems: readonly Problem[];
}

export const describeUnknownZone = (option: string, zone: string): string =>
  `${option}: must be a time zone name, such as "America/New_York", but is "${zone}".`;

/** Reads and registers the offsets of `config.timezone`. */
export async function resolveTimeZone(config: Config, tempDir: string): Promise<ResolvedZone> {
  const { timezone } = config;
  if (timezone === "UTC") return { config, zoneOffsets: UTC_OFFSETS, problems: [] };
  const engine = new Engine({ timezone: "UTC", tempDir, threads: 1 });
  try {
    if (!(await isKnownZone(engine, timezone))) {
      const problem = { file: CONFIG_FILE, message: describeUnknownZone("timezone", timezone) };
      return { config: { ...config, timezone: "UTC" }, zoneOffsets: UTC_OFFSETS, problems: [problem] };
    }
    const zoneOffsets = await readZoneOffsets(engine, timezone);
    registerZoneOffsets(timezone, zoneOffsets);
    return { config, zoneOffsets, problems: [] };
  } finally {
    await engine.close();
  }
}
