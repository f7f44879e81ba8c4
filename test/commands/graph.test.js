import { test } from "uvu";
import * as assert from "uvu/assert";
import { GRAPH_FORMATS } from "../../src/cli/format-graph.ts";
import { createTestProject, expectError, toSchemaFile } from "../support/project.js";

const project = await createTestProject({
  "aliases.json": '{ "arr": "arr_v2" }',
  "schemas/all.ts": toSchemaFile(
    `entity("user", { mode: "incremental", key: "id", source: files("c/{ds}.csv"), bootstrap: files("b.csv"), changes: {},
      columns: { id: "int", cents: "int", mrr: { type: "double", sql: "cents / 100" }, plan: "varchar" } })`,
    `model("arr", { sql: "SELECT count(*) AS arr FROM user" })`,
    `model("arr_v2", { from: "user", stages: [aggregate({ by: "plan", columns: { arr: "sum(mrr) * 12" } })] })`,
    `model("report", { from: "arr", stages: [rename({ 'a"]; <b>&\\\\': "arr" })] })`,
    `model("large", { from: "arr", stages: [filter("arr > 9"), select("plan")] })`,
  ),
});
const formatGraph = async (subject, format = "text") => GRAPH_FORMATS[format](await project.graph(subject));

test("hidden tables are merged into their owner, and promoted names resolve", async () => {
  assert.equal(await formatGraph(), [
    "user_changes",
    "user             <- user_changes",
    "arr_v1           <- user",
    "arr_v2 (as arr)  <- user",
    "report           <- arr_v2",
    "large            <- arr_v2",
  ]);
  assert.equal(await formatGraph("arr_v1"), [
    "arr_v1",
    "comes from:",
    "  user",
    "    user_changes",
    "read by: nothing",
  ]);
  assert.match((await expectError(project.graph("arr.ar"))).message, 'Did you mean "arr"');
  assert.match((await expectError(project.graph("user$carry"))).message, "There is no table");
});

test("a column is traced upstream through an entity and a computed column, and downstream to its readers", async () => {
  assert.equal(await formatGraph("arr.ARR"), [
    "arr_v2.arr (as arr)",
    "comes from:",
    "  user.mrr",
    "    user_changes.mrr",
    "      user_changes.cents",
    "rows decided by:",
    "  user.plan",
    "read by:",
    '  report.a"]; <b>&\\',
    "  large (its rows)",
  ]);
});

test("names are escaped in Mermaid and DOT", async () => {
  assert.match((await formatGraph("arr.arr", "mermaid")).join("\n"), '["report.a#34;#93;#59; #60;b#62;#38;#92;"]');
  assert.match((await formatGraph("arr.arr", "dot")).join("\n"), '[label="report.a\\"]; <b>&amp;\\\\"];');
});

test.run();
