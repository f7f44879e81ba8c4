import { cpSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { loadGraph } from "../../src/compiler/graph-cache.ts";
import { loadProject } from "../../src/definition/loader/load.ts";
import {
  createProjectDirectory,
  createTestProject,
  expectError,
  expectSuccess,
  formatDay,
  getPartitionCounts,
  listDays,
  toConfigFile,
  toCsv,
  toSchemaFile,
} from "../support/project.js";

const visits = `event("visits", { time: "ts", columns: { ts: "date", city: "varchar", id: "bigint" }, source: files("in/*.csv") })`;
const createVisitsFile = (...rows) =>
  toCsv(
    "ts,city,id",
    rows.map(([day, city, id = 1]) => `${formatDay(day)},${city},${id}`),
  );
const listCacheFiles = ({ dir }) =>
  readdirSync(join(dir, "lake/_fde/memos"), { recursive: true }).filter((path) => path.endsWith(".parquet"));

const GEOCODE = `export const geocode = map({ reads: "city", columns: { size: "int" }, concurrency: 2, fn: async ({ city }) => {
  const log = globalThis.log;
  log.inputs.push(city);
  log.maxRunning = Math.max(log.maxRunning, ++log.running);
  await new Promise((resolve) => setTimeout(resolve, 5));
  log.running--;
  if (log.failingCity === city) throw new Error("unknown city");
  return { size: city?.length ?? -1 };
} });`;
const createGeocodeSchema = (...tables) =>
  `${toSchemaFile(visits, ...tables).replace("export default", `${GEOCODE}\nexport default`)}`;
const resetCallLog = (failingCity) =>
  Object.assign(globalThis, { log: { inputs: [], running: 0, maxRunning: 0, failingCity } }).log;

test("a function is called once for each input, across stages, models, unions, batches, runs and edits", async () => {
  const tables = [
    `model("sized", { from: "visits", stages: [filter("id > 0"), geocode] })`,
    `model("total", { sql: "SELECT sum(size) AS size FROM sized" })`,
    `model("both", { from: "visits", stages: [geocode, union("visits", [filter("city = 'Rome'"), geocode]),
      map({ reads: ["size", "id"], columns: { next: "bigint" }, fn: ({ size, id }) => ({ next: BigInt(id) + BigInt(size) }) })] })`,
    `model("unused", { from: "visits", stages: [map({ reads: "id", columns: { x: "int" }, fn: () => ({}) }), drop("x")] })`,
  ];
  const project = await createTestProject({
    "fde.config.ts": toConfigFile({ batchLimit: 2 }),
    "schemas/all.ts": createGeocodeSchema(...tables),
    "in/1.csv": createVisitsFile(
      [1, "Rome", "9007199254740993"],
      [1, "Paris"],
      [1, "Bonn"],
      [2, ""],
      [3, "Paris"],
      [4, "Berlin"],
    ),
  });
  let log = resetCallLog();
  await expectSuccess(project.backfill());
  assert.equal([log.inputs.sort(), log.maxRunning], [["Berlin", "Bonn", "Paris", "Rome", null], 2]);
  assert.equal((await project.rows("SELECT size FROM total ORDER BY ds")).flat(), [13, -1, 5, 6]);
  assert.equal(await project.rows(`SELECT next FROM "both" WHERE city = 'Rome'`), [
    [9007199254740997n],
    [9007199254740997n],
  ]);

  log = resetCallLog();
  project.write({
    "in/2.csv": createVisitsFile([5, "Paris"], [5, "Oslo"]),
    "schemas/all.ts": createGeocodeSchema(...tables).replace("id > 0", "id > -1"),
  });
  assert.is(getPartitionCounts(await expectSuccess(project.backfill())).sized, 5);
  assert.equal(log.inputs, ["Oslo"]);
  assert.ok((await project.verify({ recompute: true })).ok);
});

test("an exception fails only the partitions with its input, and the other outputs stay cached", async () => {
  const project = await createTestProject({
    "schemas/all.ts": createGeocodeSchema(`model("sized", { from: "visits", stages: [geocode] })`),
    "in/1.csv": createVisitsFile([1, "Rome"], [2, "Atlantis"], [2, "Bonn"], [3, "Rome"], [4, "Atlantis"]),
  });
  let log = resetCallLog("Atlantis");
  const { problems, tables } = await project.backfill();
  assert.equal([tables.sized.computed, tables.sized.failed, log.inputs.sort()], [2, 2, ["Atlantis", "Bonn", "Rome"]]);
  assert.is(problems[0].message, "map failed for { city: 'Atlantis' }: unknown city");
  log = resetCallLog();
  await expectSuccess(project.run());
  assert.equal(log.inputs, ["Atlantis"]);
});

test("map cache files are merged, tolerate a corrupt file, and are collected only once no partition uses them", async () => {
  const project = await createTestProject({
    "schemas/all.ts": createGeocodeSchema(`model("sized", { from: "visits", stages: [geocode] })`),
  });
  const log = resetCallLog();
  for (const day of listDays(1, 10)) {
    project.write({ [`in/${day}.csv`]: createVisitsFile([day, `city${day}`], [day, "city1"]) });
    await expectSuccess(project.run());
  }
  assert.equal([log.inputs.length, listCacheFiles(project).length], [10, 3]);
  const stored = await project.rows(`SELECT count(*), sum(size) FROM '${project.dir}/lake/_fde/memos/*/*.parquet'`);
  assert.equal(stored, [[10, 51]]);
  writeFileSync(
    join(project.dir, "lake/_fde/memos", `${listCacheFiles(project)[0]}.parquet`),
    "not a valid Parquet file",
  );
  await project.gc({ retention: "0h" });
  project.write({
    "schemas/all.ts": createGeocodeSchema(`model("sized", { from: "visits", stages: [filter("id > 0"), geocode] })`),
  });
  assert.is(getPartitionCounts(await expectSuccess(project.backfill())).sized, 10);
  assert.is(log.inputs.length, 10);
  project.write({ "schemas/all.ts": createGeocodeSchema() });
  await project.drop(["sized"]);
  await project.gc({ retention: "1d" });
  assert.is(listCacheFiles(project).length, 4);
  await project.gc({ retention: "0h" });
  assert.equal(listCacheFiles(project), []);
});

test("a value is stored exactly, or rejected", async () => {
  const cases = [
    ["int", "1.5", /"x" is 1.5, which is not of type INTEGER/],
    ["int", '"1"', /"x" is '1'/],
    ["int", "undefined", /which has no "x"/],
    ["tinyint", "300", /map failed for { id: 1 }.*300/],
    ["bigint", "2 ** 60", /use a bigint/],
    ["decimal(6,2)", "1.239", /is 1.239/],
    ["date", '"2024-02-30"', /2024-02-30/],
    ["struct(a int[])", "{ a: [0.5] }", /not of type STRUCT/],
    ["decimal(6,2)", "0.1 + 0.2", "0.30"],
    ["timestamp", 'new Date("2024-01-01T00:00:00.25Z")', "2024-01-01 09:00:00.25"],
    ["timestamptz", '"2024-01-01 10:00"', "2024-01-01 10:00:00+09"],
    ["blob", "new Uint8Array([0, 65])", "\\x00A"],
    ["json", "{ a: [1] }", '{"a":[1]}'],
    [
      "map(int, struct(a bigint[], b double))",
      "{ 1: { a: [2n ** 60n + 1n, null] } }",
      "{1={'a': [1152921504606846977, NULL], 'b': NULL}}",
    ],
  ];
  const models = cases.map(
    ([type, value], index) =>
      `model("m${index}", { from: "visits", stages: [map({ reads: "id", columns: { x: "${type}" }, fn: () => ({ x: ${value} }) })] })`,
  );
  const project = await createTestProject({
    "fde.config.ts": toConfigFile({ timezone: "Asia/Tokyo" }),
    "schemas/all.ts": toSchemaFile(visits, ...models),
    "in/1.csv": createVisitsFile([1, "Rome"]),
  });
  const { problems } = await project.backfill();
  for (const [index, [, , expected]] of cases.entries()) {
    if (typeof expected === "string")
      assert.equal(await project.rows(`SELECT x::VARCHAR FROM m${index}`), [[expected]]);
    else assert.match(problems.find(({ table }) => table === `m${index}`).message, expected);
  }
});

test("the definition hash depends on everything that a function references, and on nothing else", async () => {
  const files = {
    "schemas/all.ts": `import { event, files, map, model } from "fde";
      import { basename } from "node:path";
      import { scale, setUnit } from "../lib/scale.ts";
      const OFFSET = 1;
      const names = new Map();
      names.set("a", "b");
      setUnit(7);
      const times = (factor: number, options: object) =>
        map({ reads: "id", columns: { x: "int" }, concurrency: 3, fn: (row) => ({ x: scale(row.id) * factor + OFFSET + names.size + options.y + basename(import.meta.url).length }) });
      export const all = [${visits}];
      export const a = model("a", { from: "visits", stages: [times(2, { y: 4 })] });
      export const b = model("b", { from: "visits", stages: [times(3, { y: 4 })] });`,
    "lib/scale.ts": `let unit; export function setUnit(to) { unit = to; }
      const key = process.env.FDE_TEST_KEY; export const scale = (n) => n * 10 * unit + (key ? 0 : 0); export const other = () => 5;`,
  };
  const project = await createTestProject(files);
  const getDefinitionHashes = async (dir) => {
    const { tables } = await loadGraph(dir, await loadProject(dir, new Map()), {});
    return ["a", "b"].map((name) => tables.find((table) => table.name === name).definitionHash);
  };
  process.env.FDE_TEST_KEY = "secret";
  const before = await getDefinitionHashes(project.dir);
  assert.is.not(before[0], before[1]);
  const copyDirectory = createProjectDirectory();
  cpSync(project.dir, copyDirectory, { recursive: true });
  assert.equal(await getDefinitionHashes(copyDirectory), before);

  const edits = [
    ["* factor", "/* why */\n * (factor)", ""],
    [/\brow\b/g, "input", ""],
    ["concurrency: 3", "concurrency: 4", ""],
    ["() => 5", "() => 6", ""],
    [
      "const OFFSET",
      `const unit = 1, n = 2, row = 3; export const c = model("c", { sql: "SELECT " + unit + n + row + " AS x" }); const OFFSET`,
      "",
    ],
    ["times(3", "times(4", "b"],
    ["2, { y: 4 }", "2, { y: 5 }", "a"],
    ["* factor", "/ factor", "ab"],
    ["OFFSET = 1", "OFFSET = 2", "ab"],
    ["n * 10", "n * 11", "ab"],
    ['set("a"', 'set("c"', "ab"],
    ["setUnit(7)", "setUnit(8)", "ab"],
  ];
  for (const [pattern, replacement, expectedChangedModels] of edits) {
    project.write(
      Object.fromEntries(Object.entries(files).map(([name, code]) => [name, code.replace(pattern, replacement)])),
    );
    const after = await getDefinitionHashes(project.dir);
    assert.is(
      ["a", "b"].filter((_, index) => after[index] !== before[index]).join(""),
      expectedChangedModels,
      replacement,
    );
  }
});

test("an invalid map is rejected with a message that names the fix", async () => {
  const project = await createTestProject({
    "schemas/all.ts": toSchemaFile(
      visits,
      `model("a", { from: "visits", stages: [map({ reads: "cty", columns: { x: "int" }, fn: () => ({}) })] })`,
      `model("b", { from: "visits", stages: [map({ reads: "city", columns: { x: "int" }, fn: "f" })] })`,
      `model("c", { from: "visits", stages: [((seen) => map({ reads: "id", columns: { x: "int" }, fn: () => seen }))(new WeakSet())] })`,
    ),
  });
  const { message } = await expectError(project.check());
  for (const part of ['Did you mean "city"', "fn: must be a function", 'cannot inspect "seen"'])
    assert.match(message, part);
});

test.run();
