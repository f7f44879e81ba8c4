import { listDescendants, type Node } from "../../engine/ast.ts";
import type { Grain } from "../../time/period.ts";
import { throwUsageError } from "../../util/errors.ts";
import {
  CLOCK_FUNCTIONS,
  ENVIRONMENT_FUNCTIONS,
  getFunctionName,
  NONDETERMINISTIC_AGGREGATES,
  PURE_TABLE_FUNCTIONS,
  RANDOM_FUNCTIONS,
} from "./functions.ts";
import { getTableName } from "./references.ts";

const CLOCK_WORDS = /^(current_(date|time|timestamp)|localtime(stamp)?)$/i;

const PARAMETERS: Readonly<Record<Grain, readonly string[]>> = {
  hour: ["ds", "hour", "start", "end"],
  day: ["ds", "start", "end"],
  month: ["ds", "start", "end"],
  all: [],
};

function describeNondeterminism(node: Node): string | undefined {
  const [word = "", ...otherParts] = node.column_names ?? [];
  const name = otherParts.length === 0 && CLOCK_WORDS.test(word) ? word.toLowerCase() : getFunctionName(node);
  // In `born.age()`, the receiver counts as an argument.
  const operandCount = (node.arguments?.length ?? 0) + Number(/^(?!main\.|system\.).*\./.test(getTableName(node)));
  if (CLOCK_FUNCTIONS.has(name) || (name === "age" && operandCount === 1)) {
    return `${name} reads the clock, so a rebuild would give other rows. Use $ds, $start or $end`;
  }
  if (RANDOM_FUNCTIONS.has(name))
    return `${name} gives another value each time. Derive one from the row, with md5(...)`;
  if (ENVIRONMENT_FUNCTIONS.has(name)) return `${name} depends on the machine, not on the data. Write the value itself`;
  if (NONDETERMINISTIC_AGGREGATES.has(name))
    return `${name} depends on the order of rows. Use ${NONDETERMINISTIC_AGGREGATES.get(name)}`;
  if (node.sample) return "a sample gives other rows each time. Filter on md5_number(key) instead";
  if (node.type === "SHOW_REF") return "DESCRIBE, SHOW and SUMMARIZE cannot be part of a table";
  if (node.ref_type === "POSITIONAL") return "a POSITIONAL JOIN depends on the order of rows. Join on a key";
  if (node.ref_type === "NEAREST") {
    return "a NEAREST join picks any one of equally near rows. Use a LATERAL subquery with ORDER BY and LIMIT";
  }
  if (node.type === "TABLE_FUNCTION" && node.function && !PURE_TABLE_FUNCTIONS.has(getFunctionName(node.function))) {
    return `${getFunctionName(node.function)}(...) reads outside the project. Declare the data as an event or an entity, and read it by name`;
  }
  return undefined;
}

export const listParameters = (tree: Node): string[] =>
  listDescendants(tree).flatMap((node) => (node.class === "PARAMETER" ? [String(node.identifier).toLowerCase()] : []));

/** Throws a usage error if `tree` would make a partition depend on anything but its inputs and its period. */
export function checkDeterministic(tree: Node, grain: Grain): void {
  for (const node of listDescendants(tree)) {
    const reason = describeNondeterminism(node);
    if (reason) throwUsageError(`${reason}.`);
  }
  const validNames = PARAMETERS[grain];
  const invalidName = listParameters(tree).find((name) => !validNames.includes(name));
  if (invalidName === undefined) return;
  if (validNames.length === 0)
    throwUsageError(`$${invalidName} has no value here, since there is no period to take it from.`);
  throwUsageError(`$${invalidName} has no value at grain "${grain}". The parameters are $${validNames.join(", $")}.`);
}
