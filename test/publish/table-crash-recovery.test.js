// Iceberg and Delta tables, with a crash or a second writer at each request that a publisher makes.

import { cpSync, rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { FdeError } from "../../src/util/errors.ts";
import { LATE } from "../lake/support.js";
import { createMemoryDirectory } from "../support/directories.js";
import { listFiles } from "../support/format.js";
import { createTestProject, expectSuccess, toConfigFile, toSchemaFile } from "../support/project.js";
import { interceptStore, isWrite } from "../support/stores.js";
import { assertPublished, FORMAT_READERS, readCommittedFiles } from "../support/table-formats.js";
import { createDailySalesFiles, defineSales } from "../support/tables.js";

const root = createMemoryDirectory();
const [lake, savedLake] = [join(root, "lake"), join(root, "saved")];

const createProject = (publish, ...tables) =>
  createTestProject(
    {
      "fde.config.ts": toConfigFile({ publish }),
      "schemas/all.ts": toSchemaFile(...tables),
      ...createDailySalesFiles([1, 3]),
    },
    { lake },
  );

const project = await createProject(["iceberg", "delta"], defineSales());
const hiveProject = await createProject(["hive"], defineSales());
const projectWithoutSales = await createProject(["iceberg", "delta"], defineSales().replace('"sales"', '"other"'));
await expectSuccess(project.run());
for (const writer of [project, hiveProject]) writer.write(LATE);
await expectSuccess(project.run());
cpSync(lake, savedLake, { recursive: true });
const STATES = [1, 2].map((seq) => readCommittedFiles(lake, "sales", seq).join());

/**
 * Runs `command` from commit 2 once for each request that `isSelected` accepts, then calls `check`. `intercept` wraps
 * every request, and its first argument is negative before that run's target request, 0 at it, and positive after it.
 */
async function runAtEachRequest(command, intercept, check, isSelected = () => true) {
  for (let targetIndex = 0; ; targetIndex++) {
    rmSync(lake, { recursive: true });
    cpSync(savedLake, lake, { recursive: true });
    let requestCount = 0;
    const wrapStore = interceptStore((name, perform, args) =>
      intercept(
        isSelected(name, args) ? requestCount++ - targetIndex : requestCount > targetIndex ? 1 : -1,
        name,
        perform,
        args,
      ),
    );
    await command({ wrapStore }).catch((error) => assert.is(error.message, "a crash"));
    if (requestCount <= targetIndex) return assert.ok(targetIndex > 3);
    await check(`request ${targetIndex}:`);
  }
}

/** Fails the target request and all later ones. If the target is a deletion, half of its keys are deleted first. */
async function injectCrash(offset, name, perform, [keys]) {
  if (offset < 0) return perform();
  if (offset === 0 && name === "delete") await perform(keys.filter((_, index) => index % 2 === 0));
  throw new FdeError("system", "a crash");
}

async function assertHeadPublished(label) {
  await assertPublished(lake, ["sales"], label);
  assert.equal((await project.verify()).findings, [], label);
  assert.equal(listFiles(join(lake, "_fde/intents")), ["forms-delta-iceberg-v2"], label);
}

/** Builds nothing, and only completes the publishing that other writers left unfinished. */
const finishPublishing = (writer = project) => writer.gc({ retention: "7d" });

for (const [name, command] of Object.entries({
  "a commit": (options) => project.rollback(1, options),
  gc: (options) => project.gc({ retention: "0h", ...options }),
})) {
  test(`after a crash at any step of ${name}, readers see a complete commit, and the next writer finishes`, () =>
    runAtEachRequest(
      command,
      injectCrash,
      async (label) => {
        for (const readFiles of Object.values(FORMAT_READERS))
          assert.ok(STATES.includes((await readFiles(lake, "sales")).join()), label);
        await finishPublishing();
        await assertHeadPublished(label);
      },
      isWrite,
    ));
}

test("a drop that crashes at any step can be rolled back", () =>
  runAtEachRequest(
    (options) => projectWithoutSales.drop(["sales"], options),
    injectCrash,
    async (label) => {
      await project.rollback(1);
      await assertHeadPublished(label);
    },
    isWrite,
  ));

test("disabling the formats survives a crash at any step, whether it is then finished or undone", async () => {
  const disableFormats = (options) => hiveProject.unpublish(["iceberg", "delta"], options);
  await runAtEachRequest(
    disableFormats,
    injectCrash,
    (label) => project.unpublish(["hive"]).then(() => assertHeadPublished(label)),
    isWrite,
  );
  await runAtEachRequest(
    disableFormats,
    injectCrash,
    async (label) => {
      await disableFormats();
      assert.equal([(await hiveProject.verify()).findings, listFiles(join(lake, "_fde/intents"))], [[], []], label);
    },
    isWrite,
  );
});

const isTableFormatRequest = (_, [key, to]) => /_fde\/(iceberg|delta)/.test(`${key}${to}`);

for (const [name, command] of Object.entries({
  "a publisher": (options) => project.rollback(1, options),
  "a drop": (options) => projectWithoutSales.drop(["sales"], options),
})) {
  test(`${name} that stalls at any step, while others commit and collect garbage, leaves the head published`, async () => {
    let concurrentWrites;
    const runConcurrentWrites = async () => {
      await project.rollback(2);
      await project.rollback(1);
      await project.rollback(2);
      await project.gc({ retention: "0h" });
    };
    const injectStall = async (offset, _, perform) => {
      if (offset === 0) concurrentWrites = runConcurrentWrites();
      if (offset >= 0) await concurrentWrites;
      return perform();
    };
    await runAtEachRequest(
      command,
      injectStall,
      assertHeadPublished,
      (name, args) => isWrite(name) && isTableFormatRequest(name, args),
    );
  });
}

test("a version whose response was lost is not created twice", async () => {
  const loseResponse = (name, perform) => (name === "create" ? perform().then(() => "unknown") : perform());
  rmSync(lake, { recursive: true });
  cpSync(savedLake, lake, { recursive: true });
  await project.rollback(1, { wrapStore: interceptStore(loseResponse) });
  await assertHeadPublished("");
  assert.is(listFiles(lake).filter((key) => /metadata\.json$|_delta_log.*json$/.test(key)).length, 8);
});

test.run();
