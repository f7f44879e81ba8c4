// A real Trino for tests. FDE_TRINO is the prefix of a conda environment that has trino-server.
import { spawn } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import * as assert from "uvu/assert";
import { quoteIdentifier } from "../src/sql/quote.ts";
import { createNonce } from "../src/util/hash.ts";
import { writeFile } from "../test/support/directories.js";
import { createStopFunction, findFreePort } from "../test/support/server.js";

const { FDE_TRINO: condaPrefix } = process.env;
const START_TIMEOUT_MS = 300_000;
const PLUGINS = ["delta-lake", "iceberg"];
const REQUEST_HEADERS = { "X-Trino-User": "test", "X-Trino-Client-Capabilities": "PARAMETRIC_DATETIME" };

export const hasTrino = () => Boolean(condaPrefix) && existsSync(join(condaPrefix, "opt/trino-server"));

const writeProperties = (path, properties) =>
  writeFile(
    path,
    Object.entries(properties)
      .map((entry) => `${entry.join("=")}\n`)
      .join(""),
  );

/** Runs `sql`, and returns its `columns` and its `rows` as arrays. */
async function runStatement(url, sql) {
  const result = { columns: [], rows: [] };
  for (let request = new Request(`${url}/v1/statement`, { method: "POST", body: sql }); request; ) {
    const page = await (await fetch(request, { headers: REQUEST_HEADERS })).json();
    assert.not(page.error, `${sql}: ${page.error?.message}: ${page.error?.failureInfo?.cause?.message}`);
    result.columns = page.columns ?? result.columns;
    result.rows = result.rows.concat(page.data ?? []);
    request = page.nextUri;
  }
  return result;
}

/** Writes a result to `path`, and returns a DuckDB query for its rows. */
function saveResult({ columns, rows }, path) {
  writeFile(path, rows.map((row) => `${JSON.stringify({ row })}\n`).join(""));
  const selectItems = columns.map(
    ({ name, type }, index) =>
      `"row"[${index + 1}]::${type.replace(/(?<=^timestamp)\(\d+\)/, "")} AS ${quoteIdentifier(name)}`,
  );
  return `SELECT ${selectItems.join(", ")} FROM read_ndjson('${path}', columns = {"row": 'VARCHAR[]'})`;
}

/** Starts Trino on loopback. `catalogs` has each catalog's properties, and `s3Env` the variables of the test's MinIO. */
export async function startTrino(catalogs, s3Env) {
  const [directory, port] = [mkdtempSync(join(tmpdir(), "fde-trino-")), await findFreePort()];
  const [url, serverDirectory] = [`http://127.0.0.1:${port}`, join(condaPrefix, "opt/trino-server")];
  mkdirSync(join(directory, "plugin"));
  for (const name of PLUGINS) symlinkSync(join(serverDirectory, "plugin", name), join(directory, "plugin", name));
  writeProperties(join(directory, "etc/config.properties"), {
    "node.environment": "test",
    "node.bind-ip": "127.0.0.1",
    "node.internal-address": "127.0.0.1",
    "http-server.http.port": port,
    "http-server.log.enabled": false,
    "discovery.uri": url,
    "web-ui.enabled": false,
  });
  for (const [name, properties] of Object.entries(catalogs))
    writeProperties(join(directory, `etc/catalog/${name}.properties`), {
      "fs.hadoop.enabled": false,
      "fs.native-s3.enabled": true,
      "s3.endpoint": s3Env.AWS_ENDPOINT_URL,
      "s3.region": s3Env.AWS_REGION,
      "s3.aws-access-key": s3Env.AWS_ACCESS_KEY_ID,
      "s3.aws-secret-key": s3Env.AWS_SECRET_ACCESS_KEY,
      "s3.path-style-access": true,
      ...properties,
    });
  const args = [
    ...["-Xmx2G", "-XX:TieredStopAtLevel=1", "-Djdk.attach.allowAttachSelf=true", "-Dconfig=etc/config.properties"],
    ...["-cp", join(serverDirectory, "lib/*"), "io.trino.server.TrinoServer"],
  ];
  const env = { HOME: directory, LC_ALL: "C.UTF-8", AWS_EC2_METADATA_DISABLED: "true" };
  const child = spawn(join(condaPrefix, "bin/java"), args, {
    cwd: directory,
    env,
    stdio: ["ignore", "ignore", "pipe"],
  });
  let log = "";
  child.stderr.on("data", (text) => (log += text)).unref();
  const stop = createStopFunction(child, directory);
  for (const deadline = Date.now() + START_TIMEOUT_MS; !log.includes("SERVER STARTED"); await sleep(100))
    assert.ok(child.exitCode === null && Date.now() < deadline, `Trino did not start: ${log.slice(-4000)}`);
  return {
    stop,
    run: (sql) => runStatement(url, sql),
    /** Runs `sql`, and returns a DuckDB query for its rows. */
    read: async (sql) => saveResult(await runStatement(url, sql), join(directory, `${createNonce()}.json`)),
  };
}
