// The ledger identifies a delivery by its path, so an erasure cannot remove a value from one.

import { parsePathPattern } from "../../connectors/files/path-pattern.ts";
import { isPulled } from "../../graph/source-inputs.ts";
import { createValueMatcher, listErasedFields } from "../../ingest/erasure/matcher.ts";
import { createUnreadMatcher } from "../../ingest/erasure/unread/matcher.ts";
import type { Erasure, LedgerEntry } from "../../lake/ledger.ts";
import { createPathValueReader } from "../../readers/path-columns.ts";
import { deduplicate } from "../../util/collections.ts";

export const removeExtension = (path: string): string => path.replace(/\.\w+(\.gz|\.zst)?$/, "");

/** Lists the paths that give the erased column its value, or in which the value is too long to occur by chance. */
export function listRetainedPaths(ledger: readonly LedgerEntry[], erasure: Erasure): string[] {
  const isErased = createValueMatcher([erasure]);
  const { matchesText } = createUnreadMatcher([{ ...erasure, fields: listErasedFields(erasure) }]);
  const columnTests = (erasure.sources ?? []).map((source) => {
    const readPathValues = createPathValueReader(source);
    const { match } = parsePathPattern(source.glob);
    return (name: string) =>
      match(name) &&
      readPathValues({ name })
        .get(source.column)
        ?.some((text) => isErased(text ?? ""));
  });
  const hasValue = (path: string): boolean =>
    columnTests.some((hasColumnValue) => hasColumnValue(path)) || matchesText(removeExtension(path));
  return deduplicate(ledger.map(({ path }) => path)).filter((path) => !isPulled({ glob: path }) && hasValue(path));
}
