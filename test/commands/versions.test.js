import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { readPublishedRows } from "../support/lake.js";
import {
  createTestProject,
  expectError,
  expectSuccess,
  formatDay,
  getPartitionCounts,
  listDays,
  toSchemaFile,
} from "../support/project.js";
import { interceptStore } from "../support/stores.js";
import { createDailySalesFiles, createUsersFile, defineSales, defineUsers } from "../support/tables.js";

const defineMetric = (name, factor, options = "") =>
  `model("${name}", { sql: "SELECT sum(amount) * ${factor} AS arr FROM sales", ${options} })`;
const reader = `model("board", { sql: "SELECT arr + 1 AS shown FROM arr" })`;
const createSchemaFiles = (v2 = defineMetric("arr_v2", 100)) => ({
  "schemas/t.ts": toSchemaFile(defineSales(), defineMetric("arr", 10), v2, reader),
});
const readAliases = ({ dir }) =>
  existsSync(join(dir, "aliases.json")) ? JSON.parse(readFileSync(join(dir, "aliases.json"))) : {};
const queryLatestValues = async (project) => (await project.rows("SELECT arr, shown FROM arr_latest, board_latest"))[0];

async function buildProject(files = createSchemaFiles()) {
  const project = await createTestProject({ ...files, ...createDailySalesFiles(listDays(1, 3)) });
  await expectSuccess(project.backfill({ tables: ["board"] }));
  return project;
}

test("a promotion switches the views, the directory and every reader in one commit, and reverting does not recompute the old version", async () => {
  const project = await buildProject();
  assert.is((await project.promote("arr_v2", { dryRun: true })).tables.arr_v2.build, 3);
  assert.equal(readAliases(project), {});
  const report = await expectSuccess(project.promote("arr_v2"));
  assert.equal(
    [report.commit, getPartitionCounts(report), readAliases(project)],
    [2, { arr_v2: 3, board: 3 }, { arr: "arr_v2" }],
  );
  assert.equal(await queryLatestValues(project), [300, 301]);
  assert.equal(await project.rows("SELECT arr FROM arr_v1_latest"), [[30]]);
  assert.equal(await readPublishedRows(project, "arr"), await readPublishedRows(project, "arr_v2"));
  project.write(createDailySalesFiles([4]));
  assert.equal(getPartitionCounts(await expectSuccess(project.run())), { sales: 1, arr_v1: 1, arr_v2: 1, board: 1 });
  assert.equal(await queryLatestValues(project), [400, 401]);
  assert.equal((await project.status()).undefinedTables, []);

  assert.equal(getPartitionCounts(await expectSuccess(project.promote("arr_v1"))), { board: 1 });
  assert.equal(await queryLatestValues(project), [40, 41]);
  assert.equal(await readPublishedRows(project, "arr"), await readPublishedRows(project, "arr_v1"));
  project.write({ "aliases.json": null });
  assert.equal(getPartitionCounts(await expectSuccess(project.backfill())), {});
  assert.equal([await queryLatestValues(project), await readPublishedRows(project, "arr_v1")], [[40, 41], []]);
  assert.ok((await project.verify()).ok);
});

test("a version that fails, or covers fewer periods, is not promoted", async () => {
  for (const [v2, reason] of [
    [
      defineMetric("arr_v2", "(amount * 50)::TINYINT").replace("sum(amount) * ", ""),
      `arr_v2 ${formatDay(3)} is failed`,
    ],
    [defineMetric("arr_v2", 100, `start: "${formatDay(2)}"`), formatDay(1)],
  ]) {
    const project = await buildProject(createSchemaFiles(v2));
    const { ok, commit, problems } = await project.promote("arr_v2");
    assert.equal([ok, commit, readAliases(project), await queryLatestValues(project)], [false, null, {}, [30, 31]]);
    assert.match(problems.at(-1).message, reason);
  }
});

test("an aliases.json from git takes effect in a full backfill, never in a run or a partial backfill", async () => {
  const project = await buildProject();
  project.write({ "aliases.json": '{ "arr": "arr_v2" }', ...createDailySalesFiles([4]) });
  assert.match((await expectSuccess(project.run())).notes[0], "the alias was not switched");
  await expectSuccess(project.backfill({ from: formatDay(4) }));
  assert.equal(await queryLatestValues(project), [40, 41]);
  await expectSuccess(project.backfill());
  assert.equal(await queryLatestValues(project), [400, 401]);
  project.write({ "aliases.json": null, ...createDailySalesFiles([5]) });
  await expectSuccess(project.run());
  assert.equal(
    await queryLatestValues(project),
    [500, 501],
    "a scheduler with an old checkout does not switch it back",
  );
  await project.rollback(1);
  assert.equal([await queryLatestValues(project), (await project.status()).aliases], [[30, 31], {}]);
});

test("a promotion that conflicts with a concurrent run builds the new partitions before it switches the alias", async () => {
  const project = await buildProject();
  let hasRunConcurrently = false;
  const runBeforeCommit = interceptStore(async (name, perform) => {
    if (name === "create" && !hasRunConcurrently) {
      hasRunConcurrently = true;
      project.write(createDailySalesFiles([4]));
      await expectSuccess(project.run());
      assert.equal(await queryLatestValues(project), [40, 41]);
    }
    return perform();
  });
  await expectSuccess(project.promote("arr_v2", { wrapStore: runBeforeCommit }));
  assert.equal(
    await project.rows("SELECT list(arr ORDER BY ds), list(shown ORDER BY ds) FROM arr JOIN board USING (ds)"),
    [
      [
        [100, 200, 300, 400],
        [101, 201, 301, 401],
      ],
    ],
  );
});

test("a version may read the first version as _v1, but not through its own alias", async () => {
  const project = await buildProject(createSchemaFiles(`model("arr_v2", { sql: "SELECT arr * 2 AS arr FROM arr" })`));
  assert.match((await expectError(project.promote("arr_v2"))).message, 'Read "arr_v1" for the first version');
  assert.equal(readAliases(project), {});
  project.write(createSchemaFiles(`model("arr_v2", { sql: "SELECT arr * 2 AS arr FROM arr_v1" })`));
  await expectSuccess(project.promote("arr_v2"));
  assert.equal(await queryLatestValues(project), [60, 61]);
});

test("any table can be promoted with --as, and an entity's changes table is promoted with it", async () => {
  const uppercaseUsers = defineUsers()
    .replace('"users"', '"loud"')
    .replace('plan: "varchar"', 'plan: "varchar", up: { type: "varchar", sql: "upper(plan)" }');
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(defineUsers(), uppercaseUsers),
    "landing/users/a.csv": createUsersFile([1, 1, 1, "pro"], [2, 33, 2, "free"]),
  });
  await expectSuccess(project.run());
  assert.match((await expectError(project.promote("loud"))).message, "--as");
  assert.equal(getPartitionCounts(await expectSuccess(project.promote("loud", { as: "users" }))), {});
  assert.equal(
    await project.rows(
      "SELECT max(u.up), max(c.up), max(v.plan) FROM users_latest u, users_changes c, users_v1_latest v",
    ),
    [["PRO", "PRO", "pro"]],
  );
  assert.is((await expectSuccess(project.backfill())).commit, null);
  assert.equal((await project.status()).undefinedTables, []);
});

test("a branch publishes nothing, and deploying its code computes nothing", async () => {
  const project = await buildProject();
  await expectSuccess(project.run());
  const [publishedBefore, views] = [project.published(), readFileSync(join(project.dir, "lake/views.sql"), "utf8")];
  project.write({ "schemas/t.ts": createSchemaFiles()["schemas/t.ts"].replace("* 10 ", "* 12 ") });
  assert.equal(getPartitionCounts(await expectSuccess(project.backfill({ branch: "twelve" }))), { arr: 3, board: 3 });
  assert.equal(
    [project.published(), readFileSync(join(project.dir, "lake/views.sql"), "utf8")],
    [publishedBefore, views],
  );
  assert.equal(
    [await queryLatestValues(project), await project.rows("SELECT arr FROM arr_latest", { branch: "twelve" })],
    [[30, 31], [[36]]],
  );
  assert.equal((await project.branches()).at(-1), { name: "twelve", differs: ["arr", "board"] });
  assert.match((await expectError(project.query("FROM arr", { branch: "twelv" }))).message, 'Did you mean "twelve"');
  await project.gc({ retention: "0h" });
  assert.equal(getPartitionCounts(await expectSuccess(project.backfill())), {});
  assert.equal(await queryLatestValues(project), [36, 37]);
  await project.deleteBranch("twelve");
  assert.equal(
    (await project.branches()).map(({ name }) => name),
    ["main"],
  );
});

test("an alias that is also a property of Object.prototype can be promoted", async () => {
  const project = await buildProject();
  await expectSuccess(project.promote("arr_v2", { as: "constructor" }));
  assert.equal(getPartitionCounts(await expectSuccess(project.backfill())), {});
  assert.equal(await project.rows("SELECT arr FROM constructor_latest"), [[300]]);
});

test.run();
