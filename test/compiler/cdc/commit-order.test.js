import { test } from "uvu";
import * as assert from "uvu/assert";
import { createLazy } from "../../../src/util/concurrency.ts";
import { createTestProject, formatDay, toJsonLines, toSchemaFile } from "../../support/project.js";

const NOON_MS = Date.parse(`${formatDay(1)}T12:00:00Z`);

/** `seconds` and `emittedSeconds` count from noon. */
const createEvent = (op, id, v, seconds, source, emittedSeconds) => ({
  op,
  after: { id, v },
  source: { table: "t", ts_ms: NOON_MS + seconds * 1000, ...source },
  ...(emittedSeconds !== undefined && { ts_ms: NOON_MS + emittedSeconds * 1000 }),
});
const createBinlogSource = (fileNumber, pos, extra) => ({ file: `bin.${fileNumber}`, pos, row: 0, ...extra });

/** Each case is a list of the arguments of `createEvent`, without the key. The value "new" was committed last. */
const DECIDED_CASES = {
  "a clock that steps back": [
    ["u", "old", 5, { lsn: 1 }],
    ["u", "new", 0, { lsn: 2 }],
  ],
  "a late time that the connector's order contradicts": [
    ["u", "old", 7200, { lsn: 1 }, 7201],
    ["u", "new", 0, { lsn: 2 }, 7202],
  ],
  "a statement that waited for a lock": [
    ["u", "old", 40, createBinlogSource(1, 900, { server_id: 1 })],
    ["u", "new", 0, createBinlogSource(2, 4, { server_id: 1 })],
  ],
  "a new cluster": [
    ["u", "old", 0, { lsn: 900 }],
    ["u", "new", 7200, { lsn: 5 }],
  ],
  "a new cluster within minutes, with a snapshot": [
    ["u", "old", 0, { lsn: 900 }],
    ["r", "old", 60, { lsn: 4 }],
    ["u", "new", 120, { lsn: 5 }],
  ],
  "a connector that moves to another replica": [
    ["u", "old", 0, createBinlogSource(9, 4, { server_id: 1, gtid: "ab-cd:tag:9" })],
    ["u", "new", 0, createBinlogSource(2, 4, { server_id: 1, gtid: "ab-cd:tag:10" })],
  ],
  "a MariaDB failover within a second": [
    ["u", "old", 0, createBinlogSource(9, 4, { server_id: 2, gtid: "0-2-99" })],
    ["u", "new", 0, createBinlogSource(2, 4, { server_id: 1, gtid: "0-1-100" })],
  ],
  "a change in flight that commits before its row is read": [
    ["r", "old", 600, { lsn: 50 }, 600],
    ["u", "new", 0, { lsn: 40 }, 900],
  ],
};

const QUICK_RESTART = [createEvent("u", 1, "old", 0, { lsn: 900 }), createEvent("u", 1, "new", 300, { lsn: 5 })];

const TABLES = {
  decided: {
    events: Object.values(DECIDED_CASES).flatMap((events, id) =>
      events.map(([op, ...rest]) => createEvent(op, id, ...rest)),
    ),
  },
  undecided: { events: QUICK_RESTART },
  restarted: { events: QUICK_RESTART, options: { logRestarts: [`${formatDay(1)}T13:01:00+01:00`] } },
  trusted: { events: QUICK_RESTART, options: { trustPositions: true } },
  tied: {
    events: [1, 2].map((server) =>
      createEvent("u", 1, `v${server}`, 0, createBinlogSource(1, 4, { server_id: server })),
    ),
  },
  overtaken: {
    events: [0, 5, 60].map((seconds) => createEvent("u", 1, `v${seconds}`, seconds, { lsn: seconds || 900 })),
  },
  truncated: { events: [createEvent("t", 1, null, 0, { lsn: 900 }), QUICK_RESTART[1]] },
};

const getBuiltProject = createLazy(async () => {
  const defineEntity = ([name, { options }]) => `entity("${name}", { mode: "incremental", key: "id",
    end: "${formatDay(1)}", columns: { id: "integer", v: "varchar" }, source: files("${name}/*"),
    changes: ${JSON.stringify({ format: "debezium", ...options })} })`;
  const project = await createTestProject({
    "schemas/all.ts": toSchemaFile(...Object.entries(TABLES).map(defineEntity)),
  });
  for (const [name, { events }] of Object.entries(TABLES))
    for (const [index, event] of events.entries()) project.write({ [`${name}/${index}.jsonl`]: toJsonLines([event]) });
  const { problems } = await project.backfill();
  return { ...project, getError: (name) => problems.find(({ table }) => table === name)?.message ?? "" };
});

test("the last commit wins wherever the records show which it is", async () => {
  const { rows, getError } = await getBuiltProject();
  assert.is(getError("decided"), "");
  const caseNames = Object.keys(DECIDED_CASES);
  assert.equal(
    (await rows("SELECT id, v FROM decided ORDER BY id")).map(([id, v]) => [caseNames[id], v]),
    caseNames.map((name) => [name, "new"]),
  );
});

test("an unknown order fails with the key, both files and both options", async () => {
  assert.match(
    (await getBuiltProject()).getError("undecided"),
    /changes to id = 1 is unknown: one in undecided\/0.jsonl \(2024-01-01T12:00:00.000Z, position 900\/s\) and one in undecided\/1.jsonl .*logRestarts.*trustPositions/,
  );
});

test("logRestarts chooses the later time, and trustPositions the higher position", async () => {
  const { rows } = await getBuiltProject();
  assert.equal(await rows("SELECT restarted.v, trusted.v FROM restarted, trusted"), [["new", "old"]]);
});

test("changes from two servers at one time fail", async () => {
  assert.match((await getBuiltProject()).getError("tied"), /tied\/0.jsonl.*tied\/1.jsonl.*different servers/);
});

test("a restart within the clock's tolerance fails at the key's next change", async () => {
  assert.match((await getBuiltProject()).getError("overtaken"), /overtaken\/0.jsonl.*overtaken\/2.jsonl.*logRestarts/);
});

test("a change that may precede or follow a truncate fails", async () => {
  assert.match((await getBuiltProject()).getError("truncated"), /id = 1 is unknown.*logRestarts/);
});

test.run();
