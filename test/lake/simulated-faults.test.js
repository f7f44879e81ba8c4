// Injects a failure into each store operation of a command in turn.

import { test } from "uvu";
import * as assert from "uvu/assert";
import {
  assertConsistent,
  assertConverged,
  assertViewsConsistent,
  buildRestorableLake,
  didSucceed,
  injectFailure,
  simulatedCommands,
  withHistoryContext,
} from "../support/simulation.js";
import { interceptStore, recordRequests } from "../support/stores.js";

const SCENARIOS = {
  "a first build": { before: [], command: "base", from: "empty", to: "base" },
  "a late file": { before: ["base"], command: "a", from: "base", to: "a" },
  "a rollback": { before: ["base", "a"], command: "rollback", from: "a", to: "base" },
  "a run after a rollback": { before: ["base", "a", "rollback"], command: "a", from: "base", to: "a" },
  gc: { before: ["base", "a", "b"], command: "gc", from: "both", to: "both" },
};
const FAILURE_MODES = ["failure", "crash", "lost reply"];
let historyCount = 0;

for (const [scenario, { before, command, from, to }] of Object.entries(SCENARIOS)) {
  test(`${scenario} is atomic whichever operation fails, and a retry completes it`, async () => {
    const restore = await buildRestorableLake(...before);
    const operationCount = (await recordRequests(({ wrapStore }) => simulatedCommands[command](wrapStore))).length;
    for (const failureMode of FAILURE_MODES) {
      for (let operationIndex = 0; operationIndex < operationCount; operationIndex++) {
        await withHistoryContext(`${failureMode} at operation ${operationIndex}`, async () => {
          restore();
          historyCount++;
          if (await didSucceed(simulatedCommands[command](interceptStore(injectFailure(failureMode, operationIndex)))))
            return assertConverged(to);
          assertConsistent(from, to);
          assertViewsConsistent(from, to);
          await simulatedCommands[command]();
          assertConverged(to);
        });
      }
    }
  });
}

test("the scenarios cover at least 400 histories in total", () =>
  assert.ok(historyCount >= 400, `only ${historyCount}`));

test.run();
