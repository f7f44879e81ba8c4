// Generates random projects and random sequences of operations on them.
import fc from "fast-check";
import { formatDay, toConfigFile, toSchemaFile } from "./project.js";
import { createSalesFile, createStockFile, createUsersFile, defineSales, defineStock, defineUsers } from "./tables.js";

/** The history crosses the end of a month, where an incremental entity writes its checkpoint. */
const [FIRST_DAY, LAST_DAY] = [29, 35];

/** Each takes a small integer that an edit changes. Later models read earlier ones. */
const MODELS = {
  rich: (variant) => `{ from: "sales", stages: [
    filter("amount <> ${variant}"), derive({ buyer: "id % 3", place: "row_number() over (order by amount)" }),
    lookup("users", { on: { id: "buyer" }, columns: ["plan"] }), ${variant === 2 ? 'derive({ extra: "amount / 2" })' : "[]"}] }`,
  daily: (variant) =>
    `{ from: "rich", grain: "day", stages: [aggregate({ by: ${variant ? '"plan"' : "[]"}, columns: { total: "sum(amount)" } })] }`,
  trailing: (variant) =>
    `{ ranges: { rich: { before: "${variant + 1}d" } }, sql: "SELECT plan, count(DISTINCT buyer) AS buyers FROM rich GROUP BY plan" }`,
  running: (variant) => `{ columns: { total: "bigint" },
    sql: "SELECT coalesce((SELECT total FROM running), ${variant}) + coalesce((SELECT sum(amount) FROM sales), 0) AS total" }`,
  so_far: (variant) =>
    `{ ranges: { daily: { before: "all" } }, sql: "SELECT max(total) + ${variant} AS best, count(*) AS n FROM daily" }`,
  repeats: (
    variant,
  ) => `{ from: "sales", ranges: { sales: { before: ${variant}, after: ${variant === 1 ? '"1d"' : 0} } },
    stages: [rollup("sales", { on: "id", columns: { times: "count(*)" } }), dedupe({ by: "id", keep: "amount desc" })] }`,
  inlined: (variant) => `{ from: "sales", materialize: false, stages: [derive({ scaled: "amount * ${variant}" })] }`,
  top: (variant) => `{ sql: "SELECT id, scaled FROM inlined ORDER BY scaled DESC LIMIT ${variant + 1}" }`,
  holdings: (variant) =>
    `{ sql: "SELECT plan, sum(units) * ${variant + 1} AS units FROM stock JOIN users USING (id) GROUP BY ALL" }`,
  monthly: (variant) => `{ grain: "month", sql: "SELECT count(*) + ${variant} AS n FROM rich" }`,
  ever: (variant) => `{ grain: "all", sql: "SELECT list(total ORDER BY ds) AS totals, ${variant} AS k FROM daily" }`,
};
const DEPENDENCIES = {
  daily: ["rich"],
  trailing: ["rich"],
  so_far: ["daily", "rich"],
  top: ["inlined"],
  monthly: ["rich"],
  ever: ["daily", "rich"],
};

const createIntegerArbitrary = (max) => fc.integer({ min: 0, max });
const dayArbitrary = fc.integer({ min: FIRST_DAY, max: LAST_DAY });
const createRowsArbitrary = (row) => fc.array(row, { maxLength: 6 });
const saleRow = fc.tuple(
  createIntegerArbitrary(5),
  dayArbitrary,
  createIntegerArbitrary(4),
  fc.constantFrom("00:00", "12:30", "23:59"),
);
const changeRow = fc.tuple(
  createIntegerArbitrary(2),
  fc.integer({ min: FIRST_DAY - 2, max: LAST_DAY }),
  createIntegerArbitrary(4),
  fc.constantFrom("free", "pro", undefined),
);

export const projectArbitrary = fc.record({
  grain: fc.constantFrom("day", "day", "hour"),
  key: fc.boolean(),
  models: fc.subarray(Object.keys(MODELS), { minLength: 3, maxLength: 6 }),
});

export const stepArbitrary = fc.oneof(
  { weight: 3, arbitrary: fc.record({ sales: createRowsArbitrary(saleRow), name: createIntegerArbitrary(3) }) },
  { weight: 2, arbitrary: fc.record({ changes: createRowsArbitrary(changeRow), name: createIntegerArbitrary(2) }) },
  fc.record({ dump: dayArbitrary, units: createIntegerArbitrary(3) }),
  fc.record({ remove: createIntegerArbitrary(9) }),
  { weight: 2, arbitrary: fc.record({ edit: createIntegerArbitrary(10), to: createIntegerArbitrary(2) }) },
  {
    weight: 2,
    arbitrary: fc.record({
      backfill: fc.option(createIntegerArbitrary(10)),
      from: dayArbitrary,
      length: createIntegerArbitrary(3),
      force: fc.boolean(),
    }),
  },
  { weight: 2, arbitrary: fc.record({ run: dayArbitrary }) },
  fc.record({ promote: createIntegerArbitrary(10), version: fc.constantFrom(1, 2, 2) }),
  fc.record({ branch: fc.constantFrom("a", "b") }),
  fc.record({ rollback: createIntegerArbitrary(20) }),
);

/** A step of a second checkout, on one of two branches of the production lake or on a lake of its own. */
export const checkoutStepArbitrary = fc.record({
  command: fc.constantFrom("run", "run", "backfill", "promote", "retract", "rollback", "unpublish", "delete"),
  branch: fc.constantFrom("a", "a", "b", null),
  day: dayArbitrary,
  variant: createIntegerArbitrary(2),
});

/** Creates the state of a history: its definitions, and the latest contents of every file that it has delivered. */
export function createHistoryState({ grain, key, models }) {
  const names = Object.keys(MODELS).filter((name) =>
    models.some((modelName) => modelName === name || DEPENDENCIES[modelName]?.includes(name)),
  );
  const state = {
    names,
    /** The models that also have a second version. */
    versioned: names.filter((name) => name !== "inlined").slice(0, 2),
    key,
    settings: Object.fromEntries(names.map((name) => [name, 0])),
    sales: { "landing/sales/start.csv": [[9, FIRST_DAY + 2, 1, "23:00"]] },
    changes: { "landing/users/start.csv": [[0, FIRST_DAY, 0, "free"]] },
    dumps: createStockFile(FIRST_DAY, [0, 1]),
    /** `edits` has more `tables`, the glob of `sales`, and the `destinations` of the first versioned model. */
    definitions: (settings, { tables = [], salesGlob = "landing/sales/*.csv", destinations = [] } = {}) => ({
      "fde.config.ts": toConfigFile({ start: formatDay(FIRST_DAY), ...settings }),
      "schemas/t.ts": toSchemaFile(
        defineSales(`grain: "${grain}", ${key ? 'key: "id"' : ""}`, '{ onChange: "replace" }').replace(
          "landing/sales/*.csv",
          salesGlob,
        ),
        defineUsers(),
        defineStock(),
        ...tables,
        ...names.map(
          (name) => `model("${name}", { ...${MODELS[name](state.settings[name])},
            destinations: [${name === state.versioned[0] ? destinations : ""}] })`,
        ),
        ...state.versioned.map(
          (name) => `model("${name}_v2", ${MODELS[name](1).replace("FROM running", "FROM running_v2")})`,
        ),
      ),
    }),
    landing: () => ({
      ...Object.fromEntries(Object.entries(state.sales).map(([path, rows]) => [path, createSalesFile(...rows)])),
      ...Object.fromEntries(Object.entries(state.changes).map(([path, rows]) => [path, createUsersFile(...rows)])),
      ...state.dumps,
    }),
  };
  return state;
}

/** Returns the rows of each file whose contents no later path repeats, in path order. */
function listDistinctFiles(rowsByPath) {
  const files = Object.keys(rowsByPath)
    .sort()
    .map((path) => rowsByPath[path]);
  return files.filter(
    (rows, index) => !files.slice(index + 1).some((later) => JSON.stringify(later) === JSON.stringify(rows)),
  );
}

/** Computes the expected rows of the source tables without fde. */
export function computeExpectedSources(state, isHourly) {
  const events = listDistinctFiles(state.sales).flat();
  const getPeriodKey = ([, dayNumber, , time]) => `${dayNumber} ${isHourly ? time.slice(0, 2) : ""}`;
  const salesRows = state.key
    ? [...new Map(events.map((row) => [`${row[0]} ${getPeriodKey(row)}`, row])).values()]
    : events;
  const changes = listDistinctFiles(state.changes)
    .flat()
    .toSorted((a, b) => a[2] - b[2]);
  const snapshots = [];
  for (let dayNumber = FIRST_DAY; dayNumber <= Math.max(...changes.map(([, changeDay]) => changeDay)); dayNumber++) {
    const plansById = new Map(
      changes.filter(([, changeDay]) => changeDay <= dayNumber).map(([id, , , plan]) => [id, plan]),
    );
    for (const [id, plan] of plansById) if (plan) snapshots.push(`${formatDay(dayNumber)} ${id} ${plan}`);
  }
  return {
    sales: salesRows.map(([id, dayNumber, amount]) => `${formatDay(dayNumber)} ${id} ${amount}`).sort(),
    users: snapshots.sort(),
  };
}
