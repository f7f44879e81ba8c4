// Generates the lake in test/fixtures/format-1 from the project beside it: tsx scripts/format-fixture.js
// Once a release has written the format, the fixture represents users' lakes and must not be regenerated.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { openProject } from "../src/index.ts";
import { printCommitCount, removePaths } from "./fixture-files.js";

const fixtureDirectory = fileURLToPath(new URL("../test/fixtures/format-1", import.meta.url));
const [LATE_FILE, RETRACTED_FILE] = ["landing/sales/late.csv", "landing/sales/wrong.csv"];

removePaths(fixtureDirectory, ["lake"]);
const project = await openProject(fixtureDirectory);
await project.backfill();
writeFileSync(join(fixtureDirectory, LATE_FILE), "id,at,amount\n8,2024-01-31 09:15:00,100.00\n");
writeFileSync(join(fixtureDirectory, RETRACTED_FILE), "id,at,amount\n9,2024-01-31 09:30:00,9999.00\n");
await project.run();
await project.gc({ retention: "0h" });
await project.retract(RETRACTED_FILE);

// The late file remains only in the lake. views.sql and the run history contain absolute paths, and caches are disposable.
removePaths(fixtureDirectory, [
  LATE_FILE,
  RETRACTED_FILE,
  ".fde",
  "lake/views.sql",
  "lake/_fde/results",
  "lake/_fde/surveys",
  "lake/_fde/runs",
]);
printCommitCount(fixtureDirectory);
