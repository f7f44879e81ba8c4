import * as z from "zod";
import {
  createFunctionSchema,
  createNonEmptyRecordSchema,
  createTableSchema,
  durationSchema,
  namesSchema,
  tableNameSchema,
  textSchema,
} from "./fields.ts";
import { createOptionsSchema } from "./options.ts";

const createStageSchema = <K extends string, S extends z.ZodRawShape>(kind: K, shape: S) =>
  createOptionsSchema({ kind: z.literal(kind), ...shape });

const joinShape = {
  table: textSchema,
  /** A shared column, a list of them, or `{ theirColumn: "sql over ours" }`. */
  on: z.union([namesSchema, createNonEmptyRecordSchema(textSchema)]),
  /** An additional join condition over `ours.x` and `theirs.y`. */
  match: textSchema.optional(),
};

/** Receives an object of the columns that a `map` reads, and returns an object of the columns that it adds. */
export type MapFunction<Row = never> = (row: Row) => object | PromiseLike<object>;

const nonRecursiveStageSchemas = [
  createStageSchema("derive", { columns: createNonEmptyRecordSchema(textSchema) }),
  createStageSchema("lookup", {
    ...joinShape,
    /** A list of the joined table's columns, or `{ newName: "sql over theirs" }`. */
    columns: z.union([namesSchema, createNonEmptyRecordSchema(textSchema)]),
  }),
  createStageSchema("rollup", {
    ...joinShape,
    /** Aggregates over the joined table's matching rows, as in `{ n: "count(*)" }`. */
    columns: createNonEmptyRecordSchema(textSchema),
  }),
  createStageSchema("select", { columns: namesSchema }),
  createStageSchema("drop", { columns: namesSchema }),
  createStageSchema("rename", { columns: createNonEmptyRecordSchema(textSchema) }),
  createStageSchema("map", {
    reads: namesSchema,
    /** The type of each column that it adds. */
    columns: createNonEmptyRecordSchema(textSchema),
    fn: createFunctionSchema<MapFunction>(),
    /** If set, only a new `version` outdates the function's results: its code, packages and environment do not. */
    version: textSchema.optional(),
    /** The maximum number of concurrent calls. */
    concurrency: z.int().min(1).max(10_000).default(8),
  }),
  createStageSchema("filter", { condition: textSchema }),
  createStageSchema("dedupe", {
    /** The columns whose values are to be unique. */
    by: namesSchema,
    /** An ORDER BY list. The first row by it is kept. */
    keep: namesSchema.optional(),
  }),
  createStageSchema("aggregate", {
    /** The columns to group by. */
    by: z.union([namesSchema, z.tuple([])]).default([]),
    /** Aggregates, as in `{ total: "sum(amount)" }`. */
    columns: z.record(textSchema, textSchema),
  }),
  createStageSchema("unnest", { column: textSchema }),
] as const;

type NonRecursiveStageSchema = (typeof nonRecursiveStageSchemas)[number];
export type Stage = z.output<NonRecursiveStageSchema> | { kind: "union"; table: string; stages: Stage[] };
export type StageInput = z.input<NonRecursiveStageSchema> | { kind: "union"; table: string; stages: Stages };
/** Nested lists flatten, so a macro is a function that returns stages. */
export type Stages = readonly (StageInput | Stages)[];

const flattenNestedLists = (value: unknown): unknown => (Array.isArray(value) ? value.flat(Infinity) : value);

const stagesSchema: z.ZodType<Stage[], Stages> = z.preprocess(
  flattenNestedLists,
  z.array(
    z.discriminatedUnion("kind", [
      ...nonRecursiveStageSchemas,
      createStageSchema("union", { table: textSchema, stages: z.lazy(() => stagesSchema) }),
    ]),
  ),
) as z.ZodType<Stage[], Stages>;

const extentSchemas = [durationSchema, z.int().min(0)] as const;
const rangeSchema = createOptionsSchema({
  /** A duration, a number of partitions, or `"all"`. */
  before: z.union([...extentSchemas, z.literal("all")]).optional(),
  /** A duration or a number of partitions. */
  after: z.union(extentSchemas).optional(),
});

const modelShape = {
  kind: z.literal("model"),
  name: tableNameSchema,
  /** The period of a partition. The default is that of `from`, and `"day"` for SQL. */
  grain: z.enum(["hour", "day", "month", "all"]).optional(),
  /** For each input table, the range of partitions to read before and after the current period. */
  ranges: z.record(textSchema, rangeSchema).default({}),
  /** The types of output columns. A model that reads itself declares them all. */
  columns: createNonEmptyRecordSchema(textSchema).optional(),
  /** `false` makes a view that readers inline. */
  materialize: z.boolean().default(true),
};

export const pipelineSchema = createTableSchema({
  ...modelShape,
  /** The table whose rows enter the stages. */
  from: textSchema,
  /** The transformations to apply, in order. */
  stages: stagesSchema.default([]),
});
export const sqlModelSchema = createTableSchema({
  ...modelShape,
  /** A DuckDB query for one partition. The tables that it names are its inputs. */
  sql: textSchema,
});

type Rows = readonly Readonly<Record<string, unknown>>[];

export interface TestOptions {
  readonly table: string;
  /** The rows of upstream tables, by name. An incremental entity may be given as its changes. */
  readonly given: Readonly<Record<string, Rows | { readonly bootstrap?: Rows; readonly changes?: Rows }>>;
  /** The expected rows, in any order. Only the columns that they name are compared. */
  readonly expect: Rows;
  /** The first and last period to compare, as in a backfill. The default is every period that the rows span. */
  readonly from?: string | undefined;
  readonly to?: string | undefined;
}

export type Test = TestOptions & { readonly kind: "test"; readonly name: string };

export type RangeDefinition = z.output<typeof rangeSchema>;
export type PipelineDefinition = z.output<typeof pipelineSchema>;
export type SqlModelDefinition = z.output<typeof sqlModelSchema>;
export type ModelDefinition = PipelineDefinition | SqlModelDefinition;
/** A model has `from` and `stages`, or `sql`, and never both. */
export type ModelInput =
  | (z.input<typeof pipelineSchema> & {
      /** Cannot be combined with `from`. */
      sql?: never;
    })
  | (z.input<typeof sqlModelSchema> & {
      /** Cannot be combined with `sql`. */
      from?: never;
      /** Cannot be combined with `sql`. */
      stages?: never;
    });
