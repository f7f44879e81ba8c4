// The records under a published table's `_fde/` directory.
// The keys are frozen: a later release reads these records to write the next table version. Never rename one.

import type { Ref } from "../../lake/documents.ts";
import type { StoredChunk } from "../../lake/stored-chunk.ts";

/** Also the input of the hash that is stored as `form`, so the order of its keys is frozen too. */
export interface StoredField {
  readonly name: string;
  readonly type: string | { readonly kind: "list" | "map" | "struct"; readonly fields: readonly StoredField[] };
  readonly id?: number | undefined;
}

export interface StoredAssignedId extends StoredField {
  readonly id: number;
  readonly parentId?: number | undefined;
}

export interface StoredDataFile {
  readonly label: string;
  readonly object: string;
  readonly key: string;
  readonly form?: string | undefined;
  readonly rows: number;
  readonly bytes: number;
  readonly commit: number;
  readonly time: number;
  readonly statistics: readonly (readonly [
    name: string,
    type: string,
    nullCount: number,
    min: string | null,
    max: string | null,
  ])[];
}

export interface StoredIcebergManifest {
  readonly key: string;
  readonly bytes: number;
  readonly commit: number;
  readonly added: { readonly files: number; readonly rows: number };
  readonly oldest: number;
  readonly ranges: readonly (readonly number[])[];
}

export interface StoredMonth {
  readonly chunk: Ref<StoredChunk>;
  readonly layout: number;
  readonly listing?: string | undefined;
  readonly files: number;
  readonly rows: number;
  readonly hasOwnFiles: boolean;
  readonly manifest?: StoredIcebergManifest | undefined;
}

export interface StoredTableState {
  readonly id: string;
  readonly url: string;
  readonly fields: readonly StoredField[];
  readonly layouts: readonly (readonly StoredField[])[];
  readonly grain: "hour" | "day" | "month" | "all";
  readonly commit: number;
  readonly time: number;
  readonly months: Readonly<Record<string, StoredMonth>>;
  readonly manifestList?: string | undefined;
  readonly features?: readonly string[] | undefined;
  readonly revision?: number | undefined;
  readonly deletionManifest?: string | undefined;
  readonly assignedIds?: readonly StoredAssignedId[] | undefined;
}
