import { isPulled } from "../../../graph/source-inputs.ts";
import type { ErasedValue, Erasure } from "../../../lake/ledger.ts";
import type { FileSpec } from "../../../readers/file-spec.ts";
import { listErasedFields } from "../matcher.ts";
import type { RedactionTarget } from "../targets.ts";

/** What to remove from the parts of a file that no table reads. */
export interface UnreadPartsSpec {
  /** The specification of each table that reads the file. */
  readonly readSpecs: readonly FileSpec[];
  /** `fields` are the normalized names under which a short value is the erased one. A scoped erasure has none. */
  readonly erased: readonly (ErasedValue & { readonly fields: readonly string[] })[];
}

/** Returns undefined if no erasure applies to the file at `path`. A pulled file has no unread part. */
export function createUnreadPartsSpec(
  erasures: readonly Erasure[],
  path: string,
  readers: readonly { readonly spec: FileSpec }[],
  targets: readonly RedactionTarget[],
): UnreadPartsSpec | undefined {
  if (isPulled({ glob: path })) return undefined;
  const targetHashes = new Set(targets.flatMap(({ erased }) => erased.map(({ hashes }) => hashes.VARCHAR)));
  const erased = erasures.flatMap((erasure) => {
    const { column, salt, hashes, scoped } = erasure;
    if (scoped && !targetHashes.has(hashes.VARCHAR)) return [];
    return [{ column, salt, hashes, fields: scoped ? [] : listErasedFields(erasure) }];
  });
  return erased.length > 0 ? { readSpecs: readers.map(({ spec }) => spec), erased } : undefined;
}
