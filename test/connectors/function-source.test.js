import { test } from "uvu";
import * as assert from "uvu/assert";
import {
  createTestProject,
  expectSuccess,
  formatDay,
  getPartitionCounts,
  toConfigFile,
  toCsv,
  toSchemaFile,
} from "../support/project.js";

/** Installs `getRows` as the global that the schemas call. Returns a function that drains the recorded calls. */
function mockApi(getRows) {
  const calls = [];
  globalThis.testApi = (period, name) => {
    calls.push(name ? `${name} ${period?.ds}` : period.ds);
    return getRows(period, name);
  };
  return () => calls.splice(0).sort();
}

const definePeriodicSource = (name = "") => `rows(async function* (period) { yield* testApi(period, "${name}"); })`;
const defineCalls = (source = definePeriodicSource(), extraOptions = "") =>
  `event("calls", { time: "at", columns: { n: "int", at: "timestamp" }, source: ${source}, ${extraOptions} })`;

test("each closed period is pulled once, an exception fails only that period, and force pulls it again", async () => {
  let [n, isDown] = [1, true];
  const takeCalls = mockApi(function* ({ ds, start }) {
    if (ds !== formatDay(3)) yield { n, at: start };
    if (ds === formatDay(2) && isDown) throw new Error("rate limit");
  });
  const project = await createTestProject({ "schemas/t.ts": toSchemaFile(defineCalls()) }, { now: formatDay(4) });
  const queryRows = () => project.rows("SELECT ds, n FROM calls ORDER BY ds");
  assert.is((await expectSuccess(project.run({ dryRun: true }))).tables.calls.build, 3);
  await project.status();
  assert.equal(takeCalls(), []);
  const report = await project.run();
  assert.equal([getPartitionCounts(report), getPartitionCounts(report, "failed")], [{ calls: 2 }, { calls: 1 }]);
  assert.equal(
    report.problems.map(({ message }) => message),
    ["rows://calls: its function threw: rate limit"],
  );
  assert.equal([takeCalls(), await queryRows()], [[formatDay(1), formatDay(2), formatDay(3)], [[formatDay(1), 1]]]);
  [n, isDown] = [2, false];
  await expectSuccess(project.run());
  assert.is((await project.run()).commit, null);
  assert.equal(takeCalls(), [formatDay(2)]);
  await expectSuccess(project.backfill({ to: formatDay(1), force: true }));
  assert.equal(
    [takeCalls(), await queryRows()],
    [
      [formatDay(1)],
      [
        [formatDay(1), 2],
        [formatDay(2), 2],
      ],
    ],
  );
  await expectSuccess(project.retract(`rows://calls/${formatDay(1)}`));
  await expectSuccess(project.run());
  assert.equal([takeCalls(), await queryRows()], [[], [[formatDay(2), 2]]]);
  await expectSuccess(project.backfill({ to: formatDay(1), force: true }));
  assert.is((await queryRows()).length, 2);
});

test("a backfill pulls its range and its readers' windows, in a table that also has files", async () => {
  const takeCalls = mockApi(({ start }) => [{ n: 1, at: start }]);
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(
      defineCalls(`[${definePeriodicSource()}, files("old.csv")]`),
      `model("recent", { sql: "SELECT sum(n) AS n FROM calls", ranges: { calls: { before: "2d" } } })`,
    ),
    "old.csv": toCsv("n,at", `10,${formatDay(4)}`, `100,${formatDay(9)}`),
  });
  await expectSuccess(project.backfill({ tables: ["recent"], from: formatDay(5), to: formatDay(5) }));
  assert.equal(
    [takeCalls(), await project.rows("SELECT n FROM recent")],
    [[formatDay(3), formatDay(4), formatDay(5)], [[13]]],
  );
});

test("values are exact, and a period is in the project's time zone", async () => {
  mockApi(({ hour, start, end }) => [
    [
      {
        at: start,
        until: end,
        h: hour,
        id: 2n ** 63n - 1n,
        nest: { ids: [9007199254740993n], on: start },
        f: -Infinity,
        gap: undefined,
      },
    ],
  ]);
  const columns = `at: "timestamptz", until: "timestamptz", h: "int", id: "bigint", nest: 'struct(ids bigint[], "on" timestamp)', f: "double", gap: "int"`;
  const project = await createTestProject({
    "fde.config.ts": toConfigFile({ timezone: "Asia/Tokyo" }),
    "schemas/t.ts": toSchemaFile(
      `event("calls", { grain: "hour", time: "at", columns: { ${columns} }, source: ${definePeriodicSource()} })`,
    ),
  });
  await expectSuccess(project.backfill({ from: `${formatDay(1)}T09`, to: `${formatDay(1)}T09` }));
  assert.equal(
    await project.rows('SELECT epoch("at"), epoch(until), h, id::VARCHAR, nest::VARCHAR, f::VARCHAR, gap FROM calls'),
    [
      [
        1704067200,
        1704070800,
        9,
        "9223372036854775807",
        "{'ids': [9007199254740993], 'on': '2024-01-01 09:00:00'}",
        "-inf",
        null,
      ],
    ],
  );
  mockApi(() => [{ at: new Date(Number.NaN) }]);
  assert.match((await project.backfill({ to: `${formatDay(1)}T00` })).problems[0].message, /"at" is an invalid date/);
});

test("an entity's function is called for past days only if it takes a period", async () => {
  let n = 1;
  const takeCalls = mockApi(() => [{ n }]);
  const defineCurrentStateSource = (name) => `rows(async function* () { yield* testApi(undefined, "${name}"); })`;
  const defineEntity = (name, mode, source) =>
    `entity("${name}", { mode: "${mode}", columns: { n: "int" }, source: ${source} })`;
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(
      defineEntity("dated", "snapshot", definePeriodicSource("dated")),
      defineEntity("live", "snapshot", defineCurrentStateSource("live")),
      defineEntity("ref", "static", defineCurrentStateSource("ref")),
    ),
  });
  await expectSuccess(project.run({ now: formatDay(3), capture: true }));
  assert.equal(takeCalls(), [`dated ${formatDay(1)}`, `dated ${formatDay(2)}`, "live undefined", "ref undefined"]);
  assert.is((await project.run({ now: formatDay(3), capture: true })).commit, null);
  n = 2;
  await expectSuccess(project.run({ now: formatDay(4), capture: true }));
  assert.equal(
    await project.rows(
      "SELECT (SELECT list(n ORDER BY ds) FROM dated), (SELECT list(n ORDER BY ds) FROM live), n FROM ref",
    ),
    [[[1, 1, 2], [1, 2], 2]],
  );
});

test.run();
