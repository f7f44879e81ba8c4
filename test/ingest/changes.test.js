import { test } from "uvu";
import * as assert from "uvu/assert";
import { getCaseCount } from "../support/cases.js";
import {
  createTestProject,
  expectSuccess,
  formatDay,
  listDays,
  toConfigFile,
  toCsv,
  toSchemaFile,
} from "../support/project.js";
import { createSeededRandom } from "../support/random.js";

const [FIRST, LAST] = [28, 35];
const WITHHELD = "__debezium_unavailable_value";
/** Optional, because these logs withhold values that never appear in them. */
const OPTIONAL_TEXT = '{ type: "varchar", optional: true }';

/** Generates a log sorted by position. Its dates have jitter, so an earlier change is often dated after a later one. */
function generateLog(random, hasDebeziumFeatures) {
  return Array.from({ length: 70 }, (_, seq) => {
    const op = hasDebeziumFeatures && random(30) === 0 ? "t" : random(6) === 0 ? "d" : "u";
    const generateValue = (name) => (hasDebeziumFeatures && random(2) ? WITHHELD : random(6) ? `${name}${seq}` : null);
    return {
      seq,
      op,
      id: random(7),
      a: generateValue("a"),
      b: generateValue("b"),
      day: FIRST - 2 + Math.floor(seq / 9) + random(4),
    };
  });
}

/** Computes each day's expected rows by replaying the changes dated up to that day. */
const computeExpectedRows = (log) =>
  listDays(FIRST, LAST).flatMap((lastDay) => {
    const state = new Map();
    for (const { op, id, a, b } of log.filter(({ day }) => day <= lastDay)) {
      const resolvedValues = [a, b].map((value, index) =>
        value === WITHHELD ? (state.get(id)?.[index] ?? null) : value,
      );
      if (op === "t") state.clear();
      else if (op === "d") state.delete(id);
      else state.set(id, resolvedValues);
    }
    return [...state].sort(([x], [y]) => x - y).map(([id, values]) => [formatDay(lastDay), id, ...values]);
  });

function formatDebeziumLines({ seq, op, id, a, b, day }) {
  const images = { u: { after: { id, a, b } }, d: { before: { id } } }[op];
  const line = JSON.stringify({
    op,
    ...images,
    source: { table: "t", lsn: seq * 7, ts_ms: Date.parse(formatDay(day)) },
  });
  return op === "d" ? [line, "null"] : line;
}

const CHANGE_FORMATS = {
  flat: {
    changes: `{ columns: { op: "varchar", seq: "integer", on_day: "date" }, time: "on_day", order: "seq", deleted: "op = 'd'" }`,
    serialize: (records) =>
      toCsv(
        "seq,op,id,a,b,on_day",
        records.map(({ seq, op, id, a, b, day }) => [seq, op, id, a, b, formatDay(day)].join()),
      ),
  },
  debezium: {
    changes: `{ format: "debezium", trustPositions: true }`,
    serialize: (records) => toCsv(records.flatMap(formatDebeziumLines)),
  },
};

for (const [format, { changes, serialize }] of Object.entries(CHANGE_FORMATS)) {
  test(`${format} changes give the same snapshots for any arrival order, split and repetition`, async () => {
    const tables = listDays(1, getCaseCount(3, 30)).map((seed) => {
      const random = createSeededRandom(`${format} ${seed}`);
      const log = generateLog(random, format === "debezium");
      const files = Array.from({ length: 1 + random(9) }, () => ({ round: random(3), records: [] }));
      for (const change of log) {
        for (let copies = 1 + Number(random(4) === 0); copies > 0; copies--) {
          const { records } = files[random(files.length)];
          records.splice(random(records.length + 1), 0, change);
        }
      }
      return { name: `t${seed}`, log, files };
    });
    const defineEntity = ({ name }) => `entity("${name}", { mode: "incremental", key: "id", end: "${formatDay(LAST)}",
      columns: { id: "integer", a: ${OPTIONAL_TEXT}, b: ${OPTIONAL_TEXT} }, source: files("${name}/*"), changes: ${changes} })`;
    const project = await createTestProject({
      "fde.config.ts": toConfigFile({ start: formatDay(FIRST) }),
      "schemas/all.ts": toSchemaFile(...tables.map(defineEntity)),
    });
    for (const round of [0, 1, 2]) {
      for (const { name, files } of tables) {
        for (const [index, file] of files.entries())
          if (file.round === round) project.write({ [`${name}/${index}.txt`]: serialize(file.records) });
      }
      await expectSuccess(project.backfill());
    }
    for (const { name, log } of tables) {
      assert.equal(
        await project.rows(`SELECT ds, id, a, b FROM ${name} ORDER BY ds, id`),
        computeExpectedRows(log),
        name,
      );
    }
  });
}

test("a tombstone among flat changes is skipped only if `deleted` identifies the deletes", async () => {
  const createSchema = (deletedOption) =>
    toSchemaFile(`entity("t", { mode: "incremental", key: "id", end: "${formatDay(1)}", columns: { id: "int" },
      source: files("in/{ds}.jsonl"), changes: { columns: { gone: "boolean" }, ${deletedOption} } })`);
  const records = [{ id: 1, gone: false }, { id: 2, gone: false }, { id: 1, gone: true }, null];
  const project = await createTestProject({
    "schemas/t.ts": createSchema(""),
    [`in/${formatDay(1)}.jsonl`]: toCsv(records.map((record) => JSON.stringify(record))),
  });
  assert.match((await project.backfill()).problems[0].message, "line 4");
  project.write({ "schemas/t.ts": createSchema('deleted: "gone"') });
  await expectSuccess(project.backfill());
  assert.equal(await project.rows("SELECT id FROM t"), [[2]]);
});

test("a changes.table that is in no file causes a warning on every run, which lists the tables found", async () => {
  const formatRecord = (table) =>
    JSON.stringify({
      op: "c",
      after: { id: 1 },
      source: { schema: "public", table, lsn: 1, ts_ms: Date.parse(formatDay(1)) },
    });
  const createSchema = (table) =>
    toSchemaFile(`entity("t", { mode: "incremental", key: "id", columns: { id: "int" }, source: files("in/*"),
      changes: { format: "debezium", table: "${table}" } })`);
  const project = await createTestProject({
    "schemas/t.ts": createSchema("prodcuts"),
    "in/a.txt": toCsv(formatRecord("products"), formatRecord("users")),
    "in/b.txt": toCsv(formatRecord("orders")),
  });
  const warning =
    't: no file in in/* has a change for table "prodcuts". The files have changes for "public.orders", "public.products", "public.users". Correct changes.table if you meant one of those.';
  assert.equal([(await project.run()).notes, (await project.run()).notes], [[warning], [warning]]);
  project.write({ "schemas/t.ts": createSchema("products") });
  assert.equal((await expectSuccess(project.run())).notes, []);
  assert.equal(await project.rows("SELECT id FROM t"), [[1]]);
});

test.run();
