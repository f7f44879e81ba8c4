import { rmSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { readTableContents } from "../support/lake.js";
import {
  createTestProject,
  expectSuccess,
  formatDay,
  getPartitionCounts,
  listDays,
  toConfigFile,
  toSchemaFile,
} from "../support/project.js";
import { interceptStore } from "../support/stores.js";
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

const [FIRST_DAY, LAST_DAY] = [28, 124];

/** Together these models cover every way to read another month. Each takes a `parameter` that an edit changes. */
const MODELS = {
  planned: (parameter) =>
    `{ from: "sales", stages: [filter("amount <> ${parameter}"), lookup("users", { on: "id", columns: ["plan"] })] }`,
  recent: (parameter) =>
    `{ ranges: { planned: { before: "40d" } }, sql: "SELECT count(plan) + ${parameter} AS n FROM planned" }`,
  ahead: (parameter) =>
    `{ ranges: { sales: { after: "${parameter + 2}d" } }, sql: "SELECT sum(amount) AS total FROM sales" }`,
  counted: (parameter) =>
    `{ ranges: { stock: { before: ${parameter + 1} } }, sql: "SELECT sum(units) AS units FROM stock" }`,
  stocked: (parameter) =>
    `{ from: "sales", stages: [lookup("stock", { on: "id", columns: { left: "units + ${parameter}" } })] }`,
  running: (parameter) => `{ grain: "month", columns: { total: "bigint" },
    sql: "SELECT coalesce((SELECT total FROM running), ${parameter}) + coalesce((SELECT sum(amount) FROM sales), 0) AS total" }`,
  so_far: (parameter) =>
    `{ ranges: { sales: { before: "all" } }, sql: "SELECT max(amount) + ${parameter} AS best FROM sales" }`,
  inlined: (parameter) => `{ from: "ahead", materialize: false, stages: [derive({ scaled: "total * ${parameter}" })] }`,
  top: (parameter) =>
    `{ sql: "SELECT max(scaled) AS top FROM inlined", assertions: { rows: { small: "coalesce(top, 0) < ${8 + parameter}" } } }`,
  ever: (parameter) => `{ grain: "all", sql: "SELECT sum(n) + ${parameter} AS n FROM recent" }`,
};
const MODEL_NAMES = Object.keys(MODELS);

const createSchemaFiles = (edits) => ({
  "schemas/t.ts": toSchemaFile(
    defineSales("", '{ onChange: "replace" }'),
    defineUsers(),
    defineStock('maxAge: "60d"'),
    ...MODEL_NAMES.map((name) => `model("${name}", ${MODELS[name](edits[name] ?? 1)})`),
  ),
});

const dayArbitrary = fc.integer({ min: FIRST_DAY, max: LAST_DAY + 6 });
const smallIntegerArbitrary = fc.integer({ min: 0, max: 3 });
const modelArbitrary = fc.constantFrom(...MODEL_NAMES);
const stepArbitrary = fc.oneof(
  fc.record({ sale: dayArbitrary, amount: fc.constantFrom(1, 2, 9, "many"), file: smallIntegerArbitrary }),
  fc.record({ change: dayArbitrary, id: smallIntegerArbitrary }),
  fc.record({ dump: dayArbitrary, units: smallIntegerArbitrary }),
  fc.record({ retract: fc.constantFrom(60, 95) }),
  fc.record({ edit: modelArbitrary, to: smallIntegerArbitrary, from: dayArbitrary }),
  fc.record({ rollback: fc.constant(1) }),
  fc.record({ allowEmpty: dayArbitrary }),
  fc.record({ backfill: modelArbitrary }),
);

function applyStep(step, project, edits) {
  const now = formatDay(LAST_DAY + 9);
  if ("retract" in step)
    return project.retract(`landing/stock/${formatDay(step.retract)}.csv`).catch(({ message }) => message);
  if ("rollback" in step) return project.rollback(step.rollback).then(() => project.run({ now }));
  if ("allowEmpty" in step) return project.backfill({ now, to: formatDay(step.allowEmpty), allowEmpty: true });
  if ("backfill" in step) return project.backfill({ now, tables: [step.backfill] });
  if ("edit" in step) {
    project.write(createSchemaFiles(Object.assign(edits, { [step.edit]: step.to })));
    return project.backfill({ now, from: formatDay(step.from) });
  }
  if ("sale" in step)
    project.write({ [`landing/sales/${step.file}.csv`]: createSalesFile([step.file, step.sale, step.amount]) });
  if ("change" in step)
    project.write({ [`landing/users/${step.change}.csv`]: createUsersFile([step.id, step.change, 5, "pro"]) });
  if ("dump" in step) project.write(createStockFile(step.dump, [1, step.units]));
  return project.run({ now });
}

test("a run that prunes fresh months has the same result as one that plans every partition", async () => {
  const files = {
    "fde.config.ts": toConfigFile({ start: formatDay(FIRST_DAY) }),
    ...createSchemaFiles({}),
    "landing/sales/0.csv": createSalesFile([0, 30, 1], [1, 59, 2]),
    "landing/sales/1.csv": createSalesFile([1, 61, 1], [2, 92, 2]),
    "landing/sales/last.csv": createSalesFile([3, LAST_DAY, 1]),
    "landing/users/first.csv": createUsersFile([1, FIRST_DAY, 1, "free"], [3, LAST_DAY, 1, "free"]),
    ...Object.assign(...[FIRST_DAY, 60, 95, LAST_DAY].map((day) => createStockFile(day, [1, day]))),
  };
  const [prunedProject, unprunedProject] = [await createTestProject(files), await createTestProject(files)];
  const edits = [{}, {}];
  const steps = fc.sample(stepArbitrary, { seed: Number(process.env.FDE_SEED ?? 7), numRuns: 14 });
  for (const step of [{}, ...steps, { backfill: "ever" }]) {
    rmSync(join(unprunedProject.dir, ".fde/fresh-months.json"), { force: true });
    const [actual, expected] = [
      await applyStep(step, prunedProject, edits[0]),
      await applyStep(step, unprunedProject, edits[1]),
    ];
    assert.equal(actual, expected, `after ${JSON.stringify(step)}`);
  }
  const tables = ["sales", "users", "stock", ...MODEL_NAMES];
  assert.equal(await readTableContents(prunedProject, tables), await readTableContents(unprunedProject, tables));
});

test("a late file rebuilds the inputs of pruned months, even after the table's start moves past the first of them", async () => {
  const createTableFiles = (input, start) => ({
    "schemas/t.ts": toSchemaFile(
      defineSales(),
      ...(input === "sales" ? [] : [`model("between", { from: "sales" })`]),
      `model("last", { start: "${formatDay(start)}", from: "${input}" })`,
    ),
  });
  const project = await createTestProject({ ...createTableFiles("sales", 1), ...createDailySalesFiles([1, 45, 100]) });
  await expectSuccess(project.run());
  project.write({ ...createTableFiles("between", 32), "landing/sales/late.csv": createSalesFile([9, 45, 1]) });
  assert.equal(getPartitionCounts(await expectSuccess(project.backfill({ tables: ["sales"] }))), {
    sales: 1,
    between: 1,
  });
});

test("an idle run reads as much metadata after a year as after three months", async () => {
  const project = await createTestProject({ "schemas/t.ts": toSchemaFile(defineSales(), totals) });
  const countPacksRead = async () => {
    const packs = new Set();
    const wrapStore = interceptStore((name, perform, [keys]) => {
      for (const key of name === "localize" ? keys : []) if (key.includes("/meta/")) packs.add(key);
      return perform();
    });
    assert.is((await project.run({ wrapStore })).commit, null);
    return packs.size;
  };
  const counts = [];
  for (const month of listDays(1, 12)) {
    project.write(createDailySalesFiles([month * 30]));
    await expectSuccess(project.run());
    if (month === 3 || month === 12) counts.push(await countPacksRead());
  }
  assert.is(counts[1], counts[0]);
  rmSync(join(project.dir, ".fde/fresh-months.json"));
  assert.ok((await countPacksRead()) > counts[0] + 6);
});

test.run();
