// The expected values are from JHU's own time series.

import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { groupBy, sumBy } from "../src/util/collections.ts";
import { createLazy } from "../src/util/concurrency.ts";
import { getPartitionCounts } from "../test/support/project.js";
import { buildRealDataProject, readExpectedRows, sortRows } from "./real.js";
import { getSharedPath, runJsonCommand } from "./support.js";

const getBuiltProject = createLazy(() => buildRealDataProject("jhu-covid"));

/** Computes one value per country from its published confirmed cases by day of March. Omits countries whose value is 0. */
function computeExpectedRows(computeValue) {
  const [header, ...series] = readExpectedRows("jhu-covid", "time_series_covid19_confirmed_global.csv");
  const countryValues = [...groupBy(series, ([, country]) => country)].map(([country, countryRows]) => [
    country,
    computeValue((day) => sumBy(countryRows, (row) => Number(row[header.indexOf(`3/${day}/20`)]))),
  ]);
  return sortRows(countryValues.filter(([, value]) => value !== 0));
}

test("all 72 dumps are read, and a missing day gets no rows", async () => {
  const { queryRows } = await getBuiltProject();
  assert.equal(
    await queryRows("SELECT count(DISTINCT ds), count(*) - count(last_update), min(year(last_update)) FROM reports"),
    [[72, 0, 2020]],
  );
  assert.equal(await queryRows("SELECT sum(confirmed), sum(deaths) FROM reports WHERE ds = '2020-03-31'"), [
    [857487, 42107],
  ]);
});

test("each country has the published confirmed and new cases", async () => {
  const { queryRows } = await getBuiltProject();
  const queryActualRows = async (table, column, day) =>
    sortRows(await queryRows(`SELECT country, ${column} FROM ${table} WHERE ds = '2020-03-${day}' AND ${column} <> 0`));
  for (let day = 26; day <= 31; day++) {
    assert.equal(
      await queryActualRows("countries", "confirmed", day),
      computeExpectedRows((getConfirmed) => getConfirmed(day)),
    );
    if (day > 26)
      assert.equal(
        await queryActualRows("new_cases", "cases", day),
        computeExpectedRows((getConfirmed) => getConfirmed(day) - getConfirmed(day - 1)),
      );
  }
});

test("a restated day replaces its own rows and the new cases of two days", async () => {
  const { dir, queryRows } = await getBuiltProject();
  const restateDay = async (file, totals) => {
    copyFileSync(getSharedPath("real", "jhu-covid", file), join(dir, "landing/daily/03-22-2020.csv"));
    const report = await runJsonCommand(dir, "backfill");
    assert.equal(await queryRows("SELECT count(*), sum(confirmed) FROM reports WHERE ds = '2020-03-22'"), [totals]);
    assert.equal(await queryRows("SELECT sum(cases) FROM new_cases WHERE ds <= '2020-03-22'"), [[totals[1]]]);
    return getPartitionCounts(report);
  };
  assert.equal(await restateDay("restated/03-22-2020.v1.csv", [309, 335957]), {
    reports: 1,
    countries: 1,
    new_cases: 2,
  });
  assert.equal(await restateDay("restated/03-22-2020.v2.csv", [3417, 337020]), {
    reports: 1,
    countries: 1,
    new_cases: 2,
  });
  await restateDay("daily/03-22-2020.csv", [3417, 337122]);
});

test.run();
