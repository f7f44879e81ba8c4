import { existsSync, readdirSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { listFiles } from "../support/format.js";
import {
  createTestProject,
  expectError,
  expectSuccess,
  formatDay,
  getPartitionCounts,
  toCsv,
  toSchemaFile,
} from "../support/project.js";
import { recordRequests } from "../support/stores.js";
import { createDailySalesFiles, createSalesFile, defineSales } from "../support/tables.js";

const now = formatDay(4);
const readFile = ({ dir }, path) => readFileSync(join(dir, path), "utf8");
const listProjectFiles = ({ dir }, directory) =>
  listFiles(join(dir, directory)).filter((path) => !path.includes(".fde-destination/"));
const readOutputFiles = (project) =>
  listProjectFiles(project, "out").map((path) => [path, readFile(project, `out/${path}`)]);
const defineAmounts = (factor, options = "") =>
  `model("amounts", { sql: "SELECT amount * ${factor} AS amount FROM sales", ${options} })`;
const CSV_DESTINATION = 'destinations: [toFiles("out/{ds}.csv")]';
const buildExpectedFiles = (...pairs) =>
  pairs.map(([n, amount]) => [`${formatDay(n)}.csv`, toCsv("amount,ds", `${amount},${formatDay(n)}`)]);

test("exported files match main after late rows, emptied partitions, rollbacks and promotions", async () => {
  const project = await createTestProject(
    { "schemas/t.ts": toSchemaFile(defineSales(), defineAmounts(1)), ...createDailySalesFiles([1, 2, 3]) },
    { now },
  );
  const { commit } = await expectSuccess(project.run());
  const v2 = `model("amounts_v2", { sql: "SELECT amount * 10 AS amount FROM sales" })`;
  project.write({ "schemas/t.ts": toSchemaFile(defineSales(), defineAmounts(1, CSV_DESTINATION), v2) });
  await expectSuccess(project.run({ dryRun: true }));
  await expectSuccess(project.run({ branch: "try" }));
  assert.not(existsSync(join(project.dir, "out")));
  assert.equal(getPartitionCounts(await expectSuccess(project.backfill({ tables: ["amounts"] }))), {});
  assert.equal(readOutputFiles(project), buildExpectedFiles([1, 1], [2, 2], [3, 3]));
  assert.equal(
    readdirSync(join(project.dir, "out")).filter((name) => !name.endsWith(".csv")),
    [".fde-destination"],
  );

  const getInode = () => statSync(join(project.dir, `out/${formatDay(3)}.csv`)).ino;
  const inodeBefore = getInode();
  project.write({ [`landing/sales/${formatDay(1)}.csv`]: createSalesFile([1, 1, -7]) });
  await expectSuccess(project.retract(`landing/sales/${formatDay(2)}.csv`));
  assert.equal(readOutputFiles(project), buildExpectedFiles([1, -7], [3, 3]));
  assert.is(getInode(), inodeBefore);
  await project.rollback(commit);
  assert.equal(readOutputFiles(project), buildExpectedFiles([1, 1], [2, 2], [3, 3]));
  await expectSuccess(project.run());
  await expectSuccess(project.promote("amounts_v2"));
  assert.equal(readOutputFiles(project), buildExpectedFiles([1, -70], [3, 30]));

  const requests = await recordRequests((options) => expectSuccess(project.run(options)));
  assert.equal(
    requests.filter((request) => request.includes(" _fde/sent/")).map((request) => request.split(" ")[0]),
    ["list"],
  );
});

test("each format and layout preserves values, and CSV escapes spreadsheet formulas", async () => {
  const sql = `SELECT * FROM (VALUES ('=1+1', -1.50, [9007199254740993]), ('-2', NULL, []), ('', 0, NULL),
    ('a,"b"' || chr(10), 2, NULL)) AS t ("@text", n, list)`;
  const tables = [
    defineSales(
      'grain: "hour", destinations: [toFiles("out/hive"), toFiles("out/{ds:dd.MM.yyyy}/{hour}", { format: "csv" })]',
    ),
    `model("odd", { sql: ${JSON.stringify(sql)}, grain: "all",
      destinations: [toFiles("out/odd.csv"), toFiles("out/odd.txt", { format: "jsonl" })] })`,
  ];
  const project = await createTestProject(
    { "schemas/t.ts": toSchemaFile(...tables), ...createDailySalesFiles([1]) },
    { now },
  );
  await expectSuccess(project.run());
  const hive = `hive/ds=${formatDay(1)}/hour=12/data.parquet`;
  assert.equal(listProjectFiles(project, "out"), ["01.01.2024/12/data.csv", hive, "odd.csv", "odd.txt"]);
  assert.is(
    readFile(project, "out/01.01.2024/12/data.csv"),
    toCsv("id,at,amount,ds,hour", `1,${formatDay(1)} 12:00:00,1,${formatDay(1)},12`),
  );
  assert.equal(await project.rows(`FROM '${project.dir}/out/${hive}'`), await project.rows("FROM sales"));
  assert.is(
    readFile(project, "out/odd.csv"),
    toCsv("'@text,n,list", '"",0.00,', "-2,,[]", "'=1+1,-1.50,[9007199254740993]", '"a,""b""\n",2.00,'),
  );
  assert.is(readFile(project, "out/odd.txt").split("\n")[2], '{"@text":"=1+1","n":-1.50,"list":[9007199254740993]}');
});

test("a failed export keeps the commit, and is retried by a run that builds nothing", async () => {
  const files = {
    "schemas/t.ts": toSchemaFile(defineSales(), defineAmounts(1, CSV_DESTINATION)),
    ...createDailySalesFiles([1]),
    out: "not a directory",
  };
  const project = await createTestProject(files, { now });
  const { ok, commit, problems } = await project.run();
  assert.equal([ok, commit, problems.length], [false, 1, 1]);
  assert.match(problems[0].message, /^toFiles\(out\/\{ds\}\.csv\): .*$/);
  project.write({ out: null });
  assert.is((await expectSuccess(project.run())).commit, null);
  assert.equal(readOutputFiles(project), buildExpectedFiles([1, 1]));
});

for (const outcome of ["finishes", "crashes"]) {
  test(`a slow writer that ${outcome} does not leave an older file in place of a newer one`, async () => {
    const project = await createTestProject(
      { "schemas/t.ts": toSchemaFile(defineSales(), defineAmounts(1, CSV_DESTINATION)), ...createDailySalesFiles([1]) },
      { now },
    );
    let hasConcurrentRun = false;
    const wrapStore = (store) => {
      const put = store.put.bind(store);
      store.put = async (key, bytes) => {
        if (key.startsWith("_fde/sent/") && hasConcurrentRun && outcome === "crashes") throw new Error("killed");
        await put(key, bytes);
        if (!key.startsWith("_fde/sent/") || hasConcurrentRun) return;
        hasConcurrentRun = true;
        project.write({ [`landing/sales/${formatDay(1)}.csv`]: createSalesFile([1, 1, 5]) });
        await expectSuccess(project.run());
      };
      return store;
    };
    assert.is((await project.run({ wrapStore })).ok, outcome === "finishes");
    if (outcome === "crashes") await expectSuccess(project.run());
    assert.equal(readOutputFiles(project), buildExpectedFiles([1, 5]));
  });
}

test("check rejects every destination that would lose rows or make the project ingest its own output", async () => {
  const cases = [
    ['toFiles("out/all.csv")', "several days would share one file"],
    ['toFiles("out/{ds:yyyy-MM}.csv")', "several days would share one file"],
    ['toFiles("out/{ds}-{hour}.csv")', "has no hour"],
    ['toFiles("out/{day}.csv")', "no other pattern"],
    ['toFiles("out/{ds}.xlsx")', "cannot write a .xlsx file"],
    ['toFiles("out/../lake/copy")', "inside the lake"],
    ['toFiles("link/lake/copy")', "inside the lake"],
    ['toFiles("./landing/sales/{ds}.csv")', '"sales" would ingest its files'],
    ['toFiles("s3://me:hunter2@bucket/x")', "a bucket's name alone"],
    ['toFiles("twice"), toFiles("./twice/")', "already sent there"],
    ['toPostgres({ url: undefined, table: "t", key: "idd" })', 'no column "idd"'],
    ['toFiles("view")', "a view has no partitions", "materialize: false"],
  ];
  const tables = cases.map(
    ([destinations, , extraOptions = ""], index) =>
      `model("m${index}", { from: "sales", destinations: [${destinations}], ${extraOptions} })`,
  );
  const project = await createTestProject({ "schemas/t.ts": toSchemaFile(defineSales(), ...tables) });
  symlinkSync(project.dir, join(project.dir, "link"));
  const { problems, message } = await expectError(project.check());
  assert.is(problems.length, cases.length);
  for (const [index, [, expected]] of cases.entries()) assert.match(problems[index].message, expected);
  assert.not.match(message, "hunter2");

  project.write({
    "schemas/t.ts": toSchemaFile(
      defineSales('destinations: ["postgres://me:hunter2@db/x"]'),
      defineAmounts(1, 'destinations: [toFiles("x", { fromat: "csv" })]'),
    ),
    "schemas/s.sql": "/* fde\ndestinations: [{ kind: toFiles, path: out }]\n*/ SELECT 1 AS one",
  });
  const error = await expectError(project.check());
  assert.equal(
    error.problems.map(({ message }) => /must be a list of toPostgres|unknown option|write each/.exec(message)?.[0]),
    ["write each", "must be a list of toPostgres", "unknown option"],
  );
  assert.not.match(error.message, "hunter2");
});

test("another lake exports nothing and warns, while the configured lake exports under any path", async () => {
  const files = {
    "schemas/t.ts": toSchemaFile(defineSales(), defineAmounts(1, CSV_DESTINATION)),
    ...createDailySalesFiles([1]),
  };
  const project = await createTestProject(files, { now });
  await expectSuccess(project.run());
  project.write({ "schemas/t.ts": toSchemaFile(defineSales(), defineAmounts(10, CSV_DESTINATION)) });
  const otherLakeReport = await expectSuccess(project.backfill({ lake: "scratch" }));
  assert.match(otherLakeReport.notes.join(), "Nothing is sent to destinations");
  assert.match((await project.rollback(1, { lake: "scratch" })).notes.join(), "Nothing is sent to destinations");
  assert.equal(readOutputFiles(project), buildExpectedFiles([1, 1]));
  symlinkSync(join(project.dir, "lake"), join(project.dir, "link"));
  assert.equal((await expectSuccess(project.backfill({ lake: "link/" }))).notes, []);
  assert.equal(readOutputFiles(project), buildExpectedFiles([1, 10]));
});

const createSqlModel = (destinations) => `/* fde\ndestinations:\n  - ${destinations}\n*/\nSELECT amount FROM sales`;

test("a .sql model has destinations, and a run reports its exports even if it builds nothing", async () => {
  const files = { "schemas/t.ts": toSchemaFile(defineSales()), "schemas/amounts.sql": "SELECT amount FROM sales" };
  const project = await createTestProject({ ...files, ...createDailySalesFiles([1, 2, 3]) });
  await expectSuccess(project.run());
  project.write({ "schemas/amounts.sql": createSqlModel("toFiles: out/{ds}.csv") });
  assert.is((await project.cli("run")).stdout.split("\n")[0], "Sent 3 partitions of amounts to toFiles(out/{ds}.csv).");
  assert.equal(readOutputFiles(project), buildExpectedFiles([1, 1], [2, 2], [3, 3]));
  assert.is((await project.run()).sent, undefined);
  assert.equal((await project.retract(`landing/sales/${formatDay(2)}.csv`)).sent, [
    { table: "amounts", destination: "toFiles(out/{ds}.csv)", written: 0, removed: 1 },
  ]);
  assert.is(
    (await project.cli("rollback", "1")).stdout.split("\n")[1],
    "Sent 1 partition of amounts to toFiles(out/{ds}.csv).",
  );
  assert.match((await project.cli("run")).stdout, "Removed 1 partition of amounts from toFiles(out/{ds}.csv).");
});

test("a .sql model's destinations are validated like any others, and may not contain a url", async () => {
  const project = await createTestProject({ "schemas/t.ts": toSchemaFile(defineSales()) });
  for (const [destination, expected] of [
    ["out", "write each of its destinations as"],
    ["toFiles: { path: out, fromat: csv }", 'unknown option "fromat"'],
    ["toFiles: lake/copy", "inside the lake"],
    ["toPostgres: { urlFrom: MART_URL, table: t, key: amuont }", 'no column "amuont"'],
    ['toPostgres: { url: "postgres://me:hunter2@127.0.0.1/mart", table: t }', "as in urlFrom: MART_URL"],
  ]) {
    project.write({ "schemas/amounts.sql": createSqlModel(destination) });
    const { message } = await expectError(project.check());
    assert.match(message, expected);
    assert.not.match(message, "hunter2");
  }
});

test.run();
