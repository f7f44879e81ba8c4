// Main shares its caches and its checkout with branches.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { createTestProject, expectSuccess, getPartitionCounts, toSchemaFile } from "../support/project.js";
import { createSalesFile, defineSales, totals } from "../support/tables.js";

const ON_BRANCH = { branch: "try" };
const SALES_FILES = { "landing/sales/a.csv": createSalesFile([1, 1, 10]) };

/** Defines a model whose versioned function returns `expression`, and counts its calls in `globalThis.callCount`. */
const toScoredSchema = (expression, extraStages = "") => ({
  "schemas/t.ts": toSchemaFile(
    defineSales(),
    `model("scored", { from: "sales", stages: [map({ version: "1", reads: "id", columns: { score: "int" },
      fn: ({ id }) => { globalThis.callCount++; return { score: ${expression} }; } }), ${extraStages}] })`,
  ),
});

const queryScores = async (project, options) => (await project.rows("SELECT score FROM scored", options)).flat();

test("main reuses nothing that a branch computed with other code or environment values under one version", async () => {
  const readRate = "Number(process.env.SCORE_RATE)";
  for (const [branchExpression, mainExpression] of [
    ["999", "1"],
    [readRate, readRate],
    ["process.env.SCORE_RATE * 1 + (0, eval)('0')", "process.env.SCORE_RATE * 1 + (0, eval)('0')"],
  ]) {
    const project = await createTestProject({ ...SALES_FILES, ...toScoredSchema(branchExpression) });
    process.env.SCORE_RATE = "999";
    await expectSuccess(project.backfill(ON_BRANCH));
    process.env.SCORE_RATE = "1";
    project.write(toScoredSchema(mainExpression));
    await expectSuccess(project.backfill());
    assert.equal([await queryScores(project), await queryScores(project, ON_BRANCH)], [[1], [999]], mainExpression);
  }
  delete process.env.SCORE_RATE;
});

test("a forced build on a branch does not replace main's cached outputs", async () => {
  const project = await createTestProject({ ...SALES_FILES, ...toScoredSchema("1") });
  await expectSuccess(project.backfill());
  project.write(toScoredSchema("999"));
  await expectSuccess(project.backfill({ ...ON_BRANCH, force: true }));
  project.write(toScoredSchema("1", 'filter("score > 0")'));
  await expectSuccess(project.backfill());
  assert.equal([await queryScores(project), await queryScores(project, ON_BRANCH)], [[1], [999]]);
});

test("deploying a branch's versioned function computes nothing, and its outputs outlast a later edit", async () => {
  const project = await createTestProject({ ...SALES_FILES, ...toScoredSchema("7") });
  globalThis.callCount = 0;
  await expectSuccess(project.backfill(ON_BRANCH));
  assert.equal(getPartitionCounts(await expectSuccess(project.backfill())), {});
  for (const [expression, stage] of [
    ["7", 'filter("score > 0")'],
    ["8", 'filter("score > 1")'],
  ]) {
    project.write(toScoredSchema(expression, stage));
    await expectSuccess(project.backfill());
  }
  assert.equal([await queryScores(project), globalThis.callCount], [[7], 1]);
});

test("a promotion on a branch lasts on that branch, and changes neither aliases.json nor main", async () => {
  const defineVersion = (number) => `model("metric_v${number}", { sql: "SELECT ${number} AS n FROM sales" })`;
  const metric = defineVersion(1).replace("metric_v1", "metric");
  const project = await createTestProject({
    ...SALES_FILES,
    "schemas/t.ts": toSchemaFile(defineSales(), totals, metric, defineVersion(2)),
  });
  const queryMetric = async (options) => (await project.rows("SELECT n FROM metric", options))[0][0];
  await expectSuccess(project.backfill());
  await expectSuccess(project.promote("metric_v2", ON_BRANCH));
  await expectSuccess(project.promote("totals", { ...ON_BRANCH, as: "summary" }));
  assert.is(existsSync(join(project.dir, "aliases.json")), false);
  await expectSuccess(project.backfill());
  await expectSuccess(project.backfill(ON_BRANCH));
  assert.equal([await queryMetric(), await queryMetric(ON_BRANCH)], [1, 2]);

  await expectSuccess(project.backfill({ ...ON_BRANCH, switchAliases: true }));
  await expectSuccess(project.backfill(ON_BRANCH));
  assert.is(await queryMetric(ON_BRANCH), 1);
});

test("a failed run on a branch raises no alert on main, and leaves it nothing to retry", async () => {
  const project = await createTestProject({ ...SALES_FILES, ...toScoredSchema("1") });
  await expectSuccess(project.backfill());
  const getMainState = async () => {
    const { ok, alerts, tables } = await project.status();
    return { ok, alerts, tables };
  };
  const expectedState = await getMainState();
  project.write(toScoredSchema("undefined"));
  assert.is((await project.backfill({ ...ON_BRANCH, force: true })).ok, false);
  project.write(toScoredSchema("1"));
  assert.equal(await getMainState(), expectedState);
  assert.is((await expectSuccess(project.run())).commit, null);
});

test.run();
