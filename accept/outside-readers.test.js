// Reads the tiny shop with third-party readers, and compares it to its reference in plain SQL. By default it is built
// up to the late file's day, which costs a third as much as FDE_SHOP_DAYS=14.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { openProject } from "../src/index.ts";
import { openStore } from "../src/storage/registry.ts";
import { startCommand } from "../test/support/command.js";
import { withMinio } from "../test/support/minio.js";
import { createProjectDirectory, expectSuccess, toConfigFile, toSchemaFile } from "../test/support/project.js";
import { findFreePort, skipTest } from "../test/support/server.js";
import { waitUntil } from "../test/support/wait.js";
import { assertSameRows, readTable, requireLibraries, runSql } from "./readers.js";
import { copyInto, generateShop, getSharedPath, runShopScript } from "./support.js";
import { hasTrino, startTrino } from "./trino.js";

const HOURLY_TABLES = ["user_activity", "purchases"];
const DAILY_TABLES = ["user", "revenue_daily", "arr", "buyers_7d"];

const DAY_COUNT = Number(process.env.FDE_SHOP_DAYS ?? 5);
const now = new Date(Date.UTC(2022, 11, DAY_COUNT + 1));
const LATE_DAY = "ds = '2022-12-05'";

const projectDirectory = createProjectDirectory();
const diskLakePath = join(projectDirectory, "a lake");
const writeProjectFile = (name, text) => writeFileSync(join(projectDirectory, name), text);
const setPublishFormats = (...publish) =>
  writeProjectFile("fde.config.ts", toConfigFile({ start: "2022-12-01", publish }));

/** Every step is applied to all of these lakes. */
const lakes = [];
const forEachLake = async (callback) => {
  for (const { url, publishFormats } of lakes) {
    setPublishFormats(...publishFormats);
    await callback(await openProject(projectDirectory, { lake: url, now }));
  }
};

/** Builds a scan of a table's Hive directories. Without `hive_types`, DuckDB would read a zero-padded hour as text. */
const buildHiveScanSql = (root, table) =>
  `FROM read_parquet('${root}/${table}/**/*.parquet', hive_types = {ds: DATE${HOURLY_TABLES.includes(table) ? ", hour: INT" : ""}})`;
let referenceVersion = 0;
const buildReferenceSql = (table) => `FROM ${table}_${referenceVersion}`;

async function backfillLakes() {
  const reference = join(createProjectDirectory(), "reference");
  await runShopScript("reference.mjs", join(projectDirectory, "landing"), reference);
  referenceVersion++;
  for (const table of [...HOURLY_TABLES, ...DAILY_TABLES])
    await runSql(
      `CREATE TABLE ${table}_${referenceVersion} AS ${buildHiveScanSql(reference, table)} WHERE day(ds) <= ${DAY_COUNT}`,
    );
  await forEachLake((project) => expectSuccess(project.backfill()));
}

/** The REST catalog of the lake on MinIO, and a Trino that reads that lake. */
const servers = {};
test.after(() => Promise.all([servers.catalog?.stop(), servers.trino?.stop()]));

async function startServers({ url, s3 }) {
  const port = await findFreePort();
  servers.catalog = startCommand(projectDirectory, ["serve", "--lake", url, "--iceberg-port", String(port)], s3);
  servers.catalogUrl = `http://127.0.0.1:${port}`;
  await waitUntil("the catalog listens", () => fetch(`${servers.catalogUrl}/v1/config`).catch(() => false));
  const catalogs = {
    iceberg: {
      "connector.name": "iceberg",
      "iceberg.catalog.type": "rest",
      "iceberg.rest-catalog.uri": servers.catalogUrl,
    },
    delta: {
      "connector.name": "delta_lake",
      "hive.metastore": "file",
      "hive.metastore.catalog.dir": `s3://${new URL(url).host}/metastore`,
      "delta.register-table-procedure.enabled": true,
    },
  };
  servers.trino = await startTrino(catalogs, s3);
  await servers.trino.run("CREATE SCHEMA delta.main");
}

const registerDeltaTable = (table) =>
  servers.trino.run(`CALL delta.system.register_table('main', '${table}', '${lakes[1].url}/_fde/delta/${table}')`);

/** Asserts that every reader returns the rows of `expected` for the rows of `table` that match `where`. */
async function assertRead(table, expected = buildReferenceSql(table), where = undefined) {
  const [diskLake, minioLake] = lakes;
  const assertReader = async (reader, request) => {
    const { rows } = await readTable(reader, request, minioLake.s3);
    await assertSameRows(rows, expected, `${request.table} by ${reader}`);
  };
  const getDirectory = ({ url }, reader) => `${url}/_fde/${reader.split("_")[0]}/${table}`;
  await assertReader("iceberg", { table: getDirectory(diskLake, "iceberg"), where });
  await assertReader("iceberg", { table: `main.${table}`, catalog: servers.catalogUrl, where });
  for (const lake of lakes) await assertReader("delta_sql", { table: getDirectory(lake, "delta"), where });
  for (const reader of where ? [] : ["iceberg_polars", "delta_polars", "delta_pandas"])
    await assertReader(reader, { table: getDirectory(minioLake, reader) });
  const condition = where?.replaceAll(/'[\d-]+'/g, "DATE $&") ?? "true";
  for (const catalog of ["iceberg", "delta"]) {
    const sql = `SELECT * FROM ${catalog}.main."${table}" WHERE ${condition}`;
    await assertSameRows(await servers.trino.read(sql), expected, `${sql} by Trino`);
  }
}

const assertReadWhere = (table, where) => assertRead(table, `${buildReferenceSql(table)} WHERE ${where}`, where);

const s3Test = withMinio(test);
const serverTest = (name, body) => (hasTrino() ? s3Test(name, body) : skipTest(test, name, "Trino in FDE_TRINO"));
const readerTest = requireLibraries(test, serverTest, "pyiceberg", "deltalake", "polars");
const sparkTest = requireLibraries(test, serverTest, "pyiceberg", "deltalake", "polars", "pyspark");

readerTest("after a build, Trino, Polars, PyIceberg and delta-rs return the reference's rows", async (minio) => {
  await generateShop(projectDirectory);
  lakes.push(
    { url: diskLakePath, publishFormats: ["hive", "iceberg", "delta"] },
    { url: `s3://${await minio.newBucket()}/lake`, publishFormats: ["iceberg", "delta"], s3: minio.env },
  );
  await backfillLakes();
  await startServers(lakes[1]);
  for (const table of [...HOURLY_TABLES, ...DAILY_TABLES]) {
    await registerDeltaTable(table);
    await assertRead(table);
  }
});

readerTest("PyIceberg and delta-rs open only the files of the partitions that a query selects", async () => {
  const cases = [
    ["ds = '2022-12-03'", [["ds", "=", "2022-12-03"]], 24],
    ["hour = 0", [["hour", "=", "0"]], DAY_COUNT],
    [
      "ds >= '2022-12-04' AND hour = 7",
      [
        ["ds", ">=", "2022-12-04"],
        ["hour", "=", "7"],
      ],
      DAY_COUNT - 3,
    ],
  ];
  for (const [where, partitions, fileCount] of cases) {
    await assertReadWhere("user_activity", where);
    for (const { url } of lakes) {
      const iceberg = await readTable("iceberg", { table: `${url}/_fde/iceberg/user_activity`, where });
      const delta = await readTable("delta_files", { table: `${url}/_fde/delta/user_activity`, partitions });
      assert.equal([iceberg.files, delta.files], [fileCount, fileCount], where);
    }
  }
});

readerTest("PyIceberg filters on ds and hour where they are not selected", async () => {
  const where = "ds = '2022-12-03' AND hour = 7";
  const request = { table: `${lakes[1].url}/_fde/iceberg/purchases`, where, columns: ["event_id"] };
  const { rows } = await readTable("iceberg", request);
  await assertSameRows(rows, `SELECT event_id ${buildReferenceSql("purchases")} WHERE ${where}`, where);
  assert.ok((await runSql(rows)).length > 0);
});

readerTest('without "hive", MinIO holds each partition once, and once more for Delta', async () => {
  const [diskStore, minioStore] = await Promise.all(
    lakes.map(({ url }) => openStore(url, { cacheDir: createProjectDirectory() })),
  );
  const listParquetFiles = async (store, keyPrefix) =>
    (await store.list(keyPrefix)).filter(({ key }) => key.endsWith(".parquet"));
  const minioFiles = await listParquetFiles(minioStore, "");
  assert.equal(
    minioFiles.filter(({ key }) => !/^_fde\/(objects|raw|surveys|delta)\//.test(key)),
    [],
  );
  assert.is(
    (await listParquetFiles(minioStore, "_fde/objects/")).length,
    (await listParquetFiles(diskStore, "_fde/objects/")).length,
  );
  await Promise.all([diskStore.close(), minioStore.close()]);
});

readerTest("after a restatement, every reader returns the new reference's rows", async () => {
  const before = buildReferenceSql("revenue_daily");
  copyInto(join(projectDirectory, "landing"), join(projectDirectory, "late"));
  await backfillLakes();
  for (const table of HOURLY_TABLES) await assertReadWhere(table, LATE_DAY);
  for (const table of ["revenue_daily", "buyers_7d"]) await assertRead(table);
  const { rows } = await readTable("iceberg", { table: `${lakes[1].url}/_fde/iceberg/revenue_daily`, version: 1 });
  await assertSameRows(rows, before, "the first snapshot");
  const changesSql = await servers.trino.read(
    "SELECT * FROM TABLE(iceberg.system.table_changes('main', 'revenue_daily', 1, 2))",
  );
  const selectChanges = (type) => `(SELECT COLUMNS('^[^_].*') FROM (${changesSql}) WHERE _change_type = '${type}')`;
  await assertSameRows(
    `(${before} UNION ALL BY NAME ${selectChanges("insert")}) EXCEPT ALL (${before} WHERE false UNION ALL BY NAME ${selectChanges("delete")})`,
    buildReferenceSql("revenue_daily"),
    "the first snapshot with table_changes applied",
  );
});

readerTest("a table with a JSON column is read by every reader, before and after its grain is coarsened", async () => {
  const buildWithGrain = async (grain) => {
    writeProjectFile(
      "schemas/platforms.ts",
      toSchemaFile(
        `model("platforms", { grain: "${grain}", sql: "SELECT to_json(platform) AS platform FROM buyers_7d" })`,
      ),
    );
    await forEachLake((project) => expectSuccess(project.backfill({ tables: ["platforms"] })));
  };
  await buildWithGrain("day");
  await registerDeltaTable("platforms");
  await assertRead("platforms", `SELECT to_json(platform)::VARCHAR AS platform, ds ${buildReferenceSql("buyers_7d")}`);
  await buildWithGrain("all");
  await assertRead("platforms", `SELECT to_json(platform)::VARCHAR AS platform ${buildReferenceSql("buyers_7d")}`);
});

const ARR_SQL = readFileSync(getSharedPath("shop/project/schemas/arr.sql"), "utf8");
const buildArrV1Sql = () => `SELECT * REPLACE (customers + if(ds >= '2022-12-04', 0.25, 0) AS customers),
  if(ds >= '2022-12-04', customers * 2, NULL) AS seats ${buildReferenceSql("arr")}`;

readerTest("after one column is added and another widened from some day on, every day is exact", async () => {
  writeProjectFile(
    "schemas/arr.sql",
    `SELECT * REPLACE (customers + 0.25 AS customers), customers * 2 AS seats FROM (${ARR_SQL})`,
  );
  await forEachLake((project) => expectSuccess(project.backfill({ tables: ["arr"], from: "2022-12-04" })));
  await assertRead("arr", buildArrV1Sql());
});

const buildArrV2Sql = () => `SELECT * REPLACE (arr + 1 AS arr) ${buildReferenceSql("arr")}`;

readerTest("after a promotion, the alias resolves to the new version", async () => {
  writeProjectFile("schemas/arr_v2.sql", `SELECT * REPLACE (arr + 1 AS arr) FROM (${ARR_SQL})`);
  await forEachLake((project) => expectSuccess(project.promote("arr_v2")));
  await assertRead("arr", buildArrV2Sql());
  await registerDeltaTable("arr_v1");
  await assertRead("arr_v1", buildArrV1Sql());
});

readerTest("after gc, every reader returns the same rows, and verify reports no issue", async () => {
  await forEachLake(async (project) => {
    assert.ok((await project.gc({ retention: "0h" })).files > 48);
    assert.equal((await project.verify({ tables: ["arr", "revenue_daily"] })).findings, []);
  });
  await assertRead("arr", buildArrV2Sql());
  await assertRead("revenue_daily");
  await assertReadWhere("user_activity", LATE_DAY);
});

const buildExpectedSql = (table) => (table === "arr" ? buildArrV2Sql() : buildReferenceSql(table));

readerTest("plain DuckDB returns the expected rows from the Hive directories and from views.sql", async () => {
  await runSql(readFileSync(join(diskLakePath, "views.sql"), "utf8"));
  for (const table of [...HOURLY_TABLES, ...DAILY_TABLES]) {
    await assertSameRows(buildHiveScanSql(diskLakePath, table), buildExpectedSql(table), `the directory of ${table}`);
    await assertSameRows(`FROM "${table}"`, buildExpectedSql(table), `the view ${table}`);
  }
});

sparkTest("PySpark returns the expected rows from the Hive directories, and prunes by partition", async () => {
  for (const table of [...HOURLY_TABLES, ...DAILY_TABLES])
    await assertSameRows(
      (await readTable("spark", { table: join(diskLakePath, table) })).rows,
      buildExpectedSql(table),
      table,
    );
  const where = "ds = '2022-12-03' AND hour < 2";
  const { rows, files } = await readTable("spark", { table: join(diskLakePath, "user_activity"), where });
  await assertSameRows(rows, `${buildReferenceSql("user_activity")} WHERE ${where}`, where);
  assert.is(files, 2);
});

test.run();
