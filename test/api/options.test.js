import { test } from "uvu";
import * as assert from "uvu/assert";
import { createTestProject, expectError, toSchemaFile } from "../support/project.js";
import { createDailySalesFiles, defineSales } from "../support/tables.js";

test("a mistyped library option is rejected before anything is built", async () => {
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(defineSales()),
    ...createDailySalesFiles([1]),
  });
  assert.match((await expectError(project.backfill({ dryrun: true }))).message, 'Did you mean "dryRun"');
  assert.match((await expectError(project.backfill({ tables: "sales" }))).message, '["sales"]');
  assert.equal(await project.log(), []);
});

test("every method rejects an unknown option", async () => {
  const project = await createTestProject({ "schemas/t.ts": toSchemaFile(defineSales()) });
  const leadingArguments = {
    query: ["FROM sales"],
    scan: ["FROM sales", async () => {}],
    diff: ["a", "b"],
    why: ["a", "b"],
  };
  for (const method of [
    ..."check schedule runs status branches log test".split(" "),
    ...Object.keys(leadingArguments),
  ]) {
    const { message } = await expectError(project[method](...(leadingArguments[method] ?? []), { brnach: "b" }));
    assert.match(message, `${method} has no option "brnach". Did you mean "branch"?`);
  }
  assert.match((await expectError(project.run({ temporal: { taskqueue: "q" } }))).message, 'Did you mean "taskQueue"?');
});

test("options that are not an object are a usage error", async () => {
  const project = await createTestProject({ "schemas/t.ts": toSchemaFile(defineSales()) });
  for (const options of ["sales", ["sales"], 1]) {
    const { message } = await expectError(project.backfill(options));
    assert.is(message, "backfill takes its options as an object, such as { tables: ... }.");
  }
});

test.run();
