import * as z from "zod";
import {
  createNonEmptyRecordSchema,
  createOneOrManySchema,
  createTableSchema,
  durationSchema,
  namesSchema,
  tableNameSchema,
  textSchema,
  timezoneSchema,
} from "./fields.ts";
import { createOptionsSchema } from "./options.ts";
import { sourceInputSchema } from "./source-inputs.ts";

const columnSchema = z.union([
  textSchema,
  createOptionsSchema({
    /** A DuckDB type name. */
    type: textSchema,
    /** The source's header or dotted JSON path, or a list of all names that it has had. */
    field: namesSchema.optional(),
    /** Which of several headers with that name is read, from 1. */
    occurrence: z.int().min(1).optional(),
    /** Reads the column only from the file's content, or only from its path. By default the two must agree. */
    from: z.enum(["file", "path"]).optional(),
    /** Whether a whole file may lack the field, and a change stream may omit it permanently. */
    optional: z.boolean().optional(),
    /** Computes the column from the others. */
    sql: textSchema.optional(),
    /** strptime patterns, or `epoch_s`, `epoch_ms` or `epoch_us`. */
    format: namesSchema.optional(),
    /** The time zone of times that carry no offset. */
    zone: timezoneSchema.optional(),
    description: z.string().optional(),
  }),
]);

const sourceShape = {
  name: tableNameSchema,
  /** Each is a DuckDB type name, or `{ type, field, format, ... }`. */
  columns: createNonEmptyRecordSchema(columnSchema),
  /** `files(...)`, `postgres(...)` or `rows(...)`, or a list of them. */
  source: createOneOrManySchema(sourceInputSchema),
};

export const eventSchema = createTableSchema({
  ...sourceShape,
  kind: z.literal("event"),
  /** The column that determines a row's period. */
  time: textSchema,
  /** The period of a partition. The default is `"day"`. */
  grain: z.enum(["hour", "day"]).default("day"),
  /** `"incremental"`, the default, accumulates deliveries. With `"snapshot"`, the newest delivery replaces its period. */
  mode: z.enum(["incremental", "snapshot"]).default("incremental"),
  /** Keeps the newest row for each value of these columns in a period. */
  key: namesSchema.optional(),
  /**
   * With `"table"`, `key` keeps one row across all periods. The default is `"period"`, except for rows that are pulled
   * by cursor and have no primary key.
   */
  keyScope: z.enum(["period", "table"]).optional(),
  /** The columns that determine the newest row. Ties go to the greater path, then to the later line. */
  order: namesSchema.optional(),
  /** How long after its end a period with no delivery is built as empty. */
  emptyAfter: durationSchema.optional(),
});

const entityShape = { ...sourceShape, kind: z.literal("entity") };
const dumpShape = {
  ...entityShape,
  /** Columns that must be non-null and unique in each dump. */
  key: namesSchema.optional(),
  /** The minimum number of rows in a dump. The default is 1. */
  minRows: z.int().min(0).default(1),
};

const maxAgeShape = {
  /** Readers wait rather than use a snapshot older than this. */
  maxAge: durationSchema.optional(),
};

const flatChangesSchema = createOptionsSchema({
  format: z.undefined().optional(),
  /** Columns of a change record that are not part of the entity. */
  columns: z.record(textSchema, columnSchema).default({}),
  /** The column that holds the time of a change. The default is the `{ds}` in its path. */
  time: textSchema.optional(),
  /** The columns by which changes are ordered. The default is `time`. */
  order: namesSchema.optional(),
  /** A condition that is true for deletes. */
  deleted: textSchema.optional(),
});

const cdcSchema = createOptionsSchema({
  /** The program that wrote the records. */
  format: z.enum(["debezium", "maxwell", "dms"]),
  /** The source tables whose changes are read, if the stream contains several. */
  table: namesSchema.optional(),
  /** In DMS's CSV and Parquet files, the field that its TimestampColumnName names. */
  time: textSchema.optional(),
  /** In DMS's records, the field that holds AR_H_CHANGE_SEQ. */
  order: textSchema.optional(),
  /** The instants at which log positions started again, such as "2024-03-02T10:15:00Z" for a failover. */
  logRestarts: z.array(z.iso.datetime({ offset: true })).optional(),
  /** Whether log positions order the changes between `logRestarts`, whatever their times and servers. */
  trustPositions: z.boolean().optional(),
  /** Whether a snapshot that has its first and last markers removes the rows that it lacks. If unset, such a row fails. */
  snapshots: z.enum(["complete", "partial"]).optional(),
});

export const entitySchema = z.discriminatedUnion("mode", [
  createTableSchema({
    ...dumpShape,
    /** Reference data, in one partition for all time. */
    mode: z.literal("static"),
  }),
  createTableSchema({
    ...dumpShape,
    /** A partition for each day that has a dump. */
    mode: z.literal("snapshot"),
    ...maxAgeShape,
  }),
  createTableSchema({
    ...entityShape,
    /** A partition for every day, computed by applying changes. */
    mode: z.literal("incremental"),
    /** The columns that uniquely identify a row. */
    key: namesSchema,
    ...maxAgeShape,
    /** How long after its end a day with no delivery is built as unchanged. */
    emptyAfter: durationSchema.optional(),
    /** The state before any change. */
    bootstrap: createOneOrManySchema(sourceInputSchema).optional(),
    /** How to read a change: as a flat record, or in a named `format`. */
    changes: z.discriminatedUnion("format", [flatChangesSchema, cdcSchema]),
  }),
]);

export type ColumnDefinition = z.output<typeof columnSchema>;
export type CdcDefinition = z.output<typeof cdcSchema>;
export type EventDefinition = z.output<typeof eventSchema>;
export type EntityDefinition = z.output<typeof entitySchema>;
export type EventInput = z.input<typeof eventSchema>;
export type EntityInput = z.input<typeof entitySchema>;
