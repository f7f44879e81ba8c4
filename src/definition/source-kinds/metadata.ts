import type { FileOptions } from "../source-inputs.ts";

/** The rows that one pull returns: all rows, the rows after a cursor, or the rows of one period. */
export type PullScope = "all" | "cursor" | "period";

/** What the compiler needs to know about a kind of pulled source. Every method is pure. */
export interface SourceMetadata<Input> {
  /** The format of the files that the connector writes. Part of the definition hash. */
  readonly format: NonNullable<FileOptions["format"]>;
  /** Returns the name used in ledger paths when `input.name` is unset, or undefined to use the table's name. */
  getDefaultName(input: Input): string | undefined;
  getPullScope(input: Input): PullScope;
  /** Throws a usage error for a combination of options that the schema cannot reject. */
  validate?(input: Input): void;
}
