import type { Engine } from "../../engine/engine.ts";
import type { Column } from "../../engine/types.ts";
import { encodeColumn } from "../../lake/manifest-codec.ts";
import { buildParquetScanSql, formatFileList, quoteLiteral } from "../../sql/quote.ts";
import { deduplicate, groupBy } from "../../util/collections.ts";
import { bisectDataErrors, mapConcurrently } from "../../util/concurrency.ts";
import { assertDefined } from "../../util/errors.ts";
import { hashJson } from "../../util/hash.ts";
import { listLeafTypes, mapLeaves } from "../convert/leaves.ts";
import { INT96_TYPE, isNanosecondInstant } from "../convert/nanosecond-instants.ts";
import { getStructFields, getTypeKind } from "../convert/types.ts";
import type { FileSpec } from "../file-spec.ts";
import {
  type Inspection,
  listFileColumns,
  listPositionalNames,
  type ParquetLayout,
  type Scan,
  type SqlValue,
} from "../layout.ts";
import { rejectFile } from "../limits.ts";
import { createNestedFieldTest, matchFields, requireFields } from "../match.ts";
import { containsWideDecimal, formatWideDecimal, isWideDecimal, MAX_NATIVE_PRECISION } from "./wide-decimals.ts";

interface SchemaNode extends Column {
  readonly file: string;
  readonly children: number;
  readonly physicalType: string | null;
  readonly precision: number;
  readonly scale: number;
}

type Field = NonNullable<ParquetLayout["fields"][number]> & { readonly name: string };

export const formatCorruptParquetError = (cause: string): string =>
  `it is not a valid Parquet file (${cause.split("\n", 1)[0]}). Deliver it again.`;

/** Returns the type of a leaf whose values DuckDB's own type would misrepresent. */
function getExactType({ physicalType, precision, scale }: SchemaNode): string | undefined {
  if (physicalType === "INT96") return INT96_TYPE;
  return precision > MAX_NATIVE_PRECISION ? `DECIMAL(${precision},${scale})` : undefined;
}

/** Lists the top-level columns. A footer lists its schema tree depth first, from the root. */
function listTopLevelColumns(nodes: readonly SchemaNode[]): Column[] {
  const columns: (Column & { leaves: SchemaNode[] })[] = [];
  // The count of pending descendants at which the current VARIANT, a single leaf of its column's type, ends.
  let [pendingDescendants, variantEnd] = [0, Infinity];
  for (const node of nodes.slice(1)) {
    if (pendingDescendants <= variantEnd) variantEnd = Infinity;
    if (pendingDescendants === 0) columns.push({ name: node.name, type: node.type, leaves: [] });
    else pendingDescendants--;
    if (variantEnd === Infinity && (node.children === 0 || node.type === "VARIANT")) {
      columns.at(-1)?.leaves.push(node);
      variantEnd = pendingDescendants;
    }
    pendingDescendants += node.children;
  }
  return columns.map(({ name, type, leaves }) => {
    const exactTypes = leaves.map(getExactType);
    if (!exactTypes.some(Boolean)) return { name, type };
    return {
      name,
      type: mapLeaves({ sql: "NULL", type }, (leaf) => ({ ...leaf, type: exactTypes.shift() ?? leaf.type })).type,
    };
  });
}

/** The type of an INT96 in a file that DuckDB cannot read as structs. The value is a TIMESTAMP in UTC. */
const MICROSECOND_INT96_TYPE = "TIMESTAMP_INT96_US";

const containsInt96 = ({ type }: Column): boolean =>
  type.includes(INT96_TYPE) && listLeafTypes(type).includes(INT96_TYPE);

/** Builds a scan that gives each INT96 of `columns` the representation of its type. */
export const buildInputScanSql = (paths: readonly string[], columns: readonly Column[]): string =>
  columns.some(containsInt96)
    ? `read_parquet(${formatFileList(paths)}, hive_partitioning = false, int96_as = 'struct')`
    : buildParquetScanSql(paths);

/** Converts a leaf whose type exists only in a layout, other than `INT96_TYPE`, to a DuckDB type. */
export const decodeLeaf = (leaf: SqlValue): SqlValue | undefined =>
  leaf.type === MICROSECOND_INT96_TYPE
    ? { sql: `timezone('UTC', ${leaf.sql})`, type: "TIMESTAMP WITH TIME ZONE" }
    : formatWideDecimal(leaf);

/**
 * Reads a file's INT96s to the microsecond if one is outside the years -4000 to 200000. Spark stores such a value with a
 * negative Julian day, on which DuckDB's struct reader raises a fatal error that invalidates the database.
 */
async function adjustInt96Types(engine: Engine, path: string, columns: Column[]): Promise<Column[]> {
  const nullifyExtreme = ({ sql, type }: SqlValue) =>
    type === INT96_TYPE ? { sql: `if(year(${sql}) BETWEEN -4000 AND 200000, ${sql}, NULL)`, type } : undefined;
  const conditions = columns.flatMap((column, index) =>
    containsInt96(column)
      ? [`(${mapLeaves({ sql: `c${index}`, type: column.type }, nullifyExtreme).sql}) IS DISTINCT FROM c${index}`]
      : [],
  );
  if (conditions.length === 0) return columns;
  const extremeRows = await engine.queryRows(
    `SELECT 1 FROM ${buildParquetScanSql([path])} AS file(${listPositionalNames(columns.length)}) WHERE ${conditions.join(" OR ")} LIMIT 1`,
  );
  if (extremeRows.length === 0) return columns;
  const retype = (leaf: SqlValue) => (leaf.type === INT96_TYPE ? { ...leaf, type: MICROSECOND_INT96_TYPE } : undefined);
  return columns.map(({ name, type }) => ({ name, type: mapLeaves({ sql: "NULL", type }, retype).type }));
}

/** Returns each file's columns, or an error message. With `fullScan`, every page is read too. */
export function readParquetSchemas(engine: Engine, paths: readonly string[], fullScan: boolean) {
  const readBatch = async (batch: readonly string[]): Promise<(Column[] | string)[]> => {
    if (batch.length === 0) return [];
    const nodes = await engine.queryRows<SchemaNode>(
      `SELECT file_name AS file, name, duckdb_type AS type, coalesce(num_children, 0)::INTEGER AS children,
         s.type AS "physicalType", coalesce(precision, 0)::INTEGER AS precision, coalesce(scale, 0)::INTEGER AS scale
       FROM parquet_schema(${formatFileList(deduplicate(batch))}) AS s ORDER BY file_name, column_id`,
    );
    for (const path of fullScan ? batch : []) {
      await engine.run(`SELECT max(hash(COLUMNS(*))) FROM ${buildParquetScanSql([path])}`);
    }
    const nodesByFile = groupBy(nodes, (node) => node.file);
    return mapConcurrently(batch, 1, (path) =>
      adjustInt96Types(engine, path, listTopLevelColumns(assertDefined(nodesByFile.get(path), "Parquet schema"))),
    );
  };
  return bisectDataErrors(paths, readBatch, (_, message) => formatCorruptParquetError(message));
}

export async function readParquetSchema(engine: Engine, path: string): Promise<Column[]> {
  const schema = assertDefined((await readParquetSchemas(engine, [path], false))[0], "Parquet schema");
  return typeof schema === "string" ? rejectFile(schema) : schema;
}

export function inspectParquet(schema: readonly Column[], spec: FileSpec): Inspection {
  const columns = listFileColumns(spec);
  const hasNestedField = createNestedFieldTest(columns);
  const expandField = (field: Field): Field[] => {
    const members =
      getTypeKind(field.type) === "struct" && hasNestedField(field.name) ? getStructFields(field.type) : [];
    const nestedFields = members.map(({ name, type }) => {
      return { columnIndex: field.columnIndex, name: `${field.name}.${name}`, path: [...field.path, name], type };
    });
    return [field, ...nestedFields.flatMap(expandField)];
  };
  const allFields = schema.flatMap((column, columnIndex) => expandField({ ...column, columnIndex, path: [] }));
  const names = allFields.map(({ name }) => name);
  const fieldIndexes = matchFields(names, columns);
  const undeclared = names.filter((name, index) => !fieldIndexes.includes(index) && !hasNestedField(name));
  requireFields(columns, (index) => fieldIndexes[index] !== null, undeclared);
  const fields = fieldIndexes.map((index) => allFields[index ?? -1] ?? null);
  const leafTypes = fields.flatMap((field) => (field ? listLeafTypes(field.type) : []));
  const isRevised =
    leafTypes.some((type) => isNanosecondInstant(type) || isWideDecimal(type) || type === MICROSECOND_INT96_TYPE) ||
    undefined;
  return {
    layout: { format: "parquet", schema: hashJson(schema.map(encodeColumn)), width: schema.length, fields, isRevised },
    undeclared,
  };
}

export const needsUnannotatedCopy = ({ fields, isRevised }: ParquetLayout): boolean =>
  Boolean(isRevised) && fields.some((field) => field && containsWideDecimal(field.type));

/** If `needsUnannotatedCopy(layout)`, `paths` must be such copies. */
export function scanParquet(paths: readonly string[], layout: ParquetLayout): Scan {
  const buildExtractSql = (sql: string, name: string) => `struct_extract(${sql}, ${quoteLiteral(name)})`;
  return {
    from: `${buildInputScanSql(
      paths,
      layout.fields.filter((field) => field !== null),
    )} AS file(${listPositionalNames(layout.width)})`,
    fields: layout.fields.map(
      (field) =>
        field &&
        mapLeaves({ sql: field.path.reduce(buildExtractSql, `c${field.columnIndex}`), type: field.type }, decodeLeaf),
    ),
    ordinal: "file_row_number::BIGINT + 1",
  };
}
