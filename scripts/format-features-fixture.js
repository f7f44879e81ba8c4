// Generates the lake in test/fixtures/format-1-features from the project beside it: tsx scripts/format-features-fixture.js
// The committed lake was written by release 0.1.0, wrong rows included. Run this only with that release's src/.
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { openProject } from "../src/index.ts";
import { FEATURES_FIXTURE, withFixedDirectory } from "../test/support/fixture-directory.js";
import { printCommitCount, removePaths } from "./fixture-files.js";

const GENERATED_PATHS = ["lake", "exports", "aliases.json"];

function assertSuccess(report) {
  if (!report.ok) throw new Error(`A fixture step failed: ${JSON.stringify(report)}`);
}

/** Builds a branch from an edited `revenue_v2`, then reverts the edit. */
async function buildBranch(project, branch) {
  const schemaPath = join(project.dir, "schemas/tables.ts");
  const originalSchema = readFileSync(schemaPath, "utf8");
  writeFileSync(schemaPath, originalSchema.replace("amount >= 10", "amount >= 20"));
  assertSuccess(await project.backfill({ branch }));
  writeFileSync(schemaPath, originalSchema);
}

await withFixedDirectory(async (directory) => {
  removePaths(directory, GENERATED_PATHS);
  const project = await openProject(directory);
  // An erasure deletes every branch and the result cache, so it precedes the other steps.
  assertSuccess(await project.backfill({ tables: ["orders"] }));
  assertSuccess(await project.erase("customer", "erased-customer"));
  assertSuccess(await project.backfill());
  assertSuccess(await project.promote("revenue_v2"));
  await buildBranch(project, "higher-floor");

  // The result cache stays, because it holds the wrong rows too and a later release must not reuse them.
  removePaths(directory, ["lake/_fde/runs", "lake/_fde/tmp"]);
  removePaths(FEATURES_FIXTURE, GENERATED_PATHS);
  for (const path of GENERATED_PATHS) cpSync(join(directory, path), join(FEATURES_FIXTURE, path), { recursive: true });
});
printCommitCount(FEATURES_FIXTURE);
