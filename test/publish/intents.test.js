import { utimesSync } from "node:fs";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { createLakeWithTwoCommits, getLakePath, listKeys } from "../lake/support.js";
import { expectError, formatDay } from "../support/project.js";
import { interceptStore } from "../support/stores.js";

test("a slow publisher's older files do not replace those of a later commit", async () => {
  const project = await createLakeWithTwoCommits();
  let concurrentWrites;
  const wrapStore = interceptStore(async (name, perform) => {
    if (name === "copy") concurrentWrites ??= project.rollback(2).then(() => project.gc({ retention: "0h" }));
    await concurrentWrites;
    return perform();
  });
  assert.is((await project.rollback(1, { wrapStore })).commit, 3);
  assert.equal([(await project.verify()).findings, listKeys(project, "_fde/intents")], [[], []]);
});

test("another machine's intent is completed immediately, and deleted when its lease has expired", async () => {
  const project = await createLakeWithTwoCommits();
  const key = "_fde/intents/elsewhere-1-0.json";
  const intent = [{ table: "totals", grain: "day", periods: [Date.parse(formatDay(1)) / 3_600_000] }];
  project.write({ [`lake/${key}`]: JSON.stringify(intent), [`lake/totals/ds=${formatDay(1)}/data.parquet`]: null });
  assert.is((await project.run()).commit, null);
  assert.equal([(await project.verify()).findings, listKeys(project, "_fde/intents")], [[], [key]]);
  utimesSync(getLakePath(project, key), 0, Date.now() / 1000 - 3601);
  await project.run();
  assert.equal(listKeys(project, "_fde/intents"), []);

  project.write({ [`lake/${key}`]: "[{" });
  assert.match((await expectError(project.run())).message, /is corrupt. Delete it, and run "fde verify --repair"/);
});

test.run();
