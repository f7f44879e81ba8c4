// The top-level statements and packages that can affect a function: the least set that contains the definitions of all
// that the function names, every statement that may modify such state, and in turn all that those statements name.
import { isBuiltin } from "node:module";
import type { AnyNode } from "acorn";
import { getPatchedNames } from "../../definition/loader/global-patches.ts";
import { BUILT_IN_STATE, type Effect, GLOBAL_STATE, getExternalState, PACKAGE_PREFIX } from "./effects.ts";
import { getPackageName, type PackageIndex } from "./packages.ts";
import { type Closure, getImportArgument, getStaticKey, isFreeReference, listNodes } from "./tree.ts";
import type { Variables } from "./variables.ts";

/** What the first part of the hash covers. */
export interface ReachableCode {
  readonly closures: readonly Closure[];
  readonly reachedNames: ReadonlySet<string>;
  readonly hashedStatements: ReadonlySet<AnyNode>;
}

export interface Coverage {
  readonly statements: ReadonlySet<AnyNode>;
  readonly specifiers: ReadonlySet<string>;
  /** The names and strings in the covered code. */
  readonly words: ReadonlySet<string>;
}

/** These packages only set environment variables, which are covered where they are read. */
export const isEnvLoader = (specifier: string): boolean =>
  /^(dotenv(-\w+)?|@dotenvx\/dotenvx)$/.test(getPackageName(specifier));

/** Methods that the language calls without their names appearing in the code. */
const IMPLICIT_METHODS = ["toJSON", "toString", "valueOf"];

function getWord(node: AnyNode): string | undefined {
  if (node.type === "Literal") return String(node.value);
  if (node.type === "TemplateElement") return node.value.cooked ?? undefined;
  return isFreeReference(node) ? node.name : getStaticKey(node);
}

export function computeCoverage(
  reachableCode: ReachableCode,
  variables: Variables,
  effects: ReadonlyMap<AnyNode, Effect>,
  packages: PackageIndex,
): Coverage {
  const { program } = variables;
  const [statements, specifiers, words] = [new Set<AnyNode>(), new Set<string>(), new Set(IMPLICIT_METHODS)];
  const states = new Set([BUILT_IN_STATE]);
  const pendingRoots: AnyNode[] = [];
  const addStatement = (statement: AnyNode): void => {
    if (!statements.has(statement)) pendingRoots.push(statement);
    statements.add(statement);
  };
  const addSpecifier = (specifier: string): void => {
    specifiers.add(specifier);
    states.add(GLOBAL_STATE);
  };
  const addName = (name: string): void => {
    const specifier = program.imports.get(name)?.specifier;
    if (specifier && !isBuiltin(specifier)) addSpecifier(specifier);
    states.add(name);
    variables.getDefinitions(name).forEach(addStatement);
  };
  const visitRoot = (root: AnyNode, followsNames: boolean): void => {
    for (const node of listNodes(root)) {
      words.add(getWord(node) ?? "");
      if (followsNames && isFreeReference(node)) addName(node.name);
      const state = getExternalState(node, variables);
      if (state?.startsWith(PACKAGE_PREFIX)) addSpecifier(state.slice(PACKAGE_PREFIX.length));
      else if (state) states.add(state);
    }
  };
  /** Two packages share state if either depends on the other. */
  const sharesState = (specifier: string): boolean => {
    const [dependencies, coveredPackages] = [packages.listClosure([specifier]), packages.listClosure(specifiers)];
    const dependsOn = (other: string): boolean =>
      dependencies.some((dependency) => dependency === packages.listClosure([other])[0]);
    return coveredPackages.some((dependency) => dependency === dependencies[0]) || [...specifiers].some(dependsOn);
  };
  const isCoveredState = (state: string): boolean => {
    if (!state.startsWith(PACKAGE_PREFIX)) return states.has(state);
    const specifier = state.slice(PACKAGE_PREFIX.length);
    return specifiers.has(specifier) || (specifiers.size > 0 && sharesState(specifier));
  };

  // A module that is imported for its side effects alone can change anything.
  const bareRequires = [...program.statements.keys()].map(
    (node) => Object(getImportArgument(node.type === "AwaitExpression" ? node.argument : node)).value,
  );
  const isPackage = (specifier: unknown): specifier is string =>
    typeof specifier === "string" && !isBuiltin(specifier) && !isEnvLoader(specifier);
  [...program.sideEffectImports, ...bareRequires].filter(isPackage).forEach(addSpecifier);
  reachableCode.reachedNames.forEach(addName);
  reachableCode.hashedStatements.forEach(addStatement);
  for (const { node, scopes } of reachableCode.closures) {
    // `reachedNames` has the free names of a closure, without those that an enclosing function binds.
    visitRoot(node, false);
    for (const value of scopes.flatMap(Object.values)) if (typeof value === "string") words.add(value);
  }
  do {
    for (let root = pendingRoots.pop(); root; root = pendingRoots.pop()) visitRoot(root, true);
    // It is not known who patched a global that the code uses, so every import may have.
    if ([...getPatchedNames()].some((name) => words.has(name))) {
      states.add(GLOBAL_STATE);
      [...program.imports.values()]
        .map(({ specifier }) => specifier)
        .filter(isPackage)
        .forEach(addSpecifier);
    }
    for (const [statement, { writes }] of effects) {
      if (!statements.has(statement) && [...writes].some(isCoveredState)) addStatement(statement);
    }
  } while (pendingRoots.length > 0);
  return { statements, specifiers, words };
}
