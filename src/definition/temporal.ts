import * as z from "zod";
import { createSecretSchema, textSchema } from "./fields.ts";

const addressSchema = createSecretSchema<string>(
  (value) => typeof value === "string" && /^([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?$/i.test(value),
  'must be a host and port, such as "localhost:7233"',
  (value) => (typeof value === "string" ? value.replace(/^.*@/s, "...@") : value && "..."),
);

/** The config is cached on disk, so keys and certificates come from the environment instead. */
export const temporalObjectSchema = z.strictObject({
  address: addressSchema,
  /** The default is `TEMPORAL_NAMESPACE`, or else "default". */
  namespace: textSchema.optional(),
  /** The default is "fde". Each lake and each version of the code needs a separate task queue. */
  taskQueue: textSchema.optional(),
  /** The default is true if the environment has an API key or a certificate. */
  tls: createSecretSchema<boolean>(
    (value) => typeof value === "boolean",
    "must be true or false. Give certificates in the TEMPORAL_TLS_* variables",
    () => "...",
  ).optional(),
  /** The worker response timeout, in seconds. The default is 10 for the first response and 30 afterwards. */
  patience: z.number().min(1).max(86_400).optional(),
  /** The maximum number of a table's batches in flight. The default is twice the workers' total concurrency. */
  lanes: z.int().min(1).max(10_000).optional(),
});

export const temporalSchema = z.union([z.string().pipe(addressSchema), temporalObjectSchema]);

export type TemporalSettings = z.output<typeof temporalObjectSchema>;

/** A per-call override of all or part of the config's `temporal` setting. `false` builds on this machine. */
export type TemporalOption = string | false | Partial<TemporalSettings>;
