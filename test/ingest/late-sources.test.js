import { test } from "uvu";
import * as assert from "uvu/assert";
import { createTestProject, expectSuccess, formatDay, toCsv, toSchemaFile } from "../support/project.js";

const NOW = "2024-01-06T12:00:00Z";

const defineUsers = (source) =>
  toSchemaFile(
    `entity("users", { mode: "snapshot", columns: { id: "bigint", region: { type: "varchar", optional: true } }, source: ${source} })`,
  );

const createDumps = (dayNumber, ...regions) =>
  Object.fromEntries(regions.map((region) => [`landing/${region}/${formatDay(dayNumber)}.csv`, toCsv("id", "1")]));

const listDumps = async (project) =>
  (await project.rows("SELECT day(ds::DATE) || ':' || count(*) FROM users GROUP BY ds ORDER BY ds")).flat();

test("a dump waits for each tenant of the previous one, and every message names the tenant", async () => {
  const project = await createTestProject({
    "schemas/users.ts": defineUsers('files("landing/{region}/{ds}.csv")'),
    ...createDumps(1, "eu", "us"),
    ...createDumps(2, "eu"),
  });
  const expectWaiting = async (expectedDumps) => {
    const { notes } = await expectSuccess(project.backfill({ now: NOW }));
    assert.equal(await listDumps(project), expectedDumps);
    assert.match(notes.join(), /users 2024-01-02 is waiting: .* for region=us\. .*retired: \{ region: \["us"\] \}/);
    assert.match((await project.why("users", formatDay(2), { now: NOW })).text, /waiting: .* for region=us\./);
    const { tables, alerts } = await project.status({ now: NOW });
    assert.match(tables.users.partitions.find(({ from }) => from === formatDay(2)).reason, /for region=us\./);
    assert.match(alerts[0].message, /since 2024-01-02: .* for region=us\./);
  };
  await expectWaiting(["1:2"]);
  project.write(createDumps(3, "eu", "us"));
  await expectWaiting(["1:2", "3:2"]);

  project.write({ ...createDumps(2, "us"), ...createDumps(4, "eu") });
  await expectSuccess(project.backfill({ now: NOW }));
  assert.equal(await listDumps(project), ["1:2", "2:2", "3:2"]);
  project.write({
    "schemas/users.ts": defineUsers('files("landing/{region}/{ds}.csv", { retired: { region: ["us"] } })'),
  });
  const report = await expectSuccess(project.backfill({ now: NOW }));
  assert.equal([await listDumps(project), report.tables.users.computed], [["1:2", "2:2", "3:2", "4:1"], 1]);
});

test("`expect` replaces the previous dump's values, and a built day stays built", async () => {
  const defineExpected = (regions) =>
    defineUsers(`files("landing/{region}/{ds}.csv", { expect: { region: ${JSON.stringify(regions)} } })`);
  const project = await createTestProject({
    "schemas/users.ts": defineExpected(["eu", "us"]),
    ...createDumps(1, "eu"),
    ...createDumps(2, "ap", "eu", "us"),
    ...createDumps(3, "eu", "us"),
  });
  await expectSuccess(project.backfill({ now: NOW }));
  assert.equal(await listDumps(project), ["2:3", "3:2"]);
  await expectSuccess(project.backfill({ now: NOW, allowEmpty: true, from: formatDay(1), to: formatDay(1) }));
  project.write({ "schemas/users.ts": defineExpected(["ap", "eu", "us"]) });
  await expectSuccess(project.backfill({ now: NOW }));
  assert.equal(await listDumps(project), ["1:1", "2:3", "3:2"]);
});

test("a dump waits for each glob of the previous one, unless it has moved to another", async () => {
  const globs = ["old", "eu", "us"].map((name) => `files("landing/${name}/{ds}.csv")`);
  const project = await createTestProject({
    "schemas/users.ts": defineUsers(`[${globs}]`),
    ...createDumps(1, "old"),
    ...createDumps(2, "eu"),
    "landing/us/2024-01-02.csv": toCsv("id", "2"),
    ...createDumps(3, "eu"),
  });
  const { notes } = await expectSuccess(project.backfill({ now: NOW }));
  assert.equal(await listDumps(project), ["1:1", "2:2"]);
  assert.match(notes.join(), "nothing has arrived in landing/us/{ds}.csv. If");
});

test("an event waits for each expected value and glob, and names only the late one", async () => {
  const defineEvent = (name, source) =>
    `event("${name}", { time: "day", columns: { day: "date" }, source: ${source} })`;
  const project = await createTestProject({
    "schemas/events.ts": toSchemaFile(
      defineEvent("by_value", 'files("landing/*/*.csv", { expect: { region: ["eu", "us"] } })'),
      defineEvent("by_glob", '[files("landing/region=eu/*.csv"), files("landing/region=us/*.csv")]'),
    ),
    "landing/region=eu/a.csv": toCsv("day", formatDay(1), formatDay(2)),
    "landing/region=us/a.csv": toCsv("day", formatDay(1)),
  });
  assert.equal((await expectSuccess(project.backfill({ now: NOW }))).notes.toSorted(), [
    "by_glob 2024-01-02 is waiting: nothing has arrived in landing/region=us/*.csv.",
    "by_value 2024-01-02 is waiting: nothing has arrived in landing/*/*.csv for region=us.",
  ]);
});

test("each tenant of a snapshot event has its own newest delivery, unless one export has them all", async () => {
  const defineEvent = (name, glob) =>
    `event("${name}", { mode: "snapshot", time: "day", columns: { day: "date", region: "varchar", qty: "integer" }, source: files("${glob}") })`;
  const createRow = (quantity) => toCsv("day,qty", `${formatDay(1)},${quantity}`);
  const project = await createTestProject({
    "schemas/events.ts": toSchemaFile(
      defineEvent("apart", "apart/{region}/*.csv"),
      defineEvent("whole", "whole/**/*.csv"),
    ),
    "apart/eu/2024-01-01.csv": createRow(1),
    "apart/eu/2024-01-02.csv": createRow(2),
    "apart/us/2024-01-01.csv": createRow(3),
    "whole/2024-01-01/region=us/part-0.csv": createRow(1),
    "whole/2024-01-02/region=ap/part-0.csv": createRow(2),
    "whole/2024-01-02/region=eu/part-0.csv": createRow(3),
  });
  await expectSuccess(project.backfill({ now: NOW }));
  const listRows = async (table) => (await project.rows(`SELECT region || qty FROM ${table} ORDER BY ALL`)).flat();
  assert.equal(await listRows("apart"), ["eu2", "us3"]);
  assert.equal(await listRows("whole"), ["ap2", "eu3"]);
});

test.run();
