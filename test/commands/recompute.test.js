import { test } from "uvu";
import * as assert from "uvu/assert";
import { executeRun } from "../../src/commands/backfill.ts";
import { verifyLake } from "../../src/commands/verify.ts";
import { createDefinitionsLoader } from "../../src/pipeline/definitions.ts";
import { withSession } from "../../src/pipeline/session.ts";
import { listKeys, queryTotals, replaceLakeFile } from "../lake/support.js";
import { injectWrongPartition, listFindings } from "../support/corruption.js";
import {
  createTestProject,
  expectSuccess,
  formatDay,
  getPartitionCounts,
  toConfigFile,
  toSchemaFile,
} from "../support/project.js";
import { recordRequests } from "../support/stores.js";
import { createDailySalesFiles, createSalesFile, defineSales, totals } from "../support/tables.js";

const now = formatDay(4);
const createProject = (tables, files) =>
  createTestProject(
    { "schemas/t.ts": toSchemaFile(...tables), ...createDailySalesFiles([1, 2, 3]), ...files },
    { now },
  );
const describeMismatch = (table, dayNumber) =>
  `${table} ${formatDay(dayNumber)}: a rebuild gives other values in 1 row`;

test("--recompute finds a substituted row, however slightly it differs, and --repair replaces it", async () => {
  const expressions = {
    integer: "amount",
    large_double: "1234567890123.0::DOUBLE + amount",
    last_digit: "0.1::DOUBLE + amount * 1e-16",
    small_float: "(1 + amount * 1e-6)::FLOAT",
    nested: "[1 + amount * 1e-12]",
    zero: "CASE WHEN amount = 7 THEN '-0.0' ELSE '0.0' END::DOUBLE",
    null_text: "CASE WHEN amount = 7 THEN 'NULL' END",
    integer_sum: "sum(1e14::DOUBLE + amount)",
    cents_sum: "sum(123456789.5::DOUBLE + amount / 100)",
  };
  const tables = Object.entries(expressions).map(
    ([name, sql]) => `model("m_${name}", { sql: "SELECT ${sql} AS x FROM sales" })`,
  );
  const project = await createProject([defineSales(), ...tables]);
  const alternateProject = await createProject([defineSales(), ...tables], {
    [`landing/sales/${formatDay(2)}.csv`]: createSalesFile([2, 2, 7]),
  });
  for (const testProject of [project, alternateProject]) await expectSuccess(testProject.backfill());
  const names = Object.keys(expressions).map((name) => `m_${name}`);
  for (const name of names) await injectWrongPartition(project, alternateProject, name, 2);
  assert.equal(await listFindings(project), []);
  const expected = names.map((name) => describeMismatch(name, 2));
  assert.equal((await listFindings(project, { recompute: true })).sort(), expected.sort());
  const { ok, repaired } = await project.verify({ recompute: true, repair: true });
  assert.equal([ok, repaired.rebuiltPartitions], [true, names.length]);
});

test("--recompute accepts the rounding error of a floating-point sum", async () => {
  const tables = [
    defineSales(),
    `model("m", { sql: "SELECT 'a' AS k, sum(0.1::DOUBLE + amount * 1e-16) AS x FROM sales" })`,
  ];
  const project = await createProject(tables);
  const alternateProject = await createProject(tables, {
    [`landing/sales/${formatDay(2)}.csv`]: createSalesFile([2, 2, 7]),
  });
  for (const testProject of [project, alternateProject]) await expectSuccess(testProject.backfill());
  const rowsBefore = await project.rows("FROM m ORDER BY ds");
  await injectWrongPartition(project, alternateProject, "m", 2);
  assert.not.equal(await project.rows("FROM m ORDER BY ds"), rowsBefore);
  assert.equal(await listFindings(project, { recompute: true }), []);
});

test("--recompute finds an error that appears only in batches, in a model or in an inlined view", async () => {
  const view = totals.replace("grain:", "materialize: false, grain:");
  const reader = `model("reader", { sql: "SELECT sum(total) AS total FROM totals", ranges: { totals: { before: "all" } } })`;
  for (const [tables, expected] of [
    [[totals], [describeMismatch("totals", 2)]],
    [
      [view, reader],
      [describeMismatch("reader", 2), describeMismatch("reader", 3)],
    ],
  ]) {
    const { dir } = await createProject([defineSales(), ...tables]);
    // The build and the check share the faulty compiler output.
    const definitions = await createDefinitionsLoader(dir).loadDefinitions();
    const table = definitions.graph.tables.find(({ name }) => name === "totals");
    table.batchedSql = `SELECT * REPLACE (total + (__p = 1)::INT AS total) FROM (${table.batchedSql})`;
    await withSession(dir, definitions, { now }, true, (session) =>
      expectSuccess(executeRun(session, { command: "backfill", allowsRestatement: true }, {})),
    );
    const runVerify = (options) =>
      withSession(dir, definitions, { now }, false, (session) => verifyLake(session, options));
    const { findings } = await runVerify({ recompute: true });
    assert.equal(
      findings.map(({ where, message }) => `${where}: ${message}`),
      expected,
    );
    // A repair builds one partition at a time, but still inlines all the periods that it reads of a view.
    assert.is((await runVerify({ recompute: true, repair: true })).ok, !tables.includes(view));
  }
});

const defineScaledTotals = (sql = "true") => `model("totals", { from: "sales", stages: [filter("${sql}"),
  map({ reads: "amount", columns: { total: "int" }, fn: ({ amount }) => ({ total: globalThis.scaleAmount(amount) }) })] })`;

/** Sets the multiplier of the `map` function, and returns an array that records its inputs from now on. */
function setFactor(factor) {
  const inputs = [];
  globalThis.scaleAmount = (amount) => inputs.push(amount) && amount * factor;
  return inputs;
}

test("--recompute finds a wrong cached map output, and neither reads nor writes the cache", async () => {
  const project = await createProject([defineSales(), defineScaledTotals()]);
  setFactor(10);
  await expectSuccess(project.backfill());
  setFactor(1);
  const requests = await recordRequests(async (options) => {
    const expected = [1, 2, 3].map((dayNumber) => describeMismatch("totals", dayNumber));
    assert.equal(await listFindings(project, { ...options, recompute: true }), expected);
  });
  assert.equal(
    requests.filter((request) => /memos|^(put|adopt)/.test(request)),
    [],
  );
  assert.equal(await listFindings(project, { recompute: true, repair: true }), []);
  assert.equal(await queryTotals(project), [1, 2, 3]);
});

test("--force calls the function once per distinct input, and later runs use the new outputs", async () => {
  const project = await createProject([defineSales(), defineScaledTotals()], {
    "fde.config.ts": toConfigFile({ batchLimit: 1 }),
    "landing/sales/more.csv": createSalesFile([9, 3, 2]),
  });
  const readTotals = async () => (await project.rows("SELECT total FROM totals ORDER BY ds, id")).flat();
  setFactor(1);
  await expectSuccess(project.backfill());
  // Ten iterations, so that the cache's files are merged at some point, with outputs that both increase and decrease.
  for (const factor of [5, 2, 9, 3, 8, 4, 7, 6, 11, 10]) {
    const inputs = setFactor(factor);
    await expectSuccess(project.backfill({ tables: ["totals"], from: formatDay(2), force: true }));
    assert.equal(
      [inputs.sort(), await readTotals()],
      [
        [2, 3],
        [1, 2 * factor, 3 * factor, 2 * factor],
      ],
    );
  }
  const inputs = setFactor(0);
  for (const [condition, expectedCounts] of [
    ["id > 0", { totals: 3 }],
    ["true", {}],
  ]) {
    project.write({ "schemas/t.ts": toSchemaFile(defineSales(), defineScaledTotals(condition)) });
    assert.equal(getPartitionCounts(await expectSuccess(project.backfill())), expectedCounts);
    assert.equal([inputs, await readTotals()], [[], [1, 20, 30, 20]]);
  }
});

test("a cached map output is not used if its file is corrupt but still readable", async () => {
  const project = await createProject([defineSales(), defineScaledTotals()]);
  setFactor(1);
  await expectSuccess(project.backfill());
  for (const key of listKeys(project, "_fde/memos").filter((fileKey) => fileKey.endsWith(".parquet")))
    replaceLakeFile(project, key, (bytes) =>
      Buffer.from(bytes.toString("latin1").replace("DuckDB", "DuckDC"), "latin1"),
    );
  const inputs = setFactor(1);
  project.write({ "schemas/t.ts": toSchemaFile(defineSales(), defineScaledTotals("id > 0")) });
  await expectSuccess(project.backfill());
  assert.equal(inputs.sort(), [1, 2, 3]);
});

test.run();
