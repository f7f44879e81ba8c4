import { existsSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { sumBy } from "../../src/util/collections.ts";
import { faults } from "../support/proxy.js";
import { assertFails, readTextFile, runInOtherProcess, stageFile, withProxiedStore } from "./support.js";

const s3Test = withProxiedStore(test);
const createContent = (key) => key.repeat(1_000);
const putKeys = (store, keys) => Promise.all([...keys].map((key) => store.put(key, createContent(key))));

const getDirectorySize = (directory) =>
  sumBy(readdirSync(directory, { recursive: true }), (name) => {
    const stats = statSync(join(directory, name));
    return stats.isFile() ? stats.size : 0;
  });

/** Reads one-letter keys sequentially, and returns those that were downloaded. */
async function readAndListDownloads(store, proxy, keys) {
  proxy.clear();
  for (const key of keys) {
    assert.equal((await store.localize([key])).map(readTextFile), [createContent(key)]);
    store.release([key]);
  }
  return proxy.requests.map(({ url }) => url.split("?")[0].at(-1)).join("");
}

s3Test("a downloaded or adopted key needs no request, even in a later store", async ({ store, open, proxy }) => {
  await putKeys(store, "a");
  await store.adopt([stageFile(store, "b", createContent("b"))]);
  assert.is(await readAndListDownloads(store, proxy, "abab"), "a");
  await store.close();
  assert.is(await readAndListDownloads(await open(), proxy, "ab"), "");
});

s3Test("downloads run in parallel, and concurrent readers share them", async ({ store, proxy }) => {
  await putKeys(store, "abc");
  proxy.clear();
  await Promise.all([store.localize(["a", "b", "a"]), store.localize(["b", "c"])]);
  assert.is(proxy.requests.length, 3);
  assert.ok(proxy.maxInFlight > 1);
});

s3Test("endpoints, buckets and prefixes do not share entries", async ({ store, open, proxy, minio, bucket }) => {
  await store.adopt([stageFile(store, "a", createContent("a"))]);
  for (const url of [`s3://${bucket}/other`, `s3://${await minio.newBucket()}/lake`]) {
    await assertFails((await open({ url })).localize(["a"]), "system", /does not exist/);
  }
  const otherEndpointStore = await open({ s3: { endpoint: proxy.endpoint.replace("127.0.0.1", "localhost") } });
  assert.is(await readAndListDownloads(otherEndpointStore, proxy, "a"), "a");
});

s3Test("the least recently used files are evicted above cacheBytes", async ({ open, proxy, cacheDir }) => {
  const store = await open({ cacheBytes: 3_500 });
  await putKeys(store, "abcd");
  assert.is(await readAndListDownloads(store, proxy, "abcad"), "abcd");
  assert.is(getDirectorySize(cacheDir), 3_000);
  assert.is(await readAndListDownloads(store, proxy, "acdb"), "b");
});

s3Test("adopted files count towards cacheBytes", async ({ open, cacheDir }) => {
  const store = await open({ cacheBytes: 2_500 });
  await store.adopt([..."abcde"].map((key) => stageFile(store, key, createContent(key))));
  assert.is(getDirectorySize(cacheDir), 2_000);
});

s3Test("pinned files are not evicted until their last release", async ({ open, cacheDir }) => {
  const store = await open({ cacheBytes: 500 });
  await putKeys(store, "abc");
  const paths = await store.localize(["a", "b", "c"]);
  await store.localize(["a"]);
  assert.equal(paths.map(readTextFile), [..."abc"].map(createContent));
  store.release(["a", "b", "c"]);
  assert.is(readTextFile(paths[0]), createContent("a"));
  store.release(["a"]);
  assert.is(getDirectorySize(cacheDir), 0);
});

s3Test("another process cannot evict or delete a pinned file", async (context) => {
  const { open, minio, cacheDir } = context;
  const s3 = { endpoint: minio.endpoint };
  const store = await open({ s3 });
  await putKeys(store, "abc");
  const paths = await store.localize(["a", "b"]);
  const statements = `await store.delete(["b"]); console.log(...(await store.localize(["c"])));`;
  const orphanedPath = runInOtherProcess(store.url, { s3, cacheDir, cacheBytes: 0 }, statements);
  assert.equal(paths.map(readTextFile), [createContent("a"), createContent("b")]);

  // The next store to add a file removes the pins that the exited process left.
  assert.ok(existsSync(orphanedPath));
  const nextStore = await open({ s3, cacheBytes: 0 });
  await nextStore.adopt([stageFile(nextStore, "d", createContent("d"))]);
  store.release(["a", "b"]);
  assert.is(getDirectorySize(cacheDir), createContent("a").length);
});

s3Test("a failed download leaves no cache entry and no pin", async ({ open, proxy, cacheDir }) => {
  const store = await open({ cacheBytes: 0, tuning: { retryTimeoutMs: 0 } });
  await putKeys(store, "ab");
  proxy.inject(faults.truncateBody, { times: Infinity, when: ({ url }) => url.includes("/lake/b") });
  await assertFails(store.localize(["a", "b"]), "system", /lake\/b/);
  assert.is(getDirectorySize(cacheDir), 0);
  assert.is(await readAndListDownloads(store, proxy, "b"), "b");
});

s3Test("a failed upload is not cached", async ({ store, proxy }) => {
  proxy.inject(faults.error(403, "AccessDenied"));
  await assertFails(store.adopt([stageFile(store, "a", "x")]), "usage", /denied/);
  await assertFails(store.localize(["a"]), "system", /does not exist/);
});

test.run();
