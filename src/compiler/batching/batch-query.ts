// Rewrites a query for one partition into a query for many, by adding the period to its keys.
//
// A relation is *keyed* if it has the period as an extra last column, and its rows with period p are exactly those of
// the original relation in partition p. It is *invariant* if it is the same in every partition. Each rule in this
// directory builds a keyed relation from keyed and invariant ones, so by induction the result is keyed. A construct
// with no rule is rejected.

import { listChildren, listDescendants, type Node } from "../../engine/ast.ts";
import type { Engine } from "../../engine/engine.ts";
import {
  getInputRelation,
  getWindowColumn,
  PARTITION_INDEX,
  PERIOD_START,
  PERIODS_RELATION,
  WINDOW_INDEX,
} from "../../sql/internal-names.ts";
import { quoteIdentifiers } from "../../sql/quote.ts";
import { getIdentifier, tokenize } from "../../sql/tokenizer.ts";
import type { Grain } from "../../time/period.ts";
import { getTableName } from "../analysis/references.ts";
import { BatchBuilder, createTableRef, PERIOD_KEY, rejectBatching, UnbatchableError } from "./builder.ts";
import type { KeyingContext } from "./context.ts";
import { keyQuery } from "./query.ts";

export interface QueryInput {
  readonly name: string;
  /** The select list of the columns that the query reads. */
  readonly selectList: string;
  /** True if the table has one partition, which every period reads. */
  readonly isStatic: boolean;
}

export interface BatchQueryOptions {
  readonly grain: Exclude<Grain, "all">;
  readonly inputs: readonly QueryInput[];
  /** The names to give the query's output columns, by position. */
  readonly outputNames: readonly string[];
}

const MATERIALIZATIONS: Readonly<Record<string, string>> = {
  CTE_MATERIALIZE_ALWAYS: "MATERIALIZED",
  CTE_MATERIALIZE_NEVER: "NOT MATERIALIZED",
};

/** Moves every CTE below `node` into the builder, and points each table reference at the builder's relation. */
function hoistCtes(context: KeyingContext, node: Node, outerRelations: ReadonlyMap<string, string>): void {
  const { builder } = context;
  const relations = node.cte_map?.map.length ? new Map(outerRelations) : undefined;
  for (const { key, value } of node.cte_map?.map.splice(0) ?? []) {
    const { query_node: query, aliases = [], materialized = "" } = value;
    hoistCtes(context, query, relations ?? outerRelations);
    const isKeyed = builder.dependsOnPeriod(query);
    const source = isKeyed ? keyQuery(context, query) : builder.defineInvariant(query);
    const sql = `FROM ${source}${aliases.length > 0 ? ` AS __cte(${quoteIdentifiers(aliases)})` : ""}`;
    const materialization = MATERIALIZATIONS[materialized] ?? "";
    const name = isKeyed ? builder.defineKeyed(sql, materialization) : builder.defineInvariant(sql, materialization);
    relations?.set(key.toLowerCase(), name);
  }
  // A comma has a lower precedence than JOIN, and cannot be written in brackets.
  if (node.is_implicit) node.is_implicit = false;
  if (node.type === "BASE_TABLE") {
    const name = outerRelations.get(getTableName(node)) ?? rejectBatching("an unknown table");
    Object.assign(node, createTableRef(name, node.alias || node.table_name));
  }
  for (const child of listChildren(node)) hoistCtes(context, child, relations ?? outerRelations);
}

/** Rejects the constructs whose meaning the rewrite could change at any position in the query. */
function checkBatchable(sql: string, tree: Node): void {
  if (tokenize(sql).some((token) => getIdentifier(token)?.startsWith("__"))) rejectBatching("a reserved name");
  const nodes = listDescendants(tree);
  if (nodes.some(({ type }) => type === "RECURSIVE_CTE_NODE")) rejectBatching("a recursive CTE");
  // Values that a collation treats as equal are distinguishable, so which of them represents a group could vary.
  if (nodes.some((node) => node.class === "COLLATE")) rejectBatching("COLLATE");
  // DuckDB names an expression without an alias after its text, which the rewrite changes.
  const hasGeneratedName = (item: Node): boolean =>
    !item.alias && !/^(COLUMN_REF|STAR|CONSTANT)$/.test(item.class ?? "");
  const matchesByName = nodes.some((node) => node.setop_type === "UNION_BY_NAME" || node.ref_type === "NATURAL");
  if (matchesByName && nodes.some((node) => node.select_list?.some(hasGeneratedName)))
    rejectBatching("a generated column name");
}

function defineInput(builder: BatchBuilder, { selectList, isStatic }: QueryInput, index: number): string {
  return isStatic
    ? builder.defineInvariant(`SELECT ${selectList} FROM ${getInputRelation(index)} WHERE ${WINDOW_INDEX} = 0`)
    : builder.defineKeyed(
        `SELECT ${selectList}, ${PERIOD_START} AS ${PERIOD_KEY} FROM ${getInputRelation(index)} JOIN ${PERIODS_RELATION} ON ${WINDOW_INDEX} = ${getWindowColumn(index)}`,
      );
}

/**
 * Returns a query for `__p` and `outputNames` over the relations of `batch-sql.ts`, or undefined if `tree` has a
 * construct with no rule. `sql` is the text that its author wrote. The result is valid only if it binds.
 */
export async function buildBatchQuery(
  engine: Engine,
  { sql, tree }: { sql: string; tree: Node },
  { grain, inputs, outputNames }: BatchQueryOptions,
): Promise<string | undefined> {
  const builder = new BatchBuilder();
  const context: KeyingContext = { builder, grain, keyQuery: (query) => keyQuery(context, query) };
  try {
    checkBatchable(sql, tree);
    // A copy without shared nodes, because each is rewritten in place.
    const query: Node = JSON.parse(JSON.stringify(tree));
    hoistCtes(context, query, new Map(inputs.map((input, index) => [input.name, defineInput(builder, input, index)])));
    const result = `${keyQuery(context, query)} AS __result(${outputNames.join(", ")})`;
    return `WITH ${await builder.renderRelations(engine)}
      SELECT ${PARTITION_INDEX}, ${outputNames.join(", ")} FROM ${result} JOIN ${PERIODS_RELATION} ON ${PERIOD_KEY} = ${PERIOD_START}`;
  } catch (error) {
    if (error instanceof UnbatchableError) return undefined;
    throw error;
  }
}
