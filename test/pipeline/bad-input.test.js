import { readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import {
  createTestProject,
  expectSuccess,
  formatDay,
  getPartitionCounts,
  listDays,
  toCsv,
  toSchemaFile,
} from "../support/project.js";
import {
  createDailySalesFiles,
  createSalesFile,
  createStockFile,
  defineSales,
  defineStock,
  totals,
} from "../support/tables.js";

test("an invalid row is reported with its file and line, and fails only its day", async () => {
  const thirdDayPath = `landing/sales/${formatDay(3)}.csv`;
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(defineSales(), totals),
    ...createDailySalesFiles(listDays(1, 5)),
    [thirdDayPath]: createSalesFile([3, 3, 3], [30, 3, "1.5"]),
  });
  const { status, stderr } = await project.cli("run");
  assert.is(status, 1);
  assert.match(stderr, `${thirdDayPath}: line 3: column "amount": "1.5"`);
  assert.equal((await project.rows("SELECT total FROM totals ORDER BY ds")).flat(), [1, 2, 4, 5]);
  const { tables } = await project.status();
  assert.equal([tables.sales.counts.failed, tables.totals.counts.blocked], [1, 1]);
  const secondReport = await project.run();
  assert.equal(
    [
      secondReport.ok,
      secondReport.commit,
      getPartitionCounts(secondReport, "failed"),
      getPartitionCounts(secondReport, "blocked"),
    ],
    [false, null, { sales: 1 }, { totals: 1 }],
  );
  project.write({ [thirdDayPath]: createSalesFile([3, 3, 3]) });
  assert.equal(getPartitionCounts(await expectSuccess(project.run())), { sales: 1, totals: 1 });
});

test("an empty dump or a duplicate key fails its day, and _latest is unchanged", async () => {
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(defineStock()),
    ...createStockFile(1, ...listDays(1, 1000).map((id) => [id, 1])),
  });
  for (const [rows, message] of [
    [[], "the dump has 0 rows. If that is right, set minRows: 0"],
    [
      [
        [7, 1],
        [8, 1],
        [7, 2],
      ],
      `the key id = 7 is repeated, at landing/stock/${formatDay(2)}.csv line 2 and landing/stock/${formatDay(2)}.csv line 4`,
    ],
    [[["", 1]], 'line 2: column "id" is empty'],
  ]) {
    project.write(createStockFile(2, ...rows));
    assert.match((await project.run()).problems[0].message, message);
    assert.equal(await project.rows("SELECT ds, count(*) FROM stock_latest GROUP BY ds"), [[formatDay(1), 1000]]);
  }
  project.write({ "schemas/t.ts": toSchemaFile(defineStock("minRows: 0")), ...createStockFile(2) });
  await expectSuccess(project.run());
  assert.equal(await project.rows("FROM stock_latest"), []);
});

test("a file that becomes invalid keeps its last valid rows, and one that was never readable publishes no empty partition", async () => {
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(defineSales(), totals),
    ...createDailySalesFiles([1]),
  });
  await expectSuccess(project.run());
  project.write({
    [`landing/sales/${formatDay(1)}.csv`]: toCsv("id,at,amount", "1,,1"),
    [`landing/sales/${formatDay(2)}.csv`]: "<html>502 Bad Gateway</html>\n",
    ...createDailySalesFiles([3]),
  });
  const report = await project.run();
  assert.equal(getPartitionCounts(report, "failed"), { sales: 2 });
  assert.match(report.problems[0].message, `${formatDay(1)}.csv: line 2: column "at" is empty`);
  assert.equal(await project.rows("SELECT ds, total FROM totals ORDER BY ds"), [
    [formatDay(1), 1],
    [formatDay(3), 3],
  ]);
  project.write(createDailySalesFiles([1, 2]));
  assert.equal(getPartitionCounts(await expectSuccess(project.run())), { sales: 1, totals: 1 });
});

test("SQL that fails for one period of a batch fails only that period, which keeps its last valid rows", async () => {
  const narrowingModel = `model("risky", { from: "sales", stages: [derive({ small: "amount::TINYINT" })] })`;
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(defineSales(), narrowingModel),
    ...createDailySalesFiles(listDays(1, 4)),
  });
  await expectSuccess(project.run());
  project.write({
    "landing/sales/late.csv": createSalesFile(...listDays(1, 4).map((day) => [10 + day, day, day === 2 ? 300 : 0])),
  });
  const report = await project.run();
  assert.equal(
    report.problems.map(({ table, from, to }) => [table, from, to]),
    [["risky", formatDay(2), formatDay(2)]],
  );
  assert.match(report.problems[0].message, "300");
  assert.equal((await project.rows("SELECT count(*) FROM risky GROUP BY ds ORDER BY ds")).flat(), [2, 1, 2, 2]);
});

test("a failed capture is retried once the dump is fixed, including with quarantine", async () => {
  const table = defineStock().replace('"landing/stock/{ds}.csv"', '"landing/stock.csv", { onBadRow: "quarantine" }');
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(table),
    "landing/stock.csv": toCsv("id,units", "1,1", "1,2", "x,3"),
  });
  const options = { now: formatDay(2), capture: true };
  assert.match((await project.run(options)).problems[0].message, "the key id = 1 is repeated");
  project.write({ "landing/stock.csv": toCsv("id,units", "1,2") });
  await expectSuccess(project.run(options));
  assert.equal(await project.rows("FROM stock"), [[1, 2, formatDay(1)]]);
});

test("the next run reuses an aborted run's raw copy of a large file", async () => {
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(defineSales()),
    "landing/sales/a.csv": createSalesFile(...listDays(1, 50_000).map((id) => [id, 1, 1])),
  });
  const controller = new AbortController();
  await project
    .run({ signal: controller.signal, onProgress: () => controller.abort() })
    .then(assert.unreachable, () => {});
  const listRawCopies = () => readdirSync(join(project.dir, "lake/_fde/raw"));
  const copiesAfterAbort = listRawCopies();
  await expectSuccess(project.run());
  assert.equal(
    [copiesAfterAbort.length, listRawCopies(), await project.rows("SELECT count(*) FROM sales")],
    [1, copiesAfterAbort, [[50_000]]],
  );
});

test.run();
