// Reads the lake's files with @dsnp/parquetjs, which shares no code with DuckDB or with fde's footer check.

import { ParquetReader } from "@dsnp/parquetjs";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { createTestProject, formatDay, toConfigFile, toSchemaFile } from "../support/project.js";
import { allTypes, createSalesFile, defineSales, totals } from "../support/tables.js";
import { getLakePath } from "./support.js";

async function buildProject(compression) {
  const project = await createTestProject({
    "fde.config.ts": toConfigFile({ compression }),
    "schemas/all.ts": toSchemaFile(defineSales(), totals, allTypes),
    "landing/sales/a.csv": createSalesFile([1, 1, 10], [2, 1, 20]),
  });
  await project.backfill();
  return project;
}

async function withReader(project, table, callback) {
  const reader = await ParquetReader.openFile(getLakePath(project, `${table}/ds=${formatDay(1)}/data.parquet`));
  try {
    return await callback(reader);
  } finally {
    await reader.close();
  }
}

test("an independent reader finds the row count and columns of every type, with both compressions", async () => {
  for (const compression of ["zstd", "snappy"]) {
    const project = await buildProject(compression);
    const { columns } = (await project.check()).tables.find(({ name }) => name === "types");
    const expectedNames = columns.map(({ name }) => name);
    await withReader(project, "types", (reader) => {
      assert.is(Number(reader.getRowCount()), 2);
      assert.equal(Object.keys(reader.getSchema().fields), expectedNames);
    });
  }
});

test("an independent reader decodes the delivered values", async () => {
  const rows = [];
  await withReader(await buildProject("snappy"), "sales", async (reader) => {
    for await (const { id, amount } of reader) rows.push({ id, amount });
  });
  assert.equal(rows, [
    { id: 1, amount: 10 },
    { id: 2, amount: 20 },
  ]);
});

test.run();
