// The requests from the server to its sandbox processes, and their responses.
import type { Column } from "../../engine/types.ts";
import type { View } from "../../query/views.ts";
import type { Field } from "./messages.ts";

export interface Description {
  readonly parameterOids: readonly number[];
  readonly fields: readonly Field[];
}

/** The contents of a Bind message. */
export interface Binding {
  readonly parameterFormats: readonly number[];
  readonly values: readonly (Buffer | null)[];
  readonly resultFormats: readonly number[];
}

/** Whole DataRow messages. */
export interface RowBatch {
  readonly bytes: Buffer;
  readonly rowCount: number;
  readonly isLast: boolean;
}

interface QueryRequest {
  readonly sql: string;
  /** The types that the client declared. 0, or no entry, means that the type is to be inferred. */
  readonly parameterOids: readonly number[];
  readonly timezone: string;
  /** Absent if the query is only described. */
  readonly binding: Binding | undefined;
}

export interface LakePlanRequest extends QueryRequest {
  readonly type: "plan";
  readonly viewNames: readonly string[];
  readonly views: readonly View[];
}

export interface LakePlan extends Description {
  /** The keys of the objects that the query may read. */
  readonly objects: readonly string[];
}

export interface LakeStartRequest {
  readonly type: "start";
  readonly timezone: string;
  readonly megabytes: number;
  readonly directories: readonly string[];
}

/** A view's name and its SQL. A list of them has each view after those that it reads. */
export type ViewDefinition = readonly [name: string, sql: string];

/** "execute" starts the last planned query. It and "fetch" return a `RowBatch`. "listTables" returns `CatalogTable`s. */
export type LakeRequest =
  | LakeStartRequest
  | LakePlanRequest
  | { readonly type: "execute"; readonly paths: ReadonlyMap<string, string> }
  | { readonly type: "fetch" | "close" }
  | { readonly type: "listTables"; readonly definitions: readonly ViewDefinition[] };

export interface CatalogTable {
  readonly name: string;
  readonly columns: readonly Column[];
}

/** What the catalog shows to one connection. */
export interface CatalogContents {
  readonly user: string;
  readonly database: string;
  readonly databases: readonly string[];
  readonly tables: readonly CatalogTable[];
}

export interface CatalogQueryRequest extends QueryRequest {
  readonly type: "query";
  readonly contents: CatalogContents;
}

export type CatalogRequest = { readonly type: "start" } | CatalogQueryRequest;

export interface CatalogResult extends Description {
  readonly batch: RowBatch;
}
