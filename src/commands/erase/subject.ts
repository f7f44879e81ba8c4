// Resolves the column and value that the user named against the project's source tables.

import { isSameName } from "../../graph/columns.ts";
import { getOwnerName, type SourceColumn } from "../../graph/types.ts";
import { formatAsTypes, isNamed } from "../../ingest/erasure/matcher.ts";
import type { InputReader } from "../../ingest/erasure/source.ts";
import { isGenericName, matchesName } from "../../ingest/erasure/targets.ts";
import type { Session } from "../../pipeline/session.ts";
import { deduplicate, groupBy } from "../../util/collections.ts";
import { throwUsageError } from "../../util/errors.ts";
import { suggestName } from "../../util/format.ts";

export interface ColumnReader {
  readonly reader: InputReader;
  readonly column: SourceColumn;
}

export interface ErasureSubject {
  /** The name under which the erasure is recorded. */
  readonly name: string;
  /** Set if the erasure applies only to the records of `matches`, and not to other columns of the same name. */
  readonly scoped: true | undefined;
  readonly matches: readonly [ColumnReader, ...ColumnReader[]];
  /** The value's text in each type of the matching columns, and as VARCHAR. */
  readonly textsByType: readonly (readonly [type: string, text: string])[];
}

const getTableName = ({ reader }: ColumnReader): string => getOwnerName(reader.table);

function assertUnambiguous(name: string, matches: readonly ColumnReader[]): void {
  const tables = [...groupBy(matches, getTableName)];
  const inputKeys = tables.map(([, tableMatches]) =>
    JSON.stringify(
      tableMatches.map(({ reader: { glob, spec } }) => [
        glob,
        spec.options.sheet,
        spec.options.records,
        spec.stream?.table,
      ]),
    ),
  );
  if (deduplicate(inputKeys).length <= 1) return;
  const choices = tables.map(([table]) => `${table}.${name}`).join(" or ");
  throwUsageError(
    `"${name}" is a column of ${tables.length} source tables, and may identify something else in each. Name the table: ${choices}.`,
  );
}

/** `reference` is the name of a column or of its field, or `table.column`. */
export async function resolveSubject(
  { services }: Session,
  readers: readonly InputReader[],
  reference: string,
  value: string,
): Promise<ErasureSubject> {
  const candidates = readers.flatMap((reader) => reader.spec.columns.map((column) => ({ reader, column })));
  const isKnown = candidates.some(({ column }) =>
    [column.name, ...column.fields].some((name) => isSameName(name, reference)),
  );
  const nameMatches = isKnown ? candidates.filter(({ column }) => matchesName(column, reference)) : [];
  const qualifiedMatches = candidates.filter((candidate) =>
    isNamed(reference)({ name: `${getTableName(candidate)}.${candidate.column.name}` }),
  );
  const isQualified = qualifiedMatches.length > 0;
  const [first, ...others] = isQualified ? qualifiedMatches : nameMatches;
  if (!first) {
    const knownNames = deduplicate(candidates.map(({ column }) => column.name));
    return throwUsageError(`No source table has a column "${reference}". ${suggestName(reference, knownNames)}`);
  }
  const matches = [first, ...others] as const;
  const columns = matches.map(({ column }) => column);
  const name = isQualified ? first.column.name : (columns.find(isNamed(reference))?.name ?? reference);
  if (!isQualified && isGenericName(name)) assertUnambiguous(name, matches);
  const types = deduplicate(columns.map(({ type }) => type));
  const textsByType = await formatAsTypes(services.engine, value, [...types, "VARCHAR"], services.timezone);
  if (!textsByType.some(([type]) => types.includes(type)))
    throwUsageError(`"${value}" is not a valid value of column "${name}", which is of type ${types.join(" or ")}.`);
  return { name, scoped: isQualified || isGenericName(name) || undefined, matches, textsByType };
}
