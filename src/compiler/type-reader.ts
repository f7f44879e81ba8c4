// Reads the type names that users write.

import type { Engine } from "../engine/engine.ts";
import { type BoundColumn, bindQuery } from "../engine/types.ts";
import { trimSql } from "../sql/tokenizer.ts";
import { getOrCreate } from "../util/collections.ts";
import { assertDefined, throwUsageError } from "../util/errors.ts";
import { parseExpression, withErrorContext } from "./analysis/expression.ts";

export type TypeReader = (name: string, type: string) => Promise<BoundColumn>;

async function bindType(engine: Engine, type: string): Promise<BoundColumn["type"]> {
  const cast = `CAST(NULL AS ${trimSql(type)})`;
  const parsed = await parseExpression(engine, cast).catch(() => undefined);
  if (parsed?.node.class !== "CAST")
    throwUsageError(`"${type}" is not a type. Use a DuckDB type name, such as "varchar".`);
  return assertDefined((await bindQuery(engine, `SELECT ${cast}`))[0], "bound column").type;
}

/** Creates a reader that binds each distinct type name in DuckDB once. */
export function createTypeReader(engine: Engine): TypeReader {
  const typeCache = new Map<string, Promise<BoundColumn["type"]>>();
  return (name, type) =>
    withErrorContext(`column "${name}"`, async () => ({
      name,
      type: await getOrCreate(typeCache, type, () => bindType(engine, type)),
    }));
}

export async function readTypes(readType: TypeReader, types: readonly (readonly [string, string])[]) {
  const columns: BoundColumn[] = [];
  for (const [name, type] of types) columns.push(await readType(name, type));
  return columns;
}
