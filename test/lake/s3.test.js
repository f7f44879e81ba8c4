import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { openStore } from "../../src/storage/registry.ts";
import { listFiles } from "../support/format.js";
import { withMinio } from "../support/minio.js";
import {
  createProjectDirectory,
  createTestProject,
  expectError,
  expectSuccess,
  formatDay,
  getPartitionCounts,
  listDays,
  runCli,
  toConfigFile,
  toSchemaFile,
} from "../support/project.js";
import { startProxy } from "../support/proxy.js";
import {
  createDailySalesFiles,
  createSalesFile,
  createStockFile,
  createUsersFile,
  cumulative,
  defineSales,
  defineStock,
  defineUsers,
  totals,
} from "../support/tables.js";
import { LATE, queryTotals } from "./support.js";

const s3Test = withMinio(test);
const cleanups = [];
test.after(() => Promise.all(cleanups.map((cleanUp) => cleanUp())));

/** A project whose lake and landing files are in a new bucket, behind a proxy that counts requests. */
async function createS3Project(minio, ...tables) {
  const url = `s3://${await minio.newBucket()}`;
  const [proxy, bucket] = [
    await startProxy(minio.endpoint),
    await openStore(url, { cacheDir: createProjectDirectory() }),
  ];
  cleanups.push(proxy.stop, () => bucket.close());
  const project = await createTestProject({
    "fde.config.ts": toConfigFile({ lake: `${url}/lake`, s3: { endpoint: proxy.endpoint } }),
    "schemas/all.ts": toSchemaFile(...tables).replaceAll('"landing/', `"${url}/landing/`),
  });
  return {
    ...project,
    url,
    bucket,
    deliverFiles: (files) => Promise.all(Object.entries(files).map(([key, text]) => bucket.put(key, text))),
    clearCache: () => rmSync(join(project.dir, ".fde"), { recursive: true }),
    async recordRequests(work) {
      proxy.clear();
      await work();
      return proxy.requests.map(({ method, url }) => `${method} ${decodeURIComponent(url)}`);
    },
  };
}

s3Test("added, changed and deleted landing objects are tracked, and every command works", async (minio) => {
  const project = await createS3Project(minio, defineSales(), totals);
  const [[path]] = Object.entries(LATE);
  const steps = [
    [() => project.deliverFiles(createDailySalesFiles([1, 3])), [1, null, 3]],
    [() => project.deliverFiles(LATE), [11, 20, 3]],
    [() => project.deliverFiles({ [path]: createSalesFile([8, 1, 40], [9, 2, 50]) }), [41, 50, 3]],
    [() => project.bucket.delete([path]), [41, 50, 3]],
    [() => project.retract(`${project.url}/${path}`), [1, null, 3]],
  ];
  for (const [change, expected] of steps) {
    await change();
    await expectSuccess(project.run());
    assert.equal(await queryTotals(project), expected);
  }
  await project.rollback(2);
  assert.ok((await project.gc({ retention: "0h" })).files > 0);
  project.clearCache();
  assert.equal([await queryTotals(project), (await project.verify()).findings], [[11, 20, 3], []]);
  await expectSuccess(project.run());
  assert.equal((await project.verify({ recompute: true })).findings, []);
  assert.is((await project.bucket.list("lake/sales/")).length, 2);
});

s3Test("verify reads the bucket, not the local cache", async (minio) => {
  const project = await createS3Project(minio, defineSales());
  await project.deliverFiles(createDailySalesFiles([1]));
  await expectSuccess(project.run());
  const [[object], [pack]] = [
    await project.bucket.list("lake/_fde/objects/"),
    await project.bucket.list("lake/_fde/meta/"),
  ];
  await project.bucket.put(object.key, "corrupt");
  assert.match((await project.verify()).findings[0].message, /do not match their checksum/);
  assert.equal((await project.verify({ repair: true })).findings, []);
  await project.bucket.put(pack.key, "corrupt");
  assert.match((await expectError(project.verify())).message, /is corrupt/);
});

s3Test("a corrupt cached copy is downloaded again, and a corrupt object in the bucket is not read", async (minio) => {
  const project = await createS3Project(minio, defineSales());
  await project.deliverFiles(createDailySalesFiles([1, 2]));
  await expectSuccess(project.run());
  const cacheDirectory = join(project.dir, ".fde/s3/objects");
  for (const name of listFiles(cacheDirectory)) {
    rmSync(join(cacheDirectory, name));
    writeFileSync(join(cacheDirectory, name), "corrupt");
  }
  const defineTables = (...tables) =>
    project.write({ "schemas/all.ts": toSchemaFile(...tables).replaceAll('"landing/', `"${project.url}/landing/`) });
  defineTables(defineSales(), totals);
  await expectSuccess(project.backfill({ force: true }));
  assert.equal(await queryTotals(project), [1, 2]);

  const [raw] = await project.bucket.list("lake/_fde/raw/");
  await project.bucket.put(raw.key, "corrupt");
  project.clearCache();
  const { problems, tables } = await project.backfill({ force: true });
  assert.equal([tables.sales.failed, problems[0].message.includes(`${raw.key} is corrupt`)], [1, true]);
  assert.equal((await project.verify({ repair: true, recompute: true })).findings, []);
  await expectSuccess(project.backfill({ force: true }));
});

s3Test("a run with nothing to do makes at most 20 requests, and a query fetches only its partitions", async (minio) => {
  const project = await createS3Project(minio, defineSales(), totals, cumulative, defineUsers(), defineStock());
  const recordIdleRun = async () => {
    const requests = await project.recordRequests(async () =>
      assert.is((await expectSuccess(project.run())).commit, null),
    );
    return requests.filter((request) => !request.includes("prefix=landing/"));
  };
  const assertRequestLimit = (requests) => assert.ok(requests.length <= 20, requests.join("\n"));
  for (const day of listDays(1, 40)) {
    const entities = {
      ...createStockFile(day, [1, day]),
      [`landing/users/${day}.csv`]: createUsersFile([day, day, day, "pro"]),
    };
    await project.deliverFiles({ ...createDailySalesFiles([day]), ...((day % 10 === 1 || day === 40) && entities) });
    assert.is((await expectSuccess(project.run())).commit, day);
    if (day > 1 && day < 40) continue;
    assertRequestLimit(await recordIdleRun());
    project.clearCache();
    assertRequestLimit(await recordIdleRun());
  }
  const sql = `SELECT sum(amount) FROM sales WHERE ds BETWEEN '${formatDay(7)}' AND '${formatDay(8)}'`;
  const recordParquetRequests = async () =>
    (await project.recordRequests(async () => assert.equal(await project.rows(sql), [[15]]))).filter((request) =>
      request.includes(".parquet"),
    );
  assert.equal([(await recordParquetRequests()).length, (await recordParquetRequests()).length], [2, 0]);
});

s3Test(
  "no secret reaches the lake, the cache or a message, and a wrong bucket or key causes a one-line error",
  async (minio) => {
    const project = await createS3Project(minio, defineSales(), totals);
    await project.deliverFiles(createDailySalesFiles([1, 2]));
    project.write({ "fde.config.ts": toConfigFile({ lake: `${project.url}/lake` }) });
    process.env.AWS_ENDPOINT_URL = minio.endpoint.replace("//", "//me:hunter2@");
    const runCommand = (env, ...args) => runCli(["-C", project.dir, ...args], { env: { ...process.env, ...env } });
    const results = [await runCommand({}, "run"), await runCommand({}, "status", "--json")];
    assert.equal(getPartitionCounts(await project.run()), {});
    const invalidCases = [
      [{}, "s3://no-such-bucket/lake", /has no such bucket/],
      [{ AWS_SECRET_ACCESS_KEY: "hunter2" }, `${project.url}/lake`, /rejects the credentials/],
      [{ AWS_ACCESS_KEY_ID: "hunter2" }, `${project.url}/lake`, /rejects the credentials/],
      [{}, "s3://me:hunter2@bucket/lake", /must start with a bucket's name/],
    ];
    for (const [env, lake, message] of invalidCases) {
      const result = await runCommand(env, "run", "--lake", lake);
      assert.equal([result.status, result.stderr.trim().split("\n").length], [2, 1], result.stderr);
      assert.match(result.stderr, message);
      results.push(result);
    }
    const cache = join(project.dir, ".fde");
    const texts = {
      messages: JSON.stringify(results),
      ...Object.fromEntries(listFiles(cache).map((name) => [name, readFileSync(join(cache, name))])),
    };
    for (const { key } of await project.bucket.list("lake/")) texts[key] = await project.bucket.get(key);
    assert.match(String(texts["lake/views.sql"]), `${project.url}/lake/_fde/objects/`);
    const secrets = [minio.env.AWS_ACCESS_KEY_ID, minio.env.AWS_SECRET_ACCESS_KEY, "hunter2"];
    assert.equal(
      Object.keys(texts).filter((name) => secrets.some((secret) => texts[name].includes(secret))),
      [],
    );
  },
);

test.run();
