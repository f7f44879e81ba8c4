import { test } from "uvu";
import * as assert from "uvu/assert";
import { createTestProject, expectSuccess, formatDay, toCsv, toSchemaFile } from "../support/project.js";

const [LOAD_PATH, CHANGES_PATH] = ["dms/LOAD00000001.csv", "dms/20240101-101500000.csv"];

const toSchemaFiles = (options, bootstrap = `files("dms/LOAD*.csv", ${options})`) => ({
  "schemas/t.ts": toSchemaFile(`entity("items", { mode: "incremental", key: "id", columns: { id: "int", v: "varchar" },
    bootstrap: ${bootstrap}, source: files("dms/{ds:yyyyMMdd}-*.csv", ${options}),
    changes: { format: "dms" } })`),
});

test("deleted DMS files fail the table until they are declared expired or are retracted", async () => {
  const files = { [LOAD_PATH]: toCsv("1,a"), [CHANGES_PATH]: toCsv("I,2,b") };
  const project = await createTestProject({ ...toSchemaFiles("{}"), ...files }, { now: formatDay(3) });
  const queryIds = async () => (await project.rows("SELECT id FROM items_latest ORDER BY id")).flat();
  await expectSuccess(project.run());
  project.write({ [LOAD_PATH]: null, [CHANGES_PATH]: null, "dms/20240102-101500000.csv": toCsv("I,3,c") });
  for (const report of [await project.run(), await project.run()])
    assert.match(JSON.stringify(report.problems), /no longer lists 1 delivered file.*fde retract.*expires: true/);

  project.write(toSchemaFiles("{ expires: true }"));
  await expectSuccess(project.run());
  assert.equal(await queryIds(), [1, 2, 3]);

  project.write(toSchemaFiles("{}", "undefined"));
  await project.retract(CHANGES_PATH);
  await expectSuccess(project.backfill({ allowRemoval: true }));
  assert.equal(await queryIds(), [3]);
});

test.run();
