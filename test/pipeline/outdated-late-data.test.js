// Late data for outdated partitions: applied after an edit that only adds columns, and reported after any other.
import { test } from "uvu";
import * as assert from "uvu/assert";
import {
  createTestProject,
  expectSuccess,
  formatDay,
  getPartitionCounts,
  listDays,
  toCsv,
  toSchemaFile,
} from "../support/project.js";
import {
  createDailySalesFiles,
  createSalesFile,
  createStockFile,
  createUsersFile,
  cumulative,
  defineSales,
  defineStock,
  defineUsers,
} from "../support/tables.js";

const LATE_FILE = "landing/sales/late.csv";
const LATE_SALE = { [LATE_FILE]: createSalesFile([99, 2, 100]) };
const NOTE_COLUMN = 'note: { type: "varchar", optional: true }';
const SUM = "SELECT sum(amount) AS total FROM sales";
const DOUBLED_SUM = "SELECT 2 * sum(amount) AS total FROM sales";

const defineSqlModel = (sql, options = "", name = "m") =>
  `model("${name}", { sql: ${JSON.stringify(sql)}, ${options} })`;
const defineStageModel = (stages, options = "") => `model("m", { from: "sales", stages: [${stages}], ${options} })`;
const prependColumn = (table, column = NOTE_COLUMN) => table.replace("columns: {", `columns: { ${column},`);
const editTables = (project, tables) => project.write({ "schemas/t.ts": toSchemaFile(...tables) });
const listProblems = ({ problems }) => problems.map(({ table, state }) => `${table} ${state}`);

/** Builds four days under `before`, edits the tables to `after`, and asserts that the edit alone reports no problem. */
async function createEditedProject(before, after, files = {}) {
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(...before),
    ...createDailySalesFiles(listDays(1, 4)),
    ...files,
  });
  await expectSuccess(project.run());
  editTables(project, after);
  assert.equal((await project.status()).lateData, []);
  await expectSuccess(project.run());
  return project;
}

/** Runs a printed command through the CLI. */
async function runCommand(project, command) {
  const { status, stderr } = await project.cli(...command.split(" ").slice(1));
  assert.is(status, 0, stderr);
}

/** Asserts that `query` returns the same rows before and after a full backfill. */
async function assertEqualsBackfill(project, query) {
  const rows = await project.rows(query);
  await expectSuccess(project.backfill());
  assert.equal(rows, await project.rows(query));
}

const TOTAL = 'aggregate({ columns: { total: "sum(amount)" } })';
const TWO_DAY_RANGE = 'ranges: { sales: { before: "2d" } }';
const defineView = (sql) => defineSqlModel(sql, "materialize: false", "v");
const ALL_STOCK = Object.assign({}, ...listDays(1, 4).map((day) => createStockFile(day, [1, day])));

/** The tables before and after each edit. `m` always has a column `total`. */
const ADDITIVE_EDITS = {
  "a source column": [
    [defineSales(), defineSqlModel(SUM)],
    [prependColumn(defineSales()), defineSqlModel(SUM)],
  ],
  "a computed source column that a model uses over a range": [
    [defineSales(), defineSqlModel(SUM, TWO_DAY_RANGE)],
    [
      prependColumn(defineSales(), 'neg: { type: "int", sql: "-id" }'),
      defineSqlModel(SUM.replace(" FROM", ", min(neg) AS low FROM"), TWO_DAY_RANGE),
    ],
  ],
  "a source column beside quarantine": [
    [defineSales("", '{ onBadRow: "quarantine" }'), defineSqlModel(SUM)],
    [prependColumn(defineSales("", '{ onBadRow: "quarantine" }')), defineSqlModel(SUM)],
  ],
  "a column that * passes on over a range": [
    [defineSales(), defineSqlModel("SELECT *, amount AS total FROM sales", TWO_DAY_RANGE)],
    [prependColumn(defineSales()), defineSqlModel("SELECT *, amount AS total FROM sales", TWO_DAY_RANGE)],
  ],
  "a measure over a new intermediate column": [
    [defineSales(), defineStageModel(TOTAL)],
    [
      defineSales(),
      defineStageModel(
        'derive({ twice: "2 * id" }), aggregate({ columns: { top: "max(twice)", total: "sum(amount)" } })',
      ),
    ],
  ],
  "a lookup and a longer select": [
    [defineSales(), defineStock(), defineStageModel('derive({ total: "amount" }), select("total")')],
    [
      defineSales(),
      defineStock(),
      defineStageModel(
        'derive({ total: "amount" }), lookup("stock", { on: "id", columns: ["units"] }), select("id", "total", "units")',
      ),
    ],
  ],
  "select items with and without an alias": [
    [defineSales(), defineSqlModel("SELECT id, sum(amount) AS total FROM sales GROUP BY ALL")],
    [
      defineSales(),
      defineSqlModel('SELECT count(*), id, sum(amount) AS total, max("at") AS newest FROM sales GROUP BY ALL'),
    ],
  ],
  "a select item that comes through a CTE": [
    [defineSales(), defineSqlModel("WITH s AS (SELECT amount FROM sales) SELECT sum(amount) AS total FROM s")],
    [
      defineSales(),
      defineSqlModel("WITH s AS (SELECT amount, id FROM sales) SELECT sum(amount) AS total, max(id) AS top FROM s"),
    ],
  ],
  "a select item in each branch of UNION ALL": [
    [defineSales(), defineSqlModel("SELECT amount AS total FROM sales UNION ALL SELECT -1 FROM sales")],
    [defineSales(), defineSqlModel("SELECT amount AS total, id FROM sales UNION ALL SELECT -1, 0 FROM sales")],
  ],
  "a column of a view": [
    [defineSales(), defineView("SELECT amount FROM sales"), defineSqlModel("SELECT sum(amount) AS total FROM v")],
    [defineSales(), defineView("SELECT amount, id FROM sales"), defineSqlModel("SELECT sum(amount) AS total FROM v")],
  ],
  "a column of a model that reads itself": [
    [defineSales(), cumulative.replaceAll("cumulative", "m")],
    [
      defineSales(),
      prependColumn(cumulative.replaceAll("cumulative", "m"), 'n: "int"').replace(
        "AS total",
        "AS total, coalesce((SELECT n FROM m), 0) + 1 AS n",
      ),
    ],
  ],
};

for (const [name, [before, after]] of Object.entries(ADDITIVE_EDITS)) {
  test(`run applies late data after adding ${name}`, async () => {
    const project = await createEditedProject(before, after, ALL_STOCK);
    const query = "SELECT ds, total FROM m ORDER BY ALL";
    const oldRows = await project.rows(query);
    project.write(LATE_SALE);
    assert.equal((await project.status()).lateData, []);
    assert.ok(getPartitionCounts(await expectSuccess(project.run())).m);
    assert.not.equal(await project.rows(query), oldRows);
    assert.is((await expectSuccess(project.run())).commit, null);
    await assertEqualsBackfill(project, query);
  });
}

const createSqlEdit = (before, after) => [
  [defineSales(), defineSqlModel(before)],
  [defineSales(), defineSqlModel(after)],
];
const createStageEdit = (before, after) => [
  [defineSales(), defineStageModel(before)],
  [defineSales(), defineStageModel(after)],
];

const OTHER_EDITS = {
  "another expression": createSqlEdit(SUM, DOUBLED_SUM),
  "another input column": createSqlEdit(SUM, SUM.replace("amount", "id")),
  "another input table": createSqlEdit(SUM, "SELECT sum(amount * units) AS total FROM sales, stock").map((tables) => [
    ...tables,
    defineStock(),
  ]),
  "a wider range": [
    [defineSales(), defineSqlModel(SUM)],
    [defineSales(), defineSqlModel(SUM, TWO_DAY_RANGE)],
  ],
  "an item under DISTINCT": createSqlEdit("SELECT DISTINCT amount FROM sales", "SELECT DISTINCT amount, id FROM sales"),
  "a key under GROUP BY ALL": createSqlEdit(
    `${SUM} GROUP BY ALL`,
    "SELECT sum(amount) AS total, id FROM sales GROUP BY ALL",
  ),
  "an item that shifts a position": createSqlEdit(
    "SELECT count(*) AS n, 1 AS k FROM sales GROUP BY 2",
    "SELECT count(*) AS n, id, 1 AS k FROM sales GROUP BY 2",
  ),
  "an unnest": createSqlEdit("SELECT amount FROM sales", "SELECT amount, unnest([1, 2]) AS part FROM sales"),
  "a first aggregate": createSqlEdit("SELECT 1 AS one FROM sales", "SELECT 1 AS one, count(*) AS n FROM sales"),
  "an item that breaks the ties of LIMIT": createSqlEdit(
    "SELECT amount FROM sales LIMIT 1",
    "SELECT -id AS k, amount FROM sales LIMIT 1",
  ),
  "an item that breaks the ties of a window": createSqlEdit(
    "SELECT amount, row_number() OVER () AS n FROM sales",
    "SELECT amount, row_number() OVER () AS n, id FROM sales",
  ),
  "an alias that shadows a column": createSqlEdit(
    "SELECT amount FROM sales ORDER BY id LIMIT 1",
    "SELECT amount, -id AS id FROM sales ORDER BY id LIMIT 1",
  ),
  "an item in each branch of UNION": createSqlEdit(
    "SELECT amount FROM sales UNION SELECT amount FROM sales",
    "SELECT amount, id FROM sales UNION SELECT amount, id FROM sales",
  ),
  "a column that breaks the ties of dedupe": createStageEdit(
    'dedupe({ by: "at" }), select("amount")',
    'dedupe({ by: "at" }), select("amount", "id")',
  ),
  "a column that replaces a dropped one": createStageEdit(
    'derive({ one: "1" })',
    'derive({ one: "1" }), drop("amount"), derive({ amount: "id" })',
  ),
  "an edit to a view": [SUM, DOUBLED_SUM].map((sql) => [
    defineSales(),
    defineView(sql),
    defineSqlModel("SELECT total FROM v"),
  ]),
  "an edit to a model that reads itself": ["+", "-"].map((sign) => [
    defineSales(),
    cumulative.replaceAll("cumulative", "m").replace("+", sign),
  ]),
  "a new grain": [
    [defineSales(), defineSqlModel(SUM)],
    [defineSales(), defineSqlModel(SUM, 'grain: "hour"')],
  ],
  "a new grain with no closed period": [
    [defineSales(), defineSqlModel(SUM)],
    [defineSales(), defineSqlModel(SUM, 'grain: "month"')],
  ],
  "an edit to a table for all time": [SUM, DOUBLED_SUM].map((sql) => [
    defineSales(),
    defineSqlModel(sql, 'grain: "all"'),
  ]),
};

for (const [name, [before, after]] of Object.entries(OTHER_EDITS)) {
  test(`late data is reported until its backfill after ${name}`, async () => {
    const project = await createEditedProject(before, after, ALL_STOCK);
    const oldRows = await project.rows("FROM m ORDER BY ALL");
    project.write(LATE_SALE);
    assert.equal(
      (await project.status()).lateData.map(({ table }) => table),
      ["m"],
    );
    const firstReport = await project.run();
    assert.equal(
      [firstReport.ok, listProblems(firstReport), getPartitionCounts(firstReport)],
      [false, ["m outdated"], { sales: 1 }],
    );
    const secondReport = await project.run();
    assert.equal([secondReport.problems, secondReport.commit], [firstReport.problems, null]);
    assert.equal(await project.rows("FROM m ORDER BY ALL"), oldRows);
    const removalOption = name.includes("no closed period") ? " --allow-removal" : "";
    await runCommand(project, firstReport.problems[0].command + removalOption);
    await expectSuccess(project.run());
  });
}

test("run, status and why print the backfill command, with its branch", async () => {
  const project = await createEditedProject(...createSqlEdit(SUM, DOUBLED_SUM));
  project.write(LATE_SALE);
  const command = `fde backfill m --from ${formatDay(2)} --to ${formatDay(2)} --branch trial`;
  const options = ["--branch", "trial", "--now", `${formatDay(5)}T01:00:00Z`];
  for (const [args, expectedStatus] of [
    [["run"], 1],
    [["status", "--check"], 1],
    [["why", "m"], 0],
  ]) {
    const { status, stdout, stderr } = await project.cli(...args, ...options);
    assert.equal([status, (stdout + stderr).includes(`Run "${command}".`)], [expectedStatus, true], args[0]);
  }
  const { tables } = await project.status({ branch: "trial" });
  assert.equal(
    tables.m.partitions.filter(({ hasLateData }) => hasLateData).map(({ from }) => from),
    [formatDay(2)],
  );
  await runCommand(project, command);
  assert.is((await project.cli("status", "--check", ...options)).status, 0);
});

test("run applies late data after a select item is added to a .sql file", async () => {
  const project = await createEditedProject([defineSales()], [defineSales()], { "schemas/m.sql": SUM });
  project.write({ "schemas/m.sql": SUM.replace(" FROM", ", count(*) AS n FROM"), ...LATE_SALE });
  await expectSuccess(project.run());
  assert.equal(await project.rows("SELECT total, n FROM m WHERE total IN (1, 102) ORDER BY ds"), [
    [1, null],
    [102, 2],
  ]);
});

test("a backfill that leaves a partition with late data reports it", async () => {
  const project = await createEditedProject(...createSqlEdit(SUM, DOUBLED_SUM));
  project.write(LATE_SALE);
  await project.run();
  const report = await project.backfill({ tables: ["m"], from: formatDay(3) });
  assert.equal([listProblems(report), getPartitionCounts(report)], [["m outdated"], { m: 2 }]);
});

test("the reported command includes the outdated readers that its own changes affect", async () => {
  const defineReader = (factor) =>
    defineSqlModel(`SELECT ${factor} * sum(total) AS total FROM m`, 'ranges: { m: { before: "1d" } }', "r");
  const project = await createEditedProject(
    [defineSales(), defineSqlModel(SUM), defineReader(1)],
    [defineSales(), defineSqlModel(DOUBLED_SUM), defineReader(3)],
  );
  project.write(LATE_SALE);
  const [{ command }] = (await project.run()).problems;
  assert.is(command, `fde backfill m r --from ${formatDay(2)} --to ${formatDay(4)}`);
  await runCommand(project, command);
  await expectSuccess(project.run());
});

test("an upstream backfill is late data only if it changes rows", async () => {
  const defineSalesWithKey = (sql) =>
    defineSales().replace('amount: "int"', `amount: "int", k: { type: "int", sql: "${sql}" }`);
  const twoSales = { "landing/sales/more.csv": createSalesFile([50, 1, 0], [60, 1, 7]) };
  const editedModel = defineSqlModel("SELECT sum(id) AS total FROM sales");
  const project = await createEditedProject(
    [defineSalesWithKey("id"), defineSqlModel(SUM)],
    [defineSalesWithKey("id + 0"), editedModel],
    twoSales,
  );
  await expectSuccess(project.backfill({ tables: ["sales"] }));
  // The new first column reverses the stored order of rows, and with it every digest.
  editTables(project, [prependColumn(defineSalesWithKey("id + 0"), 'neg: { type: "int", sql: "-id" }'), editedModel]);
  await expectSuccess(project.backfill({ tables: ["sales"] }));
  editTables(project, [defineSalesWithKey("id + 1"), editedModel]);
  assert.equal(listProblems(await project.backfill({ tables: ["sales"] })), ["m outdated"]);
});

test("new periods and retracted late data are not reported as problems", async () => {
  const project = await createEditedProject(...createSqlEdit(SUM, DOUBLED_SUM));
  project.write(createDailySalesFiles([5]));
  await expectSuccess(project.run());
  project.write(LATE_SALE);
  assert.not.ok((await project.run()).ok);
  await expectSuccess(project.retract(LATE_FILE));
  await expectSuccess(project.run());
});

test("late data that failed a partition before the edit is still reported after it", async () => {
  const failingSql = "SELECT sum(CASE WHEN amount < 100 THEN amount ELSE error('too large') END) AS total FROM sales";
  const project = await createEditedProject(...createSqlEdit(failingSql, failingSql));
  project.write(LATE_SALE);
  assert.equal(listProblems(await project.run()), ["m failed"]);
  editTables(project, [defineSales(), defineSqlModel("SELECT sum(id) AS total FROM sales")]);
  assert.equal(listProblems(await project.run()), ["m outdated"]);
});

const SOURCE_CHANGES = {
  new: (project) => project.write(LATE_SALE),
  replaced: (project) => project.write({ [`landing/sales/${formatDay(2)}.csv`]: createSalesFile([2, 2, 50]) }),
  retracted: (project) => project.retract(`landing/sales/${formatDay(2)}.csv`),
  "retracted last": (project) => project.retract(`landing/sales/${formatDay(4)}.csv`),
};

for (const [name, changeSource] of Object.entries(SOURCE_CHANGES)) {
  test(`a ${name} delivery is applied after an added source column, and reported after another edit`, async () => {
    const additiveProject = await createEditedProject(
      [defineSales(), defineSqlModel(SUM)],
      [prependColumn(defineSales()), defineSqlModel(SUM)],
    );
    await changeSource(additiveProject);
    await expectSuccess(additiveProject.run());
    await assertEqualsBackfill(additiveProject, "FROM m ORDER BY ds");
    for (const options of ['key: "id"', 'grain: "hour"']) {
      const project = await createEditedProject([defineSales()], [defineSales(options)]);
      await changeSource(project);
      const report = await project.run();
      assert.equal(listProblems(report), ["sales outdated"]);
      // No hourly partition covers the retracted last day, so the new grain removes it.
      const removalOption = name === "retracted last" && options.includes("grain") ? " --allow-removal" : "";
      await runCommand(project, report.problems[0].command + removalOption);
      await expectSuccess(project.run());
    }
  });
}

test("an edit that moves old deliveries to other periods is not late data", async () => {
  const shifted = prependColumn(defineSales(), `next: { type: "timestamp", sql: '"at" + INTERVAL 1 DAY' }`);
  const project = await createEditedProject([defineSales()], [shifted.replace('time: "at"', 'time: "next"')]);
  assert.equal(getPartitionCounts(await project.run(), "outdated"), { sales: 4 });
});

test("a late or retracted snapshot is late data for the outdated partitions that read it", async () => {
  const defineTables = (factor) => [
    defineSales(),
    defineStock(),
    defineSqlModel(`SELECT ${factor} * units AS total FROM sales, stock`),
  ];
  const snapshots = { ...createStockFile(1, [1, 1]), ...createStockFile(3, [1, 3]), ...createStockFile(4, [1, 4]) };
  const project = await createEditedProject(defineTables(1), defineTables(2), snapshots);
  const listLatePeriods = async () => (await project.run()).problems.map(({ from, to }) => [from, to]);
  await project.retract(`landing/stock/${formatDay(3)}.csv`);
  assert.equal(await listLatePeriods(), [[formatDay(3), formatDay(3)]]);
  project.write(createStockFile(2, [1, 2]));
  assert.equal(await listLatePeriods(), [[formatDay(2), formatDay(3)]]);
});

test("an incremental entity applies late changes after an added column, and is reported by its own name after another edit", async () => {
  const entity = defineUsers('bootstrap: files("landing/base.csv")');
  const files = {
    "landing/base.csv": toCsv("id,plan", "7,old"),
    "landing/users/a.csv": createUsersFile([1, 1, 1, "free"], [2, 30, 2, "free"], [3, 34, 3, "free"]),
  };
  const lateChange = { "landing/users/late.csv": createUsersFile([1, 33, 9, "paid"]) };
  const additiveProject = await createEditedProject([entity], [prependColumn(entity)], files);
  additiveProject.write(lateChange);
  await expectSuccess(additiveProject.run());
  assert.equal(await additiveProject.rows("SELECT plan FROM users_latest ORDER BY id"), [
    ["paid"],
    ["free"],
    ["free"],
    ["old"],
  ]);
  await assertEqualsBackfill(additiveProject, "FROM users ORDER BY ALL");

  const editedProject = await createEditedProject(
    [entity],
    [prependColumn(entity).replace("op = 'd'", "op = 'x'")],
    files,
  );
  editedProject.write(lateChange);
  const report = await editedProject.run();
  assert.equal(listProblems(report), ["users outdated"]);
  assert.not.match(report.problems[0].command, "$");
  await runCommand(editedProject, report.problems[0].command);
  await expectSuccess(editedProject.run());
});

test("an added column that fails the rebuild is reported by every run", async () => {
  const project = await createEditedProject(
    ...createSqlEdit(SUM, SUM.replace(" FROM", ", max(100 * amount)::TINYINT AS x FROM")),
  );
  project.write(LATE_SALE);
  assert.equal(listProblems(await project.run()), ["m failed"]);
  assert.equal(listProblems(await project.run()), ["m failed"]);
  assert.equal((await project.status()).tables.m.counts.failed, 1);
});

const RETURN_COUNT = "SELECT count(*) AS total FROM returns";
const defineReturns = () =>
  `event("returns", { time: "at", columns: { id: "int", at: "timestamp", amount: "int" }, source: files("landing/sales/2024*.csv") })`;

for (const [subject, before, after, lastDay] of [
  ["a table", [defineSqlModel(SUM)], [defineSqlModel(RETURN_COUNT)], 2],
  ["a range", [defineSqlModel(SUM, 'ranges: { sales: { before: "1d" } }')], [defineSqlModel(SUM)], 3],
  [
    "a view's input",
    [defineView(SUM), defineSqlModel("SELECT total FROM v")],
    [defineView(RETURN_COUNT), defineSqlModel("SELECT total FROM v")],
    2,
  ],
]) {
  test(`late data in ${subject} that only the earlier definition reads is reported until the backfill`, async () => {
    const sources = [defineReturns(), defineSales()];
    const project = await createEditedProject([...before, ...sources], [...after, ...sources]);
    project.write(LATE_SALE);
    const listRanges = (problems) => problems.map(({ table, from, to }) => [table, from, to]);
    const expected = [["m", formatDay(2), formatDay(lastDay)]];
    assert.equal(listRanges((await project.status()).lateData), expected);
    assert.equal(listRanges((await project.backfill({ tables: ["sales"] })).problems), expected);
    assert.equal(listRanges((await project.run()).problems), expected);
    await expectSuccess(project.backfill({ tables: ["m"], from: formatDay(2), to: formatDay(lastDay) }));
    await expectSuccess(project.run());
  });
}

test.run();
