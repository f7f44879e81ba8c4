import { test } from "uvu";
import * as assert from "uvu/assert";
import { computeCacheKey, createPartitionPlanner } from "../../src/planner/plan-partition.ts";
import { UNBOUNDED_SPAN } from "../../src/time/period.ts";
import { computeHash } from "../../src/util/hash.ts";

const PERIOD = 48;
const COLUMNS = [{ name: "amount", type: "BIGINT" }];
const VERSION = { definitionHash: "logic", schemaHash: "shape", columns: COLUMNS, key: [] };
const OLD_DEFINITION = { ...VERSION, definitionHash: "old logic" };
const OLD_SCHEMA = { ...VERSION, schemaHash: "old shape" };
const WHOLE_CALENDAR = { from: 0, to: 1 };
const EMPTY_RANGE = { from: 0, to: 0 };

const BASE_TABLE = { ...VERSION, grain: "day", tableKind: "event", start: 0 };
const SOURCE = { ...BASE_TABLE, name: "orders", kind: "source", mergeStrategy: "events" };
const INPUT = { table: "orders", window: { kind: "natural" }, columns: COLUMNS };
const MODEL = { ...BASE_TABLE, name: "totals", kind: "model", inputs: [INPUT], materialize: true };
const VIEW = { ...MODEL, materialize: false };
const ASSERTED_MODEL = { ...MODEL, assertions: { definitionHash: "assertions", minRows: 1, checks: [] } };

const INPUT_PARTITION = { version: VERSION, inputs: "input", rows: 2, bytes: 10, digests: ["digest"] };
const DELIVERY = { inputIndex: 0, hash: "hash", path: "landing/orders.csv", layout: { format: "csv" } };

/** The `inputs` hashes are stored in the lake, so their formula must not change. */
const CURRENT_INPUTS = { source: computeHash("48 0 hash ;"), model: computeHash("48 |0 1|48 2 digest;") };

function createScope(table, overrides) {
  return {
    table,
    version: VERSION,
    calendar: { periods: [PERIOD], completeUntil: PERIOD + 24 },
    stored: { partitions: new Map(), failures: new Map(), unread: [] },
    freshRanges: [],
    isNeeded: true,
    requestedRange: WHOLE_CALENDAR,
    upstreamRange: EMPTY_RANGE,
    ...overrides,
  };
}

/**
 * Plans a table whose calendar has one period. `partition` and `failure` override the fields of an up-to-date stored
 * partition and of a failure with the current cache key. `input` overrides the fields of a fresh input partition plan.
 */
function planTable({ table = MODEL, partition, failure, input, fileErrors = [], request, scope }) {
  const inputs = CURRENT_INPUTS[table.kind];
  const storedPartition = partition && { ...INPUT_PARTITION, inputs, ...partition };
  const storedFailure = failure && {
    cacheKey: computeCacheKey({ version: VERSION }, { inputs }),
    message: "bad row",
    ...failure,
  };
  const stored = {
    partitions: new Map(partition ? [[PERIOD, storedPartition]] : []),
    failures: new Map(failure ? [[PERIOD, storedFailure]] : []),
    unread: [],
  };
  const deliveryIndex = {
    slicesByPeriod: new Map([[PERIOD, [{ delivery: DELIVERY, rows: 2 }]]]),
    problems: fileErrors,
    unmatchedGlobs: [],
  };
  const inputPartitionPlan = { period: PERIOD, state: "fresh", partition: INPUT_PARTITION, ...input };
  const inputPlan = { ...createScope(SOURCE), partitionPlans: [inputPartitionPlan], orphans: [] };
  const fullRequest = {
    tables: new Set([table.name]),
    span: UNBOUNDED_SPAN,
    allowsRestatement: false,
    force: false,
    ...request,
  };
  return createPartitionPlanner(
    "UTC",
    fullRequest,
    createScope(table, { stored, deliveryIndex, ...scope }),
    () => inputPlan,
  );
}

const CURRENT = {};
const OLD_INPUTS = { inputs: "old inputs" };
const BACKFILL = { allowsRestatement: true };
const FORCE = { allowsRestatement: true, force: true };
const UNREQUESTED = { requestedRange: EMPTY_RANGE };
const UPGRADED = { requestedRange: EMPTY_RANGE, upgrades: new Set([PERIOD]) };
const OLD_GRAIN = {
  previousGrainTable: { manifest: { grain: "hour" }, partitions: new Map([[PERIOD, INPUT_PARTITION]]) },
};
const CHANGED = { changed: true };
const PENDING = { state: "stale", action: "build" };
const REMOVED = { state: "waiting", action: "remove" };
const UNBUILT = { state: "missing", partition: undefined };
const FILE_ERRORS = [{ path: DELIVERY.path, message: "bad header", periods: [PERIOD] }];

/** Each row is a title, the arguments of `planTable`, and the expected state, action and reason. */
// biome-ignore format: one case per line
const PARTITION_CASES = [
  ["a requested partition that is not stored is built", {}, "missing", "build", "it is not built yet"],
  ["an unrequested missing partition is not built", { scope: UNREQUESTED }, "missing", undefined, "it is not built yet"],
  ["a missing partition is not built only because its input changed", { scope: UNREQUESTED, input: CHANGED }, "missing", undefined, "it is not built yet"],
  ["a missing partition that a stored one reads is built when its input changes", { scope: { ...UNREQUESTED, upstreamRange: WHOLE_CALENDAR }, input: CHANGED }, "missing", "build", "it is not built yet"],
  ["a partition with current inputs is fresh", { partition: CURRENT }, "fresh"],
  ["an input change in unread columns leaves a partition fresh", { partition: CURRENT, input: CHANGED }, "fresh"],
  ["a partition in a pruned month is fresh without a comparison", { partition: OLD_INPUTS, scope: { freshRanges: [WHOLE_CALENDAR] } }, "fresh"],
  ["force rebuilds a fresh partition", { partition: CURRENT, request: FORCE }, "fresh", "build", "it is forced"],
  ["force ignores an unrequested partition", { partition: CURRENT, request: FORCE, scope: UNREQUESTED }, "fresh"],

  ["a partition with other inputs is rebuilt", { partition: OLD_INPUTS }, "stale", "build", "an input changed"],
  ["an unrequested stale partition is not rebuilt", { partition: OLD_INPUTS, scope: UNREQUESTED }, "stale", undefined, "an input changed"],
  ["an unrequested partition is rebuilt when the run changes its input", { partition: OLD_INPUTS, input: CHANGED, scope: UNREQUESTED }, "stale", "build", "orders changed"],
  ["a stored partition with a pending input may be rebuilt", { partition: CURRENT, input: PENDING }, "stale", "maybe", "orders is not up to date"],
  ["a forced partition with a pending input is rebuilt", { partition: CURRENT, input: PENDING, request: FORCE }, "stale", "build", "orders is not up to date"],
  ["a missing partition with a pending input is built", { input: PENDING }, "missing", "build", "it is not built yet"],

  ["a run does not apply an edited definition", { partition: { version: OLD_DEFINITION } }, "outdated", undefined, "its definition changed"],
  ["a backfill applies an edited definition", { partition: { version: OLD_DEFINITION }, request: BACKFILL }, "outdated", "build", "its definition changed"],
  ["a backfill of another range does not apply an edited definition", { partition: { version: OLD_DEFINITION }, request: { ...BACKFILL, span: { from: 0, to: 24 } } }, "outdated", undefined, "its definition changed"],
  ["an upgrade applies an edited definition outside the request", { partition: { version: OLD_DEFINITION }, scope: UPGRADED }, "stale", "build", "late data is to be applied, with the added columns"],
  ["a run does not apply a schema change alone", { partition: { version: OLD_SCHEMA } }, "outdated", undefined, "its columns changed"],
  ["a run applies a schema change together with changed inputs", { partition: { version: OLD_SCHEMA, ...OLD_INPUTS } }, "outdated", "build", "its definition changed"],
  ["a backfill applies a schema change", { partition: { version: OLD_SCHEMA }, request: BACKFILL }, "outdated", "build", "its definition changed"],
  ["a run does not apply a new grain", { scope: OLD_GRAIN }, "outdated", undefined, "its grain changed"],
  ["a backfill of all stored periods applies a new grain", { scope: OLD_GRAIN, request: BACKFILL }, "missing", "build", "it is not built yet"],

  ["a requested partition that failed is retried", { failure: CURRENT }, "failed", "build", "bad row"],
  ["an unrequested partition that failed is not retried", { failure: CURRENT, scope: UNREQUESTED }, "failed", undefined, "bad row"],
  ["a failure with another cache key is ignored", { failure: { cacheKey: "old key" }, partition: CURRENT }, "fresh"],
  ["a failure with the current cache key overrides a current partition", { failure: CURRENT, partition: CURRENT }, "failed", "build", "bad row"],

  ["a failed input blocks its reader", { input: { state: "failed" } }, "blocked", undefined, "orders 1970-01-03 failed"],
  ["a blocked input passes on its reason", { input: { state: "blocked", reason: "users failed" } }, "blocked", undefined, "users failed"],
  ["an unbuilt input leaves its reader missing", { input: UNBUILT }, "missing", undefined, "orders is not built"],
  ["an unbuilt input makes a stored reader stale", { input: UNBUILT, partition: CURRENT }, "stale", undefined, "orders is not built"],
  ["a waiting input makes its reader wait", { input: { state: "waiting" } }, "waiting", undefined, "it needs orders"],
  ["a removed input partition removes a stored reader", { input: REMOVED, partition: CURRENT }, "waiting", "remove", "it needs orders"],
  ["a run retains a stored reader whose input is waiting but lost no partition", { input: { state: "waiting" }, partition: CURRENT }, "outdated", undefined, "it needs orders"],

  ["a partition that passed the current assertions is fresh", { table: ASSERTED_MODEL, partition: { assertionHash: "assertions" }, request: BACKFILL }, "fresh"],
  ["a run does not apply new assertions", { table: ASSERTED_MODEL, partition: CURRENT }, "fresh"],
  ["a backfill applies new assertions", { table: ASSERTED_MODEL, partition: CURRENT, request: BACKFILL }, "stale", "build", "its assertions are to be checked"],
  ["a run checks assertions again when their inputs change", { table: ASSERTED_MODEL, partition: { assertionHash: "assertions old inputs" } }, "stale", "build", "its assertions are to be checked"],

  ["a view is fresh without being stored", { table: VIEW }, "fresh"],
  ["a view with a pending input is stale", { table: VIEW, input: PENDING }, "stale", "maybe", "orders is not up to date"],

  ["a source partition with the same deliveries is fresh", { table: SOURCE, partition: CURRENT }, "fresh"],
  ["a late file makes a source partition stale", { table: SOURCE, partition: OLD_INPUTS }, "stale", "build", "its deliveries changed"],
  ["an unreadable file fails a requested source partition", { table: SOURCE, fileErrors: FILE_ERRORS }, "failed", "failed", "landing/orders.csv: bad header"],
  ["an unreadable file causes no action outside the request", { table: SOURCE, fileErrors: FILE_ERRORS, scope: UNREQUESTED }, "failed", undefined, "landing/orders.csv: bad header"],
];

for (const [title, setup, state, action, reason] of PARTITION_CASES) {
  test(title, () => {
    const partitionPlan = planTable(setup).planPartition(0);
    assert.equal([partitionPlan.state, partitionPlan.action, partitionPlan.reason], [state, action, reason]);
  });
}

/** Stored partitions whose period is no longer in the calendar. The columns are those of `PARTITION_CASES`. */
// biome-ignore format: one case per line
const ORPHAN_CASES = [
  ["an orphaned partition in the requested range is removed", { table: SOURCE, partition: CURRENT }, "waiting", "remove", "its deliveries are gone"],
  ["an orphaned partition outside the requested range is retained", { partition: CURRENT, request: { span: { from: 0, to: 24 } } }, "stale", undefined, "its deliveries are gone"],
  ["a run retains an orphaned partition of an edited definition", { partition: { version: OLD_DEFINITION } }, "outdated", undefined, "its definition changed"],
  ["a run retains a partition before the table's start", { table: { ...MODEL, start: 96 }, partition: CURRENT }, "outdated", undefined, "its definition changed"],
  ["a backfill removes a partition before the table's start", { table: { ...MODEL, start: 96 }, partition: CURRENT, request: BACKFILL }, "waiting", "remove", "it is outside the table's history"],
];

for (const [title, setup, state, action, reason] of ORPHAN_CASES) {
  test(title, () => {
    const { orphans } = planTable({ ...setup, scope: { calendar: { periods: [], completeUntil: 0 } } });
    assert.equal(
      orphans.map((partitionPlan) => [partitionPlan.state, partitionPlan.action, partitionPlan.reason]),
      [[state, action, reason]],
    );
  });
}

test("a partition has a task only when no input is pending", () => {
  assert.is(planTable({}).planPartition(0).task.inputs, CURRENT_INPUTS.model);
  assert.is(planTable({ input: PENDING }).planPartition(0).task, undefined);
});

test.run();
