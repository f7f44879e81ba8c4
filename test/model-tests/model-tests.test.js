import { existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { openProject } from "../../src/index.ts";
import { REPO } from "../support/command.js";
import { createTestProject, expectError, formatDay, toConfigFile, toSchemaFile } from "../support/project.js";

const project = await createTestProject({
  "schemas/all.ts": toSchemaFile(
    `event("sales", { time: "ts", grain: "hour", source: files("s/*.csv"),
      columns: { ts: "timestamp", id: "bigint", n: "int", half: { type: "double", sql: "n / 2" } } })`,
    `entity("user", { mode: "incremental", key: "id", columns: { id: "bigint", plan: "varchar" }, bootstrap: files("b.csv"),
      source: files("c/*.csv"), changes: { columns: { at: "date", op: "varchar" }, time: "at", deleted: "op = 'D'" } })`,
    `model("hourly", { from: "sales", materialize: false, stages: [lookup("user", { on: "id", columns: ["plan"] })] })`,
    `model("daily", { from: "sales", grain: "day", stages: [aggregate({ columns: { n: "sum(n)", tenth: "sum(half * 0.2)" } })],
      assertions: { rows: { positive: "n > 0" } } })`,
    `model("so_far", { sql: "SELECT coalesce((SELECT n FROM so_far), 0) + coalesce(sum(n), 0) AS n FROM daily", columns: { n: "int" } })`,
    `model("around", { sql: "SELECT sum(n) AS n FROM daily", ranges: { daily: { before: "1d", after: "1d" } } })`,
    `model("monthly", { sql: "SELECT sum(n) AS n FROM daily", grain: "month" })`,
    `model("ever", { from: "daily", grain: "all", stages: [aggregate({ columns: { n: "sum(n)" } }),
      map({ reads: "n", columns: { twice: "int" }, fn: ({ n }) => ({ twice: n * 2 }) })] })`,
  ),
});
const createDailyRows = (...counts) => counts.map((n, index) => ({ ds: formatDay(index + 30), n }));

test("ranges, grains and cumulative models behave as in a real build", async () => {
  const given = { daily: createDailyRows(1, 2, 3, 4) };
  await project.assert({ table: "so_far", given, expect: createDailyRows(1, 3, 6, 10).reverse() });
  await project.assert({ table: "so_far", given, from: formatDay(33), expect: [{ n: 10 }] });
  await project.assert({ table: "around", given, expect: createDailyRows(3, 6, 9, 7) });
  await project.assert({
    table: "monthly",
    given,
    expect: [
      { ds: formatDay(1), n: 3 },
      { ds: formatDay(32), n: 7 },
    ],
  });
  await project.assert({ table: "ever", given, expect: [{ twice: 20 }] });
  await project.assert({ table: "so_far", given: { sales: [{ n: 1 }, { n: 2 }] }, expect: [{ n: 3 }] });
  await project.assert({ table: "daily", given: { sales: [{ n: 1 }, { n: 2 }] }, expect: [{ tenth: 0.3 }] });
  assert.not(existsSync(join(project.dir, "lake")));
});

test("an incremental entity is built from its bootstrap and changes, or given directly as rows", async () => {
  const changes = [
    { at: formatDay(31), id: 2, plan: "x" },
    { at: formatDay(31), id: 2, plan: "pro" },
    { at: formatDay(32), id: 1, op: "D" },
  ];
  const user = { bootstrap: [{ id: 1, plan: "free" }], changes };
  const createUserRow = (n, id, plan) => ({ ds: formatDay(n), id, plan });
  const expect = [createUserRow(31, 1, "free"), createUserRow(31, 2, "pro"), createUserRow(32, 2, "pro")];
  await project.assert({ table: "user", given: { user }, expect });
  const sales = [31, 32].map((n) => ({ ts: `${formatDay(n)} 10:30`, id: 1 }));
  const createPlanRows = (...names) =>
    names.map((plan, index) => ({ ds: formatDay(31 + index), hour: 10, plan, n: null }));
  await project.assert({ table: "hourly", given: { user, sales }, expect: createPlanRows("free", null) });
  await project.assert({
    table: "hourly",
    given: { user: user.bootstrap, sales },
    expect: createPlanRows("free", "free"),
  });
});

test("a failure shows the rows that differ, or the assertion that failed", async () => {
  const getFailureMessage = async (options) => {
    const error = await expectError(project.assert(options));
    assert.is(error.fault, "data");
    return error.message;
  };
  assert.is(
    await getFailureMessage({
      table: "so_far",
      given: { daily: createDailyRows(1, 2, 3) },
      expect: createDailyRows(1, 4),
    }),
    `so_far: 1 expected row missing (-), 2 unexpected rows (+):
- { ds: '2024-01-31', n: 4 }
+ { ds: '2024-01-31', n: 3 }  differs in n
+ { ds: '2024-02-01', n: 6 }`,
  );
  const createGivenSales = (...rows) => ({ user: [], sales: rows });
  const id = 2n ** 60n;
  assert.match(
    await getFailureMessage({ table: "hourly", given: createGivenSales({ id }), expect: [{ id: id + 1n }] }),
    `+ { id: ${id}n }`,
  );
  assert.match(
    await getFailureMessage({ table: "hourly", given: createGivenSales({}, {}), expect: [{ n: null }] }),
    "1 unexpected row",
  );
  assert.match(
    await getFailureMessage({ table: "hourly", given: createGivenSales({ n: 1 }), expect: [{ half: 0.50001 }] }),
    "+ { half: 0.5 }",
  );
  assert.match(
    await getFailureMessage({ table: "daily", given: { sales: [{ n: -1 }] }, expect: [{ n: -1 }] }),
    '"positive" does not hold',
  );
});

test("an invalid test is a usage error that states the fix", async () => {
  const cases = [
    [{ table: "dayly" }, 'Did you mean "daily"'],
    [{ given: {} }, "it needs rows for sales"],
    [{ given: { sales: [{ m: 1 }] } }, 'given.sales: row 1: there is no column "m"'],
    [{ given: { sales: [{ n: 1.5 }] } }, '"n" is 1.5'],
    [{ given: { sales: [{ ts: "2024-02-30" }] } }, "2024-02-30"],
    [{ given: { sales: [{ ts: formatDay(1), ds: formatDay(2) }] } }, "Leave ds out"],
    [{ given: { sales: [{ hour: 3 }] } }, "hour needs a ds"],
    [{ given: { sales: [], user: [] } }, "does not read user"],
    [{ table: "hourly", given: { sales: [], user: [{ id: 1 }, { id: 1 }] } }, "the key id = 1"],
    [{ expect: [{ total: 1 }] }, 'expect: row 1: there is no column "total"'],
    [{ expected: [] }, '"expected"'],
  ];
  for (const [options, expectedMessage] of cases) {
    const { fault, message } = await expectError(
      project.assert({ table: "daily", given: { sales: [] }, expect: [], ...options }),
    );
    assert.match(message, expectedMessage);
    assert.is(fault, "usage");
  }
});

test("the command exits 0 on success, 1 for a failure and 2 for an invalid test", async () => {
  const tests = Object.entries({ passes: "{ n: 1 }", fails: "{ n: 2 }", wrong: "{ m: 1 }" }).map(
    ([name, row]) => `test("${name}", { table: "daily", given: { sales: [{ n: 1 }] }, expect: [${row}] })`,
  );
  project.write({ "schemas/daily.test.ts": toSchemaFile(...tests) });
  const [passingRun, failingRun, fullRun] = await Promise.all(
    [["passes"], ["fails"], []].map((args) => project.cli("test", ...args)),
  );
  assert.equal([passingRun.status, failingRun.status, fullRun.status], [0, 1, 2]);
  assert.match(failingRun.stdout, "+ { n: 1 }");
  assert.match(fullRun.stderr, 'schemas/daily.test.ts: test "wrong": expect');
});

test("the example project passes its tests", async () => {
  const { tests } = await (await openProject(REPO)).test();
  assert.equal(
    tests.map(({ failure }) => failure),
    [null],
  );
});

test("changes in a repeated hour are ordered by their instants, as in a real build", async () => {
  const defineEntity = (name, columns, order) =>
    `entity("${name}", { mode: "incremental", key: "id", columns: { id: "int", plan: "varchar" }, source: files("c/*.csv"),
      changes: { columns: { at: "timestamp", ${columns} }, time: "at", order: "${order}" } })`;
  const zonedProject = await createTestProject({
    "fde.config.ts": toConfigFile({ timezone: "America/New_York" }),
    "schemas/all.ts": toSchemaFile(
      defineEntity("by_read", "", "at"),
      defineEntity("by_computed", 'copy: { type: "timestamp", sql: \'coalesce("at", NULL)\' }', "copy"),
    ),
  });
  const changes = [
    { id: 1, plan: "newer", at: "2024-11-03T01:10:00-05:00" },
    { id: 1, plan: "older", at: "2024-11-03T01:50:00-04:00" },
    { id: 2, plan: "older", at: "2024-11-03T01:10:00-05:00" },
    { id: 2, plan: "newer", at: "2024-11-03T01:10:00-05:00" },
  ];
  const expect = [1, 2].map((id) => ({ id, plan: "newer" }));
  for (const table of ["by_read", "by_computed"])
    await zonedProject.assert({ table, given: { [table]: { changes } }, expect });
});

test.run();
