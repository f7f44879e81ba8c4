import { test } from "uvu";
import * as assert from "uvu/assert";
import { createTestProject, formatDay, listDays, toConfigFile, toCsv, toSchemaFile } from "../support/project.js";
import {
  createDailySalesFiles,
  createSalesFile,
  createStockFile,
  defineSales,
  defineStock,
  totals,
} from "../support/tables.js";

const PROJECT_FILES = {
  "schemas/all.ts": toSchemaFile(defineSales(), totals),
  ...createDailySalesFiles(listDays(1, 3)),
};
const INVALID_DELIVERY = { "landing/sales/bad.csv": createSalesFile([0, 2, "lots"]) };
const now = formatDay(4);

const formatAlerts = ({ alerts }) => alerts.map(({ table, kind, from, to }) => [table, kind, from, to].join(" "));

test("a source is late once a closed period has waited longer than its grace period", async () => {
  const hourly = defineSales('grain: "hour"').replace('"sales"', '"hourly"');
  const tables = toSchemaFile(defineSales(), totals, hourly, defineStock('maxAge: "7d"'));
  const project = await createTestProject({
    ...PROJECT_FILES,
    "schemas/all.ts": tables,
    ...createStockFile(1, [1, 1]),
  });
  const getAlerts = async (time, tables) => formatAlerts(await project.status({ now: time, tables }));
  assert.equal(await getAlerts(`${formatDay(3)}T20:00`), []);
  assert.equal(await getAlerts(`${formatDay(3)}T20:01`), ["hourly late 2024-01-03T13 2024-01-03T19"]);
  assert.equal(await getAlerts(formatDay(6), ["totals", "stock"]), []);
  assert.equal(await getAlerts(`${formatDay(6)}T00:01`, ["totals", "stock"]), ["sales late 2024-01-04 2024-01-05"]);
  assert.equal(await getAlerts(formatDay(11), ["stock"]), ["stock late 2024-01-02 2024-01-10"]);
  project.write({ "fde.config.ts": toConfigFile({ lateAfter: "2h" }) });
  assert.equal(await getAlerts(`${formatDay(5)}T02:01`, ["sales"]), ["sales late 2024-01-04 2024-01-04"]);
});

test("days without a capture raise an alert, and fail status --check for a week", async () => {
  const defineDump = (name, source) =>
    `entity("${name}", { mode: "snapshot", columns: { id: "int" }, source: ${source} })`;
  const tables = toSchemaFile(
    defineDump("file", 'files("dump.csv")'),
    defineDump("api", "rows(async function* () { yield { id: 1 }; })"),
  );
  const project = await createTestProject({ "schemas/all.ts": tables, "dump.csv": toCsv("id", 1) });
  const captureDay = (day) => project.run({ now: formatDay(day + 1), capture: true });
  const runStatusCheck = (day) => project.cli("status", "--check", "--now", formatDay(day));
  await captureDay(3);
  assert.is((await runStatusCheck(5)).status, 0);
  await captureDay(6);
  const buildExpectedAlerts = (kind) => ["file", "api"].map((name) => `${name} ${kind} 2024-01-04 2024-01-05`);
  assert.equal(formatAlerts(await project.status({ now: formatDay(7) })), buildExpectedAlerts("missed"));
  const { status, stdout } = await runStatusCheck(7);
  assert.is(status, 1);
  assert.match(stdout, "file: it has no capture for 2 days, 2024-01-04 to 2024-01-05.");
  for (const day of listDays(7, 12)) await captureDay(day);
  assert.is((await project.status({ now: formatDay(13) })).ok, false);
  const laterStatus = await project.status({ now: formatDay(14) });
  assert.equal([laterStatus.ok, formatAlerts(laterStatus)], [true, buildExpectedAlerts("lapsed")]);
});

test("status --check fails on a failed partition, and prints the branch and the promoted aliases", async () => {
  const tables = toSchemaFile(defineSales(), totals, totals.replace('"totals"', '"totals_v2"'));
  const project = await createTestProject({ ...PROJECT_FILES, "schemas/all.ts": tables }, { now });
  await project.promote("totals_v2");
  project.write(INVALID_DELIVERY);
  await project.run({ branch: "trial" });
  const { status, stdout } = await project.cli("status", "--check", "--branch", "trial", "--now", now);
  assert.equal([status, (await project.status()).ok], [1, true]);
  assert.match(stdout, /lake, branch trial, at commit 2.*\nPromoted: totals means totals_v2\./);
});

test.run();
