// A table manifest as it is stored.
// The keys are frozen: they are part of lake format 1 (docs/lake-format.md). Never rename one.

import type { Ref } from "./documents.ts";
import type { StoredChunk, StoredSchemaColumn } from "./stored-chunk.ts";

export interface StoredView {
  readonly all: string;
  readonly latest: string;
  readonly reads: readonly string[];
  readonly timezone: string;
}

export type StoredExtent = number | { readonly count: number; readonly unit: "hour" | "day" | "month" };

export type StoredWindow =
  | { readonly kind: "natural" | "monthToDate" | "lastMonth" | "firstMonth" }
  | { readonly kind: "range"; readonly before: StoredExtent | "all"; readonly after: StoredExtent }
  | { readonly kind: "previous"; readonly before: StoredExtent | "all" };

export interface StoredInput {
  readonly table: string;
  readonly window: StoredWindow;
}

export interface StoredManifest {
  readonly grain: "hour" | "day" | "month" | "all";
  readonly columns: readonly StoredSchemaColumn[];
  readonly owner?: string | undefined;
  readonly view?: StoredView | undefined;
  readonly trackedSince?: number | undefined;
  readonly reads?: Readonly<Record<string, readonly StoredInput[]>> | undefined;
  readonly sourceGlobs?: readonly string[] | undefined;
  readonly chunks: Readonly<Record<string, Ref<StoredChunk>>>;
  readonly alias?: { readonly name: string; readonly target: string } | undefined;
}
