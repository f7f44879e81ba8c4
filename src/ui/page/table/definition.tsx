import { Fragment } from "preact";
import type { Clause } from "../../backend/describe.ts";
import { Sql } from "../components/code.tsx";
import { Await, MutedText, Section } from "../components/common.tsx";
import { Table } from "../components/table.tsx";
import { useApiResponse } from "../live.ts";
import { buildHref } from "../route.ts";

const Clauses = ({ clauses }: { clauses: readonly Clause[] }) => (
  <ol class="frame clauses">
    {clauses.map(({ kind, subject, options }, index) => (
      <li key={index}>
        <b>{kind}</b>
        <div>
          {subject}
          <dl>
            {options.map(([name, value], optionIndex) => (
              <Fragment key={optionIndex}>
                <dt>{name}</dt>
                <dd>{value}</dd>
              </Fragment>
            ))}
          </dl>
        </div>
      </li>
    ))}
  </ol>
);

export function Definition({ table }: { table: string }) {
  return (
    <Await request={useApiResponse("describe", { table })}>
      {({ file, columns, stages, sql, compiled, assertions }) => (
        <div class="two-columns">
          <div>
            <Section title="Schema" aside={<span class="muted">Choose a column for its lineage</span>}>
              <Table headers={["Column", "Type", ""]}>
                {columns.map(({ name, type, isKey, description }) => (
                  <tr key={name}>
                    <td class="path">
                      <a href={buildHref("graph", table, { column: name })}>{name}</a>
                    </td>
                    <td class="path muted">{type.toLowerCase()}</td>
                    <td class="prose">
                      {isKey && <span class="tag">key</span>} {description}
                    </td>
                  </tr>
                ))}
              </Table>
            </Section>
            <Section title="Assertions">
              {assertions.length > 0 ? <Clauses clauses={assertions} /> : <MutedText>None.</MutedText>}
            </Section>
          </div>
          <Section title={sql ? "SQL" : "Stages"} aside={<span class="muted">{file}</span>}>
            {sql && <Sql sql={sql} />}
            {stages.length > 0 && <Clauses clauses={stages} />}
          </Section>
          {compiled && (
            <Section
              title="Compiled SQL"
              aside={
                <span class="muted">
                  {compiled.inputs.map((name, index) => `__input${index} is ${name}`).join(" · ")}
                </span>
              }
            >
              <Sql sql={compiled.sql} />
            </Section>
          )}
        </div>
      )}
    </Await>
  );
}
