// The schemas of a source table's inputs.
import * as z from "zod";
import { createFunctionSchema, createOneOrManySchema, durationSchema, textSchema } from "./fields.ts";
import { createOptionsSchema } from "./options.ts";

const policyShape = {
  /** Whether an invalid row fails its period or is written to `<name>_rejects`. */
  onBadRow: z.enum(["fail", "quarantine"]).optional(),
  /** Whether the rows of a changed file replace those of its previous version or are appended to them. */
  onChange: z.enum(["replace", "append"]).optional(),
  /** With `true`, the input is no longer listed or pulled. Its earlier deliveries still count. */
  archived: z.boolean().optional(),
};

/** Values of the fields in a path, by field name. */
const pathValuesSchema = z.record(z.string(), z.array(z.union([z.string(), z.number(), z.null()])).readonly());

const fileOptionsSchema = createOptionsSchema({
  /** Required only if the format cannot be detected from the file's name and content. */
  format: z.enum(["csv", "json", "jsonl", "parquet", "xlsx", "avro"]).optional(),
  /** The field separator of a CSV file. */
  delimiter: z.string().length(1).optional(),
  /** `false` where quotes are ordinary characters. */
  quote: z.union([z.string().length(1), z.literal(false)]).optional(),
  /** The character that escapes a quote inside a quoted value. The default is another quote. */
  escape: z.string().length(1).optional(),
  /** `false` matches columns by position. */
  header: z.boolean().optional(),
  /** Additional strings that mean null, in text columns too. */
  nulls: createOneOrManySchema(z.string()).optional(),
  /** The default is UTF-8. A byte-order mark overrides it. */
  encoding: z
    .string()
    .refine((label) => {
      try {
        return Boolean(new TextDecoder(label));
      } catch {
        return false;
      }
    }, 'must be an encoding, such as "windows-1252" or "utf-16le"')
    .optional(),
  /** The decimal mark. The other character is the thousands separator. */
  decimal: z.enum([".", ","]).optional(),
  /** The dotted path of the JSON array that holds the records. */
  records: textSchema.optional(),
  /** A worksheet's name, or its position from 1. */
  sheet: z.union([textSchema, z.int().min(1)]).optional(),
  /** Lines that start with this character are skipped. With `"#"`, a `#Fields:` line is the header. */
  comment: z.string().length(1).optional(),
  /** A glob of the files to read from a zip archive. */
  members: textSchema.optional(),
  /** The values in the path that each period waits for, such as `{ region: ["eu", "us"] }`. */
  expect: pathValuesSchema.optional(),
  /** The values in the path that no period waits for any longer. */
  retired: pathValuesSchema.optional(),
  ...policyShape,
});

const filesSchema = createOptionsSchema({
  kind: z.literal("files"),
  glob: textSchema,
  options: createOptionsSchema({
    ...fileOptionsSchema.shape,
    /** With `false`, the lake stores no raw copy, and history is parsed from the landing files. */
    keep: z.boolean().optional(),
    /** With `true`, a DMS file that disappears has expired. Otherwise its table may have been truncated. */
    expires: z.boolean().optional(),
  }),
});

const pulledInputShape = {
  /** The name under which the lake records its deliveries. */
  name: textSchema.optional(),
  options: createOptionsSchema(policyShape),
};

const postgresSchema = createOptionsSchema({
  ...pulledInputShape,
  kind: z.literal("postgres"),
  /** Wrapped in a function, so that no hash, cache or error message of a definition can contain the password. */
  url: createFunctionSchema<() => string | undefined>(),
  /** `table` or `schema.table`. */
  table: textSchema.optional(),
  /** A SELECT, instead of `table`. */
  query: textSchema.optional(),
  /** A column that increases with each new or changed row. */
  cursor: textSchema.optional(),
  /** How far below the cursor each pull reads again: a duration for a time column, and a number otherwise. */
  lookback: z.union([durationSchema, z.int().min(0)]).optional(),
  /** Whether to pull only the rows that row-level security shows to the role. By default such a pull fails. */
  allowRowSecurity: z.boolean().optional(),
});

/** The period that is passed to a `rows` function. It includes `start` and excludes `end`. */
export interface RowsPeriod {
  readonly ds: string;
  /** Set in an hourly table. */
  readonly hour: number | undefined;
  readonly start: Date;
  readonly end: Date;
}

type Records = AsyncIterable<object> | Iterable<object>;
export type RowsFunction = (period: RowsPeriod) => Records | Promise<Records>;

const rowsSchema = createOptionsSchema({
  ...pulledInputShape,
  kind: z.literal("rows"),
  fn: createFunctionSchema<RowsFunction>(),
  /** A function without a period parameter can return only the current state. */
  takesPeriod: z.boolean(),
});

export const sourceInputSchema = z.discriminatedUnion("kind", [filesSchema, postgresSchema, rowsSchema]);

export type FileOptions = z.output<typeof fileOptionsSchema>;
export type FilesInput = z.input<typeof filesSchema>;
export type PostgresInput = z.input<typeof postgresSchema>;
export type RowsInput = z.input<typeof rowsSchema>;
export type SourceInputOptions = z.input<typeof sourceInputSchema>;
/** A source that a connector pulls, unlike landing files, which are listed and read in place. */
export type PulledInput = Exclude<SourceInputOptions, FilesInput>;
export type PulledInputsByKind = { [Input in PulledInput as Input["kind"]]: Input };
export type SourceInputDefinition = z.output<typeof sourceInputSchema>;
