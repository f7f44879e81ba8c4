import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { createLazy } from "../../../src/util/concurrency.ts";
import { listFiles } from "../../support/format.js";
import { createTestProject, expectSuccess, formatDay, toJsonLines, toSchemaFile } from "../../support/project.js";

const NOON_MS = Date.parse(`${formatDay(1)}T12:00:00Z`);

const createDocument = (id, fields) => JSON.stringify({ _id: { $oid: id }, ...fields });
const createEvent = (op, ord, fields) => ({
  op,
  before: null,
  after: null,
  ...fields,
  source: { connector: "mongodb", db: "shop", collection: "users", ts_ms: op === "r" ? 0 : NOON_MS, ord },
  ts_ms: op === "r" ? NOON_MS - 60_000 : NOON_MS,
});
const createMessage = (id, value) => ({ key: { id: JSON.stringify({ $oid: id }) }, value });
const createUpdate = (ord, updatedFields, extra) =>
  createEvent("u", ord, { updateDescription: { updatedFields: JSON.stringify(updatedFields), ...extra } });

const USER = { n: { $numberLong: "9007199254740993" }, seen: { $date: 1000 }, home: { city: "Oslo" }, tags: ["a"] };
const COLUMNS = {
  id: { type: "varchar", field: "_id" },
  n: "bigint",
  seen: "timestamp",
  city: { type: "varchar", field: "home.city" },
  tags: "varchar[]",
};

const RECORDS_BY_TABLE = {
  users: [
    createMessage("b", createUpdate(10, { "home.city": "Rome" }, { removedFields: ["tags"] })),
    createMessage("b", createUpdate(9, { home: { city: "Bern" }, seen: { $date: { $numberLong: "-1000" } } })),
    ...["a", "b", "c", "d", "e"].map((id) => createEvent("r", -1, { after: createDocument(id, USER) })),
    createEvent("d", 1, { before: createDocument("c", USER) }),
    createMessage("d", createEvent("d", 2)),
    createMessage("d", null),
    // As kcat writes a message, with the converter's schemas enabled.
    {
      key: JSON.stringify({ schema: {}, payload: createMessage("e").key }),
      payload: JSON.stringify({ schema: {}, payload: createEvent("d", 3) }),
    },
  ],
  keyless: [createEvent("d", 1)],
  patched: [createMessage("a", createUpdate(1, { "tags.1": "b" }))],
};

const getBuiltProject = createLazy(async () => {
  const defineEntity = (name) => `entity("${name}", { mode: "incremental", key: "id", end: "${formatDay(1)}",
    columns: ${JSON.stringify(COLUMNS)}, source: files("${name}.jsonl"), changes: { format: "debezium", table: "shop.users" } })`;
  const project = await createTestProject({
    "schemas/all.ts": toSchemaFile(...Object.keys(RECORDS_BY_TABLE).map(defineEntity)),
  });
  for (const [name, records] of Object.entries(RECORDS_BY_TABLE))
    project.write({ [`${name}.jsonl`]: toJsonLines(records) });
  const { problems } = await project.backfill();
  return { ...project, getError: (name) => problems.find(({ table }) => table === `${name}_changes`)?.message ?? "" };
});

test("documents have plain values, updates apply in order, and a delete is identified by its key or pre-image", async () => {
  const { rows, getError } = await getBuiltProject();
  assert.is(getError("users"), "");
  assert.equal(await rows("SELECT COLUMNS(* EXCLUDE (ds))::VARCHAR FROM users ORDER BY id"), [
    ["a", "9007199254740993", "1970-01-01 00:00:01", "Oslo", "[a]"],
    ["b", "9007199254740993", "1969-12-31 23:59:59", "Rome", null],
  ]);
});

test("a delete with no key and no pre-image is a bad row", async () => {
  assert.match((await getBuiltProject()).getError("keyless"), /line 1: it names no document/);
});

test("an update of part of a column is a bad row", async () => {
  assert.match((await getBuiltProject()).getError("patched"), /updates part of "tags".*change_streams_update_full/);
});

test("an erased value is removed from the pre-image of an update, which still applies", async () => {
  const before = createDocument("a", { email: "erased@example.com" });
  const project = await createTestProject({
    "schemas/all.ts": toSchemaFile(`entity("users", { mode: "incremental", key: "id", end: "${formatDay(1)}",
      columns: { id: { type: "varchar", field: "_id" }, email: "varchar" }, source: files("in.jsonl"), changes: { format: "debezium" } })`),
    "in.jsonl": toJsonLines([
      createEvent("c", 1, { after: before }),
      { key: null, value: JSON.stringify({ ...createUpdate(2, { email: "new@example.com" }), before }) },
    ]),
  });
  await expectSuccess(project.backfill());
  await project.erase("email", "erased@example.com");
  await expectSuccess(project.backfill());
  assert.equal(await project.rows("SELECT id, email FROM users"), [["a", "new@example.com"]]);
  const lake = join(project.dir, "lake");
  const leaks = listFiles(lake).filter((name) => readFileSync(join(lake, name)).includes("erased@example.com"));
  assert.equal(leaks, []);
});

test.run();
