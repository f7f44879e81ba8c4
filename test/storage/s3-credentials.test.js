import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { assertFails, readObjectText, withProxiedStore } from "./support.js";

const s3Test = withProxiedStore(test);

const ENDPOINT_ENVIRONMENTS = {
  container: (url) => ({ AWS_CONTAINER_CREDENTIALS_FULL_URI: `${url}/role` }),
  instance: (url) => ({ AWS_EC2_METADATA_SERVICE_ENDPOINT: url, AWS_EC2_METADATA_DISABLED: "false" }),
};

/** Runs `body` with a loopback endpoint as the only source of credentials. Its first `failureCount` responses fail. */
async function withCredentialsEndpoint(minio, { kind, status, failureCount }, body) {
  const credentials = JSON.stringify({
    AccessKeyId: minio.env.AWS_ACCESS_KEY_ID,
    SecretAccessKey: minio.env.AWS_SECRET_ACCESS_KEY,
    Token: "",
    Expiration: new Date(Date.now() + 3_600_000).toISOString(),
  });
  let requestCount = 0;
  const server = createServer(({ url }, response) => {
    if (requestCount++ < failureCount) response.writeHead(status).end();
    else response.end(url.endsWith("/role") ? credentials : "role");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const originalEnv = { ...process.env };
  for (const name of Object.keys(process.env))
    if (/^AWS_(ACCESS_KEY|SECRET|CONTAINER|WEB_IDENTITY|ROLE)/.test(name)) delete process.env[name];
  const endpointEnv = ENDPOINT_ENVIRONMENTS[kind](`http://127.0.0.1:${server.address().port}`);
  Object.assign(process.env, endpointEnv);
  try {
    await body();
  } finally {
    for (const name of Object.keys(endpointEnv)) delete process.env[name];
    Object.assign(process.env, originalEnv);
    server.close().closeAllConnections();
  }
}

for (const kind of Object.keys(ENDPOINT_ENVIRONMENTS)) {
  s3Test(`a 503 from the ${kind} credentials endpoint is retried`, ({ minio, open }) =>
    // The SDK itself makes five requests to a container's endpoint.
    withCredentialsEndpoint(minio, { kind, status: 503, failureCount: 6 }, async () => {
      const store = await open();
      await store.put("k", "x");
      assert.is(await readObjectText(store, "k"), "x");
    }),
  );
}

s3Test("a credentials endpoint that keeps failing is a system error", ({ minio, open }) =>
  withCredentialsEndpoint(minio, { kind: "instance", status: 503, failureCount: Infinity }, async () => {
    const store = await open({ tuning: { retryTimeoutMs: 0 } });
    await assertFails(store.get("k"), "system", /the credentials endpoint keeps failing \(HTTP 503\)/);
  }),
);

s3Test("an instance without a role has no credentials", ({ minio, open }) =>
  withCredentialsEndpoint(minio, { kind: "instance", status: 404, failureCount: Infinity }, async () => {
    await assertFails((await open()).get("k"), "usage", /no credentials were found/);
  }),
);

test.run();
