// A source input is a glob over the ledger's paths. A database or a function also has paths, which contain no host
// and no secret.

import type {
  FileOptions,
  PulledInput,
  SourceInputDefinition,
  SourceInputOptions,
} from "../definition/source-inputs.ts";
import { getSourceMetadata, isPulledInput, PULLED_KINDS } from "../definition/source-kinds/lookup.ts";
import { throwUsageError } from "../util/errors.ts";
import { checkGlob } from "./glob.ts";
import type { SourceInput } from "./types.ts";

export const isPulled = ({ glob }: Pick<SourceInput, "glob">): boolean =>
  PULLED_KINDS.some((kind) => glob.startsWith(`${kind}://`));

export const usesCursor = (input: SourceInputOptions): boolean =>
  isPulledInput(input) && getSourceMetadata(input).getPullScope(input) === "cursor";

/** Returns the explicit or default name of `input`. If it has none, callers use the name of its table. */
export const getSourceName = (input: PulledInput): string | undefined =>
  input.name ?? getSourceMetadata(input).getDefaultName(input);

/** Returns the prefix of the ledger paths of a source's deliveries. */
export const getLedgerRoot = ({ kind }: PulledInput, name: string): string =>
  `${kind}://${encodeURIComponent(name).replaceAll("*", "%2A")}`;

export const PULLS_PATH_SEGMENT = "/pulls/";

/** Returns the glob for the ledger paths of `input`. A wildcard replaces the table's name, which must not affect the definition hash. */
export function getLedgerGlob(input: SourceInputOptions): string {
  if (!isPulledInput(input)) return checkGlob(input.glob);
  const name = getSourceName(input);
  const root = name === undefined ? `${input.kind}://*` : getLedgerRoot(input, name);
  const scope = getSourceMetadata(input).getPullScope(input);
  if (scope === "period") return `${root}/{ds}*`;
  return scope === "cursor" ? `${root}${PULLS_PATH_SEGMENT}*` : root;
}

/** Returns the file options of `definition` without `keep` and `expires`, which do not affect the rows of a file. */
function resolveFileOptions(definition: SourceInputDefinition): FileOptions {
  if (isPulledInput(definition)) {
    const metadata = getSourceMetadata(definition);
    metadata.validate?.(definition);
    return { format: metadata.format, ...definition.options };
  }
  const { keep, expires: _expires, ...options } = definition.options;
  if (keep === false && options.onChange === "append") {
    throwUsageError(
      'onChange: "append" needs the earlier versions of a file, which keep: false loses. Remove one of them.',
    );
  }
  return options;
}

export const compileSourceInputs = (definitions: readonly SourceInputDefinition[]): SourceInput[] =>
  definitions.map((definition) => ({ glob: getLedgerGlob(definition), options: resolveFileOptions(definition) }));
