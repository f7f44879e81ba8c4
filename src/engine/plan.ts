// Reads DuckDB's logical plan of a query.
import { quoteLiteral } from "../sql/quote.ts";
import { listDescendants } from "./ast.ts";
import type { Engine } from "./engine.ts";

interface BoundExpression {
  readonly type?: string;
  readonly return_type?: { readonly id: string };
  readonly children?: readonly BoundExpression[];
}

/** Returns the unoptimized plans of `sql`, or undefined if it does not bind. */
async function readPlans(engine: Engine, sql: string): Promise<object | undefined> {
  const [row] = await engine.queryRows<{ plan: string }>(
    `SELECT json_serialize_plan(${quoteLiteral(sql)}, optimize := false)::VARCHAR AS plan`,
  );
  return JSON.parse(row?.plan ?? "{}").plans;
}

/** Returns false only if no value in the plan of `sql` has a type with a time zone, through which alone the zone acts. */
export async function mayDependOnTimeZone(engine: Engine, sql: string): Promise<boolean> {
  const plans = await readPlans(engine, sql);
  return !plans || /TIME ZONE|_TZ|TIMESTAMPTZ|TIMETZ/.test(JSON.stringify(plans));
}

/** Returns the number of casts, implicit or not, between two types in either direction. Undefined if `sql` does not bind. */
export async function countCasts(engine: Engine, sql: string, types: readonly [string, string]) {
  const plans = await readPlans(engine, sql);
  const isCounted = ({ type, return_type: target, children }: BoundExpression): boolean =>
    type === "OPERATOR_CAST" && types.every((id) => [target?.id, children?.[0]?.return_type?.id].includes(id));
  return plans ? listDescendants(plans).filter(isCounted).length : undefined;
}
