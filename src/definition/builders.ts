// The authoring API. Builders only freeze their arguments. `validate.ts` validates them, so that all errors in a
// project are reported together, each with its file.
import type { ConfigOptions } from "./config.ts";
import { type BuilderOptions, freezeDefinition } from "./frozen.ts";
import type { ModelInput, Test, TestOptions } from "./models.ts";
import type { EntityInput, EventInput } from "./sources.ts";

export * from "./destination-kinds/index.ts";
export * from "./source-kinds/index.ts";
export * from "./stage-builders.ts";
export { webhook } from "./webhook.ts";

export const defineConfig = (config: ConfigOptions): ConfigOptions => freezeDefinition(config);

/** Defines an event table. A partition contains the rows whose `time` is in its period, from any source file. */
export const event = (name: string, options: BuilderOptions<EventInput>): EventInput =>
  freezeDefinition({ ...options, kind: "event", name });

/** Defines an entity table. A partition contains the state of every entity on one day. */
export const entity = (name: string, options: BuilderOptions<EntityInput>): EntityInput =>
  freezeDefinition({ ...options, kind: "entity", name });

/** Defines a table that is computed from other tables. The definition is written for one partition. */
export const model = (name: string, options: BuilderOptions<ModelInput>): ModelInput =>
  freezeDefinition({ ...options, kind: "model", name });

/** Defines a test by its input rows and expected rows. `fde test` runs those that `*.test.ts` schema files export. */
export const test = (name: string, options: TestOptions): Test => freezeDefinition({ ...options, kind: "test", name });
