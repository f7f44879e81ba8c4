import { test } from "uvu";
import * as assert from "uvu/assert";
import { createParquetFile } from "../readers/support.js";
import { createTestProject, expectSuccess, toConfigFile, toSchemaFile } from "../support/project.js";

test("batches that each read part of a long file lose no row, even across a clock change at midnight", async () => {
  const defineEvent = (name) =>
    `event("by_${name}", { time: "${name}", columns: { ${name}: "${name}" }, source: files("in/*") })`;
  // On 2023-11-05, the first hour of the day was repeated in Havana.
  const project = await createTestProject({
    "fde.config.ts": toConfigFile({ start: "2023-11-03", timezone: "America/Havana", batchLimit: 3 }),
    "schemas/all.ts": toSchemaFile(
      defineEvent("timestamptz"),
      defineEvent("timestamp"),
      defineEvent("date"),
      `entity("state", { mode: "incremental", key: "id", columns: { id: "bigint" }, source: files("in/*"),
        changes: { columns: { timestamp: "timestamp" }, time: "timestamp" } })`,
    ),
    "in/all.parquet":
      await createParquetFile(`SELECT *, timezone('America/Havana', "timestamptz") AS "timestamp", "timestamp"::DATE AS "date"
      FROM (SELECT i % 10 AS id, TIMESTAMPTZ '2023-10-30 04:00:00Z' + to_seconds(2 * i) AS "timestamptz" FROM range(433800) t(i))`),
  });
  await expectSuccess(project.backfill());
  const countRowsByDay = async (table) =>
    (await project.rows(`SELECT count(*) FROM ${table} GROUP BY ds ORDER BY ds`)).flat();
  const expectedCounts = [24, 24, 25, 24, 24, 24].map((hours) => hours * 1800);
  for (const table of ["by_timestamptz", "by_timestamp", "by_date"])
    assert.equal(await countRowsByDay(table), expectedCounts, table);
  assert.equal(await countRowsByDay("state_changes"), [5 * expectedCounts[0], ...expectedCounts.slice(1)]);
});

test.run();
