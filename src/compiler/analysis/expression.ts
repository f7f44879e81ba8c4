import {
  createColumnRef,
  listDescendants,
  listScopeNodes,
  type Node,
  parseQuery,
  serializeNode,
  unparseQuery,
} from "../../engine/ast.ts";
import type { Engine } from "../../engine/engine.ts";
import { PERIOD_COLUMNS } from "../../graph/batch-sql.ts";
import { PARTITION_INDEX } from "../../sql/internal-names.ts";
import { fillParameters, trimSql } from "../../sql/tokenizer.ts";
import type { Grain } from "../../time/period.ts";
import { assertDefined, getErrorMessage, hasErrorKind, throwUsageError } from "../../util/errors.ts";
import { checkDeterministic, listParameters } from "./determinism.ts";
import { getFunctionName, isAggregate, SET_RETURNING_FUNCTIONS } from "./functions.ts";
import { orderAggregates, orderWindows } from "./ordering/calls.ts";
import { orderQueries } from "./ordering/queries.ts";
import { findOuterAggregates, skipPadding } from "./padding.ts";
import { findColumnPaths, findTableRefs, getTableName } from "./references.ts";

export interface Expression {
  /** In parentheses, with `$ds` and the other parameters replaced by columns of `__periods`. */
  readonly sql: string;
  readonly columns: readonly (readonly string[])[];
  /** True if some of `columns` may belong to a subquery. */
  readonly hasSubquery: boolean;
  readonly hasWindow: boolean;
  readonly hasAggregate: boolean;
  readonly hasParameter: boolean;
}

export interface ExpressionOptions {
  readonly engine: Engine;
  readonly grain: Grain;
  /** The columns that identify a row. If absent, window functions are rejected. */
  readonly rowColumns?: readonly string[];
  /** Aggregates skip rows in which this column is null: the padding of a left join. */
  readonly presenceColumn?: string;
  /** Maps each qualifier, such as the `ours` of `ours.id`, to its name in the generated SQL. */
  readonly qualifiers?: ReadonlyMap<string, string>;
}

/** Runs `callback`, and prefixes the message of a usage or data error with `errorContext`. */
export async function withErrorContext<T>(errorContext: string, callback: () => Promise<T>): Promise<T> {
  try {
    return await callback();
  } catch (error) {
    if (!hasErrorKind(error, "usage", "data")) throw error;
    return throwUsageError(`${errorContext}: ${getErrorMessage(error)}`);
  }
}

export async function parseExpression(engine: Engine, text: string): Promise<{ query: Node; node: Node }> {
  const query = await parseQuery(engine, `SELECT ${text}`);
  const [node, secondItem] = query.select_list ?? [];
  const clauses = [query.where_clause, query.having, query.qualify, query.modifiers?.[0], query.group_sets?.[0]];
  if (!node || secondItem || node.alias || query.from_table?.type !== "EMPTY" || clauses.some(Boolean)) {
    throwUsageError("expected one SQL expression, without AS or a clause");
  }
  return { query, node };
}

function replaceQualifiers(node: Node, qualifiers: ReadonlyMap<string, string>): void {
  for (const descendant of listDescendants(node)) {
    const isMethod = descendant.class === "FUNCTION" && (descendant.qualified_name?.path.length ?? 0) > 2;
    const path = (isMethod ? descendant.qualified_name?.path : descendant.column_names) ?? [];
    if (path.length <= 1) continue;
    const qualifier = assertDefined(path[0], "qualifier");
    path[0] = qualifiers.get(qualifier.toLowerCase()) ?? qualifier;
  }
}

async function analyzeExpression(text: string, { engine, grain, rowColumns }: ExpressionOptions) {
  const { query, node } = await parseExpression(engine, text);
  checkDeterministic(node, grain);
  const [table] = findTableRefs(node);
  if (table)
    throwUsageError(`an expression cannot read the table "${getTableName(table)}". Use lookup, rollup or a SQL model.`);
  const scopeNodes = listScopeNodes(node);
  if (scopeNodes.some((descendant) => descendant.class === "STAR"))
    throwUsageError("* and COLUMNS are not allowed here. Name each column.");
  const setReturningName = scopeNodes.map(getFunctionName).find((name) => SET_RETURNING_FUNCTIONS.has(name));
  if (setReturningName)
    throwUsageError(`${setReturningName} would add rows. Derive the list, then use the unnest stage.`);
  const properties = {
    columns: findColumnPaths(node),
    hasSubquery: listDescendants(node).length > scopeNodes.length,
    hasWindow: scopeNodes.some((descendant) => descendant.class === "WINDOW"),
    hasAggregate: scopeNodes.some(isAggregate),
    hasParameter: listParameters(node).length > 0,
  };
  if (properties.hasWindow && !rowColumns)
    throwUsageError("a window function is not allowed here. Compute it with derive.");
  return { text, query, node, scopeNodes, properties, originalTree: serializeNode(node) };
}

/** Validates the expressions of one SELECT, written for one partition, and rewrites them for a batch of partitions. */
async function compileExpressions(texts: readonly string[], options: ExpressionOptions): Promise<Expression[]> {
  const { engine, rowColumns = [], presenceColumn, qualifiers } = options;
  const analyses = [];
  for (const text of texts)
    analyses.push(await withErrorContext(JSON.stringify(text), () => analyzeExpression(text, options)));
  if (qualifiers) for (const { node } of analyses) replaceQualifiers(node, qualifiers);
  const allScopeNodes = analyses.flatMap(({ scopeNodes }) => scopeNodes);
  orderAggregates(allScopeNodes);
  orderWindows(allScopeNodes, () => rowColumns.map((name) => createColumnRef(name)));
  for (const descendant of allScopeNodes) {
    if (descendant.class === "WINDOW") descendant.partitions?.unshift(createColumnRef(PARTITION_INDEX));
  }
  if (presenceColumn) {
    const calls = [...allScopeNodes.filter(isAggregate), ...analyses.flatMap(({ node }) => findOuterAggregates(node))];
    for (const call of calls) skipPadding(call, presenceColumn);
  }
  const compiled: Expression[] = [];
  for (const { text, query, node, properties, originalTree } of analyses) {
    if (properties.hasSubquery)
      await withErrorContext(JSON.stringify(text), () => orderQueries(engine, node, rowColumns));
    const sql =
      serializeNode(node) === originalTree
        ? trimSql(text)
        : (await unparseQuery(engine, query)).slice("SELECT ".length);
    compiled.push({ ...properties, sql: `(${fillParameters(sql, PERIOD_COLUMNS)})` });
  }
  return compiled;
}

export const compileExpression = async (text: string, options: ExpressionOptions): Promise<Expression> =>
  assertDefined((await compileExpressions([text], options))[0], "compiled expression");

export type NamedExpression = Expression & { readonly name: string };

export async function compileNamedExpressions(
  entries: readonly (readonly [string, string])[],
  options: ExpressionOptions,
) {
  const texts = entries.map(([, text]) => text);
  return (await compileExpressions(texts, options)).map(
    (expression, index): NamedExpression => ({
      ...expression,
      name: assertDefined(entries[index], "named expression")[0],
    }),
  );
}

/** Compiles one entry of an ORDER BY list, such as `updated_at DESC NULLS LAST`. */
export async function compileOrdering(text: string, options: ExpressionOptions): Promise<Expression> {
  const [, key = "", direction = ""] =
    /^(.*?)((?:\s+(?:asc|desc))?(?:\s+nulls\s+(?:first|last))?)$/is.exec(trimSql(text)) ?? [];
  const expression = await compileExpression(key, options);
  return { ...expression, sql: expression.sql + direction };
}
