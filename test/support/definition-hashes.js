// Computes the definition hashes of the projects in test/fixtures/definition-hashes.
import { cpSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { getUdfCachePrefix } from "../../src/lake/udf-cache.ts";
import { createDefinitionsLoader } from "../../src/pipeline/definitions.ts";
import { createTempDirectory } from "./directories.js";

const FIXTURE_DIRECTORY = fileURLToPath(new URL("../fixtures/definition-hashes", import.meta.url));

export const PROJECT_NAMES = ["utc", "tokyo"];

export const getGoldenPath = (projectName) => join(FIXTURE_DIRECTORY, `${projectName}.json`);

function getTableHashes({ definitionHash: logic, schemaHash: shape, assertions, calls = [] }, timezone) {
  const mapCalls = calls.map((call) => ({ hash: call.hash, memoDirectory: getUdfCachePrefix(call, timezone) }));
  return {
    logic,
    shape,
    ...(assertions && { assertionLogic: assertions.definitionHash }),
    ...(mapCalls.length > 0 && { mapCalls }),
  };
}

/** Returns the hashes of every table, internal ones included, by table name. Compiles a copy, so no cache applies. */
export async function computeDefinitionHashes(projectName) {
  const directory = createTempDirectory();
  cpSync(join(FIXTURE_DIRECTORY, projectName), directory, { recursive: true });
  const { graph } = await createDefinitionsLoader(directory).loadDefinitions();
  const tables = graph.tables.toSorted((left, right) => (left.name < right.name ? -1 : 1));
  return Object.fromEntries(tables.map((table) => [table.name, getTableHashes(table, graph.config.timezone)]));
}
