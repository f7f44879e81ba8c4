import type { PulledInput, PulledInputsByKind } from "../definition/source-inputs.ts";
import type { SourceConnector } from "./source.ts";

const SOURCE_CONNECTORS: {
  readonly [Kind in keyof PulledInputsByKind]: () => Promise<SourceConnector<PulledInputsByKind[Kind], object>>;
} = {
  postgres: async () => (await import("./postgres/source.ts")).postgresSource,
  rows: async () => (await import("./function/source.ts")).functionSource,
};

/** Imports the connector for `input`. Call it only with inputs of the same kind. */
export const loadSourceConnector = (input: PulledInput): Promise<SourceConnector<PulledInput, object>> =>
  SOURCE_CONNECTORS[input.kind]();
