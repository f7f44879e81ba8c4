// A soak test: more than a year of nightly scheduled runs, with injected failures.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { sumBy } from "../../src/util/collections.ts";
import { FdeError } from "../../src/util/errors.ts";
import { HOUR, runSchedule } from "../support/clock.js";
import { readTableContents } from "../support/lake.js";
import {
  createTestProject,
  expectSuccess,
  formatDay,
  listDays,
  toConfigFile,
  toSchemaFile,
} from "../support/project.js";
import { interceptStore } from "../support/stores.js";
import { createSalesFile, cumulative, defineSales } from "../support/tables.js";

setFlagsFromString("--expose-gc");
const collectGarbage = runInNewContext("gc");

const DAY_COUNT = 400;
const timezone = "America/New_York";
/** Returns true if the machine is powered off on this day. */
const isPoweredOff = (dayNumber) => [40, 41, 42, 200, 307, 308, 309].includes(dayNumber);
/** Returns true if one store request fails in each of this day's first two attempts. */
const isFlaky = (dayNumber) => dayNumber % 50 === 21;
const isLate = (dayNumber) => dayNumber % 50 === 35;
const hasInvalidDefinition = (dayNumber) => dayNumber >= 150 && dayNumber < 155;
const EDITS = {
  150: { "schemas/peak.sql": "SELECT max(amuont) AS peak FROM sales" },
  155: { "schemas/peak.sql": "SELECT max(amount) AS peak FROM sales" },
};

const localDateFormat = new Intl.DateTimeFormat("sv", { timeZone: timezone });
/** Returns the number of the last day that has closed at `time`. */
const getLastClosedDay = (time) => (Date.parse(localDateFormat.format(time)) - Date.parse(formatDay(1))) / (24 * HOUR);
const computeMedian = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** Collects garbage several times, because DuckDB's objects are freed one event loop iteration after collection. */
async function measureMemoryUsage() {
  for (let iteration = 0; iteration < 3; iteration++) await setImmediate(collectGarbage());
  return process.memoryUsage();
}

test("400 scheduled runs equal a clean build, with constant memory and the same request count per run", async () => {
  const project = await createTestProject({
    // gc uses the system clock, so any other retention would retain the whole simulated year.
    "fde.config.ts": toConfigFile({ timezone, retention: "0h" }),
    "schemas/all.ts": toSchemaFile(defineSales(), cumulative),
  });
  const deliverFiles = (dayNumber) =>
    project.write({
      [`landing/sales/${formatDay(dayNumber)}.csv`]: createSalesFile(
        [dayNumber, dayNumber, dayNumber, "00:30"],
        [-dayNumber, dayNumber, 1, "23:30"],
      ),
      ...(isLate(dayNumber) && {
        [`landing/sales/late-${dayNumber}.csv`]: createSalesFile([1000 + dayNumber, dayNumber - 9, 1000]),
      }),
      ...EDITS[dayNumber],
    });
  const [runsByDay, memorySamples] = [new Map(), []];
  const eventCounts = { broken: 0, failed: 0, warnings: 0 };
  process.on("warning", () => eventCounts.warnings++);
  let [currentRun, deliveredDay, step] = [undefined, 0, "run"];
  const wrapStore = interceptStore((name, perform, [keys]) => {
    if (step === "run" && name === "localize") currentRun.reads += keys.length;
    else if (step === "run") currentRun.requests++;
    const shouldFail =
      isFlaky(currentRun.dayNumber) &&
      currentRun.attemptCount < 3 &&
      ++currentRun.callCount === 8 * currentRun.attemptCount + Math.floor(currentRun.dayNumber / 50);
    return shouldFail ? Promise.reject(new FdeError("system", "away")) : perform();
  });
  const onEvent = (event, clock) => {
    if (event.event === "waiting") currentRun.until = Date.parse(event.until);
    if (event.event in eventCounts) eventCounts[event.event]++;
    if (event.event === "running") {
      const dayNumber = getLastClosedDay(clock.time);
      if (!runsByDay.has(dayNumber))
        runsByDay.set(dayNumber, {
          dayNumber,
          startedAt: event.time,
          attemptCount: 0,
          computed: 0,
          requests: 0,
          reads: 0,
        });
      [currentRun, step] = [runsByDay.get(dayNumber), "run"];
      Object.assign(currentRun, {
        attemptCount: currentRun.attemptCount + 1,
        callCount: 0,
        startedMs: performance.now(),
      });
    } else if (event.event === "ran") {
      currentRun.computed += sumBy(Object.values(event.tables), ({ computed }) => computed);
      Object.assign(currentRun, { ok: event.ok, runMs: performance.now() - currentRun.startedMs });
      step = "gc";
    } else if (event.event === "collected")
      currentRun.gcMs = performance.now() - currentRun.startedMs - currentRun.runMs;
  };
  const onBetweenRuns = async (_, clock) => {
    if (!currentRun.ok) return false;
    if ([160, DAY_COUNT].includes(currentRun.dayNumber)) memorySamples.push(await measureMemoryUsage());
    if (currentRun.dayNumber === DAY_COUNT) return true;
    do deliverFiles(++deliveredDay);
    while (isPoweredOff(deliveredDay));
    // After downtime, the machine resumes at about noon.
    if (deliveredDay > currentRun.dayNumber + 1) clock.time += ((deliveredDay - currentRun.dayNumber) * 24 + 12) * HOUR;
    // Otherwise skips most of the day's sleep callCount.
    else clock.time = currentRun.until - HOUR;
    return false;
  };
  deliverFiles(++deliveredDay);
  await runSchedule(project, `${formatDay(2)}T05:05:00Z`, onBetweenRuns, { wrapStore, onEvent });

  const allRuns = [...runsByDay.values()];
  assert.equal(
    [...runsByDay.keys()],
    listDays(1, DAY_COUNT).filter((dayNumber) => !isPoweredOff(dayNumber)),
  );
  assert.equal(
    [69, 70, 306, 311].map((dayNumber) => runsByDay.get(dayNumber).startedAt.slice(5, 16)),
    ["03-10T05:05", "03-11T04:05", "11-02T04:05", "11-07T05:05"],
  );
  assert.equal(eventCounts, {
    broken: listDays(1, DAY_COUNT).filter(hasInvalidDefinition).length,
    failed: 16,
    warnings: 0,
  });
  assert.equal(
    allRuns.filter(({ ok, gcMs, dayNumber }) => !ok || (!gcMs && !isPoweredOff(dayNumber - 2))),
    [],
  );

  const regularRuns = allRuns.filter(
    ({ dayNumber }) => !isPoweredOff(dayNumber - 1) && !isFlaky(dayNumber) && !isLate(dayNumber) && dayNumber !== 155,
  );
  assert.equal(
    regularRuns.filter(({ dayNumber, computed }) => computed !== (dayNumber < 155 ? 2 : 3)),
    [],
  );
  assert.equal(
    allRuns.filter(({ dayNumber }) => isLate(dayNumber)).map(({ computed }) => computed),
    [12, 12, 12, 14, 14, 14, 14, 14],
  );
  const computeMedians = (field) =>
    [160, 360].map((from) =>
      computeMedian(
        regularRuns.filter(({ dayNumber }) => dayNumber > from && dayNumber <= from + 40).map((run) => run[field] ?? 0),
      ),
    );
  const [requests, reads] = [computeMedians("requests"), computeMedians("reads")];
  assert.is(requests[1], requests[0]);
  // Planning reads each month's metadata, from the local cache.
  assert.ok(reads[1] - reads[0] <= 2 * 7, `reads: ${reads}`);
  const getGrowthMb = (kind) => (memorySamples[1][kind] - memorySamples[0][kind]) / 1e6;
  assert.ok(
    getGrowthMb("heapUsed") < 2 && getGrowthMb("external") < 0.1 && getGrowthMb("rss") < 40,
    JSON.stringify(memorySamples),
  );
  const measurements = ["requests", "runMs", "gcMs"].map(
    (field) => `${field} ${computeMedians(field).map(Math.round)}`,
  );
  console.log(
    `days 180 and 380: ${measurements.join("; ")}; growth in MB: heap ${getGrowthMb("heapUsed")}, rss ${getGrowthMb("rss")}`,
  );

  const options = { now: `${formatDay(DAY_COUNT + 1)}T12:00` };
  await expectSuccess(project.backfill({ ...options, lake: "clean" }));
  const tables = ["sales", "cumulative", "peak"];
  assert.equal(await readTableContents(project, tables), await readTableContents(project, tables, { lake: "clean" }));
  assert.equal(await project.rows("SELECT total FROM cumulative_latest"), [[(400 * 401) / 2 + 400 + 8000]]);
  assert.equal((await project.verify()).findings, []);
  assert.equal(readdirSync(join(project.dir, ".fde/tmp")), []);
});

test.run();
