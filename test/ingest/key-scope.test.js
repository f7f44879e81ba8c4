import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import {
  createTestProject,
  expectError,
  expectSuccess,
  formatDay,
  getPartitionCounts,
  toCsv,
  toSchemaFile,
} from "../support/project.js";
import { createSeededRandom } from "../support/random.js";

const defineOrders = (options = 'key: "id", order: "revision"', name = "orders") =>
  `event("${name}", { time: "at", keyScope: "table", columns: { id: "int", revision: "int", v: "int", at: "date" },
    source: files("in/*.csv", { onChange: "replace" }), ${options} })`;

const toOrdersCsv = (...rows) =>
  toCsv(
    "id,revision,v,at",
    rows.map(([id, revision, value, day]) => [id, revision, value, formatDay(day)].join()),
  );

const createOrdersProject = (files) => createTestProject({ "schemas/t.ts": toSchemaFile(defineOrders()), ...files });

const queryValues = async (project, options) => (await project.rows("SELECT v FROM orders ORDER BY v", options)).flat();

test("a table has the newest row of each key after any history of deliveries, edits, renames and retractions", async () => {
  const random = createSeededRandom("key scope");
  const model = new Map();
  const project = await createOrdersProject({ "in/z.csv": toOrdersCsv([99, 0, 0, 4]) });
  for (let step = 0, value = 0; step < 16; step++) {
    const paths = [...model.keys()];
    const [oldPath, newPath] = [paths[random(paths.length || 1)], `in/${random(10)}_${step}.csv`];
    const action = paths.length > 2 ? ["add", "edit", "rename", "retract"][step % 4] : "add";
    if (action === "add" || action === "edit") {
      const path = action === "add" ? newPath : oldPath;
      // Day 0 is before the table's start, and a null revision is the oldest.
      const drawRow = () => [random(5), random(3) || null, ++value, random(5)];
      model.set(path, Array.from({ length: 2 + random(3) }, drawRow));
      project.write({ [path]: toOrdersCsv(...model.get(path)) });
    } else {
      if (action === "rename") {
        model.set(newPath, model.get(oldPath));
        project.write({ [newPath]: toOrdersCsv(...model.get(oldPath)) });
      }
      model.delete(oldPath);
      project.write({ [oldPath]: null });
    }
    await expectSuccess(action === "retract" ? project.retract(oldPath) : project.run());
    const newestRows = new Map([[99, [99, 0, 0, 4]]]);
    for (const row of [...model.keys()].sort().flatMap((path) => model.get(path)))
      if ((row[1] ?? 0) >= (newestRows.get(row[0])?.[1] ?? 0)) newestRows.set(row[0], row);
    const expected = [...newestRows.values()].filter(([, , , day]) => day > 0).map(([, , rowValue]) => rowValue);
    assert.equal(
      await queryValues(project),
      expected.sort((a, b) => a - b),
      `step ${step}: ${action}`,
    );
  }
  assert.equal((await project.verify({ recompute: true })).findings, []);
});

test("a key that moves again rebuilds only the days of its last two versions, even if the index is corrupt", async () => {
  const project = await createOrdersProject({ "in/1.csv": toOrdersCsv([1, 1, 1, 1], [2, 1, 20, 1]) });
  await expectSuccess(project.run());
  for (const day of [2, 3, 4]) {
    project.write({ [`in/${day}.csv`]: toOrdersCsv([1, day, day, day]) });
    assert.equal(getPartitionCounts(await expectSuccess(project.run())), { orders: 2 });
    assert.equal(await queryValues(project), [day, 20]);
    const directory = join(project.dir, "lake/_fde/surveys");
    const segments = readdirSync(directory, { recursive: true }).filter((path) => path.endsWith(".parquet"));
    assert.is(segments.length, 1);
    if (day === 3) writeFileSync(join(directory, segments[0]), "corrupt");
  }
});

test("a branch's versions do not supersede main's, and an erased key leaves no version", async () => {
  const project = await createOrdersProject({ "in/1.csv": toOrdersCsv([1, 1, 1, 1], [2, 1, 2, 1], [3, 1, 3, 2]) });
  await expectSuccess(project.run());
  project.write({ "in/2.csv": toOrdersCsv([1, 2, 10, 2], [2, 2, 20, 2]) });
  await expectSuccess(project.backfill({ branch: "dev" }));
  assert.equal(await queryValues(project, { branch: "dev" }), [3, 10, 20]);
  project.write({ "in/2.csv": null });
  assert.is((await project.run()).commit, null);
  project.write({ "in/3.csv": toOrdersCsv([1, 3, 11, 2], [2, 3, 21, 2]) });
  await expectSuccess(project.run());
  assert.equal((await project.cli("erase", "id=1", "--yes")).status, 0);
  assert.equal(await queryValues(project), [3, 21]);
  assert.equal((await project.verify({ recompute: true })).findings, []);
});

test("check rejects keyScope without a key, and on a snapshot event", async () => {
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(defineOrders("", "a"), defineOrders('key: "id", mode: "snapshot"', "b")),
  });
  const { problems } = await expectError(project.check());
  assert.equal(
    problems.map(({ message }) => message.split(".")[0]),
    ["keyScope has no effect without a key", 'keyScope: "table" cannot be used with mode: "snapshot"'],
  );
});

test.run();
