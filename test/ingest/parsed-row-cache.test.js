import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { createTestProject, expectSuccess, toSchemaFile } from "../support/project.js";
import { interceptStore } from "../support/stores.js";

const VALUES_BY_TYPE = {
  hugeint: "12345678901234567890123456789012345678",
  ubigint: "18446744073709551615",
  double: "-0.0",
  float: "0.1",
  "decimal(38,18)": "12345678901234567890.123456789012345678",
  timestamp_ns: "2024-01-01 00:00:00.123456789",
  timestamp_s: "2024-01-01 00:00:01",
  timestamptz: "2024-01-01 00:00:00.5+05:30",
  time: "23:59:59.999999",
  uuid: "ffffffff-0000-4000-8000-000000000001",
  json: { b: [1, null], a: "é" },
  "integer[]": [1, null],
  "struct(a varchar)": { a: null },
};
const mapColumns = (transform) =>
  Object.fromEntries(Object.entries(VALUES_BY_TYPE).map((entry, index) => [`c${index}`, transform(...entry)]));
const columns = JSON.stringify({ ts: "timestamp", ...mapColumns((type) => type) });
const formatRow = (ts) => JSON.stringify({ ts, ...mapColumns((_, value) => value) });
const files = {
  "schemas/t.ts": toSchemaFile(
    `event("things", { time: "ts", columns: ${columns}, source: files("landing/*.jsonl") })`,
  ),
  "landing/a.jsonl": `${formatRow("2024-01-01 10:00:00")}\n${formatRow("2024-01-02 10:00:00")}\n`,
};

const listParquetFiles = ({ dir }) =>
  readdirSync(join(dir, "lake/_fde"), { recursive: true }).filter((path) => path.endsWith(".parquet"));

test("a build from cached parsed rows writes the same bytes as a build from the source file", async () => {
  const project = await createTestProject(files);
  await expectSuccess(project.run());
  const before = listParquetFiles(project);
  const rebuildReport = await expectSuccess(project.backfill({ force: true }));
  assert.equal([before.length, rebuildReport.tables.things.computed, rebuildReport.commit], [2, 2, null]);
  assert.equal(listParquetFiles(project), before);
});

test("a file is parsed again if an erasure in another process has deleted its cached rows", async () => {
  const project = await createTestProject(files);
  const tempDirectory = join(project.dir, "lake/_fde/tmp");
  const deletions = [];
  const wrapStore = interceptStore(async (name, perform, [key]) => {
    const result = await perform();
    if (name !== "put" || !key.includes("/surveys/")) return result;
    for (const entry of readdirSync(tempDirectory, { recursive: true, withFileTypes: true })) {
      if (entry.isFile()) deletions.push(rmSync(join(entry.path, entry.name)));
    }
    return result;
  });
  await expectSuccess(project.run({ wrapStore }));
  assert.is(deletions.length, 1);
  assert.equal(await project.rows("SELECT count(*)::INTEGER FROM things"), [[2]]);
});

test.run();
