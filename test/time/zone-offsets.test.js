import { test } from "uvu";
import * as assert from "uvu/assert";
import { Engine } from "../../src/engine/engine.ts";
import { formatPeriod, HOUR_MS, parsePeriod } from "../../src/time/period.ts";
import { getFirstOpenHour, getPeriodBounds, toWallClockHours } from "../../src/time/zone.ts";
import { listTransitions } from "../../src/time/zone-offsets.ts";
import { loadZones } from "../support/zones.js";

const ZONES = ["Africa/Casablanca", "America/Vancouver", "Europe/Chisinau", "Pacific/Chatham", "Antarctica/Troll"];

test.before(() => loadZones(...ZONES));

test("wall-clock times equal DuckDB's around every transition, and from the year 1000 to 3000", async () => {
  for (const timezone of ZONES) {
    const engine = new Engine({ timezone, tempDir: "", threads: 1 });
    const edges = listTransitions(timezone, Date.UTC(1800, 0)).flatMap(({ instant }) => [instant - 1, instant]);
    const rows = await engine.queryRows(
      `SELECT t::DOUBLE AS instant, epoch_ms(make_timestamptz(t * 1000)::TIMESTAMP)::DOUBLE AS expected
      FROM (SELECT unnest([${edges}]::BIGINT[]) UNION ALL FROM range(${Date.UTC(1000, 0)}, ${Date.UTC(3000, 0)}, 3000000017)) AS s(t)`,
    );
    await engine.close();
    const mismatches = rows.filter(
      ({ instant, expected }) => toWallClockHours(timezone, instant) !== expected / HOUR_MS,
    );
    assert.equal(mismatches.slice(0, 3), [], timezone);
  }
});

test("an hour that starts inside a gap starts when the gap ends", () => {
  const bounds = getPeriodBounds("Pacific/Chatham", "hour", parsePeriod("2024-09-29T03"));
  assert.equal(bounds, [Date.parse("2024-09-28T14:00Z"), Date.parse("2024-09-28T14:15Z")]);
});

test("both repeated hours stay open when the clock is set back by two hours", () => {
  assert.is(
    formatPeriod("hour", getFirstOpenHour("Antarctica/Troll", Date.parse("2024-10-27T00:59Z"))),
    "2024-10-27T01",
  );
  assert.is(
    formatPeriod("hour", getFirstOpenHour("Antarctica/Troll", Date.parse("2024-10-26T23:59Z"))),
    "2024-10-27T01",
  );
});

test.run();
