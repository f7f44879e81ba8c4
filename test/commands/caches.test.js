import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { MANAGED_CACHES } from "../../src/commands/caches/registry.ts";
import { openStore } from "../../src/storage/registry.ts";
import { writeFile } from "../support/directories.js";
import { withMinio } from "../support/minio.js";
import {
  createProjectDirectory,
  createTestProject,
  expectSuccess,
  formatDay,
  toConfigFile,
  toSchemaFile,
} from "../support/project.js";
import { createDailySalesFiles, defineSales, totals } from "../support/tables.js";

/** The paths in a lake that are not caches. Add a path only if its files cannot be recomputed from the rest. */
const LAKE_STATE_PATHS = [
  ...["log", "meta", "objects", "raw", "intents", "repairs", "runs", "sent", "iceberg", "delta"].map(
    (name) => `_fde/${name}/`,
  ),
  // Published tables.
  ...["sales/", "totals/", "doubled/"].flatMap((prefix) => [prefix, prefix.replace("/", "_latest/")]),
  ...["views.sql", "views-live.sql"],
];

const doubled = `model("doubled", { from: "sales",
  stages: [map({ reads: "amount", columns: { twice: "int" }, fn: ({ amount }) => ({ twice: 2 * amount }) })] })`;

const isUnderPath = (file, path) => (path.endsWith("/") ? file.startsWith(path) : file === path);

const listCachePaths = (root) => MANAGED_CACHES.filter((cache) => cache.root === root).map(({ path }) => path);

/** Returns the files in the lake and in `.fde/`. */
async function listFiles(project, lake) {
  const store = await openStore(lake, { cacheDir: createProjectDirectory() });
  const lakeKeys = (await store.list("")).map(({ key }) => key);
  await store.close();
  const cacheDirectory = join(project.dir, ".fde");
  const localPaths = readdirSync(cacheDirectory, { recursive: true }).filter((path) =>
    statSync(join(cacheDirectory, path)).isFile(),
  );
  return { lakeKeys, localPaths };
}

function findUnlistedFiles({ lakeKeys, localPaths }) {
  const excludePaths = (files, paths) => files.filter((file) => !paths.some((path) => isUnderPath(file, path)));
  return [
    ...excludePaths(lakeKeys, [...LAKE_STATE_PATHS, ...listCachePaths("lake")]),
    ...excludePaths(localPaths, [".gitignore", ...listCachePaths("local")]),
  ];
}

async function createUsedProject(settings) {
  const project = await createTestProject(
    {
      "fde.config.ts": toConfigFile({ publish: ["hive", "iceberg", "delta"], ...settings }),
      "schemas/all.ts": toSchemaFile(defineSales(), totals, doubled),
      ...createDailySalesFiles([1, 2]),
    },
    { now: formatDay(5) },
  );
  await expectSuccess(project.backfill());
  project.write(createDailySalesFiles([2, 3]));
  await expectSuccess(project.run());
  await expectSuccess(project.run());
  await project.status();
  await project.query("FROM totals");
  assert.equal((await project.verify({ recompute: true })).findings, []);
  return project;
}

test("every cache that commands leave in a local lake or in .fde/ is a managed cache", async () => {
  const project = await createUsedProject();
  const lake = join(project.dir, "lake");
  const files = await listFiles(project, lake);
  assert.equal(findUnlistedFiles(files), []);
  for (const prefix of ["_fde/results/", "_fde/surveys/", "_fde/memos/"]) {
    assert.ok(
      files.lakeKeys.some((key) => key.startsWith(prefix)),
      `the project must fill ${prefix}`,
    );
  }

  writeFile(join(lake, "_fde/unlisted/entry.json"), "{}");
  writeFile(join(project.dir, ".fde/unlisted.json"), "{}");
  assert.equal(findUnlistedFiles(await listFiles(project, lake)), ["_fde/unlisted/entry.json", "unlisted.json"]);
});

withMinio(test)("every cache that commands leave in an S3 lake or in .fde/ is a managed cache", async (minio) => {
  const lake = `s3://${await minio.newBucket()}/lake`;
  const files = await listFiles(await createUsedProject({ lake }), lake);
  assert.equal(findUnlistedFiles(files), []);
  assert.ok(files.localPaths.some((path) => path.startsWith("s3/objects/")));
});

test.run();
