// The first commit on a format-1 lake is its whole migration to format 2.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { corruptFile, getObjectKey, listFindings } from "../support/corruption.js";
import { listFiles, readLake } from "../support/format.js";
import { createTestProject, expectError, expectSuccess, toCsv } from "../support/project.js";
import { failStoreOperations } from "../support/stores.js";

function openFixtureCopy(name) {
  const directory = fileURLToPath(new URL(`../fixtures/${name}`, import.meta.url));
  return createTestProject(
    Object.fromEntries(listFiles(directory).map((key) => [key, readFileSync(join(directory, key))])),
  );
}

const readFormats = (lake) =>
  listFiles(join(lake, "_fde/log")).map((name) => JSON.parse(readFileSync(join(lake, "_fde/log", name))).format);

for (const [fixtureName, table, content] of [
  ["format-1", "sales", toCsv("id,at,amount", "99,2024-02-01 10:00:00,1000")],
  ["format-1-features", "orders", toCsv("id,customer,product_id,amount,ts", "99,ada,1,1000,2024-01-02 09:00:00")],
]) {
  test(`${fixtureName} stays whole if its first format-2 commit fails, and then isolates a branch`, async () => {
    const project = await openFixtureCopy(fixtureName);
    const lake = join(project.dir, "lake");
    const readRows = (options) => project.rows(`FROM ${table} ORDER BY id`, options);
    const [lakeBefore, formatsBefore, rowsBefore] = [readLake(lake), readFormats(lake), await readRows()];
    const path = `landing/${table}/test.csv`;
    project.write({ [path]: content });
    const wrapStore = failStoreOperations((name) => name === "create");
    await expectError(project.backfill({ tables: [table], branch: "try", wrapStore }));
    assert.equal([readLake(lake), readFormats(lake)], [lakeBefore, formatsBefore]);

    await expectSuccess(project.backfill({ tables: [table], branch: "try" }));
    assert.equal(readFormats(lake), [...formatsBefore, 2]);
    assert.equal(readLake(lake).objects, lakeBefore.objects);
    assert.is((await readRows({ branch: "try" })).length, rowsBefore.length + 1);
    project.write({ [path]: null });
    await expectSuccess(project.backfill({ tables: [table] }));
    assert.equal([await readRows(), await readRows({ at: lakeBefore.seq })], [rowsBefore, rowsBefore]);
    await project.deleteBranch("try");
    assert.equal(readLake(lake).rawFiles, lakeBefore.rawFiles);
  });
}

test("a repair on main stays unfinished on a branch with partitions from format 1", async () => {
  const project = await openFixtureCopy("format-1-features");
  corruptFile(project, await getObjectKey(project, "orders", 1));
  const findings = await listFindings(project, { repair: true });
  assert.match(findings.join(), "branch higher-floor may have partitions computed from a corrupt file");
  assert.match((await listFindings(project, { branch: "higher-floor" })).join(), "a repair is unfinished");
  await project.deleteBranch("higher-floor");
  assert.equal(await listFindings(project, { repair: true }), []);
});

test.run();
