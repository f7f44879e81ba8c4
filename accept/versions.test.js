// Tests rewriting a metric, on the shop and with the commands of docs/versions.md.

import { readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { openProject } from "../src/index.ts";
import { CLI, REPO } from "../test/support/command.js";
import { createProjectDirectory, getPartitionCounts } from "../test/support/project.js";
import { copyInto, generateShop, runJsonCommand, runProgram } from "./support.js";

const projectDirectory = createProjectDirectory();
const editFile = (file, from, to) =>
  writeFileSync(join(projectDirectory, file), readFileSync(join(projectDirectory, file), "utf8").replace(from, to));
const runAndCountComputed = async (...args) => getPartitionCounts(await runJsonCommand(projectDirectory, ...args));

test.before(async () => {
  await generateShop(projectDirectory);
  await runJsonCommand(projectDirectory, "backfill");
});

test("editing tax recomputes its range and its dependents, a run leaves history unchanged, and reverting computes nothing", async () => {
  const range = ["--from", "2022-12-05", "--to", "2022-12-06"];
  editFile("schemas/revenue.ts", "0.2,", "0.25,");
  assert.equal(await runAndCountComputed("run"), {});
  assert.equal(await runAndCountComputed("backfill", ...range), { purchases: 48, revenue_daily: 2 });
  assert.equal(await runAndCountComputed("run"), {});
  editFile("schemas/revenue.ts", "0.25,", "0.2,");
  assert.equal(await runAndCountComputed("backfill"), {});
  assert.ok((await runJsonCommand(projectDirectory, "diff", "revenue_daily@1", "revenue_daily")).isEqual);
});

test("a comment or a reformat makes no commit", async () => {
  editFile("schemas/revenue.ts", "round(amount * 0.2, 2)", "ROUND( amount*0.2,2 ) /* VAT */");
  editFile("schemas/arr.sql", " FROM user GROUP BY", "\n-- every plan\nfrom user\ngroup by");
  assert.is((await runJsonCommand(projectDirectory, "backfill")).commit, null);
});

test("a reader of arr_latest sees one complete version throughout a promotion and its reversal", async () => {
  const v2 = "SELECT plan, count(*) AS customers, sum(mrr) * 13 AS arr FROM user WHERE plan <> 'free' GROUP BY plan";
  writeFileSync(join(projectDirectory, "schemas/arr_v2.sql"), v2);
  assert.equal(await runAndCountComputed("backfill", "arr_v2"), { arr_v2: 14 });
  assert.equal((await runJsonCommand(projectDirectory, "diff", "arr", "arr_v2")).rows, {
    added: 0,
    removed: 14,
    changed: 42,
  });
  const project = await openProject(projectDirectory);
  const readLatestRows = async (name) => JSON.stringify(await project.query(`FROM ${name}_latest ORDER BY plan`));
  const versions = [await readLatestRows("arr"), await readLatestRows("arr_v2")];
  const observedVersions = [];
  for (const table of ["arr_v2", "arr_v1"]) {
    let isDone = false;
    const promotion = runAndCountComputed("promote", table).finally(() => (isDone = true));
    while (!isDone) observedVersions.push(versions.indexOf(await readLatestRows("arr")));
    assert.equal(await promotion, {});
    observedVersions.push(versions.indexOf(await readLatestRows("arr")));
  }
  assert.equal(
    observedVersions.filter((version, index) => version !== observedVersions[index - 1]),
    [0, 1, 0],
  );
});

test("the commands of docs/versions.md run on the example", async () => {
  const [example, bin] = [createProjectDirectory(), createProjectDirectory()];
  for (const directory of ["schemas", "scripts"]) copyInto(join(example, directory), join(REPO, directory));
  for (const file of ["fde.config.ts", "package.json"])
    writeFileSync(join(example, file), readFileSync(join(REPO, file)));
  symlinkSync(join(REPO, "dist"), join(example, "dist"));
  symlinkSync(CLI, join(bin, "fde"));
  await runProgram(example, process.execPath, "scripts/start.js");
  const blocks = [...readFileSync(join(REPO, "docs/versions.md"), "utf8").matchAll(/```sh\n(.*?)```/gs)].map(
    ([, block]) => block,
  );
  const output = await runProgram(example, "bash", "-ec", `PATH="$0:$PATH"\n${blocks.join("")}`, bin);
  assert.match(output, "From arr to arr_v3");
  assert.match(output, "arr_v1 was edited");
  assert.match(
    output,
    /table +computed +reused[^\n]*\n(?:\S+ +- [^\n]*\n)+\nCommit \d+[^\n]*\n(?:[^\n]*\n)?Commit \d+\. The branch is deleted/,
  );
});

test.run();
