import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import * as assert from "uvu/assert";
import { openStore } from "../../src/storage/registry.ts";
import { createNonce } from "../../src/util/hash.ts";
import { createTempDirectory, writeFile } from "../support/directories.js";
import { withMinio } from "../support/minio.js";
import { startProxy } from "../support/proxy.js";

export const MIB = 2 ** 20;

const tempDirectory = createTempDirectory();

/** Returns an unused path. */
export const createTempPath = () => join(tempDirectory, createNonce());

export const readTextFile = (path) => readFileSync(path, "utf8");

export const readObjectText = async (store, key) => (await store.get(key))?.toString();

export const listKeys = async (store, keyPrefix = "") => (await store.list(keyPrefix)).map(({ key }) => key).sort();

/** Writes a file for `adopt`. */
export function stageFile(store, key, bytes) {
  const path = join(store.scratch, createNonce());
  writeFile(path, bytes);
  return { path, key };
}

export async function assertFails(promise, errorKind, pattern) {
  const error = await promise.then(
    () => assert.unreachable(`expected a failure like ${pattern}`),
    (thrown) => thrown,
  );
  assert.match(error.message, pattern);
  assert.not.match(error.message, "\n");
  assert.is(error.fault, errorKind);
  return error;
}

/** Runs `statements` on a `store` in another process, which exits without closing it. Returns their output. */
export function runInOtherProcess(url, options, statements, nodeOptions = []) {
  const script = `import { openStore } from "${new URL("../../src/storage/registry.ts", import.meta.url)}";
    const store = await openStore(...${JSON.stringify([url, options])}); ${statements}`;
  return execFileSync(process.execPath, [...nodeOptions, "--import", "tsx", "--input-type=module", "-e", script])
    .toString()
    .trim();
}

/** Registers tests that get a new bucket behind a proxy, a `store` on it, and `open` for more with the same cache. */
export function withProxiedStore(test) {
  const minioTest = withMinio(test);
  return (name, body) =>
    minioTest(name, async (minio) => {
      const [proxy, bucket, cacheDir] = [await startProxy(minio.endpoint), await minio.newBucket(), createTempPath()];
      const openStores = [];
      const open = async (settings = {}) => {
        const { url = `s3://${bucket}/lake`, ...options } = settings;
        const store = await openStore(url, { cacheDir, s3: { endpoint: proxy.endpoint }, ...options });
        openStores.push(store);
        return store;
      };
      try {
        await body({ minio, proxy, bucket, cacheDir, open, store: await open() });
      } finally {
        for (const store of openStores) await store.close();
        await proxy.stop();
      }
    });
}
