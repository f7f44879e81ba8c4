// The expected values are from dplyr's introduction.

import { test } from "uvu";
import * as assert from "uvu/assert";
import { createLazy } from "../src/util/concurrency.ts";
import { buildRealDataProject, readExpectedRows } from "./real.js";

const getBuiltProject = createLazy(() => buildRealDataProject("nycflights13"));
const queryRows = async (sql) => (await getBuiltProject()).queryRows(sql);

const readExpectedNumbers = (name) =>
  readExpectedRows("nycflights13", "expected", name)
    .slice(1)
    .map((row) => row.map(Number));

test("each of the 365 days has the published number of flights", async () => {
  const actual = await queryRows("SELECT year(ds), month(ds), day(ds), flights FROM daily ORDER BY ds");
  assert.is(actual.length, 365);
  assert.equal(actual, readExpectedNumbers("flights_per_day.csv"));
});

test("the 49 days with a mean delay over 30 minutes have the published means", async () => {
  const roundValues = (table) => table.map((row) => row.map((value) => value.toFixed(8)));
  const actual = await queryRows("SELECT year(ds), month(ds), day(ds), arr_delay, dep_delay FROM bad_days ORDER BY ds");
  assert.is(actual.length, 49);
  assert.equal(roundValues(actual), roundValues(readExpectedNumbers("days_over_30min_delay.csv")));
});

test("all 336,776 flights match an airline, and leave 12.63907 minutes late on average", async () => {
  const sql = "SELECT sum(flights), round(sum(delay) / sum(timed), 5) FROM airlines_monthly WHERE airline IS NOT NULL";
  assert.equal(await queryRows(sql), [[336_776, 12.63907]]);
});

test("the 105 destinations have the published planes and flights", async () => {
  const actual = await queryRows("SELECT dest, planes, flights FROM destinations ORDER BY dest");
  assert.is(actual.length, 105);
  assert.equal(actual.slice(0, 3), [
    ["ABQ", 108, 254],
    ["ACK", 58, 265],
    ["ALB", 172, 439],
  ]);
});

test("both of New York's 01:00 hours on 2013-11-03 are in one partition", async () => {
  const sql = "SELECT time_hour, count(*) FROM weather WHERE ds = '2013-11-03' AND hour = 1 GROUP BY ALL ORDER BY ALL";
  assert.equal(await queryRows(sql), [
    ["2013-11-03 05:00:00+00", 3],
    ["2013-11-03 06:00:00+00", 3],
  ]);
});

test("every weather reading is in the partition of the local hour that the file gives it", async () => {
  const sql = "SELECT count(*), count(*) FILTER (hour = local_hour AND day(ds) = local_day) FROM weather";
  assert.equal(await queryRows(sql), [[26_115, 26_115]]);
});

test.run();
