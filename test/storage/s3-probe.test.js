import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { openStore } from "../../src/storage/registry.ts";
import { hashJson } from "../../src/util/hash.ts";
import { writeFile } from "../support/directories.js";
import { hasSeaweedFs, startSeaweedFs } from "../support/seaweedfs.js";
import { withServer } from "../support/server.js";
import { assertFails, createTempPath, listKeys } from "./support.js";

const RELEASES = ["4.09", "4.18"];

const serverTest = withServer(test, {
  name: "SeaweedFS",
  isInstalled: () => RELEASES.every(hasSeaweedFs),
  // Each server is idle for many seconds while it starts, so start both together.
  async start() {
    const servers = await Promise.all(RELEASES.map(startSeaweedFs));
    return { servers, stop: () => Promise.all(servers.map(({ stop }) => stop())) };
  },
  getArguments: ({ servers }) => [servers],
});

/** Registers a test that gets a store on that release of SeaweedFS, with a cache in which fde 0.1.0's probe passed. */
function testWithSeaweedFs(release, title, body) {
  serverTest(`SeaweedFS ${release} ${title}`, async (servers) => {
    const { endpoint, bucket, env } = servers[RELEASES.indexOf(release)];
    Object.assign(process.env, env, { AWS_PROFILE: "", AWS_SESSION_TOKEN: "" });
    const cacheDir = createTempPath();
    writeFile(join(cacheDir, "s3", "probed", hashJson([endpoint, bucket])), "");
    const store = await openStore(`s3://${bucket}/lake`, { cacheDir, s3: { endpoint } });
    await body(store).finally(() => store.close());
  });
}

testWithSeaweedFs("4.09", "is refused, even for an existing lake", async (store) => {
  await store.put("log/1", "x");
  await assertFails(store.create("log/2", "x"), "usage", /does not honour If-None-Match atomically.*SeaweedFS 4\.18/);
  assert.equal(await listKeys(store), ["log/1"]);
});

testWithSeaweedFs("4.18", "is accepted, and lets one concurrent writer create a key", async (store) => {
  const results = await Promise.all(["a", "b", "c"].map((text) => store.create("log/1", text)));
  assert.equal(results.sort(), ["created", "exists", "exists"]);
  assert.equal(await listKeys(store), ["log/1"]);
});

test.run();
