import { test } from "uvu";
import * as assert from "uvu/assert";
import { model } from "../../src/definition/builders.ts";
import { createTestProject, expectSuccess, toConfigFile, toCsv, toSchemaFile } from "../support/project.js";
import { compileTables, defineEvents } from "./support.js";

const IN_PERIOD = "t >= $start AND t < $end";

/** Builds `models` over an event every half hour of `day` and the days around it, in UTC. */
async function buildProject({ timezone, day, batchLimit }, models) {
  const times = Array.from({ length: 144 }, (_, index) => new Date(Date.parse(day) + (index - 48) * 1_800_000));
  const project = await createTestProject({
    "fde.config.ts": toConfigFile({ timezone, start: day, batchLimit }),
    "landing/ticks.csv": toCsv(
      "t",
      times.map((time) => time.toISOString()),
    ),
    "schemas/all.ts": toSchemaFile(
      `entity("ticks", { mode: "static", columns: { t: "timestamptz" }, source: files("landing/ticks.csv") })`,
      ...models,
    ),
  });
  await expectSuccess(project.backfill({ from: day, to: day }));
  return project;
}

const defineSqlModel = (name, grain, sql) => `model("${name}", { grain: "${grain}", sql: ${JSON.stringify(sql)} })`;

for (const batchLimit of [undefined, 1]) {
  test(`$start and $end cover both instances of a repeated hour, with batchLimit ${batchLimit}`, async () => {
    const project = await buildProject({ timezone: "America/New_York", day: "2024-11-03", batchLimit }, [
      defineSqlModel("direct", "hour", `SELECT count(*) AS n, $start AS wall FROM ticks WHERE ${IN_PERIOD}`),
      defineSqlModel(
        "through_cte",
        "hour",
        "WITH b AS (SELECT $start AS a, $end AS z) SELECT count(*) AS n FROM ticks, b WHERE t >= a AND t < z",
      ),
      defineSqlModel(
        "by_cast",
        "hour",
        "SELECT date_diff('minute', $start::TIMESTAMPTZ, $end::TIMESTAMPTZ) // 30 AS n",
      ),
      `model("filtered", { from: "ticks", grain: "hour",
        stages: [filter("${IN_PERIOD}"), aggregate({ columns: { n: "count(*)" } })] })`,
      `model("measured", { from: "ticks", grain: "hour",
        stages: [aggregate({ columns: { n: "count(*) FILTER (WHERE ${IN_PERIOD})" } })] })`,
    ]);
    for (const table of ["direct", "through_cte", "by_cast", "filtered", "measured"])
      assert.equal(
        (await project.rows(`SELECT n FROM ${table} WHERE hour < 4 ORDER BY hour`)).flat(),
        [2, 4, 2, 2],
        table,
      );
    assert.equal(await project.rows("SELECT wall FROM direct WHERE hour = 1"), [["2024-11-03 01:00:00"]]);
  });
}

test("a day whose midnight repeats starts at the first occurrence", async () => {
  const project = await buildProject({ timezone: "America/Havana", day: "2024-11-03" }, [
    defineSqlModel("m", "day", `SELECT count(*) AS n FROM ticks WHERE ${IN_PERIOD}`),
  ]);
  assert.equal(await project.rows("SELECT n FROM m"), [[50]]);
});

test("a model whose bounds are never ambiguous instants is not rewritten", async () => {
  const isRewritten = async (timezone, grain, column) => {
    const sql = `SELECT count(*) AS n FROM e WHERE ${column} >= $start`;
    const { m } = await compileTables([defineEvents("e", { t: "timestamptz" }), model("m", { grain, sql })], {
      timezone,
    });
    return m.singlePartitionSql.includes("TIMESTAMPTZ");
  };
  assert.ok(await isRewritten("America/New_York", "hour", "t"));
  assert.not(await isRewritten("America/New_York", "hour", "ts"));
  assert.not(await isRewritten("America/New_York", "day", "t"));
  assert.not(await isRewritten("Asia/Tokyo", "hour", "t"));
});

test.run();
