// Calls the config's hooks. They are functions, so they come from the project's module and not from its graph.

import type { ConfigOptions } from "../definition/config.ts";
import type { Hook, RunRecord, RunStart } from "../definition/hooks.ts";
import type { LoadedProject } from "../definition/loader/load.ts";
import { redactMessage } from "../definition/secrets/redact.ts";
import { MAIN_BRANCH } from "../lake/log.ts";
import { toArray } from "../util/collections.ts";
import { getErrorMessage } from "../util/errors.ts";
import type { Definitions, ProjectOptions } from "./session.ts";

type Hooks = NonNullable<ConfigOptions["hooks"]>;

/** Prevents a hook that hangs from blocking every later run. */
const HOOK_TIMEOUT_MINUTES = 10;

export const getHooks = ({ config }: LoadedProject): Hooks => (config as ConfigOptions).hooks ?? {};

async function callHookWithTimeout<Run>(hook: Hook<Run>, run: Run, signal: AbortSignal | undefined): Promise<void> {
  const controller = new AbortController();
  const abortPromise = new Promise((_, reject) =>
    controller.signal.addEventListener("abort", () => reject(controller.signal.reason)),
  );
  const createAbortHandler = (reason: string) => () => controller.abort(new Error(reason));
  const handleAbort = createAbortHandler("fde was stopped");
  const timer = setTimeout(
    createAbortHandler(`it timed out after ${HOOK_TIMEOUT_MINUTES} minutes`),
    HOOK_TIMEOUT_MINUTES * 60_000,
  );
  signal?.addEventListener("abort", handleAbort);
  try {
    await Promise.race([abortPromise, (async () => hook(structuredClone(run), { signal: controller.signal }))()]);
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", handleAbort);
  }
}

/** Calls `hooks` in order, on the main branch only. Never throws: returns a warning for each hook that failed. */
export async function callHooks<Run extends RunStart>(
  name: keyof Hooks,
  hooks: Hook<Run> | readonly Hook<Run>[] | undefined,
  run: Run,
  signal: AbortSignal | undefined,
): Promise<string[]> {
  const warnings: string[] = [];
  for (const hook of run.branch === MAIN_BRANCH ? toArray(hooks) : []) {
    if (signal?.aborted) break;
    await callHookWithTimeout(hook, run, signal).catch((error) =>
      warnings.push(`The ${name} hook failed: ${redactMessage(getErrorMessage(error))}`),
    );
  }
  return warnings;
}

export const describeRunFailure = (error: unknown) =>
  ({
    ok: false,
    commit: null,
    tables: {},
    error: redactMessage(getErrorMessage(error)),
    alerts: [],
  }) satisfies Partial<RunRecord>;

/** Calls the `onFailure` hook of `lastValid` when the current definitions are too invalid for a run to start. */
export function reportInvalidDefinitions(
  lastValid: Definitions,
  command: string,
  error: unknown,
  options: ProjectOptions,
) {
  const { lake = lastValid.graph.config.lake, branch = MAIN_BRANCH, signal } = options;
  const run = {
    command,
    lake,
    branch,
    startedAt: new Date().toISOString(),
    seconds: 0,
    ...describeRunFailure(error),
    notes: [],
  };
  return callHooks<RunRecord>("onFailure", getHooks(lastValid.loaded).onFailure, run, signal);
}
