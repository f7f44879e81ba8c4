// New York repeats 01:00 to 02:00 on 2024-11-03. OLDER is 01:50 in the first occurrence, NEWER is 01:10 in the second.
import { test } from "uvu";
import * as assert from "uvu/assert";
import { entity, event, files } from "../../src/definition/builders.ts";
import { Engine } from "../../src/engine/engine.ts";
import { compileTables } from "../compiler/support.js";
import {
  createTestProject,
  expectSuccess,
  toConfigFile,
  toCsv,
  toJsonLines,
  toSchemaFile,
} from "../support/project.js";

const [OLDER, NEWER] = ["2024-11-03T05:50:00Z", "2024-11-03T06:10:00Z"];
const NOW = { now: "2024-12-04T12:00:00Z" };
const CONFIG = { "fde.config.ts": toConfigFile({ start: "2024-11-03", timezone: "America/New_York" }) };

/** Defines a keyed event, a snapshot event and an incremental entity, each ordered by `changed`. */
function defineTables(orderColumns, glob) {
  const source = `source: files("${glob}")`;
  const columns = `columns: { id: "int", status: "varchar", ${orderColumns} }`;
  return toSchemaFile(
    `event("keyed", { time: "changed", key: "id", order: "changed", ${columns}, ${source} })`,
    `event("whole", { time: "changed", mode: "snapshot", order: "changed", ${columns}, ${source} })`,
    `entity("state", { mode: "incremental", key: "id", columns: { id: "int", status: "varchar" }, ${source},
      end: "2024-11-03", changes: { columns: { ${orderColumns} }, time: "changed" } })`,
  );
}

async function getStatuses(project) {
  await expectSuccess(project.backfill({ ...NOW, allowEmpty: true, to: "2024-11-03" }));
  return (await project.rows(`SELECT ${["keyed", "whole", "state"].map((name) => `(SELECT status FROM ${name})`)}`))[0];
}

const toEpoch = (time) => Date.parse(time) / 1000;
const TIMESTAMP_FORMATS = {
  "UTC text": ['changed: "timestamp"', OLDER, NEWER],
  offsets: ['changed: "timestamp"', "2024-11-03 01:50:00-04:00", "2024-11-03 01:10:00-05:00"],
  "equal wall-clock times": ['changed: "timestamp"', "2024-11-03 01:30:00-04", "2024-11-03 01:30:00-05"],
  epoch: ['changed: { type: "timestamp", format: "epoch_s" }', toEpoch(OLDER), toEpoch(NEWER)],
  "a column zone": [
    'changed: { type: "timestamp", zone: "Europe/Berlin" }',
    "2024-11-03 06:50:00",
    "2024-11-03 07:10:00",
  ],
  nanoseconds: ['changed: "timestamp_ns"', "2024-11-03T05:50:00.123456789Z", "2024-11-03T06:10:00.123456789Z"],
  "a computed instant": [
    'raw: { type: "bigint", field: "changed" }, changed: { type: "timestamp", sql: "to_timestamp(raw)" }',
    toEpoch(OLDER),
    toEpoch(NEWER),
  ],
  "a computed timestamp": [
    'raw: { type: "timestamp", field: "changed" }, changed: { type: "timestamp", sql: "coalesce(raw, TIMESTAMP \'2024-01-01\')" }',
    OLDER,
    NEWER,
  ],
  "wall-clock times": ['changed: "timestamp"', "2024-11-03 01:10:00", "2024-11-03 01:50:00"],
};

for (const [name, [orderColumns, older, newer]] of Object.entries(TIMESTAMP_FORMATS)) {
  test(`the later instant wins in a repeated hour, given ${name}`, async () => {
    const project = await createTestProject({
      ...CONFIG,
      "schemas/t.ts": defineTables(orderColumns, "landing/*.csv"),
      "landing/a.csv": toCsv("id,status,changed", `1,newer,${newer}`),
      "landing/b.csv": toCsv("id,status,changed", `1,older,${older}`),
    });
    assert.equal(await getStatuses(project), ["newer", "newer", "newer"]);
  });
}

test("the later instant wins in a repeated hour, given Parquet instants", async () => {
  const project = await createTestProject({
    ...CONFIG,
    "schemas/t.ts": defineTables('changed: "timestamp"', "*.parquet"),
  });
  const engine = new Engine({ timezone: "UTC", tempDir: "" });
  for (const [file, status, time] of [
    ["a", "newer", NEWER],
    ["b", "older", OLDER],
  ]) {
    await engine.run(
      `COPY (SELECT 1 AS id, '${status}' AS status, TIMESTAMPTZ '${time}' AS changed) TO '${project.dir}/${file}.parquet'`,
    );
  }
  await engine.close();
  assert.equal(await getStatuses(project), ["newer", "newer", "newer"]);
});

test("a skipped wall-clock time stays before the times that follow the gap", async () => {
  const project = await createTestProject({
    ...CONFIG,
    "schemas/t.ts": defineTables('at: "date", changed: "timestamp"', "landing/*.csv")
      .replaceAll('time: "changed"', 'time: "at"')
      .replace('time: "at" }', 'time: "at", order: "changed" }'),
    "landing/a.csv": toCsv("id,status,at,changed", "1,newer,2024-11-03,2024-03-10 03:00:00"),
    "landing/b.csv": toCsv("id,status,at,changed", "1,older,2024-11-03,2024-03-10 02:30:00"),
  });
  assert.equal(await getStatuses(project), ["newer", "newer", "newer"]);
});

test("an entity keeps the order across months, with deletes and a bootstrap, and shows no extra column", async () => {
  const project = await createTestProject({
    ...CONFIG,
    "schemas/t.ts":
      toSchemaFile(`entity("state", { mode: "incremental", key: "id", columns: { id: "int", status: "varchar" },
      bootstrap: files("landing/first.csv"), source: files("landing/changes/{ds}.csv"),
      changes: { columns: { changed: "timestamp" }, order: "changed", deleted: "status = 'deleted'" } })`),
    "landing/first.csv": toCsv("id,status", "1,first", "4,first"),
    "landing/changes/2024-11-03.csv": toCsv(
      "id,status,changed",
      `1,newer,${NEWER}`,
      `2,older,${OLDER}`,
      `3,deleted,${NEWER}`,
    ),
    "landing/changes/2024-12-02.csv": toCsv(
      "id,status,changed",
      `1,older,${OLDER}`,
      `2,newer,${NEWER}`,
      `3,older,${OLDER}`,
    ),
  });
  await expectSuccess(project.backfill(NOW));
  const getState = (ds) => project.rows(`SELECT * EXCLUDE (ds) FROM state WHERE ds = '${ds}' ORDER BY id`);
  assert.equal(await getState("2024-12-01"), [
    [1, "newer"],
    [2, "older"],
    [4, "first"],
  ]);
  assert.equal(await getState("2024-12-02"), [
    [1, "newer"],
    [2, "newer"],
    [4, "first"],
  ]);
  const [change] = await project.query("FROM state_changes");
  assert.equal(Object.keys(change), ["id", "status", "changed", "_file", "_row", "ds"]);
});

test("a model test can give an entity's changes in a zone with a repeated hour", async () => {
  const project = await createTestProject({
    ...CONFIG,
    "schemas/t.ts": defineTables('changed: "timestamp"', "landing/*.csv"),
  });
  const changes = [
    { id: 1, status: "newer", changed: "2024-11-03 12:00:00" },
    { id: 1, status: "older", changed: "2024-11-03 11:00:00" },
  ];
  await project.assert({ table: "state", given: { state_changes: changes }, expect: [{ id: 1, status: "newer" }] });
});

test("a change stream without positions is ordered by instant", async () => {
  const createRecord = (status, time) => ({
    database: "shop",
    table: "t",
    type: "update",
    ts: toEpoch(time),
    data: { id: 1, status },
  });
  const project = await createTestProject({
    ...CONFIG,
    "schemas/t.ts":
      toSchemaFile(`entity("state", { mode: "incremental", key: "id", columns: { id: "int", status: "varchar" },
      source: files("landing/*.jsonl"), changes: { format: "maxwell" } })`),
    "landing/a.jsonl": toJsonLines([createRecord("newer", NEWER), createRecord("older", OLDER)]),
  });
  await expectSuccess(project.backfill({ ...NOW, allowEmpty: true }));
  assert.equal(await project.rows("SELECT DISTINCT status FROM state"), [["newer"]]);
});

test("an erased row keeps its delivery's rank by its instant", async () => {
  for (const [erasedTime, otherTime, expected] of [
    [NEWER, OLDER, "kept"],
    [OLDER, NEWER, "other"],
  ]) {
    const project = await createTestProject(
      {
        ...CONFIG,
        "schemas/t.ts": defineTables('changed: "timestamp"', "landing/*.csv"),
        "landing/a.csv": toCsv("id,status,changed", `1,erased,${erasedTime}`, "2,kept,2024-11-03T04:30:00Z"),
        "landing/b.csv": toCsv("id,status,changed", `3,other,${otherTime}`),
      },
      NOW,
    );
    await expectSuccess(project.backfill({ allowEmpty: true, to: "2024-11-03" }));
    await project.erase("id", "1");
    assert.equal(await project.rows("SELECT status FROM whole"), [[expected]]);
    assert.equal(await project.rows("SELECT id FROM state ORDER BY id"), [[2], [3]]);
  }
});

test("instants are read only for a timestamp order that can fall in a repeated hour", async () => {
  const source = files("landing/*.csv");
  const columns = { id: "int", at: "timestamp", updated: "timestamp", instant: "timestamptz" };
  const definitions = [
    ...["id", "at", "updated", "instant"].map((order) =>
      event(`by_${order}`, { time: "at", key: "id", order, columns, source }),
    ),
    entity("state", { mode: "incremental", key: "id", columns, source, changes: { time: "at" } }),
  ];
  const listTables = async (timezone) =>
    Object.values(await compileTables(definitions, { timezone }))
      .filter(({ reads = [] }) => reads.some(({ hasInstant }) => hasInstant))
      .map(({ name }) => name)
      .sort();
  assert.equal(await listTables("America/New_York"), ["by_at", "by_updated", "state$repeated"]);
  assert.equal(await listTables("America/Sao_Paulo"), ["by_updated", "state$repeated"]);
  for (const timezone of ["UTC", "Asia/Kolkata", "Asia/Tokyo"]) assert.equal(await listTables(timezone), []);
});

test.run();
