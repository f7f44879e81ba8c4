import { existsSync, lchownSync, readdirSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { createProjectDirectory, createTestProject, formatDay, runCli } from "../support/project.js";
import { createOrdersFile, NOW, ORDERS } from "./support.js";

const splitNormalizedLines = (text) => text.split("\n").map((line) => line.split(/ +/).join(" "));

test("init writes a project on which the commands it suggests work, and never overwrites one", async () => {
  const cwd = createProjectDirectory();
  const init = await runCli(["init", "demo"], { cwd });
  assert.ok(init.stdout.endsWith('  cd demo\n  fde backfill\n  fde query "FROM revenue_daily_latest"\n'));
  assert.equal(readdirSync(join(cwd, "demo")).sort(), [".gitignore", "fde.config.ts", "landing", "schemas"]);
  const runInDemo = (...args) => runCli(["-C", "demo", ...args], { cwd });
  assert.equal(await runInDemo("check"), { status: 0, stdout: "4 tables, no errors.\n", stderr: "" });
  assert.is((await runInDemo("backfill")).status, 0);
  const { stdout } = await runInDemo(
    "query",
    "SELECT category, revenue FROM revenue_7d_latest ORDER BY 1",
    "--format=csv",
  );
  assert.is(stdout, "category,revenue\nbakery,17.40\ncoffee,21.40\ntea,9.60\n");
  const status = await runInDemo("status", "--check");
  assert.equal([status.status, /waiting|late/.test(status.stdout)], [0, false]);
  const secondInit = await runCli(["init", "demo"], { cwd });
  assert.is(secondInit.status, 2);
  assert.match(secondInit.stderr, "fde.config.ts exists already");
});

test("a command finds the project from a subdirectory, and uses -C without searching", async () => {
  const { dir, write } = await createTestProject(ORDERS);
  write({ "in/deep/users.csv": "id\n1\n" });
  const runInSubdirectory = (...args) => runCli(args, { cwd: join(dir, "in/deep") });
  assert.is((await runInSubdirectory("init", "--from", "users.csv")).status, 0);
  assert.is((await runInSubdirectory("backfill", ...NOW)).status, 0);
  assert.is((await runInSubdirectory("query", "FROM users", "--format=csv")).stdout, "id\n1\n");
  assert.equal(readdirSync(join(dir, "in/deep")), ["users.csv"]);
  assert.match((await runInSubdirectory("check", "-C", ".")).stderr, "There is no fde.config.ts");
  await runInSubdirectory("retract", "users.csv", ...NOW);
  await runInSubdirectory("retract", "--undo", "in/deep/users.csv", ...NOW);
  const log = JSON.parse((await runInSubdirectory("log", "--json")).stdout).map(({ command }) => command);
  assert.equal(log, ["retract --undo in/deep/users.csv", "retract in/deep/users.csv", "backfill"]);
  assert.is((await runInSubdirectory("init")).status, 0);
  assert.is((await runInSubdirectory("check")).stdout, "4 tables, no errors.\n");
});

test("a path in an argument is relative to the working directory", async () => {
  const { dir, cli, write } = await createTestProject(ORDERS);
  const runInSubdirectory = (...args) => runCli([...args, ...NOW], { cwd: join(dir, "landing") });
  await cli("backfill", ...NOW);
  assert.is(JSON.parse((await runInSubdirectory("status", "--lake", "../lake", "--json")).stdout).commit, 1);
  assert.is(JSON.parse((await runInSubdirectory("status", "-C", "..", "--lake", "lake", "--json")).stdout).commit, 1);
  await runInSubdirectory("query", "SELECT 1", "--output", "one.txt");
  assert.ok(existsSync(join(dir, "landing/one.txt")));
  write({ "landing/2.csv": null });
  assert.is((await runInSubdirectory("retract", "2.csv")).status, 0);
  assert.is(JSON.parse((await runInSubdirectory("log", "--json")).stdout)[0].command, "retract landing/2.csv");
});

test("a project's code runs in the project directory, and a query's SQL in the working directory", async () => {
  const { dir } = await createTestProject({
    ...ORDERS,
    "lake-name.txt": "named",
    "fde.config.ts": `import fs from "node:fs";
      export default {
        start: "${formatDay(1)}",
        lake: fs.readFileSync("lake-name.txt", "utf8"),
        hooks: { beforeRun: () => fs.writeFileSync("landing/4.csv", ${JSON.stringify(createOrdersFile(4, 40))}) },
      };`,
  });
  const runInSubdirectory = (...args) => runCli([...args, ...NOW], { cwd: join(dir, "schemas") });
  assert.is((await runInSubdirectory("backfill")).status, 0);
  assert.is((await runInSubdirectory("query", "COPY (SELECT sum(total) AS n FROM totals) TO 'n.csv'")).status, 0);
  assert.is(readFileSync(join(dir, "schemas/n.csv"), "utf8"), "n\n100\n");
});

// Only root can change a file's owner.
(process.getuid?.() === 0 ? test : test.skip)("another user's config or link is not run from below it", async () => {
  const { dir, write } = await createTestProject(ORDERS);
  write({ "theirs/fde.config.ts": 'throw new Error("It ran.");', "theirs/in/a.txt": "", "linked/in/a.txt": "" });
  symlinkSync(join(dir, "fde.config.ts"), join(dir, "linked/fde.config.ts"));
  for (const directory of ["theirs", "linked"]) {
    lchownSync(join(dir, directory, "fde.config.ts"), 65534, 65534);
    const { status, stderr } = await runCli(["check"], { cwd: join(dir, directory, "in") });
    assert.is(status, 2);
    assert.match(stderr, /^There is no fde\.config\.ts in .*in\. Pass the project directory with -C/);
  }
  assert.match((await runCli(["check"], { cwd: join(dir, "theirs") })).stderr, "It ran.");
  assert.match((await runCli(["check", "-C", ".."], { cwd: join(dir, "theirs/in") })).stderr, "It ran.");
});

test("a build exits 0 with its counts on stdout, and a repeat reports that there is nothing to build", async () => {
  const { cli } = await createTestProject(ORDERS);
  const first = await cli("backfill", ...NOW);
  assert.is(first.status, 0);
  assert.equal(splitNormalizedLines(first.stdout).slice(0, 3), ["table computed waiting", "orders 3 2", "totals 3 2"]);
  assert.match(first.stdout, /^Commit 1, in [\d.]+ s\.$/m);
  assert.is(
    (await cli("run", ...NOW)).stdout,
    'There is nothing to build.\nSome periods are waiting for data. "fde status" says for what.\n',
  );
  const counts = { computed: 0, reused: 0, failed: 0, blocked: 0, waiting: 2, fresh: 3, outdated: 0, removed: 0 };
  assert.equal(JSON.parse((await cli("run", "--json", ...NOW)).stdout), {
    ok: true,
    commit: null,
    dryRun: false,
    tables: { orders: counts, totals: counts },
    problems: [],
    notes: [],
  });
});

test("a bad row exits 1 and is named on stderr, while stdout stays JSON and the other days commit", async () => {
  const { cli } = await createTestProject({ ...ORDERS, "landing/2.csv": createOrdersFile(2, "lots") });
  const { status, stdout, stderr } = await cli("backfill", "--json", ...NOW);
  assert.is(status, 1);
  assert.match(stderr, /^orders 2024-01-02 failed: landing\/2\.csv: line 2: column "amount": "lots"/m);
  assert.match(stderr, /^totals 2024-01-02 blocked: orders 2024-01-02 failed$/m);
  const { ok, commit, tables, problems } = JSON.parse(stdout);
  assert.equal([ok, commit, tables.orders.failed, tables.totals.blocked, tables.totals.computed], [false, 1, 1, 1, 2]);
  assert.equal(
    problems.map(({ table, state, from }) => [table, state, from]),
    [
      ["orders", "failed", "2024-01-02"],
      ["totals", "blocked", "2024-01-02"],
    ],
  );
});

test("a usage error exits 2 with a message and no stack trace, and prints no result", async () => {
  const { cli } = await createTestProject(ORDERS);
  const cases = [
    [["backfil"], "Did you mean backfill?"],
    [["run", "--force"], "unknown option '--force'"],
    [["backfill", "total"], 'There is no table "total". Did you mean "totals"?'],
    [["backfill", "--from", "2024-02-30"], '--from must be a date such as 2022-12-01, but is "2024-02-30".'],
    [["status", "--now", "soon"], "--now must be a time"],
    [["query", "FROM totals"], 'Nothing is built yet: run "fde backfill".'],
    [["query", "SELEC 1"], "syntax error"],
    [["check", "-C", createProjectDirectory()], "There is no fde.config.ts"],
  ];
  for (const [args, message] of cases) {
    const { status, stdout, stderr } = await cli(...args);
    assert.equal([status, stdout], [2, ""], args.join(" "));
    assert.match(stderr, message);
    assert.not.match(stderr, /^\s+at |unexpected/m);
  }
});

test("invalid definitions exit 2, and are all listed on stderr and in the JSON", async () => {
  const invalidFiles = { "schemas/a.sql": "SELECT amont FROM orders", "schemas/b.sql": "FROM ordres" };
  const { status, stdout, stderr } = await (await createTestProject({ ...ORDERS, ...invalidFiles })).cli(
    "check",
    "--json",
  );
  assert.is(status, 2);
  assert.match(stderr, /^schemas\/a\.sql: a: .*amont/m);
  assert.match(stderr, /^schemas\/b\.sql: b: there is no table "ordres"\. Did you mean "orders"\?$/m);
  const { ok, problems } = JSON.parse(stdout);
  assert.equal([ok, problems.map(({ file }) => file).sort()], [false, Object.keys(invalidFiles)]);
});

test("a dry run reports definite and possible builds, with their reasons", async () => {
  const project = await createTestProject(ORDERS);
  await project.backfill();
  project.write({ "landing/late.csv": createOrdersFile(2, 5) });
  assert.equal((await project.cli("backfill", "--dry-run")).stdout.split("\n"), [
    "orders: compute 1",
    "  2024-01-02: its deliveries changed",
    "totals: compute up to 1",
    "  2024-01-02: orders is not up to date",
    "",
    "This was a dry run: nothing was changed.",
    "",
  ]);
});

test("check, status, query and a dry run neither create nor modify a lake", async () => {
  const project = await createTestProject(ORDERS);
  const lake = join(project.dir, "lake");
  const runReadOnlyCommands = async (sql) => {
    for (const args of [["check"], ["status"], ["query", sql], ["backfill", "--dry-run", "--force"]])
      assert.is((await project.cli(...args)).status, 0);
  };
  const listModifiedTimes = () =>
    [".", ...readdirSync(lake, { recursive: true }).sort()].map((path) => [path, statSync(join(lake, path)).mtimeMs]);
  await runReadOnlyCommands("SELECT 1");
  assert.not.ok(existsSync(lake));
  await project.backfill();
  project.write({ "landing/4.csv": createOrdersFile(4, 40) });
  const timesBefore = listModifiedTimes();
  await runReadOnlyCommands("FROM totals");
  assert.equal(listModifiedTimes(), timesBefore);
});

test("excess arguments are rejected with the likely fix, and nothing is built", async () => {
  const { cli } = await createTestProject(ORDERS);
  for (const [args, message] of [
    [["query", "FROM", "totals"], '"fde query" did not expect "totals". Put the whole query in quotes'],
    [["run", "totals"], '"fde run" did not expect "totals". It builds every table. To choose some, use "fde backfill'],
    [["branch", "trial"], '"fde branch" did not expect "trial". A branch begins when it is first written'],
  ]) {
    const { status, stdout, stderr } = await cli(...args, "--json", ...NOW);
    assert.is(status, 2);
    assert.match(stderr, message);
    assert.match(JSON.parse(stdout).error, message);
  }
  assert.is((await cli("log")).stdout, "The lake has no commit yet.\n");
});

test("promote reports success only if it switched the alias", async () => {
  const { cli } = await createTestProject({
    ...ORDERS,
    "schemas/totals_v2.sql": "SELECT 2 * sum(amount) AS total FROM orders",
    "schemas/totals_v3.sql": "SELECT max(error('no')::int) AS total FROM orders",
  });
  await cli("backfill", "totals", ...NOW);
  assert.not.match((await cli("promote", "totals_v2", "--dry-run", ...NOW)).stdout, "promoted");
  const failed = await cli("promote", "totals_v3", ...NOW);
  assert.is(failed.status, 1);
  assert.not.match(failed.stdout, "promoted");
  assert.match((await cli("promote", "totals_v2", ...NOW)).stdout, /^totals_v2 is promoted\. aliases\.json/m);
});

test("promote reports that it switched the alias even if a destination then fails", async () => {
  const { cli, write } = await createTestProject({
    ...ORDERS,
    "schemas/totals_v2.sql": "SELECT 2 AS total FROM orders",
  });
  await cli("backfill", ...NOW);
  const modelWithDestination = `/* fde\ndestinations:\n  - toFiles: out/{ds}.csv\n*/\n${ORDERS["schemas/totals.sql"]}`;
  write({ "schemas/totals.sql": modelWithDestination, out: "a file, where a directory is needed" });
  const { status, stdout, stderr } = await cli("promote", "totals_v2", ...NOW);
  assert.is(status, 1);
  assert.match(stderr, "toFiles(out/{ds}.csv)");
  assert.match(stdout, "totals_v2 is promoted.");
});

test.run();
