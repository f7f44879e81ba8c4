// Lists the kinds of source. `builders.ts` re-exports every named export as public API, so the metadata is the default
// export, which `export *` omits. Every command loads this directory: it must not import zod or a driver.

import type { PulledInputsByKind } from "../source-inputs.ts";
import type { SourceMetadata } from "./metadata.ts";
import { postgresMetadata } from "./postgres.ts";
import { rowsMetadata } from "./rows.ts";

export { files } from "./files.ts";
export { postgres } from "./postgres.ts";
export { rows } from "./rows.ts";

const SOURCE_METADATA: { readonly [Kind in keyof PulledInputsByKind]: SourceMetadata<PulledInputsByKind[Kind]> } = {
  postgres: postgresMetadata,
  rows: rowsMetadata,
};

export default SOURCE_METADATA;
