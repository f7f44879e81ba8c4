// An erasure succeeds only when destinations and old object versions have lost the records too.
import { renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import {
  CreateBucketCommand,
  GetObjectCommand,
  ListObjectVersionsCommand,
  PutObjectCommand,
  PutObjectLegalHoldCommand,
} from "@aws-sdk/client-s3";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { writeFile } from "../support/directories.js";
import { findMatchingFiles } from "../support/erasure.js";
import { withMinio } from "../support/minio.js";
import { createProjectDirectory, createTestProject, expectSuccess, toConfigFile, toCsv } from "../support/project.js";

const createProjectFiles = (...paths) => ({
  "schemas/t.ts": `import { event, files, toFiles } from "fde";
    export const t = event("t", { time: "at", columns: { user_id: "int", email: "varchar", at: "date" },
      source: files("in/*.csv"), destinations: [${paths.map((path) => `toFiles("${path}")`)}] });`,
  "in/1.csv": toCsv("user_id,email,at", "42,zelda,2024-01-01", "7,bob,2024-01-01", "42,zelda,2024-01-02"),
});

test("an erasure fails and names a destination that it cannot update, and a second one completes it", async () => {
  const project = await createTestProject(createProjectFiles("good/{ds}.csv", "bad/out/{ds}.csv"));
  await expectSuccess(project.backfill());
  const [good, bad, saved] = ["good", "bad", "saved"].map((name) => join(project.dir, name));
  renameSync(bad, saved);
  project.write({ bad: "a file, where the destination needs a directory" });
  const { ok, findings } = await project.erase("user_id", "42");
  assert.equal([ok, findings.length], [false, 1]);
  assert.match(findings[0].message, "toFiles(bad/out/{ds}.csv)");
  assert.equal(await findMatchingFiles(/zelda/, good), []);
  rmSync(bad);
  renameSync(saved, bad);
  assert.ok((await project.erase("user_id", "42")).ok);
  assert.equal(await findMatchingFiles(/zelda/, bad), []);
});

withMinio(test)(
  "an erasure deletes old object versions, and fails while Object Lock protects one",
  async ({ client }) => {
    const Bucket = "versioned";
    // Object Lock enables versioning.
    await client.send(new CreateBucketCommand({ Bucket, ObjectLockEnabledForBucket: true }));
    const project = await createTestProject({
      ...createProjectFiles(`s3://${Bucket}/out/{ds}.csv`),
      "fde.config.ts": toConfigFile({ lake: `s3://${Bucket}/lake`, publish: ["hive", "iceberg", "delta"] }),
    });
    await expectSuccess(project.backfill());
    const foreignKeys = ["lake/notes.txt", "out/notes.csv"];
    for (const Key of [...foreignKeys, ...foreignKeys])
      await client.send(new PutObjectCommand({ Bucket, Key, Body: "x" }));
    const listVersions = () => client.send(new ListObjectVersionsCommand({ Bucket }));
    const { Key, VersionId } = (await listVersions()).Versions.find(({ Key }) => Key.startsWith("lake/_fde/raw/"));
    const setLegalHold = (Status) =>
      client.send(new PutObjectLegalHoldCommand({ Bucket, Key, VersionId, LegalHold: { Status } }));

    await setLegalHold("ON");
    const { ok, findings } = await project.erase("user_id", "42");
    assert.equal([ok, findings.length], [false, 1]);
    assert.match(findings[0].message, /_fde\/raw\/.*Object Lock/);
    const isRestored = (version) => version.Key === Key && version.IsLatest;
    assert.not.ok((await listVersions()).Versions.some(isRestored));

    await setLegalHold("OFF");
    assert.equal((await project.erase("user_id", "42")).findings, []);
    const { Versions, DeleteMarkers = [] } = await listVersions();
    assert.equal(
      Versions.flatMap(({ Key, IsLatest, Size }) => (IsLatest || Size === 0 ? [] : [Key])),
      foreignKeys,
    );
    assert.equal(
      DeleteMarkers.filter(({ Key }) => /^lake\/|\.csv$/.test(Key)),
      [],
    );
    const directory = createProjectDirectory();
    for (const { Key, VersionId } of Versions) {
      const { Body } = await client.send(new GetObjectCommand({ Bucket, Key, VersionId }));
      writeFile(join(directory, VersionId), await Body.transformToByteArray());
    }
    assert.equal(await findMatchingFiles(/zelda/, directory), []);
    assert.equal(await project.rows("SELECT email FROM t"), [["bob"]]);
  },
);

test.run();
