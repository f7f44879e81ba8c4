import { readdirSync, readFileSync } from "node:fs";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { createLazy } from "../src/util/concurrency.ts";
import { buildStaticEntities, sortRows } from "./real.js";
import { getSharedPath } from "./support.js";

const cases = readdirSync(getSharedPath("real", "csv-spectrum", "json")).map((file) => ({
  name: file.replace(".json", ""),
  records: JSON.parse(readFileSync(getSharedPath("real", "csv-spectrum", "json", file))),
}));
const buildVarcharColumns = (record) => Object.fromEntries(Object.keys(record).map((name) => [name, "varchar"]));
const getQueryFunction = createLazy(() =>
  buildStaticEntities(
    "csv-spectrum",
    cases.map(({ name, records }) => [name, `csvs/${name}.csv`, buildVarcharColumns(records[0])]),
  ),
);

for (const { name, records } of cases) {
  test(`${name}.csv has the records of ${name}.json`, async () => {
    const runQuery = await getQueryFunction();
    assert.equal(sortRows(await runQuery(`FROM "${name}"`)), sortRows(records));
  });
}

test.run();
