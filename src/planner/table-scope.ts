// The first phase of planning: computes every table's periods, and the range of them that is requested.

import { toPlainColumns } from "../engine/types.ts";
import type { IndexRange } from "../graph/batch-sql.ts";
import { type Graph, isSelfReferencing, isView, listAllInputs, type Table } from "../graph/types.ts";
import type { DeliveryIndex } from "../ingest/delivery-index.ts";
import type { StoredTable, Version } from "../lake/manifest.ts";
import { floorToPeriod, formatMonth, type Period } from "../time/period.ts";
import { countBelow } from "../util/collections.ts";
import { assertDefined } from "../util/errors.ts";
import { buildModelCalendar, buildSourceCalendar, type Calendar, findLastPeriodEnd } from "./calendar.ts";
import { includeUpstream, type Request } from "./request.ts";
import { createInputEdge, getCombinedInputRange } from "./windows.ts";

export interface TableScope {
  readonly table: Table;
  readonly version: Version;
  readonly calendar: Calendar;
  /** The stored partitions and failures at the table's current grain. */
  readonly stored: Omit<StoredTable, "manifest">;
  /** The calendar indexes known to be fresh without planning. Those that nothing reads may be absent from `stored`. */
  readonly freshRanges: readonly IndexRange[];
  /** Set while the lake stores the table at another grain. */
  readonly previousGrainTable: StoredTable | undefined;
  readonly deliveryIndex: DeliveryIndex | undefined;
  /** Whether the table is requested, or is upstream of a requested table. */
  readonly isNeeded: boolean;
  /** The calendar indexes to bring up to date. */
  readonly requestedRange: IndexRange;
  /** The calendar indexes that built partitions read, transitively. A missing one is built to repair its readers. */
  readonly upstreamRange: IndexRange;
  /** The outdated periods that are rebuilt outside a backfill's range, because their edit only adds columns. */
  readonly upgrades?: ReadonlySet<Period>;
  /** The `trackedSince` of the stored manifest. */
  readonly trackedSince?: number | undefined;
  /** The `recordedInputs` of the stored manifest. */
  readonly recordedInputs?: StoredTable["manifest"]["recordedInputs"];
}

export interface ScopeInputs {
  readonly graph: Graph;
  readonly request: Request;
  readonly stored: ReadonlyMap<string, StoredTable | undefined>;
  readonly deliveryIndexes: ReadonlyMap<string, DeliveryIndex>;
}

const EMPTY_CONTENTS: TableScope["stored"] = { partitions: new Map(), failures: new Map(), unread: [] };

/** Returns the smallest range that contains both `a` and `b`. An empty range is ignored. */
const mergeRanges = (a: IndexRange, b: IndexRange): IndexRange =>
  a.from >= a.to ? b : b.from >= b.to ? a : { from: Math.min(a.from, b.from), to: Math.max(a.to, b.to) };

const EMPTY_RANGE: IndexRange = { from: 0, to: 0 };

function getBuiltRange({ table, calendar: { periods }, stored: { partitions, unread } }: TableScope): IndexRange {
  // A month is left unread only if all its partitions are built.
  const isBuilt = (period: number): boolean =>
    partitions.has(period) || (unread.length > 0 && unread.includes(formatMonth(table.grain, period)));
  return { from: Math.max(0, periods.findIndex(isBuilt)), to: periods.findLastIndex(isBuilt) + 1 };
}

/** Propagates each table's initial range upstream. `read` is the range that its readers need; `all` adds its own. */
function propagateRangesUpstream(
  timezone: string,
  scopes: readonly TableScope[],
  getInitialRange: (scope: TableScope) => IndexRange,
) {
  const rangesByTable = new Map(
    scopes.map((scope) => [scope.table.name, { scope, read: EMPTY_RANGE, all: EMPTY_RANGE }]),
  );
  for (const entry of [...rangesByTable.values()].reverse()) {
    const { table, calendar } = entry.scope;
    const range = mergeRanges(getInitialRange(entry.scope), entry.read);
    entry.all = isSelfReferencing(table) && range.from < range.to ? { from: 0, to: range.to } : range;
    for (const { table: name, window } of range.from < range.to ? listAllInputs(table) : []) {
      const input = assertDefined(rangesByTable.get(name), "input ranges");
      const edge = createInputEdge(timezone, table, window, input.scope);
      const firstPeriod = assertDefined(calendar.periods[entry.all.from], "first period");
      const lastPeriod = assertDefined(calendar.periods[entry.all.to - 1], "last period");
      input.read = mergeRanges(input.read, getCombinedInputRange(edge, firstPeriod, lastPeriod));
    }
  }
  return rangesByTable;
}

export function computeTableScopes({ graph, request, ...scopeInputs }: ScopeInputs): Map<string, TableScope> {
  const clock = { timezone: graph.config.timezone, now: request.now };
  const requiredTables = includeUpstream(graph, request.tables);
  const scopeByTable = new Map<string, TableScope>();
  for (const table of graph.tables) {
    const { name, grain, definitionHash, schemaHash, key } = table;
    const storedTable = isView(table) ? undefined : scopeInputs.stored.get(name);
    const deliveryIndex = scopeInputs.deliveryIndexes.get(name);
    const stored = storedTable?.manifest.grain === grain ? storedTable : EMPTY_CONTENTS;
    const inputs = table.kind === "model" ? table.inputs.flatMap((input) => scopeByTable.get(input.table) ?? []) : [];
    const builtUntil = request.keepsPeriods ? findLastPeriodEnd(table, stored.partitions, Boolean) : -Infinity;
    const emptySpan =
      request.allowEmpty && requiredTables.has(name) ? request.span : { from: builtUntil, to: builtUntil };
    const calendar =
      table.kind === "model"
        ? buildModelCalendar(table, inputs, stored.partitions, clock)
        : buildSourceCalendar(
            table,
            assertDefined(deliveryIndex, "delivery index"),
            stored.partitions,
            clock,
            emptySpan,
          );
    const { periods } = calendar;
    const spanRange =
      grain === "all"
        ? { from: 0, to: 1 }
        : {
            from: countBelow(periods, floorToPeriod(grain, request.span.from)),
            to: countBelow(periods, request.span.to),
          };
    scopeByTable.set(name, {
      table,
      version: { definitionHash, schemaHash, key, columns: toPlainColumns(table.columns) },
      calendar,
      stored,
      freshRanges: [],
      previousGrainTable: storedTable !== stored && storedTable?.partitions.size ? storedTable : undefined,
      deliveryIndex,
      isNeeded: requiredTables.has(name),
      requestedRange: request.tables.has(name) ? spanRange : EMPTY_RANGE,
      upstreamRange: EMPTY_RANGE,
      trackedSince: storedTable?.manifest.trackedSince,
      recordedInputs: storedTable?.manifest.recordedInputs,
    });
  }

  const scopes = [...scopeByTable.values()];
  const requestedRanges = propagateRangesUpstream(clock.timezone, scopes, (scope) => scope.requestedRange);
  const upstreamRanges = propagateRangesUpstream(clock.timezone, scopes, getBuiltRange);
  return new Map(
    [...scopeByTable].map(([name, scope]) => [
      name,
      {
        ...scope,
        requestedRange: assertDefined(requestedRanges.get(name), "requested range").all,
        upstreamRange: assertDefined(upstreamRanges.get(name), "upstream range").read,
      },
    ]),
  );
}
