// Converts the records of a published table between their in-memory and stored types.

import type { Field } from "../../engine/type-tree.ts";
import { mapRecordValues } from "../../util/collections.ts";
import type {
  StoredDataFile,
  StoredField,
  StoredIcebergManifest,
  StoredMonth,
  StoredTableState,
} from "./stored-table-state.ts";
import type { DataFile, Manifest, Month, PublishedState } from "./table-state.ts";

export const encodeField = (field: Field): StoredField => ({
  name: field.name,
  type:
    typeof field.type === "string" ? field.type : { kind: field.type.kind, fields: field.type.fields.map(encodeField) },
  id: field.id,
});

const decodeField = (stored: StoredField): Field => ({
  name: stored.name,
  type:
    typeof stored.type === "string"
      ? stored.type
      : { kind: stored.type.kind, fields: stored.type.fields.map(decodeField) },
  id: stored.id,
});

export const encodeDataFile = (file: DataFile): StoredDataFile => ({
  label: file.label,
  object: file.object,
  key: file.key,
  form: file.conversionHash,
  rows: file.rows,
  bytes: file.bytes,
  commit: file.commit,
  time: file.time,
  statistics: file.statistics,
});

export const decodeDataFile = (stored: StoredDataFile): DataFile => ({
  label: stored.label,
  object: stored.object,
  key: stored.key,
  conversionHash: stored.form,
  rows: stored.rows,
  bytes: stored.bytes,
  commit: stored.commit,
  time: stored.time,
  statistics: stored.statistics,
});

const encodeIcebergManifest = (manifest: Manifest): StoredIcebergManifest => ({
  key: manifest.key,
  bytes: manifest.bytes,
  commit: manifest.commit,
  added: { files: manifest.added.files, rows: manifest.added.rows },
  oldest: manifest.oldest,
  ranges: manifest.ranges,
});

const decodeIcebergManifest = (stored: StoredIcebergManifest): Manifest => ({
  key: stored.key,
  bytes: stored.bytes,
  commit: stored.commit,
  added: { files: stored.added.files, rows: stored.added.rows },
  oldest: stored.oldest,
  ranges: stored.ranges,
});

const encodeMonth = (month: Month): StoredMonth => ({
  chunk: month.chunk,
  layout: month.layout,
  listing: month.listing,
  files: month.files,
  rows: month.rows,
  hasOwnFiles: month.hasOwnFiles,
  manifest: month.manifest && encodeIcebergManifest(month.manifest),
});

const decodeMonth = (stored: StoredMonth): Month => ({
  chunk: stored.chunk,
  layout: stored.layout,
  listing: stored.listing,
  files: stored.files,
  rows: stored.rows,
  hasOwnFiles: stored.hasOwnFiles,
  manifest: stored.manifest && decodeIcebergManifest(stored.manifest),
});

export const encodeTableState = (state: PublishedState): StoredTableState => ({
  id: state.id,
  url: state.url,
  fields: state.fields.map(encodeField),
  layouts: state.layouts.map((fields) => fields.map(encodeField)),
  grain: state.grain,
  commit: state.commit,
  time: state.time,
  months: mapRecordValues(state.months, encodeMonth),
  manifestList: state.manifestList,
  features: state.features,
  revision: state.revision,
  deletionManifest: state.deletionManifest,
  assignedIds: state.assignedIds?.map((field) => ({ ...encodeField(field), id: field.id, parentId: field.parentId })),
});

export const decodeTableState = (stored: StoredTableState): PublishedState => ({
  id: stored.id,
  url: stored.url,
  fields: stored.fields.map(decodeField),
  layouts: stored.layouts.map((fields) => fields.map(decodeField)),
  grain: stored.grain,
  commit: stored.commit,
  time: stored.time,
  months: mapRecordValues(stored.months, decodeMonth),
  manifestList: stored.manifestList,
  features: stored.features,
  revision: stored.revision,
  deletionManifest: stored.deletionManifest,
  assignedIds: stored.assignedIds?.map((field) => ({ ...decodeField(field), id: field.id, parentId: field.parentId })),
});
