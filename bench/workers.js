// Compares one single-threaded worker to two, and measures the coordinator's CPU. It needs `minio` and `temporal` on PATH.
import { execFile, spawnSync } from "node:child_process";
import { cpus } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { hasTemporal, startTemporal, startWorker } from "../test/support/temporal.js";
import {
  copyInto,
  createTempDirectory,
  getMedians,
  getShopPath,
  importTestSupport,
  printHeading,
  printResult,
  REPO,
  ROUNDS,
  writeFiles,
} from "./measure.js";
import { createShopProject, generateShop } from "./shop.js";

const SIZE = process.env.FDE_BENCH_SIZE ?? "large";
const TARGET_SPEEDUP = 1.5;

const usageHookDirectory = writeFiles(createTempDirectory(), {
  "usage.cjs": 'process.on("exit", () => console.error(JSON.stringify(process.resourceUsage())));',
});

function readCpuTimes() {
  const sumTimes = (...kinds) =>
    cpus().reduce((all, { times }) => kinds.reduce((sum, kind) => sum + times[kind], all), 0);
  const busy = sumTimes("user", "nice", "sys", "irq");
  return { busy, all: busy + sumTimes("idle") };
}

/**
 * Starts `workerCount` workers with no shared cache, each in the directory that `getWorkerDirectory` returns. Returns a
 * function that times a backfill on them. It is asynchronous, because this process must keep reading their logs.
 */
async function startWorkers({ address, env }, lake, projectDirectory, workerCount, getWorkerDirectory) {
  const flags = ["--temporal", address, "--lake", lake, "--task-queue", createTempDirectory().slice(-7)];
  const workers = await Promise.all(
    Array.from({ length: workerCount }, () => startWorker(getWorkerDirectory(), flags, env)),
  );
  const timeBackfill = async (...args) => {
    spawnSync("sync");
    const command = [
      "--require",
      join(usageHookDirectory, "usage.cjs"),
      join(REPO, "dist/fde.cjs"),
      "-C",
      projectDirectory,
      "backfill",
    ];
    const [startedAt, before] = [Date.now(), readCpuTimes()];
    const { stdout, stderr } = await promisify(execFile)(process.execPath, [...command, "--json", ...flags, ...args], {
      env: { ...process.env, ...env },
    });
    const [endedAt, after] = [Date.now(), readCpuTimes()];
    const { userCPUTime, systemCPUTime, maxRSS } = JSON.parse(stderr.trim().split("\n").at(-1));
    const events = workers.flatMap(({ events }) => events.splice(0)).filter(({ ticket }) => ticket);
    const times = events.map(({ time }) => Date.parse(time));
    return {
      seconds: (endedAt - startedAt) / 1000,
      peakMiB: maxRSS / 1024,
      load: (after.busy - before.busy) / (after.all - before.all),
      cpu: (userCPUTime + systemCPUTime) / 1e6,
      before: (Math.min(...times) - startedAt) / 1000,
      after: (endedAt - Math.max(...times)) / 1000,
      busy: events.reduce((total, { seconds = 0 }) => total + seconds, 0),
      tasks: events.filter(({ event }) => event === "did").length,
      partitions: Object.values(JSON.parse(stdout).tables).reduce((total, { computed }) => total + computed, 0),
    };
  };
  return { backfill: timeBackfill, stop: () => Promise.all(workers.map((worker) => worker.stop())) };
}

async function benchmarkSpeedup(servers) {
  const dataDirectory = generateShop("--size", SIZE);
  const copyProject = () => copyInto(createTempDirectory(), getShopPath("project"));
  const timeBuild = async (workerCount) => {
    const workerPool = await startWorkers(
      servers,
      `s3://${await servers.newBucket()}/lake`,
      createShopProject(dataDirectory),
      workerCount,
      copyProject,
    );
    return workerPool.backfill().finally(workerPool.stop);
  };
  const rounds = [];
  for (let round = 0; round < ROUNDS; round++) rounds.push([await timeBuild(1), await timeBuild(2)]);
  const [oneWorker, twoWorkers] = getMedians(rounds);
  printHeading(`The ${SIZE} shop on MinIO, median of ${ROUNDS}. Memory is the coordinator's.`);
  printResult("one single-threaded worker", oneWorker);
  printResult("two", twoWorkers, oneWorker, Number((1 / TARGET_SPEEDUP).toFixed(3)));
  printResult("  before the first task", { seconds: twoWorkers.before });
  printResult("  after the last", { seconds: twoWorkers.after });
  printResult(`  both workers' ${twoWorkers.tasks} tasks`, { seconds: twoWorkers.busy });
  printResult("  the coordinator's CPU", { seconds: twoWorkers.cpu });
  console.log(`Two workers are ${(oneWorker.seconds / twoWorkers.seconds).toFixed(2)} times as fast as one.`);
  console.log(
    `With the servers, the machine is ${[oneWorker, twoWorkers].map(({ load }) => Math.round(100 * load)).join("% and ")}% busy.`,
  );
}

/** Builds one model over few partitions, many, and many in small batches, and solves for the cost per batch and partition. */
async function benchmarkCoordinator(servers) {
  const hours = SIZE === "tiny" ? 96 : 2160;
  const rows = Array.from({ length: hours }, (_, hour) => new Date(Date.UTC(2024, 0, 1, hour)).toISOString());
  const projectDirectory = writeFiles(createTempDirectory(), {
    "landing/ticks.csv": `at\n${rows.join("\n")}\n`,
    "schemas/ticks.ts": `import { event, files } from "fde";
      export default event("ticks", { time: "at", grain: "hour", columns: { at: "timestamp" }, source: files("landing/*.csv") });`,
  });
  let editCount = 0;
  const editProject = (batchLimit) =>
    writeFiles(projectDirectory, {
      "fde.config.ts": `export default { start: "2024-01-01", batchLimit: ${batchLimit} };`,
      "schemas/counts.sql": `/* fde\ngrain: hour\n*/ SELECT count(*) + ${editCount++} AS n FROM ticks`,
    });
  const workerPool = await startWorkers(
    servers,
    `s3://${await servers.newBucket()}/lake`,
    editProject(400),
    1,
    () => projectDirectory,
  );
  const measureCost = async (batchLimit, ...range) => {
    const runs = [];
    for (let round = 0; round < ROUNDS; round++)
      runs.push(await (editProject(batchLimit) && workerPool.backfill(...range)));
    return runs.sort((a, b) => a.cpu - b.cpu)[ROUNDS >> 1];
  };
  try {
    await workerPool.backfill();
    const [few, many, split] = [
      await measureCost(400, "--to", "2024-01-01"),
      await measureCost(400),
      await measureCost(8),
    ];
    const perBatch = (split.cpu - many.cpu) / (split.tasks - many.tasks);
    const perPartition =
      (many.cpu - few.cpu - perBatch * (many.tasks - few.tasks)) / (many.partitions - few.partitions);
    const perRun = few.cpu - perBatch * few.tasks - perPartition * few.partitions;
    console.log("\nThe coordinator's CPU, in milliseconds");
    for (const [name, seconds] of Object.entries({ run: perRun, batch: perBatch, partition: perPartition }))
      console.log(`${`for each ${name}`.padEnd(40)}${(1000 * seconds).toFixed(1).padStart(8)}`);
  } finally {
    await workerPool.stop();
  }
}

export async function benchmarkWorkers() {
  const { startMinio } = await importTestSupport("minio");
  const minio = hasTemporal() && (await startMinio());
  if (!minio) return console.log("\nskipped: workers (no Temporal or MinIO)");
  const temporal = await startTemporal();
  try {
    const servers = { ...minio, address: temporal.address };
    await benchmarkSpeedup(servers);
    await benchmarkCoordinator(servers);
  } finally {
    await Promise.all([temporal.stop(), minio.stop()]);
  }
}
