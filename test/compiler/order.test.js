import { test } from "uvu";
import * as assert from "uvu/assert";
import { aggregate, dedupe, derive, model, rollup, select } from "../../src/definition/builders.ts";
import {
  compileTables,
  computeRowLines,
  createEngine,
  defineEvents,
  defineStaticEntity,
  getCompileErrors,
} from "./support.js";

const engine = createEngine();
const sources = [
  defineEvents("e", { k: "int", t: "int", a: "varchar", b: "int" }),
  defineStaticEntity("rate", { k: "int", t: "int", rate: "int" }),
];

/** A query or stages, and its expected rows. In `e`, `t` ties within each `k`, and `a` and `b` sort in opposite directions. */
const CASES = [
  ["SELECT k, a, b FROM e QUALIFY row_number() OVER (PARTITION BY k ORDER BY t DESC) = 1", "1|x|3 2|p|5"],
  ["SELECT k, arg_max(a, t) AS a, arg_max(b, t) AS b FROM e GROUP BY k", "1|x|3 2|p|5"],
  ["SELECT k, first(a ORDER BY t DESC) AS a, first(b ORDER BY t DESC) AS b FROM e GROUP BY k", "1|x|3 2|p|5"],
  ["SELECT any_value(a) AS a, any_value(b) AS b, last(a) AS z FROM e", "p|5|z"],
  ["SELECT first(COLUMNS('^(a|b)$')) FROM e WHERE k = 2", "p|5"],
  ["SELECT map(list(a), list(b)) AS m FROM e WHERE k = 1", "{x=3, y=2, z=1}"],
  [
    "SELECT string_agg(DISTINCT t::VARCHAR, '') AS s, list(DISTINCT k) AS l, string_agg(a, '') AS u FROM e",
    "12|[1, 2]|pqxyz",
  ],
  ["SELECT mode(b) AS m, mode() WITHIN GROUP (ORDER BY a) AS w, max_by(a, t, 2) AS n FROM e", "1|p|[q, p]"],
  [
    "SELECT ARRAY(SELECT a FROM e) AS l, ARRAY(SELECT a FROM e ORDER BY t DESC) AS m",
    "[p, q, x, y, z]|[p, q, x, y, z]",
  ],
  ["SELECT ARRAY(SELECT DISTINCT b FROM e ORDER BY 1 DESC LIMIT 2) AS l", "[5, 4]"],
  ["SELECT DISTINCT ON (k) k, a FROM e ORDER BY k, t DESC", "1|x 2|p"],
  ["SELECT DISTINCT ON (k) * EXCLUDE (ts) FROM e", "1|1|z|1 2|2|p|5"],
  ["SELECT * EXCLUDE (ts) FROM e ORDER BY t DESC LIMIT 2", "1|2|x|3 1|2|y|2"],
  ["SELECT a FROM e LIMIT 1 OFFSET 1", "q"],
  ["SELECT k, count(*) AS n FROM e WHERE t = 2 GROUP BY k ORDER BY n DESC LIMIT 1", "1|2"],
  ["SELECT * FROM (SELECT t, a FROM e) UNION ALL SELECT 2, 'm' ORDER BY t DESC LIMIT 2", "2|m 2|p"],
  ["SELECT t, a FROM e ORDER BY COLUMNS('^t$') DESC LIMIT 1", "2|p"],
  ["SELECT k + 1 AS g, row_number() OVER (ORDER BY count(*)) AS n FROM e WHERE t = 2 GROUP BY g", "2|1 3|2"],
  ["SELECT k, count(*) AS c, row_number() OVER (ORDER BY count(*)) AS n FROM e WHERE t = 2 GROUP BY k", "1|2|1 2|2|2"],
  [
    "SELECT a, lag(a) OVER w AS p, rank() OVER w AS r FROM e WHERE k = 1 WINDOW w AS (ORDER BY t)",
    "x|z|2 y|x|2 z|null|1",
  ],
  [
    "SELECT a, sum(b) OVER w AS s, rank() OVER w AS r FROM e WHERE k = 1 WINDOW w AS (ORDER BY t ROWS 1 PRECEDING)",
    "x|4|2 y|5|2 z|1|1",
  ],
  [
    "SELECT a, sum(b) OVER (ORDER BY t) AS s, list(a) OVER (ORDER BY t) AS l FROM e WHERE k = 1",
    "x|6|[z, x, y] y|6|[z, x, y] z|1|[z]",
  ],
  [
    "SELECT DISTINCT first_value(a) OVER w AS a, first_value(b) OVER w AS b FROM e WINDOW w AS (PARTITION BY k ORDER BY t DESC)",
    "p|5 x|3",
  ],
  ["SELECT a, last_value(nullif(a, 'y') IGNORE NULLS) OVER (ORDER BY b) AS l FROM e WHERE k = 1", "x|x y|z z|z"],
  [
    "SELECT DISTINCT arg_max(a, t) OVER () AS m, list(DISTINCT k) OVER () AS l, mode(a) OVER () AS o FROM e",
    "x|[1, 2]|z",
  ],
  ["SELECT rate.rate, row_number() OVER (ORDER BY k) AS n FROM rate WHERE t = 2", "20|1 30|2"],
  ["WITH n AS (SELECT k, count(*) AS n FROM e WHERE t = 2 GROUP BY k) SELECT n.* FROM n ORDER BY n.n LIMIT 1", "1|2"],
  ["SELECT a, rate FROM e ASOF JOIN rate USING (k, t)", "x|20 y|20 z|10"],
  ["SELECT a, r.rate FROM e ASOF LEFT JOIN rate r ON r.k = e.k AND e.t > r.t - 1 WHERE b > 2", "p|null q|null x|20"],
  [[dedupe({ by: "k", keep: "t desc" }), select("a", "b")], "p|5 x|3"],
  [[derive({ n: "row_number() over (order by t desc)" }), select("a", "n")], "p|1 q|2 x|3 y|4 z|5"],
  [[aggregate({ by: "k", columns: { a: "arg_max(a, t)", c: "arg_max(b, t)" } })], "1|x|3 2|p|5"],
  [[aggregate({ by: "k", columns: { names: "list(a)", sizes: "list(b)" } })], "1|[x, y, z]|[3, 2, 1] 2|[p, q]|[5, 4]"],
  [[rollup("rate", { on: "k", columns: { r: "arg_max(rate, t)" } }), select("r")], "20 20 20 null null"],
];

test.after(() => engine.close());

test("an order-dependent construct returns the same rows for any input order", async () => {
  const definitions = CASES.map(([body], index) =>
    model(`m${index}`, { grain: "day", ...(typeof body === "string" ? { sql: body } : { from: "e", stages: body }) }),
  );
  const tables = await compileTables([...sources, ...definitions]);
  for (const order of ["1, 2, 3", "1 DESC, 2 DESC, 3 DESC", "3 DESC", "hash(t)"]) {
    await engine.run(`
      CREATE OR REPLACE TABLE e AS SELECT *, TIMESTAMP '2024-01-01' AS ts, 0 AS __q
      FROM (VALUES (1, 1, 'z', 1), (1, 2, 'y', 2), (1, 2, 'x', 3), (2, 2, 'q', 4), (2, 2, 'p', 5)) v(k, t, a, b) ORDER BY ${order};
      CREATE OR REPLACE TABLE rate AS SELECT *, 0 AS __q
      FROM (VALUES (1, 1, 10), (1, 2, 20), (1, 2, 30)) v(k, t, rate) ORDER BY ${order}`);
    for (const [index, [body, expectedRows]] of CASES.entries()) {
      const lines = await computeRowLines(engine, tables, `m${index}`, [1]);
      assert.is(lines.map((line) => line.slice("1|".length)).join(" "), expectedRows, JSON.stringify(body));
    }
  }
});

test("a construct that cannot be ordered, or depends on more than its inputs, is rejected with a suggested fix", async () => {
  const rejectedCases = [
    ["SELECT row_number() OVER () AS n FROM (FROM e ORDER BY t)", /row_number does not inherit.*ORDER BY of its own/],
    ["WITH s AS (FROM e ORDER BY t) SELECT list(a) AS l FROM s", /list does not inherit/],
    ["SELECT a FROM (FROM e ORDER BY t) LIMIT 1", /LIMIT does not inherit/],
    ["SELECT DISTINCT * EXCLUDE (a) FROM e LIMIT 1", /List the columns/],
    ["SELECT sum(b) OVER (ORDER BY t ROWS 1 PRECEDING EXCLUDE TIES) AS s FROM e", /Use a GROUPS frame/],
    ["SELECT a FROM e ASOF JOIN rate ON b >= rate", /ASOF JOIN.*left.x >= right.y/],
    ["SELECT a FROM e POSITIONAL JOIN rate", /Join on a key/],
    ["SELECT approx_quantile(b, 0.5) AS q FROM e", /Use quantile_cont/],
    ["SELECT fill(b) OVER (ORDER BY t) AS q FROM e", /fill depends on the order/],
    ["SELECT a FROM e USING SAMPLE 1", /a sample gives other rows/],
    ["SELECT a FROM e TABLESAMPLE 10%", /a sample gives other rows/],
    ...[
      "now()",
      "current_timestamp",
      "LOCALTIMESTAMP",
      "current_date",
      "current_localtimestamp()",
      "age(ts)",
      "ts.age()",
    ]
      .concat("ago(INTERVAL 1 DAY)", "(SELECT main.today())")
      .map((call) => [`SELECT ${call} AS x FROM e`, /reads the clock.*Use \$ds/]),
    ["SELECT a FROM e ORDER BY random()", /random gives another value/],
    ["SELECT current_setting('threads') AS x", /depends on the machine/],
    ["FROM query('select now()')", /query\(...\) reads outside the project/],
    ["FROM read_csv('a.csv')", /read_csv\(...\) reads outside the project/],
    ["FROM 'a/path'", /"a\/path" is not a table of this project/],
    ["FROM e_latest", /Read "e"/],
    ["SELECT $hour AS h FROM e", /\$hour has no value at grain "day"/],
    ["DELETE FROM e", /only a SELECT/],
  ];
  const errors = await getCompileErrors([
    ...sources,
    ...rejectedCases.map(([sql], index) => model(`m${index}`, { sql })),
  ]);
  for (const [index, [sql, message]] of rejectedCases.entries()) assert.match(errors[`m${index}`] ?? sql, message);
});

test.run();
