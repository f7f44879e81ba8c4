import { test } from "uvu";
import * as assert from "uvu/assert";
import { model } from "../../src/definition/builders.ts";
import { compileTables, defineStaticEntity } from "./support.js";

test("the columns of SQL are traced to those of its inputs", async () => {
  // The sources of each output column, then after the bar the columns that determine the rows.
  const cases = {
    "SELECT a + b AS x, x * 2 AS y, 1 AS z FROM t WHERE k > 0": "t.a t.b, t.a t.b,  | t.k",
    "WITH u(p, q) AS (SELECT b, a FROM t) SELECT q FROM (FROM u) AS v": "t.a | ",
    "SELECT * EXCLUDE (k) REPLACE (a + k AS a) RENAME (b AS z) FROM t": "t.a t.k, t.b | ",
    "SELECT * FROM t JOIN u USING (k)": "t.k, t.a, t.b, u.c, u.l | t.k u.k",
    "SELECT k, u.k AS j FROM t FULL JOIN u USING (k)": "t.k u.k, u.k | t.k u.k",
    "SELECT x.* FROM t AS x ANTI JOIN u ON a = c": "t.k, t.a, t.b | t.a u.c",
    "SELECT (SELECT max(c) FROM u WHERE u.k = t.k) AS m FROM t": "t.k u.c u.k | ",
    "SELECT a FROM t WHERE EXISTS (FROM u WHERE c = b)": "t.a | t.b u.c",
    "SELECT a, count(*) AS n, sum(b) AS s FROM t GROUP BY ALL": "t.a, , t.b | t.a",
    "SELECT sum(b) OVER (ORDER BY k) AS s FROM t ORDER BY a LIMIT 1": "t.b t.k | t.a",
    "SELECT a, b FROM t UNION ALL BY NAME SELECT c AS b, k AS z FROM u": "t.a, t.b u.c, u.k | ",
    "SELECT a FROM t EXCEPT SELECT c FROM u": "t.a | t.a u.c",
    "SELECT e, list_transform(l, lambda c: c + 1) AS m FROM u, unnest(l) AS x(e)": "u.l, u.l | u.l",
    "WITH RECURSIVE r(x, y) AS (SELECT a, b FROM t UNION SELECT y, x FROM r) SELECT x FROM r": "t.a t.b | ",
    "SELECT COLUMNS('a') FROM t": "t.a t.b t.k | t.a t.b t.k",
  };
  const tables = await compileTables([
    defineStaticEntity("t", { k: "int", a: "int", b: "int" }),
    defineStaticEntity("u", { k: "int", c: "int", l: "int[]" }),
    ...Object.keys(cases).map((sql, index) => model(`m${index}`, { sql })),
  ]);
  for (const [index, [sql, expected]] of Object.entries(cases).entries()) {
    const { inputs, lineage } = tables[`m${index}`];
    const formatOrigins = (origins) =>
      origins
        .map((origin) => inputs[origin[0]].table + origin.slice(1))
        .sort()
        .join(" ");
    assert.is(`${lineage.columns.map(formatOrigins).join(", ")} | ${formatOrigins(lineage.rows)}`, expected, sql);
  }
});

test.run();
