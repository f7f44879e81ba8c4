import { test } from "uvu";
import * as assert from "uvu/assert";
import { findMatchingFiles } from "../support/erasure.js";
import { withPostgres } from "../support/postgres.js";
import {
  createTestProject,
  expectError,
  expectSuccess,
  formatDay,
  getPartitionCounts,
  toSchemaFile,
} from "../support/project.js";

const postgresTest = withPostgres(test);

const URL_EXPRESSION = "process.env.FDE_TEST_URL";
const defineUsers = (url = URL_EXPRESSION) =>
  `entity("users", { mode: "snapshot", key: "id", columns: { id: "int", plan: "varchar" }, source: postgres({ url: ${url}, table: "users" }) })`;
const defineClicks = (options) =>
  `event("clicks", { time: "at", columns: { n: "int", at: "timestamp" }, source: postgres({ url: ${URL_EXPRESSION}, table: "clicks", ${options} }) })`;

function createPostgresProject({ url }, ...tables) {
  process.env.FDE_TEST_URL = url;
  return createTestProject({ "schemas/t.ts": toSchemaFile(...tables) });
}

postgresTest("every value is pulled exactly, whatever the server's output settings", async (db) => {
  const settings = [
    "DateStyle = 'SQL, DMY'",
    "TimeZone = 'Asia/Kolkata'",
    "extra_float_digits = -3",
    "bytea_output = escape",
  ];
  for (const setting of settings) await db.sql(`ALTER DATABASE ${db.name} SET ${setting}`);
  await db.sql(String.raw`CREATE SCHEMA "my.s"; CREATE TABLE "my.s"."Odd ""T" (id bigint, "the text" text, n numeric, f float8,
      tz timestamptz, d date, b bytea, bs bytea[], ns numeric[], ts text[], j jsonb, yes bool, u uuid, m money);
    INSERT INTO "my.s"."Odd ""T" VALUES
      (9007199254740993, E'a,"b"\r\n\\.\n é', 12345678901234567890.123456789, 0.1::float8 + 0.2, '2024-02-03 04:05:06.789012+09',
        '2024-02-03', '\x00ff5c', '{"\\x00ff",NULL}', '{1234567890123456789.01,NULL}', '{"","NULL",NULL,"a,b"}', '{"k": 1.10}', true,
        '00000000-0000-0000-0000-00000000000a', 1234.5);
    INSERT INTO "my.s"."Odd ""T" (id, "the text", b, ts) VALUES (2, '', '', '{}'), (1, NULL, NULL, NULL);
    CREATE TABLE single AS SELECT * FROM (VALUES (NULL), (''), (' '), (repeat('x', 3000000))) AS t (v)`);
  const project = await createPostgresProject(
    db,
    `entity("odd", { mode: "static", source: postgres({ url: ${URL_EXPRESSION}, table: '"my.s".Odd "T' }), columns: {
      id: "bigint", the_text: "varchar", n: "decimal(38,9)", f: "double", tz: "timestamptz", d: "date", b: "blob", bs: "blob[]",
      ns: "decimal(30,2)[]", ts: "varchar[]", j: "json", yes: "boolean", u: "uuid", m: "decimal(9,2)" } })`,
    `entity("single", { mode: "static", columns: { v: "varchar" }, source: postgres({ url: ${URL_EXPRESSION}, query: "SELECT * FROM single; " }) })`,
  );
  await expectSuccess(project.run());
  const [one, two, full] = await project.rows("SELECT COLUMNS(*)::VARCHAR FROM (FROM odd ORDER BY id)");
  assert.equal(one, ["1", ...Array(13).fill(null)]);
  assert.equal([two[1], two[6], two[9]], ["", "", "[]"]);
  assert.equal(full, [
    "9007199254740993",
    'a,"b"\r\n\\.\n é',
    "12345678901234567890.123456789",
    "0.30000000000000004",
    "2024-02-02 19:05:06.789012+00",
    "2024-02-03",
    "\\x00\\xFF\\x5C",
    String.raw`['\\x00\\xFF', NULL]`,
    "[1234567890123456789.01, NULL]",
    "['', 'NULL', NULL, 'a,b']",
    '{"k": 1.10}',
    "true",
    "00000000-0000-0000-0000-00000000000a",
    "1234.50",
  ]);
  assert.equal((await project.rows("SELECT length(v) AS n FROM single ORDER BY n")).flat(), [0, 1, 3000000, null]);
  assert.is((await project.run()).commit, null);
  await db.sql("DELETE FROM single WHERE v <> ''");
  assert.equal(getPartitionCounts(await expectSuccess(project.run())), { single: 1 });
});

postgresTest("infinities and dates before year 1 are preserved", async (db) => {
  await db.sql(`CREATE TABLE edge (tz timestamptz, d date, n numeric(5,2));
    INSERT INTO edge VALUES ('infinity', '-infinity', 'NaN'), ('0044-03-15 12:00Z BC', '0044-03-15 BC', 1.5)`);
  const project = await createPostgresProject(
    db,
    `entity("edge", { mode: "static", columns: { tz: "timestamptz", d: "date", n: "double" }, source: postgres({ url: ${URL_EXPRESSION}, table: "edge" }) })`,
  );
  await expectSuccess(project.run());
  assert.equal(await project.rows("SELECT COLUMNS(*)::VARCHAR FROM (FROM edge ORDER BY tz)"), [
    ["0044-03-15 (BC) 12:00:00+00", "0044-03-15 (BC)", "1.5"],
    ["infinity", "-infinity", "nan"],
  ]);
});

postgresTest("a snapshot is captured once, for the last closed day, and never overwrites a past day", async (db) => {
  await db.sql("CREATE TABLE users AS SELECT 1 AS id, 'free' AS plan");
  const project = await createPostgresProject(db, defineUsers());
  assert.is((await project.run({ now: formatDay(3) })).commit, null);
  assert.is(
    (await expectSuccess(project.run({ now: formatDay(3), capture: true, dryRun: true }))).tables.users.build,
    1,
  );
  await expectSuccess(project.run({ now: formatDay(3), capture: true }));
  await expectSuccess(project.run({ now: formatDay(4), capture: true }));
  await db.sql("UPDATE users SET plan = 'pro'");
  await expectSuccess(project.backfill({ now: formatDay(4), capture: true, force: true }));
  await expectSuccess(project.backfill({ now: formatDay(6), capture: true, force: true }));
  const queryPlans = () => project.rows("SELECT ds, plan FROM users ORDER BY ds");
  assert.equal(await queryPlans(), [
    [formatDay(2), "free"],
    [formatDay(3), "free"],
    [formatDay(5), "pro"],
  ]);
  await expectSuccess(project.retract("postgres://users", { ds: formatDay(3), now: formatDay(6) }));
  assert.equal(await queryPlans(), [
    [formatDay(2), "free"],
    [formatDay(5), "pro"],
  ]);
});

postgresTest("a cursor misses no equal value or late commit, and repeats no row", async (db) => {
  await db.sql("CREATE TABLE clicks (n int, at timestamp)");
  const insertClick = (n, execute = db.sql) => execute(`INSERT INTO clicks VALUES (${n}, '${formatDay(1)} 10:00')`);
  const project = await createPostgresProject(db, defineClicks('cursor: "n", lookback: 0'));
  const runAndQuery = async () => {
    await expectSuccess(project.run());
    return (await project.rows("SELECT n FROM clicks ORDER BY n")).flat();
  };
  await insertClick(1);
  assert.equal(await runAndQuery(), [1]);
  await insertClick(1);
  assert.equal(await runAndQuery(), [1, 1], "a duplicate of a pulled row is pulled too");
  // This transaction has written nothing yet, so it has no transaction ID.
  const slowClient = await db.connect();
  await slowClient.query("BEGIN; SELECT 1");
  await insertClick(5);
  assert.equal(await runAndQuery(), [1, 1, 5]);
  await insertClick(2, (sql) => slowClient.query(sql));
  await insertClick(9);
  assert.equal(await runAndQuery(), [1, 1, 5, 9]);
  await slowClient.query("COMMIT");
  await db.sql("ALTER TABLE clicks ADD COLUMN note text DEFAULT 'x', ALTER n TYPE bigint");
  assert.equal(await runAndQuery(), [1, 1, 2, 5, 9]);
  assert.is((await project.run()).commit, null);
  await insertClick(10);
  await Promise.all([expectSuccess(project.run()), expectSuccess(project.run())]);
  assert.equal(await runAndQuery(), [1, 1, 2, 5, 9, 10], "two concurrent runs pull a row once");
  await insertClick("NULL");
  assert.match((await project.run()).problems[0].message, /cursor "n" is null in some rows/);
});

postgresTest(
  "an incremental entity keeps each day's state, starting from a bootstrap that is read once",
  async (db) => {
    await db.sql(`CREATE TABLE users (id int, plan text, at timestamptz); CREATE TABLE old AS SELECT 7 AS id, 'old' AS plan;
    INSERT INTO users VALUES (1, 'free', '${formatDay(1)} 10:00Z'), (2, 'free', '${formatDay(2)} 10:00Z')`);
    const project = await createPostgresProject(
      db,
      `entity("users", { mode: "incremental", key: "id", columns: { id: "int", plan: "varchar" },
      changes: { columns: { at: "timestamptz" }, time: "at" }, bootstrap: postgres({ url: ${URL_EXPRESSION}, table: "old" }),
      source: postgres({ url: ${URL_EXPRESSION}, table: "users", cursor: "at" }) })`,
    );
    await expectSuccess(project.run());
    await db.sql(`UPDATE old SET plan = 'new'; UPDATE users SET plan = 'same time' WHERE id = 2;
    UPDATE users SET plan = 'slow clock', at = '${formatDay(2)} 09:30Z' WHERE id = 1`);
    await expectSuccess(project.run());
    assert.equal(await project.rows("SELECT list(plan ORDER BY id) FROM users GROUP BY ds ORDER BY ds"), [
      [["free", "old"]],
      [["slow clock", "same time", "old"]],
    ]);
    assert.equal(await project.rows("SELECT count(*) FROM users_changes"), [[4]]);
  },
);

postgresTest(
  "a failed connection fails only that database's tables, and no password is stored or shown",
  async (db, { password }) => {
    await db.sql("CREATE TABLE users AS SELECT 1 AS id, 'free' AS plan");
    const otherTable = `entity("other", { mode: "static", columns: { id: "int" }, source: files("other.csv") })`;
    const project = await createPostgresProject(db, defineUsers(), otherTable);
    const getCaptureOptions = (n) => ({ now: formatDay(n), capture: true });
    const setUrl = (url, revision) => {
      process.env.FDE_TEST_URL = url;
      project.write({
        "schemas/t.ts": toSchemaFile(defineUsers(`${URL_EXPRESSION} + "".repeat(${revision})`), otherTable),
        "other.csv": `id\n${revision}\n`,
      });
    };
    setUrl(db.url, 1);
    await expectSuccess(project.run(getCaptureOptions(2)));
    const failureCases = [
      [
        db.url.replace(password, `${password}x`),
        /^postgres:\/\/users: cannot connect to the database: password authentication failed.*$/,
      ],
      [db.url.replace(password, `1/${password}`), /Percent-encode/],
      ["", /url is not set/],
    ];
    for (const [index, [url, expectedMessage]] of failureCases.entries()) {
      setUrl(url, index + 2);
      await expectSuccess(project.run({ ...getCaptureOptions(3), dryRun: true }));
      const report = await project.run(getCaptureOptions(3));
      assert.equal([getPartitionCounts(report), getPartitionCounts(report, "failed")], [{ other: 1 }, { users: 1 }]);
      assert.match(report.problems[0].message, expectedMessage);
      assert.not.match(JSON.stringify(report), password);
    }
    setUrl(`${db.url}?application_name=moved`, 5);
    assert.equal(
      getPartitionCounts(await expectSuccess(project.backfill(getCaptureOptions(3)))),
      { other: 1, users: 1 },
      "a changed url makes no partition outdated",
    );
    assert.equal(await findMatchingFiles(new RegExp(password), project.dir), []);
    project.write({
      "schemas/t.ts": toSchemaFile(
        `entity("x", { mode: "static", columns: { id: "int" }, source: { a: postgres({ url: ${URL_EXPRESSION} }) } })`,
      ),
    });
    assert.not.match((await expectError(project.check())).message, password);
  },
);

postgresTest("tables with the same name in two databases are never confused", async (db, server) => {
  const secondDatabase = await server.newDatabase();
  await db.sql("CREATE TABLE users AS SELECT 1 AS id");
  await secondDatabase.sql("CREATE TABLE users AS SELECT 2 AS id");
  const defineTwoSourceTable = (nameOption) =>
    `entity("users", { mode: "static", columns: { id: "int" }, source: [postgres({ url: ${URL_EXPRESSION}, table: "users" }), postgres({ url: "${secondDatabase.url}", table: "users", ${nameOption} })] })`;
  const project = await createPostgresProject(db, defineTwoSourceTable(""));
  assert.match((await project.run()).problems[0].message, /Give one of them a `name`/);
  project.write({ "schemas/t.ts": toSchemaFile(defineTwoSourceTable('name: "eu_users"')) });
  await expectSuccess(project.backfill());
  assert.equal(await project.rows("SELECT id FROM users ORDER BY id"), [[1], [2]]);
});

postgresTest("a terminated connection is a transient error, and an invalid query is not", async (db) => {
  const getTransientFlags = async (query) => {
    const project = await createPostgresProject(
      db,
      `entity("t", { mode: "static", columns: { n: "int" },
      source: postgres({ url: ${URL_EXPRESSION}, query: "${query}" }) })`,
    );
    return (await project.run()).problems.map(({ isPassing }) => Boolean(isPassing));
  };
  assert.equal(await getTransientFlags("SELECT pg_terminate_backend(pg_backend_pid())::int AS n, pg_sleep(5)::text"), [
    true,
  ]);
  assert.equal(await getTransientFlags("SELECT n FROM nowhere"), [false]);
});

test("check rejects a cursor on a dump or a bootstrap", async () => {
  const cursorSource = `postgres({ url: ${URL_EXPRESSION}, table: "users", cursor: "id" })`;
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(
      `entity("dump", { mode: "snapshot", columns: { id: "int" }, source: ${cursorSource} })`,
      `entity("folded", { mode: "incremental", key: "id", columns: { id: "int" }, changes: {},
        source: files("in/{ds}.csv"), bootstrap: ${cursorSource} })`,
    ),
  });
  assert.equal(
    (await expectError(project.check())).problems.map(({ message }) => message.split(".")[0]),
    ["a dump is read whole", "bootstrap: it is read whole, and once"],
  );
});

test.run();
