import * as z from "zod";

/** Like `z.strictObject`, but keeps the type of `shape`, so that the published declarations have its doc comments. */
export const createOptionsSchema = <Shape extends z.ZodRawShape>(shape: Shape) =>
  z.strictObject(shape) as unknown as z.ZodObject<Shape, z.core.$strict>;
