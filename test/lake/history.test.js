import { existsSync, readdirSync, rmSync } from "node:fs";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { sumBy } from "../../src/util/collections.ts";
import { readPublishedRows } from "../support/lake.js";
import {
  createTestProject,
  expectError,
  expectSuccess,
  formatDay,
  getPartitionCounts,
  toSchemaFile,
} from "../support/project.js";
import { recordRequests } from "../support/stores.js";
import {
  createDailySalesFiles,
  createSalesFile,
  createUsersFile,
  defineSales,
  defineUsers,
  totals,
} from "../support/tables.js";
import { createLakeWithTwoCommits, getLakePath, listKeys, queryTotals, replaceLakeFile } from "./support.js";

test("the log lists commits newest first, and a query reads any of them by number or time", async () => {
  const project = await createLakeWithTwoCommits();
  const log = await project.log();
  assert.equal(
    log.map(({ commit, command, changed, readable }) => [commit, command, changed, readable]),
    [
      [2, "run", { sales: 2, totals: 2 }, true],
      [1, "run", { sales: 3, totals: 3 }, true],
    ],
  );
  assert.equal(await project.log({ limit: 1 }), log.slice(0, 1));
  assert.match((await project.cli("log")).stdout, /^ +2 +\S+Z +run +sales 2, totals 2$/m);
  const secondCommitTime = Date.parse(log[0].time);
  for (const at of [1, "1", log[1].time, new Date(secondCommitTime - 1)])
    assert.equal(await queryTotals(project, { at }), [1, null, 3]);
  for (const at of [2, new Date(secondCommitTime), "2999-01-01"])
    assert.equal(await queryTotals(project, { at }), [11, 20, 3]);
  const errorsByAt = {
    0: /no commit 0/,
    3: /no commit 3. The last is 2/,
    "2001-01-01": /no commit yet/,
    soon: /must be a time/,
  };
  for (const [at, message] of Object.entries(errorsByAt))
    assert.match((await expectError(queryTotals(project, { at }))).message, message);
});

test("a rollback restores tables and Hive directories, and the next run restores the deliveries from the cache", async () => {
  const project = await createLakeWithTwoCommits();
  const rowsBeforeRollback = await readPublishedRows(project, "sales");
  assert.equal(await project.rollback(1), {
    commit: 3,
    changed: { sales: 2, totals: 2 },
    ok: true,
    problems: [],
    notes: [],
  });
  assert.equal(await queryTotals(project), [1, null, 3]);
  assert.equal(readdirSync(getLakePath(project, "sales")), [`ds=${formatDay(1)}`, `ds=${formatDay(3)}`]);
  assert.equal((await project.verify()).findings, []);
  assert.is((await project.rollback(1)).commit, null);

  rmSync(`${project.dir}/landing`, { recursive: true });
  const report = await expectSuccess(project.run());
  assert.equal([getPartitionCounts(report), getPartitionCounts(report, "reused")], [{}, { sales: 2, totals: 2 }]);
  assert.equal(await readPublishedRows(project, "sales"), rowsBeforeRollback);
});

test("a rollback of new definitions removes new tables, and a run keeps the partitions of the old definitions", async () => {
  const project = await createLakeWithTwoCommits();
  const extra = `model("extra", { sql: "SELECT total FROM totals" })`;
  project.write({
    "schemas/all.ts": toSchemaFile(defineSales(), totals.replace("sum(amount)", "-sum(amount)"), extra),
  });
  await expectSuccess(project.backfill());
  assert.equal(await queryTotals(project), [-11, -20, -3]);
  await project.rollback(2);
  assert.not.ok(existsSync(getLakePath(project, "extra")));
  await project.run();
  assert.equal(await queryTotals(project), [11, 20, 3]);
});

test("drop removes an undefined table with its directory, and rejects one that is defined or read", async () => {
  const view = `model("doubled", { materialize: false, sql: "SELECT total * 2 AS total FROM totals" })`;
  const project = await createLakeWithTwoCommits({
    "schemas/all.ts": toSchemaFile(defineSales(), totals, view, defineUsers()),
    "landing/users/a.csv": createUsersFile([1, 3, 1, "pro"]),
  });
  assert.match((await expectError(project.drop(["totals"]))).message, /still defined/);
  project.write({ "schemas/all.ts": toSchemaFile(defineSales()) });
  assert.match((await expectError(project.drop(["total"]))).message, /no undefined table "total".*"totals"/);
  assert.match((await expectError(project.drop(["totals"]))).message, /view "doubled" still reads "totals"/);
  assert.is((await project.drop(["totals", "doubled", "users", "users_changes"])).commit, 3);
  assert.equal(readdirSync(getLakePath(project)), ["_fde", "sales", "sales_latest", "views-live.sql", "views.sql"]);
  assert.equal(await project.rows("SHOW TABLES"), [["sales"], ["sales_latest"]]);
  assert.equal((await project.verify()).findings, []);
  assert.equal(await queryTotals(project, { at: 2 }), [11, 20, 3]);
});

test("the head is found with any hint, and without a hint even after a missing log entry", async () => {
  const project = await createLakeWithTwoCommits();
  for (const to of [1, 2, 1, 2, 1]) await project.rollback(to);
  const readHeadCommit = async () => (await project.log({ limit: 1 }))[0].commit;
  for (const hint of ["1", "6", "8", "1e99", "-1", "2.5", "", "\0junk"]) {
    replaceLakeFile(project, "_fde/head", () => hint);
    assert.is(await readHeadCommit(), 7, hint);
  }
  for (const key of ["_fde/head", "_fde/log/0000000001.json"]) {
    rmSync(getLakePath(project, key));
    assert.is(await readHeadCommit(), 7);
  }
});

test("a newer format or a corrupt log entry is rejected, and nothing is written", async () => {
  const project = await createLakeWithTwoCommits();
  project.write(createDailySalesFiles([4]));
  const before = listKeys(project);
  const entries = [
    ['{"format":3}', /has format 3, and this fde reads up to 2. Upgrade fde/],
    ...["", "null", "{}"].map((text) => [text, /0000000002.json is corrupt/]),
  ];
  for (const [text, message] of entries) {
    replaceLakeFile(project, "_fde/log/0000000002.json", () => text);
    for (const call of [
      project.run,
      project.verify,
      () => project.gc({ retention: "0h" }),
      () => queryTotals(project),
    ]) {
      assert.match((await expectError(call())).message, message);
    }
    // A run on a corrupt lake is recorded as failed, but nothing at all is written to a lake of a newer format.
    const filterKeys = (keys) => keys.filter((key) => text.includes("format") || !key.startsWith("_fde/runs/"));
    assert.equal(filterKeys(listKeys(project)), filterKeys(before));
  }
});

test("a day that is forced 50 times adds metadata at most linearly, and nothing to a run's work", async () => {
  const project = await createLakeWithTwoCommits();
  const measureIdleRun = async () => {
    const operations = (await recordRequests(project.run)).length;
    return { operations, files: listKeys(project, "_fde").filter((key) => !key.includes("runs/")).length };
  };
  const before = await measureIdleRun();
  const computed = [];
  for (let iteration = 0; iteration < 50; iteration++) {
    computed.push(
      getPartitionCounts(
        await project.backfill({ tables: ["totals"], from: formatDay(1), to: formatDay(1), force: true }),
      ).totals,
    );
  }
  assert.is(sumBy(computed, Number), 50);
  const after = await measureIdleRun();
  assert.is(after.operations, before.operations);
  assert.ok(after.files <= before.files + 50);
});

test("two processes that build the same day, and deliver different files for one hour, store each row once", async () => {
  const files = {
    "schemas/all.ts": toSchemaFile(defineSales('grain: "hour"'), totals),
    ...createDailySalesFiles([1, 2]),
  };
  const projects = [await createTestProject(files), await createTestProject(files)];
  const runConcurrently = async () => {
    const results = await Promise.all(projects.map(({ cli }) => cli("run", "--lake", getLakePath(projects[0]))));
    for (const { status, stderr } of results) assert.is(status, 0, stderr);
    return (await projects[0].rows("SELECT id FROM sales ORDER BY id")).flat();
  };
  assert.equal(await runConcurrently(), [1, 2]);
  for (const [index, { write }] of projects.entries())
    write({ [`landing/sales/late${index}.csv`]: createSalesFile([10 + index, 1, 100]) });
  assert.equal(await runConcurrently(), [1, 2, 10, 11]);
  assert.equal(await queryTotals(projects[0]), [201]);
  assert.equal((await projects[0].verify()).findings, []);
});

test.run();
