import { test } from "uvu";
import * as assert from "uvu/assert";
import { createTestProject, expectSuccess, formatDay, toJsonLines, toSchemaFile } from "../../support/project.js";

const createEvent = (op, id, day, lsn) => ({
  op,
  after: op === "t" ? null : { id },
  source: { table: "t", ts_ms: Date.parse(`${formatDay(day)}T12:00:00Z`) + lsn, lsn },
});

test("a truncate removes only the rows of its path's tenant, in its own month and in the next", async () => {
  const defineEntity = (name, key) => `entity("${name}", { mode: "incremental", key: ${key},
    start: "${formatDay(30)}", end: "${formatDay(32)}", columns: { tenant: "varchar", id: "integer", day: "integer" },
    source: files("in/{tenant}/*/*"), changes: { format: "debezium" } })`;
  const files = {
    "a/day=30": [createEvent("c", 1, 30, 1)],
    "b/day=30": [createEvent("c", 2, 30, 2)],
    "c/day=30": [createEvent("c", 3, 30, 3)],
    "a/day=31": [createEvent("t", null, 31, 4), createEvent("c", 4, 31, 5)],
    "b/day=31": [createEvent("t", null, 31, 6)],
    "a/day=32": [createEvent("c", 5, 32, 7)],
    "b/day=32": [createEvent("c", 6, 33, 8)],
  };
  const project = await createTestProject(
    {
      "schemas/t.ts": toSchemaFile(defineEntity("by_tenant", '["tenant", "id"]'), defineEntity("by_id", '"id"')),
      ...Object.fromEntries(Object.entries(files).map(([path, events]) => [`in/${path}/x.jsonl`, toJsonLines(events)])),
    },
    { now: formatDay(35) },
  );
  await expectSuccess(project.backfill());
  for (const table of ["by_tenant", "by_id"]) {
    const rows = await project.rows(
      `SELECT string_agg(tenant || id, ' ' ORDER BY id) FROM ${table} GROUP BY ds ORDER BY ds`,
    );
    assert.equal(rows.flat(), ["a1 b2 c3", "c3 a4", "c3 a4 a5"], table);
  }
});

test.run();
