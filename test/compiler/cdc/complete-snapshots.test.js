import { test } from "uvu";
import * as assert from "uvu/assert";
import { createLazy } from "../../../src/util/concurrency.ts";
import { createTestProject, formatDay, toJsonLines, toSchemaFile } from "../../support/project.js";

const getNoonMs = (day) => Date.parse(`${formatDay(day)}T12:00:00Z`);
const createEvent = (op, id, day, lsn, snapshot, emittedMs = getNoonMs(day)) => ({
  op,
  after: { id },
  source: { table: "t", ts_ms: getNoonMs(day), lsn, snapshot },
  ts_ms: emittedMs,
});
const createMaxwellRecord = (type, day, id) => ({
  table: "t",
  type,
  ts: getNoonMs(day) / 1000,
  data: id ? { id } : {},
});

const INSERTS = [1, 2, 3].map((id) => createEvent("c", id, 30, id));
const SNAPSHOT = [createEvent("r", 1, 31, 9, "first"), createEvent("r", 3, 31, 9, "last")];
const IN_FLIGHT = createEvent("c", 4, 30, 10, "false", getNoonMs(31) + 1);
const NEXT_MONTH = createEvent("c", 5, 32, 11);

const TABLES = {
  complete: { snapshots: "complete", events: [...INSERTS, ...SNAPSHOT, IN_FLIGHT, NEXT_MONTH] },
  partial: { snapshots: "partial", events: [...INSERTS, ...SNAPSHOT, NEXT_MONTH] },
  unfinished: { events: [...INSERTS, SNAPSHOT[0], NEXT_MONTH] },
  undecided: { events: [...INSERTS, ...SNAPSHOT, NEXT_MONTH] },
  maxwell: {
    format: "maxwell",
    snapshots: "complete",
    events: [
      ["insert", 30, 1],
      ["insert", 30, 2],
      ["bootstrap-start", 31],
      ["bootstrap-insert", 31, 1],
      ["bootstrap-complete", 31],
      ["insert", 32, 5],
    ].map((values) => createMaxwellRecord(...values)),
  },
};

const getBuiltProject = createLazy(async () => {
  const defineEntity = ([name, { format = "debezium", snapshots }]) => `entity("${name}", { mode: "incremental",
    key: "id", start: "${formatDay(30)}", end: "${formatDay(32)}", columns: { id: "integer", tenant: "varchar" },
    source: files("${name}/{tenant}/*"), changes: ${JSON.stringify({ format, snapshots })} })`;
  const files = { "schemas/all.ts": toSchemaFile(...Object.entries(TABLES).map(defineEntity)) };
  for (const [name, { events }] of Object.entries(TABLES)) files[`${name}/a/log.jsonl`] = toJsonLines(events);
  files["complete/b/log.jsonl"] = toJsonLines([createEvent("c", 9, 30, 1)]);
  const project = await createTestProject(files, { now: formatDay(35) });
  const { problems } = await project.backfill();
  const queryDays = async (name) =>
    (await project.rows(`SELECT string_agg(id, '' ORDER BY id) FROM ${name} GROUP BY ds ORDER BY ds`)).flat();
  return { queryDays, problems };
});

test("a snapshot that lacks a row fails with the key, the file and both readings", async () => {
  const { problems } = await getBuiltProject();
  assert.equal(
    problems.filter(({ table }) => !table.startsWith("undecided")),
    [],
  );
  assert.match(problems[0].message, /ends in undecided\/a\/log.jsonl has no row for id = 2.*"complete".*"partial"/);
});

test("a complete snapshot removes its tenant's rows that it lacks, but no change that was in flight", async () => {
  const { queryDays } = await getBuiltProject();
  assert.equal(await queryDays("complete"), ["12349", "1349", "13459"]);
  assert.equal(await queryDays("maxwell"), ["12", "1", "15"]);
});

test("a partial or unfinished snapshot removes no row", async () => {
  const { queryDays } = await getBuiltProject();
  for (const name of ["partial", "unfinished"]) assert.equal(await queryDays(name), ["123", "123", "1235"]);
});

test.run();
