// Tests `fde serve --pg-port` on the shop, with real clients.

import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { openProject } from "../src/index.ts";
import { REPO } from "../test/support/command.js";
import { createProjectDirectory, expectSuccess } from "../test/support/project.js";
import { getSqlState, queryText, startServe } from "../test/support/serve.js";
import { canRun, skipTest } from "../test/support/server.js";
import { copyInto, generateShop, runProgram } from "./support.js";

/** Debian's packages install these. */
const JDBC_DRIVER = "/usr/share/java/postgresql.jar";
const PYTHON = "/usr/bin/python3";

const TABLES = ["arr", "buyers_7d", "country", "purchases", "revenue_daily", "user", "user_activity", "user_changes"];
const VIEWS = TABLES.flatMap((name) => [name, `${name}_latest`]).sort();

const projectDirectory = createProjectDirectory();
let project;
let server;
let client;

const testWith = (clientName, isInstalled, title, body) =>
  isInstalled ? test(title, body) : skipTest(test, title, clientName);

/** Returns the rows of `sql` as text, from the library and not from the server. */
const readExpectedRows = async (sql) =>
  (await project.query(`SELECT COLUMNS(*)::VARCHAR FROM (${sql})`)).map(Object.values);

test.before(async () => {
  await generateShop(projectDirectory);
  project = await openProject(projectDirectory);
  await expectSuccess(project.backfill());
  server = await startServe(projectDirectory);
  client = await server.connect();
});

test.after(() => server.stop());

testWith(
  "psql",
  canRun("psql", "--version"),
  "psql lists the databases, the tables and a table's columns",
  async () => {
    const runPsql = async (command) => {
      const output = await runProgram(
        REPO,
        "psql",
        server.url,
        "--no-psqlrc",
        "--no-align",
        "--tuples-only",
        "-c",
        command,
      );
      return output
        .trimEnd()
        .split("\n")
        .map((line) => line.split("|"));
    };
    assert.equal(
      (await runPsql("\\l")).map(([name]) => name),
      ["fde"],
    );
    for (const command of ["\\dt", "\\d", "\\dt+"])
      assert.equal(
        (await runPsql(command)).map(([, name]) => name),
        VIEWS,
      );
    assert.equal(
      (await runPsql("\\d arr_latest")).map(([name, type]) => `${name} ${type}`),
      ["plan text", "customers bigint", "arr numeric(38,2)", "ds date"],
    );
    const sql = "SELECT * FROM arr_latest ORDER BY plan";
    assert.equal(await runPsql(sql), await readExpectedRows(sql));
  },
);

test("node-postgres binds parameters and parses each type", async () => {
  const sql = "SELECT event_id, amount, hour, ds FROM purchases WHERE ds = $1 AND hour = ANY($2) ORDER BY 1 LIMIT $3";
  const { rows } = await client.query({ name: "purchases", text: sql, values: ["2022-12-05", [7, 8], 1] });
  const [[eventId, amount, hour]] = await readExpectedRows(
    "SELECT event_id, amount, hour FROM purchases WHERE ds = '2022-12-05' AND hour IN (7, 8) ORDER BY 1",
  );
  assert.equal(rows, [{ event_id: eventId, amount, hour: Number(hour), ds: new Date(2022, 11, 5) }]);
});

testWith(
  "SQLAlchemy",
  canRun(PYTHON, "-c", "import sqlalchemy, psycopg2"),
  "SQLAlchemy reflects every table and queries one",
  async () => {
    assert.equal(JSON.parse(await runProgram(REPO, PYTHON, "accept/serve/reflect.py", server.url)), {
      tables: VIEWS,
      columns: { plan: "TEXT", customers: "BIGINT", arr: "NUMERIC(38, 2)", ds: "DATE" },
      rows: await readExpectedRows("FROM arr_latest WHERE plan <> 'free' ORDER BY plan"),
    });
  },
);

testWith(
  "JDBC driver",
  existsSync(JDBC_DRIVER) && canRun("java", "-version"),
  "the JDBC driver reads metadata, prepared statements and a cursor",
  async () => {
    const url = `jdbc:postgresql://127.0.0.1:${server.port}/fde`;
    const javaOptions = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", JDBC_DRIVER];
    const output = await runProgram(REPO, "java", ...javaOptions, "accept/serve/Client.java", url);
    const [[eventCount]] = await readExpectedRows("SELECT count(*) FROM user_activity");
    const purchases = await readExpectedRows(
      `SELECT event_id, amount, platform, regexp_replace(strftime(event_timestamp, '%c.%f'), '(\\.\\d+?)0*$', '\\1'), ds, hour
    FROM purchases WHERE ds = '2022-12-05' AND amount > 10.005 AND event_timestamp > '2022-12-05 03:00:00' ORDER BY 1 LIMIT 2`,
    );
    assert.equal(output.trimEnd().split("\n"), [
      "catalogs [fde]",
      "schemas [public]",
      "tables [arr TABLE, arr_latest TABLE]",
      "columns [plan text 0, customers int8 0, arr numeric 2, ds date 0]",
      "keys [][][]",
      "types true",
      `prepared [[${purchases.map((row) => row.join(" ")).join(", ")}]]`,
      `fetched ${eventCount}`,
      "timeout 57014",
    ]);
  },
);

test("the kinds of query that Metabase sends give PostgreSQL's answers", async () => {
  assert.equal(await queryText(client, "show timezone"), [["UTC"]]);
  const tables = await queryText(
    client,
    `SELECT c.relname, d.description, nullif(s.n_live_tup, 0)
    FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    LEFT JOIN pg_catalog.pg_description d ON d.objoid = c.oid AND d.objsubid = 0 AND d.classoid = 'pg_class'::regclass
    LEFT JOIN pg_stat_user_tables s ON s.relid = c.oid
    WHERE c.relkind IN ('r', 'p', 'v', 'f', 'm') AND n.nspname !~ '^(pg_|information_schema)'
      AND has_table_privilege(current_user, format('%I.%I', n.nspname, c.relname), 'SELECT')
      AND NOT has_table_privilege(c.oid, 'INSERT') ORDER BY 1`,
  );
  assert.equal(
    tables,
    VIEWS.map((name) => [name, null, null]),
  );
  const columns = await queryText(
    client,
    `SELECT column_name, format('%s.%s', udt_schema, udt_name),
      col_description(format('%I.%I', table_schema, table_name)::regclass, ordinal_position)
    FROM information_schema.columns WHERE table_schema = $1 AND table_name = $2 ORDER BY ordinal_position`,
    ["public", "arr"],
  );
  const types = { plan: "text", customers: "int8", arr: "numeric", ds: "date" };
  assert.equal(
    columns,
    Object.entries(types).map(([name, type]) => [name, `pg_catalog.${type}`, null]),
  );
  assert.equal(await queryText(client, "SELECT typname FROM pg_type WHERE oid IN (SELECT enumtypid FROM pg_enum)"), []);
  const month = `CAST(DATE_TRUNC('month', "public"."arr"."ds") AS date)`;
  assert.equal(
    await queryText(
      client,
      `-- Metabase\nSELECT ${month} AS "ds", COUNT(*) AS "count" FROM "public"."arr" GROUP BY ${month} ORDER BY ${month} ASC`,
    ),
    await readExpectedRows("SELECT DATE '2022-12-01', count(*) FROM arr"),
  );
});

test("the kinds of query that Grafana sends give PostgreSQL's answers", async () => {
  assert.equal(await queryText(client, "SELECT current_setting('server_version_num')::int / 100"), [["1600"]]);
  assert.equal(await queryText(client, "SELECT extversion FROM pg_extension WHERE extname = 'timescaledb'"), []);
  const isOnSearchPath = `table_schema IN (SELECT trim(path[i])
    FROM string_to_array(current_setting('search_path'), ',') path, generate_series(array_lower(path, 1), array_upper(path, 1)) i)`;
  assert.equal(
    await queryText(
      client,
      `SELECT quote_ident(table_name) FROM information_schema.tables WHERE ${isOnSearchPath} ORDER BY table_name`,
    ),
    VIEWS.map((name) => [name === "user" ? '"user"' : name]),
  );
  assert.equal(
    await queryText(
      client,
      "SELECT data_type FROM information_schema.columns WHERE table_name = (parse_ident('public.arr'))[2] ORDER BY ordinal_position",
    ),
    [["text"], ["bigint"], ["numeric"], ["date"]],
  );
  assert.equal(
    await queryText(
      client,
      `SELECT floor(extract(epoch from event_timestamp) / 86400) * 86400 AS "time", count(*) FROM purchases
      WHERE event_timestamp BETWEEN '2022-12-05T00:00:00Z' AND '2022-12-05T23:59:59.999999Z' GROUP BY 1 ORDER BY 1`,
    ),
    await readExpectedRows("SELECT 1670198400, count(*) FROM purchases WHERE ds = '2022-12-05'"),
  );
});

test("a catalog query cannot read a table as if it were empty, gain privileges or change anything", async () => {
  const statesBySql = {
    "SELECT count(*) FROM pg_class, arr": "0A000",
    "SELECT set_config('session_authorization', 'fde_catalog', true)": "0A000",
    "SELECT pg_read_file('PG_VERSION')": "42501",
    "WITH d AS (DELETE FROM pg_class RETURNING 1) SELECT * FROM d": "25006",
  };
  for (const [sql, state] of Object.entries(statesBySql)) assert.is(await getSqlState(client.query(sql)), state, sql);
});

test("a client that loops on arr_latest through a promotion, a late file and a gc sees only whole versions", async () => {
  const sql = "SELECT * FROM arr_latest ORDER BY plan";
  const v2 = "SELECT plan, count(*) AS customers, sum(mrr) * 13 AS arr FROM user WHERE plan <> 'free' GROUP BY plan";
  writeFileSync(join(projectDirectory, "schemas/arr_v2.sql"), v2);
  await expectSuccess(project.backfill({ tables: ["arr_v2"] }));
  const landLateFile = () => {
    copyInto(join(projectDirectory, "landing"), join(projectDirectory, "late"));
    const change =
      "user_id,user_name,country_code,plan,mrr,op,seq,changed_at\n999999,Late,US,pro,5.00,insert,1,2022-12-10 00:00:00\n";
    writeFileSync(join(projectDirectory, "landing/user_changes/late.csv"), change);
    return expectSuccess(project.backfill());
  };
  const expectedVersions = new Set([JSON.stringify(await readExpectedRows(sql))]);
  const observedVersions = [];
  const observeVersion = async () => {
    const version = JSON.stringify(await queryText(client, sql));
    if (version !== observedVersions.at(-1)) observedVersions.push(version);
  };
  await observeVersion();
  for (const runStep of [() => project.promote("arr_v2"), landLateFile, () => project.gc({ retention: "0d" })]) {
    let isDone = false;
    const step = runStep().finally(() => (isDone = true));
    while (!isDone) await observeVersion();
    await step;
    await observeVersion();
    expectedVersions.add(JSON.stringify(await readExpectedRows(sql)));
  }
  assert.is(expectedVersions.size, 3);
  assert.equal(observedVersions, [...expectedVersions]);
  assert.equal(await queryText(client, "SELECT to_regclass('arr_v2_latest')"), [["arr_v2_latest"]]);
});

test.run();
