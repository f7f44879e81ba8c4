// Matches a file's field names to the declared columns.

import type { SourceColumn } from "../graph/types.ts";
import { suggestName } from "../util/format.ts";
import { MISSING_FIELD } from "./error-text.ts";
import { rejectFile } from "./limits.ts";

/** Normalizes case, Unicode form, separators and quotes, which vary between writers. `a[0]` becomes `a.0`. */
export const normalizeFieldName = (name: string): string =>
  name
    .normalize("NFKC")
    .toLowerCase()
    .replace(/\[(\d+)\]/g, ".$1")
    .replace(/[\s_"-]/g, "");

/** Returns, for each column, the indexes of the best-matching `names`: none, one, or several if ambiguous. */
export function findFieldCandidates(names: readonly string[], columns: readonly SourceColumn[]): number[][] {
  const declaredFields = new Set(columns.flatMap((column) => column.fields));
  const trimmedNames = names.map((name) => name.trim());
  // A name that one column declares exactly is not a normalized match for another.
  const normalizedNames = trimmedNames.map((name) => (declaredFields.has(name) ? undefined : normalizeFieldName(name)));
  const findIndexes = (candidates: readonly (string | undefined)[], expected: string) =>
    candidates.includes(expected) ? candidates.flatMap((name, index) => (name === expected ? [index] : [])) : [];
  return columns.map(({ fields, occurrence }) => {
    const matches = [
      // Occurrences are counted among the trimmed names, since a padded header has no space before its first.
      ...(occurrence ? [] : fields.map((field) => findIndexes(names, field))),
      ...fields.map((field) => findIndexes(trimmedNames, field)),
      ...fields.map((field) => findIndexes(normalizedNames, normalizeFieldName(field))),
    ];
    const bestMatches = matches.find((indexes) => indexes.length > 0) ?? [];
    return occurrence ? bestMatches.slice(occurrence - 1, occurrence) : bestMatches;
  });
}

export function matchFields(names: readonly string[], columns: readonly SourceColumn[]): (number | null)[] {
  return findFieldCandidates(names, columns).map((indexes, index) => {
    if (indexes.length <= 1) return indexes[0] ?? null;
    const ambiguousNames = indexes.map((position) => `"${names[position]}"`).join(" and ");
    const isRepeated = new Set(indexes.map((position) => names[position]?.trim())).size === 1;
    const advice = isRepeated
      ? `Set its \`occurrence\` to the one to read, from 1 to ${indexes.length}.`
      : "Rename one, or set `field` to the exact name.";
    return rejectFile(`${ambiguousNames} both match column "${columns[index]?.name}". ${advice}`);
  });
}

/** Rejects a file that lacks the field of a required column. `undeclaredNames` supplies a suggestion. */
export function requireFields(
  columns: readonly SourceColumn[],
  hasField: (index: number) => boolean,
  undeclaredNames: readonly string[],
  advice = "Set the column's `field`, or mark it `optional`.",
): void {
  const missing = columns.filter((column, index) => !column.optional && !hasField(index));
  const [first] = missing;
  if (!first) return;
  const describeField = ({ fields, occurrence }: SourceColumn): string =>
    (occurrence ? `for occurrence ${occurrence} of ` : "") + fields.map((field) => `"${field}"`).join(" or ");
  const names = missing.map(describeField).join(", ");
  const displayNames = undeclaredNames.map((name) => name.replace(/\p{Cc}/gu, " ").slice(0, 80));
  const hint = undeclaredNames.length > 0 ? ` ${suggestName(first.fields[0] ?? first.name, displayNames)}` : "";
  rejectFile(`${MISSING_FIELD} ${names}.${hint} ${advice}`);
}

/** Returns a predicate that is true if a column reads a field nested in the one with the given dotted name. */
export function createNestedFieldTest(columns: readonly SourceColumn[]): (name: string) => boolean {
  const declaredFields = columns
    .flatMap((column) => column.fields.map(normalizeFieldName))
    .filter((field) => field.includes("."));
  return (name) => declaredFields.some((field) => field.startsWith(`${normalizeFieldName(name)}.`));
}
