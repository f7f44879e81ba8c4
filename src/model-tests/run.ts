// Runs tests of models, each in a temporary lake.

import * as z from "zod";
import { toDotPath } from "zod/v4/core";
import { withErrorContext } from "../compiler/analysis/expression.ts";
import { loadTests } from "../definition/loader/load.ts";
import type { TestOptions } from "../definition/models.ts";
import type { Column } from "../engine/types.ts";
import { readValues } from "../executor/udf/values.ts";
import { buildPartitionValuesSql } from "../graph/batch-sql.ts";
import { getVisibleColumns } from "../graph/columns.ts";
import { listRunProblems } from "../pipeline/report.ts";
import { parseRequestSpan } from "../pipeline/request.ts";
import { type Definitions, type ProjectOptions, type Session, withSession } from "../pipeline/session.ts";
import type { PartitionPlan } from "../planner/partition-plan.ts";
import { buildParquetScanSql, quoteIdentifiers } from "../sql/quote.ts";
import { withLocalPaths } from "../storage/store.ts";
import { TempFiles } from "../storage/temp-directory.ts";
import { floorToPeriod, formatPeriod, getPeriodEnd, getPeriodStart, type Span } from "../time/period.ts";
import {
  assertDefined,
  DefinitionError,
  FdeError,
  hasErrorKind,
  type Problem,
  throwUsageError,
} from "../util/errors.ts";
import { suggestName } from "../util/format.ts";
import { buildFixture, type TestFixture } from "./build.ts";
import { describeDifference } from "./compare.ts";
import { resolveTestTable, resolveTestTables } from "./given.ts";
import { compileTestRows, type TestRows } from "./rows.ts";

export interface TestReport {
  readonly ok: boolean;
  readonly tests: readonly { readonly name: string; readonly file: string; readonly failure: string | null }[];
}

const rowsSchema = z.array(z.record(z.string(), z.unknown()));
const changesSchema = z.strictObject({ bootstrap: rowsSchema.optional(), changes: rowsSchema.optional() });
const testSchema = z.strictObject({
  kind: z.literal("test").optional(),
  name: z.string().min(1).optional(),
  table: z.string(),
  given: z.record(
    z.string(),
    z.union([rowsSchema, changesSchema], "expected a list of rows, or { bootstrap, changes }"),
  ),
  expect: rowsSchema,
  from: z.string().optional(),
  to: z.string().optional(),
});

function validateTest(test: unknown): asserts test is TestOptions {
  const issues = testSchema.safeParse(test).error?.issues ?? [];
  const messages = issues.map(({ path, message }) => [toDotPath(path), message].filter(Boolean).join(": "));
  if (issues.length > 0) throwUsageError(`${messages.join("; ")}. A test is { table, given, expect, from?, to? }.`);
}

/** The history covers the periods of all rows. If no row has a period, it begins at the table's `start`. */
function computeFixtureSpans(
  test: TestOptions,
  expected: TestRows,
  given: Iterable<TestRows>,
): Pick<TestFixture, "history" | "comparedSpan"> {
  const requestedSpan = parseRequestSpan(test);
  const { grain, start } = expected.table;
  const boundaryHours = [expected, ...given].flatMap(({ table, periods }) =>
    periods.flatMap((from) =>
      from === undefined || table.grain === "all" ? [] : [from, getPeriodEnd(table.grain, from) - 1],
    ),
  );
  const hours = [...boundaryHours, requestedSpan.from, requestedSpan.to - 1]
    .filter(Number.isFinite)
    .sort((a, b) => a - b);
  const [first = start, last = first] = [hours[0], hours.at(-1)];
  const comparedSpan: Span = { from: Math.max(requestedSpan.from, first), to: Math.min(requestedSpan.to, last + 1) };
  const unit = grain === "month" ? grain : "day";
  return { history: { from: first, to: getPeriodEnd(unit, floorToPeriod(unit, last)) }, comparedSpan };
}

function readBuiltRows({ services }: Session, partitionPlans: readonly PartitionPlan[], columns: readonly Column[]) {
  const partitions = partitionPlans.flatMap(({ period, partition }) =>
    partition?.object ? [{ period, object: partition.object }] : [],
  );
  const objects = partitions.map(({ object }) => object);
  return withLocalPaths(services.store, objects, async (paths) => {
    const rowsByPartition = [];
    for (const { period, object } of partitions) {
      const { ds, hour } = buildPartitionValuesSql(`(${period})`);
      const scan = buildParquetScanSql([assertDefined(paths.get(object), "local path of a partition")]);
      const rowsSql = `SELECT *, ${ds} AS ds, ${hour} AS hour FROM ${scan}`;
      rowsByPartition.push(
        await readValues(
          services.engine,
          `SELECT ${quoteIdentifiers(columns.map(({ name }) => name))} FROM (${rowsSql})`,
        ),
      );
    }
    return rowsByPartition.flat();
  });
}

/** Returns the failure message of `test`, or undefined if it passes. Throws a usage error if it is invalid. */
async function evaluateTest(session: Session, test: TestOptions): Promise<string | undefined> {
  const { graph, services } = session;
  const table = await withErrorContext("table", async () => resolveTestTable(graph, test.table));
  if (table.kind === "source")
    throwUsageError(`table: ${test.table} is read from its source, so it has no inputs. Test a model.`);
  const expected = await withErrorContext("expect", () => compileTestRows(services, table, test.expect));
  const testTables = await resolveTestTables(services, graph, table, test.given);
  const fixture = {
    ...testTables,
    target: table.name,
    ...computeFixtureSpans(test, expected, testTables.givenRows.values()),
  };
  const plans = await buildFixture(session, fixture);
  const { from, to } = fixture.comparedSpan;
  const partitionPlans = assertDefined(plans.get(table.name), "plan of the tested table").partitionPlans.filter(
    ({ period }) => getPeriodStart(table.grain, period) < to && getPeriodEnd(table.grain, period) > from,
  );
  const problems = [...plans.values()].flatMap(listRunProblems);
  const problem = problems.find(({ state }) => state === "failed") ?? problems[0];
  if (problem) return `${[problem.table, problem.from].filter(Boolean).join(" ")} ${problem.state}: ${problem.message}`;
  const unbuiltPlan = partitionPlans.find(({ state }) => state !== "fresh");
  if (unbuiltPlan)
    return `${table.name} ${formatPeriod(table.grain, unbuiltPlan.period)} is ${unbuiltPlan.state}: ${unbuiltPlan.reason}`;

  const columns = expected.namedColumns.length > 0 ? expected.namedColumns : getVisibleColumns(table);
  const expectedRows = await readValues(
    services.engine,
    `SELECT ${quoteIdentifiers(columns.map(({ name }) => name))} FROM (${expected.sql})`,
  );
  const difference = describeDifference(columns, expectedRows, await readBuiltRows(session, partitionPlans, columns));
  return difference && `${table.name}: ${difference}`;
}

async function runTestInTempLake(dir: string, definitions: Definitions, test: unknown, { signal }: ProjectOptions) {
  validateTest(test);
  const tempLake = TempFiles.createInSystemDirectory("fde-test-");
  const graph = { ...definitions.graph, config: { ...definitions.graph.config, threads: 1 } };
  try {
    return await withSession(dir, { ...definitions, graph }, { lake: tempLake.directory, signal }, true, (session) =>
      evaluateTest(session, test),
    );
  } finally {
    tempLake.removeAll();
  }
}

export async function assertRows(dir: string, definitions: Definitions, test: TestOptions, options: ProjectOptions) {
  const failure = await runTestInTempLake(dir, definitions, test, options);
  if (failure) throw new FdeError("data", failure);
}

/** Runs the tests whose name, table or file contains `options.pattern`. All invalid tests are reported together. */
export async function runTests(
  dir: string,
  definitions: Definitions,
  options: ProjectOptions & { readonly pattern?: string | undefined },
): Promise<TestReport> {
  const { pattern = "" } = options;
  const allTests = (await loadTests(dir)).map(({ file, value }) => ({ file, value, name: String(value.name) }));
  const selectedTests = allTests.filter(({ file, value, name }) =>
    [file, name, String(Object(value).table)].some((text) => text.toLowerCase().includes(pattern.toLowerCase())),
  );
  const names = allTests.map(({ name }) => name);
  if (pattern && selectedTests.length === 0)
    throwUsageError(`No test matches "${pattern}". ${suggestName(pattern, names)}`);
  const tests: TestReport["tests"][number][] = [];
  const problems: Problem[] = [];
  for (const { file, value, name } of selectedTests) {
    try {
      tests.push({ name, file, failure: (await runTestInTempLake(dir, definitions, value, options)) ?? null });
    } catch (error) {
      if (!hasErrorKind(error, "usage")) throw error;
      problems.push({ file, message: `test "${name}": ${error.message}` });
    }
  }
  if (problems.length > 0) throw new DefinitionError(problems);
  return { ok: tests.every(({ failure }) => !failure), tests };
}
