import { freezeDefinition } from "../frozen.ts";
import type { RowsFunction, RowsInput } from "../source-inputs.ts";
import type { SourceMetadata } from "./metadata.ts";

type RowsOptions = Pick<RowsInput, "name"> & RowsInput["options"];

/** Pulls records from `fn`, such as an API client. It is called once for each closed period. */
export const rows = (fn: RowsFunction, { onBadRow, onChange, archived, ...rest }: RowsOptions = {}): RowsInput =>
  freezeDefinition({
    ...rest,
    kind: "rows",
    fn,
    takesPeriod: fn?.length > 0,
    options: { onBadRow, onChange, archived },
  });

export const rowsMetadata: SourceMetadata<RowsInput> = {
  format: "jsonl",
  getDefaultName: () => undefined,
  getPullScope: ({ takesPeriod }) => (takesPeriod ? "period" : "all"),
};
