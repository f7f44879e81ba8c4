import { test } from "uvu";
import * as assert from "uvu/assert";
import { createTestProject, expectError, toSchemaFile } from "../support/project.js";

const SALE = `event("sale", { time: "ts", columns: { id: "int", amount: "int", ts: "timestamp" }, source: files("sale.csv") })`;
const definePipeline = (name, stages, extraOptions = "") =>
  `model("${name}", { from: "sale", stages: [${stages}], ${extraOptions} })`;

/** Asserts that the error lines match the `expected` patterns one to one, and contain no generated SQL. */
async function assertProblems(project, expected) {
  const lines = (await expectError(project.check())).message.split("\n");
  for (const pattern of expected)
    assert.ok(
      lines.some((line) => pattern.test(line)),
      `${pattern} in\n${lines.join("\n")}`,
    );
  assert.is(lines.length, expected.length, lines.join("\n"));
  assert.not.match(lines.join("\n"), /__|\.fde\/|node_modules/);
}

test("every file that fails to load is reported together with other errors, on every check", async () => {
  const project = await createTestProject({
    "fde.config.ts": "export default { strat: '2024-01-01' };",
    "schemas/a.ts": toSchemaFile(SALE),
    "schemas/b.ts": "export const x = {;",
    "schemas/b2.ts": "export * from './b.ts';",
    "schemas/c.ts": "import x from 'no-such-package'; export default x;",
    "schemas/d.ts": "throw new Error('boom');",
    "schemas/e.ts": "import { modle } from 'fde'; modle();",
    "schemas/f.ts": "import x from './absent'; x();",
    "schemas/g.sql": "SELECT amont FROM sale",
  });
  const expected = [
    /^fde.config.ts: start: this is required/,
    /^fde.config.ts: unknown option "strat". Did you mean "start"/,
    /^schemas\/b.ts:1:19: Expected identifier/,
    /^schemas\/c.ts: Cannot find package 'no-such-package'. Install it/,
    /^schemas\/d.ts: boom/,
    /^schemas\/e.ts:1:10: "fde" has no "modle". Did you mean "model"/,
    /^schemas\/f.ts:1:15: Could not resolve ".\/absent"/,
    /^schemas\/g.sql: g: .*"amont" not found.*"amount"/,
  ];
  await assertProblems(project, expected);
  await assertProblems(project, expected);
});

test("every invalid definition is reported at once, with its file, table, value and fix", async () => {
  const tables = [
    [SALE.replace("sale", "a").replace('"int"', '"integr"'), /a: column "id": .*integr.*Did you mean "integer"/],
    [`entity("b", { mode: "snap" })`, /b: mode: expected one of "static" \| "snapshot".*but found "snap"$/],
    [`entity("c", { mode: "static", columns: { a: "int" }, source: "c.csv" })`, /c: source: expected files\(.*"c.csv"/],
    [
      definePipeline("d", `filter("amont > 1")`),
      /d: stage 1, filter: there is no column "amont". Did you mean "amount"/,
    ],
    [definePipeline("e", `drop("id"), derive({ x: "amount +" })`), /e: stage 2, derive: "amount \+": syntax error/],
    [definePipeline("f", `derive({ x: "lowr(id)" }), drop("id")`), /f: stage 1, derive: .*lowr.*Did you mean "lower"/],
    [
      definePipeline(
        "mapped",
        `map({ reads: "id", columns: { x: "int" }, fn: () => ({ x: 1 }) })`,
        "materialize: false",
      ),
      /mapped: it has a map stage.*Remove materialize: false/,
    ],
    [definePipeline("g", `derive({ x: 1 })`), /g: stages\[0\].columns.x: expected string, but found 1/],
    [definePipeline("h", `dedupe({ by: 1 })`), /h: stages\[0\].by: expected string or array, but found 1/],
    [
      definePipeline("i", `lookup("sael", { on: "id", columns: "x" })`),
      /i: there is no table "sael". Did you mean "sale"/,
    ],
    [definePipeline("j", `rollup("sale", { on: "id", columns: { n: "count(*)" } })`), /j: .*ranges: { sale: {} }/],
    [
      definePipeline(
        "k",
        `lookup("sale", { on: "id", match: "ts < ts", columns: { n: "id" } })`,
        "ranges: { sale: {} }",
      ),
      /k: .*ours.ts or theirs.ts/,
    ],
    [
      definePipeline("l", `aggregate({ by: "ds", columns: { n: "count(*)" } })`, `grain: "month"`),
      /l: .*rename\({ by_ds: "ds" }\)/,
    ],
    [definePipeline("m", `derive({ x: "unnest([1, 2])" })`), /m: .*unnest would add rows.*use the unnest stage/],
    [definePipeline("n", `derive({ x: "ts - ts" })`), /n: column "x" is of type INTERVAL.*epoch/],
    [definePipeline("o", `derive({ a: "b", b: "a" })`), /o: .*derived from each other: a -> b -> a/],
    [definePipeline("p", `derive({ ID: "1" })`), /p: .*already a column "ID"/],
    [
      definePipeline("q", "", `ranges: { sale: { before: "6 days" } }`),
      /q: ranges.sale.before: must be a duration.*"6 days"/,
    ],
    [
      `model("r", { from: "s" }), model("s", { from: "r" }), model("t", { from: "s" })`,
      /r: tables read each other: r -> s -> r/,
    ],
  ];
  const queries = [
    ["sale", "SELECT 1 AS a", /"sale" is already defined in schemas\/all.ts/],
    ["syntax", "-- note\nSELECT id\nFROM FROM sale", /syntax error at or near "FROM" on line 3/],
    ["template", "FROM {{ ref('sale') }}", /There are no templates/],
    ["yaml", "/* fde\nranges: { sale: [\n*/ FROM sale", /its \/\* fde \*\/ comment is invalid: Flow sequence/],
    ["second", "/* A licence. */\n/* fde\ngrian: day\n*/ FROM sale", /unknown option "grian". Did you mean "grain"/],
    ["late", "FROM sale\n/* fde\ngrain: month\n*/", /it must come before the query/],
    ["dated", "SELECT ts::DATE AS ds, count(*) AS n FROM sale GROUP BY 1", /"ds" is always the period's.*AS by_ds/],
    ["hourly", "WITH x AS (SELECT hour(ts) AS hour, id FROM sale) FROM x", /"hour" is always the period's/],
    ["monthly", "/* fde grain: month */ SELECT ds, count(*) AS n FROM sale GROUP BY ds", /"ds" is always the period's/],
    ["itself", "FROM itself", /it must declare its columns/],
  ];
  const project = await createTestProject({
    "schemas/all.ts": toSchemaFile(SALE, ...tables.map(([text]) => text)),
    ...Object.fromEntries(queries.map(([name, sql]) => [`schemas/${name}.sql`, sql])),
  });
  await assertProblems(project, [
    ...tables.map(([, { source }]) => new RegExp(`^schemas/all.ts: ${source}`)),
    ...queries.map(([name, , { source }]) => new RegExp(`^schemas/${name}.sql: ${name}: .*${source}`)),
  ]);
});

test("a schema may import modules, JSON, CommonJS and packages, and an edit to an imported file is detected", async () => {
  const project = await createTestProject({
    "node_modules/naming/package.json": JSON.stringify({ name: "naming", main: "index.js" }),
    "node_modules/naming/index.js": "module.exports = (name) => 'raw_' + name;",
    "lib/columns.json": JSON.stringify({ ts: "timestamp" }),
    "lib/name.ts": "export const name: string = 'sale';",
    "lib/path.cjs": "module.exports = require('node:path').join('landing', '*.csv');",
    "schemas/index.ts": "export * from './sale.js';",
    "schemas/sale.ts": `import { event, files } from "fde";
      import naming from "naming";
      import columns from "../lib/columns.json";
      import { name } from "../lib/name";
      import path from "../lib/path.cjs";
      export const sale = event(naming(name), { time: "ts", columns, source: files(await path) });`,
  });
  const getColumnCounts = async () => (await project.check()).tables.map(({ name, columns }) => [name, columns.length]);
  assert.equal(await getColumnCounts(), [["raw_sale", 1]]);
  project.write({ "lib/columns.json": JSON.stringify({ ts: "timestamp", id: "int" }) });
  assert.equal(await getColumnCounts(), [["raw_sale", 2]]);
});

test("an endpoint with a password is rejected with the password redacted, with or without a scheme", async () => {
  for (const scheme of ["http://", ""]) {
    const settings = { start: "2024-01-01", s3: { endpoint: `${scheme}me:hunter2@localhost:9000` } };
    const project = await createTestProject({ "fde.config.ts": `export default ${JSON.stringify(settings)};` });
    await assertProblems(project, [
      new RegExp(`s3.endpoint: it must not contain a user.* found "${scheme}...@localhost:9000"$`),
    ]);
  }
});

test("tables and problems keep their order, whichever table takes longest to bind", async () => {
  const slowStages = Array.from({ length: 40 }, (_, n) => `derive({ c${n}: "amount + ${n}" })`);
  const createProjectEndingWith = (lastStage) =>
    createTestProject({
      "schemas/all.ts": toSchemaFile(
        SALE,
        definePipeline("slow", [...slowStages, lastStage]),
        definePipeline("a", lastStage),
        definePipeline("b", lastStage),
      ),
    });
  const { tables } = await (await createProjectEndingWith('filter("id > 0")')).check();
  assert.equal(
    tables.map(({ name }) => name),
    ["sale", "slow", "a", "b"],
  );
  const { problems } = await expectError((await createProjectEndingWith('filter("lower(id)")')).check());
  assert.equal(
    problems.map(({ table }) => table),
    ["slow", "a", "b"],
  );
});

test.run();
