// Runs the real commands on a real directory, through a store with injected failures and delays. To be fast enough for
// a thousand histories, statements are replayed, and lakes are compared by the hashes of their files.

import * as fs from "node:fs";
import { join } from "node:path";
import * as assert from "uvu/assert";
import { FdeError } from "../../src/util/errors.ts";
import { computeHash } from "../../src/util/hash.ts";
import { createMemoryDirectory, writeFile } from "./directories.js";
import { listFiles, readLake } from "./format.js";
import { createTestProject, expectSuccess, toSchemaFile } from "./project.js";
import { replayStatements } from "./replay.js";
import { createSalesFile, defineSales, totals } from "./tables.js";

const lake = join(createMemoryDirectory(), "lake");

const LANDING = {
  base: createSalesFile([1, 1, 1], [2, 3, 2]),
  // Both change day 1. The first also fills the empty day 2, whose file a rollback must remove.
  a: createSalesFile([3, 1, 10], [4, 2, 20]),
  b: createSalesFile([5, 1, 100]),
};

const projects = {};
for (const [name, content] of Object.entries(LANDING)) {
  const files = { "schemas/all.ts": toSchemaFile(defineSales(), totals), [`landing/sales/${name}.csv`]: content };
  projects[name] = await createTestProject(files, { lake });
}

/** Each takes a `wrapStore`. `base`, `a` and `b` are runs in three project directories, each with its own file. */
export const simulatedCommands = {
  base: (wrapStore) => expectSuccess(projects.base.run({ wrapStore })),
  a: (wrapStore) => expectSuccess(projects.a.run({ wrapStore })),
  b: (wrapStore) => expectSuccess(projects.b.run({ wrapStore })),
  rollback: (wrapStore) => projects.base.rollback(1, { wrapStore }),
  gc: (wrapStore) => projects.base.gc({ retention: "0h", wrapStore }),
};

const removeLake = () => fs.rmSync(lake, { recursive: true, force: true });

/** Builds a lake by running the commands `names`, and returns a function that restores it to that state. */
export async function buildRestorableLake(...names) {
  removeLake();
  for (const name of names) await simulatedCommands[name]();
  const files = listFiles(lake).map((key) => [join(lake, key), fs.readFileSync(join(lake, key))]);
  return () => {
    removeLake();
    for (const [path, bytes] of files) writeFile(path, bytes);
  };
}

const hashFile = (key) => computeHash(fs.readFileSync(join(lake, key)));
const hashObjects = (objects) =>
  Object.fromEntries(Object.entries(objects).map(([publishedKey, key]) => [publishedKey, hashFile(key)]));

const listPublishedKeys = () => listFiles(lake).filter((key) => !/^(_fde\/|views(-live)?\.sql$)/.test(key));

/** The hash of each published file, including the `_latest` files, for each of `STATES`. */
const publishedHashesByState = new Map();
const getPublishedHashes = (name) => publishedHashesByState.get(STATES[name]) ?? {};

/** Returns the hash of each partition, by its published key, after a clean build of the files `names` in one commit. */
async function buildReferenceState(names, expectedTotals) {
  removeLake();
  const landing = Object.fromEntries(names.map((name) => [`landing/sales/${name}.csv`, LANDING[name]]));
  const project = await createTestProject(
    { "schemas/all.ts": toSchemaFile(defineSales(), totals), ...landing },
    { lake },
  );
  await project.run();
  assert.equal((await project.rows("SELECT total FROM totals ORDER BY ds")).flat(), expectedTotals);
  const state = hashObjects(readLake(lake).objects);
  const latestKeys = ["sales_latest/data.parquet", "totals_latest/data.parquet"];
  publishedHashesByState.set(state, { ...state, ...Object.fromEntries(latestKeys.map((key) => [key, hashFile(key)])) });
  return state;
}

export const STATES = {
  empty: {},
  base: await buildReferenceState(["base"], [1, null, 2]),
  a: await buildReferenceState(["base", "a"], [11, 20, 2]),
  b: await buildReferenceState(["base", "b"], [101, null, 2]),
  both: await buildReferenceState(["base", "a", "b"], [111, 20, 2]),
};

replayStatements();

const serializeState = (state) => JSON.stringify(Object.entries(state).sort());

/** Lists the objects that views.sql references. */
function listViewObjects() {
  const script = fs.existsSync(join(lake, "views.sql")) ? fs.readFileSync(join(lake, "views.sql"), "utf8") : "";
  return [...new Set(script.match(/_fde\/objects\/[^']+/g))].sort();
}

/** Asserts that the head and each published file match one of the states `names`, and that no retained commit lacks a file. */
export function assertConsistent(...names) {
  const { objects, rawFiles, seq, oldest } = readLake(lake);
  const state = serializeState(hashObjects(objects));
  const name = names.find((candidate) => serializeState(STATES[candidate]) === state);
  assert.ok(name, `the head is none of ${names}`);
  for (const [key, hash] of rawFiles) assert.is(hashFile(key), hash);
  for (let earlierSeq = oldest; earlierSeq < seq; earlierSeq++) hashObjects(readLake(lake, earlierSeq).objects);
  for (const key of listPublishedKeys()) {
    const hash = hashFile(key);
    assert.ok(
      names.some((candidate) => getPublishedHashes(candidate)[key] === hash),
      `${key} matches no commit`,
    );
  }
  return name;
}

export function assertViewsConsistent(...names) {
  const hashes = listViewObjects().map(hashFile).sort().join();
  assert.ok(
    names.some((name) => Object.values(STATES[name]).sort().join() === hashes),
    "views.sql mixes commits",
  );
}

/** Asserts that the head, the published directories and views.sql all have state `name`, and that no intent remains. */
export function assertConverged(name) {
  assertConsistent(name);
  assert.equal(listPublishedKeys(), Object.keys(getPublishedHashes(name)).sort());
  assert.equal(listViewObjects(), Object.values(readLake(lake).objects).sort());
  assert.equal(listFiles(join(lake, "_fde/intents")), []);
}

const INJECTED_MESSAGE = "an injected fault";
const rejectWithInjectedError = () => Promise.reject(new FdeError("system", INJECTED_MESSAGE));

/** Returns an `interceptStore` callback that fails operation `failureIndex`. A `crash` performs half of it, and fails all later ones. */
export function injectFailure(failureKind, failureIndex) {
  let count = 0;
  return async (name, perform, [first]) => {
    const index = count++;
    if (index !== failureIndex)
      return index > failureIndex && failureKind === "crash" ? rejectWithInjectedError() : perform();
    if (failureKind === "lost reply") await perform();
    if (failureKind === "crash" && /adopt|delete/.test(name)) await perform(first.slice(0, first.length >> 1));
    return name === "create" && failureKind !== "crash" ? "unknown" : rejectWithInjectedError();
  };
}

/** Resolves to whether `promise` succeeded. Rethrows any error but the injected one. */
export const didSucceed = (promise) =>
  promise.then(
    () => true,
    (error) => (error.message === INJECTED_MESSAGE ? false : Promise.reject(error)),
  );

/** Runs `callback`, and prefixes the message of its error with `history`. */
export const withHistoryContext = (history, callback) =>
  callback().catch((error) => Promise.reject(Object.assign(error, { message: `${history}: ${error.message}` })));
