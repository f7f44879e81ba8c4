import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { createTestProject, expectSuccess, toCsv, toJsonLines, toSchemaFile } from "../support/project.js";

const NOW = "2024-01-05T12:00:00Z";
const ROW = toCsv("day,qty", "2024-01-01,1");

const defineEvent = (name, columns, source, options = "") =>
  `event("${name}", { time: "day", columns: { day: "date", qty: "bigint", ${columns} }, source: files(${source}), ${options} })`;

const listMessages = (report, table) =>
  report.problems.flatMap((problem) => (problem.table === table ? problem.message : [])).join("\n");

test("a path supplies typed columns, and equal bytes under two paths are different rows", async () => {
  const project = await createTestProject({
    "schemas/tables.ts": toSchemaFile(
      defineEvent("hive", 'country: "varchar", upper: { type: "varchar", sql: "upper(country)" }', '"hive/**/*.csv"'),
      defineEvent("dated", 'store_id: "integer"', '"dated/**/*.jsonl", { keep: false }', 'key: "store_id"'),
      defineEvent("captured", 'region: "varchar"', '"captured/{region}_*.csv"'),
      `event("headerless", { time: "day", columns: { shop: "varchar", day: "date" }, source: files("positional/*/*", { header: false }) })`,
    ),
    "hive/country=de/a.csv": ROW,
    "hive/country=a%2Fb%3D'c+%C3%A9/a.csv": ROW,
    "hive/country=__HIVE_DEFAULT_PARTITION__/a.csv": ROW,
    "hive/country=fr/a.csv": toCsv("day,qty,country", "2024-01-01,2,fr", "2024-01-01,3,"),
    "dated/day=2024-01-01/StoreId=07/a.jsonl": toJsonLines([{ qty: 1 }]),
    "dated/day=2024-01-02/StoreId=07/a.jsonl": toJsonLines([{ qty: 1 }]),
    "dated/day=2024-01-02/StoreId=8/a.jsonl": toJsonLines([{ qty: 1 }]),
    "captured/eu_1.csv": ROW,
    "captured/us_1.csv": ROW,
    "captured/.hidden_1.csv": ROW,
    "positional/shop=a/000000_0": toCsv("2024-01-01"),
    "positional/shop=b/000000_0": toCsv("b,2024-01-01"),
  });
  await expectSuccess(project.backfill({ now: NOW }));
  assert.equal(await project.rows("SELECT country, upper, qty::INT FROM hive ORDER BY ALL"), [
    ["a/b='c+é", "A/B='C+É", 1],
    ["de", "DE", 1],
    ["fr", "FR", 2],
    ["fr", "FR", 3],
    [null, null, 1],
  ]);
  assert.equal(await project.rows("SELECT ds::VARCHAR, store_id FROM dated ORDER BY ALL"), [
    ["2024-01-01", 7],
    ["2024-01-02", 7],
    ["2024-01-02", 8],
  ]);
  assert.equal(await project.rows("SELECT region FROM captured ORDER BY ALL"), [["eu"], ["us"]]);
  assert.equal(await project.rows("SELECT shop FROM headerless ORDER BY ALL"), [["a"], ["b"]]);

  project.write({ "captured/ap_1.csv": ROW });
  await expectSuccess(project.run({ now: NOW }));
  assert.equal(await project.rows("SELECT region FROM captured ORDER BY ALL"), [["ap"], ["eu"], ["us"]]);
  assert.equal((await project.run({ now: NOW })).commit, null);
});

test("a path with two readings fails, and `from` chooses between a file and its path", async () => {
  const project = await createTestProject({
    "schemas/tables.ts": toSchemaFile(
      defineEvent("conflict", 'zone: "varchar"', '"zones/*/*.csv"'),
      defineEvent("by_file", 'zone: { type: "varchar", from: "file" }', '"zones/*/*.csv"'),
      defineEvent("by_path", 'zone: { type: "varchar", from: "path" }', '"zones/*/*.csv"'),
      defineEvent("absent", 'shop: { type: "varchar", from: "path" }', '"zones/*/*.csv"'),
      defineEvent("split", 'region: "varchar"', '"split/{region}-*.csv"'),
      defineEvent("typed", 'shop: "integer"', '"typed/*/*.csv", { onBadRow: "quarantine" }'),
    ),
    "zones/zone=eu/a.csv": toCsv("day,qty,zone", "2024-01-01,1,us"),
    "split/us-east-1.csv": ROW,
    "typed/shop=1/a.csv": ROW,
    "typed/shop=x/a.csv": ROW,
  });
  const report = await project.backfill({ now: NOW });
  assert.match(
    listMessages(report, "conflict"),
    /line 2: column "zone": it is "us" in the file, and "eu" in its path.*`from`/,
  );
  assert.match(listMessages(report, "absent"), /its path has no value for column "shop"/);
  assert.match(listMessages(report, "split"), /column "region" may be "us" or "us-east"/);
  assert.equal(await project.rows("SELECT by_file.zone AS a, by_path.zone AS b FROM by_file, by_path"), [["us", "eu"]]);
  assert.equal(await project.rows("SELECT shop FROM typed"), [[1]]);
  const [[file, reason], ...otherRejects] = await project.rows("SELECT file, reason FROM typed_rejects");
  assert.equal([file, otherRejects], ["typed/shop=x/a.csv", []]);
  assert.match(reason, /column "shop": "x" is not an INTEGER/);
});

test("an erasure by a path's value removes that path's rows only, in earlier and later deliveries", async () => {
  const createRow = (note) => toCsv("day,qty,note", `2024-01-01,1,${note}`);
  const project = await createTestProject({
    "schemas/tables.ts": toSchemaFile(
      defineEvent("kept", 'user_id: "bigint"', '"kept/*/*.csv"'),
      defineEvent("external", 'user_id: "bigint"', '"external/{user_id}/*.csv", { keep: false }'),
    ),
    "kept/user_id=1/a.csv": createRow("shared"),
    "kept/user_id=2/a.csv": createRow("shared"),
    "kept/user_id=2/b.csv": createRow("private"),
    "external/1/a.csv": ROW,
    "external/2/a.csv": ROW,
  });
  const listUsers = async (table) => (await project.rows(`SELECT user_id::INT FROM ${table} ORDER BY ALL`)).flat();
  await expectSuccess(project.backfill({ now: NOW }));
  const { status, stdout } = await project.cli("erase", "user_id=2", "--yes");
  assert.is(status, 1);
  assert.match(stdout, /retains these paths.*kept.user_id=2.b.csv\nRemoved the records but not their paths/s);
  assert.equal([await listUsers("kept"), await listUsers("external")], [[1], [1]]);

  project.write({
    "kept/user_id=2/c.csv": createRow("later"),
    "kept/user_id=2/d.csv": createRow("private again"),
    "kept/user_id=3/a.csv": createRow("shared"),
    "kept/user_id=4/c.csv": createRow("later"),
    "external/3/a.csv": ROW,
  });
  await expectSuccess(project.backfill({ now: NOW, force: true }));
  assert.equal(await listUsers("kept"), [1, 3, 4]);
  assert.equal(await listUsers("external"), [1, 3]);
  const files = readdirSync(join(project.dir, "lake"), { recursive: true, withFileTypes: true });
  const hasPrivateNote = (file) => file.isFile() && readFileSync(join(file.parentPath, file.name)).includes("private");
  assert.equal(files.filter(hasPrivateNote), []);
});

test.run();
