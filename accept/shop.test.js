// Compares the unmodified shop project to its reference in plain SQL. FDE_SHOP_SIZES=tiny,small,large chooses the sizes.
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { createProjectDirectory } from "../test/support/project.js";
import { copyInto, generateShop, runJsonCommand, runShopScript } from "./support.js";

const TABLES = ["user_activity", "user", "purchases", "revenue_daily", "arr", "buyers_7d"];

for (const size of (process.env.FDE_SHOP_SIZES ?? "tiny").split(",")) {
  const projectDirectory = createProjectDirectory();
  const [landing, reference] = [join(projectDirectory, "landing"), join(projectDirectory, "reference")];

  /** Backfills, compares the published directories to the reference, and returns each table's computed partition count. */
  async function backfillAndCompare() {
    const { tables } = await runJsonCommand(projectDirectory, "backfill", "--from", "2022-12-01");
    await runShopScript("reference.mjs", landing, reference);
    const comparisonOutput = await runShopScript("compare.mjs", join(projectDirectory, "lake"), reference);
    for (const table of TABLES) assert.match(comparisonOutput, new RegExp(`^${table}: 0 rows missing, 0 extra$`, "m"));
    return TABLES.map((table) => tables[table].computed);
  }

  test(`${size}: the first build equals the reference`, async () => {
    await generateShop(projectDirectory, size);
    const dayCount = size === "tiny" ? 14 : 90;
    assert.equal(await backfillAndCompare(), [24 * dayCount, dayCount, 24 * dayCount, dayCount, dayCount, dayCount]);
  });

  test(`${size}: a repeated backfill writes no commit`, async () => {
    assert.is((await runJsonCommand(projectDirectory, "backfill", "--from", "2022-12-01")).commit, null);
    assert.is((await runJsonCommand(projectDirectory, "status")).commit, 1);
  });

  test(`${size}: the next day computes only that day`, async () => {
    copyInto(landing, join(projectDirectory, "next"));
    assert.equal(await backfillAndCompare(), [24, 1, 24, 1, 1, 1]);
  });

  test(`${size}: a late file computes only its day and the 7-day windows that contain it`, async () => {
    copyInto(landing, join(projectDirectory, "late"));
    assert.equal(await backfillAndCompare(), [24, 0, 24, 1, 0, 7]);
  });
}

test.run();
