import { test } from "uvu";
import * as assert from "uvu/assert";
import { formatStatus } from "../../src/cli/format-status.ts";
import { createTestProject, formatDay } from "../support/project.js";
import { createOrdersFile, NOW, ORDERS } from "./support.js";

async function readStatusOutput(project, ...tables) {
  const { status, stdout } = await project.cli("status", ...tables, ...NOW);
  assert.is(status, 0);
  const [, rows, advice, notes] = stdout.trimEnd().split("\n\n");
  return { bars: rows.split("\n").map((row) => row.split(/ +/)[2]), advice: advice.split("\n"), notes };
}

const WAITING = [
  '· waiting: deliver the data. If there were no events or changes, run "fde run --allow-empty".',
  "    orders 2024-01-04 to 2024-01-05 (2): nothing has arrived in landing/*.csv",
  "    and downstream: totals",
];

test("status shows each state, with its cause once and the fix", async () => {
  const project = await createTestProject(ORDERS);
  const missing = ["orders", "totals"].map((table) => `    ${table} 2024-01-01 to 2024-01-03 (3)`);
  const unbuilt = await readStatusOutput(project);
  assert.equal(unbuilt.bars, ["░░░··", "░░░··"]);
  assert.equal(unbuilt.advice, [...WAITING, '░ missing: run "fde run".', ...missing]);

  await project.run();
  project.write({ "landing/2.csv": createOrdersFile(2, "lots"), "landing/0.csv": createOrdersFile(0, 1) });
  const stale = await readStatusOutput(project);
  assert.equal(stale.bars, ["█▒█··", "█▒█··"]);
  assert.equal(stale.advice, [
    "█ fresh",
    ...WAITING,
    '▒ stale: run "fde run".',
    "    orders 2024-01-02: its deliveries changed",
    "    and downstream: totals",
  ]);
  assert.match(stale.notes, "orders has 1 row from before its start");
  assert.match(
    (await readStatusOutput(project, "totals")).advice.at(-1),
    "totals 2024-01-02: orders is not up to date",
  );

  await project.run();
  const failed = await readStatusOutput(project);
  assert.equal(failed.bars, ["█X█··", "█!█··"]);
  assert.is(failed.advice.at(-3), "    totals 2024-01-02: orders 2024-01-02 failed");
  assert.match(failed.advice.at(-1), 'orders 2024-01-02: landing/2.csv: line 2: column "amount": "lots"');
});

test("the commands that status advises leave every partition fresh", async () => {
  const project = await createTestProject(ORDERS);
  await project.run();
  project.write({ "schemas/totals.sql": "SELECT max(amount) AS total FROM orders" });
  const { bars, advice } = await readStatusOutput(project);
  assert.equal(bars, ["███··", "~~~··"]);
  const commands = [...advice.join().matchAll(/"fde (.+?)"/g)].map(([, command]) => command);
  assert.equal(commands, ["run --allow-empty", "backfill totals --from 2024-01-01 --to 2024-01-03"]);
  for (const command of commands) assert.is((await project.cli(...command.split(" "), ...NOW)).status, 0);
  const { commit, tables } = JSON.parse((await project.cli("status", "--json", ...NOW)).stdout);
  assert.equal([commit, tables.orders.counts, tables.totals.rows], [3, { fresh: 5 }, 5]);
  assert.equal(tables.totals.partitions, [{ state: "fresh", from: formatDay(1), to: formatDay(5), count: 5 }]);
});

test("one failure among thousands of partitions stays visible, despite a long waiting range or a narrow terminal", () => {
  const createRange = (state, count) => ({ state, count, from: formatDay(1), to: formatDay(2), reason: "bad \x1b[2J" });
  const partitions = [
    createRange("fresh", 5000),
    createRange("failed", 1),
    createRange("fresh", 5000),
    createRange("waiting", 90_000),
  ];
  const table = { grain: "hour", partitions, rows: 1234, bytes: 2_500_000, early: 0, problems: [] };
  const status = {
    lake: "lake",
    commit: null,
    tables: { t: table },
    undefinedTables: [],
    branch: "main",
    aliases: {},
    alerts: [],
  };
  const lines = formatStatus(status, 200);
  assert.is(
    lines[2],
    `t  hour  ${"█".repeat(16)}X${"█".repeat(16)}···  ${formatDay(1)} to ${formatDay(2)}  1,234 rows  2.5 MB`,
  );
  assert.match(lines.at(-1), "bad \\u001b[2J");
  const narrowLine = formatStatus(status, 70)[2];
  assert.equal([narrowLine.length, narrowLine.split("  ")[2]], [70, "█████X██████···"]);
});

test.run();
