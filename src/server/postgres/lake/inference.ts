// Infers the types of the parameters that a client has not declared, of quoted numbers and of sums.
import { getFunctionName } from "../../../compiler/analysis/functions.ts";
import { listDescendants, type Node, replaceNode, unparseQuery } from "../../../engine/ast.ts";
import type { Engine } from "../../../engine/engine.ts";
import { inferParameterTypes } from "../../../engine/prepared.ts";
import { fillParameters } from "../../../sql/tokenizer.ts";
import { hasErrorKind } from "../../../util/errors.ts";
import { throwSqlError } from "../errors.ts";
import { findTypeByOid, type PostgresType, type ScalarName, toPostgresType } from "../types.ts";
import { createCall, createConstant, createParameter, getAnyArray, getArguments, getStringLiteral } from "./nodes.ts";
import { getDuckDBType } from "./parameters.ts";

const UNKNOWN_OID = 705;
const MAX_PARAMETERS = 65_535;

const createScalarType = (scalar: ScalarName): PostgresType => ({ scalar, isArray: false });

/** Returns the zero-based index of the parameter `node`, or -1 for any other node. */
const getParameterIndex = (node: Node | undefined): number =>
  node?.class === "PARAMETER" ? Number(node.identifier) - 1 : -1;

function countParameters(tree: Node, declaredCount: number): number {
  let count = declaredCount;
  for (const { identifier = "" } of listDescendants(tree).filter((node) => node.class === "PARAMETER")) {
    if (!/^[1-9]\d*$/.test(identifier) || Number(identifier) > MAX_PARAMETERS)
      throwSqlError("undefinedParameter", `there is no parameter $${identifier}`);
    count = Math.max(count, Number(identifier));
  }
  return count;
}

function getDeclaredType(oid: number | undefined, index: number): PostgresType | undefined {
  if (!oid || oid === UNKNOWN_OID) return undefined;
  return (
    findTypeByOid(oid) ??
    throwSqlError("featureNotSupported", `parameter $${index + 1} has the unsupported type ${oid}. Send it as text.`)
  );
}

const isArithmetic = (node: Node): boolean => /^[*/%+-]$/.test(getFunctionName(node));

/** Returns the type that PostgreSQL gives an operand of `node`, where DuckDB would leave it unresolved. */
function getOperandType(node: Node): PostgresType | undefined {
  if (getFunctionName(node) === "||") return createScalarType("text");
  const hasIntegerOperand = getArguments(node).some(({ literal }) => literal?.kind === "INTEGER");
  return isArithmetic(node) && hasIntegerOperand ? createScalarType("int4") : undefined;
}

/** Returns true for a quoted fraction, which DuckDB would round to the type of the number that it is compared with. */
const isQuotedFraction = (node: Node): boolean => /^-?\d+\.\d+$/.test(getStringLiteral(node) ?? "");

const listComparedFractions = (tree: Node): Node[] =>
  listDescendants(tree)
    .filter(({ type }) => type?.startsWith("COMPARE_"))
    .flatMap((node) => Object.values(node).flat() as (Node | null)[])
    .filter((operand): operand is Node => operand !== null && isQuotedFraction(operand));

/**
 * Asks DuckDB for the types of the parameters of `probe` that `knownTypes` lacks, by index. Returns no types if the
 * query does not bind, because describing it will report that.
 */
async function inferMissingTypes(
  engine: Engine,
  probe: Node,
  knownTypes: readonly (PostgresType | undefined)[],
): Promise<Map<number, string | undefined>> {
  const usedIndexes = new Set(listDescendants(probe).map(getParameterIndex));
  const missingIndexes = [...usedIndexes].filter((index) => index >= 0 && !knownTypes[index]);
  const replacements = Object.fromEntries([
    ...knownTypes.map((type, index) => [index + 1, type && `CAST(NULL AS ${getDuckDBType(type)})`]),
    ...missingIndexes.map((index, position) => [index + 1, `$${position + 1}`]),
  ]);
  const sql = fillParameters(await unparseQuery(engine, probe), replacements);
  const inferred = await inferParameterTypes(engine, sql).catch((error) =>
    hasErrorKind(error, "data") ? undefined : Promise.reject(error),
  );
  return new Map(missingIndexes.map((index, position) => [index, inferred?.get(position + 1)]));
}

/** Infers the types of the parameters that `types` lacks, and of the compared fractions, which are numbered after them. */
async function probeTypes(
  engine: Engine,
  tree: Node,
  types: readonly (PostgresType | undefined)[],
): Promise<Map<number, PostgresType>> {
  const probe = structuredClone(tree);
  for (const [offset, node] of listComparedFractions(probe).entries())
    replaceNode(node, createParameter(types.length + offset + 1));
  const arrayIndexes = new Set<number>();
  for (const node of listDescendants(probe).toReversed()) {
    // DuckDB stops at a parameter that it cannot resolve, and these positions say nothing about a type.
    const operands = node.type?.startsWith("OPERATOR_IS_") ? node.children : node.select_list;
    for (const operand of operands ?? [])
      if (operand.class === "PARAMETER") replaceNode(operand, createConstant("NULL_LITERAL", ""));
    // An untyped operand takes the other operand's type, which DuckDB infers only for a comparison.
    const [left, right] = isArithmetic(node) ? getArguments(node) : [];
    if (left && right && (left.class === "PARAMETER") !== (right.class === "PARAMETER")) {
      const [parameter, operand] = left.class === "PARAMETER" ? [left, right] : [right, left];
      if (!types[getParameterIndex(parameter)]) replaceNode(node, createCall("nullif", operand, parameter));
    }
    const array = getAnyArray(node);
    const index = getParameterIndex(array);
    if (index < 0 || types[index]) continue;
    arrayIndexes.add(index);
    replaceNode(node, { class: "COMPARISON", type: "COMPARE_EQUAL", left: node.child, right: array });
  }
  const inferred = new Map<number, PostgresType>();
  for (const [index, type] of await inferMissingTypes(engine, probe, types)) {
    if (arrayIndexes.has(index)) inferred.set(index, toPostgresType(`${type ?? "VARCHAR"}[]`));
    else if (type) inferred.set(index, toPostgresType(type));
  }
  return inferred;
}

const listSums = (tree: Node): Node[] =>
  listDescendants(tree).filter((node) => getFunctionName(node) === "sum" && node.arguments?.length === 1);

/**
 * Gives each sum of integers PostgreSQL's type, which decides whether a division of it truncates: numeric for bigint
 * operands, and bigint for smaller ones. A parameter that is compared with the operand reveals the operand's type.
 */
export async function castIntegerSums(engine: Engine, tree: Node, types: readonly PostgresType[]): Promise<void> {
  const sums = listSums(tree);
  if (sums.length === 0) return;
  const probe = structuredClone(tree);
  for (const [offset, sum] of [...listSums(probe).entries()].reverse()) {
    const [operand = {}] = getArguments(sum);
    replaceNode(operand, createCall("nullif", operand, createParameter(types.length + offset + 1)));
  }
  const operandTypes = await inferMissingTypes(engine, probe, types);
  for (const [offset, sum] of [...sums.entries()].reverse()) {
    const operandType = operandTypes.get(types.length + offset) ?? "";
    if (/^(U?(TINYINT|SMALLINT)|INTEGER)$/.test(operandType)) replaceNode(sum, createCall("__to_bigint", sum));
    if (/^(UINTEGER|U?(BIGINT|HUGEINT))$/.test(operandType)) replaceNode(sum, createCall("__to_numeric", sum));
  }
}

/** Returns the type of each parameter. Also unquotes the fractions in `tree` that are compared with numbers. */
export async function resolveParameterTypes(
  engine: Engine,
  tree: Node,
  declaredOids: readonly number[],
): Promise<PostgresType[]> {
  const length = countParameters(tree, declaredOids.length);
  const types = Array.from({ length }, (_, index) => getDeclaredType(declaredOids[index], index));
  const argumentTypes = new Map<number, PostgresType>();
  for (const node of listDescendants(tree)) {
    for (const index of getArguments(node).map(getParameterIndex)) {
      if (index < 0 || getFunctionName(node) === "unnest") continue;
      types[index] ??= getOperandType(node);
      argumentTypes.set(index, createScalarType(isArithmetic(node) ? "numeric" : "text"));
    }
  }
  const fractions = listComparedFractions(tree);
  const inferred = new Map<number, PostgresType>();
  // The second probe reaches the parameters after an unresolved argument, which by then has its default type.
  for (const defaultTypes of [argumentTypes, undefined]) {
    const needsProbe = types.includes(undefined) || fractions.some((_, offset) => !inferred.has(length + offset));
    for (const [index, type] of needsProbe ? await probeTypes(engine, tree, types) : []) inferred.set(index, type);
    for (const index of types.keys()) types[index] ??= inferred.get(index) ?? defaultTypes?.get(index);
  }
  for (const [offset, node] of fractions.entries())
    if (/^(numeric|int\d)$/.test(inferred.get(length + offset)?.scalar ?? ""))
      replaceNode(node, createConstant("NUMERIC", getStringLiteral(node) ?? ""));
  return types.map((type) => type ?? createScalarType("text"));
}
