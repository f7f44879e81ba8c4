// Builds a test's table with the planner and the executor of a real run. The planner sees each given table as a source
// whose deliveries are complete, and the executor sees it as a model without inputs.

import { buildTables } from "../executor/build.ts";
import { LocalExecutor } from "../executor/local-executor.ts";
import type { Graph, ModelTable, SourceTable, Table } from "../graph/types.ts";
import type { DeliveryIndex } from "../ingest/delivery-index.ts";
import { loadHead, type Session } from "../pipeline/session.ts";
import type { TablePlan } from "../planner/partition-plan.ts";
import { computeTableScopes } from "../planner/table-scope.ts";
import { FIXTURE_ROW_INDEX, PARTITION_INDEX, PERIOD_START, PERIODS_RELATION } from "../sql/internal-names.ts";
import { buildIntegerLookupSql, quoteIdentifier, quoteLiteral } from "../sql/quote.ts";
import { floorToPeriod, HOUR_MS, type Period, type Span } from "../time/period.ts";
import type { TestRows } from "./rows.ts";

export interface TestFixture {
  readonly tables: readonly Table[];
  readonly givenRows: ReadonlyMap<string, TestRows>;
  readonly target: string;
  /** The history of every table. */
  readonly history: Span;
  /** The part of `history` in which rows are compared. */
  readonly comparedSpan: Span;
}

/** Returns each row's period. It defaults to the first compared period for an event, else to the start of history. */
function assignPeriods(
  { table: { grain, tableKind }, periods }: TestRows,
  { history, comparedSpan }: TestFixture,
): Period[] {
  return periods.map(
    (period) => period ?? floorToPeriod(grain, tableKind === "event" ? comparedSpan.from : history.from),
  );
}

function toSourceTable(table: Table): SourceTable {
  const mergeStrategy = table.tableKind === "event" ? "events" : "dump";
  const emptyOptions = { sourceInputs: [], reads: [], required: [], order: [], minRows: 0 };
  return { ...table, ...emptyOptions, kind: "source", mergeStrategy, periodSource: { by: "nothing" } };
}

function toModelTable(testRows: TestRows, fixture: TestFixture): ModelTable {
  const { table, sql } = testRows;
  // Changes that are otherwise tied are ordered by their position in the list.
  const metadataSql: Record<string, string> = ["_changes", "$repeated"].includes(table.defined.suffix)
    ? { _file: quoteLiteral(""), _row: FIXTURE_ROW_INDEX }
    : {};
  const items = table.columns.map(
    ({ name }) =>
      `${Object.hasOwn(metadataSql, name) ? metadataSql[name] : `rows.${quoteIdentifier(name)}`} AS ${quoteIdentifier(name)}`,
  );
  const isInPeriod = `${buildIntegerLookupSql(assignPeriods(testRows, fixture), FIXTURE_ROW_INDEX)} * ${HOUR_MS}::BIGINT = epoch_ms(${PERIOD_START})`;
  const batchedSql = `SELECT ${PARTITION_INDEX}, ${items.join(", ")} FROM (${sql}) AS rows JOIN ${PERIODS_RELATION} ON ${isInPeriod}`;
  return {
    ...table,
    kind: "model",
    inputs: [],
    materialize: true,
    batchedSql,
    singlePartitionSql: undefined,
    calls: undefined,
  };
}

function createDeliveryIndex(testRows: TestRows, fixture: TestFixture): DeliveryIndex {
  const periods = assignPeriods(testRows, fixture);
  const deliveredPeriods = periods.length > 0 ? periods : [floorToPeriod(testRows.table.grain, fixture.history.from)];
  return {
    deliveries: [],
    slicesByPeriod: new Map(deliveredPeriods.map((period) => [period, []])),
    watermark: Infinity,
    sourceWatermarks: [],
    dumpSources: [],
    problems: [],
    unmatchedGlobs: [],
    rowCountBeforeStart: 0,
  };
}

export async function buildFixture(session: Session, fixture: TestFixture): Promise<Map<string, TablePlan>> {
  const { target, history, givenRows } = fixture;
  const createGraph = (createStub: (testRows: TestRows) => Table): Graph => ({
    ...session.graph,
    tables: fixture.tables.map((table) => {
      const testRows = givenRows.get(table.name);
      const testTable = testRows ? { ...createStub(testRows), assertions: undefined } : table;
      const start = floorToPeriod(table.grain === "month" ? "month" : "day", history.from);
      return { ...testTable, start, end: history.to, ...(table.name === target && { materialize: true }) };
    }),
  });
  const graph = createGraph(({ table }) => toSourceTable(table));
  // At this time the last month has closed in every time zone.
  const now = (history.to + 33 * 24) * HOUR_MS;
  const request = {
    tables: new Set([target]),
    span: fixture.comparedSpan,
    allowsRestatement: true,
    force: false,
    allowEmpty: false,
    now,
  };
  const deliveryIndexes = new Map(
    [...givenRows].map(([name, testRows]) => [name, createDeliveryIndex(testRows, fixture)]),
  );
  const executor = new LocalExecutor(
    createGraph((testRows) => toModelTable(testRows, fixture)),
    session.services,
  );
  const buildOptions = {
    snapshot: await loadHead(session),
    checksums: session.services.checksums,
    getPublishFormats: async () => graph.config.publish,
    config: graph.config,
    request,
    executor,
  };
  return buildTables(buildOptions, computeTableScopes({ graph, request, stored: new Map(), deliveryIndexes }));
}
