import { test } from "uvu";
import * as assert from "uvu/assert";
import { listRevisions } from "../../src/compiler/revisions/revisions.ts";
import { parseQuery } from "../../src/engine/ast.ts";
import { createEngine } from "./support.js";

const engine = createEngine();
const createUngroupedAggregate = (sql) => ({ kind: "aggregate", by: [], columns: { x: sql } });

/** A query or a stage, and the revision that it needs. */
const CASES = [
  ["SELECT sum(v) AS t FROM e UNION ALL SELECT sum(w) FROM f", "empty-aggregate"],
  ["SELECT DISTINCT max(v) AS t FROM e", "empty-aggregate"],
  ["WITH c AS (SELECT sum(v) AS t FROM e) FROM c ORDER BY t", "empty-aggregate"],
  ["SELECT sum(v) AS t FROM e"],
  ["SELECT t + 1 AS u FROM (SELECT sum(v) AS t FROM e)"],
  ["SELECT count(*) AS n FROM e UNION ALL SELECT count(*) FROM f"],
  ["SELECT k, sum(v) AS t FROM e GROUP BY ALL ORDER BY t"],
  ["SELECT DISTINCT k FROM e WHERE v = (SELECT max(v) FROM e)"],
  ["SELECT lead(v ORDER BY ts) OVER () AS n FROM e", "window-frame"],
  ["SELECT rank(ORDER BY v) OVER (ORDER BY k ROWS 1 PRECEDING) AS n FROM e", "window-frame"],
  ["SELECT lead(v) OVER (ORDER BY ts) AS n, first_value(v ORDER BY ts) OVER () AS f FROM e"],
  [{ kind: "derive", columns: { n: "row_number(ORDER BY v) OVER (ORDER BY k)" } }, "window-frame"],
  [
    { kind: "union", table: "f", stages: [{ kind: "filter", condition: "ntile(2 ORDER BY v) OVER () = 1" }] },
    "window-frame",
  ],
  [createUngroupedAggregate("wavg(coalesce(v, 5), 1)"), "padding"],
  [{ kind: "aggregate", by: [], columns: { x: "(SELECT count(coalesce(v, 5)))" } }, "padding"],
  [{ kind: "aggregate", by: [], columns: { x: "(SELECT sum(i) FROM range(3) t(i))" } }],
  [{ kind: "rollup", table: "f", on: ["k"], columns: { x: "geomean(ours.v)" } }, "padding"],
  [createUngroupedAggregate("wavg(coalesce(v, 5), w)")],
  [createUngroupedAggregate("geomean(v::DOUBLE + 1)")],
  [{ ...createUngroupedAggregate("wavg(coalesce(v, 5), 1)"), by: ["k"] }],
];

test.after(() => engine.close());

test("only a model that release 0.1.0 could compute wrongly has a revision", async () => {
  for (const [body, ...expected] of CASES) {
    const [definition, tree] =
      typeof body === "string" ? [{}, await parseQuery(engine, body)] : [{ stages: [body] }, {}];
    assert.equal(await listRevisions(engine, definition, tree, "day"), expected, JSON.stringify(body));
  }
});

test.run();
