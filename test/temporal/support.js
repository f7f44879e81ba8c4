// Shared setup for the worker tests: the servers, two workers in this process, and a new lake for each project.

import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, rmSync } from "node:fs";
import { connect, createSecureServer } from "node:http2";
import { join } from "node:path";
import { Client, Connection } from "@temporalio/client";
import proto from "@temporalio/proto";
import { runWorker } from "../../src/index.ts";
import { openStore } from "../../src/storage/registry.ts";
import { createNonce } from "../../src/util/hash.ts";
import { startMinio } from "../support/minio.js";
import { createProjectDirectory, createTestProject, toConfigFile } from "../support/project.js";
import { canRun, withServer } from "../support/server.js";
import { hasTemporal, startTemporal } from "../support/temporal.js";
import { waitUntil } from "../support/wait.js";

/** Starts a worker whose directory has no landing files. Its store awaits `beforeUpload` before it uploads objects. */
async function startLocalWorker(address, files) {
  const [{ dir, write }, stopController] = [await createTestProject(files), new AbortController()];
  const worker = { dir, write, events: [], beforeUpload: undefined };
  const wrapStore = (store) => {
    const adopt = store.adopt.bind(store);
    return Object.assign(store, {
      adopt: (files) => Promise.resolve(worker.beforeUpload?.()).then(() => adopt(files)),
    });
  };
  const onEvent = (event) => worker.events.push(event);
  const running = runWorker(dir, { temporal: address, threads: 1, signal: stopController.signal, wrapStore, onEvent });
  await Promise.race([running, waitUntil("a worker starts", () => worker.events.length > 0)]);
  const stop = () => {
    stopController.abort();
    return running;
  };
  return Object.assign(worker, { stop });
}

async function startFleet() {
  const [minio, temporal] = await Promise.all([startMinio(), startTemporal()]);
  Object.assign(process.env, minio.env);
  const { address } = temporal;
  const url = `s3://${await minio.newBucket()}`;
  const bucket = await openStore(url, { cacheDir: createProjectDirectory() });
  const files = { "fde.config.ts": toConfigFile({ lake: `${url}/none` }) };
  const first = await startLocalWorker(address, files);
  const bundle = { ".fde/workflows.json": readFileSync(join(first.dir, ".fde/workflows.json")) };
  const workers = [first, await startLocalWorker(address, { ...files, ...bundle })];
  const spare = await createTestProject({});
  const connection = await Connection.connect({ address });
  const { workflow } = new Client({ connection });
  return {
    minio,
    serverPid: temporal.pid,
    address,
    url,
    bucket,
    workers,
    /** A directory with the same code, for a worker in a separate process. */
    spareDirectory: spare.dir,
    /** Returns the events of `kind` that the two workers have logged since the last project was created. */
    listEvents: (kind) => workers.flatMap(({ events }) => events.filter(({ event }) => event === kind)),
    /** Creates a project with a new lake, and copies its code to the workers. `deployFiles` updates all copies. */
    async createProject(code, landing = {}, settings = {}) {
      const name = createNonce();
      const lake = `${url}/${name}`;
      const files = { "fde.config.ts": toConfigFile({ lake, temporal: address, ...settings }), ...code };
      const project = await createTestProject({ ...files, ...landing });
      for (const worker of [...workers, spare]) {
        rmSync(join(worker.dir, "schemas"), { recursive: true, force: true });
        Object.assign(worker, { events: [], beforeUpload: undefined }).write(files);
      }
      const listKeys = async (keyPrefix) =>
        (await bucket.list(`${name}/${keyPrefix}`)).map(({ key }) => key.slice(name.length + 1)).sort();
      const deployFiles = (changedFiles) => [project, ...workers].map((target) => target.write(changedFiles));
      const readText = async (key) => String(await bucket.get(`${name}/${key}`));
      return { ...project, lake, files, listKeys, readText, deployFiles };
    },
    /**
     * Returns the histories of the workflows whose id starts with `prefix`, once Temporal lists at least `minCount`.
     */
    async fetchHistories(prefix, minCount = 1) {
      const ids = await waitUntil(`Temporal lists ${prefix}`, async () => {
        const workflowIds = [];
        for await (const { workflowId } of workflow.list())
          if (workflowId.startsWith(prefix)) workflowIds.push(workflowId);
        return workflowIds.length >= minCount && workflowIds;
      });
      return (await Promise.all(ids.map((id) => workflow.getHandle(id).fetchHistory()))).map((history) => ({
        events: history.events.length,
        bytes: Buffer.from(proto.temporal.api.history.v1.History.encode(history).finish()).toString("latin1"),
      }));
    },
    async stop() {
      await Promise.all([...workers.map((worker) => worker.stop()), connection.close(), bucket.close()]);
      await Promise.all([temporal.stop(), minio.stop()]);
    },
  };
}

export const withFleet = (test) =>
  withServer(test, {
    name: "Temporal or MinIO",
    isInstalled: () => hasTemporal() && canRun("minio", "--version"),
    start: startFleet,
  });

/** Starts a TLS proxy for the development server, which has no TLS. It requires a client certificate and `apiKey`. */
export async function startGateway(address, apiKey) {
  const directory = createProjectDirectory();
  const createCertificate = (name, options) => {
    const command = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=${name}`;
    const args = `${command} -keyout ${name}.key -out ${name}.pem ${options}`.trim().split(" ");
    execFileSync("openssl", args, { cwd: directory, stdio: "ignore" });
  };
  const signingOptions = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE";
  createCertificate("ca", "");
  createCertificate("server", `${signingOptions} -addext subjectAltName=DNS:temporal.test`);
  createCertificate("client", signingOptions);
  const [ca, cert, key] = ["ca.pem", "server.pem", "server.key"].map((name) => readFileSync(join(directory, name)));
  const upstream = connect(`http://${address}`);
  const server = createSecureServer({ ca, cert, key, requestCert: true, rejectUnauthorized: true });
  server.on("stream", (stream, headers) => {
    stream.on("error", () => {});
    const denial = { "content-type": "application/grpc", "grpc-status": 16, "grpc-message": "Request unauthorized." };
    if (headers.authorization !== `Bearer ${apiKey}`) return stream.respond(denial, { endStream: true });
    const relayed = upstream.request({ ...headers, ":scheme": "http" }).on("error", () => stream.destroy());
    let trailers = {};
    relayed.on("trailers", (upstreamTrailers) => (trailers = upstreamTrailers));
    relayed.on("response", (reply) => {
      if (stream.destroyed) return;
      stream.respond(reply, "grpc-status" in reply ? { endStream: true } : { waitForTrailers: true });
      relayed.pipe(stream.on("wantTrailers", () => stream.sendTrailers(trailers)));
    });
    stream.on("close", () => relayed.close(8)).pipe(relayed);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    address: `127.0.0.1:${server.address().port}`,
    env: {
      TEMPORAL_API_KEY: apiKey,
      TEMPORAL_TLS_SERVER_NAME: "temporal.test",
      TEMPORAL_TLS_SERVER_CA_CERT_PATH: join(directory, "ca.pem"),
      TEMPORAL_TLS_CLIENT_CERT_PATH: join(directory, "client.pem"),
      TEMPORAL_TLS_CLIENT_KEY_DATA: readFileSync(join(directory, "client.key"), "utf8"),
    },
    stop() {
      upstream.destroy();
      server.close();
    },
  };
}
