// Compares a PostgreSQL snapshot, from the database to a committed partition, to psql's copy of the table to a file.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { createRange } from "./events.js";
import {
  createTempDirectory,
  getMedians,
  importTestSupport,
  printHeading,
  printResult,
  ROUNDS,
  timeCli,
  writeFiles,
} from "./measure.js";

const SCHEMA = `import { entity, postgres } from "fde";
export default entity("users", {
  mode: "snapshot",
  key: "id",
  columns: { id: "bigint", email: "varchar", plan: "varchar", balance: "decimal(12,2)", active: "boolean", seen_at: "timestamptz" },
  source: postgres({ url: process.env.FDE_BENCH_URL, table: "users" }),
});
`;

function timeRound(url, rowCount) {
  const projectDirectory = writeFiles(createTempDirectory(), {
    "fde.config.ts": 'export default { start: "2024-01-01" };',
    "schemas/users.ts": SCHEMA,
  });
  const startedAt = performance.now();
  execFileSync("psql", [
    url,
    "--no-psqlrc",
    "--command",
    `\\copy users TO '${join(projectDirectory, "users.csv")}' CSV`,
  ]);
  const psql = { seconds: (performance.now() - startedAt) / 1000 };
  const snapshot = timeCli(projectDirectory, "run");
  const [{ n }] = JSON.parse(timeCli(projectDirectory, "query", "SELECT count(*) AS n FROM users", "--json").stdout);
  if (n !== rowCount) throw new Error(`The snapshot has ${n} rows, not ${rowCount}.`);
  return [psql, snapshot];
}

export async function benchmarkPostgres(rowCount = 5_000_000) {
  const server = await (await importTestSupport("postgres")).startPostgres();
  if (!server) return console.log("\nskipped: postgres (no PostgreSQL)");
  try {
    const { url, sql } = await server.newDatabase();
    await sql(`CREATE UNLOGGED TABLE users AS SELECT n::bigint AS id, 'user' || n || '@example.com' AS email,
      (ARRAY['free', 'pro', 'team'])[n % 3 + 1] AS plan, (n % 100000 / 100.0)::numeric(12,2) AS balance, n % 7 > 0 AS active,
      timestamptz '2024-01-01 00:00Z' + n * interval '1 second' AS seen_at FROM generate_series(1, ${rowCount}) AS n`);
    await sql("VACUUM FREEZE users");
    process.env.FDE_BENCH_URL = url;
    const rounds = createRange(ROUNDS).map(() => timeRound(url, rowCount));
    const [psql, snapshot] = getMedians(rounds);
    printHeading(`PostgreSQL, ${rowCount.toLocaleString("en-US")} rows, median of ${ROUNDS}`);
    printResult("psql \\copy", psql);
    printResult("fde run", snapshot, psql, 2);
  } finally {
    await server.stop();
  }
}
