// Lays out the table graph. Hundreds of tables take a second, so the server computes the layout and caches it for all pages.
import { Graph, layout } from "@dagrejs/dagre";
import type { GraphEdge, TableGraph } from "../../commands/graph.ts";
import { groupBy, sumBy } from "../../util/collections.ts";

const MARGIN = 24;
const NODE = { width: 176, height: 50 };

interface Point {
  readonly x: number;
  readonly y: number;
}

export interface Layout {
  readonly width: number;
  readonly height: number;
  /** `x` and `y` are the top left corner of each box. */
  readonly boxes: readonly (Point & typeof NODE & { readonly table: string })[];
  /** `path` is SVG path data. */
  readonly edges: readonly (GraphEdge & { readonly path: string })[];
}

/** Above this number of tables plus edges, a faster and more compact layout replaces the optimal one. */
const LARGE_GRAPH_THRESHOLD = 150;

/** Builds SVG path data through `points`. The curve is horizontal at each point, so it passes between the boxes. */
const buildCurvePath = (points: readonly Point[]): string =>
  points
    .map(({ x, y }, index) => {
      const previous = points[index - 1];
      return previous ? `C${(previous.x + x) / 2} ${previous.y} ${(previous.x + x) / 2} ${y} ${x} ${y}` : `M${x} ${y}`;
    })
    .join("");

/**
 * Removes the vertical gaps that dagre leaves to keep edges straight, which spread a large graph over many screens.
 * Mutates `y` of each of `items`, preserving their order in each column, and returns the total height.
 */
function compactColumns(items: readonly { x: number; y: number; height?: number }[]): number {
  const getItemHeight = ({ height }: { height?: number }): number => (height ? height + 14 : 6);
  const columns = [...groupBy(items, ({ x }) => x).values()].map((column) => column.sort((a, b) => a.y - b.y));
  const maxColumnHeight = Math.max(...columns.map((column) => sumBy(column, getItemHeight)));
  for (const column of columns) {
    let top = MARGIN + (maxColumnHeight - sumBy(column, getItemHeight)) / 2;
    for (const item of column) {
      item.y = top + getItemHeight(item) / 2;
      top += getItemHeight(item);
    }
  }
  return maxColumnHeight + 2 * MARGIN;
}

export function computeLayout({ nodes, edges }: TableGraph): Layout {
  const names = nodes.map(({ id }) => id);
  const drawnEdges = edges.filter(({ from, to }) => from !== to);
  const isLarge = names.length + drawnEdges.length > LARGE_GRAPH_THRESHOLD;
  const graph = new Graph().setGraph({
    rankdir: "LR",
    nodesep: 22,
    edgesep: 10,
    ranksep: 60,
    marginx: MARGIN,
    marginy: MARGIN,
    ranker: isLarge ? "tight-tree" : "network-simplex",
  });
  for (const name of names) graph.setNode(name, { ...NODE });
  for (const { from, to } of drawnEdges) graph.setEdge(from, to, {});
  layout(graph);
  // dagre returns one point for each column that an edge crosses, and one for each gap between columns.
  const getColumnCrossings = ({ from, to }: GraphEdge): Point[] =>
    (graph.edge(from, to).points as Point[]).slice(1, -1).filter((_, index) => index % 2 === 1);
  const height = isLarge
    ? compactColumns([...names.map((name) => graph.node(name)), ...drawnEdges.flatMap(getColumnCrossings)])
    : graph.graph().height;
  const getSideMidpoint = (name: string, side: number): Point => ({
    x: graph.node(name).x + (side * NODE.width) / 2,
    y: graph.node(name).y,
  });
  const buildEdgePath = (edge: GraphEdge): string => {
    const waypoints = getColumnCrossings(edge).flatMap(({ x, y }) =>
      [-1, 1].map((side) => ({ x: x + (side * NODE.width) / 2, y })),
    );
    return buildCurvePath([getSideMidpoint(edge.from, 1), ...waypoints, getSideMidpoint(edge.to, -1)]);
  };
  return {
    width: graph.graph().width,
    height,
    boxes: names.map((table) => ({
      table,
      ...NODE,
      x: getSideMidpoint(table, -1).x,
      y: graph.node(table).y - NODE.height / 2,
    })),
    edges: drawnEdges.map((edge) => ({ ...edge, path: buildEdgePath(edge) })),
  };
}
