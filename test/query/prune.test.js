import { test } from "uvu";
import * as assert from "uvu/assert";
import { createTestProject, expectSuccess, formatDay, listDays, toSchemaFile } from "../support/project.js";
import { interceptStore } from "../support/stores.js";
import { createSalesFile, defineSales, totals } from "../support/tables.js";

const [D1, D2, D3] = listDays(1, 3).map((day) => `'${formatDay(day)}'`);
/** `sales` has 8 files, at 03:00 and 12:00 of 4 days. `totals` has one for each of the 3 whole days. */
const project = await createTestProject({
  "schemas/all.ts": toSchemaFile(defineSales('grain: "hour"'), totals),
  "landing/sales/all.csv": createSalesFile(
    ...listDays(1, 4).flatMap((day) => [
      [day, day, day, "03:00"],
      [10 + day, day, 10 * day],
    ]),
  ),
});
await expectSuccess(project.run());

/** Each query, and how many files it may open. */
const QUERIES = [
  [`FROM sales WHERE ds = ${D2}`, 2],
  [`FROM sales WHERE ds = ${D2} AND hour = 3 AND amount > 0`, 1],
  [`FROM sales WHERE ds BETWEEN ${D1} AND ${D2} AND hour IN (12, 13)`, 2],
  [`FROM sales WHERE ds = ${D1} OR hour = 3`, 5],
  [`FROM sales WHERE ds = ${D1} OR amount = 30`, 8],
  [`FROM sales WHERE NOT (ds = ${D1} AND amount = 1)`, 8],
  [`FROM sales WHERE dayofmonth(ds) % 2 = 0`, 4],
  [`FROM sales WHERE ds < current_date AND ds = ${D2}`, 2],
  [`SELECT count(*), sum(amount) FROM sales WHERE ds > '2030-01-01'`, 0],
  [`FROM SALES S WHERE s.DS = ${D2}`, 2],
  [`FROM sales totals, totals sales WHERE sales.ds = ${D2}`, 9],
  [`FROM sales a, sales b WHERE a.ds = ${D1} AND b.ds = ${D3}`, 4],
  [`FROM sales a, sales b WHERE a.ds = ${D1}`, 8],
  [`FROM sales t(ds, b, c, d, e) WHERE ds::VARCHAR = '2'`, 8],
  [`SELECT ds + 1 AS ds FROM sales WHERE ds = ${D2}`, 2],
  [`SELECT total AS hour FROM totals WHERE hour = 22`, 3],
  [`SELECT ds + 1 AS later FROM sales WHERE later = ${D2} AND hour = 3`, 4],
  [`FROM (SELECT ds + 1 AS ds FROM sales) sales WHERE sales.ds = ${D2}`, 8],
  [`FROM (SELECT ds, lag(total) OVER (ORDER BY ds) FROM totals) WHERE ds = ${D2}`, 3],
  [`FROM totals JOIN sales USING (ds) WHERE ds = ${D2}`, 3],
  [`FROM (SELECT '2024-1-2' AS ds) JOIN sales USING (ds) WHERE ds::VARCHAR = '2024-1-2'`, 8],
  [`FROM totals t LEFT JOIN sales s ON s.ds = t.ds WHERE s.ds IS NULL`, 11],
  [`FROM totals t LEFT JOIN sales s ON s.ds = t.ds + 1 WHERE t.ds = ${D1}`, 9],
  [`FROM sales s RIGHT JOIN totals t ON s.ds = t.ds WHERE coalesce(s.ds, ${D1}) = ${D1}`, 11],
  [`FROM sales FULL JOIN totals USING (ds) WHERE ds = ${D1} AND hour IS NULL`, 11],
  [`FROM sales s ASOF JOIN totals t ON s.ds >= t.ds WHERE t.ds = ${D1}`, 11],
  [`FROM sales s ANTI JOIN totals t ON s.ds = t.ds + 1 WHERE ds < ${D3}`, 7],
  [`FROM totals POSITIONAL JOIN (VALUES (1), (2), (3)) WHERE ds = ${D2}`, 3],
  [`FROM totals WHERE ds = (SELECT max(ds) FROM totals)`, 3],
  [`SELECT (SELECT sum(total) FROM totals) FROM totals WHERE ds = ${D1}`, 3],
  [`FROM totals t WHERE EXISTS (FROM sales WHERE t.ds = ${D1} AND amount = 40)`, 11],
  [`FROM totals WHERE ds IN (SELECT ds - 1 FROM sales WHERE ds = ${D3})`, 5],
  [`WITH one AS (FROM sales WHERE ds = ${D1}) FROM one UNION ALL FROM sales WHERE ds = ${D3}`, 4],
  [`WITH sales AS (SELECT ds + 1 AS ds FROM sales) FROM sales WHERE ds = ${D2}`, 8],
  [`FROM sales WHERE ds = ${D1} UNION ALL FROM temp.sales`, 8],
  [`FROM sales WHERE ds = ${D1} UNION ALL FROM query_table('sales')`, 8],
  [`FROM sales WHERE ds = ${D1} UNION ALL FROM query('FROM sales')`, 8],
  [`FROM sales WHERE ds = ${D1} UNION ALL FROM sales_latest`, 3],
  [`SELECT count(*) FILTER (WHERE ds = ${D1}), count(*) FROM sales`, 8],
  [`FROM sales WHERE ds = ${D1}; FROM sales`, 8],
  [`SELECT count(*) FROM information_schema.columns WHERE table_name = 'sales'`, 0],
  ["SHOW TABLES", 0],
];

test("a query opens only the files that it may need, and returns the same rows as without pruning", async () => {
  let openedCount;
  const wrapStore = interceptStore((name, perform, [keys]) => {
    if (name === "localize") openedCount += keys.filter((key) => key.endsWith(".parquet")).length;
    return perform();
  });
  const querySortedRows = async (sql, options) => (await project.rows(sql, options)).map(String).sort();
  for (const [sql, expectedCount] of QUERIES) {
    openedCount = 0;
    // Nothing is pruned where there are several statements.
    assert.equal(await querySortedRows(sql, { wrapStore }), await querySortedRows(`SET threads = 1; ${sql}`), sql);
    assert.is(openedCount, expectedCount, `${sql} opened ${openedCount}`);
  }
});

test("a table can be named in a string", async () => {
  assert.equal(await project.rows("SELECT count(*) FROM query('FROM totals WHERE total > 11')"), [[2]]);
  assert.equal(await project.rows("SELECT count(*) FROM query_table('totals')"), [[3]]);
});

test.run();
