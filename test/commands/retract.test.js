import { existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { createLakeWithTwoCommits, getLakePath, LATE, queryTotals } from "../lake/support.js";
import {
  createTestProject,
  expectError,
  expectSuccess,
  formatDay,
  getPartitionCounts,
  toCsv,
  toSchemaFile,
} from "../support/project.js";
import { createSalesFile, defineSales, defineStock, totals } from "../support/tables.js";

const [[PATH, BYTES]] = Object.entries(LATE);

test("a retracted file and its copies stay retracted while they remain in landing, until a single undo", async () => {
  const project = await createLakeWithTwoCommits();
  project.write({ "landing/sales/copy.csv": BYTES });
  await expectSuccess(project.run());
  assert.match(
    (await expectError(project.retract("landing/sales/lat.csv"))).message,
    /Nothing has been delivered.*late\.csv/,
  );
  assert.match((await expectError(project.retract(PATH, { undo: true }))).message, /is not retracted/);
  assert.is((await project.retract(PATH, { dryRun: true })).tables.sales.reused, 2);
  assert.equal(await queryTotals(project), [11, 20, 3]);

  await expectSuccess(project.retract(join(project.dir, PATH)));
  assert.is((await project.retract(PATH)).commit, null);
  assert.is((await project.run()).commit, null);
  assert.equal(await queryTotals(project), [1, null, 3]);
  assert.equal((await project.verify()).findings, []);

  project.write({ [PATH]: null, "landing/sales/copy.csv": null });
  await project.gc({ retention: "0h" });
  assert.equal(getPartitionCounts(await expectSuccess(project.retract(PATH, { undo: true }))), { sales: 2, totals: 2 });
  assert.equal(await queryTotals(project), [11, 20, 3]);
});

test("retracting a renamed and changed file also retracts its previous path, and a corrected version is ingested", async () => {
  const project = await createLakeWithTwoCommits();
  const renamedPath = "landing/sales/renamed.csv";
  for (const files of [
    { [PATH]: null, [renamedPath]: BYTES },
    { [renamedPath]: createSalesFile([8, 1, 50], [9, 2, 60]) },
  ]) {
    project.write(files);
    await expectSuccess(project.run());
  }
  assert.equal(await queryTotals(project), [51, 60, 3]);
  await expectSuccess(project.retract(renamedPath));
  assert.equal(await queryTotals(project), [1, null, 3]);
  project.write({ [renamedPath]: createSalesFile([8, 1, 5]) });
  await expectSuccess(project.run());
  assert.equal(await queryTotals(project), [6, null, 3]);
});

test("a retraction names the outdated tables that keep the file's rows, and the suggested backfill repairs them", async () => {
  const project = await createLakeWithTwoCommits();
  project.write({ "schemas/all.ts": toSchemaFile(defineSales(), totals.replace("count(*)", "count(id)")) });
  const totalsBefore = await queryTotals(project);
  const { notes } = await expectSuccess(project.retract(PATH));
  assert.match(notes.join(), 'Run "fde backfill totals" to repair them too.');
  assert.equal(await queryTotals(project), totalsBefore);
  await expectSuccess(project.backfill({ tables: ["totals"] }));
  assert.not.equal(await queryTotals(project), totalsBefore);
});

test("retracting the only file leaves no partition and no directory", async () => {
  const project = await createTestProject({ "schemas/all.ts": toSchemaFile(defineSales(), totals), ...LATE });
  await expectSuccess(project.run());
  await expectSuccess(project.retract(PATH));
  assert.equal([await project.rows("FROM sales"), await queryTotals(project)], [[], []]);
  assert.not.ok(["sales", "totals"].some((table) => existsSync(getLakePath(project, table))));
  await expectSuccess(project.retract(PATH, { undo: true }));
  assert.equal(await queryTotals(project), [10, 20]);
});

test("one capture of an undated dump is retracted by its date", async () => {
  const path = "landing/stock/now.csv";
  const project = await createTestProject({ "schemas/all.ts": toSchemaFile(defineStock().replace("{ds}", "now")) });
  const getCaptureTime = (dayNumber) => `${formatDay(dayNumber + 1)}T01:00:00Z`;
  for (const dayNumber of [1, 2, 3]) {
    project.write({ [path]: toCsv("id,units", `1,${dayNumber}`) });
    await expectSuccess(project.run({ now: getCaptureTime(dayNumber), capture: true }));
  }
  const retractDump = (options) => project.retract(path, { now: getCaptureTime(3), ...options });
  const queryUnits = async () => (await project.rows("SELECT units FROM stock ORDER BY ds")).flat();
  assert.match(
    (await expectError(retractDump({}))).message,
    `has snapshots for 3 days. Select the one to retract, as in --ds ${formatDay(3)}`,
  );
  assert.match((await expectError(retractDump({ ds: formatDay(4) }))).message, /was not captured for/);
  for (const dayNumber of [2, 3]) await expectSuccess(retractDump({ ds: formatDay(dayNumber) }));
  await expectSuccess(project.run({ now: getCaptureTime(3), capture: true }));
  assert.equal(await queryUnits(), [1]);
  await expectSuccess(retractDump({ undo: true }));
  assert.equal(await queryUnits(), [1, 3]);
});

test.run();
