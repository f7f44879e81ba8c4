import { once } from "node:events";
import { createServer } from "node:net";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { getBackoffMs, getNextRunTime } from "../../src/scheduler/cron.ts";
import { floorToPeriod } from "../../src/time/period.ts";
import { getFirstOpenHour } from "../../src/time/zone.ts";
import { filterEvents, HOUR, listRunStarts, MINUTE, runSchedule } from "../support/clock.js";
import { createTestProject, expectError, formatDay, listDays, toConfigFile, toSchemaFile } from "../support/project.js";
import { failStoreOperations } from "../support/stores.js";
import { createDailySalesFiles, createSalesFile, defineSales } from "../support/tables.js";
import { loadZones } from "../support/zones.js";

test.before(() =>
  loadZones("America/New_York", "America/Santiago", "America/Havana", "Asia/Kolkata", "America/Vancouver"),
);

const PROJECT_FILES = {
  "schemas/sales.ts": toSchemaFile(defineSales()),
  "schemas/totals.sql": "SELECT sum(amount) AS total FROM sales",
  ...createDailySalesFiles(listDays(1, 9)),
};
const NOON = `${formatDay(3)}T12:00:00Z`;

test("by default every period is built once, within minutes of closing, across daylight saving transitions", () => {
  for (const timezone of ["UTC", "America/New_York", "America/Santiago", "America/Havana", "Asia/Kolkata"]) {
    for (const [grain, from, tickCount] of [
      ["day", "2024-01-01", 366],
      ...["03-09", "04-06", "09-07", "11-02"].map((date) => ["hour", `2024-${date}`, 72]),
    ]) {
      const graph = { config: { timezone }, tables: [{ grain: "all" }, { grain }] };
      const getFirstOpenPeriod = (instant) => floorToPeriod(grain, getFirstOpenHour(timezone, instant));
      for (
        let tickIndex = 0, previousTick = getNextRunTime(graph, Date.parse(from));
        tickIndex < tickCount;
        tickIndex++
      ) {
        const nextTick = getNextRunTime(graph, previousTick);
        const caseLabel = `${timezone}, ${grain}, ${new Date(nextTick).toISOString()}`;
        assert.ok(nextTick > previousTick, caseLabel);
        assert.is(getFirstOpenPeriod(nextTick - 6 * MINUTE), getFirstOpenPeriod(previousTick), caseLabel);
        if (grain === "day") assert.is(getFirstOpenPeriod(nextTick), getFirstOpenPeriod(previousTick) + 24, caseLabel);
        previousTick = nextTick;
      }
    }
  }
});

test("a time that daylight saving skips or repeats runs once that day", () => {
  const getNextTwoTicks = (schedule, from) => {
    const graph = { config: { timezone: "America/New_York", schedule } };
    const first = getNextRunTime(graph, Date.parse(from));
    return [first, getNextRunTime(graph, first)].map((tick) => new Date(tick).toISOString().slice(5, 16));
  };
  assert.equal(getNextTwoTicks("30 2 * * *", "2024-03-10T00:00Z"), ["03-10T07:00", "03-11T06:30"]);
  assert.equal(getNextTwoTicks("30 1 * * *", "2024-11-03T00:00Z"), ["11-03T05:30", "11-04T06:30"]);
  assert.equal(getNextTwoTicks("30 1 * * *", "2024-11-03T06:10Z"), ["11-04T06:30", "11-05T06:30"]);
});

test("ticks follow DuckDB's zone data, and a wildcard matches both occurrences of a repeated hour", () => {
  const listTicks = (timezone, schedule, from) => {
    const ticks = [Date.parse(from)];
    while (ticks.length < 4) ticks.push(getNextRunTime({ config: { timezone, schedule } }, ticks.at(-1)));
    return ticks.slice(1).map((tick) => new Date(tick).toISOString().slice(8, 16));
  };
  assert.equal(listTicks("America/Vancouver", "5 0 * * *", "2026-12-14T00:00Z"), ["14T07:05", "15T07:05", "16T07:05"]);
  assert.equal(listTicks("America/New_York", "5 * * * *", "2024-11-03T04:30Z"), ["03T05:05", "03T06:05", "03T07:05"]);
  assert.equal(listTicks("America/New_York", "*/30 1 * * *", "2024-11-03T05:10Z"), [
    "03T05:30",
    "03T06:00",
    "03T06:30",
  ]);
  assert.equal(listTicks("America/New_York", "5 * * * *", "2024-03-10T05:30Z"), ["10T06:05", "10T07:05", "10T08:05"]);
  assert.equal(listTicks("America/New_York", "0 2 * * *", "2024-03-10T06:59:59.999Z"), [
    "10T07:00",
    "11T06:00",
    "12T06:00",
  ]);
});

test("the scheduler catches up at startup, and handles a system suspend, a clock set back and a long run", async () => {
  const project = await createTestProject(PROJECT_FILES);
  const onBetweenRuns = (runCount, clock) => {
    if (runCount === 2) clock.time = Date.parse(`${formatDay(7)}T09:00:00Z`);
    if (runCount === 3) clock.time = Date.parse(`${formatDay(5)}T09:00:00Z`);
    return runCount === 6;
  };
  const events = [];
  const onEvent = (event, clock) => {
    events.push(event);
    if (event.event === "ran" && filterEvents(events, "ran").length === 4) clock.time += 50 * HOUR;
  };
  const onSleep = (ms) => void assert.ok(ms > 0 && ms <= MINUTE);
  await runSchedule(project, NOON, onBetweenRuns, { onEvent, onSleep });
  const starts = ["03T12:00:00", "04T00:05:00", "07T09:00:30", "06T00:05:00", "08T02:05:00", "09T00:05:00"];
  assert.equal(
    listRunStarts(events),
    starts.map((time) => `01-${time}`),
  );
  assert.equal(
    filterEvents(events, "ran").map(({ tables }) => tables.totals?.computed),
    [2, 1, 3, undefined, 1, 1],
  );
  assert.equal([events[0].event, events[0].schedule, events.at(-1).event], ["started", "5 0 * * *", "stopped"]);
});

test("an unavailable store is retried with backoff, and invalid data waits for the next tick", async () => {
  const project = await createTestProject(PROJECT_FILES);
  let isUnavailable = true;
  const wrapStore = failStoreOperations(() => isUnavailable);
  const onBetweenRuns = (runCount) => {
    isUnavailable = runCount < 3 || runCount === 5;
    if (runCount === 3) project.write({ "landing/sales/bad.csv": createSalesFile([0, 1, "lots"]) });
    return runCount === 7;
  };
  const events = await runSchedule(project, NOON, onBetweenRuns, { wrapStore });
  const starts = [
    "03T12:00:00",
    "03T12:00:10",
    "03T12:00:30",
    "03T12:01:10",
    "04T00:05:00",
    "05T00:05:00",
    "05T00:05:10",
  ];
  assert.equal(
    listRunStarts(events),
    starts.map((time) => `01-${time}`),
  );
  assert.equal(
    filterEvents(events, "failed").map(({ fault, error }) => fault + error),
    Array(4).fill("systemaway"),
  );
  assert.equal([getBackoffMs(9), getBackoffMs(10), getBackoffMs(5000)], [2_560_000, HOUR, HOUR]);
});

test("an unavailable database is retried, although the rest of the run has committed", async () => {
  const server = createServer((socket) => socket.destroy()).listen(0, "127.0.0.1");
  await once(server, "listening");
  const url = `postgres://fde@127.0.0.1:${server.address().port}/shop`;
  const users = `entity("users", { mode: "snapshot", columns: { id: "int" }, source: postgres({ url: "${url}", table: "users" }) })`;
  const project = await createTestProject({ ...PROJECT_FILES, "schemas/users.ts": toSchemaFile(users) });
  const events = await runSchedule(project, NOON, (runCount) => runCount === 2).finally(() => server.close());
  assert.equal(listRunStarts(events), ["01-03T12:00:00", "01-03T12:00:10"]);
  assert.is(filterEvents(events, "ran")[0].tables.totals.computed, 2);
});

test("edits are reloaded, and an invalid one leaves the last valid definitions in use and is reported once", async () => {
  const failures = [];
  globalThis.failures = failures;
  const createConfigWithHook = (extraSettings = "") =>
    `export default { start: "${formatDay(1)}", ${extraSettings} hooks: { onFailure: (run) => failures.push(run.error) } };`;
  const project = await createTestProject({ ...PROJECT_FILES, "fde.config.ts": createConfigWithHook() });
  const edits = [
    { "schemas/totals.sql": "SELECT sum(amuont) AS total FROM sales" },
    {},
    { "schemas/totals.sql": "SELECT 10 * sum(amount) AS total FROM sales", "schemas/x.ts": 'throw new Error("oops");' },
    {},
    { "schemas/x.ts": null },
    { "fde.config.ts": createConfigWithHook('schedule: "0 6 * * *",') },
  ];
  const events = await runSchedule(
    project,
    NOON,
    (runCount) => !edits[runCount - 1] || project.write(edits[runCount - 1]),
  );
  assert.equal((await project.rows("SELECT total FROM totals ORDER BY ds")).flat(), [1, 2, 3, 4, 5, 6, 70]);
  assert.equal(
    [filterEvents(events, "broken").length, filterEvents(events, "reloaded").length, failures.length],
    [4, 2, 2],
  );
  assert.match(failures[0], /last valid definitions.*totals\.sql.*amuont/);
  assert.match(failures[1], "schemas/x.ts: oops");
  assert.is(listRunStarts(events).at(-1), "01-08T06:00:00");
});

test("an invalid aliases.json leaves the last valid aliases in use", async () => {
  const project = await createTestProject({
    ...PROJECT_FILES,
    "schemas/totals_v2.sql": "SELECT 10 * sum(amount) AS total FROM sales",
    "aliases.json": '{ "totals": "totals_v2" }',
  });
  const edits = ["<<<<<<< HEAD", '{ "totals": "totals_v3" }', '{ "other": "nothing" }'];
  const applyEdit = (runCount) => !edits[runCount - 1] || project.write({ "aliases.json": edits[runCount - 1] });
  const events = await runSchedule(project, NOON, applyEdit);
  assert.equal(
    filterEvents(events, "ran").map(({ ok }) => ok),
    [true, true, true, true],
  );
  assert.equal(
    filterEvents(events, "broken").map(({ error }) => /last valid definitions.* aliases\.json/.test(error)),
    [true, true, true],
  );
  assert.equal((await project.rows("SELECT total FROM totals ORDER BY ds")).flat(), [10, 20, 30, 40, 50]);
});

test("gc runs about daily, regardless of the schedule's frequency", async () => {
  const project = await createTestProject({
    ...PROJECT_FILES,
    "fde.config.ts": toConfigFile({ schedule: "0 */8 * * *", retention: "0h" }),
  });
  const events = await runSchedule(project, `${formatDay(3)}T00:00:00Z`, (runCount) => runCount === 10);
  assert.equal(
    filterEvents(events, "collected").map(({ time }) => time.slice(0, 13)),
    listDays(3, 6).map((dayNumber) => `${formatDay(dayNumber)}T00`),
  );
  assert.match((await expectError(project.query("FROM totals", { at: 1 }))).message, "gc has removed");
});

test("invalid options and schedules are rejected before the first run", async () => {
  const project = await createTestProject(PROJECT_FILES);
  const getScheduleError = async (options) => (await expectError(project.schedule(options))).message;
  assert.match(await getScheduleError({ now: NOON }), "takes no --now");
  assert.match(await getScheduleError({ lake: "gs://lake" }), "Cannot open a gs:// URL");
  for (const listen of ["", "http://x", "70000", ":80"])
    assert.match(await getScheduleError({ listen }), "PORT or HOST:PORT");
  for (const schedule of ["nightly", "0 0 30 2 *", "2030-01-01T00:00:00", "61 * * * *"]) {
    project.write({ "fde.config.ts": toConfigFile({ schedule }) });
    assert.match(await getScheduleError(), "schedule: must be a cron expression");
  }
});

test.run();
