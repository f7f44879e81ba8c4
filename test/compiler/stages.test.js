// Builds one project once. Each of its models tests one guarantee.
import { test } from "uvu";
import * as assert from "uvu/assert";
import { createTestProject, formatDay, toCsv, toSchemaFile } from "../support/project.js";

const SOURCES = [
  `event("sale", { time: "ts", grain: "hour", source: files("landing/sale.csv"),
    columns: { id: "int", user_id: "int", amount: "bigint", tags: "varchar", ts: "timestamp" } })`,
  `event("visit", { time: "ts", source: files("landing/visit.csv"), columns: { user_id: "int", page: "varchar", ts: "timestamp" } })`,
  `entity("user", { mode: "snapshot", key: "user_id", source: files("landing/user/{ds}.csv"), columns: { user_id: "int", plan: "varchar" } })`,
  `entity("band", { mode: "static", source: files("landing/band.csv"), columns: { kind: "varchar", low: "int", high: "int", band: "varchar" } })`,
  `entity("odd", { mode: "static", key: "Order Id", source: files("landing/odd.csv"), columns: { "Order Id": "int", "it's \\"q\\"": "varchar",
    select: "int", ours: "int", theirs: "int", file_index: "varchar", system: "varchar", $ds: "int" } })`,
  `model("daily", { from: "sale", grain: "day" })`,
];

const LANDING = {
  "landing/sale.csv": toCsv(
    "id,user_id,amount,tags,ts",
    [`1,1,10,a b,${formatDay(1)} 09:00`, `2,2,20,,${formatDay(1)} 09:30`, `3,,5,n/a,${formatDay(1)} 23:59`],
    [`4,1,40,7,${formatDay(3)} 00:00`, `1,1,11,a,${formatDay(3)} 23:00`],
  ),
  "landing/visit.csv": toCsv(
    "user_id,page,ts",
    `1,home,${formatDay(1)}`,
    `1,cart,${formatDay(1)}`,
    `2,home,${formatDay(2)}`,
    `1,help,${formatDay(3)}`,
  ),
  [`landing/user/${formatDay(1)}.csv`]: toCsv("user_id,plan", "1,free", "2,pro"),
  [`landing/user/${formatDay(3)}.csv`]: toCsv("user_id,plan", "1,pro"),
  "landing/band.csv": toCsv("kind,low,high,band", "x,0,10,small", "x,11,30,big"),
  "landing/odd.csv": toCsv(`Order Id,"it's ""q""",select,ours,theirs,file_index,system,$ds`, "1,q,2,3,4,f,linux,5"),
};

const definePipeline = (text, extraOptions = "") => `{ from: "daily", stages: [${text}], ${extraOptions} }`;
const defineQuery = (text, extraOptions = "") => `{ sql: ${JSON.stringify(text)}, ${extraOptions} }`;

/** Maps each test title to a model and its expected rows, as `day|value|value`. */
const CASES = {
  "derive takes columns in any order, and windows see one partition": [
    definePipeline(
      `derive({ share: "twice / total", Total: "sum(twice) over ()", twice: "amount * 2" }), select("id", "total")`,
    ),
    "1|1|70 1|2|70 1|3|70 3|1|102 3|4|102",
  ],
  "an expression may contain lambdas and subqueries": [
    definePipeline(
      `derive({ a: "[x + id for x in [1, 2]]", b: "(select sum(x) from unnest(a) t(x))", c: "tags.upper()" }), filter("id = 4"), select("a", "b", "c")`,
    ),
    "3|[5, 6]|11|7",
  ],
  "a lookup reads the snapshot of its day, and a null key matches nothing": [
    definePipeline(`lookup("user", { on: "user_id", columns: ["plan"] }), select("id", "plan")`),
    "1|1|free 1|2|pro 1|3|null 3|1|pro 3|4|pro",
  ],
  "a lookup computes keys and columns, which are null without a match": [
    definePipeline(`lookup("user", { on: { user_id: "ours.user_id + 1" }, columns: { p: "upper(theirs.plan) || ours.id", day: "day(ds)", found: "true" } }),
      filter("ds = '${formatDay(1)}'"), select("p", "day", "found")`),
    "1|PRO1|1|true 1|null|null|null 1|null|null|null",
  ],
  "match restricts the rows of a lookup": [
    definePipeline(
      `lookup("band", { on: { kind: "'x'" }, match: "ours.amount between low and theirs.high", columns: "band" }), select("amount", "band")`,
    ),
    "1|10|small 1|20|big 1|5|small 3|11|big 3|40|null",
  ],
  "a rollup without a match is the aggregate of no rows": [
    definePipeline(
      `rollup("visit", { on: "user_id", columns: { n: "count(*)", pages: "list(page)", ones: "coalesce(sum(1), 0)" } }),
      select("id", "n", "pages", "ones")`,
      "ranges: { visit: {} }",
    ),
    "1|1|2|[cart, home]|2 1|2|0|null|0 1|3|0|null|0 3|1|1|[help]|1 3|4|1|[help]|1",
  ],
  "a rollup reads its range": [
    definePipeline(
      `rollup("visit", { on: "user_id", match: "theirs.ts < ours.ts", columns: { n: "count(*)", today: "count_if(ds = $ds)" } }),
      filter("user_id = 1"), select("id", "n", "today")`,
      `ranges: { visit: { before: "2d" } }`,
    ),
    "1|1|2|2 3|1|3|1 3|4|2|0",
  ],
  "nested lists flatten, and rename can swap": [
    definePipeline(
      `[[filter("id = 2")], [rename({ id: "amount", amount: "id" })]], drop("user_id", "tags", "ts"), select("amount", "id")`,
    ),
    "1|2|20",
  ],
  "a filter guards the casts after it, and may use a window": [
    definePipeline(
      `filter("tags similar to '[0-9]+'"), derive({ n: "tags::int" }), filter("n > 1"), filter("count(*) over () = 1"), select("n")`,
    ),
    "3|7",
  ],
  "union adds rows by name": [
    definePipeline(
      `select("user_id", "tags"), union("visit", [rename({ tags: "page" }), drop("ts")]), filter("user_id = 2")`,
    ),
    "1|2|null 2|2|home",
  ],
  "dedupe keeps the first row in the order of keep, and treats null as a key value": [
    definePipeline(
      `derive({ g: "nullif(user_id > 0, true)" }), dedupe({ by: "g", keep: "length(coalesce(tags, '')) desc, amount desc" }), select("id")`,
    ),
    "1|1 3|4",
  ],
  "an ungrouped aggregate has one row even for an empty period": [
    definePipeline(
      `aggregate({ columns: { n: "count(*)", total: "sum(amount)", mean: "total // n", span: "hour($end - interval 1 hour)" } })`,
    ),
    "1|3|35|11|23 2|0|null|null|23 3|2|51|25|23",
  ],
  "aggregate groups null keys, and windows see its groups": [
    definePipeline(
      `aggregate({ by: "user_id", columns: { total: "sum(amount)", rank: "rank() over (order by sum(amount))" } })`,
    ),
    "1|1|10|2 1|2|20|3 1|null|5|1 3|1|51|1",
  ],
  "unnest outputs a row for each element": [
    definePipeline(`derive({ tag: "string_split(tags, ' ')" }), unnest("tag"), filter("id < 3"), select("id", "tag")`),
    "1|1|a 1|1|b 3|1|a",
  ],
  "the parameters have the values of the period": [
    `{ from: "sale", stages: [filter("id = 3"), derive({ d: "$ds", h: "$hour", a: "hour($start)", b: "$end::date" }), select("d", "h", "a", "b")] }`,
    `1|${formatDay(1)}|23|23|${formatDay(2)}|23`,
  ],
  "SQL has the same parameters, and a bare one is named after itself": [
    defineQuery("SELECT $ds, $hour, hour($end) AS h, id FROM sale WHERE id IN (2, 3)", `grain: "hour"`),
    "1|0|3|23 1|10|2|9",
  ],
  "with a range on from, only the rows of the period itself are output": [
    definePipeline(
      `derive({ before: "lag(amount) over (partition by user_id order by ts)" }), filter("user_id = 1"), select("amount", "before")`,
      `ranges: { daily: { before: 2 } }`,
    ),
    "1|10|null 3|11|40 3|40|10",
  ],
  "dedupe over a range drops keys that occurred in an earlier period": [
    definePipeline(`dedupe({ by: "id", keep: "ts" }), select("id")`, `ranges: { daily: { before: "all" } }`),
    "1|1 1|2 1|3 3|4",
  ],
  "aggregate over a range reads the whole range": [
    definePipeline(`aggregate({ columns: { n: "count(*)" } })`, `ranges: { daily: { before: "1d" } }`),
    "1|3 2|3 3|2",
  ],
  "a query reads its previous partition": [
    defineQuery(
      "SELECT coalesce((SELECT total FROM SELF), 0) + coalesce(sum(amount), 0) AS total FROM daily",
      `columns: { total: "bigint" }`,
    ),
    "1|35 2|35 3|86",
  ],
  "a pipeline reads its previous partition": [
    definePipeline(
      `select("amount"), union("SELF"), aggregate({ columns: { amount: "sum(amount)" } })`,
      `columns: { amount: "bigint" }`,
    ),
    "1|35 2|35 3|86",
  ],
  "a pipeline looks up its previous partition": [
    definePipeline(
      `aggregate({ columns: { k: "1", n: "count(*)" } }), lookup("SELF", { on: "k", columns: { was: "n" } })`,
      `columns: { k: "int", n: "bigint" }`,
    ),
    "1|1|3|null 2|1|0|3 3|1|2|0",
  ],
  "views chain, and are read over a range": [
    defineQuery("SELECT sum(n) AS n FROM view_sql", `ranges: { view_sql: { before: 2 } }`),
    "1|2 2|2 3|4",
  ],
  "a column may have any name": [
    definePipeline(`filter("id = 4"), lookup("odd", { on: { "order id": "user_id" }, columns: ["it's \\"q\\"", "select", "ours", "theirs", "file_index", "system", "$ds"] }),
      rollup("odd", { on: ["ours", "theirs"], match: 'ours."select" = theirs."select"', columns: { "N N": 'sum(ours + theirs + ours.ours + "$ds")' } }),
      derive({ From: "upper(system)" }), select("it's \\"q\\"", "file_index", "n n", "from")`),
    "3|q|f|15|LINUX",
  ],
  "a column that only an expression reads is read, whatever its name": [
    `{ from: "odd", grain: "day", stages: [derive({ s: "upper(system)" }), filter("$ds = '${formatDay(1)}'"), select("s")] }`,
    "1|LINUX",
  ],
  "a dropped column is not evaluated, so it cannot fail on a null input": [
    definePipeline(`derive({ m: "map([id], [amount])" }), dedupe({ by: "user_id" }), select("user_id")`),
    "1|1 1|2 1|null 3|1",
  ],
  "nested values and sums beyond a double stay exact": [
    definePipeline(
      `filter("id = 2"), aggregate({ by: "id", columns: { big: "sum(9007199254740973 + amount)", s: "{ a: [big], m: map(['k'], [big]) }" } })`,
    ),
    "1|2|9007199254740993|{'a': [9007199254740993], 'm': {k=9007199254740993}}",
  ],
  "a CTE may shadow a table, and a table may be called user": [
    defineQuery(
      "WITH daily AS (FROM daily WHERE id = 2), visit AS (SELECT 1 AS one) SELECT user.plan, one FROM daily JOIN user USING (user_id), visit",
    ),
    "1|pro|1",
  ],
};

const project = await createTestProject(
  {
    ...LANDING,
    "schemas/all.ts": toSchemaFile(
      ...SOURCES,
      `model("view_stages", ${definePipeline(`filter("user_id is not null")`, "materialize: false")})`,
      `model("view_sql", ${defineQuery("SELECT user_id, count(*) AS n FROM view_stages GROUP BY ALL", "materialize: false")})`,
      `model("monthly", { from: "visit", grain: "month", stages: [aggregate({ columns: { n: "count(*)" } })] })`,
      `model("ever", ${defineQuery("SELECT user_id, max(ds) AS last FROM visit GROUP BY ALL", `grain: "all"`)})`,
      `model("twice", ${definePipeline(`lookup("visit", { on: "user_id", columns: "page" })`, "ranges: { visit: {} }")})`,
      ...Object.values(CASES).map(
        ([options], index) => `model("m${index}", ${options.replaceAll("SELF", `m${index}`)})`,
      ),
    ),
  },
  { now: `${formatDay(4)}T01:00:00Z` },
);
const report = await project.backfill();

async function readLines(table) {
  const rows = await project.rows(`SELECT day(ds), COLUMNS(* EXCLUDE (ds))::VARCHAR FROM ${table}`);
  return rows
    .map((row) => row.map(String).join("|"))
    .sort()
    .join(" ");
}

for (const [index, [title, [, expectedRows]]] of Object.entries(CASES).entries()) {
  test(title, async () => assert.is(await readLines(`m${index}`), expectedRows));
}

test("a second lookup match fails only its own partition, and the error names the key", async () => {
  assert.is(report.problems.length, 1, JSON.stringify(report.problems));
  assert.match(JSON.stringify(report.problems[0]), /2 rows of visit match user_id = 1\. A lookup needs at most one/);
  assert.equal(await project.rows("SELECT id, page FROM twice ORDER BY id"), [
    [1, "help"],
    [4, "help"],
  ]);
});

test("a view is queried by its name and as _latest", async () => {
  assert.is(await readLines("view_sql"), "1|1|1 1|2|1 3|1|2");
  assert.is(await readLines("view_sql_latest"), "3|1|2");
});

test("a month waits until it has closed, and grain all sees every partition", async () => {
  assert.equal(await project.rows("SELECT user_id, day(last)::INT FROM ever ORDER BY 1"), [
    [1, 3],
    [2, 2],
  ]);
  assert.is(await readLines("monthly"), "");
  await project.backfill({ tables: ["monthly"], now: "2024-02-01T01:00:00Z", allowEmpty: true });
  assert.is(await readLines("monthly"), "1|4");
});

test.run();
