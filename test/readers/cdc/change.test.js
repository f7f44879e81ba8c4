import { test } from "uvu";
import * as assert from "uvu/assert";
import { formatWallClock } from "../../../src/readers/cdc/change.ts";
import { createSeededRandom } from "../../support/random.js";

test("formatWallClock agrees with Date, before and after 1970 and at any scale", () => {
  const random = createSeededRandom("wall clock");
  for (let count = 0; count < 2000; count++) {
    const millis = (random(20_001) - 10_000) * 10 ** random(10);
    const expected = new Date(millis).toISOString().replace(/\.?0*Z$/, "");
    assert.is(formatWallClock(String(millis), 3), expected);
    assert.is(formatWallClock(String(BigInt(millis) * 1_000_000n), 9), expected);
  }
});

test("formatWallClock returns undefined after year 9999", () => {
  assert.is(formatWallClock("253402300799", 0), "9999-12-31T23:59:59");
  for (const count of ["253402300800", "9".repeat(400)]) assert.is(formatWallClock(count, 0), undefined);
});

test.run();
