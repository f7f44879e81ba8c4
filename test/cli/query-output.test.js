import { chmodSync, lstatSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { createFileSink } from "../../src/cli/query-output.ts";
import { withDelayedOpen } from "../support/delayed-open.js";
import { createProjectDirectory, createTestProject } from "../support/project.js";

test("an empty query, an unsupported format and an invalid path are rejected, and leave no file", async () => {
  const [project, outputDirectory] = [await createTestProject({}), createProjectDirectory()];
  for (const [sql, name, message] of [
    [" -- nothing\n;", "a.csv", "The query is empty"],
    ["SELECT 1", "a.parquet", "(FORMAT parquet)"],
    ["SELECT 1", "a.csv.gz", "cannot write a .gz file"],
    ["SELECT 1", "no/a.csv", `directory ${outputDirectory}/no does not exist`],
    ["SELECT 1", ".", "must name a file"],
    ["SELECT error('on purpose')", "a.csv", "on purpose"],
  ]) {
    const { status, stderr } = await project.cli("query", sql, "--output", join(outputDirectory, name));
    assert.equal([status, readdirSync(outputDirectory)], [2, []]);
    assert.match(stderr, message);
  }
});

test("a file is replaced atomically, and keeps its mode and the links to it", async () => {
  const outputDirectory = createProjectDirectory();
  const [file, link] = [join(outputDirectory, "file"), join(outputDirectory, "link")];
  writeFileSync(file, "old");
  chmodSync(file, 0o660);
  symlinkSync(file, link);
  async function* generateFailingText() {
    yield "half";
    throw new Error("cut");
  }
  assert.is(await createFileSink(link)(generateFailingText()).catch(({ message }) => message), "cut");
  assert.equal([readFileSync(file, "utf8"), readdirSync(outputDirectory)], ["old", ["file", "link"]]);
  await createFileSink(link)(["new"]);
  assert.equal(
    [readFileSync(file, "utf8"), statSync(file).mode & 0o777, lstatSync(link).isSymbolicLink()],
    ["new", 0o660, true],
  );
});

test("a failure before the temporary file is open leaves no file", async () => {
  const outputDirectory = createProjectDirectory();
  async function* generateFailingText() {
    yield "half";
    throw new Error("query failed");
  }
  const writeOutput = () =>
    createFileSink(join(outputDirectory, "a.csv"))(generateFailingText()).catch((error) => error);
  assert.is((await withDelayedOpen(writeOutput)).message, "query failed");
  assert.equal(readdirSync(outputDirectory), []);
});

test.run();
