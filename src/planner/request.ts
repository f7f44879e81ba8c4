import { type Graph, listAllInputs, type Table } from "../graph/types.ts";
import type { Span } from "../time/period.ts";

export interface Request {
  /** The requested tables. Their inputs are built over the ranges that they read. */
  readonly tables: ReadonlySet<string>;
  readonly span: Span;
  /** Whether changed definitions are applied to built partitions within `span`. True in a backfill. */
  readonly allowsRestatement: boolean;
  /** Whether an edit may remove partitions or deliveries from main. */
  readonly allowsRemoval?: boolean;
  readonly force: boolean;
  readonly allowEmpty: boolean;
  /** Whether built periods are retained after the rows that advanced the watermark are removed, as in an erasure. */
  readonly keepsPeriods?: boolean;
  /** Milliseconds since 1970. */
  readonly now: number;
}

export const listInputNames = (table: Table): string[] => listAllInputs(table).map((input) => input.table);

/** Returns `names` and their transitive inputs. */
export function includeUpstream({ tables }: Pick<Graph, "tables">, names: Iterable<string>): Set<string> {
  const included = new Set(names);
  for (const table of tables.toReversed())
    if (included.has(table.name)) for (const name of listInputNames(table)) included.add(name);
  return included;
}

/** Returns `names` and their transitive readers. */
export function includeDownstream({ tables }: Graph, names: Iterable<string>): Set<string> {
  const included = new Set(names);
  for (const table of tables) if (listInputNames(table).some((name) => included.has(name))) included.add(table.name);
  return included;
}
