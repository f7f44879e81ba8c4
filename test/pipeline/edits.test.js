import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { Engine } from "../../src/engine/engine.ts";
import {
  createProjectDirectory,
  createTestProject,
  expectError,
  expectSuccess,
  formatDay,
  getPartitionCounts,
  listDays,
  toConfigFile,
  toCsv,
  toSchemaFile,
} from "../support/project.js";
import {
  createDailySalesFiles,
  createSalesFile,
  createStockFile,
  createUsersFile,
  defineSales,
  defineStock,
  defineUsers,
  totals,
} from "../support/tables.js";

/** Returns the rows of `sql` as plain DuckDB reads them through views.sql. */
async function queryPublishedViews({ dir }, sql) {
  const engine = new Engine({ timezone: "UTC", tempDir: createProjectDirectory() });
  await engine.run(readFileSync(join(dir, "lake/views.sql"), "utf8"));
  return engine.queryRows(sql).finally(() => engine.close());
}

const defineTaxed = (rate, extraColumns = "") =>
  `model("taxed", { from: "sales", stages: [derive({ tax: "amount * ${rate}", ${extraColumns} })] })`;
const readers = [
  `model("tax_total", { sql: "SELECT sum(tax) AS tax FROM taxed" })`,
  `model("id_total", { sql: "SELECT sum(id) AS ids FROM taxed" })`,
];

test("an edit rebuilds only a backfill's range and the readers of changed columns, and reverting it reuses cached results", async () => {
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(defineSales(), defineTaxed(2), ...readers),
    ...createDailySalesFiles(listDays(1, 4)),
  });
  const readTaxes = () => project.rows("SELECT list(tax ORDER BY ds) FROM tax_total");
  await expectSuccess(project.run());
  project.write({
    "schemas/t.ts": toSchemaFile(defineSales(), defineTaxed(3), ...readers),
    "landing/sales/late.csv": createSalesFile([9, 1, 10]),
  });
  const runReport = await project.run();
  assert.equal(
    [runReport.ok, getPartitionCounts(runReport), getPartitionCounts(runReport, "outdated")],
    [false, { sales: 1 }, { taxed: 4 }],
  );
  const range = { tables: ["taxed"], from: formatDay(2), to: formatDay(3) };
  const { tables } = await project.backfill({ ...range, dryRun: true });
  assert.equal([tables.taxed.build, tables.tax_total.maybe, tables.id_total.maybe], [2, 2, 2]);
  assert.equal(getPartitionCounts(await project.backfill(range)), { taxed: 2, tax_total: 2 });
  assert.equal(await readTaxes(), [[[2, 6, 9, 8]]]);
  project.write({ "schemas/t.ts": toSchemaFile(defineSales(), defineTaxed(2), ...readers) });
  const revertedReport = await expectSuccess(project.backfill(range));
  assert.equal(
    [getPartitionCounts(revertedReport), getPartitionCounts(revertedReport, "reused")],
    [{}, { taxed: 2, tax_total: 2 }],
  );
  assert.equal(await readTaxes(), [[[2, 4, 6, 8]]]);
});

test("a range backfill builds what it needs upstream, and repairs built readers outside the range", async () => {
  const week = `model("week", { ranges: { sales: { before: "2d" } }, sql: "SELECT sum(amount) AS total FROM sales" })`;
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(defineSales(), week, totals),
    ...createDailySalesFiles(listDays(1, 9)),
  });
  assert.equal(
    getPartitionCounts(
      await expectSuccess(project.backfill({ tables: ["week"], from: formatDay(5), to: formatDay(6) })),
    ),
    {
      sales: 4,
      week: 2,
    },
  );
  project.write({ "landing/sales/late.csv": createSalesFile([99, 3, 100]) });
  assert.equal(
    getPartitionCounts(
      await expectSuccess(project.backfill({ tables: ["sales"], from: formatDay(3), to: formatDay(3) })),
    ),
    {
      sales: 1,
      week: 1,
    },
  );
  assert.equal(await project.rows("SELECT total FROM week ORDER BY ds"), [[112], [15]]);
  const forced = await expectSuccess(
    project.backfill({ tables: ["week"], from: formatDay(5), to: formatDay(6), force: true }),
  );
  assert.equal([getPartitionCounts(forced), forced.commit], [{ week: 2 }, null]);
});

test("a backfill of one table updates built readers through partitions that were not built yet", async () => {
  const copyModel = `model("copy", { sql: "FROM stock" })`;
  const readerModel = `model("seen", { sql: "SELECT units FROM sales, copy" })`;
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(defineSales(), defineStock(), copyModel, readerModel),
    ...createDailySalesFiles([3]),
    ...createStockFile(1, [1, 10]),
  });
  await expectSuccess(project.run());
  project.write({ ...createStockFile(2, [1, 20]), ...createStockFile(9, [1, 90]) });
  assert.equal(getPartitionCounts(await expectSuccess(project.backfill({ tables: ["stock"] }))), {
    stock: 2,
    copy: 1,
    seen: 2,
  });
  assert.equal(await project.rows("SELECT units FROM seen"), [[20]]);
});

test("views.sql computes a view in the project's time zone, regardless of the reader's", async () => {
  const project = await createTestProject({
    "fde.config.ts": toConfigFile({ timezone: "America/New_York" }),
    "schemas/t.ts": toSchemaFile(
      defineSales().replace('at: "timestamp"', 'at: "timestamptz"'),
      `model("v", { materialize: false, sql: "SELECT hour(sales.at)::INT AS h FROM sales" })`,
    ),
    ...createDailySalesFiles([1]),
  });
  await expectSuccess(project.run());
  assert.equal(await queryPublishedViews(project, "SELECT h FROM v"), [{ h: 12 }]);
});

test("a day whose rows are all filtered out reads as no rows, with its columns, and counts as built", async () => {
  const defineFiltered = (minAmount) => `model("kept", { from: "sales", stages: [filter("amount >= ${minAmount}")] })`;
  const countModel = `model("how_many", { sql: "SELECT count(*) AS n FROM kept" })`;
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(defineSales(), defineFiltered(0), countModel),
    ...createDailySalesFiles([1]),
  });
  await expectSuccess(project.run());
  project.write({ "schemas/t.ts": toSchemaFile(defineSales(), defineFiltered(5), countModel) });
  await expectSuccess(project.backfill());
  assert.equal(
    await project.rows("SELECT id, amount, ds FROM kept UNION ALL SELECT id, amount, ds FROM kept_latest"),
    [],
  );
  assert.equal(await queryPublishedViews(project, "SELECT id, amount, ds FROM kept"), []);
  assert.equal(await project.rows("SELECT n FROM how_many"), [[0]]);
  assert.not.ok(Object.keys(project.published()).some((path) => path.startsWith("kept/")));
  assert.is((await project.status()).tables.kept.counts.fresh, 1);
});

test("one view returns exact values across an added column and a widened column", async () => {
  const defineEvent = (columns) =>
    `event("e", { time: "at", columns: { at: "date", ${columns} }, source: files("landing/*.csv") })`;
  const twoDayModel = `model("two_days", { ranges: { e: { before: 1 } }, sql: "SELECT sum(amount) AS total FROM e" })`;
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(defineEvent('amount: "int"'), twoDayModel),
    "landing/1.csv": toCsv("at,amount", `${formatDay(1)},1`),
  });
  await expectSuccess(project.run());
  project.write({
    "schemas/t.ts": toSchemaFile(
      defineEvent('amount: "decimal(12,2)", note: { type: "varchar", optional: true }'),
      twoDayModel,
    ),
    "landing/2.csv": toCsv("at,amount,note", `${formatDay(2)},1.75,new`),
  });
  assert.equal(getPartitionCounts(await expectSuccess(project.run())), { e: 1, two_days: 1 });
  assert.equal(await project.rows("SELECT amount, note FROM e ORDER BY ds"), [
    [1, null],
    [1.75, "new"],
  ]);
  assert.equal(await queryPublishedViews(project, "SELECT amount::VARCHAR AS a FROM e ORDER BY ds"), [
    { a: "1.00" },
    { a: "1.75" },
  ]);
  assert.equal(await project.rows("SELECT total FROM two_days ORDER BY ds"), [[1], [2.75]]);
});

test("a partition that needs a column which an outdated input lacks is blocked, and the error names the backfill", async () => {
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(defineSales(), defineTaxed(2)),
    ...createDailySalesFiles(listDays(1, 3)),
  });
  await expectSuccess(project.run());
  const reader = `model("fees", { ranges: { taxed: { before: "1d" } }, start: "${formatDay(3)}", sql: "SELECT sum(fee) AS fee FROM taxed" })`;
  project.write({ "schemas/t.ts": toSchemaFile(defineSales(), defineTaxed(2, 'fee: "1"'), reader) });
  const { problems, ok } = await project.run();
  assert.equal([ok, problems.map(({ table, state }) => [table, state])], [false, [["fees", "blocked"]]]);
  assert.match(
    problems[0].message,
    `without column "fee" of type INTEGER. Run "fde backfill taxed --from ${formatDay(2)}"`,
  );
  await expectSuccess(project.backfill({ tables: ["taxed"], from: formatDay(2) }));
  await expectSuccess(project.run());
  assert.equal(await project.rows("SELECT fee FROM fees"), [[2]]);
});

test("a column added upstream leaves old partitions that select it with * outdated, not blocked", async () => {
  const copyModel = `model("copy", { sql: "SELECT * FROM taxed" })`;
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(defineSales(), defineTaxed(2), copyModel),
    ...createDailySalesFiles([1]),
  });
  await expectSuccess(project.run());
  project.write({
    "schemas/t.ts": toSchemaFile(defineSales(), defineTaxed(2, 'fee: "1"'), copyModel),
    ...createDailySalesFiles([2]),
  });
  assert.equal(getPartitionCounts(await expectSuccess(project.run()), "outdated"), { taxed: 1, copy: 1 });
  assert.equal(Object.keys((await project.query("FROM copy"))[0]).at(-1), "ds");
  assert.equal(await project.rows("SELECT fee FROM copy ORDER BY ds"), [[null], [1]]);
});

test("renaming a table computes nothing, and a leftover reference gets a suggestion", async () => {
  const renameSales = (text) => text.replace(/"sales"|FROM sales/g, (match) => match.replace("sales", "sale_events"));
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(defineSales(), totals),
    ...createDailySalesFiles(listDays(1, 3)),
  });
  await expectSuccess(project.run());
  project.write({ "schemas/t.ts": toSchemaFile(defineSales().replace('"sales"', '"salez"'), totals) });
  assert.match((await expectError(project.check())).message, 'there is no table "sales". Did you mean "salez"?');
  assert.equal(await project.rows("SELECT count(*) FROM sales"), [[3]], "the lake can be read meanwhile");
  project.write({ "schemas/t.ts": renameSales(toSchemaFile(defineSales(), totals)) });
  const report = await expectSuccess(project.backfill());
  assert.equal([getPartitionCounts(report), getPartitionCounts(report, "reused")], [{}, { sale_events: 3 }]);
  assert.equal((await project.status()).undefinedTables, ["sales"]);
});

test("a table can add a column from its raw copies after the landing files are deleted", async () => {
  const salesWithoutAmount = defineSales().replace(', amount: "int"', "");
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(salesWithoutAmount),
    "landing/sales/a.csv": createSalesFile([1, 1, 42]),
  });
  assert.match((await expectSuccess(project.run())).notes[0], "has fields that no column reads: amount");
  project.write({ "landing/sales/b.csv": createSalesFile([2, 1, 43]) });
  assert.equal((await expectSuccess(project.run())).notes, [], "they are reported once");
  project.write({
    "schemas/t.ts": toSchemaFile(defineSales()),
    "landing/sales/a.csv": null,
    "landing/sales/b.csv": null,
  });
  await expectSuccess(project.backfill());
  assert.equal(await project.rows("SELECT amount FROM sales ORDER BY id"), [[42], [43]]);
});

test("a mistake in a path, a field or a new input removes no published data", async () => {
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(defineSales(), totals),
    ...createDailySalesFiles(listDays(1, 3)),
  });
  await expectSuccess(project.run());
  const before = project.published();
  const other = defineSales().replace('"sales"', '"other"').replace("landing/sales", "nowhere");
  const joined = `model("totals", { ranges: { sales: {}, other: {} }, sql: "SELECT count(*) AS n FROM sales, other" })`;
  for (const [tables, message] of [
    [[defineSales().replace("landing/sales", "landing/salse"), totals], "no file matches landing/salse/*.csv"],
    [[defineSales().replace('amount: "int"', 'amount: { type: "int", field: "amuont" }'), totals], "amuont"],
    [[defineSales().replace('at: "timestamp"', 'at: { type: "timestamp", field: "when" }'), totals], "when"],
    [[defineSales(), other, joined], undefined],
  ]) {
    project.write({ "schemas/t.ts": toSchemaFile(...tables) });
    const { problems } = await project.backfill();
    if (message) assert.match(problems[0].message, message);
    assert.equal(project.published(), before);
  }
});

test("a new grain or a later start takes effect only in a backfill that covers it", async () => {
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(defineSales()),
    ...createDailySalesFiles(listDays(1, 3)),
  });
  const listPartitionDirectories = () =>
    Object.keys(project.published()).map((path) => path.slice("sales/ds=2024-01-".length, -"/data.parquet".length));
  await expectSuccess(project.run());
  project.write({ "schemas/t.ts": toSchemaFile(defineSales('grain: "hour"')) });
  await expectSuccess(project.run());
  await expectSuccess(project.backfill({ from: formatDay(2) }));
  assert.equal(listPartitionDirectories(), ["01", "02", "03"]);
  await expectSuccess(project.backfill());
  assert.equal(listPartitionDirectories(), ["01/hour=12", "02/hour=12", "03/hour=12"]);
  project.write({ "schemas/t.ts": toSchemaFile(defineSales(`grain: "hour", start: "${formatDay(3)}"`)) });
  assert.is((await expectSuccess(project.run())).commit, null);
  await expectSuccess(project.backfill({ allowRemoval: true }));
  assert.equal(listPartitionDirectories(), ["03/hour=12"]);
});

test("an incremental entity that gains a column reports the backfill that it needs", async () => {
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(defineUsers()),
    "landing/users/a.csv": createUsersFile([1, 1, 1, "pro"], [2, 33, 2, "pro"]),
  });
  await expectSuccess(project.run());
  const usersWithExtraColumn = defineUsers().replace(
    'plan: "varchar"',
    'plan: "varchar", loud: { type: "varchar", sql: "upper(plan)" }',
  );
  project.write({
    "schemas/t.ts": toSchemaFile(usersWithExtraColumn),
    "landing/users/b.csv": createUsersFile([3, 34, 3, "free"]),
  });
  assert.match((await project.run()).problems[0].message, 'Run "fde backfill users"');
  await expectSuccess(project.backfill({ tables: ["users"] }));
  assert.equal(await project.rows("SELECT loud FROM users_latest ORDER BY id"), [["PRO"], ["PRO"], ["FREE"]]);
});

test.run();
