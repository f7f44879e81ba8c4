import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { openEnginePool } from "../../src/engine/engine-pool.ts";
import { writePartitions } from "../../src/engine/parquet-writer.ts";
import { bindQuery, toStoredColumns } from "../../src/engine/types.ts";
import { formatFileList } from "../../src/sql/quote.ts";
import { createProjectDirectory } from "../support/project.js";

const { singleThreaded, multiThreaded, close } = openEnginePool({
  timezone: "UTC",
  tempDir: join(createProjectDirectory(), "spill"),
  threads: 2,
});
test.after(close);

async function writeQuery(engine, query, isSinglePartition, hints = { hasMinRowCount: true, isSorted: true }) {
  const columns = await toStoredColumns((await bindQuery(engine, query)).filter(({ name }) => name !== "__p"));
  const files = await writePartitions(engine, query, {
    outputDirectory: join(createProjectDirectory(), "out"),
    columns,
    key: [],
    compression: "zstd",
    isSinglePartition,
    hints,
  });
  return files.sort((a, b) => a.partitionIndex - b.partitionIndex);
}

const buildShuffledQuery = (rowCount, partitionCount, salt, extraColumns = "") =>
  `SELECT (i % ${partitionCount})::INT AS __p, i % 1000 AS a, 'v' || i AS b, [i, NULL] AS c ${extraColumns} FROM range(${rowCount}) t(i) ORDER BY hash(i + ${salt})`;

test("a column's digest does not depend on the batch, the row order, the thread count or other columns", async () => {
  const [, first] = await writeQuery(singleThreaded, buildShuffledQuery(600_000, 2, 1));
  for (const [engine, query] of [
    [multiThreaded, buildShuffledQuery(600_000, 2, 2)],
    [singleThreaded, `FROM (${buildShuffledQuery(600_000, 2, 3, ", -i AS d")}) WHERE __p = 1`],
  ]) {
    assert.equal((await writeQuery(engine, query)).at(-1).digests.slice(0, 3), first.digests);
  }
  const [, edited] = await writeQuery(
    singleThreaded,
    buildShuffledQuery(600_000, 2, 1).replace("[i, NULL]", "[i, nullif(i = 599999, false)::INT]"),
  );
  assert.equal(
    edited.digests.map((digest, index) => digest === first.digests[index]),
    [true, true, false],
  );
});

test("each of many partitions gets one file, with its rows in order", async () => {
  for (const engine of [singleThreaded, multiThreaded]) {
    const files = await writeQuery(engine, buildShuffledQuery(1200, 150, 1));
    assert.equal(
      files.map(({ partitionIndex, rows }) => [partitionIndex, rows]),
      Array.from({ length: 150 }, (_, partitionIndex) => [partitionIndex, 8]),
    );
    const rowListSql = `SELECT list((a, b) ORDER BY file_row_number) AS rows FROM read_parquet(${formatFileList(files.map(({ path }) => path))}) GROUP BY file_index`;
    assert.equal(await engine.queryRows(`SELECT bool_and(rows = list_sort(rows)) AS sorted FROM (${rowListSql})`), [
      { sorted: true },
    ]);
  }
});

test("partitions of every size get the same bytes with either sort strategy", async () => {
  for (const rowCount of [1, 30, 63, 64, 79, 130, 2049]) {
    for (const partitionCount of [1, 2, 20, 40]) {
      const query = buildShuffledQuery(rowCount * partitionCount, partitionCount, rowCount);
      const [singleThreadedFiles, multiThreadedFiles] = [
        await writeQuery(singleThreaded, query),
        await writeQuery(multiThreaded, query),
      ];
      assert.equal(
        singleThreadedFiles.map(({ hash }) => hash),
        multiThreadedFiles.map(({ hash }) => hash),
      );
    }
  }
});

test("sorted input skips the sort, nearly sorted input does not, and both get the same bytes as with a sort", async () => {
  const buildOrderedQuery = (firstColumn, partitionIndex = "i // 70000") =>
    `SELECT (${partitionIndex})::INT AS __p, ${firstColumn} AS a, -i AS b FROM range(300000) t(i) WHERE hash(i) % 3 > 0 OR i % 1000 < 2`;
  for (const [query, isSorted] of [
    [buildOrderedQuery("i"), true],
    [buildOrderedQuery("i", "i // 200000"), true],
    [buildOrderedQuery("i", "i // 10000"), true],
    [buildOrderedQuery("format('{:07}', i % 70000)"), true],
    [
      `FROM (${buildOrderedQuery("i")}) WHERE a < 100000 UNION ALL FROM (${buildOrderedQuery("i")}) WHERE a >= 100000`,
      true,
    ],
    [`${buildOrderedQuery("2 * i")} UNION ALL ${buildOrderedQuery("2 * i + 1")}`, false],
    [buildOrderedQuery("if(i = 299001, i - 1, i)"), false],
    [buildOrderedQuery("nullif(i, 70000)"), false],
    [buildOrderedQuery("nullif(i, 0)"), false],
    [buildOrderedQuery("i", "i // 70000 % 3"), false],
    [buildOrderedQuery("[if(i % 1000 = 0, NULL, i)]"), false],
  ]) {
    const hints = { hasMinRowCount: true, isSorted: true };
    const writeAndGetHashes = async (...args) => (await writeQuery(...args)).map(({ hash }) => hash);
    assert.equal(
      await writeAndGetHashes(singleThreaded, query, false, hints),
      await writeAndGetHashes(multiThreaded, query),
      query,
    );
    assert.is(hints.isSorted, isSorted, query);
  }
});

test("a single partition gets the same bytes as in a batch, at any size and with every type", async () => {
  const types = `i % 3 = 0 AS t, i::UTINYINT AS u, i / 7 AS f, i::DECIMAL(38,2) AS d, md5(i::VARCHAR)::UUID AS id,
    to_json([i]) AS j, 'x'::BLOB AS x, DATE '2024-01-01' + i::INT AS "__is it", TIME '01:00' AS h, make_timestamptz(i) AS z,
    make_timestamp_ns(i) AS ns, {n: i, deep: {l: [i]}} AS s, MAP {'k': i} AS m, NULL::INT AS none, nullif(i % 2, 0) AS "a.*"`;
  const queriesBySize = [0, 1, 63, 2049, 122_880, 122_881, 400_000].map((rowCount) =>
    buildShuffledQuery(rowCount, 1, rowCount),
  );
  for (const query of [buildShuffledQuery(200, 1, 1, `, ${types}`), ...queriesBySize]) {
    const writeAndGetHashes = async (...args) =>
      (await writeQuery(...args)).map(({ hash, rows, partitionIndex }) => [hash, rows, partitionIndex]);
    const expected = await writeAndGetHashes(multiThreaded, query);
    assert.equal(
      [await writeAndGetHashes(singleThreaded, query, true), await writeAndGetHashes(multiThreaded, query, true)],
      [expected, expected],
      query,
    );
  }
});

test.run();
