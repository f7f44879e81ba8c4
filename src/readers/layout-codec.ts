// Converts a file's layout between its in-memory and stored types. Equal layouts encode to the same JSON.

import type { FileLayout, Layout, LocaleFormat, ParquetField } from "./layout.ts";
import type { StoredFileLayout, StoredLayout, StoredLocaleFormat, StoredParquetField } from "./stored-layout.ts";

export const encodeLocaleFormat = (locale: LocaleFormat): StoredLocaleFormat => ({
  mark: locale.mark,
  orders: locale.orders,
  nulls: locale.nulls,
});

const decodeLocaleFormat = (stored: StoredLocaleFormat): LocaleFormat => ({
  mark: stored.mark,
  orders: stored.orders,
  nulls: stored.nulls,
});

const encodeParquetField = (field: ParquetField): StoredParquetField => ({
  name: field.name,
  type: field.type,
  at: field.columnIndex,
  path: field.path,
});

const decodeParquetField = (stored: StoredParquetField): ParquetField => ({
  name: stored.name,
  type: stored.type,
  columnIndex: stored.at,
  path: stored.path,
});

function encodeFileLayout(layout: FileLayout): StoredFileLayout {
  switch (layout.format) {
    case "empty":
      return {
        format: "empty",
        otherTables: layout.otherTables,
      };
    case "csv":
      return {
        format: "csv",
        compression: layout.compression,
        delimiter: layout.delimiter,
        padded: layout.padded,
        direct: layout.direct,
        revised: layout.isRevised,
        header: layout.header,
        width: layout.width,
        named: layout.named,
        footer: layout.hasFooter,
        fields: layout.fields,
        spelling: encodeLocaleFormat(layout.localeFormat),
      };
    case "xlsx":
      return {
        format: "xlsx",
        sheet: layout.sheet,
        revised: layout.isRevised,
        header: layout.header,
        width: layout.width,
        named: layout.named,
        footer: layout.hasFooter,
        fields: layout.fields,
        spelling: encodeLocaleFormat(layout.localeFormat),
      };
    case "json":
      return {
        format: "json",
        compression: layout.compression,
        framing: layout.framing,
        fields: layout.fields,
        direct: layout.direct && { numeric: layout.direct.numeric },
        revised: layout.isRevised,
        spelling: encodeLocaleFormat(layout.localeFormat),
      };
    case "parquet":
      return {
        format: "parquet",
        schema: layout.schema,
        width: layout.width,
        fields: layout.fields.map((field) => field && encodeParquetField(field)),
        revised: layout.isRevised,
      };
  }
}

function decodeFileLayout(stored: StoredFileLayout): FileLayout {
  switch (stored.format) {
    case "empty":
      return {
        format: "empty",
        otherTables: stored.otherTables,
      };
    case "csv":
      return {
        format: "csv",
        compression: stored.compression,
        delimiter: stored.delimiter,
        padded: stored.padded,
        direct: stored.direct,
        isRevised: stored.revised,
        header: stored.header,
        width: stored.width,
        named: stored.named,
        hasFooter: stored.footer,
        fields: stored.fields,
        localeFormat: decodeLocaleFormat(stored.spelling),
      };
    case "xlsx":
      return {
        format: "xlsx",
        sheet: stored.sheet,
        isRevised: stored.revised,
        header: stored.header,
        width: stored.width,
        named: stored.named,
        hasFooter: stored.footer,
        fields: stored.fields,
        localeFormat: decodeLocaleFormat(stored.spelling),
      };
    case "json":
      return {
        format: "json",
        compression: stored.compression,
        framing: stored.framing,
        fields: stored.fields,
        direct: stored.direct && { numeric: stored.direct.numeric },
        isRevised: stored.revised,
        localeFormat: decodeLocaleFormat(stored.spelling),
      };
    case "parquet":
      return {
        format: "parquet",
        schema: stored.schema,
        width: stored.width,
        fields: stored.fields.map((field) => field && decodeParquetField(field)),
        isRevised: stored.revised,
      };
  }
}

export const encodeLayout = (layout: Layout): StoredLayout =>
  layout.format === "zip" ? { format: "zip", members: layout.members.map(encodeFileLayout) } : encodeFileLayout(layout);

export const decodeLayout = (stored: StoredLayout): Layout =>
  stored.format === "zip" ? { format: "zip", members: stored.members.map(decodeFileLayout) } : decodeFileLayout(stored);
