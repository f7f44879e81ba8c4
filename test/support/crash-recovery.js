// Kills, interrupts and races real fde processes, on a local or S3 lake.

import { setTimeout as sleep } from "node:timers/promises";
import * as assert from "uvu/assert";
import { getCaseCount } from "./cases.js";
import { readTableContents } from "./lake.js";
import {
  createTestProject,
  expectSuccess,
  getPartitionCounts,
  launchCli,
  listDays,
  runCli,
  toConfigFile,
  toSchemaFile,
} from "./project.js";
import { createSeededRandom } from "./random.js";
import { createSalesFile, cumulative, defineSales, totals } from "./tables.js";

const KILL_COUNT = getCaseCount(4, 200);
const TABLES = ["sales", "totals", "cumulative"];

/** Returns the files of a project with three whole days and a sale every six hours, all of amount 0. */
export const createShopProject = (settings) => ({
  "fde.config.ts": toConfigFile({ batchLimit: 24, ...settings }),
  "schemas/all.ts": toSchemaFile(defineSales('grain: "hour"'), totals, cumulative),
  "landing/sales/first.csv": createSalesFile(
    ...listDays(1, 3).flatMap((dayNumber) => ["05", "11", "17", "23"].map((hour) => [0, dayNumber, 0, `${hour}:00`])),
  ),
});

/** Returns a late file that adds 1 to each of the three days. */
export const createLateFile = (id) => ({
  [`landing/sales/late${id}.csv`]: createSalesFile(...listDays(1, 3).map((dayNumber) => [id, dayNumber, 1, "11:30"])),
});

/** Returns the number of late files that a reader sees, and asserts that every table agrees. */
export async function countVisibleLateFiles(project) {
  if ((await project.log({ limit: 1 })).length === 0) return 0;
  const [sums] = await project.rows(
    "SELECT (SELECT sum(amount) FROM sales), (SELECT sum(total) FROM totals), (SELECT total FROM cumulative_latest)",
  );
  assert.equal(sums, [sums[0], sums[0], sums[0]]);
  return sums[0] / 3;
}

/** Asserts that the lake equals a clean build with `lateFileCount` late files, and that the published files match it. */
export async function assertReference(project, lateFileCount) {
  const reference = await createTestProject(
    Object.assign(createShopProject(), ...listDays(1, lateFileCount).map(createLateFile)),
  );
  await expectSuccess(reference.run());
  assert.is(await countVisibleLateFiles(project), lateFileCount);
  assert.equal(await readTableContents(project, TABLES), await readTableContents(reference, TABLES));
  assert.equal((await project.verify()).findings, []);
}

/** `test` takes a title and a body. `createLake` maps the body's argument to the URL of an empty lake. */
export function defineCrashRecoveryTests(test, label, createLake) {
  test(`${label}: after ${KILL_COUNT} kills at random times, readers saw only complete commits and no data is lost`, async (context) => {
    const project = await createTestProject(createShopProject({ lake: await createLake(context) }));
    const drawBelow = createSeededRandom(label);
    // Each command's duration, measured during the test so that kills are spread over the whole run on any machine.
    const durationsMs = { run: 1000, gc: 400 };
    let [killCount, fileCount, previousVisibleCount, killsAfterCommit] = [0, 0, 0, 0];
    while (killCount < KILL_COUNT) {
      const command = previousVisibleCount > 0 && drawBelow(5) === 0 ? "gc" : "run";
      if (command === "run") project.write(createLateFile(++fileCount));
      const startTime = performance.now();
      const { status, stderr } = await runCli(
        ["-C", project.dir, command, ...(command === "gc" ? ["--retention", "0h"] : [])],
        {
          timeout: Math.ceil((durationsMs[command] * (400 + drawBelow(700))) / 1000),
          killSignal: "SIGKILL",
        },
      );
      assert.ok(!status, stderr);
      durationsMs[command] = status === null ? durationsMs[command] * 1.1 : performance.now() - startTime;
      const visibleCount = await countVisibleLateFiles(project);
      assert.ok(
        visibleCount === fileCount || (visibleCount === previousVisibleCount && (status === null || command === "gc")),
        `${visibleCount} of ${fileCount} files`,
      );
      killCount += Number(status === null);
      killsAfterCommit += Number(status === null && visibleCount > previousVisibleCount);
      previousVisibleCount = visibleCount;
    }
    await expectSuccess(project.run());
    await assertReference(project, fileCount);
    console.log(`${label}: ${killCount} kills, ${killsAfterCommit} of them after the commit; ${fileCount} late files`);
  });

  test(`${label}: 8 concurrent writers, each with a different file, all succeed`, async (context) => {
    const lake = await createLake(context);
    const writers = await Promise.all(
      listDays(1, 8).map((id) => createTestProject({ ...createShopProject({ lake }), ...createLateFile(id) })),
    );
    for (const { status, stderr } of await Promise.all(writers.map(({ cli }) => cli("run"))))
      assert.is(status, 0, stderr);
    await assertReference(writers[0], 8);
    assert.is((await writers[0].log()).length, 8);
  });

  test(`${label}: Ctrl-C stops a long statement immediately, and the next run reuses the finished batches`, async (context) => {
    const project = await createTestProject(createShopProject({ lake: await createLake(context) }));
    const endless = `model("endless", { sql: "SELECT sum(hash(range, total)::DOUBLE) AS n FROM cumulative, range(1e13::BIGINT)" })`;
    project.write({ "schemas/endless.ts": toSchemaFile(endless) });
    const { child, ended } = launchCli(project, ["run"]);
    while (child.exitCode === null && !(await project.run({ dryRun: true })).tables.cumulative.reused) await sleep(200);
    const signalTime = performance.now();
    child.kill("SIGINT");
    const { status, stderr } = await ended;
    // The message is printed only after a graceful shutdown, and not after a forced exit.
    assert.equal([status, stderr.trim().split("\n").at(-1).split(".")[0]], [130, "Stopped"], stderr);
    assert.ok(performance.now() - signalTime < 3000);

    project.write({ "schemas/endless.ts": null });
    const report = await expectSuccess(project.run());
    assert.equal(
      [getPartitionCounts(report).sales, report.tables.sales.reused, report.tables.cumulative.reused],
      [undefined, 72, 3],
    );
    await assertReference(project, 0);
  });
}
