// These tests fail when an upgrade of DuckDB adds a function that functions.ts must classify.
import { test } from "uvu";
import * as assert from "uvu/assert";
import * as lists from "../../src/compiler/analysis/functions.ts";
import { createEngine } from "./support.js";

const engine = createEngine();
const duckdbFunctions =
  await engine.queryRows(`SELECT DISTINCT lower(function_name) AS name, function_type AS type, stability,
  macro_definition AS body FROM duckdb_functions() ORDER BY ALL`);
await engine.close();

const { CLOCK_FUNCTIONS, RANDOM_FUNCTIONS, ENVIRONMENT_FUNCTIONS, NONDETERMINISTIC_AGGREGATES } = lists;
const filterNames = (predicate) => [...new Set(duckdbFunctions.filter(predicate).map(({ name }) => name))];
const isImpure = (name) => [CLOCK_FUNCTIONS, RANDOM_FUNCTIONS, ENVIRONMENT_FUNCTIONS].some((names) => names.has(name));
const isAggregate = (name) => lists.isAggregate({ class: "FUNCTION", function_name: name });
const listCalledNames = (body) =>
  [...(body ?? "").matchAll(/(\w+)"?\(|\b(current_\w+)/g)].map(([, call, word]) => call ?? word);

test("every aggregate, and every macro over one, is classified as an aggregate", () => {
  assert.equal(
    filterNames(({ name, type }) => type === "aggregate" && !isAggregate(name)),
    [],
  );
  const callsAggregate = ({ body }) => listCalledNames(body).some(isAggregate) && !body.includes("SELECT");
  assert.equal(
    filterNames((entry) => entry.type === "macro" && callsAggregate(entry) && !isAggregate(entry.name)),
    [],
  );
});

test("DuckDB has no window function beyond those reviewed for tie-breaking", () => {
  const reviewedNames = `cume_dist dense_rank fill first_value lag last_value lead nth_value ntile percent_rank rank rank_dense row_number`;
  assert.equal(filterNames(({ type }) => type === "window").join(" "), reviewedNames);
});

test("every function that DuckDB marks as unstable, and every macro over one, is rejected", () => {
  const isUnstable = ({ stability, body }) =>
    (stability && stability !== "CONSISTENT") || listCalledNames(body).some(isImpure);
  const allowed = filterNames(
    (entry) => /scalar|^macro/.test(entry.type) && isUnstable(entry) && !isImpure(entry.name),
  );
  assert.equal(allowed, ["error"]);
});

test("every macro over unnest is classified as set-returning", () => {
  const callsUnnest = ({ type, body }) =>
    type === "macro" && listCalledNames(body).includes("unnest") && !body.includes("SELECT");
  assert.equal(
    filterNames((entry) => callsUnnest(entry) && !lists.SET_RETURNING_FUNCTIONS.has(entry.name)),
    [],
  );
});

test("every listed name is a function, or a word that parses as a column", () => {
  const sets = Object.values(lists).filter((list) => list instanceof Set);
  const listed = [...sets.flatMap((names) => [...names]), ...NONDETERMINISTIC_AGGREGATES.keys()];
  const unknown = listed.filter((name) => !duckdbFunctions.some((entry) => entry.name === name));
  assert.equal(unknown.sort(), [
    "current_time",
    "current_timestamp",
    "getenv",
    "localtime",
    "localtimestamp",
    "unlist",
  ]);
});

test.run();
