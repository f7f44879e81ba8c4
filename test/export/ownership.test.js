// Each guarantee is tested against every kind of destination.
import { spawnSync } from "node:child_process";
import { cpSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { openStore } from "../../src/storage/registry.ts";
import { CLI } from "../support/command.js";
import { listFiles } from "../support/format.js";
import { withMinio } from "../support/minio.js";
import { withPostgres } from "../support/postgres.js";
import {
  createProjectDirectory,
  createTestProject,
  expectSuccess,
  formatDay,
  toConfigFile,
  toSchemaFile,
} from "../support/project.js";
import { createDailySalesFiles, createSalesFile, defineSales } from "../support/tables.js";

const [postgresTest, minioTest] = [withPostgres(test), withMinio(test)];

async function openFileDestination(url) {
  const store = await openStore(url, { cacheDir: createProjectDirectory() });
  const listKeys = async (pattern) =>
    (await store.list("")).flatMap(({ key }) => (pattern.test(key) ? [key] : [])).sort();
  const deleteFiles = async (pattern) => store.delete(await listKeys(pattern));
  const readAmount = async (key) =>
    Number(
      String(await store.get(key))
        .split("\n")[1]
        .split(",")[0],
    );
  return {
    url,
    definition: `toFiles("${url}/{ds}.csv")`,
    readAmounts: async () => Promise.all((await listKeys(/\.csv$/)).map(readAmount)),
    insertRow: (day, amount) => store.put(`${formatDay(day)}.csv`, `amount\n${amount}\n`),
    removeMarker: () => deleteFiles(/^\.fde-destination/),
    erasures: [() => deleteFiles(/./), () => deleteFiles(/\.csv$/)],
    close: () => store.close(),
  };
}

function openPostgresDestination({ url, sql }) {
  process.env.FDE_TEST_URL = url;
  const createSql = "CREATE TABLE IF NOT EXISTS amounts (amount int, ds date)";
  return {
    definition: 'toPostgres({ url: process.env.FDE_TEST_URL, table: "amounts" })',
    readAmounts: async () => (await sql("SELECT amount FROM amounts ORDER BY ds")).rows.map(({ amount }) => amount),
    insertRow: (day, amount) => sql(`${createSql}; INSERT INTO amounts VALUES (${amount}, '${formatDay(day)}')`),
    removeMarker: () => sql("DROP TABLE _fde_destinations CASCADE"),
    erasures: ["DROP TABLE amounts", `DROP TABLE amounts; ${createSql}`, "TRUNCATE amounts"].map(
      (text) => () => sql(text),
    ),
  };
}

function testDestinations(name, body) {
  const runBody = (destination) => body(destination).finally(destination.close);
  test(`on disk, ${name}`, async () => runBody(await openFileDestination(join(createProjectDirectory(), "out"))));
  minioTest(`on S3, ${name}`, async (minio) =>
    runBody(await openFileDestination(`s3://${await minio.newBucket()}/out`)),
  );
  postgresTest(`in PostgreSQL, ${name}`, (db) => runBody(openPostgresDestination(db)));
}

const defineAmounts = ({ definition }, name = "amounts", condition = "true") =>
  `model("${name}", { sql: "SELECT amount FROM sales WHERE ${condition}", destinations: [${definition}] })`;

const createSender = (destination, days) =>
  createTestProject(
    { "schemas/t.ts": toSchemaFile(defineSales(), defineAmounts(destination)), ...createDailySalesFiles(days) },
    { now: formatDay(6) },
  );

async function assertRefused(reportPromise, pattern) {
  const { ok, problems } = await reportPromise;
  assert.not(ok);
  assert.match(problems[0].message, pattern);
}

testDestinations(
  "of two lakes that race one wins, and the other is refused until it takes over",
  async (destination) => {
    const senders = [];
    for (const days of [
      [1, 2],
      [2, 3],
    ])
      senders.push({ days, project: await createSender(destination, days) });
    const reports = await Promise.all(senders.map(({ project }) => project.run()));
    assert.equal(reports.map(({ ok }) => ok).sort(), [false, true]);
    const [owner, other] = reports[0].ok ? senders : senders.toReversed();
    await assertRefused(other.project.run(), /belongs to another lake.*--take-over/);
    assert.equal(await destination.readAmounts(), owner.days);

    await destination.insertRow(5, 99);
    await expectSuccess(other.project.run({ takeOver: true }));
    await assertRefused(owner.project.run(), "belongs to another lake");
    assert.equal(await destination.readAmounts(), [...other.days, 99]);
    await expectSuccess(owner.project.run({ takeOver: true }));
    assert.equal(await destination.readAmounts(), [...owner.days, 99]);
  },
);

testDestinations("a copy of the lake is refused, and the lake itself sends under a new path", async (destination) => {
  const project = await createSender(destination, [1]);
  await expectSuccess(project.run());
  cpSync(join(project.dir, "lake"), join(project.dir, "copy"), { recursive: true, preserveTimestamps: true });
  project.write({ "fde.config.ts": toConfigFile({ lake: "copy" }), ...createDailySalesFiles([2]) });
  await assertRefused(project.run(), "belongs to another copy of this lake");
  assert.equal(await destination.readAmounts(), [1]);
  await destination.erasures[0]();
  await assertRefused(project.run(), "belongs to another copy of this lake");

  renameSync(join(project.dir, "lake"), join(project.dir, "moved"));
  assert.equal((await expectSuccess(project.run({ lake: "moved" }))).notes, []);
  assert.equal(await destination.readAmounts(), [1, 2]);
});

testDestinations(
  "a destination that was dropped or emptied is filled by a run with nothing new",
  async (destination) => {
    const project = await createSender(destination, [1, 2]);
    await expectSuccess(project.run());
    for (const eraseDestination of destination.erasures) {
      await eraseDestination();
      assert.is((await expectSuccess(project.run())).sent[0].written, 2);
      assert.equal(await destination.readAmounts(), [1, 2]);
    }
    assert.is((await expectSuccess(project.run())).sent, undefined);
  },
);

testDestinations("no send deletes rows that fde did not write", async (destination) => {
  await destination.insertRow(2, 99);
  const project = await createSender(destination, [1, 2]);
  for (const takeOver of [false, true]) await assertRefused(project.run({ takeOver }), "this lake did not write");
  assert.equal(await destination.readAmounts(), [99]);
  await expectSuccess(project.retract(`landing/sales/${formatDay(2)}.csv`));
  await assertRefused(project.retract(`landing/sales/${formatDay(2)}.csv`, { undo: true }), "this lake did not write");
  assert.equal(await destination.readAmounts(), [1, 99]);
});

testDestinations("a lake whose sync state predates markers marks its destination", async (destination) => {
  const project = await createSender(destination, [1, 2]);
  await expectSuccess(project.run());
  await destination.removeMarker();
  const stateDirectory = join(project.dir, "lake/_fde/sent");
  for (const path of listFiles(stateDirectory).map((name) => join(stateDirectory, name))) {
    const { manner, partitions } = JSON.parse(readFileSync(path, "utf8"));
    writeFileSync(path, JSON.stringify({ manner, partitions }));
  }
  assert.is((await expectSuccess(project.run())).sent, undefined);
  await assertRefused((await createSender(destination, [3])).run(), "belongs to another lake");
  project.write({ [`landing/sales/${formatDay(1)}.csv`]: createSalesFile([1, 1, 7]) });
  assert.is((await expectSuccess(project.run())).sent[0].written, 1);
  assert.equal(await destination.readAmounts(), [7, 2]);
});

const openDiskDestination = () => openFileDestination(join(createProjectDirectory(), "out"));

test("a backup that is restored in place is refused, because it lacks a commit that was sent", async () => {
  const destination = await openDiskDestination();
  const project = await createSender(destination, [1]);
  await expectSuccess(project.run());
  project.write(createDailySalesFiles([2]));
  await expectSuccess(project.run());
  for (const path of ["lake/_fde/log/0000000002.json", `landing/sales/${formatDay(2)}.csv`])
    rmSync(join(project.dir, path));
  await assertRefused(project.run(), "received commit 2 from another copy");
  assert.equal(await destination.readAmounts(), [1, 2]);
});

test("moving a destination to a table that is unbuilt or has fewer partitions removes nothing", async () => {
  const destination = await openDiskDestination();
  const project = await createSender(destination, [1, 2]);
  await expectSuccess(project.run());
  project.write({ "schemas/t.ts": toSchemaFile(defineSales(), defineAmounts(destination, "large", "amount > 1")) });
  await expectSuccess(project.backfill({ tables: ["sales"] }));
  await assertRefused(project.run(), /another table.*--take-over/);
  assert.equal(await destination.readAmounts(), [1, 2]);
  await expectSuccess(project.run({ takeOver: true }));
  assert.equal(await destination.readAmounts(), [2]);
});

testDestinations("only --take-over or a promotion feeds a destination from another table", async (destination) => {
  const defineTables = (name) => {
    const defineModel = (modelName, factor) =>
      `model("${modelName}", { sql: "SELECT amount * ${factor} AS amount FROM sales",
        destinations: [${modelName === name ? destination.definition : ""}] })`;
    return {
      "schemas/t.ts": toSchemaFile(
        defineSales(),
        defineModel("amounts", 1),
        defineModel("amounts_v2", 10),
        defineModel("old", 7),
      ),
    };
  };
  const project = await createSender(destination, [1, 2]);
  project.write(defineTables("amounts"));
  await expectSuccess(project.run());
  await expectSuccess(project.promote("amounts_v2"));
  project.write(defineTables("old"));
  await assertRefused(project.run(), /another table than "old".*--take-over/);
  assert.equal(await destination.readAmounts(), [10, 20]);
  await expectSuccess(project.run({ takeOver: true }));
  assert.equal(await destination.readAmounts(), [7, 14]);
});

test("a send that a take-over overtakes fails, and the new owner's next run replaces its files", async () => {
  const destination = await openDiskDestination();
  const [owner, successor] = [await createSender(destination, [1]), await createSender(destination, [2])];
  await expectSuccess(owner.run());
  owner.write({ ...createDailySalesFiles([3]), "landing/sales/late.csv": createSalesFile([2, 2, 99]) });
  let takeOverResult;
  // Blocks the owner after it has stored its marker, and before it writes a file.
  const onProgress = ({ step }) => {
    const markerNames = step === "publishing" ? listFiles(destination.url) : [];
    if (markerNames.some((name) => /owner_[^_]+_[^_]+_2_/.test(name)))
      takeOverResult ??= spawnSync(process.execPath, [
        CLI,
        "-C",
        successor.dir,
        "run",
        "--now",
        formatDay(6),
        "--take-over",
      ]);
  };
  await assertRefused(owner.run({ onProgress }), "took it over during this send");
  assert.is(takeOverResult.status, 0);
  assert.equal(await destination.readAmounts(), [99, 3]);
  await expectSuccess(successor.run());
  assert.equal(await destination.readAmounts(), [2]);
  assert.is((await expectSuccess(successor.run())).sent, undefined);
});

test("a lake that only --lake names sends once it has taken over", async () => {
  const destination = await openDiskDestination();
  const project = await createSender(destination, [1]);
  await expectSuccess(project.run());
  assert.is(
    (await project.cli("run", "--lake", join(project.dir, "other"), "--now", formatDay(6), "--take-over")).status,
    0,
  );
  project.write(createDailySalesFiles([2]));
  await assertRefused(project.run(), "belongs to another lake");
  await expectSuccess(project.run({ lake: "other" }));
  assert.equal(await destination.readAmounts(), [1, 2]);
});

test("a project that is copied with its lake and its destination sends to the copy", async () => {
  const project = await createSender({ definition: 'toFiles("out/{ds}.csv")' }, [1]);
  await expectSuccess(project.run());
  const copy = await createTestProject({}, { now: formatDay(6) });
  cpSync(project.dir, copy.dir, { recursive: true });
  copy.write({ [`landing/sales/${formatDay(1)}.csv`]: createSalesFile([1, 1, 7]) });
  await expectSuccess(copy.run());
  assert.equal(await (await openFileDestination(join(copy.dir, "out"))).readAmounts(), [7]);
});

test.run();
