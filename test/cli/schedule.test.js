import { setTimeout as sleep } from "node:timers/promises";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { queryTotals } from "../lake/support.js";
import { startLoggingCommand } from "../support/command.js";
import { createTestProject, listDays, toConfigFile, toSchemaFile } from "../support/project.js";
import { createDailySalesFiles, createSalesFile, defineSales, totals } from "../support/tables.js";

const createProjectFiles = (settings) => ({
  "fde.config.ts": toConfigFile({ schedule: "* * * * * *", ...settings }),
  "schemas/all.ts": toSchemaFile(defineSales(), totals),
  ...createDailySalesFiles(listDays(1, 3)),
});

const children = [];
test.after.each(() => {
  for (const child of children.splice(0)) child.kill("SIGKILL");
});

function startScheduler({ dir }, ...args) {
  const { child, events: lines, stop } = startLoggingCommand(dir, ["schedule", ...args]);
  children.push(child);
  return {
    lines,
    /** Waits for the next log event of `kind` that satisfies `isExpected`. */
    async waitForEvent(kind, isExpected = () => true) {
      for (let index = lines.length, elapsedMs = 0; elapsedMs < 60_000 && child.exitCode === null; elapsedMs += 5) {
        for (; index < lines.length; index++)
          if (lines[index].event === kind && isExpected(lines[index])) return lines[index];
        await sleep(5);
      }
      assert.unreachable(`no "${kind}" in ${JSON.stringify(lines.slice(-5))}`);
    },
    stop,
  };
}

test("a scheduler that is killed in a run catches up when restarted, and SIGTERM ends it with status 0", async () => {
  const project = await createTestProject(createProjectFiles({ schedule: "0 0 1 1 *" }));
  const first = startScheduler(project);
  await first.waitForEvent("running");
  await sleep(100);
  await first.stop("SIGKILL");
  project.write(createDailySalesFiles([4]));
  const second = startScheduler(project);
  assert.match((await second.waitForEvent("waiting")).until, "-01-01T00:00:00.000Z");
  assert.is(await second.stop("SIGTERM"), 0);
  assert.equal(
    second.lines.map(({ event }) => event),
    ["started", "running", "ran", "collected", "waiting", "stopped"],
  );
  assert.equal([await queryTotals(project), (await project.verify()).findings], [[1, 2, 3, 4], []]);
});

test("SIGTERM interrupts a long statement, and is no failure", async () => {
  const slowSql = "SELECT sum(hash(n + amount) % 2)::bigint AS n FROM sales, range(100000000000) t(n)";
  const project = await createTestProject({ ...createProjectFiles(), "schemas/slow.sql": slowSql });
  const scheduler = startScheduler(project);
  await scheduler.waitForEvent("running");
  await sleep(1000);
  assert.is(await scheduler.stop("SIGTERM"), 0);
  assert.equal(
    [scheduler.lines.map(({ event }) => event), await project.runs()],
    [["started", "running", "stopped"], []],
  );
});

test("two schedulers and a backfill share a lake, and every file counts once", async () => {
  const project = await createTestProject(createProjectFiles({ retention: "0h" }));
  const schedulers = [startScheduler(project), startScheduler(project)];
  const waitForAllSchedulers = (kind) => Promise.all(schedulers.map((scheduler) => scheduler.waitForEvent(kind)));
  await waitForAllSchedulers("started");
  for (const dayNumber of listDays(1, 3)) {
    project.write({ [`landing/sales/late${dayNumber}.csv`]: createSalesFile([10 + dayNumber, dayNumber, 100]) });
    await Promise.all([project.backfill({ force: true }), waitForAllSchedulers("ran")]);
  }
  await waitForAllSchedulers("waiting");
  assert.equal(await Promise.all(schedulers.map((scheduler) => scheduler.stop("SIGTERM"))), [0, 0]);
  assert.equal(
    schedulers.flatMap(({ lines }) => lines.filter(({ level }) => level === "error")),
    [],
  );
  assert.equal([await queryTotals(project), (await project.verify()).findings], [[101, 102, 103], []]);
});

test("health and metrics are served on loopback, and reflect failures and invalid edits", async () => {
  const project = await createTestProject(createProjectFiles({ lake: 'a"b\nc' }));
  const scheduler = startScheduler(project, "--listen", "0");
  const [{ listening }] = await Promise.all([scheduler.waitForEvent("started"), scheduler.waitForEvent("waiting")]);
  assert.match(listening, /^http:\/\/127\.0\.0\.1:\d+$/);
  const fetchPath = (path) =>
    fetch(listening + path).then(async (response) => [response.status, await response.text()]);
  const [, metrics] = await fetchPath("/metrics");
  for (const line of metrics.trimEnd().split("\n"))
    assert.match(line, /^# (HELP|TYPE) |^\w+(\{(\w+="([^"\\]|\\["\\n])*",?)+\})? [\d.]+$/);
  assert.match(metrics, '/a\\"b\\nc",schedule="* * * * * *"');
  assert.match(metrics, /^fde_table_late_periods\{table="sales"\} [1-9]/m);
  assert.equal([(await fetchPath("/healthz"))[0], (await fetchPath("/"))[0]], [200, 404]);
  const portConflict = await project.cli("schedule", "--listen", new URL(listening).port);
  assert.equal([portConflict.status, /EADDRINUSE/.test(portConflict.stderr)], [2, true]);

  project.write({ "landing/sales/bad.csv": createSalesFile([0, 2, "lots"]) });
  await scheduler.waitForEvent("ran", ({ ok }) => !ok);
  await scheduler.waitForEvent("running");
  assert.is((await fetchPath("/healthz"))[0], 503);
  assert.match((await fetchPath("/metrics"))[1], 'fde_table_partitions{table="totals",state="blocked"} 1\n');
  project.write({ "landing/sales/bad.csv": createSalesFile([0, 2, 1]), "schemas/broken.sql": "FROM nowhere" });
  await scheduler.waitForEvent("ran", ({ ok }) => ok);
  await scheduler.waitForEvent("running");
  const [status, health] = await fetchPath("/healthz");
  assert.equal([status, JSON.parse(health).definitions, JSON.parse(health).lastRun.ok], [503, "broken", true]);
  assert.is(await scheduler.stop("SIGINT"), 0);
});

test.run();
