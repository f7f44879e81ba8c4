import * as z from "zod";
import { isCron } from "./cron.ts";
import {
  createFunctionSchema,
  createOneOrManySchema,
  createSecretSchema,
  daySchema,
  durationSchema,
  textSchema,
  timezoneSchema,
} from "./fields.ts";
import type { Hook, RunRecord, RunStart } from "./hooks.ts";
import { createOptionsSchema } from "./options.ts";
import { TABLE_FORMATS } from "./table-formats/registry.ts";
import { temporalSchema } from "./temporal.ts";

/** The config is cached on disk, so the endpoint must not contain credentials. */
const endpointSchema = textSchema.pipe(
  createSecretSchema<string>(
    (url) => !String(url).includes("@"),
    "it must not contain a user or password. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY instead",
    (url) => String(url).replace(/^(.*?\/\/)?.*@/s, "$1...@"),
  ),
);

const sizeSchema = z.string().regex(/^\d+(\.\d+)? ?[MGT]i?B$/i, 'must be a size, such as "512MB" or "4GB"');

const createHookSchema = <Run>() =>
  z.custom<Hook<Run> | readonly Hook<Run>[]>(
    (value) => createOneOrManySchema(createFunctionSchema()).safeParse(value).success,
    "must be a function, or a list of them",
  );

export const configSchema = createOptionsSchema({
  /** The first day of history. */
  start: daySchema,
  /** A directory, or `s3://bucket/prefix`. */
  lake: textSchema.default("./lake"),
  /** Settings for an S3-compatible service. The standard `AWS_*` variables are also read. */
  s3: z
    .strictObject({
      endpoint: endpointSchema.optional(),
      region: textSchema.optional(),
      forcePathStyle: z.boolean().optional(),
    })
    .optional(),
  /** The maximum size of the local cache of an S3 lake. */
  cacheLimit: sizeSchema.default("10GB"),
  /** How far back commits stay readable after `fde gc`. */
  retention: durationSchema.default("7d"),
  /** The time zone that defines period boundaries. */
  timezone: timezoneSchema.default("UTC"),
  /** When `fde schedule` runs, as cron in the time zone. The default is 5 minutes after each hour or day closes. */
  schedule: z
    .string()
    .refine(isCron, 'must be a cron expression that matches some time, such as "5 0 * * *"')
    .optional(),
  /** How long a closed period may wait for its source. The default is 6 hours for an hour, and a day for a day. */
  lateAfter: durationSchema.optional(),
  /** Called before and after each run. They are validated here but omitted from the result, which must be JSON. */
  hooks: z
    .strictObject({
      beforeRun: createHookSchema<RunStart>(),
      afterRun: createHookSchema<RunRecord>(),
      onFailure: createHookSchema<RunRecord>(),
    })
    .partial()
    .transform(() => undefined)
    .optional(),
  /** A Temporal server, through which workers build partitions instead of this process. */
  temporal: temporalSchema.optional(),
  compression: z.enum(["zstd", "snappy"]).default("zstd"),
  /** The formats in which tables are published for other tools. */
  publish: z
    .array(z.enum(["hive", ...TABLE_FORMATS]))
    .readonly()
    .default(["hive"]),
  /** The memory that DuckDB may use before it spills to disk, such as `"4GB"`. */
  memoryLimit: sizeSchema.optional(),
  /** The maximum number of partitions that one statement builds. 1 disables batching. */
  batchLimit: z.int().min(1).max(10_000).default(400),
  /** How many cores to use. */
  threads: z.int().min(1).max(1024).optional(),
});

export type ConfigOptions = z.input<typeof configSchema>;
export type Config = z.output<typeof configSchema>;
