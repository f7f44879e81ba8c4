// Classifies one syntax node: can evaluating it modify an object or a variable that existed before? Only the forms
// listed here are known not to. Function bodies are separate nodes, so a call to project code is no write by itself.
import { isBuiltin } from "node:module";
import type { AnyNode, Identifier } from "acorn";
import { getPatchedNames } from "../../definition/loader/global-patches.ts";
import { getCalleeName } from "./program.ts";
import { isFunction } from "./syntax.ts";
import {
  findAncestor,
  findDeclarator,
  findScope,
  getMemberRoot,
  getParent,
  getRoot,
  getStaticKey,
  getWriteTarget,
  isFreeReference,
  isLoopCallback,
  isReference,
  listNodes,
} from "./tree.ts";
import type { Variables } from "./variables.ts";

/** Methods of built-in types that modify neither their receiver nor their arguments. */
const READ_ONLY_METHODS = new Set(
  `at catch charAt charCodeAt concat endsWith entries every filter finally find findIndex findLast flat flatMap forEach
  get getTime has includes indexOf join keys lastIndexOf localeCompare map match matchAll normalize padEnd padStart
  reduce repeat replace replaceAll slice some split startsWith substring then toFixed toISOString toLowerCase toReversed
  toSorted toString toUpperCase trim trimEnd trimStart values`.split(/\s+/),
);

/** Built-in functions that modify their first argument, or call a function that may. */
const MUTATING_FUNCTIONS =
  /^(assign|define\w+|deleteProperty|set|setPrototypeOf|apply|call|bind|construct|getRandomValues|randomFill\w*|inherits)$/;

const PURE_HELPERS = /^__(toESM|toCommonJS|commonJS|export|glob|require|fdeRequire)$/;

export const isGlobalObjectName = (name: string): boolean =>
  name === "globalThis" || name === "global" || getPatchedNames().has(name);

/** Whether `node` names a standard global or an import from one of Node's modules. */
function isBuiltInReference(node: AnyNode, variables: Variables): boolean {
  if (!isFreeReference(node) || variables.isDeclared(node.name)) return false;
  const imported = variables.program.imports.get(node.name);
  return imported ? isBuiltin(imported.specifier) : node.name in globalThis && !isGlobalObjectName(node.name);
}

const isEnvironment = (node: AnyNode): boolean =>
  node.type === "MemberExpression" && getStaticKey(node) === "env" && Object(node.object).name === "process";

/** Whether a local variable is used during the call that declares it, and not by a closure that may outlive that call. */
function isInDeclaringCall(identifier: Identifier): boolean {
  const scope = findScope(identifier);
  const boundary = findAncestor(identifier, (node) => node === scope || (isFunction(node) && !isLoopCallback(node)));
  return scope !== undefined && boundary === scope;
}

/** Whether `node` evaluates to an object that the running function or module has itself created. */
function isFreshObject(node: AnyNode, variables: Variables): boolean {
  if (/^((Object|Array)Expression|(Template)?Literal)$/.test(node.type)) return true;
  if (node.type === "NewExpression")
    return isBuiltInReference(node.callee, variables) && !/^(Proxy|Object)$/.test(Object(node.callee).name);
  if (node.type === "CallExpression") {
    const name = getCalleeName(node) ?? getStaticKey(node.callee) ?? "";
    if (name === "update")
      return node.callee.type === "MemberExpression" && isFreshObject(node.callee.object, variables);
    if (/^createHash\d*$/.test(name)) return isBuiltInReference(getMemberRoot(node.callee), variables);
    const isCopy = /^(keys|values|entries|from|map|filter|slice|split|concat)$/.test(name);
    return isCopy && node.callee.type === "MemberExpression" && !variables.definesMethod(name);
  }
  if (node.type === "ThisExpression") {
    const method = findAncestor(node, (ancestor) => isFunction(ancestor));
    return Object(method && getParent(method)).kind === "constructor";
  }
  if (node.type === "MemberExpression")
    return getStaticKey(node) === "exports" && isFreshObject(node.object, variables);
  if (!isReference(node) || !isInDeclaringCall(node)) return false;
  if (/^(exports|module)\d*$/.test(node.name)) return getCalleeName(Object(getRoot(node)).init) === "__commonJS";
  const declarator = findDeclarator(node);
  if (declarator?.id.type !== "Identifier" || !declarator.init) return false;
  return Object(getParent(declarator)).kind === "const" && isFreshObject(declarator.init, variables);
}

function isWritingCall(callee: AnyNode, firstArgument: AnyNode | undefined, variables: Variables): boolean {
  const root = getMemberRoot(callee);
  if (isBuiltInReference(root, variables)) {
    if (!MUTATING_FUNCTIONS.test(getStaticKey(callee) ?? Object(callee).name)) return false;
    return !firstArgument || !(isEnvironment(firstArgument) || isFreshObject(firstArgument, variables));
  }
  if (callee.type === "MemberExpression") {
    return !READ_ONLY_METHODS.has(getStaticKey(callee) ?? "") && !isFreshObject(callee.object, variables);
  }
  if (isFunction(callee) || callee.type === "Super") return false;
  if (!isFreeReference(callee)) return true;
  const { name } = callee;
  if (PURE_HELPERS.test(name) || variables.program.foreign.get(name) === "module") return false;
  // Any other callee may be a built-in mutator under another name.
  const isProjectCode = /^class\b/.test(String(variables.values[name])) || variables.isFunctionLiteral(name);
  return !isProjectCode && !variables.isBuilder(name) && !variables.isCommonJsModule(name);
}

export function isWrite(node: AnyNode, variables: Variables): boolean {
  if (node.type === "CallExpression" || node.type === "NewExpression") {
    // A mutator that is passed as a callback, as in `pairs.reduce(Object.assign)`, is called too.
    const passesMutator = node.arguments.some(
      (argument) =>
        argument.type === "MemberExpression" && /^(set|add|push|delete|assign)$/.test(getStaticKey(argument) ?? ""),
    );
    return passesMutator || isWritingCall(node.callee, node.arguments[0], variables);
  }
  if (node.type === "TaggedTemplateExpression") return isWritingCall(node.tag, undefined, variables);
  const target = getWriteTarget(node);
  if (!target) return false;
  if (target.type === "MemberExpression") {
    // Variables are covered by the value that is read, whoever set it. The exception is TZ, which `Date` reads.
    return isEnvironment(target.object) ? getStaticKey(target) === "TZ" : !isFreshObject(target.object, variables);
  }
  const isDefinition = (variables.program.statements.get(node) ?? []).length > 0;
  if (isDefinition) return listNodes(target).some((descendant) => descendant.type === "MemberExpression");
  return !isReference(target) || !isInDeclaringCall(target);
}

/** Whether `node` gives write access to a built-in object, such as `Math` or `String.prototype`. */
export function exposesBuiltIn(node: AnyNode, variables: Variables): boolean {
  const parent = getParent(node);
  if (node.type === "MemberExpression" && /^(__proto__|getPrototypeOf|constructor)$/.test(getStaticKey(node) ?? "")) {
    return Object(parent).property?.name !== "name";
  }
  if (!parent || !isBuiltInReference(getMemberRoot(node), variables)) return false;
  if (getWriteTarget(parent) === node) return isWrite(parent, variables);
  const isObject = getStaticKey(node) === "prototype" || /^[A-Z][a-zA-Z]+$/.test(Object(node).name ?? "");
  if (!isObject || /^(NaN|Infinity)$/.test(Object(node).name)) return false;
  if (parent.type === "CallExpression") {
    return parent.arguments[0] === node && !READ_ONLY_METHODS.has(getStaticKey(parent.callee) ?? "");
  }
  return !/^(Member|New|Binary|Unary|Class)/.test(parent.type);
}
