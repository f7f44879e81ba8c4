// Runs the console's query in a sandbox process.
import { fileURLToPath } from "node:url";
import { loadExistingHead, type Session } from "../../pipeline/session.ts";
import { findRequiredObjects, listQueryWords } from "../../query/prune.ts";
import { queryViews } from "../../query/query.ts";
import { assertQueryAllowed, createSandboxEngine, lockConfiguration } from "../../query/sandbox.ts";
import { SandboxError, SandboxProcess, serveSandboxRequests } from "../../query/sandbox-process.ts";
import { findViews, listViewNames, type View } from "../../query/views.ts";
import { quoteLiteral } from "../../sql/quote.ts";
import { throwUsageError } from "../../util/errors.ts";
import { formatCount } from "../../util/format.ts";
import { type ResultTable, readResultTable } from "./result-table.ts";

export interface QueryLimits {
  readonly rows: number;
  readonly seconds: number;
  readonly megabytes: number;
}

/** Sent twice: first without `paths`, to find the required objects, and then with their local paths. */
interface QueryRequest {
  readonly sql: string;
  readonly names: readonly string[];
  readonly views: readonly View[];
  readonly timezone: string;
  readonly limits: QueryLimits;
  readonly paths?: ReadonlyMap<string, string>;
}

const MODULE_PATH = fileURLToPath(import.meta.url);

const formatMemoryError = ({ megabytes }: QueryLimits): string =>
  `The query needs more than the console's ${megabytes} MB of memory. Narrow it, or run it with "fde query".`;

async function executeQueryRequest({
  sql,
  names,
  views,
  timezone,
  limits,
  paths,
}: QueryRequest): Promise<string[] | ResultTable> {
  const engine = createSandboxEngine(timezone, limits.megabytes);
  await lockConfiguration(engine, [...(paths?.values() ?? [])]);
  await assertQueryAllowed(engine, sql, names);
  if (!paths) return findRequiredObjects(engine, sql, views);
  const limitedSql = `FROM query(${quoteLiteral(sql)}) LIMIT ${limits.rows + 1}`;
  return queryViews(engine, views, paths, limitedSql, (rows) => readResultTable(rows, limits.rows));
}

if (process.argv[1] === MODULE_PATH) serveSandboxRequests(executeQueryRequest);

export async function runSandboxedQuery(session: Session, sql: string, limits: QueryLimits): Promise<ResultTable> {
  const { timezone, checksums, signal } = session.services;
  const head = await loadExistingHead(session);
  const views = await findViews(head, listQueryWords(sql));
  const request: QueryRequest = { sql, names: listViewNames(head), views, timezone, limits };
  signal?.throwIfAborted();
  const sandbox = new SandboxProcess({ modulePath: MODULE_PATH, megabytes: limits.megabytes });
  const abortQuery = (): void => sandbox.kill(signal?.reason);
  signal?.addEventListener("abort", abortQuery);
  const timeoutMessage = `The query was stopped after ${formatCount(limits.seconds, "second")}. Narrow it, or run it with "fde query".`;
  const timer = setTimeout(() => sandbox.kill(new SandboxError(timeoutMessage)), limits.seconds * 1000);
  try {
    const objects = await sandbox.request<string[]>(request);
    return await checksums.withVerifiedFiles(objects, (paths) => sandbox.request<ResultTable>({ ...request, paths }));
  } catch (error) {
    if (!(error instanceof SandboxError)) throw error;
    return throwUsageError(error.code === "OUT_OF_MEMORY" ? formatMemoryError(limits) : error.message);
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", abortQuery);
    sandbox.kill();
  }
}
