// A model's SQL reads two kinds of relation, which this module supplies for a batch of periods:
//   __periods(__p, __ds, __hour, __start, __end, __w0, __w1, ...)   a row for each period; __p is its zero-based index
//   __input0(...columns, ds, hour, __w, __own), __input1, ...       the rows of each input, once for each window
// Period __p reads the rows of input i whose __w is its __wi. Periods that read the same partitions share a window.

import type { Column } from "../engine/types.ts";
import {
  getInputRelation,
  getWindowColumn,
  IN_NATURAL_WINDOW,
  INPUT_PARTITION_INDEX,
  PARTITION_INDEX,
  PERIOD_DS,
  PERIOD_END,
  PERIOD_HOUR,
  PERIOD_NUMBER,
  PERIOD_START,
  PERIODS_RELATION,
  WINDOW_INDEX,
} from "../sql/internal-names.ts";
import { buildEmptyRelationSql, buildIntegerLookupSql, formatIntegerList, quoteIdentifier } from "../sql/quote.ts";
import { fillParameters } from "../sql/tokenizer.ts";
import { formatDs, type Grain, getHourOfDay, getPeriodEnd, type Period } from "../time/period.ts";
import { getOrCreate } from "../util/collections.ts";
import { assertDefined } from "../util/errors.ts";
import type { ModelTable } from "./types.ts";

export const PERIOD_COLUMNS = { ds: PERIOD_DS, hour: PERIOD_HOUR, start: PERIOD_START, end: PERIOD_END } as const;

/** A range of indexes in a list of partitions. `to` is exclusive. */
export interface IndexRange {
  readonly from: number;
  readonly to: number;
}

/** The input partitions that one period reads. `natural` is the part that it would read without a range. */
export interface InputRange extends IndexRange {
  readonly natural: IndexRange;
}

export interface BatchInput {
  readonly periods: readonly Period[];
  /** One for each period of the batch, as indexes in `periods`. */
  readonly inputRanges: readonly InputRange[];
  /** A query for the input's columns and `__q`, the index of each row's partition in `periods`. */
  readonly rows: string;
}

export function getPartitionColumns(grain: Grain): Column[] {
  const ds = { name: "ds", type: "DATE" };
  return grain === "all" ? [] : grain === "hour" ? [ds, { name: "hour", type: "INTEGER" }] : [ds];
}

const buildTimestampSql = (hoursSql: string): string => `make_timestamp(${hoursSql}::BIGINT * 3600000000)`;

/** Builds the `ds` and `hour` expressions for the period number `periodSql`. */
export const buildPartitionValuesSql = (periodSql: string): { ds: string; hour: string } => ({
  ds: `${buildTimestampSql(periodSql)}::DATE`,
  hour: `((${periodSql} % 24 + 24) % 24)::INTEGER`,
});

/** Builds a query for a small relation from columns of integers. */
export function buildIntegerTableSql(columns: Readonly<Record<string, readonly number[]>>): string {
  const buildColumnSql = (values: readonly number[]): string =>
    values.length === 1 ? buildIntegerLookupSql(values, "0") : `unnest(${formatIntegerList(values)})`;
  return `SELECT ${Object.entries(columns)
    .map(([name, values]) => `${buildColumnSql(values)} AS ${name}`)
    .join(", ")}`;
}

export function buildPeriodLiterals(grain: Grain, period: Period): Record<keyof typeof PERIOD_COLUMNS, string> {
  const formatTimestamp = (hour: number): string => `TIMESTAMP '${formatDs(hour)} ${getHourOfDay(hour)}:00:00'`;
  const end = grain === "all" ? period : getPeriodEnd(grain, period);
  return {
    ds: `(DATE '${formatDs(period)}')`,
    hour: `(${getHourOfDay(period)}::INTEGER)`,
    start: `(${formatTimestamp(period)})`,
    end: `(${formatTimestamp(end)})`,
  };
}

/** Returns the window index of each period of the batch. */
function listWindowIndexes({ inputRanges }: BatchInput): number[] {
  const windowIndexes = new Map<string, number>();
  return inputRanges.map(({ from, to, natural }) =>
    getOrCreate(windowIndexes, `${from} ${to} ${natural.from} ${natural.to}`, () => windowIndexes.size),
  );
}

/** Builds a query for the rows of `input`, repeated once for each window that includes them. */
function buildWindowedInputSql(input: BatchInput): string {
  const { periods, inputRanges, rows } = input;
  const windowColumns = {
    [INPUT_PARTITION_INDEX]: [] as number[],
    [WINDOW_INDEX]: [] as number[],
    [PERIOD_NUMBER]: [] as number[],
    __isNatural: [] as number[],
  };
  const windows = new Map(
    listWindowIndexes(input).map((window, index) => [window, assertDefined(inputRanges[index], "input range")]),
  );
  for (const [window, { from, to, natural }] of windows) {
    for (let partitionIndex = from; partitionIndex < to; partitionIndex++) {
      windowColumns[INPUT_PARTITION_INDEX].push(partitionIndex);
      windowColumns[WINDOW_INDEX].push(window);
      windowColumns[PERIOD_NUMBER].push(assertDefined(periods[partitionIndex], "input period"));
      windowColumns.__isNatural.push(Number(partitionIndex >= natural.from && partitionIndex < natural.to));
    }
  }
  const buildSelectList = (getColumnSql: (name: keyof typeof windowColumns) => string): string => {
    const { ds, hour } = buildPartitionValuesSql(getColumnSql(PERIOD_NUMBER));
    return `${getColumnSql(WINDOW_INDEX)} AS ${WINDOW_INDEX}, ${getColumnSql("__isNatural")} = 1 AS ${IN_NATURAL_WINDOW}, ${ds} AS ds, ${hour} AS hour`;
  };
  // A join is needed only to repeat rows, or to drop them.
  const isEachPartitionReadOnce =
    windowColumns[INPUT_PARTITION_INDEX].length === periods.length &&
    windowColumns[INPUT_PARTITION_INDEX].every((partitionIndex, index) => partitionIndex === index);
  if (isEachPartitionReadOnce) {
    const selectList = buildSelectList((name) => buildIntegerLookupSql(windowColumns[name], INPUT_PARTITION_INDEX));
    return `SELECT * EXCLUDE (${INPUT_PARTITION_INDEX}), ${selectList} FROM (${rows})`;
  }
  const windowsSql = `SELECT ${INPUT_PARTITION_INDEX}, ${buildSelectList(String)} FROM (${buildIntegerTableSql(windowColumns)})`;
  return `SELECT * EXCLUDE (${INPUT_PARTITION_INDEX}) FROM (${rows}) JOIN (${windowsSql}) USING (${INPUT_PARTITION_INDEX})`;
}

/** Wraps `query` in the CTEs `__periods` and `__input0`, `__input1`, ... */
export function wrapInBatch(grain: Grain, periods: readonly Period[], inputs: readonly BatchInput[], query: string) {
  const periodNumbersSql = buildIntegerTableSql({
    [PARTITION_INDEX]: periods.map((_, index) => index),
    __from: periods,
    __to: periods.map((period) => (grain === "all" ? period : getPeriodEnd(grain, period))),
    ...Object.fromEntries(inputs.map((input, index) => [getWindowColumn(index), listWindowIndexes(input)])),
  });
  const { ds, hour } = buildPartitionValuesSql("__from");
  const bounds = `${buildTimestampSql("__from")} AS ${PERIOD_START}, ${buildTimestampSql("__to")} AS ${PERIOD_END}`;
  const relations = [
    `${PERIODS_RELATION} AS NOT MATERIALIZED (SELECT * EXCLUDE (__from, __to), ${ds} AS ${PERIOD_DS}, ${hour} AS ${PERIOD_HOUR}, ${bounds} FROM (${periodNumbersSql}))`,
    ...inputs.map((input, index) => `${getInputRelation(index)} AS NOT MATERIALIZED (${buildWindowedInputSql(input)})`),
  ];
  return `WITH ${relations.join(",\n")}\nSELECT * FROM (${query})`;
}

/** Builds the parameters of single-partition SQL: its period, its index `$__p`, and its window `$__w0`, ... of each input. */
const buildPartitionParameters = (
  grain: Grain,
  period: Period,
  partitionIndex: number,
  windows: readonly number[],
) => ({
  ...buildPeriodLiterals(grain, period),
  [PARTITION_INDEX]: String(partitionIndex),
  ...Object.fromEntries(windows.map((window, index) => [getWindowColumn(index), String(window)])),
});

/** Wraps `query` in a batch of one period with no rows, so that it can be bound. */
export function wrapInEmptyBatch(grain: Grain, inputs: readonly (readonly Column[])[], query: string): string {
  const emptyRange = { from: 0, to: 0, natural: { from: 0, to: 0 } };
  const createEmptyInput = (columns: readonly Column[]) => ({
    periods: [],
    inputRanges: [emptyRange],
    rows: buildEmptyInputSql(columns),
  });
  const parameters = buildPartitionParameters(grain, 0, 0, Array(inputs.length).fill(0));
  return wrapInBatch(grain, [0], inputs.map(createEmptyInput), fillParameters(query, parameters));
}

export const buildEmptyInputSql = (columns: readonly Column[]): string =>
  buildEmptyRelationSql([...columns, { name: INPUT_PARTITION_INDEX, type: "INTEGER" }]);

/** Builds a query for `__p` and the model's columns. SQL that cannot be batched is repeated for each period. */
export function buildBatchSql(table: ModelTable, periods: readonly Period[], inputs: readonly BatchInput[]): string {
  const windowIndexesByInput = inputs.map(listWindowIndexes);
  const buildPartitionSql = (period: Period, partitionIndex: number): string => {
    const windows = windowIndexesByInput.map((indexes) => assertDefined(indexes[partitionIndex], "window index"));
    const parameters = buildPartitionParameters(table.grain, period, partitionIndex, windows);
    return fillParameters(assertDefined(table.singlePartitionSql, "singlePartitionSql"), parameters);
  };
  const isBatched = table.batchedSql !== undefined && (periods.length > 1 || table.singlePartitionSql === undefined);
  const query = isBatched
    ? assertDefined(table.batchedSql, "batchedSql")
    : periods.map((period, index) => `(${buildPartitionSql(period, index)})`).join(" UNION ALL ");
  const columns = table.columns.map(
    ({ name, type }) => `${quoteIdentifier(name)}::${type} AS ${quoteIdentifier(name)}`,
  );
  return wrapInBatch(
    table.grain,
    periods,
    inputs,
    `SELECT ${PARTITION_INDEX}::INTEGER AS ${PARTITION_INDEX}, ${columns.join(", ")} FROM (${query})`,
  );
}
