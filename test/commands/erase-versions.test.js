// An erasure exposes no superseded version, loses no other record, and leaves the value in no name or title.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { unzipSync } from "fflate";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { findMatchingFiles } from "../support/erasure.js";
import {
  createTestProject,
  expectError,
  expectSuccess,
  formatDay,
  toCsv,
  toJsonLines,
  toSchemaFile,
} from "../support/project.js";
import { createWorkbook } from "../support/workbook.js";

const queryValues = async (project, column, table) =>
  (await project.rows(`SELECT ${column} FROM ${table} ORDER BY ALL`)).flat();
const formatVersions = (...rows) =>
  toCsv("id,at,seq,uid,op", ...rows.map(([id, seq, uid, op = "u"]) => `${id},${formatDay(1)},${seq},${uid},${op}`));
const toChange = (op, id, uid, seq) => ({
  op,
  [op === "d" ? "before" : "after"]: { id, uid },
  source: { ts_ms: Date.parse(formatDay(1)) + seq },
});
const defineEvent = (options) => `event("t", { time: "at", key: "id", order: "seq", ${options}
  columns: { id: "int", at: "date", seq: "int", uid: "int" }, source: files("in/*") })`;
const defineEntity = (options) =>
  `entity("t", { mode: "incremental", key: "id", columns: { id: "int", uid: "int" }, source: files("in/*"), ${options} })`;
const FLAT_CHANGES = `changes: { columns: { at: "date", seq: "int", op: "varchar" }, time: "at", order: "seq", deleted: "op = 'd'" }`;
const VERSION_FILES = {
  "in/a.csv": formatVersions([1, 7, 7], [2, 8, 8], [3, 1, 8]),
  "in/b.csv": formatVersions([1, 1, 1], [3, 2, 3]),
};

// In each case, 7 is only in the newest version of id 1, and erasing 8 exposes nothing.
const CASES = {
  "a key within a period": { schema: defineEvent(""), files: VERSION_FILES },
  "an order column": { schema: defineEvent('keyScope: "table",'), files: VERSION_FILES, column: "seq" },
  "an incremental entity's bootstrap": {
    schema: defineEntity(`bootstrap: files("first.csv"), ${FLAT_CHANGES}`),
    files: {
      "first.csv": toCsv("id,uid", "1,1"),
      "in/a.csv": formatVersions([1, 1, 7], [2, 1, 8], [2, 2, "", "d"], [2, 3, 8], [3, 1, 3]),
    },
    table: "t_latest",
    keyColumns: ["t.id", "t_changes.id"],
  },
  "a change stream": {
    schema: defineEntity('changes: { format: "debezium" }'),
    files: {
      "in/a.jsonl": toJsonLines([
        toChange("c", 1, 1, 1),
        toChange("u", 1, 7, 2),
        toChange("c", 2, 8, 3),
        toChange("d", 2, 8, 4),
        toChange("c", 3, 3, 5),
      ]),
    },
    table: "t_latest",
  },
};

for (const [name, { schema, files, column = "uid", table = "t", keyColumns = ["id"] }] of Object.entries(CASES)) {
  test(`erasure is rejected only if it would expose an older version, with ${name}`, async () => {
    const project = await createTestProject({ "schemas/t.ts": toSchemaFile(schema), ...files });
    await expectSuccess(project.run());
    assert.ok((await project.erase(column, "8")).ok);
    for (const dryRun of [true, false])
      assert.match(
        (await expectError(project.erase(column, "7", { dryRun }))).message,
        /table "t".*by their key \(id\) first/,
      );
    assert.equal(await queryValues(project, "uid", table), [3, 7]);
    for (const keyColumn of keyColumns.slice(1))
      assert.match((await expectError(project.erase(keyColumn, "1"))).message, 'in "t", then in "t_changes"');
    // After the bootstrap's row is erased, the entity still has the key from its changes.
    for (const keyColumn of keyColumns.slice(0, -1))
      assert.equal(
        (await project.erase(keyColumn, "1")).findings.map(({ where }) => where),
        ["t"],
      );
    assert.equal((await project.erase(keyColumns.at(-1), "1")).findings, []);
    assert.ok((await project.erase(column, "7")).ok);
    assert.equal(await queryValues(project, "uid", table), [3]);
  });
}

const defineStatic = (name, options = {}) =>
  `entity("${name}", { mode: "static", columns: { name: "varchar", note: "varchar" }, source: files("in/${name}.*", ${JSON.stringify(options)}) })`;

test("erasure keeps a final record of one cell below the erased row", async () => {
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(defineStatic("sheet"), defineStatic("lines")),
    "in/sheet.xlsx": createWorkbook({ A: [["name", "note"], ["ann", "a"], ["zelda", "z"], ["bob"]] }),
    "in/lines.csv": toCsv("name,note", "ann,a", "", "zelda,z", "bob,"),
  });
  await expectSuccess(project.run());
  assert.ok((await project.erase("name", "zelda")).ok);
  for (const table of ["sheet", "lines"])
    assert.equal(await queryValues(project, "name", table), ["ann", "bob"], table);
});

test("erasure removes a long phrase from titles, comments and sheet names", async () => {
  const name = "Zelda Maria de la Cruz Vega";
  const rows = [
    ["name", "note"],
    ["ann", "a"],
  ];
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(defineStatic("sheet", { sheet: name }), defineStatic("lines", { comment: "#" })),
    "in/sheet.xlsx": createWorkbook({ [name]: rows, [`On ${name}`]: [["other"]] }),
    "in/lines.csv": toCsv(`Report,${name},final copy`, "name,note", `# Sent to ${name}, today.`, "ann,a"),
  });
  await expectSuccess(project.run());
  assert.match((await expectError(project.erase("name", name))).message, /aborted.*in\/sheet.xlsx/s);
  project.write({
    "schemas/t.ts": toSchemaFile(defineStatic("sheet", { sheet: 1 }), defineStatic("lines", { comment: "#" })),
  });
  assert.ok((await project.erase("name", name)).ok);
  assert.equal(await findMatchingFiles(/Zelda/, join(project.dir, "lake")), []);
  const workbooks = readdirSync(join(project.dir, "lake"), { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => readFileSync(join(entry.parentPath, entry.name)))
    .filter((bytes) => bytes.toString("latin1", 0, 2) === "PK");
  assert.equal(
    workbooks.map((bytes) => Buffer.from(unzipSync(bytes)["xl/workbook.xml"]).includes("Zelda")),
    [false],
  );
  for (const table of ["sheet", "lines"]) assert.equal(await queryValues(project, "name", table), ["ann"], table);
});

test.run();
