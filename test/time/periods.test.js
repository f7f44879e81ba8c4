import { test } from "uvu";
import * as assert from "uvu/assert";
import { parseDuration, shiftHour } from "../../src/time/duration.ts";
import { floorToPeriod, formatPeriod, getPeriodEnd, parsePeriod, parseSpan } from "../../src/time/period.ts";
import { getFirstOpenHour, listPeriods, parseInstant } from "../../src/time/zone.ts";
import { loadZones } from "../support/zones.js";

const NEW_YORK = "America/New_York";
test.before(() => loadZones(NEW_YORK, "Pacific/Apia", "Australia/Lord_Howe", "America/Sao_Paulo", "America/St_Johns"));
const formatHour = (hour) => formatPeriod("hour", hour);

test("periods have the right bounds, before 1970 and in leap years too", () => {
  assert.is(formatHour(floorToPeriod("month", parsePeriod("1969-12-31T23"))), "1969-12-01T00");
  assert.is(formatHour(getPeriodEnd("month", parsePeriod("2024-02-01"))), "2024-03-01T00");
  assert.is(formatHour(shiftHour("UTC", parsePeriod("2024-03-31"), parseDuration("1mo"), -1)), "2024-02-29T00");
});

test("parseSpan accepts only a valid month, day or hour", () => {
  const getHourCount = (text) => parseSpan(text) && parseSpan(text).to - parseSpan(text).from;
  assert.equal(["2024-02", "2024-02-29", "2024-02-29T23"].map(getHourCount), [696, 24, 1]);
  for (const text of ["2023-02-29", "2024-13", "2024-01-01T24", "1/2/2024", ""])
    assert.is(getHourCount(text), undefined);
});

test("a duration in hours is elapsed time, and one in days follows the calendar", () => {
  assert.is(formatHour(shiftHour(NEW_YORK, parsePeriod("2024-03-10T03"), parseDuration("2h"), -1)), "2024-03-10T00");
  assert.is(formatHour(shiftHour(NEW_YORK, parsePeriod("2024-03-11"), parseDuration("1d"), -1)), "2024-03-10T00");
});

test("a repeated hour closes after its second occurrence", () => {
  const formatOpenHour = (time) => formatHour(getFirstOpenHour(NEW_YORK, Date.parse(`2024-11-03T${time}Z`)));
  assert.equal(["05:30", "06:30", "07:00"].map(formatOpenHour), ["2024-11-03T01", "2024-11-03T01", "2024-11-03T02"]);
});

test("an hour is omitted only if the clock skips all of it", () => {
  const countHours = (zone, ds) => listPeriods(zone, "hour", parsePeriod(ds), parsePeriod(ds) + 24).length;
  assert.equal([countHours(NEW_YORK, "2024-03-10"), countHours("Australia/Lord_Howe", "2024-10-06")], [23, 24]);
});

test("a time without an offset is in the project's zone", () => {
  assert.is(parseInstant(NEW_YORK, "2024-07-01T08:30"), Date.parse("2024-07-01T12:30Z"));
  assert.is(parseInstant(NEW_YORK, "2024-07-01T08:30:00+02:00"), Date.parse("2024-07-01T06:30Z"));
  assert.ok(Number.isNaN(parseInstant("UTC", "2024-02-30")));
});

test("a year lists exactly the hours that the wall clock shows, for every kind of transition", () => {
  const [from, to] = [parsePeriod("2011-01-02"), parsePeriod("2012-01-02")];
  for (const timeZone of ["Pacific/Apia", "Australia/Lord_Howe", "America/Sao_Paulo", "America/St_Johns"]) {
    const clock = new Intl.DateTimeFormat("sv", { timeZone, dateStyle: "short", timeStyle: "short" });
    const wallClockHours = new Set();
    for (let hour = from - 24; hour < to + 24; hour += 0.5)
      wallClockHours.add(Math.floor(Date.parse(`${clock.format(hour * 3_600_000)}Z`) / 3_600_000));
    const expected = [...wallClockHours].filter((hour) => hour >= from && hour < to).sort((a, b) => a - b);
    assert.equal(listPeriods(timeZone, "hour", from, to), expected, timeZone);
  }
});

test.run();
