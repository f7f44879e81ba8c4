// Checks types, schema changes and history through PyIceberg, delta-rs and Polars.
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import {
  createTestProject,
  expectSuccess,
  formatDay,
  listDays,
  toConfigFile,
  toSchemaFile,
} from "../test/support/project.js";
import { createDailySalesFiles, createSalesFile, defineSales } from "../test/support/tables.js";
import { assertSameRows, readTable, requireLibraries, tryReadTable } from "./readers.js";

const readerTest = requireLibraries(test, test, "pyiceberg", "deltalake", "polars");

const FORMATS_BY_READER = {
  iceberg: "iceberg",
  iceberg_polars: "iceberg",
  delta_sql: "delta",
  delta_arrow: "delta",
  delta_polars: "delta",
};
const getTablePath = (project, format, table) => join(project.dir, "lake/_fde", format, table);
const createModelFile = (sql, options = "") =>
  toSchemaFile(defineSales(), `model("t", { sql: \`${sql}\`, ${options} })`);

const createModelProject = (sql, publish = ["iceberg", "delta"], landing = createDailySalesFiles([1, 2, 3])) =>
  createTestProject({ "fde.config.ts": toConfigFile({ publish }), "schemas/all.ts": createModelFile(sql), ...landing });

async function assertReadersReturn(project, expected, { table = "t", readers = Object.keys(FORMATS_BY_READER) } = {}) {
  for (const reader of readers) {
    const { rows } = await readTable(reader, { table: getTablePath(project, FORMATS_BY_READER[reader], table) });
    // Polars has no map type, and returns a list of entries.
    const rowsSql =
      reader.endsWith("polars") && expected.includes(" AS map")
        ? `SELECT * REPLACE (map_from_entries(map) AS map) ${rows}`
        : rows;
    await assertSameRows(rowsSql, expected, reader);
  }
}

const buildExpectedSql = (select, from = 1, to = 3) =>
  `SELECT ${select}, DATE '2023-12-31' + id AS ds FROM (SELECT range::INT AS id, TIMESTAMP '2023-12-31 12:00' + to_days(range) AS "at"
    FROM range(${from}, ${to + 1}))`;

const COMMON_COLUMNS = `id, id > 1 AS flag, id::TINYINT AS tiny, id::SMALLINT AS small, 9007199254740991 + id AS big,
  (id / 4)::FLOAT AS single, if(id = 2, 'nan'::DOUBLE, (id - 1) / 3) AS ratio, (id - 2.5)::DECIMAL(4, 1) AS narrow,
  (id * -1.28)::DECIMAL(12, 2) AS money, (id + 1234567890123456789.01)::DECIMAL(21, 2) AS wide, repeat('é', 40) || id AS long,
  repeat('z', 300) || id AS longer, 'x' || id AS "a b", id AS "a.b", id AS "Ünï", '{"a":1}'::JSON AS json, ('x' || id)::BLOB AS bytes,
  "at"::DATE AS "day", "at" + to_microseconds(id) AS "at", "at"::TIMESTAMPTZ + to_microseconds(id) AS zoned,
  nullif(id, 2) AS gaps, NULL::INT AS nothing, [id, NULL] AS list, {'a': id, 'B c': [{'d': 'x'}]} AS nested, MAP {'k': [id]} AS map`;

readerTest("every type round-trips exactly, and statistics prune files without losing a row", async () => {
  const project = await createModelProject(`SELECT ${COMMON_COLUMNS} FROM sales`);
  await expectSuccess(project.run());
  await assertReadersReturn(project, buildExpectedSql(COMMON_COLUMNS));
  const conditions = [
    "id = 3",
    "tiny > 2",
    "big = 9007199254740994",
    "single > 0.6",
    "narrow > 0.0",
    "money < -2.56",
    "wide > 1234567890123456791.01",
    `long = '${"é".repeat(40)}3'`,
    `longer = '${"z".repeat(300)}3'`,
    `day = '${formatDay(3)}'`,
    `"at" >= '${formatDay(3)}T12:00:00.000003'`,
    `zoned >= '${formatDay(3)}T12:00:00.000003+00:00'`,
    "gaps > 1",
  ];
  const unpruned = [];
  for (const where of conditions) {
    const iceberg = await readTable("iceberg", { table: getTablePath(project, "iceberg", "t"), where });
    const deltaWhere = where.replace("1234567890123456791.01", "'$&'::DECIMAL(21, 2)");
    const delta = await readTable("delta_sql", {
      table: getTablePath(project, "delta", "t"),
      where: deltaWhere,
      columns: ["id"],
    });
    await assertSameRows(
      `SELECT id FROM (${iceberg.rows}) UNION ALL ${delta.rows}`,
      "FROM (VALUES (3), (3)) AS t(id)",
      where,
    );
    if (iceberg.files > 1) unpruned.push(where.split(" ")[0]);
  }
  assert.equal(unpruned, ["long", "longer"]);
  const arrowResult = await readTable("delta_arrow", {
    table: getTablePath(project, "delta", "t"),
    filters: [["big", "=", 2 ** 53]],
  });
  assert.is(arrowResult.files, 1);
  await assertSameRows(`SELECT id FROM (${arrowResult.rows})`, "SELECT 1 AS id", "by Arrow");
});

readerTest("Iceberg has times and UUIDs, and Delta gets those of outdated partitions as text", async () => {
  const buildSelectList = (type) => `id, "at"::TIME${type} AS clock, md5(id::VARCHAR)::UUID${type} AS uuid`;
  const project = await createModelProject(`SELECT ${buildSelectList("")} FROM sales`, ["iceberg"]);
  await expectSuccess(project.run());
  await assertReadersReturn(project, buildExpectedSql(buildSelectList("")), { readers: ["iceberg"] });
  project.write({
    "fde.config.ts": toConfigFile({ publish: ["iceberg", "delta"] }),
    "schemas/all.ts": createModelFile(`SELECT ${buildSelectList("::VARCHAR")} FROM sales`),
  });
  await expectSuccess(project.backfill({ from: formatDay(3) }));
  await assertReadersReturn(project, buildExpectedSql(buildSelectList("::VARCHAR")));
});

readerTest(
  "columns that are added, dropped, widened or retyped are exact while old partitions stay outdated",
  async () => {
    const before = `id, id AS price, id AS count, (id / 4)::FLOAT AS ratio, id AS code, 'x' AS gone, id AS cased,
    {'a': id} AS nested, id::DECIMAL(9, 2) AS money`;
    const after = `id, (id + 0.75)::DECIMAL(12, 2) AS price, id + 5000000000 AS count, id / 3 AS ratio, 'c' || id AS code,
    id AS "Cased", {'a': id, 'b': 'y'} AS nested, id::DECIMAL(20, 2) AS money, 'new' AS added`;
    const mixed = `${buildExpectedSql(before, 1, 1)} UNION ALL BY NAME ${buildExpectedSql(after, 2, 3)}`;
    const project = await createModelProject(`SELECT ${before} FROM sales`);
    await expectSuccess(project.run());
    project.write({ "schemas/all.ts": createModelFile(`SELECT ${after} FROM sales`) });
    await expectSuccess(project.backfill({ from: formatDay(2) }));
    await assertReadersReturn(project, `SELECT * RENAME (cased AS "Cased") FROM (${mixed})`);
    const where = "added IS NULL AND count < 2 AND price = 1.00";
    for (const reader of ["iceberg", "delta_sql"]) {
      const { rows } = await readTable(reader, { table: getTablePath(project, FORMATS_BY_READER[reader], "t"), where });
      await assertSameRows(`SELECT id FROM (${rows})`, "SELECT 1 AS id", reader);
    }
    await expectSuccess(project.backfill());
    await assertReadersReturn(project, buildExpectedSql(after));
    await project.rollback(1);
    await assertReadersReturn(project, buildExpectedSql(before));
  },
);

readerTest("Iceberg reads the files of a promoted type as they are", async () => {
  const buildSelectList = (int, float, decimal) =>
    `id::${int} AS id, (id / 4)::${float} AS ratio, id::DECIMAL(${decimal}, 2) AS money, [id::${int}] AS list`;
  const [before, after] = [buildSelectList("INT", "FLOAT", 9), buildSelectList("BIGINT", "DOUBLE", 20)];
  const project = await createModelProject(`SELECT ${before} FROM sales`, ["iceberg"]);
  await expectSuccess(project.run());
  project.write({ "schemas/all.ts": createModelFile(`SELECT ${after} FROM sales`) });
  await expectSuccess(project.backfill({ from: formatDay(3) }));
  await assertReadersReturn(project, buildExpectedSql(after), { readers: ["iceberg"] });
  const where = "id = 2 AND ratio = 0.5 AND money = 2.00";
  const { rows, files } = await readTable("iceberg", { table: getTablePath(project, "iceberg", "t"), where });
  await assertSameRows(rows, buildExpectedSql(after, 2, 2), where);
  assert.is(files, 1);
});

readerTest("partitions that were built before Iceberg was turned on have their ds and hour, midnight too", async () => {
  const project = await createTestProject({
    "schemas/all.ts": toSchemaFile(defineSales('grain: "hour"')),
    "landing/sales/a.csv": createSalesFile([0, 1, 0, "00:30"], [1, 1, 0, "01:30"]),
  });
  await expectSuccess(project.run());
  project.write({
    "fde.config.ts": toConfigFile({ publish: ["iceberg"] }),
    "landing/sales/b.csv": createSalesFile([2, 1, 0, "02:30"]),
  });
  await expectSuccess(project.run());
  for (const [where, hours] of [
    [undefined, [0, 1, 2]],
    ["hour = 0", [0]],
  ]) {
    const { rows } = await readTable("iceberg", {
      table: getTablePath(project, "iceberg", "sales"),
      where,
      columns: ["id", "ds", "hour"],
    });
    await assertSameRows(
      rows,
      `SELECT id, DATE '${formatDay(1)}' AS ds, id AS hour FROM unnest([${hours}]) AS t(id)`,
      where,
    );
  }
  const unselected = { table: getTablePath(project, "iceberg", "sales"), where: "hour = 1", columns: ["id"] };
  await assertSameRows((await readTable("iceberg", unselected)).rows, "SELECT 1 AS id", "hour is not selected");
});

readerTest("an emptied table has no rows and all its columns, and a table may change its grain", async () => {
  const project = await createModelProject("SELECT id FROM sales");
  await expectSuccess(project.run());
  project.write({ "schemas/all.ts": createModelFile("SELECT id, 1 AS one FROM sales WHERE false") });
  await expectSuccess(project.backfill());
  await assertReadersReturn(project, buildExpectedSql("id, 1 AS one", 1, 0));
  project.write({ "schemas/all.ts": createModelFile("SELECT id FROM sales", 'grain: "all"') });
  await expectSuccess(project.backfill());
  await assertReadersReturn(project, "SELECT unnest([1, 2, 3]) AS id");
});

readerTest("each retained commit can be read, through checkpoints and gc, and no other engine may write", async () => {
  const project = await createTestProject({
    "fde.config.ts": toConfigFile({ publish: ["iceberg", "delta"] }),
    "schemas/all.ts": toSchemaFile(defineSales()),
    ...createDailySalesFiles([1, 2]),
  });
  await expectSuccess(project.run());
  project.write({ "landing/sales/late.csv": createSalesFile([9, 1, 9]) });
  await expectSuccess(project.run());
  for (const commit of listDays(3, 23)) await project.rollback(2 - (commit % 2));
  const [iceberg, delta] = ["iceberg", "delta"].map((format) => getTablePath(project, format, "sales"));
  const assertIds = async (commit, ids) => {
    for (const [reader, request] of [
      ["iceberg", { table: iceberg, version: commit }],
      ["delta_sql", { table: delta, version: commit && commit - 1 }],
      ["delta_arrow", { table: delta, version: commit && commit - 1 }],
    ])
      await assertSameRows(
        `SELECT id FROM (${(await readTable(reader, request)).rows})`,
        `SELECT unnest([${ids}]) AS id`,
        reader,
      );
  };
  await assertIds(2, [1, 2, 9]);
  await assertIds(22, [1, 2, 9]);
  await assertIds(undefined, [1, 2]);
  await project.gc({ retention: "0h" });
  await assertIds(undefined, [1, 2]);
  assert.match((await tryReadTable("iceberg", { table: iceberg, version: 22 })).error, /Snapshot not found/);
  assert.type((await tryReadTable("delta_sql", { table: delta, version: 21 })).error, "string");
  assert.match((await tryReadTable("delta_delete", { table: delta })).error, /fdeIsTheOnlyWriter/);
  await expectSuccess(project.run());
  await assertIds(undefined, [1, 2, 9]);
  assert.equal((await project.verify()).findings, []);
});

test.run();
