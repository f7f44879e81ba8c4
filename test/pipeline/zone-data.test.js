// Node 20 and 22 ship zone data in which Vancouver is at -08:00 in December 2026. In DuckDB's it is at -07:00.
import { test } from "uvu";
import * as assert from "uvu/assert";
import { planMissingPeriodPulls } from "../../src/ingest/discover/plan-pulls.ts";
import { parsePeriod, UNBOUNDED_SPAN } from "../../src/time/period.ts";
import {
  createTestProject,
  expectError,
  expectSuccess,
  toConfigFile,
  toCsv,
  toSchemaFile,
} from "../support/project.js";
import { loadZones } from "../support/zones.js";

const START = "2026-12-14";
const createConfig = (timezone) => ({ "fde.config.ts": toConfigFile({ start: START, timezone }) });
const HOURLY_ROWS = `event("readings", { time: "at", mode: "snapshot", end: "2026-12-16", columns: { at: "timestamptz" },
  source: rows(function* ({ start, end }) {
    globalThis.pullCount++;
    for (let time = +start; time < +end; time += 3600e3) yield { at: new Date(time) };
  }) })`;
const ROW_COUNTS = "SELECT list(n ORDER BY ds) FROM (SELECT ds, count(*) AS n FROM readings GROUP BY ds)";

test("a function is given the bounds by which its rows are partitioned, also from a cached graph", async () => {
  for (const timezone of ["America/Vancouver", "Africa/Casablanca"]) {
    const project = await createTestProject({ ...createConfig(timezone), "schemas/t.ts": toSchemaFile(HOURLY_ROWS) });
    await project.check();
    assert.is((await project.cli("backfill")).status, 0);
    assert.equal(await project.rows(ROW_COUNTS), [[[24, 24, 24]]], timezone);
  }
});

test("hourly pulls keep every row where the repeated wall-clock times span two hours", async () => {
  for (const [timezone, day, expectedCount] of [
    ["Pacific/Chatham", "2024-04-07", 100],
    ["Antarctica/Troll", "2024-10-27", 104],
  ]) {
    const defineEvents = (name, mode) => `event("${name}", { grain: "hour", time: "at", end: "${day}", ${mode}
      columns: { at: "timestamptz" }, source: rows(function* ({ start, end }) {
        for (let time = +start; time < +end; time += 900e3) yield { at: new Date(time) };
      }) })`;
    const project = await createTestProject({
      "fde.config.ts": toConfigFile({ start: day, timezone }),
      "schemas/t.ts": toSchemaFile(defineEvents("snapshots", 'mode: "snapshot",'), defineEvents("increments", "")),
    });
    await expectSuccess(project.backfill());
    for (const table of ["snapshots", "increments"])
      assert.equal(
        await project.rows(`SELECT count(*), count(DISTINCT "at") FROM ${table}`),
        [[expectedCount, expectedCount]],
        timezone,
      );
    assert.is((await expectSuccess(project.backfill())).commit, null);
  }
});

test("a backfill pulls a period again once its bounds have changed, and only once", async () => {
  const project = await createTestProject({ ...createConfig("UTC"), "schemas/t.ts": toSchemaFile(HOURLY_ROWS) });
  await expectSuccess(project.backfill());
  project.write(createConfig("America/Vancouver"));
  globalThis.pullCount = 0;
  await project.run();
  assert.is(globalThis.pullCount, 0);
  await expectSuccess(project.backfill());
  await expectSuccess(project.backfill());
  assert.is(globalThis.pullCount, 3);
  assert.equal(await project.rows(ROW_COUNTS), [[[24, 24, 24]]]);
});

test("a delivery without recorded bounds is pulled again only where release 0.1.0 had wrong offsets", async () => {
  await loadZones("America/Vancouver", "America/New_York");
  const days = ["2026-07-01", START];
  const entries = new Map(days.map((ds) => [`rows://e/${ds}`, [{ kind: "delivery" }]]));
  const resolvedInput = { table: { grain: "day" }, pullSource: { root: "rows://e" } };
  const listPaths = (timezone) =>
    planMissingPeriodPulls(
      { entries, timezone, span: UNBOUNDED_SPAN, allowsRestatement: true, isForced: () => false },
      resolvedInput,
      days.map(parsePeriod),
    ).map(({ path }) => path);
  assert.equal(listPaths("America/Vancouver"), [`rows://e/${START}`]);
  assert.equal(listPaths("America/New_York"), []);
});

test("a Date returned by a map function gets the wall-clock time that SQL gives it", async () => {
  const project = await createTestProject({
    ...createConfig("America/Vancouver"),
    "schemas/t.ts": toSchemaFile(
      `entity("times", { mode: "static", columns: { text: "varchar" }, source: files("landing/*.csv") })`,
      `model("parsed", { from: "times", stages: [
        map({ reads: ["text"], columns: { wall: "timestamp" }, fn: ({ text }) => ({ wall: new Date(text) }) })] })`,
    ),
    "landing/a.csv": toCsv("text", "2026-12-14T07:30:00Z"),
  });
  await expectSuccess(project.backfill());
  assert.equal(await project.rows("SELECT wall = text::TIMESTAMPTZ::TIMESTAMP FROM parsed"), [[true]]);
});

test("a zone that DuckDB does not have is a definition error", async () => {
  const project = await createTestProject({
    ...createConfig("Mars/Olympus"),
    "schemas/t.ts": toSchemaFile(
      `event("e", { time: "at", columns: { at: { type: "timestamp", zone: "Mars/Gale" } }, source: files("landing/*.csv") })`,
    ),
  });
  const { message } = await expectError(project.check());
  assert.match(message, /timezone: must be a time zone name.*"Mars\/Olympus"/);
  assert.match(message, /columns\.at\.zone: must be a time zone name.*"Mars\/Gale"/);
});

test.run();
