// npm run bench [-- SUITE...]. It needs ../shared/shop, and an otherwise idle machine.
import { availableParallelism, cpus } from "node:os";
import { benchmarkCommits, benchmarkHistory, benchmarkScheduledRuns } from "./history.js";
import { benchmarkPostgres } from "./postgres.js";
import { benchmarkServe } from "./serve.js";
import { benchmarkShapes } from "./shapes.js";
import { benchmarkShop } from "./shop.js";
import { benchmarkText } from "./text.js";
import { benchmarkUi } from "./ui.js";
import { benchmarkVariants } from "./variants.js";
import { benchmarkWorkers } from "./workers.js";

const SUITES = {
  small: () => benchmarkShop("small"),
  large: () => benchmarkShop("large"),
  variants: benchmarkVariants,
  text: benchmarkText,
  postgres: benchmarkPostgres,
  history: benchmarkHistory,
  nights: benchmarkScheduledRuns,
  commits: benchmarkCommits,
  shapes: benchmarkShapes,
  workers: benchmarkWorkers,
  ui: benchmarkUi,
  serve: benchmarkServe,
};

const suiteNames = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(SUITES);
const unknownSuite = suiteNames.find((name) => !Object.hasOwn(SUITES, name));
if (unknownSuite)
  throw new Error(`There is no suite "${unknownSuite}". Choose from: ${Object.keys(SUITES).join(", ")}.`);
console.log(`${availableParallelism()} cores of ${cpus()[0].model}, Node ${process.versions.node}`);
for (const name of suiteNames) await SUITES[name]();
