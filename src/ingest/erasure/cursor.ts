import type { SourceCursor } from "../../connectors/source.ts";
import type { Erasure } from "../../lake/ledger.ts";
import { normalizeFieldName } from "../../readers/match.ts";
import { createValueMatcher, listErasedFields } from "./matcher.ts";

/** Returns `cursor` with null for each position that is an erased value of its column, or itself if it has none. */
export function redactCursor(cursor: SourceCursor, erasures: readonly Erasure[]): SourceCursor {
  const field = normalizeFieldName(cursor.column ?? "");
  const isErased = createValueMatcher(erasures.filter((erasure) => listErasedFields(erasure).includes(field)));
  const erasedEntries = Object.entries(cursor).filter(
    ([name, value]) => name !== "column" && typeof value === "string" && isErased(value),
  );
  if (erasedEntries.length === 0) return cursor;
  return { ...cursor, ...Object.fromEntries(erasedEntries.map(([name]) => [name, null])) };
}
