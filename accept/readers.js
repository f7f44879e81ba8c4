// Runs third-party readers. FDE_PYTHON lists Python interpreters in the syntax of PATH, and each library is loaded from
// the first interpreter that has it. Polars runs in the interpreter of the format's library.

import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { DuckDBInstance } from "@duckdb/node-api";
import * as assert from "uvu/assert";
import { quoteIdentifiers } from "../src/sql/quote.ts";
import { getOrCreate } from "../src/util/collections.ts";
import { createLazy } from "../src/util/concurrency.ts";
import { createNonce } from "../src/util/hash.ts";
import { createProjectDirectory } from "../test/support/project.js";
import { skipTest } from "../test/support/server.js";

const LIBRARIES = { iceberg: "pyiceberg", delta: "deltalake", spark: "pyspark", polars: "polars" };
const SCRIPT_PATH = fileURLToPath(new URL("readers.py", import.meta.url));
const FIND_LIBRARIES_CODE = "import importlib.util, sys; print(*filter(importlib.util.find_spec, sys.argv[1:]))";

const interpreters = (process.env.FDE_PYTHON ?? "")
  .split(delimiter)
  .filter(Boolean)
  .map((path) => ({
    path,
    libraries: String(spawnSync(path, ["-c", FIND_LIBRARIES_CODE, ...Object.values(LIBRARIES)]).stdout),
  }));

export const findInterpreter = (library) => interpreters.find(({ libraries }) => libraries.includes(library))?.path;

const tempDirectory = createProjectDirectory();
const processesByInterpreter = new Map();

/** Starts readers.py with a minimal environment, whose only S3 settings are `s3Env`, those of the test's MinIO. */
function startReaderProcess(python, s3Env) {
  const javaHome = join(dirname(python), "../lib/jvm");
  const env = {
    ...s3Env,
    ...(existsSync(javaHome) && { JAVA_HOME: javaHome }),
    POLARS_MAX_THREADS: "1",
    OMP_NUM_THREADS: "1",
    OPENBLAS_NUM_THREADS: "1",
    PATH: process.env.PATH,
    HOME: tempDirectory,
    AWS_ALLOW_HTTP: "true",
    AWS_EC2_METADATA_DISABLED: "true",
    SPARK_LOCAL_IP: "127.0.0.1",
    SPARK_LOCAL_DIRS: tempDirectory,
  };
  const definedEnv = Object.fromEntries(Object.entries(env).filter(([, value]) => value));
  const child = spawn(python, [SCRIPT_PATH], { cwd: tempDirectory, env: definedEnv });
  const reader = { child, log: "", responses: createInterface({ input: child.stdout })[Symbol.asyncIterator]() };
  child.stderr.on("data", (text) => (reader.log += text));
  return reader;
}

/**
 * Calls the reader named `reader` in readers.py. Returns `rows`, a query for the rows read, and `files`, the file count
 * after pruning, or else `error`. `s3Env` holds MinIO's variables, and applies only to a process's first request.
 */
export async function tryReadTable(reader, request, s3Env) {
  const python = findInterpreter(LIBRARIES[reader.split("_")[0]]);
  const server = getOrCreate(processesByInterpreter, python, () => startReaderProcess(python, s3Env));
  const outputPath = join(tempDirectory, `${createNonce()}.parquet`);
  server.child.stdin.write(`${JSON.stringify({ ...request, reader, outputPath })}\n`);
  const { value } = await server.responses.next();
  assert.ok(value, server.log);
  return { ...JSON.parse(value), rows: `FROM read_parquet('${outputPath}')` };
}

export async function readTable(reader, request, s3Env) {
  const response = await tryReadTable(reader, request, s3Env);
  assert.not(response.error, `${reader} ${JSON.stringify(request)}: ${response.error}`);
  return response;
}

const getConnection = createLazy(async () => {
  const instance = await DuckDBInstance.create(":memory:", { threads: "1", autoinstall_known_extensions: "false" });
  const connection = await instance.connect();
  await connection.run("SET TimeZone = 'UTC'");
  return connection;
});

/** Runs `sql` in a plain DuckDB instance, and returns its rows. */
export const runSql = async (sql) => (await (await getConnection()).runAndReadAll(sql)).getRowsJS();

/** Asserts that two queries return the same columns, in any order, and the same rows. */
export async function assertSameRows(actualSql, expectedSql, label) {
  await runSql(`CREATE OR REPLACE TABLE actual AS ${actualSql}; CREATE OR REPLACE TABLE expected AS ${expectedSql}`);
  const listColumnNames = async (table) =>
    (await runSql(`SELECT column_name FROM (DESCRIBE ${table}) ORDER BY 1`)).flat();
  const names = await listColumnNames("expected");
  assert.equal(await listColumnNames("actual"), names, `${label}: columns`);
  const subtractRows = (a, b) =>
    runSql(
      `SELECT t::VARCHAR FROM (SELECT ${quoteIdentifiers(names)} FROM ${a} EXCEPT ALL SELECT ${quoteIdentifiers(names)} FROM ${b}) AS t LIMIT 3`,
    );
  const differences = {
    missing: await subtractRows("expected", "actual"),
    extra: await subtractRows("actual", "expected"),
  };
  assert.equal(differences, { missing: [], extra: [] }, label);
}

/** Returns a function like `test`, whose tests are reported as skipped unless all of `libraries` are installed. */
export function requireLibraries(suite, test, ...libraries) {
  suite.after(async () => {
    const children = [...processesByInterpreter.values()]
      .map(({ child }) => child)
      .filter(({ exitCode }) => exitCode === null);
    processesByInterpreter.clear();
    await Promise.all(children.map((child) => child.stdin.end() && once(child, "exit")));
  });
  const missingLibraries = libraries.filter((library) => !findInterpreter(library));
  return (name, body) =>
    missingLibraries.length === 0
      ? test(name, body)
      : skipTest(suite, name, `${missingLibraries.join(" or ")} in FDE_PYTHON`);
}
