// The options that each function of the library accepts. An unknown option is an error, because ignoring it is
// unsafe: `dryrun` would commit, and `table` would restate all of history.

import * as z from "zod";
import { throwUsageError } from "../util/errors.ts";
import { suggestName } from "../util/format.ts";

/** The command that reads such an option validates its value. */
const anyValue = z.unknown().optional();
const anyArray = z.array(z.unknown()).optional();

const PROJECT_OPTIONS = {
  lake: anyValue,
  branch: anyValue,
  now: anyValue,
  temporal: anyValue,
  signal: anyValue,
  onProgress: anyValue,
  wrapStore: anyValue,
};
const RUN_OPTIONS = { dryRun: anyValue, allowEmpty: anyValue, capture: anyValue, takeOver: anyValue };

/** Each function's options, besides `PROJECT_OPTIONS`. */
const FUNCTION_OPTIONS = {
  openProject: {},
  runWorker: { threads: anyValue, onEvent: anyValue },
  check: {},
  backfill: {
    tables: anyArray,
    tags: anyArray,
    from: anyValue,
    to: anyValue,
    force: anyValue,
    allowRemoval: anyValue,
    switchAliases: anyValue,
    ...RUN_OPTIONS,
  },
  run: RUN_OPTIONS,
  schedule: { listen: anyValue, onEvent: anyValue, clock: anyValue },
  runs: { limit: anyValue },
  status: { tables: anyArray },
  query: { at: anyValue },
  scan: { at: anyValue, onLoaded: anyValue },
  promote: { as: anyValue, dryRun: anyValue },
  diff: { from: anyValue, to: anyValue, key: anyArray },
  why: {},
  branches: {},
  log: { limit: anyValue },
  test: { pattern: anyValue },
  assert: {},
  rollback: {},
  retract: { ds: anyValue, undo: anyValue, dryRun: anyValue, cwd: anyValue },
  erase: { dryRun: anyValue, dropUnreadable: anyValue, confirm: anyValue },
  drop: {},
  unpublish: { dryRun: anyValue },
  deleteBranch: {},
  verify: { tables: anyArray, from: anyValue, to: anyValue, recompute: anyValue, repair: anyValue },
  gc: { retention: anyValue, dryRun: anyValue },
} satisfies Record<string, z.ZodRawShape>;

export type LibraryFunctionName = keyof typeof FUNCTION_OPTIONS;

function formatIssue(functionName: string, optionNames: readonly string[], issue: z.core.$ZodIssue): string {
  if (issue.code === "unrecognized_keys") {
    const [unknownName = ""] = issue.keys;
    return `${functionName} has no option "${unknownName}". ${suggestName(unknownName, optionNames)}`;
  }
  if (issue.path.length === 0) {
    return `${functionName} takes its options as an object, such as { ${optionNames[0]}: ... }.`;
  }
  // Only `anyArray` rejects a value.
  return `${functionName}: ${issue.path.join(".")} must be a list, such as ${JSON.stringify([issue.input])}.`;
}

/** Throws a usage error unless `options` is absent, or is an object with only the options of `functionName`. */
export function validateOptions(functionName: LibraryFunctionName, options: unknown): void {
  const optionSchemas = { ...FUNCTION_OPTIONS[functionName], ...PROJECT_OPTIONS };
  const { error } = z.strictObject(optionSchemas).nullish().safeParse(options, { reportInput: true });
  const issue = error?.issues[0];
  if (issue) throwUsageError(formatIssue(functionName, Object.keys(optionSchemas), issue));
}
