// The read-only API behind the page. No method writes, captures or pulls, and all share one plan until it is invalidated.
import { basename, resolve } from "node:path";
import { type DiffOptions, resolveDiffSide, runDiff } from "../../commands/diff.ts";
import { buildTableGraph, type TableGraph } from "../../commands/graph.ts";
import { type LogEntry, readLog } from "../../commands/history.ts";
import type { RunRecord } from "../../definition/hooks.ts";
import { checkDefinitions } from "../../definition/loader/definitions.ts";
import { redactSecrets } from "../../definition/secrets/redact.ts";
import { MAIN_BRANCH } from "../../lake/log.ts";
import { readRuns } from "../../lake/runs.ts";
import { getTablePlan, type PlanView } from "../../pipeline/plan-only.ts";
import { parseRequestSpan } from "../../pipeline/request.ts";
import { loadExistingHead, type ProjectOptions, type Session } from "../../pipeline/session.ts";
import type { Diff } from "../../query/diff.ts";
import { computeMetric, type Metric } from "../../query/metric.ts";
import type { Period } from "../../time/period.ts";
import { createLimiter } from "../../util/concurrency.ts";
import type { Problem } from "../../util/errors.ts";
import { hashJson } from "../../util/hash.ts";
import { type Activity, summarizeActivity } from "./activity.ts";
import { buildCalendar, type Calendar } from "./calendar.ts";
import type { QueryLimits } from "./console.ts";
import { describeTable, type TableDescription } from "./describe.ts";
import { computeLayout, type Layout } from "./layout.ts";
import { memoizeLast } from "./memoize.ts";
import { buildOverview, type Overview } from "./overview.ts";
import { describePartition, type PartitionDetail, readSampleRows } from "./partition.ts";
import { type Preview, previewBackfill, type Selection } from "./preview.ts";
import type { ResultTable } from "./result-table.ts";
import { createWatcher, type ProjectState } from "./watch.ts";

export interface StatusResponse {
  readonly project: string;
  readonly branch: string;
  readonly commit: { readonly seq: number; readonly time: string } | null;
  /** Each changes whenever the responses about tables, or about runs and commits, may have changed. */
  readonly fingerprints: { readonly tables: string; readonly history: string };
  readonly problems: readonly Problem[];
  /** Null unless another process is writing to the lake. */
  readonly activity: Activity | null;
  readonly limits: QueryLimits;
}

type Method<Request, Response> = (request: Request, signal?: AbortSignal) => Promise<Response>;
type TableRequest = { readonly table: string };
type PartitionRequest = TableRequest & { readonly partition: string };
type Range = Pick<DiffOptions, "from" | "to">;

/** Every request and response is JSON-serializable. */
export interface Viewer {
  /** Cheap enough to poll every second. */
  readonly status: Method<object, StatusResponse>;
  readonly overview: Method<object, Overview>;
  readonly layout: Method<object, Layout>;
  /** `subject` is `table` or `table.column`. */
  readonly lineage: Method<{ readonly subject: string }, TableGraph>;
  readonly describe: Method<TableRequest, TableDescription>;
  readonly calendar: Method<TableRequest, Calendar>;
  /** The periods that the active run has built, each with its row count. */
  readonly built: Method<TableRequest, (readonly [Period, number])[]>;
  readonly partition: Method<PartitionRequest, PartitionDetail>;
  readonly sample: Method<PartitionRequest, ResultTable | null>;
  readonly preview: Method<Selection, Preview>;
  readonly history: Method<{ readonly limit: number }, { runs: RunRecord[]; commits: LogEntry[] }>;
  readonly diff: Method<{ readonly a: string; readonly b: string } & Omit<DiffOptions, "list">, Diff>;
  /** `table` has the same syntax as a side of `diff`. */
  readonly metric: Method<TableRequest & Range & { readonly column?: string | undefined }, Metric>;
  readonly query: Method<{ readonly sql: string }, ResultTable>;
}

export interface ViewerOptions extends ProjectOptions {
  /** The timeout of a console query. */
  readonly querySeconds?: number | undefined;
}

const MAX_DIFF_ROWS = 200;
const QUERY_CONCURRENCY = 2;

export function openViewer(directory: string, { querySeconds = 30, ...options }: ViewerOptions = {}): Viewer {
  const projectDirectory = resolve(directory);
  const limits = { rows: 1000, seconds: querySeconds, megabytes: 1000 };
  const getProjectState = createWatcher(projectDirectory, options);
  const getCachedLayout = memoizeLast<Layout>();
  const limitConcurrency = createLimiter(QUERY_CONCURRENCY);
  const createSessionMethod =
    <Request, Response>(
      handleRequest: (session: Session, request: Request, state: ProjectState) => Promise<Response>,
    ): Method<Request, Response> =>
    async (request, signal) => {
      const state = await getProjectState();
      return state.runInSession((session) => handleRequest(session, request, state), signal);
    };
  const createPlanMethod = <Request, Response>(
    handleRequest: (planView: PlanView, request: Request, session: Session) => Response | Promise<Response>,
  ) =>
    createSessionMethod<Request, Response>(async (session, request, { getPlanView }) =>
      handleRequest(await getPlanView(session), request, session),
    );
  const runQuery = (session: Session, sql: string, rows = limits.rows): Promise<ResultTable> =>
    limitConcurrency(async () => (await import("./console.ts")).runSandboxedQuery(session, sql, { ...limits, rows }));

  return {
    async status() {
      const { fingerprint, commit, lastRun, problems, built } = await getProjectState();
      return {
        project: basename(projectDirectory),
        branch: options.branch ?? MAIN_BRANCH,
        commit: commit ? { seq: commit.seq, time: commit.time } : null,
        fingerprints: { tables: fingerprint, history: hashJson([commit?.id, lastRun]) },
        problems: redactSecrets(problems),
        activity: built ? summarizeActivity(built) : null,
        limits,
      };
    },
    overview: createPlanMethod((planView, _, session) => buildOverview(session, planView)),
    layout: createPlanMethod(({ graph }) => {
      const tableGraph = buildTableGraph(graph);
      return getCachedLayout(hashJson(tableGraph), async () => computeLayout(tableGraph));
    }),
    lineage: createPlanMethod(({ graph }, { subject }) => buildTableGraph(graph, subject)),
    describe: createPlanMethod(async (planView, { table }, { loaded }) =>
      describeTable(planView.graph, getTablePlan(planView, table).table, await checkDefinitions(loaded)),
    ),
    calendar: createPlanMethod((planView, { table }) => buildCalendar(getTablePlan(planView, table))),
    built: async ({ table }) => [...((await getProjectState()).built?.get(table) ?? [])],
    partition: createPlanMethod((planView, { table, partition }) => describePartition(planView, table, partition)),
    sample: createPlanMethod((planView, { table, partition }, session) =>
      readSampleRows(session, planView, table, partition, (sql, rows) => runQuery(session, sql, rows)),
    ),
    preview: createPlanMethod((_, selection, session) => previewBackfill(session, options, selection)),
    history: createSessionMethod(async (session, { limit }) =>
      redactSecrets({ runs: await readRuns(session.services.store, limit), commits: await readLog(session, limit) }),
    ),
    diff: createSessionMethod((session, { a, b, ...range }) =>
      runDiff(session, a, b, { ...range, list: MAX_DIFF_ROWS }),
    ),
    metric: createSessionMethod(async (session, { table, column, ...range }) => {
      const { engines, checksums } = session.services;
      const side = await resolveDiffSide(session, await loadExistingHead(session), table);
      return computeMetric(engines.multiThreaded, checksums, side, parseRequestSpan(range), column);
    }),
    query: createSessionMethod((session, { sql }) => runQuery(session, sql)),
  };
}
