import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { createTestProject, runCli } from "../support/project.js";

const { cli, dir } = await createTestProject({});

async function getQueryOutput(sql, ...args) {
  const { status, stdout, stderr } = await cli("query", sql, ...args);
  assert.equal([status, stderr], [0, ""]);
  return stdout;
}

test("numbers keep every digit in every format", async () => {
  const sql = "SELECT 9007199254740993 AS a, 12345678901234567890.10 AS b, 0.1::FLOAT AS c, [-9007199254740993] AS d";
  const cells = ["9007199254740993", "12345678901234567890.10", "0.1", "[-9007199254740993]"];
  assert.is(
    await getQueryOutput(sql, "--json"),
    `[\n{${cells.map((cell, index) => `"${"abcd"[index]}":${cell}`)}}\n]\n`,
  );
  assert.is(await getQueryOutput(sql, "--format", "csv"), `a,b,c,d\n${cells}\n`);
  assert.is((await getQueryOutput(sql)).split("\n")[1], cells.join("  "));
});

test("JSON is valid for no rows, many chunks, and values that JSON lacks", async () => {
  const queryJson = async (sql) => JSON.parse(await getQueryOutput(sql, "--format", "json"));
  assert.equal(await queryJson("SELECT 1 WHERE false"), []);
  assert.equal(
    await queryJson("FROM range(5000) t(n)"),
    Array.from({ length: 5000 }, (_, n) => ({ n })),
  );
  assert.equal(
    await queryJson(`SELECT 'nan'::DOUBLE AS a, DATE '2024-01-02' AS b, {'x': NULL} AS c, 1 AS "q""", 2 AS a`),
    [{ a: "NaN", b: "2024-01-02", c: { x: null }, 'q"': 1, "a:1": 2 }],
  );
});

test("infinite dates and timestamps print as infinity in every format", async () => {
  const types = ["DATE", "TIMESTAMP", "TIMESTAMPTZ", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS", "TIMESTAMPTZ_NS"];
  const sql = `SELECT ${types.flatMap((type) => [`'infinity'::${type}`, `'-infinity'::${type}`])}`;
  const cells = types.flatMap(() => ["infinity", "-infinity"]);
  assert.equal(Object.values(JSON.parse(await getQueryOutput(sql, "--json"))[0]), cells);
  assert.is((await getQueryOutput(sql, "--format", "csv")).split("\n")[1], cells.join());
  const nested = "SELECT MAP {'infinity'::DATE: [{d: '-infinity'::DATE}]} AS m";
  assert.is((await getQueryOutput(nested)).split("\n")[1], '{"infinity":[{"d":"-infinity"}]}');
});

test("CSV quotes fields where required, and distinguishes an empty string from null", async () => {
  const sql = `SELECT 'a,b' AS "x,y", 'say "hi"' AS q, 'one' || chr(10) || 'two' AS n, '' AS e, NULL AS z`;
  assert.is(await getQueryOutput(sql, "--format", "csv"), '"x,y",q,n,e,z\n"a,b","say ""hi""","one\ntwo","",\n');
});

test("CSV escapes text that a spreadsheet would evaluate as a formula, but not numbers", async () => {
  const sql = `SELECT '=1+1' AS "=a", '@x' AS b, '+A1' AS c, '-A1' AS d, '-5' AS e, -5 AS f`;
  assert.is(await getQueryOutput(sql, "--format", "csv"), "'=a,b,c,d,e,f\n'=1+1,'@x,'+A1,'-A1,-5,-5\n");
});

test("a table aligns wide characters and numbers, and escapes control characters", async () => {
  const sql = "FROM (VALUES ('日本', 1), (chr(27) || '[2J', 100), ('a' || chr(10) || chr(155), NULL)) t(name, n)";
  assert.equal((await getQueryOutput(sql)).split("\n"), [
    "name          n",
    "日本          1",
    "\\u001b[2J   100",
    "a\\n\ufffd       NULL",
    "(3 rows)",
    "",
  ]);
});

test("a truncated table reports the truncation", async () => {
  const lines = (await getQueryOutput("FROM range(10001)")).trimEnd().split("\n");
  assert.is(lines.at(-2).trim(), "9999");
  assert.match(lines.at(-1), /^\(10,001 rows, of which the first 10,?000 are shown/);
});

test("--output takes its format from the file's name, unless --format names one", async () => {
  const queryToFile = async (name, ...args) => {
    assert.is(await getQueryOutput("SELECT 1 AS n", "--output", join(dir, name), ...args), "");
    return readFileSync(join(dir, name), "utf8");
  };
  assert.is(await queryToFile("out.CSV"), "n\n1\n");
  assert.is(await queryToFile("out.json"), '[\n{"n":1}\n]\n');
  assert.is(await queryToFile("out.json", "--format", "csv"), "n\n1\n");
});

test("a query that fails on a late row leaves the output file unchanged", async () => {
  const path = join(dir, "kept.csv");
  writeFileSync(path, "kept");
  const sql = "SELECT if(n < 99999, n, error('too far')) FROM range(100000) t(n)";
  const { status, stderr } = await cli("query", sql, "--output", path);
  assert.equal([status, readFileSync(path, "utf8")], [2, "kept"]);
  assert.match(stderr, "too far");
});

test("a reader that closes the pipe early, as head does, causes no error", async () => {
  const onStart = ({ stdout }) => stdout.once("data", () => stdout.destroy());
  const { status, stderr } = await runCli(["-C", dir, "query", "FROM range(500000)", "--format", "csv"], { onStart });
  assert.equal([status, stderr], [0, ""]);
});

test.run();
