import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { listFiles } from "../support/format.js";
import { createTestProject, expectSuccess, toSchemaFile } from "../support/project.js";
import { createDailySalesFiles, createSalesFile, defineSales, totals } from "../support/tables.js";

export const LATE = { "landing/sales/late.csv": createSalesFile([8, 1, 10], [9, 2, 20]) };

/** Commit 1 has the totals 1, none and 3. Commit 2, after a late file, has 11, 20 and 3. */
export async function createLakeWithTwoCommits(files) {
  const project = await createTestProject({
    "schemas/all.ts": toSchemaFile(defineSales(), totals),
    ...createDailySalesFiles([1, 3]),
    ...files,
  });
  await expectSuccess(project.run());
  project.write(LATE);
  await expectSuccess(project.run());
  return project;
}

export const queryTotals = async (project, options) =>
  (await project.rows("SELECT total FROM totals ORDER BY ds", options)).flat();

export const getLakePath = (project, key = "") => join(project.dir, "lake", key);

export const listKeys = (project, keyPrefix = "") =>
  listFiles(getLakePath(project, keyPrefix)).map((key) => join(keyPrefix, key));

/** Replaces the file at `key` with a new one, so that its hard links keep the old content. */
export function replaceLakeFile(project, key, transform) {
  const bytes = transform(readFileSync(getLakePath(project, key)));
  rmSync(getLakePath(project, key));
  writeFileSync(getLakePath(project, key), bytes);
}
