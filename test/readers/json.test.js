import { gzipSync } from "node:zlib";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { toJsonLines } from "../support/project.js";
import { createFile, createFileSpec, getEngine, getReader, readFiles } from "./support.js";

const COLUMNS = { id: "BIGINT", city: { type: "VARCHAR", fields: ["home.city"] } };
const RECORDS = [
  { id: 1, home: { city: "é" } },
  { id: 2, home: null },
];
const EXPECTED_ROWS = [
  ["1", "é"],
  ["2", null],
];
const LINES = toJsonLines(RECORDS);
/** More records than an inspection samples. */
const LONG_LINES = LINES.repeat(200);

const VARIANTS = {
  lines: LINES,
  "lines with CRLF and gaps": `\r\n${LINES.replaceAll("\n", "\r\n \r\n")}`,
  "lines with CR": LINES.replaceAll("\n", "\r"),
  "lines after a byte-order mark": `\uFEFF${LINES}`,
  gzip: gzipSync(LINES),
  "an array": JSON.stringify(RECORDS, null, 2),
  "indented objects": RECORDS.map((record) => JSON.stringify(record, null, 2)).join("\n"),
  "keys in other cases": '{"ID":1,"Home":{"City":"é"}}\n{"id":2}',
  "dotted keys": '{"id":1,"home.city":"é"}\n{"id":2}',
};
for (const [variant, content] of Object.entries(VARIANTS)) {
  test(`JSON as ${variant} gives the same rows`, async () => {
    const { rows, bad, problem } = await readFiles(content, COLUMNS);
    assert.equal(problem ?? [rows, bad], [EXPECTED_ROWS, []]);
  });
}

test("`records` selects the array, and error messages suggest it", async () => {
  const document = JSON.stringify({ n: [1], page: { items: RECORDS } });
  assert.equal((await readFiles(document, COLUMNS, { records: "page.items" })).rows, EXPECTED_ROWS);
  assert.equal((await readFiles('{"items": []}', COLUMNS, { records: "items" })).rows, []);
  assert.match((await readFiles(document, COLUMNS)).problem, /"page.items", set `records`/);
  assert.match((await readFiles(document, COLUMNS, { records: "page" })).problem, 'no array at "page"');
});

test("numbers keep all their digits", async () => {
  const columns = { a: "BIGINT", b: "DECIMAL(38,20)", c: "VARCHAR", d: "JSON" };
  const exact = ["9007199254740993", "1.00000000000000000001", "1.10", '{"x":0.12345678901234567891}'];
  const record = `{"a":${exact[0]}.0,"b":${exact[1]},"c":${exact[2]},"d":${exact[3]}}`;
  for (const content of [record, `[${record}]`]) assert.equal((await readFiles(content, columns)).rows, [exact]);
});

test("numbers beyond the sample keep all their digits", async () => {
  for (const [type, literal, value = literal] of [
    ["BIGINT", "9007199254740993"],
    ["BIGINT", "9007199254740993.0", "9007199254740993"],
    ["DECIMAL(18,2)", "1000000000000000.01"],
    ["VARCHAR", "1.10"],
  ]) {
    assert.equal((await readFiles(`${'{"a":1}\n'.repeat(200)}{"a":${literal}}`, { a: type })).rows.at(-1), [value]);
  }
});

test("a bad value is reported by line number, or in an array by record number", async () => {
  const columns = { a: "DECIMAL(12,2)" };
  assert.match((await readFiles('{"a":1}\n\n{"a":1.239}', columns)).bad[0], 'line 3: column "a": "1.239" is not a');
  assert.match((await readFiles('[{"a":1},\n\n{"a":true}]', columns)).bad[0], 'record 2: column "a": "true"');
  assert.match(
    (await readFiles(`${'{"a":1}\n'.repeat(200)}{"a":"12x"}`, columns)).bad[0],
    'line 201: column "a": "12x"',
  );
});

test("beyond the sample, no value is rounded or coerced to a number, and no key is missed", async () => {
  const readLastValue = async (typicalValue, lastLine, column) => {
    const { rows, bad } = await readFiles(`${`{"a_b":${typicalValue}}\n`.repeat(1000)}${lastLine}`, { a_b: column });
    return bad[0]?.replace(/ is not.*/, "") ?? rows.at(-1)[0];
  };
  const formatExpectedError = (value) => `line 1001: column "a_b": "${value}"`;
  for (const type of ["DOUBLE", "DECIMAL(9,2)", "INTEGER"]) {
    assert.is(await readLastValue(1, '{"a_b" : true}', type), formatExpectedError(true));
  }
  for (const type of ["DECIMAL(9,2)", "INTEGER"]) {
    assert.is(
      await readLastValue(1, '{"a_b":1.000000000000000000001}', type),
      formatExpectedError("1.000000000000000000001"),
    );
  }
  assert.is(await readLastValue(1, '{"a_b":1e999}', "DOUBLE"), formatExpectedError("1e999"));
  assert.is(await readLastValue("[1]", '{"a_b":[0.12345678901234567891]}', "JSON"), "[0.12345678901234567891]");
  for (const key of ["A_B", "a b", "\\u0041B"])
    assert.is(await readLastValue(1, `{"x":0, "${key}":2}`, "INTEGER"), "2");
  assert.equal((await readFiles(`${LONG_LINES}{"ID":3,"Home":{"CITY":"x"}}`, COLUMNS)).rows.at(-1), ["3", "x"]);
});

test("a well-formed file is scanned directly, regardless of its undeclared fields", async () => {
  const createRecord = (index) => ({
    id: index,
    home: { city: 'a,"ID":true' },
    price: index / 7,
    cost: 1.25,
    [`k${index % 500}`]: true,
  });
  const content = toJsonLines(Array.from({ length: 5000 }, (_, index) => createRecord(index)));
  const source = await createFile(gzipSync(content));
  const [{ layout }] = await getReader().inspect(
    [source],
    createFileSpec({ ...COLUMNS, price: "DOUBLE", cost: "DECIMAL(9,2)" }),
  );
  assert.equal(layout.direct, { numeric: [false, false, true, true] });
});

test("gzip that is truncated or has a wrong checksum is rejected", async () => {
  for (const text of [LONG_LINES.repeat(10), `id\n${"1\n".repeat(20000)}`]) {
    const compressed = gzipSync(text);
    const corrupt = Buffer.from(compressed);
    corrupt[corrupt.length - 6] ^= 1;
    for (const content of [corrupt, ...[1, 8, 30].map((removedLength) => compressed.subarray(0, -removedLength))])
      assert.match((await readFiles(content, { id: "BIGINT" })).problem, "truncated or corrupt");
  }
});

test("whatever a scan of all columns would raise, a scan of one raises too", async () => {
  const spec = createFileSpec({ ...COLUMNS, price: "DOUBLE", at: "DATE" });
  const typicalLines = toJsonLines(Array(200).fill({ ...RECORDS[0], price: 1.5, at: "2022-01-01" }));
  for (const lastLine of ['{"home":"none"}', '{"home":[1]}']) {
    const source = await createFile(typicalLines + lastLine);
    const [{ layout }] = await getReader().inspect([source], spec);
    const sql = await getReader().select([{ ...source, layout }], spec, false);
    const outcome = await getEngine()
      .queryRows(`SELECT max("at") FROM (${sql})`)
      .catch((error) => error);
    assert.is(outcome.fault, "data");
  }
});

test("an invalid line is a bad row, and an invalid document rejects the file", async () => {
  const { bad, rows } = await readFiles(`${LONG_LINES}[1]\n{"id":3,"ho`, COLUMNS);
  assert.is(rows.length, 402);
  assert.match(bad.join("\n"), /^line 401: \[1\] is not a JSON object.*\nline 402: .* is not valid JSON/);
  const array = JSON.stringify(Array(200).fill(RECORDS[0]), null, 1);
  for (const removedLength of [1, 2, 12])
    assert.match((await readFiles(array.slice(0, -removedLength), COLUMNS)).problem, /^line \d+ is not valid/);
});

test("a field is absent only if the whole file lacks it", async () => {
  for (const optional of [false, true]) {
    const { rows } = await readFiles(`${LONG_LINES}{"Late-Key":5}`, { late_key: { type: "INTEGER", optional } });
    assert.equal(rows.at(-1), ["5"]);
  }
  assert.match((await readFiles(LONG_LINES, { late: "INTEGER" })).problem, 'no field "late"');
  assert.is((await readFiles(LONG_LINES, { late: { type: "INTEGER", optional: true } })).rows.length, 400);
});

test("a file may switch between a column's declared field names", async () => {
  const { rows } = await readFiles(`${LONG_LINES}{"key":3}`, { id: { type: "INTEGER", fields: ["key", "id"] } });
  assert.equal(rows.slice(-2), [["2"], ["3"]]);
});

test("field paths select from arrays and from values that are also read whole", async () => {
  const columns = {
    whole: { type: "JSON", fields: ["p"] },
    y: { type: "DOUBLE", fields: ["p.xy[1]"] },
    xy: { type: "INTEGER[]", fields: ["p.xy"] },
    file_index: "JSON",
  };
  const record = '{"p":{"xy":[1,2],"z":0},"file_index":"x","extra":1}';
  for (const content of [record, `\uFEFF${record}`]) {
    const { rows, undeclared } = await readFiles([content, content], columns);
    assert.equal(rows, Array(2).fill(['{"xy":[1,2],"z":0}', "2.0", "[1, 2]", '"x"']));
    assert.ok(undeclared.includes("extra"));
  }
});

test("a decimal comma in strings does not affect JSON numbers", async () => {
  assert.equal((await readFiles('{"a":"1,5"}\n{"a":1.234}', { a: "DOUBLE" })).rows, [["1.5"], ["1.234"]]);
});

test("nesting beyond the limit is rejected", async () => {
  const deeplyNested = `{"id":${"[".repeat(100000)}`;
  for (const content of [deeplyNested, `[${deeplyNested}`])
    assert.match((await readFiles(content, COLUMNS)).problem, "nested deeper");
});

test.run();
