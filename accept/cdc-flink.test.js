// The expected rows are from the tests of Flink's Kafka connector.
import { test } from "uvu";
import * as assert from "uvu/assert";
import { createLazy } from "../src/util/concurrency.ts";
import { runCli } from "../test/support/project.js";
import { createRealDataProject, readExpectedRows } from "./real.js";

const getBuiltProject = createLazy(async () => {
  const project = createRealDataProject("cdc-flink");
  return { ...project, run: await runCli(["-C", project.dir, "--json", "backfill"]) };
});

for (const name of ["mysql_bare", "mysql_wrapped", "postgres_bare", "postgres_wrapped", "maxwell"]) {
  test(`applying the ${name} log gives the published products`, async () => {
    const [, ...products] = readExpectedRows("cdc-flink", `expected-${name === "maxwell" ? name : "debezium"}.csv`);
    assert.equal(
      await (await getBuiltProject()).queryRows(
        `SELECT id, name, description, round(weight, 5) FROM ${name}_latest ORDER BY id`,
      ),
      products.map(([id, title, description, weight]) => [Number(id), title, description, Number(weight)]),
    );
  });
}

test("a delete with no key is the only error, and names its cause", async () => {
  const { run, queryRows } = await getBuiltProject();
  const failed = JSON.parse(run.stdout).problems.filter(({ state }) => state === "failed");
  assert.equal([run.status, failed.map(({ table }) => table)], [1, ["keyless_changes"]]);
  assert.match(
    JSON.stringify(failed),
    /replica-identity.txt: line 16: it is a delete that names no row.*REPLICA IDENTITY/,
  );
  assert.equal(await queryRows("SELECT count(*) FROM keyless"), [[0]]);
});

test.run();
