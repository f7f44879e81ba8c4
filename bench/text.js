// Measures the ingestion of CSV and JSON Lines landing files.
import { buildRowsSql, COLUMNS, createProject, defineEvents, writeLandingFile } from "./events.js";
import { getMedian, printHeading, printResult, ROUNDS, timeCli, timeDuckDb } from "./measure.js";

export function benchmarkText() {
  printHeading(
    `5M clean rows in 10 daily files, median of ${ROUNDS}. Ratios are to DuckDB's typed read and partitioned write.`,
  );
  for (const [format, reader] of [
    ["csv", "read_csv"],
    ["jsonl", "read_json"],
  ]) {
    const projectDirectory = createProject([defineEvents(`days/*/*.${format}`)]);
    const options = `(FORMAT ${format === "csv" ? "csv" : "json"}, FILE_EXTENSION '${format}', PARTITION_BY (day))`;
    writeLandingFile(projectDirectory, "days", `SELECT *, seen::DATE AS day FROM (${buildRowsSql(5e6, 10)})`, options);
    const scanSql = `${reader}('${projectDirectory}/landing/days/*/*', columns = ${JSON.stringify(COLUMNS).replaceAll('"', "'")}, hive_partitioning = false)`;
    const rounds = Array.from({ length: ROUNDS }, (_, round) => ({
      duckDb: timeDuckDb(
        `COPY (SELECT *, seen::DATE AS ds FROM ${scanSql}) TO '${projectDirectory}/bare${round}' (FORMAT parquet, COMPRESSION zstd, PARTITION_BY (ds))`,
      ),
      fde: timeCli(projectDirectory, "backfill", "--lake", `lake${round}`),
    }));
    printResult(format, getMedian(rounds.map(({ fde }) => fde)), getMedian(rounds.map(({ duckDb }) => duckDb)), 1.5);
  }
}
