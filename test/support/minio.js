// A real MinIO for tests: the binary on PATH if there is one, else a container.
import { spawn } from "node:child_process";
import { mkdtempSync } from "node:fs";
import { devNull, tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { createLazy } from "../../src/util/concurrency.ts";
import { createNonce } from "../../src/util/hash.ts";
import { canRun, createStopFunction, findFreePort, withServer } from "./server.js";

const IMAGE = "quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z";
const HEALTH_PATH = "/minio/health/cluster";
const START_TIMEOUT_MS = 60_000;

export const hasMinio = () => Boolean(findLauncher());

const findLauncher = createLazy(() =>
  canRun("minio", "--version") ? startBinary : canRun("docker", "info") && startContainer,
);

async function startBinary(settings) {
  const directory = mkdtempSync(join(tmpdir(), "fde-minio-"));
  const address = `127.0.0.1:${await findFreePort()}`;
  const args = [
    "server",
    join(directory, "data"),
    "--quiet",
    "--address",
    address,
    "--certs-dir",
    join(directory, "certs"),
  ];
  const env = { PATH: process.env.PATH, HOME: directory, ...settings };
  const child = spawn("minio", args, { env, stdio: ["ignore", "ignore", "pipe"] });
  let log = "";
  child.stderr.on("data", (text) => (log += text)).unref();
  const stop = createStopFunction(child, directory);

  const endpoint = `http://${address}`;
  for (
    const deadline = Date.now() + START_TIMEOUT_MS;
    child.exitCode === null && Date.now() < deadline;
    await sleep(25)
  ) {
    const response = await fetch(endpoint + HEALTH_PATH, { method: "HEAD" }).catch(() => undefined);
    if (response?.ok) return { endpoint, stop: async () => stop() };
  }
  stop();
  throw new Error(`MinIO did not start: ${log}`);
}

async function startContainer(settings) {
  const { GenericContainer, Wait } = await import("testcontainers");
  const container = await new GenericContainer(IMAGE)
    .withCommand(["server", "/data"])
    .withEnvironment(settings)
    .withExposedPorts(9000)
    .withWaitStrategy(Wait.forHttp(HEALTH_PATH, 9000))
    .withStartupTimeout(START_TIMEOUT_MS)
    .start();
  return { endpoint: `http://${container.getHost()}:${container.getMappedPort(9000)}`, stop: () => container.stop() };
}

/** Starts MinIO, or returns undefined if there is no `minio` binary or Docker. `env` has the variables needed to connect. */
export async function startMinio() {
  const launch = findLauncher();
  if (!launch) return undefined;
  const credentials = { accessKeyId: `key${createNonce()}`, secretAccessKey: `secret${createNonce()}` };
  const { endpoint, stop } = await launch({
    MINIO_ROOT_USER: credentials.accessKeyId,
    MINIO_ROOT_PASSWORD: credentials.secretAccessKey,
    MINIO_UPDATE: "off",
    MINIO_BROWSER: "off",
  });
  const env = {
    AWS_ENDPOINT_URL: endpoint,
    AWS_ACCESS_KEY_ID: credentials.accessKeyId,
    AWS_SECRET_ACCESS_KEY: credentials.secretAccessKey,
    AWS_REGION: "us-east-1",
    AWS_EC2_METADATA_DISABLED: "true",
    // The developer's own settings must not connect a test to a real account.
    AWS_ENDPOINT_URL_S3: "",
    AWS_IGNORE_CONFIGURED_ENDPOINT_URLS: "false",
    AWS_PROFILE: "",
    AWS_SESSION_TOKEN: "",
    AWS_CONFIG_FILE: devNull,
    AWS_SHARED_CREDENTIALS_FILE: devNull,
  };

  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = "true";
  const { CreateBucketCommand, S3Client } = await import("@aws-sdk/client-s3");
  const client = new S3Client({ endpoint, credentials, region: env.AWS_REGION, forcePathStyle: true, maxAttempts: 8 });
  return {
    endpoint,
    env,
    client,
    async newBucket() {
      const Bucket = `test-${createNonce()}`;
      await client.send(new CreateBucketCommand({ Bucket }));
      return Bucket;
    },
    async stop() {
      client.destroy();
      await stop();
    },
  };
}

/**
 * Returns a function like uvu's `test` whose bodies receive a running MinIO, shared by the suite, with its `env` set in
 * this process. If MinIO is unavailable, each test is reported as skipped.
 */
export const withMinio = (test) =>
  withServer(test, {
    name: "MinIO",
    isInstalled: hasMinio,
    start: startMinio,
    getArguments(minio) {
      Object.assign(process.env, minio.env);
      return [minio];
    },
  });
