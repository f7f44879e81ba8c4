import type { PulledInput, SourceInputOptions } from "../source-inputs.ts";
import SOURCE_METADATA from "./index.ts";
import type { SourceMetadata } from "./metadata.ts";

/** The kinds of source that a connector pulls. Each is also the URL scheme of its ledger paths. */
export const PULLED_KINDS: readonly string[] = Object.keys(SOURCE_METADATA);

/** Returns true if a connector pulls `input`, and false if it is a glob of landing files. */
export const isPulledInput = (input: SourceInputOptions): input is PulledInput => PULLED_KINDS.includes(input.kind);

export const getSourceMetadata = ({ kind }: PulledInput): SourceMetadata<PulledInput> => SOURCE_METADATA[kind];
