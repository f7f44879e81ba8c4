// Installs the last commit as a user would. Packing rebuilds dist/, so it happens in a clone.

import { execFile } from "node:child_process";
import { existsSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { createLazy } from "../src/util/concurrency.ts";
import { REPO } from "../test/support/command.js";
import { readOptionDocs } from "../test/support/editor.js";
import { createProjectDirectory } from "../test/support/project.js";
import { copyInto, runProgram } from "./support.js";

const runNpm = (cwd, ...args) => runProgram(cwd, "npm", ...args, "--prefer-offline", "--no-audit", "--no-fund");

/** Clones the repository, and links its node_modules to this one's. An install from a git URL installs its own. */
const getClone = createLazy(async () => {
  const directory = createProjectDirectory();
  await runProgram(directory, "git", "clone", "--quiet", REPO, ".");
  symlinkSync(join(REPO, "node_modules"), join(directory, "node_modules"));
  return directory;
});

/** Packs the clone, which builds it with the same script as "npm ci". */
const getTarball = createLazy(async () => {
  const target = createProjectDirectory();
  return join(target, (await runNpm(await getClone(), "pack", "--pack-destination", target)).trim().split("\n").at(-1));
});

const sharedInstallDirectory = createProjectDirectory();

/** Installs `spec` over any earlier installation, whose dependencies are reused. */
async function installPackage(spec) {
  for (const path of ["node_modules/fde", "node_modules/.bin/fde", "package.json", "package-lock.json", "demo"])
    rmSync(join(sharedInstallDirectory, path), { recursive: true, force: true });
  await runNpm(sharedInstallDirectory, "install", "--prefix", sharedInstallDirectory, spec);
  return sharedInstallDirectory;
}

const getTarballInstallation = createLazy(async () => installPackage(await getTarball()));

async function assertQuickStart(directory) {
  const [fde, demo] = [join(directory, "node_modules/.bin/fde"), join(directory, "demo")];
  assert.match(await runProgram(directory, fde, "init", "demo"), 'fde query "FROM revenue_daily_latest"');
  assert.match(await runProgram(demo, fde, "backfill"), "Commit 1");
  assert.is(
    await runProgram(demo, fde, "query", "FROM revenue_daily_latest ORDER BY category", "--format", "csv"),
    "category,orders,revenue,ds\nbakery,1,5.80,2024-01-03\ncoffee,2,10.10,2024-01-03\ntea,1,6.40,2024-01-03\n",
  );
}

test("installed from npm pack, init, backfill and query work", async () =>
  assertQuickStart(await getTarballInstallation()));

test("installing the tarball prints no engine warning, and installs no test-only Parquet reader", async () => {
  const installDirectory = createProjectDirectory();
  const flags = ["--prefix", installDirectory, "--loglevel=warn", "--prefer-offline", "--no-audit", "--no-fund"];
  const { stderr } = await promisify(execFile)("npm", ["install", ...flags, await getTarball()], {
    cwd: installDirectory,
  });
  assert.not.match(stderr, "EBADENGINE");
  assert.ok(existsSync(join(installDirectory, "node_modules/fde")));
  assert.not.ok(existsSync(join(installDirectory, "node_modules/@dsnp/parquetjs")));
});

test("the installed types accept the example and the template, and catch mistakes", async () => {
  const directory = join(await getTarballInstallation(), "typed");
  copyInto(join(directory, "example"), join(await getClone(), "schemas"));
  copyInto(join(directory, "template"), join(await getClone(), "template"));
  writeFileSync(
    join(directory, "use.mts"),
    `import { entity, files, lookup, model, openProject } from "fde";
    const report = await (await openProject(".")).backfill({ from: "2022-12-01", dryRun: true });
    export const commit: number | null = report.commit;
    // @ts-expect-error
    model("m", { from: "t", grain: "week" });
    // @ts-expect-error
    model("m", { from: "t", sql: "FROM t" });
    // @ts-expect-error
    model("m", { sql: "FROM t", stages: [] });
    // @ts-expect-error
    lookup("t", { on: "id", colums: ["a"] });
    // @ts-expect-error
    entity("e", { mode: "incremental", columns: { id: "int" }, source: files("e.csv") });`,
  );
  const compilerOptions = { target: "ES2023", module: "NodeNext", strict: true, noEmit: true, skipLibCheck: true };
  writeFileSync(join(directory, "tsconfig.json"), JSON.stringify({ compilerOptions }));
  assert.is(await runProgram(directory, join(REPO, "node_modules/.bin/tsc")), "");
});

test("an editor has help for every option of the installed builders", async () => {
  const getOptionDocs = readOptionDocs(join(await getTarballInstallation(), "node_modules/fde/dist/types/index.d.ts"));
  const builders = "event entity model files postgres rows lookup rollup map dedupe aggregate toPostgres toFiles";
  assert.equal(
    builders
      .split(" ")
      .flatMap((name) => getOptionDocs(name).flatMap(([option, help]) => (help ? [] : `${name}: ${option}`))),
    [],
  );
  assert.is(new Map(getOptionDocs("event")).get("time"), "The column that determines a row's period.");
  assert.is(new Map(getOptionDocs("defineConfig")).get("start"), "The first day of history.");
});

test("installed from a git URL, init, backfill and query work", async () =>
  assertQuickStart(await installPackage(`git+${pathToFileURL(await getClone())}`)));

test("in a fresh clone, npm start builds the example, and a second one finds nothing to build", async () => {
  await getTarball();
  const [first, second] = [await runNpm(await getClone(), "start"), await runNpm(await getClone(), "start")];
  assert.match(first, "Commit 1");
  assert.match(second, "There is nothing to build.");
  for (const output of [first, second]) assert.match(output, /^enterprise .* 2022-12-31$/m);
});

test.run();
