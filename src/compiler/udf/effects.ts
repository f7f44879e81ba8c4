// Which state each top-level statement may modify when the project loads.
//
// Code can modify only what it can refer to, and it can refer only to what it names, directly or through the
// definitions of those names. So a statement that may run any write is taken to modify all mutable state that it
// reaches, and a statement that runs none modifies nothing. An alias made by a write (`a.item = b`) needs no analysis of
// its own: that statement modifies both `a` and `b`, so whatever depends on one depends on the writers of the other.
import { isBuiltin } from "node:module";
import type { AnyNode } from "acorn";
import { getOrCreate } from "../../util/collections.ts";
import { getAssignedValue, getCalleeName } from "./program.ts";
import { isFunction, listChildNodes } from "./syntax.ts";
import { getImportArgument, getParent, getStaticKey, isDeferring, isFreeReference, listNodes } from "./tree.ts";
import type { Variables } from "./variables.ts";
import { exposesBuiltIn, isGlobalObjectName, isWrite } from "./writes.ts";

/** State is named by its variable, or by one of these, which no variable can be called. */
export const GLOBAL_STATE = "<global>";
export const BUILT_IN_STATE = "<built-in>";
export const PACKAGE_PREFIX = "<package>";

export interface Effect {
  /** The mutable state that evaluating the statement may read. */
  readonly reads: ReadonlySet<string>;
  readonly writes: ReadonlySet<string>;
}

/** Returns the state outside the project's variables that `node` refers to, if any. */
export function getExternalState(node: AnyNode, variables: Variables): string | undefined {
  const isFree = isFreeReference(node);
  const specifier = isFree
    ? variables.program.imports.get(node.name)?.specifier
    : Object(getImportArgument(node)).value;
  if (typeof specifier === "string") return isBuiltin(specifier) ? undefined : PACKAGE_PREFIX + specifier;
  return isFree && !variables.isDeclared(node.name) && isGlobalObjectName(node.name) ? GLOBAL_STATE : undefined;
}

/** Returns the nearest ancestor of `node` that does more than store it in a literal. */
function findConsumer(node: AnyNode): AnyNode | undefined {
  const parent = getParent(node);
  const isContainer = parent && /^(Property|MethodDefinition|Class\w+|(Object|Array)Expression)$/.test(parent.type);
  const isStored = isContainer && Object(parent).superClass !== node && Object(parent).key !== node;
  return isStored ? findConsumer(parent) : parent;
}

export function analyzeEffects(variables: Variables): Map<AnyNode, Effect> {
  const { statements } = variables.program;
  const callsStageFunctions = [...statements.keys()].some((statement) =>
    listNodes(statement).some((node) => node.type === "MemberExpression" && getStaticKey(node) === "fn"),
  );
  const isBuilderArgument = (node: AnyNode): boolean =>
    !callsStageFunctions && variables.isBuilder(getCalleeName(findConsumer(node)) ?? "");

  /** Returns the nodes of `statement`, except functions that it only passes to fde and nodes that match `isSkipped`. */
  const collectNodes = (statement: AnyNode, isSkipped: (node: AnyNode) => boolean): AnyNode[] => {
    const nodes = isSkipped(statement) ? [] : [statement];
    const isInert = (node: AnyNode): boolean =>
      ((isFunction(node) || node.type === "Identifier") && isBuilderArgument(node)) || isSkipped(node);
    for (const node of nodes) for (const child of listChildNodes(node)) if (!isInert(child)) nodes.push(child);
    return nodes;
  };
  const definitionNodes = new Map<AnyNode, AnyNode[]>();

  /** Returns `nodes` and, transitively, the definitions of the variables that they name. */
  const expandNodes = (nodes: readonly AnyNode[], shouldFollow: (name: string) => boolean): Set<AnyNode> => {
    const [reached, visitedNames] = [new Set(nodes), new Set<string>()];
    for (const node of reached) {
      if (!isFreeReference(node) || visitedNames.has(node.name)) continue;
      visitedNames.add(node.name);
      if (variables.isBuilder(node.name) || !shouldFollow(node.name)) continue;
      for (const definition of variables.getDefinitions(node.name)) {
        for (const next of getOrCreate(definitionNodes, definition, () => collectNodes(definition, () => false))) {
          reached.add(next);
        }
      }
    }
    return reached;
  };

  const analyzeStatement = (statement: AnyNode, definedNames: readonly string[]) => {
    const value = getAssignedValue(statement);
    if (/^__(export|commonJS|glob)$/.test(getCalleeName(value) ?? ""))
      return { reads: new Set<string>(), hasWrite: false, callableStates: [] };
    // A function that a definition only stores does not run, and the defined name itself is not read.
    const isStored = (node: AnyNode): boolean =>
      definedNames.length > 0 && [statement, undefined].includes(findConsumer(node));
    const isDefinedName = (node: AnyNode): boolean =>
      node.type === "Identifier" && [Object(statement).left, Object(statement).id].includes(node);
    const statementNodes = collectNodes(
      statement,
      (node) => isDefinedName(node) || (isDeferring(node) && isStored(node)),
    );

    const reads = new Set<string>();
    for (const node of expandNodes(statementNodes, (name) => !variables.holdsPrimitive(name))) {
      const isVariable = isFreeReference(node) && variables.isDeclared(node.name) && variables.isMutable(node.name);
      const state = isVariable ? node.name : getExternalState(node, variables);
      if (state) reads.add(state);
      if (exposesBuiltIn(node, variables)) reads.add(BUILT_IN_STATE);
    }
    const runnableNodes = [...expandNodes(statementNodes, (name) => !variables.holdsPlainData(name))];
    // The code of a package is not analyzed, so any use of one counts as a write.
    const hasWrite = runnableNodes.some(
      (node) => isWrite(node, variables) || getExternalState(node, variables)?.startsWith(PACKAGE_PREFIX),
    );
    const callableStates = runnableNodes
      .filter(isFreeReference)
      .filter(({ name }) => !variables.holdsPlainData(name))
      .map((node) => getExternalState(node, variables) ?? node.name);
    return { reads, hasWrite, callableStates };
  };

  const analyses = [...statements].map(([statement, names]) => ({
    statement,
    names,
    ...analyzeStatement(statement, names),
  }));
  // A write may have stored a function in an object, so calling through that object can run code that it does not name.
  const writtenStates = new Set(analyses.flatMap(({ hasWrite, reads }) => (hasWrite ? [...reads] : [])));
  return new Map(
    analyses.map(({ statement, names, reads, hasWrite, callableStates }) => {
      const mayWrite = hasWrite || callableStates.some((state) => writtenStates.has(state));
      // What a writing statement defines may be an alias of what it wrote to.
      const aliases = names.filter((name) => variables.isMutable(name));
      return [statement, { reads, writes: new Set(mayWrite ? [...reads, ...aliases] : []) }];
    }),
  );
}
