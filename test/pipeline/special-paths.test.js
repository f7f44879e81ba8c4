import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { openProject } from "../../src/index.ts";
import { runDuckDb } from "../support/duckdb.js";
import {
  createProjectDirectory,
  createTestProject,
  expectSuccess,
  formatDay,
  toConfigFile,
  toSchemaFile,
} from "../support/project.js";
import { createSalesFile, defineSales, totals } from "../support/tables.js";

const DIRECTORY_NAMES = ["a * ? [b] 'c' ds=1 %41 #d {e,f} (g)!", "back\\slash", "back\\slash * ? [b]"];

for (const name of DIRECTORY_NAMES) {
  test(`a project and its lake work in a directory named ${name}`, async () => {
    const { dir: originalDirectory } = await createTestProject({
      "fde.config.ts": toConfigFile({ lake: `./${name}` }),
      "schemas/t.ts": toSchemaFile(
        defineSales('destinations: [toFiles("out")]'),
        `model("twice", { from: "sales", stages: [map({ reads: "amount", columns: { more: "int" },
          fn: ({ amount }) => ({ more: 2 * amount }) })] })`,
      ),
      "landing/sales/a.csv": createSalesFile([1, 1, 1], [2, 2, 20], [3, 2, 300]),
    });
    const dir = join(createProjectDirectory(), name);
    cpSync(originalDirectory, dir, { recursive: true });
    const project = await openProject(dir);
    await expectSuccess(project.run());
    assert.ok((await project.erase("id", "3")).ok);
    await expectSuccess(project.run());
    assert.equal(await project.query("SELECT ds, more FROM twice ORDER BY ds"), [
      { ds: formatDay(1), more: 2 },
      { ds: formatDay(2), more: 40 },
    ]);
    assert.equal((await project.verify({ recompute: true })).findings, []);
    const views = readFileSync(join(dir, name, "views.sql"), "utf8");
    assert.equal((await runDuckDb([views, "SELECT sum(more)::INT FROM twice"]))[1], [[42]]);
    assert.is(readFileSync(join(dir, `out/ds=${formatDay(2)}/data.parquet`), "latin1").slice(0, 4), "PAR1");
  });
}

test("special characters in paths are treated literally", async () => {
  const project = await createTestProject(
    {
      "schemas/t.ts": toSchemaFile(defineSales().replace("landing/sales/*.csv", "in (new)/it's+*.csv"), totals),
      "in (new)/it's+[1] ?.csv": createSalesFile([1, 1, 7]),
      "in (new)/it's+a.csv.part": "half",
    },
    { lake: "the lake's [a]*/amount=5" },
  );
  await expectSuccess(project.run());
  assert.equal(await project.rows("SELECT amount, total FROM sales, totals"), [[7, 7]]);
});

test.run();
