// Compares the shop with its lake and landing files on MinIO to the same shop on disk.
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { openStore } from "../src/storage/registry.ts";
import { mapConcurrently } from "../src/util/concurrency.ts";
import { computeHash } from "../src/util/hash.ts";
import { listFiles } from "../test/support/format.js";
import { withMinio } from "../test/support/minio.js";
import { createProjectDirectory } from "../test/support/project.js";
import { copyInto, generateShop, getSharedPath, runJsonCommand } from "./support.js";

/** user_changes records each change's landing path, so its rows are compared instead of its files. */
const CHANGES_SQL = "SELECT * REPLACE (regexp_extract(_file, 'landing/.*') AS _file) FROM user_changes ORDER BY ALL";

/** Returns the hash of each published Parquet file, by key, except those of user_changes. */
async function hashPublishedFiles(store) {
  const keys = (await store.list(""))
    .map(({ key }) => key)
    .filter((key) => /^(?!_fde\/|user_changes(_latest)?\/).*\.parquet$/.test(key));
  return Object.fromEntries(
    await mapConcurrently(keys.sort(), 16, async (key) => [key, computeHash(await store.get(key))]),
  );
}

withMinio(test)("the shop on MinIO equals the shop on disk, through a new day and a late file", async (minio) => {
  const [localDirectory, remoteDirectory, url] = [
    createProjectDirectory(),
    createProjectDirectory(),
    `s3://${await minio.newBucket()}`,
  ];
  await generateShop(localDirectory);
  copyInto(remoteDirectory, getSharedPath("shop/project"));
  for (const path of listFiles(join(remoteDirectory, "schemas")).map((name) =>
    join(remoteDirectory, "schemas", name),
  )) {
    writeFileSync(path, readFileSync(path, "utf8").replaceAll('"landing/', `"${url}/landing/`));
  }
  const stores = await Promise.all(
    [`${url}/landing`, `${url}/lake`, join(localDirectory, "lake")].map((location) =>
      openStore(location, { cacheDir: createProjectDirectory() }),
    ),
  );
  const [landingStore, minioStore, diskStore] = stores;
  const runRemoteCommand = (...args) => runJsonCommand(remoteDirectory, ...args, "--lake", minioStore.url);

  for (const step of ["landing", "next", "late"]) {
    copyInto(join(localDirectory, "landing"), join(localDirectory, step));
    await mapConcurrently(listFiles(join(localDirectory, step)), 16, (key) =>
      landingStore.put(key, readFileSync(join(localDirectory, step, key))),
    );
    assert.equal(
      (await runRemoteCommand("backfill")).tables,
      (await runJsonCommand(localDirectory, "backfill")).tables,
    );
    const diskHashes = await hashPublishedFiles(diskStore);
    assert.ok(Object.keys(diskHashes).length > 300);
    const minioHashes = await hashPublishedFiles(minioStore);
    assert.equal(
      Object.keys({ ...diskHashes, ...minioHashes }).filter((key) => diskHashes[key] !== minioHashes[key]),
      [],
      step,
    );
    assert.equal(
      await runRemoteCommand("query", CHANGES_SQL),
      await runJsonCommand(localDirectory, "query", CHANGES_SQL),
    );
    // Delete the cache, as if each run were on a new machine.
    rmSync(join(remoteDirectory, ".fde"), { recursive: true });
  }
  assert.is((await runRemoteCommand("backfill")).commit, null);
  assert.equal((await runRemoteCommand("verify")).findings, []);
  await Promise.all(stores.map((store) => store.close()));
});

test.run();
