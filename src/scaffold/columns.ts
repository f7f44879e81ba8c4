// Infers a type for each field. Patterns in the values select candidate types, and the file reader verifies them.

import type { Engine } from "../engine/engine.ts";
import { isPartitionColumn } from "../graph/columns.ts";
import { formatColumnErrorPrefix } from "../readers/error-text.ts";
import { FileReader } from "../readers/reader.ts";
import { ROW_ERROR } from "../sql/internal-names.ts";
import { quoteIdentifier, quoteLiteral } from "../sql/quote.ts";
import type { TempFiles } from "../storage/temp-directory.ts";
import { assertDefined, FdeError } from "../util/errors.ts";
import { computeFileHash } from "../util/hash.ts";
import type { Field, Fields } from "./fields.ts";

export interface InferredColumn extends Field {
  readonly name: string;
  readonly type: string;
  /** The conversion error, if the column is text because every candidate type failed. */
  readonly conversionError?: string | undefined;
}

/** Converts `text` to lower-case words joined by underscores. */
export const toSnakeCase = (text: string): string =>
  text
    .normalize("NFKD")
    .replace(/\p{Diacritic}/gu, "")
    .normalize()
    .replace(/(\p{Ll}|\d)(\p{Lu})/gu, "$1_$2")
    .toLowerCase()
    .replace(/[^\p{L}\p{M}\d]+/gu, "_")
    .replace(/^_|_$/g, "");

function createColumnNames(fields: readonly Field[]): string[] {
  const names: string[] = [];
  for (const { field } of fields) {
    const snakeCaseName = toSnakeCase(field);
    const baseName = isPartitionColumn(snakeCaseName)
      ? `source_${snakeCaseName}`
      : /^\p{L}/u.test(snakeCaseName)
        ? snakeCaseName
        : `column_${snakeCaseName || names.length + 1}`;
    let name = baseName;
    for (let suffix = 2; names.includes(name); suffix++) name = `${baseName}_${suffix}`;
    names.push(name);
  }
  return names;
}

/** Column names whose digits are identifiers, not quantities, even if the sample has no leading zero. */
const IDENTIFIER_COLUMN = /(^|_)(zip|zipcode|postal|postcode|phone|mobile|fax|ssn|isbn|ean|upc|sku|fips)(_|$)/;

/** The first pattern that matches every value selects the candidate types, in order of preference. */
const TYPE_PATTERNS: readonly (readonly [pattern: string, types: readonly string[]])[] = [
  ["true|false|yes|no", ["BOOLEAN"]],
  [String.raw`[-+]?(0|[1-9]\d*)`, ["BIGINT"]],
  [
    String.raw`(\d{1,4}[-/.]\d\d?[-/.]\d{2,4}|\d\d?[- ]\pL{3,9}[- ]\d{2,4}|\pL{3,9} \d\d?,? \d{4})([T ,].*)?`,
    ["DATE", "TIMESTAMP"],
  ],
  [
    String.raw`[-+]?(0|[1-9]\d*([.,]\d{3})*)?([.,]\d+)?(e[-+]?\d+)?`,
    ["DECIMAL(18,2)", "DECIMAL(18,4)", "DOUBLE", "DECIMAL(38,18)"],
  ],
  [String.raw`\d\d?:\d\d(:\d\d(\.\d+)?)?`, ["TIME"]],
];

function buildPatternIndexSql(name: string): string {
  const value = `trim(${quoteIdentifier(name)})`;
  const nonNullFilter = `FILTER (lower(${value}) NOT IN ('', 'na', 'n/a', 'null', 'nan', '\\n'))`;
  const cases = TYPE_PATTERNS.map(
    ([pattern], index) =>
      `WHEN bool_and(regexp_full_match(${value}, ${quoteLiteral(pattern)}, 'i')) ${nonNullFilter} THEN ${index}`,
  );
  return `CASE ${cases.join(" ")} END`;
}

/** Returns the inferred columns, and a query that reads the sample's rows. `name` has the directories that supply fields. */
export async function inferColumns(
  engine: Engine,
  tempFiles: TempFiles,
  path: string,
  { fields, options }: Fields,
  name: string,
) {
  const reader = new FileReader(engine, tempFiles.directory);
  const file = { name, local: path, hash: await computeFileHash(path) };
  const buildSelectSql = async (columns: readonly InferredColumn[]): Promise<string> => {
    const readColumns = columns.map(({ name, type, field, occurrence }) => ({
      name,
      type,
      fields: [field],
      occurrence,
      optional: true,
      formats: [],
    }));
    const spec = { columns: readColumns, options, glob: "**", timezone: "UTC" };
    const inspection = assertDefined((await reader.inspect([file], spec, true))[0], "sample inspection");
    if ("problem" in inspection) throw new FdeError("data", inspection.problem);
    return reader.select([{ ...file, layout: inspection.layout }], spec, false);
  };
  const names = createColumnNames(fields);
  const baseColumns = fields.map((field, index) => ({
    ...field,
    name: assertDefined(names[index], "column name"),
    type: field.type ?? "VARCHAR",
  }));
  const statisticItems = names.flatMap((name, index) => [
    `${buildPatternIndexSql(name)} AS pattern${index}`,
    `max(length(regexp_replace(${quoteIdentifier(name)}, '\\D', '', 'g')))::INTEGER AS digits${index}`,
  ]);
  const [statistics = {}] = await engine.queryRows<Record<string, number | null>>(
    `SELECT ${statisticItems} FROM (SELECT COLUMNS(*)::VARCHAR FROM (${await buildSelectSql(baseColumns)}))`,
  );
  const candidateTypes = baseColumns.map(({ name }, index) => {
    const types =
      fields[index]?.type || IDENTIFIER_COLUMN.test(name)
        ? []
        : (TYPE_PATTERNS[statistics[`pattern${index}`] ?? -1]?.[1] ?? []);
    // A formatted double has at most 21 digits, so a longer value would be rounded.
    return types.filter((type) => type !== "DOUBLE" || (statistics[`digits${index}`] ?? 0) <= 21);
  });
  const errorByColumn = new Map<string, string>();
  for (;;) {
    const columns = baseColumns.map((column, index): InferredColumn => {
      const type = candidateTypes[index]?.[0];
      return type ? { ...column, type } : { ...column, conversionError: errorByColumn.get(column.name) };
    });
    const rowsSql = await buildSelectSql(columns);
    const columnCases = names.map(
      (name) =>
        `WHEN starts_with(${ROW_ERROR}, ${quoteLiteral(formatColumnErrorPrefix(name))}) THEN ${quoteLiteral(name)}`,
    );
    const conversionErrors = await engine.queryRows<{ name: string; message: string }>(
      `SELECT CASE ${columnCases.join(" ")} END AS name, min(${ROW_ERROR}) AS message FROM (${rowsSql}) WHERE ${ROW_ERROR} IS NOT NULL GROUP BY 1`,
    );
    const failedColumns = conversionErrors.filter(({ name }) => candidateTypes[names.indexOf(name)]?.shift());
    if (failedColumns.length === 0) return { columns, rowsSql };
    for (const { name, message } of failedColumns)
      errorByColumn.set(name, message.slice(formatColumnErrorPrefix(name).length));
  }
}
