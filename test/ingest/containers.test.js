// Archives, Avro and concatenated JSON through a whole project: quarantine, erasure and scaffolding.

import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { zipSync } from "fflate";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { initProject, openProject } from "../../src/index.ts";
import { createAvroFile } from "../support/avro.js";
import { createLakeSearch } from "../support/erasure.js";
import { createProjectDirectory, createTestProject, expectSuccess, toSchemaFile } from "../support/project.js";

const DAY = "2024-01-01";
const RECORDS = [
  { uid: "7", day: DAY, name: "zelda" },
  { uid: "1", day: DAY, name: "Zoë" },
  { uid: "x", day: DAY, name: "rejected" },
  { uid: "7", day: DAY, name: "zelda" },
  { uid: "2", day: DAY, name: "Bo" },
];

const formatLines = (records, delimiter) =>
  records.map((record) => `${Object.values(record).join(delimiter)}\n`).join("");
const formatCsv = (records) => `uid,day,name\n${formatLines(records, ",")}`;

/** Returns the bytes and options of a file of `records` in each format. */
const createFiles = async (records, hasReadme = false) => ({
  avro: [await createAvroFile({ uid: "string", day: "string", name: "string" }, records)],
  concatenated: [records.map((record) => JSON.stringify(record)).join("")],
  zip: [
    zipSync({
      "a.csv": Buffer.from(formatCsv(records.slice(0, 2))),
      "b.json": Buffer.from(JSON.stringify(records.slice(2))),
      ...(hasReadme && { "README.md": Buffer.from("Orders") }),
      "__MACOSX/._a.csv": Buffer.from("zelda"),
    }),
  ],
  log: [`#Version: 1.0\n#Fields: uid day name\n${formatLines(records, "\t")}`, { comment: "#" }],
  report: [`${formatCsv(records)}\nGenerated today\n`],
  utf16: [Buffer.from(`\uFEFF${formatCsv(records)}`, "utf16le")],
  headerless: [`\uFEFF${formatLines(records, ",")}`, { header: false, encoding: "windows-1252" }],
});

for (const keep of [true, false]) {
  test(`each format quarantines its bad row and loses only the erased records, with keep: ${keep}`, async () => {
    const files = Object.entries(await createFiles(RECORDS)).slice(0, keep ? undefined : 3);
    const defineTable = ([name, [, options]]) =>
      `event("t_${name}", { time: "day", columns: { uid: "int", day: "date", name: "varchar" },
        source: files("landing/${name}", ${JSON.stringify({ ...options, keep, onBadRow: "quarantine" })}) })`;
    const project = await createTestProject({
      ...Object.fromEntries(files.map(([name, [bytes]]) => [`landing/${name}`, bytes])),
      "schemas/all.ts": toSchemaFile(...files.map(defineTable)),
    });
    await expectSuccess(project.backfill());
    assert.ok((await project.erase("uid", "7")).ok);
    await expectSuccess(project.backfill());
    assert.equal(await createLakeSearch(/zelda/)(project), []);
    for (const [name] of files) {
      assert.equal(
        await project.rows(`SELECT uid, name FROM t_${name} ORDER BY uid`),
        [
          [1, "Zoë"],
          [2, "Bo"],
        ],
        name,
      );
      assert.equal(await project.rows(`SELECT record LIKE '%x%rejected%' FROM t_${name}_rejects`), [[true]], name);
    }
  });
}

test("a sample in each format generates a project that loads it", async () => {
  const { concatenated, zip, log, utf16 } = await createFiles(RECORDS, true);
  const repeated = [`day,name,name\n${RECORDS.map(({ name }) => `${DAY},${name},other\n`).join("")}`];
  for (const [name, [bytes]] of Object.entries({ concatenated, zip, log, utf16, repeated })) {
    const [from, dir] = [join(createProjectDirectory(), "sample.data"), createProjectDirectory()];
    writeFileSync(from, bytes);
    await initProject(dir, { from });
    const project = await openProject(dir);
    await expectSuccess(project.backfill());
    const rows = await project.query("SELECT name FROM sample ORDER BY name");
    assert.equal(
      rows.map((row) => row.name),
      RECORDS.map((record) => record.name).sort(),
      name,
    );
  }
});

test("a table that is generated from Avro has the types of its schema", async () => {
  const [from, dir] = [join(createProjectDirectory(), "sample.avro"), createProjectDirectory()];
  const fields = {
    at: { type: "long", logicalType: "timestamp-micros" },
    price: ["null", { type: "bytes", logicalType: "decimal", precision: 20, scale: 6 }],
  };
  writeFileSync(from, await createAvroFile(fields, [{ at: 1_704_103_200_000_000n, price: null }]));
  await initProject(dir, { from });
  assert.match(readFileSync(join(dir, "schemas/sample.ts"), "utf8"), /at: "timestamp",\s+price: "decimal\(20,6\)"/);
});

test.run();
