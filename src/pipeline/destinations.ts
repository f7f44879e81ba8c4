// Exports tables to their destinations. Destinations contain secrets, so they are read from the project's modules and
// not from its graph. The export modules are imported only if the project has a destination.

import type { ExportContext } from "../connectors/destination.ts";
import { loadDestinationConnector } from "../connectors/destination-registry.ts";
import { listDestinations } from "../definition/loader/destinations.ts";
import type { DestinationBinding } from "../export/validate.ts";
import { findTable } from "../graph/aliases.ts";
import { MAIN_BRANCH } from "../lake/log.ts";
import { createLazy } from "../util/concurrency.ts";
import { assertDefined, FdeError, getErrorMessage } from "../util/errors.ts";
import type { RunProblem } from "./report.ts";
import type { RunOptions } from "./run-options.ts";
import { type Definitions, loadHead, type Session } from "./session.ts";

/** The changes exported to one destination. */
export interface DestinationReport {
  readonly table: string;
  readonly destination: string;
  /** The numbers of partitions written to and removed from the destination. */
  readonly written: number;
  readonly removed: number;
}

/** The report fields of a command that ends with a destination sync. */
export interface ExportReport {
  /** False if there is any problem. */
  readonly ok: boolean;
  readonly problems: readonly RunProblem[];
  readonly notes: readonly string[];
  /** Absent if every destination was already up to date. */
  readonly sent?: readonly DestinationReport[];
}

async function loadDestinationBindings({
  loaded,
  graph,
}: Pick<Definitions, "loaded" | "graph">): Promise<DestinationBinding[]> {
  const declarations = await listDestinations(loaded);
  return Promise.all(
    declarations.map(async ({ name, file, destination }) => {
      const connector = await loadDestinationConnector(destination);
      const title = `${destination.kind}(${connector.describe(destination)})`;
      return {
        name,
        table: assertDefined(findTable(graph, name), "destination table"),
        file,
        destination,
        connector,
        title,
      };
    }),
  );
}

function createExportContext({ services, graph }: Session): ExportContext {
  const { dir, store, checksums, engine, tempFiles, signal, onProgress } = services;
  const reportProgress = (done: number, total: number) => onProgress?.({ step: "publishing", done, total });
  return { projectDirectory: dir, graph, store, checksums, engine, tempFiles, signal, reportProgress };
}

/** Returns `definitions`, or throws a `DefinitionError` that lists every problem with their destinations. */
export async function checkDestinations(dir: string, definitions: Definitions, lake?: string): Promise<Definitions> {
  const { graph } = definitions;
  const bindings = await loadDestinationBindings(definitions);
  if (bindings.length > 0)
    (await import("../export/validate.ts")).validateBindings(dir, graph, lake ?? graph.config.lake, bindings);
  return definitions;
}

/** Tests whether the session uses the config's lake. Any other sends only to destinations that it has taken over. */
async function isConfiguredLake({ services: { dir, store }, graph }: Session): Promise<boolean> {
  const { resolveRealDirectory } = await import("../connectors/files/file-guard.ts");
  const normalizeLakeLocation = (lake: string): string => resolveRealDirectory(dir, lake).replace(/\/+/g, "/");
  return normalizeLakeLocation(store.url) === normalizeLakeLocation(graph.config.lake);
}

const SYNC_SKIPPED_WARNING =
  "Nothing is sent to destinations, as --lake is not the config's lake. To send, set `lake` there, or add --take-over.";

/** Syncs every destination with the head commit, whichever run wrote it. One failure does not stop the others. */
async function syncAllDestinations(
  session: Session,
  takeOver: boolean,
): Promise<{ sent: DestinationReport[]; problems: RunProblem[]; notes: string[] }> {
  const bindings = session.branch === MAIN_BRANCH ? await loadDestinationBindings(session) : [];
  if (bindings.length === 0) return { sent: [], problems: [], notes: [] };
  const { hasSentBefore, syncDestination } = await import("../export/sync.ts");
  const { readLakeIdentity } = await import("../export/ownership.ts");
  const mayClaim = takeOver || (await isConfiguredLake(session));
  const getHead = createLazy(() => loadHead(session));
  const getIdentity = createLazy(() => readLakeIdentity(session.services.store));
  let hasSkipped = false;
  const sent: DestinationReport[] = [];
  const problems: RunProblem[] = [];
  for (const { name, table, destination, connector, title } of bindings) {
    try {
      const writer = await connector.open(destination, table, createExportContext(session));
      const head = await getHead();
      if (!head.commit) continue;
      const identity = await getIdentity();
      if (!mayClaim && !(await hasSentBefore(head, writer, identity))) {
        hasSkipped = true;
        continue;
      }
      const { written, removed } = await syncDestination(head, { table: name, writer, identity, takeOver });
      if (written + removed > 0) sent.push({ table: name, destination: title, written, removed });
    } catch (error) {
      session.services.signal?.throwIfAborted();
      const message = `${title}: ${getErrorMessage(error).replace(/\s*\n\s*/g, " ")}`;
      problems.push({
        table: name,
        state: "failed",
        count: 0,
        message,
        isPassing: error instanceof FdeError && error.isPassing,
      });
    }
  }
  return { sent, problems, notes: hasSkipped ? [SYNC_SKIPPED_WARNING] : [] };
}

/** Syncs the destinations. Returns `report` with the exported counts, and a problem for each failed destination. */
export async function withDestinationSync<T extends ExportReport>(
  session: Session,
  report: T,
  { takeOver = false }: Pick<RunOptions, "takeOver"> = {},
): Promise<T> {
  const { sent, problems: syncProblems, notes } = await syncAllDestinations(session, takeOver);
  const problems = [...syncProblems, ...report.problems];
  const ok = problems.length === 0;
  return { ...report, ...(sent.length > 0 && { sent }), ok, problems, notes: [...report.notes, ...notes] };
}
