import { readFileSync } from "node:fs";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { createFile, createFileSpec, getEngine, getReader, readFiles, writeQueryToFile } from "./support.js";

test("each file is converted from its own types", async () => {
  const selects = ["1 AS a", "1.75 AS a", "'x' AS b, 19.99::DOUBLE AS A", "'2.5' AS a", "1.239::DOUBLE AS a"];
  const { rows, bad } = await readFiles(
    selects.map((list) => writeQueryToFile(`SELECT ${list}`)),
    { a: "DECIMAL(12,2)" },
  );
  assert.equal(rows.flat(), ["1.00", "1.75", "19.99", "2.50", null]);
  assert.match(bad.join(), /^row 1: column "a": "1.239" is not a DECIMAL\(12,2\)/);
});

test("typed values are never rounded or wrapped", async () => {
  const source = writeQueryToFile(
    "FROM (VALUES (2::DOUBLE, 5::BIGINT, [1.0]), (1.5, 5, [1]), (2, 1e10, [1]), (2, 5, [1.5])) t(a, b, c)",
  );
  const { rows, bad } = await readFiles(source, { a: "INTEGER", b: "INTEGER", c: "INTEGER[]" });
  assert.equal(rows, [
    ["2", "5", "[1]"],
    [null, "5", "[1]"],
    ["2", null, "[1]"],
    ["2", "5", null],
  ]);
  assert.equal(
    bad.map((text) => text.slice(0, 17)),
    ['row 2: column "a"', 'row 3: column "b"', 'row 4: column "c"'],
  );
});

test("instants, wall-clock times and epochs are converted to the project's time zone", async () => {
  const source = writeQueryToFile(`SELECT TIMESTAMPTZ '2022-12-01 00:30:00Z' AS a, TIMESTAMP '2022-12-01 00:30:00' AS b,
    TIMESTAMP_NS '2022-12-01 09:30:00' AS c, 1669854600000 AS d, TIMESTAMP_NS '2022-12-01 09:30:00.000000001' AS e`);
  const type = "TIMESTAMP";
  const columns = { a: type, b: { type, zone: "UTC" }, c: type, d: { type, formats: ["epoch_ms"] }, e: type };
  const { rows, bad } = await readFiles(source, columns, { timezone: "Asia/Tokyo" });
  assert.equal(rows, [[...Array(4).fill("2022-12-01 09:30:00"), null]]);
  assert.match(bad[0], "TIMESTAMP_NS");
});

test("field paths select struct members, and no column shadows the file index", async () => {
  const source = await writeQueryToFile(
    "SELECT {'Home Town': {'a,b': 1.0}, z: 2} AS u, 7 AS file_index, 8 AS file_row_number",
  );
  const columns = {
    a: { type: "INTEGER", fields: ["u.home_town.a,b"] },
    u: 'STRUCT("z" BIGINT, "home_town" STRUCT("a,b" INTEGER))',
    file_index: "INTEGER",
  };
  const { allRows } = await readFiles([source, source], columns);
  const row = { a: "1", u: "{'z': 2, 'home_town': {'a,b': 1}}", file_index: "7", __bad: null, __row: "1" };
  assert.equal(allRows, [
    { ...row, __file: "0" },
    { ...row, __file: "1" },
  ]);
});

test("matching types are read with no conversion, in one call", async () => {
  const sources = ["1", "2"].map((value) => writeQueryToFile(`SELECT ${value} AS a, [DATE '2022-01-01'] AS b`));
  const { sql } = await readFiles(sources, { a: "INTEGER", b: "DATE[]" });
  assert.not.match(sql, /CASE|UNION/);
});

test("a corrupt file is rejected without affecting the others", async () => {
  const validFile = await writeQueryToFile("SELECT md5(i::VARCHAR) AS a FROM range(1000) t(i)");
  const bytes = readFileSync(validFile.local);
  const files = [
    validFile,
    await createFile(bytes.subarray(0, -20)),
    await createFile(Buffer.from(bytes).fill(255, bytes.length - 200, bytes.length - 8)),
    validFile,
  ];
  const inspections = await getReader().inspect(files, createFileSpec({ a: "VARCHAR" }));
  assert.equal(
    inspections.map(({ problem }) => problem?.slice(0, 30)),
    [undefined, ...Array(2).fill("it is not a valid Parquet file"), undefined],
  );
  assert.match(
    (await readFiles(Buffer.from(bytes).fill(255, 4, 60), { a: "VARCHAR" })).problem,
    "not a valid Parquet file",
  );
  assert.match(
    (await readFiles(createFile("<html>", "a.parquet"), { a: "VARCHAR" })).problem,
    "does not start as parquet",
  );
});

test("every column has exactly its declared type, with or without files", async () => {
  const columns = {
    a: "SMALLINT",
    b: "JSON",
    c: "TIMESTAMP WITH TIME ZONE",
    d: "UUID",
    e: "VARCHAR[]",
    f: "BLOB",
    g: "TIME",
  };
  const optional = Object.fromEntries(Object.entries(columns).map(([name, type]) => [name, { type, optional: true }]));
  for (const sources of [[], [writeQueryToFile("SELECT 1 AS a, [1] AS b, [2] AS e"), "a\n1", '{"a":1}', ""]]) {
    const resultColumns = await getEngine().queryRows(`DESCRIBE ${(await readFiles(sources, optional)).sql}`);
    assert.equal(
      resultColumns.map((row) => row.column_type),
      [...Object.values(columns), "INTEGER", "VARCHAR", "BIGINT"],
    );
  }
});

test("a file that has the declared types is read by one plain SELECT", async () => {
  const { sql, rows } = await readFiles(await writeQueryToFile("SELECT 1 AS a, 'x' AS b"), {
    a: "INTEGER",
    b: "VARCHAR",
  });
  assert.equal([sql.match(/SELECT|CASE|CAST/g), rows], [["SELECT"], [["1", "x"]]]);
});

test.run();
