import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { writeChunksToFile } from "../../src/util/file-write.ts";
import { withDelayedOpen } from "../support/delayed-open.js";
import { createTempDirectory } from "../support/directories.js";

const directory = createTempDirectory();

async function* generateChunks(error) {
  yield "a";
  if (error) throw error;
  yield Buffer.from("b");
}

test("every chunk is written in order", async () => {
  const path = join(directory, "complete");
  await writeChunksToFile(path, generateChunks());
  assert.is(readFileSync(path, "utf8"), "ab");
});

test("a path that cannot be opened rejects with the error of the open", async () => {
  const error = await writeChunksToFile(join(directory, "missing/file"), generateChunks()).catch((thrown) => thrown);
  assert.is(error.code, "ENOENT");
});

for (const [cause, sourceError, options, expectedName] of [
  ["a source error", new RangeError("source failed"), {}, "RangeError"],
  ["an abort", undefined, { signal: AbortSignal.abort() }, "AbortError"],
]) {
  test(`a file that is removed after ${cause} is not created again by a pending open`, async () => {
    const path = join(directory, expectedName);
    const error = await withDelayedOpen(() =>
      writeChunksToFile(path, generateChunks(sourceError), options).catch((thrown) => {
        rmSync(path, { force: true });
        return thrown;
      }),
    );
    assert.equal([error.name, existsSync(path)], [expectedName, false]);
  });
}

test.run();
