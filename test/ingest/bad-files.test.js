import { gzipSync } from "node:zlib";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { createParquetFile } from "../readers/support.js";
import { createAvroFile } from "../support/avro.js";
import { createTestProject, toSchemaFile } from "../support/project.js";

const TIME = "2024-01-01 10:00:00";
const formatRecord = (json) => `{"at":"${TIME}","note":${json}}\n`;
const JSON_LINES = formatRecord('"a"').repeat(300);
const CSV = `at,note\n${`${TIME},a\n`.repeat(5000)}`;

async function createCorruptParquet() {
  const bytes = await createParquetFile(
    `SELECT TIMESTAMP '${TIME}' AS "at", md5(range::VARCHAR) AS note FROM range(2000)`,
  );
  return bytes.fill(0xff, 150, 2000);
}

test("a fault anywhere in a file fails that file's table by name, and the other tables are built", async () => {
  const avroRecords = Array(300).fill({ at: TIME, note: "a" });
  const faults = {
    deep: JSON_LINES + formatRecord("[".repeat(250) + "]".repeat(250)) + formatRecord("1.5"),
    byte: Buffer.from(`${CSV}${TIME},caf\xe9\n`, "latin1"),
    json_byte: Buffer.from(JSON_LINES.repeat(9) + formatRecord('"caf\xe9"'), "latin1"),
    copied_byte: Buffer.from(`Title\n${CSV}${TIME},caf\xe9\n`, "latin1"),
    quote: `Title\n${CSV}${TIME},"a\n`,
    gzip: gzipSync(CSV).subarray(0, -12),
    page: await createCorruptParquet(),
    avro: (await createAvroFile({ at: "string", note: "string" }, avroRecords, { blockSize: 500 })).subarray(0, -5),
  };
  const columns = '{ at: "timestamp", note: "varchar" }';
  const defineEvent = (name) =>
    `event("${name}", { time: "at", columns: ${columns}, source: files("landing/${name}/*") })`;
  const defineDump = (name) =>
    `entity("${name}_dump", { mode: "snapshot", columns: ${columns}, source: files("landing/${name}/{ds}") })`;
  const contents = { ...faults, good: CSV };
  const project = await createTestProject({
    ...Object.fromEntries(Object.entries(contents).map(([name, bytes]) => [`landing/${name}/2024-01-01`, bytes])),
    "schemas/all.ts": toSchemaFile(...Object.keys(contents).flatMap((name) => [defineEvent(name), defineDump(name)])),
  });
  const { problems } = await project.backfill();
  for (const name of Object.keys(faults))
    for (const table of [name, `${name}_dump`]) {
      const problem = problems.find((candidate) => candidate.table === table);
      assert.match(JSON.stringify(problem) ?? "", `landing/${name}/2024-01-01`, `${table}: ${problem?.message}`);
    }
  assert.equal(await project.rows("SELECT count(*)::INTEGER FROM (FROM good UNION ALL FROM good_dump)"), [[10_000]]);
});

test.run();
