// The small schemas that several kinds of definition share.

import * as z from "zod";
import { DURATION_PATTERN } from "../time/duration.ts";
import { parseSpan } from "../time/period.ts";
import { toArray } from "../util/collections.ts";
import { formatList } from "../util/format.ts";
import type { OptionSchemas } from "./destination-kinds/metadata.ts";
import { type Destination, findDestinationMetadata, listDestinationKinds } from "./destinations.ts";
import { createOptionsSchema } from "./options.ts";
import { TABLE_NAME } from "./table-name.ts";

export const textSchema = z.string().min(1, "must not be empty");

export const createOneOrManySchema = <T extends z.ZodType>(itemSchema: T) =>
  z
    .union([itemSchema, z.array(itemSchema).min(1, "must not be empty").readonly()])
    .transform((value) => toArray<z.output<T>>(value));

export const namesSchema = createOneOrManySchema(textSchema);

export const createNonEmptyRecordSchema = <T extends z.ZodType>(valueSchema: T) =>
  z.record(textSchema, valueSchema).refine((record) => Object.keys(record).length > 0, "needs at least one entry");

export const createFunctionSchema = <F>() => z.custom<F>((value) => typeof value === "function", "must be a function");

/** Unlike `refine`, reports the input through `redact`, so that an error message never contains a secret. */
export const createSecretSchema = <T>(
  isValid: (value: unknown) => boolean,
  message: string,
  redact: (value: unknown) => unknown,
) =>
  z.custom<T>().superRefine((value, context) => {
    if (!isValid(value)) context.addIssue({ code: "custom", message, input: redact(value) });
  });

export const tableNameSchema = z
  .string()
  .regex(TABLE_NAME, "must be lower-case letters, digits and underscores, starting with a letter");

export const daySchema = z
  .string()
  .refine((value) => value.length === 10 && parseSpan(value), 'must be a real date, such as "2022-12-01"');

export const durationSchema = z
  .string()
  .regex(DURATION_PATTERN, 'must be a duration, such as "6h", "7d", "2w" or "1mo"');

/** The compiler checks that DuckDB has a zone of this name. */
export const timezoneSchema = z.string().regex(/^[A-Za-z]/, 'must be a time zone name, such as "America/New_York"');

const assertionsSchema = createOptionsSchema({
  /** Columns that must not contain null. */
  notNull: namesSchema.default([]),
  /** The columns of one key, or a list of such lists. */
  unique: createOneOrManySchema(z.union([textSchema, z.array(textSchema).min(1).readonly()])).default([]),
  /** The minimum number of rows in a partition. */
  minRows: z.int().min(0).default(0),
  /** Conditions that must not be false for any row. */
  rows: z.record(textSchema, textSchema).default({}),
  /** Queries that select invalid rows. */
  sql: z.record(textSchema, textSchema).default({}),
});

export type AssertionsDefinition = z.output<typeof assertionsSchema>;

const optionSchemas: OptionSchemas = {
  text: textSchema,
  names: namesSchema,
  secret: z.unknown(),
  oneOf: (values) => z.enum(values),
};

const destinationSchemas = listDestinationKinds().map(([kind, metadata]) =>
  createOptionsSchema({ kind: z.literal(kind), ...metadata.createShape(optionSchemas) }),
);
type DestinationSchema = (typeof destinationSchemas)[number];
const destinationSchema = z.discriminatedUnion(
  "kind",
  destinationSchemas as [DestinationSchema, ...DestinationSchema[]],
);

function isBuilderResult(value: unknown): boolean {
  const options = Object(value);
  const metadata = findDestinationMetadata(options.kind);
  if (!metadata || !Object.isFrozen(value)) return false;
  return metadata.secretOptions.every((name) => typeof options[name] === "function");
}

/** Destinations are validated here but omitted from the result, so that no URL is serialized into a graph. */
const destinationListSchema = z
  .custom<readonly Destination[]>()
  .transform((list, { issues }): unknown => {
    const builderCalls = listDestinationKinds().map(([kind]) => `${kind}(...)`);
    const message = `must be a list of ${formatList(builderCalls, "and")}`;
    // The input may contain a password, so it is not reported.
    if (!Array.isArray(list) || !list.every(isBuilderResult)) issues.push({ code: "custom", message, input: "..." });
    return list;
  })
  .pipe(z.array(destinationSchema))
  .transform(() => undefined);

const commonShape = {
  /** Conditions that a partition must satisfy before it becomes readable. */
  assertions: assertionsSchema.optional(),
  /** Documentation of the table. It is not part of the definition hash. */
  description: z.string().optional(),
  /** The destinations to which changed partitions are exported after each commit. */
  destinations: destinationListSchema.optional(),
  /** Names by which `fde backfill --tag` selects it. */
  tags: z.array(textSchema).readonly().default([]),
  /** Its first day, if not the project's. */
  start: daySchema.optional(),
  /** Its last day. By default, the table has no end. */
  end: daySchema.optional(),
};

/** A named interface, because declarations would otherwise inline it in each table's type, without its comments. */
export interface CommonTableOptions extends Readonly<typeof commonShape> {}

/** Returns the schema of a table with the options in `shape` and the common table options. */
export const createTableSchema = <Shape extends z.ZodRawShape>(shape: Shape) =>
  createOptionsSchema<CommonTableOptions & Shape>({ ...commonShape, ...shape });
