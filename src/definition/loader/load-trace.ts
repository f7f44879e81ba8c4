// The environment variables and files that one evaluation of a bundle read. It is kept in memory only.
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { type FileAccess, readFileState } from "./file-state.ts";
import { watchGlobals } from "./global-patches.ts";
import { type InputEvent, observeInputs } from "./input-hooks.ts";

export type Input =
  | { readonly kind: "env"; readonly name: string; readonly state: string | undefined }
  | { readonly kind: "file"; readonly path: string; readonly access: FileAccess; readonly state: string };

export interface Read {
  readonly input: Input;
  /** Whether a repeat of the read would give the same state. */
  readonly isCurrent: () => boolean;
  /** The stack frames in the bundle, innermost first. */
  readonly frames: readonly { readonly offset: number; readonly isAsync: boolean }[];
  /** The files of the other stack frames. */
  readonly modulePaths: readonly string[];
  /** Whether the innermost frame is a package's. */
  readonly isByPackage: boolean;
}

/** Node evaluates a package once per process, so its reads and writes at that time apply to every later bundle too. */
export const packageLoads = { reads: [] as Read[], writtenVariables: new Set<string>() };

export function readEnvInput(name: string): Pick<Read, "input" | "isCurrent"> {
  const state = process.env[name];
  return { input: { kind: "env", name, state }, isCurrent: () => process.env[name] === state };
}

export function readFileInput(path: string, access: FileAccess, recursive = false): Pick<Read, "input" | "isCurrent"> {
  const state = readFileState(path, access, recursive);
  const isCurrent = (): boolean => readFileState(path, access, recursive) === state;
  return { input: { kind: "file", path: resolve(path), access, state }, isCurrent };
}

export class LoadTrace {
  readonly reads: Read[] = [];
  /** The value that each variable had before the bundle first wrote it. */
  private readonly overwritten = new Map<string, string | undefined>();
  private environment: NodeJS.ProcessEnv = {};
  private readonly enumerationOffsets = new Set<number | undefined>();
  private readonly checks: (() => boolean)[] = [];

  constructor(private readonly bundleFileName: string) {}

  /** Runs `load` and records its inputs. */
  async record<T>(load: () => Promise<T>): Promise<T> {
    const recordPatches = watchGlobals();
    try {
      return await observeInputs((event, stack) => this.handleEvent(event, stack), load);
    } finally {
      recordPatches();
      this.environment = { ...process.env };
    }
  }

  /** Adds a condition to `isCurrent`, for an input that the loaded code reads later and may cache. */
  addCheck(check: () => boolean): void {
    this.checks.push(check);
  }

  /** Whether another evaluation would read the same inputs. */
  isCurrent(): boolean {
    const isUnchanged = (name: string): boolean => process.env[name] === this.environment[name];
    if (this.enumerationOffsets.size > 0 && !Object.keys(process.env).every(isUnchanged)) return false;
    // A variable is compared with its value after the load, which may itself have set it.
    return (
      this.reads.every(({ input, isCurrent }) => (input.kind === "env" ? isUnchanged(input.name) : isCurrent())) &&
      this.checks.every((check) => check())
    );
  }

  /** Reverts the bundle's writes to `process.env`, because a `.env` loader skips variables that are already set. */
  restoreEnvironment(): void {
    for (const [name, value] of this.overwritten) {
      if (process.env[name] !== this.environment[name]) continue;
      if (value === undefined) delete process.env[name];
      else process.env[name] = value;
    }
  }

  private handleEvent(event: InputEvent, stack: readonly NodeJS.CallSite[]): void {
    const fileNames = stack.flatMap((frame) => frame.getFileName() ?? []);
    // Node's own reads are those of its module loader, or follow from a call that is already recorded.
    if (fileNames[0]?.startsWith("node:") && !fileNames[0].startsWith("node:internal/util")) return;
    const isInBundle = (name: string | null | undefined): boolean => Boolean(name?.endsWith(this.bundleFileName));
    const bundleIndex = fileNames.findIndex(isInBundle);
    const isPackageLoad =
      bundleIndex < 0 || fileNames.slice(0, bundleIndex).some((name) => name.startsWith("node:internal/modules"));
    if (event.kind === "env-write") {
      if (isPackageLoad) packageLoads.writtenVariables.add(event.name);
      else if (!this.overwritten.has(event.name)) this.overwritten.set(event.name, process.env[event.name]);
      return;
    }
    const isByPackage = bundleIndex !== 0;
    // A package that lists variables, as `debug` does, is covered for those whose values it then reads.
    if (isByPackage && (event.kind === "env-names" || event.kind === "env-presence")) return;
    const frames = stack
      .filter((frame) => isInBundle(frame.getFileName()))
      .map((frame) => ({ offset: frame.getPosition(), isAsync: frame.isAsync() }));
    const modulePaths = fileNames.map((name) => (name.startsWith("file:") ? fileURLToPath(name) : name));
    const inputs =
      event.kind === "file"
        ? [readFileInput(event.path, event.access, event.recursive)]
        : ("name" in event ? [event.name] : Object.keys(process.env).filter(isApplicationVariable)).map(readEnvInput);
    // An enumeration, such as a spread, reads each variable from one position in the bundle.
    if (event.kind === "env-names") this.enumerationOffsets.add(frames[0]?.offset);
    const isNamedByProject = !isByPackage && !this.enumerationOffsets.has(frames[0]?.offset);
    const isAmbient = (input: Input): boolean =>
      input.kind === "env" && !isNamedByProject && !isApplicationVariable(input.name);
    const reads = inputs.filter(({ input }) => !isAmbient(input));
    (isPackageLoad ? packageLoads : this).reads.push(
      ...reads.map((read) => ({ ...read, frames, modulePaths, isByPackage })),
    );
  }
}

const AMBIENT_VARIABLE = new RegExp(
  `^(${[
    "_|PWD|OLDPWD|SHLVL|SHELL|PATH|PATHEXT|HOME|USER|USERNAME|USERPROFILE|LOGNAME|HOSTNAME|TMPDIR|TMP|TEMP|INIT_CWD",
    "TERM|TERM_\\w+|COLORTERM|FORCE_COLOR|NO_COLOR|COLUMNS|LINES|CI|DEBUG|DEBUG_\\w+",
    "NODE|NODE_(?!ENV$)\\w+|UV_\\w+|npm_\\w+|SSH_\\w+|XDG_\\w+",
  ].join("|")})$`,
);

/** False for a variable that describes the shell, the terminal or Node, and so differs between any two processes. */
export const isApplicationVariable = (name: string): boolean => !AMBIENT_VARIABLE.test(name);
