import { computeHash } from "../../src/util/hash.ts";

/** Returns a function that draws a deterministic pseudorandom integer in `[0, bound)`. */
export function createSeededRandom(seed) {
  let count = 0;
  return (bound) => Number.parseInt(computeHash(`${seed} ${count++}`).slice(0, 8), 16) % bound;
}
