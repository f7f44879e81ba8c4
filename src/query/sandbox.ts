// Sandboxes SQL from a user who may read only the lake's tables. There are two layers: a check of the query's AST, and
// restrictions on the engine's file access.

import { ENVIRONMENT_FUNCTIONS, getFunctionName, PURE_TABLE_FUNCTIONS } from "../compiler/analysis/functions.ts";
import { findTableRefs, getTableName } from "../compiler/analysis/references.ts";
import { isQuery, listDescendants, type Node, parseQuery } from "../engine/ast.ts";
import { Engine } from "../engine/engine.ts";
import { formatFileList, quoteLiteral } from "../sql/quote.ts";
import { FdeError } from "../util/errors.ts";
import { createUnknownViewError } from "./query.ts";

/** Matches DuckDB's catalog, and a function that binds SQL from a string, which the AST does not show. */
const INTERNAL_NAME_PATTERN = /^(duckdb_|pg_|sqlite_|pragma_|json_serialize_plan$)/;

/** The other query nodes, such as COPY and DELETE, write. DuckDB accepts them in a CTE of a SELECT. */
const READING_NODE_PATTERN = /^(SELECT|SET_OPERATION|RECURSIVE_CTE|CTE)_NODE$/;

/** Returns the construct of `node` that the sandbox forbids, if any. */
function describeViolation(node: Node, views: readonly string[]): string | undefined {
  if (isQuery(node) && !READING_NODE_PATTERN.test(node.type ?? "")) return node.type?.replace(/_.*/, "");
  const functionName = getFunctionName(node);
  if (ENVIRONMENT_FUNCTIONS.has(functionName) || INTERNAL_NAME_PATTERN.test(functionName))
    return `${functionName}(...)`;
  if (node.type === "TABLE_FUNCTION" && !PURE_TABLE_FUNCTIONS.has(getFunctionName(node.function ?? {})))
    return `${getFunctionName(node.function ?? {})}(...)`;
  if (node.type === "SHOW_REF" && node.table_name) return "SHOW";
  // Reject the name even if a CTE has it: in the anchor of a recursive CTE it would still refer to the catalog.
  const table = node.type === "BASE_TABLE" ? getTableName(node) : "";
  return (INTERNAL_NAME_PATTERN.test(table) || /[./\\]/.test(table)) && !views.includes(table)
    ? `"${table}"`
    : undefined;
}

/** Throws a usage error unless `sql` is a single query that reads only `views`. */
export async function assertQueryAllowed(engine: Engine, sql: string, views: readonly string[]): Promise<void> {
  assertTreeAllowed(await parseQuery(engine, sql), views, "The console");
}

/** Like `assertQueryAllowed`, for a parsed query. `subject` names the sandbox in the error message. */
export function assertTreeAllowed(tree: Node, views: readonly string[], subject: string): void {
  for (const node of listDescendants(tree)) {
    const violation = describeViolation(node, views);
    if (violation)
      throw new FdeError(
        "usage",
        `${subject} reads only the lake's tables, so ${violation} is not allowed. Use "fde query" for it.`,
        { code: "PERMISSION_DENIED" },
      );
  }
  const unknownTable = findTableRefs(tree).find((table) => !views.includes(getTableName(table)));
  if (unknownTable) throw createUnknownViewError(getTableName(unknownTable), views);
}

/** Creates an engine for a process that may use `megabytes`. The empty `tempDir` disables spilling, so it writes nothing. */
export const createSandboxEngine = (timezone: string, megabytes: number): Engine =>
  new Engine({ timezone, tempDir: "", memoryLimit: `${megabytes * 0.75}MB` });

/** Restricts `engine` to the files at `paths`, and prevents any later change of its settings. */
export function lockConfiguration(engine: Engine, paths: readonly string[]): Promise<void> {
  return engine.run(
    // A path is checked both as the glob that names it and as itself.
    `SET allowed_paths = ${formatFileList(paths)} || [${paths.filter((path) => /[*?[]/.test(path)).map(quoteLiteral)}]::VARCHAR[];
    SET autoload_known_extensions = false; SET enable_external_access = false; SET lock_configuration = true`,
  );
}
