import { existsSync, writeFileSync } from "node:fs";
import { inspect } from "node:util";
import { DeleteBucketCommand, PutObjectCommand } from "@aws-sdk/client-s3";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { openStore } from "../../src/storage/registry.ts";
import { faults } from "../support/proxy.js";
import { assertFails, createTempPath, listKeys, readObjectText, stageFile, withProxiedStore } from "./support.js";

const s3Test = withProxiedStore(test);

const listOperations = (store) => [
  () => store.get("k"),
  () => store.stat("k"),
  () => store.list(""),
  () => store.put("k", "x"),
  () => store.create("k", "x"),
  () => store.copy("k", "l"),
  () => store.delete(["k"]),
  () => store.adopt([stageFile(store, "k", "x")]),
  () => store.localize(["k"]),
];

async function assertAllFail(store, errorKind, pattern, secrets = []) {
  for (const operation of listOperations(store)) {
    const errorText = inspect(await assertFails(operation(), errorKind, pattern), { depth: null });
    for (const secret of secrets) assert.not.match(errorText, secret);
  }
}

test("an invalid URL or endpoint is a usage error that shows no password", async () => {
  for (const [url, endpoint, pattern] of [
    ["gs://bucket/lake", undefined, /gs:\/\/ URL: expected an absolute directory path or s3:/],
    ["https://me:hunter2@host.invalid/lake", undefined, /https:\/\/ URL/],
    ["lake", undefined, /"lake": expected an absolute directory path/],
    ["s3://", undefined, /bucket's name/],
    ["s3://me:hunter2@bucket/lake", undefined, /bucket's name/],
    ["s3://bucket", "me:hunter2@localhost:9000", /endpoint .* must be a URL/],
  ]) {
    const error = await assertFails(openStore(url, { s3: { endpoint }, cacheDir: createTempPath() }), "usage", pattern);
    assert.not.match(error.message, "hunter2");
  }
});

s3Test("opening makes no request or file, and normalizes slashes", async ({ open, proxy, bucket, cacheDir }) => {
  assert.is((await open({ url: `s3://${bucket}/` })).url, `s3://${bucket}`);
  assert.is((await open({ url: `s3://${bucket}/a//b/` })).url, `s3://${bucket}/a/b`);
  assert.equal(proxy.requests, []);
  assert.not.ok(existsSync(cacheDir));
});

s3Test("a store lists only its own prefix, without directory markers", async ({ store, open, bucket, minio }) => {
  const bucketStore = await open({ url: `s3://${bucket}` });
  await bucketStore.put("lake2/b", "x");
  await store.put("a", "x");
  await minio.client.send(new PutObjectCommand({ Bucket: bucket, Key: "lake/directory/", Body: "" }));
  assert.equal(await listKeys(store), ["a"]);
  assert.equal(await listKeys(bucketStore), ["lake/a", "lake2/b"]);
});

s3Test("AWS_ENDPOINT_URL_S3 overrides AWS_ENDPOINT_URL, and implies path style", async ({ open, proxy, bucket }) => {
  process.env.AWS_ENDPOINT_URL_S3 = proxy.endpoint.replace("127.0.0.1", "localhost");
  await (await open({ s3: undefined })).put("k", "x");
  assert.match(proxy.requests[0].url, `/${bucket}/lake/k`);
});

s3Test("the region comes from the settings, the environment, a profile, or is us-east-1", async ({ proxy, bucket }) => {
  const profilePath = createTempPath();
  writeFileSync(profilePath, "[default]\nregion = eu-north-1\n");
  const getSigningRegion = () => proxy.requests.at(-1).headers.authorization.split("/")[2];
  const [url, options] = [`s3://${bucket}`, { cacheDir: createTempPath(), s3: { endpoint: proxy.endpoint } }];
  const resolveRegion = async (env, region) => {
    Object.assign(process.env, env);
    const store = await openStore(url, { ...options, s3: { ...options.s3, region } });
    await store.get("k").finally(() => store.close());
    return getSigningRegion();
  };
  assert.is(await resolveRegion({ AWS_REGION: "", AWS_DEFAULT_REGION: "" }), "us-east-1");
  assert.is(await resolveRegion({ AWS_CONFIG_FILE: profilePath }), "eu-north-1");
  assert.is(await resolveRegion({ AWS_DEFAULT_REGION: "eu-west-3" }), "eu-west-3");
  assert.is(await resolveRegion({ AWS_REGION: "eu-west-2" }), "eu-west-2");
  assert.is(await resolveRegion({}, "eu-west-1"), "eu-west-1");
});

s3Test("a region redirect is followed, and only once", async ({ store, proxy }) => {
  const when = ({ headers }) => !headers.authorization.includes("/eu-west-1/");
  proxy.inject(faults.error(301, "PermanentRedirect", { "x-amz-bucket-region": "eu-west-1" }), { when, times: 9 });
  await store.put("k", "x");
  assert.is(await readObjectText(store, "k"), "x");
  assert.is(proxy.requests.length, 3);
});

s3Test("a missing bucket is never reported as an absent key", async ({ store, bucket, minio }) => {
  assert.is(await store.stat("k"), undefined);
  await minio.client.send(new DeleteBucketCommand({ Bucket: bucket }));
  await assertAllFail(store, "usage", new RegExp(`s3://${bucket}/.* has no such bucket. Create it`));
});

s3Test("wrong credentials are a usage error that shows none of them", async ({ open, minio }) => {
  for (const [name, pattern] of [
    ["AWS_ACCESS_KEY_ID", /rejects the credentials \(InvalidAccessKeyId\)/],
    ["AWS_SECRET_ACCESS_KEY", /rejects the credentials \(SignatureDoesNotMatch\)/],
    ["AWS_SESSION_TOKEN", /rejects the session token/],
  ]) {
    Object.assign(process.env, minio.env, { [name]: "hunter2hunter2" });
    const secrets = ["hunter2", minio.env.AWS_ACCESS_KEY_ID, minio.env.AWS_SECRET_ACCESS_KEY];
    await assertAllFail(await open(), "usage", pattern, secrets);
  }
});

s3Test("the error for missing credentials names the variables to set", async ({ open }) => {
  // Any of these would send the SDK elsewhere for credentials.
  for (const name of Object.keys(process.env)) {
    if (/^AWS_(ACCESS_KEY|SECRET|CONTAINER|WEB_IDENTITY|ROLE)/.test(name)) delete process.env[name];
  }
  await assertAllFail(await open(), "usage", /no credentials were found. Set AWS_ACCESS_KEY_ID/);
});

s3Test(
  "denied access is a usage error with the server's message, less credentials",
  async ({ store, proxy, minio }) => {
    const secrets = [minio.env.AWS_ACCESS_KEY_ID, `ASIA${"Q".repeat(16)}`, "t0ken/".repeat(40)];
    const message = `${secrets.join(" ")} may not perform kms:Decrypt\nhunter2`;
    const body = `<Error><Code>AccessDenied</Code><Message>${message}</Message><Token-0>hunter2</Token-0></Error>`;
    proxy.inject(faults.reply(403, body), { times: Infinity });
    await assertAllFail(store, "usage", /access is denied.* may not perform kms:Decrypt$/, ["hunter2", ...secrets]);
  },
);

s3Test("a web server's 404 is not an absent key", async ({ store, proxy }) => {
  proxy.inject(faults.reply(404, "<html><body>Not found</body></html>"), { times: Infinity });
  await assertAllFail(store, "system", /HTTP 404.*an S3 API's address/);
});

s3Test("https to an HTTP port is a usage error", async ({ open, proxy }) => {
  const store = await open({ s3: { endpoint: proxy.endpoint.replace("http", "https") } });
  await assertFails(store.get("k"), "usage", /TLS to .* failed/);
});

s3Test("an unreachable endpoint fails immediately, without showing its password", async ({ open, proxy }) => {
  await proxy.stopListening();
  const store = await open({ s3: { endpoint: proxy.endpoint.replace("//", "//me:hunter2@") } });
  const startTime = Date.now();
  await assertAllFail(store, "system", new RegExp(`${proxy.endpoint} cannot be reached`), ["hunter2"]);
  assert.ok(Date.now() - startTime < 9_000);
});

test.run();
