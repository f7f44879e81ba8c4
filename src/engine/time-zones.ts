// Reads DuckDB's time-zone database.
import { quoteLiteral } from "../sql/quote.ts";
import { TRANSITION_RANGE, type ZoneOffsets } from "../time/zone-offsets.ts";
import type { Engine } from "./engine.ts";

const DAY_SECONDS = 86_400;

/** Whether DuckDB has a zone named `zone`, ignoring case. */
export async function isKnownZone(engine: Engine, zone: string): Promise<boolean> {
  if (zone === "UTC") return true;
  const matches = await engine.queryRows(
    `SELECT 1 FROM pg_timezone_names() WHERE lower(name) = lower(${quoteLiteral(zone)})`,
  );
  return matches.length > 0;
}

/**
 * Samples the offset of `zone` once a day, and bisects each day on which it changes down to the second. No zone has two
 * transitions within 24 hours, so none is missed.
 */
export async function readZoneOffsets(engine: Engine, zone: string): Promise<ZoneOffsets> {
  const getOffsetSql = (seconds: string): string =>
    `(epoch_ms(timezone(${quoteLiteral(zone)}, make_timestamptz((${seconds}) * 1000000))) - (${seconds}) * 1000)`;
  const [from, to] = [TRANSITION_RANGE.from / 1000, TRANSITION_RANGE.to / 1000];
  const rows = await engine.queryRows<{ instant: number; offsetMs: number }>(
    `WITH RECURSIVE
      samples AS (SELECT high, ${getOffsetSql("high")} AS offset_ms FROM range(${from}, ${to}, ${DAY_SECONDS}) AS days(high)),
      bounds AS (
        SELECT high - ${DAY_SECONDS} AS low, high, offset_ms FROM samples
        QUALIFY offset_ms <> lag(offset_ms) OVER (ORDER BY high)
        UNION ALL
        SELECT if(is_after, low, middle), if(is_after, middle, high), offset_ms
        FROM (SELECT *, (low + high) // 2 AS middle, ${getOffsetSql("(low + high) // 2")} = offset_ms AS is_after
          FROM bounds WHERE high - low > 1))
    SELECT (high * 1000)::DOUBLE AS instant, offset_ms::DOUBLE AS "offsetMs"
    FROM (SELECT high, offset_ms FROM bounds WHERE high - low = 1 UNION ALL FROM samples WHERE high = ${from})
    ORDER BY high`,
  );
  return { transitions: rows.slice(1).map(({ instant }) => instant), offsets: rows.map(({ offsetMs }) => offsetMs) };
}
