import { test } from "uvu";
import * as assert from "uvu/assert";
import {
  createTestProject,
  expectError,
  expectSuccess,
  formatDay,
  getPartitionCounts,
  listDays,
  toCsv,
  toSchemaFile,
} from "../support/project.js";
import { createDailySalesFiles, createSalesFile, defineSales, totals } from "../support/tables.js";

const createSchemaWithAssertions = (assertions, ...extraTables) => ({
  "schemas/t.ts": toSchemaFile(defineSales(`assertions: ${assertions}`), totals, ...extraTables),
});

test("each kind of assertion fails its own partition, with sample rows", async () => {
  const project = await createTestProject({
    ...createSchemaWithAssertions(`{ notNull: ["amount"], unique: ["id"], minRows: 1, rows: { positive: "amount > 0" },
      sql: { modest: "SELECT sum(amount) AS total FROM sales HAVING sum(amount) > 100" } }`),
    "landing/sales/a.csv": createSalesFile([1, 1, ""], [2, 2, 1], [2, 2, 2], [4, 4, -4], [5, 5, 500], [6, 6, 6]),
  });
  const { problems } = await project.run();
  const failed = problems.filter(({ state }) => state === "failed");
  assert.equal(
    failed.map(({ from }) => from),
    listDays(1, 5).map(formatDay),
  );
  for (const [index, message] of [
    /notNull \(amount\) does not hold for 1 row:\n {2}id = 1, .*amount = NULL/,
    /unique \(id\) does not hold for 1 row:\n {2}id = 2, \(times\) = 2/,
    /minRows: 1 does not hold: it has 0 rows/,
    /"positive" does not hold for 1 row:\n {2}id = 4, .*amount = -4/,
    /"modest" does not hold for 1 row:\n {2}total = 500/,
  ].entries()) {
    assert.match(failed[index].message, message);
  }
  assert.equal(await project.rows("SELECT id, total FROM sales, totals"), [[6, 6]]);
  assert.is((await project.run()).commit, null);
});

test("when a rebuild violates an assertion, readers keep the previous partition", async () => {
  const project = await createTestProject({
    ...createSchemaWithAssertions('{ rows: { positive: "amount > 0" } }'),
    ...createDailySalesFiles([1]),
  });
  await expectSuccess(project.run());
  const before = project.published();
  project.write({ "landing/sales/late.csv": createSalesFile([2, 1, -5]) });
  const report = await project.run();
  assert.equal(
    [getPartitionCounts(report, "failed"), getPartitionCounts(report, "blocked")],
    [{ sales: 1 }, { totals: 1 }],
  );
  assert.equal(
    [project.published(), await project.rows("SELECT amount, total FROM sales, totals")],
    [before, [[1, 1]]],
  );
  project.write(createSchemaWithAssertions('{ rows: { positive: "amount > -9" } }'));
  const fixedReport = await expectSuccess(project.run());
  assert.equal(
    [getPartitionCounts(fixedReport, "reused"), getPartitionCounts(fixedReport)],
    [{ sales: 1 }, { totals: 1 }],
  );
});

test("a new assertion is checked on reused results, and on stored partitions by a backfill that computes nothing", async () => {
  const defineCopy = (name, options = "") => `model("${name}", { sql: "FROM sales", ${options} })`;
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(defineSales(), defineCopy("a")),
    ...createDailySalesFiles(listDays(1, 3)),
  });
  await expectSuccess(project.run());
  const smallAssertion = 'assertions: { rows: { small: "amount < 3" } }';
  project.write({
    "schemas/t.ts": toSchemaFile(defineSales(), defineCopy("a", smallAssertion), defineCopy("b", smallAssertion)),
  });
  const runReport = await project.run();
  assert.equal(
    [getPartitionCounts(runReport), getPartitionCounts(runReport, "reused"), getPartitionCounts(runReport, "failed")],
    [{}, { b: 2 }, { b: 1 }],
  );
  const report = await project.backfill();
  assert.equal([getPartitionCounts(report), getPartitionCounts(report, "failed")], [{}, { a: 1, b: 1 }]);
  assert.equal(await project.rows("SELECT (SELECT count(*) FROM a), (SELECT count(*) FROM b)"), [[3, 2]]);
  assert.is((await project.status()).tables.a.counts.failed, 1);
});

test("an assertion that reads another table is checked again when that changes", async () => {
  const known = `entity("known", { mode: "static", columns: { id: "int" }, source: files("landing/known.csv") })`;
  const project = await createTestProject({
    ...createSchemaWithAssertions('{ sql: { known: "SELECT id FROM sales ANTI JOIN known USING (id)" } }', known),
    ...createDailySalesFiles([1, 2]),
    "landing/known.csv": toCsv("id", 1),
  });
  assert.equal(getPartitionCounts(await project.run(), "failed"), { sales: 1 });
  project.write({ "landing/known.csv": toCsv("id", 2) });
  const { problems } = await project.run();
  assert.equal(
    problems.flatMap(({ state, from }) => (state === "failed" ? [from] : [])),
    [formatDay(1)],
  );
  assert.equal(await project.rows("SELECT count(*) FROM sales"), [[2]]);
});

test("an invalid assertion is a definition error", async () => {
  for (const [assertions, message] of [
    ['{ notNull: ["amuont"] }', 'Did you mean "amount"'],
    ['{ rows: { recent: "sales.at < now()" } }', "reads the clock"],
    ['{ sql: { a: "FROM totals" } }', "tables read each other"],
  ]) {
    assert.match(
      (await expectError((await createTestProject(createSchemaWithAssertions(assertions))).check())).message,
      message,
    );
  }
});

test.run();
