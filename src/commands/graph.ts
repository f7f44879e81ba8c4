// Builds the user-visible graph of tables or columns. Hidden tables are merged into their owners.

import { listAliasedTables, requireTable } from "../graph/aliases.ts";
import { findColumn, getVisibleColumns } from "../graph/columns.ts";
import {
  type Graph,
  getOwnerName,
  getTable,
  listAssertionInputs,
  type ModelTable,
  type Table,
} from "../graph/types.ts";
import { getIdentifier, tokenize } from "../sql/tokenizer.ts";
import { deduplicate, deduplicateBy, groupBy } from "../util/collections.ts";
import { assertDefined } from "../util/errors.ts";

export interface GraphNode {
  /** `table`, or `table.column`. */
  readonly id: string;
  readonly table: string;
  readonly column?: string | undefined;
  /** The promoted names that resolve to `table`. */
  readonly aliases: readonly string[];
}

export interface GraphEdge {
  readonly from: string;
  readonly to: string;
  /** `rows` is from a column to a table whose rows it filters, joins or groups. `asserts` is a read by an assertion. */
  readonly kind: "reads" | "rows" | "asserts";
}

export interface TableGraph {
  /** The id of the requested node, or null for the whole graph. */
  readonly focus: string | null;
  readonly nodes: readonly GraphNode[];
  readonly edges: readonly GraphEdge[];
}

/** Returns true if `reader` and `input` belong to the same definition, and at least one is a hidden table. */
const isInternalRead = (reader: Table, input: Table): boolean =>
  Boolean(reader.owner ?? input.owner) && getOwnerName(reader) === getOwnerName(input);

function listTableEdges(graph: Graph, table: Table): GraphEdge[] {
  const createEdges = (kind: GraphEdge["kind"], inputs: ModelTable["inputs"]): GraphEdge[] =>
    inputs
      .map((input) => getTable(graph, input.table))
      .flatMap((input) =>
        isInternalRead(table, input) ? [] : { from: getOwnerName(input), to: getOwnerName(table), kind },
      );
  return [
    ...createEdges("asserts", listAssertionInputs(table)),
    ...createEdges("reads", table.kind === "model" ? table.inputs : []),
  ];
}

function listColumnEdges(graph: Graph, table: Table): GraphEdge[] {
  const ownerTable = getTable(graph, getOwnerName(table));
  const createEdge = (from: string, name?: string): GraphEdge =>
    ownerTable.columns.some((column) => column.name === name)
      ? { from, to: `${ownerTable.name}.${name}`, kind: "reads" }
      : { from, to: ownerTable.name, kind: "rows" };
  if (table.kind === "source") {
    return (table.owner ? [] : table.reads).flatMap(({ name, sql = "" }) => {
      const identifiers = tokenize(sql).flatMap((token, index, tokens) =>
        tokens[index + 1]?.text === "(" ? [] : getIdentifier(token),
      );
      const usedColumns = table.columns.filter(
        (column) => column.name !== name && identifiers.includes(column.name.toLowerCase()),
      );
      return usedColumns.map((column) => createEdge(`${table.name}.${column.name}`, name));
    });
  }
  const createInputEdges = (index: number, column: string, name?: string): GraphEdge[] => {
    const input = getTable(graph, assertDefined(table.inputs[index], "model input").table);
    return isInternalRead(table, input) ? [] : [createEdge(`${getOwnerName(input)}.${column}`, name)];
  };
  if (!table.lineage)
    return table.inputs.flatMap(({ columns }, index) =>
      columns.flatMap(({ name }) => createInputEdges(index, name, name)),
    );
  const createLineageEdges = (columnRefs: readonly string[], name?: string): GraphEdge[] =>
    columnRefs.flatMap((columnRef) =>
      createInputEdges(Number.parseInt(columnRef, 10), columnRef.slice(columnRef.indexOf(".") + 1), name),
    );
  const { columns, rows } = table.lineage;
  const valueEdges = table.columns.flatMap(({ name }, index) =>
    createLineageEdges(assertDefined(columns[index], "column lineage"), name),
  );
  return [...valueEdges, ...createLineageEdges(rows)];
}

/** Returns the edges reachable from `start`: downstream if `nearEnd` is "from", upstream if it is "to". */
function findReachableEdges(edges: readonly GraphEdge[], start: string, nearEnd: "from" | "to"): GraphEdge[] {
  const edgesByNode = groupBy(edges, (edge) => edge[nearEnd]);
  const visitedIds = new Set([start]);
  for (const id of visitedIds)
    for (const edge of edgesByNode.get(id) ?? []) visitedIds.add(nearEnd === "from" ? edge.to : edge.from);
  return edges.filter((edge) => visitedIds.has(edge[nearEnd]));
}

/** Splits `id` at its first dot. A table name contains no dot, but a column name may. */
const splitNodeId = (id: string): (string | undefined)[] => id.split(/\.(.*)/s);

/** Returns the graph of all tables, or of everything upstream and downstream of `subject` (`table` or `table.column`). */
export function buildTableGraph(graph: Graph, subject?: string): TableGraph {
  const visibleNames = graph.tables.filter(({ owner }) => !owner).map(({ name }) => name);
  const aliasedTables = listAliasedTables(graph);
  const createNode = (id: string): GraphNode => {
    const [table = "", column] = splitNodeId(id);
    return {
      id,
      table,
      column,
      aliases: aliasedTables.flatMap((alias) => (alias.table.name === table ? alias.name : [])),
    };
  };
  const [name = "", column] = splitNodeId(subject ?? "");
  const rawEdges = graph.tables.flatMap((table) =>
    (column === undefined ? listTableEdges : listColumnEdges)(graph, table),
  );
  const allEdges = deduplicateBy(rawEdges, ({ from, to }) => `${from}\0${to}`);
  if (subject === undefined) return { focus: null, nodes: visibleNames.map(createNode), edges: allEdges };

  const table = requireTable(graph, name);
  const columnSuffix =
    column === undefined ? "" : `.${findColumn(getVisibleColumns(table), column, ` in ${name}`).name}`;
  const focus = table.name + columnSuffix;
  const rowEdges = allEdges.filter(({ to, kind }) => kind === "rows" && to === table.name);
  const edges = deduplicate([
    ...findReachableEdges(allEdges, focus, "to"),
    ...rowEdges,
    ...findReachableEdges(allEdges, focus, "from"),
  ]);
  return { focus, nodes: deduplicate([...edges.flatMap(({ from, to }) => [from, to]), focus]).map(createNode), edges };
}
