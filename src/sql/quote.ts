// Every identifier and value that is inserted into SQL text is quoted by this module.

export const quoteIdentifier = (name: string): string => `"${name.replaceAll('"', '""')}"`;

export const quoteIdentifiers = (names: readonly string[]): string => names.map(quoteIdentifier).join(", ");

/** Quotes `text` as a string literal. SQL text cannot contain a NUL, so each one is concatenated as `chr(0)`. */
export function quoteLiteral(text: string): string {
  const quoted = `'${text.replaceAll("'", "''")}'`;
  return text.includes("\0") ? `(${quoted.replaceAll("\0", "' || chr(0) || '")})` : quoted;
}

/**
 * Escapes the glob characters in `path`. DuckDB treats a backslash in a pattern as a separator, so no pattern matches a
 * POSIX path that contains one. Such a path is not escaped, because DuckDB reads a pattern with no match literally.
 */
const escapeGlob = (path: string): string => (/^\/.*\\/s.test(path) ? path : path.replace(/[*?[]/g, "[$&]"));

/** Formats `paths` as a list for DuckDB's readers, which would otherwise expand `*`, `?` and `[` as globs. */
export function formatFileList(paths: readonly string[]): string {
  // A view lists every partition, and one search of the joined paths is much faster than several searches of each.
  const needsNoEscaping = paths.length > 0 && !/[*?['\0]/.test(paths.join());
  return needsNoEscaping
    ? `['${paths.join("', '")}']`
    : `[${paths.map((path) => quoteLiteral(escapeGlob(path))).join(", ")}]`;
}

/** Formats a glob that matches the literal `prefix`, followed by `pattern`. */
export const formatGlob = (prefix: string, pattern: string): string => quoteLiteral(escapeGlob(prefix) + pattern);

/**
 * Builds a `read_parquet` call that reads `columns` by name, as null where a file lacks one, and has each file's path as
 * `filename`. It renames the columns, since one may have that name. `items` are select items that restore their names.
 */
export function buildNamedScanSql(filesSql: string, columns: readonly { name: string; type: string }[]) {
  const entries = columns.map(
    ({ name, type }, index) =>
      `${quoteLiteral(name)}: {name: 'c${index}', type: ${quoteLiteral(type)}, default_value: NULL}`,
  );
  return {
    items: columns.map(({ name }, index) => `c${index} AS ${quoteIdentifier(name)}`),
    scanSql: `read_parquet(${filesSql}, filename = true, hive_partitioning = false, schema = MAP {${entries.join(", ")}})`,
  };
}

/** Builds a `read_parquet` call for `paths` that derives no columns from their directory names. */
export const buildParquetScanSql = (paths: readonly string[]): string =>
  `read_parquet(${formatFileList(paths)}, hive_partitioning = false)`;

/** Formats `values` as one string literal, which DuckDB parses much faster than a list of integer literals. */
export const formatIntegerList = (values: readonly number[]): string => `'[${values.join(",")}]'::INTEGER[]`;

/** Builds SQL for `values[indexSql]`, zero-based. If all values are equal, returns a constant, which is cheaper to plan and run. */
export function buildIntegerLookupSql(values: readonly number[], indexSql: string): string {
  const [first = 0] = values;
  return values.every((value) => value === first)
    ? `(${first})::INTEGER`
    : `(${formatIntegerList(values)})[${indexSql} + 1]`;
}

/** Builds a query that has `columns` and no rows. */
export const buildEmptyRelationSql = (columns: readonly { name: string; type: string }[]): string =>
  `SELECT ${columns.map(({ name, type }) => `NULL::${type} AS ${quoteIdentifier(name)}`).join(", ")} WHERE false`;

/** Builds an expression that describes a row's key in a message, such as `id = 7, day = NULL`. */
export const buildKeyDescriptionSql = (keyColumns: readonly { name: string; sql: string }[]): string =>
  keyColumns
    .map(({ name, sql }) => `${quoteLiteral(`${name} = `)} || coalesce((${sql})::VARCHAR, 'NULL')`)
    .join(" || ', ' || ");
