import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { test } from "uvu";
import * as assert from "uvu/assert";
import {
  createFile,
  createFileSpec,
  getEngine,
  getReader,
  readFiles,
  tempDirectory,
  writeQueryToFile,
} from "./support.js";

const COLUMNS = { user_id: "INTEGER", name: "VARCHAR" };
const CLEAN_CSV = 'user_id,name\n1,"a,b"\n2,é\n';
const EXPECTED_ROWS = [
  ["1", "a,b"],
  ["2", "é"],
];
/** More rows than an inspection samples. */
const LONG_CSV = `user_id,name\n${"1,a\n".repeat(5000)}`;

const VARIANTS = {
  CRLF: CLEAN_CSV.replaceAll("\n", "\r\n"),
  CR: CLEAN_CSV.replaceAll("\n", "\r"),
  "mixed line ends": CLEAN_CSV.replace("\n", "\r\n"),
  "no last line end": CLEAN_CSV.trim(),
  "a byte-order mark": `\uFEFF${CLEAN_CSV}`,
  semicolons: "user_id;name\n1;a,b\n2;é\n",
  tabs: "user_id\tname\n1\ta,b\n2\té\n",
  "a sep= line": "sep=^\nuser_id^name\n1^a,b\n2^é\n",
  "another header": '"Name ",User ID\n"a,b",1\né,2\n',
  "a header of two lines": '"user\nid",name\r\n1,"a,b"\r\n2,é\r\n',
  "title rows": `Users; "all" of them\n\n# name\n${CLEAN_CSV}`,
  "empty rows": 'user_id,name\n\n1,"a,b"\n  \n,\n2,é\n,\n\n',
  "trailing separators": 'user_id,name,\n1,"a,b",\n2,é\n',
  padding: '"user_id", "name"\n1, "a,b"\n2, é\n',
  gzip: gzipSync(CLEAN_CSV),
};
for (const [variant, content] of Object.entries(VARIANTS)) {
  test(`a file with ${variant} gives the rows of a clean one`, async () => {
    const { rows, bad, problem } = await readFiles(content, COLUMNS);
    assert.equal(problem ?? [rows, bad], [EXPECTED_ROWS, []]);
  });
}

test("a record has the same index and ordinal whatever is read with it", async () => {
  const { allRows } = await readFiles(
    [CLEAN_CSV, "", VARIANTS["title rows"], CLEAN_CSV, "user_id,name\n", VARIANTS.CRLF],
    COLUMNS,
  );
  assert.equal(allRows.map((row) => `${row.__file}.${row.__row}`).join(" "), "0.1 0.2 2.1 2.2 3.1 3.2 5.1 5.2");
});

test("ordinals follow the file when several threads could read it", async () => {
  const largeFile = await writeQueryToFile(
    "SELECT i + 1 AS user_id, repeat('x', 150) AS name FROM range(250000) t(i)",
    "FORMAT csv",
  );
  const [reader, spec] = [getReader(), createFileSpec(COLUMNS)];
  const [{ layout }] = await reader.inspect([largeFile], spec);
  const sql = await reader.select(
    [
      { ...largeFile, layout },
      { ...largeFile, layout },
    ],
    spec,
    true,
  );
  assert.equal(await getEngine().queryRows(`SELECT count(*) AS n FROM (${sql}) WHERE user_id = __row`), [
    { n: 500000n },
  ]);
});

test("a query of one column converts no other", async () => {
  const { sql } = await readFiles(CLEAN_CSV, { user_id: "DECIMAL(9,2)", name: "VARCHAR" });
  const plan = JSON.stringify(await getEngine().queryRows(`EXPLAIN (FORMAT json) SELECT name FROM (${sql})`));
  assert.not.match(plan, /DECIMAL|JOIN/);
});

test("only an unquoted empty field is null, in both a direct scan and a normalized copy", async () => {
  for (const title of ["", "Title\n"]) {
    const { rows } = await readFiles(`${title}user_id,name\n"",x\n1,""\n2,\n3,5" pipe\n4,"""q"""`, COLUMNS);
    assert.equal(rows, [
      [null, "x"],
      ["1", ""],
      ["2", null],
      ["3", '5" pipe'],
      ["4", '"q"'],
    ]);
  }
});

test("a bad row is reported with its physical line number", async () => {
  const body = 'user_id,name\r\n1,"a\r\nb"\r\n\r\n,\r\nx,c\r\n';
  assert.match((await readFiles(body, COLUMNS)).bad[0], 'line 6: column "user_id": "x" is not an INTEGER.');
  assert.match((await readFiles(`Title\r\n\r\n${body}`, COLUMNS)).bad[0], "line 8: ");
});

test("a row with too few or too many fields is bad, even beyond the sample", async () => {
  assert.match((await readFiles(`${CLEAN_CSV}3`, COLUMNS)).bad[0], "line 4: it has 1 field where 2 are expected");
  const { bad, rows } = await readFiles(`${LONG_CSV}2,b,c\n3,d\r\n4`, COLUMNS);
  assert.equal(
    [rows.length, ...bad.map((text) => text.slice(0, 19))],
    [5003, "line 5002: it has 3", "line 5004: it has 1"],
  );
});

test("broken quoting is never read as a value", async () => {
  assert.match((await readFiles(`${LONG_CSV}2,"b\n3,c\n`, COLUMNS)).problem, "line 5002 opens a quote");
  const escaped = 'user_id,name\n1,"say \\"hi\\" now"\n';
  assert.match((await readFiles(escaped, COLUMNS)).bad[0], /line 2: .*`escape`/);
  assert.equal((await readFiles(escaped, COLUMNS, { escape: "\\" })).rows, [["1", 'say "hi" now']]);
  assert.equal((await readFiles('user_id,name\n1,"Al" B\n', COLUMNS, { quote: false })).rows, [["1", '"Al" B']]);
});

test("a missing field is an error unless optional, and an undeclared field is reported", async () => {
  assert.match((await readFiles("user_id,nme\n1,a", COLUMNS)).problem, 'no field "name". Did you mean "nme"?');
  const { rows, undeclared } = await readFiles("uid,age\n1,2", {
    user_id: { type: "INTEGER", fields: ["user_id", "uid"] },
    name: { type: "VARCHAR", optional: true },
  });
  assert.equal([rows, undeclared], [[["1", null]], ["age"]]);
});

test("an exact header match takes precedence, and two normalized matches are rejected", async () => {
  assert.equal((await readFiles("UserId,user_id,name\n1,2,a", COLUMNS)).rows, [["2", "a"]]);
  assert.match((await readFiles("UserId,user id,name\n1,2,a", COLUMNS)).problem, '"UserId" and "user id" both match');
});

test("without a header, columns are taken in order", async () => {
  assert.equal((await readFiles("\uFEFF1;a,b\n2;é", COLUMNS, { header: false })).rows, EXPECTED_ROWS);
  assert.match((await readFiles("1,a\n", COLUMNS)).problem, "`header: false`");
});

test("text that is not UTF-8 is rejected unless `encoding` is set", async () => {
  const windows1252Bytes = Buffer.from(`${LONG_CSV}2,\xe9\x80\n`, "latin1");
  assert.match((await readFiles(windows1252Bytes, COLUMNS)).problem, /line 5002 is not utf-8 .*`encoding`/);
  assert.equal((await readFiles(windows1252Bytes, COLUMNS, { encoding: "windows-1252" })).rows.at(-1), ["2", "é€"]);
  const utf16Bytes = Buffer.from(CLEAN_CSV, "utf16le");
  assert.match((await readFiles(utf16Bytes, COLUMNS)).problem, /line 3 is not utf-8 .*utf-16le/);
  assert.equal((await readFiles(utf16Bytes, COLUMNS, { encoding: "utf-16le" })).rows, EXPECTED_ROWS);
});

test("a truncated compressed file is rejected", async () => {
  const query = "SELECT i AS user_id, md5(i::VARCHAR) AS name FROM range(20000) t(i)";
  for (const compression of ["gzip", "zstd"]) {
    const completeFile = await writeQueryToFile(query, `FORMAT csv, COMPRESSION ${compression}`);
    assert.is((await readFiles(completeFile, COLUMNS)).rows.length, 20000);
    assert.match((await readFiles(readFileSync(completeFile.local).subarray(0, -999), COLUMNS)).problem, "truncated");
  }
});

test("a path is neither a glob nor a partition", async () => {
  const directory = join(tempDirectory, "c0=9", "name=z");
  mkdirSync(directory, { recursive: true });
  await createFile("user_id,name\n7,other", "a.csv", join(directory, "a1'.csv.gz"));
  assert.equal(
    (await readFiles(createFile(CLEAN_CSV, "a.csv", join(directory, "a[1]'*.csv.gz")), COLUMNS)).rows,
    EXPECTED_ROWS,
  );
});

test("a long line is read, and one over the limit is rejected", async () => {
  const [[, longValue]] = (await readFiles(`user_id,name\n1,${"x".repeat(3 << 20)}\n`, COLUMNS)).rows;
  assert.is(longValue.length, 3 << 20);
  assert.match(
    (await readFiles(`user_id,name\n1,${"x".repeat(17 << 20)}`, COLUMNS)).problem,
    "line 2 is longer than the limit",
  );
});

test("a file that decompresses beyond the limit is rejected", async () => {
  const bomb = await writeQueryToFile(
    "SELECT 1 AS user_id, repeat('x', 9000) AS name FROM range(32000)",
    "FORMAT csv, COMPRESSION zstd",
  );
  assert.match((await readFiles(bomb, COLUMNS)).problem, "decompresses to more than the limit");
});

test.run();
