// Splits the top level of a project's bundle into the statements that give each variable its value.
import type { AnyNode } from "acorn";
import { getOrCreate } from "../../util/collections.ts";
import { findFreeNames, listBoundNames, parseModule } from "./syntax.ts";

export interface Import {
  readonly specifier: string;
  /** Undefined for a namespace import. */
  readonly exportName: string | undefined;
}

export interface Program {
  /** Every top-level statement of every project file, in bundle order, with the variables that it defines. */
  readonly statements: ReadonlyMap<AnyNode, readonly string[]>;
  readonly imports: ReadonlyMap<string, Import>;
  /** The specifiers of imports that bind no variable. */
  readonly sideEffectImports: readonly string[];
  /** The hash input for each variable whose code is not the project's: a package's export, or an esbuild helper. */
  readonly foreign: ReadonlyMap<string, unknown>;
  /** The statements that define a variable or may change its value. Undefined for a global. */
  readonly getStatements: (name: string) => readonly AnyNode[] | undefined;
}

export const getCalleeName = (node: AnyNode | null | undefined): string | undefined =>
  node?.type === "CallExpression" && node.callee.type === "Identifier" ? node.callee.name : undefined;

/** esbuild wraps each module as `__esm({ "path"() { ... } })`, with its variables declared outside. */
function getModuleBody(node: AnyNode): readonly AnyNode[] | undefined {
  const [object] = node.type === "CallExpression" && getCalleeName(node) === "__esm" ? node.arguments : [];
  const [method] = object?.type === "ObjectExpression" ? object.properties : [];
  return method?.type === "Property" && method.value.type === "FunctionExpression" ? method.value.body.body : undefined;
}

function listDefinedNames(node: AnyNode): string[] {
  if (node.type === "AssignmentExpression") return listBoundNames(node.left);
  if (node.type === "CallExpression" && getCalleeName(node) === "__export") return listBoundNames(node.arguments[0]);
  return "id" in node ? listBoundNames(node.id) : [];
}

export const getAssignedValue = (node: AnyNode): AnyNode =>
  node.type === "AssignmentExpression" ? node.right : node.type === "VariableDeclarator" ? (node.init ?? node) : node;

export function parseProgram(code: string): Program {
  const foreign = new Map<string, unknown>();
  const definitions = new Map<string, AnyNode[]>();
  const effects: AnyNode[] = [];
  const statements = new Map<AnyNode, readonly string[]>();
  const imports = new Map<string, Import>();
  const sideEffectImports: string[] = [];
  const addNode = (node: AnyNode): void => {
    if (node.type === "ImportDeclaration") {
      const specifier = String(node.source.value);
      if (node.specifiers.length === 0) sideEffectImports.push(specifier);
      for (const binding of node.specifiers) {
        const imported = binding.type === "ImportSpecifier" ? listBoundNames(binding.imported) : binding.type;
        foreign.set(binding.local.name, [node.source.value, imported]);
        const exportName = binding.type === "ImportDefaultSpecifier" ? "default" : undefined;
        imports.set(binding.local.name, { specifier, exportName: Array.isArray(imported) ? imported[0] : exportName });
      }
    } else if (node.type === "VariableDeclaration") node.declarations.forEach(addNode);
    else if (node.type === "VariableDeclarator" && !node.init) {
      for (const name of listBoundNames(node.id)) getOrCreate(definitions, name, () => []);
    } else if (node.type === "ExpressionStatement") addNode(node.expression);
    else if (node.type === "SequenceExpression") node.expressions.forEach(addNode);
    else if (node.type !== "ExportNamedDeclaration") {
      const [targets, body] = [listDefinedNames(node), getModuleBody(getAssignedValue(node))];
      for (const name of targets) {
        if (body || /^__[a-z][A-Za-z]+$/.test(name)) foreign.set(name, body ? "module" : name);
        else getOrCreate(definitions, name, () => []).push(node);
      }
      // esbuild declares its helpers with an initializer, whereas it assigns a project's variables in a module body.
      const isHelper = node.type === "VariableDeclarator" && targets.some((name) => /^(__[a-z]|require$)/.test(name));
      if (!body && !isHelper) statements.set(node, targets);
      if (targets.length === 0) effects.push(node);
      body?.forEach(addNode);
    }
  };
  parseModule(code).forEach(addNode);

  const freeNamesByNode = new Map<AnyNode, Set<string>>();
  const isFunction = (name: string): boolean =>
    definitions
      .get(name)
      ?.map((node) => /Function/.test(getAssignedValue(node).type))
      .join() === "true";
  /** Returns the variables that `effect` can change: those that it names, directly or through functions it may call. */
  const findReachableNames = (effect: AnyNode): Set<string> => {
    const reachableNames = findFreeNames(effect);
    for (const name of reachableNames) {
      for (const node of definitions.get(name) ?? []) {
        for (const freeName of getOrCreate(freeNamesByNode, node, () => findFreeNames(node)))
          reachableNames.add(freeName);
      }
    }
    return reachableNames;
  };
  const effectScopes = effects.map((effect) => ({ effect, reachableNames: findReachableNames(effect) }));
  return {
    statements,
    imports,
    sideEffectImports,
    foreign,
    getStatements(name) {
      const definitionNodes = definitions.get(name);
      const writers = effectScopes.filter(({ reachableNames }) => reachableNames.has(name) && !isFunction(name));
      return definitionNodes && [...definitionNodes, ...writers.map(({ effect }) => effect)];
    },
  };
}
