// The fixture is a lake that release 0.1.0 wrote with every stateful feature. See scripts/format-features-fixture.js.
import { existsSync, readFileSync, realpathSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { openProject } from "../../src/index.ts";
import { writeFile } from "../support/directories.js";
import { runDuckDb } from "../support/duckdb.js";
import { FEATURES_FIXTURE, FIXED_DIRECTORY, withFixedDirectory } from "../support/fixture-directory.js";
import { listFiles } from "../support/format.js";
import { createTestProject, expectSuccess, getPartitionCounts, toCsv, toJsonLines } from "../support/project.js";
import { skipTest } from "../support/server.js";
import { assertPublished, readDeltaLog, readIcebergMetadata } from "../support/table-formats.js";

/** The tables that a backfill of the unchanged fixture computes. Each must then have its `CORRECT_ROWS`. */
const RECOMPUTED_TABLES = ["affected_union", "affected_wavg", "affected_window", "products", "products_changes"];

const [DAY_1, DAY_2, DAY_3] = ["2024-01-01", "2024-01-02", "2024-01-03"];
const ERASED_CUSTOMER = "erased-customer";
const BRANCH = "higher-floor";
const PRODUCTS_FILE = "landing/products/first.jsonl";

const REVENUE_V2_ROWS = [
  [1, 10, DAY_1],
  [1, 20, DAY_2],
];

/** Every row of every table on main, ordered by `ds` and then by each column. Those of `affected_*` are wrong. */
const STORED_ROWS = {
  orders: [
    [1, "ada", 1, 10, "2024-01-01 09:00:00", DAY_1],
    [3, "bob", 2, 5, "2024-01-01 11:00:00", DAY_1],
    [5, "ada", 1, 20, "2024-01-02 10:00:00", DAY_2],
  ],
  orders_rejects: [
    [
      "landing/orders/first.csv",
      4,
      'column "amount": "many" is not an INTEGER. Correct it, or add it to `nulls` if it means no value.',
      "4,bob,2,many,2024-01-02 09:00:00",
      DAY_2,
    ],
  ],
  products_changes: [
    [1, "anvil", "insert", "2024-01-01 08:00:00+00", "00000000000000000001/s", null, PRODUCTS_FILE, 1, DAY_1],
    [2, "bolt", "insert", "2024-01-01 08:00:00+00", "00000000000000000002/s", null, PRODUCTS_FILE, 2, DAY_1],
    [1, "axe", "update", "2024-01-02 08:00:00+00", "00000000000000000003/s", null, PRODUCTS_FILE, 3, DAY_2],
    [2, null, "delete", "2024-01-02 09:00:00+00", "00000000000000000004/s", null, PRODUCTS_FILE, 4, DAY_2],
  ],
  products: [
    [1, "anvil", DAY_1],
    [2, "bolt", DAY_1],
    [1, "axe", DAY_2],
  ],
  labels: [
    [1, "anvil", "ANVIL", DAY_1],
    [2, "bolt", "BOLT", DAY_1],
    [1, "axe", "AXE", DAY_2],
  ],
  revenue_v1: [
    [1, 10, DAY_1],
    [2, 5, DAY_1],
    [1, 20, DAY_2],
  ],
  revenue_v2: REVENUE_V2_ROWS,
  revenue: REVENUE_V2_ROWS,
  payments: [
    [1, 10, "2024-01-01 10:00:00", DAY_1],
    [2, 20, "2024-01-01 11:00:00", DAY_1],
    [3, 30, "2024-01-01 12:00:00", DAY_1],
    [4, 40, "2024-01-02 10:00:00", DAY_2],
  ],
  refunds: [[1, 3, "2024-01-02 10:00:00", DAY_2]],
  affected_union: [
    [60, DAY_1],
    [3, DAY_2],
    [40, DAY_2],
  ],
  affected_window: [
    [1, null, 1, DAY_1],
    [2, null, 1, DAY_1],
    [3, null, 1, DAY_1],
    [4, null, 1, DAY_2],
  ],
  affected_wavg: [
    [0, 5, DAY_1],
    [1, 3, DAY_2],
  ],
};

/** The rows after a backfill. For an affected model, what its query returns in plain DuckDB, one partition at a time. */
const CORRECT_ROWS = {
  products: STORED_ROWS.products,
  // `_origin`, `_emitted_ms` and `_marker` are new.
  products_changes: STORED_ROWS.products_changes.map((row) => row.toSpliced(6, 0, null, null, null)),
  affected_union: [
    [0, DAY_1],
    [60, DAY_1],
    [3, DAY_2],
    [40, DAY_2],
  ],
  affected_window: [
    [1, 2, 3, DAY_1],
    [2, 3, 2, DAY_1],
    [3, null, 1, DAY_1],
    [4, null, 1, DAY_2],
  ],
  affected_wavg: [
    [0, null, DAY_1],
    [1, 3, DAY_2],
  ],
};

const TABLE_NAMES = Object.keys(STORED_ROWS);
const BACKFILLED_ROWS = {
  ...STORED_ROWS,
  ...Object.fromEntries(RECOMPUTED_TABLES.map((name) => [name, CORRECT_ROWS[name]])),
};

const readFiles = (directory) =>
  Object.fromEntries(listFiles(directory).map((name) => [name, readFileSync(join(directory, name))]));

const findFilesContaining = (directory, text) =>
  Object.entries(readFiles(directory)).flatMap(([name, bytes]) => (bytes.includes(text) ? [name] : []));

const readRows = async (project, table, options) =>
  (await project.query(`FROM ${table} ORDER BY ds, COLUMNS(*)`, options)).map(Object.values);

async function readAllRows(project) {
  const rowsByTable = {};
  for (const table of TABLE_NAMES) rowsByTable[table] = await readRows(project, table);
  return rowsByTable;
}

/** Every call of a `map` function appends a row to its cache, so a repeated call shows as a repeated input. */
async function readCachedUdfInputs(project) {
  const [rows] = await runDuckDb(`SELECT name FROM '${project.dir}/lake/_fde/memos/*/*.parquet' ORDER BY name`);
  return rows.flat();
}

/** Delivers a third day, with one product name that the `map` function has seen and one that it has not. */
function writeThirdDay(project) {
  const createInsert = (id, name, lsn) => ({
    op: "c",
    before: null,
    after: { id, name },
    source: { schema: "public", table: "products", lsn, ts_ms: Date.parse(`${DAY_3}T08:00Z`) },
  });
  const products = toJsonLines([createInsert(3, "bolt", 5), createInsert(4, "clamp", 6)]);
  writeFile(join(project.dir, "landing/products/next.jsonl"), products);
  const orders = toCsv("id,customer,product_id,amount,ts", `6,ada,3,70,${DAY_3} 09:00:00`);
  writeFile(join(project.dir, "landing/orders/next.csv"), orders);
}

const openMovedCopy = () => createTestProject(readFiles(FEATURES_FIXTURE));

/** Registers a test that opens the lake at the absolute path at which it was written. */
function testAtOriginalPath(title, callback) {
  const parent = dirname(FIXED_DIRECTORY);
  if (!existsSync(parent) || realpathSync(parent) !== parent) return skipTest(test, title, `real directory ${parent}`);
  test(title, () => withFixedDirectory(async (directory) => callback(await openProject(directory))));
}

test("every absolute path in the fixture is below the fixed directory", () => {
  const paths = Object.values(readFiles(FEATURES_FIXTURE)).flatMap(
    (bytes) => bytes.toString("latin1").match(/(?<=["']|file:\/\/)\/\w{3,}\/[\w./-]+/g) ?? [],
  );
  assert.ok(paths.length > 0);
  assert.equal(
    paths.filter((path) => !path.startsWith(`${FIXED_DIRECTORY}/`)),
    [],
  );
});

test("every table, the promoted name and the branch have the rows that were stored", async () => {
  const project = await openMovedCopy();
  assert.equal(await readAllRows(project), STORED_ROWS);
  assert.equal(await project.branches(), [
    { name: "main", differs: [] },
    { name: BRANCH, differs: ["revenue", "revenue_v2"] },
  ]);
  assert.equal(await readRows(project, "revenue", { branch: BRANCH }), [[1, 20, DAY_2]]);
});

test("an erased record stays out of the lake when it is delivered again", async () => {
  const project = await openMovedCopy();
  const original = readFileSync(join(project.dir, "landing/orders/first.csv"), "utf8");
  assert.match(original, ERASED_CUSTOMER);
  project.write({
    "landing/orders/copy.csv": original,
    "landing/orders/late.csv": toCsv(
      "id,customer,product_id,amount,ts",
      `7,${ERASED_CUSTOMER},1,900,${DAY_2} 11:00:00`,
      `8,cy,1,30,${DAY_2} 12:00:00`,
    ),
  });
  await expectSuccess(project.backfill());
  assert.equal(await readRows(project, "orders"), [
    ...STORED_ROWS.orders,
    [8, "cy", 1, 30, `${DAY_2} 12:00:00`, DAY_2],
  ]);
  assert.equal(findFilesContaining(join(project.dir, "lake"), ERASED_CUSTOMER), []);
});

test("the map function is called only for inputs that are not cached", async () => {
  const project = await openMovedCopy();
  assert.equal(await readCachedUdfInputs(project), ["anvil", "axe", "bolt"]);
  writeThirdDay(project);
  await expectSuccess(project.backfill());
  assert.equal(await readRows(project, "labels"), [
    ...STORED_ROWS.labels,
    [1, "axe", "AXE", DAY_3],
    [3, "bolt", "BOLT", DAY_3],
    [4, "clamp", "CLAMP", DAY_3],
  ]);
  assert.equal(await readCachedUdfInputs(project), ["anvil", "axe", "bolt", "clamp"]);
});

test("a moved lake computes only the expected tables, and a repair republishes Iceberg and Delta", async () => {
  const project = await openMovedCopy();
  const report = await expectSuccess(project.backfill());
  assert.equal(Object.keys(getPartitionCounts(report)).sort(), RECOMPUTED_TABLES.toSorted());
  assert.equal(await readAllRows(project), BACKFILLED_ROWS);
  assert.equal((await project.verify({ repair: true, recompute: true })).findings, []);
  await assertPublished(join(project.dir, "lake"), TABLE_NAMES);
});

testAtOriginalPath("the lake verifies, and a backfill computes only the expected tables", async (project) => {
  assert.equal((await project.verify()).findings, []);
  await assertPublished(join(project.dir, "lake"), TABLE_NAMES);
  const report = await expectSuccess(project.backfill());
  assert.equal(Object.keys(getPartitionCounts(report)).sort(), RECOMPUTED_TABLES.toSorted());
  assert.equal([getPartitionCounts(report, "reused"), report.sent ?? []], [{}, []]);
  assert.equal(await readAllRows(project), BACKFILLED_ROWS);
  assert.is((await expectSuccess(project.backfill())).commit, null);
});

testAtOriginalPath("new files extend Iceberg and Delta, and only the new partition is exported", async (project) => {
  const lake = join(project.dir, "lake");
  const exportDirectory = join(project.dir, "exports/labels");
  const getExportInodes = () => [DAY_1, DAY_2].map((ds) => statSync(join(exportDirectory, `${ds}.csv`)).ino);
  const inodesBefore = getExportInodes();
  const icebergBefore = readIcebergMetadata(lake, "revenue");
  const deltaLogBefore = readDeltaLog(lake, "revenue");
  await expectSuccess(project.backfill());

  writeThirdDay(project);
  const report = await expectSuccess(project.backfill());
  assert.equal(getPartitionCounts(report), {
    orders: 1,
    orders_rejects: 1,
    products: 1,
    products_changes: 1,
    labels: 1,
    revenue_v1: 1,
    revenue_v2: 1,
  });
  assert.equal(await readRows(project, "revenue"), [...REVENUE_V2_ROWS, [3, 70, DAY_3]]);

  const icebergAfter = readIcebergMetadata(lake, "revenue");
  assert.is(icebergAfter["table-uuid"], icebergBefore["table-uuid"]);
  assert.equal(icebergAfter.snapshots.slice(0, -1), icebergBefore.snapshots);
  const addedDeltaFiles = readDeltaLog(lake, "revenue").filter((name) => !deltaLogBefore.includes(name));
  assert.equal(addedDeltaFiles, ["00000000000000000003.json"]);
  await assertPublished(lake, TABLE_NAMES);

  assert.equal(
    report.sent.map(({ table, written, removed }) => [table, written, removed]),
    [["labels", 1, 0]],
  );
  assert.equal(getExportInodes(), inodesBefore);
  assert.is(
    readFileSync(join(exportDirectory, `${DAY_3}.csv`), "utf8"),
    toCsv("id,name,label,ds", `1,axe,AXE,${DAY_3}`, `3,bolt,BOLT,${DAY_3}`, `4,clamp,CLAMP,${DAY_3}`),
  );

  await project.gc({ retention: "0h" });
  assert.equal((await project.verify()).findings, []);
});

test.run();
