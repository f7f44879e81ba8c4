import { cpSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { createLakeWithTwoCommits, getLakePath, listKeys, replaceLakeFile } from "../lake/support.js";
import { runDuckDb } from "../support/duckdb.js";
import { findMatchingFiles } from "../support/erasure.js";
import { readLake } from "../support/format.js";
import {
  createProjectDirectory,
  createTestProject,
  expectError,
  expectSuccess,
  formatDay,
  listDays,
  toConfigFile,
  toCsv,
  toSchemaFile,
} from "../support/project.js";
import { recordRequests } from "../support/stores.js";
import {
  assertPublished,
  FORMAT_READERS,
  listDeltaFiles,
  listIcebergFiles,
  readCommittedFiles,
  readDeltaLog,
  readIcebergMetadata,
  readManifests,
} from "../support/table-formats.js";
import {
  createDailySalesFiles,
  createSalesFile,
  createStockFile,
  defineSales,
  defineStock,
  totals,
} from "../support/tables.js";

const createPublishConfig = (...publish) => ({ "fde.config.ts": toConfigFile({ publish }) });
const BOTH_FORMATS = createPublishConfig("iceberg", "delta");
const TABLES = ["sales", "totals"];
const readSnapshots = (project, table) => readIcebergMetadata(getLakePath(project), table).snapshots;
const readSnapshotIds = (project, table) => readSnapshots(project, table).map((snapshot) => snapshot["snapshot-id"]);
const listFindingLocations = async (project, options) =>
  (await project.verify(options)).findings.map(({ where }) => where).sort();

test("check rejects each type that a format would misread, and gives the fix", async () => {
  const types = `model("t", { sql: \`SELECT id::UINTEGER AS n, [{'u': md5('x')::UUID}] AS deep, "at"::TIMESTAMP_NS AS nanos,
    {'b': 1} AS a, 2 AS "a.b" FROM sales\` })`;
  const checkProject = async (...formats) =>
    (
      await createTestProject({
        ...createPublishConfig(...formats),
        "schemas/all.ts": toSchemaFile(defineSales(), types),
      })
    ).check();
  await checkProject("hive");
  const [iceberg, delta] = [
    (await expectError(checkProject("iceberg"))).message,
    (await expectError(checkProject("delta"))).message,
  ];
  assert.match(iceberg, /t: column "n" is of type UINTEGER, which "iceberg" in publish cannot hold. Make it BIGINT/);
  assert.match(iceberg, /"nanos" is of type TIMESTAMP_NS.*the fields "a.b" and "a.b" would share an id/);
  assert.not.match(iceberg, /UUID/);
  assert.match(delta, /column "deep.element.u" is of type UUID, which "delta" in publish cannot hold. Make it VARCHAR/);
});

test("a commit adds one snapshot to each table that it changes, and reads and writes only the changed months", async () => {
  const project = await createTestProject({
    ...BOTH_FORMATS,
    "schemas/all.ts": toSchemaFile(defineSales(), defineStock()),
    ...createDailySalesFiles([1, 40, 70]),
    ...createStockFile(1, [1, 5]),
  });
  await expectSuccess(project.run());
  project.write({ "landing/sales/late.csv": createSalesFile([9, 40, 9]) });
  const requests = (await recordRequests(project.run)).filter((request) => /_fde\/(iceberg|delta)/.test(request));
  assert.equal(
    requests.filter((request) => /stock|^list/.test(request) && !/^stat .*version-hint/.test(request)),
    [],
  );
  // In each format, the latest table state and one month's listing.
  assert.is(requests.filter((request) => /^get .*\/_fde\/.*json$/.test(request)).length, 4);
  assert.equal(
    [
      readSnapshotIds(project, "sales"),
      readSnapshotIds(project, "stock"),
      readDeltaLog(getLakePath(project), "sales").length,
    ],
    [[1, 2], [1], 2],
  );
  const [first, second] = await Promise.all(readSnapshots(project, "sales").map(readManifests));
  assert.equal(
    first.map(({ manifest_path }, index) => manifest_path === second[index].manifest_path),
    [true, false, true],
  );
  await assertPublished(getLakePath(project), ["sales", "stock"]);
  assert.equal(
    await FORMAT_READERS.iceberg(getLakePath(project), "sales", 1),
    readCommittedFiles(getLakePath(project), "sales", 1),
  );
  await expectSuccess(project.backfill({ force: true }));
  assert.equal(readSnapshotIds(project, "sales"), [1, 2]);
});

test("the schema has the ids that the objects have, and statistics bound every row group", async () => {
  const wide = `model("wide", { sql: \`SELECT range - 150000 AS n, if(range % 3 = 0, NULL, 'k' || range) AS text,
    {'a': [{'b': 1}], 'm': MAP {1: 2}} AS nested FROM sales, range(300000)\` })`;
  const project = await createTestProject({
    ...BOTH_FORMATS,
    "schemas/all.ts": toSchemaFile(defineSales(), wide),
    ...createDailySalesFiles([1]),
  });
  await expectSuccess(project.run());
  const { schemas, snapshots } = readIcebergMetadata(getLakePath(project), "wide");
  const [file] = await listIcebergFiles(snapshots[0]);
  const path = file.file_path.slice("file://".length);
  const [ids, [[rowGroupCount]]] = await runDuckDb([
    `SELECT field_id::INT FROM parquet_schema('${path}') WHERE field_id IS NOT NULL AND name <> 'ds'`,
    `SELECT num_row_groups::INT FROM parquet_file_metadata('${path}')`,
  ]);
  const declaredIds = JSON.stringify(schemas[0].fields.slice(0, -1)).match(/(?<=id":)\d+/g);
  assert.equal([declaredIds.map(Number).sort(), rowGroupCount > 1], [ids.flat().sort(), true]);
  const bounds = [file.lower_bounds, file.upper_bounds].map(([n, text]) => [
    n.value.readBigInt64LE(),
    String(text.value),
  ]);
  assert.equal(bounds, [
    [-150000n, "k1"],
    [149999n, "k99998"],
  ]);
  const [{ stats, path: link }] = await listDeltaFiles(getLakePath(project), "wide");
  assert.equal(JSON.parse(stats), {
    numRecords: 300000,
    minValues: { n: -150000, text: "k1" },
    maxValues: { n: 149999, text: "k99998" },
    nullCount: { n: 0, text: 100000 },
  });
  assert.is(statSync(getLakePath(project, `_fde/delta/wide/${link}`)).ino, statSync(path).ino);
});

test("enabling a format publishes every table, and disabling it removes them, with no commit", async () => {
  const project = await createLakeWithTwoCommits();
  const hiveKeys = listKeys(project).filter((key) => !key.startsWith("_fde/"));
  const listPublishedKeys = () => listKeys(project).filter((key) => !/^_fde\/(?!iceberg|delta|intents)/.test(key));
  project.write(BOTH_FORMATS);
  await expectSuccess(project.backfill({ branch: "trial" }));
  assert.equal([listPublishedKeys(), (await listFindingLocations(project)).length], [hiveKeys, 8]);
  assert.is((await expectSuccess(project.run())).commit, null);
  await project.unpublish(["hive"]);
  // Iceberg has copies that hold `ds`, until the partitions are built again.
  assert.equal(
    await FORMAT_READERS.delta(getLakePath(project), "sales"),
    readCommittedFiles(getLakePath(project), "sales"),
  );
  const getLabels = (files) => files.map((file) => file.split(" ")[0]);
  assert.equal(getLabels(await FORMAT_READERS.iceberg(getLakePath(project), "sales")), [1, 2, 3].map(formatDay));
  assert.equal([project.published(), await listFindingLocations(project)], [{}, []]);
  await expectSuccess(project.backfill({ force: true }));
  await assertPublished(getLakePath(project), TABLES);
  assert.equal(
    (await recordRequests(project.run)).filter((request) => /^(?!stat .*version-hint).*(iceberg|delta)/.test(request)),
    [],
  );
  project.write(createPublishConfig("hive"));
  await expectSuccess(project.run());
  await project.unpublish(["iceberg", "delta"]);
  assert.equal([listPublishedKeys(), await listFindingLocations(project)], [hiveKeys, []]);
});

test("storing ds and hour for Iceberg changes no digest, so no reader is computed", async () => {
  const project = await createLakeWithTwoCommits();
  const before = readCommittedFiles(getLakePath(project), "sales");
  project.write(createPublishConfig("iceberg"));
  const { tables } = await expectSuccess(project.backfill({ tables: ["sales"], force: true }));
  assert.not.equal(readCommittedFiles(getLakePath(project), "sales"), before);
  assert.equal([tables.sales.computed, tables.totals.computed], [3, 0]);
  assert.equal(await listFindingLocations(project, { recompute: true }), []);
});

test("views are not published, and a dropped table is unpublished until it is rolled back", async () => {
  const view = `model("seen", { sql: "SELECT id FROM sales", materialize: false })`;
  const project = await createLakeWithTwoCommits({
    ...BOTH_FORMATS,
    "schemas/all.ts": toSchemaFile(defineSales(), totals, view),
  });
  const listPublishedTables = () => [
    ...new Set(listKeys(project).flatMap((key) => /^_fde\/(?:iceberg|delta)\/(\w+)/.exec(key)?.[1] ?? [])),
  ];
  assert.equal(listPublishedTables(), ["sales", "sales_latest", "totals", "totals_latest"]);
  project.write({ "schemas/all.ts": toSchemaFile(defineSales()) });
  await project.drop(["totals", "seen"]);
  assert.equal(listPublishedTables(), ["sales", "sales_latest"]);
  await project.rollback(1);
  await assertPublished(getLakePath(project), TABLES);
});

test("gc keeps every retained snapshot readable, and deletes all other files", async () => {
  const project = await createLakeWithTwoCommits(BOTH_FORMATS);
  const lake = getLakePath(project);
  await sleep(5);
  const cutoff = Date.now();
  await sleep(5);
  project.write({ "landing/sales/later.csv": createSalesFile([7, 1, 7]) });
  await expectSuccess(project.run());
  const realNow = Date.now;
  const runGc = (options) => {
    // An hour's retention that begins between commits 2 and 3.
    Date.now = () => cutoff + 3_600_000;
    return project.gc({ retention: "1h", ...options }).finally(() => (Date.now = realNow));
  };
  const planned = await runGc({ dryRun: true });
  assert.equal(readSnapshotIds(project, "sales"), [1, 2, 3]);
  assert.equal([(await runGc()).files, readSnapshotIds(project, "sales")], [planned.files, [2, 3]]);
  assert.equal(await FORMAT_READERS.iceberg(lake, "sales", 2), readCommittedFiles(lake, "sales", 2));
  assert.equal(
    readDeltaLog(lake, "sales").map((name) => name.replace(/^0+/, "")),
    ["1.checkpoint.parquet", "1.json", "2.json", "_last_checkpoint"],
  );
  await assertPublished(lake, TABLES);
  await project.gc({ retention: "0h" });
  await assertPublished(lake, TABLES);
  const countKeys = (pattern) => listKeys(project).filter((key) => pattern.test(key)).length;
  assert.equal(
    [readSnapshotIds(project, "sales"), countKeys(/delta\/sales\/data/), countKeys(/iceberg\/sales\/.*avro$/)],
    [[3], 3, 3],
  );
  assert.equal(await listFindingLocations(project), []);
});

test("gc expires a version whose records are corrupt, and does not fail on it", async () => {
  const project = await createLakeWithTwoCommits(BOTH_FORMATS);
  for (const key of listKeys(project, "_fde/iceberg/sales/_fde").filter((candidate) => candidate.includes("/1_")))
    if (readFileSync(getLakePath(project, key), "utf8").startsWith("[")) replaceLakeFile(project, key, () => "");
  await project.gc({ retention: "7d" });
  assert.equal(
    [readSnapshotIds(project, "sales"), readSnapshotIds(project, "totals"), await listFindingLocations(project)],
    [[2], [1, 2], []],
  );
});

test("an erasure removes the value from statistics, checkpoints and converted copies", async () => {
  const definePeople = (type) =>
    `event("people", { time: "at", columns: { name: "varchar", n: "${type}", at: "date" }, source: files("landing/*.csv") })`;
  const project = await createTestProject({
    ...BOTH_FORMATS,
    "schemas/all.ts": toSchemaFile(definePeople("int")),
    "landing/a.csv": toCsv("name,n,at", `zebedee,1,${formatDay(1)}`, `amy,2,${formatDay(1)}`, `bob,3,${formatDay(2)}`),
  });
  await expectSuccess(project.run());
  project.write({ "schemas/all.ts": toSchemaFile(definePeople("decimal(12,2)")) });
  await expectSuccess(project.backfill({ from: formatDay(2) }));
  await project.gc({ retention: "0h" });
  const findFilesWithValue = async () => (await findMatchingFiles(/zebedee/, getLakePath(project))).join(" ");
  for (const pattern of [/\.avro/, /checkpoint\.parquet/, /iceberg\/people\/data/, /_delta_log\/\d+\.json/])
    assert.match(await findFilesWithValue(), pattern);
  assert.ok((await project.erase("name", "zebedee")).ok);
  assert.is(await findFilesWithValue(), "");
  assert.equal(
    await FORMAT_READERS.delta(getLakePath(project), "people"),
    readCommittedFiles(getLakePath(project), "people"),
  );
  // Iceberg has copies, in which `n` has its new field id.
  assert.is((await FORMAT_READERS.iceberg(getLakePath(project), "people")).length, 2);
  assert.equal(await listFindingLocations(project), []);
});

test("verify reports a table with any corrupt or missing file, and --repair fixes it", async () => {
  const project = await createLakeWithTwoCommits({ ...BOTH_FORMATS, "schemas/all.ts": toSchemaFile(defineSales()) });
  const flipBit = (bytes) => bytes.map((byte, index) => (index === Math.min(bytes.length - 1, 20) ? byte ^ 1 : byte));
  const patterns = [
    /checkpoint\.parquet$/,
    /_delta_log.*json$/,
    /delta.*\/data\//,
    /\.avro$/,
    /metadata\.json$/,
    /iceberg.*\/_fde\//,
    /iceberg.*text$/,
  ];
  await project.gc({ retention: "0h" });
  for (const [index, pattern] of [...patterns, ...patterns.slice(1)].entries()) {
    const key = listKeys(project).findLast((candidate) => pattern.test(candidate) && !candidate.includes("_latest"));
    if (index < patterns.length) replaceLakeFile(project, key, flipBit);
    else rmSync(getLakePath(project, key));
    assert.equal(await listFindingLocations(project), [key.replace(/(?<=sales\/).*/, "")], key);
    assert.equal(await listFindingLocations(project, { repair: true }), [], key);
    await assertPublished(getLakePath(project), ["sales"], key);
  }
  const lake = join(createProjectDirectory(), "moved");
  cpSync(getLakePath(project), lake, { recursive: true });
  rmSync(getLakePath(project), { recursive: true });
  assert.equal(await listFindingLocations(project, { lake }), [
    "_fde/delta/sales/",
    "_fde/delta/sales_latest/",
    "_fde/iceberg/sales/",
    "_fde/iceberg/sales_latest/",
    "views.sql",
  ]);
  assert.equal(await listFindingLocations(project, { lake, repair: true }), []);
  await assertPublished(lake, ["sales"]);
});

test("a Delta reader never replays 20 commits", async () => {
  const project = await createLakeWithTwoCommits({
    ...createPublishConfig("delta"),
    "schemas/all.ts": toSchemaFile(defineSales()),
  });
  for (const commit of listDays(3, 23)) await project.rollback(2 - (commit % 2));
  const last = JSON.parse(readFileSync(getLakePath(project, "_fde/delta/sales/_delta_log/_last_checkpoint")));
  assert.equal([last, readLake(getLakePath(project)).seq], [{ version: 20, size: 4 }, 23]);
  assert.equal(
    await FORMAT_READERS.delta(getLakePath(project), "sales"),
    readCommittedFiles(getLakePath(project), "sales"),
  );
});

test.run();
