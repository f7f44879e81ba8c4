// Interleaves two writers and gc on one lake, in an order that a seed determines.
import { test } from "uvu";
import * as assert from "uvu/assert";
import { awaitAll } from "../../src/util/concurrency.ts";
import { getCaseCount } from "../support/cases.js";
import { createSeededRandom } from "../support/random.js";
import {
  assertConsistent,
  assertConverged,
  buildRestorableLake,
  didSucceed,
  injectFailure,
  simulatedCommands,
  withHistoryContext,
} from "../support/simulation.js";
import { interceptStore } from "../support/stores.js";

const HISTORY_COUNT = getCaseCount(200, 3000);

/** Lets only the actor whose turn it is use the store. Turns vary in length, and often end around a commit. */
function createScheduler(random, actorCount) {
  const waiting = new Map(Array.from({ length: actorCount }, (_, actor) => [actor, []]));
  let [turn, remainingSteps] = [0, 0];
  const switchTurn = () => {
    [turn, remainingSteps] = [[...waiting.keys()][random(waiting.size)], 1 + random(2 ** (1 + random(7)))];
    for (const wake of waiting.get(turn)?.splice(0) ?? []) wake();
  };
  switchTurn();
  return {
    async waitForTurn(actor, isMutation) {
      if (turn === actor && (--remainingSteps < 0 || (isMutation && random(4) === 0))) switchTurn();
      while (turn !== actor) await new Promise((wake) => waiting.get(actor).push(wake));
    },
    removeActor(actor) {
      waiting.delete(actor);
      if (turn === actor) switchTurn();
    },
  };
}

test("two writers and gc, in any order and with crashes, lose neither late file", async () => {
  const restore = await buildRestorableLake("base");
  const eventCounts = { conflicts: 0, crashes: 0, gcCommits: 0 };
  for (let seed = 1; seed <= HISTORY_COUNT; seed++) {
    await withHistoryContext(`seed ${seed}`, async () => {
      restore();
      const random = createSeededRandom(seed);
      const actors = ["a", "b", "gc", "gc"].slice(0, 3 + random(2));
      const { waitForTurn, removeActor } = createScheduler(random, actors.length);
      const runActor = (name, actor) => {
        const intercept = injectFailure(
          ["crash", "lost reply"][random(2)],
          random(3) === 0 ? 10 + random(60) : Infinity,
        );
        const store = interceptStore(async (operation, perform, args) => {
          await waitForTurn(actor, /create|copy|delete/.test(operation));
          const result = await intercept(operation, perform, args);
          if (result === "exists") eventCounts.conflicts++;
          if (result === "created" && name === "gc") eventCounts.gcCommits++;
          // A file may vanish between being found and being read.
          if (operation === "localize") await waitForTurn(actor);
          return result;
        });
        return didSucceed(simulatedCommands[name](store)).finally(() => removeActor(actor));
      };
      const [a, b, ...collectors] = await awaitAll(actors.map(runActor));
      if (a && b && collectors.every(Boolean)) return assertConverged("both");
      eventCounts.crashes++;
      const state = assertConsistent("base", "a", "b", "both");
      for (const [name, succeeded] of Object.entries({ a, b })) {
        if (succeeded) assert.ok([name, "both"].includes(state), `${name} succeeded, and its file is lost`);
      }
      // A run with nothing to build completes the publishing.
      await simulatedCommands.base();
      assertConverged(state);
      for (const name of ["a", "b"]) if (![name, "both"].includes(state)) await simulatedCommands[name]();
      assertConverged("both");
    });
  }
  for (const [event, count] of Object.entries(eventCounts))
    assert.ok(count > HISTORY_COUNT / 10, `only ${count} ${event}`);
});

test.run();
