// Pairs the rows of two queries by key, and summarizes their differences.

import type { Engine } from "../engine/engine.ts";
import { isNumeric } from "../engine/results.ts";
import type { Column } from "../engine/types.ts";
import { buildKeyDescriptionSql, quoteIdentifier, quoteLiteral } from "../sql/quote.ts";
import { formatPeriod, type Grain, type Period } from "../time/period.ts";
import { assertDefined } from "../util/errors.ts";
import { PERIOD_SQL } from "./periods.ts";
import { findCommonDecimalType } from "./views.ts";

export interface DiffSides {
  readonly grain: Grain;
  /** The columns that both sides have, with each side's type. */
  readonly shared: readonly { readonly name: string; readonly from: string; readonly to: string }[];
  readonly key: readonly string[] | undefined;
  readonly a: string;
  readonly b: string;
  readonly list?: number | undefined;
}

/** Rows that differ, with each side's values as text. A side that lacks the row is null. */
export interface Listing {
  readonly columns: readonly (Column & { readonly isNumeric: boolean })[];
  readonly rows: readonly ({ readonly partition: string } & Record<"a" | "b", readonly (string | null)[] | null>)[];
}

export interface RowDifferences {
  /** The columns used to pair rows. Without a key, a changed row counts as one removed and one added. */
  readonly key: readonly string[];
  readonly counts: ReadonlyMap<Period, { readonly added: number; readonly removed: number; readonly changed: number }>;
  /** The number of paired rows that differ in each column. Columns with no differences are omitted. */
  readonly columns: Readonly<Record<string, number>>;
  /** The sums of numeric columns over the partitions that were read, as exact text. */
  readonly totals: readonly {
    readonly column: string;
    readonly a: string;
    readonly b: string;
    readonly shift: string;
  }[];
  readonly samples: readonly {
    readonly partition: string;
    readonly change: "added" | "removed" | "changed";
    readonly row: string;
  }[];
  readonly listing?: Listing | undefined;
}

export const NO_DIFFERENCES: RowDifferences = { key: [], counts: new Map(), columns: {}, totals: [], samples: [] };

const SAMPLE_COUNT = 3;
const MAX_INFERRED_KEY_LENGTH = 4;

/** Returns a type in which values of `from` and `to` can be compared. */
function findCommonType(from: string, to: string): string {
  if (from === to) return from;
  if (!isNumeric(from) || !isNumeric(to)) return "VARCHAR";
  return /DOUBLE|FLOAT/.test(from + to) ? "DOUBLE" : (findCommonDecimalType([from, to]) ?? "HUGEINT");
}

export async function compareRows(
  engine: Engine,
  { grain, shared, key: requestedKey, list, ...sides }: DiffSides,
): Promise<RowDifferences> {
  const columns = shared.map(({ name, from, to }, index) => ({
    name,
    type: findCommonType(from, to),
    alias: `c${index}`,
  }));
  const selectItems = columns
    .map(({ name, type, alias }) => `, ${quoteIdentifier(name)}::${type} AS ${alias}`)
    .join("");
  const buildSideSql = (rows: string): string => `(SELECT ${PERIOD_SQL[grain]} AS period${selectItems} FROM (${rows}))`;
  const [a, b] = [buildSideSql(sides.a), buildSideSql(sides.b)];
  const listAliases = (names: readonly string[]): string[] => [
    "period",
    ...columns.flatMap(({ name, alias }) => (names.includes(name) ? [alias] : [])),
  ];
  const isUnique = async (names: readonly string[]): Promise<boolean> => {
    const duplicateQueries = [a, b].map(
      (side) => `(SELECT 1 FROM ${side} GROUP BY ${listAliases(names)} HAVING count(*) > 1 LIMIT 1)`,
    );
    return (await engine.queryRows(duplicateQueries.join(" UNION ALL "))).length === 0;
  };
  // A table's leading columns usually identify its rows, as in SELECT plan, count(*) ... GROUP BY plan.
  const candidateKeys = Array.from({ length: Math.min(columns.length, MAX_INFERRED_KEY_LENGTH + 1) }, (_, count) =>
    columns.slice(0, count).map(({ name }) => name),
  );
  let key = requestedKey;
  for (const candidateKey of candidateKeys) key ??= (await isUnique(candidateKey)) ? candidateKey : undefined;

  const joinAliases = listAliases(key ?? columns.map(({ name }) => name));
  const buildNumberedSql = (side: string): string =>
    `(SELECT *, row_number() OVER (PARTITION BY ${joinAliases} ORDER BY ${listAliases(shared.map(({ name }) => name))}) AS n FROM ${side})`;
  const buildDiffersSql = (alias: string): string => `a.${alias} IS DISTINCT FROM b.${alias}`;
  const valueColumns = columns.filter(({ alias }) => !joinAliases.includes(alias));
  const buildTextSql = (sql: string): string => `coalesce(left(${sql}::VARCHAR, 60), 'NULL')`;
  const buildRowTextSql = (shownColumns: typeof columns): string =>
    buildKeyDescriptionSql(
      shownColumns.map(({ name, alias }) => ({ name, sql: `left(coalesce(a.${alias}, b.${alias})::VARCHAR, 60)` })),
    ) || "NULL";
  const changeDescriptions = valueColumns.map(
    ({ name, alias }) =>
      `CASE WHEN ${buildDiffersSql(alias)} THEN ${quoteLiteral(`${name}: `)} || ${buildTextSql(`a.${alias}`)} || ' -> ' || ${buildTextSql(`b.${alias}`)} END`,
  );
  const keyColumns = columns.filter((column) => !valueColumns.includes(column));
  const differingRowsSql = `FROM ${buildNumberedSql(a)} AS a FULL JOIN ${buildNumberedSql(b)} AS b ON a.n = b.n AND ${joinAliases.map((alias) => `a.${alias} IS NOT DISTINCT FROM b.${alias}`).join(" AND ")}
    WHERE ${["n", ...valueColumns.map(({ alias }) => alias)].map(buildDiffersSql).join(" OR ")}`;
  const groups = await engine.queryRows<{
    period: Period;
    change: "added" | "removed" | "changed";
    count: number;
    columns: number[];
    samples: string[];
  }>(
    `SELECT coalesce(a.period, b.period) AS period, CASE WHEN a.n IS NULL THEN 'added' WHEN b.n IS NULL THEN 'removed' ELSE 'changed' END AS change,
      count(*)::DOUBLE AS count, [${valueColumns.map(({ alias }) => `count(*) FILTER (${buildDiffersSql(alias)})`)}]::DOUBLE[] AS columns,
      min(CASE WHEN a.n = b.n THEN concat_ws(', ', ${[buildRowTextSql(keyColumns), ...changeDescriptions]}) ELSE coalesce(${buildRowTextSql(columns.slice(0, 12))}, '') END, ${SAMPLE_COUNT}) AS samples
    ${differingRowsSql} GROUP BY 1, 2 ORDER BY 1, 2`,
  );

  const counts = new Map(groups.map(({ period }) => [period, { added: 0, removed: 0, changed: 0 }]));
  const changeCounts = valueColumns.map(() => 0);
  for (const group of groups) {
    assertDefined(counts.get(group.period), "period counts")[group.change] = group.count;
    if (group.change !== "changed") continue;
    for (const [index, count] of group.columns.entries())
      changeCounts[index] = assertDefined(changeCounts[index], "change count") + count;
  }
  const samples = groups.flatMap(({ period, change, samples: rows }) =>
    rows.map((row) => ({ partition: formatPeriod(grain, period), change, row })),
  );
  return {
    key: key ?? [],
    counts,
    columns: Object.fromEntries(
      valueColumns.flatMap(({ name }, index) => (changeCounts[index] ? [[name, changeCounts[index]]] : [])),
    ),
    totals: await computeTotals(
      engine,
      columns.filter(({ name, type }) => isNumeric(type) && !key?.includes(name)),
      a,
      b,
    ),
    samples: ["changed", "added", "removed"].flatMap((kind) =>
      samples.filter(({ change }) => change === kind).slice(0, SAMPLE_COUNT),
    ),
    ...(list && { listing: await listDifferingRows(engine, grain, columns, differingRowsSql, list) }),
  };
}

async function listDifferingRows(
  engine: Engine,
  grain: Grain,
  columns: readonly (Column & { alias: string })[],
  differingRowsSql: string,
  limit: number,
): Promise<Listing> {
  const buildValuesSql = (side: string): string =>
    `CASE WHEN ${side}.n IS NOT NULL THEN [${columns.map(({ alias }) => `${side}.${alias}::VARCHAR`)}]::VARCHAR[] END`;
  const orderItems = columns.map(({ alias }) => `, coalesce(a.${alias}, b.${alias})`).join("");
  const rows = await engine.queryRows<{ period: Period } & Record<"old" | "new", (string | null)[] | null>>(
    `SELECT coalesce(a.period, b.period) AS period, ${buildValuesSql("a")} AS old, ${buildValuesSql("b")} AS new
    ${differingRowsSql} ORDER BY 1${orderItems} LIMIT ${Math.trunc(limit)}`,
  );
  return {
    columns: columns.map(({ name, type }) => ({ name, type, isNumeric: isNumeric(type) })),
    rows: rows.map((row) => ({ partition: formatPeriod(grain, row.period), a: row.old, b: row.new })),
  };
}

async function computeTotals(
  engine: Engine,
  columns: readonly { name: string; alias: string }[],
  a: string,
  b: string,
): Promise<RowDifferences["totals"]> {
  if (columns.length === 0) return [];
  const buildSumsSql = (side: string): string =>
    `(SELECT ${columns.map(({ alias }) => `coalesce(sum(${alias}), 0) AS ${alias}`)} FROM ${side})`;
  const totalItems = columns.map(
    ({ name, alias }) => `CASE WHEN a.${alias} <> b.${alias} THEN
      {"column": ${quoteLiteral(name)}, a: a.${alias}::VARCHAR, b: b.${alias}::VARCHAR, shift: (b.${alias} - a.${alias})::VARCHAR} END`,
  );
  const [row] = await engine.queryRows<{ totals: RowDifferences["totals"] }>(
    `SELECT [${totalItems}] AS totals FROM ${buildSumsSql(a)} AS a, ${buildSumsSql(b)} AS b`,
  );
  return assertDefined(row, "totals row").totals.filter(Boolean);
}
