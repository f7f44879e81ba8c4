import { useEffect } from "preact/hooks";
import { groupBy } from "../../../util/collections.ts";
import { assertDefined } from "../../../util/errors.ts";
import { formatCount } from "../../../util/format.ts";
import type { ApiResponse } from "../../api.ts";
import { Await, MutedText } from "../components/common.tsx";
import { StateCounts } from "../components/states.tsx";
import { useApiResponse } from "../live.ts";
import type { Route } from "../route.ts";
import { Node } from "./node.tsx";
import { TablePanel } from "./panel.tsx";
import { Surface } from "./surface.tsx";

const getEdgeKey = ({ from, to }: { from: string; to: string }): string => `${from} ${to}`;

/** Maps a column lineage to the tables, and the edges between tables, that it passes through. */
function findHighlights({ nodes, edges }: ApiResponse<"lineage">) {
  const tablesByNodeId = new Map(nodes.map(({ id, table }) => [id, table]));
  const getTable = (id: string): string => assertDefined(tablesByNodeId.get(id), "table of a lineage node");
  return {
    tables: groupBy(nodes, ({ table }) => table),
    edges: new Set(edges.map(({ from, to }) => getEdgeKey({ from: getTable(from), to: getTable(to) }))),
  };
}

export function GraphView({ subject, options: { column }, tables }: Route & ApiResponse<"overview">) {
  const layout = useApiResponse("layout", {});
  const tablesByName = new Map(tables.map((table) => [table.name, table]));
  const selectedTable = tablesByName.get(subject);
  const lineage = useApiResponse("lineage", selectedTable && { subject: column ? `${subject}.${column}` : subject });
  const highlights = lineage.value && findHighlights(lineage.value);
  useEffect(() => {
    document.querySelector(".node.selected")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }, [subject, layout.value === undefined]);
  if (tables.length === 0) return <MutedText>There are no tables yet. Define one in schemas/.</MutedText>;

  const getHighlightClass = (isHighlighted: boolean | undefined) =>
    highlights ? (isHighlighted ? "highlighted" : "dim") : "";
  const formatLineageNote = (name: string): string | undefined => {
    const columns = column ? highlights?.tables.get(name)?.flatMap((node) => node.column ?? []) : undefined;
    return columns && (columns.join(", ") || "its rows");
  };
  const countsByState = [...groupBy(tables, ({ state }) => state)].map(([state, group]) => [state, group.length]);
  return (
    <div class="split">
      <div class="graph">
        <header>
          <h1>{formatCount(tables.length, "table")}</h1>
          <StateCounts counts={Object.fromEntries(countsByState)} />
        </header>
        <Await request={layout}>
          {({ edges, boxes, ...size }) => (
            <Surface {...size}>
              {edges.map((edge) => (
                <path
                  key={getEdgeKey(edge)}
                  class={`edge ${edge.kind} ${getHighlightClass(highlights?.edges.has(getEdgeKey(edge)))}`}
                  d={edge.path}
                />
              ))}
              {boxes.map((box) => {
                const table = tablesByName.get(box.table);
                const highlight =
                  table === selectedTable ? "selected" : getHighlightClass(highlights?.tables.has(box.table));
                return (
                  table && (
                    <Node
                      key={box.table}
                      table={table}
                      box={box}
                      highlight={highlight}
                      note={formatLineageNote(box.table)}
                    />
                  )
                );
              })}
            </Surface>
          )}
        </Await>
      </div>
      {selectedTable && <TablePanel key={subject} table={selectedTable} column={column} lineage={lineage} />}
    </div>
  );
}
