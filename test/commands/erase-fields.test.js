// An erasure follows the source field through later definitions, and does not reach unrelated fields.
import { createHash } from "node:crypto";
import { renameSync } from "node:fs";
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { TargetResolver } from "../../src/ingest/erasure/targets.ts";
import { createLakeSearch, findMatchingFiles } from "../support/erasure.js";
import { createTestProject, expectError, expectSuccess, formatDay, toCsv, toSchemaFile } from "../support/project.js";

const findErasedUser = createLakeSearch(/zelda/);

const defineEvent = (name, columns, source = '"in/*.csv"') =>
  `event("${name}", { time: "at", columns: { ${columns}, email: "varchar", at: "date" }, source: files(${source}) })`;
const toSchema = (...tables) => ({ "schemas/all.ts": toSchemaFile(...tables) });
const createRows = (dayNumber) => [`42,zelda,${formatDay(dayNumber)}`, `7,bob,${formatDay(dayNumber)}`];
const createFile = (dayNumber, field = "uid") => toCsv(`${field},email,at`, createRows(dayNumber));
const queryEmails = async (project, table, options) =>
  (await project.rows(`SELECT email FROM ${table} ORDER BY ALL`, options)).flat();

const readFailure = (reportPromise) =>
  reportPromise.then(
    ({ problems }) => problems.map(({ message }) => message).join("\n"),
    ({ message }) => message,
  );

async function createErasedProject(files, column = "user_id") {
  const project = await createTestProject(files);
  await expectSuccess(project.backfill());
  assert.ok((await project.erase(column, "42")).ok);
  return project;
}

const USER_ID = 'user_id: { type: "int", field: "uid" }';
const CUSTOMER_ID = 'customer_id: { type: "int", field: "uid" }';
const LATER_COLUMNS = {
  "a renamed column": ["t", CUSTOMER_ID],
  "a renamed column of another type": ["t", 'amount: { type: "double", field: "UID" }'],
  "a new table": ["other", 'uid: "bigint"'],
  "a new table that does not declare the field": ["other", 'note: { type: "varchar", optional: true }'],
};

for (const [description, [table, columns]] of Object.entries(LATER_COLUMNS)) {
  test(`erased records stay out of ${description}, with and without raw copies`, async () => {
    const sources = ['"in/*.csv"', '"unkept/*.csv", { keep: false }'];
    const defineTables = (name, columns) =>
      toSchema(...sources.map((source, index) => defineEvent(name + index, columns, source)));
    const project = await createErasedProject({
      ...defineTables("t", USER_ID),
      "in/1.csv": createFile(1),
      "unkept/1.csv": createFile(3),
    });
    project.write({ ...defineTables(table, columns), "in/2.csv": createFile(2), "unkept/2.csv": createFile(4) });
    await expectSuccess(project.backfill());
    for (const index of sources.keys()) assert.equal(await queryEmails(project, table + index), ["bob", "bob"]);
    assert.equal(await findErasedUser(project), []);
  });
}

test("erased records stay out of a new table over moved files, and out of a branch", async () => {
  const project = await createErasedProject({ ...toSchema(defineEvent("t", USER_ID)), "in/1.csv": createFile(1) });
  renameSync(join(project.dir, "in"), join(project.dir, "moved"));
  project.write({ ...toSchema(defineEvent("other", CUSTOMER_ID, '"moved/*.csv"')), "moved/2.csv": createFile(2) });
  await expectSuccess(project.backfill({ branch: "work" }));
  assert.equal(await queryEmails(project, "other", { branch: "work" }), ["bob", "bob"]);
  assert.equal(await findErasedUser(project), []);
});

test("an erasure follows a renamed column that is positional or computed", async () => {
  const defineTables = (name) =>
    toSchema(
      defineEvent("bare", `${name}: "int"`, '"bare/*.csv", { header: false }'),
      defineEvent("computed", `uid: "int", ${name}: { type: "int", sql: "uid + 0" }`),
    );
  const createFiles = (dayNumber) => ({
    [`bare/${dayNumber}.csv`]: toCsv(createRows(dayNumber)),
    [`in/${dayNumber}.csv`]: createFile(dayNumber),
  });
  const project = await createErasedProject({ ...defineTables("user_id"), ...createFiles(1) });
  project.write({ ...defineTables("customer_id"), ...createFiles(2) });
  await expectSuccess(project.backfill());
  for (const table of ["bare", "computed"]) assert.equal(await queryEmails(project, table), ["bob", "bob"]);
  assert.equal(await findErasedUser(project), []);
});

test("an erasure reaches a field that is not declared, and no unrelated field of the same name", async () => {
  const orders = defineEvent("orders", 'id: "int"', '"orders/*.csv"');
  const project = await createErasedProject({
    ...toSchema(
      defineEvent("users", 'user_id: { type: "int", field: "id" }'),
      defineEvent("visits", 'note: { type: "varchar", optional: true }', '"visits/*.csv"'),
      orders,
    ),
    "in/1.csv": createFile(1, "id"),
    "visits/1.csv": createFile(1, "user_id"),
    "orders/1.csv": toCsv("id,email,at", `42,ann,${formatDay(1)}`),
  });
  project.write({
    "visits/2.csv": createFile(2, "user_id"),
    "orders/2.csv": toCsv("id,email,at", `42,cy,${formatDay(2)}`),
  });
  await expectSuccess(project.backfill());
  assert.equal(await queryEmails(project, "orders"), ["ann", "cy"]);
  assert.equal(await findErasedUser(project), []);
});

test('a column "id" of several tables is erased only from the table that is named', async () => {
  const project = await createTestProject({
    ...toSchema(defineEvent("users", 'id: "int"'), defineEvent("orders", 'id: "int"', '"orders/*.csv"')),
    "in/1.csv": createFile(1, "id"),
    "orders/1.csv": toCsv("id,email,at", `42,ann,${formatDay(1)}`),
  });
  await expectSuccess(project.backfill());
  assert.match((await expectError(project.erase("id", "42"))).message, /Name the table: (users|orders)\.id or /);
  assert.ok((await project.erase("users.id", "42")).ok);
  project.write({ "in/2.csv": createFile(2, "id"), "orders/2.csv": toCsv("id,email,at", `42,cy,${formatDay(2)}`) });
  await expectSuccess(project.backfill());
  assert.equal(await queryEmails(project, "orders"), ["ann", "cy"]);
  assert.equal(await findErasedUser(project), []);
});

for (const options of ["{}", "{ keep: false }"]) {
  test(`a file stops once its column and field are both renamed, until the old name is listed, with files(..., ${options})`, async () => {
    const defineTables = (columns) =>
      toSchema(
        ...[
          ["t", columns],
          ["other", 'note: { type: "varchar", optional: true }'],
        ].map(([name, tableColumns]) => defineEvent(name, tableColumns, `"in/*.csv", ${options}`)),
      );
    const project = await createErasedProject({ ...defineTables(USER_ID), "in/1.csv": createFile(1) });
    project.write({
      ...defineTables('customer_id: { type: "int", field: "cid", optional: true }'),
      "in/2.csv": createFile(2, "cid"),
    });
    assert.match(await readFailure(project.backfill()), /in\/2.csv.*column "user_id".*add "uid" to the `field` list/);
    assert.equal(await findErasedUser(project), []);
    project.write(defineTables('customer_id: { type: "int", field: ["cid", "uid"] }'));
    await expectSuccess(project.backfill());
    for (const table of ["t", "other"]) assert.equal(await queryEmails(project, table), ["bob", "bob"]);
    assert.equal(await findErasedUser(project), []);
  });
}

test("an environment value in a source's SQL or options stays out of the ledger, and the erasure still holds", async () => {
  Object.assign(process.env, { FDE_TEST_PEPPER: "pepper-8f3a", FDE_TEST_NULL: "null-77c1" });
  const defineTable = (name) =>
    toSchema(
      defineEvent(
        "t",
        `uid: "int", ${name ? `${name}: { type: "varchar", sql: "md5(uid || '" + process.env.FDE_TEST_PEPPER + "')" }` : 'n: { type: "int", sql: "1" }'}`,
        '"in/*.csv", { nulls: process.env.FDE_TEST_NULL }',
      ),
    );
  const project = await createTestProject({ ...defineTable("digest"), "in/1.csv": createFile(1) });
  await expectSuccess(project.backfill());
  assert.ok((await project.erase("digest", createHash("md5").update("42pepper-8f3a").digest("hex"))).ok);
  project.write({ ...defineTable(undefined), "in/2.csv": createFile(2) });
  assert.match(await readFailure(project.backfill()), /"digest".*environment value.*Declare that column/);
  project.write(defineTable("renamed"));
  await expectSuccess(project.backfill());
  assert.equal(await queryEmails(project, "t"), ["bob", "bob"]);
  assert.equal(await findMatchingFiles(/zelda|pepper-8f3a|null-77c1/, join(project.dir, "lake")), []);
});

test("an erasure without sources requires a field of its name once no table has its column", () => {
  const erasure = { at: "2024-02-01", column: "user_id", salt: "s", hashes: { INTEGER: "h" }, globs: ["in/*"] };
  const findError = (name, fields) => {
    const readers = [{ table: { name: "t" }, glob: "in/*", spec: { columns: [{ name, fields }], options: {} } }];
    const { targets } = new TargetResolver([erasure], [], () => readers).resolveTargets(readers, { path: "in/1" });
    return targets[0].missingFieldError;
  };
  assert.match(findError("customer_id", ["uid"]), 'add "user_id" to the `field` list');
  assert.equal([findError("user_id", ["uid"]), findError("customer_id", ["uid", "user_id"])], [undefined, undefined]);
});

test("an erasure without sources applies to a field of its name, also in copies that were stored after it", () => {
  const erasure = { at: "2024-02-01", column: "user_id", salt: "s", hashes: { INTEGER: "h" }, globs: ["in/*"] };
  const resolveColumn = (name) => {
    const spec = { columns: [{ name, type: "INTEGER", fields: ["user_id"] }], options: {} };
    const readers = [{ table: { name: "t" }, glob: "in/*", spec }];
    const { targets, isClean } = new TargetResolver([erasure], []).resolveTargets(readers, { path: "in/1", hash: "" });
    const cleanFlags = ["2024-01-01", "2024-03-01"].map((at) => isClean({ path: "in/1", raw: "key", at }));
    return [targets.flatMap(({ erased }) => erased.map(({ column }) => column)), cleanFlags];
  };
  assert.equal(resolveColumn("user_id"), [["user_id"], [true, true]]);
  assert.equal(resolveColumn("customer_id"), [["customer_id"], [true, false]]);
});

test.run();
