import type { GraphEdge, GraphNode, TableGraph } from "../commands/graph.ts";
import { assertDefined } from "../util/errors.ts";
import { alignColumns, applyStyle, escapeControlCharacters } from "./terminal.ts";

const formatNodeLabel = ({ id, aliases }: GraphNode): string =>
  escapeControlCharacters(id + aliases.map((name) => ` (as ${name})`).join(""));

const EDGE_SUFFIXES = { reads: "", rows: " (its rows)", asserts: " (for an assertion)" };

function formatText({ focus, nodes, edges }: TableGraph): string[] {
  const getNode = (id: string): GraphNode =>
    assertDefined(
      nodes.find((node) => node.id === id),
      "graph node",
    );
  if (focus === null) {
    const listInputLabels = (id: string) =>
      edges.flatMap(({ from, to, kind }) => (to === id ? from + EDGE_SUFFIXES[kind] : []));
    return alignColumns(
      nodes.map((node) => [formatNodeLabel(node), listInputLabels(node.id).join(", ").replace(/^./, "<- $&")]),
    );
  }
  /** Expands each node only once, which also ends the recursion for a model that reads itself. */
  const formatTree = (id: string, nearEnd: "from" | "to", indent: string, visitedIds = new Set([id])): string[] =>
    edges.flatMap((edge) => {
      const next = nearEnd === "from" ? edge.to : edge.from;
      if (edge[nearEnd] !== id) return [];
      const line = indent + formatNodeLabel(getNode(next)) + EDGE_SUFFIXES[edge.kind];
      if (visitedIds.has(next)) return edges.some((other) => other[nearEnd] === next) ? `${line} ...` : line;
      return [line, ...formatTree(next, nearEnd, `${indent}  `, visitedIds.add(next))];
    });
  const { table } = getNode(focus);
  const rowInputLines = edges.flatMap(({ from, to, kind }) =>
    kind === "rows" && to === table ? `  ${escapeControlCharacters(from)}` : [],
  );
  const formatSection = (title: string, lines: readonly string[]): string[] =>
    lines.length > 0 ? [`${title}:`, ...lines] : [`${title}: nothing`];
  return [
    applyStyle("bold", formatNodeLabel(getNode(focus))),
    ...formatSection("comes from", formatTree(focus, "to", "  ")),
    ...(rowInputLines.length > 0 ? formatSection("rows decided by", rowInputLines) : []),
    ...formatSection("read by", formatTree(focus, "from", "  ")),
  ];
}

/** Returns the identifiers of an edge's two nodes. They are numbered, so that no name is parsed as a keyword. */
const getEndpointIds = ({ nodes }: TableGraph, { from, to }: GraphEdge): string[] =>
  [from, to].map((id) => `n${nodes.findIndex((node) => node.id === id)}`);

function formatMermaid(graph: TableGraph): string[] {
  // Mermaid reads labels as Markdown, in which only an underscore inside a word is safe.
  const escapeLabel = (label: string): string =>
    label.replace(/[^\p{L}\p{N} .()_]|(?<![\p{L}\p{N}])_|_(?![\p{L}\p{N}])/gu, (char) => `#${char.codePointAt(0)};`);
  return [
    "flowchart LR",
    ...graph.nodes.map((node, index) => `  n${index}["${escapeLabel(formatNodeLabel(node))}"]`),
    ...graph.edges.map((edge) => `  ${getEndpointIds(graph, edge).join(edge.kind === "reads" ? " --> " : " -.-> ")}`),
  ];
}

function formatDot(graph: TableGraph): string[] {
  const escapeLabel = (label: string): string => label.replace(/["\\]/g, "\\$&").replaceAll("&", "&amp;");
  return [
    "digraph {",
    "  rankdir=LR; node [shape=box];",
    ...graph.nodes.map((node, index) => `  n${index} [label="${escapeLabel(formatNodeLabel(node))}"];`),
    ...graph.edges.map(
      (edge) => `  ${getEndpointIds(graph, edge).join(" -> ")}${edge.kind === "reads" ? "" : " [style=dashed]"};`,
    ),
    "}",
  ];
}

export const GRAPH_FORMATS = { text: formatText, mermaid: formatMermaid, dot: formatDot };
