// An erasure only removes rows. It never restores rows that the erased ones had superseded.
import { test } from "uvu";
import * as assert from "uvu/assert";
import { createTestProject, expectError, expectSuccess, formatDay, toCsv, toSchemaFile } from "../support/project.js";

const defineEvent = (options, fileOptions = "{}") =>
  toSchemaFile(`event("t", { time: "at", columns: { id: "int", at: "date", seq: "int" },
    source: files("in/*", ${fileOptions}), ${options} })`);
const createCsv = (...rows) =>
  toCsv("id,at,seq", ...rows.map(([id, dayNumber, seq = 0]) => `${id},${formatDay(dayNumber)},${seq}`));
const dumpSchema = toSchemaFile(
  'entity("t", { mode: "snapshot", columns: { id: "int", at: "date" }, source: files("in/{ds}.csv") })',
);
const createDump = (dayNumber, ...rows) => ({ [`in/${formatDay(dayNumber)}.csv`]: createCsv(...rows) });
const queryIds = async (project) => (await project.rows("SELECT concat(day(ds), ':', id) FROM t ORDER BY ALL")).flat();

/** Erases id 9 in two lakes, one after and one before `fileBatches` are delivered in order. Both must contain `expected`. */
async function assertRowsAfterErasure(definition, fileBatches, expected) {
  const projects = [];
  for (const erasesFirst of [false, true]) {
    const project = await createTestProject({ "schemas/t.ts": definition });
    if (erasesFirst) await project.erase("id", "9");
    for (const files of fileBatches) {
      project.write(files);
      await expectSuccess(project.run());
    }
    if (!erasesFirst) assert.ok((await project.erase("id", "9")).ok);
    assert.equal(await queryIds(project), expected);
    await expectSuccess(project.backfill({ force: true }));
    assert.equal(await queryIds(project), expected);
    projects.push(project);
  }
  return projects;
}

for (const options of ["{}", "{ keep: false }"]) {
  test(`a snapshot with only erased rows for a period keeps it empty, with files(..., ${options})`, async () => {
    const files = {
      "in/a.csv": createCsv([1, 1], [2, 2], [3, 3]),
      "in/b.csv": createCsv([9, 1], [4, 2]),
      "in/c.csv": createCsv([9, 3]),
    };
    const [project] = await assertRowsAfterErasure(defineEvent('mode: "snapshot"', options), [files], ["2:4"]);
    project.write({ "in/d.csv": createCsv([5, 3]) });
    await expectSuccess(project.retract("in/b.csv"));
    assert.equal(await queryIds(project), ["1:1", "2:2", "3:5"]);
  });
}

test("a snapshot retains exactly the order value of its erased rows", async () => {
  const files = {
    "in/a.csv": createCsv([9, 1, 10], [9, 2, 10], [1, 2, 1], [9, 3, 2]),
    "in/b.csv": createCsv([2, 1, 5], [3, 2, 5], [4, 3, 5]),
  };
  const [project] = await assertRowsAfterErasure(
    defineEvent('mode: "snapshot", order: "seq"'),
    [files],
    ["2:1", "3:4"],
  );
  project.write({ "in/0.csv": createCsv([5, 1, 11]) });
  await expectSuccess(project.run());
  assert.equal(await queryIds(project), ["1:5", "2:1", "3:4"]);
});

test("a changed file still replaces its previous version where all its rows were erased, and may later omit that period", async () => {
  const versions = [{ "in/a.csv": createCsv([1, 1], [2, 2]) }, { "in/a.csv": createCsv([9, 1], [3, 2]) }];
  const [project] = await assertRowsAfterErasure(defineEvent(""), versions, ["2:3"]);
  project.write({ "in/a.csv": createCsv([4, 2]) });
  await expectSuccess(project.run());
  assert.equal(await queryIds(project), ["2:4"]);
});

test("a dump of only erased rows stays empty, and exposes neither its old version nor the previous day", async () => {
  const fileBatches = [{ ...createDump(1, [1, 1]), ...createDump(2, [2, 2]) }, createDump(2, [9, 2])];
  for (const project of await assertRowsAfterErasure(dumpSchema, fileBatches, ["1:1"])) {
    assert.equal(await project.rows("FROM t_latest"), []);
    project.write(createDump(2));
    await expectSuccess(project.run());
    assert.equal([await queryIds(project), await project.rows("FROM t_latest")], [["1:1"], []]);
  }
});

for (const options of ["{}", '{ onChange: "replace" }', "{ keep: false }"]) {
  test(`snapshots that are rewritten without the erased rows keep their precedence, with files(..., ${options})`, async () => {
    const project = await createTestProject({
      "schemas/t.ts": defineEvent('mode: "snapshot", order: "seq"', options),
      "in/a.csv": createCsv([1, 1, 5], [2, 2, 5], [3, 3, 5], [4, 4, 5]),
      "in/b.csv": createCsv([9, 1, 10]),
      "in/c.csv": createCsv([9, 2, 10]),
      "in/d.csv": createCsv([9, 3, 10], [5, 3, 1]),
    });
    await expectSuccess(project.run());
    assert.ok((await project.erase("id", "9")).ok);
    const deliverAndQueryIds = async (files) => {
      project.write(files);
      await expectSuccess(project.run());
      await expectSuccess(project.backfill({ force: true }));
      return queryIds(project);
    };
    assert.equal(
      await deliverAndQueryIds({ "in/b.csv": createCsv(), "in/c.csv": createCsv(), "in/d.csv": createCsv([5, 3, 1]) }),
      ["3:5", "4:4"],
    );
    assert.equal(await deliverAndQueryIds({ "in/d.csv": createCsv([6, 3, 1]) }), ["3:6", "4:4"]);
    assert.equal(await deliverAndQueryIds({ "in/d.csv": null, "in/e.csv": createCsv([6, 3, 1]) }), ["3:6", "4:4"]);
    assert.equal(await deliverAndQueryIds({ "in/0.csv": createCsv([7, 1, 11]) }), ["1:7", "3:6", "4:4"]);
    await expectSuccess(project.retract("in/e.csv"));
    assert.equal(await deliverAndQueryIds({ "in/e.csv": createCsv([8, 3, 1]) }), ["1:7", "3:3", "4:4"]);
  });

  test(`a snapshot that several erasures have emptied may be rewritten with no rows, with files(..., ${options})`, async () => {
    const project = await createTestProject({
      "schemas/t.ts": defineEvent('mode: "snapshot"', options),
      "in/a.csv": createCsv([1, 1], [2, 2]),
      "in/b.csv": createCsv([9, 1], [8, 1], [7, 1, 5]),
    });
    await expectSuccess(project.run());
    for (const [column, value] of Object.entries({ id: "9", seq: "5", ID: "8" }))
      assert.ok((await project.erase(column, value)).ok);
    project.write({ "in/b.csv": createCsv() });
    await expectSuccess(project.run());
    assert.equal(await queryIds(project), ["2:2"]);
  });
}

test("a snapshot without a raw copy that lands after an erasure keeps its precedence when it is rewritten", async () => {
  const project = await createTestProject({
    "schemas/t.ts": defineEvent('mode: "snapshot", order: "seq"', "{ keep: false }"),
    "in/a.csv": createCsv([1, 1, 5], [2, 2, 5], [3, 3, 5]),
  });
  await project.erase("id", "9");
  for (const content of [createCsv([9, 1, 10], [9, 2, 10], [5, 2, 1]), createCsv([5, 2, 1])]) {
    project.write({ "in/b.csv": content });
    await expectSuccess(project.run());
    assert.equal(await queryIds(project), ["2:5", "3:3"]);
  }
});

test("a missing snapshot without a raw copy is dropped only if what it superseded stays hidden", async () => {
  const createProject = async (options) => {
    const project = await createTestProject({
      "schemas/t.ts": defineEvent(options, "{ keep: false }"),
      "in/a.csv": createCsv([1, 1], [2, 2]),
      "in/b.csv": createCsv([9, 1, 5]),
    });
    await expectSuccess(project.run());
    project.write({ "in/b.csv": null });
    return project;
  };
  const project = await createProject('mode: "snapshot"');
  assert.ok((await project.erase("id", "9", { dropUnreadable: true })).ok);
  await expectSuccess(project.backfill({ force: true }));
  assert.equal(await queryIds(project), ["2:2"]);
  const ordered = await createProject('mode: "snapshot", order: "seq"');
  assert.match((await expectError(ordered.erase("id", "9", { dropUnreadable: true }))).message, /in\/b.csv is missing/);
});

test("a later version that omits more than the erased rows follows onChange", async () => {
  const cases = [
    ["{}", 1, ["1:2", "2:3"]],
    ['{ onChange: "replace" }', 0, ["1:1", "2:4"]],
    ['{ onChange: "append" }', 0, ["1:2", "2:4"]],
  ];
  for (const [options, expectedErrorCount, expected] of cases) {
    const files = { "in/a.csv": createCsv([1, 1, 5]), "in/b.csv": createCsv([9, 1, 10], [2, 1, 1], [3, 2]) };
    for (const project of await assertRowsAfterErasure(
      defineEvent('mode: "snapshot", order: "seq"', options),
      [files],
      ["1:2", "2:3"],
    )) {
      project.write({ "in/b.csv": createCsv([4, 2]) });
      assert.is((await project.run()).problems.length, expectedErrorCount);
      assert.equal(await queryIds(project), expected);
    }
  }
});

test("erasing from an already replaced version removes no other rows", async () => {
  const project = await createTestProject({
    "schemas/t.ts": defineEvent('mode: "snapshot"', '{ onChange: "replace" }'),
    "in/a.csv": createCsv([1, 1]),
    "in/b.csv": createCsv([9, 1]),
  });
  await expectSuccess(project.run());
  project.write({ "in/b.csv": createCsv([2, 2]) });
  await expectSuccess(project.run());
  assert.ok((await project.erase("id", "9")).ok);
  assert.equal(await queryIds(project), ["1:1", "2:2"]);
});

const defineTimedEvent = (options, fileOptions = "{}") =>
  toSchemaFile(`event("t", { columns: { id: "int", at: "timestamp", seq: "int", sent: { type: "timestamp", sql: '"at"' } },
    source: files("in/*", ${fileOptions}), ${options} })`);
const SNAPSHOT = 'mode: "snapshot", time: "at"';
const CHANGED_ASSIGNMENTS = {
  time: ['mode: "snapshot", time: "sent"', createCsv([9, 1])],
  grain: [`${SNAPSHOT}, grain: "hour"`, createCsv([9, 1])],
  // The erased row needed no tombstone, but is the newest by the new order.
  order: [`${SNAPSHOT}, order: "seq"`, createCsv([9, 1, 10], [5, 1, 1])],
};

for (const [option, [options, content]] of Object.entries(CHANGED_ASSIGNMENTS)) {
  test(`a snapshot that erased rows superseded does not reappear when ${option} changes`, async () => {
    const project = await createTestProject({
      "schemas/t.ts": defineTimedEvent(SNAPSHOT),
      "in/a.csv": createCsv([1, 1, 5]),
      "in/b.csv": content,
    });
    await expectSuccess(project.run());
    assert.ok((await project.erase("id", "9")).ok);
    const expected = await queryIds(project);
    project.write({ "schemas/t.ts": defineTimedEvent(options) });
    const { problems } = await project.backfill({ allowRemoval: true });
    assert.match(problems[0].message, /in\/b.csv: records were erased.*in\/a.csv.*fde retract/);
    assert.equal(await queryIds(project), expected);
    await project.retract("in/a.csv");
    await expectSuccess(project.backfill({ allowRemoval: true }));
    assert.equal(await queryIds(project), expected);
  });
}

test("a version that erased rows replaced does not reappear when time changes", async () => {
  const project = await createTestProject({ "schemas/t.ts": defineTimedEvent('time: "at"') });
  for (const content of [createCsv([1, 1], [2, 2]), createCsv([9, 1], [3, 2])]) {
    project.write({ "in/a.csv": content });
    await expectSuccess(project.run());
  }
  assert.ok((await project.erase("id", "9")).ok);
  project.write({ "schemas/t.ts": defineTimedEvent('time: "sent"') });
  assert.match(JSON.stringify((await project.backfill()).problems), "in its earlier version");
  assert.equal(await queryIds(project), ["2:3"]);
  project.write({ "schemas/t.ts": defineTimedEvent('time: "sent"', '{ onChange: "replace" }') });
  await expectSuccess(project.backfill());
  assert.equal(await queryIds(project), ["2:3"]);
});

/** Only the erased row shows which number is the month, so the file can be read but not redacted. */
const unredactableCsv = toCsv("id,at,seq", "9,13/01/2024,0", "5,02/01/2024,0");
const DROP_CASES = {
  "a snapshot": [defineEvent('mode: "snapshot"'), { "in/a.csv": createCsv([1, 1], [2, 2]) }, "in/b.csv"],
  "a changed file": [defineEvent(""), { "in/a.csv": createCsv([1, 1]), "in/b.csv": createCsv([2, 2]) }, "in/b.csv"],
  "a dump": [dumpSchema, { ...createDump(1, [1, 1]), ...createDump(2, [2, 2]) }, `in/${formatDay(2)}.csv`],
};

for (const [kind, [definition, files, path]] of Object.entries(DROP_CASES)) {
  test(`${kind} that is removed entirely still supersedes older rows, until its file is corrected`, async () => {
    const project = await createTestProject({ "schemas/t.ts": definition, ...files });
    await expectSuccess(project.run());
    project.write({ [path]: unredactableCsv });
    await expectSuccess(project.run());
    const { ok, unreadable } = await project.erase("id", "9", { dropUnreadable: true });
    assert.equal([ok, unreadable.map(({ where }) => where)], [true, [path]]);
    assert.equal(await queryIds(project), ["1:1"]);
    await expectSuccess(project.backfill({ force: true }));
    assert.equal([await queryIds(project), await project.rows("FROM t_latest")], [["1:1"], []]);
    assert.ok((await project.verify()).ok);
    project.write({ [path]: createCsv([5, 2]) });
    await expectSuccess(project.run());
    assert.equal(await queryIds(project), ["1:1", "2:5"]);
  });
}

test.run();
