// The environment variables, files and modules that a function can read while it is called. The hash is needed before
// the first call, so they are found in the code. A name that cannot be determined widens the result or is an error.
import fs from "node:fs";
import { isBuiltin } from "node:module";
import type { AnyNode, CallExpression, Identifier, NewExpression } from "acorn";
import {
  FILE_READERS,
  type FileAccess,
  isWriteOnlyOpen,
  readFileState,
  toPath,
} from "../../definition/loader/file-state.ts";
import { unwrapHook } from "../../definition/loader/input-hooks.ts";
import { isApplicationVariable } from "../../definition/loader/load-trace.ts";
import { throwUsageError } from "../../util/errors.ts";
import { ConstantEvaluator } from "./constants.ts";
import { BUILT_IN_STATE, GLOBAL_STATE, getExternalState, PACKAGE_PREFIX } from "./effects.ts";
import { getAssignedValue } from "./program.ts";
import {
  type Closure,
  findAncestor,
  getImportArgument,
  getMemberRoot,
  getParent,
  getRoot,
  getStaticKey,
  getWriteTarget,
  isDeferring,
  isFreeReference,
  isLoopCallback,
  isReference,
  listNodes,
} from "./tree.ts";
import type { Variables } from "./variables.ts";

export interface CallInputs {
  /** Selects the environment variables that the function may read. */
  readonly envFilters: ((name: string) => boolean)[];
  readonly files: { readonly path: string; readonly access: FileAccess; readonly recursive?: boolean }[];
  readonly packages: string[];
  /** JSON files that are loaded with `require`, which caches them for the life of the process. */
  readonly requiredFiles: string[];
}

export interface CallContext {
  readonly variables: Variables;
  readonly closures: readonly Closure[];
  readonly coveredStatements: ReadonlySet<AnyNode>;
  readonly getWriters: (name: string) => readonly AnyNode[];
  /** The names and strings in all code that the hash covers. */
  readonly words: ReadonlySet<string>;
  /** The bundle offsets at which a read was recorded during the load. */
  readonly loadOffsets: readonly number[];
}

/** Returns `roots` and, transitively, the statements that `expand` returns for the variables that they name. */
function collectRoots(roots: readonly AnyNode[], expand: (name: string) => readonly AnyNode[]): Set<AnyNode> {
  const reached = new Set(roots);
  for (const root of reached) {
    for (const node of listNodes(root))
      if (isFreeReference(node)) for (const next of expand(node.name)) reached.add(next);
  }
  return reached;
}

/** Returns the constant prefix of a computed name. */
function getPrefix(node: AnyNode | undefined): string {
  if (node?.type === "TemplateLiteral") return node.quasis[0]?.value.cooked ?? "";
  if (node?.type === "BinaryExpression" && node.operator === "+") return getPrefix(node.left);
  return node?.type === "Literal" ? String(node.value) : "";
}

class CallInputFinder {
  readonly inputs: CallInputs = { envFilters: [], files: [], packages: [], requiredFiles: [] };
  private readonly evaluator: ConstantEvaluator;
  /** The uses of top-level variables in code that the function can run. */
  private readonly uses: readonly Identifier[];

  constructor(private readonly context: CallContext) {
    const { variables, closures, coveredStatements, getWriters } = context;
    const functionNodes = closures.map(({ node }) => node);
    // No code runs through a variable that holds plain data, so what computed it cannot run again.
    const callableRoots = collectRoots(
      [...functionNodes, ...getWriters(BUILT_IN_STATE), ...getWriters(GLOBAL_STATE)],
      (name) => (variables.holdsPlainData(name) ? [] : [...variables.getDefinitions(name), ...getWriters(name)]),
    );
    const nodes = [...callableRoots].flatMap(listNodes);
    const isUse = (node: AnyNode): boolean => ![Object(getRoot(node)).id, Object(getRoot(node)).left].includes(node);
    const isLoadCall = (node: AnyNode): boolean => this.runsAtLoad(node) && Object(getParent(node)).callee === node;
    this.uses = nodes.filter(isFreeReference).filter(isUse);
    const references = this.uses.filter((node) => !isLoadCall(node));
    this.evaluator = new ConstantEvaluator(variables, closures, references);
    for (const node of nodes) {
      if (node.type === "MemberExpression" || isReference(node)) this.visitValue(node);
      if (node.type === "CallExpression" || node.type === "NewExpression") this.visitCall(node);
    }
    for (const node of [...functionNodes, ...coveredStatements].flatMap(listNodes)) this.visitImport(node);
  }

  /** Whether `node` has already run, once, so that its reads are recorded. */
  private runsAtLoad(node: AnyNode): boolean {
    const { variables } = this.context;
    const names = variables.program.statements.get(getRoot(node));
    return Boolean(names?.every((name) => variables.isInitialized(name))) && !findAncestor(node, isDeferring);
  }

  /** Whether `node` is in a top-level function or a constructor that only code which runs at load calls. */
  private isCalledOnlyAtLoad(node: AnyNode, callers: readonly AnyNode[] = []): boolean {
    if (this.runsAtLoad(node)) return true;
    const definition = getRoot(node);
    const [name] = this.context.variables.program.statements.get(definition) ?? [];
    const owner = findAncestor(node, (ancestor) => isDeferring(ancestor) && !isLoopCallback(ancestor));
    if (!name || !owner || callers.includes(definition)) return false;
    if (owner !== getAssignedValue(definition) && Object(getParent(owner)).kind !== "constructor") return false;
    return this.uses
      .filter((use) => use.name === name)
      .every((use) => Object(getParent(use)).callee === use && this.isCalledOnlyAtLoad(use, [...callers, definition]));
  }

  /** Whether `node` made its reads during the load, where they were recorded, and cannot make any more. */
  private isLoadHelperRead(node: AnyNode): boolean {
    const isRecorded = this.context.loadOffsets.some((offset) => node.start <= offset && offset <= node.end);
    return isRecorded && this.isCalledOnlyAtLoad(node);
  }

  private visitValue(node: AnyNode): void {
    const parent = getParent(node);
    if (!parent || Object(parent).id === node || getWriteTarget(parent) === node) return;
    if (isFreeReference(node) && node.name === "eval") throwUsageError("fde cannot tell what eval() reads.");
    if (!this.evaluator.evaluate(node)?.includes(unwrapHook(process.env))) return;
    const pattern = Object(parent).id ?? Object(parent).left;
    if (parent.type === "MemberExpression" && parent.object === node) this.addEnvKey(parent);
    else if (pattern?.type === "ObjectPattern") for (const property of pattern.properties) this.addEnvKey(property);
    else {
      // The object is passed on, so any name in the code may be looked up in it, and it may be enumerated.
      this.inputs.envFilters.push((name) => this.context.words.has(name));
      const isEnumerated =
        /^(SpreadElement|ForInStatement)$/.test(parent.type) ||
        /^(keys|values|entries|assign|stringify)$/.test(getStaticKey(Object(parent).callee) ?? "");
      if (isEnumerated && !this.runsAtLoad(node) && !this.isLoadHelperRead(parent)) {
        this.inputs.envFilters.push(isApplicationVariable);
      }
    }
  }

  private addEnvKey(access: AnyNode): void {
    if (this.runsAtLoad(access)) return;
    const names = this.evaluator.evaluateKey(access)?.map(String);
    const prefix = getPrefix(Object(access).property);
    if (names) this.inputs.envFilters.push((name) => names.includes(name));
    else if (this.isLoadHelperRead(access)) this.inputs.envFilters.push((name) => this.context.words.has(name));
    else this.inputs.envFilters.push((name) => name.startsWith(prefix) && isApplicationVariable(name));
  }

  /** Returns the name of the `node:fs` reader that `callee` refers to, if any. */
  private findReaderName(callee: AnyNode): string | undefined {
    const values = this.evaluator.evaluate(callee) ?? [];
    const isReader = (name: string): boolean =>
      [fs, fs.promises].some((owner) => name in owner && values.includes(unwrapHook(Reflect.get(owner, name))));
    const name = [...FILE_READERS.keys()].find(isReader);
    if (name || (isFreeReference(callee) && this.context.variables.isFunctionLiteral(callee.name))) return name;
    // A reader that is promisified, or reached through an unknown object, is recognized by its name.
    return [Object(values[0]).name, getStaticKey(callee)].find((candidate) =>
      /^read(File|dir)(Sync)?$/.test(candidate),
    );
  }

  private visitCall(call: CallExpression | NewExpression): void {
    const readerName = this.findReaderName(call.callee);
    const access = FILE_READERS.get(readerName ?? "");
    if (!readerName || !access || this.runsAtLoad(call)) return;
    if (isWriteOnlyOpen(readerName, Object(call.arguments[1]).value)) return;
    const paths = this.evaluator.evaluate(call.arguments[0]);
    if (!paths && !this.isLoadHelperRead(call)) {
      throwUsageError(
        `fde cannot tell which file ${readerName}() reads, because its path is computed when fn is called. Read the file at the top level, or use a constant path.`,
      );
    }
    const recursive = call.arguments[1] !== undefined;
    for (const path of paths?.map(toPath) ?? []) if (path) this.inputs.files.push({ path, access, recursive });
  }

  /** A package may open a file that it is given with native code, or when it is called. */
  private addFileArguments(call: CallExpression | NewExpression): void {
    const state = getExternalState(getMemberRoot(call.callee), this.context.variables);
    if (!state?.startsWith(PACKAGE_PREFIX)) return;
    for (const path of call.arguments.flatMap((argument) => this.evaluator.evaluate(argument) ?? []).map(toPath)) {
      if (path && readFileState(path, "existence") === "file") this.inputs.files.push({ path, access: "content" });
    }
  }

  private visitImport(node: AnyNode): void {
    const isCall = node.type === "CallExpression" || node.type === "NewExpression";
    if (isCall) this.addFileArguments(node);
    const [callee] = (isCall && this.evaluator.evaluate(node.callee)) || [];
    const require =
      typeof callee === "function" && "resolve" in callee && "cache" in callee ? (callee as NodeJS.Require) : undefined;
    const argument = getImportArgument(node) ?? (require && isCall ? node.arguments[0] : undefined);
    if (!argument) return;
    const hint = "Import the module with a string literal.";
    const specifiers =
      this.evaluator.evaluate(argument) ??
      throwUsageError(`fde cannot tell which module is imported at run time. ${hint}`);
    for (const specifier of specifiers.map(String).filter((name) => !isBuiltin(name))) {
      if (!/^(\.|\/|#|\w+:)/.test(specifier)) this.inputs.packages.push(specifier);
      else if (require && specifier.endsWith(".json")) this.addRequiredFile(require, specifier);
      else
        throwUsageError(`fde cannot follow a file that is loaded at run time, outside the project's bundle. ${hint}`);
    }
  }

  private addRequiredFile(require: NodeJS.Require, specifier: string): void {
    try {
      this.inputs.requiredFiles.push(require.resolve(specifier));
    } catch {
      throwUsageError(`require() cannot find "${specifier}". Create the file.`);
    }
  }
}

export const findCallInputs = (context: CallContext): CallInputs => new CallInputFinder(context).inputs;
