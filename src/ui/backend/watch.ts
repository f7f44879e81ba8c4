// Caches a project's definitions and plan until one of their inputs changes.

import { listLandingFiles } from "../../connectors/files/list.ts";
import type { RunRecord } from "../../definition/hooks.ts";
import { readAliases } from "../../definition/loader/aliases.ts";
import { isPulled } from "../../graph/source-inputs.ts";
import type { Commit } from "../../lake/log.ts";
import { readRuns } from "../../lake/runs.ts";
import { loadSnapshot } from "../../lake/snapshot.ts";
import { createDefinitionsLoader } from "../../pipeline/definitions.ts";
import { type PlanView, planWithoutExecuting } from "../../pipeline/plan-only.ts";
import { type Definitions, loadHead, type ProjectOptions, type Session, withSession } from "../../pipeline/session.ts";
import type { Store } from "../../storage/store.ts";
import { getFirstOpenHour } from "../../time/zone.ts";
import { deduplicate } from "../../util/collections.ts";
import { DefinitionError, getErrorMessage, hasErrorKind, type Problem, throwUsageError } from "../../util/errors.ts";
import { hashJson } from "../../util/hash.ts";
import { type BuiltRowCounts, createActivityReader } from "./activity.ts";
import { memoizeLast, throttleAdaptive } from "./memoize.ts";

/** Wraps `store` so that every write throws. No viewer method is expected to write. */
function createReadOnlyStore(store: Store): Store {
  const rejectWrite = async (): Promise<never> =>
    throwUsageError("Internal error: a viewer tried to write to the lake.");
  const writeMethods = new Set<unknown>(["put", "create", "copy", "delete", "adopt"]);
  return new Proxy(store, {
    get(target, name) {
      const value = Reflect.get(target, name);
      return writeMethods.has(name) ? rejectWrite : typeof value === "function" ? value.bind(target) : value;
    },
  });
}

async function listLandingVersions({ graph, services }: Session): Promise<string[]> {
  const sourceInputs = graph.tables.flatMap((table) => (table.kind === "source" ? table.sourceInputs : []));
  const globs = deduplicate(sourceInputs.flatMap((sourceInput) => (isPulled(sourceInput) ? [] : sourceInput.glob)));
  const listings = await Promise.all(globs.map((glob) => listLandingFiles(services, services.store, glob)));
  return listings.flatMap((files) => files.map(({ path, stored }) => path + stored.stamp).sort());
}

const getDefinitionIssues = (error: unknown): readonly Problem[] =>
  error instanceof DefinitionError ? error.problems : [{ file: "", message: getErrorMessage(error) }];

/** The state of a project and its lake at one time. */
export interface ProjectState {
  /** Changes whenever the plan may have changed. */
  readonly fingerprint: string;
  readonly commit?: Commit | undefined;
  readonly lastRun?: RunRecord | undefined;
  /** Set while another process is writing. */
  readonly built?: BuiltRowCounts | undefined;
  /** Definition errors. If there are any, there is no plan, but the lake is still readable if the config is valid. */
  readonly problems: readonly Problem[];
  readonly runInSession: <T>(callback: (session: Session) => Promise<T>, signal?: AbortSignal) => Promise<T>;
  /** Returns the cached plan, with a `head` that reads through the store of `session`. */
  readonly getPlanView: (session: Session) => Promise<PlanView>;
}

export function createWatcher(projectDirectory: string, projectOptions: ProjectOptions): () => Promise<ProjectState> {
  const { loadModules, readDefinitions, loadDefinitions } = createDefinitionsLoader(
    projectDirectory,
    projectOptions.lake,
  );
  const options = {
    ...projectOptions,
    onProgress: undefined,
    wrapStore: (store: Store) => createReadOnlyStore(projectOptions.wrapStore?.(store) ?? store),
  };
  const getCachedDefinitions = memoizeLast<{ definitions: Definitions | undefined; problems: readonly Problem[] }>();
  const getCachedPlan = memoizeLast<PlanView>();
  const compileDefinitions = () =>
    loadDefinitions().then(
      (definitions) => ({ definitions, problems: [] }),
      async (error) => {
        if (!hasErrorKind(error, "usage")) throw error;
        return {
          definitions: await readDefinitions("config").catch(() => undefined),
          problems: getDefinitionIssues(error),
        };
      },
    );
  const readActivity = createActivityReader();
  const readLakeState = async (session: Session) => {
    const [head, [lastRun]] = await Promise.all([loadHead(session), readRuns(session.services.store, 1)]);
    // Planning reports a landing location that cannot be listed, so here the error only enters the fingerprint.
    const externalInputs = [
      await listLandingVersions(session).catch(getErrorMessage),
      getFirstOpenHour(session.services.timezone, session.now),
    ];
    return { commit: head.commit, lastRun, built: await readActivity(head, session.graph, lastRun), externalInputs };
  };
  return throttleAdaptive(async () => {
    const sourceHash = hashJson(
      await loadModules("all")
        .then(({ code, sqlFiles, problems }) => [code, sqlFiles, problems, readAliases(projectDirectory)])
        .catch((error) => (error instanceof DefinitionError ? error.problems : Promise.reject(error))),
    );
    const { definitions, problems } = await getCachedDefinitions(sourceHash, compileDefinitions);
    const rejectWithDefinitionError = () => Promise.reject(new DefinitionError(problems));
    const runInSession: ProjectState["runInSession"] = (callback, signal = projectOptions.signal) =>
      definitions
        ? withSession(projectDirectory, definitions, { ...options, signal }, false, callback)
        : rejectWithDefinitionError();
    const lakeState = definitions && (await runInSession(readLakeState));
    const fingerprint = hashJson([sourceHash, lakeState?.commit?.id, lakeState?.externalInputs]);
    const getPlanView: ProjectState["getPlanView"] = async ({ services: { store }, branch }) => {
      if (problems.length > 0) return rejectWithDefinitionError();
      // Plan in a separate session, so that aborting the first request does not abort the shared plan.
      const planView = await getCachedPlan(fingerprint, () => runInSession(planWithoutExecuting));
      return { ...planView, head: await loadSnapshot(store, planView.head.commit, branch) };
    };
    return { ...lakeState, fingerprint, problems, runInSession, getPlanView };
  });
}
