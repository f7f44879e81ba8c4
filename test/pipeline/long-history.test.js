import { test } from "uvu";
import * as assert from "uvu/assert";
import { getCaseCount } from "../support/cases.js";
import {
  createTestProject,
  expectSuccess,
  formatDay,
  getPartitionCounts,
  listDays,
  toConfigFile,
  toSchemaFile,
} from "../support/project.js";
import { createSalesFile, cumulative, defineSales } from "../support/tables.js";

test("a year built at once equals the same year built a day at a time", async () => {
  const rows = listDays(1, 365).flatMap((day) =>
    listDays(1, 3).map((saleNumber) => [day * 3 + saleNumber, day, (day * saleNumber) % 4]),
  );
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(
      defineSales(),
      `model("ranked", { from: "sales", stages: [derive({ amount_rank: "rank() over (order by amount)" })] })`,
    ),
    "landing/sales/all.csv": createSalesFile(...rows),
  });
  await expectSuccess(project.backfill());
  await expectSuccess(project.backfill({ lake: "daily", tables: ["sales"] }));
  // The first days get one backfill each. The rest get one statement each, which avoids opening the project every time.
  const singleDayBackfillCount = Math.min(getCaseCount(33, 365), 365);
  for (const day of listDays(1, singleDayBackfillCount)) {
    assert.equal(
      getPartitionCounts(await project.backfill({ lake: "daily", from: formatDay(day), to: formatDay(day) })),
      {
        ranked: 1,
      },
    );
  }
  project.write({ "fde.config.ts": toConfigFile({ batchLimit: 1 }) });
  assert.is(
    (await expectSuccess(project.backfill({ lake: "daily" }))).tables.ranked.computed,
    365 - singleDayBackfillCount,
  );
  const sql = "SELECT id, amount_rank FROM ranked ORDER BY id";
  const expected = rows.map(([id, day, amount]) => [
    id,
    1 + rows.filter((row) => row[1] === day && row[2] < amount).length,
  ]);
  assert.equal(await project.rows(sql), expected);
  assert.equal(await project.rows(sql, { lake: "daily" }), expected);
});

test("a cumulative model can be 2,000 days long", async () => {
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(defineSales(`start: "${formatDay(-1999)}"`), cumulative),
    "landing/sales/all.csv": createSalesFile(...listDays(1, 2000).map((day) => [day, 1 - day, day])),
  });
  assert.equal(getPartitionCounts(await expectSuccess(project.backfill())), { sales: 2000, cumulative: 2000 });
  assert.equal(await project.rows("FROM cumulative_latest"), [[2_001_000, formatDay(0)]]);
});

test.run();
