// A second checkout, with its own landing files and sources, works on a branch of the production lake.
import { readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { filterEvents, runSchedule } from "../support/clock.js";
import { corruptFile, getObjectKey, listFindings } from "../support/corruption.js";
import { createLakeSearch } from "../support/erasure.js";
import { listFiles, readLake } from "../support/format.js";
import { withPostgres } from "../support/postgres.js";
import {
  createTestProject,
  expectError,
  expectSuccess,
  formatDay,
  getPartitionCounts,
  toConfigFile,
  toCsv,
  toSchemaFile,
} from "../support/project.js";
import { createSalesFile, defineSales, totals } from "../support/tables.js";

const postgresTest = withPostgres(test);

const BRANCH = "try";

/** Opens `production` on main, and `checkout` on a branch of the same lake. */
async function createCheckouts(tables, checkoutTables = tables, checkoutConfig = {}) {
  const production = await createTestProject({ "schemas/t.ts": toSchemaFile(...tables) });
  const lake = join(production.dir, "lake");
  const checkout = await createTestProject(
    { "schemas/t.ts": toSchemaFile(...checkoutTables), "fde.config.ts": toConfigFile({ lake, ...checkoutConfig }) },
    { branch: BRANCH },
  );
  return { production, checkout, lake };
}

/** Writes a sales file for day 1 with one row for each of `amounts`. */
const writeSales = (project, name, ...amounts) =>
  project.write({ [`landing/sales/${name}.csv`]: createSalesFile(...amounts.map((amount) => [amount, 1, amount])) });

/** Runs each of `projects` in order. Returns the values of the first column of `sql` in each. */
async function runAndQuery(projects, sql, options) {
  const results = [];
  for (const project of projects) {
    await expectSuccess(project.run(options));
    results.push((await project.rows(sql)).map(([value]) => value));
  }
  return results;
}

const readAmounts = (...projects) =>
  runAndQuery(projects, "SELECT amount FROM sales ORDER BY amount", { now: formatDay(2) });

const atDay = (dayNumber) => ({ now: `${formatDay(dayNumber)}T01:00:00Z`, capture: true });

test("a branch sees main's files, main sees none of the branch's, and deleting the branch frees them", async () => {
  const { production, checkout, lake } = await createCheckouts([defineSales(), totals]);
  writeSales(production, "corrected", 100);
  await readAmounts(production);
  writeSales(checkout, "corrected", 1);
  writeSales(checkout, "test", 8675309);
  assert.equal(await readAmounts(checkout, production), [[1, 8675309], [100]]);
  writeSales(production, "later", 200);
  assert.equal(await readAmounts(production, checkout), [
    [100, 200],
    [1, 200, 8675309],
  ]);
  await production.gc({ retention: "0h" });
  assert.equal((await checkout.verify({ recompute: true })).findings, []);

  await checkout.deleteBranch(BRANCH, { branch: "main" });
  await production.gc({ retention: "0h" });
  assert.equal([listFiles(join(lake, "_fde/raw")).length, readLake(lake).rawFiles.length], [2, 2]);
  rmSync(join(checkout.dir, "landing"), { recursive: true });
  writeSales(checkout, "new", 5);
  assert.equal(await readAmounts(checkout, production), [
    [5, 100, 200],
    [100, 200],
  ]);
});

test("main reuses what a branch computed from the same file, and keeps the file when the branch is deleted", async () => {
  const { production, checkout } = await createCheckouts([defineSales(), totals]);
  for (const project of [production, checkout]) writeSales(project, "first", 1);
  assert.equal(getPartitionCounts(await checkout.backfill()), { sales: 1, totals: 1 });
  assert.equal(getPartitionCounts(await expectSuccess(production.backfill())), {});
  assert.is((await expectSuccess(checkout.backfill())).commit, null);
  await production.deleteBranch(BRANCH);
  rmSync(join(production.dir, "landing/sales/first.csv"));
  await production.gc({ retention: "0h" });
  assert.equal((await production.verify({ recompute: true })).findings, []);
  assert.equal(await readAmounts(production), [[1]]);
});

test("a branch's retractions, restorations and renames are its own, and main's reach it", async () => {
  const { production, checkout } = await createCheckouts([defineSales()]);
  for (const amount of [1, 2, 3, 4]) writeSales(production, amount, amount);
  await readAmounts(production);
  await production.retract("landing/sales/1.csv");
  await checkout.retract("landing/sales/1.csv", { undo: true });
  await checkout.retract("landing/sales/2.csv");
  writeSales(checkout, "renamed", 3);
  await readAmounts(checkout);
  writeSales(checkout, "renamed", 30);
  writeSales(checkout, 4, 40);
  assert.equal(await readAmounts(checkout, production), [
    [1, 30, 40],
    [2, 3, 4],
  ]);
  writeSales(production, 5, 5);
  for (const project of [checkout, production]) writeSales(project, 6, 6);
  await readAmounts(checkout, production);
  for (const name of [2, 4, 5, 6]) await production.retract(`landing/sales/${name}.csv`);
  await production.retract("landing/sales/2.csv", { undo: true });
  assert.equal(await readAmounts(checkout, production), [
    [1, 30, 40],
    [2, 3],
  ]);
});

test("a file that a branch cannot read under its name does not fail main's file with the same bytes", async () => {
  const { production, checkout } = await createCheckouts([defineSales().replace("*.csv", "*")]);
  checkout.write({ "landing/sales/misnamed.parquet": createSalesFile([1, 1, 1]) });
  assert.not.ok((await checkout.run()).ok);
  writeSales(production, "first", 1);
  assert.equal(await readAmounts(production), [[1]]);
});

test("a branch and main each keep their own capture of an undated dump", async () => {
  const stock = `entity("stock", { mode: "snapshot", key: "id", columns: { id: "int" }, source: files("landing/stock/*.csv") })`;
  const { production, checkout } = await createCheckouts([stock]);
  production.write({ "landing/stock/part-a.csv": toCsv("id", "1") });
  checkout.write({ "landing/stock/part-b.csv": toCsv("id", "9") });
  const sql = "SELECT id FROM stock ORDER BY ds, id";
  assert.equal(await runAndQuery([checkout, production, checkout], sql, atDay(2)), [[9], [1], [9]]);
  assert.equal(await runAndQuery([production, checkout], sql, atDay(3)), [
    [1, 1],
    [9, 1],
  ]);
});

test("a branch and main each keep their own pull of a period", async () => {
  const calls = `event("calls", { time: "at", columns: { n: "int", at: "date" },
    source: rows(async function* ({ ds }) { yield { n: globalThis.getSourceValue(), at: ds }; }) })`;
  const { production, checkout } = await createCheckouts([calls]);
  let pullCount = 0;
  globalThis.getSourceValue = () => ++pullCount;
  const sql = "SELECT n FROM calls ORDER BY ds";
  assert.equal(await runAndQuery([checkout, production, checkout], sql, atDay(2)), [[1], [2], [1]]);
  assert.equal(await runAndQuery([production, checkout], sql, atDay(3)), [
    [2, 3],
    [1, 3],
  ]);
});

postgresTest("a branch's snapshots and cursor come from its own database", async (db, server) => {
  const staging = await server.newDatabase();
  const defineTables = ({ url }) => [
    `entity("users", { mode: "snapshot", key: "n", columns: { n: "int" }, source: postgres({ url: "${url}", table: "items", name: "all" }) })`,
    `event("clicks", { time: "at", columns: { n: "int", at: "date" },
      source: postgres({ url: "${url}", table: "items", cursor: "n", lookback: 0 }) })`,
  ];
  const insertItem = ({ sql }, value) => sql(`INSERT INTO items VALUES (${value}, '${formatDay(1)}')`);
  const { production, checkout } = await createCheckouts(defineTables(db), defineTables(staging));
  for (const database of [db, staging]) await database.sql("CREATE TABLE items (n int, at date)");
  for (const database of [db, staging]) await insertItem(database, 1);
  await expectSuccess(production.run(atDay(2)));
  await insertItem(staging, 900);
  await expectSuccess(checkout.run(atDay(3)));
  for (const value of [2, 3]) {
    await insertItem(db, value);
    await expectSuccess(production.run(atDay(3)));
  }
  await insertItem(staging, 901);
  const sql = "SELECT list(n ORDER BY n) FROM (SELECT n FROM clicks UNION ALL SELECT -n FROM users_latest)";
  assert.equal(await runAndQuery([checkout, production], sql, atDay(3)), [
    [[-900, -1, 1, 900, 901]],
    [[-2, -1, 1, 2, 3]],
  ]);
});

test("a branch writes no published file, and neither it nor its scheduler collects garbage", async () => {
  const checkoutConfig = { publish: ["iceberg"], retention: "0h" };
  const { production, checkout, lake } = await createCheckouts([defineSales()], [defineSales()], checkoutConfig);
  for (const amount of [1, 2]) {
    writeSales(production, "first", amount);
    await readAmounts(production);
  }
  const getPublishedState = () => [
    production.published(),
    statSync(join(lake, "views.sql")).mtimeMs,
    listFiles(join(lake, "_fde/iceberg")),
  ];
  const stateBefore = getPublishedState();
  writeSales(checkout, "test", 9);
  const events = await runSchedule(checkout, `${formatDay(2)}T01:00:00Z`, () => true);
  assert.equal([filterEvents(events, "ran").length, filterEvents(events, "collected")], [1, []]);
  assert.match((await expectError(checkout.gc())).message, "no --branch");
  await checkout.deleteBranch(BRANCH, { branch: "main" });
  assert.equal(getPublishedState(), stateBefore);
  assert.equal(await production.rows("SELECT amount FROM sales", { at: 1 }), [[1]]);
});

for (const [title, fileOptions, isDeleted] of [
  ["a branch", "{}", false],
  ["a deleted branch without raw copies", "{ keep: false }", true],
]) {
  test(`an erasure removes a record that was delivered only to ${title}`, async () => {
    const { production, checkout } = await createCheckouts([defineSales()], [defineSales("", fileOptions)]);
    writeSales(production, "first", 1);
    writeSales(checkout, "test", 8675309);
    await readAmounts(production, checkout);
    if (isDeleted) await production.deleteBranch(BRANCH);
    const findRecord = createLakeSearch(/8675309/);
    assert.not.equal(await findRecord(production), []);
    assert.ok((await production.erase("id", "8675309")).ok);
    assert.equal(await findRecord(production), []);
    assert.equal(await readAmounts(checkout, production), [[1], [1]]);
  });
}

test("a repair restores every branch's files, and names the branch whose file it cannot restore", async () => {
  const { production, checkout, lake } = await createCheckouts([defineSales(), totals]);
  writeSales(production, "first", 1);
  await readAmounts(production);
  checkout.write({ "landing/sales/test.csv": createSalesFile([9, 2, 9]) });
  await expectSuccess(checkout.backfill());
  corruptFile(production, await getObjectKey(production, "totals", 1));
  rmSync(join(lake, `totals/ds=${formatDay(1)}/data.parquet`));
  assert.equal(await listFindings(production, { repair: true }), []);
  assert.equal(await listFindings(checkout), []);

  const isBranchCopy = (name) => readFileSync(join(lake, "_fde/raw", name), "utf8").includes(formatDay(2));
  corruptFile(production, `_fde/raw/${listFiles(join(lake, "_fde/raw")).find(isBranchCopy)}`);
  assert.equal(await listFindings(production), []);
  assert.match((await listFindings(production, { repair: true })).join(), `fde verify --repair --branch ${BRANCH}`);
  assert.equal(await listFindings(checkout, { repair: true }), []);
});

test.run();
