// Evaluates the expressions that name an environment variable, a file or a module, without running project code.
import { createRequire, isBuiltin } from "node:module";
import { basename, dirname, join, normalize, resolve } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import type { AnyNode, Identifier } from "acorn";
import { unwrapHook } from "../../definition/loader/input-hooks.ts";
import { listBoundNames } from "./syntax.ts";
import {
  type Closure,
  findDeclarator,
  findScope,
  getImportArgument,
  getParent,
  getRoot,
  getStaticKey,
  getWriteTarget,
  isReference,
  listNodes,
} from "./tree.ts";
import type { Variables } from "./variables.ts";

/** Every value that an expression can have. Undefined where that is not known. */
export type Values = readonly unknown[] | undefined;

const loadBuiltIn = createRequire(import.meta.url);
const PURE_FUNCTIONS = new Set<unknown>([
  basename,
  dirname,
  join,
  normalize,
  resolve,
  fileURLToPath,
  pathToFileURL,
  process.cwd,
  String,
  URL,
]);
const MAX_VALUE_COUNT = 1000;

/** Applies `compute` to every combination of operand values. Returns undefined if one is unknown or it throws. */
function mapCombinations(operands: readonly Values[], compute: (...values: unknown[]) => unknown): Values {
  let tuples: unknown[][] = [[]];
  for (const values of operands) {
    if (!values || tuples.length * values.length > MAX_VALUE_COUNT) return undefined;
    tuples = tuples.flatMap((tuple) => values.map((value) => [...tuple, value]));
  }
  try {
    return tuples.map((tuple) => unwrapHook(compute(...tuple)));
  } catch {
    return undefined;
  }
}

const mergeAlternatives = (alternatives: readonly Values[]): Values =>
  alternatives.includes(undefined) ? undefined : alternatives.flatMap((values) => values ?? []);

/** Throws for a property that is absent, and so may be set later, or whose getter may be project code. */
function readProperty(owner: unknown, key: unknown): unknown {
  if (owner === process.env) return process.env[String(key)];
  const descriptor = Object.getOwnPropertyDescriptor(owner, String(key));
  if (descriptor && ("value" in descriptor || /^(promises|process)$/.test(String(key))))
    return Object(owner)[String(key)];
  if (owner instanceof URL) return Reflect.get(owner, String(key));
  throw new TypeError(`${String(key)} is not a data property`);
}

export class ConstantEvaluator {
  private readonly inProgress = new Set<AnyNode>();

  /** `references` are the top-level variable references that can be evaluated once the project has loaded. */
  constructor(
    private readonly variables: Variables,
    private readonly closures: readonly Closure[],
    private readonly references: readonly Identifier[],
  ) {}

  evaluate(node: AnyNode | null | undefined): Values {
    if (!node || this.inProgress.has(node)) return undefined;
    this.inProgress.add(node);
    try {
      return this.evaluateNode(node)?.map(unwrapHook);
    } finally {
      this.inProgress.delete(node);
    }
  }

  /** Returns the possible keys of a member expression or of a property in a pattern. */
  evaluateKey(node: AnyNode): Values {
    const key = getStaticKey(node);
    return key === undefined ? this.evaluate(Object(node).property ?? Object(node).key) : [key];
  }

  private evaluateNode(node: AnyNode): Values {
    const specifier = Object(getImportArgument(node)).value;
    if (typeof specifier === "string") return isBuiltin(specifier) ? [loadBuiltIn(specifier)] : undefined;
    switch (node.type) {
      case "Literal":
        return [node.value];
      case "Identifier":
        return this.evaluateVariable(node);
      case "AwaitExpression":
        return this.evaluate(node.argument);
      case "ChainExpression":
        return this.evaluate(node.expression);
      case "TemplateLiteral": {
        const raw = node.quasis.map(({ value }) => value.cooked ?? "");
        return mapCombinations(
          node.expressions.map((part) => this.evaluate(part)),
          (...parts) => String.raw({ raw }, ...parts),
        );
      }
      case "BinaryExpression": {
        if (node.operator !== "+") return undefined;
        const operands = [this.evaluate(node.left), this.evaluate(node.right)];
        const isText = operands.some((values) => values?.every((value) => typeof value === "string"));
        return isText ? mapCombinations(operands, (left, right) => `${left}${right}`) : undefined;
      }
      case "LogicalExpression":
        return mergeAlternatives([this.evaluate(node.left), this.evaluate(node.right)]);
      case "ConditionalExpression":
        return mergeAlternatives([this.evaluate(node.consequent), this.evaluate(node.alternate)]);
      case "MemberExpression":
        return mapCombinations([this.evaluate(node.object), this.evaluateKey(node)], readProperty);
      case "CallExpression":
      case "NewExpression": {
        const [callee, ...others] = this.evaluate(node.callee) ?? [];
        if (typeof callee !== "function" || others.length > 0 || !PURE_FUNCTIONS.has(callee)) return undefined;
        const args = node.arguments.map((argument) => this.evaluate(argument));
        return mapCombinations(args, (...values) =>
          callee === URL ? Reflect.construct(URL, values) : callee(...values),
        );
      }
      default:
        return undefined;
    }
  }

  private evaluateVariable(identifier: Identifier): Values {
    const { name } = identifier;
    const scope = findScope(identifier);
    if (scope) return this.evaluateLocal(identifier, scope);
    const closure = this.closures.find(({ node }) => node === getRoot(identifier));
    const captured = closure?.scopes.find((variables) => Object.hasOwn(variables, name));
    if (captured) return [captured[name]];
    const imported = this.variables.program.imports.get(name);
    if (imported && isBuiltin(imported.specifier)) {
      const { specifier, exportName = "default" } = imported;
      return [exportName === "default" ? loadBuiltIn(specifier) : loadBuiltIn(specifier)[exportName]];
    }
    if (this.variables.isReassigned(name)) return undefined;
    if (this.variables.isInitialized(name)) return [this.variables.values[name]];
    const definitions = this.variables.getDefinitions(name);
    if (definitions.length === 0) return name in globalThis ? [Reflect.get(globalThis, name)] : undefined;
    return mergeAlternatives(
      definitions.map((node) => this.evaluateBinding(name, Object(node).left, Object(node).right)),
    );
  }

  private evaluateLocal(identifier: Identifier, scope: AnyNode): Values {
    const { name } = identifier;
    if (listNodes(scope).some((node) => listBoundNames(getWriteTarget(node)).includes(name))) return undefined;
    const declarator = findDeclarator(identifier);
    if (declarator) return this.evaluateBinding(name, declarator.id, declarator.init);
    // A parameter of a top-level function has the values that its callers pass, if it is only ever called directly.
    const index =
      "params" in scope ? scope.params.findIndex((parameter) => isReference(parameter) && parameter.name === name) : -1;
    const definition = getRoot(scope);
    const [functionName] = this.variables.program.statements.get(definition) ?? [];
    if (index < 0 || !functionName || (scope !== definition && getParent(scope) !== definition)) return undefined;
    const uses = this.references.filter((reference) => reference.name === functionName);
    return mergeAlternatives(
      uses.map((use) => {
        const call = getParent(use);
        return call?.type === "CallExpression" && call.callee === use
          ? this.evaluate(call.arguments[index])
          : undefined;
      }),
    );
  }

  /** Returns the values that `pattern = source` can assign to the variable `name`. */
  private evaluateBinding(name: string, pattern: AnyNode | undefined, source: AnyNode | null | undefined): Values {
    if (pattern?.type === "Identifier") return this.evaluate(source);
    if (pattern?.type !== "ObjectPattern") return undefined;
    const property = pattern.properties.find(
      (candidate) => candidate.type === "Property" && Object(candidate.value).name === name,
    );
    return property && mapCombinations([this.evaluate(source), this.evaluateKey(property)], readProperty);
  }
}
