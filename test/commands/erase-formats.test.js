import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { runDuckDb } from "../support/duckdb.js";
import { createLakeSearch } from "../support/erasure.js";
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

const PEOPLE = [
  { uid: 1, name: 'Zoë, "Z"\nsecond line', extra: "e1" },
  { uid: 7, name: "zelda\nzelda", extra: "zelda" },
  { uid: 70, name: "a <&> b", extra: "e70" },
];

const quoteCsvField = (text) => `"${text.replaceAll('"', '""')}"`;
const CSV = [
  "uid,name,extra",
  ...PEOPLE.map(({ uid, name, extra }) => `00${uid},${quoteCsvField(name)},${extra}`),
].join("\r\n");

const SHEET = [["uid", "name", "extra"], ...PEOPLE.map(({ uid, name, extra }) => [["", `<v>${uid}</v>`], name, extra])];

/** Each table's file, its bytes and its options. */
const FORMATS = {
  plain: ["a.csv", CSV],
  titled: ["b.csv", `\uFEFFPeople\n\n${CSV}\n\n`],
  gzipped: ["c.csv.gz", gzipSync(`${CSV}\r\n`)],
  latin: ["d.csv", Buffer.from(CSV, "latin1"), { encoding: "windows-1252" }],
  wide: ["e.csv", Buffer.from(`\uFEFF${CSV}`, "utf16le"), { encoding: "utf-16le" }],
  jsonl: ["f.jsonl", toJsonLines(PEOPLE)],
  listed: ["g.json", JSON.stringify(PEOPLE, null, 1)],
  nested: ["h.json", JSON.stringify({ page: 1, data: { people: PEOPLE } }), { records: "data.people" }],
  documents: ["i.json", PEOPLE.map((person) => JSON.stringify(person, null, 1)).join("\n")],
  excel: ["j.xlsx", createWorkbook({ People: SHEET })],
  columnar: ["k.parquet"],
  zstd: ["l.csv.zst"],
};

const findErasedUser = createLakeSearch(/zelda/);

test("erasure removes one record from each format, and keeps the others with their undeclared fields", async () => {
  const formats = Object.entries(FORMATS);
  const createSchemaFile = (extraColumns) =>
    toSchemaFile(
      ...formats.map(
        ([name, [file, , options = {}]]) => `entity("${name}", { mode: "static",
          columns: { uid: "int", name: "varchar", ${extraColumns} }, source: files("landing/${file}", ${JSON.stringify(options)}) })`,
      ),
    );
  const landingFiles = formats.flatMap(([, [file, bytes]]) => (bytes ? [[`landing/${file}`, bytes]] : []));
  const project = await createTestProject({
    ...Object.fromEntries(landingFiles),
    "schemas/all.ts": createSchemaFile(""),
  });
  const landingDirectory = join(project.dir, "landing");
  await runDuckDb(
    ["k.parquet", "l.csv.zst"].map(
      (file) => `COPY (FROM '${landingDirectory}/f.jsonl') TO '${landingDirectory}/${file}'`,
    ),
  );
  await expectSuccess(project.run());
  const { ok, deliveries } = await project.erase("uid", "7");
  assert.equal([ok, deliveries.map(({ records }) => records)], [true, formats.map(() => 1)]);
  assert.equal(await findErasedUser(project), []);
  const rawDirectory = join(project.dir, "lake/_fde/raw");
  assert.not.ok(
    readdirSync(rawDirectory).some((name) => readFileSync(join(rawDirectory, name), "hex").startsWith("28b52ffd")),
  );
  project.write({ "schemas/all.ts": createSchemaFile('extra: "varchar"') });
  await expectSuccess(project.backfill());
  for (const [name] of formats)
    assert.equal(
      await project.query(`SELECT uid, name, extra FROM ${name} ORDER BY uid`),
      [PEOPLE[0], PEOPLE[2]],
      name,
    );
});

test("erasure from a workbook keeps its merged cells, and turns no total row into a record", async () => {
  const createTotalRow = (label, range) => [null, label, ["", `<f>SUM(${range})</f><v>9</v>`]];
  const header = ["region", "name", "sales"];
  const Data = [
    header,
    ["North", "zelda", "1"],
    [null, "ann", "2"],
    ["zelda's", "zelda", "3"],
    [],
    createTotalRow("zelda Total", "C2:C4"),
  ];
  const Other = [header, ["South", "bob", "4"], createTotalRow("Sum", "C2:C2")];
  const defineEntity = (
    sheet,
  ) => `entity("${sheet}", { mode: "static", source: files("landing/a.xlsx", { sheet: "${sheet}" }),
    columns: { region: "varchar", name: "varchar", sales: "int" } })`;
  const project = await createTestProject({
    "landing/a.xlsx": createWorkbook({ Data, Other }, { merges: ["A2:A3", "A4:A5"] }),
    "schemas/all.ts": toSchemaFile(defineEntity("data"), defineEntity("other")),
  });
  await expectSuccess(project.run());
  assert.ok((await project.erase("name", "zelda")).ok);
  assert.equal(await findErasedUser(project), []);
  assert.equal(await project.rows("SELECT region, name, sales FROM (FROM data UNION ALL FROM other) ORDER BY name"), [
    ["North", "ann", 2],
    ["South", "bob", 4],
  ]);
});

test("erasure removes a user's changes from a change stream, and the before image of a reassigned row", async () => {
  const [erasedRow, otherRow, reassignedRow] = [
    { id: 1, uid: 7, note: "zelda" },
    { id: 2, uid: 8, note: "two" },
    { id: 1, uid: 8, note: "one" },
  ];
  const changes = [
    [null, erasedRow],
    [null, otherRow],
    [erasedRow, reassignedRow],
    [null, { ...erasedRow, id: 3 }],
    [{ ...erasedRow, id: 3 }, null],
  ];
  const getTimestamp = (index) => Date.parse(formatDay(1)) + 1000 * index;
  const selectOperation = (before, after, operations) => operations[before ? (after ? 1 : 2) : 0];
  const writers = {
    debezium: (before, after, index) => ({
      payload: { op: selectOperation(before, after, "cud"), before, after, source: { ts_ms: getTimestamp(index) } },
    }),
    maxwell: (before, after, index) => {
      const type = selectOperation(before, after, ["insert", "update", "delete"]);
      return { type, ts: getTimestamp(index) / 1000, data: after ?? before, ...(type === "update" && { old: before }) };
    },
    dms: (before, after, index) => ({
      metadata: {
        operation: selectOperation(before, after, ["insert", "update", "delete"]),
        timestamp: new Date(getTimestamp(index)),
      },
      data: { ...(after ?? before), ...(before && after && { BI_uid: before.uid, BI_note: before.note }) },
    }),
  };
  const formats = Object.keys(writers);
  const defineEntity = (
    format,
  ) => `entity("${format}", { mode: "incremental", key: "id", changes: { format: "${format}" },
    columns: { id: "int", uid: "int", note: "varchar" }, source: files("landing/${format}.jsonl") })`;
  const files = formats.map((format) => [
    `landing/${format}.jsonl`,
    toJsonLines(changes.map(([before, after], index) => writers[format](before, after, index))),
  ]);
  const project = await createTestProject({
    ...Object.fromEntries(files),
    "schemas/all.ts": toSchemaFile(...formats.map(defineEntity)),
  });
  await expectSuccess(project.run());
  const { ok, deliveries } = await project.erase("uid", "7");
  assert.equal([ok, deliveries.map(({ records }) => records)], [true, [4, 4, 4]]);
  assert.equal(await findErasedUser(project), []);
  for (const format of formats)
    assert.equal(
      await project.query(`SELECT id, uid, note FROM ${format}_latest ORDER BY id`),
      [reassignedRow, otherRow],
      format,
    );
});

test("an erasure that would change how the other rows are parsed is rejected", async () => {
  const project = await createTestProject({
    "landing/a.csv": toCsv("uid,born", "1,03/04/2001", "7,25/04/2001"),
    "schemas/all.ts": toSchemaFile(
      `entity("a", { mode: "static", columns: { uid: "int", born: "date" }, source: files("landing/a.csv") })`,
    ),
  });
  await expectSuccess(project.run());
  assert.match((await expectError(project.erase("uid", "7"))).message, /a.csv: .*would read differently. Set `format`/);
});

test.run();
