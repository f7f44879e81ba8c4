import { existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { buildConnectionOptions, resolveSettings } from "../../src/temporal/settings.ts";
import { runWorker } from "../../src/temporal/worker.ts";
import { createTestProject, expectError, toConfigFile, toSchemaFile } from "../support/project.js";
import { createDailySalesFiles, defineSales } from "../support/tables.js";

function withEnv(env, work) {
  for (const name of Object.keys(process.env)) if (name.startsWith("TEMPORAL_")) delete process.env[name];
  Object.assign(process.env, env);
  try {
    return work();
  } finally {
    for (const name of Object.keys(env)) delete process.env[name];
  }
}

const createSalesProject = (settings) =>
  createTestProject({
    "fde.config.ts": toConfigFile(settings),
    "schemas/all.ts": toSchemaFile(defineSales()),
    ...createDailySalesFiles([1]),
  });

test("a call replaces only the parts of the setting that it gives", () => {
  const resolveWithEnv = (env, ...options) => withEnv(env, () => resolveSettings(...options));
  assert.equal(resolveWithEnv({}, "a:1"), { address: "a:1", namespace: "default", taskQueue: "fde" });
  assert.equal(resolveWithEnv({ TEMPORAL_NAMESPACE: "n" }, { address: "a:1", taskQueue: "q" }, "b:2"), {
    address: "b:2",
    namespace: "n",
    taskQueue: "q",
  });
  assert.is(resolveWithEnv({ TEMPORAL_NAMESPACE: "n" }, "a:1", { address: undefined, namespace: "m" }).namespace, "m");
});

test("an API key turns TLS on, unless the setting turns it off", () => {
  const isSecure = (env, tls) => Boolean(withEnv(env, () => buildConnectionOptions({ address: "a:1", tls })).tls);
  const key = { TEMPORAL_API_KEY: "k" };
  assert.equal(
    [isSecure({}), isSecure(key), isSecure({ TEMPORAL_TLS: "true" }), isSecure({}, true)],
    [false, true, true, true],
  );
  assert.not(isSecure(key, false));
});

test("a misplaced secret is rejected, and the error does not include it", async () => {
  const createEnvAttempt = (env) => async () => withEnv(env, () => buildConnectionOptions({ address: "a:1" }));
  const createConfigAttempt = (temporal) => async () => (await createSalesProject({ temporal })).check();
  for (const [attempt, message] of [
    [createConfigAttempt("me:hunter2@host:7233"), "must be a host and port"],
    [createConfigAttempt({ address: "host:7233", apiKey: "hunter2" }), 'unknown option "apiKey"'],
    [createConfigAttempt({ address: "host:7233", tls: { key: "hunter2" } }), "TEMPORAL_TLS_* variables"],
    [
      async () => (await createSalesProject()).run({ temporal: "me:hunter2@host" }),
      "temporal.address: must be a host and port",
    ],
    [
      createEnvAttempt({ TEMPORAL_TLS_CLIENT_KEY_PATH: "hunter2" }),
      "TEMPORAL_TLS_CLIENT_KEY_PATH must name a readable file",
    ],
    [createEnvAttempt({ TEMPORAL_TLS_CLIENT_KEY_DATA: "hunter2" }), "Give both"],
    [createEnvAttempt({ TEMPORAL_API_KEY: "hunter2\nmore" }), "one line"],
  ]) {
    const error = await expectError(attempt());
    assert.match(error.message, message);
    assert.not.match(error.message, "hunter2");
  }
});

test("a local lake is rejected before any ingestion, and can still be read and built without Temporal", async () => {
  const project = await createSalesProject({ temporal: "127.0.0.1:1" });
  const expectedMessage = `share a lake through S3, but this one is the local directory ${join(project.dir, "lake")}`;
  assert.match((await expectError(runWorker(project.dir))).message, expectedMessage);
  assert.match((await expectError(project.backfill())).message, expectedMessage);
  assert.not(existsSync(join(project.dir, "lake/_fde/raw")));
  assert.ok((await project.run({ temporal: false })).ok);
  assert.equal(await project.rows("SELECT id FROM sales"), [[1]]);
});

test("promote and schedule take Temporal's flags, and those need an address", async () => {
  const project = await createSalesProject();
  for (const command of [["promote", "sales", "--as", "s"], ["schedule"]]) {
    const { status, stderr } = await project.cli(...command, "--task-queue", "q");
    assert.equal(
      [status, stderr],
      [2, "Temporal's address is not set. Pass --temporal HOST:PORT, or set temporal in the config.\n"],
    );
  }
});

test.run();
