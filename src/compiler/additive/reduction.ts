import type { Definition } from "../../definition/validate.ts";

/** The parts of one definition that an edit may have added. */
export interface Reducer {
  /** The column that each removable part produces. A part is identified by its index here. */
  readonly columnNames: readonly string[];
  /** Returns the definition without the `removed` parts, unless those could affect the other columns or the rows. */
  readonly reduce: (removed: ReadonlySet<number>) => Promise<Reduction | undefined>;
}

export interface Reduction {
  readonly definition: Definition;
  /** Whether its rows can depend on which columns it reads, through a tie-break or `DISTINCT *`. */
  readonly dependsOnReadColumns: boolean;
}

/** Returns `record` without the entries whose key satisfies `isOmitted`. */
export const omitKeys = <T>(record: Readonly<Record<string, T>>, isOmitted: (key: string) => boolean) =>
  Object.fromEntries(Object.entries(record).filter(([key]) => !isOmitted(key)));
