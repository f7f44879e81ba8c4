import { setTimeout as sleep } from "node:timers/promises";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { findMatchingFiles } from "../support/erasure.js";
import { withPostgres } from "../support/postgres.js";
import { createTestProject, expectSuccess, formatDay, toConfigFile, toSchemaFile } from "../support/project.js";
import {
  createDailySalesFiles,
  createSalesFile,
  createStockFile,
  defineSales,
  defineStock,
} from "../support/tables.js";

const postgresTest = withPostgres(test);

const defineDestination = (table, key) =>
  `toPostgres({ url: process.env.FDE_TEST_URL, ...${JSON.stringify({ table, key })} })`;
const formatDestinations = (...destinations) => `destinations: [${destinations}]`;
const queryRows = async (db, text) => (await db.sql({ text, rowMode: "array" })).rows;
const defineConstantModel = (name, sql, ...destinations) =>
  `model("${name}", { grain: "all", sql: ${JSON.stringify(sql)}, ${formatDestinations(...destinations)} })`;

/** A run that takes over two seconds also prints its progress. */
const removeProgressLines = (stderr) => stderr.replace(/^\d+% .*\n/gm, "");

function createPostgresProject({ url }, tables, files) {
  process.env.FDE_TEST_URL = url;
  return createTestProject({ "schemas/t.ts": toSchemaFile(...tables), ...files }, { now: formatDay(5) });
}

postgresTest(
  "every value is exported exactly, in a matching type, and the password is not stored",
  async (db, server) => {
    await db.sql(
      `ALTER DATABASE ${db.name} SET TimeZone = 'America/Denver'; ALTER DATABASE ${db.name} SET DateStyle = 'SQL, DMY'`,
    );
    const text = String.raw`E'it''s "a",\\N\t\r\n\\.\n é'`;
    // Each case is a DuckDB expression, the equal PostgreSQL expression, and the expected PostgreSQL type.
    const values = [
      [text, text, "text"],
      ["''", "''", "text"],
      ["NULL::varchar", "NULL", "text"],
      ["true", "true", "boolean"],
      ["9007199254740993", "9007199254740993", "bigint"],
      ["18446744073709551615::ubigint", "18446744073709551615", "numeric(20,0)"],
      ["-12345678901234567890.123456789", "-12345678901234567890.123456789", "numeric(29,9)"],
      ["0.1::double + 0.2", "0.30000000000000004", "double precision"],
      ["['nan', '-inf', '1e-320']::double[]", "'{NaN,-Infinity,1e-320}'", "double precision[]"],
      ["0.1::float", "0.1", "real"],
      ["'2024-02-03 04:05:06.789012+09'::timestamptz", "'2024-02-02 19:05:06.789012Z'", "timestamp with time zone"],
      [
        "['1800-01-01 00:00:00Z', 'infinity']::timestamptz[]",
        "'{1800-01-01 00:00:00Z,infinity}'",
        "timestamp with time zone[]",
      ],
      ["'2024-02-03 04:05:06'::timestamp", "'2024-02-03 04:05:06'", "timestamp without time zone"],
      ["'2024-02-03 04:05:06.123456789'::timestamp_ns", "'2024-02-03 04:05:06.123456789'", "text"],
      ["['2024-02-03', '0044-03-15 (BC)', '-infinity']::date[]", "'{2024-02-03,0044-03-15 BC,-infinity}'", "date[]"],
      ["unhex('00ff5c')", String.raw`'\x00ff5c'`, "bytea"],
      ["[unhex('00'), ''::blob, NULL]", String.raw`ARRAY['\x00', '', NULL]`, "bytea[]"],
      [`['', 'NULL', NULL, '{', ${text}]`, `ARRAY['', 'NULL', NULL, '{', ${text}]`, "text[]"],
      ["[]::int[]", "'{}'", "integer[]"],
      ["[[1], [2, 3]]", "'[[1], [2, 3]]'", "jsonb"],
      [
        `{ n: 1234567890123456789.01, f: 'nan'::double, t: ${text}, m: MAP { 'k': [1] } }`,
        `jsonb_build_object('n', 1234567890123456789.01, 'f', 'NaN', 't', ${text}, 'm', '{"k": [1]}'::jsonb)`,
        "jsonb",
      ],
      [`'{"k": 1.10}'::json`, `'{"k": 1.10}'`, "jsonb"],
    ];
    const formatColumnName = (index) => `"A ""${index}"""`;
    const sql = `SELECT ${values.map(([duckdbSql], index) => `${duckdbSql} AS ${formatColumnName(index)}`)}`;
    const oddModel = defineConstantModel(
      "odd",
      sql,
      defineDestination('"my.s".Odd "T'),
      defineDestination("keyed", 'A "0"'),
    );
    const project = await createPostgresProject(db, [oddModel], {
      "fde.config.ts": toConfigFile({ timezone: "Asia/Kolkata" }),
    });
    await expectSuccess(project.run());
    for (const table of ['"my.s"."Odd ""T"', "keyed"]) {
      const comparisons = values.map(
        ([, postgresSql, type], index) => `${formatColumnName(index)} IS NOT DISTINCT FROM (${postgresSql})::${type}`,
      );
      assert.equal(await queryRows(db, `SELECT ${comparisons} FROM ${table}`), [values.map(() => true)]);
      const typesSql = `SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = '${table}'::regclass AND attnum > 0 ORDER BY attnum`;
      assert.equal(
        (await queryRows(db, typesSql)).flat(),
        values.map(([, , type]) => type),
      );
    }
    assert.equal(await findMatchingFiles(new RegExp(server.password), project.dir), []);
  },
);

postgresTest("partitions are replaced, and a key keeps its newest row however history is restated", async (db) => {
  const tables = [
    defineSales(
      `grain: "hour", ${formatDestinations(defineDestination("sales"), defineDestination("newest", "id"))}`,
      '{ onChange: "replace" }',
    ),
    defineStock(formatDestinations(defineDestination("stock", "id"), defineDestination("stock_history", ["ds", "id"]))),
  ];
  const createSalesFiles = (...sales) => ({ "landing/sales/all.csv": createSalesFile(...sales, [9, 4, 0]) });
  const project = await createPostgresProject(db, tables, {
    ...createSalesFiles([1, 1, 10], [2, 1, 20], [1, 2, 11], [1, 2, 12, "13:00"], [3, 3, 30]),
    ...createStockFile(1, [1, 5], [2, 6]),
  });
  const assertDestinationsMatch = async (expectedAmounts, expectedStock) => {
    const buildOrderedSql = (selectList, table) => `SELECT ${selectList} FROM ${table} ORDER BY ${selectList}`;
    for (const sql of [buildOrderedSql("id, amount, ds::text, hour", "sales")])
      assert.equal(await queryRows(db, sql), await project.rows(sql));
    const buildHistorySql = (table) => buildOrderedSql("id, units, ds::text", table);
    assert.equal(await queryRows(db, buildHistorySql("stock_history")), await project.rows(buildHistorySql("stock")));
    assert.equal((await queryRows(db, "SELECT amount FROM newest WHERE id < 9 ORDER BY id")).flat(), expectedAmounts);
    assert.equal(await queryRows(db, buildOrderedSql("id, units", "stock")), expectedStock);
  };
  const { commit } = await expectSuccess(project.run());
  await assertDestinationsMatch(
    [12, 20, 30],
    [
      [1, 5],
      [2, 6],
    ],
  );
  await db.sql("ALTER TABLE newest ADD note text; UPDATE newest SET note = 'ours' WHERE id = 2");

  project.write({
    ...createSalesFiles([1, 1, 99], [2, 1, 21], [1, 2, 11], [1, 2, 12, "13:00"], [3, 3, 30]),
    ...createStockFile(3, [2, 7]),
  });
  await expectSuccess(project.run());
  await assertDestinationsMatch([12, 21, 30], [[2, 7]]);
  project.write({ ...createSalesFiles([1, 1, 99], [2, 1, 21], [1, 2, 11]), ...createStockFile(2, [1, 8], [2, 8]) });
  await expectSuccess(project.run());
  await assertDestinationsMatch([11, 21], [[2, 7]]);
  await project.rollback(commit);
  await assertDestinationsMatch(
    [12, 20, 30],
    [
      [1, 5],
      [2, 6],
    ],
  );
  assert.equal(await queryRows(db, "SELECT note FROM newest WHERE id = 2"), [["ours"]]);
});

postgresTest("new columns are added, and no value is rounded to fit an old one", async (db) => {
  const defineModel = (selectList) =>
    `model("m", { sql: "SELECT ${selectList} FROM sales", ${formatDestinations(defineDestination("m"))} })`;
  const project = await createPostgresProject(
    db,
    [defineSales(), defineModel("amount")],
    createDailySalesFiles([1, 2]),
  );
  await expectSuccess(project.run());
  project.write({ "schemas/t.ts": toSchemaFile(defineSales(), defineModel("amount + 0.25 AS amount, 'x' AS extra")) });
  await expectSuccess(project.backfill({ from: formatDay(2) }));
  const selectSql = "SELECT amount, extra FROM m ORDER BY ds";
  assert.equal(await queryRows(db, selectSql), [
    ["1.00", null],
    ["2.25", "x"],
  ]);

  project.write({ "schemas/t.ts": toSchemaFile(defineSales(), defineModel("amount / 3 AS amount")) });
  const { problems } = await project.backfill();
  assert.match(
    problems[0].message,
    /"amount" is numeric\(\d+,2\).*ALTER TABLE "m" ALTER "amount" TYPE double precision;/,
  );
  await db.sql(/ALTER TABLE.*;/.exec(problems[0].message)[0]);
  await expectSuccess(project.run());
  assert.equal(await queryRows(db, selectSql), [
    [1 / 3, null],
    [2 / 3, null],
  ]);
});

postgresTest("a failed export prints one line, changes no row, and is retried by the next run", async (db, server) => {
  const project = await createPostgresProject(
    db,
    [defineSales(formatDestinations(defineDestination("sales")))],
    createDailySalesFiles([1]),
  );
  await expectSuccess(project.run());
  await db.sql("ALTER TABLE sales ADD CONSTRAINT small CHECK (amount < 2)");
  project.write({ ...createDailySalesFiles([2]), [`landing/sales/${formatDay(1)}.csv`]: createSalesFile([1, 1, 0]) });
  const { status, stdout, stderr } = await project.cli("run");
  assert.is(status, 1);
  assert.match(removeProgressLines(stderr), /^sales failed: toPostgres\(sales\): .*"small"\.\n$/);
  assert.match(stdout, "Commit 2");
  assert.equal(await queryRows(db, "SELECT amount FROM sales"), [[1]]);
  await db.sql("ALTER TABLE sales DROP CONSTRAINT small");
  assert.is((await expectSuccess(project.run())).commit, null);
  assert.equal(await queryRows(db, "SELECT amount FROM sales ORDER BY ds"), [[0], [2]]);

  process.env.FDE_TEST_URL = db.url.replace(server.password, "hunter2");
  const failedRollback = await project.cli("rollback", "1");
  assert.is(failedRollback.status, 1);
  assert.match(removeProgressLines(failedRollback.stderr), /^sales failed: toPostgres\(sales\): cannot connect/);
  assert.match(failedRollback.stdout, "Commit 3");
  assert.not.match(failedRollback.stderr, "hunter2");
});

postgresTest("a value that PostgreSQL cannot store is reported, and blocks no other destination", async (db) => {
  await db.sql("CREATE TABLE plain (id int); CREATE TABLE small (id smallint)");
  const project = await createPostgresProject(db, [
    defineConstantModel("a", "SELECT 'a' || chr(0) AS t", defineDestination("nul")),
    defineConstantModel("b", "SELECT { t: chr(0) } AS s", defineDestination("nested")),
    defineConstantModel(
      "c",
      "SELECT unnest([7, 7]) AS id",
      defineDestination("twice", "id"),
      defineDestination("fine"),
    ),
    defineConstantModel("d", "SELECT NULL::int AS id", defineDestination("none", "id")),
    defineConstantModel(
      "e",
      "SELECT 70000 AS id",
      defineDestination("plain", "id"),
      defineDestination("small"),
      'toPostgres({ url: undefined, table: "t" })',
    ),
  ]);
  const expected = [
    '"t" contains a NUL',
    '"s" contains a NUL',
    "repeated at id = 7",
    "null at id = NULL",
    "CREATE UNIQUE INDEX",
    'column "id": value "70000"',
    "url is not set",
  ];
  const { problems } = await project.run();
  assert.is(problems.length, expected.length);
  for (const [index, fragment] of expected.entries()) assert.match(problems[index].message, fragment);
  assert.equal(await queryRows(db, "TABLE fine"), [[7], [7]]);
});

postgresTest("two concurrent writers leave exactly one copy of the newer partition", async (db) => {
  const project = await createPostgresProject(
    db,
    [defineSales(formatDestinations(defineDestination("sales")))],
    createDailySalesFiles([1]),
  );
  await expectSuccess(project.run());
  const blocker = await db.connect();
  await blocker.query("BEGIN; LOCK sales");
  const runs = [];
  for (const amount of [2, 3]) {
    project.write({ [`landing/sales/${formatDay(1)}.csv`]: createSalesFile([1, 1, amount]) });
    runs.push(project.run());
    while ((await db.sql("SELECT FROM pg_locks WHERE NOT granted")).rowCount < runs.length) await sleep(10);
  }
  await blocker.query("COMMIT");
  await Promise.all(runs.map(expectSuccess));
  assert.equal(await queryRows(db, "SELECT amount FROM sales"), [[3]]);
});

postgresTest("a .sql model is exported to the database in urlFrom, and only from the configured lake", async (db) => {
  const defineModel = (n) =>
    `/* fde\ngrain: all\ndestinations:\n  - toPostgres: { urlFrom: FDE_TEST_URL, table: one, key: n }\n*/ SELECT ${n} AS n`;
  const project = await createPostgresProject(db, [], { "schemas/one.sql": defineModel(1) });
  await expectSuccess(project.run());
  project.write({ "schemas/one.sql": defineModel(2) });
  await expectSuccess(project.backfill({ lake: "scratch" }));
  assert.equal(await queryRows(db, "SELECT n FROM one"), [[1]]);
});

postgresTest("a value is never rounded to fit a domain", async (db) => {
  await db.sql(`CREATE DOMAIN cents AS numeric(10,2); CREATE DOMAIN price AS cents; CREATE DOMAIN prices AS price[];
    CREATE DOMAIN exact AS numeric(12,4); CREATE DOMAIN real_name AS text;
    CREATE TABLE a (v price); CREATE TABLE b (v price[]); CREATE TABLE c (v prices); CREATE TABLE d (v exact, t real_name)`);
  const project = await createPostgresProject(db, [
    defineConstantModel("one", "SELECT 1.2345 AS v, 'x' AS t", defineDestination("a"), defineDestination("d")),
    defineConstantModel("list", "SELECT [1.2345] AS v", defineDestination("b"), defineDestination("c")),
  ]);
  const { problems } = await project.run();
  assert.equal(
    problems.map(({ message }) => /is (\S+), a domain over (\S+), .*ALTER TABLE/.exec(message)?.slice(1)),
    [
      ["price", "numeric(10,2)"],
      ["price[]", "numeric(10,2)[]"],
      ["prices", "numeric(10,2)[]"],
    ],
  );
  assert.equal(await queryRows(db, "TABLE d"), [["1.2345", "x"]]);
});

postgresTest("rows are replaced in tables that a publication covers", async (db) => {
  await db.sql(`CREATE TABLE indexed (id bigint UNIQUE);
    CREATE TABLE split (ds date) PARTITION BY RANGE (ds); CREATE TABLE split_rest PARTITION OF split DEFAULT`);
  const destinations = [defineDestination("created"), defineDestination("indexed", "id"), defineDestination("split")];
  const project = await createPostgresProject(
    db,
    [defineSales(formatDestinations(...destinations))],
    createDailySalesFiles([1]),
  );
  await expectSuccess(project.run());
  await db.sql("CREATE PUBLICATION everything FOR ALL TABLES");
  project.write({ [`landing/sales/${formatDay(1)}.csv`]: createSalesFile([1, 1, 7]) });
  await expectSuccess(project.run());
  for (const table of ["created", "indexed", "split"])
    assert.equal(await queryRows(db, `SELECT amount FROM ${table}`), [[7]]);
});

postgresTest("a role needs no ownership of its table, and the table's comment is kept", async (db) => {
  const role = `writer_${db.name}`;
  await db.sql(`CREATE ROLE ${role} LOGIN PASSWORD 'secret'; CREATE SCHEMA mart; GRANT USAGE ON SCHEMA mart TO ${role};
    CREATE TABLE mart.one (n int); COMMENT ON TABLE mart.one IS 'ours'; GRANT SELECT, INSERT, DELETE ON mart.one TO ${role}`);
  const project = await createPostgresProject({ url: db.url.replace(/\/\/.*@/, `//${role}:secret@`) }, [
    defineConstantModel("one", "SELECT 1 AS n", defineDestination("mart.one")),
  ]);
  const { problems } = await project.run();
  await db.sql(/CREATE TABLE.*;/.exec(problems[0].message)[0]);
  await expectSuccess(project.run());
  assert.equal(await queryRows(db, "SELECT n, obj_description('mart.one'::regclass) FROM mart.one"), [[1, "ours"]]);
});

postgresTest("a key never overwrites a row that fde did not write", async (db) => {
  await db.sql("CREATE TABLE sales (id bigint PRIMARY KEY, amount int); INSERT INTO sales VALUES (2, 99)");
  const project = await createPostgresProject(
    db,
    [defineSales(formatDestinations(defineDestination("sales", "id")))],
    createDailySalesFiles([1]),
  );
  await expectSuccess(project.run());
  project.write(createDailySalesFiles([2]));
  assert.match((await project.run()).problems[0].message, "a row with id = 2 that this lake did not write");
  assert.equal(await queryRows(db, "SELECT amount FROM sales ORDER BY id"), [[1], [99]]);
});

postgresTest("a new key removes earlier snapshots only with takeOver", async (db) => {
  const defineTable = (key) => defineStock(formatDestinations(defineDestination("stock", key)));
  const project = await createPostgresProject(db, [defineTable()], {
    ...createStockFile(1, [1, 5]),
    ...createStockFile(2, [2, 6]),
  });
  await expectSuccess(project.run());
  const rowsBefore = await queryRows(db, "SELECT id FROM stock ORDER BY id");
  project.write({ "schemas/t.ts": toSchemaFile(defineTable("id")) });
  assert.match((await project.run()).problems[0].message, /another key.*would remove.*--take-over/);
  assert.equal(await queryRows(db, "SELECT id FROM stock ORDER BY id"), rowsBefore);
  await db.sql("CREATE UNIQUE INDEX ON stock (id)");
  await expectSuccess(project.run({ takeOver: true }));
  assert.equal(await queryRows(db, "SELECT id FROM stock"), [[2]]);
});

test.run();
