// An erasure leaves the value in no unread part of a raw copy and in no cursor, and restores no superseded row.
import { zipSync } from "fflate";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { createLakeSearch } from "../support/erasure.js";
import { withPostgres } from "../support/postgres.js";
import { createTestProject, expectSuccess, formatDay, toCsv, toJsonLines, toSchemaFile } from "../support/project.js";
import { createWorkbook } from "../support/workbook.js";

const findErasedUser = createLakeSearch(/zelda/);
const queryValues = async (project, column, table = "t") =>
  (await project.rows(`SELECT ${column} FROM ${table} ORDER BY ALL`)).flat();
const createZip = (members) =>
  zipSync(Object.fromEntries(Object.entries(members).map(([name, text]) => [name, Buffer.from(text)])));

/** Returns files in which only unread parts have `uid`. `read` and `unread` are the options that select each part. */
function createUnreadFiles(uid) {
  const rows = [
    ["uid", "note"],
    ["1", "read"],
  ];
  const otherRows = [
    ["uid", "note"],
    [uid, "zelda"],
    ["2", "42"],
  ];
  const toRecords = ([, ...records]) => records.map(([uid, note]) => ({ uid, note }));
  const formatCsv = (lines) => toCsv(lines.map(String));
  return {
    sheets: {
      bytes: createWorkbook({ A: [[`Report on ${uid}, zelda`], ...rows], B: otherRows }),
      read: { sheet: "A" },
      unread: { sheet: "B" },
    },
    document: {
      bytes: JSON.stringify({ owner: { uid, name: "zelda" }, a: toRecords(rows), more: { b: toRecords(otherRows) } }),
      read: { records: "a" },
      unread: { records: "more.b" },
    },
    archive: {
      bytes: createZip({
        "a.csv": formatCsv(rows),
        "b.csv": formatCsv(otherRows),
        "readme.txt": `Has the uid ${uid} (zelda).`,
      }),
      read: { members: "a.csv" },
      unread: { members: "b.csv" },
    },
    lines: {
      bytes: toCsv(
        `Title for ${uid} zelda`,
        "uid,note",
        `# zelda is ${uid}.`,
        "1,read",
        "",
        `Exported by zelda (${uid})`,
      ),
      read: { comment: "#" },
    },
    commented: { bytes: `# zelda ${uid}\n${toJsonLines(toRecords(rows))}`, read: { comment: "#" } },
  };
}

for (const uid of ["42", "zelda@example.com"]) {
  test(`erasing ${uid} removes it from unread parts, in stored and later deliveries, and keeps their other records`, async () => {
    const files = Object.entries(createUnreadFiles(uid));
    const defineTable = (name, file, options) =>
      `entity("${name}", { mode: "static", columns: { uid: "varchar", note: "varchar" }, source: files("in/${file}", ${JSON.stringify(options)}) })`;
    const tables = files.map(([name, { read }]) => defineTable(name, name, read));
    const unreadFiles = files.filter(([, { unread }]) => unread);
    const project = await createTestProject({ "schemas/t.ts": toSchemaFile(...tables) });
    const deliverFiles = async () => {
      project.write(Object.fromEntries(files.map(([name, { bytes }]) => [`in/${name}`, bytes])));
      await expectSuccess(project.run());
    };
    if (uid === "42") await deliverFiles();
    assert.ok((await project.erase("uid", uid)).ok);
    await deliverFiles();
    assert.equal(await findErasedUser(project), []);
    project.write({
      "schemas/u.ts": toSchemaFile(...unreadFiles.map(([name, { unread }]) => defineTable(`${name}_b`, name, unread))),
    });
    await expectSuccess(project.backfill());
    for (const [name] of files) assert.equal(await queryValues(project, "uid", name), ["1"], name);
    for (const [name] of unreadFiles) assert.equal(await queryValues(project, "uid", `${name}_b`), ["2"], name);
  });
}

test("erasure removes the changes of a table that no source reads, and none that another source reads", async () => {
  const toChange = (table, after) => ({ op: "c", after, source: { table, ts_ms: Date.parse(formatDay(1)) } });
  const defineEntity = (table, column) => `entity("${table}", { mode: "incremental", key: "id",
    changes: { format: "debezium", table: "${table}" }, columns: { id: "int", ${column}: "int" }, source: files("in/*") })`;
  const project = await createTestProject({
    "in/a.jsonl": toJsonLines([
      toChange("users", { id: 1, uid: 1 }),
      toChange("audit", { id: 1, uid: 42, name: "zelda" }),
      toChange("audit", { id: 42, uid: 2, name: "unrelated" }),
      toChange("items", { id: 1, quantity: 42 }),
    ]),
    "schemas/t.ts": toSchemaFile(defineEntity("users", "uid"), defineEntity("items", "quantity")),
  });
  await expectSuccess(project.run());
  assert.ok((await project.erase("uid", "42")).ok);
  assert.equal(await findErasedUser(project), []);
  assert.is((await createLakeSearch(/unrelated/)(project)).length, 1);
  assert.equal(await queryValues(project, "quantity", "items_latest"), [42]);
});

const createVersions = (...rows) =>
  toCsv("id,at,seq,uid", ...rows.map(([id, day, seq, uid]) => `${id},${formatDay(day)},${seq},${uid}`));

for (const keep of [true, false]) {
  test(`an erased version still supersedes the older versions of its key, with keep: ${keep}`, async () => {
    const project = await createTestProject({
      "schemas/t.ts": toSchemaFile(`event("t", { time: "at", key: "id", keyScope: "table", order: "seq",
        columns: { id: "int", at: "date", seq: "int", uid: "int" }, source: files("in/*", { keep: ${keep}, onChange: "replace" }) })`),
      "in/a.csv": createVersions([1, 1, 1, 11], [2, 1, 1, 12], [3, 1, 5, 13], [4, 1, 1, 14], [6, 1, 1, 16]),
      "in/b.csv": createVersions([1, 2, 2, 9], [2, 1, 2, 9], [3, 2, 2, 9], [5, 1, 1, 15], [5, 2, 1, 9]),
    });
    const assertUsers = async (files, expected) => {
      project.write(files);
      await expectSuccess(project.run());
      assert.equal(await queryValues(project, "uid"), expected);
    };
    await assertUsers({}, [9, 9, 9, 13, 14, 16]);
    assert.ok((await project.erase("uid", "9")).ok);
    await assertUsers({}, [13, 14, 16]);
    await assertUsers({ "in/c.csv": createVersions([4, 3, 2, 9]) }, [13, 16]);
    await assertUsers({ "in/b.csv": createVersions([2, 1, 2, 22]), "in/c.csv": createVersions() }, [13, 16, 22]);
    await assertUsers({ "in/d.csv": createVersions([1, 3, 3, 21]) }, [13, 16, 21, 22]);
    assert.equal((await project.verify({ recompute: true })).findings, []);
  });
}

withPostgres(test)(
  "a cursor event restores no older version, keeps no erased position, and misses no later row",
  async (db) => {
    process.env.FDE_TEST_URL = db.url;
    await db.sql(`CREATE TABLE t (id int PRIMARY KEY, at date, email text);
    INSERT INTO t VALUES (1, '${formatDay(1)}', 'ann'), (2, '${formatDay(1)}', 'bob')`);
    const project = await createTestProject({
      "schemas/t.ts": toSchemaFile(`event("t", { time: "at", columns: { at: "date", email: "varchar" },
      source: postgres({ url: process.env.FDE_TEST_URL, table: "t", cursor: "email" }) })`),
    });
    const assertEmails = async (sql, expected) => {
      await db.sql(sql);
      await expectSuccess(project.run());
      assert.equal(await queryValues(project, "email"), expected);
    };
    await assertEmails("SELECT", ["ann", "bob"]);
    await assertEmails(`UPDATE t SET email = 'zelda', at = '${formatDay(2)}' WHERE id = 1`, ["bob", "zelda"]);
    assert.ok((await project.erase("email", "zelda")).ok);
    assert.equal(await queryValues(project, "email"), ["bob"]);
    await assertEmails("UPDATE t SET email = 'zelda' WHERE id = 2", []);
    assert.equal(await findErasedUser(project), []);
    await assertEmails(`INSERT INTO t VALUES (3, '${formatDay(1)}', 'zoe')`, ["zoe"]);
  },
);

for (const deletesLater of [false, true]) {
  test(`parts that overwrite a directory inherit its emptied periods, with deletesLater: ${deletesLater}`, async () => {
    const [oldPart, newPart] = ["a", "b"].map((job) => `in/${formatDay(3)}/part-00000-${job.repeat(8)}.csv`);
    const project = await createTestProject({
      "schemas/t.ts": toSchemaFile(
        'event("t", { time: "at", mode: "snapshot", columns: { at: "date", uid: "int" }, source: files("in/*/*.csv") })',
      ),
      [`in/${formatDay(2)}/part-00000-cccccccc.csv`]: createVersions([1, 1, 1, 1]),
      [oldPart]: createVersions([1, 1, 1, 9], [2, 2, 1, 2]),
    });
    await expectSuccess(project.run());
    assert.ok((await project.erase("uid", "9")).ok);
    project.write({ [newPart]: createVersions([2, 2, 1, 3]) });
    if (deletesLater) await expectSuccess(project.run());
    project.write({ [oldPart]: null, [`in/${formatDay(3)}/_SUCCESS`]: "" });
    await expectSuccess(project.run());
    assert.equal(await queryValues(project, "uid"), [3]);
    assert.is((await project.run()).commit, null);
  });
}

test.run();
