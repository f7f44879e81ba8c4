import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import {
  CreateBucketCommand,
  HeadObjectCommand,
  ListMultipartUploadsCommand,
  PutObjectLockConfigurationCommand,
} from "@aws-sdk/client-s3";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { faults } from "../support/proxy.js";
import {
  assertFails,
  createTempPath,
  listKeys,
  MIB,
  readObjectText,
  readTextFile,
  stageFile,
  withProxiedStore,
} from "./support.js";

const s3Test = withProxiedStore(test);
const slowDown = faults.error(503, "SlowDown");
const zeroRetryTimeout = { tuning: { retryTimeoutMs: 0 } };
const smallParts = { tuning: { uploadPartBytes: 5 * MIB, copyPartBytes: 5 * MIB } };
const largeContent = randomBytes(5 * MIB + 100);

const matchUrl = (fragment) => (request) => request.url.includes(fragment);
const isCompletionRequest = ({ method, url }) => method === "POST" && url.includes("uploadId=");
const countRequests = (proxy, predicate) => proxy.requests.filter(predicate).length;

for (const [name, fault] of Object.entries({
  "a 503": slowDown,
  "a 429": faults.reply(429, ""),
  "a 400 that reports throttling": faults.error(400, "RequestLimitExceeded"),
  "a reset": faults.reset,
  "a lost response": faults.loseReply,
})) {
  s3Test(`every operation is retried after ${name}`, async ({ store, proxy }) => {
    let requestCount = 0;
    proxy.inject(fault, { times: Infinity, when: () => requestCount++ % 2 === 0 });
    await store.put("a", "one");
    await store.adopt([stageFile(store, "b", "two")]);
    assert.ok(await store.copy("b", "c"));
    assert.is(await readObjectText(store, "a"), "one");
    assert.is((await store.stat("b")).size, 3);
    assert.equal((await store.localize(["c"])).map(readTextFile), ["two"]);
    await store.delete(["a"]);
    assert.equal(await listKeys(store), ["b", "c"]);
    assert.is(proxy.requests.length, 16);
  });
}

for (const name of ["stall", "stallBody", "truncateBody"]) {
  s3Test(`a read is retried after ${name}`, async ({ store, open, proxy }) => {
    const content = "0123456789".repeat(20_000);
    await store.put("k", content);
    const reader = await open({ tuning: { idleTimeoutMs: 200 } });
    proxy.inject(faults[name]);
    assert.ok((await readObjectText(reader, "k")) === content);
    proxy.inject(faults[name]);
    assert.ok(readTextFile((await reader.localize(["k"]))[0]) === content);
    proxy.inject(faults[name]);
    assert.equal(await listKeys(reader), ["k"]);
  });
}

s3Test("a download that cannot be saved releases its connection", async ({ store }) => {
  await store.put("k", largeContent.subarray(0, MIB));
  const startTime = Date.now();
  for (let index = 0; index < 60; index++)
    await assertFails(store.download("k", `${createTempPath()}/k`), "system", /ENOENT/);
  assert.ok(Date.now() - startTime < 10_000);
});

s3Test("a 409 is retried, and not treated as an existing key", async ({ store, proxy }) => {
  proxy.inject(faults.error(409, "ConditionalRequestConflict"), { times: 2, when: matchUrl("log/1") });
  assert.is(await store.create("log/1", "mine"), "created");
  proxy.inject(faults.error(409, "ConditionalRequestConflict"), { when: matchUrl("log/1") });
  assert.is(await store.create("log/1", "theirs"), "exists");
  assert.is(await readObjectText(store, "log/1"), "mine");
});

s3Test("a create whose retry finds its own object after a lost response is unknown", async ({ store, proxy }) => {
  proxy.inject(faults.loseReply, { when: matchUrl("log/1") });
  assert.is(await store.create("log/1", "mine"), "unknown");
  assert.is(await readObjectText(store, "log/1"), "mine");
});

s3Test("a create is unknown only if its request may have reached the server", async ({ open, proxy }) => {
  const store = await open(zeroRetryTimeout);
  proxy.inject(faults.reset, { when: matchUrl("log/1") });
  assert.is(await store.create("log/1", "x"), "created");
  proxy.inject(faults.reset, { times: Infinity, when: matchUrl("log/2") });
  assert.is(await store.create("log/2", "x"), "unknown");
  await proxy.stopListening();
  await assertFails((await open(zeroRetryTimeout)).create("log/3", "x"), "system", /log\/3: .* cannot be reached/);
});

s3Test("a store that ignores or lacks If-None-Match is rejected before any create", async ({ store, proxy }) => {
  for (const fault of [faults.ignoreIfNoneMatch, faults.error(501, "NotImplemented")]) {
    proxy.inject(fault, { when: ({ headers }) => headers["if-none-match"] });
    await assertFails(store.create("log/1", "x"), "usage", /does not honour If-None-Match/);
    assert.equal(await listKeys(store), []);
  }
});

s3Test("a bucket is probed once per cache, even after a lost response", async ({ store, open, proxy, bucket }) => {
  const countProbes = () => new Set(proxy.requests.filter(matchUrl("/_fde/tmp/")).map(({ url }) => url)).size;
  proxy.inject(faults.loseReply);
  await Promise.all([store.create("1", "x"), store.create("2", "x")]);
  await (await open({ url: `s3://${bucket}/other` })).create("3", "x");
  const keysPerProbe = countProbes();
  assert.is(keysPerProbe, 33);
  await (await open({ cacheDir: createTempPath() })).create("4", "x");
  assert.is(countProbes(), 2 * keysPerProbe);
});

s3Test("only the failed part of a multipart upload or copy is retried", async ({ open, proxy }) => {
  const store = await open(smallParts);
  for (const write of [() => store.adopt([stageFile(store, "big", largeContent)]), () => store.copy("big", "copy")]) {
    proxy.clear();
    proxy.inject(faults.reset, { when: matchUrl("partNumber=2") });
    proxy.inject(slowDown, { when: matchUrl("partNumber=2") });
    await write();
    assert.equal(
      [countRequests(proxy, matchUrl("partNumber=1")), countRequests(proxy, matchUrl("partNumber=2"))],
      [1, 3],
    );
  }
  assert.ok((await store.get("copy")).equals(largeContent));
});

s3Test("a multipart upload or copy succeeds after its last response is lost", async ({ open, proxy }) => {
  const store = await open(smallParts);
  proxy.inject(faults.loseReply, { when: isCompletionRequest });
  await store.adopt([stageFile(store, "big", largeContent)]);
  proxy.inject(faults.loseReply, { when: isCompletionRequest });
  assert.is(await store.copy("big", "copy"), true);
  assert.ok((await store.get("copy")).equals(largeContent));
});

s3Test("a failed multipart write leaves no object and no parts", async ({ open, proxy, minio, bucket }) => {
  const store = await open(smallParts);
  await store.adopt([stageFile(store, "big", largeContent)]);
  proxy.inject(faults.error(403, "AccessDenied"), { times: 2, when: matchUrl("partNumber=2") });
  await assertFails(store.adopt([stageFile(store, "new", largeContent)]), "usage", /lake\/new: access is denied/);
  await assertFails(store.copy("big", "new"), "usage", /lake\/new: access is denied/);
  assert.equal(await listKeys(store), ["big"]);
  const { Uploads = [] } = await minio.client.send(
    new ListMultipartUploadsCommand({ Bucket: bucket, Prefix: "lake/new" }),
  );
  assert.equal(Uploads, []);
});

s3Test("a copy is retried if its 200 response contains an error", async ({ store, proxy }) => {
  await store.adopt([stageFile(store, "a", "x")]);
  proxy.inject(faults.error(200, "InternalError"));
  await store.copy("a", "b");
  assert.is(await readObjectText(store, "b"), "x");
});

s3Test("a delete retries a key's transient error and reports a permanent one", async ({ store, proxy }) => {
  const createKeyErrorFault = (code) =>
    faults.reply(200, `<DeleteResult><Error><Key>lake/b</Key><Code>${code}</Code></Error></DeleteResult>`);
  await store.put("b", "x");
  proxy.inject(createKeyErrorFault("AccessDenied"));
  await assertFails(store.delete(["a", "b"]), "usage", /Cannot delete s3:.*\/lake\/b: access is denied/);
  proxy.inject(createKeyErrorFault("InternalError"));
  await store.delete(["a", "b"]);
  assert.equal(await listKeys(store), []);
});

s3Test("requests have no checksum except the MD5 that every store accepts", async ({ store, proxy }) => {
  await store.put("a", "x");
  await store.get("a");
  await store.delete(["a"]);
  const checksumHeaders = proxy.requests.map(({ headers }) =>
    Object.keys(headers).filter((name) => /checksum|md5/.test(name)),
  );
  assert.equal(checksumHeaders, [["content-md5"], [], ["content-md5"]]);
});

s3Test("a delete sends only the throttled keys again", async ({ store, proxy }) => {
  await Promise.all([store.put("a", "x"), store.put("b", "x")]);
  proxy.inject(faults.reply(200, "<DeleteResult><Error><Key>lake/b</Key><Code>SlowDown</Code></Error></DeleteResult>"));
  await store.delete(["a", "b"]);
  // The injected response reported "a" as deleted, although the server never saw that request.
  assert.equal(await listKeys(store), ["a"]);
});

s3Test("every upload to a bucket with Object Lock has an MD5 and no CRC", async ({ open, proxy, minio, bucket }) => {
  const Bucket = `${bucket}-locked`;
  const ObjectLockConfiguration = {
    ObjectLockEnabled: "Enabled",
    Rule: { DefaultRetention: { Mode: "GOVERNANCE", Days: 1 } },
  };
  await minio.client.send(new CreateBucketCommand({ Bucket, ObjectLockEnabledForBucket: true }));
  await minio.client.send(new PutObjectLockConfigurationCommand({ Bucket, ObjectLockConfiguration }));
  const store = await open({ url: `s3://${Bucket}`, ...smallParts });
  await store.put("empty", "");
  assert.is(await store.create("log/1", "é"), "created");
  await store.adopt([stageFile(store, "small", "x"), stageFile(store, "big", largeContent)]);
  assert.is(countRequests(proxy, matchUrl("partNumber=")), 2);
  for (const { method, headers } of proxy.requests) {
    assert.not.match(Object.keys(headers).join(), "checksum");
    if (method === "PUT") assert.match(headers.authorization, /SignedHeaders=\S*content-md5/);
  }
  assert.ok(await store.copy("big", "copy"));
  for (const Key of ["empty", "log/1", "small", "big", "copy"])
    assert.is((await minio.client.send(new HeadObjectCommand({ Bucket, Key }))).ObjectLockMode, "GOVERNANCE");
});

s3Test("requests in flight are bounded", async ({ open, proxy }) => {
  const store = await open({ tuning: { requestConcurrency: 3 } });
  await Promise.all(Array.from({ length: 20 }, (_, index) => store.put(`k${index}`, "x")));
  assert.is(proxy.maxInFlight, 3);
});

s3Test("a request is retried until a restarting server is back", async ({ store, proxy }) => {
  await store.put("k", "x");
  await proxy.stopListening();
  const [text] = await Promise.all([readObjectText(store, "k"), sleep(300).then(proxy.resumeListening)]);
  assert.is(text, "x");
});

s3Test("an outage fails all queued requests together, but not later ones", async ({ open, proxy }) => {
  const store = await open({ tuning: { requestConcurrency: 2, retryTimeoutMs: 0, idleTimeoutMs: 100 } });
  proxy.inject(faults.stall, { times: Infinity });
  const reads = Array.from({ length: 200 }, (_, index) => store.get(`k${index}`));
  await Promise.all(reads.map((read) => assertFails(read, "system", /cannot be reached \(TimeoutError\)/)));
  assert.ok(proxy.requests.length < 10);
  proxy.clear();
  assert.is(await store.get("k"), undefined);
});

s3Test("a store that keeps failing is a system error", async ({ open, proxy }) => {
  proxy.inject(slowDown, { times: Infinity });
  await assertFails((await open(zeroRetryTimeout)).put("k", "x"), "system", /keeps failing \(SlowDown, HTTP 503\)/);
});

s3Test("close aborts a hanging request", async ({ store, proxy }) => {
  proxy.inject(() => store.close());
  const startTime = Date.now();
  await assertFails(store.get("k"), "system", /the store is closed/);
  assert.ok(Date.now() - startTime < 5_000);
});

test.run();
