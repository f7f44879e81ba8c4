// Matches the fields of a file's path to the declared columns.

import { createPathFieldParser, type PathFields } from "../graph/path-fields.ts";
import type { SourceColumn } from "../graph/types.ts";
import { deduplicate, getOrCreate } from "../util/collections.ts";
import type { FileSpec, LocalFile } from "./file-spec.ts";
import { rejectFile } from "./limits.ts";
import { findFieldCandidates } from "./match.ts";

/** The texts that a path has for each column, by column name. A column has several only if the path is ambiguous. */
export type PathValues = PathFields;

export type PathValueReader = (file: Pick<LocalFile, "name" | "archiveName">) => PathValues;

export function createPathValueReader({ glob, columns }: Pick<FileSpec, "glob" | "columns">): PathValueReader {
  const parseFields = createPathFieldParser(glob ?? "");
  const candidates = glob === undefined ? [] : columns.filter(({ sql, from }) => sql === undefined && from !== "file");
  const indexesByNames = new Map<string, number[][]>();
  return ({ name, archiveName }) => {
    const fields = archiveName === undefined ? parseFields(name) : parseFields(archiveName, name);
    if (fields.size === 0) return fields;
    const [names, values] = [[...fields.keys()], [...fields.values()]];
    const indexes = getOrCreate(indexesByNames, JSON.stringify(names), () => findFieldCandidates(names, candidates));
    return new Map(
      candidates.flatMap((column, columnIndex) => {
        const texts = deduplicate((indexes[columnIndex] ?? []).flatMap((index) => values[index] ?? []));
        return texts.length > 0 ? [[column.name, texts]] : [];
      }),
    );
  };
}

export const formatPathValue = (text: string | null): string => (text === null ? "null" : `"${text}"`);

function resolveColumn(column: SourceColumn, texts: readonly (string | null)[] | undefined): SourceColumn {
  const { name, fields, from, optional } = column;
  if (texts && texts.length > 1)
    rejectFile(
      `column "${name}" may be ${texts.map(formatPathValue).join(" or ")} in its path. Write a glob in which {${fields[0]}} can match only one of them.`,
    );
  if (!texts && from === "path" && !optional)
    rejectFile(
      `its path has no value for column "${name}". Put the file in a ${fields[0]}=VALUE directory, write {${fields[0]}} in the glob, or mark the column \`optional\`.`,
    );
  return texts || from === "path" ? { ...column, optional: true, isInPath: true } : column;
}

/** Returns the spec for inspecting a file whose path has `values`: its content may lack those columns. */
export const resolvePathColumns = (spec: FileSpec, values: PathValues): FileSpec => ({
  ...spec,
  columns: spec.columns.map((column) => resolveColumn(column, values.get(column.name))),
});
