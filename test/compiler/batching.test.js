import { test } from "uvu";
import * as assert from "uvu/assert";
import { getCaseCount } from "../support/cases.js";
import { openOracle } from "./oracle.js";
import { generateQuery } from "./random-sql.js";
import { BATCHED, UNBATCHED } from "./shapes.js";

const oracle = await openOracle();

/** Queries that read `ds` also read the day before, as does every fourth of the others. */
const addRange = (sql, index) => ({ sql, daysBefore: Number(/[^$]\bds\b/.test(sql) || index % 4 === 0) });

const shapes = [...BATCHED, ...UNBATCHED].map(addRange);
const shapeModels = await oracle.compileModels(shapes);

test.after(() => oracle.close());

test("ordinary SQL is batched, and a construct with no rule is not", () => {
  const batched = shapes.filter((_, index) => shapeModels[index].table.batchedSql).map(({ sql }) => sql);
  assert.equal(batched, BATCHED);
});

test("a batch equals its partitions built one at a time, ties included", async () => {
  for (const [index, { sql }] of shapes.entries()) {
    const expectedLines = await shapeModels[index].computeEachPartition();
    assert.equal(await shapeModels[index].computeBatch(), expectedLines, sql);
    assert.ok(expectedLines.length > 0 || sql.endsWith("LIMIT 0"), `no rows from ${sql}`);
  }
});

test("generated queries equal their own SQL in plain DuckDB, batched and one partition at a time", async () => {
  const [firstSeed, queryCount, chunkSize] = [Number(process.env.FDE_SEED ?? 0), getCaseCount(300, 20_000), 50];
  let batchedCount = 0;
  for (let offset = 0; offset < queryCount; offset += chunkSize) {
    const seeds = Array.from(
      { length: Math.min(chunkSize, queryCount - offset) },
      (_, index) => firstSeed + offset + index,
    );
    const queries = seeds.map((seed) => addRange(generateQuery(seed), seed));
    for (const [index, model] of (await oracle.compileModels(queries)).entries()) {
      const { sql, daysBefore } = queries[index];
      const expectedLines = await oracle.getExpectedLines(sql, daysBefore);
      assert.equal(await model.computeEachPartition(), expectedLines, `seed ${seeds[index]}, one at a time: ${sql}`);
      if (!model.table.batchedSql) continue;
      assert.equal(await model.computeBatch(), expectedLines, `seed ${seeds[index]}, batched: ${sql}`);
      batchedCount++;
    }
  }
  assert.ok(batchedCount > queryCount * 0.8, `only ${batchedCount} of ${queryCount} queries were batched`);
});

test.run();
