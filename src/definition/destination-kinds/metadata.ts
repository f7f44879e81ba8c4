import type * as z from "zod";

/** The schemas from which a destination builds its own. They are a parameter so that loading a builder does not load zod. */
export interface OptionSchemas {
  readonly text: z.ZodType;
  readonly names: z.ZodType;
  /** Accepts any value, so that no validation message quotes it. */
  readonly secret: z.ZodType;
  readonly oneOf: (values: readonly string[]) => z.ZodType;
}

/** How a kind of destination is declared and validated. */
export interface DestinationMetadata<Options> {
  /** The accepted entries under `destinations` in a SQL file's header, for error messages. */
  readonly yamlForms: readonly string[];
  /** Builds a destination from the value of its YAML entry. An error message must not quote `value`. */
  parseYaml(value: unknown): Options;
  /** Returns the schema of each option except `kind`. */
  createShape(schemas: OptionSchemas): z.ZodRawShape;
  /** The options that the builder wraps in a function. A value in which one is not a function is rejected. */
  readonly secretOptions: readonly string[];
}
