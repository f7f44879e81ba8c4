import type { ApiResponse } from "../../api.ts";
import type { TableSummary } from "../../backend/overview.ts";
import { Await, MutedText, Panel, Section } from "../components/common.tsx";
import { StateCounts } from "../components/states.tsx";
import type { RequestState } from "../live.ts";
import { buildHref } from "../route.ts";

/** Lists the columns adjacent to the selected one in its lineage. Each links to its own lineage. */
function AdjacentColumns({ nodes, edges, focus }: ApiResponse<"lineage">) {
  const focusTable = nodes.find(({ id }) => id === focus)?.table;
  const groups = {
    "Made from": edges.flatMap(({ from, to }) => (to === focus ? from : [])),
    "Rows decided by": edges.flatMap(({ from, to }) => (to === focusTable ? from : [])),
    "Read by": edges.flatMap(({ from, to }) => (from === focus ? to : [])),
  };
  if (edges.length === 0) return <MutedText>It is read from its source, and no table reads it.</MutedText>;
  return Object.entries(groups).map(
    ([title, ids]) =>
      ids.length > 0 && (
        <Section key={title} title={title}>
          <div class="list">
            {nodes
              .filter(({ id }) => ids.includes(id))
              .map(({ id, table, column }) => (
                <a key={id} href={buildHref("graph", table, { column })}>
                  {column ? id : `the rows of ${table}`}
                </a>
              ))}
          </div>
        </Section>
      ),
  );
}

export function TablePanel(props: {
  table: TableSummary;
  column: string | undefined;
  lineage: RequestState<ApiResponse<"lineage">>;
}) {
  const { name, description, counts, columns } = props.table;
  return (
    <Panel title={name} close={buildHref("graph")}>
      {description && <p>{description}</p>}
      <StateCounts counts={counts} />
      <p class="row">
        <a class="button" href={buildHref("tables", name)}>
          Partitions
        </a>
        <a class="button" href={buildHref("tables", name, { tab: "definition" })}>
          Definition
        </a>
      </p>
      <Section title="Columns" aside={<span class="muted">Choose one for its lineage</span>}>
        <div class="list">
          {columns.map((column) => (
            <a
              key={column}
              href={buildHref("graph", name, column === props.column ? {} : { column })}
              aria-current={column === props.column}
            >
              {column}
            </a>
          ))}
        </div>
      </Section>
      {props.column && <Await request={props.lineage}>{(lineage) => <AdjacentColumns {...lineage} />}</Await>}
    </Panel>
  );
}
