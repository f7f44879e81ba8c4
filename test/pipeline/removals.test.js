import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { listFiles } from "../support/format.js";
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

const defineSales = (source, options = "") =>
  `event("sales", { time: "ts", columns: { amount: "int", ts: "timestamp" }, source: ${source}, ${options} })`;
const toSchemaFiles = (...tables) => ({ "schemas/tables.ts": toSchemaFile(...tables) });
const toSalesCsv = (day, amount) => toCsv("amount,ts", `${amount},${formatDay(day)} 10:00:00`);
const OLD_FILES = 'files("landing/old/*.csv")';
const NEW_FILES = 'files("landing/new/*.csv")';
const TOTALS_SQL = "SELECT sum(amount)::INT AS total FROM sales";

const queryTotal = async (project, options) => (await project.rows(TOTALS_SQL, options))[0][0];
const summarizeRemovals = ({ removals = [] }) =>
  removals.map(({ table, change, from, to, rows }) => `${table} ${change} ${from} ${to} ${rows}`);

async function buildProject(files = {}) {
  const project = await createTestProject({
    ...toSchemaFiles(defineSales(OLD_FILES)),
    "landing/old/a.csv": toSalesCsv(1, 10),
    "landing/old/b.csv": toSalesCsv(2, 20),
    ...files,
  });
  await expectSuccess(project.backfill());
  return project;
}

/** `a.csv` has expired, and `b.csv` moves to the new directory. */
const MOVED_LANDING = {
  ...toSchemaFiles(defineSales(NEW_FILES)),
  "landing/old/a.csv": null,
  "landing/old/b.csv": null,
  "landing/new/b.csv": toSalesCsv(2, 20),
};

test("a source that no longer matches a delivery stops a backfill until the delivery is dropped explicitly", async () => {
  const project = await buildProject();
  for (const source of [
    'files("landing/old/b*.csv")',
    '[files("landing/old/b.csv")]',
    `rows(() => [{ amount: 20, ts: "${formatDay(2)} 10:00:00" }])`,
  ]) {
    project.write(toSchemaFiles(defineSales(source)));
    assert.match((await expectError(project.backfill())).message, 'files("landing/old/*.csv", { archived: true })');
  }
  project.write(MOVED_LANDING);
  assert.match((await expectError(project.backfill())).message, "1 delivered path, such as landing/old/a.csv");
  const expectedRemovals = [`sales emptied ${formatDay(1)} ${formatDay(1)} 1`];
  const preview = await project.backfill({ dryRun: true });
  assert.equal(summarizeRemovals(preview), expectedRemovals);
  assert.match(preview.notes[0], "would stop");
  assert.equal([(await project.log()).length, await queryTotal(project)], [1, 30]);

  await expectSuccess(project.backfill({ branch: "trial" }));
  assert.equal(summarizeRemovals(await expectSuccess(project.backfill({ allowRemoval: true }))), expectedRemovals);
  assert.equal([await queryTotal(project), (await expectSuccess(project.backfill())).commit], [20, null]);
});

test("a run builds no period without the excluded deliveries, and an archived input keeps them", async () => {
  const project = await createTestProject({
    ...toSchemaFiles(defineSales(OLD_FILES)),
    "landing/old/a.csv": toSalesCsv(3, 10),
    "landing/old/b.csv": toSalesCsv(2, 20),
  });
  await expectSuccess(project.backfill({ now: formatDay(3) }));
  project.write({ ...MOVED_LANDING, "landing/new/c.csv": toSalesCsv(4, 40) });
  assert.match((await project.run()).problems[0].message, "no longer matches 1 delivered path");
  assert.equal([await queryTotal(project), (await project.status()).ok], [20, false]);

  project.write(toSchemaFiles(defineSales(`[${NEW_FILES}, files("landing/old/*.csv", { archived: true })]`)));
  await expectSuccess(project.backfill());
  assert.is(await queryTotal(project), 70);
  project.write({ "landing/new/b.csv": toSalesCsv(2, 21), "landing/old/ignored.csv": toSalesCsv(1, 1000) });
  await expectSuccess(project.run());
  assert.is(await queryTotal(project), 71, "a moved file that is corrected counts once");
  await expectSuccess(project.retract("landing/new/b.csv"));
  assert.is(await queryTotal(project), 50);
});

test("a file that was both moved and changed fails its period until onChange or a retraction decides", async () => {
  const project = await buildProject();
  const backfillWith = (options) => {
    const source = `[files("landing/new/*.csv", ${options}), files("landing/old/*.csv", { archived: true })]`;
    project.write(toSchemaFiles(defineSales(source)));
    return project.backfill();
  };
  // The new a.csv shares no period with the archived one, so it is another file.
  project.write({ "landing/new/a.csv": toSalesCsv(3, 100), "landing/new/b.csv": toSalesCsv(2, 21) });
  const { problems } = await backfillWith("{}");
  assert.match(problems[0].message, /landing\/new\/b.csv: .*"fde retract landing\/old\/b.csv".*onChange: "append"/);
  assert.equal([problems.length, await queryTotal(project)], [1, 130]);
  await expectSuccess(backfillWith('{ onChange: "append" }'));
  assert.is(await queryTotal(project), 151);
  await expectSuccess(backfillWith('{ onChange: "replace" }'));
  assert.is(await queryTotal(project), 131);
  await project.retract("landing/old/b.csv");
  await expectSuccess(backfillWith("{}"));
  assert.is(await queryTotal(project), 131);
});

test("a landing directory that moves with all its files needs no option", async () => {
  const project = await buildProject();
  project.write({ ...MOVED_LANDING, "landing/new/a.csv": toSalesCsv(1, 10) });
  assert.is((await expectSuccess(project.backfill())).removals, undefined);
  assert.is(await queryTotal(project), 30);
});

test("a lake that stored no globs stops for a changed glob, and not for another edit with late data", async () => {
  const fixture = fileURLToPath(new URL("../fixtures/format-1", import.meta.url));
  const files = Object.fromEntries(listFiles(fixture).map((name) => [name, readFileSync(join(fixture, name))]));
  const schemaPath = Object.keys(files).find((name) => name.startsWith("schemas/"));
  const editSchema = (from, to) => ({ [schemaPath]: files[schemaPath].toString().replace(from, to) });
  const lateRows = toCsv("id,at,amount", "2,2024-01-31 10:00:00,1", "2,2024-02-01 23:00:00,1");
  const project = await createTestProject({ ...files, "landing/moved/late.csv": lateRows });
  project.write(editSchema("landing/sales/", "landing/moved/"));
  assert.match((await expectError(project.backfill())).message, "such as landing/sales/");
  project.write({ ...editSchema('"decimal(12,2)"', '"decimal(14,2)"'), "landing/sales/extra.csv": lateRows });
  await expectSuccess(project.backfill());
});

test("a renamed source keeps its snapshots through an archived input", async () => {
  const defineUsers = (source) =>
    toSchemaFiles(`entity("users", { mode: "snapshot", columns: { id: "int" }, source: ${source} })`);
  const project = await createTestProject(defineUsers('rows(() => [{ id: 1 }], { name: "crm" })'));
  for (const day of [2, 3]) await expectSuccess(project.backfill({ now: formatDay(day), capture: true }));
  const renamed = 'rows(() => [{ id: 2 }], { name: "erp" })';
  project.write(defineUsers(renamed));
  assert.match((await expectError(project.backfill({ now: formatDay(3), capture: true }))).message, 'set name: "crm"');
  const archived = 'rows(() => { throw new Error("pulled"); }, { name: "crm", archived: true })';
  project.write(defineUsers(`[${renamed}, ${archived}]`));
  for (const day of [3, 4]) await expectSuccess(project.backfill({ now: formatDay(day), capture: true }));
  assert.equal(await project.rows("SELECT id FROM users ORDER BY ds"), [[1], [1], [2]]);
});

test("an edit that removes partitions needs allowRemoval, and a dry run lists them", async () => {
  const defineTotals = (options = "", sql = TOTALS_SQL) => `model("totals", { sql: "${sql}", ${options} })`;
  const sales = defineSales(OLD_FILES);
  const project = await buildProject(toSchemaFiles(sales, defineTotals()));
  const [first, second] = [formatDay(1), formatDay(2)];
  for (const [edit, expectedRemovals] of [
    [
      { "fde.config.ts": toConfigFile({ start: second }) },
      [`sales removed ${first} ${first} 1`, `totals removed ${first} ${first} 1`],
    ],
    [toSchemaFiles(sales, defineTotals(`end: "${first}"`)), [`totals removed ${second} ${second} 1`]],
    [toSchemaFiles(sales, defineTotals('grain: "month"')), [`totals removed ${first} ${second} 2`]],
    [toSchemaFiles(sales, defineTotals("materialize: false")), [`totals removed ${first} ${second} 2`]],
  ]) {
    project.write({ "fde.config.ts": toConfigFile(), ...toSchemaFiles(sales, defineTotals()), ...edit });
    assert.match((await expectError(project.backfill())).message, "--allow-removal");
    assert.match((await expectError(project.erase("amount", "10"))).message, "--allow-removal");
    assert.equal(summarizeRemovals(await project.backfill({ dryRun: true })), expectedRemovals);
    assert.equal(summarizeRemovals(await expectSuccess(project.backfill({ allowRemoval: true }))), expectedRemovals);
    await project.rollback(1);
  }
});

test("a run keeps the partitions of a model whose new input has a shorter history", async () => {
  const recent = defineSales(OLD_FILES, `end: "${formatDay(1)}"`).replace('"sales"', '"early"');
  const defineTables = (input) =>
    toSchemaFiles(
      defineSales(OLD_FILES),
      recent,
      `model("totals", { sql: "SELECT sum(amount) AS total FROM ${input}" })`,
    );
  const project = await buildProject(defineTables("sales"));
  project.write(defineTables("early"));
  assert.equal(getPartitionCounts(await project.run(), "removed"), {});
});

test("a backfill removes the outdated partitions of a retracted delivery without allowRemoval", async () => {
  const project = await buildProject();
  project.write(toSchemaFiles(defineSales(OLD_FILES).replace('"int"', '"bigint"')));
  await project.retract("landing/old/b.csv");
  assert.equal(getPartitionCounts(await expectSuccess(project.backfill()), "removed"), { sales: 1 });
});

test("an earlier clock removes no partition, also behind a view", async () => {
  const project = await buildProject(
    toSchemaFiles(
      defineSales(OLD_FILES),
      'model("paid", { sql: "SELECT amount FROM sales", materialize: false })',
      'model("totals", { sql: "SELECT sum(amount) AS total FROM paid" })',
    ),
  );
  assert.is((await expectSuccess(project.backfill({ now: formatDay(2) }))).commit, null);
});

test("removing a bootstrap needs allowRemoval once", async () => {
  const defineAccounts = (options) =>
    toSchemaFiles(`entity("accounts", { mode: "incremental", key: "id", columns: { id: "int" },
      source: files("landing/{ds}.csv"), changes: {}, ${options} })`);
  const project = await createTestProject({
    ...defineAccounts('bootstrap: files("landing/all.csv")'),
    "landing/all.csv": toCsv("id", 1),
    [`landing/${formatDay(1)}.csv`]: toCsv("id", 2),
  });
  await expectSuccess(project.backfill());
  project.write(defineAccounts(""));
  assert.match((await expectError(project.backfill())).message, "bootstrap");
  await expectSuccess(project.backfill({ allowRemoval: true }));
  await expectSuccess(project.backfill());
  assert.equal(await project.rows("SELECT id FROM accounts"), [[2]]);
});

test("a backfill or another promotion undoes neither a promotion nor its rollback without switchAliases", async () => {
  const project = await buildProject({
    "schemas/totals.sql": TOTALS_SQL,
    "schemas/totals_v2.sql": "SELECT sum(amount)::INT * 2 AS total FROM sales",
  });
  const queryLatest = async () => (await project.rows("SELECT total FROM totals_latest"))[0][0];
  await expectSuccess(project.promote("totals_v2"));
  project.write({ "aliases.json": null });
  assert.match((await expectError(project.backfill())).message, 'the lake has "totals": "totals_v2"');
  await expectError(project.promote("sales", { as: "orders" }));
  assert.is(await queryLatest(), 40);

  project.write({ "aliases.json": '{ "totals": "totals_v2" }' });
  await project.rollback(1);
  assert.match((await expectError(project.backfill())).message, "--switch-aliases");
  await expectSuccess(project.run());
  assert.is(await queryLatest(), 20);
  await expectSuccess(project.backfill({ switchAliases: true }));
  assert.is(await queryLatest(), 40);
});

test.run();
