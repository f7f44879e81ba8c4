// Navigation in a syntax tree: parents, scopes and references.
import type { AnyNode, Identifier } from "acorn";
import { isFunction, listBoundNames, listChildNodes, listLocalNames } from "./syntax.ts";

/** A function value of the project, with the variables of its enclosing functions, innermost first. */
export interface Closure {
  readonly node: AnyNode;
  readonly scopes: readonly Readonly<Record<string, unknown>>[];
}

const parents = new WeakMap<AnyNode, AnyNode>();
const descendants = new WeakMap<AnyNode, AnyNode[]>();
const locals = new WeakMap<AnyNode, readonly string[]>();

/** Returns `root` and its descendants. The other functions of this module require a node that this has returned. */
export function listNodes(root: AnyNode): readonly AnyNode[] {
  const cached = descendants.get(root);
  if (cached) return cached;
  const nodes = [root];
  for (const node of nodes) {
    for (const child of listChildNodes(node)) {
      parents.set(child, node);
      nodes.push(child);
    }
  }
  descendants.set(root, nodes);
  return nodes;
}

export const getParent = (node: AnyNode): AnyNode | undefined => parents.get(node);

export function findAncestor(node: AnyNode, matches: (ancestor: AnyNode) => boolean): AnyNode | undefined {
  const parent = getParent(node);
  return !parent || matches(parent) ? parent : findAncestor(parent, matches);
}

export const getRoot = (node: AnyNode): AnyNode => findAncestor(node, (ancestor) => !getParent(ancestor)) ?? node;

/** Whether a node's children run later than the node itself. */
export const isDeferring = (node: AnyNode): boolean =>
  isFunction(node) || (node.type === "PropertyDefinition" && !node.static);

/** Returns the node that declares a local variable, or undefined for a top-level or global one. */
export const findScope = (identifier: Identifier): AnyNode | undefined =>
  findAncestor(identifier, (node) => {
    if (!locals.has(node)) locals.set(node, listLocalNames(node));
    return Boolean(locals.get(node)?.includes(identifier.name));
  });

/** Whether `node` names a variable, and not a property or a label. */
export function isReference(node: AnyNode): node is Identifier {
  const parent = getParent(node);
  if (node.type !== "Identifier" || parent?.type === "MetaProperty") return false;
  const { key, property, label, value, computed } = Object(parent);
  return computed || value === node || ![key, property, label].includes(node);
}

export const isFreeReference = (node: AnyNode): node is Identifier => isReference(node) && !findScope(node);

/** Returns the declarator of a local variable, or undefined if it has none, as for a parameter. */
export function findDeclarator(identifier: Identifier) {
  const scope = findScope(identifier);
  return (scope ? listNodes(scope) : [])
    .filter((node) => node.type === "VariableDeclarator")
    .find(
      (node) =>
        listBoundNames(node.id).includes(identifier.name) && findScope(copyWithParent(identifier, node)) === scope,
    );
}

function copyWithParent(identifier: Identifier, parent: AnyNode): Identifier {
  const copy = { ...identifier };
  parents.set(copy, parent);
  return copy;
}

/** Returns the name of a member or a property, or undefined if it is computed at run time. */
export function getStaticKey(node: AnyNode): string | undefined {
  const { key, property = key, computed } = Object(node);
  if (property?.type === "Literal") return String(property.value);
  return computed ? undefined : property?.name;
}

/** Returns the `a` of `a.b.c`. */
export const getMemberRoot = (node: AnyNode): AnyNode =>
  node.type === "MemberExpression" ? getMemberRoot(node.object) : node;

/** Returns the target of an assignment, an update, a `delete` or a loop without a declaration. */
export function getWriteTarget(node: AnyNode): AnyNode | undefined {
  if (node.type === "AssignmentExpression") return node.left;
  if (node.type === "UpdateExpression") return node.argument;
  if (node.type === "UnaryExpression" && node.operator === "delete") return node.argument;
  const isLoop = node.type === "ForOfStatement" || node.type === "ForInStatement";
  return isLoop && node.left.type !== "VariableDeclaration" ? node.left : undefined;
}

/** Returns the specifier argument of `import(...)`, or of a call to the bundle's `require`. */
export function getImportArgument(node: AnyNode): AnyNode | undefined {
  if (node.type === "ImportExpression") return node.source;
  const isRequire =
    node.type === "CallExpression" && isFreeReference(node.callee) && /^(__)?require\d*$/.test(node.callee.name);
  return isRequire ? node.arguments[0] : undefined;
}

/** Whether a function is the argument of an array method, which calls it before it returns. */
export const isLoopCallback = (node: AnyNode): boolean =>
  /^(forEach|map|flatMap|filter|reduce)$/.test(getStaticKey(Object(getParent(node)).callee) ?? "");
