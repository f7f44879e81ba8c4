import { test } from "uvu";
import * as assert from "uvu/assert";
import { arrowPython, createArrowFiles } from "../support/arrow.js";
import { createLakeSearch } from "../support/erasure.js";
import { createTestProject, expectSuccess, toConfigFile, toSchemaFile } from "../support/project.js";
import { createFile, createFileSpec, getReader, readFiles, writeQueryToFile } from "./support.js";

const NEW_YORK = { timezone: "America/New_York" };
const ROUNDING = { type: "TIMESTAMP", formats: ["%Y-%m-%d %H:%M:%S.%n"] };
/** 2024-03-02 02:30:00 UTC. */
const SECONDS = 1709346600;

/** Decimals with a scale of 38, at the limits of their type and on both sides of each power of 256. */
const DECIMALS = [0n, 10n ** 76n - 1n, ...Array.from({ length: 32 }, (_, index) => 256n ** BigInt(index))]
  .flatMap((unscaled) => [unscaled, -unscaled, unscaled - 1n])
  .map((unscaled) => {
    const digits = String(unscaled).replace("-", "").padStart(39, "0");
    return `${unscaled < 0n ? "-" : ""}${digits.slice(0, -38)}${`.${digits.slice(-38)}`.replace(/\.?0*$/, "")}`;
  });

const arrowTest = arrowPython ? test : test.skip;
const files =
  arrowPython &&
  createArrowFiles({
    instants: `{"a": pa.array([${SECONDS}, 253402214400, None], pa.timestamp("s"))}`,
    nanoseconds: `{"a": pa.array([${SECONDS}123456789], pa.timestamp("ns"))}`,
    limits: `{"a": pa.array(map(Decimal, ${JSON.stringify(DECIMALS)}), pa.decimal256(76, 38))}`,
    prices: `{"a": pa.array([Decimal("12345678901234567.89"), None, Decimal("-0.001")], pa.decimal256(76, 38)),
      "b": pa.array([100, 0, 10 ** 39], pa.decimal256(40, 0))}`,
    people: `{"name": ["ann", "zelda", "bob"],
      "at": pa.array([${SECONDS}, 0, 253402214400], pa.timestamp("s")),
      "fine": pa.array([${SECONDS}123456789, 0, None], pa.timestamp("ns")),
      "s": pa.array([{"x": 0.5, "d": [Decimal("12345678901234567.89"), None], "m": [("k", ${SECONDS})]}, None, None],
        pa.struct([("x", pa.float64()), ("d", pa.list_(pa.decimal256(76, 38))), ("m", pa.map_(pa.string(), pa.timestamp("s")))]))}`,
  });

arrowTest("an INT96 is an instant, in any year and whatever the column's zone", async () => {
  const { rows, bad } = await readFiles(files.instants, { a: { type: "TIMESTAMP", zone: "Asia/Tokyo" } }, NEW_YORK);
  assert.equal([rows.flat(), bad], [["2024-03-01 21:30:00", "9999-12-30 19:00:00", null], []]);
  assert.is((await readFiles(files.instants, { a: "VARCHAR" }, NEW_YORK)).rows[0][0], "2024-03-01 21:30:00-05");
});

arrowTest("a nanosecond instant converts in both ways that its error suggests", async () => {
  const adjusted = await writeQueryToFile("SELECT '2024-03-02 02:30:00.123456789Z'::TIMESTAMPTZ_NS AS a");
  const read = (column) => readFiles([files.nanoseconds, adjusted], { a: column }, NEW_YORK);
  const { bad } = await read("TIMESTAMP");
  assert.is(bad.filter((message) => /123456789.*TIMESTAMP_NS, or a `format` with %n/.test(message)).length, 2);
  assert.equal((await read(ROUNDING)).rows.flat(), Array(2).fill("2024-03-01 21:30:00.123457"));
  assert.equal((await read("TIMESTAMP_NS")).rows.flat(), Array(2).fill("2024-03-01 21:30:00.123456789"));
});

arrowTest("a decimal of more than 38 digits is exact in its declared type, or a bad row", async () => {
  assert.equal((await readFiles(files.limits, { a: "VARCHAR" })).rows.flat(), DECIMALS);
  const { rows, bad } = await readFiles(files.prices, { a: "DECIMAL(38,2)", b: "BIGINT" });
  assert.equal(rows, [
    ["12345678901234567.89", "100"],
    [null, "0"],
    [null, null],
  ]);
  assert.match(bad.join(), /^row 3: column "a": "-0.001" is not a DECIMAL\(38,2\)/);
});

arrowTest("nested instants and wide decimals convert like top-level ones", async () => {
  const columns = {
    s: "STRUCT(x DOUBLE, d DECIMAL(38,2)[], m MAP(VARCHAR, TIMESTAMP))",
    json: { type: "JSON", fields: ["s.m"] },
  };
  assert.equal((await readFiles(files.people, columns, NEW_YORK)).rows.slice(0, 2), [
    ["{'x': 0.5, 'd': [12345678901234567.89, NULL], 'm': {k='2024-03-01 21:30:00'}}", '{"k":"2024-03-01 21:30:00-05"}'],
    [null, null],
  ]);
});

arrowTest("a file is marked as revised only if a column reads one of these types", async () => {
  const file = await createFile(files.people);
  const isRevised = async (name) =>
    (await getReader().inspect([file], createFileSpec({ [name]: "VARCHAR" })))[0].layout.isRevised;
  assert.equal([await isRevised("name"), await isRevised("at"), await isRevised("s")], [undefined, true, true]);
});

arrowTest("erasure keeps the other records' instants and wide decimals, declared or not", async () => {
  const createSchemaFile = (columns) =>
    toSchemaFile(`entity("people", { mode: "static", source: files("landing/*.parquet"),
      columns: { name: "varchar", at: "timestamp", ${columns} } })`);
  const project = await createTestProject({
    "fde.config.ts": toConfigFile(NEW_YORK),
    "landing/people.parquet": files.people,
    "schemas/all.ts": createSchemaFile(""),
  });
  await expectSuccess(project.run());
  assert.ok((await project.erase("name", "zelda")).ok);
  assert.equal(await createLakeSearch(/zelda/)(project), []);
  const columns = 'fine: "timestamp_ns", s: "struct(d decimal(38,2)[], m map(varchar, timestamp))"';
  project.write({ "schemas/all.ts": createSchemaFile(columns) });
  await expectSuccess(project.backfill());
  assert.equal(await project.rows("SELECT name, people.at, fine, s FROM people ORDER BY name"), [
    [
      "ann",
      "2024-03-01 21:30:00",
      "2024-03-01 21:30:00.123456789",
      { d: ["12345678901234567.89", null], m: { k: "2024-03-01 21:30:00" } },
    ],
    ["bob", "9999-12-30 19:00:00", null, null],
  ]);
});

test.run();
