import { setTimeout as sleep } from "node:timers/promises";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { createProgressDisplay } from "../../src/cli/progress.ts";

const CLEAR_LINE = "\r\x1b[K";
process.env.TERM = "xterm";

/** Creates a display whose clock is set by each `reportProgress` call. */
function createTestDisplay(stream) {
  const written = [];
  let now = 0;
  const { show, clear } = createProgressDisplay({ ...stream, write: (text) => written.push(text) }, () => now);
  const reportProgress = (timeMs, done, step = "building") => {
    now = timeMs;
    show({ step, table: "t", done, total: 100 });
  };
  return { written, reportProgress, clear };
}

test("a terminal gets one line, redrawn within its width and erased at the end", () => {
  const { written, reportProgress, clear } = createTestDisplay({ isTTY: true, columns: 50 });
  reportProgress(500, 50);
  reportProgress(3000, 75);
  clear();
  assert.equal(written, [
    `${CLEAR_LINE}${"█".repeat(12)}${"░".repeat(12)} 50% building t`,
    `${CLEAR_LINE}${"█".repeat(18)}${"░".repeat(6)} 75% building t, about 1 `,
    CLEAR_LINE,
  ]);
});

test("a log gets periodic plain lines, and none for short work", () => {
  const { written, reportProgress, clear } = createTestDisplay({});
  for (let second = 1; second < 10; second++) reportProgress(second * 1000, second * 10);
  clear();
  assert.equal(written, ["20% building t, about 8 s left\n", "70% building t, about 3 s left\n"]);
});

test("an estimate is omitted early in a step, and counts only that step's time", () => {
  const { written, reportProgress } = createTestDisplay({});
  reportProgress(60_000, 100, "reading");
  reportProgress(66_000, 1);
  reportProgress(120_000, 2);
  assert.equal(written, ["100% reading t\n", "1% building t\n", "2% building t, about 49 min left\n"]);
});

test("an early update is deferred, and dropped if the work has ended", async () => {
  const [slow, ended] = [createTestDisplay({}), createTestDisplay({})];
  for (const { reportProgress } of [slow, ended]) reportProgress(1990, 5);
  ended.clear();
  await sleep(50);
  assert.equal([slow.written, ended.written], [["5% building t\n"], []]);
});

test.run();
