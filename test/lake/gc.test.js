import { readdirSync, rmSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { createTestProject, expectError, expectSuccess, getPartitionCounts, toSchemaFile } from "../support/project.js";
import { interceptStore } from "../support/stores.js";
import { createDailySalesFiles, defineSales, totals } from "../support/tables.js";
import { createLakeWithTwoCommits, getLakePath, listKeys, queryTotals, replaceLakeFile } from "./support.js";

const ZERO_RETENTION = { retention: "0h" };
const negatedSchema = { "schemas/all.ts": toSchemaFile(defineSales(), totals.replace("sum(amount)", "-sum(amount)")) };

test("gc deletes what its dry run reported, retains the head and all deliveries, and is idempotent", async () => {
  const project = await createLakeWithTwoCommits();
  const before = listKeys(project);
  assert.is((await project.gc()).files, 0);
  assert.match((await expectError(project.gc({ retention: "soon" }))).message, /must be a duration/);
  const planned = await project.gc({ ...ZERO_RETENTION, dryRun: true });
  assert.equal(listKeys(project), before);

  assert.equal(await project.gc(ZERO_RETENTION), { ...planned, dryRun: false, commit: 3, oldest: 2 });
  const after = listKeys(project);
  assert.is(before.filter((key) => !after.includes(key)).length, planned.files);
  assert.equal([listKeys(project, "_fde/objects").length, listKeys(project, "_fde/raw").length], [6, 3]);
  assert.equal(
    (await project.log()).map(({ readable }) => readable),
    [true, true, false],
  );
  for (const call of [() => queryTotals(project, { at: 1 }), () => project.rollback(1)]) {
    assert.match(
      (await expectError(call())).message,
      /gc has removed the data of commit 1, or an erasure has. The oldest that can be read is 2/,
    );
  }
  assert.is((await project.gc(ZERO_RETENTION)).commit, null);
  rmSync(`${project.dir}/landing`, { recursive: true });
  assert.equal((await project.verify({ recompute: true })).findings, []);
});

test("a commit that was the head within the retention stays readable, and its results are still reused", async () => {
  const project = await createLakeWithTwoCommits();
  const original = { "schemas/all.ts": toSchemaFile(defineSales(), totals) };
  project.write(negatedSchema);
  await expectSuccess(project.backfill());
  const getDateDaysAgo = (dayCount) => new Date(Date.now() - dayCount * 86_400_000);
  for (const [seq, ageDays] of [
    [1, 30],
    [2, 20],
    [3, 6],
  ]) {
    replaceLakeFile(project, `_fde/log/000000000${seq}.json`, (bytes) =>
      JSON.stringify({ ...JSON.parse(bytes), time: getDateDaysAgo(ageDays) }),
    );
  }
  // A running writer has created this file, and no commit references it yet.
  const recentKey = "_fde/objects/2024-01/young.parquet";
  for (const key of listKeys(project)) utimesSync(getLakePath(project, key), getDateDaysAgo(30), getDateDaysAgo(30));
  project.write({ [`lake/${recentKey}`]: "" });

  assert.is((await project.gc()).oldest, 2);
  assert.ok(listKeys(project).includes(recentKey));
  assert.equal(
    [await queryTotals(project, { at: 2 }), await queryTotals(project, { at: 3 })],
    [
      [11, 20, 3],
      [-11, -20, -3],
    ],
  );
  project.write(original);
  const report = await expectSuccess(project.backfill());
  assert.equal([getPartitionCounts(report), getPartitionCounts(report, "reused")], [{}, { totals: 3 }]);
});

test("a result that is pending deletion is not reused, even while its file still exists", async () => {
  const project = await createLakeWithTwoCommits();
  await project.rollback(1);
  const wrapStore = interceptStore(async (name, perform, [keys]) => {
    if (name === "delete" && keys.some((key) => key.endsWith(".parquet"))) {
      assert.equal(getPartitionCounts(await expectSuccess(project.run())), { sales: 2, totals: 2 });
    }
    return perform();
  });
  await project.gc({ ...ZERO_RETENTION, wrapStore });
  assert.equal(await queryTotals(project), [11, 20, 3]);
  assert.equal((await project.verify()).findings, []);
});

test("gc deletes nothing if one or all log entries are missing", async () => {
  const project = await createLakeWithTwoCommits();
  await project.rollback(1);
  replaceLakeFile(project, "_fde/head", () => "1");
  rmSync(getLakePath(project, "_fde/log/0000000002.json"));
  assert.match((await expectError(project.gc(ZERO_RETENTION))).message, /0000000002.json is missing. Restore it/);
  assert.is((await project.verify()).findings[0].where, "_fde/log/0000000002.json");
  rmSync(getLakePath(project, "_fde/log"), { recursive: true });
  assert.is((await project.gc(ZERO_RETENTION)).files, 0);
  assert.is(listKeys(project, "_fde/raw").length, 3);
});

test("gc merges a month's results into one file, from which a rename still computes nothing", async () => {
  const project = await createTestProject({ "schemas/t.ts": toSchemaFile(defineSales()) });
  for (const day of [1, 2, 3]) {
    project.write(createDailySalesFiles([day]));
    await expectSuccess(project.run());
  }
  await project.gc({ retention: "0h" });
  const files = readdirSync(join(project.dir, "lake/_fde/results"), { recursive: true });
  assert.is(files.filter((name) => name.endsWith(".json")).length, 1);
  project.write({ "schemas/t.ts": toSchemaFile(defineSales().replace('"sales"', '"renamed"')) });
  assert.equal(getPartitionCounts(await expectSuccess(project.run()), "reused"), { renamed: 3 });
});

test.run();
