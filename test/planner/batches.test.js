import { test } from "uvu";
import * as assert from "uvu/assert";
import { groupTasks } from "../../src/planner/batches.ts";
import { listDays } from "../support/project.js";

/** Returns the day count of each batch, for 360 days of `rowsPerDay` rows and four columns, in files of `daysPerFile`. */
function computeBatchSizes(rowsPerDay, daysPerFile) {
  const tasks = listDays(0, 359).map((day) => ({ period: 24 * day }));
  const files = tasks.map(() => ({ rows: rowsPerDay * daysPerFile }));
  const slicesByPeriod = new Map(
    tasks.map(({ period }, day) => [period, [{ rows: rowsPerDay, delivery: files[day - (day % daysPerFile)] }]]),
  );
  const plan = { table: { kind: "source", columns: listDays(1, 4) }, deliveryIndex: { slicesByPeriod } };
  return groupTasks("t", () => plan, tasks, 2, { batchLimit: 400 }).map(({ length }) => length);
}

test("batch size does not grow with the history, and a batch ends at a file boundary", () => {
  const sizes = computeBatchSizes(100_000, 10);
  assert.ok(
    sizes.every((size) => size === 10 || size === 20),
    String(sizes),
  );
});

test("one file with the whole history is split into a bounded number of batches", () => {
  assert.equal(computeBatchSizes(1000, 360), [360]);
  assert.equal(computeBatchSizes(100_000, 360), Array(12).fill(30));
  assert.equal(computeBatchSizes(10_000_000, 360), Array(12).fill(30));
});

test.run();
