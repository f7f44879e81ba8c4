import { existsSync, readFileSync, rmSync, statSync } from "node:fs";
import { DuckDBInstance } from "@duckdb/node-api";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { createLakeWithTwoCommits, getLakePath, LATE, listKeys, replaceLakeFile } from "../lake/support.js";
import { createTestProject, expectError, expectSuccess, toConfigFile, toSchemaFile } from "../support/project.js";
import { failStoreOperations, recordRequests } from "../support/stores.js";
import { FORMAT_READERS } from "../support/table-formats.js";
import { allTypes, createDailySalesFiles, createSalesFile, defineSales, totals } from "../support/tables.js";

const ALL_FORMATS = { "fde.config.ts": toConfigFile({ publish: ["hive", "iceberg", "delta"] }) };
const LATEST_KEY = "sales_latest/data.parquet";
const largeSales = `model("large", { sql: "SELECT id, 'a' AS filename FROM sales WHERE amount > 100" })`;

const assertVerified = async (project) => assert.equal((await project.verify()).findings, []);
const listFindingLocations = async (project) => (await project.verify()).findings.map(({ where }) => where);

/** Loads the script `name` into a plain DuckDB, and returns a function that queries it. */
async function loadScript(project, name) {
  const connection = await (await DuckDBInstance.create()).connect();
  await connection.run(readFileSync(getLakePath(project, name), "utf8"));
  return async (sql) => (await connection.runAndReadAll(sql)).getRowsJson();
}

/** Asserts that the views that `queryLive` loaded earlier, and the open `_latest` tables, match the head. */
async function assertCurrent(project, queryLive, tables) {
  const queryHead = await loadScript(project, "views.sql");
  for (const table of tables) {
    for (const name of [table, `${table}_latest`]) {
      const sql = `SELECT typeof(t), t::VARCHAR FROM ${name} AS t ORDER BY ALL`;
      assert.equal(await queryLive(sql), await queryHead(sql), name);
    }
    const expectedDays = (await project.rows(`SELECT DISTINCT ds::VARCHAR FROM ${table}_latest`)).flat();
    for (const readFiles of Object.values(FORMAT_READERS)) {
      const files = await readFiles(getLakePath(project), `${table}_latest`);
      assert.equal(
        files.map((file) => /\d{4}-\d\d-\d\d/.exec(file)[0]),
        expectedDays,
      );
    }
  }
  await assertVerified(project);
}

test("_latest files, tables and live views follow new partitions, empty partitions, rollback, erasure and gc", async () => {
  const hourly = defineSales(`grain: "hour"`).replace('"sales"', '"hourly"');
  const schema = { "schemas/all.ts": toSchemaFile(defineSales(), hourly, largeSales) };
  const project = await createLakeWithTwoCommits({ ...ALL_FORMATS, ...schema });
  const queryLive = await loadScript(project, "views-live.sql");
  const steps = [
    [{}, []],
    [{ "landing/sales/4.csv": createSalesFile([40, 4, 400], [41, 4, 410]) }, [["40"], ["41"]]],
    [createDailySalesFiles([5]), []],
  ];
  for (const [files, expectedIds] of steps) {
    project.write(files);
    await expectSuccess(project.run());
    assert.equal(await queryLive("SELECT id::VARCHAR FROM large_latest WHERE filename = 'a' ORDER BY 1"), expectedIds);
    await assertCurrent(project, queryLive, ["sales", "hourly", "large"]);
  }
  await project.rollback(3);
  assert.equal(await queryLive("SELECT id, ds FROM large_latest WHERE id = 41"), [[41, "2024-01-04"]]);
  assert.ok((await project.erase("id", "41")).ok);
  await project.gc({ retention: "0h" });
  assert.equal(await queryLive("SELECT id FROM large"), [[40]]);
  await assertCurrent(project, queryLive, ["sales", "hourly", "large"]);
});

test("every type is published exactly, and a live view fails once a column's type has changed", async () => {
  const defineSchema = (valueSql) => ({
    "schemas/all.ts": toSchemaFile(defineSales(), allTypes, `model("v", { sql: "SELECT ${valueSql} FROM sales" })`),
  });
  const project = await createTestProject({ ...defineSchema("id AS x"), ...createDailySalesFiles([1]) });
  await expectSuccess(project.run());
  const [queryLive, queryHead] = [await loadScript(project, "views-live.sql"), await loadScript(project, "views.sql")];
  for (const sql of ["FROM types", "FROM types_latest", "SELECT column_type FROM (DESCRIBE types_latest)"])
    assert.equal(await queryLive(sql), await queryHead(sql));

  project.write({ ...defineSchema("id AS x, 1 AS y"), ...createDailySalesFiles([2]) });
  await expectSuccess(project.run());
  assert.equal(await queryLive("SELECT x FROM v ORDER BY ds"), [[1], [2]]);
  project.write({ ...defineSchema("id / 2 AS x"), ...createDailySalesFiles([3]) });
  await expectSuccess(project.run());
  assert.match(await queryLive("FROM v").catch(({ message }) => message), /columns of v have changed/);
  const queryReloaded = await loadScript(project, "views-live.sql");
  assert.equal((await queryReloaded("SELECT x FROM v ORDER BY ds")).flat(), [1, 2, 1.5]);
});

test("a run that leaves the newest partition unchanged makes no request for _latest", async () => {
  const project = await createTestProject({
    ...ALL_FORMATS,
    "schemas/all.ts": toSchemaFile(defineSales(), totals),
    ...createDailySalesFiles([1, 3]),
  });
  await expectSuccess(project.run());
  for (const files of [{}, LATE]) {
    project.write(files);
    const requests = await recordRequests(project.run);
    assert.equal(
      requests.filter((request) => request.includes("_latest")),
      [],
    );
  }
});

test("verify finds a corrupt, outdated or missing _latest file, and a repair replaces it", async () => {
  const project = await createLakeWithTwoCommits();
  const outdatedBytes = readFileSync(getLakePath(project, LATEST_KEY));
  project.write(createDailySalesFiles([4]));
  await expectSuccess(project.run());
  const faults = [
    () => replaceLakeFile(project, LATEST_KEY, () => outdatedBytes),
    () => replaceLakeFile(project, LATEST_KEY, (bytes) => bytes.fill(bytes[10] ^ 1, 10, 11)),
    () => rmSync(getLakePath(project, LATEST_KEY)),
  ];
  for (const injectFault of faults) {
    injectFault();
    assert.equal(await listFindingLocations(project), [LATEST_KEY]);
    assert.equal((await project.verify({ repair: true })).findings, []);
  }
});

test("the next run publishes _latest after an interrupted run, and in a lake that has none", async () => {
  const project = await createLakeWithTwoCommits(ALL_FORMATS);
  project.write(createDailySalesFiles([4]));
  await expectError(project.run({ wrapStore: failStoreOperations((_, key) => key === LATEST_KEY) }));
  await expectSuccess(project.run());
  await assertVerified(project);
  for (const path of ["views-live.sql", "sales_latest", "_fde/iceberg/sales_latest", "_fde/delta/totals_latest"])
    rmSync(getLakePath(project, path), { recursive: true });
  assert.is((await expectSuccess(project.run())).commit, null);
  await assertVerified(project);
});

test("_latest is deleted with its table, and with its format", async () => {
  const project = await createTestProject({
    ...ALL_FORMATS,
    "schemas/all.ts": toSchemaFile(defineSales()),
    ...createDailySalesFiles([1]),
  });
  await expectSuccess(project.run());
  project.write({ "schemas/all.ts": toSchemaFile(defineSales(), largeSales) });
  await expectSuccess(project.backfill());
  assert.ok(statSync(getLakePath(project, "large_latest/data.parquet")).isFile());
  await project.rollback(1);
  assert.equal(
    listKeys(project).filter((key) => key.includes("large_latest")),
    [],
  );
  project.write({ "fde.config.ts": toConfigFile({ publish: ["delta"] }) });
  await project.unpublish(["hive"]);
  assert.not(existsSync(getLakePath(project, LATEST_KEY)));
  await assertVerified(project);
});

test.run();
