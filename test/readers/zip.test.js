import { gzipSync } from "node:zlib";
import { zipSync } from "fflate";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { createParquetFile, readFiles } from "./support.js";

const COLUMNS = { id: "INTEGER", amount: "DECIMAL(9,2)" };

const createZip = (contents, options) =>
  Buffer.from(
    zipSync(Object.fromEntries(Object.entries(contents).map(([name, data]) => [name, Buffer.from(data)])), options),
  );

const getProblem = async (bytes, options) => (await readFiles(bytes, COLUMNS, options)).problem;

test("each data file of an archive is read by its own layout, in order of name, and metadata is skipped", async () => {
  const archive = createZip({
    "d/4.parquet": await createParquetFile("SELECT 5 AS id, 5.5 AS amount"),
    "1.csv": "id,amount\n1,1.5\n2,2.5\n",
    "2.csv.gz": gzipSync("amount;id\n3,5;3\n"),
    "3.jsonl": '{"id":4,"amount":4.5}\n',
    "3a.csv": "",
    "d/": "",
    "__MACOSX/._1.csv": "\0\u0005\u0016\u0007",
    "d/.DS_Store": "\0",
    "d/_SUCCESS": "{}",
  });
  const { allRows } = await readFiles([createZip({}), archive, "id,amount\n6,6.5\n"], COLUMNS);
  assert.equal(
    allRows.map((row) => [row.__file, row.id, row.amount].join()),
    ["1,1,1.50", "1,2,2.50", "1,3,3.50", "1,4,4.50", "1,5,5.50", "2,6,6.50"],
  );
});

test("a bad row is located by its member and line", async () => {
  const { bad } = await readFiles(
    createZip({ "a.csv": "id,amount\n1,1\n", "b.csv": "id,amount\n2,2\nx,3\n" }),
    COLUMNS,
  );
  assert.equal(bad.length, 1);
  assert.match(bad[0], /^b\.csv line 3: column "id"/);
});

test("a member without the columns rejects the archive, unless `members` excludes it", async () => {
  const archive = createZip({ "export/a.csv": "id,amount\n1,1\n", "README.txt": "Read me\n" });
  assert.match(await getProblem(archive), /^README\.txt: it has no field .*set `members`/);
  assert.equal((await readFiles(archive, COLUMNS, { members: "*.csv" })).rows, [["1", "1.00"]]);
  assert.match(await getProblem(archive, { members: "*.tsv" }), /no file in it matches `members` "\*\.tsv"/);
});

test("an archive that is damaged, encrypted, nested or past a limit is rejected", async () => {
  const archive = createZip({ "a.csv": "id,amount\n1,1\n" }, { level: 0 });
  const patchDirectory = (offset, value) => {
    const copy = Buffer.from(archive);
    copy.writeUInt32LE(value, copy.indexOf("PK\u0001\u0002") + offset);
    return copy;
  };
  assert.match(await getProblem(archive.subarray(0, -9)), /truncated or corrupt/);
  assert.match(await getProblem(archive.with(archive.indexOf("1,1"), 0x32)), /the checksum of a\.csv is wrong/);
  assert.match(await getProblem(patchDirectory(8, 0x80001)), /a\.csv is encrypted/);
  assert.match(await getProblem(createZip({ "b.zip": archive })), /b\.zip is a zip archive inside another/);
  const bomb = patchDirectory(8, 0x80000);
  bomb.writeUInt32LE(2 ** 30, bomb.indexOf("PK\u0001\u0002") + 24);
  assert.match(await getProblem(bomb), /limit of 500 times its size/);
  const members = Object.fromEntries(Array.from({ length: 1001 }, (_, index) => [`${index}.csv`, ""]));
  assert.match(await getProblem(createZip(members, { level: 0 })), /1001 data files, more than the limit of 1000/);
});

test.run();
