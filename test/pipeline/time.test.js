import { test } from "uvu";
import * as assert from "uvu/assert";
import {
  createTestProject,
  expectError,
  expectSuccess,
  formatDay,
  getPartitionCounts,
  listDays,
  runCli,
  toConfigFile,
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

const createClockOptions = (day, time = "00:00") => ({ now: `${formatDay(day)}T${time}:00Z` });

test("one run builds the days that closed since the last run, and does not rebuild earlier days", async () => {
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(defineSales(), totals),
    ...createDailySalesFiles(listDays(1, 6)),
  });
  assert.equal(getPartitionCounts(await expectSuccess(project.run(createClockOptions(2)))), { sales: 1, totals: 1 });
  const first = project.published();
  assert.equal(getPartitionCounts(await expectSuccess(project.run(createClockOptions(6)))), { sales: 4, totals: 4 });
  for (const [path, inode] of Object.entries(first)) assert.is(project.published()[path], inode);
  assert.equal(await project.rows("SELECT ds, total FROM totals_latest"), [[formatDay(5), 5]]);
  assert.is((await project.run(createClockOptions(3))).commit, null, "an earlier now removes no partition");
});

test("a partition whose range includes a later day waits for that day, and becomes stale when it changes", async () => {
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(
      defineSales(),
      `event("payments", { time: "at", columns: { id: "int", at: "timestamp" }, source: files("landing/pay/*.csv") })`,
      `model("paid", { from: "sales", ranges: { payments: { after: "1d" } },
        stages: [rollup("payments", { on: "id", columns: { payments: "count(*)" } }), select("id", "payments")] })`,
    ),
    "landing/sales/a.csv": createSalesFile([1, 1, 10, "23:50"], [2, 1, 10, "23:55"]),
    "landing/pay/a.csv": toCsv("id,at", `9,${formatDay(1)} 08:00:00`),
  });
  assert.is((await expectSuccess(project.run(createClockOptions(2)))).tables.paid.waiting, 1);
  assert.equal(await project.rows("FROM paid"), []);
  project.write({ "landing/pay/b.csv": toCsv("id,at", `1,${formatDay(2)} 00:10:00`) });
  await expectSuccess(project.run(createClockOptions(3)));
  assert.equal(await project.rows("SELECT id, payments FROM paid ORDER BY id"), [
    [1, 1],
    [2, 0],
  ]);
  project.write({ "landing/pay/c.csv": toCsv("id,at", `2,${formatDay(2)} 09:00:00`) });
  assert.is((await project.status(createClockOptions(3))).tables.paid.counts.stale, 1);
  assert.equal(getPartitionCounts(await expectSuccess(project.run(createClockOptions(3)))), { payments: 1, paid: 1 });
  assert.equal(await project.rows("SELECT sum(payments) FROM paid"), [[2]]);
});

test("a daily rollup waits for the day's last hour", async () => {
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(defineSales('grain: "hour"'), totals),
    "landing/sales/a.csv": createSalesFile([1, 1, 5], [2, 2, 7, "22:30"]),
  });
  const { tables } = await expectSuccess(project.run(createClockOptions(3)));
  assert.equal([tables.sales.computed, tables.sales.waiting, tables.totals.waiting], [47, 1, 1]);
  assert.equal(await project.rows("SELECT ds, total FROM totals_latest"), [[formatDay(1), 5]]);
  project.write({ "landing/sales/b.csv": createSalesFile([3, 2, 1, "23:00"]) });
  await expectSuccess(project.run(createClockOptions(3)));
  assert.equal(await project.rows("SELECT ds, total FROM totals_latest"), [[formatDay(2), 8]]);
});

test("results do not depend on the machine's time zone", async () => {
  const files = {
    "fde.config.ts": toConfigFile({ timezone: "Asia/Kolkata" }),
    "schemas/t.ts": toSchemaFile(
      `event("e", { grain: "hour", time: "at", columns: { at: "timestamptz", local: { type: "timestamp", field: "at" } },
        source: files("landing/*.csv") })`,
      `model("m", { sql: "SELECT max(e.at) AS at, max(e.at::DATE) AS date, max(local) AS local FROM e" })`,
    ),
    "landing/a.csv": toCsv("at", "2024-01-01T20:00:00Z", "2024-01-02 23:30:00", "2024-01-01T00:10:00+05:30"),
  };
  const lakes = [];
  for (const TZ of ["UTC", "America/Chicago"]) {
    const { dir, published } = await createTestProject(files);
    const runCommand = (...args) =>
      runCli(["-C", dir, "--now", "2024-01-03T00:00", ...args], { env: { ...process.env, TZ } });
    assert.is((await runCommand("backfill")).status, 0);
    const sql = "SELECT (SELECT list(e ORDER BY e.at) FROM e) AS e, (SELECT list(m ORDER BY ds) FROM m) AS m";
    lakes.push({ files: Object.keys(published()), rows: (await runCommand("query", sql, "--json")).stdout });
  }
  assert.equal(lakes[0], lakes[1]);
  assert.ok(lakes[0].files.includes("e/ds=2024-01-02/hour=01/data.parquet"));
  assert.match(lakes[0].rows, '"at":"2024-01-01 20:00:00+00","local":"2024-01-02 01:30:00"');
});

test("days with a daylight saving transition have 23 and 25 hours", async () => {
  for (const [start, hours, partitions] of [
    ["2024-03-10", 23, 23],
    ["2024-11-03", 25, 24],
  ]) {
    const times = listDays(0, 48).map((hour) => new Date(Date.parse(start) + hour * 3_600_000).toISOString());
    const project = await createTestProject({
      "fde.config.ts": toConfigFile({ start, timezone: "America/New_York" }),
      "schemas/t.ts": toSchemaFile(
        `event("e", { grain: "hour", time: "at", columns: { at: "timestamptz" }, source: files("landing/*.csv") })`,
        `model("daily", { sql: "SELECT count(*) AS n FROM e" })`,
      ),
      "landing/a.csv": toCsv("at", times),
    });
    assert.equal(getPartitionCounts(await expectSuccess(project.backfill({ to: start }))), { e: partitions, daily: 1 });
    assert.equal(await project.rows("SELECT n FROM daily"), [[hours]]);
    assert.equal(await project.rows("SELECT count(*) FROM e WHERE hour = 1"), [[hours === 25 ? 2 : 1]]);
  }
});

test("a table over the partition limit is rejected before its periods are listed", async () => {
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(defineSales('grain: "hour", start: "1970-01-01"')),
  });
  for (const command of [project.check, project.backfill, project.status]) {
    assert.match(
      (await expectError(command(createClockOptions(1)))).message,
      "473,352 partitions from 1970-01-01 on, and the limit is 200,000",
    );
  }
});

test("a gap between deliveries is an empty partition, and later periods wait unless allowEmpty, emptyAfter or end is set", async () => {
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(defineSales(), totals),
    ...createDailySalesFiles([1, 3]),
  });
  const readRowCounts = () => project.rows("SELECT list(n ORDER BY ds) FROM totals");
  await expectSuccess(project.run(createClockOptions(9)));
  assert.equal(await readRowCounts(), [[[1, 0, 1]]]);
  await expectSuccess(project.backfill({ ...createClockOptions(9), allowEmpty: true, to: formatDay(4) }));
  assert.is((await project.run(createClockOptions(9))).commit, null, "partitions built as empty are retained");
  assert.equal(await readRowCounts(), [[[1, 0, 1, 0]]]);
  project.write({ "schemas/t.ts": toSchemaFile(defineSales('emptyAfter: "3d"'), totals) });
  await expectSuccess(project.run(createClockOptions(9)));
  assert.equal(await readRowCounts(), [[[1, 0, 1, 0, 0]]]);
  project.write({ "schemas/t.ts": toSchemaFile(defineSales(`end: "${formatDay(7)}"`), totals) });
  assert.is((await expectSuccess(project.run(createClockOptions(9)))).tables.totals.waiting, 0);
  assert.equal(await readRowCounts(), [[[1, 0, 1, 0, 0, 0, 0]]]);
});

test("a row dated after its delivery does not advance the watermark, and a row before the start is counted as early", async () => {
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(defineSales()),
    "landing/sales/a.csv": createSalesFile([1, 1, 1], [2, 30_000, 1], [3, -5, 1]),
  });
  assert.equal(getPartitionCounts(await expectSuccess(project.run())), { sales: 1 });
  assert.is((await project.status()).tables.sales.early, 1);
});

test("a period is built once every source input has reached it, by a row or by the date in a path", async () => {
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(`event("e", { time: "at", columns: { id: "int", at: "timestamp" },
      source: [files("landing/sales/*.csv"), files("landing/{ds:yyyy/MM/dd}/*.csv")] })`),
    ...createDailySalesFiles(listDays(1, 4)),
    "landing/2024/01/02/none.CSV": createSalesFile(),
  });
  assert.equal(getPartitionCounts(await expectSuccess(project.run())), { e: 2 });
});

test("a reader uses the newest snapshot, fails without one, and waits if it is older than maxAge", async () => {
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(
      defineSales(),
      defineStock('maxAge: "1d"'),
      `model("seen", { from: "sales", stages: [derive({ one: "1" }), lookup("stock", { on: { id: "one" }, columns: ["units"] })] })`,
      `model("held", { sql: "SELECT sum(units) AS units FROM stock" })`,
    ),
    ...createDailySalesFiles(listDays(1, 6)),
    ...createStockFile(2, [1, 20]),
    ...createStockFile(5, [1, 50]),
  });
  const { problems, tables } = await project.run(createClockOptions(7));
  assert.equal(
    problems.map(({ table, from }) => [table, from]),
    [["seen", formatDay(1)]],
  );
  assert.match(problems[0].message, "stock has no snapshot yet, as its first is 2024-01-02");
  assert.is(tables.seen.waiting, 1);
  assert.equal(await project.rows("SELECT id, units FROM seen ORDER BY id"), [
    [2, 20],
    [3, 20],
    [5, 50],
    [6, 50],
  ]);
  assert.equal(await project.rows("SELECT ds, units FROM held ORDER BY ds"), [
    [formatDay(2), 20],
    [formatDay(5), 50],
  ]);
});

test("an undated dump is captured once, for the last closed day, and under an explicit now only with capture", async () => {
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(
      `entity("now", { mode: "snapshot", columns: { id: "int" }, source: files("landing/now.csv") })`,
    ),
    "landing/now.csv": toCsv("id", 1),
  });
  assert.equal(getPartitionCounts(await expectSuccess(project.run(createClockOptions(3)))), {});
  await expectSuccess(project.run({ ...createClockOptions(3), capture: true }));
  project.write({ "landing/now.csv": toCsv("id", 2) });
  await expectSuccess(project.run({ ...createClockOptions(3, "18:00"), capture: true }));
  await expectSuccess(project.backfill({ ...createClockOptions(6), capture: true }));
  assert.equal(await project.rows("SELECT ds, id FROM now ORDER BY ds"), [
    [formatDay(2), 1],
    [formatDay(5), 2],
  ]);
});

test("a month is built once it is complete, and an all-time table reads every built partition", async () => {
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(
      defineSales(),
      `model("monthly", { grain: "month", sql: "SELECT sum(amount) AS total, $end AS until FROM sales" })`,
      `model("ever", { grain: "all", sql: "SELECT sum(amount) AS total FROM sales" })`,
    ),
    "landing/sales/a.csv": createSalesFile([1, 1, 1], [2, 31, 2], [3, 40, 4]),
  });
  await expectSuccess(project.run());
  assert.equal(await project.rows("FROM monthly"), [[3, "2024-02-01 00:00:00", formatDay(1)]]);
  assert.equal(await project.rows("FROM ever"), [[7]]);
});

test("--now builds a period that has not begun only on a branch", async () => {
  const formatRelativeDay = (dayOffset) => new Date(Date.now() + dayOffset * 86_400_000).toISOString().slice(0, 10);
  const project = await createTestProject({
    "fde.config.ts": toConfigFile({ start: formatRelativeDay(-2) }),
    "schemas/t.ts": toSchemaFile(
      defineSales(),
      `entity("users", { mode: "snapshot", columns: { id: "int" }, source: files("users.csv") })`,
    ),
    "landing/sales/a.csv": toCsv("id,at,amount", `1,${formatRelativeDay(-2)} 12:00:00,1`),
    "users.csv": toCsv("id", "1"),
  });
  const now = formatRelativeDay(5);
  assert.equal(getPartitionCounts(await expectSuccess(project.run({ now }))), { sales: 1 });
  for (const options of [{ allowEmpty: true }, { capture: true }])
    assert.match((await expectError(project.run({ now, ...options }))).message, "before that period has begun");
  assert.is((await project.log()).length, 1);
  await expectSuccess(project.run({ now, allowEmpty: true, capture: true, branch: "future" }));
});

test.run();
