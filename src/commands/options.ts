// Validates the options of library calls. A run with a cached graph needs zod for nothing else, so it loads lazily.

import type { LibraryFunctionName } from "./option-schemas.ts";

/** For each method of a project, the index of its options among its arguments. */
const OPTIONS_INDEXES = {
  check: 0,
  backfill: 0,
  run: 0,
  schedule: 0,
  runs: 0,
  status: 0,
  query: 1,
  scan: 2,
  promote: 1,
  diff: 2,
  why: 2,
  branches: 0,
  log: 0,
  test: 0,
  assert: 1,
  rollback: 1,
  retract: 1,
  erase: 2,
  drop: 1,
  unpublish: 1,
  deleteBranch: 1,
  verify: 0,
  gc: 0,
} satisfies Record<Exclude<LibraryFunctionName, "openProject" | "runWorker">, number>;

type MethodName = keyof typeof OPTIONS_INDEXES;

export async function checkOptions(functionName: LibraryFunctionName, options: unknown): Promise<void> {
  if (options !== undefined) (await import("./option-schemas.ts")).validateOptions(functionName, options);
}

/** Returns a copy of `project` whose methods validate their options first. */
export function withCheckedOptions<T extends Record<MethodName, (...args: never[]) => unknown>>(project: T): T {
  const checkedMethods = (Object.keys(OPTIONS_INDEXES) as MethodName[]).map((name) => [
    name,
    async (...args: never[]) => {
      await checkOptions(name, args[OPTIONS_INDEXES[name]]);
      return project[name](...args);
    },
  ]);
  return { ...project, ...Object.fromEntries(checkedMethods) };
}
