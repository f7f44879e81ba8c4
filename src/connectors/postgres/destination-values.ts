// Converts DuckDB's types and values to PostgreSQL's.

import type { Cell, Rows } from "../../engine/results.ts";
import type { Column } from "../../engine/types.ts";
import { formatJsonCell } from "../../query/row-text.ts";
import { quoteIdentifier } from "../../sql/quote.ts";
import { FdeError } from "../../util/errors.ts";

/** The PostgreSQL type for each DuckDB scalar type, as `format_type` prints it. */
const SCALAR_TYPES: Readonly<Record<string, string>> = {
  BOOLEAN: "boolean",
  TINYINT: "smallint",
  UTINYINT: "smallint",
  SMALLINT: "smallint",
  USMALLINT: "integer",
  INTEGER: "integer",
  UINTEGER: "bigint",
  BIGINT: "bigint",
  UBIGINT: "numeric(20,0)",
  HUGEINT: "numeric(39,0)",
  FLOAT: "real",
  DOUBLE: "double precision",
  VARCHAR: "text",
  JSON: "jsonb",
  BLOB: "bytea",
  UUID: "uuid",
  DATE: "date",
  TIME: "time without time zone",
  TIMESTAMP: "timestamp without time zone",
  "TIMESTAMP WITH TIME ZONE": "timestamp with time zone",
  // PostgreSQL's timestamp type would round to microseconds.
  TIMESTAMP_NS: "text",
};

const getScalarType = (type: string): string | undefined =>
  /^DECIMAL\([\d,]+\)$/.test(type) ? type.replace("DECIMAL", "numeric") : SCALAR_TYPES[type];

const getElementType = (type: string): string => type.replace(/\[\]$/, "");

/** Maps a list of scalars to an array, and any deeper type to `jsonb`, because an array cannot be ragged. */
export function toPostgresType(type: string): string {
  const scalar = getScalarType(getElementType(type));
  return scalar ? scalar + type.slice(getElementType(type).length) : "jsonb";
}

/**
 * Returns a select item for `encodeCopyText`. DuckDB formats scalars far faster than JavaScript, and handles infinite
 * dates.
 */
export function buildTextColumnSql({ name, type }: Column): string {
  const element = getElementType(type);
  const buildTextSql = (value: string): string => {
    if (element === "BLOB") return `'\\x' || hex(${value})`;
    if (!element.endsWith("ZONE")) return `${value}::VARCHAR`;
    // Format in UTC, because an offset in the project's time zone would lose its seconds.
    return `if(isfinite(${value}), make_timestamp(epoch_us(${value})) || '+00', ${value}::VARCHAR)`;
  };
  if (!getScalarType(element)) return quoteIdentifier(name);
  return element === type
    ? buildTextSql(quoteIdentifier(name))
    : `list_transform(${quoteIdentifier(name)}, lambda item: ${buildTextSql("item")})`;
}

const ESCAPES: Readonly<Record<string, string>> = { "\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t" };

const formatArrayItem = (item: unknown): string =>
  item === null ? "NULL" : `"${String(item).replace(/["\\]/g, "\\$&")}"`;

function createFieldEncoder({ name, type }: Column): (cell: Cell) => string {
  const isNested = !getScalarType(getElementType(type));
  const isJson = toPostgresType(type).startsWith("jsonb");
  return (cell) => {
    if (cell === null) return "\\N";
    const text = isNested
      ? formatJsonCell(cell)
      : Array.isArray(cell)
        ? `{${cell.map(formatArrayItem)}}`
        : String(cell);
    if (text.includes("\0") || (isJson && /(?<!\\)(\\\\)*\\u0000/.test(text))) {
      const fix = "Remove it in a model with replace(..., chr(0), ''), or send bytes with encode(...).";
      throw new FdeError(
        "data",
        `column "${name}" contains a NUL character, which PostgreSQL cannot store as text. ${fix}`,
      );
    }
    return text.replace(/[\\\n\r\t]/g, (character) => ESCAPES[character] ?? character);
  };
}

/** Encodes rows selected with `buildTextColumnSql` in the text format of COPY. */
export async function* encodeCopyText(columns: readonly Column[], { chunks }: Rows): AsyncGenerator<string> {
  const encoders = columns.map(createFieldEncoder);
  const encodeRow = (row: readonly Cell[]): string =>
    `${encoders.map((encode, index) => encode(row[index] ?? null)).join("\t")}\n`;
  for await (const chunk of chunks) yield chunk.map(encodeRow).join("");
}
