import { once } from "node:events";
import { readdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { webhook } from "../../src/index.ts";
import { createTestProject, expectError, formatDay, listDays, toSchemaFile } from "../support/project.js";
import { failStoreOperations } from "../support/stores.js";
import { createDailySalesFiles, createSalesFile, defineSales, totals } from "../support/tables.js";

const PROJECT_FILES = {
  "schemas/all.ts": toSchemaFile(defineSales(), totals),
  ...createDailySalesFiles(listDays(1, 3)),
};
const INVALID_DELIVERY = { "landing/sales/bad.csv": createSalesFile([0, 2, "lots"]) };
const now = formatDay(4);
const createConfigWithHooks = (hooks) => ({
  "fde.config.ts": `export default { start: "${formatDay(1)}", hooks: { ${hooks} } };`,
});

test("the history records every run with its counts and errors, but no dry run", async () => {
  const project = await createTestProject(PROJECT_FILES, { now });
  const startTime = Date.now();
  await project.backfill();
  const { tables } = await project.status();
  await project.run();
  await project.run({ dryRun: true });
  await expectError(project.backfill({ tables: ["nothing"] }));
  project.write(INVALID_DELIVERY);
  await expectError(project.run({ wrapStore: failStoreOperations((name) => name === "adopt") }));
  await project.run({ branch: "trial" });
  const runs = await project.runs();
  assert.equal(
    runs.map(({ command, branch, ok, commit, error }) => [command, branch, ok, commit, error]),
    [
      ["run", "trial", false, 2, undefined],
      ["run", "main", false, null, "away"],
      ["run", "main", true, null, undefined],
      ["backfill", "main", true, 1, undefined],
    ],
  );
  const [failedRun, , idleRun, firstRun] = runs;
  const { seconds, ...built } = firstRun.tables.sales;
  assert.equal(built, { computed: 3, reused: 0, rows: 3, bytes: tables.sales.bytes, errors: [] });
  assert.ok(seconds > 0 && seconds <= firstRun.seconds && Date.parse(firstRun.startedAt) >= startTime);
  assert.equal(idleRun.tables, {});
  assert.match(failedRun.tables.sales.errors[0], /^2024-01-02 failed: landing\/sales\/bad.csv.*"lots"/);
  assert.match(failedRun.tables.totals.errors[0], /^2024-01-02 blocked/);
  const { stdout } = await project.cli("runs", "--tables");
  assert.match(stdout, /run on trial +failed +2 .*\n +sales +failed/);
  assert.match(stdout, /backfill +ok +1 +[\d.]+ s +6 +6 /);
});

test("gc trims the history to the retention but keeps the last 100 runs, and a corrupt record is skipped", async () => {
  const project = await createTestProject(PROJECT_FILES, { now });
  await project.run();
  const runsDirectory = join(project.dir, "lake/_fde/runs");
  for (const n of listDays(1000, 1120)) writeFileSync(join(runsDirectory, `${n}.json`), "{");
  await project.gc();
  const { files } = await project.gc({ retention: "0h", dryRun: true });
  assert.equal([files, readdirSync(runsDirectory).length], [22, 122]);
  await project.gc({ retention: "0h" });
  assert.equal([readdirSync(runsDirectory).length, (await project.runs()).map(({ commit }) => commit)], [100, [1]]);
});

test("hooks are called for every run, but not for a dry run, a branch or an invalid call", async () => {
  const hookCalls = [];
  globalThis.createHook = (name) => (run) => hookCalls.push([name, run.command, run.ok].join(" ").trim());
  const hooks = 'beforeRun: createHook("before"), afterRun: [createHook("after")], onFailure: createHook("failure")';
  const project = await createTestProject({ ...PROJECT_FILES, ...createConfigWithHooks(hooks) }, { now });
  await project.backfill({ dryRun: true });
  await project.backfill({ branch: "trial" });
  await expectError(project.backfill({ from: "soon" }));
  await project.backfill();
  assert.equal(hookCalls.splice(0), ["before backfill", "after backfill true"]);
  project.write(INVALID_DELIVERY);
  await expectError(project.run({ wrapStore: failStoreOperations(() => true) }));
  await project.run();
  assert.equal(hookCalls.splice(0), Array(2).fill(["before run", "failure run false", "after run false"]).flat());
  project.write({ "schemas/broken.sql": "FROM nowhere" });
  await expectError(project.run({ dryRun: true }));
  await expectError(project.run());
  assert.equal(hookCalls, ["failure run false"]);
});

test("a hook error or a failed history write adds a note and does not prevent the commit", async () => {
  const hooks = `beforeRun() { throw new Error("one") },
    afterRun: [async (run) => { run.notes.push("forged"); throw "two" }, () => { throw new Error("three") }]`;
  const project = await createTestProject({ ...PROJECT_FILES, ...createConfigWithHooks(hooks) }, { now });
  const notes = ["beforeRun hook failed: one", "afterRun hook failed: two", "afterRun hook failed: three"].map(
    (note) => `The ${note}`,
  );
  const report = await project.run();
  assert.equal([report.ok, report.commit, report.notes, (await project.runs())[0].notes], [true, 1, notes, notes]);
  project.write(createDailySalesFiles([4]));
  const nextReport = await project.run({
    now: formatDay(5),
    wrapStore: failStoreOperations((_, key) => String(key).startsWith("_fde/runs/")),
  });
  assert.equal(
    [nextReport.ok, nextReport.commit, nextReport.notes[1]],
    [true, 2, "This run is missing from the history: away"],
  );

  project.write(createConfigWithHooks("afterrun() {}"));
  assert.match((await expectError(project.run())).message, 'unknown option "afterrun". Did you mean "afterRun"?');
  project.write(createConfigWithHooks('afterRun: "https://example.com"'));
  assert.match((await expectError(project.check())).message, "hooks.afterRun: must be a function");
});

test("a hook that hangs does not prevent a run from being aborted", async () => {
  const controller = new AbortController();
  globalThis.hang = () => new Promise(() => controller.abort());
  const project = await createTestProject({ ...PROJECT_FILES, ...createConfigWithHooks("afterRun: hang") }, { now });
  const { commit, notes } = await project.run({ signal: controller.signal });
  assert.equal([commit, notes], [1, ["The afterRun hook failed: fde was stopped"]]);
});

test("a webhook posts text that Slack accepts, and no failure message contains its URL", async () => {
  const bodies = [];
  const server = createServer(async (request, response) => {
    bodies.push(await json(request));
    const behavior = request.url.split("/")[1];
    if (behavior === "reset") request.socket.destroy();
    else if (behavior !== "hang") response.writeHead(Number(behavior), { location: "/200/x" }).end(request.url);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const host = `127.0.0.1:${server.address().port}`;
  globalThis.notifiers = [
    ...[200, 404, 302, "reset"].map((behavior) => webhook(`http://${host}/${behavior}/SECRET`)),
    webhook(`http://${host}/hang/SECRET`, { timeoutMs: 50 }),
    ...[`${host}/SECRET`, `http://me:SECRET@${host}/200`, undefined].map((url) => webhook(url)),
  ];
  const files = {
    ...PROJECT_FILES,
    "landing/sales/bad.csv": createSalesFile([0, 2, "<!channel>"]),
    ...createConfigWithHooks("onFailure: notifiers"),
  };
  const { notes } = await (await createTestProject(files))
    .run({ now })
    .finally(() => server.close().closeAllConnections());
  assert.match(
    bodies[0].text,
    /^fde run on .*lake failed, with commit 1\.\nsales: 2024-01-02 failed: .*&lt;!channel&gt;/,
  );
  assert.is(bodies[0].run.tables.sales.computed, 2);
  assert.equal(
    notes.map((note) => note.replace(/.*(\d\d\d\d |, but )/, "").replace(/ \(\w+\)/, "")),
    [
      "responded with status 404",
      "responded with status 302",
      "was not reached",
      "did not respond in 50 ms",
      "was given another kind",
      "was given another kind",
      "was given none",
    ],
  );
  assert.not.match(JSON.stringify([notes, bodies]), "SECRET");
});

test.run();
