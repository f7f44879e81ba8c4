import type { SourceTable } from "../graph/types.ts";
import type { FileSpec } from "../readers/file-spec.ts";
import { assertDefined } from "../util/errors.ts";

export const getFileSpec = (
  { timezone }: { readonly timezone: string },
  table: SourceTable,
  inputIndex: number,
): FileSpec => {
  const { glob, options } = assertDefined(table.sourceInputs[inputIndex], "source input");
  return {
    columns: table.reads,
    options,
    glob,
    timezone,
    stream: table.stream,
    skipsNullRecords: table.skipsNullRecords,
  };
};
