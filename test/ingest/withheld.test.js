// Debezium omits a long value that an update did not change.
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

const [FIRST, LAST] = [29, 35];
const WITHHELD = "__debezium_unavailable_value";

const formatChange = (op, lsn, day, before, after) =>
  JSON.stringify({ op, before, after, source: { table: "t", lsn, ts_ms: Date.parse(formatDay(day)) } });

const defineEntity = (
  name,
  extraOptions = "",
) => `entity("${name}", { mode: "incremental", key: "id", end: "${formatDay(LAST)}", ${extraOptions}
  columns: { id: "integer", a: "varchar", b: "varchar", ab: { type: "varchar", sql: "concat(a, '+', b)" } },
  source: files("${name}/*"), changes: { format: "debezium" } })`;

/** Simulates random changes to a few rows. Returns the change log, and the rows at the end of each day. */
function simulateChanges(random) {
  const [rows, log, states] = [new Map([[0, { a: "a", b: "b" }]]), [], []];
  for (const day of listDays(FIRST, LAST)) {
    for (const lsn of listDays(day * 20, day * 20 + 11)) {
      const [id, nextId] = [random(5), random(5)];
      const generateValue = (name) => (random(6) ? `${name}${lsn}` : null);
      const oldRow = rows.get(id);
      const written = Object.fromEntries(
        ["a", "b"].flatMap((name) => (oldRow && random(5) ? [] : [[name, generateValue(name)]])),
      );
      const changesKey = oldRow && !rows.has(nextId);
      const after = { id: changesKey ? nextId : id, a: WITHHELD, b: WITHHELD, ...written };
      rows.delete(id);
      if (oldRow && random(8) === 0) {
        log.push(formatChange("d", lsn, day, { id }, null));
        continue;
      }
      rows.set(after.id, { ...oldRow, ...written });
      if (changesKey && random(2))
        log.push(formatChange("d", lsn, day, { id }, null), formatChange("c", lsn, day, null, after));
      else log.push(formatChange(oldRow ? "u" : "c", lsn, day, changesKey ? { id } : null, after));
    }
    for (const [id, { a, b }] of [...rows].sort()) states.push([formatDay(day), id, a, b, `${a ?? ""}+${b ?? ""}`]);
  }
  return { log, states };
}

test("a withheld value is preserved across key changes, however the log is split and duplicated", async () => {
  const tables = listDays(1, getCaseCount(3, 30)).map((seed) => {
    const random = createSeededRandom(`moves ${seed}`);
    const { log, states } = simulateChanges(random);
    const files = [[], [], []];
    for (const line of [...log, ...log.filter(() => random(4) === 0)]) {
      const file = files[random(files.length)];
      file.splice(random(file.length + 1), 0, line);
    }
    return { name: `t${seed}`, states, files };
  });
  const project = await createTestProject({
    "fde.config.ts": toConfigFile({ start: formatDay(FIRST) }),
    "schemas/all.ts": toSchemaFile(...tables.map(({ name }) => defineEntity(name, 'bootstrap: files("first.csv"),'))),
    "first.csv": toCsv("id,a,b", "0,a,b"),
  });
  for (const { name, files } of tables)
    for (const [fileIndex, lines] of files.entries()) project.write({ [`${name}/${fileIndex}.txt`]: toCsv(lines) });
  await expectSuccess(project.backfill());
  for (const { name, states } of tables)
    assert.equal(await project.rows(`SELECT ds, id, a, b, ab FROM ${name} ORDER BY ds, id`), states, name);
});

test("a withheld value that is not in the log fails its days with the column and key, until it is delivered", async () => {
  const createWithheldRow = (id) => ({ id, a: WITHHELD, b: "b" });
  const logs = {
    updated: [formatChange("u", 9, 1, null, createWithheldRow(2))],
    moved: [formatChange("u", 9, 1, { id: 1 }, createWithheldRow(2))],
    created: [formatChange("d", 9, 1, { id: 1 }, null), formatChange("c", 9, 1, null, createWithheldRow(2))],
    // The preceding delete is of another row, although it has the same log position.
    unrelated: [
      formatChange("c", 1, 1, null, { id: 7, a: "not its own", b: "b" }),
      formatChange("d", 9, 1, { id: 7 }, null),
      formatChange("u", 9, 1, null, createWithheldRow(2)),
    ],
  };
  const names = Object.keys(logs);
  const project = await createTestProject(
    { "schemas/all.ts": toSchemaFile(...names.map((name) => defineEntity(name))) },
    { now: formatDay(2) },
  );
  for (const name of names) project.write({ [`${name}/log.txt`]: toCsv(logs[name]) });
  const { problems } = await project.run();
  assert.equal(
    problems.map(({ table, message }) => `${table}: ${message.split(",")[0]}`).sort(),
    names.map((name) => `${name}: column "a": Debezium withheld its value for id = 2`).sort(),
  );
  for (const name of names) {
    const id = /moved|created/.test(name) ? 1 : 2;
    project.write({ [`${name}/snapshot.txt`]: toCsv(formatChange("r", 2, 1, null, { id, a: "long", b: "b" })) });
  }
  await expectSuccess(project.run());
  for (const name of names) assert.equal(await project.rows(`SELECT id, a FROM ${name}`), [[2, "long"]], name);
});

test.run();
