import type { LogEntry } from "../../commands/history.ts";
import { listRunErrors, type RunRecord } from "../../definition/hooks.ts";
import { sumBy } from "../../util/collections.ts";
import { formatBytes, formatDuration, formatNumber } from "../../util/format.ts";
import type { Activity } from "../backend/activity.ts";
import { Await, ErrorMessage, MutedText, Section } from "./components/common.tsx";
import { Badge } from "./components/states.tsx";
import { NumericRow, Table } from "./components/table.tsx";
import { formatTime } from "./format.ts";
import { useApiResponse, useStatus } from "./live.ts";
import { buildHref, type Route } from "./route.ts";

const PAGE_SIZE = 30;

const formatCommandLabel = ({ command, branch }: RunRecord | LogEntry): string =>
  branch === "main" ? command : `${command} on ${branch}`;

const renderTableLink = (table: string) => <a href={buildHref("tables", table)}>{table}</a>;

const ActiveRun = ({ tables }: Activity) => (
  <Section title="Running now" aside={<span class="running">Readers see none of it until it commits</span>}>
    {tables.length === 0 ? (
      <MutedText>Another process is writing to the lake, and has built nothing yet.</MutedText>
    ) : (
      <Table headers={["Table", "#Built so far", "#Rows"]}>
        {tables.map(({ table, built, rows }) => (
          <NumericRow key={table} subject={renderTableLink(table)} amounts={[built, rows].map(formatNumber)} />
        ))}
      </Table>
    )}
  </Section>
);

function Run({ run, isOpen }: { run: RunRecord; isOpen: boolean }) {
  const tables = Object.entries(run.tables).filter(([, { computed, reused }]) => computed + reused > 0);
  const messages = [...run.alerts.map(({ table, message }) => `${table}: ${message}`), ...run.notes];
  return (
    <details open={isOpen}>
      <summary>
        <Badge state={run.ok ? "fresh" : "failed"}>{run.ok ? "ok" : "failed"}</Badge>
        <span>{formatTime(run.startedAt)}</span>
        <b>{formatCommandLabel(run)}</b>
        <span class="number">{formatNumber(sumBy(tables, ([, { computed, reused }]) => computed + reused))} built</span>
        <span class="number">{formatDuration(run.seconds * 1000)}</span>
        <span class="number muted">{run.commit === null ? "no commit" : `commit ${run.commit}`}</span>
      </summary>
      <div>
        {listRunErrors(run).map((error, index) => (
          <ErrorMessage key={index}>{error}</ErrorMessage>
        ))}
        {tables.length === 0 ? (
          <MutedText>It built nothing.</MutedText>
        ) : (
          <Table headers={["Table", "#Computed", "#Reused", "#Rows", "#Size", "#Time"]}>
            {tables.map(([table, stats]) => (
              <NumericRow
                key={table}
                subject={renderTableLink(table)}
                amounts={[
                  ...[stats.computed, stats.reused, stats.rows].map(formatNumber),
                  formatBytes(stats.bytes),
                  formatDuration(stats.seconds * 1000),
                ]}
              />
            ))}
          </Table>
        )}
        {messages.map((message, index) => (
          <MutedText key={index}>{message}</MutedText>
        ))}
      </div>
    </details>
  );
}

function Commit({ entry }: { entry: LogEntry }) {
  const { commit, changed, readable } = entry;
  const buildDiffHref = (table: string): string | undefined =>
    readable && commit > 1
      ? buildHref("compare", "", { a: `${table}@${commit - 1}`, b: `${table}@${commit}` })
      : undefined;
  return (
    <li>
      <b class="number">{commit}</b>
      <span>{formatCommandLabel(entry)}</span>
      <span class="muted">{formatTime(entry.time)}</span>
      <p class="row">
        {Object.entries(changed).map(([table, count]) => (
          <a key={table} class="tag" href={buildDiffHref(table)}>
            {table} <b>{formatNumber(count)}</b>
          </a>
        ))}
        {Object.keys(changed).length === 0 && <span class="muted">No partition changed.</span>}
        {!readable && <span class="muted">gc has removed its data.</span>}
      </p>
    </li>
  );
}

export function RunsView({ options }: Route) {
  const { activity, fingerprints } = useStatus();
  const limit = Number(options.limit) || PAGE_SIZE;
  return (
    <div class="page">
      <h1>Runs and commits</h1>
      {activity && <ActiveRun {...activity} />}
      <Await request={useApiResponse("history", { limit }, fingerprints.history)}>
        {({ runs, commits }) => (
          <div class="two-columns history">
            <Section
              title="Runs"
              aside={
                Math.max(runs.length, commits.length) === limit && (
                  <a href={buildHref("runs", "", { limit: String(limit * 4) })}>Show more</a>
                )
              }
            >
              <div class="frame">
                {runs.map((run, index) => (
                  <Run key={run.startedAt} run={run} isOpen={index === 0} />
                ))}
                {runs.length === 0 && <MutedText>None yet. "fde backfill" makes the first.</MutedText>}
              </div>
            </Section>
            <Section title="Commits" aside={<span class="muted">Partitions changed in each table</span>}>
              <ol class="frame commits">
                {commits.map((entry) => (
                  <Commit key={entry.commit} entry={entry} />
                ))}
                {commits.length === 0 && <li class="muted">None.</li>}
              </ol>
            </Section>
          </div>
        )}
      </Await>
    </div>
  );
}
