import { mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { assignStageHashes, getStageHash, hashFunctions } from "../../src/compiler/udf/user-functions.ts";
import { loadProject } from "../../src/definition/loader/load.ts";
import { writeFile } from "../support/directories.js";
import {
  createProjectDirectory,
  createTestProject,
  expectError,
  expectSuccess,
  formatDay,
  runCli,
  toConfigFile,
  toCsv,
} from "../support/project.js";
import { COMPLETE_FUNCTIONS, createPackage, createSchema, DEPENDENT_FUNCTIONS } from "./function-cases.js";

/** Hashes a case in a new directory, with `value` in place of each `$N` and in the variable FDE_RATE. */
async function hashCase([topLevel, expression, files = {}], value, unrelated = "0") {
  const directory = createProjectDirectory();
  const allFiles = { "fde.config.ts": toConfigFile(), "schemas/m.ts": createSchema(topLevel, expression), ...files };
  for (const [name, text] of Object.entries(allFiles)) {
    writeFile(join(directory, name), text.replaceAll("$N", value).replaceAll("$U", unrelated));
  }
  if (files["linked/package.json"]) {
    mkdirSync(join(directory, "node_modules"), { recursive: true });
    symlinkSync("../linked", join(directory, "node_modules/rates"));
  }
  Object.assign(process.env, { FDE_RATE: value, FDE_UNRELATED: unrelated });
  delete process.env.FDE_DOTENV;
  const loaded = await loadProject(directory, new Map());
  const problems = [...loaded.problems, ...(await hashFunctions(directory, loaded))];
  if (problems.length > 0) return { message: problems[0].message };
  const model = loaded.tables.find((table) => table.value.name === "m").value;
  assignStageHashes(model);
  return getStageHash(model.stages[0]);
}

for (const [name, [expectedHash, ...testCase]] of Object.entries(COMPLETE_FUNCTIONS)) {
  test(`the hash of release 0.1.0 is kept with ${name}`, async () => {
    assert.is(await hashCase(testCase, "7"), expectedHash);
  });
}

for (const [name, testCase] of Object.entries(DEPENDENT_FUNCTIONS)) {
  test(`the hash covers ${name}, and neither the directory nor unrelated inputs`, async () => {
    const hash = await hashCase(testCase, "7");
    assert.type(hash, "string", hash.message);
    assert.is(await hashCase(testCase, "7", "1"), hash, "unstable");
    const editedHash = await hashCase(testCase, "9");
    assert.type(editedHash, "string");
    assert.is.not(editedHash, hash, "not covered");
  });
}

test("the hash covers whether a variable is read before or after a write", async () => {
  const [read, write] = ["const rate = rates.EUR;", "rates.EUR = 9;"];
  const hashOrder = (...statements) => hashCase([`const rates = { EUR: 7 }; ${statements.join("")}`, "rate"], "7");
  assert.is.not(await hashOrder(read, write), await hashOrder(write, read));
});

test("the hash covers the machine's time zone only if the function or its package uses local time", async () => {
  const originalZone = process.env.TZ;
  const countHashes = async (testCase) => {
    const hashes = new Set();
    for (const zone of ["UTC", "Etc/UTC", "Asia/Tokyo", "America/Lima"]) {
      process.env.TZ = zone;
      const hash = await hashCase(testCase, "7");
      assert.type(hash, "string", hash.message);
      hashes.add(hash);
    }
    return hashes.size;
  };
  const localTimePackage = createPackage("rates", "export const getHour = (ms) => new Date(ms).getHours();");
  try {
    assert.is(await countHashes(["", "new Date(row.v).getHours()"]), 3);
    assert.is(await countHashes(['import { getHour } from "rates";', "getHour(row.v)", localTimePackage]), 3);
    assert.is(await countHashes(["", "row.v * 2"]), 1);
  } finally {
    if (originalZone === undefined) delete process.env.TZ;
    else process.env.TZ = originalZone;
  }
});

test("a function whose inputs cannot be determined is rejected, with version as the fix", async () => {
  for (const expression of ["fs.readFileSync(row.v).length", "await import(row.v)", "eval(row.v)"]) {
    assert.match((await hashCase(["", expression], "7")).message, /fde cannot tell.*give the map a version/);
  }
});

test("a method that reads a computed path both at load and when called is rejected", async () => {
  const topLevel = `const loader = { read: (path) => fs.existsSync(path) }; const found = loader.read("a");`;
  assert.match((await hashCase([topLevel, "found + loader.read(row.v)"], "7")).message, "which file existsSync()");
});

const EVENT_FILES = {
  "schemas/o.ts": `import { event, files } from "fde";
    export const o = event("o", { time: "ts", columns: { ts: "date", v: "int" }, source: files("in/*.csv") });`,
  "in/a.csv": toCsv("ts,v", `${formatDay(1)},1`),
};

async function backfillAndRead(project, table = "m") {
  await expectSuccess(project.backfill());
  return (await project.rows(`SELECT x FROM ${table}`))[0][0];
}

test("a long-lived process detects changed files and variables, whether read at load or cached by the function", async () => {
  const topLevel = `import dotenv from "dotenv"; dotenv.config({ path: new URL("../.env", import.meta.url) });
    const read = (name) => Number(fs.readFileSync(new URL(name, import.meta.url), "utf8"));
    const eager = read("a.txt") + Number(process.env.FDE_RATE) + Number(process.env.FDE_DOTENV); let lazy;`;
  const project = await createTestProject({
    ...EVENT_FILES,
    ...DEPENDENT_FUNCTIONS["a variable that dotenv sets"][2],
    ".env": "FDE_DOTENV=1000",
    "schemas/m.ts": createSchema(topLevel, `eager + (lazy ??= read("b.txt"))`),
    "schemas/a.txt": "1",
    "schemas/b.txt": "10",
  });
  delete process.env.FDE_DOTENV;
  process.env.FDE_RATE = "100";
  assert.is(await backfillAndRead(project), 1111);
  project.write({ "schemas/a.txt": "2" });
  assert.is(await backfillAndRead(project), 1112);
  project.write({ "schemas/b.txt": "20" });
  assert.is(await backfillAndRead(project), 1122);
  process.env.FDE_RATE = "200";
  assert.is(await backfillAndRead(project), 1222);
  project.write({ ".env": "FDE_DOTENV=2000" });
  assert.is(await backfillAndRead(project), 2222);
  assert.is((await project.backfill()).tables.m.computed, 0);
});

test("a package that changes while a process runs is an error in that process, and is used by a new process", async () => {
  const project = await createTestProject({
    ...EVENT_FILES,
    ...createPackage("rates", "export const rate = 7;"),
    "schemas/m.ts": createSchema(`import { rate } from "rates";`, "rate"),
  });
  assert.is(await backfillAndRead(project), 7);
  project.write(createPackage("rates", "export const rate = 9;"));
  assert.match((await expectError(project.backfill())).message, "Restart the process");
  assert.is((await project.cli("backfill")).status, 0);
  assert.equal(await project.rows("SELECT x FROM m"), [[9]]);
});

test("a package that changed after its import is an error when a function first uses it", async () => {
  const createFiles = (rate, expression) => ({
    ...createPackage("rates", `export const rate = ${rate};`),
    "schemas/m.ts": createSchema(`import { rate } from "rates"; export const copy = rate;`, expression),
  });
  const project = await createTestProject({ ...EVENT_FILES, ...createFiles(7, "1") });
  assert.is(await backfillAndRead(project), 1);
  project.write(createFiles(9, "rate"));
  assert.match((await expectError(project.backfill())).message, "Restart the process");
});

test("a .env file that changes after dotenv/config was imported is an error in the running process", async () => {
  const code = `import fs from "node:fs";
    process.env.FDE_IMPORTED = fs.readFileSync(new URL("../../.env", import.meta.url), "utf8").split("=")[1];`;
  const project = await createTestProject({
    ...EVENT_FILES,
    ...createPackage("dotenv", code, { exports: { "./config": "./i.js" } }),
    ".env": "FDE_IMPORTED=7",
    "schemas/m.ts": createSchema(`import "dotenv/config"; const rate = Number(process.env.FDE_IMPORTED);`, "rate"),
  });
  assert.is(await backfillAndRead(project), 7);
  project.write({ ".env": "FDE_IMPORTED=9" });
  assert.match((await expectError(project.backfill())).message, /\.env has changed.*Restart the process/);
});

test("a changed import alias in tsconfig.json is not hidden by the bundle cache", async () => {
  const createAlias = (file) => ({ "tsconfig.json": `{ "compilerOptions": { "paths": { "@rate": ["./${file}"] } } }` });
  const project = await createTestProject({
    ...EVENT_FILES,
    ...createAlias("a.ts"),
    "a.ts": "export const rate = 7;",
    "b.ts": "export const rate = 9;",
    "schemas/m.ts": createSchema(`import { rate } from "@rate";`, "rate"),
  });
  assert.is(await backfillAndRead(project), 7);
  project.write(createAlias("b.ts"));
  assert.is(await backfillAndRead(project), 9);
});

test("no file in the project, its cache or its lake contains a secret that a function reads", async () => {
  const schema = createSchema("const key = process.env.FDE_SECRET;", "key.length + process.env.FDE_SECRET.length");
  const { dir } = await createTestProject({ ...EVENT_FILES, "schemas/m.ts": schema });
  const env = { ...process.env, FDE_SECRET: "hunter2-hunter2" };
  assert.is((await runCli(["-C", dir, "backfill"], { env })).status, 0);
  const files = readdirSync(dir, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  assert.ok(files.some(({ name }) => name === "graphs.json"));
  for (const { parentPath, name } of files) assert.not.match(readFileSync(join(parentPath, name), "latin1"), "hunter2");
});

test("with a version only the version outdates, and stages with equal versions share no results", async () => {
  const createFiles = (version, base) => ({
    "schemas/m.ts": `import { map, model, rename } from "fde";
      const add = (offset, opaque = new WeakSet()) =>
        map({ version: "${version}", reads: "v", columns: { x: "int" }, fn: () => ({ x: opaque && ${base} + offset }) });
      export const m = model("m", { from: "o", stages: [add(1), rename({ first: "x" }), add(2)] });
      export const n = model("n", { from: "o", stages: [add(3)] });
      export const p = model("p", { from: "o", stages: [add(4)] });`,
  });
  const project = await createTestProject({ ...EVENT_FILES, ...createFiles("1", 10) });
  const readResults = async () => {
    await expectSuccess(project.backfill());
    return (await project.rows("SELECT m.first, m.x AS b, n.x AS c, p.x AS d FROM m, n, p"))[0];
  };
  assert.equal(await readResults(), [11, 12, 13, 14]);
  project.write(createFiles("1", 20));
  assert.equal(await readResults(), [11, 12, 13, 14]);
  project.write(createFiles("2", 20));
  assert.equal(await readResults(), [21, 22, 23, 24]);
});

test.run();
