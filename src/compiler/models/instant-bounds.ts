// `$start` and `$end` are wall-clock times. DuckDB converts a repeated one to its second instant, which would leave the
// first of the two hours out of its own period. Where SQL uses a bound as an instant, it therefore gets the first.

import type { Engine } from "../../engine/engine.ts";
import { countCasts } from "../../engine/plan.ts";
import { fillParameters, tokenize } from "../../sql/tokenizer.ts";
import { assertDefined } from "../../util/errors.ts";

/** A bound as its author wrote it, or as a column of `__periods`. */
const BOUND = /^(\$|__)(start|end)$/i;

const TIMESTAMP_TYPES = ["TIMESTAMP", "TIMESTAMP WITH TIME ZONE"] as const;

/** DuckDB folds a constant argument of some functions while it binds them, which would hide the cast. */
const UNFOLDABLE_TIMESTAMP = "(CASE WHEN random() < 2 THEN TIMESTAMP '2000-01-01' END)";

const hideBoundValues = (sql: string): string =>
  fillParameters(sql, { start: UNFOLDABLE_TIMESTAMP, end: UNFOLDABLE_TIMESTAMP });

/** The offset of a day earlier gives the first instant, if the wall clock shows `wallTime` at that instant. */
function buildFirstInstantSql(wallTime: string): string {
  const earlier = `((${wallTime} - INTERVAL 1 DAY)::TIMESTAMPTZ + INTERVAL 24 HOUR)`;
  return `(CASE WHEN ${earlier}::TIMESTAMP = ${wallTime} THEN ${earlier} ELSE ${wallTime}::TIMESTAMPTZ END)`;
}

/**
 * Returns the pieces of SQL with each bound that is used as an instant replaced by its first instant, or undefined if
 * there is none. A bound is used as an instant if the plan of `buildQuery` needs fewer conversions once it is one.
 */
export async function resolveInstantBounds(
  engine: Engine,
  fragments: readonly string[],
  buildQuery: (fragments: readonly string[]) => string,
): Promise<string[] | undefined> {
  // From last to first, so that a replacement does not move the offsets that remain.
  const bounds = fragments
    .flatMap((sql, index) => tokenize(sql).flatMap((token) => (BOUND.test(token.text) ? [{ ...token, index }] : [])))
    .reverse();
  if (bounds.length === 0) return undefined;
  const countConversions = async (sql: readonly string[]): Promise<number> =>
    (await countCasts(engine, buildQuery(sql.map(hideBoundValues)), TIMESTAMP_TYPES)) ?? Infinity;
  let [resolved, conversionCount] = [[...fragments], await countConversions(fragments)];
  for (const { index, offset, text } of bounds) {
    const sql = assertDefined(resolved[index], "SQL fragment");
    const replaceBound = (value: string) =>
      resolved.with(index, sql.slice(0, offset) + value + sql.slice(offset + text.length));
    if ((await countConversions(replaceBound("(TIMESTAMPTZ '2000-01-01')"))) >= conversionCount) continue;
    resolved = replaceBound(buildFirstInstantSql(text));
    conversionCount = await countConversions(resolved);
  }
  return resolved.some((sql, index) => sql !== fragments[index]) ? resolved : undefined;
}
