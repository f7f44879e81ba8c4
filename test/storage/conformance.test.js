import { randomBytes } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { basename } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { openStore } from "../../src/storage/registry.ts";
import { mapConcurrently } from "../../src/util/concurrency.ts";
import { withMinio } from "../support/minio.js";
import { assertFails, createTempPath, listKeys, MIB, readObjectText, readTextFile, stageFile } from "./support.js";

const minioTest = withMinio(test);
const tuning = { uploadPartBytes: 5 * MIB, copyPartBytes: 5 * MIB };

/** Registers a test for each kind of store. `body` gets two stores on one location, with separate caches. */
function testEachStore(name, body) {
  const runWithStores = async (url) => {
    const stores = await Promise.all([1, 2].map(() => openStore(url, { cacheDir: createTempPath(), tuning })));
    await body(...stores).finally(() => Promise.all(stores.map((store) => store.close())));
  };
  test(`disk: ${name}`, () => runWithStores(createTempPath()));
  minioTest(`S3: ${name}`, async (minio) => runWithStores(`s3://${await minio.newBucket()}/a lake+/v=1`));
}

testEachStore("get returns the exact bytes that were put, and put overwrites", async (store, otherStore) => {
  const bytes = randomBytes(70_000);
  await store.put("a/b", new Uint8Array(bytes.buffer, bytes.byteOffset + 10, 60_000));
  assert.ok((await otherStore.get("a/b")).equals(bytes.subarray(10, 60_010)));
  await store.put("a/b", "é");
  assert.is(await readObjectText(otherStore, "a/b"), "é");
});

testEachStore("an absent key, a directory and a key below a file all read as absent", async (store) => {
  assert.equal(await store.list(""), []);
  await store.put("a/b", "x");
  for (const key of ["nothing", "a", "a/b/c"]) {
    assert.is(await store.get(key), undefined);
    assert.is(await store.stat(key), undefined);
  }
});

testEachStore("an empty object exists", async (store, otherStore) => {
  await store.put("empty", "");
  assert.is(await readObjectText(store, "empty"), "");
  assert.is((await store.stat("empty")).size, 0);
  assert.ok(await store.copy("empty", "copy"));
  assert.equal((await otherStore.localize(["copy"])).map(readTextFile), [""]);
});

testEachStore("stat agrees with list, and the stamp changes with the bytes", async (store) => {
  await store.put("a/b", "one");
  const [first, [listed]] = [await store.stat("a/b"), await store.list("a/")];
  for (const objectInfo of [first, listed]) {
    assert.equal([objectInfo.key, objectInfo.size, objectInfo.stamp], ["a/b", 3, first.stamp]);
    assert.ok(Math.abs(objectInfo.modified - Date.now()) < 60_000);
  }
  await store.put("a/b", "two");
  assert.is.not((await store.stat("a/b")).stamp, first.stamp);
});

testEachStore("list returns a directory's keys at any depth, and no sibling with a similar name", async (store) => {
  for (const key of ["t/1", "t/x/y/2", "t2/3", "t.sql"]) await store.put(key, "x");
  assert.equal(await listKeys(store, "t/"), ["t/1", "t/x/y/2"]);
  assert.equal(await listKeys(store), ["t.sql", "t/1", "t/x/y/2", "t2/3"]);
  assert.equal(await listKeys(store, "none/"), []);
});

testEachStore("more than a thousand keys are listed and deleted", async (store) => {
  const keys = Array.from({ length: 1_005 }, (_, index) => `many/${index}`).sort();
  await mapConcurrently(keys, 32, (key) => store.put(key, ""));
  assert.equal(await listKeys(store, "many/"), keys);
  await store.delete([...keys.slice(1), "many/absent"]);
  await store.delete([]);
  assert.equal(await listKeys(store, "many/"), keys.slice(0, 1));
});

testEachStore("a key is created only once", async (store, otherStore) => {
  assert.is(await store.create("log/1", "first"), "created");
  assert.is(await otherStore.create("log/1", "second"), "exists");
  assert.is(await readObjectText(otherStore, "log/1"), "first");
  assert.equal(await listKeys(store), ["log/1"]);
});

testEachStore("among concurrent creates, only the one whose bytes are stored may return created", async (...stores) => {
  const outcomes = await Promise.all(
    Array.from({ length: 12 }, (_, index) => stores[index % 2].create("log/1", `${index}`)),
  );
  // MinIO drops its connection after a 412, so any call may return `unknown`.
  const [winner] = outcomes.splice(Number(await readObjectText(stores[0], "log/1")), 1);
  assert.is.not(winner, "exists");
  assert.not.ok(outcomes.includes("created"));
});

testEachStore("a copy replaces its target and outlives its source", async (store) => {
  await store.adopt([stageFile(store, "o/1", "one"), stageFile(store, "o/2", "two")]);
  for (const from of ["o/1", "o/2", "o/2"]) assert.is(await store.copy(from, "t/data"), true);
  await store.delete(["o/2"]);
  assert.is(await store.copy("o/2", "t/data"), false);
  assert.is(await readObjectText(store, "t/data"), "two");
  assert.equal(await listKeys(store), ["o/1", "t/data"]);
});

testEachStore("copying a key that another store deleted returns false", async (store, otherStore) => {
  await store.adopt([stageFile(store, "o/1", "one")]);
  await otherStore.delete(["o/1"]);
  assert.is(await store.copy("o/1", "t/data"), false);
});

testEachStore("every operation preserves special characters in keys", async (store, otherStore) => {
  for (const name of ["a b", "ds=2022-12-20", "a+b", "100%", "%41%2F", "日本é😀", "a&<b>'\"", "a?b#c", " 007 "]) {
    const [key, copy] = [`from/${name}/${name}`, `to/${name}`];
    assert.is(await store.create(key, name), "created");
    assert.is(await store.copy(key, copy), true);
    assert.equal(await listKeys(store), [key, copy]);
    assert.is((await store.stat(copy)).size, Buffer.byteLength(name));
    const [path] = await otherStore.localize([copy]);
    assert.equal([basename(path), readTextFile(path)], [name, name]);
    await store.delete([key, copy]);
    assert.equal(await listKeys(store), []);
  }
});

testEachStore(
  "adopt moves files, and localize returns them in order with their base names",
  async (store, otherStore) => {
    const files = [stageFile(store, "x/data.parquet", "x"), stageFile(store, "y/data.parquet", "y")];
    await store.adopt(files);
    assert.not.ok(files.some(({ path }) => existsSync(path)));
    for (const reader of [store, otherStore]) {
      const paths = await reader.localize(["y/data.parquet", "x/data.parquet", "y/data.parquet"]);
      assert.equal(paths.map(readTextFile), ["y", "x", "y"]);
      assert.ok(paths.every((path) => basename(path) === "data.parquet"));
    }
  },
);

testEachStore("a large file is adopted, copied and localized intact", async (store, otherStore) => {
  const bytes = randomBytes(10 * MIB + 1);
  await store.adopt([stageFile(store, "big +1", bytes)]);
  assert.ok(await otherStore.copy("big +1", "copy"));
  assert.ok(readFileSync((await otherStore.localize(["copy"]))[0]).equals(bytes));
});

testEachStore("localizing an absent or deleted key fails with an error that names it", async (store) => {
  await store.adopt([stageFile(store, "o/kept", "x"), stageFile(store, "o/deleted", "x")]);
  await store.delete(["o/deleted"]);
  await assertFails(store.localize(["o/kept", "o/never"]), "system", /o\/never: it does not exist/);
  await assertFails(store.localize(["o/deleted"]), "system", /o\/deleted: it does not exist/);
});

testEachStore("close removes the temporary directory", async (store) => {
  stageFile(store, "unused", "x");
  await store.close();
  assert.not.ok(existsSync(store.scratch));
});

test.run();
