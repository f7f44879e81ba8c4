import { resolve } from "node:path";
import { executeRun } from "../commands/backfill.ts";
import { type BranchInfo, deleteBranch, listBranches } from "../commands/branches.ts";
import { type DiffOptions, runDiff } from "../commands/diff.ts";
import type { Erased, EraseOptions } from "../commands/erase/erase.ts";
import { type Collected, type GcOptions, runGc } from "../commands/gc.ts";
import { buildTableGraph, type TableGraph } from "../commands/graph.ts";
import {
  type Changed,
  type CommitName,
  dropTables,
  type LogEntry,
  type RolledBack,
  readLog,
  resolveSnapshot,
  runRollback,
} from "../commands/history.ts";
import { checkOptions, withCheckedOptions } from "../commands/options.ts";
import { type PromoteOptions, promoteTable } from "../commands/promote.ts";
import { type RetractOptions, retractPath } from "../commands/retract.ts";
import { getStatus, type Status } from "../commands/status.ts";
import type { UnpublishOptions, UnpublishResult } from "../commands/unpublish.ts";
import { type Verdict, type VerifyOptions, verifyLake } from "../commands/verify.ts";
import { type Explanation, explainPartition } from "../commands/why.ts";
import type { RunRecord } from "../definition/hooks.ts";
import type { TestOptions } from "../definition/models.ts";
import { type Rows, toValue, type Value } from "../engine/results.ts";
import { type Column, toPlainColumns } from "../engine/types.ts";
import { readRuns } from "../lake/runs.ts";
import type { TestReport } from "../model-tests/run.ts";
import { createDefinitionsLoader } from "../pipeline/definitions.ts";
import { reportInvalidDefinitions } from "../pipeline/hooks.ts";
import { planWithoutExecuting } from "../pipeline/plan-only.ts";
import type { RemoteBackendFactory } from "../pipeline/remote-backend.ts";
import type { BackfillOptions, RunOptions } from "../pipeline/run-options.ts";
import type { Report } from "../pipeline/run-report.ts";
import {
  type Definitions,
  loadExistingHead,
  type ProjectOptions,
  type Session,
  withSession,
} from "../pipeline/session.ts";
import { checkPartitionCount } from "../planner/calendar.ts";
import type { Diff } from "../query/diff.ts";
import { runQuery } from "../query/query.ts";
import type { ScheduleOptions } from "../scheduler/schedule.ts";
import type { Grain } from "../time/period.ts";

export interface CheckedTable {
  readonly name: string;
  readonly file: string;
  readonly grain: Grain;
  readonly columns: readonly Column[];
}

export type Row = Record<string, Value>;
type WithProjectOptions<T> = T & ProjectOptions;
export type QueryOptions = WithProjectOptions<{ readonly at?: CommitName | undefined }>;

type ScanOptions = QueryOptions & {
  /** Called after the project's code has run, and before the SQL runs. */
  readonly onLoaded?: (() => void) | undefined;
};

/** The library's commands. Each call loads the current definitions, and closes every resource that it opens. */
export interface Project {
  readonly dir: string;
  /** Binds every table without data. Throws a `DefinitionError` that lists all errors. */
  check(options?: ProjectOptions): Promise<{ tables: CheckedTable[] }>;
  /** Brings a range up to date, applying edited definitions. Also builds its inputs and the readers that become stale. */
  backfill(options?: WithProjectOptions<BackfillOptions>): Promise<Report>;
  /** Builds missing, stale and failed partitions. It does not rebuild outdated partitions. */
  run(options?: WithProjectOptions<RunOptions>): Promise<Report>;
  /** Runs now, and then on the config's `schedule`, until `signal` aborts. */
  schedule(options?: WithProjectOptions<ScheduleOptions>): Promise<void>;
  /** The run history, newest first. */
  runs(options?: WithProjectOptions<{ readonly limit?: number | undefined }>): Promise<RunRecord[]>;
  status(options?: WithProjectOptions<{ readonly tables?: readonly string[] | undefined }>): Promise<Status>;
  query(sql: string, options?: QueryOptions): Promise<Row[]>;
  /** Like `query`, but with column types, exact numbers, and the rows a chunk at a time. */
  scan<T>(sql: string, consume: (rows: Rows) => Promise<T>, options?: ScanOptions): Promise<T>;
  /** Points an alias at a new version of a table, for all its readers in one commit, or changes nothing. */
  promote(table: string, options?: WithProjectOptions<PromoteOptions>): Promise<Report>;
  /** Compares two tables. `arr@41`, `arr@2022-12-01T06:00` and `arr@a-branch` pick a version. */
  diff(a: string, b: string, options?: WithProjectOptions<Omit<DiffOptions, "list">>): Promise<Diff>;
  why(table: string, partition?: string, options?: ProjectOptions): Promise<Explanation>;
  branches(options?: ProjectOptions): Promise<BranchInfo[]>;
  deleteBranch(name: string, options?: ProjectOptions): Promise<{ commit: number | null }>;
  log(options?: WithProjectOptions<{ readonly limit?: number | undefined }>): Promise<LogEntry[]>;
  /** Restores every table to its partitions at `commit`. Deliveries are not undone. */
  rollback(commit: CommitName, options?: ProjectOptions): Promise<RolledBack>;
  /** Retracts the deliveries from `path`, and rebuilds the partitions that read them. */
  retract(path: string, options?: WithProjectOptions<RetractOptions>): Promise<Report>;
  /** Permanently removes the records with `value` in `column`. Unlike the CLI command, it does not prompt for confirmation. */
  erase(column: string, value: string, options?: WithProjectOptions<EraseOptions>): Promise<Erased>;
  /** Removes tables that the project no longer defines. */
  drop(tables: readonly string[], options?: ProjectOptions): Promise<Changed>;
  /** Stops publishing `formats`, which the config's `publish` must omit, and deletes their files. */
  unpublish(formats: readonly string[], options?: WithProjectOptions<UnpublishOptions>): Promise<UnpublishResult>;
  /** Returns the graph of all tables, or of everything upstream and downstream of one `"table"` or `"table.column"`. */
  graph(subject?: string): Promise<TableGraph>;
  /** Runs the tests that the project's files export. It never accesses the lake. */
  test(options?: WithProjectOptions<{ readonly pattern?: string | undefined }>): Promise<TestReport>;
  /** Runs one test, for any test runner. Throws an error that shows the difference if it fails. */
  assert(test: TestOptions, options?: ProjectOptions): Promise<void>;
  verify(options?: WithProjectOptions<VerifyOptions>): Promise<Verdict>;
  gc(options?: WithProjectOptions<GcOptions>): Promise<Collected>;
}

async function collectRows({ columns, chunks }: Rows): Promise<Row[]> {
  const rows: Row[] = [];
  for await (const chunk of chunks) {
    for (const cells of chunk)
      rows.push(
        Object.fromEntries(columns.map(({ name }, columnIndex) => [name, toValue(cells[columnIndex] ?? null)])),
      );
  }
  return rows;
}

const createRemoteBackend: RemoteBackendFactory = async (...parameters) =>
  new (await import("../temporal/remote-executor.ts")).TemporalBackend(...parameters);

export async function openProject(directory = ".", defaults?: ProjectOptions): Promise<Project> {
  await checkOptions("openProject", defaults);
  return withCheckedOptions(createProject(directory, defaults));
}

/** Creates a project whose methods do not validate option names. It is for the CLI, where commander has done so. */
export function createProject(directory: string, defaults: ProjectOptions = {}): Project {
  const dir = resolve(directory);
  const { readDefinitions, loadDefinitions, loadDefinitionsOrConfig } = createDefinitionsLoader(dir, defaults.lake);
  const withProjectSession = async <T>(
    definitions: Promise<Definitions>,
    options: ProjectOptions,
    isWritable: boolean,
    callback: (session: Session) => Promise<T>,
  ) => withSession(dir, await definitions, { ...defaults, ...options, createRemoteBackend }, isWritable, callback);
  // Reports invalid definitions as a failed run, so that they are noticed when the run is unattended.
  const loadDefinitionsForRun = (command: string, options: WithProjectOptions<RunOptions>): Promise<Definitions> =>
    loadDefinitions().catch(async (error) => {
      const configDefinitions = options.dryRun ? undefined : await readDefinitions("config").catch(() => undefined);
      if (configDefinitions)
        await reportInvalidDefinitions(configDefinitions, command, error, { ...defaults, ...options });
      throw error;
    });
  const runBuild = (command: "backfill" | "run", options: WithProjectOptions<BackfillOptions>): Promise<Report> =>
    withProjectSession(loadDefinitionsForRun(command, options), options, !options.dryRun, (session) =>
      executeRun(session, { command, allowsRestatement: command === "backfill" }, options),
    );
  const scan: Project["scan"] = (sql, consume, options = {}) =>
    withProjectSession(loadDefinitionsOrConfig(), options, false, async (session) => {
      options.onLoaded?.();
      const head = await loadExistingHead(session);
      const snapshot = options.at === undefined ? head : await resolveSnapshot(session, head, options.at);
      const { engines, checksums } = session.services;
      return runQuery(engines.multiThreaded, checksums, snapshot, sql, consume);
    });

  return {
    dir,
    check: (options = {}) =>
      withProjectSession(loadDefinitions(), options, false, async ({ graph, now }) => {
        const visibleTables = graph.tables.filter(({ owner }) => !owner);
        for (const table of visibleTables) checkPartitionCount(table, { timezone: graph.config.timezone, now });
        return {
          tables: visibleTables.map(({ name, file, grain, columns }) => ({
            name,
            file,
            grain,
            columns: toPlainColumns(columns),
          })),
        };
      }),
    backfill: (options = {}) => runBuild("backfill", options),
    run: (options = {}) => runBuild("run", options),
    schedule: async (options) =>
      (await import("../scheduler/schedule.ts")).runScheduler(dir, loadDefinitions, {
        ...defaults,
        ...options,
        createRemoteBackend,
      }),
    runs: (options = {}) =>
      withProjectSession(loadDefinitionsOrConfig(), options, false, ({ services }) =>
        readRuns(services.store, options.limit),
      ),
    status: (options = {}) =>
      withProjectSession(loadDefinitions(), options, false, async (session) =>
        getStatus(session, await planWithoutExecuting(session, options.tables)),
      ),
    query: (sql, options) => scan(sql, collectRows, options),
    scan,
    promote: (table, options = {}) =>
      withProjectSession(loadDefinitions(), options, !options.dryRun, (session) =>
        promoteTable(session, table, options),
      ),
    diff: (a, b, options = {}) =>
      withProjectSession(loadDefinitionsOrConfig(), options, false, (session) => runDiff(session, a, b, options)),
    why: (table, partition, options = {}) =>
      withProjectSession(loadDefinitions(), options, false, async (session) =>
        explainPartition(await planWithoutExecuting(session, [table]), table, partition),
      ),
    branches: (options = {}) => withProjectSession(loadDefinitionsOrConfig(), options, false, listBranches),
    deleteBranch: (name, options = {}) =>
      withProjectSession(loadDefinitionsOrConfig(), options, true, (session) => deleteBranch(session, name)),
    log: (options = {}) =>
      withProjectSession(loadDefinitionsOrConfig(), options, false, (session) => readLog(session, options.limit)),
    rollback: (commit, options = {}) =>
      withProjectSession(loadDefinitionsOrConfig(), options, true, (session) => runRollback(session, commit)),
    retract: (path, options = {}) =>
      withProjectSession(loadDefinitions(), options, !options.dryRun, (session) => retractPath(session, path, options)),
    erase: (column, value, options = {}) =>
      withProjectSession(loadDefinitions(), options, !options.dryRun, async (session) =>
        (await import("../commands/erase/erase.ts")).runErase(session, column, value, options),
      ),
    drop: (tables, options = {}) =>
      withProjectSession(loadDefinitions(), options, true, (session) => dropTables(session, tables)),
    unpublish: (formats, options = {}) =>
      withProjectSession(loadDefinitionsOrConfig(), options, false, async (session) =>
        (await import("../commands/unpublish.ts")).unpublishFormats(session, formats, options),
      ),
    graph: async (subject) => buildTableGraph((await loadDefinitions()).graph, subject),
    test: async (options) =>
      (await import("../model-tests/run.ts")).runTests(dir, await loadDefinitions(), { ...defaults, ...options }),
    assert: async (test, options) =>
      (await import("../model-tests/run.ts")).assertRows(dir, await loadDefinitions(), test, {
        ...defaults,
        ...options,
      }),
    verify: (options = {}) =>
      withProjectSession(options.recompute ? loadDefinitions() : loadDefinitionsOrConfig(), options, false, (session) =>
        verifyLake(session, options),
      ),
    gc: (options = {}) =>
      withProjectSession(loadDefinitionsOrConfig(), options, false, (session) => runGc(session, options)),
  };
}
