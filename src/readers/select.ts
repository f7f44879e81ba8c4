// Combines scans into one SELECT of typed rows. Each step is a plain projection, so DuckDB prunes unused columns.

import { getInstantName, listInstantColumns, listReferences } from "../compiler/sources/instants.ts";
import type { Engine } from "../engine/engine.ts";
import { bindQuery } from "../engine/types.ts";
import type { SourceColumn } from "../graph/types.ts";
import { FILE_INDEX, RECORD_NUMBER, ROW_ERROR } from "../sql/internal-names.ts";
import {
  buildEmptyRelationSql,
  buildIntegerLookupSql,
  quoteIdentifier,
  quoteIdentifiers,
  quoteLiteral,
} from "../sql/quote.ts";
import { groupBy } from "../util/collections.ts";
import { assertDefined, hasErrorKind } from "../util/errors.ts";
import { buildColumnConversion, getDefaultRules, selectInstant } from "./convert/column.ts";
import { convertToInstant } from "./convert/convert.ts";
import { buildWhenSql } from "./convert/expressions.ts";
import { ALL_DATE_ORDERS } from "./convert/infer-locale.ts";
import { formatColumnErrorPrefix } from "./error-text.ts";
import type { FileSpec } from "./file-spec.ts";
import { type LocaleFormat, listFileColumns, type Scan, type SqlValue } from "./layout.ts";
import { encodeLocaleFormat } from "./layout-codec.ts";
import type { PathValues } from "./path-columns.ts";
import { addPathColumns } from "./select-path-columns.ts";

export interface ScanGroup {
  readonly scan: Scan;
  readonly localeFormat?: LocaleFormat | undefined;
  /** The index of each of the scan's files among all the files. */
  readonly files: readonly number[];
}

/** Lists the source of each file column. A text file's missing field is VARCHAR, so conversions can be shared. */
const listSourceValues = ({ scan, localeFormat }: ScanGroup, spec: FileSpec): SqlValue[] =>
  listFileColumns(spec).map(
    ({ type, from }, index) =>
      (from === "path" ? null : scan.fields[index]) ?? { sql: "NULL", type: localeFormat ? "VARCHAR" : type },
  );

/** The aliases that `buildRawSelect` gives to a row's error message, ordinal and fields. */
type RawAliases = { readonly error: string; readonly ordinal: string; getField(index: number): string };

const RAW_ALIASES: RawAliases = { error: "error_message", ordinal: "n", getField: (index) => `s${index}` };

function buildRawSelect(
  group: ScanGroup,
  spec: FileSpec,
  includeOrdinals: boolean,
  { error, ordinal, getField }: RawAliases = RAW_ALIASES,
): string {
  const { scan, files } = group;
  const selectItems = [
    ...listSourceValues(group, spec).map(
      ({ sql, type }, index) => `${sql === "NULL" ? `NULL::${type}` : sql} AS ${getField(index)}`,
    ),
    `${buildIntegerLookupSql(files, "file_index::INTEGER")} AS ${FILE_INDEX}`,
    `${scan.errorSql ?? "NULL::VARCHAR"} AS ${error}`,
    // An empty OVER clause counts rows as they stream by, in the order of the files.
    ...(includeOrdinals ? [`${scan.ordinal ?? "row_number() OVER ()"} AS ${ordinal}`] : []),
  ];
  const rawSelect = `SELECT ${selectItems.join(", ")} FROM ${scan.from}${scan.filterSql ? ` WHERE ${scan.filterSql}` : ""}`;
  if (!includeOrdinals || scan.ordinal || files.length === 1) return rawSelect;
  return `SELECT * REPLACE (${ordinal} + 1 - min(${ordinal}) OVER (PARTITION BY ${FILE_INDEX}) AS ${ordinal}) FROM (${rawSelect})`;
}

/** Converts `groups` with equal source types and locale together: planning that takes longer than reading small files. */
function buildTypedSelect(groups: readonly ScanGroup[], spec: FileSpec, includeOrdinals: boolean): string {
  const first = assertDefined(groups[0], "first scan group");
  const { mark = "likely", orders = [], nulls = [] } = first.localeFormat ?? {};
  const sources = listSourceValues(first, spec);
  const columns = listFileColumns(spec).map((column, index) => {
    const rules = {
      ...getDefaultRules(column, spec),
      mark,
      orders: orders[index] ?? ALL_DATE_ORDERS,
      nulls: spec.options.nulls ?? nulls,
    };
    const value = { sql: `s${index}`, type: assertDefined(sources[index], "source value").type };
    return {
      name: column.name,
      type: column.type,
      instant: column.hasInstant && convertToInstant(value, column.type, rules),
      ...buildColumnConversion(column, value, `v${index}`, rules),
    };
  });
  if (columns.every(({ sql, instant }, index) => sql === RAW_ALIASES.getField(index) && !instant)) {
    const aliases = {
      error: ROW_ERROR,
      ordinal: RECORD_NUMBER,
      getField: (index: number) => quoteIdentifier(assertDefined(columns[index], "column").name),
    };
    return buildUnionSql(groups.map((group) => buildRawSelect(group, spec, includeOrdinals, aliases)));
  }
  const outputItems = [
    ...columns.map(({ name }, index) => `v${index} AS ${quoteIdentifier(name)}`),
    ...columns.flatMap((column, index) => (column.instant ? [selectInstant(column, `i${index}`, `v${index}`)] : [])),
    FILE_INDEX,
    `coalesce(${[RAW_ALIASES.error, ...columns.flatMap(({ errorExpressions }) => errorExpressions)].join(", ")}) AS ${ROW_ERROR}`,
    ...(includeOrdinals ? [`n::BIGINT AS ${RECORD_NUMBER}`] : []),
  ];
  const typedItems = [
    "*",
    ...columns.map(({ sql }, index) => `${sql} AS v${index}`),
    ...columns.flatMap(({ instant }, index) => (instant ? [`${instant} AS i${index}`] : [])),
  ];
  const rawSelects = groups.map((group) => buildRawSelect(group, spec, includeOrdinals));
  return `SELECT ${outputItems.join(", ")} FROM (SELECT ${typedItems.join(", ")} FROM (${buildUnionSql(rawSelects)}))`;
}

/** Combines `queries` as a balanced tree, since DuckDB limits the nesting depth of a query. */
function buildUnionSql(queries: readonly string[]): string {
  if (queries.length <= 8) return queries.join(" UNION ALL ");
  const half = queries.length >>> 1;
  return `(${buildUnionSql(queries.slice(0, half))}) UNION ALL (${buildUnionSql(queries.slice(half))})`;
}

async function addComputedColumn(engine: Engine, rows: string, column: SourceColumn, spec: FileSpec): Promise<string> {
  const bindExpression = (sql: string) =>
    bindQuery(engine, `SELECT ${sql} FROM (${buildEmptyRelationSql(spec.columns)})`);
  // In a struct, a NULL result differs from the NULL of a failure.
  const boxed = `struct_pack(v := (${column.sql}\n))`;
  const [bound] = await bindExpression(`${boxed}.v`);
  const guardedSql = await bindExpression(`try(${boxed})`).then(
    () => `try(${boxed})`,
    // TRY takes neither a subquery nor a call of error().
    (error) => (hasErrorKind(error, "data") ? boxed : Promise.reject(error)),
  );
  const value = { sql: "__box.v", type: bound?.type.alias ?? String(bound?.type) };
  const { sql, errorExpressions } = buildColumnConversion(column, value, "__value", getDefaultRules(column, spec));
  const failureMessage = quoteLiteral(
    `${formatColumnErrorPrefix(column.name)}${column.sql} fails for this row. Correct the row or the \`sql\`.`,
  );
  const errorSql = `coalesce(${[ROW_ERROR, buildWhenSql("__box IS NULL", failureMessage), ...errorExpressions].join(", ")})`;
  return `SELECT * EXCLUDE (__box, __value) REPLACE (${errorSql} AS ${ROW_ERROR}), __value AS ${quoteIdentifier(column.name)}
    FROM (SELECT *, ${sql} AS __value FROM (SELECT *, ${guardedSql} AS __box FROM (${rows})))`;
}

/**
 * Adds the instant of a computed column, by evaluating its SQL with each timestamp input replaced by its instant. The
 * result counts only where it has the column's wall-clock time, so it can only choose an occurrence of a repeated hour.
 */
export async function addComputedInstant(
  engine: Engine,
  rows: string,
  column: SourceColumn,
  spec: FileSpec,
): Promise<string> {
  const inputs = listReferences(column, spec.columns).filter((input) => input.hasInstant && input !== column);
  // Columns are in dependency order, so a later input only shares its name with another identifier in the SQL.
  const available = inputs.filter((input) => spec.columns.indexOf(input) < spec.columns.indexOf(column));
  const replacements = available.map(
    ({ name }) => `${quoteIdentifier(getInstantName(name))} AS ${quoteIdentifier(name)}`,
  );
  const saved = available.map(({ name }, index) => `${quoteIdentifier(name)} AS __wall${index}`);
  const restored = available.map(({ name }, index) => `__wall${index} AS ${quoteIdentifier(name)}`);
  const buildReplaceClause = (items: readonly string[]): string =>
    items.length > 0 ? `REPLACE (${items.join(", ")})` : "";
  const substituteInstants = (relation: string): string =>
    `SELECT ${[`* ${buildReplaceClause(replacements)}`, ...saved]} FROM (${relation})`;
  const emptyRows = substituteInstants(buildEmptyRelationSql([...spec.columns, ...listInstantColumns(spec.columns)]));
  const bindType = (sql: string): Promise<SqlValue | undefined> =>
    bindQuery(engine, `SELECT ${sql} FROM (${emptyRows})`).then(
      ([bound]) => ({ sql, type: bound?.type.alias ?? String(bound?.type) }),
      (error) => (hasErrorKind(error, "data") ? undefined : Promise.reject(error)),
    );
  // TRY accepts neither a subquery nor error(). Without substitution, the SQL has already run on these rows.
  const value =
    (await bindType(`try((${column.sql}\n))`)) ??
    (available.length === 0 ? await bindType(`(${column.sql}\n)`) : undefined);
  const candidate = value
    ? convertToInstant({ ...value, sql: "__source" }, column.type, getDefaultRules(column, spec))
    : "NULL::TIMESTAMPTZ";
  const internal = ["__source", "__candidate", ...available.map((_, index) => `__wall${index}`)];
  return `SELECT * EXCLUDE (${internal}) ${buildReplaceClause(restored)}, ${selectInstant(column, "__candidate", quoteIdentifier(column.name))}
    FROM (SELECT *, ${candidate} AS __candidate FROM (SELECT *, ${value?.sql ?? "NULL"} AS __source FROM (${substituteInstants(rows)})))`;
}

/** `pathValues` has an element for each file. */
export async function selectRows(
  engine: Engine,
  groups: readonly ScanGroup[],
  spec: FileSpec,
  includeOrdinals: boolean,
  pathValues: readonly PathValues[] = [],
) {
  const internalColumns = [
    ...listInstantColumns(spec.columns),
    { name: FILE_INDEX, type: "INTEGER" },
    { name: ROW_ERROR, type: "VARCHAR" },
    ...(includeOrdinals ? [{ name: RECORD_NUMBER, type: "BIGINT" }] : []),
  ];
  if (groups.length === 0) return buildEmptyRelationSql([...spec.columns, ...internalColumns]);
  const compatibleGroups = groupBy(groups, (group) =>
    JSON.stringify([
      group.localeFormat && encodeLocaleFormat(group.localeFormat),
      listSourceValues(group, spec).map(({ type }) => type),
    ]),
  );
  let rows = buildUnionSql(
    [...compatibleGroups.values()].map((compatible) => buildTypedSelect(compatible, spec, includeOrdinals)),
  );
  rows = addPathColumns(rows, pathValues, spec);
  if (listFileColumns(spec).length === spec.columns.length) return rows;
  for (const column of spec.columns.filter(({ sql }) => sql !== undefined)) {
    rows = await addComputedColumn(engine, rows, column, spec);
    if (column.hasInstant) rows = await addComputedInstant(engine, rows, column, spec);
  }
  return `SELECT ${quoteIdentifiers([...spec.columns, ...internalColumns].map(({ name }) => name))} FROM (${rows})`;
}
