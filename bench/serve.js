// Compares `fde serve` to `fde query` and to PostgreSQL, on the shop. FDE_BENCH_SHOP=small selects the smaller one.
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { devNull } from "node:os";
import pg from "pg";
import { queryText, startServe } from "../test/support/serve.js";
import { getMedian, importTestSupport, measureMedian, printHeading, printResult, ROUNDS, timeCli } from "./measure.js";
import { createShopProject, generateShop } from "./shop.js";

const LATEST_SQL = "SELECT * FROM arr_latest";
/** The streamed rows are those of the fewest first days that have this many. */
const MIN_STREAM_ROWS = 1_000_000;
const CLIENT_COUNT = 50;
const ACTIVITY_COLUMNS = `event_id bigint, user_id bigint, activity_type text, platform text, amount numeric(12,2), page text,
  event_timestamp timestamp, ds date, hour integer`;

async function timeCall(callback) {
  const startedAt = performance.now();
  await callback();
  return { seconds: (performance.now() - startedAt) / 1000 };
}

async function timeMedian(count, callback) {
  const results = [];
  while (results.length < count) results.push(await timeCall(callback));
  return getMedian(results);
}

/** Returns the sum of the peak memory of process `pid` and of its children, where Linux reports it. */
function readPeakMiB(pid) {
  const childrenPath = `/proc/${pid}/task/${pid}/children`;
  if (!existsSync(childrenPath)) return undefined;
  const readPeak = (id) => Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${id}/status`, "utf8"))[1]) / 1024;
  return [pid, ...(readFileSync(childrenPath, "utf8").match(/\d+/g) ?? [])].reduce((sum, id) => sum + readPeak(id), 0);
}

const runPsql = (url, ...args) => execFileSync("psql", [url, "--no-psqlrc", ...args], { maxBuffer: 1 << 30 });

/** Reads the rows with node-postgres, without keeping them. */
async function streamRows(client, sql, expectedCount) {
  let rowCount = 0;
  await new Promise((resolve, reject) =>
    client
      .query(new pg.Query(sql))
      .on("row", () => rowCount++)
      .on("end", resolve)
      .on("error", reject),
  );
  if (rowCount !== expectedCount) throw new Error(`${sql} gave ${rowCount} rows, not ${expectedCount}.`);
}

async function benchmarkStreaming(server, client, postgres) {
  const [[lastDay, rowCount]] = await queryText(
    client,
    `SELECT ds, sum(count(*)) OVER (ORDER BY ds) AS total FROM user_activity GROUP BY ds QUALIFY total >= ${MIN_STREAM_ROWS} ORDER BY ds LIMIT 1`,
  );
  const sql = `SELECT * FROM user_activity WHERE ds <= '${lastDay}'`;
  const database = await postgres.newDatabase();
  await database.sql(`CREATE UNLOGGED TABLE user_activity (${ACTIVITY_COLUMNS})`);
  const input = runPsql(server.url, "--csv", "--tuples-only", "--command", sql);
  spawnSync("psql", [database.url, "--no-psqlrc", "--command", "COPY user_activity FROM STDIN CSV"], { input });
  await database.sql("VACUUM FREEZE ANALYZE user_activity");
  const postgresClient = await database.connect();
  const rowLabel = `${(rowCount / 1e6).toFixed(1)}M rows`;
  const readWithPsql = ({ url }) => runPsql(url, "--no-align", "--output", devNull, "--command", sql);
  for (const [name, readPostgres, readServer] of [
    [
      "node-postgres",
      () => streamRows(postgresClient, sql, Number(rowCount)),
      () => streamRows(client, sql, Number(rowCount)),
    ],
    ["psql", () => readWithPsql(database), () => readWithPsql(server)],
  ]) {
    const baseline = await timeMedian(ROUNDS, readPostgres);
    printResult(`${rowLabel} to ${name}: PostgreSQL`, baseline);
    const result = await timeMedian(ROUNDS, readServer);
    printResult(
      `${rowLabel} to ${name}: fde serve`,
      { ...result, peakMiB: readPeakMiB(server.child.pid) },
      baseline,
      2,
    );
  }
}

async function queryFromEveryClient(server, expectedRows) {
  const runClient = async () => {
    const client = await server.connect();
    const { rows } = await client.query(LATEST_SQL);
    if (JSON.stringify(rows) !== JSON.stringify(expectedRows)) throw new Error("A client got other rows.");
    await client.end();
  };
  await Promise.all(Array.from({ length: CLIENT_COUNT }, runClient));
}

export async function benchmarkServe(size = process.env.FDE_BENCH_SHOP ?? "large") {
  const projectDirectory = createShopProject(generateShop("--size", size));
  timeCli(projectDirectory, "backfill");
  const commandResult = measureMedian(() => timeCli(projectDirectory, "query", LATEST_SQL));
  const server = await startServe(projectDirectory);
  const postgres = await (await importTestSupport("postgres")).startPostgres();
  try {
    const client = await server.connect();
    const { rows } = await client.query(LATEST_SQL);
    printHeading(`fde serve, on the ${size} shop. Memory is the sum over its processes`);
    printResult("arr_latest: fde query", commandResult);
    printResult("arr_latest: fde serve", await timeMedian(101, () => client.query(LATEST_SQL)), commandResult, 0.1);
    if (postgres) await benchmarkStreaming(server, client, postgres);
    else console.log("skipped: streaming (no PostgreSQL)");
    const concurrentResult = await timeCall(() => queryFromEveryClient(server, rows));
    printResult(`${CLIENT_COUNT} clients connect and query`, {
      ...concurrentResult,
      peakMiB: readPeakMiB(server.child.pid),
    });
  } finally {
    await Promise.all([server.stop(), postgres?.stop()]);
  }
}
