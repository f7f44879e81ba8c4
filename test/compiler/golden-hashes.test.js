// The golden hashes were computed by release 0.1.0. A changed hash makes users' partitions outdated, and a changed
// cache directory calls their `map` functions again, so fix the code rather than regenerate the golden files.
import { readFileSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { computeDefinitionHashes, getGoldenPath, PROJECT_NAMES } from "../support/definition-hashes.js";

/** 0.1.0 ordered these change streams by log position alone, so their partitions must be outdated. */
const REVISED_ENTITY = /^(debezium|maxwell|dms)\w*(?<!_changes|_rejects)(\$carry)?$/;
/** These read more fields of a change than in 0.1.0. */
const REVISED_SOURCE = /^(debezium|maxwell)\w*_(changes|rejects)$/;

const isRevised = (tableName) => REVISED_ENTITY.test(tableName) || REVISED_SOURCE.test(tableName);

for (const projectName of PROJECT_NAMES) {
  test(`every table of the ${projectName} project has the definition hashes of release 0.1.0, unless it is revised`, async () => {
    const expected = JSON.parse(readFileSync(getGoldenPath(projectName), "utf8"));
    const actual = await computeDefinitionHashes(projectName);
    const tableNames = Object.keys({ ...expected, ...actual });
    const changedNames = tableNames.filter((name) => !isDeepStrictEqual(actual[name], expected[name]));
    assert.equal(changedNames, Object.keys(expected).filter(isRevised));
  });
}

test.run();
