import { existsSync, statSync, writeFileSync } from "node:fs";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { openStore } from "../../src/storage/registry.ts";
import { assertFails, createTempPath, runInOtherProcess, stageFile } from "./support.js";

const options = { cacheDir: createTempPath() };

test("reading from an absent directory creates nothing", async () => {
  const root = createTempPath();
  const store = await openStore(`${root}/`, options);
  assert.is(store.url, root);
  await Promise.allSettled([store.get("a/b"), store.stat("a/b"), store.list("a/"), store.localize(["a/b"])]);
  assert.not.ok(existsSync(root) || existsSync(options.cacheDir));
});

test("the first write removes the temporary directories of exited processes only", async () => {
  const root = createTempPath();
  const orphanedDirectory = runInOtherProcess(root, options, `await store.put("a", "x"); console.log(store.scratch);`);
  const [liveStore, store] = [await openStore(root, options), await openStore(root, options)];
  const { path } = stageFile(liveStore, "b", "x");
  await store.get("a");
  assert.ok(existsSync(orphanedDirectory));
  await store.put("c", "x");
  assert.not.ok(existsSync(orphanedDirectory));
  assert.ok(existsSync(path));
});

test("a disk error during a write names the key", async () => {
  const root = createTempPath();
  writeFileSync(root, "a file, not a directory");
  const store = await openStore(root, options);
  await assertFails(store.put("a/b", "x"), "system", /^Cannot write .*\/a\/b: ENOTDIR/);
  await store.close();
});

test("writes succeed where, as on Windows, fsync rejects directories and read-only handles", () => {
  const root = createTempPath();
  const preloadPath = `${createTempPath()}.cjs`;
  writeFileSync(
    preloadPath,
    `const fs = require("node:fs");
    const { fsync } = fs;
    fs.fsync = (descriptor, callback) => {
      try {
        fs.ftruncateSync(descriptor, fs.fstatSync(descriptor).size);
      } catch {
        return callback(Object.assign(new Error("operation not permitted, fsync"), { code: "EPERM" }));
      }
      console.log("synced");
      fsync(descriptor, callback);
    };`,
  );
  const statements = `await store.put("a/b", "x");
    await store.create("log/1", "x");
    (await import("node:fs")).writeFileSync(store.scratch + "/staged", "x");
    await store.adopt([{ path: store.scratch + "/staged", key: "objects/c" }]);`;
  assert.is(runInOtherProcess(root, options, statements, ["--require", preloadPath]), "synced\nsynced\nsynced");
  assert.is(statSync(`${root}/objects/c`).mode & 0o777, 0o444);
});

test.run();
