// Resolves and assigns names as PostgreSQL does.
import { getFunctionName } from "../../../compiler/analysis/functions.ts";
import { listDescendants, listScopeNodes, type Node } from "../../../engine/ast.ts";
import { getIdentifier, type Token, tokenize } from "../../../sql/tokenizer.ts";
import { throwSqlError } from "../errors.ts";
import { getCastTypeName } from "./nodes.ts";

const SESSION_VALUE = /^(current_(user|role|catalog|schema)|session_user)$/;

/** PostgreSQL's names for the types, functions and operators that DuckDB's parser renames. */
const DISPLAY_NAMES = new Map(
  Object.entries({
    count_star: "count",
    trim: "btrim",
    integer: "int4",
    bigint: "int8",
    smallint: "int2",
    decimal: "numeric",
    double: "float8",
    float: "float4",
    boolean: "bool",
    operator_coalesce: "coalesce",
    array_constructor: "array",
    case_expr: "case",
  }),
);

/** Returns the text that replaces the token at `index`, for differences that the parse tree does not show. */
function translateToken(tokens: readonly Token[], index: number): string {
  const getWord = (offset: number): string => {
    const token = tokens[index + offset];
    return token ? (getIdentifier(token) ?? token.text) : "";
  };
  const { kind, text } = tokens[index] as Token;
  // DuckDB cannot parse `public.t.*`.
  const isSchemaPrefix = (offset: number): boolean =>
    getWord(offset + 1) === "." &&
    (getWord(offset) === "pg_catalog" || (getWord(offset) === "public" && getWord(offset + 3) === "."));
  if (isSchemaPrefix(0) || isSchemaPrefix(-1)) return "";
  if (kind !== "word") return text;
  if (getWord(0) === "similar" && getWord(1) === "to")
    throwSqlError("featureNotSupported", "fde serve does not support SIMILAR TO. Use ~ with a regular expression.");
  const isTypeName = getWord(-1) === "::" || (getWord(-1) === "as" && getWord(1) === ")");
  if (isTypeName && getWord(0) === "float" && getWord(1) !== "(") return "float8";
  return text.replace(/[A-Z]/g, (letter) => letter.toLowerCase());
}

/** Folds unquoted names to lower case, and removes the schema prefixes that DuckDB lacks. */
export function translateTokens(sql: string): string {
  const tokens = tokenize(sql);
  let [translated, offset] = ["", 0];
  for (const [index, token] of tokens.entries()) {
    translated += sql.slice(offset, token.offset) + translateToken(tokens, index);
    offset = token.offset + token.text.length;
  }
  return translated;
}

/** Removes the schema `public` from table names. A name that a CTE also has is qualified with DuckDB's `main`. */
export function resolveSchemas(tree: Node): void {
  const nodes = listDescendants(tree);
  const cteNames = new Set(nodes.flatMap((node) => node.cte_map?.map.map(({ key }) => key.toLowerCase()) ?? []));
  for (const node of nodes) {
    const [columnName = "", qualifiedName] = node.column_names ?? [];
    if (qualifiedName === undefined && SESSION_VALUE.test(columnName))
      throwSqlError("featureNotSupported", `${columnName} cannot be used in a query of the lake's tables`);
    const [schema, name = "", ...rest] = (node.type === "BASE_TABLE" && node.qualified_name?.path) || [];
    if (schema !== "public" || rest.length > 0) continue;
    const path = cteNames.has(name.toLowerCase()) ? ["main", name] : [name];
    Object.assign(node, { schema_name: path.at(-2) ?? "", qualified_name: { path } });
  }
}

function findColumnName(node: Node): string | undefined {
  if (node.column_names) return node.column_names.at(-1);
  if (node.subquery_type === "EXISTS") return "exists";
  const [item] = node.subquery_type === "SCALAR" ? (node.subquery?.node.select_list ?? []) : [];
  if (item) return item.alias || findColumnName(item);
  const childName = node.class === "CAST" && node.child ? findColumnName(node.child) : undefined;
  if (childName) return childName;
  const name = getCastTypeName(node) ?? getFunctionName(node);
  return DISPLAY_NAMES.get(name || (node.type?.toLowerCase() ?? "")) ?? (/^\w+$/.test(name) ? name : undefined);
}

/** Gives each expression in a select list the name that PostgreSQL would. DuckDB would name it by its translated SQL. */
export function nameColumns(tree: Node): void {
  for (const item of listDescendants(tree).flatMap((node) => node.select_list ?? [])) {
    const isExpanded = listScopeNodes(item).some((node) => node.class === "STAR");
    if (!item.alias && !item.column_names && !isExpanded) item.alias = findColumnName(item) ?? "?column?";
  }
}
