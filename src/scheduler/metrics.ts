// Serves the scheduler's health check and Prometheus metrics.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import type { RunRecord } from "../definition/hooks.ts";
import type { Report } from "../pipeline/run-report.ts";
import type { Definitions } from "../pipeline/session.ts";
import { sumBy } from "../util/collections.ts";
import { getErrorMessage, throwUsageError } from "../util/errors.ts";
import { getCronExpression } from "./cron.ts";

/** All of the scheduler's state. Its size is bounded. */
export interface SchedulerMetrics {
  /** The last valid definitions. */
  definitions: Definitions;
  /** The error in the definitions on disk, if they are invalid. */
  definitionError?: string | undefined;
  isRunning: boolean;
  dueAt: number;
  readonly runs: { succeeded: number; failed: number };
  lastRun?: { readonly ok: boolean; readonly endedAt: number; readonly seconds: number | undefined };
  succeededAt?: number;
  /** The last run that produced a report of the tables. */
  lastReportedRun?: { readonly report: Report; readonly record: RunRecord };
}

export const createMetrics = (definitions: Definitions): SchedulerMetrics => ({
  definitions,
  isRunning: false,
  dueAt: Number.NaN,
  runs: { succeeded: 0, failed: 0 },
});

export function recordRun(
  metrics: SchedulerMetrics,
  endedAt: number,
  record: RunRecord | undefined,
  report: Report | undefined,
): void {
  const ok = report?.ok ?? false;
  metrics.isRunning = false;
  metrics.runs[ok ? "succeeded" : "failed"]++;
  metrics.lastRun = { ok, endedAt, seconds: record?.seconds };
  if (ok) metrics.succeededAt = endedAt;
  if (report && record) metrics.lastReportedRun = { report, record };
}

/** Builds the health check response. It omits error messages, which may quote data. */
const buildHealthReport = ({ definitionError, lastRun, isRunning, dueAt }: SchedulerMetrics) => ({
  ok: !definitionError && lastRun?.ok !== false,
  definitions: definitionError ? "broken" : "ok",
  running: isRunning,
  lastRun: lastRun ? { ok: lastRun.ok, endedAt: new Date(lastRun.endedAt) } : null,
  nextRunAt: isRunning ? null : new Date(dueAt),
});

type Sample = readonly [value: number | undefined, labels?: Readonly<Record<string, string>>];

const escapeLabel = (label: string): string => label.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n");

function formatMetric(name: string, help: string, ...samples: readonly Sample[]): string {
  const lines = samples.flatMap(([value, labels]) => {
    const pairs = Object.entries(labels ?? {}).map(([key, text]) => `${key}="${escapeLabel(text)}"`);
    return Number.isFinite(value) ? `${name}${labels ? `{${pairs}}` : ""} ${value}\n` : [];
  });
  return `# HELP ${name} ${help}\n# TYPE ${name} ${name.endsWith("_total") ? "counter" : "gauge"}\n${lines.join("")}`;
}

function formatMetrics({
  definitions: { graph },
  definitionError,
  isRunning,
  dueAt,
  runs,
  lastRun,
  succeededAt,
  lastReportedRun,
}: SchedulerMetrics): string {
  const createTimestampSample = (instant = Number.NaN): Sample => [instant / 1000];
  const tables = Object.entries(lastReportedRun?.report.tables ?? {});
  const counts = tables.flatMap(([table, tableReport]) =>
    Object.entries(tableReport).map(([state, count]): Sample => [Number(count), { table, state }]),
  );
  const createAmountSamples = (amount: "rows" | "bytes" | "seconds"): Sample[] =>
    tables.map(([table]) => [lastReportedRun?.record.tables[table]?.[amount] ?? 0, { table }]);
  const createAlertSamples = (kind: string): Sample[] =>
    tables.map(([table]) => [
      sumBy(lastReportedRun?.record.alerts ?? [], (alert) =>
        alert.table === table && alert.kind === kind ? alert.count : 0,
      ),
      { table },
    ]);
  const infoLabels = {
    lake: lastReportedRun?.record.lake ?? "",
    schedule: getCronExpression(graph),
    timezone: graph.config.timezone,
  };
  const outcomes = Object.entries(runs).map(([outcome, count]): Sample => [count, { outcome }]);
  return [
    formatMetric("fde_info", "The scheduler's lake, schedule and time zone.", [1, infoLabels]),
    formatMetric("fde_definitions_ok", "0 while the definitions on disk are invalid.", [Number(!definitionError)]),
    formatMetric("fde_running", "1 during a run.", [Number(isRunning)]),
    formatMetric("fde_runs_total", "Runs since the process started.", ...outcomes),
    formatMetric("fde_last_run_ok", "Whether the last run succeeded.", [Number(lastRun?.ok)]),
    formatMetric("fde_last_run_duration_seconds", "Duration of the last run.", [lastRun?.seconds]),
    formatMetric("fde_last_run_timestamp_seconds", "When the last run ended.", createTimestampSample(lastRun?.endedAt)),
    formatMetric(
      "fde_last_success_timestamp_seconds",
      "When a run last succeeded.",
      createTimestampSample(succeededAt),
    ),
    formatMetric("fde_next_run_timestamp_seconds", "When the next run is due.", createTimestampSample(dueAt)),
    formatMetric("fde_table_partitions", "Partitions, as the last run counted them.", ...counts),
    formatMetric("fde_table_built_rows", "Rows that the last run built.", ...createAmountSamples("rows")),
    formatMetric("fde_table_built_bytes", "Bytes that the last run built.", ...createAmountSamples("bytes")),
    formatMetric(
      "fde_table_build_seconds",
      "Time that the last run spent building the table.",
      ...createAmountSamples("seconds"),
    ),
    formatMetric("fde_table_late_periods", "Periods that a late source is waiting for.", ...createAlertSamples("late")),
    formatMetric("fde_table_missed_captures", "Days in recent gaps between captures.", ...createAlertSamples("missed")),
    formatMetric("process_resident_memory_bytes", "Resident memory.", [process.memoryUsage.rss()]),
  ].join("");
}

function buildResponse(
  path: string | undefined,
  metrics: SchedulerMetrics,
): [status: number, type: string, body: string] {
  if (path === "/metrics") return [200, "text/plain; version=0.0.4; charset=utf-8", formatMetrics(metrics)];
  if (path !== "/healthz") return [404, "text/plain", "Not found. The endpoints are /healthz and /metrics.\n"];
  const health = buildHealthReport(metrics);
  return [health.ok ? 200 : 503, "application/json", `${JSON.stringify(health)}\n`];
}

export async function serveMetrics(address: string, metrics: SchedulerMetrics) {
  const [, host = "127.0.0.1", port] = /^(?:([\w.-]+|\[[\da-f:]+\]):)?(\d+)$/i.exec(address) ?? [];
  if (!(Number(port) < 65_536))
    throwUsageError(`--listen must be PORT or HOST:PORT, such as 9464, but is "${address}".`);
  const server = createServer((request, response) => {
    const [status, type, body] = buildResponse(request.url?.split("?")[0], metrics);
    response.writeHead(status, { "content-type": type }).end(body);
  });
  await once(server.listen(Number(port), host.replace(/[[\]]/g, "")), "listening").catch((error) =>
    throwUsageError(`Cannot serve on ${address}: ${getErrorMessage(error)}. Give --listen another address.`),
  );
  return {
    url: `http://${host}:${(server.address() as AddressInfo).port}`,
    close: () => new Promise((resolve) => server.close(resolve).closeAllConnections()),
  };
}
