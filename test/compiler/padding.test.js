import { test } from "uvu";
import * as assert from "uvu/assert";
import { aggregate, lookup, model, rollup, select } from "../../src/definition/builders.ts";
import { runDuckDb } from "../support/duckdb.js";
import { compileTables, computeRowLines, createEngine, defineEvents, defineStaticEntity } from "./support.js";

const engine = createEngine();
const CREATE_EVENTS = `CREATE TABLE e AS SELECT *, TIMESTAMP '2024-01-02' AS ts, 1 AS __q
  FROM (VALUES (1, 4, 1), (1, 2, 3)) t(k, v, w)`;
await engine.run(`${CREATE_EVENTS}; CREATE TABLE d AS SELECT *, 0 AS __q FROM (VALUES (1, 8), (2, 9)) t(k, x)`);
const sources = [defineEvents("e", { k: "int", v: "int", w: "int" }), defineStaticEntity("d", { k: "int", x: "int" })];

const FAILS_ON_NULL = "CASE WHEN v IS NULL THEN error('a padding row') ELSE v END";
const CALLS = [
  "count(*)",
  "count(coalesce(v, 5))",
  "wavg(coalesce(v, 5), coalesce(w, 1))",
  "weighted_avg(3, 2)",
  "v.wavg(coalesce(w, 1))",
  "round(geomean(coalesce(v, 5)), 6)",
  "main.geometric_mean(1)",
  "list(coalesce(v, 5) ORDER BY v)",
  "string_agg(DISTINCT coalesce(v, 5)::VARCHAR, '-' ORDER BY coalesce(v, 5)::VARCHAR)",
  "quantile_disc(coalesce(v, 5), 0.5)",
  "percentile_disc(0.5) WITHIN GROUP (ORDER BY coalesce(v, 5))",
  "mode() WITHIN GROUP (ORDER BY coalesce(w // 9, 5))",
  "count(*) FILTER (WHERE v IS NULL)",
  "(SELECT count(coalesce(v, 5)))",
  "(SELECT sum(coalesce(v, 5)) + wavg(coalesce(v, 5), 1) FROM range(1))",
  "(SELECT sum(i) + count(*) FROM range(3) t(i))",
  "(SELECT sum(range) FROM range(3))",
  "sum((SELECT sum(i) FROM unnest([v, 1]) t(i)))",
  `sum(${FAILS_ON_NULL})`,
  `count(*) FILTER (WHERE ${FAILS_ON_NULL} > 2)`,
];
const columns = Object.fromEntries(CALLS.map((call, index) => [`c${index}`, call]));

/** Returns the values of `CALLS` in plain DuckDB, over the rows of `e` for which `condition` holds. */
async function getExpectedValues(condition) {
  const items = CALLS.map((call) => `(${call})::VARCHAR`);
  const [, [row]] = await runDuckDb([CREATE_EVENTS, `SELECT ${items} FROM e WHERE ${condition}`]);
  return row.map(String).join("|");
}

async function computeLines(definition, days) {
  const tables = await compileTables([...sources, model("m", { grain: "day", ...definition })]);
  return computeRowLines(engine, tables, "m", days);
}

test.after(() => engine.close());

test("an aggregate stage sees exactly its input's rows, also in an empty period", async () => {
  assert.equal(await computeLines({ from: "e", stages: [aggregate({ columns })] }, [1, 2]), [
    `1|${await getExpectedValues("false")}`,
    `2|${await getExpectedValues("true")}`,
  ]);
});

test("a rollup sees exactly the matching rows", async () => {
  const stages = [rollup("e", { on: "k", columns: { ...columns, own: "wavg(ours.x, 1)" } })];
  assert.equal(await computeLines({ from: "d", ranges: { e: {} }, stages }, [2]), [
    `2|1|8|${await getExpectedValues("k = 1")}|8.0`,
    `2|2|9|${await getExpectedValues("k = 2")}|null`,
  ]);
});

test("a lookup does not evaluate its columns for a row with no match", async () => {
  const stages = [lookup("e", { on: "k", match: "theirs.w = 1", columns: { y: FAILS_ON_NULL } }), select("k", "y")];
  assert.equal(await computeLines({ from: "d", ranges: { e: {} }, stages }, [2]), ["2|1|4", "2|2|null"]);
});

test.run();
