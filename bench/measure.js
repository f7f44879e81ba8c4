// Times whole processes, and prints the results.
import { spawnSync } from "node:child_process";
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";

export const REPO = fileURLToPath(new URL("..", import.meta.url));
export const getShopPath = (name) => join(REPO, "..", "shared", "shop", name);

export const ROUNDS = Number(process.env.FDE_BENCH_ROUNDS ?? 3);

const root = mkdtempSync(join(tmpdir(), "fde-bench-"));
process.on("exit", () => rmSync(root, { recursive: true, force: true }));
export const createTempDirectory = () => mkdtempSync(join(root, "b"));

export function writeFiles(directory, files) {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, name)), { recursive: true });
    writeFileSync(join(directory, name), content);
  }
  return directory;
}

/** Unlike `cpSync`, this leaves the copy writable. */
export function copyInto(target, source) {
  for (const name of readdirSync(source, { recursive: true })) {
    if (statSync(join(source, name)).isFile()) writeFiles(target, { [name]: readFileSync(join(source, name)) });
  }
  return target;
}

const peakFile = join(root, "peak");
const peakHookPath = join(root, "peak.cjs");
writeFileSync(
  peakHookPath,
  `process.on("exit", () => require("fs").writeFileSync(${JSON.stringify(peakFile)}, String(process.resourceUsage().maxRSS)));`,
);

/** Runs Node with `args`, and returns `{ seconds, peakMiB, stdout }`. Earlier writes are flushed before timing starts. */
export function timeNode(...args) {
  spawnSync("sync");
  const startedAt = performance.now();
  const { status, stdout, stderr } = spawnSync(process.execPath, ["--require", peakHookPath, ...args], {
    cwd: REPO,
    encoding: "utf8",
    maxBuffer: 1 << 28,
  });
  const seconds = (performance.now() - startedAt) / 1000;
  if (status !== 0) throw new Error(`node ${args.join(" ")} failed:\n${stderr}${stdout.slice(0, 2000)}`);
  return { seconds, stdout, peakMiB: existsSync(peakFile) ? Number(readFileSync(peakFile, "utf8")) / 1024 : undefined };
}

export const timeCli = (directory, ...args) => timeNode(join(REPO, "dist/fde.cjs"), "-C", directory, ...args);

/** Times `code`, a script that calls the library through an open `project`. */
export const timeLibrary = (directory, code) =>
  timeNode(
    "--input-type=module",
    "-e",
    `const project = await (await import(${JSON.stringify(pathToFileURL(join(REPO, "dist/index.js")))})).openProject(${JSON.stringify(directory)}); ${code}`,
  );

/** Times a minimal script that runs `sql` in DuckDB. */
export const timeDuckDb = (sql) =>
  timeNode(
    "-e",
    `require("@duckdb/node-api").DuckDBInstance.create().then((db) => db.connect()).then((db) => db.runAndReadAll(process.argv[1]))`,
    sql,
  );

/** Imports a module from test/support, which may import TypeScript. */
export async function importTestSupport(name) {
  const { tsImport } = await import("tsx/esm/api");
  return tsImport(`../test/support/${name}.js`, import.meta.url);
}

export const getMedian = (results) => results.toSorted((a, b) => a.seconds - b.seconds)[results.length >> 1];

/** Returns the median of each measurement. Every one of `rounds` lists the same measurements in the same order. */
export const getMedians = (rounds) => rounds[0].map((_, index) => getMedian(rounds.map((round) => round[index])));

export const measureMedian = (measure) => getMedian([measure(), measure(), measure()]);

export function printHeading(title) {
  console.log(
    `\n${title}\n${"step".padEnd(40)}${"seconds".padStart(8)}${"peak MiB".padStart(10)}${"ratio".padStart(8)}${"target".padStart(8)}`,
  );
}

/** Prints one result, with its ratio to `baseline`. `target` is the maximum acceptable ratio. */
export function printResult(step, { seconds, peakMiB }, baseline, target) {
  const ratio = baseline && seconds / baseline.seconds;
  const cells = [
    seconds.toFixed(seconds < 1 ? 3 : 2).padStart(8),
    (peakMiB?.toFixed(0) ?? "").padStart(10),
    (ratio?.toPrecision(3) ?? "").padStart(8),
    String(target ?? "").padStart(8),
  ];
  console.log(`${step.padEnd(40)}${cells.join("")}${ratio > target ? "  missed" : ""}`.trimEnd());
}
