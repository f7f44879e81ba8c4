// A real SeaweedFS for tests. Release X is the program `weed-X` on PATH.
import { spawn } from "node:child_process";
import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { canRun, createStopFunction, findFreePort } from "./server.js";

const START_TIMEOUT_MS = 90_000;
const SERVICES = ["master", "volume", "filer", "s3"];

export const hasSeaweedFs = (release) => canRun(`weed-${release}`, "version");

/** Starts a server on loopback that has one bucket. `env` has the variables needed to connect. */
export async function startSeaweedFs(release) {
  const directory = mkdtempSync(join(tmpdir(), "fde-seaweedfs-"));
  const ports = new Set();
  while (ports.size < 2 * SERVICES.length) ports.add(await findFreePort());
  const portFlags = SERVICES.flatMap((service) => [`-${service}.port`, `-${service}.port.grpc`]);
  const portByFlag = new Map([...ports].map((port, index) => [portFlags[index], port]));
  const args = [
    ...["server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1", "-s3.port.iceberg=0"],
    ...["-master.telemetry=false", "-master.raftHashicorp", "-master.electionTimeout=1s"],
    ...["-master.volumeSizeLimitMB=16", "-volume.max=32", "-volume.minFreeSpace=0", `-dir=${directory}`],
    ...["filer", "s3"].map((service) => `-${service}.localSocket=${join(directory, `${service}.sock`)}`),
    ...[...portByFlag].map(([flag, port]) => `${flag}=${port}`),
  ];
  const [accessKeyId, secretAccessKey] = ["test-access-key", "test-secret-key"];
  const env = { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey };
  const child = spawn(`weed-${release}`, args, {
    cwd: directory,
    env: { PATH: process.env.PATH, HOME: directory, ...env },
    stdio: ["ignore", "ignore", "pipe"],
  });
  let log = "";
  child.stderr.on("data", (text) => (log += text)).unref();
  const stop = createStopFunction(child, directory);

  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = "true";
  const { CreateBucketCommand, PutObjectCommand, S3Client } = await import("@aws-sdk/client-s3");
  const [endpoint, bucket] = [`http://127.0.0.1:${portByFlag.get("-s3.port")}`, "test"];
  const credentials = { accessKeyId, secretAccessKey };
  const client = new S3Client({ endpoint, credentials, region: "us-east-1", forcePathStyle: true, maxAttempts: 1 });
  const trySend = (command) => client.send(command).catch(() => undefined);
  try {
    for (const deadline = Date.now() + START_TIMEOUT_MS; child.exitCode === null && Date.now() < deadline; ) {
      await sleep(250);
      await trySend(new CreateBucketCommand({ Bucket: bucket }));
      if (await trySend(new PutObjectCommand({ Bucket: bucket, Key: "ready", Body: "x" })))
        return { endpoint, bucket, env, stop };
    }
  } finally {
    client.destroy();
  }
  stop();
  throw new Error(`SeaweedFS ${release} did not start: ${log}`);
}
