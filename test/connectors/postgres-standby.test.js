import { test } from "uvu";
import * as assert from "uvu/assert";
import { findBinaryDirectory, startPostgres } from "../support/postgres.js";
import { createTestProject, expectSuccess, formatDay, toSchemaFile } from "../support/project.js";
import { withServer } from "../support/server.js";

const standbyTest = withServer(test, {
  name: "PostgreSQL",
  isInstalled: () => Boolean(findBinaryDirectory()),
  start: () => startPostgres({ "standby.signal": "" }),
  getArguments: async (server) => [server],
});

standbyTest("a cursor on a standby is refused until lookback is explicit", async ({ password, port }) => {
  process.env.FDE_TEST_URL = `postgres://postgres:${password}@127.0.0.1:${port}/postgres`;
  const toSchemaFiles = (options) => ({
    "schemas/t.ts": toSchemaFile(`event("clicks", { time: "at", columns: { n: "int", at: "date" }, source: postgres({
      url: process.env.FDE_TEST_URL, query: "SELECT 1 AS n, date '${formatDay(1)}' AS at", cursor: "n", ${options} }) })`),
  });
  const project = await createTestProject(toSchemaFiles(""));
  assert.match((await project.run()).problems[0].message, /is a standby.*url to the primary, or set lookback/);
  project.write(toSchemaFiles("lookback: 100000"));
  await expectSuccess(project.run());
  assert.equal(await project.rows("SELECT n FROM clicks"), [[1]]);
});

test.run();
