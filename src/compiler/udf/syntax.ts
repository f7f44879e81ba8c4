// Converts JavaScript to a canonical form that comments, layout and variable names do not affect.
import { type AnyNode, parse } from "acorn";

export const parseModule = (code: string) => parse(code, { ecmaVersion: "latest", sourceType: "module" }).body;

const isNode = (value: unknown): value is AnyNode => typeof value === "object" && value !== null && "start" in value;

export const isFunction = ({ type }: AnyNode): boolean => /Function(Declaration|Expression)$/.test(type);

/** Returns the variables that `pattern` binds. */
export function listBoundNames(pattern: AnyNode | null | undefined): string[] {
  switch (pattern?.type) {
    case "Identifier":
      return [pattern.name];
    case "ObjectPattern":
      return pattern.properties.flatMap((property) =>
        listBoundNames(property.type === "Property" ? property.value : property),
      );
    case "ArrayPattern":
      return pattern.elements.flatMap(listBoundNames);
    case "RestElement":
      return listBoundNames(pattern.argument);
    case "AssignmentPattern":
      return listBoundNames(pattern.left);
    default:
      return [];
  }
}

export const listChildNodes = (node: AnyNode): AnyNode[] => Object.values(node).flat().filter(isNode);

function listDeclaredNames(node: AnyNode): string[] {
  if (node.type === "VariableDeclaration") return node.declarations.flatMap(({ id }) => listBoundNames(id));
  if (node.type === "SwitchCase") return node.consequent.flatMap(listDeclaredNames);
  return node.type === "FunctionDeclaration" || node.type === "ClassDeclaration" ? listBoundNames(node.id) : [];
}

const listHoistedNames = (node: AnyNode): string[] =>
  listChildNodes(node).flatMap((child) =>
    child.type === "VariableDeclaration" && child.kind === "var"
      ? listDeclaredNames(child)
      : isFunction(child)
        ? []
        : listHoistedNames(child),
  );

/** Returns the variables whose scope is `node`. */
export function listLocalNames(node: AnyNode): string[] {
  const expressionNames =
    node.type === "FunctionExpression" || node.type === "ClassExpression" ? listBoundNames(node.id) : [];
  if ("params" in node) return [...expressionNames, ...node.params.flatMap(listBoundNames), ...listHoistedNames(node)];
  if (node.type === "CatchClause") return listBoundNames(node.param);
  return /^(Block|For|Switch|Static)/.test(node.type)
    ? listChildNodes(node).flatMap(listDeclaredNames)
    : expressionNames;
}

const FORMATTING_FIELD = /^(start|end|raw|shorthand|expression)$/;

/** Converts `root` to plain data. A local variable becomes a number, and `encodeFreeName` encodes any other. */
export function canonicalizeNode(root: AnyNode, encodeFreeName: (name: string) => unknown): unknown {
  let localCount = 0;
  const encodeNode = (value: unknown, outerScope: ReadonlyMap<string, number>): unknown => {
    if (Array.isArray(value)) return value.map((item) => encodeNode(item, outerScope));
    if (!isNode(value)) return value;
    if (value.type === "Identifier") return outerScope.get(value.name) ?? [encodeFreeName(value.name)];
    if (value.type === "Literal") return [typeof value.value, String(value.value)];
    if (value.type === "MetaProperty") return value.property.name;
    const locals = listLocalNames(value).map((name) => [name, localCount++] as const);
    const scope = locals.length > 0 ? new Map([...outerScope, ...locals]) : outerScope;
    const isComputed = "computed" in value && value.computed;
    // Absent and empty fields are left out, so that syntax which a later parser adds changes nothing.
    return Object.entries(value)
      .filter(([field, part]) => isNode(part) || (part && part.length !== 0 && !FORMATTING_FIELD.test(field)))
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .map(([field, part]) => {
        const isName = /^(key|property|label)$/.test(field) && !isComputed;
        return [field, isName ? String(part.name ?? part.value) : encodeNode(part, scope)];
      });
  };
  return encodeNode(root, new Map());
}

export function findFreeNames(node: AnyNode): Set<string> {
  const names = new Set<string>();
  canonicalizeNode(node, (name) => names.add(name));
  return names;
}
