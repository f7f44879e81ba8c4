// One file, so that the servers and the workers start once.

import { execFile } from "node:child_process";
import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { runWorker } from "../../src/temporal/worker.ts";
import { createLazy } from "../../src/util/concurrency.ts";
import { FdeError } from "../../src/util/errors.ts";
import { REPO } from "../support/command.js";
import { findMatchingFiles } from "../support/erasure.js";
import { readTableContents } from "../support/lake.js";
import {
  createProjectDirectory,
  createTestProject,
  expectError,
  expectSuccess,
  formatDay,
  getPartitionCounts,
  launchCli,
  listDays,
  runCli,
  toConfigFile,
  toCsv,
  toSchemaFile,
} from "../support/project.js";
import { faults, startProxy } from "../support/proxy.js";
import { findFreePort } from "../support/server.js";
import {
  createDailySalesFiles,
  createSalesFile,
  createUsersFile,
  cumulative,
  defineSales,
  defineUsers,
  totals,
} from "../support/tables.js";
import { startWorker } from "../support/temporal.js";
import { waitUntil } from "../support/wait.js";
import { startGateway, withFleet } from "./support.js";

const fleetTest = withFleet(test);
const createSchemaFiles = (...tables) => ({ "schemas/all.ts": toSchemaFile(...tables) });
const NOW = `${formatDay(7)}T01:00:00Z`;

const SHOP = createSchemaFiles(
  defineSales(`assertions: { rows: { positive: "amount > 0" } }`),
  defineUsers(),
  totals,
  cumulative,
  `model("large", { from: "sales", materialize: false, stages: [filter("amount > 2")] })`,
  `model("planned", { from: "large", stages: [lookup("users", { on: "id", columns: ["plan"] })] })`,
);
const TABLES = ["sales", "users", "users_changes", "totals", "cumulative", "planned"];
const LANDING = {
  ...createDailySalesFiles(listDays(1, 6)),
  "landing/users/a.csv": createUsersFile([3, 1, 1, "free"], [4, 2, 1, "pro"], [3, 3, 2, "pro"], [4, 6, 2]),
};

const getLocalBuild = createLazy(async () => {
  const local = await createTestProject({ ...SHOP, ...LANDING });
  await expectSuccess(local.backfill({ now: NOW }));
  return { ...local, contents: await readTableContents(local, TABLES) };
});

/** Asserts that the lake has the same rows and the same files as a local build. */
async function assertMatchesLocalBuild(project) {
  const local = await getLocalBuild();
  assert.equal(await readTableContents(project, TABLES), local.contents);
  const extractHashes = (script) => script.match(/_[0-9a-f]{32}(?=_)/g);
  const published = (await project.listKeys("")).filter((key) => key.endsWith("data.parquet"));
  const latestKeys = TABLES.map((table) => `${table}_latest/data.parquet`);
  assert.equal(published.sort(), [...Object.keys(local.published()), ...latestKeys].sort());
  assert.equal(
    extractHashes(await project.readText("views.sql")),
    extractHashes(readFileSync(join(local.dir, "lake/views.sql"), "utf8")),
  );
  assert.equal((await project.verify()).findings, []);
}

/** Blocks each worker's object uploads for which `shouldBlock` returns true, until `release` is called. */
function blockUploads(workers, shouldBlock = () => true) {
  const uploadBlocker = { blockedCount: 0 };
  const released = new Promise((resolve) => (uploadBlocker.release = resolve));
  for (const worker of workers) {
    worker.beforeUpload = () => (shouldBlock() && ++uploadBlocker.blockedCount ? released : undefined);
  }
  return uploadBlocker;
}

fleetTest("three workers, one of them killed mid-batch, give the same lake as a local run", async (fleet) => {
  const project = await fleet.createProject(SHOP, LANDING, { batchLimit: 2 });
  const proxy = await startProxy(fleet.minio.endpoint);
  const isUpload = ({ method, url }) => method === "PUT" && url.includes("/_fde/objects/");
  // The first of its batch's two files arrives, and the second never does.
  proxy.inject(faults.none, { when: isUpload });
  proxy.inject(faults.stall, { when: isUpload, times: Infinity });
  const killedWorker = await startWorker(fleet.spareDirectory, [], { AWS_ENDPOINT_URL: proxy.endpoint });
  const uploadBlocker = blockUploads(fleet.workers);
  const running = project.backfill({ now: NOW, temporal: { patience: 4 } });
  await waitUntil("the third worker is uploading", () => proxy.requests.filter(isUpload).length > 1);
  await killedWorker.stop("SIGKILL");
  uploadBlocker.release();
  const report = await expectSuccess(running.finally(proxy.stop));

  assert.equal(getPartitionCounts(report), {
    sales: 6,
    users_changes: 6,
    users: 6,
    totals: 6,
    cumulative: 6,
    planned: 6,
  });
  const { ticket } = killedWorker.events.findLast(({ event }) => event === "took");
  assert.is(fleet.listEvents("did").filter((done) => done.ticket === ticket).length, 1);
  assert.equal([...new Set(fleet.listEvents("did").map(({ task }) => task))].sort(), ["build", "check", "survey"]);
  assert.equal(await project.listKeys("_fde/tmp/"), []);
  await assertMatchesLocalBuild(project);
});

fleetTest("a killed coordinator resumes when restarted, and gc deletes its temporary files", async (fleet) => {
  const project = await fleet.createProject(SHOP, LANDING, { batchLimit: 3 });
  const hasBuilt = (name) => fleet.listEvents("did").some(({ task, table }) => task === "build" && table === name);
  const uploadBlocker = blockUploads(fleet.workers, () => hasBuilt("cumulative"));
  const { child, ended } = launchCli(project, ["backfill", "--now", NOW]);
  await waitUntil("a late batch is under way", () => uploadBlocker.blockedCount);
  child.kill("SIGKILL");
  await ended;
  uploadBlocker.release();
  assert.equal(await project.log(), []);

  const report = await expectSuccess(project.backfill({ now: NOW }));
  assert.is(getPartitionCounts(report, "reused").sales, 6);
  await assertMatchesLocalBuild(project);
  assert.not.equal(await project.listKeys("_fde/tmp/"), []);
  const ageFilesByEightDays = (store) => {
    const list = store.list.bind(store);
    const ageFile = (file) => ({ ...file, modified: file.modified - 8 * 86_400_000 });
    return Object.assign(store, { list: async (keyPrefix) => (await list(keyPrefix)).map(ageFile) });
  };
  await project.gc({ wrapStore: ageFilesByEightDays });
  assert.equal(await project.listKeys("_fde/tmp/"), []);
});

fleetTest(
  "a task that outlives its coordinator does not restore records that have been erased since",
  async (fleet) => {
    const project = await fleet.createProject(createSchemaFiles(defineSales()), {
      "landing/sales/a.csv": createSalesFile([1, 1, 5], [2, 1, 7]),
    });
    await expectSuccess(project.backfill({ now: NOW }));
    project.write({ "landing/sales/b.csv": createSalesFile([2, 2, 9]) });
    const uploadBlocker = blockUploads(fleet.workers);
    const { child, ended } = launchCli(project, ["run", "--now", NOW]);
    await waitUntil("the batch is built", () => uploadBlocker.blockedCount);
    child.kill("SIGKILL");
    await ended;
    const startedTaskCount = fleet.listEvents("took").length;
    assert.ok((await project.erase("id", "2", { now: NOW })).ok);
    assert.is(fleet.listEvents("took").length, startedTaskCount);
    const keysAfterErasure = await project.listKeys("");
    uploadBlocker.release();
    await waitUntil("the task ends", () => fleet.listEvents("failed").length);
    assert.equal(await project.listKeys(""), keysAfterErasure);
    assert.equal(await project.listKeys("_fde/tmp/"), []);
  },
);

fleetTest(
  "errors in data, SQL and assertions fail only their partitions as in a local run, and Temporal neither retries nor records them",
  async (fleet) => {
    const tables = createSchemaFiles(
      defineSales(`assertions: { rows: { small: "amount < 1000" } }`),
      `model("faulty", { from: "sales", stages: [derive({ x: "CASE WHEN id = 1 THEN error('quoted ' || id) ELSE 0 END" })] })`,
    );
    const landing = {
      "landing/sales/a.csv": createSalesFile([1, 1, 1], [2, 2, "unquotable"], [3, 3, 987654321], [4, 4, 4]),
    };
    const [project, local] = [
      await fleet.createProject(tables, landing),
      await createTestProject({ ...tables, ...landing }),
    ];
    const [distributed, localReport] = [await project.backfill({ now: NOW }), await local.backfill({ now: NOW })];
    assert.equal([distributed.problems, distributed.tables], [localReport.problems, localReport.tables]);
    assert.equal(getPartitionCounts(distributed, "failed"), { sales: 2, faulty: 1 });
    const secrets = ["unquotable", "987654321", "quoted 1"];
    for (const value of secrets) assert.match(JSON.stringify(distributed.problems), value);

    const tickets = fleet.listEvents("took").map(({ ticket }) => ticket);
    assert.is(new Set(tickets).size, tickets.length);
    await fleet.fetchHistories("fde-build-faulty", 3);
    const recorded = (await fleet.fetchHistories("fde-")).map(({ bytes }) => bytes).join();
    for (const ticket of tickets) assert.match(recorded, ticket);
    for (const value of secrets) assert.not.match(recorded, value);
  },
);

fleetTest(
  "the coordinator fetches only the newest partition, for _latest, and caches no landing file",
  async (fleet) => {
    const proxy = await startProxy(fleet.minio.endpoint);
    const project = await fleet.createProject(createSchemaFiles(defineSales()), createDailySalesFiles([1, 2]));
    project.write({ "fde.config.ts": toConfigFile({ lake: project.lake, s3: { endpoint: proxy.endpoint } }) });
    await expectSuccess(project.backfill({ now: NOW, temporal: fleet.address }).finally(proxy.stop));
    assert.is((await project.listKeys("sales/")).length, 2);
    assert.equal(
      proxy.requests.flatMap(({ url }) => /\/_fde\/objects\/[^/]+\/([^_]+)/.exec(url)?.[1] ?? []),
      ["2024-01-02"],
    );
    assert.equal(await findMatchingFiles(/id,at,amount/, join(project.dir, ".fde")), []);
  },
);

fleetTest("a worker keeps no copy of the lake's rows once its session has closed", async (fleet) => {
  const project = await fleet.createProject(createSchemaFiles(defineSales()), createDailySalesFiles([1]));
  const worker = await startWorker(fleet.spareDirectory, ["--task-queue", "single"]);
  const findRows = () => findMatchingFiles(/id,at,amount|^PAR1/, join(fleet.spareDirectory, ".fde"));
  try {
    await expectSuccess(project.backfill({ now: NOW, temporal: { taskQueue: "single" } }));
    assert.ok((await findRows()).length > 0, "the worker has no local copy during its session");
  } finally {
    await worker.stop();
  }
  assert.equal(await findRows(), []);
});

fleetTest("a worker's transient error is retried", async (fleet) => {
  const project = await fleet.createProject(createSchemaFiles(defineSales()), createDailySalesFiles([1]));
  let remainingFailureCount = 1;
  for (const worker of fleet.workers) {
    worker.beforeUpload = () =>
      remainingFailureCount-- > 0 ? Promise.reject(new FdeError("system", "The disk is full.")) : undefined;
  }
  assert.equal(getPartitionCounts(await expectSuccess(project.backfill({ now: NOW }))), { sales: 1 });
  assert.equal(
    fleet.listEvents("failed").map(({ error }) => error),
    ["The disk is full."],
  );
});

fleetTest("a history is as short for thousands of partitions as for one", async (fleet) => {
  const tables = createSchemaFiles(
    defineSales(`grain: "hour"`),
    `model("ever", { grain: "all", sql: "SELECT sum(amount) AS total FROM sales" })`,
  );
  const project = await fleet.createProject(tables, createDailySalesFiles([1]), {
    start: "2023-09-01",
    batchLimit: 10_000,
  });
  assert.equal(getPartitionCounts(await expectSuccess(project.backfill({ now: NOW }))), { sales: 2941, ever: 1 });
  assert.equal(await project.rows("SELECT total::INT FROM ever"), [[1]]);
  for (const history of [
    ...(await fleet.fetchHistories("fde-build-ever")),
    ...(await fleet.fetchHistories("fde-build-sales-2023")),
  ]) {
    assert.is(history.events, 11);
    assert.ok(history.bytes.length < 4000);
  }
});

fleetTest("Ctrl-C on the coordinator interrupts the statement on its worker", async (fleet) => {
  const endless = `model("endless", { sql: "SELECT sum(hash(i, amount) % 2) AS n FROM sales, range(100000000000000) t(i)" })`;
  const project = await fleet.createProject(createSchemaFiles(defineSales(), endless), createDailySalesFiles([1]));
  const { child, ended } = launchCli(project, ["backfill", "--now", NOW]);
  await waitUntil("the third task is taken", () => fleet.listEvents("took").length === 3);
  await sleep(300);
  child.kill("SIGINT");
  const { status, stderr } = await ended;
  assert.is(status, 130);
  assert.match(stderr, /^Stopped\./m);
  await waitUntil("the statement has ended", () => fleet.listEvents("cancelled").length === 1);
  assert.equal(await project.listKeys("_fde/tmp/"), []);
});

fleetTest("map functions, and local files without a raw copy, are processed by the coordinator", async (fleet) => {
  const defineExternalTable = (name, glob) =>
    `event("${name}", { time: "at", columns: { at: "date", n: "int" }, source: files("${glob}", { keep: false }) })`;
  const rows = toCsv("at,n", `${formatDay(1)},1`, `${formatDay(2)},1`);
  await fleet.bucket.put("archive/a.csv", rows);
  const tables = createSchemaFiles(
    defineExternalTable("near", "landing/*.csv"),
    defineExternalTable("far", `${fleet.url}/archive/*.csv`),
    `model("mapped", { from: "far",
      stages: [map({ reads: "n", columns: { m: "int" }, fn: ({ n }) => ({ m: n + globalThis.udfInputs.push(n) }) })] })`,
    `model("summed", { sql: "SELECT sum(m)::INT AS m FROM mapped" })`,
  );
  const project = await fleet.createProject(
    tables,
    { "landing/a.csv": `${rows}${formatDay(2)},5\n` },
    { batchLimit: 1 },
  );
  globalThis.udfInputs = [];
  await expectSuccess(project.backfill({ now: NOW }));
  assert.equal(await project.rows("SELECT (SELECT sum(n) FROM near)::INT, list(m) FROM summed"), [[7, [2, 2]]]);
  assert.equal(globalThis.udfInputs, [1]);
  const done = fleet.listEvents("did").map(({ task, table }) => `${task} ${table}`);
  assert.equal(done.sort(), ["build far", "build far", "build summed", "build summed", "survey far"]);
  assert.equal(await project.listKeys("_fde/raw/"), []);
});

fleetTest("workers follow an edit, a branch and a promotion without a restart or an aliases.json", async (fleet) => {
  const twice = `model("twice", { sql: "SELECT (total * 2)::INT AS n FROM totals" })`;
  const project = await fleet.createProject(
    createSchemaFiles(defineSales(), totals, twice),
    createDailySalesFiles([1]),
  );
  await expectSuccess(project.run({ now: NOW }));
  project.deployFiles({ "schemas/totals_v2.sql": "SELECT count(*) AS n, sum(amount) + 10 AS total FROM sales" });
  assert.equal(getPartitionCounts(await expectSuccess(project.backfill({ now: NOW, branch: "trial" }))), {
    totals_v2: 1,
  });
  assert.equal(await project.listKeys("totals_v2/"), []);
  assert.equal(getPartitionCounts(await expectSuccess(project.promote("totals_v2", { now: NOW }))), { twice: 1 });
  assert.equal(await project.rows("SELECT n FROM twice"), [[22]]);
  const built = fleet.listEvents("did").flatMap(({ task, table }) => (task === "build" ? [table] : []));
  assert.equal(built.sort(), ["sales", "totals", "totals_v2", "twice", "twice"]);
});

fleetTest(
  "a worker with other code, another lake or another store rejects the task, and the error gives the reason",
  async (fleet) => {
    const project = await fleet.createProject(createSchemaFiles(defineSales(), totals), createDailySalesFiles([1]));
    const proxy = await startProxy(fleet.minio.endpoint);
    proxy.inject(faults.error(404, "NoSuchKey"), { times: Infinity });
    for (const [files, message] of [
      [
        createSchemaFiles(defineSales(), totals.replace("sum(", "max(")),
        /^The worker \d+@\S+ rejected a task: it has other code: /,
      ],
      [{ "fde.config.ts": toConfigFile({ lake: project.lake, timezone: "Asia/Tokyo" }) }, "it has other code"],
      [
        { "fde.config.ts": toConfigFile({ lake: `${fleet.url}/other` }) },
        `its lake is ${fleet.url}/other, not ${project.lake}`,
      ],
      [
        { "fde.config.ts": toConfigFile({ lake: project.lake, s3: { endpoint: proxy.endpoint } }) },
        "the same S3 endpoint",
      ],
      [
        createSchemaFiles(defineSales(), totals.replace("amount", "amuont")),
        /rejected a task: schemas\/all.ts: totals: .*amuont/s,
      ],
    ]) {
      for (const worker of fleet.workers) worker.write({ ...project.files, ...files });
      assert.match((await expectError(project.backfill({ now: NOW }))).message, message);
    }
    await proxy.stop();
    assert.is(fleet.listEvents("took").length, 5);
    assert.equal(await project.log(), []);
  },
);

fleetTest("a missing worker, server or namespace is reported, unless there is no work", async (fleet) => {
  const project = await fleet.createProject(createSchemaFiles(defineSales()), createDailySalesFiles([1]));
  const unusedAddress = `127.0.0.1:${await findFreePort()}`;
  const getRunErrorMessage = async (temporal) => (await expectError(project.run({ now: NOW, temporal }))).message;
  assert.match(
    await getRunErrorMessage({ taskQueue: "idle", patience: 1 }),
    `No worker responded within 1 s on the task queue "idle" of the namespace "default" at ${fleet.address}.`,
  );
  assert.match(
    await getRunErrorMessage({ address: unusedAddress, patience: 1 }),
    /^Cannot use Temporal at 127.0.0.1:\d+: .*ECONNREFUSED/,
  );
  assert.match(await getRunErrorMessage({ namespace: "nobody" }), "Namespace not found: 'nobody'");
  const wrongNamespaceResult = await runCli(["-C", fleet.spareDirectory, "worker", "--namespace", "nobody"], {
    timeout: 60_000,
    killSignal: "SIGKILL",
  });
  assert.equal(
    [wrongNamespaceResult.status, wrongNamespaceResult.stderr.includes("Namespace nobody is not found")],
    [1, true],
  );
  assert.match(
    (await expectError(runWorker(project.dir, { temporal: unusedAddress }))).message,
    `Cannot use Temporal at ${unusedAddress}`,
  );

  assert.is((await project.run({ now: NOW, temporal: unusedAddress, dryRun: true })).tables.sales.build, 1);
  assert.equal(getPartitionCounts(await expectSuccess(project.run({ now: NOW, temporal: false }))), { sales: 1 });
  assert.is((await expectSuccess(project.backfill({ now: NOW, temporal: unusedAddress }))).commit, null);
  assert.equal(fleet.listEvents("took"), []);
});

fleetTest(
  "with mutual TLS and an API key a run works, leaks neither, and ends when no worker is left",
  async (fleet) => {
    const gateway = await startGateway(fleet.address, "key-of-the-test");
    const temporal = { address: gateway.address, taskQueue: "secure", patience: 3 };
    const project = await fleet.createProject(createSchemaFiles(defineSales()), createDailySalesFiles([1]));
    const runWithEnv = (env) => {
      Object.assign(process.env, gateway.env, env);
      return project.run({ now: NOW, temporal });
    };
    const proxy = await startProxy(fleet.minio.endpoint);
    const flags = ["--temporal", gateway.address, "--task-queue", "secure", "--namespace", "default"];
    const worker = await startWorker(fleet.spareDirectory, flags, { ...gateway.env, AWS_ENDPOINT_URL: proxy.endpoint });
    try {
      const denial = await expectError(runWithEnv({ TEMPORAL_API_KEY: "key-of-another" }));
      assert.match(denial.message, `Cannot use Temporal at ${gateway.address}: Request unauthorized.`);
      assert.equal(getPartitionCounts(await expectSuccess(runWithEnv())), { sales: 1 });

      project.write(createDailySalesFiles([2]));
      proxy.clear();
      proxy.inject(faults.stall);
      const abandoned = expectError(runWithEnv());
      await waitUntil("the worker has a task", () => proxy.requests.length);
      await worker.stop("SIGKILL");
      assert.match((await abandoned).message, 'No worker responded within 3 s on the task queue "secure"');

      const cached = readFileSync(join(project.dir, ".fde/graphs.json"), "utf8");
      const recorded = [
        worker.events,
        cached,
        await project.runs(),
        await fleet.fetchHistories("fde-build-sales-2024"),
      ];
      assert.not.match(JSON.stringify(recorded), /key-of-|PRIVATE KEY/);
    } finally {
      for (const name of Object.keys(gateway.env)) delete process.env[name];
      await Promise.all([worker.stop("SIGKILL"), proxy.stop(), gateway.stop()]);
    }
  },
);

fleetTest("a server that stops responding during a run fails the run", async (fleet) => {
  const project = await fleet.createProject(createSchemaFiles(defineSales()), createDailySalesFiles([1]));
  const uploadBlocker = blockUploads(fleet.workers);
  const pendingError = expectError(project.run({ now: NOW, temporal: { patience: 2 } }));
  await waitUntil("a batch is under way", () => uploadBlocker.blockedCount);
  process.kill(fleet.serverPid, "SIGSTOP");
  const { message } = await pendingError.finally(
    () => process.kill(fleet.serverPid, "SIGCONT") && uploadBlocker.release(),
  );
  assert.match(message, `Cannot use Temporal at ${fleet.address}: it did not respond within 5 s.`);
});

fleetTest("without the SDK a run on this machine works, and Temporal's commands say what to install", async (fleet) => {
  const installDirectory = createProjectDirectory();
  for (const name of ["dist", "package.json"])
    cpSync(join(REPO, name), join(installDirectory, name), { recursive: true });
  mkdirSync(join(installDirectory, "node_modules"));
  for (const name of readdirSync(join(REPO, "node_modules")).filter((name) => name !== "@temporalio"))
    symlinkSync(join(REPO, "node_modules", name), join(installDirectory, "node_modules", name));
  const project = await fleet.createProject(createSchemaFiles(defineSales()), createDailySalesFiles([1]));
  const runCommand = (...args) =>
    promisify(execFile)(process.execPath, [join(installDirectory, "dist/fde.cjs"), "-C", project.dir, ...args]).catch(
      (e) => e,
    );
  const [worker, distributed] = await Promise.all([runCommand("worker"), runCommand("run")]);
  assert.equal([worker.code, distributed.code], [2, 2]);
  assert.match(
    worker.stderr,
    "npm install @temporalio/activity @temporalio/client @temporalio/worker @temporalio/workflow\n",
  );
  assert.match(distributed.stderr, "npm install @temporalio/client\n");
  assert.match((await runCommand("run", "--no-temporal")).stdout, "Commit 1");
});

test.run();
