// A real PostgreSQL for tests: the server's binaries if they are installed, else a container.
import { execFileSync, spawn } from "node:child_process";
import { chownSync, existsSync, mkdtempSync, readdirSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { createLazy } from "../../src/util/concurrency.ts";
import { createNonce } from "../../src/util/hash.ts";
import { canRun, createStopFunction, findFreePort, withServer } from "./server.js";

const IMAGE = "postgres:15";
const DEBIAN_ROOT = "/usr/lib/postgresql";
const START_TIMEOUT_MS = 60_000;

export const findBinaryDirectory = createLazy(() =>
  [
    ...(existsSync(DEBIAN_ROOT) ? readdirSync(DEBIAN_ROOT).map((version) => join(DEBIAN_ROOT, version, "bin")) : []),
    ...(process.env.PATH ?? "").split(delimiter),
  ].find((directory) => ["initdb", "postgres"].every((program) => existsSync(join(directory, program)))),
);

const findLauncher = createLazy(() =>
  findBinaryDirectory() ? startBinary : canRun("docker", "info") && startContainer,
);

export const hasPostgres = () => Boolean(findLauncher());

async function startBinary(password, serverFiles = {}) {
  const directory = mkdtempSync(join(tmpdir(), "fde-postgres-"));
  // The server refuses to run as root.
  const getNobodyId = (flag) => Number(execFileSync("id", [flag, "nobody"]));
  const user = process.getuid?.() === 0 ? { uid: getNobodyId("-u"), gid: getNobodyId("-g") } : {};
  if (user.uid) chownSync(directory, user.uid, user.gid);
  const options = { ...user, cwd: directory, env: { PATH: process.env.PATH, LC_ALL: "C" } };
  writeFileSync(join(directory, "password"), password, { mode: 0o644 });
  const initdbArguments = "-D data -U postgres -A scram-sha-256 --pwfile password -E UTF8 --no-sync";
  execFileSync(join(findBinaryDirectory(), "initdb"), initdbArguments.split(" "), options);
  for (const [name, content] of Object.entries(serverFiles)) {
    const path = join(directory, "data", name);
    writeFileSync(path, content, { mode: 0o600 });
    if (user.uid) chownSync(path, user.uid, user.gid);
  }
  const port = await findFreePort();
  const args = ["-D", "data", "-F", "-h", "127.0.0.1", "-p", String(port), "-k", directory];
  const child = spawn(join(findBinaryDirectory(), "postgres"), args, { ...options, stdio: "ignore" });
  const stop = createStopFunction(child, directory, "SIGQUIT");
  return { address: `127.0.0.1:${port}`, port, socketDirectory: directory, stop };
}

async function startContainer(password) {
  const { GenericContainer } = await import("testcontainers");
  const container = await new GenericContainer(IMAGE)
    .withEnvironment({ POSTGRES_PASSWORD: password })
    .withExposedPorts(5432)
    .start();
  return { address: `${container.getHost()}:${container.getMappedPort(5432)}`, stop: () => container.stop() };
}

/**
 * Starts PostgreSQL, or returns undefined if neither its binaries nor Docker are available. `serverFiles` maps names in
 * the data directory to contents. It needs the binaries, as do the returned `port` and `socketDirectory`.
 */
export async function startPostgres(serverFiles) {
  const launch = findLauncher();
  if (!launch) return undefined;
  const password = `secret${createNonce()}`;
  const { address, port, socketDirectory, stop } = await launch(password, serverFiles);
  const clients = [];
  const getDatabaseUrl = (database) => `postgres://postgres:${password}@${address}/${database}`;
  const connect = async (url) => {
    const client = new pg.Client({ connectionString: url, ssl: false }).on("error", () => {});
    await client.connect();
    clients.push(client);
    return client;
  };
  let admin;
  for (const deadline = Date.now() + START_TIMEOUT_MS; !admin; await sleep(25)) {
    admin = await connect(getDatabaseUrl("postgres")).catch((error) =>
      Date.now() > deadline ? Promise.reject(error) : null,
    );
  }
  return {
    password,
    port,
    socketDirectory,
    /** Creates a database. `sql` runs on one dedicated connection, and `connect` opens another. */
    async newDatabase() {
      const name = `test_${createNonce()}`;
      await admin.query(`CREATE DATABASE ${name}`);
      const url = getDatabaseUrl(name);
      const client = await connect(url);
      return { name, url, sql: (text, values) => client.query(text, values), connect: () => connect(url) };
    },
    async stop() {
      await Promise.all(clients.map((client) => client.end()));
      await stop();
    },
  };
}

/** Returns a function like uvu's `test` whose bodies receive a new database and the suite's server, or are skipped. */
export const withPostgres = (test) =>
  withServer(test, {
    name: "PostgreSQL",
    isInstalled: hasPostgres,
    start: startPostgres,
    getArguments: async (server) => [await server.newDatabase(), server],
  });
