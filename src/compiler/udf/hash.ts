// The hash of a user's function has two parts. The first, computed here, is the code that the function reaches by name.
// A top-level variable counts by its code, so a start time or a cache that fills up changes nothing. A variable of an
// enclosing function counts by its value, since one macro gives many functions with the same code. The second part is
// everything else that can affect the function (dependencies.ts). It is appended only if it is not empty, so the
// encoding of the first part alone must never change: lakes store its hash.
import { realpathSync } from "node:fs";
import { pathToFileURL } from "node:url";
import type { AnyNode } from "acorn";
import type { LoadTrace } from "../../definition/loader/load-trace.ts";
import { getOrCreate } from "../../util/collections.ts";
import { assertDefined, throwUsageError } from "../../util/errors.ts";
import { computeHash } from "../../util/hash.ts";
import type { HashedFunction } from "../stored-hash-inputs.ts";
import { createDependencyCollector } from "./dependencies.ts";
import { parseProgram } from "./program.ts";
import { inspectScopes, type Scopes } from "./scopes.ts";
import { canonicalizeNode, parseModule } from "./syntax.ts";
import type { Closure } from "./tree.ts";

/** Parses the source of a function. The source of a method is valid only inside an object literal. */
function parseFunction(text: string): AnyNode {
  try {
    return assertDefined(parseModule(`(${text})`)[0], "parsed function");
  } catch {
    return assertDefined(parseModule(`({${text}})`)[0], "parsed method");
  }
}

function listContents(value: object): unknown[] | undefined {
  if (value instanceof Date) return ["Date", value.getTime()];
  if (value instanceof RegExp || value instanceof URL) return [value.constructor.name, String(value)];
  if (Array.isArray(value) || value instanceof Set) return [value.constructor.name, ...value];
  if (value instanceof Map) return ["Map", ...[...value].flat()];
  const isPlain = [Object.prototype, null].includes(Object.getPrototypeOf(value));
  return isPlain ? ["Object", ...Object.entries(value).flat()] : undefined;
}

/** `code` is the bundle that contains the functions. */
export function createFunctionHasher(dir: string, code: string, trace: LoadTrace): (fn: unknown) => Promise<string> {
  const program = parseProgram(code);
  const collectDependencies = createDependencyCollector(dir, program, trace);
  const projectRoots = [pathToFileURL(realpathSync(dir)).href, realpathSync(dir)];
  const replaceProjectRoots = (_: string, value: unknown): unknown =>
    typeof value === "string" ? projectRoots.reduce((text, root) => text.replaceAll(root, "."), value) : value;

  return async (fn) => {
    // Variables and objects are numbered in visit order, because esbuild renames variables that clash across files.
    const [variableIds, objectIds] = [new Map<string, number>(), new Map<object, number>()];
    const pendingEncoders: (() => unknown)[] = [];
    const [closures, reachedNames, hashedStatements] = [[] as Closure[], new Set<string>(), new Set<AnyNode>()];
    const functionProperties: unknown[] = [];
    let topLevel: Scopes["top"] = {};
    const encodeName = (name: string): unknown => {
      const statements = program.getStatements(name);
      reachedNames.add(name);
      for (const node of statements ?? []) hashedStatements.add(node);
      if (!statements) return program.foreign.get(name) ?? name;
      return getOrCreate(variableIds, name, () =>
        pendingEncoders.push(() => statements.map((node) => canonicalizeNode(node, encodeName))),
      );
    };
    const encodeValue = (value: unknown, name: string, top: Scopes["top"]): unknown => {
      if (Object(value) !== value) return [typeof value, String(value)];
      const variable = Object.keys(top).find((key) => top[key] === value);
      if (variable) return encodeName(variable);
      return getOrCreate(objectIds, Object(value), () =>
        pendingEncoders.push(() => encodeObject(Object(value), name, top)),
      );
    };
    const encodeObject = async (value: object, name: string, outerTopLevel: Scopes["top"]): Promise<unknown> => {
      if (typeof value === "function" && code.includes(String(value))) {
        const { inner, top } = await inspectScopes(value);
        const node = parseFunction(String(value));
        if (closures.push({ node, scopes: inner }) === 1) topLevel = top;
        for (const [key, item] of Object.entries(value)) {
          functionProperties.push([objectIds.get(value), key, encodeValue(item, `${name}.${key}`, top)]);
        }
        return canonicalizeNode(node, (freeName) => {
          const scope = inner.find((variables) => Object.hasOwn(variables, freeName));
          return scope ? encodeValue(scope[freeName], freeName, top) : encodeName(freeName);
        });
      }
      const hint = "Make it a constant at the top level of its file, and write fn as (row) => ... around it.";
      const contents =
        listContents(value) ?? throwUsageError(`fde cannot inspect "${name}" to detect changes to it. ${hint}`);
      return contents.map((item) => encodeValue(item, name, outerTopLevel));
    };
    encodeValue(fn, "fn", {});
    const encodings: unknown[] = [];
    for (const encode of pendingEncoders) encodings.push(await encode());
    const hashedCode = { closures, reachedNames, hashedStatements, variableIds, topLevel };
    const dependencies = [...functionProperties, ...collectDependencies(hashedCode)];
    const hashInput: HashedFunction = { forms: encodings, dependencies: dependencies };
    return computeHash(JSON.stringify(dependencies.length > 0 ? hashInput : hashInput.forms, replaceProjectRoots));
  };
}
