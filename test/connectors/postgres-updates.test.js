import { test } from "uvu";
import * as assert from "uvu/assert";
import { listCursors } from "../../src/connectors/postgres/cursor-bounds.ts";
import { withPostgres } from "../support/postgres.js";
import { createTestProject, expectSuccess, formatDay, getPartitionCounts, toSchemaFile } from "../support/project.js";
import { createSeededRandom } from "../support/random.js";

const postgresTest = withPostgres(test);

const defineEvent = (name, sourceOptions, options = "", columns = 'id: "int", v: "int"') =>
  `event("${name}", { time: "at", columns: { ${columns}, at: "timestamp" },
    source: postgres({ url: process.env.FDE_TEST_URL, ${sourceOptions} }), ${options} })`;

function createPostgresProject(url, ...tables) {
  process.env.FDE_TEST_URL = url;
  return createTestProject({ "schemas/t.ts": toSchemaFile(...tables) });
}

const queryValues = async (project, table) => (await project.rows(`SELECT v FROM ${table} ORDER BY v`)).flat();

postgresTest("after any series of inserts and updates, an event table has each row's last version", async (db) => {
  await db.sql("CREATE TABLE orders (id int PRIMARY KEY, v int, at timestamp, revision int)");
  const project = await createPostgresProject(
    db.url,
    defineEvent("by_primary_key", 'table: "orders", cursor: "revision", lookback: 2', "", 'v: "int"'),
    defineEvent("by_key", 'query: "SELECT * FROM orders", cursor: "revision"', 'key: "id"'),
  );
  const random = createSeededRandom("updates");
  const model = new Map();
  for (let step = 0, revision = 0; step < 7; step++) {
    for (let remaining = 1 + random(5); remaining > 0; remaining--) {
      const [id, value, day] = [random(7), ++revision, formatDay(1 + random(4))];
      model.set(id, [value, day]);
      await db.sql(`INSERT INTO orders VALUES (${id}, ${value}, '${day} 10:00', ${revision})
        ON CONFLICT (id) DO UPDATE SET v = excluded.v, at = excluded.at, revision = excluded.revision`);
    }
    await expectSuccess(project.run());
    const expected = [...model.values()].sort(([a], [b]) => a - b);
    for (const table of ["by_primary_key", "by_key"])
      assert.equal(await project.rows(`SELECT v, ds FROM ${table} ORDER BY v`), expected, `${table}, step ${step}`);
  }
  assert.is((await project.run()).commit, null);
  assert.equal((await project.verify({ recompute: true })).findings, []);
});

postgresTest("an update rebuilds only its old and new days, and retracting its pull undoes it", async (db) => {
  await db.sql(`CREATE TABLE orders (id int PRIMARY KEY, v text, at timestamp, revision int);
    INSERT INTO orders SELECT n, n, date '${formatDay(0)}' + n, 1 FROM generate_series(1, 4) AS n`);
  const project = await createPostgresProject(db.url, defineEvent("orders", 'table: "orders", cursor: "revision"'));
  await expectSuccess(project.run());
  await db.sql(`UPDATE orders SET v = 10, at = '${formatDay(3)}', revision = 2 WHERE id = 1`);
  assert.equal(getPartitionCounts(await expectSuccess(project.run())), { orders: 2 });
  assert.equal(await queryValues(project, "orders"), [2, 3, 4, 10]);
  await expectSuccess(project.retract("postgres://orders/pulls/00000002"));
  assert.equal(await queryValues(project, "orders"), [1, 2, 3, 4]);

  await db.sql("UPDATE orders SET v = 'bad' WHERE id = 2");
  assert.match((await project.run()).problems[0].message, /"bad"/);
  await db.sql("UPDATE orders SET v = 2 WHERE id = 2");
  await expectSuccess(project.run());
  assert.equal(await queryValues(project, "orders"), [1, 2, 3, 4], "a return to the first version corrects a bad row");
});

postgresTest("a primary key applies to earlier pulls, and takes the place of key across days", async (db) => {
  await db.sql(`CREATE TABLE visits (n int, id int, v int, at timestamp, revision int);
    INSERT INTO visits VALUES (1, 7, 1, '${formatDay(1)}', 1), (2, 7, 2, '${formatDay(2)}', 2)`);
  const source = 'table: "visits", cursor: "revision"';
  const project = await createPostgresProject(
    db.url,
    defineEvent("keyed", source, 'key: "id"'),
    defineEvent("daily", source, 'key: "id", keyScope: "period"'),
  );
  await expectSuccess(project.run());
  await db.sql(`UPDATE visits SET v = 3, at = '${formatDay(3)}', revision = 3 WHERE n = 2`);
  const runAndQuery = async () => {
    await expectSuccess(project.run());
    return [await queryValues(project, "keyed"), await queryValues(project, "daily")];
  };
  assert.equal(await runAndQuery(), [[3], [1, 2, 3]]);
  await db.sql("ALTER TABLE visits ADD PRIMARY KEY (n)");
  assert.equal(await runAndQuery(), [
    [1, 3],
    [1, 3],
  ]);
});

postgresTest("a cursor value in the future loses no later row", async (db) => {
  const cursors = ["instant", "local", "day", "epoch", "id"];
  await db.sql(`CREATE TABLE t (id serial, v int, at timestamp DEFAULT '${formatDay(1)}', instant timestamptz DEFAULT now(),
      local timestamp DEFAULT (now() AT TIME ZONE 'America/Los_Angeles'), day date DEFAULT current_date,
      epoch bigint DEFAULT extract(epoch FROM now()) * 1000);
    INSERT INTO t (v) VALUES (1);
    INSERT INTO t (id, v, instant, local, day, epoch)
    VALUES (999999, 2, '2999-01-01', now() AT TIME ZONE 'UTC' - interval '1 hour', '9999-12-31', 32472144000000)`);
  const project = await createPostgresProject(
    db.url,
    ...cursors.map((cursor) => defineEvent(`by_${cursor}`, `table: "t", name: "${cursor}", cursor: "${cursor}"`)),
  );
  await expectSuccess(project.run());
  for (const value of [3, 4]) {
    await db.sql(`INSERT INTO t (v) VALUES (${value})`);
    await expectSuccess(project.run());
  }
  for (const cursor of cursors) assert.equal(await queryValues(project, `by_${cursor}`), [1, 2, 3, 4], cursor);
  assert.is((await project.run()).commit, null);
});

test("the cursors of release 0.1.0 stay at the position before their first future value", () => {
  for (const [type, suffix] of [
    ["timestamp with time zone", " 00:00:00.123456+00"],
    ["timestamp without time zone", " 00:00:00"],
    ["date", ""],
  ]) {
    const pulls = ["2024-01-01", "2099-01-01", "2024-01-02"].map((day) => ({
      at: "2024-01-03T00:00:00.000Z",
      cursor: { high: day + suffix, floor: day + suffix },
    }));
    const positions = listCursors(pulls, type).flatMap(({ reached, floor }) => [reached, floor]);
    assert.equal(positions, Array(6).fill(`2024-01-01${suffix}`), type);
  }
});

postgresTest("row-level security fails a table, a view and a query, unless it is allowed", async (db, { password }) => {
  const role = `reader_${db.name}`;
  await db.sql(`CREATE ROLE ${role} LOGIN PASSWORD '${password}';
    CREATE TABLE t AS SELECT n AS id, n AS v, timestamp '${formatDay(1)}' AS at FROM generate_series(1, 2) AS n;
    ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY first_row ON t USING (id = 1); GRANT SELECT ON t TO ${role};
    CREATE VIEW w AS SELECT * FROM t; ALTER VIEW w OWNER TO ${role}`);
  const project = await createPostgresProject(
    db.url.replace("//postgres:", `//${role}:`),
    defineEvent("from_table", 'table: "t", cursor: "id"'),
    defineEvent("from_view", 'table: "w"'),
    defineEvent("from_query", 'query: "SELECT * FROM t"'),
    defineEvent("allowed", 'table: "t", name: "allowed", cursor: "id", allowRowSecurity: true'),
  );
  const { problems } = await project.run();
  const failedTables = problems.filter(({ message }) => /row-level security.*BYPASSRLS/.test(message));
  assert.equal(failedTables.map(({ table }) => table).sort(), ["from_query", "from_table", "from_view"]);
  assert.equal(await queryValues(project, "allowed"), [1]);
  await db.sql(`ALTER ROLE ${role} BYPASSRLS`);
  await expectSuccess(project.run());
  assert.equal(await queryValues(project, "from_view"), [1, 2]);
});

postgresTest("a number far above the others hides no later row", async (db) => {
  await db.sql(`CREATE TABLE t (id bigint, v int, at timestamp DEFAULT '${formatDay(1)}');
    INSERT INTO t VALUES (1, 1), (2, 2), (500000, 3), (90000000, 4)`);
  const project = await createPostgresProject(db.url, defineEvent("t", 'table: "t", cursor: "id"'));
  await expectSuccess(project.run());
  for (const value of [5, 6]) {
    await db.sql(`INSERT INTO t VALUES (${value}, ${value})`);
    await expectSuccess(project.run());
  }
  assert.equal(await queryValues(project, "t"), [1, 2, 3, 4, 5, 6]);
});

postgresTest("an update that nothing identifies fails until key or onChange says how it counts", async (db) => {
  await db.sql(`CREATE TABLE t (id int, v int, at timestamp DEFAULT '${formatDay(1)}', revision int DEFAULT 1);
    INSERT INTO t VALUES (1, 1)`);
  const source = 'table: "t", cursor: "revision"';
  const tables = [
    defineEvent("unidentified", source),
    defineEvent("keyed", source, 'key: "id"'),
    defineEvent("versions", `${source}, onChange: "append"`),
  ];
  const project = await createPostgresProject(db.url, ...tables);
  await expectSuccess(project.run());
  await db.sql("UPDATE t SET v = 2, revision = 2");
  assert.match((await project.run()).problems[0].message, /cursor "revision".*`key`.*onChange: "append"/);
  for (const [table, expected] of Object.entries({ unidentified: [1], keyed: [2], versions: [1, 2] }))
    assert.equal(await queryValues(project, table), expected, table);
});

test.run();
