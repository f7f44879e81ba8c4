// The page calls a viewer's methods by name: POST /api/<method>, with a JSON request and a JSON response.
import * as z from "zod";
import { throwUsageError } from "../util/errors.ts";
import type { Viewer } from "./backend/viewer.ts";

export type ApiMethod = keyof Viewer;
export type ApiRequest<V extends ApiMethod> = Parameters<Viewer[V]>[0];
export type ApiResponse<V extends ApiMethod> = Awaited<ReturnType<Viewer[V]>>;

const text = z.string();
const tableRequest = z.strictObject({ table: text });
const range = { from: text.optional(), to: text.optional() };

const REQUEST_SCHEMAS: { readonly [V in ApiMethod]: z.ZodType<ApiRequest<V>> } = {
  status: z.strictObject({}),
  overview: z.strictObject({}),
  layout: z.strictObject({}),
  lineage: z.strictObject({ subject: text }),
  describe: tableRequest,
  calendar: tableRequest,
  built: tableRequest,
  partition: tableRequest.extend({ partition: text }),
  sample: tableRequest.extend({ partition: text }),
  preview: tableRequest.extend({ ...range, force: z.boolean().optional() }),
  history: z.strictObject({ limit: z.int().min(1) }),
  diff: z.strictObject({ a: text, b: text, ...range, key: z.array(text).optional() }),
  metric: tableRequest.extend({ ...range, column: text.optional() }),
  query: z.strictObject({ sql: text }),
};

export const isApiMethod = (name: string): name is ApiMethod => Object.hasOwn(REQUEST_SCHEMAS, name);

export function callApiMethod<V extends ApiMethod>(
  viewer: { readonly [Method in ApiMethod]: (request: ApiRequest<Method>, signal: AbortSignal) => Promise<unknown> },
  method: V,
  body: unknown,
  signal: AbortSignal,
): Promise<unknown> {
  const parseResult = REQUEST_SCHEMAS[method].safeParse(body);
  return parseResult.success
    ? viewer[method](parseResult.data, signal)
    : throwUsageError(z.prettifyError(parseResult.error));
}
