// On S3, a Delta table has its own copy of each object.
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { openStore } from "../../src/storage/registry.ts";
import { downloadStore, findMatchingFiles } from "../support/erasure.js";
import { withMinio } from "../support/minio.js";
import {
  createProjectDirectory,
  createTestProject,
  expectSuccess,
  formatDay,
  toConfigFile,
  toCsv,
  toSchemaFile,
} from "../support/project.js";
import { FORMAT_READERS, readCommittedFiles } from "../support/table-formats.js";

const s3Test = withMinio(test);

s3Test("the log names its copies on S3 by relative path, and verify, gc and erase cover them", async (minio) => {
  const lake = `s3://${await minio.newBucket()}/lake`;
  const project = await createTestProject({
    "fde.config.ts": toConfigFile({ lake, publish: ["delta"] }),
    "schemas/all.ts": toSchemaFile(
      'event("people", { time: "at", columns: { name: "varchar", at: "date" }, source: files("landing/*.csv") })',
    ),
    "landing/a.csv": toCsv("name,at", `zebedee,${formatDay(1)}`, `amy,${formatDay(1)}`, `bob,${formatDay(2)}`),
  });
  const store = await openStore(lake, { cacheDir: createProjectDirectory() });
  const listCopies = async () => (await store.list("_fde/delta/people/data/")).map(({ key }) => key);
  await expectSuccess(project.run());

  await store.put((await listCopies())[0], "corrupt");
  assert.match((await project.verify()).findings[0].message, /people\/data\/.* is missing or corrupt/);
  assert.equal((await project.verify({ repair: true })).findings, []);

  project.write({ "landing/b.csv": toCsv("name,at", `cat,${formatDay(2)}`) });
  await expectSuccess(project.run());
  assert.is((await listCopies()).length, 3);
  await project.gc({ retention: "0h" });
  assert.is((await listCopies()).length, 2);

  const findFilesWithValue = (directory) => findMatchingFiles(/zebedee/, directory, join(project.dir, ".fde"));
  assert.match((await findFilesWithValue(await downloadStore(store))).join(), "delta/people/data/");
  assert.ok((await project.erase("name", "zebedee")).ok);
  const download = await downloadStore(store);
  assert.equal(await findFilesWithValue(download), []);
  assert.equal(await FORMAT_READERS.delta(download, "people"), readCommittedFiles(download, "people"));
  await store.close();
});

test.run();
