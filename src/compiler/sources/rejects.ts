// `<name>_rejects` is a separate source table over the same deliveries as the table that quarantines the rows.

import { toStoredColumns } from "../../engine/types.ts";
import type { SourceInput, SourceTable } from "../../graph/types.ts";
import { ALL_PERIOD } from "../../time/period.ts";
import { hashJson } from "../../util/hash.ts";
import type { CompileContext } from "../context.ts";
import { computeSchemaHash } from "../fingerprint.ts";
import { readTypes } from "../type-reader.ts";

export const REJECTS_SUFFIX = "_rejects";

const COLUMNS = { file: "varchar", line: "bigint", reason: "varchar", record: "varchar" };

export const hasQuarantine = ({ options }: Partial<SourceInput>): boolean => options?.onBadRow === "quarantine";

/** Defaults `onChange` to "replace". Correcting a file removes its rejects, which must not make the correction fail. */
const allowReplacement = (input: SourceInput): SourceInput => ({
  ...input,
  options: { ...input.options, onChange: input.options.onChange ?? "replace" },
});

export async function compileRejects(name: string, source: SourceTable, context: CompileContext): Promise<SourceTable> {
  const columns = await toStoredColumns(await readTypes(context.readType, Object.entries(COLUMNS)));
  const periodProperties =
    source.grain === "all" ? { start: ALL_PERIOD } : ({ grain: "day", tableKind: "event" } as const);
  return {
    ...source,
    ...periodProperties,
    name: name + REJECTS_SUFFIX,
    description: `The bad rows of ${name}.`,
    holdsRejects: true,
    // Like changes, rejects record their file, and those before the start belong to the first day.
    mergeStrategy: "changes",
    sourceInputs: source.sourceInputs.filter(hasQuarantine).map(allowReplacement),
    columns,
    key: [],
    order: [],
    minRows: 0,
    maxAge: undefined,
    definitionHash: hashJson(["rejects", source.definitionHash]),
    schemaHash: computeSchemaHash(columns),
  };
}
