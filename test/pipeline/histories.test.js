import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import fc from "fast-check";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { readAliases } from "../../src/definition/loader/aliases.ts";
import { deduplicate } from "../../src/util/collections.ts";
import { computeHash, createNonce } from "../../src/util/hash.ts";
import { getCaseCount } from "../support/cases.js";
import { listFiles } from "../support/format.js";
import {
  checkoutStepArbitrary,
  computeExpectedSources,
  createHistoryState,
  projectArbitrary,
  stepArbitrary,
} from "../support/histories.js";
import { readPublishedRows, readTableContents } from "../support/lake.js";
import { withPostgres } from "../support/postgres.js";
import { createProjectDirectory, createTestProject, expectSuccess, formatDay } from "../support/project.js";
import { createSalesFile, createStockFile, createUsersFile } from "../support/tables.js";

const SEED = Number(process.env.FDE_SEED ?? 20221201);
const APPLY_ALL_EDITS = { allowRemoval: true, switchAliases: true };
const postgresTest = withPostgres(test);

const assertProperty = (property, runCount) =>
  fc.assert(property, { seed: SEED, numRuns: runCount, endOnFailure: true }).catch((error) => {
    throw new Error(`${error.message}\n${error.cause?.details ?? ""}\n${error.cause?.stack}`);
  });

const listTables = ({ names, versioned }) => [
  ...["sales", "users", "users_changes", "stock"],
  ...names,
  ...versioned.map((name) => `${name}_v2`),
];

/** Works on `branch` from a second checkout, whose files differ from those of `project` and which has no aliases. */
async function runSecondCheckout(historyState, project, branch) {
  const checkout = await createTestProject(
    {
      ...historyState.definitions({ lake: join(project.dir, "lake") }),
      ...Object.fromEntries(Object.keys(historyState.sales).map((path) => [path, createSalesFile([9, 30, 777])])),
      "landing/sales/test.csv": createSalesFile([8, 30, 999]),
      "landing/users/test.csv": createUsersFile([8, 30, 9, "test"]),
      ...createStockFile(30, [8, 999]),
    },
    { branch },
  );
  await checkout.run({ now: formatDay(31) });
  await checkout.retract("landing/sales/start.csv");
}

async function applyStep(step, historyState, project) {
  const selectItem = (list, index) => list[index % list.length];
  const deliverFile = (path) => project.write({ [path]: historyState.landing()[path] });
  if ("sales" in step || "changes" in step) {
    const [kind, directoryName] = "sales" in step ? ["sales", "sales"] : ["changes", "users"];
    const path = `landing/${directoryName}/${step.name}.csv`;
    // A last row unique to the path makes each file's contents distinct, so that no file is detected as a rename.
    historyState[kind][path] = [
      ...step[kind],
      kind === "sales" ? [20 + step.name, 29, 0, "00:00"] : [20 + step.name, 29, 0, "pro"],
    ];
    deliverFile(path);
  } else if ("dump" in step) {
    const dump = createStockFile(step.dump, [0, step.units], [1, 2]);
    Object.assign(historyState.dumps, dump);
    project.write(dump);
  } else if ("remove" in step) {
    const path = selectItem(Object.keys(historyState.landing()), step.remove);
    await project.run({ now: formatDay(29) });
    if (existsSync(join(project.dir, path))) project.write({ [path]: null });
  } else if ("edit" in step) {
    historyState.settings[selectItem(historyState.names, step.edit)] = step.to;
    project.write(historyState.definitions());
  } else if ("promote" in step) {
    await project
      .promote(`${selectItem(historyState.versioned, step.promote)}_v${step.version}`)
      // After a rollback, the file's entry for another alias stops the promotion.
      .catch((error) => assert.match(error.message, "--switch-aliases"));
  } else if ("branch" in step) {
    await project.backfill({ branch: step.branch });
    await runSecondCheckout(historyState, project, step.branch);
  } else if ("rollback" in step) {
    // The deletion of a branch changes no table, and only one of two compared histories has it.
    const commits = (await project.log({ limit: 100 })).filter(
      ({ branch, command }) => branch === "main" && !command.startsWith("branch"),
    );
    if (commits.length > 0) await project.rollback(selectItem(commits, step.rollback).commit);
  } else if ("run" in step) await project.run({ now: formatDay(step.run), capture: true });
  else {
    const tables = step.backfill === null ? [] : [selectItem(["sales", "users", ...historyState.names], step.backfill)];
    await project.backfill({
      tables,
      from: formatDay(step.from),
      to: formatDay(step.from + step.length),
      force: step.force,
      ...APPLY_ALL_EDITS,
    });
  }
}

test("after any sequence of operations, a backfill equals an unbatched build in an empty lake", async () => {
  const property = fc.asyncProperty(
    projectArbitrary,
    fc.array(stepArbitrary, { minLength: 8, maxLength: 16 }),
    async (projectSpec, steps) => {
      const historyState = createHistoryState(projectSpec);
      const project = await createTestProject({ ...historyState.definitions(), ...historyState.landing() });
      for (const step of steps) await applyStep(step, historyState, project);
      await runSecondCheckout(historyState, project, "a");
      await expectSuccess(project.backfill(APPLY_ALL_EDITS));
      assert.is((await project.backfill()).commit, null);

      const aliases = { "aliases.json": JSON.stringify(readAliases(project.dir)) };
      const reference = await createTestProject({
        ...historyState.definitions({ batchLimit: 1 }),
        ...historyState.landing(),
        ...aliases,
      });
      await expectSuccess(reference.backfill());
      const tables = listTables(historyState);
      const actual = await readTableContents(project, tables);
      assert.equal(actual, await readTableContents(reference, tables));
      for (const table of tables.filter((name) => name !== "inlined"))
        assert.equal(await readPublishedRows(project, table), actual[table]);

      const readSortedLines = async (sql) => (await project.rows(sql)).map((row) => row.join(" ")).sort();
      assert.equal(
        {
          sales: await readSortedLines("SELECT ds, id, amount FROM sales"),
          users: await readSortedLines("SELECT ds, id, plan FROM users"),
        },
        computeExpectedSources(historyState, projectSpec.grain === "hour"),
      );
    },
  );
  await assertProperty(property, getCaseCount(4, 50));
});

const LAST_NOW = formatDay(36);
const MART_TABLES = ["orders", "metric"];

/** Returns the edits that read `database`, and send to `outputDirectory` and to `schema` in `mart`. */
function createDatabaseEdits(database, { mart, schema, outputDirectory }) {
  const defineDestinations = (name, options = "") => [
    `toFiles("${outputDirectory}/${name}/{ds}.csv")`,
    `toPostgres({ url: "${mart.url}", table: "${schema}.${name}", ${options} })`,
  ];
  return {
    tables: [
      `event("orders", { time: "at", columns: { id: "int", at: "date" }, destinations: [${defineDestinations("orders", 'key: "id"')}],
        source: postgres({ url: "${database.url}", table: "orders", cursor: "id", lookback: 0 }) })`,
      `entity("accounts", { mode: "snapshot", key: "id", columns: { id: "int" },
        source: postgres({ url: "${database.url}", table: "orders", name: "accounts" }) })`,
    ],
    destinations: [`toFiles("${outputDirectory}/metric")`, defineDestinations("metric")[1]],
  };
}

const insertOrder = ({ sql }, dayNumber) => sql(`INSERT INTO orders (at) VALUES ('${formatDay(dayNumber)}')`);

async function createShopDatabase(server, firstId) {
  const database = await server.newDatabase();
  await database.sql(`CREATE TABLE orders (id int GENERATED ALWAYS AS IDENTITY (START ${firstId}), at date)`);
  await insertOrder(database, 29);
  return database;
}

/** Creates a project that publishes every format, and runs it once so that it owns its destinations. */
async function createProduction(projectSpec, database, mart) {
  const targets = { mart, schema: `mart_${createNonce()}`, outputDirectory: createProjectDirectory() };
  const historyState = createHistoryState(projectSpec);
  const { definitions } = historyState;
  historyState.definitions = () =>
    definitions({ publish: ["hive", "iceberg", "delta"] }, createDatabaseEdits(database, targets));
  const project = await createTestProject(
    { ...historyState.definitions(), ...historyState.landing() },
    { now: LAST_NOW },
  );
  await expectSuccess(project.run({ now: formatDay(33), capture: true }));
  return { historyState, project, targets };
}

/** Creates a checkout with an older config, and with the destinations of `production` but other sources.
 * Returns a function that applies a step to it, and resolves to the commit of its run. */
async function createOldCheckout(projectSpec, database, production) {
  const historyState = createHistoryState(projectSpec);
  const project = await createTestProject({}, { now: LAST_NOW });
  return async ({ command, branch, day, variant }) => {
    const [firstModel, lastModel] = [historyState.versioned[0], historyState.versioned.at(-1)];
    historyState.settings[firstModel] = variant;
    const salesGlob = ["landing/sales/*.csv", "landing/**/sales*.csv", "landing/sales/s*.csv"][variant];
    const lake = branch ? join(production.project.dir, "lake") : "lake";
    project.write({
      ...historyState.definitions(
        { lake, publish: ["hive"], retention: "0h" },
        { ...createDatabaseEdits(database, production.targets), salesGlob },
      ),
      "aliases.json": JSON.stringify(variant === 1 ? { [lastModel]: `${lastModel}_v2` } : {}),
      "landing/sales/start.csv": createSalesFile([9, 31, 777]),
      [`landing/sales/${variant}.csv`]: createSalesFile([7, day, 888]),
      "landing/sales/sales-test.csv": createSalesFile([8, day, 999]),
      "landing/users/start.csv": createUsersFile([0, 29, 0, "test"], [8, day, 9, "test"]),
      ...createStockFile(day, [8, 999]),
    });
    await insertOrder(database, day);
    const options = branch ? { branch } : {};
    const report = await project.run({ ...options, now: formatDay(day + 1), capture: true });
    const commands = {
      run: async () => report,
      backfill: () => project.backfill({ ...options, ...APPLY_ALL_EDITS }),
      promote: () => project.promote(`${firstModel}_v2`, { ...options, ...APPLY_ALL_EDITS }),
      retract: () => project.retract("landing/sales/start.csv", options),
      rollback: () => project.rollback(1, options),
      unpublish: () => project.unpublish(["delta"], options),
      delete: () => (branch ? project.deleteBranch(branch) : project.gc()),
    };
    // A command may be refused, as long as it leaves production unchanged.
    await commands[command]().catch((error) => assert.is(error.fault, "usage", error.stack));
    return report.commit;
  };
}

/** Returns the contents of the files under `directory` whose path matches `pattern`. */
const readFiles = (directory, pattern) =>
  Object.fromEntries(
    listFiles(directory)
      .filter((path) => pattern.test(path))
      .map((path) => [path, computeHash(readFileSync(join(directory, path)))]),
  );

const readPublishedFiles = ({ project }) => readFiles(join(project.dir, "lake"), /^([^_]|_fde\/(iceberg|delta)\/)/);

async function readOutputs({ historyState, project, targets: { mart, schema, outputDirectory } }) {
  const tables = [...listTables(historyState), "orders", "accounts"];
  const readMartRows = async (table) =>
    (await mart.sql(`SELECT to_jsonb(t)::text AS line FROM ${schema}.${table} t ORDER BY 1`)).rows;
  return {
    tables: await readTableContents(project, tables),
    hiveRows: await Promise.all(tables.map((table) => readPublishedRows(project, table))),
    // The names of metadata files contain commit numbers and random ids.
    publishedDirectories: deduplicate(Object.keys(readPublishedFiles({ project })).map(dirname)).sort(),
    csvFiles: readFiles(outputDirectory, /\.csv$/),
    parquetRows: await readPublishedRows({ ...project, dir: outputDirectory }, "metric", "."),
    martRows: await Promise.all(MART_TABLES.map(readMartRows)),
  };
}

postgresTest(
  "a second checkout changes none of main's tables, published files and destinations",
  async (mart, server) => {
    const productionStepArbitrary = stepArbitrary.filter((step) => !("branch" in step));
    const roundArbitrary = fc.record({
      checkoutStep: checkoutStepArbitrary,
      steps: fc.array(productionStepArbitrary, { minLength: 1, maxLength: 2 }),
    });
    const property = fc.asyncProperty(
      projectArbitrary,
      fc.array(roundArbitrary, { minLength: 5, maxLength: 6 }),
      async (generatedSpec, rounds) => {
        const projectSpec = { ...generatedSpec, grain: "day" };
        const [shop, staging] = [await createShopDatabase(server, 1), await createShopDatabase(server, 900)];
        const production = await createProduction(projectSpec, shop, mart);
        const reference = await createProduction(projectSpec, shop, mart);
        const applyCheckoutStep = await createOldCheckout(projectSpec, staging, production);
        const assertEqualOutputs = async () =>
          assert.equal(await readOutputs(production), await readOutputs(reference));
        const checkoutCommits = [];
        for (const { checkoutStep, steps } of rounds) {
          const publishedFiles = readPublishedFiles(production);
          checkoutCommits.push(await applyCheckoutStep(checkoutStep));
          assert.equal(readPublishedFiles(production), publishedFiles);
          await insertOrder(shop, checkoutStep.day);
          for (const { historyState, project } of [production, reference])
            for (const step of steps) await applyStep(step, historyState, project);
        }
        // Production has not run since this step, so it cannot have repaired a destination.
        await applyCheckoutStep({ command: "backfill", branch: null, day: 30, variant: 0 });
        assert.ok(checkoutCommits.some(Boolean), "expected the checkout to commit");
        await assertEqualOutputs();
        for (const { project } of [production, reference])
          await expectSuccess(project.backfill({ ...APPLY_ALL_EDITS, capture: true }));
        await assertEqualOutputs();
      },
    );
    await assertProperty(property, getCaseCount(1, 20));
  },
);

test.run();
