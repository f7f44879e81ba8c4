import { test } from "uvu";
import * as assert from "uvu/assert";
import { createParquetFile } from "../readers/support.js";
import {
  createTestProject,
  expectSuccess,
  formatDay,
  getPartitionCounts,
  toCsv,
  toSchemaFile,
} from "../support/project.js";

const defineQuarantinedInput = (glob) => `files("${glob}", { onBadRow: "quarantine" })`;
const defineEvent = (name, source, time = '"date"') =>
  `event("${name}", { time: "t", columns: { n: "integer", t: ${time} }, source: ${source} })`;
const queryRejects = (project, name) => project.rows(`SELECT file, line, record FROM ${name}_rejects ORDER BY ALL`);

test("bad rows are quarantined with their location, reason and text, until their file is corrected", async () => {
  const project = await createTestProject({
    "schemas/all.ts": toSchemaFile(
      defineEvent("e", defineQuarantinedInput("e/*")),
      'model("tally", { sql: "SELECT count(*) AS n FROM e_rejects" })',
    ),
    "e/a.csv": toCsv(
      "n,t,note",
      `1,${formatDay(2)},"two`,
      'lines"',
      "",
      `1.5,${formatDay(3)},`,
      "3,soon,",
      "4",
      `5,${formatDay(3)},`,
      "x,2020-01-01,",
    ),
    "e/b.jsonl": toCsv(`{"n":6,"t":"${formatDay(2)}"}`, "{oops", '{"n":7,"t":null}'),
    "e/c.parquet": await createParquetFile(`SELECT unnest([8, 8.5]) AS n, DATE '${formatDay(3)}' AS t`),
  });
  await expectSuccess(project.backfill());
  assert.equal((await project.rows("SELECT n FROM e ORDER BY n")).flat(), [1, 5, 6, 8]);
  assert.equal(await queryRejects(project, "e"), [
    ["e/a.csv", 5, `1.5,${formatDay(3)},`],
    ["e/a.csv", 6, "3,soon,"],
    ["e/a.csv", 7, "4"],
    ["e/a.csv", 9, "x,2020-01-01,"],
    ["e/b.jsonl", 2, "{oops"],
    ["e/b.jsonl", 3, '{"n":7,"t":null}'],
    ["e/c.parquet", 2, `{"n":8.5,"t":"${formatDay(3)}"}`],
  ]);
  assert.match(
    (await project.rows("SELECT reason FROM e_rejects WHERE line = 5"))[0][0],
    'column "n": "1.5" is not an INTEGER',
  );
  assert.equal((await project.rows("SELECT n FROM tally ORDER BY ds")).flat(), [3, 2, 2]);
  assert.equal(getPartitionCounts(await expectSuccess(project.backfill())), {});

  project.write({
    "e/a.csv": toCsv("n,t", `1,${formatDay(2)}`, `5,${formatDay(3)}`),
    "e/b.jsonl": null,
    "e/z.jsonl": toCsv(`{"n":6,"t":"${formatDay(2)}"}`, "{oops", '{"n":7,"t":null}'),
  });
  await expectSuccess(project.backfill());
  assert.equal(
    (await queryRejects(project, "e")).map(([file]) => file),
    ["e/c.parquet", "e/z.jsonl", "e/z.jsonl"],
  );
});

test("a file with no valid row appears in the rejects at once, and builds no empty partition", async () => {
  const project = await createTestProject({
    "schemas/all.ts": toSchemaFile(defineEvent("e", defineQuarantinedInput("e/*"))),
    "e/a.csv": toCsv("n,t", "1,", "2,never"),
    "e/b.jsonl": toCsv("{oops"),
    "e/c.csv": toCsv("n,t", `x,${formatDay(3)}`),
  });
  const report = await expectSuccess(project.backfill());
  assert.equal(Object.keys(getPartitionCounts(report)), ["e_rejects"]);
  assert.is((await queryRejects(project, "e")).length, 4);
  project.write({
    "e/a.csv": toCsv("n,t", `1,${formatDay(2)}`),
    "e/b.jsonl": "",
    "e/c.csv": toCsv("n,t", `2,${formatDay(2)}`),
  });
  await expectSuccess(project.backfill());
  assert.equal([await queryRejects(project, "e"), await project.rows("SELECT sum(n) FROM e")], [[], [[3]]]);
});

test("every kind of source table has rejects, but only from inputs that enable quarantine", async () => {
  const columns = 'key: "id", columns: { id: "integer" }';
  const project = await createTestProject({
    "schemas/all.ts": toSchemaFile(
      `entity("fixed", { mode: "static", ${columns}, source: ${defineQuarantinedInput("fixed.csv")} })`,
      `entity("dump", { mode: "snapshot", ${columns}, source: ${defineQuarantinedInput("dump/{ds}.csv")} })`,
      `entity("log", { mode: "incremental", ${columns}, source: ${defineQuarantinedInput("log.txt")}, changes: { format: "maxwell" } })`,
      defineEvent("pair", `[files("strict.csv"), ${defineQuarantinedInput("lenient.csv")}]`),
    ),
    "fixed.csv": toCsv("id", "1", "x", "y"),
    [`dump/${formatDay(2)}.csv`]: toCsv("id", "x", "1"),
    "log.txt": toCsv([1, "x"].map((id) => JSON.stringify({ type: "insert", ts: 1704110400, data: { id } }))),
    "strict.csv": toCsv("n,t", `1,${formatDay(1)}`, `x,${formatDay(2)}`),
    "lenient.csv": toCsv("n,t", `y,${formatDay(1)}`, `2,${formatDay(2)}`),
  });
  const report = await project.backfill();
  assert.equal(getPartitionCounts(report, "failed"), { pair: 1 });
  for (const [name, expectedLines] of Object.entries({ fixed: [3, 4], dump: [2], log: [2], pair: [2] })) {
    assert.equal(
      (await queryRejects(project, name)).map(([, line]) => line),
      expectedLines,
      name,
    );
    assert.equal(await project.rows(`SELECT #1 FROM ${name}`), [[1]], name);
  }
});

test("a time in an implausible year is a bad row", async () => {
  const createTimesFile = (type, ...times) =>
    createParquetFile(`SELECT 1 AS n, unnest(['${formatDay(1)}', '${times.join("', '")}'])::${type} AS t`);
  const project = await createTestProject({
    "schemas/all.ts": toSchemaFile(
      defineEvent("e", defineQuarantinedInput("e/*"), '"timestamp"'),
      defineEvent("d", defineQuarantinedInput("e/dates")),
      defineEvent("ms", 'files("ms.csv")', '{ type: "timestamp", format: "epoch_ms" }'),
      defineEvent("strict", 'files("e/stamps")', '"timestamptz"'),
    ),
    "e/stamps": await createTimesFile("TIMESTAMP", "infinity", "-infinity", "56000-01-01"),
    "e/instants": await createTimesFile("TIMESTAMPTZ", "infinity", "56000-01-01"),
    "e/nanos": await createTimesFile("TIMESTAMP_NS", "infinity"),
    "e/dates": await createTimesFile("DATE", "infinity", "5000000-01-01"),
    "e/text.csv": toCsv("n,t", `1,${formatDay(1)}`, "1,infinity", "1,0001-01-01", "1,9999-12-31 23:59:59"),
    "ms.csv": toCsv("n,t", "1,1704110400000", "2,1704110400"),
  });
  const { problems } = await project.backfill();
  assert.equal(
    await project.rows(
      "SELECT (SELECT count(*) FROM e), (SELECT count(*) FROM e_rejects), (SELECT count(*) FROM d_rejects)",
    ),
    [[5, 11, 2]],
  );
  assert.equal([...new Set(problems.map(({ table }) => table))].sort(), ["ms", "strict"]);
  assert.match(JSON.stringify(problems), /line 3: column \\"t\\": 1970-01-20 [\d:.]+ is no plausible time/);
});

test.run();
