import crypto from "node:crypto";
import { existsSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { LocalStore } from "../../src/storage/local/local-store.ts";
import { getLakePath, listKeys, queryTotals, replaceLakeFile } from "../lake/support.js";
import {
  corruptFile,
  flipByte,
  getObjectKey,
  getRawKey,
  injectWrongPartition,
  listFindings,
} from "../support/corruption.js";
import { createLakeSearch } from "../support/erasure.js";
import {
  createTestProject,
  expectError,
  expectSuccess,
  formatDay,
  getPartitionCounts,
  toConfigFile,
  toSchemaFile,
} from "../support/project.js";
import { failStoreOperations } from "../support/stores.js";
import { createDailySalesFiles, createSalesFile, cumulative, defineSales, totals } from "../support/tables.js";

const now = formatDay(4);
const getLandingPath = (dayNumber) => `landing/sales/${formatDay(dayNumber)}.csv`;
const changeAmount = (bytes) => String(bytes).replace(/,\d\n/, ",7\n");
const doubled = `model("doubled", { sql: "SELECT total * 2 AS total FROM totals" })`;

async function buildProject(tables, files = {}) {
  const project = await createTestProject(
    { "schemas/t.ts": toSchemaFile(...tables), ...createDailySalesFiles([1, 2, 3]), ...files },
    { now },
  );
  await expectSuccess(project.backfill());
  return project;
}

/** Builds a project with the same tables, and an amount of 7 on day 2. */
const buildAlternateProject = (tables) => buildProject(tables, { [getLandingPath(2)]: createSalesFile([2, 2, 7]) });

function assertNamesCorruptFile({ problems }, key) {
  const messages = problems.map(({ message }) => message);
  assert.ok(
    messages.some((message) => message.includes(key) && message.includes('"fde verify --repair"')),
    messages.join("\n"),
  );
}

test("a corrupt object fails only the partitions that read it, directly or through a view", async () => {
  const project = await buildProject([defineSales()]);
  const key = await getObjectKey(project, "sales", 2);
  corruptFile(project, key);
  const view = `model("recent", { materialize: false, sql: "SELECT amount FROM sales" })`;
  const viaView = `model("via_view", { sql: "SELECT sum(amount) AS total FROM recent" })`;
  project.write({ "schemas/t.ts": toSchemaFile(defineSales(), totals, doubled, view, viaView) });
  const report = await project.backfill();
  assertNamesCorruptFile(report, key);
  assert.equal(getPartitionCounts(report, "failed"), { totals: 1, via_view: 1 });
  assert.equal(await queryTotals(project), [1, 3]);
  assert.equal(await listFindings(project, { repair: true }), []);
  assert.equal(await project.rows("SELECT total::INT FROM doubled ORDER BY ds"), [[2], [4], [6]]);
  assert.equal(getPartitionCounts(await expectSuccess(project.backfill())), {});
});

test("an assertion does not pass on a corrupt input", async () => {
  const other = `model("other", { sql: "SELECT amount FROM sales" })`;
  const project = await buildProject([defineSales(), other]);
  const key = await getObjectKey(project, "other", 2);
  corruptFile(project, key);
  const totalsWithAssertion = totals.replace(
    "grain:",
    `assertions: { sql: { positive: "SELECT * FROM other WHERE amount < 0" } }, grain:`,
  );
  project.write({ "schemas/t.ts": toSchemaFile(defineSales(), other, totalsWithAssertion) });
  assertNamesCorruptFile(await project.backfill(), key);
  assert.equal(await queryTotals(project), [1, 3]);
});

test("a corrupt raw copy fails its partition, and is restored from a renamed landing file", async () => {
  const project = await buildProject([defineSales(), totals]);
  const key = await getRawKey(project, getLandingPath(2));
  corruptFile(project, key, changeAmount);
  const report = await project.backfill({ force: true });
  assertNamesCorruptFile(report, key);
  assert.equal([report.tables.sales.computed, report.tables.sales.failed], [2, 1]);
  renameSync(join(project.dir, getLandingPath(2)), join(project.dir, "landing/sales/renamed.csv"));
  assert.equal(await listFindings(project, { repair: true, recompute: true }), []);
  await expectSuccess(project.backfill());
  assert.equal(await queryTotals(project), [1, 2, 3]);
});

test("no partition is built without the rows of a corrupt raw copy that has no profile", async () => {
  for (const onChange of ["replace", "append"]) {
    const tables = [defineSales("", `{ onChange: "${onChange}" }`), totals];
    const project = await buildProject(tables, { "landing/sales/more.csv": createSalesFile([9, 2, 5]) });
    const key = await getRawKey(project, "landing/sales/more.csv");
    if (onChange === "append") project.write({ "landing/sales/more.csv": createSalesFile([10, 3, 0]) });
    await expectSuccess(project.run());
    corruptFile(project, key, changeAmount);
    rmSync(getLakePath(project, "_fde/surveys"), { recursive: true });
    assertNamesCorruptFile(await project.run(), key);
    assert.equal(await queryTotals(project), [1, 7, 3]);
    project.write({ "landing/sales/more.csv": createSalesFile([9, 2, 5]) });
    assert.equal(await listFindings(project, { repair: true }), []);
    await expectSuccess(project.run());
    assert.equal(await queryTotals(project), [1, 7, 3]);
  }
});

test("a file without a raw copy is hashed even if its etag is unchanged", async () => {
  const project = await buildProject([defineSales("", "{ keep: false }"), totals]);
  // Bit rot changes no timestamp. A cached etag has the same effect: the file is not delivered again.
  const path = join(project.dir, getLandingPath(2));
  writeFileSync(path, readFileSync(path));
  await expectSuccess(project.run());
  const etagsPath = join(project.dir, ".fde/stamps.json");
  const etags = JSON.parse(readFileSync(etagsPath));
  writeFileSync(path, changeAmount(readFileSync(path)));
  etags[getLandingPath(2)][0] = (await new LocalStore(project.dir).stat(getLandingPath(2))).stamp;
  writeFileSync(etagsPath, JSON.stringify(etags));
  const { problems } = await project.backfill({ force: true });
  assert.match(problems[0].message, `${getLandingPath(2)}: the source file is missing or has changed`);
  assert.equal(await queryTotals(project), [1, 2, 3]);
});

test("a cached result is not reused if its object or its record is corrupt, or it has no checksum", async () => {
  const forEachResultFile = (action) => (project) => {
    for (const key of listKeys(project, "_fde/results")) action(project, key);
  };
  const cases = [
    [1, (project, objectKey) => corruptFile(project, objectKey)],
    [
      3,
      forEachResultFile((project, key) =>
        replaceLakeFile(project, key, (text) => `${text}`.replace('"rows":1', '"rows":3')),
      ),
    ],
    [
      3,
      forEachResultFile((project, key) =>
        renameSync(getLakePath(project, key), getLakePath(project, key.replace(/_\w{32}_/, "_"))),
      ),
    ],
  ];
  for (const [expectedCount, corrupt] of cases) {
    const project = await buildProject([defineSales(), totals]);
    const objectKey = await getObjectKey(project, "totals", 2);
    project.write({ "schemas/t.ts": toSchemaFile(defineSales(), totals.replace("sum(amount)", "-sum(amount)")) });
    await expectSuccess(project.backfill());
    corrupt(project, objectKey);
    project.write({ "schemas/t.ts": toSchemaFile(defineSales(), totals) });
    assert.equal(getPartitionCounts(await expectSuccess(project.backfill())), { totals: expectedCount });
    assert.equal(await listFindings(project), []);
  }
});

test("a corrupt object is neither sent to a destination nor converted for a table format", async () => {
  const project = await buildProject([defineSales()]);
  const key = await getObjectKey(project, "sales", 2);
  corruptFile(project, key);
  project.write({ "schemas/t.ts": toSchemaFile(defineSales('destinations: [toFiles("out/{ds}.csv")]')) });
  assertNamesCorruptFile(await project.run(), key);
  assert.not(existsSync(join(project.dir, `out/${formatDay(2)}.csv`)));
  project.write({ "fde.config.ts": toConfigFile({ publish: ["hive", "iceberg"] }) });
  assertNamesCorruptFile({ problems: [await expectError(project.run())] }, key);
  assert.equal(await listFindings(project, { repair: true }), []);
  assert.match(readFileSync(join(project.dir, `out/${formatDay(2)}.csv`), "utf8"), `2,${formatDay(2)} 12:00:00,2`);
});

test("repair exports a restored object again, and replaces its converted copies", async () => {
  const project = await buildProject([defineSales('destinations: [toFiles("out/{ds}.csv")]')]);
  project.write({ "fde.config.ts": toConfigFile({ publish: ["hive", "iceberg"] }) });
  await expectSuccess(project.run());
  const copies = listKeys(project, "_fde/iceberg/sales/data");
  const exportPath = join(project.dir, `out/${formatDay(2)}.csv`);
  const expected = readFileSync(exportPath, "utf8");
  rmSync(exportPath);
  replaceLakeFile(project, await getObjectKey(project, "sales", 2), flipByte);
  assert.equal(await listFindings(project, { repair: true }), []);
  assert.is(readFileSync(exportPath, "utf8"), expected);
  assert.equal([copies.length, copies.filter((key) => existsSync(getLakePath(project, key)))], [3, []]);
});

/** Passes the input of each one-shot hash through `intercept` during `action`. */
async function withHashInterceptor(intercept, action) {
  const { hash } = crypto;
  crypto.hash = (algorithm, data) => hash(algorithm, intercept(data));
  syncBuiltinESMExports();
  try {
    return await action();
  } finally {
    crypto.hash = hash;
    syncBuiltinESMExports();
  }
}

test("a run hashes each stored input once, and none that it wrote", async () => {
  const project = await buildProject([defineSales()], { "fde.config.ts": toConfigFile({ batchLimit: 1 }) });
  project.write({ "schemas/t.ts": toSchemaFile(defineSales(), totals, doubled, cumulative) });
  const hashedFiles = [];
  const recordParquetFile = (data) => {
    if (Buffer.isBuffer(data) && data.toString("latin1", 0, 4) === "PAR1") hashedFiles.push(data);
    return data;
  };
  await withHashInterceptor(recordParquetFile, () => expectSuccess(project.backfill()));
  // A `_latest` file is hashed for the checksum in its footer.
  assert.is(hashedFiles.filter((data) => !data.includes("fde.checksum")).length, 3);
});

const corruptSalesObject = async (project) => corruptFile(project, await getObjectKey(project, "sales", 2));

const CORRUPTION_CASES = {
  "an object with no other copy": ["totals", corruptSalesObject],
  "an object with a published copy": [
    "totals",
    async (project) => replaceLakeFile(project, await getObjectKey(project, "sales", 2), flipByte),
  ],
  "an object that --force has since replaced": [
    "totals",
    async (project) => {
      await corruptSalesObject(project);
      await expectSuccess(project.backfill({ tables: ["sales"], force: true }));
    },
  ],
  "a raw copy": [
    "sales",
    async (project) => corruptFile(project, await getRawKey(project, getLandingPath(2)), changeAmount),
  ],
};

async function buildProjectWithWrongRows(table, corrupt) {
  const tables = [defineSales(), totals, doubled];
  const project = await buildProject(tables);
  await injectWrongPartition(project, await buildAlternateProject(tables), table, 2);
  await expectSuccess(project.backfill());
  await corrupt(project);
  assert.equal(await project.rows("SELECT total::INT FROM doubled ORDER BY ds"), [[2], [14], [6]]);
  return project;
}

for (const [name, [table, corrupt]] of Object.entries(CORRUPTION_CASES)) {
  test(`repair rebuilds the partitions computed from ${name}, and ingests nothing new`, async () => {
    const project = await buildProjectWithWrongRows(table, corrupt);
    project.write({ "landing/sales/late.csv": createSalesFile([9, 1, 10]) });
    assert.equal(await listFindings(project, { repair: true }), []);
    assert.equal(await project.rows("SELECT total::INT FROM doubled ORDER BY ds"), [[2], [4], [6]]);
    assert.equal(await listFindings(project, { recompute: true }), []);
  });
}

/** Makes `corruptBytes` pass verification during `action`, which then reads them as 0.1.0 did. */
function withBypassedChecksum(corruptBytes, originalBytes, action) {
  const replaceBytes = (data) => (Buffer.isBuffer(data) && data.equals(corruptBytes) ? originalBytes : data);
  return withHashInterceptor(replaceBytes, action);
}

test("repair replaces a profile that was computed from corrupt bytes, even if the copy was restored manually", async () => {
  for (const isRestoredManually of [false, true]) {
    const project = await buildProject([defineSales(), totals]);
    const key = await getRawKey(project, getLandingPath(2));
    const originalBytes = readFileSync(getLakePath(project, key));
    corruptFile(project, key, (bytes) => String(bytes).replace(formatDay(2), formatDay(3)));
    rmSync(getLakePath(project, "_fde/surveys"), { recursive: true });
    await withBypassedChecksum(readFileSync(getLakePath(project, key)), originalBytes, () =>
      expectSuccess(project.run()),
    );
    assert.equal(await queryTotals(project), [1, null, 5]);
    if (isRestoredManually) corruptFile(project, key, () => originalBytes);
    assert.equal(await listFindings(project, { repair: true, recompute: isRestoredManually }), []);
    assert.equal(await queryTotals(project), [1, 2, 3]);
    assert.equal(getPartitionCounts(await expectSuccess(project.backfill())), {});
  }
});

test("a repair that stops after restoring a file is reported, and finished by the next", async () => {
  const project = await buildProjectWithWrongRows(...CORRUPTION_CASES["a raw copy"]);
  await expectError(project.verify({ repair: true, wrapStore: failStoreOperations((name) => name === "create") }));
  assert.match((await listFindings(project)).join(), /^_fde\/repairs\/\w+\.json: a repair is unfinished/);
  assert.equal(await listFindings(project, { repair: true }), []);
  assert.equal(await queryTotals(project), [1, 2, 3]);
});

test("repair applies no edit, and names the outdated tables that may be wrong", async () => {
  const project = await buildProjectWithWrongRows(...CORRUPTION_CASES["an object with no other copy"]);
  project.write({ "schemas/t.ts": toSchemaFile(defineSales(), totals, doubled.replace("* 2", "* 3")) });
  assert.match((await listFindings(project, { repair: true })).join(), /^doubled: .*"fde backfill doubled"/);
  assert.equal(await project.rows("SELECT total::INT FROM doubled ORDER BY ds"), [[2], [14], [6]]);
  await expectSuccess(project.backfill());
  assert.equal(await listFindings(project, { repair: true }), []);
});

test("a raw copy with no identical landing file is reported, and its partition keeps its rows", async () => {
  const project = await buildProject([defineSales(), totals]);
  const key = await getRawKey(project, getLandingPath(2));
  corruptFile(project, key, changeAmount);
  project.write({ [getLandingPath(2)]: createSalesFile([2, 2, 8]) });
  assert.match((await listFindings(project, { repair: true }))[0], `${key}: the lake's copy of ${getLandingPath(2)}`);
  assert.equal(await queryTotals(project), [1, 2, 3]);
});

const ERASED_ID = "987654321";
const WITH_ERASED_ID = { [getLandingPath(2)]: createSalesFile([2, 2, 2], [ERASED_ID, 2, 5]) };
const findErasedId = createLakeSearch(new RegExp(ERASED_ID));

test("repair restores a redacted raw copy without the erased records", async () => {
  const project = await buildProject([defineSales(), totals], WITH_ERASED_ID);
  assert.ok((await project.erase("id", ERASED_ID)).ok);
  corruptFile(project, await getRawKey(project, getLandingPath(2)), changeAmount);
  assert.equal(await listFindings(project, { repair: true }), []);
  assert.equal([await queryTotals(project), await findErasedId(project)], [[1, 2, 3], []]);
});

test("repair does not restore a record that an erasure missed in a corrupt copy", async () => {
  const project = await buildProject([defineSales(), totals]);
  project.write({ [getLandingPath(2)]: null, "landing/sales/missed.csv": createSalesFile([ERASED_ID, 2, 5]) });
  await expectSuccess(project.run());
  await expectSuccess(project.retract("landing/sales/missed.csv"));
  const key = await getRawKey(project, "landing/sales/missed.csv");
  corruptFile(project, key, (bytes) => String(bytes).replace(ERASED_ID, "987654320"));
  const originalBytes = readFileSync(join(project.dir, "landing/sales/missed.csv"));
  const corruptBytes = readFileSync(getLakePath(project, key));
  await withBypassedChecksum(corruptBytes, originalBytes, () => project.erase("id", ERASED_ID));
  assert.match((await listFindings(project, { repair: true }))[0], `${key}: the lake's copy`);
  assert.equal(readFileSync(getLakePath(project, key)), corruptBytes);
});

test("an erasure does not rewrite a corrupt raw copy, and can drop it", async () => {
  const project = await buildProject([defineSales(), totals], WITH_ERASED_ID);
  const key = await getRawKey(project, getLandingPath(2));
  corruptFile(project, key, changeAmount);
  assertNamesCorruptFile({ problems: [await expectError(project.erase("id", ERASED_ID))] }, key);
  assert.ok((await project.erase("id", ERASED_ID, { dropUnreadable: true })).ok);
  assert.equal(await findErasedId(project), []);
});

test("a query or a diff that reads a corrupt object fails with its name, until the repair", async () => {
  const project = await buildProject([defineSales(), totals]);
  project.write({ [getLandingPath(2)]: createSalesFile([2, 2, 7]) });
  await expectSuccess(project.run());
  const key = await getObjectKey(project, "totals", 2);
  corruptFile(project, key);
  assert.match((await expectError(queryTotals(project))).message, `${key} is corrupt`);
  assert.match((await expectError(project.diff("totals@1", "totals"))).message, `${key} is corrupt`);
  assert.equal(await project.rows("SELECT total::INT FROM totals_latest"), [[3]]);
  await project.verify({ repair: true });
  assert.equal(await queryTotals(project), [1, 7, 3]);
});

test.run();
