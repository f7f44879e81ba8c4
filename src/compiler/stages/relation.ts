import type { Engine } from "../../engine/engine.ts";
import type { BoundColumn } from "../../engine/types.ts";
import { findColumn, getVisibleColumns, isSameName } from "../../graph/columns.ts";
import type { MapCall } from "../../graph/types.ts";
import {
  type COMPUTED_COLUMN_PREFIX,
  IN_NATURAL_WINDOW,
  PARTITION_INDEX,
  PERIODS_RELATION,
} from "../../sql/internal-names.ts";
import { quoteIdentifier } from "../../sql/quote.ts";
import type { Grain } from "../../time/period.ts";
import type { Expression, ExpressionOptions, NamedExpression } from "../analysis/expression.ts";
import type { InputTable } from "../models/body.ts";

/** A column of an input, as the input's index and the column's name (`0.user_id`), or a computed column (`__x0`). */
export type ColumnOrigin = `${number}.${string}` | `${typeof COMPUTED_COLUMN_PREFIX}${number}`;

/** Returns true if the result depends on the column `origin`. */
export type OriginPredicate = (origin: ColumnOrigin) => boolean;

export interface StageColumn {
  readonly name: string;
  readonly origins: readonly ColumnOrigin[];
  /** True if the column is a grouping key, without which the rows are indistinguishable. */
  readonly isGrouped?: boolean;
}

export type ComputedColumn = StageColumn & { readonly sql: string };

/** The rows between two stages: a relation with these columns, `__p` and `__own`. */
export interface StageRelation {
  readonly relation: string;
  readonly columns: readonly StageColumn[];
  /** The origins of the columns that determine which rows exist. */
  readonly rowOrigins: readonly ColumnOrigin[];
  readonly isFiltered?: boolean;
}

/** The point in a pipeline at which a `map` function is called. */
export interface UdfBoundary {
  readonly call: Omit<MapCall, "rows">;
  /** The relation of its input rows. */
  readonly from: string;
  /** One for each column that it adds. */
  readonly origins: readonly ColumnOrigin[];
}

/** The query under construction. */
export interface StageQueryBuilder {
  readonly engine: Engine;
  readonly grain: Grain;
  readonly getInput: (table: string) => InputTable & { readonly index: number };
  /** Adds a CTE, and returns its name. */
  readonly addCte: (sql: string) => string;
  /** Adds a CTE that has the outputs of a `map` function, and returns its name. */
  readonly addUdfBoundary: (boundary: UdfBoundary) => string;
  /** Adds a column. The returned `sql` is a placeholder for the expression, or for null if the result does not need it. */
  readonly addComputedColumn: (
    column: Pick<NamedExpression, "name" | "sql">,
    origins: readonly ColumnOrigin[],
  ) => ComputedColumn;
  /** Binds the query `sql` over the CTEs added so far, and returns its columns. */
  readonly bindColumns: (sql: string) => Promise<BoundColumn[]>;
  /** The indexes of the inputs whose key the SQL assumes to be unique. */
  readonly uniqueKeyInputs: Set<number>;
}

export const getInputColumns = (input: InputTable & { index: number }): StageColumn[] =>
  getVisibleColumns(input).map(({ name }) => ({ name, origins: [`${input.index}.${name}`] }));

export const formatSelectList = (columns: readonly StageColumn[]): string =>
  [PARTITION_INDEX, IN_NATURAL_WINDOW, ...columns.map(({ name }) => quoteIdentifier(name))].join(", ");

export const formatSelectItems = (columns: readonly Pick<NamedExpression, "name" | "sql">[]): string =>
  columns.map(({ name, sql }) => `${sql} AS ${quoteIdentifier(name)}`).join(", ");

export const getExpressionOptions = (
  { engine, grain }: StageQueryBuilder,
  upstream: StageRelation,
): ExpressionOptions => ({
  engine,
  grain,
  rowColumns: [...upstream.columns.map(({ name }) => name), IN_NATURAL_WINDOW],
});

/** Builds a FROM clause in which `expressions` can be evaluated. */
export const buildFromClause = (upstream: StageRelation, expressions: readonly Expression[]): string =>
  expressions.some(({ hasParameter }) => hasParameter)
    ? `${upstream.relation} JOIN ${PERIODS_RELATION} USING (${PARTITION_INDEX})`
    : upstream.relation;

/** Returns the origins of the columns that an expression references. Throws a usage error for an unknown column. */
export function findColumnOrigins(
  { columns: paths, hasSubquery }: Pick<Expression, "columns"> & { readonly hasSubquery?: boolean },
  columns: readonly StageColumn[],
  errorContext?: string,
): ColumnOrigin[] {
  return paths.flatMap(([name = ""]) => {
    const matches = columns.filter((column) => isSameName(column.name, name));
    // `main` and `system` may qualify a function.
    if (matches.length === 0 && !hasSubquery && !/^(main|system)$/.test(name)) findColumn(columns, name, errorContext);
    return matches.flatMap(({ origins }) => origins);
  });
}
