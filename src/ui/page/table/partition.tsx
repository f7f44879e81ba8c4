import type { Cause } from "../../../commands/why.ts";
import { formatBytes, formatCount, formatNumber, formatRange } from "../../../util/format.ts";
import type { ApiResponse } from "../../api.ts";
import { Await, ErrorMessage, MutedText, Panel, Section, WrappedText } from "../components/common.tsx";
import { Rows } from "../components/rows.tsx";
import { Badge, StateCounts } from "../components/states.tsx";
import { Table } from "../components/table.tsx";
import { useApiResponse } from "../live.ts";
import { buildHref } from "../route.ts";

const Causes = ({ causes }: Pick<Cause, "causes">) =>
  causes.length === 0 ? null : (
    <ul class="causes">
      {causes.map((cause, index) => (
        <li key={index}>
          {cause.text}
          <Causes {...cause} />
        </li>
      ))}
    </ul>
  );

const Inputs = ({ inputs }: ApiResponse<"partition">) => (
  <Section title="Inputs">
    <Table headers={["Table", "Partitions", "State"]}>
      {inputs.map((input, index) => (
        <tr key={index}>
          <td>
            <a
              href={buildHref(
                "tables",
                input.table,
                input.from === input.to ? { at: input.from } : { from: input.from, to: input.to },
              )}
            >
              {input.table}
            </a>
          </td>
          <td class="prose">
            <WrappedText text={formatRange(input) || "all"} breaks={/(?<= to )/} />
          </td>
          <td>
            <StateCounts counts={input.counts} />
          </td>
        </tr>
      ))}
    </Table>
  </Section>
);

const Files = ({ files, moreFiles }: ApiResponse<"partition">) => (
  <Section title="Landing files" aside={moreFiles > 0 && <span class="muted">and {formatNumber(moreFiles)} more</span>}>
    <Table headers={["Path", "Table", "#Rows"]}>
      {files.map(({ table, path, rows }) => (
        <tr key={table + path}>
          <td class="path prose">
            <WrappedText text={path} breaks={/(?<=\/)/} />
          </td>
          <td>{table}</td>
          <td class="number">{formatNumber(rows)}</td>
        </tr>
      ))}
    </Table>
  </Section>
);

function Sample({ why: { table, partition, state }, sql }: ApiResponse<"partition">) {
  const sample = useApiResponse("sample", { table, partition });
  return (
    <Section
      title={state === "fresh" ? "Sample" : "Sample of what readers get"}
      aside={<a href={buildHref("sql", "", { q: sql })}>Query</a>}
    >
      <Await request={sample}>
        {(resultTable) =>
          resultTable?.rows.length ? <Rows resultTable={resultTable} /> : <MutedText>No rows.</MutedText>
        }
      </Await>
    </Section>
  );
}

export function Partition(props: { table: string; partition: string; close: string; preview: string }) {
  const { table, partition, close, preview } = props;
  return (
    <Panel title={partition} close={close}>
      <Await request={useApiResponse("partition", { table, partition })}>
        {(detail) => {
          const { why, stored, errors, inputs, files } = detail;
          const isFailed = why.state === "failed";
          return (
            <>
              <p class="row">
                <Badge state={why.state} />
                {stored && (
                  <span class="muted">{`${formatCount(stored.rows, "row")} · ${formatBytes(stored.bytes)} · commit ${stored.commit}`}</span>
                )}
                <a class="end" href={preview}>
                  Backfill it…
                </a>
              </p>
              {errors.map((error) => (
                <ErrorMessage key={error}>{error}</ErrorMessage>
              ))}
              {(!isFailed || why.causes.length > 0) && (
                <Section title="Why">
                  {!isFailed && <p>{why.text}</p>}
                  <Causes {...why} />
                </Section>
              )}
              {inputs.length > 0 && <Inputs {...detail} />}
              {files.length > 0 && <Files {...detail} />}
              {(stored || why.state === "fresh") && <Sample {...detail} />}
            </>
          );
        }}
      </Await>
    </Panel>
  );
}
