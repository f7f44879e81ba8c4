import { readFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { parsePartName } from "../../src/ingest/file-names.ts";
import { createParquetFile } from "../readers/support.js";
import { createTestProject, expectSuccess, formatDay, toCsv, toSchemaFile } from "../support/project.js";
import { createWorkbook } from "../support/workbook.js";

const DATED_GLOB = "in/dt={ds}/*";
const getPath = (name, day = 1) => `in/dt=${formatDay(day)}/${name}`;
const formatRows = (numbers, day = 1) => toCsv("n,at", ...numbers.map((n) => `${n},${formatDay(day)}`));
const defineEvent = (name, glob, options = "{}", settings = "") =>
  `event("${name}", { time: "at", ${settings} columns: { n: "int", at: "date" }, source: files("${glob}", ${options}) })`;
const defineSnapshotEvent = (name, glob, options) => defineEvent(name, glob, options, 'mode: "snapshot",');
const queryNumbers = async (project, table = "t", options = {}) =>
  (await project.rows(`SELECT n FROM ${table} ORDER BY n`, options)).flat();

async function createLoadedProject(tables, files) {
  const project = await createTestProject({ "schemas/t.ts": toSchemaFile(...tables), ...files }, { now: formatDay(4) });
  await expectSuccess(project.run());
  return project;
}

test("the part names of export tools are recognized, with their job IDs", () => {
  const uuid = "0a1b2c3d-1111-4222-8333-444455556666";
  const jobIds = {
    [`part-00000-${uuid}-c000.snappy.parquet`]: uuid,
    [`part-00001-tid-123-${uuid}-7-1-c000.csv`]: uuid,
    [`20240101_101500_00012_ab3de_${uuid}.gz`]: "20240101_101500_00012_ab3de",
    "run-1704100000-part-r-00000": "run-1704100000",
    "part-r-00000": undefined,
    "000000_0_copy_1": undefined,
    "orders-000000000012.json.gz": undefined,
    orders0001_part_00: undefined,
    "data_0_1_0.csv.gz": undefined,
  };
  for (const [name, jobId] of Object.entries(jobIds))
    assert.equal([name, Boolean(parsePartName(name)), parsePartName(name)?.jobId], [name, true, jobId]);
  for (const name of [
    "orders.csv",
    "parts.csv",
    "counterpart-1.csv",
    "data_20240101.csv",
    "20240101000000.csv",
    "202401_1.csv",
  ])
    assert.is(parsePartName(name), undefined, name);
});

test("the parts of a dated directory are one snapshot, and timed exports are not", async () => {
  const project = await createLoadedProject([defineSnapshotEvent("t", "in/dt={ds}/**")], {
    [getPath("a.csv")]: formatRows([1]),
    [getPath("b.csv")]: formatRows([2]),
    [getPath("export-0900.csv", 2)]: formatRows([3], 2),
    [getPath("export-1200.csv", 2)]: formatRows([4], 2),
    [getPath("region=eu/000000_0", 3)]: formatRows([5], 3),
    [getPath("region=us/000000_0", 3)]: formatRows([5], 3),
  });
  assert.equal(await queryNumbers(project), [1, 2, 4, 5, 5]);
  project.write({ [getPath("a.csv", 4)]: formatRows([1]), [getPath("c.csv", 4)]: formatRows([6]) });
  await expectSuccess(project.run());
  assert.equal(await queryNumbers(project), [1, 4, 5, 5, 6]);
});

test("another job's output fails an incremental event until onChange chooses a reading", async () => {
  const project = await createLoadedProject([defineEvent("t", DATED_GLOB)], {
    [getPath("part-00000-aaa.csv")]: formatRows([1]),
    [getPath("a.csv", 2)]: formatRows([10], 2),
  });
  project.write({ [getPath("part-00000-aaa.csv")]: null, [getPath("part-00000-bbb.csv")]: formatRows([2]) });
  project.write({ [getPath("a.csv", 2)]: null, [getPath("b.csv", 2)]: formatRows([20], 2) });
  await project.run();
  const report = await project.run();
  assert.equal([report.ok, report.problems.length], [false, 1]);
  assert.match(report.problems[0].message, /bbb.csv: .*aaa.csv.*onChange: "replace".*onChange: "append"/);
  assert.equal(await queryNumbers(project), [1, 10, 20]);
  for (const [onChange, expected] of [
    ["append", [1, 2, 10, 20]],
    ["replace", [2, 20]],
  ]) {
    project.write({ "schemas/t.ts": toSchemaFile(defineEvent("t", DATED_GLOB, `{ onChange: "${onChange}" }`)) });
    await expectSuccess(project.backfill());
    assert.equal(await queryNumbers(project), expected);
  }
});

test("files that expire keep their rows, even with onChange: replace", async () => {
  const replace = '{ onChange: "replace" }';
  const project = await createLoadedProject(
    [defineEvent("t", DATED_GLOB, replace), defineEvent("flat", "flat/*", replace)],
    {
      [getPath("a.csv")]: formatRows([1]),
      "flat/a.csv": formatRows([1]),
    },
  );
  project.write({ [getPath("a.csv")]: null, "flat/a.csv": null, "flat/b.csv": formatRows([2]) });
  await expectSuccess(project.run());
  project.write({ [getPath("late.csv")]: formatRows([2]) });
  await expectSuccess(project.run());
  assert.equal(
    [await queryNumbers(project), await queryNumbers(project, "flat")],
    [
      [1, 2],
      [1, 2],
    ],
  );
});

test("an overwrite that would empty a period of a snapshot event is rejected until a later one restores it", async () => {
  const project = await createLoadedProject([defineSnapshotEvent("t", "in/*")], {
    "in/part-00000-ccc.csv": formatRows([1]),
    "in/part-00001-ccc.csv": formatRows([2], 2),
  });
  project.write({
    "in/part-00000-ccc.csv": null,
    "in/part-00001-ccc.csv": null,
    "in/part-00000-bbb.csv": formatRows([3]),
  });
  assert.match((await project.run()).problems[0].message, /no rows for 2024-01-02.*onChange: "replace"/);
  assert.equal(await queryNumbers(project), [1, 2]);
  project.write({
    "in/part-00000-bbb.csv": null,
    "in/part-00000-aaa.csv": formatRows([4], 2),
    "in/part-00001-aaa.csv": formatRows([5]),
  });
  await expectSuccess(project.run());
  assert.equal(await queryNumbers(project), [4, 5]);
});

test("an overwrite waits for _temporary, stays on its branch, and survives an erasure", async () => {
  const table = 'entity("t", { mode: "static", columns: { n: "int" }, source: files("in/*") })';
  const project = await createLoadedProject([table], { "in/part-00000-aaa.csv": toCsv("n", 1, 9) });
  project.write({
    "in/part-00000-aaa.csv": null,
    "in/part-00000-bbb.csv": toCsv("n", 2, 9),
    "in/_temporary/0/part": "x",
  });
  assert.match((await expectSuccess(project.run())).notes.join(), "bbb.csv is still being written");
  project.write({ "in/_temporary/0/part": null });
  await expectSuccess(project.backfill({ branch: "b" }));
  assert.equal(await queryNumbers(project, "t", { branch: "b" }), [2, 9]);
  assert.equal((await project.verify({ recompute: true })).findings, []);
  assert.equal(await queryNumbers(project), [1, 9]);
  await expectSuccess(project.run());
  assert.ok((await project.erase("n", "9", { confirm: () => true })).ok);
  assert.equal(await queryNumbers(project), [2]);
});

test("a log that is compressed as it is rotated counts each row once", async () => {
  const project = await createLoadedProject([defineEvent("t", "in/*")], { "in/app.log": formatRows([1]) });
  const compress = (name, suffix = "") => gzipSync(readFileSync(join(project.dir, "in", name)) + suffix);
  project.write({ "in/app.log.1.gz": compress("app.log", `2,${formatDay(1)}\n`), "in/app.log": formatRows([3], 2) });
  await expectSuccess(project.run());
  renameSync(join(project.dir, "in/app.log.1.gz"), join(project.dir, "in/app.log.2.gz"));
  project.write({ "in/app.log.1.gz": compress("app.log"), "in/app.log": formatRows([4], 3) });
  await expectSuccess(project.run());
  assert.equal(await queryNumbers(project), [1, 2, 3, 4]);
});

test("a file that is renamed and edited replaces its rows, and the next file of a series does not", async () => {
  const project = await createLoadedProject([defineEvent("t", "in/*")], {
    "in/orders.csv": formatRows([1, 2, 3]),
    "in/batch-1.csv": formatRows([10, 11]),
    "in/grown.csv": formatRows([20]),
  });
  project.write({ "in/orders.csv": null, "in/orders_v2.csv": formatRows([1, 2, 4]) });
  project.write({ "in/batch-1.csv": null, "in/batch-2.csv": formatRows([10, 12]) });
  project.write({ "in/grown.csv": null, "in/grown.csv.gz": gzipSync(formatRows([20, 21])) });
  await expectSuccess(project.run());
  assert.equal(await queryNumbers(project), [1, 2, 4, 10, 10, 11, 12, 20, 21]);
});

test("equal bytes count twice for two tenants or two parts, and once for a copy or a move", async () => {
  const project = await createLoadedProject([defineEvent("t", "in/**")], {
    "in/tenant=a/x.csv": formatRows([1]),
    "in/tenant=b/x.csv": formatRows([1]),
    "in/part-00000.csv": formatRows([2]),
    "in/part-00001.csv": formatRows([2]),
    "in/x.csv": formatRows([3]),
    "in/backup/x.csv": formatRows([3]),
    "in/status=new/x.csv": formatRows([4]),
    "in/tenant=c/x.csv": formatRows([5]),
  });
  renameSync(join(project.dir, "in/status=new"), join(project.dir, "in/status=done"));
  project.write({ "in/tenant=c/x.csv": null, "in/tenant=d/x.csv": formatRows([5]) });
  await expectSuccess(project.run());
  assert.equal(await queryNumbers(project), [1, 1, 2, 2, 3, 4, 5, 5]);
  await expectSuccess(project.retract("in/tenant=a/x.csv"));
  await expectSuccess(project.retract("in/part-00000.csv"));
  assert.equal(await queryNumbers(project), [1, 2, 3, 4, 5, 5]);
});

test("a glob that reaches into a Delta, Iceberg or Hudi table fails its own table", async () => {
  const globs = {
    delta: "delta/dt={ds}/*.parquet",
    iceberg: "iceberg/data/*.parquet",
    hudi: "all/**/*.parquet",
    t: "in/*",
  };
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(...Object.entries(globs).map(([name, glob]) => defineEvent(name, glob))),
    "delta/_delta_log/00000000000000000000.json": "{}",
    "delta/dt=2024-01-01/part-00000.parquet": "x",
    "iceberg/metadata/v1.metadata.json": "{}",
    "iceberg/data/00000-0.parquet": "x",
    "all/trips/.hoodie/hoodie.properties": "x",
    "all/trips/americas/brazil/a.parquet": "x",
    "in/a.csv": formatRows([1]),
  });
  const messages = (await project.run()).problems.map(({ message }) => message).join("\n");
  for (const text of ["delta/ is a Delta table", "iceberg/ is an Iceberg table", "all/trips/ is a Hudi table"])
    assert.match(messages, text);
  assert.equal(await queryNumbers(project), [1]);
});

test("a Parquet file, a workbook or a numbered copy that is renamed and edited replaces its rows", async () => {
  const toParquet = (numbers) => createParquetFile(`SELECT unnest([${numbers}]) AS n, DATE '${formatDay(1)}' AS "at"`);
  const toWorkbook = (numbers) =>
    createWorkbook({ Data: [["n", "at"], ...numbers.map((n) => [`${n}`, formatDay(1)])] });
  const project = await createLoadedProject([defineEvent("t", "in/*")], {
    "in/north.parquet": await toParquet([1, 2]),
    "in/south.xlsx": toWorkbook([10, 11]),
    "in/west.csv": formatRows([20, 21]),
  });
  project.write({ "in/north.parquet": null, "in/northern.parquet": await toParquet([1, 3]) });
  project.write({ "in/south.xlsx": null, "in/south (1).xlsx": toWorkbook([10, 12]) });
  project.write({ "in/west.csv": null, "in/west2.csv": formatRows([20, 22]) });
  await expectSuccess(project.run());
  assert.equal(await queryNumbers(project), [1, 3, 10, 12, 20, 22]);
});

test("a file that may be a rewrite of one that is gone is rejected until onChange chooses a reading", async () => {
  const project = await createLoadedProject([defineEvent("t", "in/*")], {
    "in/orders.csv": formatRows([1]),
    "in/returns.csv": formatRows([10, 11, 12]),
  });
  project.write({ "in/orders.csv": null, "in/orders_v2.csv": formatRows([2]) });
  project.write({ "in/returns.csv": null, "in/refunds.csv": formatRows([10, 13]) });
  const messages = (await project.run()).problems.map(({ message }) => message).join("\n");
  assert.match(messages, /orders_v2.csv.*new version of in\/orders.csv.*onChange/);
  assert.equal(await queryNumbers(project), [1, 10, 11, 12]);
  for (const [onChange, expected] of Object.entries({ replace: [2, 10, 13], append: [1, 2, 10, 10, 11, 12, 13] })) {
    project.write({ "schemas/t.ts": toSchemaFile(defineEvent("t", "in/*", JSON.stringify({ onChange }))) });
    await expectSuccess(project.backfill());
    assert.equal(await queryNumbers(project), expected);
  }
});

test("equal bytes count for each plain tenant directory, also after one tenant has moved", async () => {
  const project = await createLoadedProject([defineEvent("t", "in/*/*.csv")], {
    ...Object.fromEntries(["acme", "globex", "initech"].map((name) => [`in/${name}/x.csv`, formatRows([1])])),
    ...Object.fromEntries(["2024-01-01", "2024-01-02"].map((name) => [`in/${name}/x.csv`, formatRows([2])])),
  });
  assert.equal(await queryNumbers(project), [1, 1, 1, 2]);
  await expectSuccess(project.retract("in/initech/x.csv"));
  const sources = '[files("in/*/*.csv", { archived: true }), files("moved/*/*.csv")]';
  project.write({
    "schemas/t.ts": toSchemaFile(defineEvent("t", "in/*/*.csv").replace(/files\(.*\{\}\)/, sources)),
    "moved/acme/x.csv": formatRows([1]),
  });
  await expectSuccess(project.backfill());
  assert.equal(await queryNumbers(project), [1, 1, 2]);
});

test("a skipped footer is reported by the run that loads its file, and by no later run", async () => {
  const files = { "schemas/t.ts": toSchemaFile(defineEvent("t", "in/*")), "in/a.csv": `${formatRows([1])},\nNote,\n` };
  const project = await createTestProject(files, { now: formatDay(4) });
  const countWarnings = async () =>
    (await project.run()).notes.filter((text) => /footer of in\/a.csv/.test(text)).length;
  assert.equal([await countWarnings(), await countWarnings()], [1, 0]);
});

test.run();
