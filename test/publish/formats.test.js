import { rmSync } from "node:fs";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { createLakeWithTwoCommits, getLakePath, listKeys } from "../lake/support.js";
import { expectError, expectSuccess, toConfigFile, toSchemaFile } from "../support/project.js";
import { failStoreOperations, interceptStore, recordRequests } from "../support/stores.js";
import { assertPublished, FORMAT_READERS, readCommittedFiles } from "../support/table-formats.js";
import { createDailySalesFiles, defineSales, totals } from "../support/tables.js";

const createPublishConfig = (...publish) => ({ "fde.config.ts": toConfigFile({ publish }) });
const ALL_FORMATS = createPublishConfig("hive", "iceberg", "delta");
const TABLES = ["sales", "totals"];
const deleteLakePath = (project, key) => rmSync(getLakePath(project, key), { recursive: true });
const assertVerified = async (project, label) => assert.equal((await project.verify()).findings, [], label);

/** Iceberg has converted copies of the objects that were written without it in `publish`, so only its days are compared. */
async function assertTablesCurrent(project) {
  const lake = getLakePath(project);
  const listDays = (files) => files.map((file) => file.split(" ")[0]);
  for (const table of TABLES) {
    const expected = readCommittedFiles(lake, table);
    assert.equal(await FORMAT_READERS.delta(lake, table), expected);
    assert.equal(listDays(await FORMAT_READERS.iceberg(lake, table)), listDays(expected));
  }
  await assertVerified(project);
}

test("a config with a shorter publish keeps every format of the lake current, through run, gc, erase and verify", async () => {
  const project = await createLakeWithTwoCommits(ALL_FORMATS);
  for (const [index, formats] of [["hive"], ["delta"], []].entries()) {
    project.write({ ...createPublishConfig(...formats), ...createDailySalesFiles([4 + index]) });
    const { notes } = await expectSuccess(project.run());
    assert.match(notes.join(), /The lake also publishes .*"iceberg".*fde unpublish/);
    await assertTablesCurrent(project);
    await project.gc({ retention: "0h" });
    assert.equal((await project.verify({ repair: true })).findings, []);
    await assertTablesCurrent(project);
    assert.is(Object.keys(project.published()).length, 2 * (4 + index));
  }
  assert.ok((await project.erase("id", "8")).ok);
  await assertTablesCurrent(project);
  project.write(ALL_FORMATS);
  await assertVerified(project);

  const unsigned = `model("unsigned", { sql: "SELECT id::UINTEGER AS n FROM sales" })`;
  project.write({ ...createPublishConfig("hive"), "schemas/all.ts": toSchemaFile(defineSales(), totals, unsigned) });
  assert.match((await expectError(project.run())).message, /unsigned: .*UINTEGER.*"fde unpublish iceberg"/);
});

test("unpublish deletes only the formats that it names, and its dry run deletes nothing", async () => {
  const project = await createLakeWithTwoCommits(ALL_FORMATS);
  assert.match((await expectError(project.unpublish(["delta"]))).message, /Remove it from publish first/);
  assert.match((await expectError(project.unpublish(["delt"]))).message, /Did you mean "delta"/);
  project.write(createPublishConfig("iceberg"));
  assert.match((await expectError(project.unpublish(["delta"], { branch: "b" }))).message, /no --branch/);
  const keysBefore = listKeys(project);
  const preview = await project.unpublish(["delta", "hive"], { dryRun: true });
  assert.equal(listKeys(project), keysBefore);
  assert.equal(preview.directories, [
    "_fde/delta/sales/",
    "_fde/delta/sales_latest/",
    "_fde/delta/totals/",
    "_fde/delta/totals_latest/",
    "sales/",
    "sales_latest/",
    "totals/",
    "totals_latest/",
  ]);
  assert.equal(await project.unpublish(["delta", "hive"]), { ...preview, dryRun: false, formats: ["iceberg"] });
  assert.is(listKeys(project).length, keysBefore.length - preview.files);
  project.write(createDailySalesFiles([4]));
  assert.equal((await expectSuccess(project.run())).notes, []);
  assert.equal([project.published(), listKeys(project, "_fde/delta")], [{}, []]);
  await assertVerified(project);
});

test("a commit is published in a format that another writer adds while it is being made", async () => {
  const project = await createLakeWithTwoCommits();
  const wrapStore = interceptStore(async (name, perform, [key]) => {
    if (name === "create" && key.startsWith("_fde/log/")) {
      project.write(ALL_FORMATS);
      await expectSuccess(project.run());
    }
    return perform();
  });
  await project.rollback(1, { wrapStore });
  await assertTablesCurrent(project);
});

test("a run restores each deleted directory and views.sql, whether or not it has new data", async () => {
  const project = await createLakeWithTwoCommits(ALL_FORMATS);
  let day = 4;
  for (const path of ["sales/", "_fde/iceberg/totals/", "_fde/delta/sales/", "views.sql"]) {
    deleteLakePath(project, path);
    const { commit, notes } = await expectSuccess(project.run());
    assert.equal([commit, notes], [null, [`${path} was missing from the lake, and has been published again.`]]);
    await assertVerified(project, path);
    deleteLakePath(project, path);
    project.write(createDailySalesFiles([day++]));
    await expectSuccess(project.run());
    await assertVerified(project, path);
  }
  await assertPublished(getLakePath(project), TABLES);
  const requests = await recordRequests(project.run);
  assert.is(requests.filter((request) => /^\w+ (sales|totals)\//.test(request)).length, TABLES.length);
});

test("a deleted Hive directory is restored although an interrupted run wrote its oldest partitions", async () => {
  const project = await createLakeWithTwoCommits();
  const wrapStore = failStoreOperations((name, key) => name === "put" && key === "views.sql");
  await expectError(project.rollback(1, { wrapStore }));
  deleteLakePath(project, "sales/ds=2024-01-03");
  deleteLakePath(project, "totals");
  await expectError(project.gc({ wrapStore }));
  await project.gc();
  await assertVerified(project);
});

test.run();
