import { type BuilderOptions, freezeDefinition } from "./frozen.ts";
import type { MapFunction, StageInput, Stages } from "./models.ts";

type StageOptions<K extends StageInput["kind"]> = BuilderOptions<Extract<StageInput, { kind: K }>, "table">;
type Expressions = Readonly<Record<string, string>>;

/** Adds columns, which may refer to each other in any order. It never overwrites a column. */
export const derive = (columns: Expressions): StageInput => freezeDefinition({ kind: "derive", columns });

/** A many-to-one left join. A second match is an error. */
export const lookup = (table: string, options: StageOptions<"lookup">): StageInput =>
  freezeDefinition({ ...options, kind: "lookup", table });
/** A one-to-many aggregate. A row without a match gets the aggregate of zero rows. */
/** A one-to-many aggregate. No match gives the aggregate of no rows. */
export const rollup = (table: string, options: StageOptions<"rollup">): StageInput =>
  freezeDefinition({ ...options, kind: "rollup", table });

export const select = (...columns: string[]): StageInput => freezeDefinition({ kind: "select", columns });

export const drop = (...columns: string[]): StageInput => freezeDefinition({ kind: "drop", columns });

/** Takes `{ newName: "old_name" }`. */
export const rename = (columns: Expressions): StageInput => freezeDefinition({ kind: "rename", columns });

/** Adds the columns that `fn` returns. It is called once for each distinct value of `reads`, and results are cached. */
export const map = <const Read extends string, Row extends Record<Read, unknown> = Record<Read, unknown>>(
  options: Omit<StageOptions<"map">, "reads" | "fn"> & {
    /** The columns that are passed to `fn`. */
    reads: Read | readonly Read[];
    /** Returns the new columns for one distinct value of `reads`. It may be async. */
    fn: MapFunction<Row>;
  },
): StageInput => freezeDefinition({ ...options, kind: "map" });

export const filter = (condition: string): StageInput => freezeDefinition({ kind: "filter", condition });

/** Adds the rows of another table, which after `stages` must have the same columns. */
export const union = (table: string, stages: Stages = []): StageInput =>
  freezeDefinition({ kind: "union", table, stages });

/** Keeps one row for each value of `by`: the first by `keep`, an ORDER BY list. */
export const dedupe = (options: StageOptions<"dedupe">): StageInput => freezeDefinition({ ...options, kind: "dedupe" });

export const aggregate = (options: StageOptions<"aggregate">): StageInput =>
  freezeDefinition({ ...options, kind: "aggregate" });

/** Produces one row for each element of a list column. */
export const unnest = (column: string): StageInput => freezeDefinition({ kind: "unnest", column });
