// Runs the queries of every connection in sandbox processes.
import { availableParallelism } from "node:os";
import { MAIN_BRANCH } from "../../lake/log.ts";
import type { Snapshot } from "../../lake/snapshot.ts";
import { SandboxProcess } from "../../query/sandbox-process.ts";
import { buildViewSql, findViews, listViewNames } from "../../query/views.ts";
import type { ServerContext } from "../context.ts";
import type { ServerLimits } from "../limits.ts";
import { PinnedFiles } from "../pinned-files.ts";
import { ProcessPool } from "../process-pool.ts";
import { Cursor } from "./cursor.ts";
import { Lease } from "./lease.ts";
import { ENTRY_PATH } from "./process-entry.ts";
import type {
  Binding,
  CatalogRequest,
  CatalogResult,
  CatalogTable,
  Description,
  LakePlan,
  LakeRequest,
  RowBatch,
} from "./requests.ts";
import { isCatalogQuery, type Query } from "./routing.ts";
import { getStatementTimeout } from "./settings.ts";
import { MAIN_DATABASE, type Transaction } from "./transaction.ts";

/** The embedded PostgreSQL takes about 300 MB, whatever the size of the lake. */
const CATALOG_MEGABYTES = 1000;
const MAX_CATALOG_PROCESSES = 3;

/** One use of a query by a connection. */
export interface QueryCall {
  readonly query: Query;
  readonly parameterOids: readonly number[];
  readonly transaction: Transaction;
  readonly user: string;
  readonly database: string;
  readonly signal: AbortSignal;
}

export class QueryRunner {
  readonly #limits: ServerLimits;
  readonly #files: PinnedFiles;
  readonly #lakePool: ProcessPool;
  readonly #catalogPool: ProcessPool;
  readonly #catalogTables = new WeakMap<Snapshot, readonly CatalogTable[]>();

  constructor({ session: { services }, limits }: ServerContext) {
    const megabytes = limits.queryMegabytes;
    this.#limits = limits;
    this.#files = new PinnedFiles(services);
    const { directories } = this.#files;
    this.#lakePool = new ProcessPool({
      createProcess: () => new SandboxProcess({ modulePath: ENTRY_PATH, args: ["lake"], megabytes }),
      startRequest: { type: "start", timezone: services.timezone, megabytes, directories } satisfies LakeRequest,
      eagerSize: Math.min(availableParallelism(), 4),
      growthDelayMs: 200,
      maxSize: limits.maxQueries,
    });
    this.#catalogPool = new ProcessPool({
      createProcess: () =>
        new SandboxProcess({
          modulePath: ENTRY_PATH,
          args: ["catalog"],
          // Optimizing the WebAssembly code takes several seconds, which catalog queries do not repay.
          nodeOptions: ["--liftoff-only"],
          megabytes: CATALOG_MEGABYTES,
        }),
      startRequest: { type: "start" } satisfies CatalogRequest,
      eagerSize: 1,
      maxSize: MAX_CATALOG_PROCESSES,
      growthDelayMs: 2000,
    });
    this.#lakePool.grow();
  }

  describe(call: QueryCall): Promise<Description> {
    return call.transaction.withSnapshot(false, async (snapshot) => {
      if (isCatalogQuery(call.query, listViewNames(snapshot))) return this.#queryCatalog(call, snapshot, undefined);
      const request = await createPlanRequest(call, snapshot, undefined);
      return this.#requestOnce<LakePlan>(this.#lakePool, call, request);
    });
  }

  /** Starts the query. The files that it reads stay pinned until `releaseFiles`. */
  open(call: QueryCall, binding: Binding): Promise<Cursor> {
    return call.transaction.withSnapshot(true, async (snapshot) => {
      if (!isCatalogQuery(call.query, listViewNames(snapshot))) return this.#openLakeCursor(call, snapshot, binding);
      const { fields, batch } = await this.#queryCatalog(call, snapshot, binding);
      return new Cursor(fields, batch);
    });
  }

  releaseFiles(transaction: Transaction): void {
    this.#files.release(transaction);
  }

  close(): void {
    this.#lakePool.close();
    this.#catalogPool.close();
    this.#files.close();
  }

  #acquireLease(pool: ProcessPool, { transaction, signal }: QueryCall): Promise<Lease> {
    const { querySeconds, queryMegabytes } = this.#limits;
    const seconds = Math.min(querySeconds, getStatementTimeout(transaction.settings));
    const timeoutSource = seconds < querySeconds ? "statement_timeout" : "--query-seconds";
    const megabytes = pool === this.#lakePool ? queryMegabytes : CATALOG_MEGABYTES;
    return Lease.acquire(pool, { seconds, timeoutSource, megabytes }, signal);
  }

  async #requestOnce<T>(pool: ProcessPool, call: QueryCall, request: LakeRequest | CatalogRequest): Promise<T> {
    const lease = await this.#acquireLease(pool, call);
    return lease.runCancelable(call.signal, () => lease.request<T>(request)).finally(() => lease.release());
  }

  async #openLakeCursor(call: QueryCall, snapshot: Snapshot, binding: Binding): Promise<Cursor> {
    const request = await createPlanRequest(call, snapshot, binding);
    const lease = await this.#acquireLease(this.#lakePool, call);
    try {
      const { fields, batch } = await lease.runCancelable(call.signal, async () => {
        const plan = await lease.request<LakePlan>(request);
        const paths = await this.#files.pin(call.transaction, plan.objects);
        return { ...plan, batch: await lease.request<RowBatch>({ type: "execute", paths } satisfies LakeRequest) };
      });
      return new Cursor(fields, batch, lease);
    } catch (error) {
      lease.release();
      throw error;
    }
  }

  async #listCatalogTables(call: QueryCall, snapshot: Snapshot): Promise<readonly CatalogTable[]> {
    const cachedTables = this.#catalogTables.get(snapshot);
    if (cachedTables) return cachedTables;
    const views = await findViews(snapshot, listViewNames(snapshot));
    const definitions = views.map((view) => [view.name, buildViewSql(view, () => undefined)] as const);
    const tables = await this.#requestOnce<CatalogTable[]>(this.#lakePool, call, { type: "listTables", definitions });
    this.#catalogTables.set(snapshot, tables);
    return tables;
  }

  async #queryCatalog(call: QueryCall, snapshot: Snapshot, binding: Binding | undefined): Promise<CatalogResult> {
    const { user, database } = call;
    const branches = Object.keys(snapshot.root.branches).filter((name) => name !== MAIN_BRANCH);
    const tables = await this.#listCatalogTables(call, snapshot);
    const contents = { user, database, databases: [MAIN_DATABASE, ...branches], tables };
    return this.#requestOnce(this.#catalogPool, call, { type: "query", ...getQueryFields(call), binding, contents });
  }
}

const getQueryFields = ({ query: { sql }, parameterOids, transaction }: QueryCall) => ({
  sql,
  parameterOids,
  timezone: transaction.settings.timezone as string,
});

const createPlanRequest = async (
  call: QueryCall,
  snapshot: Snapshot,
  binding: Binding | undefined,
): Promise<LakeRequest> => ({
  type: "plan",
  ...getQueryFields(call),
  binding,
  viewNames: listViewNames(snapshot),
  views: await findViews(snapshot, call.query.words),
});
