// Tests the PostgreSQL server on one project. Where PostgreSQL defines the answer, a real server is the oracle.
import { existsSync, readdirSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { withPostgres } from "../support/postgres.js";
import { createTestProject, expectSuccess, toCsv, toSchemaFile } from "../support/project.js";
import {
  getSqlState,
  messages,
  queryText,
  startServe,
  summarizeResponses,
  toInt32,
  toRawClient,
} from "../support/serve.js";
import { waitUntil } from "../support/wait.js";

const { parse, bind, describe, execute, query, sync } = messages;
const testWithOracle = withPostgres(test);
const SLOW_QUERY = "SELECT levenshtein(repeat('a', 900000), repeat('b', 900000))";
const HEADER = "id,name,price,quantity,at";
const ORDER_ROWS = [
  "1,a_b,1.30,7,2024-01-01 23:30:15.25",
  "2,axb,2.50,2,2024-01-02 10:00:00",
  "3,,,4,2024-01-02 11:00:00",
];

let project;
let server;
let client;

test.before(async () => {
  project = await createTestProject(
    {
      "schemas/all.ts": toSchemaFile(
        `event("orders", { time: "at", grain: "day", key: "id", source: files("landing/*.csv"),
          columns: { id: "bigint", name: "varchar", price: "decimal(6,2)", quantity: "integer", at: "timestamp" } })`,
        `model("totals", { from: "orders", stages: [aggregate({ by: [], columns: { n: "count(*)" } })] })`,
        `model("derived", { from: "orders", materialize: false,
          stages: [derive({ half: "quantity / 2", seconds: "epoch(\\"at\\"::TIMESTAMPTZ)" })] })`,
      ),
      "landing/a.csv": toCsv(HEADER, ORDER_ROWS),
    },
    { now: "2024-01-03T06:00:00Z" },
  );
  await expectSuccess(project.backfill());
  server = await startServe(project.dir, ["--query-megabytes", "400", "--max-connections", "60"]);
  client = await server.connect();
});

test.after(() => server.stop());

async function loadOrders({ sql }) {
  await sql(
    `SET TimeZone = 'UTC'; CREATE TABLE orders (id bigint, name text, price numeric(6,2), quantity int, "at" timestamp, ds date)`,
  );
  for (const fields of ORDER_ROWS.map((row) => row.split(",")))
    await sql(
      "INSERT INTO orders VALUES ($1, $2, $3, $4, $5, $5::timestamp)",
      fields.map((field) => field || null),
    );
}

testWithOracle("a query gives the names and values that PostgreSQL gives", async (database) => {
  await loadOrders(database);
  const oracle = { query: (request) => database.sql(request) };
  const cases = [
    ["SELECT quantity / 2, -quantity / 2, price / 2, id / 2.0 AS Half FROM orders ORDER BY id"],
    ["SELECT sum(quantity) / 2 AS a, sum(id) / 4 AS b, sum(price), count(*), max(name) FROM public.orders"],
    [
      "WITH t AS (SELECT ds, sum(id), sum(quantity) AS q FROM orders GROUP BY 1) SELECT sum / 2 AS a, q / 4 AS b FROM t ORDER BY ds",
    ],
    [
      "SELECT sum(id) OVER (ORDER BY id) / 2 AS a, sum(sum(quantity)) OVER () / 2 AS b FROM orders GROUP BY id ORDER BY sum(id)",
    ],
    ["SELECT name, rank() OVER (ORDER BY price DESC) FROM orders ORDER BY name DESC"],
    ["SELECT name LIKE 'a\\_b' AS a, name NOT ILIKE 'A\\_B' AS b, name ~ 'x' AS c FROM orders ORDER BY id"],
    ['SELECT extract(second FROM "at") AS a, extract(hour FROM "at") / 4 AS b FROM orders ORDER BY id'],
    [
      "SELECT substring('abc', -1, 3), substr('abc', -1), 'abc'::varchar(2), 1.23456::numeric, 16777217::float, to_hex(255)",
    ],
    ["SELECT generate_series(1, 2), '\\x00ff'::bytea, '{1, 2}'::int[] AS list, round(2.675::float8::numeric, 2)"],
    ["SELECT id FROM orders WHERE price = '1.25' OR price BETWEEN '2.504' AND '3.5' OR name = '1.5'"],
    ['SELECT "public"."orders"."id", public.orders.* FROM "public"."orders" WHERE ds = \'2024-01-01\''],
    ["WITH orders AS (SELECT 9 AS id) SELECT min(id), pg_catalog.lower('A') FROM public.orders"],
    [
      "SELECT id, id, coalesce(name, '-'), CASE WHEN true THEN 1 END, price::text, (SELECT 1 AS one) FROM orders ORDER BY 1",
    ],
    ["SELECT id FROM orders WHERE price > $1 AND ds = $2 ORDER BY id LIMIT $3", ["2.499", "2024-01-02 +01", 5]],
    [
      "SELECT id FROM orders WHERE id = ANY($1) AND name = ANY($2) AND ds = ANY($3)",
      [[1, 2], ['"', "axb", null], ["2024-01-02"]],
    ],
    [
      "SELECT $1 AS a, $2 + 1 AS b, $3 || '!' AS c, $4::numeric AS d, $5::bytea AS e",
      ["'); --", 2, null, "1.23456e-9", Buffer.of(0, 92)],
    ],
    ['SELECT id, price * $1 AS a FROM orders WHERE "at" > $2 ORDER BY id', ["0.125", "2024-01-02T10:30:00.000+05:00"]],
    ["SELECT id, quantity / $3 AS a FROM orders WHERE name = lower($1) AND (id = $2 OR $2 IS NULL)", ["A_B", 1, 2]],
    ["SELECT id FROM orders WHERE name LIKE $1", ["a\\_%"]],
  ];
  const normalize = (value) =>
    /^-?\d+\.\d+$/.test(value) ? Number(value) : /^-?\d+$/.test(value) ? Number(value) : value;
  const runCase = async (target, [text, values]) => {
    const { fields, rows } = await target.query({
      text,
      values,
      rowMode: "array",
      types: { getTypeParser: () => normalize },
    });
    return [text, fields.map(({ name }) => name), rows];
  };
  for (const testCase of cases) assert.equal(await runCase(client, testCase), await runCase(oracle, testCase));
});

testWithOracle("every type has PostgreSQL's oid and bytes, as text, as binary and as a parameter", async (database) => {
  const valuesByType = {
    boolean: ["true", "false"],
    smallint: ["-32768"],
    integer: ["2147483647"],
    bigint: ["-9223372036854775807"],
    real: ["0.1", "3", "-Infinity"],
    float8: ["1.5e-7", "-2", "1e+300", "NaN", "Infinity"],
    "numeric(20,5)": ["0", "-10000", "0.00001", "123456789012345.6789"],
    "numeric(3,3)": ["-0.5"],
    text: ["", "NULL", 'é😀 "a\\b", {c}', "x".repeat(100)],
    bytea: ["", "\\x00ff5c"],
    uuid: ["f47ac10b-58cc-4372-a567-0e02b2c3d479"],
    date: ["1999-12-31", "2024-02-29", "infinity"],
    time: ["00:00:00", "23:59:59.000001"],
    timestamp: ["1969-12-31 23:59:59.999999", "2024-01-01 00:00:00", "-infinity"],
    timestamptz: ["2024-07-01 00:00:00.5+00", "2024-01-01 00:00:00+05:30", "infinity"],
    interval: ["14 months 3 days 00:00:01.5", "-2 days", "0 seconds"],
  };
  const columns = Object.entries(valuesByType).flatMap(([type, values]) => {
    const items = [...values.map((value) => `'${value}'::${type}`), `NULL::${type}`];
    return [...items, `ARRAY[${items}]`, `'{}'::${type}[]`, `NULL::${type}[]`];
  });
  const clients = [toRawClient(await server.connect()), toRawClient(await database.connect())];
  const splitRow = ({ body }) => {
    const values = [];
    for (let offset = 2; offset < body.length; offset += 4 + (values.at(-1)?.length ?? 0)) {
      const length = body.readInt32BE(offset);
      values.push(length < 0 ? null : body.subarray(offset + 4, offset + 4 + length));
    }
    return values;
  };
  const run = async ({ exchange }, items, options) => {
    const sql = `SELECT ${items.map((item) => `${item} AS c`)}`;
    const responses = await exchange(parse(sql, options), bind(options), describe("P"), execute(), sync);
    assert.is(summarizeResponses(responses), "1 2 T D C ZI", String(responses.at(-2).body));
    return {
      oids: items.map((_, index) => responses[2].body.readInt32BE(10 + 20 * index)),
      values: splitRow(responses[3]),
    };
  };
  const label = ({ oids, values }) =>
    columns.map((column, index) => [column, oids[index], values[index]?.toString("latin1")]);
  for (const [timezone, format] of [
    ["UTC", 0],
    ["America/St_Johns", 0],
    ["America/St_Johns", 1],
  ]) {
    for (const { exchange } of clients) await exchange(query(`SET TIME ZONE '${timezone}'`));
    const expected = await run(clients[1], columns, { format });
    assert.equal(label(await run(clients[0], columns, { format })), label(expected));
    const parameters = columns.map((column, index) => `$${index + 1}${/::numeric.*\[]$/.exec(column)?.[0] ?? ""}`);
    assert.equal(label(await run(clients[0], parameters, { ...expected, format })), label(expected));
  }
  for (const { close } of clients) close();
});

testWithOracle("the extended protocol sends PostgreSQL's sequence of messages", async (database) => {
  await loadOrders(database);
  const exchanges = [
    [query("")],
    [query("SELECT 1; SELECT nope; SELECT 2")],
    [parse(""), bind(), describe("P"), execute(), sync],
    [parse("SELECT 1; SELECT 2"), sync],
    [parse("SELECT * FROM missing"), bind(), execute(), parse("SELECT 1"), sync],
    [parse("SELECT id FROM orders WHERE id > $1", { name: "s" }), describe("S", "s"), sync],
    [parse("SELECT 1", { name: "s" }), sync],
    [bind({ name: "s" }), execute(), sync],
    [bind({ name: "none" }), sync],
    [query("BEGIN ISOLATION LEVEL READ COMMITTED, READ ONLY")],
    [bind({ name: "s", portal: "p", values: [Buffer.from("0")] }), execute("p", 2), sync],
    [query("SAVEPOINT a; SELECT nope")],
    [query("SELECT 1")],
    [query("ROLLBACK TO a")],
    [execute("p", 2), sync],
    [query("DECLARE c NO SCROLL CURSOR FOR SELECT id FROM orders; FETCH 2 FROM c; FETCH ALL c; CLOSE c")],
    [query("INSERT INTO orders VALUES (1)")],
    [query("COMMIT")],
    [execute("p"), sync],
    [query("BEGIN; SET application_name = 'x'")],
    [query("ROLLBACK")],
    [query("SHOW application_name; DEALLOCATE s")],
    [query("SELEC 1")],
  ];
  const runAll = async (rawClient) => {
    const summaries = [];
    for (const requests of exchanges) summaries.push(summarizeResponses(await rawClient.exchange(...requests)));
    rawClient.close();
    return summaries;
  };
  assert.equal(await runAll(toRawClient(await server.connect())), await runAll(toRawClient(await database.connect())));
});

test("nested and wide types keep their values", async () => {
  const sql =
    "SELECT {'a': [1.50]}, [[1], [2, 3]], MAP {'k': 1}, 18446744073709551615::UBIGINT, 255::UTINYINT, DATE '0001-01-01' - 1";
  const { fields } = await client.query(sql);
  assert.equal(
    fields.map(({ dataTypeID }) => dataTypeID),
    [114, 114, 114, 1700, 21, 1082],
  );
  const [[struct, ...others]] = await queryText(client, sql);
  assert.equal(
    [JSON.parse(struct), ...others],
    [{ a: [1.5] }, "[[1],[2,3]]", '{"k":1}', "18446744073709551615", "255", "0001-12-31 BC"],
  );
});

test("a large result keeps every row in order, and a failure midway is an error", async () => {
  const rows = await queryText(client, "SELECT i, repeat('x', i % 60) FROM range(150000) t(i) ORDER BY i DESC");
  assert.is(rows.length, 150_000);
  assert.ok(
    rows.every(([number, text], index) => number === String(149_999 - index) && text === "x".repeat(number % 60)),
  );
  assert.is(
    await getSqlState(client.query("SELECT 1 / (i - 1500000) FROM range(2000000) t(i) WHERE i % 10 = 0")),
    "22012",
  );
});

test("a portal streams a result that would not fit in memory, and can be abandoned", async () => {
  const { exchange, close } = toRawClient(await server.connect());
  const responses = await exchange(parse("FROM range(100000000000)"), bind(), execute("", 2), execute("", 1), sync);
  assert.is(summarizeResponses(responses), "1 2 D D s D s ZI");
  assert.is(summarizeResponses(await exchange(query("SELECT 1"))), "T D C ZI");
  close();
});

test("a model that is not materialized means the same under any client's dialect and time zone", async () => {
  const otherClient = await server.connect({ options: "-c TimeZone=Asia/Tokyo" });
  const sql = "SELECT half, seconds, to_timestamp(0) FROM derived WHERE id = 1";
  assert.equal(await queryText(otherClient, sql), [["3.5", "1704151815.25", "1970-01-01 09:00:00+09"]]);
  assert.equal(await queryText(client, sql), [["3.5", "1704151815.25", "1970-01-01 00:00:00+00"]]);
  await otherClient.end();
});

test("a statement cannot write, read a file or change a setting", async () => {
  const target = join(project.dir, "lake/_fde/objects/written.csv");
  const statesBySql = {
    "DROP VIEW orders": "25006",
    [`COPY orders TO '${target}'`]: "0A000",
    [`WITH c AS (COPY (FROM orders) TO '${target}') SELECT 1`]: "42501",
    [`FROM read_text('${project.dir}/landing/a.csv')`]: "42501",
    [`FROM '${project.dir}/lake/_fde/objects/*/*.parquet'`]: "42501",
    "SELECT getenv('HOME')": "42501",
    "FROM duckdb_views()": "42501",
    "SELECT current_user FROM orders": "0A000",
    "SET enable_external_access = true": "42704",
    "SET DateStyle = 'German'": "22023",
    "SET search_path = other": "22023",
    "SET TIME ZONE 'Mars/Olympus'": "22023",
  };
  for (const [sql, state] of Object.entries(statesBySql)) assert.is(await getSqlState(client.query(sql)), state, sql);
  assert.not.ok(existsSync(target));
  assert.is(await getSqlState(client.query("FROM orders WHERE id = $1", ["1.5"])), "22P02");
});

test("a canceled, slow or oversized statement fails alone", async () => {
  const otherClient = await server.connect();
  let state;
  getSqlState(otherClient.query(SLOW_QUERY)).then((result) => (state = result));
  assert.equal(await queryText(client, "SELECT count(*) FROM orders"), [["3"]]);
  const sendCancel = (secretKey) => {
    const socket = connect(server.port, "127.0.0.1");
    socket.write(Buffer.concat([16, 80_877_102, otherClient.processID, secretKey].map(toInt32)));
    return buffer(socket);
  };
  await sendCancel(otherClient.secretKey ^ 1);
  assert.equal([await queryText(client, "SELECT 1"), state], [[["1"]], undefined]);
  await sendCancel(otherClient.secretKey);
  assert.is(await waitUntil("the cancellation", () => state), "57014");
  assert.is(await getSqlState(otherClient.query(`SET statement_timeout = 100; ${SLOW_QUERY}`)), "57014");
  assert.is(await getSqlState(otherClient.query("SELECT repeat('x', 900000000)")), "53200");
  const { exchange } = toRawClient(otherClient);
  assert.is(summarizeResponses(await exchange(Buffer.from("Q"), toInt32(1 << 30))), "54000");
  assert.equal(await queryText(client, "SELECT count(*) FROM orders"), [["3"]]);
});

test("50 clients at once all get answers, and a client beyond the limit is refused", async () => {
  const results = await Promise.allSettled(Array.from({ length: 62 }, () => server.connect()));
  const clients = results.flatMap(({ value }) => value ?? []);
  assert.equal([...new Set(results.map(({ reason }) => reason?.code))].sort(), ["53300", undefined]);
  const answers = await Promise.all(clients.slice(0, 50).map((each) => queryText(each, "SELECT n FROM totals_latest")));
  assert.equal(answers, Array(50).fill([["2"]]));
  await Promise.all(clients.map((each) => each.end()));
});

test("a branch's name selects that branch, and any other database is refused", async () => {
  project.write({ "landing/b.csv": toCsv(HEADER, "4,late,1,1,2024-01-02 12:00:00") });
  await expectSuccess(project.backfill({ branch: "dev" }));
  const branchClient = await server.connect({ database: "dev" });
  assert.equal(await queryText(branchClient, "SELECT n FROM totals_latest"), [["3"]]);
  assert.equal(await queryText(client, "SELECT n FROM totals_latest"), [["2"]]);
  await project.deleteBranch("dev");
  assert.is(await getSqlState(branchClient.query("FROM totals")), "3D000");
  assert.is(await getSqlState(server.connect({ database: "postgres" })), "3D000");
});

test("a transaction keeps its commit through a new commit and a gc, and then sees the head", async () => {
  const otherClient = await server.connect();
  await client.query("BEGIN");
  assert.equal(await queryText(client, "SELECT n FROM totals_latest"), [["2"]]);
  await expectSuccess(project.backfill());
  assert.equal(await queryText(otherClient, "SELECT n FROM totals_latest"), [["3"]]);
  assert.equal(await queryText(client, "SELECT count(*) FROM orders WHERE ds = '2024-01-02'"), [["2"]]);
  assert.ok((await project.gc({ retention: "0d" })).files > 0);
  assert.equal(await queryText(client, "SELECT n, count(*) FROM totals_latest, orders_latest GROUP BY n"), [
    ["2", "2"],
  ]);
  await client.query("COMMIT");
  assert.equal(await queryText(client, "SELECT n FROM totals_latest"), [["3"]]);
});

test("an erasure ends the transactions that began before it, and no link to an erased file remains", async () => {
  await client.query("BEGIN; FROM orders");
  assert.ok((await project.erase("name", "late")).ok);
  assert.is(await getSqlState(client.query("FROM orders")), "40001");
  await client.query("ROLLBACK");
  assert.equal(await queryText(client, "SELECT count(*) FROM orders"), [["3"]]);
  const listTempFiles = () => readdirSync(join(project.dir, ".fde/tmp"), { recursive: true });
  await waitUntil("the removal of the links", () => !listTempFiles().some((path) => path.endsWith(".parquet")));
});

test.run();
