// Runs every *.test.js under the given directories with uvu, concurrently and with one process per file:
// run.js DIRECTORY [PATTERN] [--with DIRECTORY]
import { execFile } from "node:child_process";
import { readdirSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { parseArgs, stripVTControlCharacters } from "node:util";
import { mapConcurrently } from "../src/util/concurrency.ts";
import { compileTests } from "./support/compile.js";

/** Files whose paths contain these words start first, in this order, so that no core is idle at the end. */
const SLOWEST_FILES =
  "package temporal outside-readers scheduled-runs batching long-history crash-recovery simulated histories minio manual shop nycflights s3 erase";

const getStartRank = (path) => [...SLOWEST_FILES.split(" "), ""].findIndex((word) => path.includes(word));

const { positionals, values } = parseArgs({ allowPositionals: true, options: { with: { type: "string" } } });
const [firstDirectory, pattern = ""] = positionals;
const files = [firstDirectory, values.with]
  .filter(Boolean)
  .flatMap((directory) => readdirSync(directory, { recursive: true }).map((name) => join(directory, name)))
  .filter((path) => path.endsWith(".test.js") && path.includes(pattern))
  .sort()
  .sort((a, b) => getStartRank(a) - getStartRank(b));
const getCompiledPath = await compileTests(files);
const env = { ...process.env, AWS_EC2_METADATA_DISABLED: "true", MINIO_UPDATE: "off" };
const totals = { passed: 0, failed: 0, skipped: 0 };

function runFile(path) {
  const startedAt = performance.now();
  return new Promise((resolve) => {
    execFile(process.execPath, [getCompiledPath(path)], { env, maxBuffer: 1 << 26 }, (error, stdout, stderr) => {
      const output = stripVTControlCharacters(stdout + stderr);
      const parseCount = (label) => Number(new RegExp(`${label}: +(\\d+)`).exec(output)?.[1] ?? 0);
      const passed = parseCount("Passed");
      // A file that crashes, or runs no test, has failed.
      const failed = parseCount("Total") - passed || Number(Boolean(error) || passed + parseCount("Skipped") === 0);
      totals.passed += passed;
      totals.failed += failed;
      totals.skipped += parseCount("Skipped");
      const seconds = ((performance.now() - startedAt) / 1000).toFixed(1);
      console.log(`${failed ? "FAIL" : "ok  "} ${path} (${passed} in ${seconds} s)`);
      for (const detail of failed ? [output] : (output.match(/^skipped: .*/gm) ?? [])) console.log(detail);
      resolve();
    });
  });
}

// One process more than there are cores, because tests wait for servers, timers and the disk.
await mapConcurrently(files, availableParallelism() + 1, runFile);
console.log(`${totals.passed} passed, ${totals.failed} failed${totals.skipped ? `, ${totals.skipped} skipped` : ""}`);
process.exitCode = Number(totals.failed > 0 || totals.passed === 0 || (totals.skipped > 0 && Boolean(process.env.CI)));
