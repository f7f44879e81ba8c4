// Measures how a long history affects a routine run.
import { buildRowsSql, createProject, createRange, defineEvents, writeLandingFile } from "./events.js";
import {
  getMedian,
  getMedians,
  measureMedian,
  printHeading,
  printResult,
  ROUNDS,
  timeCli,
  timeLibrary,
} from "./measure.js";
import { createShopProject, generateShop, timeShopSteps } from "./shop.js";

export function benchmarkHistory() {
  printHeading(`The small shop with 10 times the history, median of ${ROUNDS}. Ratios are to 90 days.`);
  const dataDirectories = ["90", "900"].map((days) => generateShop("--size", "small", "--days", days));
  const rounds = createRange(ROUNDS).map(() =>
    dataDirectories.map((dataDirectory) => timeShopSteps(createShopProject(dataDirectory), dataDirectory)),
  );
  const targets = { full: 11, "next day": 1.5 };
  for (const step of Object.keys(rounds[0][0])) {
    const [short, long] = getMedians(rounds.map((round) => round.map((timings) => timings[step])));
    printResult(step, long, short, targets[step]);
  }
}

const DAILY_TABLES = [
  defineEvents("*.csv"),
  'model("total", { columns: { n: "bigint" }, sql: "SELECT coalesce((SELECT n FROM total), 0) + count(*) AS n FROM e" })',
  'model("peak", { sql: "SELECT max(amount) AS peak FROM e" })',
];

/** Builds a script that lands one file per day and prints each run's seconds. It runs daily if `isTimed`, else at the end. */
const buildDailyRunsScript = (from, to, isTimed) => `
  const { writeFileSync } = await import("node:fs");
  const { setTimeout: sleep } = await import("node:timers/promises");
  for (let day = ${from}; day < ${to}; day++) {
    const seen = new Date(Date.UTC(2020, 0, 1 + day)).toISOString();
    writeFileSync(project.dir + "/landing/" + day + ".csv", "id,seen,name,amount\\n" + [day, seen, "a", 1.5] + "\\n");
    if (!${isTimed} && day < ${to} - 1) continue;
    await sleep(30);
    const started = performance.now();
    await project.run();
    console.log((performance.now() - started) / 1000);
  }`;

/** Times the 40 daily runs around run number `runNumber`, in one new process. */
function timeDailyRuns(runNumber) {
  const projectDirectory = createProject(DAILY_TABLES);
  timeLibrary(projectDirectory, buildDailyRunsScript(0, runNumber - 20, false));
  const { stdout, peakMiB } = timeLibrary(projectDirectory, buildDailyRunsScript(runNumber - 20, runNumber + 20, true));
  return stdout
    .trim()
    .split("\n")
    .map((seconds) => ({ seconds: Number(seconds), peakMiB }));
}

export function benchmarkScheduledRuns() {
  printHeading(`One daily run in a long-lived process, median of ${ROUNDS} times 40. Ratios are to run 40.`);
  const runNumbers = [40, 400, 2000];
  const rounds = createRange(ROUNDS).map(() => runNumbers.map(timeDailyRuns));
  const times = runNumbers.map((_, index) => getMedian(rounds.flatMap((round) => round[index])));
  for (const [index, runNumber] of runNumbers.entries()) printResult(`run ${runNumber}`, times[index], times[0]);
}

export function benchmarkCommits() {
  printHeading("A log of 10,000 commits. Ratios are to a log of 2.");
  const projectDirectory = createProject([defineEvents("*.parquet")]);
  for (const name of ["a", "b"]) {
    writeLandingFile(projectDirectory, `${name}.parquet`, buildRowsSql(3000, 30, `, '${name}' AS file`));
    timeCli(projectDirectory, "run");
  }
  const commands = [["run"], ["log"], ["query", "SELECT count(*) FROM e", "--at", "1"], ["gc", "--dry-run"]];
  const timeCommands = () => commands.map((command) => measureMedian(() => timeCli(projectDirectory, ...command)));
  const before = timeCommands();
  timeLibrary(
    projectDirectory,
    "for (let commit = 3; commit <= 10_000; commit++) await project.rollback(2 - (commit % 2));",
  );
  for (const [index, after] of timeCommands().entries()) printResult(commands[index][0], after, before[index]);
}
