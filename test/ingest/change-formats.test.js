import { test } from "uvu";
import * as assert from "uvu/assert";
import { createLazy } from "../../src/util/concurrency.ts";
import { createParquetFile } from "../readers/support.js";
import {
  createTestProject,
  expectError,
  formatDay,
  toConfigFile,
  toCsv,
  toJsonLines,
  toSchemaFile,
} from "../support/project.js";

const getNoonMs = (day) => Date.parse(`${formatDay(day)}T12:00:00Z`);
const formatRecords = (...records) => toJsonLines(records);
const UNAVAILABLE = "__debezium_unavailable_value";

const createDebeziumEvent = (op, lsn, row, source = {}) => ({
  before: op === "d" ? row : null,
  after: op === "d" ? null : row,
  source: { db: "shop", schema: "public", table: "item", ts_ms: getNoonMs(1), lsn, ...source },
  op,
});
const wrapWithSchema = (fields, payload) => ({
  schema: { fields: ["before", "after"].map((field) => ({ field, fields })) },
  payload,
});
const createLogicalField = (field, name, extra) => ({ field, name: `io.debezium.${name}`, ...extra });
const createMaxwellRecord = (type, day, data, extra) => ({
  database: "shop",
  table: "item",
  type,
  ts: getNoonMs(day) / 1000,
  data,
  ...extra,
});
const createKinesisRecord = (operation, day, data) => ({
  data,
  metadata: { timestamp: `${formatDay(day)}T12:00:00.000001Z`, "record-type": data ? "data" : "control", operation },
});

const BASIC_COLUMNS = { id: "integer", v: "varchar" };
const defineEntity = (name, changes, columns = BASIC_COLUMNS, extra = `source: files("${name}/*")`) =>
  `entity("${name}", { mode: "incremental", key: "id", end: "${formatDay(3)}", ${extra},
    columns: ${JSON.stringify(columns)}, changes: ${JSON.stringify(changes)} })`;
const defineDebeziumEntity = (name, columns, extra) => defineEntity(name, { format: "debezium", ...extra }, columns);
const DECIMAL_COLUMNS = { id: "integer", price: "decimal(30,2)" };

const getBuiltProject = createLazy(async () => {
  const project = await createTestProject({
    "fde.config.ts": toConfigFile({ timezone: "Asia/Tokyo" }),
    "schemas/all.ts": toSchemaFile(
      defineDebeziumEntity("moved", {
        ...BASIC_COLUMNS,
        body: { type: "varchar", optional: true },
        tags: "integer[]",
        size: { type: "integer", sql: "length(v || body)" },
      }),
      defineDebeziumEntity("typed", {
        ...DECIMAL_COLUMNS,
        free: "decimal(9,4)",
        born: "date",
        milli: "timestamp",
        micro: "timestamp",
        zoned: "timestamp",
        clock: "time",
        doc: "json",
        bytes: "blob",
      }),
      defineDebeziumEntity("bare", {
        ...DECIMAL_COLUMNS,
        price: { type: DECIMAL_COLUMNS.price, format: "base64" },
        born: "date",
        seen: { type: "timestamp", format: "epoch_us" },
      }),
      defineDebeziumEntity("unitless", { id: "integer", seen: "timestamp" }),
      defineDebeziumEntity("ambiguous", DECIMAL_COLUMNS),
      defineDebeziumEntity("unscaled", DECIMAL_COLUMNS),
      defineDebeziumEntity("keyless"),
      defineDebeziumEntity("mixed"),
      defineDebeziumEntity("chosen", BASIC_COLUMNS, { table: "public.item" }),
      defineDebeziumEntity("misspelt", { id: "integer", value: "varchar" }),
      defineDebeziumEntity("mysql"),
      `entity("unheaded", { mode: "static", source: files("unheaded.csv", { header: false }),
        columns: { next: { type: "integer", sql: "b + 1" }, a: "integer", b: "integer" } })`,
      defineEntity("max", { format: "maxwell" }, { ...BASIC_COLUMNS, seen: "timestamp" }),
      defineEntity("stream", { format: "dms" }),
      defineEntity("stamped", { format: "dms", time: "stamp" }),
      defineEntity(
        "dated",
        { format: "dms" },
        BASIC_COLUMNS,
        'bootstrap: files("dated/LOAD*.csv"), source: files("dated/{ds:yyyyMMdd}-*.csv")',
      ),
      defineEntity("undated", { format: "dms" }),
    ),
    "moved/log.txt": formatRecords(
      createDebeziumEvent("r", 1, { id: 1, v: "a", body: "long", tags: [1] }),
      createDebeziumEvent("d", 2, { id: 1 }),
      null,
      createDebeziumEvent("c", 2, { id: 2, v: "a", body: "long", tags: [1] }),
      createDebeziumEvent("u", 3, { id: 2, v: "bb", body: UNAVAILABLE, tags: [...Buffer.from(UNAVAILABLE)] }),
      createDebeziumEvent("u", 4, { id: 3, v: "c", body: UNAVAILABLE, tags: null }, { ts_ms: getNoonMs(2) }),
    ),
    "typed/log.txt": formatRecords(
      wrapWithSchema(
        [
          { field: "price", name: "org.apache.kafka.connect.data.Decimal", parameters: { scale: "1" } },
          createLogicalField("free", "data.VariableScaleDecimal"),
          createLogicalField("born", "time.Date"),
          createLogicalField("milli", "time.Timestamp"),
          createLogicalField("micro", "time.MicroTimestamp"),
          createLogicalField("clock", "time.MicroTime"),
        ],
        createDebeziumEvent("c", 1, {
          id: 1,
          price: "/4U=",
          free: { scale: 3, value: "BQ==" },
          born: -1,
          milli: -1,
          micro: 1529507596945104,
          zoned: "2018-06-20T13:13:16Z",
          clock: 3600000001,
          doc: '{"a": [1]}',
          bytes: "aGk=",
        }),
      ),
      { schema: null, payload: null },
    ),
    "bare/log.txt": formatRecords(
      createDebeziumEvent("c", 1, { id: 1, price: "AQAAAAAAAAAB", born: 19723, seen: 1529507596945104 }),
      createDebeziumEvent("c", 2, { id: 2, price: "12.50", born: null, seen: null }),
    ),
    "unitless/log.txt": formatRecords(createDebeziumEvent("c", 1, { id: 1, seen: 1529507596945 })),
    "ambiguous/log.txt": formatRecords(createDebeziumEvent("c", 1, { id: 1, price: "1234" })),
    "unscaled/log.txt": formatRecords(createDebeziumEvent("c", 1, { id: 1, price: "/4U=" })),
    "keyless/log.txt": formatRecords(
      createDebeziumEvent("c", 1, { id: 1, v: "a" }),
      createDebeziumEvent("d", 2, null, { ts_ms: getNoonMs(2) }),
    ),
    ...Object.fromEntries(
      ["mixed", "chosen"].map((name) => [
        `${name}/log.txt`,
        formatRecords(
          createDebeziumEvent("c", 1, { id: 1, v: "a" }),
          { ts_ms: 1 },
          createDebeziumEvent("c", 2, { id: 1, v: "b" }, { table: "line_item" }),
        ),
      ]),
    ),
    "unheaded.csv": toCsv("1,5"),
    "misspelt/log.txt": formatRecords(createDebeziumEvent("c", 1, { id: 1, v: "a" })),
    "mysql/a.txt": formatRecords(
      createDebeziumEvent("u", null, { id: 1, v: "new" }, { file: "bin.1000000", pos: 4, row: 0 }),
      createDebeziumEvent("u", null, { id: 1, v: "old" }, { file: "bin.999999", pos: 90, row: 0 }),
      createDebeziumEvent("u", null, { id: 2, v: "new" }, { file: "bin.999999", pos: 9, row: 0, ts_ms: getNoonMs(2) }),
    ),
    "mysql/b.txt": formatRecords(
      createDebeziumEvent(
        "c",
        null,
        { id: 2, v: "old" },
        { file: "bin.999999", pos: 9, row: 0, ts_ms: 0, snapshot: "true" },
      ),
    ),
    "max/log.txt": formatRecords(
      createMaxwellRecord("bootstrap-start", 1, {}),
      createMaxwellRecord("bootstrap-insert", 1, { id: 1, v: "a", seen: "0000-00-00 00:00:00" }),
      createMaxwellRecord("update", 2, { id: 2, v: "a", seen: null }, { old: { id: 1 } }),
      createMaxwellRecord("delete", 3, { id: 2, v: "a", seen: null }),
    ),
    "stream/log": formatRecords(
      createKinesisRecord("create-table", 1),
      createKinesisRecord("load", 1, { id: 1, v: "a" }),
      createKinesisRecord("update", 2, { id: 2, v: "b", BI_id: 1 }),
      createKinesisRecord("truncate-table", 3),
    ),
    "stamped/LOAD00000001.csv": toCsv(
      `${formatDay(1)} 13:00:00.000000,1,load`,
      `${formatDay(1)} 13:00:00.000000,2,NULL`,
    ),
    "stamped/LOAD00000002.parquet": await createParquetFile(
      `SELECT '${formatDay(1)} 13:00:00' AS stamp, 3 AS id, 'load' AS v`,
    ),
    "stamped/1.csv": toCsv(`U,${formatDay(1)} 12:00:00.000000,1,changed`),
    // Already the next day in Tokyo.
    "stamped/2.csv": toCsv("Op,stamp,id,v", `D,${formatDay(1)} 16:00:00.000000,2,NULL`),
    "stamped/3.parquet": await createParquetFile(
      `SELECT 'D' AS Op, '${formatDay(3)} 01:00:00' AS stamp, 3 AS id, 'load' AS v`,
    ),
    "dated/LOAD00000001.csv": toCsv("1,a", "2,b"),
    "dated/20240102-101500000.csv": toCsv("U,1,x", "U,1,y", "D,2,b"),
    "undated/20240102-101500000.csv": toCsv("U,1,x"),
  });
  const { problems } = await project.backfill();
  return {
    ...project,
    formatProblems: (name) =>
      JSON.stringify(problems.filter(({ table }) => table === `${name}_changes`)).replaceAll('\\"', '"'),
    async queryHistory(name) {
      assert.equal(
        problems.filter(({ table }) => table.startsWith(name)),
        [],
      );
      return (await project.rows(`SELECT concat_ws(' ', day(ds), id, v) FROM ${name} ORDER BY ds, id`)).flat();
    },
    queryLatestAsText: (name) =>
      project.rows(`SELECT COLUMNS(* EXCLUDE (ds))::VARCHAR FROM ${name}_latest ORDER BY id`),
  };
});

test("after a key change, only the new key remains, with the long value that its update withholds", async () => {
  assert.equal((await (await getBuiltProject()).queryLatestAsText("moved"))[0], ["2", "bb", "long", "[1]", "6"]);
});

test("a withheld value that was never seen is null in an optional column, and is listed in _unavailable", async () => {
  const { queryLatestAsText, rows } = await getBuiltProject();
  assert.equal((await queryLatestAsText("moved")).slice(1), [["3", "c", null, null, null]]);
  assert.equal(await rows("SELECT body, _op, _unavailable FROM moved_changes WHERE id = 3"), [
    [null, "update", ["body"]],
  ]);
});

test("an embedded schema supplies scales and units, and a wall-clock time is not converted", async () => {
  const times = [
    "1969-12-31",
    "1969-12-31 23:59:59.999",
    "2018-06-20 15:13:16.945104",
    "2018-06-20 22:13:16",
    "01:00:00.000001",
  ];
  assert.equal(await (await getBuiltProject()).queryLatestAsText("typed"), [
    ["1", "-12.30", "0.0050", ...times, '{"a":[1]}', "hi"],
  ]);
});

test("without an embedded schema, the declared columns supply scales and units", async () => {
  assert.equal(await (await getBuiltProject()).queryLatestAsText("bare"), [
    ["1", "184467440737095516.17", "2024-01-01", "2018-06-20 15:13:16.945104"],
    ["2", "12.50", null, null],
  ]);
});

test("an ambiguous or incomplete change is rejected with its cause and fix", async () => {
  const { formatProblems, rows } = await getBuiltProject();
  assert.match(formatProblems("unitless"), /line 1: column "seen": 1529507596945 has no unit.*epoch_ms/);
  assert.match(formatProblems("ambiguous"), /"1234" may be digits or base64/);
  assert.match(formatProblems("unscaled"), /column "price".*scale is only in the schema.*scale is 2.*"base64"/);
  assert.match(formatProblems("keyless"), /line 2: it is a delete that names no row.*REPLICA IDENTITY/);
  assert.match(formatProblems("mixed"), /line 3: it changes shop.public.line_item.*Set changes.table/);
  assert.match(formatProblems("misspelt"), 'no field "value"');
  assert.match(formatProblems("undated"), /nothing dates this change. Set changes.time/);
  assert.equal(await rows("SELECT ds FROM keyless"), [[formatDay(1)]]);
});

test("`table` selects one table's changes", async () => {
  assert.equal(await (await getBuiltProject()).queryHistory("chosen"), ["1 1 a", "2 1 a", "3 1 a"]);
});

test("changes are ordered by binlog position, and a snapshot at time 0 is in the first day", async () => {
  assert.equal((await (await getBuiltProject()).queryHistory("mysql")).slice(0, 4), [
    "1 1 new",
    "1 2 old",
    "2 1 new",
    "2 2 new",
  ]);
});

test("an update of the key removes the old one in Maxwell and DMS records", async () => {
  const { queryHistory } = await getBuiltProject();
  assert.equal(await queryHistory("max"), ["1 1 a", "2 2 a"]);
  assert.equal(await queryHistory("stream"), ["1 1 a", "2 2 b"]);
});

test("DMS files are read with or without Op and a header, and a change overrides a load with a later timestamp", async () => {
  const { queryHistory } = await getBuiltProject();
  assert.equal(await queryHistory("stamped"), [
    "1 1 changed",
    "1 2",
    "1 3 load",
    "2 1 changed",
    "2 3 load",
    "3 1 changed",
  ]);
  assert.equal(await queryHistory("dated"), ["1 1 a", "1 2 b", "2 1 y", "3 1 y"]);
});

test("a computed column does not affect the order of fields without a header", async () => {
  assert.equal(await (await getBuiltProject()).rows("FROM unheaded"), [[6, 1, 5]]);
});

test("an option that does not apply to the format is rejected", async () => {
  const checkProject = async () =>
    (
      await createTestProject({ "schemas/a.ts": toSchemaFile(defineDebeziumEntity("a", BASIC_COLUMNS, { time: "v" })) })
    ).check();
  assert.match((await expectError(checkProject())).message, "has its own time and position");
});

test("a record with an unknown operation is rejected, even one named constructor", async () => {
  const recordsByFormat = {
    debezium: createDebeziumEvent("constructor", 1, { id: 1, v: "a" }),
    maxwell: createMaxwellRecord("constructor", 1, { id: 1, v: "a" }),
    dms: createKinesisRecord("constructor", 1, { id: 1, v: "a" }),
  };
  const project = await createTestProject({
    "schemas/all.ts": toSchemaFile(...Object.keys(recordsByFormat).map((format) => defineEntity(format, { format }))),
    ...Object.fromEntries(
      Object.entries(recordsByFormat).map(([format, record]) => [`${format}/a.jsonl`, formatRecords(record)]),
    ),
  });
  const messages = (await project.backfill()).problems.map(({ message }) => message).join("\n");
  for (const name of ["Debezium", "Maxwell", "DMS"]) assert.match(messages, `line 1: it is no ${name}`);
});

test("a column may be called constructor", async () => {
  const project = await createTestProject({
    "schemas/all.ts": toSchemaFile(defineDebeziumEntity("a", { id: "integer", constructor: "varchar" })),
    "a/a.jsonl": formatRecords(createDebeziumEvent("c", 1, { id: 1, constructor: "Ferrari" })),
  });
  await project.backfill();
  assert.equal(await project.rows('SELECT id, "constructor" FROM a_latest'), [[1, "Ferrari"]]);
});

test.run();
