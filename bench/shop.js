// Compares the shop's five steps to its reference, and to the peers that are on PATH.
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import {
  copyInto,
  createTempDirectory,
  getMedian,
  getShopPath,
  measureMedian,
  printHeading,
  printResult,
  ROUNDS,
  timeCli,
  timeDuckDb,
  timeLibrary,
  timeNode,
  writeFiles,
} from "./measure.js";
import { printPeerComparison, timePeers } from "./peers.js";

/** As fractions of the reference's full build, from ../shared/shop/README.md. `large.full` is that of tuned.mjs. */
const TARGETS = {
  small: { full: 1.2, "nothing to do": 0.05, "next day": 0.14, "late file": 0.15, arr_v2: 0.13 },
  large: { full: 0.83, "nothing to do": 0.01, "next day": 0.035, "late file": 0.04, arr_v2: 0.027 },
};

export function generateShop(...args) {
  const dataDirectory = createTempDirectory();
  timeNode(getShopPath("generate.mjs"), dataDirectory, ...args);
  return dataDirectory;
}

export function createShopProject(dataDirectory) {
  const projectDirectory = copyInto(createTempDirectory(), getShopPath("project"));
  copyInto(join(projectDirectory, "landing"), join(dataDirectory, "landing"));
  return projectDirectory;
}

/** Times the five steps in order. The first build starts with no lake and no cache. */
export function timeShopSteps(projectDirectory, dataDirectory, ...options) {
  const timeBackfill = () => timeCli(projectDirectory, "backfill", ...options);
  const landAndBackfill = (subdirectory) =>
    copyInto(join(projectDirectory, "landing"), join(dataDirectory, subdirectory)) && timeBackfill();
  const arrV2Sql = readFileSync(join(projectDirectory, "schemas/arr.sql"), "utf8").replace(
    "GROUP BY",
    "WHERE plan <> 'free' GROUP BY",
  );
  return {
    full: timeBackfill(),
    "nothing to do": timeBackfill(),
    "next day": landAndBackfill("next"),
    "late file": landAndBackfill("late"),
    arr_v2: writeFiles(projectDirectory, { "schemas/arr_v2.sql": arrV2Sql }) && timeBackfill(),
  };
}

function benchmarkCommonCommands(projectDirectory) {
  for (const [name, from, files] of [
    ["_latest", "user_latest", "user/ds=2023-03-01/*"],
    ["one day", "purchases WHERE ds = '2023-01-15'", "purchases/ds=2023-01-15/*/*"],
    ["all history", "purchases", "purchases/*/*/*"],
  ]) {
    const buildQuery = (source) => `SELECT count(DISTINCT user_id) FROM ${source}`;
    const baseline = measureMedian(() => timeDuckDb(buildQuery(`'${projectDirectory}/lake/${files}.parquet'`)));
    printResult(
      `query ${name}, to bare DuckDB`,
      measureMedian(() => timeCli(projectDirectory, "query", buildQuery(from))),
      baseline,
      name === "all history" ? undefined : 1.5,
    );
  }
  printResult(
    "nothing to do, through the library",
    measureMedian(() => timeLibrary(projectDirectory, "await project.run()")),
  );
  for (const command of ["check", "status", "diff arr arr_v2", "verify", "gc --retention 0h"])
    printResult(command, timeCli(projectDirectory, ...command.split(" ")));
}

export function benchmarkShop(size) {
  const dataDirectory = generateShop("--size", size);
  const rounds = [];
  let projectDirectory;
  for (let round = 0; round < ROUNDS; round++) {
    if (projectDirectory) rmSync(projectDirectory, { recursive: true });
    projectDirectory = createShopProject(dataDirectory);
    rounds.push({
      reference: timeNode(
        getShopPath("reference.mjs"),
        join(dataDirectory, "landing"),
        join(projectDirectory, "reference"),
      ),
      ...timeShopSteps(projectDirectory, dataDirectory),
      peers: timePeers(dataDirectory),
    });
  }
  const getStepMedian = (step) => getMedian(rounds.map((round) => round[step]));
  printHeading(`The ${size} shop, median of ${ROUNDS}. Ratios are to the reference.`);
  printResult("reference.mjs", getStepMedian("reference"));
  for (const [step, target] of Object.entries(TARGETS[size]))
    printResult(step, getStepMedian(step), getStepMedian("reference"), target);
  benchmarkCommonCommands(projectDirectory);
  printPeerComparison(rounds);
}
