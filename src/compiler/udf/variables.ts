// The top-level variables of a loaded bundle: where each is defined, and what kind of value it has.
import { types } from "node:util";
import type { AnyNode } from "acorn";
import * as builders from "../../definition/builders.ts";
import { getOrCreate } from "../../util/collections.ts";
import { getAssignedValue, getCalleeName, type Program } from "./program.ts";
import { isFunction, listBoundNames } from "./syntax.ts";
import { findScope, getStaticKey, getWriteTarget, isReference, listNodes } from "./tree.ts";

const BUILDERS = new Set<unknown>(Object.values(builders));

const DATA_PROTOTYPES = new Set<unknown>([
  null,
  ...[Object, Array, Map, Set, Date, RegExp, URL, Buffer].map((type) => type.prototype),
]);

/** Whether no code can run through `value`: it holds no function, accessor or instance of another class. */
function isPlainData(value: unknown, visited = new Set<unknown>()): boolean {
  if (typeof value === "function") return false;
  if (typeof value !== "object" || value === null || visited.has(value)) return true;
  if (types.isProxy(value) || !DATA_PROTOTYPES.has(Object.getPrototypeOf(value))) return false;
  if (value instanceof URL || Buffer.isBuffer(value)) return true;
  visited.add(value);
  const entries = value instanceof Map || value instanceof Set ? [...value] : [];
  return (
    entries.every((entry) => isPlainData(entry, visited)) &&
    Reflect.ownKeys(value).every((key) => {
      const descriptor = Reflect.getOwnPropertyDescriptor(value, key) ?? {};
      return "value" in descriptor && isPlainData(descriptor.value, visited);
    })
  );
}

/** Whether a function has no property beyond those that every function starts with. */
const isBareFunction = (value: unknown): boolean =>
  typeof value === "function" &&
  Reflect.ownKeys(value).every((key) => /^(length|name|prototype)$/.test(String(key))) &&
  (!value.prototype ||
    (Reflect.ownKeys(value.prototype).length <= 1 && Object.getPrototypeOf(value.prototype) === Object.prototype));

export class Variables {
  private readonly definitions = new Map<string, AnyNode[]>();
  private readonly reassigned = new Set<string>();
  private readonly propertyNames = new Set<string | undefined>();
  private readonly plainData = new Map<string, boolean>();

  /** `values` are those after the load and before the first call of any `map` function. */
  constructor(
    readonly program: Program,
    readonly values: Readonly<Record<string, unknown>>,
  ) {
    for (const [statement, names] of program.statements) {
      for (const name of names) getOrCreate(this.definitions, name, () => []).push(statement);
      for (const node of listNodes(statement)) {
        const isMethod =
          node.type === "MethodDefinition" || (/^Property/.test(node.type) && isFunction(Object(Object(node).value)));
        if (isMethod) this.propertyNames.add(getStaticKey(node));
        const written = node === statement && names.length > 0 ? undefined : getWriteTarget(node);
        if (written?.type === "MemberExpression") this.propertyNames.add(getStaticKey(written));
        if (written && isReference(written) && findScope(written)) continue;
        for (const name of listBoundNames(written)) this.reassigned.add(name);
      }
    }
  }

  getDefinitions(name: string): readonly AnyNode[] {
    return this.definitions.get(name) ?? [];
  }

  /** Whether it is a variable of the project, and not an import, a global or a helper of esbuild. */
  isDeclared(name: string): boolean {
    return this.definitions.has(name) || this.program.getStatements(name) !== undefined;
  }

  /** Whether the project may define a method of this name. */
  definesMethod(name: string): boolean {
    return this.propertyNames.has(name);
  }

  /** Whether anything but a top-level definition assigns it. */
  isReassigned(name: string): boolean {
    return this.reassigned.has(name);
  }

  /** A variable is undefined until its module has run, which a dynamic import delays until the function is called. */
  isInitialized(name: string): boolean {
    return Object.hasOwn(this.values, name) && this.values[name] !== undefined;
  }

  holdsPlainData(name: string): boolean {
    return getOrCreate(this.plainData, name, () => this.isInitialized(name) && isPlainData(this.values[name]));
  }

  holdsPrimitive(name: string): boolean {
    return this.isInitialized(name) && Object(this.values[name]) !== this.values[name];
  }

  /** Whether it is defined once, as a function literal. */
  isFunctionLiteral(name: string): boolean {
    const [definition, ...others] = this.getDefinitions(name);
    return definition !== undefined && others.length === 0 && isFunction(getAssignedValue(definition));
  }

  /** Whether it is one of fde's builders, which copy their arguments and call no function among them. */
  isBuilder(name: string): boolean {
    return BUILDERS.has(this.values[name]);
  }

  isCommonJsModule(name: string): boolean {
    return this.getDefinitions(name).some((definition) => getCalleeName(getAssignedValue(definition)) === "__commonJS");
  }

  /** Whether a statement other than its definitions can change what it holds. */
  isMutable(name: string): boolean {
    if (this.isReassigned(name)) return true;
    if (this.isBuilder(name)) return false;
    return !this.holdsPrimitive(name) && !(this.isFunctionLiteral(name) && isBareFunction(this.values[name]));
  }
}
