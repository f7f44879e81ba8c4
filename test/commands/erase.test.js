import { cpSync } from "node:fs";
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { openStore } from "../../src/storage/registry.ts";
import { getCaseCount } from "../support/cases.js";
import { createLakeSearch, downloadStore, findMatchingFiles } from "../support/erasure.js";
import { withMinio } from "../support/minio.js";
import {
  createProjectDirectory,
  createTestProject,
  expectError,
  expectSuccess,
  formatDay,
  getPartitionCounts,
  listDays,
  toConfigFile,
  toCsv,
  toSchemaFile,
} from "../support/project.js";
import { failStoreOperations, isWrite } from "../support/stores.js";
import { createSalesFile, defineSales, totals } from "../support/tables.js";

const ERASED_PATTERN = /zelda|8675309007/i;
const ERASED_ID = "8675309007";

const users = `entity("users", { mode: "snapshot", key: "user_id", columns: { user_id: "bigint", email: "varchar" },
  source: files("landing/users/{ds}.csv") })`;
const defineClicks = (
  options = "{}",
) => `event("clicks", { time: "at", columns: { user_id: "bigint", at: "date", n: "int" },
  source: files("landing/clicks/*.csv", ${options}) })`;
const defineSqlModel = (name, sql) => `model("${name}", { sql: ${JSON.stringify(sql)} })`;
const uppercaseModel = `model("loud", { from: "users", stages: [map({ reads: ["email"], columns: { shout: "varchar" },
  fn: ({ email }) => ({ shout: email.toUpperCase() }) })] })`;

const createUsersDump = (dayNumber, hasErasedUser = true) =>
  toCsv(
    "user_id,email,note",
    `1,ann@a.org,${dayNumber}`,
    hasErasedUser ? `00${ERASED_ID},zelda@z.org,x` : [],
    `2,bob@b.org,${dayNumber}`,
  );
const createClicksFile = (dayNumber, hasErasedUser) =>
  toCsv(
    "user_id,at,n",
    `1,${formatDay(dayNumber)},1`,
    hasErasedUser ? `${ERASED_ID},${formatDay(dayNumber)},100` : [],
    `2,${formatDay(dayNumber)},2`,
  );
const createLandingFiles = (dayCount, hasErasedUser = true) =>
  Object.fromEntries(
    listDays(1, dayCount).flatMap((dayNumber) => [
      [`landing/users/${formatDay(dayNumber)}.csv`, createUsersDump(dayNumber, hasErasedUser)],
      [`landing/clicks/${dayNumber}.csv`, createClicksFile(dayNumber, hasErasedUser && dayNumber === 2)],
    ]),
  );

const findErasedUser = createLakeSearch(ERASED_PATTERN);
const readAllRows = (project, tables) => Promise.all(tables.map((name) => project.rows(`FROM ${name} ORDER BY ALL`)));

test("erasure removes a user from snapshots, events, versions, branches and map outputs, and from later deliveries", async () => {
  const tables = [
    users,
    defineClicks(),
    uppercaseModel,
    defineSqlModel("totals", "SELECT sum(n) AS n FROM clicks"),
    defineSqlModel("mail", "SELECT email FROM users"),
    defineSqlModel("mail_v2", "SELECT user_id, upper(email) AS email FROM users"),
  ];
  const project = await createTestProject({
    ...createLandingFiles(30),
    "schemas/all.ts": toSchemaFile(...tables),
    "schemas/gone.ts": toSchemaFile(defineSqlModel("gone", "SELECT email || '?' AS e FROM users")),
  });
  await expectSuccess(project.backfill());
  await expectSuccess(project.promote("mail_v2"));
  project.write({
    "schemas/gone.ts": null,
    "schemas/idea.ts": toSchemaFile(defineSqlModel("idea", "SELECT email || '!' AS e FROM users")),
  });
  await expectSuccess(project.backfill({ branch: "idea" }));
  project.write({ "schemas/idea.ts": null });
  const [tracesBefore, published, [{ commit }]] = [
    await findErasedUser(project),
    project.published(),
    await project.log(),
  ];
  for (const directory of ["raw", "objects", "memos"])
    assert.ok(
      tracesBefore.some((path) => path.includes(`_fde/${directory}/`)),
      directory,
    );

  const plan = await project.erase("USER_ID", ERASED_ID, { dryRun: true });
  assert.equal([plan.deliveries.length, plan.branches, plan.undefinedTables], [31, ["idea"], ["gone"]]);
  assert.ok(plan.unreached.some(({ where }) => where === "landing/clicks/2.csv"));
  assert.not.ok((await project.erase("user_id", ERASED_ID, { confirm: () => false })).ok);
  assert.equal([await findErasedUser(project), (await project.log())[0].commit], [tracesBefore, commit]);

  const erased = await project.erase("user_id", `0${ERASED_ID}`);
  assert.equal([erased.ok, erased.removed], [true, []]);
  assert.equal(erased.rebuilt, { users: 30, clicks: 1, loud: 30, totals: 1, mail_v1: 30, mail_v2: 30 });
  assert.equal(await findErasedUser(project), []);
  const unaffectedKey = `clicks/ds=${formatDay(3)}/data.parquet`;
  assert.is(project.published()[unaffectedKey], published[unaffectedKey]);
  assert.match((await expectError(project.query("FROM users", { at: commit }))).message, "gc has removed");

  const reference = await createTestProject({
    ...createLandingFiles(30, false),
    "schemas/all.ts": toSchemaFile(...tables),
  });
  await expectSuccess(reference.backfill());
  await expectSuccess(reference.promote("mail_v2"));
  const names = ["users", "clicks", "loud", "totals", "mail", "mail_v1", "mail_v2"];
  const expected = await readAllRows(reference, names);
  assert.equal([expected[0].length, await readAllRows(project, names)], [60, expected]);
  assert.is((await expectSuccess(project.run())).commit, null);
  assert.equal((await project.verify()).findings, []);

  project.write({
    "landing/clicks/again.csv": createClicksFile(2, true),
    [`landing/users/${formatDay(5)}.csv`]: createUsersDump(5),
  });
  await expectSuccess(project.backfill({ force: true }));
  assert.equal(await readAllRows(project, names), expected);
  project.write({
    [`landing/users/${formatDay(31)}.csv`]: createUsersDump(31),
    "landing/clicks/31.csv": createClicksFile(31, true),
  });
  await expectSuccess(project.run());
  assert.equal(await project.rows("SELECT user_id FROM users_latest ORDER BY 1"), [[1], [2]]);
  assert.equal(await findErasedUser(project), []);
});

test("erasure removes the user from failed, outdated, emptied, retracted, superseded and quarantined data", async () => {
  const failsOnTwoRows = defineSqlModel(
    "picky",
    "SELECT max(email) AS e, CASE WHEN count(*) = 2 THEN error('two') END::INT AS n FROM users",
  );
  const quotesValueInError = defineSqlModel("quoting", "SELECT email::INT AS n FROM users WHERE user_id > 2");
  const createSchemaFile = (mailSql) =>
    toSchemaFile(
      users,
      defineClicks('{ onBadRow: "quarantine" }'),
      failsOnTwoRows,
      quotesValueInError,
      defineSqlModel("mail", mailSql),
    );
  const project = await createTestProject({
    ...createLandingFiles(2),
    [`landing/users/${formatDay(3)}.csv`]: toCsv("user_id,email", `${ERASED_ID},zelda@z.org`),
    "landing/clicks/bad.csv": toCsv(
      "user_id,at,n",
      `${ERASED_ID},${formatDay(1)},zelda`,
      `x,y,${ERASED_ID},zelda`,
      `3,${formatDay(1)},many`,
    ),
    "landing/clicks/test.csv": toCsv("user_id,at,n", `${ERASED_ID},${formatDay(1)},7`, `4,${formatDay(1)},4`),
    "schemas/all.ts": createSchemaFile("SELECT email FROM users"),
  });
  assert.match(JSON.stringify((await project.backfill()).problems), "zelda");
  await project.retract("landing/clicks/test.csv");
  project.write({
    "landing/clicks/2.csv": createClicksFile(2, false),
    "schemas/all.ts": createSchemaFile("SELECT 1 AS n FROM clicks"),
  });
  await project.run();

  const erased = await project.erase("user_id", ERASED_ID);
  assert.equal([erased.ok, erased.outdated], [true, ["mail"]]);
  assert.equal(
    erased.removed.map(({ table, partition }) => `${table} ${partition}`),
    [`picky ${formatDay(1)}`, `picky ${formatDay(2)}`],
  );
  assert.equal(await findErasedUser(project), []);
  assert.equal(await project.rows("SELECT record FROM clicks_rejects"), [[`3,${formatDay(1)},many`]]);
  assert.equal([await project.rows("FROM users_latest"), erased.rebuilt.users], [[], 3]);
  await project.retract("landing/clicks/test.csv", { undo: true });
  assert.is((await project.backfill({ tables: ["users"], force: true })).tables.users.failed, 0);
  assert.equal(await project.rows("SELECT user_id FROM clicks WHERE user_id > 2"), [[4]]);
});

test("an unreadable file that may contain the user aborts the erasure, unless dropUnreadable is set", async () => {
  const malformedCsv = `user_id,at,n\n${ERASED_ID},${formatDay(1)},"zelda\n`;
  const project = await createTestProject({
    ...createLandingFiles(2),
    "landing/clicks/broken.csv": malformedCsv,
    "landing/clicks/other.csv": toCsv("something,else", "1,2"),
    "schemas/all.ts": toSchemaFile(users, defineClicks()),
  });
  await project.run();
  const { message } = await expectError(project.erase("user_id", ERASED_ID));
  assert.match(message, /broken.csv: line 2 opens a quote.*--drop-unreadable/s);
  assert.not.match(message, "other.csv");
  assert.is((await project.log()).length, 1);
  assert.ok((await project.erase("user_id", ERASED_ID, { dropUnreadable: true })).ok);
  assert.match(
    JSON.stringify((await project.run()).problems),
    "broken.csv: it may contain erased records, so no raw copy is stored",
  );
  assert.equal(await findErasedUser(project), []);
  assert.equal(await project.rows("SELECT count(*) FROM clicks"), [[4]]);
});

test("files without a raw copy, and a column that is declared later, are filtered as they are read", async () => {
  const defineVisits = (columns) =>
    `event("visits", { time: "at", columns: { at: "date", ${columns} }, source: files("landing/visits.csv") })`;
  const project = await createTestProject({
    ...createLandingFiles(2),
    "schemas/all.ts": toSchemaFile(defineClicks("{ keep: false }"), defineVisits("")),
    "landing/visits.csv": toCsv("at,user_id", `${formatDay(1)},5`, `${formatDay(1)},6`),
  });
  await expectSuccess(project.run());
  const { unreached } = await project.erase("user_id", ERASED_ID);
  assert.equal(
    unreached.map(({ where }) => where),
    ["landing/clicks/2.csv", "visits", "elsewhere"],
  );
  await project.erase("user_id", "5");
  project.write({ "schemas/all.ts": toSchemaFile(defineClicks("{ keep: false }"), defineVisits('user_id: "int"')) });
  await expectSuccess(project.backfill({ force: true }));
  assert.equal(await project.rows("SELECT (SELECT sum(n) FROM clicks), (SELECT list(user_id) FROM visits)"), [
    [6, [6]],
  ]);
  assert.equal(await findErasedUser(project), []);
});

test("erasure removes no partition because a file without a raw copy changed earlier", async () => {
  const createClicksDelivery = (dayNumber, ...ids) => ({
    [`landing/clicks/${dayNumber}.csv`]: toCsv("user_id,at,n", ...ids.map((id) => `${id},${formatDay(dayNumber)},1`)),
  });
  const project = await createTestProject({
    "schemas/all.ts": toSchemaFile(defineClicks("{ keep: false }")),
    ...createClicksDelivery(1, 1),
    ...createClicksDelivery(2, 2, ERASED_ID),
  });
  await expectSuccess(project.run());
  project.write(createClicksDelivery(1, 1, 3));
  await expectSuccess(project.run());
  const { ok, removed } = await project.erase("user_id", ERASED_ID);
  assert.equal([ok, removed], [true, []]);
  assert.equal((await project.rows("SELECT user_id::INT FROM clicks ORDER BY ALL")).flat(), [1, 2, 3]);
});

const SMALL_PROJECT = {
  ...createLandingFiles(2),
  "schemas/all.ts": toSchemaFile(users),
  "schemas/mail.sql": "SELECT email FROM users",
};

test("a second erasure completes one that failed at any write to the store", async () => {
  const builtProject = await createTestProject(SMALL_PROJECT);
  await expectSuccess(builtProject.run());
  /** Erases in a copy of the project, whose store fails from write number `firstFailingWrite` on. */
  const attemptErasure = async (firstFailingWrite) => {
    const project = await createTestProject(SMALL_PROJECT);
    cpSync(join(builtProject.dir, "lake"), join(project.dir, "lake"), { recursive: true });
    let writeCount = 0;
    const wrapStore = failStoreOperations((name) => isWrite(name) && ++writeCount >= firstFailingWrite);
    const outcome = await project.erase("user_id", ERASED_ID, { wrapStore }).catch((error) => error.message);
    return { project, outcome, writes: writeCount };
  };
  const { writes: writeCount } = await attemptErasure(Infinity);
  const step = Math.ceil(writeCount / getCaseCount(4, writeCount));
  for (let firstFailingWrite = 1; firstFailingWrite <= writeCount; firstFailingWrite += step) {
    const { project, outcome } = await attemptErasure(firstFailingWrite);
    if (outcome !== "away") assert.equal([outcome.ok, await findErasedUser(project)], [true, []]);
    assert.ok((await project.erase("user_id", ERASED_ID)).ok);
    assert.equal(await findErasedUser(project), [], `write ${firstFailingWrite} of ${writeCount}`);
    assert.equal(await project.rows("SELECT count(*) FROM mail"), [[4]]);
  }
});

test("erase rejects invalid or unconfirmed calls, and retains history if the value never occurred", async () => {
  const project = await createTestProject(SMALL_PROJECT);
  await expectSuccess(project.run());
  const unconfirmed = await project.cli("erase", `user_id=${ERASED_ID}`);
  assert.equal([unconfirmed.status, /--yes/.test(unconfirmed.stderr)], [2, true]);
  assert.match((await expectError(project.erase("userid", ERASED_ID))).message, 'Did you mean "user_id"?');
  assert.match((await expectError(project.erase("user_id", "abc"))).message, "of type BIGINT");
  assert.match((await expectError(project.erase("user_id", ERASED_ID, { branch: "b" }))).message, "no --branch");
  assert.not.ok((await project.erase("user_id", "99")).purges);
  assert.equal(await project.rows("SELECT count(*) FROM users", { at: 1 }), [[6]]);
  assert.equal(getPartitionCounts(await project.run()), {});
  const { status, stdout, stderr } = await project.cli("erase", "email=zelda@z.org", "--yes");
  assert.is(status, 0, stderr);
  assert.match(stderr, "Remove 2 records from:");
  assert.match(stdout, /^Erased, at commit \d+\. Rebuilt 4 partitions.*Out of reach:.*a landing file/s);
  assert.equal(await findErasedUser(project), []);
});

test("erasure redacts a source function's rows, and the files that an uncommitted run left", async () => {
  const pulled = `entity("pulled", { mode: "static", columns: { user_id: "bigint" },
    source: rows(async function* () { yield { user_id: 1 }; yield { user_id: ${ERASED_ID} }; }) })`;
  const project = await createTestProject({ ...createLandingFiles(1), "schemas/all.ts": toSchemaFile(defineClicks()) });
  await expectSuccess(project.run());
  project.write({ "landing/clicks/2.csv": createClicksFile(2, true) });
  const wrapStore = failStoreOperations((name) => name === "create");
  await expectError(project.run({ wrapStore }));
  assert.ok((await findErasedUser(project)).length > 0);
  assert.equal((await project.erase("user_id", ERASED_ID)).deliveries, []);
  assert.equal(await findErasedUser(project), []);
  project.write({ "schemas/all.ts": toSchemaFile(defineClicks(), pulled) });
  await expectSuccess(project.run());
  assert.equal(
    [await project.rows("FROM pulled"), await findMatchingFiles(ERASED_PATTERN, join(project.dir, "lake"))],
    [[[1]], []],
  );
});

withMinio(test)("on S3, neither the bucket nor the local cache contains the user after an erasure", async (minio) => {
  const lake = `s3://${await minio.newBucket()}/lake`;
  const project = await createTestProject({ ...SMALL_PROJECT, "fde.config.ts": toConfigFile({ lake }) });
  await expectSuccess(project.run());
  const store = await openStore(lake, { cacheDir: createProjectDirectory() });
  const cacheDirectory = join(project.dir, ".fde");
  assert.ok((await findMatchingFiles(ERASED_PATTERN, cacheDirectory)).length > 0);
  assert.ok((await project.erase("user_id", ERASED_ID)).ok);
  assert.equal(await findMatchingFiles(ERASED_PATTERN, await downloadStore(store), cacheDirectory), []);
  assert.equal(await project.rows("SELECT count(*) FROM mail"), [[4]]);
  await store.close();
});

test("days that only the erased rows had marked as complete stay built", async () => {
  const project = await createTestProject({
    "schemas/t.ts": toSchemaFile(defineSales(), totals),
    "landing/sales/a.csv": createSalesFile([1, 1, 1], [2, 3, 2]),
  });
  await expectSuccess(project.run());
  await project.erase("id", "2");
  await expectSuccess(project.backfill());
  assert.equal(await project.rows("SELECT n FROM totals ORDER BY ds"), [[1], [0], [0]]);
});

test.run();
