// Compares entities with a model of the source database, whose state is a Map that each commit updates.
import { test } from "uvu";
import * as assert from "uvu/assert";
import { getCaseCount } from "../../support/cases.js";
import {
  createTestProject,
  expectSuccess,
  formatDay,
  listDays,
  toConfigFile,
  toJsonLines,
  toSchemaFile,
} from "../../support/project.js";
import { createSeededRandom } from "../../support/random.js";

const [FIRST_DAY, LAST_DAY] = [29, 34];
const [SECOND, MINUTE, HOUR] = [1000, 60_000, 3_600_000];
const KEY_COUNT = 5;

const getBinlogFile = (position) => `bin.${String(Math.floor(position / 1000)).padStart(6, "0")}`;

function encodeDebezium({ op, row, time, emitted }, source) {
  const images = op === "d" ? { before: { id: row.id } } : { after: row };
  return { op, ...images, ts_ms: emitted, source: { table: "t", ts_ms: time, ...source } };
}

function encodeMysql(event, hasGtid) {
  const { op, position, server, sequence, isIncremental } = event;
  const logFields = { file: getBinlogFile(position), pos: position % 1000, row: 0 };
  if (op === "r")
    return encodeDebezium(event, { server_id: 0, ...logFields, snapshot: isIncremental ? "incremental" : "true" });
  const gtid = hasGtid ? `3e11fa47-71ca-11e1-9e33-c80aa942956${server % 10}:${sequence}` : null;
  return encodeDebezium(event, { server_id: server, gtid, ...logFields });
}

function encodeMaxwell({ op, row, time, position, server }) {
  const type = { c: "insert", u: "update", d: "delete", r: "bootstrap-insert" }[op];
  const logFields = { position: `${getBinlogFile(position)}:${position % 1000}`, server_id: server, commit: true };
  return { table: "t", type, ts: time / SECOND, data: row, ...(op !== "r" && logFields) };
}

function encodeDms({ op, row, time, commitIndex }) {
  const operation = { c: "insert", u: "update", d: "delete", r: "load", t: "truncate-table" }[op];
  // DMS has no position here, and its microseconds tell apart the commits of one second.
  const timestamp = new Date(time).toISOString().replace("Z", `${String(commitIndex).padStart(3, "0")}Z`);
  return { data: row, metadata: { timestamp, operation } };
}

/** `minDowntime` is the shortest failover that the format's records can identify. */
const CONNECTORS = {
  postgres: {
    format: "debezium",
    minDowntime: HOUR + MINUTE,
    encode: (event) =>
      encodeDebezium(event, event.isIncremental ? { snapshot: "incremental", lsn: null } : { lsn: event.position }),
  },
  mysql: { format: "debezium", minDowntime: 20 * SECOND, encode: (event) => encodeMysql(event, false) },
  gtid: { format: "debezium", minDowntime: 20 * SECOND, encode: (event) => encodeMysql(event, true) },
  maxwell: { format: "maxwell", minDowntime: 20 * SECOND, encode: encodeMaxwell },
  dms: { format: "dms", minDowntime: 0, encode: encodeDms },
};

/** Simulates a database and its connector. Returns the connector's events, and the rows at the end of each day. */
function simulateDatabase(random, { format, minDowntime }) {
  const [rows, events, expectedRows] = [new Map(), [], []];
  let [now, position, server, sequence, commitIndex] = [0, 500_000, 1, 0, 0];
  const emit = (event) => events.push({ ...event, emitted: Math.max(now, events.at(-1)?.emitted ?? 0) + 1 });
  /** Commits a random change. A statement's time is that of its start, so it may be earlier than the last commit. */
  const commit = ({ mayDelete = true, maxDuration = 0 } = {}) => {
    const id = random(KEY_COUNT);
    const op = !rows.has(id) ? "c" : mayDelete && random(5) === 0 ? "d" : "u";
    const row = { id, v: `v${++commitIndex}` };
    if (op === "d") rows.delete(id);
    else rows.set(id, row);
    position += 10 + random(400);
    const time = now - (format === "dms" ? 0 : random(maxDuration + 1) * SECOND);
    return { op, row, time, position, server, sequence: ++sequence, commitIndex };
  };
  /** Reads a consistent view row by row. The changes that commit meanwhile are emitted afterwards. */
  const takeSnapshot = () => {
    now += 11 * MINUTE;
    const [view, isIncremental, concurrentChanges] = [[...rows.values()], random(2) === 0, []];
    const inFlight = random(2) ? [commit()] : [];
    const snapshotPosition = ++position;
    for (const row of view) {
      emit({ op: "r", row, time: now, position: snapshotPosition, isIncremental, commitIndex: 0 });
      now += (1 + random(90)) * SECOND;
      if (random(2)) concurrentChanges.push(commit());
      now += SECOND;
    }
    for (const change of [...inFlight, ...concurrentChanges]) emit(change);
  };
  const actions = [
    () => {
      now += minDowntime;
      [position, server, sequence] = [1000 + random(position), server + 1, 0];
    },
    takeSnapshot,
    // The connector misses changes, and a snapshot repairs them.
    () => {
      for (let count = 1 + random(3); count > 0; count--) commit({ mayDelete: false });
      now += HOUR;
      takeSnapshot();
    },
    () => {
      if (format === "maxwell") return;
      rows.clear();
      emit({ op: "t", time: now, position: ++position, server, sequence: ++sequence, commitIndex: ++commitIndex });
    },
  ];
  for (const day of listDays(FIRST_DAY, LAST_DAY)) {
    now = Date.parse(formatDay(day)) + HOUR;
    for (let stepCount = 8; stepCount > 0; stepCount--) {
      now += random(3) * random(600) * SECOND;
      for (let count = random(4); count > 0; count--) emit(commit({ maxDuration: 3 }));
      actions[random(10)]?.();
    }
    for (const { id, v } of [...rows.values()].sort((a, b) => a.id - b.id)) expectedRows.push([formatDay(day), id, v]);
  }
  return { events, expectedRows };
}

test("each day has the database's rows, after failovers, snapshots and truncates, in any arrival order", async () => {
  const tables = Object.entries(CONNECTORS).flatMap(([connectorName, connector]) =>
    listDays(1, getCaseCount(1, 12)).map((seed) => {
      const random = createSeededRandom(`${connectorName} ${seed}`);
      const { events, expectedRows } = simulateDatabase(random, connector);
      const redelivered = events.flatMap((event) =>
        event.op !== "r" && random(6) === 0 ? [{ ...event, emitted: event.emitted + HOUR }] : [],
      );
      const files = [[], [], [], []];
      for (const event of [...events, ...redelivered]) {
        const records = files[random(files.length)];
        records.splice(random(records.length + 1), 0, connector.encode(event));
      }
      return { name: `${connectorName}${seed}`, format: connector.format, files, expectedRows };
    }),
  );
  const defineEntity = ({ name, format }) => `entity("${name}", { mode: "incremental", key: "id",
    end: "${formatDay(LAST_DAY)}", columns: { id: "integer", v: "varchar" }, source: files("${name}/*"), changes: { format: "${format}" } })`;
  const project = await createTestProject({
    "fde.config.ts": toConfigFile({ start: formatDay(FIRST_DAY) }),
    "schemas/all.ts": toSchemaFile(...tables.map(defineEntity)),
  });
  const deliverFiles = (...fileIndexes) => {
    for (const { name, files } of tables)
      for (const index of fileIndexes) project.write({ [`${name}/${index}.jsonl`]: toJsonLines(files[index]) });
  };
  deliverFiles(1, 3);
  // Half of a log may leave an order unknown.
  await project.backfill();
  deliverFiles(0, 2);
  await expectSuccess(project.backfill());
  for (const { name, expectedRows } of tables)
    assert.equal(await project.rows(`SELECT ds, id, v FROM ${name} ORDER BY ds, id`), expectedRows, name);
});

test.run();
