// Repeats a run on a small disk with increasing free space, until it succeeds. Usage: full-disk.js DIRECTORY
import { rmSync, statfsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as assert from "uvu/assert";
import {
  assertReference,
  countVisibleLateFiles,
  createLateFile,
  createShopProject,
} from "../support/crash-recovery.js";
import { createTestProject, expectSuccess } from "../support/project.js";

const [mountDirectory] = process.argv.slice(2);
const project = await createTestProject({
  ...createShopProject({ lake: join(mountDirectory, "lake") }),
  ...createLateFile(1),
});
await expectSuccess(project.run());
project.write(createLateFile(2));

/** Fills the disk until only `blockCount` blocks are free. */
function setFreeBlocks(blockCount) {
  const fillerPath = join(mountDirectory, "ballast");
  rmSync(fillerPath, { force: true });
  const { bavail, bsize } = statfsSync(mountDirectory);
  writeFileSync(fillerPath, Buffer.alloc((bavail - blockCount) * bsize));
}

setFreeBlocks(0);
const { status, stderr } = await project.cli("run");
assert.is(status, 1);
assert.match(stderr, /^Cannot .*: the disk is full\n$/);

let failureCount = 0;
for (; failureCount < 30; failureCount++) {
  setFreeBlocks(failureCount);
  const error = await expectSuccess(project.run()).then(
    () => undefined,
    (thrown) => thrown,
  );
  if (!error) break;
  assert.match(error.message, /^[^\n]*(the disk is full|No space left on device)[^\n]*$/);
  assert.is(error.fault, "system");
  assert.ok([1, 2].includes(await countVisibleLateFiles(project)));
}
assert.ok(failureCount > 3 && failureCount < 30, `${failureCount} runs failed`);
await assertReference(project, 2);
