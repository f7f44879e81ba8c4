import { rmSync } from "node:fs";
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
import { createDailySalesFiles, createSalesFile, defineSales } from "../support/tables.js";

const defineSqlModel = (name, sql) => `model("${name}", { sql: "${sql}" })`;

test("a diff reports schema changes, row and column counts, exact totals and samples", async () => {
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(
      defineSales(),
      defineSqlModel("a", "SELECT id, amount + 9007199254740990 AS big, 'x' AS gone FROM sales WHERE id <> 3"),
      defineSqlModel(
        "b",
        "SELECT id, (amount + 9007199254740990 + (id = 1)::INT * 0.5)::DECIMAL(38,1) AS big, 1 AS new FROM sales WHERE id <> 2",
      ),
    ),
    "landing/sales/a.csv": createSalesFile([1, 1, 1], [2, 1, 2], [3, 1, 3], [4, 2, 4]),
  });
  await expectSuccess(project.run());
  assert.equal(await project.diff("a", "b"), {
    isEqual: false,
    schema: {
      added: [{ name: "new", type: "INTEGER" }],
      removed: [{ name: "gone", type: "VARCHAR" }],
      retyped: [{ name: "big", from: "BIGINT", to: "DECIMAL(38,1)" }],
    },
    rows: { added: 1, removed: 1, changed: 1 },
    equal: 1,
    partitions: [{ partition: formatDay(1), only: undefined, added: 1, removed: 1, changed: 1 }],
    key: ["id"],
    columns: { big: 1 },
    totals: [{ column: "big", a: "27021597764222977.0", b: "27021597764222978.5", shift: "1.5" }],
    samples: [
      { partition: formatDay(1), change: "changed", row: "id = 1, big: 9007199254740991.0 -> 9007199254740991.5" },
      { partition: formatDay(1), change: "added", row: "id = 3, big = 9007199254740993.0" },
      { partition: formatDay(1), change: "removed", row: "id = 2, big = 9007199254740992.0" },
    ],
  });
  assert.equal((await project.diff("a", "b", { from: formatDay(2) })).rows, { added: 0, removed: 0, changed: 0 });
  assert.match((await expectError(project.diff("a", "b", { key: ["ib"] }))).message, 'Did you mean "id"');
});

test("a diff across commits or branches counts duplicate rows, and reads only the partitions that differ", async () => {
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(defineSales()),
    ...createDailySalesFiles(listDays(1, 2)),
  });
  await expectSuccess(project.run());
  project.write({ "landing/sales/late.csv": createSalesFile([2, 2, 2], [2, 2, 2], [3, 3, 3]) });
  await expectSuccess(project.run({ branch: "ahead" }));
  const [[unchangedPath]] = await project.rows(
    `SELECT file FROM glob('${project.dir}/lake/_fde/objects/*/${formatDay(1)}_*')`,
  );
  rmSync(unchangedPath);
  for (const [a, b] of [
    ["sales", "sales@ahead"],
    ["sales@1", "sales@ahead"],
  ]) {
    assert.equal((await project.diff(a, b)).partitions, [
      { partition: formatDay(2), only: undefined, added: 2, removed: 0, changed: 0 },
      { partition: formatDay(3), only: "b", added: 1, removed: 0, changed: 0 },
    ]);
  }
  assert.match((await project.cli("diff", "sales", "sales@1")).stdout, "are equal in all 2 partitions");
});

test.run();
