// Creates temporary projects for tests.

import { execFile } from "node:child_process";
import { mkdtempSync, readdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import * as assert from "uvu/assert";
import * as builders from "../../src/definition/builders.ts";
import { openProject } from "../../src/index.ts";
import { CLI } from "./command.js";
import { createTempDirectory, writeFile } from "./directories.js";

const root = createTempDirectory();

export const createProjectDirectory = () => mkdtempSync(join(root, "p"));

/** Formats a one-based day number of the test history as a date. */
export const formatDay = (dayNumber) => new Date(Date.UTC(2024, 0, dayNumber)).toISOString().slice(0, 10);

export const listDays = (from, to) => Array.from({ length: to - from + 1 }, (_, index) => from + index);

export const toCsv = (...lines) => `${lines.flat().join("\n")}\n`;

export const toJsonLines = (records) => toCsv(records.map((record) => JSON.stringify(record)));

/** Builds a schema file from the source text of its tables. */
export const toSchemaFile = (...tables) =>
  `import { ${Object.keys(builders)} } from "fde";\nexport default [\n${tables.join(",\n")}\n];\n`;

export const toConfigFile = (settings = {}) =>
  `export default ${JSON.stringify({ start: formatDay(1), ...settings })};\n`;

/** Runs the built CLI. Resolves for any exit status. */
export function runCli(args, options = {}) {
  return new Promise((resolve) => {
    const child = execFile(process.execPath, [CLI, ...args], { maxBuffer: 1 << 28, ...options }, (_, stdout, stderr) =>
      resolve({ status: child.exitCode, stdout, stderr }),
    );
    options.onStart?.(child);
  });
}

/** Starts the built CLI on a project. Returns its process, and a promise of its result. */
export function launchCli({ dir }, args) {
  let child;
  const ended = runCli(["-C", dir, ...args], { onStart: (started) => (child = started) });
  return { child, ended };
}

/** Creates and opens a project with `files`. In `write`, a file whose content is null is removed. */
export async function createTestProject(files, options) {
  const dir = createProjectDirectory();
  const write = (contentsByPath) => {
    for (const [name, content] of Object.entries(contentsByPath)) {
      if (content === null) rmSync(join(dir, name));
      else writeFile(join(dir, name), content);
    }
  };
  write({ "fde.config.ts": toConfigFile(), ...files });
  const project = await openProject(dir, options);
  return {
    ...project,
    write,
    cli: (...args) => runCli(["-C", dir, ...args]),
    /** Returns a query's rows as arrays. */
    rows: async (sql, queryOptions) => (await project.query(sql, queryOptions)).map(Object.values),
    /** Returns the inode of each published partition, which changes when the file is replaced. */
    published() {
      const lake = join(dir, "lake");
      const paths = readdirSync(lake, { recursive: true }).filter((path) =>
        /^(?!_|[^/]+_latest\/).*\.parquet$/.test(path),
      );
      return Object.fromEntries(paths.sort().map((path) => [path, statSync(join(lake, path)).ino]));
    },
  };
}

/** Returns the count `countName` of each table in `report` for which it is not zero. */
export const getPartitionCounts = (report, countName = "computed") =>
  Object.fromEntries(
    Object.entries(report.tables).flatMap(([name, counts]) => (counts[countName] ? [[name, counts[countName]]] : [])),
  );

/** Asserts that a run reports no problems, and returns its report. */
export async function expectSuccess(promise) {
  const report = await promise;
  assert.equal(report.problems, []);
  return report;
}

/** Asserts that `promise` rejects with an `FdeError`, and returns the error. */
export async function expectError(promise) {
  const error = await promise.then(
    () => undefined,
    (thrown) => thrown,
  );
  assert.ok(error, "expected the promise to reject");
  if (!error.fault) throw error;
  return error;
}
