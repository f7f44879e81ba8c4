// Lists the kinds of destination. `builders.ts` re-exports every named export as public API, so the metadata is the
// default export, which `export *` omits. Every command loads this directory: it must not import zod or a driver.

import { toFilesMetadata } from "./files.ts";
import { toPostgresMetadata } from "./postgres.ts";

export { toFiles } from "./files.ts";
export { toPostgres } from "./postgres.ts";

/** Each key is the `kind` of its builder's result. The `Destination` type is derived from this record. */
const DESTINATION_METADATA = {
  toPostgres: toPostgresMetadata,
  toFiles: toFilesMetadata,
} as const;

export default DESTINATION_METADATA;
