// Builds a call of DuckDB's JSON reader, for files that `planDirectJsonScan` has accepted.

import { formatFileList, quoteIdentifier, quoteLiteral } from "../../sql/quote.ts";
import { deduplicate, groupBy } from "../../util/collections.ts";
import { assertDefined } from "../../util/errors.ts";
import { buildCaseSql } from "../convert/expressions.ts";
import type { FileSpec } from "../file-spec.ts";
import { type JsonPath, type JsonStructure, listFileColumns, listPositionalNames, type Scan } from "../layout.ts";
import { canBeStructKeys } from "./fast-path-check.ts";

interface Leaf {
  readonly path: JsonPath;
  readonly type: string;
}

const formatJsonPointer = (path: JsonPath): string =>
  quoteLiteral(path.map((key) => `/${String(key).replaceAll("~", "~0").replaceAll("/", "~1")}`).join(""));

/** Returns the type to read the value at `depth` as, and a function that builds SQL to extract each leaf from it. */
function planExtraction(
  leaves: readonly Leaf[],
  depth: number,
): { type: string; extractLeaf(sql: string, leaf: Leaf): string } {
  const [leafType, ...otherTypes] = deduplicate(
    leaves.map(({ path, type }) => (path.length === depth ? type : undefined)),
  );
  if (leafType && otherTypes.length === 0) return { type: leafType, extractLeaf: (sql) => sql };
  const leavesByKey = groupBy(leaves, ({ path }) => path[depth]);
  if (!canBeStructKeys([...leavesByKey.keys()])) {
    const extractLeaf = (sql: string, { path, type }: Leaf) => {
      const extractArguments = `${sql}, ${formatJsonPointer(path.slice(depth))}`;
      return type === "JSON"
        ? `nullif(json_extract(${extractArguments}), 'null')`
        : `json_extract_string(${extractArguments})::${type}`;
    };
    return { type: "JSON", extractLeaf };
  }
  const children = new Map([...leavesByKey].map(([key, group]) => [String(key), planExtraction(group, depth + 1)]));
  return {
    type: `STRUCT(${[...children].map(([key, child]) => `${quoteIdentifier(key)} ${child.type}`).join(", ")})`,
    extractLeaf: (sql, leaf) => {
      const key = String(leaf.path[depth]);
      return assertDefined(children.get(key), "struct member").extractLeaf(
        `struct_extract(${sql}, ${quoteLiteral(key)})`,
        leaf,
      );
    },
  };
}

export function scanJson(
  paths: readonly string[],
  structure: JsonStructure,
  numeric: readonly boolean[],
  spec: FileSpec,
): Scan {
  const columns = listFileColumns(spec).map(({ type }, index) => {
    const readType = type === "JSON" ? type : numeric[index] ? "DOUBLE" : "VARCHAR";
    return { readType, leaves: (structure.fields[index] ?? []).map((path) => ({ path, type: readType })) };
  });
  const allLeaves = columns.flatMap(({ leaves }) => leaves);
  const topLevelColumns = [...groupBy(allLeaves, ({ path }) => String(path[0]))].map(([key, group]) => ({
    key,
    ...planExtraction(group, 1),
  }));
  const extractLeaf = (leaf: Leaf): string => {
    const index = topLevelColumns.findIndex(({ key }) => key === leaf.path[0]);
    return assertDefined(topLevelColumns[index], "top-level column").extractLeaf(`c${index}`, leaf);
  };
  const settings = `hive_partitioning = false, records = true, compression = ${quoteLiteral(structure.compression)},
    format = ${quoteLiteral(structure.framing === "array" ? "array" : "newline_delimited")},
    columns = {${topLevelColumns.map(({ key, type }) => `${quoteIdentifier(key)}: ${quoteLiteral(type)}`).join(", ")}}`;
  const fields = columns.map(({ readType, leaves }) => {
    return leaves.length === 0 ? null : { sql: `coalesce(${leaves.map(extractLeaf)})`, type: readType };
  });
  // Reading a non-object as a STRUCT raises an error, so read every STRUCT even if the query does not use it.
  const structProbes = topLevelColumns.flatMap(({ type }, index) =>
    type.startsWith("STRUCT") ? [`hash(c${index}) = 0`] : [],
  );
  const checks = structProbes.map((probe) => [probe, `(${probe}) IS NOT NULL`] as const);
  return {
    from: `read_json(${formatFileList(paths)}, ${settings}) AS file(${listPositionalNames(topLevelColumns.length)})`,
    fields,
    // The checks are in the filter, so that scanning any one column raises the error that triggers a full scan.
    ...(checks.length > 0 && { filterSql: buildCaseSql(checks, "true") }),
  };
}
