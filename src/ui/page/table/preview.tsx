import { sumBy } from "../../../util/collections.ts";
import { formatCount, formatNumber, formatRange } from "../../../util/format.ts";
import type { ApiResponse } from "../../api.ts";
import type { TableSummary } from "../../backend/overview.ts";
import { Command } from "../components/code.tsx";
import { Await, ErrorMessage, Field, MutedText, Panel, Section } from "../components/common.tsx";
import { Badge } from "../components/states.tsx";
import { NumericRow, Table } from "../components/table.tsx";
import { useApiResponse } from "../live.ts";
import { buildHref, createSubmitHandler, type Options } from "../route.ts";

const MAX_LISTED_RANGES = 100;
const COUNT_HEADERS = { build: "#Build", maybe: "#Maybe", reused: "#Reuse", removed: "#Remove", waiting: "#Waiting" };
const COUNT_KEYS = Object.keys(COUNT_HEADERS) as (keyof typeof COUNT_HEADERS)[];

/** Builds the preview's address. A monthly partition is labelled by its first day, but its backfill must cover the month. */
export function buildPreviewHref(
  { name, grain }: TableSummary,
  shade: string | undefined,
  ...labels: string[]
): string {
  const [from, to] = grain === "all" ? [] : labels.map((label) => (grain === "month" ? label.slice(0, 7) : label));
  return buildHref("tables", name, { shade, preview: "1", from, to });
}

function Plan({ command, tables, problems, notes }: ApiResponse<"preview">) {
  const affectedTables = Object.entries(tables).filter(([, counts]) => COUNT_KEYS.some((countKey) => counts[countKey]));
  const [build = 0, maybe = 0, reused = 0] = COUNT_KEYS.map((countKey) =>
    sumBy(affectedTables, ([, counts]) => counts[countKey] ?? 0),
  );
  const nonZeroKeys = COUNT_KEYS.filter((countKey) => affectedTables.some(([, counts]) => counts[countKey]));
  const ranges = affectedTables.flatMap(([table, { plan = [] }]) => plan.map((range) => ({ table, ...range })));
  const omittedCount = ranges.length - MAX_LISTED_RANGES;
  return (
    <>
      <p>
        It would build <b>{formatCount(build, "partition")}</b>
        {maybe > 0 && `, and up to ${formatNumber(maybe)} more if their inputs change`}
        {reused > 0 && `, and reuse ${formatNumber(reused)}`}.
      </p>
      <Command command={command} />
      {problems.map((problem, index) => (
        <ErrorMessage key={index}>
          <b>{`${problem.table} ${formatRange(problem)} ${problem.state}`}</b>
          {problem.message}
        </ErrorMessage>
      ))}
      {notes.map((note) => (
        <MutedText key={note}>{note}</MutedText>
      ))}
      {affectedTables.length > 0 && (
        <Table headers={["Table", ...nonZeroKeys.map((countKey) => COUNT_HEADERS[countKey])]}>
          {affectedTables.map(([table, counts]) => (
            <NumericRow
              key={table}
              subject={table}
              amounts={nonZeroKeys.map((countKey) => (counts[countKey] ? formatNumber(counts[countKey]) : ""))}
            />
          ))}
        </Table>
      )}
      {ranges.length > 0 && (
        <Section
          title="Why"
          aside={omittedCount > 0 && <span class="muted">and {formatNumber(omittedCount)} more</span>}
        >
          <ul class="ranges">
            {ranges.slice(0, MAX_LISTED_RANGES).map((range, index) => (
              <li key={index}>
                <Badge state={range.state}>{`${range.table} ${formatRange(range)}`}</Badge>
                <span class="muted">{`${range.action}: ${range.reason}`}</span>
              </li>
            ))}
          </ul>
        </Section>
      )}
    </>
  );
}

export function Preview({ table, options, close }: { table: string; options: Options; close: string }) {
  const { from, to, force, shade } = options;
  return (
    <Panel title="Backfill preview" close={close}>
      <form
        key={[from, to, force].join()}
        class="row fields"
        onSubmit={createSubmitHandler((fields) => buildHref("tables", table, { shade, preview: "1", ...fields }))}
      >
        <Field label="From" name="from" defaultValue={from} placeholder="the start" />
        <Field label="To" name="to" defaultValue={to} placeholder="now" />
        <label class="check">
          <input type="checkbox" name="force" defaultChecked={Boolean(force)} /> Force
        </label>
        <button type="submit" class="button">
          Preview
        </button>
      </form>
      <Await request={useApiResponse("preview", { table, from, to, force: Boolean(force) })}>
        {(plan) => <Plan {...plan} />}
      </Await>
    </Panel>
  );
}
