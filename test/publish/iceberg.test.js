// Checks Iceberg's metadata against the rules of its specification.
import { test } from "uvu";
import * as assert from "uvu/assert";
import { getLakePath } from "../lake/support.js";
import { runDuckDb } from "../support/duckdb.js";
import { createTestProject, expectSuccess, toConfigFile, toSchemaFile } from "../support/project.js";
import {
  assertPublished,
  DELETED_STATUS,
  listDeltaFiles,
  listIcebergFiles,
  readIcebergMetadata,
  readManifestEntries,
  readManifests,
} from "../support/table-formats.js";
import { createDailySalesFiles, createSalesFile, defineSales } from "../support/tables.js";

const defineModel = (select, options = "") => ({
  "schemas/all.ts": toSchemaFile(defineSales(), `model("t", { sql: \`SELECT ${select} FROM sales\`, ${options} })`),
});

async function buildProject(select) {
  const project = await createTestProject({
    "fde.config.ts": toConfigFile({ publish: ["iceberg", "delta"] }),
    ...defineModel(select),
    ...createDailySalesFiles([1, 2]),
  });
  await expectSuccess(project.run());
  return project;
}

async function redefineModel(project, select, options) {
  project.write(defineModel(select, options));
  await expectSuccess(project.backfill());
}

const readMetadata = (project) => readIcebergMetadata(getLakePath(project), "t");
const listPaths = async (snapshot) => (await listIcebergFiles(snapshot)).map(({ file_path }) => file_path);

test("a snapshot lists the files that it deleted, and the next snapshot does not", async () => {
  const project = await buildProject("id");
  for (const day of [1, 3]) {
    project.write({ [`landing/sales/late-${day}.csv`]: createSalesFile([9, day, 9]) });
    await expectSuccess(project.run());
  }
  const { snapshots } = readMetadata(project);
  const listDeletions = async (snapshot) =>
    (await readManifestEntries(snapshot))
      .filter(({ status }) => status === DELETED_STATUS)
      .map((entry) => [entry.data_file.file_path, entry.snapshot_id, entry.sequence_number]);
  const [replacedPath] = await listPaths(snapshots[0]);
  assert.equal(await Promise.all(snapshots.map(listDeletions)), [[], [[replacedPath, 2, 1]], []]);
  assert.equal(
    (await readManifests(snapshots[1])).map((manifest) => [manifest.deleted_files_count, manifest.deleted_rows_count]),
    [
      [0, 0],
      [1, 1],
    ],
  );
});

test("a type change takes a new field id unless it is a promotion, and the files have the schema's ids", async () => {
  const buildSelectList = (type) => `id::${type} AS n, {'a': id::${type}, 'b': 1} AS nested, [id::${type}] AS list`;
  const project = await buildProject(buildSelectList("INT"));
  const readFieldIds = async () => {
    const metadata = readMetadata(project);
    const { fields } = metadata.schemas.find((schema) => schema["schema-id"] === metadata["current-schema-id"]);
    const ids = JSON.stringify(fields).match(/(?<=id":)\d+/g);
    assert.ok(ids.every((id) => Number(id) <= metadata["last-column-id"]));
    for (const path of await listPaths(metadata.snapshots.at(-1))) {
      const schemaSql = `parquet_schema('${path.slice("file://".length)}')`;
      const [fileIds] = await runDuckDb([`SELECT field_id::VARCHAR FROM ${schemaSql} WHERE field_id IS NOT NULL`]);
      assert.equal(fileIds.flat(), ids);
    }
    return ids;
  };
  const originalIds = await readFieldIds();
  await redefineModel(project, buildSelectList("BIGINT"));
  assert.equal(await readFieldIds(), originalIds);
  await redefineModel(project, "id");
  await project.gc({ retention: "0h" });
  await redefineModel(project, buildSelectList("VARCHAR"));
  // In order: n, nested, nested.a, nested.b, list, list.element and ds.
  assert.equal(
    (await readFieldIds()).map((id) => originalIds.includes(id)),
    [false, true, false, true, false, false, true],
  );
  assert.equal((await project.verify()).findings, []);
  await redefineModel(project, buildSelectList("BIGINT"));
  assert.equal(await readFieldIds(), originalIds);
  await assertPublished(getLakePath(project), ["t"]);
});

test("a coarser grain leaves no partition spec or snapshot that needs a dropped column", async () => {
  const project = await buildProject("id");
  await redefineModel(project, "id", 'grain: "all"');
  const metadata = readMetadata(project);
  assert.equal([metadata["partition-specs"], metadata["last-partition-id"]], [[{ "spec-id": 0, fields: [] }], 1000]);
  assert.equal(
    metadata.snapshots.map((snapshot) => [snapshot["snapshot-id"], snapshot["parent-snapshot-id"]]),
    [[2, undefined]],
  );
  assert.equal((await project.verify()).findings, []);
});

test("the data files of both formats annotate JSON as a string, at any depth", async () => {
  const project = await buildProject("to_json(id) AS top, [{'a': to_json(id)}] AS deep");
  const [icebergUri] = await listPaths(readMetadata(project).snapshots[0]);
  const [deltaFile] = await listDeltaFiles(getLakePath(project), "t");
  for (const path of [icebergUri.slice("file://".length), getLakePath(project, `_fde/delta/t/${deltaFile.path}`)]) {
    const [types] = await runDuckDb([`SELECT converted_type FROM parquet_schema('${path}') WHERE type = 'BYTE_ARRAY'`]);
    assert.equal(types.flat(), ["UTF8", "UTF8"]);
  }
});

test.run();
