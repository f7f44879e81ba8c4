// Workloads that are each large in one dimension.
import { buildRowsSql, COLUMNS, createProject, createRange, defineEvents, writeLandingFile } from "./events.js";
import { measureMedian, printHeading, printResult, timeCli, writeFiles } from "./measure.js";

function timeBuildAndNoOp(name, projectDirectory) {
  printResult(`${name}: full`, timeCli(projectDirectory, "backfill"));
  printResult(
    `${name}: nothing to do`,
    measureMedian(() => timeCli(projectDirectory, "run")),
  );
}

export function benchmarkShapes() {
  printHeading("Other shapes");
  const models = createRange(300).map(
    (n) => `model("m${n}", { from: "${n < 10 ? "e" : `m${n - 10}`}", stages: [derive({ c${n}: "amount + ${n}" })] })`,
  );
  const manyModelsProject = createProject([defineEvents("*.parquet"), ...models]);
  writeLandingFile(manyModelsProject, "a.parquet", buildRowsSql(3000, 30));
  printResult("300 models: first check", timeCli(manyModelsProject, "check"));
  printResult(
    "300 models: check",
    measureMedian(() => timeCli(manyModelsProject, "check")),
  );
  timeBuildAndNoOp("300 models", manyModelsProject);

  const extraColumns = createRange(296).map((n) => `c${n}`);
  const manyColumnsProject = createProject([
    defineEvents("*.parquet", { ...COLUMNS, ...Object.fromEntries(extraColumns.map((name) => [name, "bigint"])) }),
  ]);
  writeLandingFile(
    manyColumnsProject,
    "a.parquet",
    buildRowsSql(300_000, 30, extraColumns.map((name, n) => `, i % ${n + 2} AS ${name}`).join("")),
  );
  timeBuildAndNoOp("300 columns", manyColumnsProject);

  for (const [name, definition] of [
    ["cumulative", '{ columns: { n: "bigint" }, sql: "SELECT coalesce((SELECT n FROM m), 0) + count(*) AS n FROM e" }'],
    ['before: "all"', '{ ranges: { e: { before: "all" } }, sql: "SELECT count(DISTINCT name) AS n FROM e" }'],
  ]) {
    const projectDirectory = createProject([defineEvents("*.parquet"), `model("m", ${definition})`]);
    writeLandingFile(projectDirectory, "a.parquet", buildRowsSql(20_000, 2000));
    timeBuildAndNoOp(`${name}, 2,000 days`, projectDirectory);
  }

  const stage = 'map({ reads: ["id"], columns: { code: "varchar" }, fn: ({ id }) => ({ code: id.toString(36) }) })';
  const mapProject = createProject([defineEvents("*.parquet"), `model("m", { from: "e", stages: [${stage}] })`]);
  writeLandingFile(mapProject, "a.parquet", buildRowsSql(1e6, 30));
  timeBuildAndNoOp("a map stage, 1M calls", mapProject);

  const manyFilesProject = createProject([defineEvents("*.csv")]);
  const createFileEntry = (n) => [
    `landing/${n}.csv`,
    `id,seen,name,amount\n${n},${new Date(Date.UTC(2020, 0, 1, 0, n * 10)).toISOString()},a,1.50\n`,
  ];
  timeBuildAndNoOp(
    "50,000 files",
    writeFiles(manyFilesProject, Object.fromEntries(createRange(50_000).map(createFileEntry))),
  );

  for (const [name, order] of [
    ["in order", "id"],
    ["shuffled", "hash(id)"],
  ]) {
    const projectDirectory = createProject([defineEvents("*.parquet")]);
    writeLandingFile(projectDirectory, "a.parquet", `${buildRowsSql(4e7, 400)} ORDER BY ${order}`);
    printResult(`one file of 40M rows, ${name}`, timeCli(projectDirectory, "backfill"));
  }

  const largePartitionProject = createProject([defineEvents("*.parquet")], { memoryLimit: "1GB" });
  writeLandingFile(largePartitionProject, "a.parquet", buildRowsSql(5e7, 1));
  printResult("one partition of 50M rows in 1GB", timeCli(largePartitionProject, "backfill"));
}
