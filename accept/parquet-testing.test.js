import { readdirSync } from "node:fs";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { createLazy } from "../src/util/concurrency.ts";
import { getEngine } from "../test/readers/support.js";
import { buildStaticEntities, readExpectedRows, sortRows } from "./real.js";
import { getSharedPath } from "./support.js";

const files = readdirSync(getSharedPath("real", "parquet-testing"));
const cases = files
  .filter((file) => file.endsWith(".parquet"))
  .map((file) => ({
    file,
    name: file.replace(".parquet", "").replaceAll(".", "_"),
    scan: `read_parquet('${getSharedPath("real", "parquet-testing", file)}')`,
  }));

const getQueryFunction = createLazy(async () => {
  const tables = [];
  for (const { name, file, scan } of cases) {
    const columns = await getEngine().queryRows(`DESCRIBE FROM ${scan}`);
    tables.push([name, file, Object.fromEntries(columns.map((column) => [column.column_name, column.column_type]))]);
  }
  return buildStaticEntities("parquet-testing", tables);
});

for (const { name, file, scan } of cases) {
  const expectedFile = `${name}_expect.csv`;
  const hasExpectedFile = files.includes(expectedFile);
  test(`${file} has the rows ${hasExpectedFile ? `of ${expectedFile}` : "that DuckDB alone reads"}`, async () => {
    const expected = hasExpectedFile
      ? readExpectedRows("parquet-testing", expectedFile).slice(1)
      : (await getEngine().queryRows(`SELECT COLUMNS(*)::VARCHAR FROM ${scan}`)).map(Object.values);
    const runQuery = await getQueryFunction();
    const actual = await runQuery(`SELECT COLUMNS(*)::VARCHAR FROM ${name}`);
    assert.equal(sortRows(actual.map(Object.values)), sortRows(expected));
  });
}

test.run();
