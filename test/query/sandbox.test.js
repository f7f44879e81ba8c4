import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { Engine } from "../../src/engine/engine.ts";
import { assertQueryAllowed, lockConfiguration } from "../../src/query/sandbox.ts";
import { formatFileList, quoteLiteral } from "../../src/sql/quote.ts";
import { createProjectDirectory, expectError } from "../support/project.js";

const directory = join(createProjectDirectory(), "odd [1]");
mkdirSync(directory);
const [tablePath, otherPath, outputPath] = ["table.csv", "other.csv", "made.csv"].map((name) => join(directory, name));
for (const path of [tablePath, otherPath]) writeFileSync(path, "n\n7\n");

const createEngine = () => new Engine({ timezone: "UTC", tempDir: "", threads: 1 });

test("only one query over the lake's views passes the check", async () => {
  const engine = createEngine();
  const checkQuery = (sql) => assertQueryAllowed(engine, sql, ["orders", "pg_plans"]);
  const quotedPath = quoteLiteral(otherPath);
  const rejectedQueriesByMessage = {
    "only a SELECT": [
      `COPY orders TO ${quoteLiteral(outputPath)}`,
      `ATTACH ${quoteLiteral(outputPath)}`,
      "CREATE TABLE t AS FROM orders",
      "SET threads = 1",
      "EXPLAIN FROM orders",
      "SELECT 1; DROP VIEW orders",
    ],
    "2 statements": ["SELECT 1; SELECT 2"],
    "reads only the lake's tables": [
      `FROM ${quotedPath}`,
      `FROM read_text(${quotedPath})`,
      `FROM glob(${quoteLiteral(`${directory}/*`)})`,
      `SELECT (SELECT n FROM read_csv(${quotedPath})) FROM orders`,
      `DESCRIBE FROM ${quotedPath}`,
      `PIVOT ${quotedPath} ON n IN (7)`,
      "FROM query('SELECT 1')",
      "FROM duckdb_settings()",
      "FROM pg_settings",
      "FROM information_schema.views",
      "WITH RECURSIVE pg_settings AS (FROM pg_settings UNION ALL FROM pg_settings WHERE false) FROM pg_settings",
      "SELECT current_setting('threads')",
      "SELECT 'threads'.current_setting()",
      "SELECT list_transform(['threads'], lambda x: CURRENT_SETTING(x))",
      "SELECT getenv('HOME')",
      "SELECT json_serialize_plan('SELECT 1')",
      "SHOW threads",
      `WITH c AS (COPY (FROM orders) TO ${quotedPath}) SELECT 1`,
    ],
    'Did you mean "orders"': ["FROM ordres"],
  };
  for (const [message, queries] of Object.entries(rejectedQueriesByMessage))
    for (const sql of queries) assert.match((await expectError(checkQuery(sql))).message, message, sql);
  for (const sql of [
    "WITH o AS (FROM Orders) SELECT *, now() FROM o, range(3), unnest([1]);",
    "SUMMARIZE orders",
    "FROM pg_plans",
  ])
    await checkQuery(sql);
  await engine.close();
});

test("a locked engine accesses only the allowed files, even without the query check", async () => {
  const engine = createEngine();
  await lockConfiguration(engine, [tablePath]);
  assert.equal(await engine.queryRows(`FROM read_csv(${formatFileList([tablePath])})`), [{ n: 7n }]);
  for (const sql of [`FROM read_csv(${formatFileList([otherPath])})`, `COPY (SELECT 1) TO ${quoteLiteral(outputPath)}`])
    assert.match((await expectError(engine.run(sql))).message, "Permission Error", sql);
  assert.match((await expectError(engine.run("SET enable_external_access = true"))).message, "locked");
  assert.equal([existsSync(outputPath), readFileSync(otherPath, "utf8")], [false, "n\n7\n"]);
  await engine.close();
});

test.run();
