// Writes test/fixtures/definition-hashes/*.json: tsx scripts/golden-hashes.js
// The committed hashes are those of release 0.1.0, which users' lakes store. Run this only with that release's src/.
import { writeFileSync } from "node:fs";
import { computeDefinitionHashes, getGoldenPath, PROJECT_NAMES } from "../test/support/definition-hashes.js";

for (const projectName of PROJECT_NAMES) {
  const hashes = await computeDefinitionHashes(projectName);
  writeFileSync(getGoldenPath(projectName), `${JSON.stringify(hashes, null, 2)}\n`);
  console.log(`${Object.keys(hashes).length} tables in ${getGoldenPath(projectName)}`);
}
