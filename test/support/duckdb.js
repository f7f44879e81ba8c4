import { DuckDBInstance } from "@duckdb/node-api";

/** Runs each statement of `sql` in a new plain DuckDB instance, and returns the rows of each. */
export async function runDuckDb(sql) {
  const instance = await DuckDBInstance.create(":memory:", { threads: "1" });
  const connection = await instance.connect();
  const results = [];
  for (const statement of [sql].flat()) results.push((await connection.runAndReadAll(statement)).getRowsJS());
  connection.closeSync();
  instance.closeSync();
  return results;
}
