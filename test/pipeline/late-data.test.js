import { readFileSync, renameSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import {
  createTestProject,
  expectSuccess,
  formatDay,
  getPartitionCounts,
  listDays,
  toCsv,
  toSchemaFile,
} from "../support/project.js";
import {
  createDailySalesFiles,
  createSalesFile,
  createStockFile,
  createUsersFile,
  cumulative,
  defineSales,
  defineStock,
  defineUsers,
  totals,
} from "../support/tables.js";

/** Calls `runCommand`, and returns its report and the published paths that it changed. */
async function trackChangedPaths(project, runCommand) {
  const before = project.published();
  const report = await expectSuccess(runCommand());
  const after = project.published();
  return { report, paths: Object.keys({ ...before, ...after }).filter((path) => before[path] !== after[path]) };
}

test("a late event rewrites only its day and that day's readers", async () => {
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(defineSales(), totals),
    ...createDailySalesFiles(listDays(1, 30)),
  });
  await expectSuccess(project.run());
  project.write({ [`landing/sales/${formatDay(31)}.csv`]: createSalesFile([99, 3, 100]) });
  const { report, paths } = await trackChangedPaths(project, project.run);
  assert.equal(getPartitionCounts(report), { sales: 1, totals: 1 });
  assert.equal(paths, [`sales/ds=${formatDay(3)}/data.parquet`, `totals/ds=${formatDay(3)}/data.parquet`]);
  assert.equal(await project.rows(`SELECT total FROM totals WHERE ds = '${formatDay(3)}'`), [[103]]);
});

test("a corrected change affects only the days before a later change supersedes it", async () => {
  const createChangeFile = (day, plan = `plan${day}`) => ({
    [`landing/users/${formatDay(day)}.csv`]: createUsersFile([day === 90 || day === 92 ? 0 : day, day, day, plan]),
  });
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(
      defineUsers(),
      `model("plans", { sql: "SELECT max(plan) FILTER (id = 0) AS plan FROM users" })`,
    ),
    ...Object.assign({}, ...listDays(1, 100).map((day) => createChangeFile(day))),
  });
  await expectSuccess(project.run());
  project.write(createChangeFile(90, "corrected"));
  const { report, paths } = await trackChangedPaths(project, project.run);
  assert.equal(
    paths.filter((path) => path.startsWith("users/")),
    [90, 91].map((day) => `users/ds=${formatDay(day)}/data.parquet`),
  );
  assert.is(report.tables.plans.computed, 2);
  assert.equal(
    await project.rows(
      `SELECT list(plan ORDER BY ds) FROM plans WHERE ds BETWEEN '${formatDay(89)}' AND '${formatDay(92)}'`,
    ),
    [[[null, "corrected", "corrected", "plan92"]]],
  );
});

test("the same rows in a different order recompute nothing downstream", async () => {
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(defineSales(), totals),
    "landing/sales/a.csv": createSalesFile([1, 1, 1], [2, 1, 2]),
  });
  await expectSuccess(project.run());
  project.write({ "landing/sales/a.csv": createSalesFile([2, 1, 2], [1, 1, 1]) });
  const { report, paths } = await trackChangedPaths(project, project.run);
  assert.equal([getPartitionCounts(report), paths], [{ sales: 1 }, []]);
});

test("1,000 small files for one partition produce one Parquet file", async () => {
  const files = listDays(1, 1000).map((id) => [`landing/sales/${id}.csv`, createSalesFile([id, 1, 1, "00:30"])]);
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(defineSales('grain: "hour"')),
    ...Object.fromEntries(files),
  });
  await expectSuccess(project.run());
  assert.equal(Object.keys(project.published()), [`sales/ds=${formatDay(1)}/hour=00/data.parquet`]);
  assert.equal(await project.rows("SELECT count(DISTINCT id), count(*) FROM sales"), [[1000, 1000]]);
});

test("dumps can be delivered in any order", async () => {
  const project = await createTestProject({ "schemas/t.ts": toSchemaFile(defineStock()) });
  for (const day of [3, 1, 2]) {
    project.write(createStockFile(day, [1, day * 10]));
    assert.equal(getPartitionCounts(await expectSuccess(project.run())), { stock: 1 });
    assert.equal(await project.rows("FROM stock_latest"), [[1, 30, formatDay(3)]]);
  }
  assert.equal(
    await project.rows("SELECT units, ds FROM stock ORDER BY ds"),
    listDays(1, 3).map((day) => [day * 10, formatDay(day)]),
  );
});

test("a delete overrides a later-dated change with a lower order value, in any delivery order and across months", async () => {
  const deliveries = [
    createUsersFile([1, 2, 3]),
    createUsersFile([1, 5, 2, "pro"]),
    createUsersFile([1, 5, 2, "pro"], [1, 33, 2, "pro"]),
  ];
  for (const order of [
    [0, 1, 2],
    [0, 2, 1],
    [1, 0, 2],
    [1, 2, 0],
    [2, 0, 1],
    [2, 1, 0],
  ]) {
    const project = await createTestProject({
      "schemas/t.ts": toSchemaFile(defineUsers()),
      "landing/users/base.csv": createUsersFile([1, -3, 1, "free"], [2, 34, 9, "free"]),
    });
    for (const index of order) {
      project.write({ [`landing/users/${index}.csv`]: deliveries[index] });
      await expectSuccess(project.run());
    }
    assert.equal(await project.rows("FROM users ORDER BY ds"), [
      [1, "free", formatDay(1)],
      [2, "free", formatDay(34)],
    ]);
  }
});

test("a correction propagates to the later periods of a cumulative model", async () => {
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(defineSales(), cumulative),
    ...createDailySalesFiles(listDays(1, 4)),
  });
  await expectSuccess(project.run());
  project.write({ [`landing/sales/${formatDay(2)}.csv`]: createSalesFile([2, 2, 5]) });
  assert.equal(getPartitionCounts(await expectSuccess(project.run())), { sales: 1, cumulative: 3 });
  assert.equal(await project.rows("SELECT list(total ORDER BY ds) FROM cumulative"), [[[1, 6, 9, 13]]]);
});

test("a renamed, copied, touched or deleted file is loaded exactly once", async () => {
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(defineSales()),
    "landing/sales/a.csv": createSalesFile([1, 1, 1]),
  });
  const getLandingPath = (name) => join(project.dir, "landing/sales", name);
  const readAmounts = () => project.rows("SELECT amount FROM sales");
  await expectSuccess(project.run());
  utimesSync(getLandingPath("a.csv"), 1, 1);
  assert.is((await project.run()).commit, null);
  project.write({ "landing/sales/copy.csv": readFileSync(getLandingPath("a.csv")) });
  renameSync(getLandingPath("a.csv"), getLandingPath("b.csv"));
  assert.equal(getPartitionCounts(await expectSuccess(project.run())), {});
  project.write({ "landing/sales/copy.csv": null, "landing/sales/b.csv": createSalesFile([1, 1, 2]) });
  await expectSuccess(project.run());
  assert.equal(await readAmounts(), [[2]], "an edit replaces the rows of the file's former names too");
  project.write({ "landing/sales/b.csv": null });
  await expectSuccess(project.backfill({ force: true }));
  assert.equal(await readAmounts(), [[2]]);
});

test("a renamed file takes the rank of its new path", async () => {
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(defineSales('key: "id"')),
    "landing/sales/b.csv": createSalesFile([1, 1, 2]),
    "landing/sales/z.csv": createSalesFile([1, 1, 26]),
  });
  await expectSuccess(project.run());
  renameSync(join(project.dir, "landing/sales/z.csv"), join(project.dir, "landing/sales/a.csv"));
  await expectSuccess(project.run());
  assert.equal(await project.rows("SELECT amount FROM sales"), [[2]]);
});

test("identical dumps for two days build two partitions", async () => {
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(defineStock()),
    ...createStockFile(1, [1, 5]),
    ...createStockFile(2, [1, 5]),
  });
  assert.equal(getPartitionCounts(await expectSuccess(project.run())), { stock: 2 });
});

test("a changed file that loses a whole period is rejected unless onChange is set", async () => {
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(defineSales()),
    "landing/sales/a.csv": createSalesFile([1, 1, 1], [2, 2, 2]),
  });
  const readIds = async () => (await project.rows("SELECT id FROM sales ORDER BY id")).flat();
  await expectSuccess(project.run());
  project.write({ "landing/sales/a.csv": createSalesFile([2, 2, 2], [3, 3, 3]) });
  const { problems } = await project.run();
  assert.match(problems[0].message, /landing\/sales\/a.csv: .* no longer has rows for 2024-01-01.*onChange: "append"/);
  assert.equal(await readIds(), [1, 2]);
  project.write({ "schemas/t.ts": toSchemaFile(defineSales('key: "id"', '{ onChange: "append" }')) });
  await expectSuccess(project.backfill());
  assert.equal(await readIds(), [1, 2, 3]);
  project.write({ "schemas/t.ts": toSchemaFile(defineSales("", '{ onChange: "replace" }')) });
  await expectSuccess(project.backfill());
  assert.equal(await readIds(), [2, 3]);
});

test("a key's rows are ranked by order, then path, then line, and a snapshot event keeps its newest delivery", async () => {
  const defineNamedSales = (name, options) => defineSales(options).replace('"sales"', `"${name}"`);
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(
      defineNamedSales("by_path", 'key: "id"'),
      defineNamedSales("by_order", 'key: "id", order: "at"'),
      defineNamedSales("whole", 'mode: "snapshot"'),
      defineNamedSales("whole_by_order", 'mode: "snapshot", order: "at"'),
    ),
    "landing/sales/b.csv": createSalesFile([1, 1, 30], [1, 1, 20]),
  });
  await expectSuccess(project.run());
  project.write({ "landing/sales/a.csv": createSalesFile([1, 1, 10, "13:00"], [2, 1, 40]) });
  await expectSuccess(project.run());
  const readAmounts = async (name) => (await project.rows(`SELECT amount FROM ${name} ORDER BY amount`)).flat();
  assert.equal(await readAmounts("by_path"), [20, 40]);
  assert.equal(await readAmounts("by_order"), [10, 40]);
  assert.equal(await readAmounts("whole"), [20, 30]);
  assert.equal(await readAmounts("whole_by_order"), [10, 40]);
});

test("editing a static entity rebuilds its readers, and every change overrides the bootstrap", async () => {
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(
      defineUsers('bootstrap: files("landing/base.csv")'),
      `entity("prices", { mode: "static", key: "plan", columns: { plan: "varchar", price: "int" }, source: files("landing/prices.csv") })`,
      `model("billed", { from: "users", stages: [lookup("prices", { on: "plan", columns: ["price"] })] })`,
    ),
    "landing/base.csv": toCsv("id,plan", "1,free", "2,pro"),
    "landing/users/a.csv": createUsersFile([1, 2, -7, "pro"]),
    "landing/prices.csv": toCsv("plan,price", "free,0", "pro,9"),
  });
  await expectSuccess(project.run());
  project.write({ "landing/prices.csv": toCsv("plan,price", "free,1", "pro,10") });
  assert.equal(getPartitionCounts(await expectSuccess(project.run())), { prices: 1, billed: 2 });
  assert.equal(await project.rows("SELECT sum(price) FROM billed GROUP BY ds ORDER BY ds"), [[11], [20]]);
});

test.run();
