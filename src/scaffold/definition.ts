// Infers the kind of table for a sample, and renders its definition.

import type { FileOptions } from "../definition/source-inputs.ts";
import type { Engine } from "../engine/engine.ts";
import { quoteIdentifier } from "../sql/quote.ts";
import type { InferredColumn } from "./columns.ts";

export type InferredTable =
  | { readonly kind: "event"; readonly time: string; readonly start: string }
  | { readonly kind: "snapshot" | "static"; readonly key: string | undefined; readonly start: string | undefined };

/** Names of time columns that are attributes of an entity, not the time of an event. */
const ATTRIBUTE_TIME_COLUMN =
  /birth|born|dob|updated|modified|expir|sign_?ed_?up|sign_?up|joined|hire|founded|since|last_|valid_|due/;
const KEY_COLUMN = /(^|_)(id|key|code|sku|uuid)$/;

/** `day` is the date in the file name, if it has one. */
export async function inferTable(
  engine: Engine,
  columns: readonly InferredColumn[],
  rowsSql: string,
  day: string | undefined,
): Promise<InferredTable> {
  /** Returns the first candidate that has no null and satisfies the aggregate condition, with its minimum value. */
  const findMatchingColumn = async (
    candidates: readonly InferredColumn[],
    buildCondition: (column: string) => string,
  ) => {
    for (const { name } of candidates) {
      const column = quoteIdentifier(name);
      const [match] = await engine.queryRows<{ minimum: string }>(
        `SELECT min(${column})::VARCHAR AS minimum FROM (${rowsSql}) HAVING count(${column}) = count(*) AND ${buildCondition(column)}`,
      );
      if (match) return { name, minimum: match.minimum };
    }
    return undefined;
  };
  const timeColumns = columns.filter(
    ({ name, type }) => /^(DATE|TIMESTAMP)[^[]*$/.test(type) && !ATTRIBUTE_TIME_COLUMN.test(name),
  );
  const timeColumn = await findMatchingColumn(
    timeColumns,
    (column) => `year(min(${column})) > 1970 AND min(${column})::DATE <= current_date`,
  );
  if (timeColumn) return { kind: "event", time: timeColumn.name, start: timeColumn.minimum.slice(0, 10) };
  const keyColumns = columns.filter(({ name }, index) => KEY_COLUMN.test(name) && (index === 0 || name === "id"));
  const keyColumn = await findMatchingColumn(keyColumns, (column) => `count(DISTINCT ${column}) = count(*)`);
  return { kind: day ? "snapshot" : "static", key: keyColumn?.name, start: day };
}

const formatLiteral = (value: unknown): string => JSON.stringify(value);

const formatObject = (entries: object): string =>
  `{ ${Object.entries(entries)
    .flatMap(([key, value]) => (value ? [`${key}: ${formatLiteral(value)}`] : []))
    .join(", ")} }`;

function renderColumn({ name, field, occurrence, type, optional, conversionError }: InferredColumn): string[] {
  const typeName = type.includes('"') ? type : type.toLowerCase().replace("timestamp with time zone", "timestamptz");
  const isPlain = field === name && !occurrence && !optional;
  const line = `${name}: ${isPlain ? formatLiteral(typeName) : formatObject({ type: typeName, field: field !== name && field, occurrence, optional })},`;
  return conversionError ? [`// Left as text: ${conversionError.replace(/\s+/g, " ")}`, line] : [line];
}

export interface ScaffoldedTable {
  readonly name: string;
  readonly inferredTable: InferredTable;
  readonly columns: readonly InferredColumn[];
  readonly glob: string;
  readonly options: FileOptions;
}

export function renderDefinition(
  { name, inferredTable, columns, glob, options }: ScaffoldedTable,
  includeStart: boolean,
): string {
  const builder = inferredTable.kind === "event" ? "event" : "entity";
  const kindOptions =
    inferredTable.kind === "event"
      ? { time: inferredTable.time }
      : { mode: inferredTable.kind, key: inferredTable.key };
  const settings = Object.entries({ ...kindOptions, start: includeStart && inferredTable.start });
  const sourceArguments = [formatLiteral(glob), ...(Object.keys(options).length > 0 ? [formatObject(options)] : [])];
  return [
    `import { ${builder}, files } from "fde";`,
    "",
    "// Generated from one sample: check the kind of table and the types.",
    `export default ${builder}(${formatLiteral(name)}, {`,
    ...settings.flatMap(([key, value]) => (value ? [`  ${key}: ${formatLiteral(value)},`] : [])),
    "  columns: {",
    ...columns.flatMap(renderColumn).map((line) => `    ${line}`),
    "  },",
    `  source: files(${sourceArguments.join(", ")}),`,
    "});",
    "",
  ].join("\n");
}
