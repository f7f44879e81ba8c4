import { test } from "uvu";
import * as assert from "uvu/assert";
import {
  createTestProject,
  expectError,
  expectSuccess,
  formatDay,
  listDays,
  toSchemaFile,
} from "../support/project.js";
import { createDailySalesFiles, createSalesFile, defineSales, totals } from "../support/tables.js";

const defineSqlModel = (name, sql) => `model("${name}", { sql: "${sql}" })`;
const flattenCauses = ({ text, causes }, depth = 0) => [
  " ".repeat(depth) + text,
  ...causes.flatMap((cause) => flattenCauses(cause, depth + 1)),
];

test("why traces a partition's state to the landing file, the column or the edit", async () => {
  const defineDoubled = (factor) => defineSqlModel("doubled", `SELECT n, total * ${factor} AS twice FROM totals`);
  const createSchemaFiles = (factor) => ({
    "schemas/t.ts": toSchemaFile(
      defineSales(),
      totals,
      defineDoubled(factor),
      defineSqlModel("last", "SELECT twice FROM doubled"),
    ),
  });
  const project = await createTestProject({ ...createSchemaFiles(2), ...createDailySalesFiles(listDays(1, 2)) });
  await expectSuccess(project.run());
  project.write({ "landing/sales/late.csv": createSalesFile([9, 1, 5]) });
  const fileCause = "landing/sales/late.csv landed with 1 row for it";
  assert.equal(flattenCauses(await project.why("totals")), [
    `totals ${formatDay(1)} is stale: sales is not up to date`,
    ` sales ${formatDay(1)} is stale`,
    `  ${fileCause}`,
  ]);
  await expectSuccess(project.run());
  assert.equal(flattenCauses(await project.why("doubled", formatDay(1))), [
    `doubled ${formatDay(1)} is fresh: it has 1 row, from commit 2`,
    ` totals ${formatDay(1)} changed in n, total`,
    `  sales ${formatDay(1)} went from 1 row to 2`,
    `   ${fileCause}`,
  ]);
  project.write(createSchemaFiles(3));
  await expectSuccess(project.backfill());
  assert.equal(flattenCauses(await project.why("last", `ds=${formatDay(2)}`)).slice(1), [
    ` doubled ${formatDay(2)} changed in twice`,
    "  doubled was edited, in schemas/t.ts",
  ]);
  assert.equal(flattenCauses(await project.why("sales", formatDay(9))), [
    `sales ${formatDay(9)} is waiting: nothing has arrived in landing/sales/*.csv`,
  ]);
  assert.match((await expectError(project.why("sales", "2020-01-01"))).message, "outside its start and end");
});

test.run();
