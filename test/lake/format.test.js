// The fixture represents users' lakes. A change that fails here would make them unreadable, or rebuild their history.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { loadHeadSnapshot } from "../../src/lake/snapshot.ts";
import { LocalStore } from "../../src/storage/local/local-store.ts";
import { listFiles, readLake } from "../support/format.js";
import { createTestProject, expectSuccess, getPartitionCounts, toCsv } from "../support/project.js";

const FIXTURE = fileURLToPath(new URL("../fixtures/format-1", import.meta.url));
const files = Object.fromEntries(listFiles(FIXTURE).map((name) => [name, readFileSync(join(FIXTURE, name))]));

test("the specification's reader finds the published files, and no file holds an absolute path", () => {
  const { objects, oldest, seq } = readLake(join(FIXTURE, "lake"));
  assert.equal([oldest, seq], [2, 4]);
  const published = listFiles(join(FIXTURE, "lake")).filter((key) => !key.startsWith("_fde/"));
  assert.equal(Object.keys(objects).sort(), published);
  for (const [key, object] of Object.entries(objects)) assert.ok(files[`lake/${key}`].equals(files[`lake/${object}`]));
  assert.equal(
    Object.keys(files).filter((name) => /["']\/\w+\//.test(files[name])),
    [],
  );
});

test("a lake of format 1 opens, verifies and grows, and nothing in it is computed again", async () => {
  const project = await createTestProject(files);
  const queryToDateTotals = async (options) =>
    (await project.rows("SELECT total FROM to_date ORDER BY ds", options)).flat();
  assert.equal(await queryToDateTotals(), [101.5, 121.75]);
  assert.equal(await queryToDateTotals({ at: 2 }), [10100.5, 10120.75]);
  assert.equal(
    await project.rows("SELECT plan, twice, units, seats FROM doubled_latest JOIN plans USING (plan), ever"),
    [["pro", 40.5, [5, 4], 10]],
  );
  assert.equal((await project.verify({ repair: true, recompute: true })).findings, []);
  // A view is stored as compiled SQL, which a later compiler may format differently. Nothing else may change.
  const readTableRefs = async () => (await loadHeadSnapshot(new LocalStore(join(project.dir, "lake")))).tables;
  const before = await readTableRefs();
  assert.equal(getPartitionCounts(await expectSuccess(project.backfill())), {});
  assert.equal({ ...(await readTableRefs()), doubled: "" }, { ...before, doubled: "" });
  assert.equal(await project.rows("SELECT twice FROM doubled_latest"), [[40.5]]);
  const repeatReport = await expectSuccess(project.backfill());
  assert.equal([repeatReport.commit, getPartitionCounts(repeatReport)], [null, {}]);

  project.write({
    "landing/sales/next.csv": toCsv("id,at,amount", "2,2024-02-02 23:00:00,1000"),
    "landing/users/next.csv": toCsv("id,plan,op,at", "2,free,u,2024-02-02"),
  });
  const newFilesReport = await expectSuccess(project.backfill());
  assert.equal(getPartitionCounts(newFilesReport), { sales: 24, users: 1, users_changes: 1, revenue: 1, to_date: 1 });
  assert.equal(await queryToDateTotals(), [101.5, 121.75, 1121.75]);
  await project.gc({ retention: "0h" });
  assert.equal((await project.verify()).findings, []);
});

test.run();
