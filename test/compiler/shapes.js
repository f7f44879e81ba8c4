// Daily models over the tables of oracle.js: events `e(id, k, v, s, l)` and `f(id, k, w)`, and static `d(k, v, label)`.
const splitQueries = (text) => text.trim().split(/\s*\n\s*/);

export const BATCHED = splitQueries(`
  SELECT * FROM e
  SELECT id, v * 2 AS x, CASE WHEN v BETWEEN 1 AND 2 THEN 'y' END AS y FROM e WHERE k IS NULL OR s LIKE 'a%'
  SELECT id, list_transform(l, lambda x: x + v) AS m FROM e
  SELECT k, count(*) AS n, sum(v) AS t, count(DISTINCT s) AS u FROM e GROUP BY k
  SELECT k, s, avg(v) AS a FROM e GROUP BY ALL HAVING count(*) > 1
  SELECT k % 2 AS odd, median(v) AS m FROM e GROUP BY 1
  SELECT k, list(v) AS vs, string_agg(DISTINCT s, '') AS ss, arg_max(id, v) AS top, mode(s) AS m FROM e GROUP BY k
  SELECT k, count(*) FILTER (WHERE v > 1) AS n FROM e GROUP BY k
  SELECT count(*) AS n FROM e
  SELECT count(*) AS n, count(DISTINCT k) AS u, sum(v) AS t, coalesce(max(v), -1) AS m, count(v) + 1 AS c FROM e
  SELECT count(*) AS n, list(v) AS vs, count_if(v > 1) AS c, approx_count_distinct(k) AS a FROM e WHERE v > 3
  SELECT regr_count(v, k) AS r, entropy(v) AS h, bool_and(v > 0) AS b, histogram(s) AS g, product(v) AS p FROM e
  SELECT count(*) AS n FROM e GROUP BY ALL
  SELECT count(*) AS n FROM (SELECT k FROM e GROUP BY k)
  SELECT count(*) AS n FROM e JOIN f USING (k)
  SELECT DISTINCT k, s FROM e
  SELECT DISTINCT ON (k) k, id FROM e ORDER BY k, v DESC
  SELECT id FROM e ORDER BY v DESC LIMIT 2
  SELECT * FROM e ORDER BY v LIMIT 2 OFFSET 1
  SELECT id FROM e ORDER BY v OFFSET 3
  SELECT DISTINCT k FROM e ORDER BY k NULLS FIRST LIMIT 2
  SELECT k, sum(v) AS t FROM e GROUP BY k ORDER BY t DESC LIMIT 1
  SELECT id FROM e ORDER BY ALL DESC LIMIT 2
  SELECT id FROM e LIMIT 0
  SELECT sum(v) AS t FROM (SELECT v FROM e ORDER BY v DESC LIMIT 3)
  SELECT id, row_number() OVER () AS n, rank() OVER (ORDER BY v) AS r, count(*) OVER () AS c FROM e
  SELECT id, lag(v) OVER w AS p, sum(v) OVER w AS t, first_value(s) OVER w AS f FROM e WINDOW w AS (PARTITION BY k ORDER BY v)
  SELECT id, sum(v) OVER (ORDER BY v ROWS 1 PRECEDING) AS t, ntile(2) OVER (ORDER BY v) AS h FROM e
  SELECT * FROM e QUALIFY row_number() OVER (PARTITION BY k ORDER BY v DESC) = 1
  SELECT k, sum(v) / sum(sum(v)) OVER () AS share FROM e GROUP BY k
  SELECT e.id, label FROM e JOIN d USING (k)
  SELECT e.id, label FROM e LEFT JOIN d ON e.k = d.k
  SELECT label, count(id) AS n FROM d LEFT JOIN e USING (k) GROUP BY label
  SELECT e.id, w FROM e JOIN f ON e.k IS NOT DISTINCT FROM f.k
  SELECT e.id, w FROM e LEFT JOIN f ON e.k = f.k AND w > v
  SELECT e.id, w FROM e LEFT JOIN f ON v < w
  SELECT e.id FROM e LEFT JOIN f USING (k) WHERE w IS NULL
  SELECT id FROM e ANTI JOIN f USING (k)
  SELECT label FROM d ANTI JOIN e USING (k)
  SELECT a.id, b.id AS other FROM e a JOIN e b ON a.k = b.k AND a.id < b.id
  SELECT e.id, w, label FROM e LEFT JOIN f USING (k) LEFT JOIN d USING (k)
  SELECT e.id, w FROM e RIGHT JOIN f USING (k)
  SELECT e.id, w FROM e RIGHT JOIN f ON e.k = f.k AND v < w
  SELECT k, e.id, w FROM e FULL JOIN f USING (k)
  SELECT e.id, w FROM e FULL JOIN f ON e.k = f.k AND v < w
  SELECT e.id, label FROM e FULL JOIN d ON e.k = d.k
  SELECT k, a, b FROM (SELECT k, sum(v) AS a FROM e GROUP BY k) FULL JOIN (SELECT k, sum(w) AS b FROM f GROUP BY k) USING (k)
  SELECT id, label FROM e NATURAL JOIN d
  SELECT k FROM e UNION ALL SELECT k FROM f
  SELECT k FROM e UNION SELECT k FROM f UNION SELECT k FROM d
  SELECT k, v FROM e UNION ALL BY NAME SELECT w, k FROM f
  SELECT k FROM e EXCEPT SELECT k FROM f
  SELECT k FROM e EXCEPT ALL SELECT k FROM f
  SELECT k FROM e INTERSECT SELECT k FROM f
  SELECT k FROM e INTERSECT ALL SELECT k FROM f
  SELECT k FROM e UNION ALL SELECT -1
  SELECT k FROM e UNION ALL SELECT k FROM f ORDER BY k DESC LIMIT 3
  WITH g AS (SELECT k, sum(v) AS t FROM e GROUP BY k) SELECT a.k, b.t FROM g a LEFT JOIN g b ON a.k = b.k + 1
  WITH g AS MATERIALIZED (SELECT k FROM e), h AS (SELECT k + 1 AS k FROM g) FROM g UNION ALL FROM h
  WITH e AS (SELECT k, v FROM e WHERE v > 1) SELECT k, sum(v) AS t FROM e GROUP BY k
  WITH g AS (SELECT k FROM d) SELECT id FROM e JOIN g a USING (k) JOIN g b USING (k)
  SELECT id, n FROM e JOIN (VALUES (1, 'one'), (2, 'two')) t(k, n) USING (k)
  SELECT id FROM e WHERE k IN (1, 2)
  SELECT id FROM e WHERE k IN (SELECT k FROM f)
  SELECT id FROM e WHERE k NOT IN (SELECT k FROM f)
  SELECT id, k IN (SELECT k FROM f) AS found FROM e
  SELECT id FROM e WHERE k NOT IN (SELECT k FROM f WHERE k IS NOT NULL)
  SELECT id FROM e WHERE v > ALL (SELECT w FROM f)
  SELECT label FROM d WHERE k IN (SELECT k FROM e GROUP BY k HAVING count(*) > 1)
  SELECT id FROM e WHERE EXISTS (SELECT 1 FROM f WHERE f.k = e.k)
  SELECT id FROM e WHERE NOT EXISTS (SELECT * FROM f WHERE f.k = e.k AND w > v)
  SELECT id, $ds AS d, $start AS a, $end AS b FROM e WHERE ts >= $start + INTERVAL 2 HOUR
  SELECT $ds + 1 AS next
  SELECT label, $ds AS d FROM d
  SELECT id, label FROM e LEFT JOIN d ON e.k = d.k AND day($ds) > d.k
  SELECT k, count(*) FILTER (WHERE ds = $ds) AS today, count(*) AS n FROM e GROUP BY k
  SELECT count(*) FILTER (WHERE ds = $ds) AS today, count(*) AS n FROM e
  SELECT k, sum(CASE WHEN ds = $ds THEN v END) AS today, min($ds - ds) AS age FROM e GROUP BY k
  SELECT $ds, k, count(*) AS n FROM e GROUP BY ALL
  SELECT $ds AS ds, k, count(*) AS n FROM e GROUP BY k
  SELECT $ds AS ds, count(*) AS n FROM e
  SELECT $ds - ds AS age, count(*) AS n FROM e GROUP BY 1
  SELECT $ds - ds AS age, count(*) AS n FROM e GROUP BY ALL
  SELECT k, $ds - max(ds) AS age FROM e GROUP BY k HAVING min(ds) < $ds
  SELECT k, $ds - max(ds) AS age FROM e GROUP BY ALL
  SELECT id, sum(CASE WHEN ds = $ds THEN v END) OVER (PARTITION BY k) AS t FROM e
  SELECT id, rank() OVER (ORDER BY $ds - ds) AS r FROM e
  SELECT id, unnest(l) AS x FROM e
  SELECT id, x FROM e, unnest(l) t(x)
  SELECT id, regexp_split_to_table(s, '') AS c, generate_subscripts(l, 1) AS i FROM e
  SELECT h, count(id) AS n FROM range(3) t(h) LEFT JOIN e ON hour(ts) = h GROUP BY h
  SELECT h FROM generate_series($start, $end, INTERVAL 12 HOUR) t(h)
  SELECT count(*) AS n FROM e GROUP BY ()
  SELECT count(*) AS n FROM e HAVING count(*) < 7
  SELECT count(*) AS n FROM e ORDER BY n LIMIT 1
  SELECT count(*) AS n, rank() OVER (ORDER BY count(*)) AS r FROM e
  SELECT n + 1 AS m FROM (SELECT count(*) AS n FROM e)
  SELECT count(*) AS n FROM e UNION ALL SELECT count(*) FROM f
  SELECT $ds, count(*) AS n FROM e GROUP BY ALL
  SELECT $ds AS d, count(*) AS n FROM e GROUP BY 1
  SELECT $ds AS d, count(*) AS n FROM e GROUP BY $ds
  SELECT label, EXISTS (FROM e) AS busy FROM d
  SELECT e.id, w FROM e JOIN f ON true
  SELECT id FROM e SEMI JOIN f USING (k)
  SELECT e.id, w FROM e, f WHERE e.k = f.k
  SELECT e.id, label FROM e CROSS JOIN d
  SELECT id FROM e WHERE v = (SELECT max(v) FROM e)
  SELECT id, (SELECT count(*) FROM f) AS n FROM e
  SELECT k, sum(v) / (SELECT sum(v) FROM e) AS share FROM e GROUP BY k
  SELECT (SELECT count(*) FROM e) AS a, (SELECT count(*) FROM f) AS b
  SELECT a, b FROM (SELECT count(*) AS a FROM e), (SELECT count(*) AS b FROM f)
  WITH t AS (SELECT sum(v) AS total FROM e) SELECT id, v / total AS share FROM e, t
  SELECT max($ds) AS m FROM e
  SELECT k, count($ds) AS m FROM e GROUP BY k
  SELECT e.id, w FROM e ASOF LEFT JOIN f ON e.k = f.k AND e.v >= f.w
  SELECT k FROM (SELECT day($ds)::INT AS k) SEMI JOIN e USING (k)
  SELECT * EXCLUDE (d.k, d.v) FROM e JOIN f USING (k, ds, ts, id) RIGHT JOIN d ON e.v = d.v
  SELECT e.* EXCLUDE (k, v), d.* FROM e LEFT JOIN d ON e.k = d.k
  SELECT * FROM e FULL JOIN f USING (k, id, ts, ds) ORDER BY v LIMIT 3
  SELECT e.id, f.id AS other, row_number() OVER () AS n FROM e FULL JOIN f ON e.k = f.k
  WITH total AS (SELECT sum(v) AS total FROM e) SELECT total FROM total
  SELECT * FROM e WHERE v > (SELECT avg(v) FROM d)
  SELECT id, (SELECT max(label) FROM d WHERE d.k = e.k) AS label FROM e
  SELECT k, count(*) AS n, rank() OVER (ORDER BY count(*)) AS r FROM e GROUP BY ALL
  SELECT v AS k, k AS v FROM e ORDER BY k DESC, v + 1 LIMIT 2
  SELECT id, h FROM e, generate_series(ts, $end, INTERVAL 12 HOUR) t(h)
  SELECT label, $ds AS d FROM (PIVOT d ON k IN (1, 2) USING sum(v))
  SELECT sum(v) AS t FROM e UNION ALL SELECT sum(w) FROM f
  SELECT DISTINCT sum(v) AS t FROM e
  SELECT sum(v) AS t FROM e ORDER BY t
  SELECT id FROM e ORDER BY id LIMIT 2147483647 OFFSET 1
  SELECT k, label FROM d LEFT JOIN e USING (k) FULL JOIN f USING (k)
  SELECT label, x FROM d LEFT JOIN range(day($ds)) t(x) ON x = k
  SELECT sum(v) AS v FROM e HAVING v > 1
  SELECT 1 AS a FROM e ORDER BY count(*)
  SELECT id FROM e WHERE EXISTS (FROM f WHERE f.k = e.k AND NOT EXISTS (FROM e x WHERE x.v = f.w))
  SELECT * FROM (SELECT k, v FROM e) UNION SELECT * FROM (SELECT k, w FROM f) ORDER BY v LIMIT 2
`);

export const UNBATCHED = splitQueries(`
  SELECT id FROM e ORDER BY id LIMIT 50%
  SELECT id, (SELECT count(*) FROM f WHERE f.k = e.k) AS n FROM e
  SELECT id, (SELECT w FROM f WHERE f.k = e.k ORDER BY w DESC LIMIT 1) AS w FROM e
  SELECT id, w FROM e, LATERAL (SELECT w FROM f WHERE f.k = e.k ORDER BY w LIMIT 1)
  SELECT k, s, count(*) AS n, grouping(k, s) AS g FROM e GROUP BY ROLLUP (k, s)
  SELECT k, count(*) AS n FROM e GROUP BY GROUPING SETS ((k), ())
  SELECT id FROM e ORDER BY id LIMIT day($ds)
  SELECT * FROM (PIVOT (SELECT k, s, v FROM e) ON s IN ('a', 'b') USING sum(v))
  SELECT * FROM (UNPIVOT (SELECT id, k, v FROM e) ON k, v)
  WITH RECURSIVE r(n) AS (SELECT v FROM e UNION SELECT n + 1 FROM r WHERE n < 4) FROM r
  SELECT ARRAY(SELECT id FROM e ORDER BY v) AS ids
  SELECT id, s COLLATE nocase = 'A' AS a FROM e
  SELECT e::VARCHAR AS whole FROM e
  SELECT e.to_json() AS whole FROM (SELECT k FROM e) e
  SELECT max(COLUMNS('^(k|v)$')) FROM e
  SELECT k, v FROM e UNION SELECT k, w FROM f ORDER BY w DESC LIMIT 2
  SELECT (SELECT sum(e.v)) AS a FROM e
  SELECT * REPLACE (-v AS v) FROM e ORDER BY v, id LIMIT 1
  SELECT #1 AS first_column FROM e
  SELECT 1 AS one FROM e GROUP BY ALL
`);
