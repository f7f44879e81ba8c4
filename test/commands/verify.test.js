import { rmSync } from "node:fs";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { findObjectError } from "../../src/lake/verify.ts";
import { LocalStore } from "../../src/storage/local/local-store.ts";
import { createLakeWithTwoCommits, getLakePath, listKeys, queryTotals, replaceLakeFile } from "../lake/support.js";
import { readLake } from "../support/format.js";
import { expectError, formatDay, toConfigFile, toSchemaFile } from "../support/project.js";
import { allTypes, createUsersFile, defineSales, defineUsers, totals } from "../support/tables.js";

const getPublishedKey = (table, dayNumber) => `${table}/ds=${formatDay(dayNumber)}/data.parquet`;
const getObjectKey = (project, table, dayNumber) =>
  readLake(getLakePath(project)).objects[getPublishedKey(table, dayNumber)];
const listFindings = async (project, options) =>
  (await project.verify(options)).findings.map(({ where, message }) => `${where}: ${message.replace(/^_fde\S+ /, "")}`);
const flipByte = (bytes) => bytes.map((byte, index) => (index === 20 ? ~byte : byte));

test("a valid lake passes, with every type and both compressions", async () => {
  for (const compression of ["zstd", "snappy"]) {
    const project = await createLakeWithTwoCommits({
      "fde.config.ts": toConfigFile({ compression }),
      "schemas/all.ts": toSchemaFile(defineSales(), allTypes),
    });
    const checked = { objects: 6, deliveries: 3, published: 8, recomputed: 6 };
    assert.equal(await project.verify({ recompute: true }), { findings: [], ok: true, commit: 2, checked });
  }
});

test("verify accepts tables and a range, and rejects a table that is not in the lake", async () => {
  const project = await createLakeWithTwoCommits();
  const { checked } = await project.verify({ tables: ["totals"], recompute: true, from: formatDay(2) });
  assert.equal(checked, { objects: 3, deliveries: 0, published: 4, recomputed: 2 });
  assert.match((await expectError(project.verify({ tables: ["total"] }))).message, /no table "total".*"totals"/);
  assert.match((await expectError(project.verify({ from: formatDay(1) }))).message, /Add --recompute/);
  const version = { columns: [{ name: "n" }] };
  assert.is(
    await findObjectError(new LocalStore(getLakePath(project)), getObjectKey(project, "totals", 1), {
      rows: 2,
      version,
    }),
    "its footer gives the rows and columns as 1, n, total, not 2, n",
  );
});

test("each kind of corruption is reported, and --repair restores every file that has a valid copy", async () => {
  const project = await createLakeWithTwoCommits();
  const [rawKey] = readLake(getLakePath(project)).rawFiles[0];
  replaceLakeFile(project, rawKey, flipByte);
  replaceLakeFile(project, getObjectKey(project, "sales", 1), flipByte);
  replaceLakeFile(project, getPublishedKey("totals", 1), flipByte);
  replaceLakeFile(project, "views.sql", flipByte);
  for (const key of [getObjectKey(project, "sales", 2), getPublishedKey("totals", 2)])
    rmSync(getLakePath(project, key));
  project.write({ [`lake/${getPublishedKey("totals", 9)}`]: "", "lake/totals/mine.parquet": "" });
  const repairAdvice = 'Run "fde verify --repair".';
  const manualFindings = ["totals/mine.parquet: the head has no such file. Move it out of the lake."];
  assert.equal(
    (await listFindings(project)).sort(),
    [
      ...manualFindings,
      `${rawKey}: the lake's copy of landing/sales/${formatDay(1)}.csv is corrupt. ${repairAdvice}`,
      `sales ${formatDay(1)}: its bytes do not match their checksum. ${repairAdvice}`,
      `sales ${formatDay(2)}: it is missing. ${repairAdvice}`,
      `${getPublishedKey("totals", 1)}: it is not the file that the head names. ${repairAdvice}`,
      `${getPublishedKey("totals", 2)}: it is missing. ${repairAdvice}`,
      `${getPublishedKey("totals", 9)}: the head has no such file. ${repairAdvice}`,
      `views.sql: it does not describe the head. ${repairAdvice}`,
    ].sort(),
  );
  const { status, stdout } = await project.cli("verify");
  assert.equal([status, /at commit 2: 8 errors/.test(stdout)], [1, true]);
  assert.equal(await listFindings(project, { repair: true }), manualFindings);
  project.write({ "lake/totals/mine.parquet": null });
  assert.equal(await listFindings(project, { recompute: true }), []);

  for (const key of listKeys(project, "_fde/meta"))
    replaceLakeFile(project, key, (bytes) => String(bytes).replaceAll("{", "["));
  assert.match((await expectError(project.verify())).message, /_fde\/meta\/\w+\.txt is corrupt/);
});

test("objects of which no copy is left are rebuilt by --repair", async () => {
  const project = await createLakeWithTwoCommits({
    "schemas/all.ts": toSchemaFile(defineSales(), totals, defineUsers()),
    "landing/users/a.csv": createUsersFile([1, 1, 1, "pro"], [2, 3, 2, "free"]),
  });
  const deletedKeys = ["sales", "totals", "users", "users_changes"].map((table) => [
    getObjectKey(project, table, 1),
    getPublishedKey(table, 1),
  ]);
  for (const key of deletedKeys.flat()) rmSync(getLakePath(project, key));
  assert.is((await listFindings(project)).length, 4);
  assert.equal(await listFindings(project, { repair: true }), []);
  assert.equal(await listFindings(project, { recompute: true }), []);
  assert.equal(await queryTotals(project), [11, 20, 3]);
});

test.run();
