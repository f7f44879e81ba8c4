import { appendFileSync, existsSync, readdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { selectActiveDeliveries } from "../../src/ingest/deliveries.ts";
import { createRenameDetector } from "../../src/ingest/discover/renames.ts";
import { LocalStore } from "../../src/storage/local/local-store.ts";
import {
  createTestProject,
  expectSuccess,
  formatDay,
  getPartitionCounts,
  listDays,
  toCsv,
  toSchemaFile,
} from "../support/project.js";

const createLogSchema = (options = "{}", extraColumns = "") =>
  toSchemaFile(
    `event("log", { time: "at", columns: { n: "int", at: "date", ${extraColumns} }, source: files("in/*", ${options}) })`,
  );
const formatLogCsv = (...rows) => toCsv("n,at,note", ...rows.map(([n, day]) => `${n},${formatDay(day)},x`));
const queryNumbers = async (project) => (await project.rows("SELECT n FROM log ORDER BY n")).flat();
const renameFile = ({ dir }, from, to) => renameSync(join(dir, "in", from), join(dir, "in", to));

test("with keep: false there is no raw copy, and a rebuild reads the source file or fails with its path", async () => {
  const project = await createTestProject({
    "schemas/t.ts": createLogSchema("{ keep: false }"),
    "in/a.csv": formatLogCsv([1, 1]),
    "in/z.csv": formatLogCsv([2, 2]),
  });
  const rawDirectory = join(project.dir, "lake/_fde/raw");
  await expectSuccess(project.run());
  assert.not(existsSync(rawDirectory));
  renameFile(project, "z.csv", "b.csv");
  project.write({ "schemas/t.ts": createLogSchema("{ keep: false }", 'note: "varchar"') });
  assert.equal(getPartitionCounts(await expectSuccess(project.backfill())), { log: 2 });
  project.write({ "in/a.csv": null });
  const forced = await project.backfill({ force: true });
  assert.equal([getPartitionCounts(forced), getPartitionCounts(forced, "failed")], [{ log: 1 }, { log: 1 }]);
  assert.match(forced.problems[0].message, /^in\/a.csv: the source file is missing or has changed/);
  project.write({
    "schemas/t.ts": createLogSchema("{ keep: false }", 'note: "varchar", m: { type: "int", sql: "n" }'),
  });
  assert.match((await project.backfill()).problems[0].message, /^in\/a.csv: the source file is missing or has changed/);
  assert.equal(await queryNumbers(project), [1, 2]);

  project.write({
    "in/a.csv": formatLogCsv([1, 1]),
    "schemas/t.ts": createLogSchema("{ keep: false }", 'note: "varchar"'),
  });
  await expectSuccess(project.backfill());
  project.write({ "schemas/t.ts": createLogSchema("{}", 'note: "varchar"') });
  assert.equal(getPartitionCounts(await expectSuccess(project.backfill())), {}, "keep is not in the definition hash");
  assert.is(readdirSync(rawDirectory).length, 2);
  project.write({ "in/a.csv": null, "in/b.csv": null });
  assert.equal(getPartitionCounts(await expectSuccess(project.backfill({ force: true }))), { log: 2 });
});

test("a log that grows and is rotated counts each row once, and loses none when the oldest is overwritten", async () => {
  const project = await createTestProject({ "schemas/t.ts": createLogSchema(), "in/app.log": formatLogCsv([10, 1]) });
  const rotateAndRun = (day) => {
    appendFileSync(join(project.dir, "in/app.log"), `${day * 10 + 1},${formatDay(day)},x\n`);
    if (day > 1) renameFile(project, "app.log.1", "app.log.2");
    renameFile(project, "app.log", "app.log.1");
    project.write({ "in/app.log": formatLogCsv([day * 10 + 10, day + 1]) });
    return project.run();
  };
  await expectSuccess(project.run());
  await expectSuccess(rotateAndRun(1));
  await expectSuccess(rotateAndRun(2));
  assert.equal(await queryNumbers(project), [10, 11, 20, 21, 30]);
  await rotateAndRun(3);
  assert.match((await rotateAndRun(4)).problems[0].message, /app.log.2: .* onChange: "append"/);
  assert.equal(await queryNumbers(project), [10, 11, 20, 21, 30, 31, 40, 41, 50]);
});

test("a log that is rotated several times in one period loses no rows when the oldest is overwritten", async () => {
  for (const growsFirst of [false, true]) {
    const project = await createTestProject({ "schemas/t.ts": createLogSchema(), "in/app.log": formatLogCsv([10, 1]) });
    const rotateAndRun = (rowNumber) => {
      if (growsFirst) appendFileSync(join(project.dir, "in/app.log"), `${rowNumber - 1},${formatDay(1)},x\n`);
      renameFile(project, "app.log", "app.log.1");
      project.write({ "in/app.log": formatLogCsv([rowNumber, 1]) });
      return project.run();
    };
    await expectSuccess(project.run());
    await expectSuccess(rotateAndRun(20));
    await rotateAndRun(30);
    assert.match((await rotateAndRun(40)).problems[0].message, /app.log.1: .* rotated over .* onChange: "append"/);
    const expected = growsFirst ? [10, 19, 20, 29, 30, 39, 40] : [10, 20, 30, 40];
    assert.equal(await queryNumbers(project), expected);
    const keyedSchema = createLogSchema('{ onChange: "append" }').replace("time:", 'key: "n", time:');
    project.write({ "schemas/t.ts": keyedSchema });
    await expectSuccess(project.backfill());
    assert.equal(await queryNumbers(project), expected);
  }
});

test("a run between a log's rename and its new file neither loses nor repeats rows", async () => {
  for (const growsFirst of [false, true]) {
    const project = await createTestProject({ "schemas/t.ts": createLogSchema(), "in/app.log": formatLogCsv([10, 1]) });
    const expected = [10];
    const appendRow = (name, rowNumber) => {
      appendFileSync(join(project.dir, "in", name), `${rowNumber},${formatDay(1)},x\n`);
      expected.push(rowNumber);
    };
    const runAndCompare = async (expectsSuccess) => {
      const { ok } = await project.run();
      assert.equal([ok, await queryNumbers(project)], [expectsSuccess, expected], `growsFirst: ${growsFirst}`);
    };
    await runAndCompare(true);
    for (const rowNumber of [20, 30]) {
      // The second rotation overwrites app.log.1.
      const expectsSuccess = rowNumber === 20;
      if (growsFirst) appendRow("app.log", rowNumber - 2);
      renameFile(project, "app.log", "app.log.1");
      await runAndCompare(expectsSuccess);
      if (growsFirst) appendRow("app.log.1", rowNumber - 1);
      await runAndCompare(expectsSuccess);
      project.write({ "in/app.log": formatLogCsv([rowNumber, 1]) });
      expected.push(rowNumber);
      await runAndCompare(expectsSuccess);
    }
  }
});

test("a correction that is moved over a file replaces that file's rows", async () => {
  const files = { "in/a.csv": formatLogCsv([1, 1]), "in/a.fixed.csv": formatLogCsv([2, 1]) };
  const project = await createTestProject({ "schemas/t.ts": createLogSchema(), ...files });
  await expectSuccess(project.run());
  renameFile(project, "a.fixed.csv", "a.csv");
  await expectSuccess(project.run());
  assert.equal(await queryNumbers(project), [2]);
});

for (const options of ["{}", '{ onChange: "replace" }', '{ onChange: "append" }']) {
  test(`a file with several versions is ranked and retracted by its current path, with ${options}`, async () => {
    const keyedTable = `event("log", { time: "at", key: "at", columns: { n: "int", at: "date" }, source: files("in/*", ${options}) })`;
    const project = await createTestProject({
      "schemas/t.ts": toSchemaFile(keyedTable),
      "in/m": formatLogCsv([5, 1]),
      "in/z": formatLogCsv([1, 1]),
    });
    const steps = [
      [() => {}, 1],
      [() => project.write({ "in/z": formatLogCsv([2, 1]) }), 2],
      [() => renameFile(project, "z", "a"), 5],
      [() => renameFile(project, "a", "z"), 2],
      [() => renameFile(project, "z", "b"), 5],
      [() => project.write({ "in/b": formatLogCsv([3, 1]) }), 5],
      [() => renameFile(project, "b", "y"), 3],
      [() => project.retract("in/y"), 5],
      [() => project.retract("in/y", { undo: true }), 3],
    ];
    for (const [stepIndex, [runStep, expected]] of steps.entries()) {
      await runStep();
      await expectSuccess(project.run());
      assert.equal(await queryNumbers(project), [expected], `step ${stepIndex}`);
    }
    assert.is((await project.run()).commit, null);
  });
}

test("a rejected change is still rejected after a rename, and no row is counted twice", async () => {
  const project = await createTestProject({ "schemas/t.ts": createLogSchema(), "in/z": formatLogCsv([1, 1], [2, 2]) });
  await expectSuccess(project.run());
  project.write({ "in/z": formatLogCsv([2, 2], [3, 3]) });
  await project.run();
  renameFile(project, "z", "a");
  assert.match((await project.run()).problems[0].message, /^in\/a: it changed/);
  assert.equal(await queryNumbers(project), [1, 2]);
});

test("a bad file that is fixed under another name causes a warning with the retract command", async () => {
  const project = await createTestProject({
    "schemas/t.ts": createLogSchema(),
    "in/bad.csv": formatLogCsv(["one", 1]),
  });
  assert.not((await project.run()).ok);
  project.write({ "in/bad.csv": null, "in/good.csv": formatLogCsv([1, 1]) });
  assert.match((await project.run()).notes.join(), /is missing from landing.*fde retract in\/bad.csv/);
  await expectSuccess(project.retract("in/bad.csv"));
  assert.equal(await queryNumbers(project), [1]);
});

test("a dump is not captured while one of its files is being written", async () => {
  const project = await createTestProject(
    {
      "schemas/t.ts": toSchemaFile(`entity("log", { mode: "snapshot", columns: { n: "int" }, source: files("in/*") })`),
      "in/a.csv": toCsv("n", 1),
      "in/b.csv": toCsv("n", 2),
    },
    { now: formatDay(2) },
  );
  const { download } = LocalStore.prototype;
  LocalStore.prototype.download = function (key, path) {
    if (key === "b.csv") appendFileSync(join(this.url, key), "3\n");
    return download.call(this, key, path);
  };
  const report = await project.run({ capture: true }).finally(() => Object.assign(LocalStore.prototype, { download }));
  assert.equal(
    [getPartitionCounts(report), report.notes.filter((note) => /b.csv is still being written/.test(note)).length],
    [{}, 1],
  );
  await expectSuccess(project.run({ capture: true }));
  assert.equal(await queryNumbers(project), [1, 2, 3]);
});

test("changing 50,000 identical files takes linear time and space", () => {
  const paths = listDays(1, 50_000).map((n) => `in/${n}.csv`);
  const firstVersions = paths.map((path) => ({ path, hash: "alike", at: "1" }));
  const startUsage = process.cpuUsage();
  const listings = new Map([["in/*", firstVersions.slice(25_000)]]);
  assert.is(
    firstVersions
      .slice(25_000)
      .flatMap(createRenameDetector(listings, new Map(firstVersions.map((delivery) => [delivery.path, delivery]))))
      .length,
    25_000,
  );
  const histories = new Map(
    firstVersions.map((delivery) => [delivery.path, [delivery, { ...delivery, hash: "later", at: "2" }]]),
  );
  const profiles = new Map([
    ["alike", { periods: [[0]] }],
    ["later", { periods: [[24]] }],
  ]);
  const table = { grain: "day", periodSource: { by: "column" } };
  assert.is(selectActiveDeliveries(table, { glob: "in/*", options: {} }, histories, profiles).problems.length, 50_000);
  assert.ok(process.cpuUsage(startUsage).user < 5e6);
});

test.run();
